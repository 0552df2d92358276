// The list of sandboxes, with what each uses.
import { call } from "./client.js";
import { byId, el, focusKeys, show, svg } from "./dom.js";
import { commandLine, duration, number, size } from "./format.js";
import { badge, nothing, sandboxLink, shortDigest, table } from "./parts.js";

/** @typedef {import("./types.js").Sandbox} Sandbox */

const PERIOD_MS = 2000;
const MAX_SHOWN = 300;
const RECENT = 1000; // what the node lists, besides those that run
const MAX_SAMPLES = 30;
const TREND = { width: 60, height: 16 };

const filter = byId("sandboxes-text", HTMLInputElement);

/** @type {Sandbox[]} */
let known = [];
/** @type {Map<string, {time: number, cpu: number, loads: number[]}>} By id. A load of 1 is a core. */
let samples = new Map();

/** @param {Sandbox[]} listed */
function measure(listed) {
  const [earlier, time] = [samples, performance.now()];
  samples = new Map();
  for (const { id, usage } of listed) {
    if (!usage) continue;
    const last = earlier.get(id);
    const load = last && Math.max(0, (usage.cpu_ms - last.cpu) / (time - last.time));
    const loads = last ? [...last.loads, load ?? 0].slice(-MAX_SAMPLES) : [];
    samples.set(id, { time, cpu: usage.cpu_ms, loads });
  }
}

/** @param {number[]} loads */
function trend(loads) {
  const { width, height } = TREND;
  const top = Math.max(0.25, ...loads);
  const points = loads.map((load, index) => [
    width - ((loads.length - 1 - index) * width) / (MAX_SAMPLES - 1),
    height - 1 - (load / top) * (height - 2),
  ]);
  const line = svg("polyline", { points: points.join(" ") });
  return svg("svg", { class: "trend", "aria-hidden": "true", ...TREND }, line);
}

/** @param {Sandbox} sandbox */
export function stateBadge({ state, hold, end }) {
  if (!end) return hold ? badge("warn", "held") : badge("good", state);
  if (end.reason === "exit") return badge(end.code === 0 ? "plain" : "warn", `exit ${end.code}`);
  const ordered = end.reason === "stopped" || end.reason === "relaunch";
  return badge(ordered ? "plain" : "bad", end.reason);
}

/** @param {Sandbox} sandbox */
function row(sandbox) {
  const { usage, end, policy, enforced } = sandbox;
  const loads = samples.get(sandbox.id)?.loads ?? [];
  const load = loads.at(-1);
  const error = end?.error ?? enforced.error;
  /** @param {import("./dom.js").Child[]} content */
  const figure = (...content) => el("td", { class: "figure" }, content);
  return el(
    "tr",
    { "data-key": sandbox.id },
    el("td", {}, sandboxLink(sandbox.name)),
    el("td", {}, stateBadge(sandbox)),
    el(
      "td",
      { class: "wide" },
      error
        ? el("span", { class: "fault" }, el("code", {}, error.code), " ", error.message)
        : el("code", { class: "quiet" }, commandLine(sandbox.command ?? []).slice(0, 200)),
    ),
    el("td", { class: "load" }, usage && trend(loads)),
    figure(load !== undefined && `${Math.round(load * 100)}%`),
    figure(usage && size(usage.memory_bytes)),
    figure(usage?.processes),
    figure(duration((end?.time ?? Date.now()) - sandbox.started)),
    el("td", {}, sandbox.driver),
    el(
      "td",
      {},
      shortDigest(policy.digest),
      el("span", { class: "quiet" }, ` r${policy.revision}`),
    ),
  );
}

function render() {
  const running = known.filter(({ end }) => !end);
  const ended = known.filter(({ end }) => end).reverse();
  const wanted = filter.value.toLowerCase();
  const matching = [...running, ...ended].filter(({ name, driver, end, command = [] }) =>
    `${name} ${driver} ${end?.reason ?? ""} ${commandLine(command)}`.toLowerCase().includes(wanted),
  );
  const memory = running.reduce((sum, { usage }) => sum + (usage?.memory_bytes ?? 0), 0);
  show(
    byId("sandboxes-summary", HTMLElement),
    known.length > 0 &&
      `${number(running.length)} running in ${size(memory)}, ${number(ended.length)} ended`,
    known.length >= RECENT && "; `cordon ps -a` lists any older ones",
    matching.length > MAX_SHOWN && `; the first ${MAX_SHOWN} are shown`,
  );
  const headings = "Name,State,Command,,>CPU,>Memory,>Processes,>Ran,Driver,Policy".split(",");
  const none =
    known.length > 0
      ? nothing("No sandbox matches", "The filter looks at names, commands, drivers and ends.")
      : nothing("No sandboxes yet", "Start one with `cordon run -- COMMAND`.");
  const rows = matching.slice(0, MAX_SHOWN).map(row);
  show(byId("sandboxes-list", HTMLElement), rows.length > 0 ? table(headings, rows) : none);
}

filter.addEventListener("input", render);

/** @type {import("./types.js").View} */
export const sandboxes = {
  id: "sandboxes",
  period: PERIOD_MS,
  async refresh() {
    known = await call("/v1/sandboxes?recent");
    measure(known);
    render();
  },
  keys: { ...focusKeys("#sandboxes-list a"), "/": () => filter.focus() },
  legend: [
    ["j k", "select"],
    ["Enter", "open"],
    ["/", "filter"],
  ],
};
