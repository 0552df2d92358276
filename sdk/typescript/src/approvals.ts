/** What waits for a person's decision. */

import { CordonError, refuseOptions } from "./errors.js";
import { Events } from "./events.js";
import { Feed } from "./feed.js";
import type { Approval, SandboxInfo, Scope } from "./models.js";
import { type Node, route } from "./node.js";
import { alarm } from "./process.js";

/** Those of the whole node, or of one sandbox. A decision takes an approval or its id. */
export class Approvals {
  readonly #node: Node;
  readonly #sandbox: string | undefined;
  readonly #owner: string;

  /** @internal */
  constructor(node: Node, sandbox?: string) {
    this.#node = node;
    this.#sandbox = sandbox;
    this.#owner = sandbox ? route("sandboxes", sandbox) : "/v1";
  }

  /** The pending ones, oldest first. `all` adds the settled. */
  list({ all }: { all?: boolean } = {}): Promise<Approval[]> {
    return this.#node.call("GET", `${this.#owner}/approvals${all ? "?all" : ""}`);
  }

  /** Each pending one, once: those that wait now, then new ones, until the sandbox ends. */
  async follow(): Promise<Feed<Approval>> {
    const sandboxes = this.#sandbox ? [this.#sandbox] : [];
    const events = await Events.open(this.#node, { sandboxes });
    return new Feed(this.#pending(events), () => events.close());
  }

  /** The oldest pending one, as soon as there is one. */
  async next({ timeoutMs, ...unknown }: { timeoutMs?: number } = {}): Promise<Approval> {
    refuseOptions(unknown);
    const pending = await this.follow();
    const timer = alarm(timeoutMs, () => pending.close());
    try {
      const found = (await this.list())[0] ?? (await pending.next()).value;
      if (found) return found;
    } finally {
      clearTimeout(timer);
      pending.close();
    }
    if (await this.#hasEnded())
      throw new CordonError("not_running", `${this.#sandbox} has ended`, "read its logs");
    throw new CordonError("timeout", `nothing was asked in ${timeoutMs} ms`, "wait longer");
  }

  get(approval: Approval | string): Promise<Approval> {
    return this.#call("GET", approval, "");
  }

  /** The approval, once it is settled. */
  wait(approval: Approval | string): Promise<Approval> {
    return this.#call("GET", approval, "?wait");
  }

  async approve(
    approval: Approval | string,
    { scope, answer, ...unknown }: { scope?: Scope; answer?: string } = {},
  ): Promise<Approval> {
    refuseOptions(unknown);
    return this.#call("POST", approval, "/approve", { scope, answer });
  }

  reject(approval: Approval | string, reason?: string): Promise<Approval> {
    return this.#call("POST", approval, "/reject", { reason });
  }

  /** Adds a note for whoever decides. */
  flag(approval: Approval | string, reason: string): Promise<Approval> {
    return this.#call("POST", approval, "/flag", { reason });
  }

  /** Flags it as urgent, and notifies again. */
  escalate(approval: Approval | string, reason: string): Promise<Approval> {
    return this.#call("POST", approval, "/escalate", { reason });
  }

  #call(method: string, approval: Approval | string, rest: string, body?: object) {
    const path = route("approvals", typeof approval === "string" ? approval : approval.id);
    return this.#node.call<Approval>(method, path + rest, body);
  }

  async #hasEnded(): Promise<boolean> {
    if (!this.#sandbox) return false;
    return (await this.#node.call<SandboxInfo>("GET", this.#owner)).state === "stopped";
  }

  async *#pending(events: Events): AsyncGenerator<Approval> {
    let told = new Set<string | undefined>();
    while (!(await this.#hasEnded())) {
      const listed = await this.list();
      yield* listed.filter(({ id }) => !told.has(id));
      told = new Set(listed.map(({ id }) => id));
      for (;;) {
        const { value: event } = await events.next();
        if (!event || (event.type === "sandbox.ended" && this.#sandbox)) return;
        if (event.type === "gap") break;
        if (event.type === "approval.settled") told.delete(event.approval_id);
        else if (event.approval?.state === "pending" && !told.has(event.approval.id)) {
          told.add(event.approval.id);
          yield event.approval;
        }
      }
    }
  }
}
