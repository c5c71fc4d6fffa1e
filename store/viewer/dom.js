// Building elements. Text only ever becomes text nodes and attribute values, never markup.

const byId = (id) => document.getElementById(id);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const percent = (share) => `${(100 * share).toFixed(3)}%`;
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const number = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const present = (children) => children.flat(3).filter(Boolean);
const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);

function least(items, costOf) {
  const costs = items.map(costOf);
  return items[costs.reduce((best, cost, i) => (cost < costs[best] ? i : best), 0)];
}

// An element that is filled with nothing is hidden.
function fill(id, ...children) {
  byId(id).replaceChildren(...present(children));
  byId(id).hidden = !byId(id).hasChildNodes();
}

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (value !== undefined) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}
const html = (tag, attributes, ...children) =>
  build(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function clock(seconds) {
  const tenths = Math.round(seconds * 10), whole = Math.floor(tenths / 10);
  if (tenths < 600) return `${(tenths / 10).toFixed(1)} s`;
  const two = (part) => String(Math.floor(part)).padStart(2, "0");
  const minutes = whole < 3600 ? Math.floor(whole / 60) : `${Math.floor(whole / 3600)}:${two((whole / 60) % 60)}`;
  return `${minutes}:${two(whole % 60)}`;
}

// The area that two rectangles of {left, top, width, height} share, if `gap` is added round one.
const overlap = (a, b, gap = 0) =>
  Math.max(0, Math.min(a.left + a.width + gap, b.left + b.width) - Math.max(a.left - gap, b.left)) *
  Math.max(0, Math.min(a.top + a.height + gap, b.top + b.height) - Math.max(a.top - gap, b.top));

// Scroll the nearest `box` alone, never the window, until the element is in it.
function reveal(element, box) {
  if (!element) return;
  const inner = element.getBoundingClientRect(), outer = box.getBoundingClientRect();
  box.scrollTop += Math.min(inner.top - outer.top, Math.max(0, inner.bottom - outer.bottom));
  box.scrollLeft += Math.min(inner.left - outer.left, Math.max(0, inner.right - outer.right));
}

// Tab stops once in each `data-list`, and the arrow keys move among its buttons.
const stopsOf = (list) => all("button:not(.link)", list).filter((button) => !button.closest("[hidden]"));

function setTabStops() {
  for (const list of all("[data-list]")) {
    const stops = stopsOf(list);
    const stop = stops.find((button) => button === document.activeElement) ??
      stops.find((button) => button.getAttribute("aria-current") === "true") ?? stops[0];
    for (const button of stops) button.tabIndex = button === stop ? 0 : -1;
  }
}
