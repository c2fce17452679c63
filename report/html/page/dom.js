// DOM helpers. Strings are always inserted as text nodes, never parsed as HTML.

import { formatPercent } from "./format.js";

/** @typedef {Node | string} Content */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {string} className @param {Content[]} children
 */
export function createElement(tag, className, ...children) {
  const created = document.createElement(tag);
  if (className) created.className = className;
  created.append(...children);
  return created;
}

/**
 * @template {HTMLElement} Kind
 * @param {string} selector @param {new () => Kind} elementType
 */
export function queryElement(selector, elementType) {
  const match = document.querySelector(selector);
  if (!(match instanceof elementType))
    throw new Error(`no ${elementType.name} matches selector ${selector}`);
  return match;
}

/** @param {string} id */
export function getElement(id) {
  return queryElement(`#${id}`, HTMLElement);
}

/** @param {string} text @param {() => void} action */
export function createButton(text, action) {
  const created = createElement("button", "", text);
  created.onclick = action;
  return created;
}

/** Creates a table cell's name. In a narrow cell the scope is truncated first, because the last
 * component is the most informative.
 * @param {string} short @param {string} fullName @param {Content[]} prefix */
export function createScopedName(short, fullName, ...prefix) {
  const masked = short.replace(/<[^<>]*>|\(.*/g, (part) => " ".repeat(part.length));
  const scopeEnd = Math.max(0, masked.lastIndexOf("::"));
  const parts = [
    createElement("span", "scope", short.slice(0, scopeEnd)),
    createElement("span", "own", short.slice(scopeEnd)),
  ];
  const created = createElement("span", "scoped", ...prefix, ...parts);
  created.title = fullName;
  return created;
}

/** Creates a percentage label on a bar of proportional length.
 * @param {number} part @param {number} total */
export function createMeter(part, total) {
  const created = createElement("div", "meter", formatPercent(part, total));
  created.style.setProperty("--share", formatPercent(part, total));
  return created;
}

/** @param {string} colour */
export function createSwatch(colour) {
  const created = createElement("span", "swatch");
  created.style.background = colour;
  return created;
}

/** @param {MouseEvent} event @param {string[]} lines If empty, the tooltip is hidden. */
export function showTooltip(event, ...lines) {
  const tooltip = getElement("tooltip");
  tooltip.hidden = lines.length === 0;
  tooltip.replaceChildren(
    ...lines.map((line, index) => createElement("div", index ? "dim" : "", line)),
  );
  tooltip.style.left = "0";
  const { width, height } = tooltip.getBoundingClientRect();
  const below = event.clientY + 18;
  tooltip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - width - 20))}px`;
  tooltip.style.top = `${below + height > innerHeight ? event.clientY - height - 8 : below}px`;
}

/** @param {HTMLElement | Document} target @param {Record<string, (event: KeyboardEvent) => void>} keys */
export function bindKeys(target, keys) {
  target.addEventListener("keydown", (event) => {
    if (!(event instanceof KeyboardEvent) || !Object.hasOwn(keys, event.key)) return;
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const isCaptured = document.querySelector("input:not([type=checkbox]):focus, dialog[open]");
    if (target === document && isCaptured) return;
    event.preventDefault();
    keys[event.key](event);
  });
}
