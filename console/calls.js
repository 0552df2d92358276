// Who calls whom. Callers stand in the middle, the sandboxes that they call on the left and the
// hosts on the right, so that no line crosses a name and none has far to go.
import { call } from "./client.js";
import { around, byId, el, focusKeys, show, svg } from "./dom.js";
import { counted, number } from "./format.js";
import { nothing, table } from "./parts.js";

/** @typedef {import("./types.js").Call} Call */
/** @typedef {"sandbox" | "caller" | "host"} Column */

const MAX_IN_COLUMN = 100;
const MAX_LISTED = 200;
const ROW = 19;
const TOP = 44;
const WIDTH = 920;
const LETTER = 6.7;
const COLUMNS = {
  sandbox: { title: "Sandboxes called", x: 8, width: 140 },
  caller: { title: "Callers", x: 360, width: 140 },
  host: { title: "Hosts called", x: 702, width: 210 },
};

const body = byId("calls-body", HTMLElement);

/** @type {Call[]} With the most denials first. */
let known = [];
/** @type {string | undefined} The name that the pointer or the focus is on. */
let pointed;
/** @type {string | undefined} The name that was clicked. */
let pinned;

/**
 * As many of the calls as the picture has room for.
 * @param {Call[]} calls
 */
function fitting(calls) {
  const names = { sandbox: new Set(), caller: new Set(), host: new Set() };
  /** @type {(column: Column, name: string) => boolean} */
  const fits = (column, name) => names[column].has(name) || names[column].size < MAX_IN_COLUMN;
  return calls.filter(({ from, to, kind }) => {
    if (!fits("caller", from) || !fits(kind, to)) return false;
    names.caller.add(from);
    names[kind].add(to);
    return true;
  });
}

/**
 * Orders names by the mean place of those that they are joined to, which undoes most crossings.
 * @param {[string, number][]} pulls
 * @returns {Map<string, number>} Each name's place, between 0 and 1.
 */
function arrange(pulls) {
  /** @type {Map<string, {sum: number, count: number}>} */
  const totals = new Map();
  for (const [name, place] of pulls) {
    const { sum, count } = totals.get(name) ?? { sum: 0, count: 0 };
    totals.set(name, { sum: sum + place, count: count + 1 });
  }
  const order = [...totals].sort(
    ([a, p], [b, q]) => p.sum / p.count - q.sum / q.count || a.localeCompare(b),
  );
  return new Map(order.map(([name], index) => [name, (index + 0.5) / order.length]));
}

/**
 * Callers are in the order of their names, so that one is easy to find and the picture holds still.
 * @param {Call[]} calls
 */
function layOut(calls) {
  const caller = arrange(calls.map(({ from }) => [from, 0]));
  /** @param {Column} column */
  const side = (column) =>
    arrange(
      calls
        .filter(({ kind }) => kind === column)
        .map(({ from, to }) => [to, caller.get(from) ?? 0]),
    );
  const places = { sandbox: side("sandbox"), caller, host: side("host") };
  const rows = Math.max(...Object.values(places).map(({ size }) => size));
  const height = Math.max(rows * ROW, Math.min(rows * 2 * ROW, 400));
  /** @type {(column: Column, name: string) => number} */
  const y = (column, name) => TOP + Math.round((places[column].get(name) ?? 0) * height);
  return { places, height, y };
}

/**
 * @param {Call} one
 * @param {ReturnType<typeof layOut>} layout
 * @param {"allowed" | "denied"} verdict
 * @param {string} emphasis
 */
function edge(one, layout, verdict, emphasis) {
  const [from, to] = [COLUMNS.caller, COLUMNS[one.kind]];
  const [x0, x1] = one.kind === "host" ? [from.x + from.width, to.x] : [from.x, to.x + to.width];
  const apart = one.allowed && one.denied ? (verdict === "denied" ? 3 : -3) : 0;
  const [y0, y1] = [layout.y("caller", one.from) + apart, layout.y(one.kind, one.to) + apart];
  const middle = (x0 + x1) / 2;
  return svg("path", {
    class: `edge ${verdict} ${emphasis}`,
    d: `M${x0} ${y0}C${middle} ${y0} ${middle} ${y1} ${x1} ${y1}`,
    "stroke-width": Math.min(2.5, 1 + Math.log10(one[verdict]) / 3),
  });
}

/**
 * @param {Column} column
 * @param {string} name
 * @param {number} y
 * @param {Call[]} own
 * @param {string} emphasis
 */
function box(column, name, y, own, emphasis) {
  const { x, width } = COLUMNS[column];
  const room = Math.floor((width - 12) / LETTER);
  const total = (/** @type {"allowed" | "denied"} */ verdict) =>
    own.reduce((sum, one) => sum + one[verdict], 0);
  const label = `${name}: ${number(total("allowed"))} allowed, ${number(total("denied"))} denied`;
  const attributes = {
    "data-key": `${column} ${name}`,
    "data-name": name,
    class: `party ${total("allowed") === 0 ? "refused" : ""} ${emphasis}`,
    tabindex: 0,
    role: "button",
    "aria-pressed": String(name === pinned),
  };
  return svg(
    "g",
    attributes,
    svg("title", {}, label),
    svg("rect", { x, y: y - 8, width, height: 16, rx: 4 }),
    svg("text", { x: x + 6, y: y + 4 }, name.length > room ? `…${name.slice(1 - room)}` : name),
  );
}

