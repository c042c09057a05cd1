"""All that the ground has heard. The link's thread writes it, and the views read it."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from edge.ground.download import Download
from edge.ground.report import Report, printable
from edge.mavlink import packets
from edge.mavlink.records import Record

SILENT_SECONDS = 4.0
QUALITY_SECONDS = 20
FAULT_SECONDS, RECOVERY_SECONDS = 45.0, 15.0  # after it was last heard; faults are repeated
MAX_NOTICES = 16
TRACKS_PER_RUN = 100_000  # a later run's ids start above all of an earlier one's
MAX_RUNS, MAX_FINDS, MAX_TRAIL = 1000, 300_000, 100_000
VERDICTS = (None, "confirmed", "dismissed")


@dataclass
class Drone:
    """One run of one detector."""

    run: int
    number: int
    sender: tuple[int, int]
    since: float
    heard: float = 0.0
    status: packets.Status = field(default_factory=lambda: packets.Status("starting"))
    statuses: deque[float] = field(default_factory=lambda: deque(maxlen=QUALITY_SECONDS))
    names: dict[int, str] = field(default_factory=dict)
    kinds: set[int] = field(default_factory=set)
    total: int = 0
    received: int = 0
    notices: dict[str, tuple[float, packets.Notice]] = field(default_factory=dict)  # by part

    def is_lost(self, now: float) -> bool:
        return self.status.state != "stopped" and now - self.heard > SILENT_SECONDS

    def describe(self, now: float) -> str:
        if self.is_lost(now):
            return f"link lost or detector dead: nothing heard for {now - self.heard:.0f} s"
        if self.status.state == "detecting":
            return f"detecting, {self.status.in_view or 'nothing'} in view"
        blind = self.status.state not in ("starting", "stopped")
        return "blind: " * blind + self.status.state

    def warning(self, now: float) -> str:
        status = self.status
        if self.is_lost(now) or status.state != "detecting":
            return ""
        if status.lack:
            return f"No positions: {status.lack!s}"
        return "Too high to see a person" * status.too_high

    def news(self) -> list[tuple[str, bool]]:
        """Each fault that stands and each late recovery, and whether it is a fault."""
        if self.status.state == "stopped":
            return []
        # Counted to when the drone was last heard, so that its last words stay.
        return [
            (printable(f"{notice.part}: {notice.text}"), notice.is_fault)
            for when, notice in self.notices.values()
            if self.heard - when < (FAULT_SECONDS if notice.is_fault else RECOVERY_SECONDS)
        ]

    def quality(self, now: float) -> float:
        """The share of the last seconds' status packets that arrived."""
        expected = min(max(int(now - self.since), 1), QUALITY_SECONDS)
        return min(sum(now - each < expected + 1 for each in self.statuses) / expected, 1)


@dataclass
class Find:
    drone: Drone
    record: Record
    first: float
    last: float
    revision: int = 0
    verdict: str | None = None
    download: Download | None = None

    @property
    def track(self) -> int:
        return self.drone.number * TRACKS_PER_RUN + self.record.object_id

    @property
    def label(self) -> str:
        return self.drone.names.get(self.record.kind, f"class {self.record.kind}")

    def report(self) -> Report:
        record, drone = self.record, self.drone
        latitude, longitude = record.place or (None, None)
        return Report(
            round(max(self.first, self.last), 1),
            self.track,
            self.label,
            record.score,
            latitude,
            longitude,
            record.error,
            round(self.first, 1),
            None if record.source is None else record.source.name.lower(),
            record.moving,
            self.verdict,
            drone.sender[0],
            f"{drone.run:06x}",
        )


