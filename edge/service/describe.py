"""A flight's state, as the status socket gives it."""

import os
import time
from statistics import median

from edge.camera.devices import without_password
from edge.flight import Flight
from edge.service.status import ServiceStatus


def describe(flight: Flight, model_hash: str = "") -> ServiceStatus:
    """It takes no lock, which a hung loop might hold."""
    now, onboard, counts = time.monotonic(), flight.onboard, flight.counts
    contact, sight, bundle = onboard.contact, onboard.health.sight, flight.detector.bundle
    latencies, (fps, camera_fps) = counts.latencies.copy(), counts.rates(now)
    return ServiceStatus(
        pid=os.getpid(),
        uptime_s=round(now - flight.started, 1),
        model=model_hash,
        model_path=str(bundle.path or ""),
        engine=str(flight.detector),
        state=onboard.health.state(now),
        faults={part: event.text for part, event in flight.events.faults.items()},
        frames=counts.frames,
        fps=round(fps, 1),
        camera=without_password(flight.profile.camera.source),
        camera_fps=round(camera_fps, 1),
        frame_size=list(sight.shape[::-1]) if sight else None,
        latency_ms=round(median(latencies) * 1000, 1) if latencies else None,
        views=flight.detector.views_in_use,
        objects=flight.atlas.count,
        no_positions=str(sight.lack) if sight and sight.lack else "",
        link=flight.profile.mavlink.url,
        armed=contact.armed(now),
        autopilot=contact.autopilot(now),
        autopilot_answers=contact.answers(now),
        ground_heard=contact.hears_ground(now),
        telemetry_hz=onboard.requests.measured,
        slow_telemetry=onboard.requests.slow,
    )