/**
 * @param {Call[]} calls
 * @param {Call[]} chosen
 */
function picture(calls, chosen) {
  const layout = layOut(calls);
  const lit = new Set(chosen);
  /** @param {Call[]} some */
  const emphasis = (some) =>
    chosen.length === 0 ? "" : some.some((one) => lit.has(one)) ? "lit" : "dim";
  const edges = /** @type {const} */ (["allowed", "denied"]).flatMap((verdict) =>
    calls.filter((one) => one[verdict]).map((one) => edge(one, layout, verdict, emphasis([one]))),
  );
  const columns = /** @type {const} */ (["caller", "sandbox", "host"]).map((column) => {
    const boxes = [...layout.places[column].keys()].map((name) => {
      const own = calls.filter(({ from, to, kind }) =>
        column === "caller" ? from === name : kind === column && to === name,
      );
      return box(column, name, layout.y(column, name), own, emphasis(own));
    });
    const { title, x } = COLUMNS[column];
    const caption = svg("text", { x, y: 28, class: "caption", "aria-hidden": "true" }, title);
    return svg("g", { role: "group", "aria-label": title }, boxes.length > 0 && caption, boxes);
  });
  const whole = { viewBox: `0 0 ${WIDTH} ${TOP + layout.height + 12}`, class: "graph" };
  const legend = el(
    "p",
    { class: "strokes" },
    el("span", { class: "allowed" }, "allowed"),
    el("span", { class: "denied" }, "denied"),
  );
  const drawing = svg("svg", whole, svg("g", { "aria-hidden": "true" }, edges), columns);
  return el("div", { class: "panel sideways" }, legend, drawing);
}

/** @param {Call} one */
function row({ from, to, allowed, denied }) {
  return el(
    "tr",
    {},
    el(
      "td",
      { class: "pair" },
      el("code", { class: "quiet" }, from),
      el("code", {}, `→\u00a0${to}`),
    ),
    el("td", { class: "figure" }, allowed > 0 && number(allowed)),
    el("td", { class: "figure fault" }, denied > 0 && number(denied)),
  );
}

function render() {
  const hosts = byId("calls-hosts", HTMLInputElement).checked;
  const deniedOnly = byId("calls-denied", HTMLInputElement).checked;
  const calls = known.filter(
    (one) => (hosts || one.kind !== "host") && (!deniedOnly || one.denied),
  );
  const drawn = fitting(calls);
  const focus = pointed ?? pinned;
  const chosen = calls.filter(({ from, to }) => from === focus || to === focus);
  const listed = (chosen.length > 0 ? chosen : calls).slice(0, MAX_LISTED);
  const denied = calls.filter((one) => one.denied).length;
  show(
    byId("calls-summary", HTMLElement),
    calls.length > 0 && `${counted(calls.length, "pair")}, ${number(denied)} with denials`,
    drawn.length < calls.length && `; the ${number(drawn.length)} most denied or used are drawn`,
  );
  const figures = table(["Call", ">Allowed", ">Denied"], listed.map(row));
  show(
    body,
    calls.length > 0
      ? el("div", { class: "charted" }, picture(drawn, chosen), figures)
      : nothing("No calls to show", "Calls to hosts and between sandboxes appear here."),
  );
}

/** @param {string | undefined} name */
function point(name) {
  if (name === pointed) return;
  pointed = name;
  render();
}

/** @param {string | undefined} name */
function pin(name) {
  pinned = name === pinned ? undefined : name;
  render();
}

for (const type of ["pointerover", "focusin"])
  body.addEventListener(type, (event) => point(around(event, "data-name")));
for (const type of ["pointerleave", "focusout"])
  body.addEventListener(type, () => point(undefined));
body.addEventListener("click", (event) => around(event, "data-name") && pin(pointed));
body.addEventListener("keydown", (event) => {
  const name = around(event, "data-name");
  if (!name || (event.key !== "Enter" && event.key !== " ")) return;
  event.preventDefault();
  pin(name);
});
byId("calls-filters", HTMLElement).addEventListener("input", render);

/** @type {import("./types.js").View} */
export const calls = {
  id: "calls",
  period: 10_000,
  async refresh() {
    known = await call("/v1/calls");
    known.sort((a, b) => b.denied - a.denied || b.allowed - a.allowed);
    render();
  },
  keys: {
    ...focusKeys(".party"),
    Escape() {
      pointed = undefined;
      pin(undefined);
    },
  },
  legend: [
    ["j k", "select"],
    ["Enter", "keep selected"],
    ["Esc", "show all"],
  ],
};
