// One sandbox: its record, its receipts with what each revision changed, and its policy.
import { call } from "./client.js";
import { byId, el, focusKeys, lines, show } from "./dom.js";
import { commandLine, counted, duration, moment, size, text } from "./format.js";
import { badge, changeList, facts, failure, shortDigest } from "./parts.js";
import { stateBadge } from "./sandboxes.js";

/** @typedef {import("./types.js").Sandbox} Sandbox */
/** @typedef {import("./types.js").Receipt} Receipt */

const MAX_RECEIPTS = 500;

const section = byId("sandbox", HTMLElement);

let name = "";
/** The receipts and the policy are read again only when this changes. */
let standing = "";

/**
 * JSON in the manner of YAML, in which policies are written.
 * @param {unknown} value
 * @returns {string[]}
 */
function outline(value) {
  /** @param {unknown} one */
  const scalar = (one) =>
    typeof one === "string" && /^[\w/.~-][\w/.*:@+-]*$/.test(one) ? one : JSON.stringify(one);
  /** @param {unknown} one */
  const isNested = (one) => typeof one === "object" && Object.keys(one ?? {}).length > 0;
  /** @type {(first: string) => (row: string, index: number) => string} */
  const indent = (first) => (row, index) => (index === 0 ? first : "  ") + row;
  if (!isNested(value)) return [scalar(value)];
  if (Array.isArray(value)) return value.flatMap((item) => outline(item).map(indent("- ")));
  return Object.entries(value ?? {}).flatMap(([key, member]) =>
    isNested(member)
      ? [`${scalar(key)}:`, ...outline(member).map(indent("  "))]
      : [`${scalar(key)}: ${scalar(member)}`],
  );
}

/** @param {Record<string, unknown>} policy */
function policyPanel(policy) {
  const bulky = ["filesystem_policy", "origins"];
  /** @param {[string, unknown]} entry */
  const part = ([key, value]) => {
    const rows = outline(value);
    const gist = rows.length === 1 ? rows[0] : counted(rows.length, "line");
    const title = [el("code", {}, key), el("span", { class: "quiet" }, gist)];
    return el(
      "details",
      { "data-key": key, open: rows.length > 1 && !bulky.includes(key) },
      el("summary", {}, title),
      el("pre", {}, lines(rows)),
    );
  };
  return el("div", { class: "panel" }, Object.entries(policy).map(part));
}

/** @param {Receipt} receipt */
function account({ kind, cause, driver, actor, reason, code, failed }) {
  if (kind === "launch") return `on ${driver}`;
  if (kind === "end") return `${reason}, status ${code}`;
  if (kind !== "revision") return actor && `by ${actor}`;
  if (failed) return "undoes one that the supervisor refused";
  if (!cause) return "a provider changed";
  const source = cause.approval ?? cause.files?.map(text).join(", ");
  const words = [cause.kind.replace("_", " "), source, cause.actor && `by ${cause.actor}`];
  return words.filter(Boolean).join(" ");
}

/** @param {Receipt} receipt */
function receiptItem(receipt) {
  const { kind, revision, changes } = receipt;
  return el(
    "li",
    { "data-key": `${receipt.sequence}-${receipt.time}` },
    el(
      "details",
      {},
      el(
        "summary",
        {},
        el("strong", {}, kind === "revision" ? `revision ${revision}` : kind),
        el("span", { class: "account" }, account(receipt)),
        shortDigest(receipt.policy_digest),
        el("span", { class: "quiet" }, moment(receipt.time)),
      ),
      el("pre", {}, lines(outline(receipt))),
    ),
    changes && changeList(changes),
  );
}

/** @param {Sandbox} sandbox */
function overview(sandbox) {
  const { usage, end, hold, policy, enforced, services = [], providers = {} } = sandbox;
  /** @param {string | false | undefined} value */
  const code = (value) => value && el("code", {}, value);
  const served = services.map(({ name, port, protocol = "" }) => `${name}:${port} ${protocol}`);
  const lent = Object.entries(providers).map(([name, { state }]) => `${name} (${state})`);
  const used = usage && [
    `${duration(usage.cpu_ms)} of CPU`,
    size(usage.memory_bytes),
    counted(usage.processes, "process", "processes"),
  ];
  const status = badge(enforced.status === "loaded" ? "good" : "warn", enforced.status);
  return el(
    "div",
    { class: "panel padded" },
    [end?.error, enforced.error].map((error) => error && failure(error)),
    facts([
      ["Command", code(commandLine(sandbox.command ?? []))],
      ["Directory", code(text(sandbox.workdir ?? ""))],
      ["Identity", code(sandbox.identity)],
      ["Driver", sandbox.driver],
      ["Started", moment(sandbox.started)],
      ["Ended", end && `${moment(end.time)}: ${end.reason}, status ${end.code}`],
      ["Held", hold && [moment(hold.time), hold.reason].filter(Boolean).join(": ")],
      ["Usage", used?.join(", ")],
      ["Services", served.join(", ")],
      ["Providers", lent.join(", ")],
      ["Policy", el("span", {}, code(policy.digest), ` revision ${policy.revision} `, status)],
    ]),
  );
}

/**
 * @param {Receipt[]} receipts
 * @param {Record<string, unknown>} policy
 */
function record(receipts, policy) {
  const latest = receipts.slice(-MAX_RECEIPTS).reverse();
  const cut = receipts.length > MAX_RECEIPTS && ` (the last ${MAX_RECEIPTS})`;
  const chain = el("ol", { class: "panel receipts" }, latest.map(receiptItem));
  return [
    el("div", {}, el("h2", {}, "Revisions and receipts", cut), chain),
    el("div", {}, el("h2", {}, "Effective policy"), policyPanel(policy)),
  ];
}

/** @param {Sandbox} [sandbox] */
function heading(sandbox) {
  const audit = el("a", { href: `#audit/${encodeURIComponent(name)}` }, "Audit events");
  const back = el("a", { href: "#sandboxes" }, "All sandboxes");
  const tools = el("div", { class: "tools" }, audit, back);
  return el("div", { class: "heading" }, el("h1", {}, name), sandbox && stateBadge(sandbox), tools);
}

async function refresh() {
  const asked = name;
  const path = `/v1/sandboxes/${encodeURIComponent(name)}`;
  /** @type {Sandbox} */
  const sandbox = await call(path);
  if (asked !== name) return;
  show(byId("sandbox-head", HTMLElement), heading(sandbox), overview(sandbox));
  const now = JSON.stringify([sandbox.started, sandbox.policy, sandbox.hold, sandbox.end]);
  if (now === standing) return;
  const [receipts, policy] = await Promise.all([call(`${path}/receipts`), call(`${path}/policy`)]);
  if (asked !== name) return;
  show(byId("sandbox-record", HTMLElement), record(receipts, policy));
  standing = now;
}

/** @type {import("./types.js").View} */
export const sandbox = {
  id: "sandbox",
  enter(next) {
    [name, standing] = [next, ""];
    section.replaceChildren(
      el("div", { id: "sandbox-head" }, heading()),
      el("div", { id: "sandbox-record", class: "columns" }),
    );
  },
  refresh,
  period: 2000,
  keys: {
    ...focusKeys("#sandbox summary"),
    e: () => (location.hash = `audit/${encodeURIComponent(name)}`),
    Escape: () => (location.hash = "sandboxes"),
  },
  legend: [
    ["j k", "select"],
    ["Enter", "unfold"],
    ["e", "its events"],
    ["Esc", "back"],
  ],
};
