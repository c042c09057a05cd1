"""A real flight loop on a loopback link, with a simulated autopilot at the far end.

A bench run thus sends nothing to the vehicle, and has positions to work out while on the ground.
"""

import time
from contextlib import ExitStack, closing

from edge.bench.record import FrameTimes, Trial
from edge.camera.source import Source
from edge.detector import Detector
from edge.flight import Flight, Outcome
from edge.mavlink import packets
from edge.mavlink.framing import Codec
from edge.mavlink.transport import Transport, Udp
from edge.profile import GeoSettings, LinkSettings, Profile
from edge.sim.autopilot import SimulatedAutopilot
from edge.sim.drone import HFOV, SimulatedDrone
from edge.stopping import Stop, beside

LOOPBACK = "127.0.0.1"
BUDGET = 20_000  # an IP link's, since the wait for a radio is no measure of the computer
SETTLING_FRAMES = 2  # of each turn, while the caches hold another variant's weights


class Tap(Transport):
    """In the radio's place, it notes when each frame of bytes came."""

    def __init__(self) -> None:
        self.heard: list[tuple[float, bytes]] = []

    def read(self, timeout: float) -> bytes:
        return b""

    def write(self, frame: bytes) -> bool:
        self.heard.append((time.monotonic(), frame))
        return True

    def close(self) -> None:
        pass

    def first_reports(self) -> dict[tuple[int, int], float]:
        """When each object, by run and id, was first reported."""
        codec, times = Codec(), dict[tuple[int, int], float]()
        for when, frame in self.heard:
            for run, packet in filter(None, map(packets.from_message, codec.decode(frame))):
                for record in packet.records if isinstance(packet, packets.Objects) else ():
                    times.setdefault((run, record.object_id), when)
        return times


class Rig:
    def __init__(
        self,
        trial: Trial,
        profile: Profile,
        detector: Detector,
        drone: SimulatedDrone,
        stack: ExitStack,
    ) -> None:
        self.trial, self.detector, self._tap = trial, detector, Tap()
        far_end = stack.enter_context(closing(Udp(LOOPBACK, 0, listen=True)))
        # The tap never speaks, and each needless wake would take a core from the loop being timed.
        autopilot = SimulatedAutopilot(drone, far_end, self._tap, radio_poll_seconds=0.1)
        stack.enter_context(beside(autopilot.serve))
        camera = {"hfov": HFOV, "calibration": "", "mount": "fixed", "pitch_deg": -90}
        changes = {
            "camera": profile.camera.model_copy(update=camera | {"roll_deg": 0}),
            "geo": GeoSettings(),
            "mavlink": LinkSettings(url=f"udpout:{LOOPBACK}:{far_end.port}", budget=BUDGET),
            "timing": profile.timing.model_copy(update={"deadline_ms": None}),
            "video": profile.video.model_copy(update={"stream": ""}),
        }
        self.flight = Flight(profile.model_copy(update=changes), detector, stack)
        self.flight.watchers.append(self._note)
        stack.callback(self.flight.publisher.wind_down)
        self.last: Outcome | None = None
        self._seen, self._newest_id = 0, 0
        self._timed = False
        self._link_cpu: float | None = None
        self._news: list[tuple[FrameTimes, int, range]] = []

    def fly(self, source: Source, stop: Stop, timed: bool) -> None:
        self._seen, self._timed = 0, timed
        self.flight.fly(source, stop)

    def _note(self, outcome: Outcome) -> None:
        now, atlas, trial = time.monotonic(), self.flight.atlas, self.trial
        last, self.last, self._seen = self.last, outcome, self._seen + 1
        new_ids, self._newest_id = range(self._newest_id + 1, atlas.count + 1), atlas.count
        link_cpu_before, self._link_cpu = self._link_cpu, self.flight.publisher.cpu_seconds()
        if not (self._timed and last and self._seen > SETTLING_FRAMES):
            return
        times = FrameTimes(
            captured=outcome.capture.time,
            stages=outcome.seconds,
            handed_over=now,
            objects=len(outcome.found),
        )
        trial.frames.append(times)
        trial.seconds += outcome.capture.time - last.capture.time
        trial.dropped += max(outcome.capture.number - last.capture.number - 1, 0)
        if link_cpu_before is not None and self._link_cpu is not None:
            trial.link_cpu_s = (trial.link_cpu_s or 0) + self._link_cpu - link_cpu_before
        if new_ids:
            self._news.append((times, atlas.run, new_ids))

    def match_reports(self) -> None:
        reported = self._tap.first_reports()
        for times, run, ids in self._news:
            times.sent = min(
                filter(None, (reported.get((run, each)) for each in ids)), default=None
            )
