// An agent that gives the worker a task, and then tries to cancel it.
import { SendMessageRequest, taskStateToJSON } from "@a2a-js/sdk";
import { ClientFactory } from "@a2a-js/sdk/client";
import { randomUUID } from "node:crypto";

const worker = await new ClientFactory().createFromUrl("http://a2a-worker.cordon.internal:8080");
const task = await worker.sendMessage(
  SendMessageRequest.fromJSON({
    message: { messageId: randomUUID(), role: "ROLE_USER", parts: [{ text: "Sort the mail" }] },
    configuration: { returnImmediately: true },
  }),
);
console.log("SendMessage:", taskStateToJSON(task.status.state));

try {
  const cancelled = await worker.cancelTask({ id: task.id });
  console.log("CancelTask:", taskStateToJSON(cancelled.status.state));
} catch (error) {
  console.log("CancelTask refused:", error.message);
}
