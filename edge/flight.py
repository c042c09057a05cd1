"""The flight loop. Capture, the link and video run beside it, each on its own thread."""

import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import NamedTuple

from edge.camera.open import is_stills
from edge.camera.source import Capture, Source
from edge.detections import MAX_DETECTIONS, Detections
from edge.detector import Detector
from edge.events import Events
from edge.mavlink.onboard import Onboard
from edge.mavlink.publisher import Publisher
from edge.mavlink.telemetry import Telemetry
from edge.mavlink.tlog import LogPlayer
from edge.mavlink.transport import open_transport
from edge.profile import Profile
from edge.stopping import Stop
from edge.survey import Sight, Surveyor
from edge.video import Annotator, Encoder, Stream

POLL_SECONDS = 0.1


class Outcome(NamedTuple):
    capture: Capture
    found: Detections  # as the detector gave them
    sight: Sight
    seconds: dict[str, float]  # spent on each stage


# Called in the loop after each frame, so it must not wait. The pixels are valid until it returns.
Watcher = Callable[[Outcome], None]


@dataclass
class FlightCounts:
    frames: int = 0
    dropped: int = 0
    detections: int = 0
    capped_frames: int = 0
    latencies: deque[float] = field(default_factory=lambda: deque(maxlen=1000))

    def __str__(self) -> str:
        text = f"{self.frames} frames ({self.dropped} dropped), {self.detections} detections"
        if self.latencies:
            text += f", {median(self.latencies) * 1000:.0f} ms from capture to boxes"
        if self.capped_frames:
            text += f", {self.capped_frames} frames at the cap of {MAX_DETECTIONS}"
        return text


class Flight:
    """Everything on board that comes after the detector. `stack` closes it."""

    def __init__(self, profile: Profile, detector: Detector, stack: ExitStack) -> None:
        self._detector, self.counts = detector, FlightCounts()
        self.watchers: list[Watcher] = []
        self.events = Events()
        if is_stills(profile.camera) and "confirm_frames" not in profile.tracking.model_fields_set:
            # Photographs may show an object only once.
            tracking = profile.tracking.model_copy(update={"confirm_frames": 1})
            profile = profile.model_copy(update={"tracking": tracking})
        log = profile.geo.telemetry
        telemetry = Telemetry(profile.camera, None if log else profile.mavlink.system_id)
        poses = LogPlayer(Path(log), profile.geo.telemetry_start_s, telemetry) if log else telemetry
        input_side = detector.bundle.manifest.input.long_side
        self._surveyor = Surveyor(
            profile, detector.labels, input_side, poses.pose_at, detector.laps
        )
        self.atlas = self._surveyor.atlas
        if (video := profile.video).stream:
            encoder = stack.enter_context(closing(Encoder(Stream(video))))
            names = self.atlas.kinds.names
            self.watch(Annotator(encoder.show, names, video.stream_width, video.stream_fps), stack)
        transport = stack.enter_context(closing(open_transport(profile.mavlink.url)))
        self.onboard = Onboard(profile, transport, self.atlas, telemetry, time.monotonic)
        self._publisher = stack.enter_context(closing(Publisher(self.onboard)))

    def watch(self, annotator: Annotator, stack: ExitStack) -> None:
        stack.callback(annotator.close)
        self.watchers.append(lambda each: annotator.offer(each.capture.frame, each.sight.found))

    def fly(self, source: Source, stop: Stop) -> None:
        """Detect on the newest frame, over and over, until `stop` or the source's end."""
        counts, laps = self.counts, self._detector.laps
        while not stop.is_due():
            try:
                capture = source.newest(POLL_SECONDS)
            except EOFError:
                return
            if capture is None:
                self._publisher.publish(None)
                continue
            laps.restart(capture.time)
            laps.mark("capture")
            found = self._detector(capture.frame)
            counts.latencies.append(time.monotonic() - capture.time)
            sight = self._surveyor.observe(capture, found)
            self._publisher.publish(sight)
            laps.mark("publishing")
            outcome = Outcome(capture, found, sight, laps.seconds)
            for watcher in self.watchers:
                watcher(outcome)
            counts.frames += 1
            counts.dropped = capture.number + 1 - counts.frames
            counts.detections += len(found)
            counts.capped_frames += len(found) >= MAX_DETECTIONS

    def __str__(self) -> str:
        link, sight = self.onboard.link, self.onboard.health.sight
        lines = [
            str(self.counts),
            f"{self.atlas.count} objects; {link.sent_bytes} bytes sent as "
            f"{link.system}/{link.component}",
        ]
        if sight and sight.lack:
            lines.append(f"No positions: {sight.lack!s}.")
        if slow := self.onboard.requests.slow:
            rates = ", ".join(f"{name} at {rate:.1f} Hz" for name, rate in slow.items())
            lines.append(f"Slow telemetry: {rates}. Stop other stations from setting its rates.")
        return "\n".join(lines)
