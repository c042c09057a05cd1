"""What a flight has got through."""

from collections import deque
from dataclasses import dataclass, field
from statistics import median

from edge.camera.source import Capture
from edge.detections import MAX_DETECTIONS

RATE_SECONDS = 5.0


@dataclass
class FlightCounts:
    frames: int = 0
    dropped: int = 0
    detections: int = 0
    capped_frames: int = 0
    latencies: deque[float] = field(default_factory=lambda: deque(maxlen=1000))
    _captures: deque[tuple[float, int]] = field(default_factory=lambda: deque(maxlen=200))

    def add(self, capture: Capture, detections: int, latency: float) -> None:
        self.frames += 1
        self.dropped = capture.number + 1 - self.frames
        self.detections += detections
        self.capped_frames += detections >= MAX_DETECTIONS
        self.latencies.append(latency)
        self._captures.append((capture.time, capture.number))

    def rates(self, now: float) -> tuple[float, float]:
        """Frames a second of late: those processed, and those that the camera gave."""
        recent = [each for each in self._captures.copy() if now - each[0] < RATE_SECONDS]
        if len(recent) < 2:
            return 0, 0
        (start, first), (end, last) = recent[0], recent[-1]
        seconds = max(end - start, 1e-3)
        return (len(recent) - 1) / seconds, (last - first) / seconds

    def __str__(self) -> str:
        text = f"{self.frames} frames ({self.dropped} dropped), {self.detections} detections"
        if latencies := self.latencies.copy():
            text += f", {median(latencies) * 1000:.0f} ms from capture to boxes"
        if self.capped_frames:
            text += f", {self.capped_frames} frames at the cap of {MAX_DETECTIONS}"
        return text
