// Asks `skyspot ground` what has changed, and hands that to the map, the list and the header.

import { Cards } from "./cards.js";
import { Filters } from "./filters.js";
import { SearchMap } from "./map.js";
import { capital, element, isPerson, percent, write } from "./words.js";

const POLL_MS = 500;
const CAMERA_MS = 125;
const MAX_CARDS = 200;

const objects = new Map();
const map = new SearchMap(choose);
const cards = new Cards({ choose, order });
const filters = new Filters(draw);
let latest = null;
let chosen = null;
let wake = () => {};

function choose(track) {
  chosen = track;
  draw();
  map.reveal(objects.get(track));
  cards.reveal(track);
}

async function order(track, what) {
  await fetch(`objects/${track}/${what}`, { method: "POST" }).catch(showDisconnected);
  wake();
}

function draw() {
  if (!latest) return;
  const shown = filters.apply([...objects.values()]).sort((a, b) => isPerson(b) - isPerson(a) || b.track - a.track);
  const visible = new Set(shown);
  for (const object of objects.values()) map.showObject(object, visible.has(object), object.track === chosen);
  const listed = shown.filter((object, index) => index < MAX_CARDS || object.track === chosen);
  cards.show(listed, { chosen, ...latest });

  const unlisted = shown.length - listed.length;
  const empty = objects.size ? "No object passes these filters." : "No objects yet.";
  write(document.querySelector("#more"), unlisted ? `${unlisted} more. Filter, or choose one on the map.` : shown.length ? "" : empty);
  const people = [...objects.values()].filter((object) => isPerson(object) && !object.verdict).length;
  document.title = people ? `(${people}) Skyspot` : "Skyspot";
}

function pills(drone) {
  const live = !drone.lost && drone.state !== "stopped";
  const tone = { detecting: "good", starting: "warn", stopped: "" }[drone.state] ?? "bad";
  return [
    [`Drone ${drone.system}: ${drone.text}`, drone.lost ? "bad" : tone],
    live && [`Link ${percent(drone.quality)}`, drone.quality < 0.7 ? "warn" : ""],
    live && drone.state === "detecting" && [`${drone.fps} fps`, ""],
    live && drone.place && [`${drone.height} m above ground`, ""],
    drone.warning && [capital(drone.warning), "warn"],
    ...drone.news.map(([text, isFault]) => [capital(text), isFault ? "bad" : ""]),
    drone.missing && [`${drone.missing} not yet received`, live ? "" : "warn"],
  ].filter(Boolean);
}

function showState(entries) {
  const state = document.querySelector("#state");
  if (state.textContent === entries.map(([text]) => text).join("")) return;
  state.replaceChildren(...entries.map(([text, tone]) => element("span", text, tone)));
}

function showDisconnected() {
  showState([["Skyspot has stopped on this computer. This is the last that it showed.", "bad"]]);
}

function take(changes) {
  if (!latest) {
    map.addOfflineLayers(changes);
    if (changes.hasCamera) playCamera();
  }
  latest = changes;
  for (const object of changes.objects) objects.set(object.track, object);
  showState(changes.drones.length ? changes.drones.flatMap(pills) : [[changes.waiting, "warn"]]);
  map.extendTrail(changes.trail);
  map.showDrones(changes.drones);
  draw();
  map.keepInView();
}

async function playCamera() {
  const camera = document.querySelector("#camera");
  for (;;) {
    const next = Object.assign(new Image(), { src: `camera?${Date.now()}` });
    const loaded = await next.decode().then(() => true, () => false);
    if (loaded) Object.assign(camera, { src: next.src, hidden: false });
    await new Promise((resume) => setTimeout(resume, loaded ? CAMERA_MS : 1000));
  }
}

for (;;) {
  const changes = await fetch(`changes/${latest?.revision ?? 0}`, { signal: AbortSignal.timeout(10000) })
    .then((response) => response.json())
    .catch(showDisconnected);
  if (changes && latest && changes.instance !== latest.instance) location.reload();
  else if (changes) take(changes);
  await new Promise((resume) => setTimeout((wake = resume), POLL_MS));
}
