// One approval, as a card. inbox.js decides when its buttons act.
import { el, lines } from "./dom.js";
import { counted, duration, text } from "./format.js";
import { badge, changeList, facts, failure, sandboxLink } from "./parts.js";

/** @typedef {import("./types.js").Approval} Approval */
/** @typedef {import("./types.js").Scope} Scope */

/**
 * @typedef {object} Card
 * @property {Approval} approval
 * @property {import("./types.js").Changes | import("./types.js").Failure} [preview] Of a revision.
 * @property {number} revisions How often its sandbox's policy may have changed since it appeared.
 * @property {number} [previewed] What `revisions` was when the preview was asked for.
 * @property {import("./types.js").Failure} [error] Of the last attempt to decide.
 * @property {boolean} [busy]
 * @property {number} steady The time from which a press counts, as in `performance.now()`.
 * @property {number} [leaves] The time from which a settled one may go.
 */

const LONG_CHARACTERS = 600;
const LONG_LINES = 14;

const TITLES = {
  network: "wants to connect to",
  command: "wants to run",
  tool: "wants to use the tool",
  patch: "wants to apply a patch with",
  question: "asks",
};

export const SCOPES = {
  once: { key: "o", label: "Approve once", done: "Approved once" },
  sandbox: { key: "s", label: "Allow in sandbox", done: "Allowed in the sandbox" },
  project: { key: "p", label: "Save to project", done: "Saved to the project" },
};

const OUTCOMES = {
  pending: "Pending",
  approved: "Approved",
  rejected: "Rejected",
  expired: "Expired",
  allowed: "Allowed by a revision",
  denied: "Denied by a revision",
  cancelled: "No longer asked",
};

/**
 * Whether the card shows what that choice would widen in the policy as it is now.
 * @param {Card} card
 * @param {string} choice A scope, or "reject".
 */
export function isInformed({ previewed, revisions }, choice) {
  return choice === "once" || choice === "reject" || previewed === revisions;
}

/** @param {Approval} approval */
export function outcomeOf({ kind, state, decision }) {
  if (state !== "approved" || !decision?.scope) return OUTCOMES[state];
  return kind === "question" ? "Answered" : SCOPES[decision.scope].done;
}

/** @param {Approval} approval */
export function outcomeBadge(approval) {
  const { state } = approval;
  const refused = state === "rejected" || state === "denied" ? "bad" : "plain";
  return badge(state === "approved" || state === "allowed" ? "good" : refused, outcomeOf(approval));
}

/** @param {Approval} approval */
export function headline({ sandbox, kind, summary }) {
  return `${sandbox} ${TITLES[kind]} ${summary.slice(0, LONG_CHARACTERS)}`;
}

/**
 * All of a workload's text is there. Where some is out of sight, the card says so.
 * @param {string[]} rows
 */
function whole(rows) {
  const characters = rows.reduce((sum, row) => sum + row.length, 0);
  if (characters <= LONG_CHARACTERS && rows.length <= LONG_LINES)
    return el("div", { class: "verbatim" }, lines(rows));
  return el(
    "div",
    {},
    el("div", { class: "verbatim long", tabindex: 0 }, lines(rows)),
    el("p", { class: "caution" }, `${counted(characters, "character")}: scroll to read them all.`),
  );
}

/** @param {Approval} approval */
function particulars({ detail, flags = [], program, rule, locked }) {
  const own = detail.slice(0, detail.length - flags.length);
  const asker = program && text(program);
  const patch = own.filter((line) => line.startsWith("| ")).map((line) => line.slice(2));
  const rest = own.filter((line) => !/^(\| |asked by: |rule: |options: )/.test(line));
  /** @type {(line: string) => [string, Element]} */
  const labelled = (line) => {
    const [, label = "note", value = line] = /^([a-z ]+): (.*)$/s.exec(line) ?? [];
    return [label[0].toUpperCase() + label.slice(1), whole([value])];
  };
  return facts([
    ["Asked by", asker && !own.includes(`program: ${asker}`) && whole([asker])],
    ["Rule", rule && el("span", {}, el("code", {}, rule), " ", locked && badge("plain", "locked"))],
    ...rest.map(labelled),
    ["Patch", patch.length > 0 && whole(patch)],
  ]);
}

