// The audit view. Only the rows in sight exist, so its cost does not grow with the trail.
import { call, failureOf } from "./client.js";
import { around, byId, el, show } from "./dom.js";
import { clock, counted, moment, number } from "./format.js";
import { badge, facts, failure, sandboxLink } from "./parts.js";
import { Trail } from "./trail.js";

/** @typedef {import("./entry.js").Entry} Entry */

/** The height of `.event` in style.css. */
const ROW = 28;
/** Older events are fetched when the end is this many rows away. */
const LOOKAHEAD = 100;
const TYPING_MS = 150;
const TONES = /** @type {const} */ ({
  allowed: "good",
  logged: "warn",
  held: "warn",
  denied: "bad",
});

const scroller = byId("audit-scroll", HTMLElement);
const search = byId("audit-text", HTMLInputElement);
const sandboxes = byId("audit-sandbox", HTMLSelectElement);
const pause = byId("audit-pause", HTMLButtonElement);

let trail = new Trail(filter());
/** Aborted when the trail is replaced or the view rests. */
let work = new AbortController();
/** @type {AbortController | undefined} */
let following;
let paused = false;
let loading = false;
/** `trail.arrivals` when it was last drawn. */
let drawn = 0;
let selected = -1;
/** @type {import("./types.js").Failure | undefined} */
let trouble;
let drawDue = false;
let typing = 0;

function filter() {
  return {
    text: search.value.trim(),
    sandbox: sandboxes.value,
    verdict: byId("audit-verdict", HTMLSelectElement).value,
    class: byId("audit-class", HTMLSelectElement).value,
  };
}

/**
 * @param {Entry} entry
 * @param {number} index
 */
function row(entry, index) {
  const attributes = {
    id: `event-${entry.key}`,
    "data-key": entry.key,
    "data-index": index,
    class: "event",
    role: "option",
    "aria-selected": String(index === selected),
    "aria-posinset": index + 1,
    "aria-setsize": trail.hasOlder ? -1 : trail.length,
  };
  return el(
    "div",
    attributes,
    el("span", { class: "quiet" }, clock(entry.time)),
    el("span", {}, badge(TONES[entry.verdict], entry.verdict)),
    el("span", {}, entry.sandbox),
    el("span", { class: "quiet" }, entry.kind),
    el("code", {}, entry.count > 1 && `${number(entry.count)} × `, entry.subject),
    el("code", { class: "quiet" }, entry.actor),
    el("code", { class: "quiet" }, entry.rule),
  );
}

/** @param {Entry} entry */
function detail(entry) {
  /** @param {string | undefined} value */
  const code = (value) => value && el("code", {}, value);
  const list = facts([
    ["What", code(entry.subject)],
    ["Why", !entry.subject?.endsWith(entry.reason ?? "") && entry.reason],
    ["Remedy", code(entry.remedy)],
    ["By", code(entry.actor)],
    ["Rule", `${entry.rule}, of the layer ${entry.layer}`],
    ["Policy", el("span", {}, code(entry.digest), ` revision ${entry.revision}`)],
    [
      "Event",
      el(
        "span",
        {},
        `${entry.sequence} of `,
        sandboxLink(entry.sandbox),
        `, ${moment(entry.time)}`,
      ),
    ],
  ]);
  return el("div", { class: "panel padded" }, list);
}

function summary() {
  if (!trail.begun) return "Reading…";
  const held = counted(trail.length, "event");
  const extent = trail.full
    ? `The newest ${held}; filter to see older ones`
    : trail.hasOlder
      ? `The newest ${held}; scroll for more`
      : held;
  return [extent, paused && "paused", trail.gap].filter(Boolean).join(" · ");
}

/** What the person is reading stays where it is when new events come in above it. */
function keepPlace() {
  const arrived = trail.arrivals - drawn;
  drawn = trail.arrivals;
  byId("audit-extent", HTMLElement).style.height = `${trail.length * ROW}px`;
  if (arrived > 0 && (scroller.scrollTop > 0 || selected >= 0)) scroller.scrollTop += arrived * ROW;
  if (selected >= 0) selected += arrived;
}

function draw() {
  drawDue = false;
  keepPlace();
  const chosen = selected >= 0 ? trail.at(selected) : undefined;
  show(byId("audit-detail", HTMLElement), trouble && failure(trouble), chosen && detail(chosen));
  const first = Math.floor(scroller.scrollTop / ROW);
  const count = Math.ceil(scroller.clientHeight / ROW) + 1;
  const rows = Array.from({ length: count }, (_, offset) => {
    const entry = trail.at(first + offset);
    return entry && row(entry, first + offset);
  });
  const none = Object.values(filter()).some(Boolean) ? "No event matches." : "No events yet.";
  const empty = trail.begun && trail.length === 0 && el("p", { class: "nothing" }, none);
  byId("audit-rows", HTMLElement).style.top = `${first * ROW}px`;
  show(byId("audit-rows", HTMLElement), empty || rows);
  scroller.setAttribute("aria-activedescendant", chosen ? `event-${chosen.key}` : "");
  scroller.setAttribute("aria-busy", String(!trail.begun));
  show(byId("audit-summary", HTMLElement), summary());
  if (trail.begun && trail.hasOlder && first + count + LOOKAHEAD > trail.length) void loadOlder();
}

