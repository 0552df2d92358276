// The pieces that several views share.
import { el } from "./dom.js";

/** @typedef {import("./dom.js").Child} Child */
/** @typedef {"good" | "bad" | "warn" | "plain"} Tone */

/**
 * @param {Tone} tone
 * @param {string} label
 */
export function badge(tone, label) {
  return el("span", { class: `badge ${tone}` }, label);
}

/** @param {string} name */
export function sandboxLink(name) {
  return el("a", { href: `#sandboxes/${encodeURIComponent(name)}`, class: "name" }, name);
}

/** @param {string | null | undefined} digest */
export function shortDigest(digest) {
  return el("code", { title: digest }, digest?.replace("sha256:", "").slice(0, 12));
}

/**
 * Labelled values. Those that are absent are left out.
 * @param {[string, Child][]} pairs
 */
export function facts(pairs) {
  const rows = pairs
    .filter(([, value]) => value || value === 0)
    .map(([label, value]) => el("div", {}, el("dt", {}, label), el("dd", {}, value)));
  return el("dl", { class: "facts" }, rows);
}

/**
 * @param {string[]} headings One that starts with ">" is of a column of figures.
 * @param {Element[]} rows
 */
export function table(headings, rows) {
  const cells = headings.map((heading) =>
    el("th", { scope: "col", class: heading[0] === ">" && "figure" }, heading.replace(">", "")),
  );
  const whole = el("table", {}, el("thead", {}, el("tr", {}, cells)), el("tbody", {}, rows));
  return el("div", { class: "panel sideways" }, whole);
}

/**
 * Cordon's own words, in which a command stands between backquotes.
 * @param {string} words
 */
export function prose(words) {
  return words.split(/`([^`]+)`/).map((part, index) => (index % 2 ? el("code", {}, part) : part));
}

/** @param {import("./types.js").Failure} error */
export function failure(error) {
  return el(
    "div",
    { class: "failure" },
    el("p", {}, el("code", { class: "fault" }, error.code), " ", error.message),
    error.hint && el("p", { class: "quiet" }, prose(error.hint)),
  );
}

/**
 * @param {string} title
 * @param {string} words
 */
export function nothing(title, words) {
  return el("div", { class: "panel nothing" }, el("h2", {}, title), el("p", {}, prose(words)));
}

/** @param {Partial<import("./types.js").Changes>} changes */
export function changeList({ widens = [], narrows = [] }) {
  /** @type {(tone: Tone, label: string) => (line: string) => Element} */
  const item = (tone, label) => (line) => el("li", {}, badge(tone, label), el("code", {}, line));
  const items = [...widens.map(item("warn", "widens")), ...narrows.map(item("good", "narrows"))];
  return el("ul", { class: "changes" }, items);
}
