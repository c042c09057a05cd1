// The map: the drone, its path, the ground covered and the objects.

import { colour, element, isPerson, title } from "./words.js";

const MAX_ZOOM = 22;
const ONLINE_TILES = "https://tile.openstreetmap.org/{z}/{x}/{y}.png";

export class SearchMap {
  #map = L.map("map", { preferCanvas: true, maxZoom: MAX_ZOOM, zoomSnap: 0.1 });
  #marks = new Map();
  #drones = new Map();
  #paths = new Map();
  #bounds = L.latLngBounds([]);
  #follow = document.querySelector("#follow");
  #coverage;
  #onChoose;

  constructor(onChoose) {
    const map = this.#map.setView([20, 0], 2);
    this.#onChoose = onChoose;
    map.attributionControl.setPrefix("Leaflet");
    L.control.scale({ imperial: false }).addTo(map);
    map.createPane("backdrop").style.zIndex = 250;
    // Footprints are opaque in a translucent pane, so overlaps do not darken.
    const pane = map.createPane("coverage");
    pane.style.zIndex = 300;
    this.#coverage = L.canvas({ pane: "coverage" });
    document.querySelector("#show-coverage").onchange = ({ target }) => (pane.hidden = !target.checked);

    const online = L.tileLayer(ONLINE_TILES, {
      maxZoom: MAX_ZOOM,
      maxNativeZoom: 19,
      attribution: '© <a href="https://www.openstreetmap.org/copyright">OpenStreetMap</a> contributors',
    });
    const toggle = document.querySelector("#online");
    toggle.checked = false;
    toggle.onchange = () => (toggle.checked ? online.addTo(map) : online.remove());

    const letGo = () => (this.#follow.checked = false);
    map.on("dragstart dblclick", letGo);
    map.getContainer().addEventListener("wheel", letGo);
    map.zoomControl.getContainer().addEventListener("pointerdown", letGo);
    this.#follow.onchange = () => this.keepInView(true);
  }

  addOfflineLayers({ tileZooms, backdrop }) {
    if (tileZooms) {
      const [minNativeZoom, maxNativeZoom] = tileZooms;
      // Much further out, one screen would need thousands of the file's coarsest tiles.
      const options = { minNativeZoom, maxNativeZoom, minZoom: minNativeZoom - 2, maxZoom: MAX_ZOOM, zIndex: 2 };
      L.tileLayer("tiles/{z}/{x}/{y}", options).addTo(this.#map);
    }
    if (backdrop) {
      L.imageOverlay("backdrop", backdrop, { pane: "backdrop" }).addTo(this.#map);
      this.#bounds.extend(backdrop);
    }
  }

  extendTrail(steps) {
    for (const { run, place, joined, footprint } of steps) {
      if (!joined || !this.#paths.has(run)) {
        const casing = { color: "#14202b", weight: 5, opacity: 0.7, interactive: false };
        const lines = [{ ...casing, color: "#fff", weight: 2, opacity: 1 }, casing];
        this.#paths.set(run, lines.map((style) => L.polyline([], style).addTo(this.#map).bringToBack()));
      }
      for (const line of this.#paths.get(run)) line.addLatLng(place);
      this.#bounds.extend(footprint ?? [place]);
      if (footprint) {
        const style = { stroke: false, fillColor: "#19c8ff", fillOpacity: 1, interactive: false };
        L.polygon(footprint, { ...style, renderer: this.#coverage }).addTo(this.#map);
      }
    }
  }

  showDrones(drones) {
    for (const { system, place, heading, lost, footprint } of drones) {
      if (place && !this.#drones.has(system)) {
        const icon = L.divIcon({ className: "drone", html: element("div"), iconSize: [26, 30] });
        const outline = { color: "#14202b", weight: 1.5, dashArray: "5 5", fill: false, interactive: false };
        const layers = [L.marker(place, { icon, interactive: false }), L.polygon([], outline)];
        this.#drones.set(system, layers.map((layer) => layer.addTo(this.#map)));
      }
      const [marker, view] = this.#drones.get(system) ?? [];
      if (!marker) continue;
      if (place) marker.setLatLng(place).getElement().firstChild.style.rotate = `${heading}deg`;
      marker.getElement().classList.toggle("lost", lost || !place);
      view.setLatLngs((!lost && footprint) || []);
    }
  }

  showObject(object, visible, chosen) {
    const drawn = this.#marks.get(object.track);
    if (drawn?.object === object && drawn.visible === visible && drawn.chosen === chosen) return;
    drawn?.layer.remove();
    const layer = L.layerGroup();
    this.#marks.set(object.track, { object, visible, chosen, layer });
    if (!visible || object.lat === null) return;

    const place = [object.lat, object.lon];
    const ink = object.verdict === "dismissed" ? "#77828c" : colour(object.label);
    const confirmed = object.verdict === "confirmed";
    const strong = chosen || isPerson(object);
    const circle = L.circle(place, {
      radius: object.error_m, color: chosen ? "#fff" : ink, fillColor: ink, interactive: false,
      weight: chosen ? 3 : strong ? 1.5 : 1, opacity: strong ? 0.9 : 0.5, fillOpacity: chosen ? 0.3 : 0.07,
    }).addTo(layer);
    L.circleMarker(place, {
      radius: (isPerson(object) ? 7 : 5) + 2 * chosen, fillColor: ink, fillOpacity: 1,
      color: confirmed ? "#14e06e" : "#fff", weight: confirmed ? 4 : 2,
    })
      .bindTooltip(element("span", title(object)), { permanent: chosen, direction: "top", offset: [0, -8] })
      .on("click", () => this.#onChoose(object.track))
      .addTo(layer);
    layer.addTo(this.#map);
    circle.bringToBack(); // in a crowd, the circles would add up and hide the marks
    this.#bounds.extend(place);
  }

  reveal({ lat, lon }) {
    if (lat === null || this.#map.getBounds().contains([lat, lon])) return;
    this.#follow.checked = false;
    this.#map.panTo([lat, lon]);
  }

  keepInView(refit = false) {
    if (!this.#follow.checked || !this.#bounds.isValid()) return;
    if (refit || this.#map.getZoom() < 3 || !this.#map.getBounds().contains(this.#bounds)) {
      this.#map.fitBounds(this.#bounds.pad(0.02), { maxZoom: 20, animate: false });
    }
  }
}
