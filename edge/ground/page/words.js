// How objects are named and coloured. Labels come over the air, so they only ever become text.

const PERSON = "#ff3b1d";
const OTHERS = ["#1769e0", "#ffb400", "#9b3fe0", "#00a888", "#e04fb0", "#7a8b00", "#8a5a2b"];
const colours = new Map([["person", PERSON]]);

export const isPerson = (object) => object.label === "person";

export function colour(label) {
  if (!colours.has(label)) colours.set(label, OTHERS[(colours.size - 1) % OTHERS.length]);
  return colours.get(label);
}

export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const title = (object) => `${capital(object.label)} ${object.track}`;
export const percent = (share) => `${Math.round(share * 100)}%`;

export function clock(seconds) {
  return new Date(seconds * 1000).toTimeString().slice(0, 5);
}

export function ago(seconds) {
  if (seconds < 3) return "in view";
  if (seconds < 90) return `${Math.round(seconds)} s ago`;
  return seconds < 5400 ? `${Math.round(seconds / 60)} min ago` : `${(seconds / 3600).toFixed(1)} h ago`;
}

export function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

// Rewriting the same text would undo the operator's selection of it.
export function write(node, text) {
  if (node.textContent !== text) node.textContent = text;
}