class Situation:
    """Hold `lock` around any use."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.clock, self.lock = clock, threading.RLock()
        self._to_unix = time.time() - clock()
        self.drones: dict[int, Drone] = {}
        self.finds: dict[int, Find] = {}  # by track, the latest change last
        self.downloads: dict[int, Find] = {}
        self.trail: deque[tuple[int, dict[str, Any]]] = deque(maxlen=MAX_TRAIL)
        self.revision = 0
        self.last_traffic: float | None = None

    def unix_now(self) -> float:
        # A laptop's monotonic clock stands still while it sleeps.
        if self.clock is time.monotonic:
            return time.time()
        return self.clock() + self._to_unix

    def take(self, sender: tuple[int, int], run: int, packet: packets.Packet) -> None:
        now = self.clock()
        if isinstance(packet, packets.Request):  # another ground station's
            return
        if run not in self.drones:
            if len(self.drones) >= MAX_RUNS:
                return
            self.drones[run] = Drone(run, len(self.drones), sender, now)
        drone = self.drones[run]
        drone.sender, drone.heard = sender, now
        if isinstance(packet, packets.Status):
            self._take_status(drone, packet, now)
        elif isinstance(packet, packets.Labels):
            self._take_names(drone, dict(enumerate(map(printable, packet.names), packet.first)))
        elif isinstance(packet, packets.Notice):
            if packet.part in drone.notices or len(drone.notices) < MAX_NOTICES:
                drone.notices[packet.part] = now, packet
        elif isinstance(packet, packets.Objects):
            drone.total = max(drone.total, packet.total)
            for record in packet.records:
                self._take_record(drone, record)
        else:
            find = self.finds.get(drone.number * TRACKS_PER_RUN + packet.object_id)
            if find and find.download and find.download.take(packet, now):
                self.touch(find)

    def _take_status(self, drone: Drone, status: packets.Status, now: float) -> None:
        joined = bool(drone.status.place) and now - drone.statuses[-1] < SILENT_SECONDS
        unmoved = (status.place, status.footprint) == (drone.status.place, drone.status.footprint)
        drone.status, drone.total = status, max(drone.total, status.total)
        drone.statuses.append(now)
        if status.place and not unmoved:
            self.revision += 1
            step = {"run": drone.run, "place": status.place, "joined": joined}
            self.trail.append((self.revision, step | {"footprint": status.footprint}))

    def _take_names(self, drone: Drone, names: dict[int, str]) -> None:
        if fresh := {kind for kind, name in names.items() if drone.names.get(kind) != name}:
            drone.names |= names
            for find in list(self.finds.values()):
                if find.drone is drone and find.record.kind in fresh:
                    self.touch(find)

    def _take_record(self, drone: Drone, record: Record) -> None:
        now = self.unix_now()
        heard = Find(drone, record, now - record.since, now - record.age)
        drone.kinds.add(record.kind)
        if find := self.finds.get(heard.track):
            # An age is sent to within 3%, so an old one must not pass for a new sighting.
            seen_again = heard.last > find.last + 0.5 + 0.05 * record.age
            if seen_again or record != find.record._replace(since=record.since, age=record.age):
                find.record, find.last = record, heard.last if seen_again else find.last
                self.touch(find)
        elif len(self.finds) < MAX_FINDS:
            drone.received += 1
            self.touch(heard)

    def touch(self, find: Find) -> None:
        self.revision = find.revision = self.revision + 1
        self.finds.pop(find.track, None)
        self.finds[find.track] = find

    def changed_since(self, revision: int) -> list[Find]:
        newest_first = reversed(self.finds.values())
        return list(takewhile(lambda find: find.revision > revision, newest_first))[::-1]

    def reports(self) -> list[Report]:
        return [self.finds[track].report() for track in sorted(self.finds)]

    def current_drones(self) -> Iterable[Drone]:
        """Without the runs that a restart has replaced."""
        latest: dict[int, Drone] = {}
        for drone in sorted(self.drones.values(), key=lambda each: each.heard):
            latest[drone.sender[0]] = drone
        return [latest[system] for system in sorted(latest)]

    def waiting_for(self) -> str:
        """Why no detector is shown, as far as the link tells."""
        if self.last_traffic is None:
            return "Nothing has been heard. Check the address and the radio."
        return (
            "MAVLink is heard, but no Skyspot detector. Check that it runs, that the autopilot "
            "forwards its port, and the signing key."
        )

    def judge(self, find: Find, verdict: str | None) -> None:
        find.verdict = verdict
        self.touch(find)

    def ask_for_thumbnail(self, find: Find) -> None:
        if find.track not in self.downloads:
            find.download, self.downloads[find.track] = Download(), find
            self.touch(find)
