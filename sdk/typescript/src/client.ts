/** The node as a whole. */

import { emitWarning } from "node:process";
import { Approvals } from "./approvals.js";
import { type EventOptions, Events } from "./events.js";
import type { Source } from "./frames.js";
import {
  describeLaunch,
  describeStdio,
  type LaunchOptions,
  type Terminal,
  type Word,
} from "./launch.js";
import type {
  Check,
  Compiled,
  Driver,
  Explanation,
  NodeStatus,
  Question,
  SandboxInfo,
  Verification,
} from "./models.js";
import { type ClientOptions, Node, route } from "./node.js";
import { Process, type Result } from "./process.js";
import { Providers } from "./providers.js";
import { Sandbox, startDetached } from "./sandbox.js";

const IDLE = ["sleep", "infinity"];

interface HistoryPage {
  sandboxes: SandboxInfo[];
  next: number | null;
}

export interface CreateOptions extends LaunchOptions {
  /** The sandbox lasts as long as this does. The default only waits. */
  command?: readonly Word[];
  terminal?: Terminal;
}

export interface RunOptions extends LaunchOptions {
  input?: Source;
  terminal?: Terminal;
  maxOutput?: number;
}

/** Reaches your node, and starts one if none runs. It holds no connection between calls. */
export class Client {
  readonly approvals: Approvals;
  readonly providers: Providers;
  readonly #node: Node;
  readonly #reported = new Set<string>();

  constructor(options: ClientOptions = {}) {
    this.#node = new Node(options);
    this.approvals = new Approvals(this.#node);
    this.providers = new Providers(this.#node);
  }

  async create({ command = IDLE, terminal, ...options }: CreateOptions = {}): Promise<Sandbox> {
    const request = await describeLaunch(this.#node, command, options);
    const started = await startDetached(this.#node, "/v1/sandboxes", request, terminal);
    this.#report(started.notices);
    return new Sandbox(this.#node, started.name, started.id, started.notices);
  }

  /** Runs a command to its end in a new sandbox, whose record stays, as `cordon run` does. */
  async run(command: readonly Word[], options: RunOptions = {}): Promise<Result> {
    const { input = "", terminal, maxOutput, ...launch } = options;
    const request = await describeLaunch(this.#node, command, launch);
    request.stdio = describeStdio(terminal);
    const process = new Process(await this.#node.stream("/v1/sandboxes", request));
    process.feed(input);
    const result = await process.wait({ maxOutput });
    this.#report(result.notices);
    return result;
  }

  #report(notices: readonly string[] = []): void {
    for (const notice of notices) {
      if (!this.#reported.has(notice)) emitWarning(notice, "CordonNotice");
      this.#reported.add(notice);
    }
  }

  async get(name: string): Promise<Sandbox> {
    const found = await this.#node.call<SandboxInfo>("GET", route("sandboxes", name));
    return new Sandbox(this.#node, found.name, found.id);
  }

  /** The running sandboxes, oldest first. `all` adds the stopped. */
  async list({ all }: { all?: boolean } = {}): Promise<SandboxInfo[]> {
    if (!all) return this.#node.call("GET", "/v1/sandboxes");
    const found: SandboxInfo[] = [];
    for (let position: number | null = 0; position !== null; ) {
      const page: HistoryPage = await this.#node.call("GET", `/v1/history?after=${position}`);
      found.push(...page.sandboxes);
      position = page.next;
    }
    return found;
  }

  /** The policy that `create` would enforce. */
  async compile({
    command = [],
    ...options
  }: Omit<CreateOptions, "terminal"> = {}): Promise<Compiled> {
    const request = await describeLaunch(this.#node, command, options);
    return this.#node.call("POST", "/v1/policy/compile", request);
  }

  /** Judges a request, a command or a tool under that policy, and starts nothing. */
  async explain(question: Question, options: LaunchOptions = {}): Promise<Explanation> {
    const request = await describeLaunch(this.#node, [], options);
    return this.#node.call("POST", "/v1/policy/explain", { ...request, question });
  }

  events(options: EventOptions = {}): Promise<Events> {
    return Events.open(this.#node, options);
  }

  /** Checks a file from `Sandbox.verify`, without a node: look at `ok`. */
  verify(file: string, { key }: { key?: string } = {}): Promise<Verification> {
    const flags = [`--from=${file}`, ...(key === undefined ? [] : [`--key=${key}`])];
    return this.#node.command("receipts", "--json", "--verify", ...flags);
  }

  status(): Promise<NodeStatus> {
    return this.#node.call("GET", "/v1/node");
  }

  doctor(): Promise<Check[]> {
    return this.#node.call("GET", "/v1/doctor");
  }

  drivers(): Promise<Driver[]> {
    return this.#node.call("GET", "/v1/drivers");
  }
}
