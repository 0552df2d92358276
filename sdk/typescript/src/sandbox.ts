/** One sandbox. */

import { Approvals } from "./approvals.js";
import { hasCode, nodeLost, refuseOptions } from "./errors.js";
import { type EventOptions, Events } from "./events.js";
import { Feed } from "./feed.js";
import { Files } from "./files.js";
import { type Output, replay, type Source } from "./frames.js";
import {
  describeHost,
  describeProcess,
  describeRestart,
  describeStdio,
  type Environment,
  encode,
  listed,
  type Terminal,
  type Word,
} from "./launch.js";
import type { Changes, Diff, Receipt, Refusal, SandboxInfo, Verification } from "./models.js";
import { lines, type Node, pieces, route, whole } from "./node.js";
import { Policy } from "./policy.js";
import { Process, type Result, type Started } from "./process.js";

export interface SpawnOptions extends Environment {
  input?: Source;
  /** Then its process group is killed, and the status is 124. */
  timeoutMs?: number;
  terminal?: Terminal;
}

export interface ExecOptions extends SpawnOptions {
  maxOutput?: number;
}

/** @internal */
export async function startDetached(
  node: Node,
  path: string,
  request: object,
  terminal: Terminal | undefined,
): Promise<Started> {
  const socket = await node.stream(path, {
    ...request,
    detach: true,
    stdio: describeStdio(terminal),
  });
  const process = new Process(socket, { owned: false });
  return process.awaitStart().finally(() => socket.destroy());
}

async function* parseEach<T>(texts: AsyncIterable<string>): AsyncGenerator<T> {
  for await (const text of texts) yield JSON.parse(text);
}

/** From `Client.create` or `Client.get`. With `await using`, leaving the scope closes it. */
export class Sandbox implements AsyncDisposable {
  readonly name: string;
  readonly id: string;
  readonly notices: readonly string[];
  readonly files: Files;
  readonly policy: Policy;
  readonly approvals: Approvals;
  readonly #node: Node;
  readonly #path: string;

  /** @internal */
  constructor(node: Node, name: string, id: string, notices: readonly string[] = []) {
    this.name = name;
    this.id = id;
    this.notices = notices;
    this.files = new Files(node, name);
    this.policy = new Policy(node, name, (terminal) => this.start({ terminal }));
    this.approvals = new Approvals(node, name);
    this.#node = node;
    this.#path = route("sandboxes", name);
  }

  // Processes

  /** Runs a command to its end. Its status is in the result, and is no exception. */
  async exec(command: readonly Word[], options: ExecOptions = {}): Promise<Result> {
    const { input = "", maxOutput, ...rest } = options;
    return (await this.spawn(command, { input, ...rest })).wait({ maxOutput });
  }

