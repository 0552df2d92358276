/** The node's events, across broken connections and restarts. */

import type { IncomingMessage } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { hasCode, nodeLost } from "./errors.js";
import { Feed } from "./feed.js";
import { listed } from "./launch.js";
import type { Event } from "./models.js";
import { lines, type Node } from "./node.js";

const PASSING = ["node_lost", "node_unreachable", "node_failed"];
const RECONNECT_PAUSE_MS = 100;
const RECONNECT_PATIENCE_MS = 60_000;

export interface EventOptions {
  /** An event's id, or "0" for all that are kept. */
  after?: string;
  sandboxes?: readonly string[];
  /** Adds each decision. */
  audit?: boolean;
}

/** The node puts each event's data on one line, which repeats its id and type. */
async function* parse(response: IncomingMessage): AsyncGenerator<Event> {
  for await (const line of lines(response))
    if (line.startsWith("data:")) yield JSON.parse(line.slice("data:".length));
  throw nodeLost();
}

class Subscription {
  lastId: string;
  readonly #node: Node;
  readonly #filters: string[];
  #response: IncomingMessage | undefined;
  #closed = false;

  constructor(node: Node, { after = "", sandboxes = [], audit }: EventOptions) {
    const names = listed(sandboxes).map(encodeURIComponent).join(",");
    this.lastId = after;
    this.#node = node;
    this.#filters = [...(names ? [`sandbox=${names}`] : []), ...(audit ? ["audit"] : [])];
  }

  async connect(): Promise<AsyncGenerator<Event>> {
    const after = this.lastId ? [`after=${encodeURIComponent(this.lastId)}`] : [];
    const query = [...after, ...this.#filters].join("&");
    this.#response = await this.#node.open("GET", `/v1/events?${query}`);
    if (this.#closed) this.close();
    const arriving = parse(this.#response);
    const ready = await arriving.next();
    this.lastId ||= ready.value.id;
    return arriving;
  }

  async *follow(first: AsyncGenerator<Event>): AsyncGenerator<Event> {
    for (let arriving = first; ; arriving = await this.#reconnect()) {
      try {
        for await (const event of arriving) {
          this.lastId = event.id;
          yield event;
        }
      } catch (error) {
        if (!hasCode(error, ...PASSING)) throw error;
      }
    }
  }

  close(): void {
    this.#closed = true;
    this.#response?.destroy();
  }

  async #reconnect(): Promise<AsyncGenerator<Event>> {
    const deadline = performance.now() + RECONNECT_PATIENCE_MS;
    while (!this.#closed) {
      await sleep(RECONNECT_PAUSE_MS);
      try {
        if (!this.#closed) return await this.connect();
      } catch (error) {
        if (!hasCode(error, ...PASSING) || performance.now() > deadline) throw error;
      }
    }
    throw nodeLost(); // which a closed feed does not pass on
  }
}

/** Every event from when this was made, once and in order. */
export class Events extends Feed<Event> {
  readonly #subscription: Subscription;

  /** @internal */
  static async open(node: Node, options: EventOptions): Promise<Events> {
    const subscription = new Subscription(node, options);
    return new Events(subscription, await subscription.connect());
  }

  private constructor(subscription: Subscription, first: AsyncGenerator<Event>) {
    super(subscription.follow(first), () => subscription.close());
    this.#subscription = subscription;
  }

  /** That of the last one given. Pass it as `after` to go on in another process. */
  get lastId(): string {
    return this.#subscription.lastId;
  }
}
