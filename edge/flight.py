"""The flight loop. Capture, the link and video run beside it, each on its own thread."""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

from edge.camera.open import is_stills
from edge.camera.source import Capture, Source
from edge.counts import FlightCounts
from edge.detections import Detections
from edge.detector import Detector
from edge.events import Events
from edge.mavlink.framing import Message
from edge.mavlink.onboard import Onboard
from edge.mavlink.publisher import Publisher
from edge.mavlink.telemetry import Telemetry
from edge.mavlink.tlog import LogPlayer
from edge.mavlink.transport import open_transport
from edge.profile import Profile
from edge.shedding import Shedder
from edge.stopping import Stop
from edge.survey import Sight, Surveyor
from edge.video import Annotator, Encoder, Stream

POLL_SECONDS = 0.1
FIRST_FRAME_PATIENCE = 6  # times `hang_s`, since each new size loads or compiles a model
SLOWEST_RATIO = 4  # to the last frame's time, so that a slow ensemble is not taken for a hang


class Outcome(NamedTuple):
    capture: Capture
    found: Detections  # as the detector gave them
    sight: Sight
    seconds: dict[str, float]  # spent on each stage


# Called in the loop after each frame, so it must not wait. The pixels are valid until it returns.
Watcher = Callable[[Outcome], None]


class Flight:
    """Everything on board that comes after the detector. `stack` closes it."""

    def __init__(
        self,
        profile: Profile,
        detector: Detector,
        stack: ExitStack,
        events: Events | None = None,
        wait_for_link: bool = False,
    ) -> None:
        self.detector, self.counts, self.events = detector, FlightCounts(), events or Events()
        self.watchers: list[Watcher] = []
        self.hearers: list[Callable[[Message, float], None]] = []  # of telemetry; must not wait
        detector.accept_any_frame_shape()  # a camera may change its mode in the air
        self.started = time.monotonic()
        self.turns, self.patience = 0, profile.timing.hang_s  # for one turn of the loop
        self.is_paused = False
        self._shape: tuple[int, ...] = ()
        self._shedder = None
        if deadline_ms := profile.timing.deadline_ms:
            views_a_frame = 1 if profile.detector.over_time else len(detector.views)
            self._shedder = Shedder(deadline_ms / 1000, views_a_frame, self.events)
        if is_stills(profile.camera) and "confirm_frames" not in profile.tracking.model_fields_set:
            # Photographs may show an object only once.
            tracking = profile.tracking.model_copy(update={"confirm_frames": 1})
            profile = profile.model_copy(update={"tracking": tracking})
        self.profile, log = profile, profile.geo.telemetry
        telemetry = Telemetry(profile.camera, None if log else profile.mavlink.system_id)
        self.telemetry = telemetry
        self._log = LogPlayer(Path(log), profile.geo.telemetry_start_s, telemetry) if log else None
        telemetry.hearers.append(self._pass_on)
        poses = self._log or telemetry
        input_side = detector.bundle.manifest.input.long_side
        self._surveyor = Surveyor(
            profile, detector.labels, input_side, poses.pose_at, detector.laps
        )
        self.atlas = self._surveyor.atlas
        if (video := profile.video).stream:
            encoder = stack.enter_context(closing(Encoder(Stream(video))))
            names = self.atlas.kinds.names
            self.watch(Annotator(encoder.show, names, video.stream_width, video.stream_fps), stack)
        transport = stack.enter_context(closing(open_transport(profile.mavlink.url, wait_for_link)))
        self.onboard = Onboard(
            profile, transport, self.atlas, telemetry, time.monotonic, self.events
        )
        self.publisher = stack.enter_context(closing(Publisher(self.onboard)))

    def _pass_on(self, message: Message, when: float) -> None:
        if (local := self._log.to_local(when) if self._log else when) is not None:
            for hearer in self.hearers:
                hearer(message, local)

    def watch(self, annotator: Annotator, stack: ExitStack) -> None:
        stack.callback(annotator.close)
        self.watchers.append(lambda each: annotator.offer(each.capture.frame, each.sight.found))

    def fly(self, source: Source, stop: Stop) -> None:
        """Detect on the newest frame, over and over, until `stop` or the source's end."""
        try:
            while not stop.is_due():
                self.turns += 1
                try:
                    capture = source.newest(POLL_SECONDS)
                except EOFError:
                    return
                if capture is None or self.is_paused:
                    self.publisher.publish(None)
                else:
                    self._process(capture)
        except Exception as error:
            self.fail(f"failed, exiting. {error}")
            raise

    def fail(self, text: str) -> None:
        """Say why the flight loop ends. It is the last that the ground hears."""
        self.events.report("detector", text)

    def _process(self, capture: Capture) -> None:
        laps, hang = self.detector.laps, self.profile.timing.hang_s
        if (shape := capture.frame.shape[:2]) != self._shape:
            if self._shape:
                self.events.report("picture", f"now {shape[1]}x{shape[0]}", is_fault=False)
            self._shape, self.patience = shape, max(self.patience, hang * FIRST_FRAME_PATIENCE)
        laps.restart(capture.time)
        laps.mark("capture")
        began = time.monotonic()
        found = self.detector(capture.frame)
        detected = time.monotonic()
        sight = self._surveyor.observe(capture, found)
        self.publisher.publish(sight)
        laps.mark("publishing")
        outcome, done = Outcome(capture, found, sight, laps.seconds), time.monotonic()
        for watcher in self.watchers:
            watcher(outcome)
        self.counts.add(capture, len(found), detected - capture.time)
        self.patience = max(hang, SLOWEST_RATIO * (done - began))
        if self._shedder:
            before = self._shedder.views
            if (views := self._shedder.note(done - capture.time, detected - began, done)) != before:
                self.detector.shed(views)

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