  /** Starts a command. Without `input`, its input stays open for `Process.write`. */
  async spawn(command: readonly Word[], options: SpawnOptions = {}): Promise<Process> {
    const { input, timeoutMs, terminal, env, passEnv, ...unknown } = options;
    refuseOptions(unknown);
    const request = {
      command: listed(command).map(encode),
      stdio: describeStdio(terminal),
      ...describeProcess(await this.#node.variables(), { env, passEnv }),
    };
    const began = Date.now();
    const socket = await this.#node.stream(`${this.#path}/exec`, request);
    const process = new Process(socket, { refusals: () => this.#refusalsSince(began) });
    await process.awaitStart();
    process.limit(timeoutMs);
    if (input !== undefined) process.feed(input);
    return process;
  }

  /** Connects to the sandbox's own command, from now on. */
  async attach(): Promise<Process> {
    const socket = await this.#node.stream(`${this.#path}/attach`, {});
    const process = new Process(socket, { owned: false });
    await process.awaitStart();
    return process;
  }

  // Its life

  inspect(): Promise<SandboxInfo> {
    return this.#call("GET", "");
  }

  /** Returns once it has ended. */
  wait(): Promise<SandboxInfo> {
    return this.#call("GET", "/wait");
  }

  /** Sends SIGTERM, and after `graceMs` SIGKILL. */
  stop({ graceMs = 10_000 }: { graceMs?: number } = {}): Promise<SandboxInfo> {
    return this.#call("POST", "/stop", { grace_ms: Math.round(graceMs) });
  }

  /** Starts a stopped sandbox again. */
  async start({ terminal }: { terminal?: Terminal } = {}): Promise<void> {
    const request = describeRestart(await this.#node.variables(), await this.inspect());
    await startDetached(this.#node, `${this.#path}/start`, request, terminal);
  }

  /** Freezes it, and revokes its providers. */
  hold(reason?: string): Promise<SandboxInfo> {
    return this.#call("POST", "/hold", { reason });
  }

  release(): Promise<SandboxInfo> {
    return this.#call("POST", "/release", {});
  }

  /** Removes it with its receipts and logs. `force` kills it and discards unapplied changes. */
  async remove({ force }: { force?: boolean } = {}): Promise<void> {
    await this.#call("DELETE", force ? "?force" : "");
  }

  /** Kills and removes it. With unapplied changes it stays, and throws `changes_waiting`. */
  async close(): Promise<void> {
    try {
      if ((await this.inspect()).id !== this.id) return; // it is gone, and another has its name
      await this.stop({ graceMs: 0 });
      await this.remove();
    } catch (error) {
      if (!hasCode(error, "not_found")) throw error;
    }
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  // The review profile

  async diff(paths: readonly Word[] = []): Promise<Diff> {
    const request = { ...(await this.#selection(paths)), patch: true };
    const answer = await whole(await this.#node.open("POST", `${this.#path}/diff`, request));
    const end = answer.indexOf("\n");
    const patch = answer.subarray(end + 1);
    const changes = end < 0 ? undefined : JSON.parse(answer.toString("utf8", 0, end));
    if (!changes || (changes.patch_bytes ?? 0) !== patch.length) throw nodeLost();
    return { ...changes, patch };
  }

  async apply(paths: readonly Word[] = []): Promise<Changes> {
    return this.#call("POST", "/apply", await this.#selection(paths));
  }

  // Its record

  /** The recent ones, while it runs. */
  refusals(): Promise<Refusal[]> {
    return this.#call("GET", "/refusals");
  }

  events(options: Omit<EventOptions, "sandboxes"> = {}): Promise<Events> {
    return Events.open(this.#node, { ...options, sandboxes: [this.name] });
  }

  /** Its decisions, as OCSF events. `follow` goes on until it ends. */
  async audit({ follow }: { follow?: boolean } = {}): Promise<Feed<Record<string, unknown>>> {
    const response = await this.#node.open("GET", `${this.#path}/audit${follow ? "?follow" : ""}`);
    const events = parseEach<Record<string, unknown>>(lines(response));
    return new Feed(this.#tail(events, follow), () => response.destroy());
  }

  /** The kept output of its own command. `follow` goes on until it ends. */
  async logs({ follow }: { follow?: boolean } = {}): Promise<Feed<Output>> {
    const response = await this.#node.open("GET", `${this.#path}/logs${follow ? "?follow" : ""}`);
    return new Feed(this.#tail(replay(pieces(response)), follow), () => response.destroy());
  }

  receipts(): Promise<Receipt[]> {
    return this.#call("GET", "/receipts");
  }

  /** Checks its receipts and audit log: look at `ok`. `exportTo` keeps them in that file. */
  verify({ key, exportTo }: { key?: string; exportTo?: string } = {}): Promise<Verification> {
    const flags = [
      ...(key === undefined ? [] : [`--key=${key}`]),
      ...(exportTo === undefined ? [] : [`--export=${exportTo}`]),
    ];
    return this.#node.command("receipts", "--json", "--verify", ...flags, this.name);
  }

  #call<T>(method: string, rest: string, body?: object): Promise<T> {
    return this.#node.call(method, this.#path + rest, body);
  }

  async #selection(paths: readonly Word[]): Promise<object> {
    const { workdir } = await this.inspect();
    const host_env = describeHost(await this.#node.variables());
    return { paths: listed(paths).map(encode), workdir, host_env };
  }

  /** A node that dies closes the connection, just as the sandbox's end does. */
  async *#tail<T>(items: AsyncIterable<T>, follow: boolean | undefined): AsyncGenerator<T> {
    yield* items;
    try {
      if (follow && (await this.inspect()).state === "running") throw nodeLost();
    } catch (error) {
      if (!hasCode(error, "not_found")) throw error;
    }
  }

  /** The command has run, and the sandbox may have ended with it. */
  async #refusalsSince(start: number): Promise<Refusal[]> {
    const recent = await this.refusals().catch(() => []);
    return recent.filter(({ time = 0 }) => time >= start);
  }
}
