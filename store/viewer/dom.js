// Building elements. Text only ever becomes text nodes and attribute values, never markup.

const PALETTE = [
  "#4cc9f0", "#ffb454", "#ff6b9d", "#7ee787", "#b79cff", "#ffe066",
  "#5eead4", "#ff8266", "#8fb0ff", "#c8e35a", "#f0a0f0", "#d9b48f",
];
const byId = (id) => document.getElementById(id);
const percent = (share) => `${(100 * share).toFixed(3)}%`;
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const present = (children) => children.flat().filter(Boolean);
const fill = (id, ...children) => byId(id).replaceChildren(...present(children));

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}
const html = (tag, attributes, ...children) =>
  build(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function clock(seconds) {
  const tenths = Math.round(seconds * 10);
  if (tenths < 600) return `${(tenths / 10).toFixed(1)} s`;
  return `${Math.floor(tenths / 600)}:${String(Math.floor((tenths % 600) / 10)).padStart(2, "0")}`;
}

// An object is the same one across frames only through its track.
const keyOf = (object, frame) =>
  object.track >= 0 ? `${object.track}` : `${frame.number}:${object.slot}`;
const nameOf = (label, track) => (track >= 0 ? `${label} ${track}` : label);
// Past the palette, steps of the golden angle keep close numbers far apart in hue.
const tint = (number) => `--colour:${PALETTE[number] ?? `hsl(${(number * 137.5) % 360} 85% 66%)`}`;
const tintOf = (object) =>
  object.sure ? tint(object.track >= 0 ? object.track : object.slot) : "--colour:#aab2c5";
