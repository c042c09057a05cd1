"""The flight loop. Capture and publishing run beside it, each on its own thread."""

import time
from collections import deque
from dataclasses import dataclass, field
from statistics import median

from edge.camera.source import Source
from edge.detections import MAX_DETECTIONS
from edge.detector import Detector
from edge.mavlink.publisher import Publisher, Result
from edge.stopping import Stop

POLL_SECONDS = 0.1


@dataclass
class FlightCounts:
    frames: int = 0
    dropped: int = 0
    detections: int = 0
    capped_frames: int = 0
    latencies: deque[float] = field(default_factory=lambda: deque(maxlen=1000))

    def __str__(self) -> str:
        latency = (
            f", {median(self.latencies) * 1000:.0f} ms from capture to boxes"
            if self.latencies
            else ""
        )
        capped = (
            f", {self.capped_frames} frames at the cap of {MAX_DETECTIONS}"
            if self.capped_frames
            else ""
        )
        return f"{self.frames} frames ({self.dropped} dropped), {self.detections} detections{latency}{capped}"


def fly(
    source: Source, detector: Detector, publisher: Publisher, stop: Stop, counts: FlightCounts
) -> None:
    """Detect on the newest frame, over and over, until `stop` or the source's end."""
    while not stop.is_due():
        try:
            capture = source.newest(POLL_SECONDS)
        except EOFError:
            return
        if capture is None:
            publisher.publish(None)
            continue
        found = detector(capture.frame)
        publisher.publish(Result(found, capture.frame.shape[:2], capture.number, capture.time))
        counts.latencies.append(time.monotonic() - capture.time)
        counts.frames += 1
        counts.dropped = capture.number + 1 - counts.frames
        counts.detections += len(found)
        counts.capped_frames += len(found) >= MAX_DETECTIONS
