// Hands the flight's data to the ground's map and filters, and to the list, timeline and tables.

import { Filters } from "./filters.js";
import { SearchMap } from "./map.js";
import { counted, duration, showEvents, showFlights, showHeadline, showLatency } from "./tables.js";
import { day, showTimeline, utc } from "./timeline.js";
import { colour, isPerson, percent, title, write } from "./words.js";

const PAGE_OF_CARDS = 200;
const MAX_MARKS = 5000; // a browser slows down with more
const MAX_CIRCLES = 100; // more circles of error would hide the map

const { figures, timelines, trails, objects, documents, tiles } = JSON.parse(document.querySelector("#data").textContent);
const flights = figures.flights.map((flight, number) => ({ ...flight, number }));
const byTrack = new Map(objects.map((object) => [object.track, object]));
const withoutCircle = new Map(objects.map((object) => [object, { ...object, error_m: 0 }]));
const list = document.querySelector("#objects");
const more = document.querySelector("#more");
let leaflet;
L.Map.addInitHook(function () { leaflet = this; });
const map = new SearchMap(choose);
const filters = new Filters(draw);
let chosen = null;
let listed = PAGE_OF_CARDS;
let marked = new Set();

function choose(track) {
  chosen = track;
  draw();
  map.reveal(byTrack.get(track));
  const card = list.querySelector(".chosen");
  card?.focus({ preventScroll: true });
  card?.scrollIntoView({ block: "nearest" });
}

function cardOf(object) {
  const card = document.querySelector("#card").content.firstElementChild.cloneNode(true);
  const put = (name, text) => write(card.querySelector(name), text);
  card.dataset.track = object.track;
  card.classList.toggle("chosen", object.track === chosen);
  card.querySelector("i").style.background = colour(object.label);
  if (object.picture) card.querySelector("img").src = `data:image/jpeg;base64,${object.picture}`;
  else put(".picture", "No picture");
  put(".name", title(object));
  put(".score", percent(object.score) + (object.moving ? " · moving" : ""));
  put(".when", `First seen ${utc(object.first_seen)} UTC · last ${duration(object.time - object.first_seen)} later`);
  put(".where", object.lat === null ? "Position unknown"
    : `${object.lat.toFixed(6)}, ${object.lon.toFixed(6)} ±${Math.ceil(object.error_m)}\u00a0m`);
  put(".detail", `${day(object.first_seen)}, ${flights[object.flight].file}`);
  card.onclick = () => object.track !== chosen && choose(object.track);
  card.onkeydown = ({ key }) => key === "Enter" && card.click();
  return card;
}

function draw() {
  const shown = filters.apply(objects).sort((a, b) => isPerson(b) - isPerson(a) || a.track - b.track);
  const first = (some, count) => some.filter((object, index) => index < count || object.track === chosen);
  const located = shown.filter((object) => object.lat !== null);
  const wanted = new Set(first(located, MAX_MARKS));
  // Backwards, so that people lie on top.
  for (const object of [...new Set([...wanted, ...marked])].reverse()) {
    const hasCircle = wanted.size <= MAX_CIRCLES || object.track === chosen;
    map.showObject(hasCircle ? object : withoutCircle.get(object), wanted.has(object), object.track === chosen);
  }
  marked = wanted;
  list.replaceChildren(...first(shown, listed).map(cardOf));
  const rest = shown.length - list.children.length;
  const unmarked = located.length > MAX_MARKS ? `. The map marks the first ${MAX_MARKS}: filter to see others` : "";
  more.hidden = !rest;
  write(more, `Show more of the other ${counted(rest, "object")}${unmarked}`);
}

function drawMap() {
  if (tiles) {
    const [minNativeZoom, maxNativeZoom] = tiles.zooms;
    const layer = L.tileLayer("", { minNativeZoom, maxNativeZoom, minZoom: minNativeZoom - 2, maxZoom: 22, zIndex: 2 });
    layer.getTileUrl = ({ x, y, z }) => tiles.pictures[`${z}/${x}/${y}`] ?? L.Util.emptyImageUrl;
    layer.addTo(leaflet);
  }
  for (const steps of trails) map.extendTrail(steps);
  const notice = document.querySelector("#no-positions");
  notice.hidden = trails.some((steps) => steps.length) || figures.located > 0;
  const causes = new Set(flights.flatMap((flight) => Object.keys(flight.frames_without_position)));
  write(notice, `No positions were recorded${causes.size ? `: ${[...causes].join("; ")}` : ""}.`);
}

function showFlight(number) {
  const steps = trails[number];
  showEvents(flights[number]);
  showTimeline(flights[number], timelines[number], objects, (time) => {
    const at = time === null ? steps.length - 1 : steps.findLastIndex((step) => step.time <= time);
    if (at < 0) return;
    const [from, to] = [at - 1, at].map((index) => steps[Math.max(index, 0)].place);
    const heading = Math.atan2((to[1] - from[1]) * Math.cos((to[0] * Math.PI) / 180), to[0] - from[0]);
    map.showDrones([{ system: 0, place: to, heading: (heading * 180) / Math.PI, lost: false }]);
  });
}

async function saveDocument(suffix) {
  const packed = Uint8Array.from(atob(documents[suffix]), (each) => each.charCodeAt(0));
  const file = await new Response(new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"))).blob();
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: `skyspot${suffix}` }).click();
}

for (const link of document.querySelectorAll("nav a")) {
  link.onclick = (event) => {
    event.preventDefault();
    saveDocument(link.dataset.suffix);
  };
}
more.onclick = () => {
  listed += PAGE_OF_CARDS;
  draw();
};
const picker = document.querySelector("#flight");
picker.append(...flights.map(({ file, number }) => new Option(file, number)));
picker.hidden = flights.length < 2;
picker.value = flights.reduce((longest, flight) => (flight.frames > longest.frames ? flight : longest)).number;
picker.onchange = () => showFlight(Number(picker.value));

showHeadline(figures);
showLatency(figures.latency_ms);
showFlights(flights);
drawMap();
draw();
picker.onchange();
leaflet.invalidateSize();
map.keepInView(true);
