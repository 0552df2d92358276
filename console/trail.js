// The audit events that match one filter: older ones a page at a time, newer ones as they happen.
import { call } from "./client.js";
import { entryOf } from "./entry.js";
import { events } from "./stream.js";

/** @typedef {import("./entry.js").Entry} Entry */
/** @typedef {import("./types.js").Audited} Audited */
/** @typedef {{text: string, sandbox: string, verdict: string, class: string}} Filter */

const FIRST_PAGE = 200;
const PAGE = 1000;
export const MAX_ENTRIES = 200_000;

/** @param {Record<string, string>} members */
function given(members) {
  return Object.fromEntries(Object.entries(members).filter(([, value]) => value));
}

export class Trail {
  /** @type {Entry[]} What was there when the trail began, newest first. */
  #earlier = [];
  /** @type {Entry[]} What has happened since, oldest first. */
  #later = [];
  /** @type {Set<string>} */
  #keys = new Set();
  /** @type {string | null | undefined} The next page's cursor, or null after the last. */
  #before;
  /** The last event of the stream that was handled. */
  #after = "";
  #filter;

  /** How many have come in at the top. */
  arrivals = 0;
  /** Whether the oldest are left out for want of room. */
  full = false;
  /** What the node said of events that it could not send. */
  gap = "";

  /** @param {Filter} filter */
  constructor(filter) {
    this.#filter = filter;
  }

  get length() {
    return this.#later.length + this.#earlier.length;
  }

  get begun() {
    return this.#before !== undefined;
  }

  get hasOlder() {
    return this.#before !== null && !this.full;
  }

  /**
   * @param {number} index 0 is the newest.
   * @returns {Entry | undefined}
   */
  at(index) {
    const { length } = this.#later;
    return index < length ? this.#later[length - 1 - index] : this.#earlier[index - length];
  }

  /** @param {AbortSignal} signal */
  async loadOlder(signal) {
    const limit = String(this.begun ? PAGE : FIRST_PAGE);
    const query = Object.entries(given({ ...this.#filter, limit, before: this.#before ?? "" }));
    const words = query.map(([name, value]) => `${name}=${encodeURIComponent(value)}`);
    /** @type {{events: Audited[], next: string | null}} */
    const page = await call(`/v1/audit?${words.join("&")}`, undefined, signal);
    if (this.full) return;
    for (const audited of page.events) this.#add(this.#earlier, audited);
    this.#before = page.next;
    this.full = this.length >= MAX_ENTRIES;
  }

  /**
   * Goes on from where it last stopped, until the stream ends.
   * @param {AbortSignal} signal
   * @param {() => void} changed
   */
  async follow(signal, changed) {
    const query = { audit: "", ...given({ sandbox: this.#filter.sandbox, after: this.#after }) };
    for await (const batch of events(query, signal)) {
      /* The stream is open before the first page is read, so nothing falls between them. */
      if (!this.begun) await this.loadOlder(signal);
      for (const { id, type, message = "", event, sandbox = "", sandbox_id = "" } of batch) {
        if (type === "gap") this.gap = message;
        if (event && this.#matches(event) && this.#add(this.#later, { sandbox, sandbox_id, event }))
          this.arrivals++;
        this.#after = id;
      }
      if (this.length > MAX_ENTRIES) this.#dropOldest(this.length - MAX_ENTRIES * 0.9);
      changed();
    }
  }

  /**
   * As GET /v1/audit judges. The stream itself filters only by sandbox.
   * @param {import("./types.js").AuditEvent} event
   */
  #matches(event) {
    const { text, verdict, class: classes } = this.#filter;
    return (
      (!verdict || event.action?.toLowerCase() === verdict) &&
      (!classes || classes.split(",").includes(String(event.class_uid))) &&
      (!text || JSON.stringify(event).toLowerCase().includes(text.toLowerCase()))
    );
  }

  /**
   * @param {Entry[]} entries
   * @param {Audited} audited
   */
  #add(entries, audited) {
    const entry = entryOf(audited);
    if (this.#keys.has(entry.key)) return false;
    this.#keys.add(entry.key);
    entries.push(entry);
    return true;
  }

  /** @param {number} count */
  #dropOldest(count) {
    const first = this.#earlier.splice(-count);
    const rest = this.#later.splice(0, count - first.length);
    for (const { key } of first.concat(rest)) this.#keys.delete(key);
    this.full = true;
  }
}
