"""Flying each variant in alternating turns, so that a drifting machine treats all alike."""

import platform
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing

import psutil

from edge.bench.memory import memory_mib
from edge.bench.neighbour import refuse_if_armed
from edge.bench.record import Measurement, Trial
from edge.bench.rig import Rig
from edge.bench.variants import Variant
from edge.board import BoardMonitor
from edge.camera.devices import without_password
from edge.camera.open import open_source
from edge.camera.source import Capture, Source
from edge.console import with_progress
from edge.detector import Detector
from edge.errors import UserError
from edge.inference.fit import PLAIN
from edge.profile import Profile
from edge.sim.drone import SimulatedDrone
from edge.sim.scene import make_scene
from edge.stopping import Stop

SIMULATOR = "sim"
TURN_SECONDS, MIN_TURN_FRAMES = 1.0, 8
WARM_UP_SECONDS = 8.0  # at most, for the link to settle and give a pose
LAST_PACKETS_SECONDS = 0.2
LAYER_RUNS = 50


class Endless:
    """Plays a recording again at its end."""

    def __init__(self, open_it: Callable[[], Source]) -> None:
        self._open, self._source = open_it, open_it()

    def newest(self, timeout: float) -> Capture | None:
        try:
            return self._source.newest(timeout)
        except EOFError:
            self._source.close()
            self._source = self._open()
            return None

    def first(self) -> Capture:
        while (capture := self.newest(1.0)) is None:
            pass
        return capture

    def close(self) -> None:
        self._source.close()


class Turn(Stop):
    """Lasts `seconds`, and for enough frames even if each is slow."""

    def __init__(self, rig: Rig, seconds: float) -> None:
        super().__init__(seconds)
        self._counts = rig.flight.counts
        self._enough = self._counts.frames + MIN_TURN_FRAMES
        self._lost = Stop(seconds + 30)

    def is_due(self) -> bool:
        return super().is_due() and (self._counts.frames >= self._enough or self._lost.is_due())


def measure(
    profile: Profile, variants: Sequence[Variant], seconds: float, layers: bool, launched: float
) -> Measurement:
    """`seconds` is for each variant, and `launched` is when this process began."""
    importing, camera = time.monotonic() - launched, profile.camera
    drone = SimulatedDrone(make_scene(0))
    with ExitStack() as stack:
        source = Endless(
            (lambda: drone.camera((camera.width, camera.height), camera.fps, instant=True))
            if camera.source == SIMULATOR
            else (lambda: open_source(camera))
        )
        stack.callback(source.close)
        frame, rigs = source.first().frame.copy(), []
        for variant in variants:
            began = time.monotonic()
            detector = stack.enter_context(variant.open())
            detector(frame)
            start_up = importing + time.monotonic() - began
            trial = _new_trial(variant.name, detector, start_up, frame.shape[:2])
            rigs.append(Rig(trial, profile, detector, drone, stack))
        _warm_up(rigs, source)
        board = stack.enter_context(closing(BoardMonitor()))
        rounds = max(round(seconds / TURN_SECONDS), 1)
        for rig in with_progress(rigs * rounds, "Measuring"):
            refuse_if_armed()
            first_reading = len(board.readings)
            rig.fly(source, Turn(rig, seconds / rounds), timed=True)
            rig.trial.readings += board.readings[first_reading:]
        time.sleep(LAST_PACKETS_SECONDS)
        measurement = Measurement(
            machine=f"{platform.node()}, {platform.machine()}, {psutil.cpu_count()} cores",
            source=without_password(camera.source),
            trials=[rig.trial for rig in rigs],
            memory_mib=memory_mib(psutil.Process()),
            power_mode=board.mode,
            throttled=sorted(board.throttled),
            overcurrents=board.overcurrents,
        )
        for rig in rigs:
            if not rig.trial.frames:
                raise UserError("The source stopped giving frames. Check it with `skyspot doctor`.")
            rig.match_reports()
            if layers:
                rig.trial.layers = rig.detector.backend.layer_seconds(frame, PLAIN, LAYER_RUNS)
    return measurement


def _new_trial(name: str, detector: Detector, start_up: float, frame: tuple[int, int]) -> Trial:
    shape = detector.bundle.manifest.input.shape_for(frame)
    return Trial(
        name=name, engine=str(detector), start_up_s=start_up, frame=frame[::-1], input=shape[::-1]
    )


def _warm_up(rigs: Sequence[Rig], source: Source) -> None:
    patience = Stop(WARM_UP_SECONDS)
    for rig in rigs:
        rig.fly(source, Turn(rig, 0), timed=False)
        while (not rig.last or rig.last.sight.lack) and not patience.is_due():
            rig.fly(source, Stop(0.2), timed=False)
