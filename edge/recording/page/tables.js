// The figures of the report. All of a log's words only ever become text.

import { day, utc, withEnds } from "./timeline.js";
import { capital, element } from "./words.js";

const MAX_EVENTS = 2000;

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export function duration(seconds) {
  if (seconds < 90) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  const minutes = Math.round(seconds / 60);
  return minutes < 90 ? `${minutes} min` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

function row(cells, tag = "td", className = "") {
  const line = element("tr", "", className);
  line.append(...cells.map((text) => element(tag, text)));
  return line;
}

export function showHeadline({ flights, seconds, frames, objects, faults, latency_ms }) {
  const start = flights.find((flight) => flight.start !== null)?.start;
  const pills = [
    start !== undefined && [`${day(start)} ${utc(start).slice(0, 5)} UTC`],
    flights.length > 1 && [counted(flights.length, "flight")],
    [duration(seconds)],
    [counted(frames, "frame")],
    [counted(objects, "object")],
    latency_ms.total && [`${Math.round(latency_ms.total.median)} ms a frame`],
    [faults ? counted(faults, "fault") : "No faults", faults ? "bad" : "good"],
    flights.some((flight) => !flight.gps_time) && ["No GPS time", "warn"],
    flights.some((flight) => flight.damaged) && ["Damaged log", "warn"],
  ];
  document.querySelector("#state").append(...pills.filter(Boolean).map(([text, tone]) => element("span", text, tone)));
}

export function showEvents(flight) {
  const rows = withEnds(flight.events).slice(0, MAX_EVENTS).map(({ time, part, text, is_fault, end }) => {
    const lasted = !is_fault ? "" : end === undefined ? " (until the end)" : ` (${duration(end - time)})`;
    return row([utc(time), capital(part), capital(text) + lasted], "td", is_fault ? "fault" : "");
  });
  const rest = flight.events.length - rows.length;
  if (rest) rows.push(row(["", "", `${rest} more, which skyspot report --json lists.`]));
  document.querySelector("#events").replaceChildren(...(rows.length ? rows : [row(["None in this flight."])]));
}

export function showLatency(stages) {
  const rows = Object.entries(stages).map(([stage, figures]) =>
    row([capital(stage), ...Object.values(figures).map((each) => each.toFixed(1))]));
  document.querySelector("#latency").append(row(["Stage", "Median", "95%", "99%", "Worst"], "th"), ...rows);
}

export function showFlights(flights) {
  for (const flight of flights) {
    const unlocated = Object.entries(flight.frames_without_position);
    const lines = [
      `${duration(flight.seconds)}, ${(flight.metres / 1000).toFixed(2)} km. ${counted(flight.frames, "frame")}, ` +
        `${flight.dropped_frames} dropped, ${flight.logged_images} kept as images.`,
      flight.detector && `${flight.detector}, model ${flight.models.map((hash) => hash.slice(0, 12)).join(" and ")}`,
      flight.source && `Source: ${flight.source}`,
      ...unlocated.map(([cause, count]) => `No positions in ${counted(count, "frame")}: ${cause}.`),
    ];
    document.querySelector("#flights").append(
      element("strong", flight.file),
      ...lines.filter(Boolean).map((text) => element("p", text)),
      ...flight.cautions.map((text) => element("p", text, "caution")),
    );
  }
}
