/** The TypeScript SDK's cases. test_sdks.py runs each by name, in a fresh project. */

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { createHash, randomBytes } from "node:crypto";
import { createReadStream, existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import {
  type Check,
  Client,
  CommandError,
  ContainmentError,
  CordonError,
  type CreateOptions,
  type Output,
  type Sandbox,
} from "cordon-sdk";

const SITE = new URL(process.env.SITE ?? "http://localhost");
const CURL = ["curl", "-fsS", SITE.href];
const ASK = { rules: [{ ask: { host: SITE.hostname } }] };
const client = new Client();
const same: (actual: unknown, expected: unknown) => void = assert.deepEqual;

const sh = (line: string) => ["sh", "-c", line];
const sha256 = (data: string | Buffer) => createHash("sha256").update(data).digest("hex");
const cli = (...words: string[]) =>
  JSON.parse(spawnSync("cordon", [...words, "--json"]).stdout.toString());

async function fails(code: string, work: Promise<unknown> | (() => unknown)): Promise<CordonError> {
  try {
    await (typeof work === "function" ? work() : work);
  } catch (error) {
    if (error instanceof CordonError && error.code === code) return error;
    throw error;
  }
  assert.fail(`no ${code}`);
}

async function next<T>(items: AsyncIterable<T>): Promise<T> {
  const step = await items[Symbol.asyncIterator]().next();
  assert(!step.done);
  return step.value;
}

async function all<T>(items: AsyncIterable<T>): Promise<T[]> {
  const found = [];
  for await (const item of items) found.push(item);
  return found;
}

async function joined(outputs: AsyncIterable<Output>): Promise<Buffer> {
  return Buffer.concat((await all(outputs)).map(({ data }) => data));
}

function* breaking(): Generator<string> {
  yield "part";
  throw new CordonError("mine", "the source broke");
}

/** Input that comes after the end costs none of the output that is still on its way. */
async function readLate(sandbox: Sandbox): Promise<void> {
  const sizes = [1, 1 << 20, 1_060_000, 1_100_000, 1_150_000, 1_200_000, 3 << 20];
  const processes = await Promise.all(
    sizes.map((size) => sandbox.spawn(["head", "-c", `${size}`, "/dev/zero"])),
  );
  await sleep(200);
  for (const [index, process] of processes.entries()) {
    await process.endInput();
    same((await process.wait()).stdout.length, sizes[index]);
  }
}

async function killNode(): Promise<void> {
  const { pid } = await client.status();
  process.kill(pid, "SIGKILL");
  while ((await client.status()).pid === pid) await sleep(20);
}

const cases: Record<string, (argument: string) => Promise<void>> = {
  async exec() {
    Object.assign(process.env, { LENT: "lent", KEPT: "kept", LC_TIME: "C" });
    process.umask(0o027);
    await using sandbox = await client.create({ env: { FIRST: "1" }, on: "native" });
    let result = await sandbox.exec(sh("echo out; echo err >&2; exit 3"));
    same([result.code, result.text, `${result.stderr}`], [3, "out\n", "err\n"]);
    const error = await fails("command_failed", result.check);
    assert(error instanceof CommandError && error.result === result);
    const line = "echo $FIRST $OWN $LENT $KEPT $LC_TIME $(umask)";
    result = await sandbox.exec(sh(line), { env: { OWN: "é" }, passEnv: ["LENT"] });
    same(result.text, "1 é lent C 0027\n");
    same((await sandbox.exec(["printf", "%s", Buffer.of(255, 10)])).stdout, Buffer.of(255, 10));
    same((await sandbox.exec(["cat"], { input: createReadStream("README") })).text, "hello\n");
    same((await sandbox.exec(["true"], { input: Buffer.alloc(4 << 20) })).code, 0);
    result = await sandbox.exec(sh("sleep 300 & wait"), { timeoutMs: 50 });
    same([result.code, result.reason], [124, "timeout"]);
    same((await sandbox.exec(["sleep", "0.05"], { timeoutMs: Infinity })).code, 0);
    await fails("output_too_large", sandbox.exec(["yes"], { maxOutput: 1000 }));
    await fails("command_not_found", sandbox.exec(["no-such-command"]));
    const numbers = [...Array(32).keys()];
    const echoed = await Promise.all(numbers.map((n) => sandbox.exec(["echo", `${n}`])));
    same(
      echoed.map(({ text }) => Number(text)),
      numbers,
    );
    result = await client.run(sh("cat; exit 4"), { input: "in", name: "once" });
    same([result.code, result.text, result.sandbox], [4, "in", "once"]);
    same((await client.run(["sleep", "300"], { timeout: "100ms" })).reason, "wall_time");
  },

  async streams() {
    await using sandbox = await client.create();
    const cat = await sandbox.spawn(["cat"]);
    for (const word of ["one", "two"]) {
      await cat.write(word);
      same(await next(cat), { stream: "stdout", data: Buffer.from(word) });
    }
    await cat.endInput();
    same((await cat.wait()).code, 0);
    await fails("input_closed", cat.write("more"));

    const data = randomBytes(8 << 20);
    assert(data.equals(await joined(await sandbox.spawn(["cat"], { input: data }))));

    await readLate(sandbox);

    const trapping = await sandbox.spawn(
      sh("trap 'exit 7' TERM; echo $$; while sleep 0.02; do :; done"),
    );
    await next(trapping);
    trapping.signal("SIGTERM");
    same((await trapping.wait()).code, 7);

    let pid: number;
    {
      using left = await sandbox.spawn(sh("echo $$ >&2; read go; exec yes"));
      pid = Number(`${(await next(left)).data}`);
      await left.write("\n");
    }
    const line = `while kill -0 ${pid} 2>/dev/null; do sleep 0.02; done`;
    (await sandbox.exec(sh(line), { timeoutMs: 30_000 })).check();

    await fails("mine", sandbox.exec(sh("cat && touch whole"), { input: breaking() }));
    await sandbox.close();
    assert(!existsSync("whole"));
  },

  async terminal() {
    await using sandbox = await client.create();
    same((await sandbox.exec(["test", "-t", "0"])).code, 1);
    const terminal = { rows: 10, columns: 50 };
    const shell = await sandbox.spawn(sh("stty size; read go; stty size"), { terminal });
    assert.match(`${(await next(shell)).data}`, /^10 50/);
    shell.resize(20, 60);
    await shell.write("\n");
    assert.match((await shell.wait()).text, /20 60/);
  },

  async files() {
    const data = randomBytes(3 << 20);
    await using sandbox = await client.create();
    const { files } = sandbox;
    await files.write("/tmp/data", data, { mode: 0o700 });
    same((await sandbox.exec(["stat", "-c", "%a %s", "/tmp/data"])).text, `700 ${data.length}\n`);
    await sandbox.exec(sh("cd /tmp; ln -s data near; ln -s /tmp/near far; ln -s loop loop"));
    assert(data.equals(await files.read("/tmp/far")));
    await files.write("empty", "");
    same([await files.read("empty"), readFileSync("empty")], [Buffer.of(), Buffer.of()]);
    await fails("output_too_large", files.read("/tmp/data", { maxSize: 10 }));
    for (const path of ["/tmp/absent", "/tmp", "/tmp/loop"])
      await fails("copy_failed", files.read(path));
    for (const path of ["/usr/refused", "/tmp"])
      await fails("copy_failed", files.write(path, data));
    await fails("mine", files.write("/tmp/data", breaking()));
    assert(data.equals(await files.read("/tmp/data")));

    mkdirSync("-a:b/deep", { recursive: true });
    writeFileSync("-a:b/deep/leaf", "leaf");
    await files.upload("-a:b", "/tmp/tree");
    await files.download("/tmp/tree", "back");
    same(readFileSync("back/deep/leaf", "utf8"), "leaf");
    await fails("copy_failed", files.download("/tmp/absent", "nothing"));
  },

  async policy() {
    const [allow, question] = [[SITE.host], { url: SITE.href }];
    same(
      JSON.parse((await client.compile({ allow })).text),
      cli("policy", "compile", "--allow", SITE.host),
    );
    same((await client.explain(question, { allow })).verdict, "allow");
    await using sandbox = await client.create();
    const { policy } = sandbox;
    same((await sandbox.inspect()).enforced.digest, `sha256:${sha256(await policy.text())}`);
    same(
      (await sandbox.exec(CURL)).refusals.map(({ subject }) => subject),
      allow,
    );
    same((await sandbox.exec(["false"])).refusals, []);
    same((await policy.explain(question)).verdict, "deny");
    same((await policy.allow(allow)).revision, 2);
    same((await sandbox.exec(CURL)).text, "hello\n");
    const deny = { rules: [{ deny: { host: SITE.hostname } }] };
    assert((await policy.set(deny, { dryRun: true })).changed);
    same((await sandbox.exec(CURL)).code, 0);
    same((await policy.set(deny)).revision, 3);
    assert((await sandbox.exec(CURL)).code);

    await using kept = await client.create({ name: "kept" });
    const wider = `filesystem_policy: {read_only: [${resolve("../../outside")}]}`;
    assert((await kept.exec(["ls", "../../outside"])).code);
    await fails("relaunch_required", kept.policy.set(wider));
    await kept.policy.set(wider, { relaunch: true });
    (await kept.exec(["ls", "../../outside"])).check();
  },

  async approvals() {
    const { approvals } = client;
    await using sandbox = await client.create({ policy: ASK });
    using pending = await sandbox.approvals.follow();
    await fails("timeout", sandbox.approvals.next({ timeoutMs: 50 }));
    let curl = await sandbox.spawn(CURL);
    const first = await next(pending);
    same((await sandbox.approvals.next({ timeoutMs: 0 })).id, first.id);
    same((await approvals.flag(first, "odd")).flags?.length, 1);
    await fails("usage", approvals.approve(first, { once: true } as object));
    await approvals.approve(first.id, { scope: "once" });
    same((await curl.wait()).text, "hello\n");
    same((await approvals.wait(first)).state, "approved");
    await fails("approval_settled", approvals.reject(first));

    curl = await sandbox.spawn(CURL);
    same((await approvals.reject(await next(pending), "no")).state, "rejected");
    assert((await curl.wait()).code);
    same([(await approvals.list()).length, (await approvals.list({ all: true })).length], [0, 2]);
    await sandbox.stop({ graceMs: 0 });
    same(await all(pending), []);
    await fails("not_running", sandbox.approvals.next());
  },

  async events() {
    const life = ["sandbox.started", "sandbox.held", "sandbox.released", "sandbox.ended"];
    const events = await client.events();
    await using sandbox = await client.create();
    const seen = [await next(events)];
    const after = events.lastId;
    await killNode();
    await sandbox.hold();
    seen.push(await next(events));
    cli("node", "stop");
    await sandbox.release();
    await sandbox.stop({ graceMs: 0 });
    seen.push(await next(events), await next(events));
    same(
      seen.map(({ type }) => type),
      life,
    );
    const previous = (await sandbox.receipts()).map((receipt) => receipt.previous);
    same(
      seen.slice(0, -1).map(({ receipt }) => receipt?.digest),
      previous.slice(1),
    );
    using resumed = await sandbox.events({ after });
    for (const type of life.slice(1)) same((await next(resumed)).type, type);
    const waiting = all(events);
    events.close();
    same(await waiting, []);

    await using other = await client.create();
    using audited = await other.events({ audit: true });
    await other.exec(CURL);
    while ((await next(audited)).event?.action !== "Denied");
  },

  async receipts() {
    await using sandbox = await client.create();
    await sandbox.exec(CURL);
    const { digest } = (await sandbox.stop({ graceMs: 0 })).policy;
    const receipts = (await sandbox.receipts()).map((one) => `${one.kind} ${one.policy_digest}`);
    same(receipts, [`launch ${digest}`, `end ${digest}`]);
    assert((await all(await sandbox.audit())).some(({ action }) => action === "Denied"));
    const { ok, key } = await sandbox.verify({ exportTo: "export" });
    assert(ok && (await client.verify("export", { key })).ok);
    writeFileSync("forged", readFileSync("export", "utf8").replace("Denied", "Allowed"));
    assert(!(await client.verify("forged")).ok);
  },

  async errors() {
    const error = await fails("policy_invalid", client.create({ policy: "\nno_such_key: 1" }));
    assert(error.line === 2 && error.hint && !(error instanceof ContainmentError));
    const wrong: [string, object][] = [
      ["usage", { command: "ls -l" }],
      ["usage", { allow: "npm" }],
      ["usage", { polcy: {} }],
      ["usage", { env: { "A=B": "c" } }],
      ["driver_unknown", { on: "nowhere" }],
      ["command_not_found", { command: ["no-such-command"] }],
      ["workdir_unusable", { workdir: "README" }],
      ["file_unreadable", { policyFiles: ["absent.yaml"] }],
      ["request_too_large", { env: { A: "a".repeat(33 << 20) } }],
    ];
    for (const [code, options] of wrong) await fails(code, client.create(options as CreateOptions));
    await fails("not_found", client.get("a b\r\n"));
    await fails("usage", () => new Client({ tokn: "any" } as object));
    await fails("usage", client.approvals.next({ timeout: 1 } as object));
    await fails("usage", client.providers.add("a", "b", { type: "github", host: "c" } as object));
    await fails("token_invalid", () => new Client({ token: "" }));
    await fails("usage", () => new Client({ url: "http://server.example.test:80" }));
    await fails(
      "cordon_missing",
      new Client({ home: "elsewhere", program: "no-such-program" }).status(),
    );
  },

  async cleanup() {
    await fails("mine", async () => {
      await using sandbox = await client.create();
      same(
        (await client.list()).map(({ name }) => name),
        [sandbox.name],
      );
      throw new CordonError("mine", "the block failed");
    });
    same(await client.list({ all: true }), []);
    const gone = await client.create({ name: "job" });
    cli("rm", "--force", "job");
    const heir = await client.create({ name: "job" });
    await gone.close();
    (await heir.exec(["true"])).check();
    await heir.close();
    const sandbox = await client.create({ profile: "review" });
    await sandbox.files.write("new", "work\n");
    await fails("changes_waiting", sandbox.close());
    assert(!existsSync("new"));
    assert((await sandbox.diff()).patch.includes("+work"));
    same(
      (await sandbox.apply()).changes.map(({ path }) => path),
      ["new"],
    );
    same(readFileSync("new", "utf8"), "work\n");
    await sandbox.close();
    same(await client.list({ all: true }), []);
  },

  async lifecycle() {
    const command = sh("echo up; read word; echo $word");
    await using sandbox = await client.create({ command, name: "job", terminal: true });
    using logs = await sandbox.logs({ follow: true });
    assert.match(`${(await next(logs)).data}`, /^up/);
    (await sandbox.attach()).close();
    same((await sandbox.hold("look")).hold?.reason, "look");
    same((await sandbox.release()).hold, undefined);
    const attached = await (await client.get("job")).attach();
    await attached.write("down\n");
    assert.match((await attached.wait()).text, /down/);
    same((await sandbox.wait()).state, "stopped");
    assert((await joined(await sandbox.logs())).includes("down"));
    await fails("not_running", sandbox.exec(["true"]));
    await sandbox.start({ terminal: true });
    (await sandbox.exec(["true"])).check();
    await sandbox.hold(); // which must not keep it from being closed
  },

  async providers() {
    const secret = "a-secret-for-the-test";
    await client.providers.add("site", secret, { hosts: [SITE.host], variable: "KEY" });
    await using sandbox = await client.create({ providers: ["site"] });
    assert(!(await sandbox.exec(["printenv", "KEY"])).check().text.includes(secret));
    assert(!(await client.providers.disable("site")).enabled);
    assert((await client.providers.enable("site")).enabled);
    await client.providers.remove("site");
    same(await client.providers.list(), []);
  },

  async doctor() {
    const results = (checks: Check[]) => checks.map(({ name, result }) => `${name} ${result}`);
    const checks = results(await client.doctor());
    same(checks, results(cli("doctor")));
    assert(checks.includes("launch ok"));
    same((await client.drivers()).find(({ name }) => name === "native")?.state, "ready");
  },

  async loopback() {
    const url = new URL(cli("console").url).origin;
    const holder = (role: string) => {
      const { token } = cli("token", "create", role, "--role", role, "--ttl", "1h");
      return new Client({ home: "unused", url, token });
    };
    await fails("token_invalid", new Client({ url }).list());
    await using sandbox = await holder("operator").create({ policy: ASK });
    const curl = await sandbox.spawn(CURL);
    const reviewer = holder("reviewer");
    const approval = await reviewer.approvals.next();
    await fails("forbidden", reviewer.approvals.approve(approval));
    await fails("forbidden", (await reviewer.get(sandbox.name)).exec(["true"]));
    await sandbox.approvals.approve(approval);
    same((await curl.wait()).text, "hello\n");
    await readLate(sandbox);
    await sandbox.files.upload("README", "/tmp/copy");
    same(`${await sandbox.files.read("/tmp/copy")}`, "hello\n");
    assert(!existsSync("unused"));
  },

  async image(image) {
    await using sandbox = await client.create({ image });
    same((await sandbox.exec(["cat", "/note"])).text, "inside");
  },

  async agents() {
    const key = "sk-a-key-for-the-test";
    process.env.OPENAI_API_KEY = key;
    same((await client.run(["printenv", "OPENAI_API_KEY"])).code, 1);
    for (const program of ["./codex", "./coder"]) {
      const placeholder = (await client.run([program])).check().text;
      assert(placeholder.trim() && !placeholder.includes(key));
    }
  },

  async containment() {
    const error = await fails("landlock_unavailable", client.run(["touch", "ran"]));
    assert(error instanceof ContainmentError && error.hint);
    assert(!existsSync("ran"));
  },

  async foreign(home) {
    same(await client.list(), []);
    await fails("node_foreign", new Client({ home }).list());
  },

  async digests(count) {
    const { files } = await client.get("a");
    for (let number = 0; number < Number(count); number++)
      console.log(await files.read(`${number}`).then(sha256, (error) => error.code));
  },
};

await cases[process.argv[2]](process.argv[3]);
console.log("passed");
