"""A flight in numbers, for `--json` and for the page."""

from collections import Counter, deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from edge.arrays import Array
from edge.geo.earth import offsets
from edge.geo.pose import Lack
from edge.ground.report import Report, printable
from edge.recording import topics
from edge.recording.summary import FlightSummary

SHARES = {"median": 50, "p95": 95, "p99": 99, "max": 100}
MAX_BINS, STEP_SECONDS = 600, 1.5
GAP_SECONDS = 4.0  # a longer silence breaks the path


def overview(flights: Sequence[FlightSummary], reports: Sequence[Report]) -> dict[str, Any]:
    each = [_facts(flight) for flight in flights]
    sums = "frames", "dropped_frames", "logged_images", "detections", "faults", "seconds"
    return {name: round(sum(facts[name] for facts in each), 1) for name in sums} | {
        "objects": len(reports),
        "located": sum(report.lat is not None for report in reports),
        "classes": dict(Counter(report.label for report in reports).most_common()),
        "latency_ms": _latency(np.concatenate([f.rows(topics.TIMING)[1] for f in flights])),
        "flights": each,
    }


def cautions(flight: FlightSummary) -> list[str]:
    log = flight.log
    texts = {
        "It was cut off, so its last second may be missing.": not log.is_finished,
        f"{log.damaged} damaged parts were skipped.": log.damaged,
        "It had no GPS time, so its times may be wrong.": not log.clock.from_gps,
        "It is a replay, so its timings are not the drone's.": flight.header
        and flight.header.is_replay,
    }
    return [text for text, holds in texts.items() if holds]


def _facts(flight: FlightSummary) -> dict[str, Any]:
    header, (_, frames) = flight.header, flight.rows(topics.FRAMES)
    lacks = Counter(frames["lack"].tolist())
    places = np.array([place for _, place in flight.path] or [(0.0, 0.0)])
    legs = np.diff(offsets(places[0], places), axis=0)
    skipped = np.diff(frames["number"].astype(float), prepend=-1) - 1
    return {
        "file": printable(flight.log.path.name),
        "start": round(flight.unix(flight.start), 3) if flight.end >= flight.start else None,
        "seconds": round(flight.seconds, 1),
        "gps_time": flight.log.clock.from_gps,
        "finished": flight.log.is_finished,
        "damaged": flight.log.damaged,
        "cautions": cautions(flight),
        "detector": header and header.detector,
        "models": header.models if header else (),
        "source": header and header.source,
        "frames": flight.frames,
        "dropped_frames": int(skipped.clip(0).sum()),
        "frames_without_position": {str(k): lacks[k] for k in Lack if k and lacks[k]},
        "logged_images": flight.images,
        "detections": flight.detections,
        "metres": round(float(np.linalg.norm(legs, axis=1).sum())),
        "faults": sum(event.is_fault for event in flight.events),
        "events": [
            {"time": round(flight.unix(time), 3), "part": part, "text": text, "is_fault": is_fault}
            for time, part, text, is_fault in sorted(flight.events, key=lambda each: each.time)
        ],
    }


def _latency(timings: Array) -> dict[str, dict[str, float]]:
    """From a frame's arrival until its result is published, and each stage of that."""
    table = {}
    for name in timings.dtype.names or ():
        if (values := _sound(timings[name])).any():
            figures = np.percentile(values, list(SHARES.values())).round(2).tolist()
            table[name.removesuffix("_ms")] = dict(zip(SHARES, figures, strict=True))
    return table


def _sound(milliseconds: Array) -> Array:
    return np.nan_to_num(milliseconds).clip(0, 1e9).astype(float)


def timeline(flight: FlightSummary) -> dict[str, Any]:
    """Equal stretches of the flight, each of a second or more."""
    count = int(np.clip(flight.seconds, 1, MAX_BINS))
    width = max(flight.seconds, 1e-3) / count

    def bins(times: Array) -> Array:
        return np.minimum((times - flight.start) / width, count - 1).astype(int)

    def most(where: Array, values: Array) -> list[float]:
        np.maximum.at(peaks := np.zeros(count), where, values)
        return peaks.round(1).tolist()

    (times, frames), (timed, timings) = flight.rows(topics.FRAMES), flight.rows(topics.TIMING)
    at, timed_at, totals = bins(times), bins(timed), _sound(timings["total_ms"])
    sums, counts = (np.bincount(timed_at, each, count) for each in (totals, None))
    return {
        "step": width,
        "rate": (np.bincount(at, minlength=count) / width).round(1).tolist(),
        "latency": (sums / np.maximum(counts, 1)).round(1).tolist(),
        "worstLatency": most(timed_at, totals),
        "inView": most(at, np.array(flight.in_view, float)),
        "unlocated": most(at, (frames["lack"] > 0).astype(float)),
    }


def trail(flight: FlightSummary, number: int) -> list[dict[str, Any]]:
    """The path and the ground that was covered, as the ground's map takes them."""
    steps: list[dict[str, Any]] = []
    footprints, before = deque(flight.coverage), -np.inf
    for index, (time, place) in enumerate(flight.path):
        step = {"run": number, "place": place, "time": round(flight.unix(time), 1)}
        step["joined"], before = time - before < GAP_SECONDS, time
        is_last = index == len(flight.path) - 1
        if footprints and (footprints[0][0] <= time or is_last):
            step["footprint"] = footprints.popleft()[1].round(6).tolist()
        elif step["joined"] and not is_last and step["time"] < steps[-1]["time"] + STEP_SECONDS:
            continue
        steps.append(step)
    return steps
