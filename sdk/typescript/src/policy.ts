/** One sandbox's policy. */

import { refuseOptions } from "./errors.js";
import { describePolicies, listed, type PolicyText } from "./launch.js";
import type { Explanation, Question, Revision } from "./models.js";
import { type Node, route, whole } from "./node.js";

export class Policy {
  readonly #node: Node;
  readonly #path: string;
  readonly #start: (terminal: boolean) => Promise<void>;

  /** @internal */
  constructor(node: Node, sandbox: string, start: (terminal: boolean) => Promise<void>) {
    this.#node = node;
    this.#path = route("sandboxes", sandbox);
    this.#start = start;
  }

  /** The effective policy, exactly as it was hashed. */
  async text(): Promise<string> {
    return (await whole(await this.#node.open("GET", `${this.#path}/policy`))).toString();
  }

  show(): Promise<Record<string, unknown>> {
    return this.#node.call("GET", `${this.#path}/policy`);
  }

  /** Replaces the project layer, and returns once that is enforced. */
  async set(
    policy: PolicyText | undefined,
    options: { files?: readonly string[]; relaunch?: boolean; dryRun?: boolean } = {},
  ): Promise<Revision> {
    const { files = [], relaunch, dryRun, ...unknown } = options;
    refuseOptions(unknown);
    const request = { policies: await describePolicies(policy, files), relaunch, dry_run: dryRun };
    const { restart, ...revision } = await this.#node.call<
      Revision & { restart?: { terminal?: boolean } }
    >("PUT", `${this.#path}/policy`, request);
    if (restart) await this.#start(restart.terminal ?? false);
    return revision;
  }

  /** Each is HOST or HOST:PORT. `save` adds them to the project's cordon.yaml too. */
  async allow(hosts: readonly string[], { save }: { save?: boolean } = {}): Promise<Revision> {
    return this.#node.call("POST", `${this.#path}/allow`, { hosts: listed(hosts), save });
  }

  /** Judges a request, a command or a tool, and sends nothing. */
  explain(question: Question): Promise<Explanation> {
    return this.#node.call("POST", `${this.#path}/explain`, { question });
  }
}
