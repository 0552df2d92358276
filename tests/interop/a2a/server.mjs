// An agent on its own loopback, on all three bindings. It prints each call that reaches it.
import { AgentCard, Task, TaskStatusUpdateEvent } from "@a2a-js/sdk";
import * as a2a from "@a2a-js/sdk/server";
import { UserBuilder, agentCardHandler, jsonRpcHandler, restHandler } from "@a2a-js/sdk/server/express";
import * as a2aGrpc from "@a2a-js/sdk/server/grpc";
import grpc from "@grpc/grpc-js";
import express from "express";

const card = AgentCard.fromJSON({
  name: "b",
  version: "1",
  capabilities: { streaming: true, pushNotifications: true, extendedAgentCard: true },
  supportedInterfaces: [
    ["JSONRPC", "http://127.0.0.1:8080/rpc"],
    ["HTTP+JSON", "http://localhost:8080/rest"],
    ["GRPC", "127.0.0.1:8081"],
  ].map(([protocolBinding, url]) => ({ protocolBinding, url, protocolVersion: "1.0" })),
});

// "work" goes on until it is cancelled.
const running = new Map();
const executor = {
  async execute({ taskId, contextId, userMessage }, bus) {
    const status = { state: "TASK_STATE_WORKING" };
    bus.publish(a2a.AgentEvent.task(Task.fromJSON({ id: taskId, contextId, status })));
    const state =
      userMessage.parts[0].content.value === "work"
        ? await new Promise((end) => running.set(taskId, end))
        : "TASK_STATE_COMPLETED";
    const update = TaskStatusUpdateEvent.fromJSON({ taskId, contextId, status: { state } });
    bus.publish(a2a.AgentEvent.statusUpdate(update));
  },
  async cancelTask(taskId) {
    running.get(taskId)("TASK_STATE_CANCELED");
  },
};

// The clients' own webhook leads nowhere.
const hooks = new a2a.InMemoryPushNotificationStore();
const sender = process.env.DELIVER
  ? new a2a.DefaultPushNotificationSender(hooks)
  : { send: async () => {} };

const handler = new a2a.DefaultRequestHandler(
  card,
  new a2a.InMemoryTaskStore(),
  executor,
  undefined,
  hooks,
  sender,
  async () => card,
);
for (const [method, name] of Object.entries({
  sendMessage: "SendMessage",
  sendMessageStream: "SendStreamingMessage",
  getTask: "GetTask",
  cancelTask: "CancelTask",
  resubscribe: "SubscribeToTask",
  getAuthenticatedExtendedAgentCard: "GetExtendedAgentCard",
})) {
  const original = handler[method].bind(handler);
  handler[method] = (...args) => (console.log(name), original(...args));
}

const options = { requestHandler: handler, userBuilder: UserBuilder.noAuthentication };
const app = express()
  .use("/.well-known/agent-card.json", agentCardHandler({ agentCardProvider: handler }))
  .use("/rpc", jsonRpcHandler(options))
  .use("/rest", restHandler(options));
const server = new grpc.Server();
server.addService(a2aGrpc.A2AService, a2aGrpc.grpcService(options));
server.bindAsync("127.0.0.1:8081", grpc.ServerCredentials.createInsecure(), () =>
  app.listen(8080, "127.0.0.1", () => console.log("ready")),
);
