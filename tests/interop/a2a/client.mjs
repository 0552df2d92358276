// Makes the same calls on each binding, at the address in the card, and prints what came of them.
import { SendMessageRequest, taskStateToJSON } from "@a2a-js/sdk";
import { ClientFactory, JsonRpcTransportFactory, RestTransportFactory } from "@a2a-js/sdk/client";
import { GrpcTransportFactory } from "@a2a-js/sdk/client/grpc";
import { randomUUID } from "node:crypto";

const request = (text, configuration) =>
  SendMessageRequest.fromJSON({
    message: { messageId: randomUUID(), role: "ROLE_USER", parts: [{ text }] },
    configuration,
  });
const state = (task) => taskStateToJSON(task.status.state);

// The task never ends by itself, so a stream that was held back would give nothing.
async function first(events) {
  for await (const event of events) return state(event.payload.value);
}

async function converse(client) {
  const { id } = await client.sendMessage(request("work", { returnImmediately: true }));
  const hook = { taskPushNotificationConfig: { url: "http://127.0.0.1:9/hook" } };
  const steps = {
    send: async () => state(await client.sendMessage(request("hello"))),
    subscribe: () => first(client.resubscribeTask({ id })),
    webhook: async () => state(await client.sendMessage(request("hello", hook))),
    stream: () => first(client.sendMessageStream(request("work"))),
    cancel: async () => state(await client.cancelTask({ id })),
    get: async () => state(await client.getTask({ id })),
    card: async () => (await client.getAgentCard()).supportedInterfaces.map(({ url }) => url),
  };
  const outcomes = {};
  for (const [name, step] of Object.entries(steps))
    outcomes[name] = await step().catch((error) => ({ error: error.message }));
  return outcomes;
}

const results = {};
for (const Transport of [JsonRpcTransportFactory, RestTransportFactory, GrpcTransportFactory]) {
  const transport = new Transport();
  const client = await new ClientFactory({ transports: [transport] }).createFromUrl(process.argv[2]);
  results[transport.protocolName] = await converse(client);
}
process.stdout.write(JSON.stringify(results), () => process.exit());
