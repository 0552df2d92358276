// The approvals inbox.
//
// Workloads decide what arrives here and when, so a press must never land on an approval that the
// person did not mean. New cards go to the end, and a settled one keeps its place while the pointer
// is on the list. A card takes no decision until it has been still, and unchanged, for STEADY_MS.
// Keys act on the selected card, and only the person's own act takes the selection off one.
import { cardOf, headline, isInformed, outcomeBadge, outcomeOf, SCOPES } from "./approval.js";
import { call, failureOf } from "./client.js";
import { announce, around, byId, el, neighbour, show } from "./dom.js";
import { clock, number, text } from "./format.js";
import { nothing, sandboxLink, table } from "./parts.js";

/** @typedef {import("./types.js").Approval} Approval */
/** @typedef {import("./approval.js").Card} Card */

/** Longer than a keyboard takes to start repeating. */
const STEADY_MS = 700;
const LINGER_MS = 2500;
const MAX_SHOWN = 100;
const MAX_SETTLED = 20;

const section = byId("approvals", HTMLElement);
const list = byId("inbox", HTMLElement);

/** @type {Map<string, Card>} */
const cards = new Map();
/** @type {Approval[]} Newest first. */
const settled = [];
/** @type {Card | undefined} */
let selected;
/** Whether the next pending card may take the selection. */
let vacant = true;
let live = false;
let listed = false;
let previewing = false;
let pressed = 0;
let timer = 0;

/** @param {Card} card */
const isPending = (card) => card.approval.state === "pending";
const shown = () => [...cards.values()].slice(0, MAX_SHOWN);

export const pendingCount = () => [...cards.values()].filter(isPending).length;

/** @param {Card | undefined} card */
function elementOf(card) {
  const found = list.querySelector(`[data-key="${CSS.escape(card?.approval.id ?? "")}"]`);
  return found instanceof HTMLElement ? found : undefined;
}

/**
 * @param {Card} card
 * @param {string} name
 */
function fieldOf(card, name) {
  const found = elementOf(card)?.querySelector(`input[name=${name}]`);
  return found instanceof HTMLInputElement ? found : undefined;
}

/** @param {Card} card */
function unsteady(card) {
  card.steady = performance.now() + STEADY_MS;
}

/* Drawing */

/** Where in the window each card's buttons are. */
function places() {
  /** @param {Element} button */
  const place = (button) => {
    const { x, y } = button.getBoundingClientRect();
    return [Math.round(x), Math.round(y)];
  };
  const of = (/** @type {Element} */ card) => [...card.querySelectorAll("button")].map(place);
  return new Map([...list.children].map((card) => [card.getAttribute("data-key"), `${of(card)}`]));
}

function dismissSettled() {
  if (list.matches(":hover")) return;
  for (const [id, card] of cards) {
    if (card.leaves === undefined || card.leaves > performance.now()) continue;
    /* Without its field, what the person goes on typing would be taken for keys. */
    if (elementOf(card)?.querySelector("input:focus")) continue;
    cards.delete(id);
    if (card === selected) selected = undefined;
  }
  vacant ||= cards.size === 0 || (section.hidden && !selected);
}

/** Says whether the selection moved. */
function fillVacancy() {
  const all = shown();
  const next = all.slice(selected ? all.indexOf(selected) : 0).find(isPending);
  const heir = vacant && (next ?? all.find(isPending));
  if (!heir) return false;
  [selected, vacant] = [heir, false];
  unsteady(heir);
  return true;
}

function drawCards() {
  const now = performance.now();
  /** @param {Card} card */
  const draw = (card) =>
    cardOf(card, {
      selected: card === selected,
      ready: live && isPending(card) && !card.busy && card.steady <= now,
    });
  const empty = nothing("Nothing waits for you", "When a sandbox asks, it appears here at once.");
  show(list, cards.size > 0 ? shown().map(draw) : listed && empty);
}

