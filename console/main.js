// The frame around the views: which one is shown, the keys, and the link to the node.
import { audit } from "./audit.js";
import { calls } from "./calls.js";
import { call, failureOf } from "./client.js";
import { doctor } from "./doctor.js";
import { byId, el, show } from "./dom.js";
import { clock, moment } from "./format.js";
import { hear, inbox, listAfresh, pendingCount, setLive } from "./inbox.js";
import { badge, failure, prose } from "./parts.js";
import { sandbox } from "./sandbox.js";
import { sandboxes } from "./sandboxes.js";
import { hasExpired, openSession, takeCode } from "./session.js";
import { events } from "./stream.js";

/** @typedef {import("./types.js").View} View */

const RETRY_MS = 1000;
const TABS = [inbox, sandboxes, audit, calls, doctor];
/** @type {[string, string][]} */
const EVERYWHERE = [[`1–${TABS.length}`, "switch view"]];
const LINKS = /** @type {const} */ ({
  connecting: ["plain", "Connecting"],
  live: ["good", "Live"],
  stale: ["warn", "Stale"],
  ended: ["bad", "Signed out"],
});

const main = byId("main", HTMLElement);
const keyDialog = byId("keys", HTMLDialogElement);
const keysOn = byId("keys-on", HTMLInputElement);

let view = inbox;
/** @type {keyof typeof LINKS} */
let link = "connecting";
let linkChanged = Date.now();
let connection = new AbortController();
let refreshing = new AbortController();
/** @type {import("./types.js").Hold | undefined} The workspace's. */
let hold;
/** @type {import("./types.js").Failure | undefined} Why the view could not be refreshed. */
let trouble;

/* The frame */

/** @param {View} one */
const titleOf = ({ id }) => id[0].toUpperCase() + id.slice(1);

/** @param {[string, string][]} legend */
function keyList(legend) {
  const caps = (/** @type {string} */ keys) => keys.split(" ").map((key) => el("kbd", {}, key));
  const items = legend.map(([keys, meaning]) => el("li", {}, caps(keys), meaning));
  return el("ul", { class: "keys" }, items);
}

function linkNotice() {
  if (link === "stale")
    return el(
      "p",
      { class: "notice warn" },
      `The node has not answered since ${clock(linkChanged)}, so this page is out of date. `,
      prose("It resumes when a node runs again; `cordon node start` starts one."),
    );
  if (link !== "ended") return undefined;
  return el(
    "p",
    { class: "notice bad" },
    hasExpired() ? "This page's token has expired. " : "This page has no valid token. ",
    prose("Run `cordon console` and open the address that it prints."),
  );
}

function drawFrame() {
  const pending = link === "ended" ? 0 : pendingCount();
  const current = view === sandbox ? sandboxes : view;
  /** @param {View} one */
  const tab = (one) =>
    el(
      "a",
      { href: `#${one.id}`, "aria-current": one === current && "page" },
      titleOf(one),
      one === inbox && pending > 0 && el("span", { class: "count" }, pending),
    );
  const held =
    hold && `The workspace has been held since ${moment(hold.time)}. ${hold.reason ?? ""}`;
  document.title = `${pending > 0 ? `(${pending}) ` : ""}${titleOf(current)} · Cordon`;
  document.body.dataset.link = link;
  show(byId("tabs", HTMLElement), TABS.map(tab));
  show(byId("link", HTMLElement), badge(LINKS[link][0], LINKS[link][1]));
  show(byId("legend", HTMLElement), keysOn.checked && keyList([...view.legend, ...EVERYWHERE]));
  show(
    byId("notices", HTMLElement),
    linkNotice(),
    held && el("p", { class: "notice warn" }, held),
    trouble && el("div", { class: "notice" }, failure(trouble)),
  );
}

/* The view in sight */

/** @param {number} ms */
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

async function keepFresh() {
  refreshing.abort();
  refreshing = new AbortController();
  const { signal } = refreshing;
  const own = view;
  signal.addEventListener("abort", () => own.rest?.());
  trouble = undefined;
  drawFrame();
  while (link === "live" && !document.hidden && !signal.aborted) {
    const began = performance.now();
    const outcome = await own.refresh().then(() => undefined, failureOf);
    if (signal.aborted) return;
    trouble = outcome;
    drawFrame();
    /* However large the answer, an open page keeps the node busy a small part of the time. */
    await sleep(Math.max(own.period, 4 * (performance.now() - began)));
  }
}

function route() {
  const [id, name = ""] = location.hash.slice(1).split("/");
  const tab = TABS.find((one) => one.id === id) ?? inbox;
  refreshing.abort();
  view = tab === sandboxes && name ? sandbox : tab;
  for (const one of [...TABS, sandbox]) byId(one.id, HTMLElement).hidden = one !== view;
  main.scrollTop = 0;
  main.focus();
  view.enter?.(name);
  void keepFresh();
}

/* The node */

/** @param {keyof typeof LINKS} next */
function setLink(next) {
  if (next === link) return;
  [link, linkChanged] = [next, Date.now()];
  setLive(link === "live");
  void keepFresh();
}

/** @param {AbortSignal} signal */
async function listen(signal) {
  await openSession();
  for await (const batch of events({}, signal)) {
    const has = (/** @type {RegExp} */ type) => batch.some((event) => type.test(event.type));
    hear(batch);
    if (has(/^(ready|gap)$/)) await listAfresh();
    if (has(/^(ready|gap|sandbox\.held|sandbox\.released)$/)) ({ hold } = await call("/v1/node"));
    setLink("live");
    drawFrame();
  }
}

async function connect() {
  connection.abort();
  connection = new AbortController();
  const { signal } = connection;
  while (!signal.aborted) {
    const outcome = await listen(signal).then(() => undefined, failureOf);
    if (signal.aborted) return;
    if (outcome?.code === "token_invalid" || hasExpired()) return setLink("ended");
    setLink("stale");
    await sleep(RETRY_MS);
  }
}

/* Keys */

/** @param {KeyboardEvent} event */
function onKey(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || keyDialog.open) return;
  if (target instanceof HTMLElement && target.matches("input:not([type=checkbox]), select")) {
    if (key !== "Escape") return;
    event.preventDefault(); /* which would empty a search field */
    return main.focus();
  }
  if (!keysOn.checked) return;
  const tab = /^\d$/.test(key) ? TABS[Number(key) - 1] : undefined;
  if (tab) location.hash = tab.id;
  else if (key === "?") keyDialog.showModal();
  else if (Object.hasOwn(view.keys, key)) view.keys[key](event);
  else return;
  event.preventDefault();
}

show(
  byId("keys-list", HTMLElement),
  [inbox, sandboxes, sandbox, audit, calls, doctor].map((one) =>
    el("div", {}, el("h3", {}, titleOf(one)), keyList(one.legend)),
  ),
);
keysOn.checked = localStorage.getItem("keys") !== "false";
keysOn.addEventListener("input", () => {
  localStorage.setItem("keys", String(keysOn.checked));
  drawFrame();
});
byId("show-keys", HTMLElement).addEventListener("click", () => keyDialog.showModal());
byId("hide-keys", HTMLElement).addEventListener("click", () => keyDialog.close());
document.addEventListener("keydown", onKey);
document.addEventListener("visibilitychange", keepFresh);
addEventListener("hashchange", () => {
  if (takeCode()) void connect();
  route();
});

takeCode();
route();
void connect();