/** @param {NonNullable<Approval["flags"]>[number]} flag */
function flagNote({ by, reason, escalated }) {
  const lead = el("strong", {}, escalated ? "Escalated" : "Flagged", ` by ${by}`);
  return el("div", { class: `flag ${escalated ? "bad" : "warn"}` }, lead, whole([reason]));
}

/**
 * @param {Card} card
 * @param {Scope} scope
 */
function consequence({ approval: { waiting }, preview }, scope) {
  if (scope === "once")
    return `Only ${waiting > 0 ? "what waits now" : "the next such ask"}. Nothing widens.`;
  if (scope === "project") return "Widens the same, and writes it to cordon.yaml.";
  if (!preview) return "Working out what would widen…";
  if ("code" in preview) return failure(preview);
  return preview.widens.length > 0 ? changeList(preview) : "Nothing widens.";
}

/**
 * @param {Card} card
 * @param {boolean} ready
 */
function choices(card, ready) {
  const { kind, scopes, default_scope: usual, subject, state } = card.approval;
  /** @type {(label: string, key: string, attributes: import("./dom.js").Attributes) => Element} */
  const button = (label, key, attributes) =>
    el(
      "button",
      { type: "button", "aria-disabled": String(!ready), "aria-keyshortcuts": key, ...attributes },
      el("span", {}, label),
      key && el("kbd", { "aria-hidden": "true" }, key),
    );
  /** @type {(name: string, label: string) => Element} */
  const field = (name, label) =>
    el("input", {
      name,
      "aria-label": label,
      placeholder: label,
      autocomplete: "off",
      readonly: state !== "pending",
    });
  /** @param {Scope} scope */
  const offer = (scope) => {
    const id = `${scope}-${card.approval.id}`;
    const attributes = {
      "data-choice": scope,
      "aria-describedby": id,
      "aria-disabled": String(!(ready && isInformed(card, scope))),
    };
    return [
      scope === usual
        ? button(SCOPES[scope].label, "a", { ...attributes, class: "primary" })
        : button(SCOPES[scope].label, SCOPES[scope].key, attributes),
      el("div", { id, class: "consequence" }, consequence(card, scope)),
    ];
  };
  const options = (subject.options ?? []).map((option, index) =>
    button(text(option), "", { "data-choice": "once", "data-option": index }),
  );
  const answer = [
    options.length > 0 && el("div", { class: "options" }, options),
    button("Answer", "a", { "data-choice": "once", class: "primary" }),
    field("answer", "Your answer"),
  ];
  return el(
    "div",
    { class: "choices" },
    kind === "question" ? answer : scopes.flatMap(offer),
    button("Reject", "r", { "data-choice": "reject", class: "refuse" }),
    field("reason", "Reason for rejecting (optional)"),
  );
}

/**
 * A settled card keeps its size, so that nothing below it moves.
 * @param {Card} card
 * @param {{selected: boolean, ready: boolean}} standing
 */
export function cardOf(card, { selected, ready }) {
  const { approval } = card;
  const { id, waiting, state } = approval;
  const left = `expires in ${duration(approval.expires - Date.now())}`;
  const asked = el(
    "div",
    { class: "asked" },
    el("h2", { id: `title-${id}` }, sandboxLink(approval.sandbox), ` ${TITLES[approval.kind]}`),
    el("div", { id: `subject-${id}`, class: "subject" }, whole([approval.summary])),
    (approval.flags ?? []).map(flagNote),
    particulars(approval),
    el("p", { class: "standing" }, el("code", {}, id), ` · ${waiting} waiting · ${left}`),
  );
  return el(
    "article",
    {
      "data-key": id,
      "data-state": state,
      class: `panel card${approval.escalated ? " escalated" : ""}`,
      tabindex: -1,
      "aria-current": selected && "true",
      "aria-labelledby": `title-${id} subject-${id}`,
    },
    asked,
    el(
      "div",
      { class: "deciding" },
      choices(card, ready),
      el("div", { role: "alert" }, card.error && failure(card.error)),
      state !== "pending" && el("div", { class: "outcome" }, outcomeBadge(approval)),
    ),
  );
}
