// Creation of DOM elements. Users' text enters the page only as text nodes and attribute values.
import { getSideEvents } from "./dataset.js";
import { getState, toggleItemFilter } from "./store.js";

// Splits a long name before its last word, or else before its last 10 characters.
const LONG_NAME_PATTERN = /^(?=.{24})(.+(?= \S{1,12}$)|.+(?=.{10}$))(.+)$/u;

export function getElement(id) {
  return document.getElementById(id);
}

/** The property `key` identifies the element across renders, so that it keeps the focus. */
export function createElement(tagName, { key, dataset, style, ...properties }, ...children) {
  const element = Object.assign(document.createElement(tagName), properties);
  Object.assign(element.dataset, dataset, key === undefined ? {} : { key });
  for (const [name, value] of Object.entries(style ?? {})) element.style.setProperty(name, value);
  element.append(...children);
  return element;
}

export function createButton(properties, ...children) {
  return createElement("button", { type: "button", ...properties }, ...children);
}

/** Return the properties of a control that toggles the filter for `item` on either side. */
export function getItemToggleProperties(item, className) {
  return {
    className: `${className}${item.level === null ? "" : " category"}`,
    title: item.label === item.text || item.level !== null ? item.name : `${item.label} (${item.text})`,
    ariaPressed: String(getState().item.includes(item.text)),
    onclick: (event) => {
      event.stopPropagation();
      toggleItemFilter("item", item.text);
    },
  };
}

/** Return the items of a rule's side with text separators. They are spans, which wrap and are copied as text. */
export function createSideNodes(rule, side) {
  const createItem = (item) =>
    createElement(
      "span",
      {
        ...getItemToggleProperties(item, `item ${side}`),
        role: "button",
        tabIndex: -1,
        key: `${rule} ${side} ${item.index}`,
      },
      item.name,
    );
  const events = getSideEvents(rule, side).map((event) => joinNodes(event.map(createItem), ", "));
  return joinNodes(events, " → ");
}

/** Return the label of `item`, which may be truncated, followed by its code, level or ending, which is not. */
export function createShortName(item) {
  const qualifier = item.level ?? (item.label === item.text ? null : item.text);
  const [, prefix, suffix] = (qualifier === null && LONG_NAME_PATTERN.exec(item.label)) || [];
  return createElement(
    "span",
    { className: "short-name" },
    createElement("span", {}, prefix ?? (item.label || '""')),
    ...(suffix ? [createElement("span", { className: "name-suffix" }, suffix)] : []),
    ...(qualifier === null ? [] : [" ", createElement("small", {}, qualifier)]),
  );
}

export function joinNodes(nodes, separator) {
  return nodes.flatMap((node, index) => (index ? [separator, node] : [node])).flat();
}
