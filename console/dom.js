// The only way that text reaches the page. Nothing here or elsewhere parses markup.

/** @typedef {Node | string | number | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined>} Attributes */

const UNSEEN = /[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]/gu;
/** In characters. */
const SLAB = 8192;

/**
 * Spells out the characters that take no room or steer the text around them.
 * @param {string} text
 */
function visible(text) {
  return text.replace(UNSEEN, (found) => `\\u{${found.codePointAt(0)?.toString(16)}}`);
}

/**
 * A browser takes half a second to lay out a megabyte, so long text comes in slabs, of which it lays
 * out only those in sight.
 * @param {string} text Already made visible.
 * @returns {Node}
 */
function textNode(text) {
  if (text.length <= SLAB) return new Text(text);
  const slabs = text.match(new RegExp(`.{1,${SLAB}}`, "gsu")) ?? [];
  return el(
    "span",
    { class: "slabs" },
    slabs.map((slab) => el("span", {}, new Text(slab))),
  );
}

/** @param {(Child | Child[])[]} children */
function nodesOf(children) {
  return children
    .flat()
    .filter((child) => child || child === 0)
    .map((child) => (child instanceof Node ? child : textNode(visible(String(child)))));
}

/**
 * @template {Element} T
 * @param {T} element
 * @param {Attributes} attributes
 * @param {(Child | Child[])[]} children
 */
function furnish(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === false || value === null || value === undefined) continue;
    element.setAttribute(name, value === true ? "" : visible(String(value)));
  }
  for (const node of nodesOf(children)) element.append(node);
  return element;
}

/**
 * @param {string} tag
 * @param {Attributes} [attributes]
 * @param {(Child | Child[])[]} children
 */
export function el(tag, attributes = {}, ...children) {
  return furnish(document.createElement(tag), attributes, children);
}

/**
 * @param {string} tag
 * @param {Attributes} [attributes]
 * @param {(Child | Child[])[]} children
 */
export function svg(tag, attributes = {}, ...children) {
  return furnish(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * Text of several lines, for an element that keeps white space.
 * @param {string[]} rows
 */
export function lines(rows) {
  return textNode(rows.map(visible).join("\n"));
}

/** @param {Node} node */
function keyOf(node) {
  return node instanceof Element ? node.getAttribute("data-key") : null;
}

/**
 * @param {Node} old
 * @param {Node} fresh
 */
function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (!(old instanceof Element && fresh instanceof Element)) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames())
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes)
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  show(old, [...fresh.childNodes]);
}

/**
 * Makes `parent` hold the like of `children`. What is there already stays, and with it the focus,
 * the scroll position and typed text. An element with `data-key` stands for that key only.
 * @param {Element} parent
 * @param {(Child | Child[])[]} children
 */
export function show(parent, ...children) {
  const present = [...parent.childNodes];
  const keyed = new Map(present.map((node) => [keyOf(node), node]));
  const unkeyed = present.filter((node) => keyOf(node) === null).values();
  const wanted = nodesOf(children).map((fresh) => {
    const old = keyOf(fresh) === null ? unkeyed.next().value : keyed.get(keyOf(fresh));
    if (old?.nodeName !== fresh.nodeName) return fresh;
    patch(old, fresh);
    return old;
  });
  const kept = new Set(wanted);
  for (const node of present) if (!kept.has(node)) node.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * An element of index.html.
 * @template {Element} T
 * @param {string} id
 * @param {new () => T} type
 */
export function byId(id, type) {
  const element = document.getElementById(id);
  if (element instanceof type) return element;
  throw new Error(`the page has no ${type.name} #${id}`);
}

/**
 * The value of an attribute on an event's target, or on the nearest element around it.
 * @param {Event} event
 * @param {string} name
 */
export function around(event, name) {
  const found = event.target instanceof Element ? event.target.closest(`[${name}]`) : null;
  return found?.getAttribute(name) ?? undefined;
}

/**
 * The neighbour of `current`, or the first if it is not among them.
 * @template T
 * @param {T[]} items
 * @param {T | undefined} current
 * @param {number} step
 * @returns {T | undefined}
 */
export function neighbour(items, current, step) {
  const at = current === undefined ? -1 : items.indexOf(current);
  return items[at < 0 ? 0 : Math.max(0, Math.min(items.length - 1, at + step))];
}

/**
 * The keys that move the focus among the elements that `selector` finds.
 * @param {string} selector
 * @returns {import("./types.js").Keys}
 */
export function focusKeys(selector) {
  /** @param {number} step */
  const move = (step) => {
    const next = neighbour([...document.querySelectorAll(selector)], document.activeElement, step);
    if (next instanceof HTMLElement || next instanceof SVGElement) next.focus();
  };
  return { j: () => move(1), k: () => move(-1) };
}

/**
 * Tells a screen reader.
 * @param {string} text
 */
export function announce(text) {
  show(byId("announcer", HTMLElement), text);
}
