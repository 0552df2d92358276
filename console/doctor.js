// The checks of `cordon doctor`. They start sandboxes, so they run only when asked for.
import { call, failureOf } from "./client.js";
import { byId, el, show } from "./dom.js";
import { clock, counted } from "./format.js";
import { badge, failure, prose, table } from "./parts.js";

/** @typedef {import("./types.js").Check} Check */

const TONES = /** @type {const} */ ({
  ok: "good",
  skipped: "plain",
  absent: "warn",
  failed: "bad",
});

const summary = byId("doctor-summary", HTMLElement);
const list = byId("doctor-list", HTMLElement);

/** @type {"due" | "running" | "done"} */
let stage = "due";

/** @param {Check} check */
function row({ name, result, detail, error }) {
  return el(
    "tr",
    {},
    el("td", {}, badge(TONES[result], result)),
    el("td", {}, el("code", {}, name)),
    el("td", { class: "prose" }, error ? failure(error) : prose(detail)),
  );
}

async function examine() {
  if (stage === "running") return;
  stage = "running";
  show(summary, "Checking…");
  try {
    /** @type {Check[]} */
    const checks = await call("/v1/doctor");
    const failed = checks.filter(({ result }) => result === "failed").length;
    const verdict = failed
      ? `${counted(failed, "check")} failed`
      : "This machine can run sandboxes";
    show(summary, `${verdict}, as of ${clock(Date.now())}`);
    show(list, table(["Result", "Check", "Detail"], checks.map(row)));
    stage = "done";
  } catch (thrown) {
    show(summary);
    show(list, failure(failureOf(thrown)));
    stage = "due";
  }
}

byId("doctor-again", HTMLElement).addEventListener("click", examine);

/** @type {import("./types.js").View} */
export const doctor = {
  id: "doctor",
  period: 60_000,
  refresh: async () => (stage === "due" ? examine() : undefined),
  keys: { c: examine },
  legend: [["c", "check again"]],
};