function drawRest() {
  /** @param {Approval} one */
  const row = (one) =>
    el(
      "tr",
      { "data-key": one.id },
      el("td", { class: "quiet" }, clock(one.settled ?? one.created)),
      el("td", {}, outcomeBadge(one)),
      el("td", {}, sandboxLink(one.sandbox)),
      el("td", { class: "wide" }, el("code", {}, one.summary.slice(0, 200))),
      el("td", { class: "quiet" }, one.decision?.by),
    );
  const rows = settled.filter(({ id }) => !cards.has(id)).map(row);
  const history = [
    el("h2", {}, "Settled"),
    table(["Time", "Outcome", "Sandbox", "Asked", "By"], rows),
  ];
  show(byId("settled", HTMLElement), rows.length > 0 && history);
  show(
    byId("inbox-summary", HTMLElement),
    pendingCount() > 0 && `${number(pendingCount())} pending`,
    cards.size > MAX_SHOWN && `; the oldest ${MAX_SHOWN} are shown`,
  );
}

function render() {
  clearTimeout(timer);
  dismissSettled();
  if (section.hidden) return;
  const before = places();
  const unfocused = document.activeElement?.matches("body, main, .card, .card button");
  const moved = fillVacancy();
  drawCards();
  drawRest();
  if (moved && unfocused) elementOf(selected)?.focus();
  const after = places();
  const shifted = shown().filter(({ approval: { id } }) => before.get(id) !== after.get(id));
  shifted.forEach(unsteady);
  if (shifted.length > 0) drawCards();
  const waits = shown().map((card) => card.steady - performance.now() + 1);
  timer = setTimeout(render, Math.min(1000, ...waits.filter((wait) => wait > -50)));
  void preview();
}

/** For when the whole list has moved or come into sight. */
function disturb() {
  cards.forEach(unsteady);
  render();
}

/** Asks the node, one card at a time, what a lasting approval would widen. */
async function preview() {
  const wanting = shown().filter(
    (one) =>
      isPending(one) && one.approval.scopes.includes("sandbox") && !isInformed(one, "sandbox"),
  );
  const card = wanting.find((one) => one === selected) ?? wanting[0];
  if (!card || previewing || !live) return;
  previewing = true;
  const path = `/v1/approvals/${card.approval.id}/approve`;
  const { revisions, preview: before } = card;
  card.preview = await call(path, { scope: "sandbox", dry_run: true }).catch(failureOf);
  card.previewed = revisions;
  if (JSON.stringify(card.preview) !== JSON.stringify(before)) unsteady(card);
  previewing = false;
  render();
}

/* What the node says */

/** @param {Approval} approval */
function note(approval) {
  const card = cards.get(approval.id);
  if (!card && approval.state === "pending") {
    cards.set(approval.id, { approval, revisions: 0, steady: performance.now() + STEADY_MS });
    announce(headline(approval));
  }
  if (!card || !isPending(card)) return;
  if (approval.flags?.length !== card.approval.flags?.length) unsteady(card);
  card.approval = approval;
  if (isPending(card)) return;
  card.leaves = performance.now() + LINGER_MS;
  settled.unshift(approval);
  settled.length = Math.min(settled.length, MAX_SETTLED);
}

/** @param {import("./types.js").NodeEvent[]} events */
export function hear(events) {
  for (const { type, sandbox, approval, approval_id: id = "" } of events) {
    if (type === "sandbox.revised")
      for (const card of cards.values()) if (card.approval.sandbox === sandbox) card.revisions++;
    const last = cards.get(id)?.approval;
    if (approval) note(approval);
    else if (last) note({ ...last, state: "cancelled" });
  }
  render();
}

export async function listAfresh() {
  /** @type {Approval[]} */
  const pending = await call("/v1/approvals");
  const ids = new Set(pending.map(({ id }) => id));
  pending.forEach(note);
  for (const [id, card] of cards) {
    card.revisions++;
    if (ids.has(id) || !isPending(card)) continue;
    note(await call(`/v1/approvals/${id}`).catch(() => ({ ...card.approval, state: "cancelled" })));
  }
  listed = true;
}

/** @param {boolean} reachable */
export function setLive(reachable) {
  live = reachable;
  disturb();
}

/** No event tells how many wait. */
async function recount() {
  if (pendingCount() === 0) return;
  for (const { id, waiting } of /** @type {Approval[]} */ (await call("/v1/approvals"))) {
    const card = cards.get(id);
    if (card && isPending(card)) card.approval.waiting = waiting;
  }
}

/* What the person does */

