// An agent that works on each task until it is cancelled. It knows nothing of who may do what.
import { AgentCard, Task, TaskStatusUpdateEvent } from "@a2a-js/sdk";
import { AgentEvent, DefaultRequestHandler, InMemoryTaskStore } from "@a2a-js/sdk/server";
import { UserBuilder, agentCardHandler, jsonRpcHandler } from "@a2a-js/sdk/server/express";
import express from "express";

// Cordon tells callers the address that they can reach in place of this one.
const card = AgentCard.fromJSON({
  name: "worker",
  version: "1",
  capabilities: {},
  supportedInterfaces: [
    { url: "http://127.0.0.1:8080/rpc", protocolBinding: "JSONRPC", protocolVersion: "1.0" },
  ],
});

const running = new Map();
const requestHandler = new DefaultRequestHandler(card, new InMemoryTaskStore(), {
  async execute({ taskId, contextId }, bus) {
    const working = { id: taskId, contextId, status: { state: "TASK_STATE_WORKING" } };
    bus.publish(AgentEvent.task(Task.fromJSON(working)));
    await new Promise((stop) => running.set(taskId, stop));
    const cancelled = { taskId, contextId, status: { state: "TASK_STATE_CANCELED" } };
    bus.publish(AgentEvent.statusUpdate(TaskStatusUpdateEvent.fromJSON(cancelled)));
  },
  async cancelTask(taskId) {
    running.get(taskId)();
  },
});

express()
  .use("/.well-known/agent-card.json", agentCardHandler({ agentCardProvider: requestHandler }))
  .use("/rpc", jsonRpcHandler({ requestHandler, userBuilder: UserBuilder.noAuthentication }))
  .listen(8080, "127.0.0.1", () => console.log("ready"));
