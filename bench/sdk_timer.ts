/** The twin of sdk_timer.py, for the TypeScript SDK. */

import { createReadStream, createWriteStream, readFileSync } from "node:fs";
import { connect } from "node:net";
import { pipeline } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { Client } from "cordon-sdk";

const BUFFER = { highWaterMark: 1 << 20 };

const plan = JSON.parse(readFileSync(0, "utf8"));
const times: Record<string, number[]> = {};
const client = new Client();
const sandbox = await client.get(plan.sandbox);

async function timed<T>(label: string, work: () => Promise<T>): Promise<T> {
  await sleep(plan.pause * 1000);
  const begin = performance.now();
  const outcome = await work();
  times[label] ??= [];
  times[label].push(performance.now() - begin);
  return outcome;
}

function bare(call: string): Promise<void> {
  const [request, last] = plan.bare[call];
  return new Promise((done, fail) => {
    let answer = "";
    const node = connect(plan.socket);
    node.write(request);
    node.on("end", () => fail(new Error(`the node answered ${answer}`)));
    node.on("data", (piece) => {
      answer += piece;
      if (!answer.includes(last)) return;
      node.destroy();
      done();
    });
  });
}

const copies = {
  in: () => sandbox.files.write("copy", createReadStream("big", BUFFER)),
  out: async () => pipeline(await sandbox.files.stream("big"), createWriteStream("copy", BUFFER)),
};

const calls = {
  create: () => client.create({ name: "timed" }),
  exec: async () => (await sandbox.exec(["true"])).check(),
  status: () => client.status(),
};

for (let round = 0; round < plan.rounds; round++) {
  for (const [call, work] of Object.entries(calls)) {
    const pair = [() => timed<unknown>(call, work), () => timed(`bare ${call}`, () => bare(call))];
    for (const one of round % 2 ? pair : pair.reverse()) {
      await one();
      if (call === "create") await (await client.get("timed")).close();
    }
  }
}
for (let round = 0; round < plan.copies; round++) {
  for (const [label, copy] of Object.entries(copies)) {
    await timed(label, copy);
    (await sandbox.exec(plan.check_copy)).check();
  }
}
console.log(JSON.stringify(times));