/**
 * @param {Card} card
 * @param {string} choice A scope, or "reject".
 * @param {number} time When the press began.
 * @param {string} [option]
 */
async function decide(card, choice, time, option) {
  if (!live || !isPending(card) || card.busy) return;
  if (time < card.steady || !isInformed(card, choice)) {
    unsteady(card); /* so that a run of presses never gets through */
    announce("Not decided: this approval has only just appeared, moved or changed.");
    return render();
  }
  const answer = option ?? fieldOf(card, "answer")?.value;
  if (choice !== "reject" && answer === "") return fieldOf(card, "answer")?.focus();
  const [verb, body] =
    choice === "reject"
      ? ["reject", { reason: fieldOf(card, "reason")?.value || undefined }]
      : ["approve", { scope: choice, answer }];
  card.busy = true;
  card.error = undefined;
  render();
  try {
    note(await call(`/v1/approvals/${card.approval.id}/${verb}`, body));
    announce(`${outcomeOf(card.approval)}: ${headline(card.approval)}`);
    if (card === selected) {
      elementOf(card)?.focus({ preventScroll: true });
      vacant = true;
    }
  } catch (thrown) {
    card.error = failureOf(thrown);
  }
  card.busy = false;
  render();
}

/** @param {HTMLElement} element */
function isInSight(element) {
  const { top, bottom } =
    element.querySelector(".subject")?.getBoundingClientRect() ?? new DOMRect();
  const frame = byId("main", HTMLElement).getBoundingClientRect();
  return bottom > frame.top && top < frame.bottom;
}

/**
 * @param {KeyboardEvent} event
 * @param {import("./types.js").Scope | "reject" | undefined} choice
 */
function press(event, choice) {
  const element = elementOf(selected);
  if (!selected || !element || !choice || event.repeat) return;
  if (choice !== "reject" && !selected.approval.scopes.includes(choice)) return;
  if (!isInSight(element)) {
    element.scrollIntoView();
    unsteady(selected);
  }
  void decide(selected, choice, event.timeStamp);
}

/** @param {number} step */
function move(step) {
  elementOf(neighbour(shown(), selected, step))?.focus({ preventScroll: true });
  elementOf(selected)?.scrollIntoView({ block: "nearest" });
}

/** @param {Event} event */
const cardAt = (event) => cards.get(around(event, "data-key") ?? "");

list.addEventListener("focusin", (event) => {
  const card = cardAt(event);
  if (!card || card === selected) return;
  [selected, vacant] = [card, false];
  render();
});

list.addEventListener("pointerdown", (event) => (pressed = event.timeStamp));

list.addEventListener("click", (event) => {
  const card = cardAt(event);
  const choice = around(event, "data-choice");
  if (!card || !choice || event.detail > 1) return;
  const option = card.approval.subject.options?.[Number(around(event, "data-option"))];
  const time = event.detail === 1 ? pressed : event.timeStamp;
  void decide(card, choice, time, option && text(option));
});

list.addEventListener("keydown", (event) => {
  const card = cardAt(event);
  if (!card || !(event.target instanceof HTMLInputElement) || event.isComposing) return;
  if (event.key === "Escape") elementOf(card)?.focus();
  if (event.key === "Enter" && !event.repeat)
    void decide(card, event.target.name === "answer" ? "once" : "reject", event.timeStamp);
});

/* Another site can close its own window between the two clicks of a double click. */
addEventListener("focus", disturb);
document.addEventListener("visibilitychange", disturb);
new ResizeObserver(disturb).observe(byId("main", HTMLElement));

/** @type {import("./types.js").View} */
export const inbox = {
  id: "approvals",
  enter: disturb,
  refresh: recount,
  period: 5000,
  keys: {
    j: () => move(1),
    k: () => move(-1),
    a: (event) => press(event, selected?.approval.default_scope),
    r: (event) => press(event, "reject"),
    [SCOPES.once.key]: (event) => press(event, "once"),
    [SCOPES.sandbox.key]: (event) => press(event, "sandbox"),
    [SCOPES.project.key]: (event) => press(event, "project"),
  },
  legend: [
    ["j k", "select"],
    ["a", "approve as highlighted"],
    ["o", "once"],
    ["s", "in sandbox"],
    ["p", "to project"],
    ["r", "reject"],
  ],
};