function render() {
  if (!drawDue) requestAnimationFrame(draw);
  drawDue = true;
}

/**
 * @param {Promise<void>} job
 * @param {AbortSignal} signal
 */
async function attend(job, signal) {
  try {
    await job;
  } catch (thrown) {
    if (!signal.aborted) trouble = failureOf(thrown);
  }
  render();
}

async function loadOlder() {
  if (loading || trouble || work.signal.aborted) return;
  loading = true;
  await attend(trail.loadOlder(work.signal), work.signal);
  loading = false;
}

async function follow() {
  if (following || paused) return;
  const own = new AbortController();
  following = own;
  await attend(trail.follow(AbortSignal.any([own.signal, work.signal]), render), own.signal);
  if (following === own) following = undefined;
}

function stopFollowing() {
  following?.abort();
  following = undefined;
}

function rest() {
  stopFollowing();
  work.abort();
}

function resume() {
  if (work.signal.aborted) work = new AbortController();
  trouble = undefined;
  void follow();
  render();
}

/** @param {boolean} wanted */
function setPaused(wanted) {
  paused = wanted;
  show(pause, paused ? "Resume" : "Pause");
  if (paused) stopFollowing();
  resume();
}

function reset() {
  rest();
  trail = new Trail(filter());
  [drawn, selected, scroller.scrollTop] = [0, -1, 0];
}

function refilter() {
  reset();
  setPaused(false);
}

/** @param {number} index */
function select(index) {
  keepPlace();
  selected = Math.min(Math.max(index, 0), trail.length - 1);
  draw();
  const [top, room] = [selected * ROW, scroller.clientHeight - ROW];
  scroller.scrollTop = Math.max(top - room, Math.min(scroller.scrollTop, top));
  scroller.focus();
}

/** @param {number} step */
function move(step) {
  keepPlace();
  select(selected < 0 ? Math.ceil(scroller.scrollTop / ROW) : selected + step);
}

/**
 * @param {string[]} names
 * @param {string} chosen
 */
function offerSandboxes(names, chosen) {
  const all = [...new Set(["", chosen, ...names])].sort();
  const option = (/** @type {string} */ name) =>
    el("option", { value: name, "data-key": name }, name || "All sandboxes");
  show(sandboxes, all.map(option));
  sandboxes.value = chosen;
}

/** @type {Record<string, () => void>} */
const listKeys = {
  ArrowDown: () => move(1),
  ArrowUp: () => move(-1),
  PageDown: () => move(Math.floor(scroller.clientHeight / ROW)),
  PageUp: () => move(-Math.floor(scroller.clientHeight / ROW)),
  Home: () => select(0),
  End: () => select(trail.length),
};

scroller.addEventListener("keydown", (event) => {
  if (!Object.hasOwn(listKeys, event.key)) return;
  event.preventDefault();
  listKeys[event.key]();
});

/* Not a click: under a live trail, the row that was pressed has moved by the release. */
scroller.addEventListener("pointerdown", (event) => {
  const index = around(event, "data-index");
  if (index) select(Number(index) + trail.arrivals - drawn);
});

scroller.addEventListener("scroll", render);
new ResizeObserver(render).observe(scroller);
pause.addEventListener("click", () => setPaused(!paused));

byId("audit-filters", HTMLElement).addEventListener("input", (event) => {
  clearTimeout(typing);
  typing = setTimeout(refilter, event.target === search ? TYPING_MS : 0);
});

/** @type {import("./types.js").View} */
export const audit = {
  id: "audit",
  enter(name) {
    offerSandboxes([], name);
    paused = false;
    show(pause, "Pause");
    reset();
  },
  async refresh() {
    resume();
    /** @type {import("./types.js").Sandbox[]} */
    const all = await call("/v1/sandboxes?recent");
    const names = all.map(({ name }) => name);
    offerSandboxes(names, sandboxes.value);
  },
  period: 5000,
  rest,
  keys: {
    j: () => move(1),
    k: () => move(-1),
    p: () => setPaused(!paused),
    "/": () => search.focus(),
    Escape() {
      [selected, scroller.scrollTop] = [-1, 0];
      render();
    },
  },
  legend: [
    ["j k", "select"],
    ["/", "search"],
    ["p", "pause"],
    ["Esc", "newest"],
  ],
};
