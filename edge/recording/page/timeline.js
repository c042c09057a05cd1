// One flight against time: what was in view, how fast it ran, and what went wrong.

import { colour, element, isPerson, write } from "./words.js";

const TICKS = 5;

export const utc = (seconds) => new Date(seconds * 1000).toISOString().slice(11, 19);
export const day = (seconds) => new Date(seconds * 1000).toISOString().slice(0, 10);

function shape(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

const strip = (children, className = "") => {
  const svg = shape("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none", class: className });
  svg.append(...children);
  return svg;
};

function area(values, top, fill) {
  const steps = values.map((value, index) => `V${1 - value / (top || 1)}H${(index + 1) / values.length}`);
  return shape("path", { d: `M0 1${steps.join("")}V1Z`, fill });
}

function caption(name, detail = "") {
  const label = element("label", name);
  label.append(element("span", detail, "faint"));
  return label;
}

// Each fault, with the time of its part's next event.
export function withEnds(events) {
  const next = new Map();
  return [...events].reverse().map((event) => {
    const end = next.get(event.part);
    next.set(event.part, event.time);
    return { ...event, end };
  }).reverse();
}

// `onPoint` gets the time under the pointer, or null.
export function showTimeline(flight, bins, objects, onPoint) {
  const holder = document.querySelector("#timeline");
  const { start, seconds } = flight;
  if (start === null) return holder.replaceChildren();
  const x = (time) => (time - start) / (seconds || 1);
  const mark = (time, stroke) => shape("line", { x1: x(time), x2: x(time), y1: 0, y2: 1, stroke });
  const peak = (values) => Math.max(...values);

  const own = objects.filter((object) => object.flight === flight.number);
  // People last, so that they lie on top. One mark serves all that fall on the same spot.
  const finds = new Map(
    own.sort((a, b) => isPerson(a) - isPerson(b)).map((each) => [Math.round(x(each.first_seen) * 1000), each]),
  );
  const faults = withEnds(flight.events).filter((event) => event.is_fault).flatMap(({ time, end }) => [
    shape("rect", { x: x(time), width: Math.max(x(end ?? start + seconds) - x(time), 0), height: 1, fill: "#c5221f55" }),
    mark(time, "#c5221f"),
  ]);
  const slowest = peak(bins.worstLatency);
  // One slow frame, such as the first, must not flatten all the others.
  const usual = bins.worstLatency.filter(Boolean).sort((a, b) => a - b);
  const ceiling = Math.min(slowest, 2 * (usual[Math.floor((usual.length - 1) * 0.9)] ?? 0));
  const axis = element("div", "", "axis faint");
  for (let tick = 0; tick < TICKS; tick++) axis.append(element("span", utc(start + (seconds * tick) / (TICKS - 1))));
  const cursor = Object.assign(element("div"), { id: "cursor", hidden: true });
  holder.replaceChildren(
    caption("New objects"), strip([...finds.values()].map((each) => mark(each.first_seen, colour(each.label))), "marks"),
    caption("In view", `up to ${peak(bins.inView)}`), strip([area(bins.inView, peak(bins.inView), "#5b93e6")]),
    caption("Frames a second", `up to ${Math.round(peak(bins.rate))}`), strip([area(bins.rate, peak(bins.rate), "#5fb487")]),
    caption("Latency", `0 to ${Math.round(ceiling)} ms`),
    strip([area(bins.worstLatency, ceiling, "#cdb8ea"), area(bins.latency, ceiling, "#8a5cc9")]),
    caption("Faults"), strip([area(bins.unlocated, 2, "#ffc933"), ...faults], "marks"),
    axis, cursor,
  );

  const pointed = document.querySelector("#pointed");
  holder.onpointerleave = () => {
    cursor.hidden = true;
    write(pointed, "in UTC. Red is a fault, and yellow a time with no positions.");
    onPoint(null);
  };
  holder.onpointerleave();
  holder.onpointermove = ({ clientX }) => {
    const { left, width } = holder.querySelector("svg").getBoundingClientRect();
    const share = Math.min(Math.max((clientX - left) / width, 0), 0.9999);
    const [at, time] = [Math.floor(share * bins.rate.length), start + share * seconds];
    Object.assign(cursor, { hidden: false }).style.left = `${left - holder.getBoundingClientRect().left + share * width}px`;
    const pace = bins.rate[at] ? `${bins.rate[at]} fps, ${bins.latency[at]} ms (worst ${bins.worstLatency[at]})` : "no frames";
    write(pointed, `${utc(time)} UTC: ${bins.inView[at]} in view, ${pace}`);
    onPoint(time);
  };
}
