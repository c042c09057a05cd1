"""Turning the link's packets into reports."""

import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from pymavlink.dialects.v20 import common as mavlink

from edge.mavlink import packets
from edge.mavlink.link import Budget, Link, heartbeat
from edge.mavlink.transport import Transport
from edge.stopping import Stop

# Not 255, and no ground-station type: this listener must not stand in for the pilot's link.
SYSTEM, COMPONENT = 200, mavlink.MAV_COMP_ID_USER1
SILENT_SECONDS = 4.0
MAX_UNNAMED = 20_000


@dataclass(frozen=True)
class Report:
    """One detection. `box` is xyxy in fractions of the frame; None stands for unknown."""

    time: float
    track: int | None
    label: str
    score: float
    lat: float | None
    lon: float | None
    error_m: float | None
    system: int
    frame: int
    box: tuple[float, ...]


class Sink(Protocol):
    def write(self, reports: Sequence[Report]) -> None: ...


@dataclass
class Drone:
    """What is known of one run of one sender."""

    system: int
    run: int
    heard: float = 0.0
    state: str = "starting"
    in_view: int | None = None
    names: dict[int, str] = field(default_factory=dict)
    unnamed: deque[tuple[float, packets.Boxes]] = field(default_factory=deque)

    def status(self) -> str:
        silence = time.monotonic() - self.heard
        if self.state != "stopped" and silence > SILENT_SECONDS:
            return f"link lost or detector dead: nothing heard for {silence:.0f} s"
        if self.state == "detecting" and self.in_view is not None:
            return f"detecting, {self.in_view or 'nothing'} in view"
        return self.state

    def named_reports(self, give_up: bool = False) -> Iterator[Report]:
        """Boxes wait for their class names, which may come after them."""
        while self.unnamed:
            captured, packet = self.unnamed[0]
            found = packet.found
            class_ids = found.class_ids.tolist()
            if not (
                give_up or len(self.unnamed) > MAX_UNNAMED or self.names.keys() >= set(class_ids)
            ):
                return
            self.unnamed.popleft()
            for class_id, score, box in zip(
                class_ids, found.scores.round(3).tolist(), found.xyxy.round(4).tolist(), strict=True
            ):
                label = self.names.get(class_id, f"class {class_id}")
                yield Report(
                    captured,
                    None,
                    label,
                    score,
                    None,
                    None,
                    None,
                    self.system,
                    packet.frame,
                    tuple(box),
                )


class Receiver:
    def __init__(self, transport: Transport, file: Sink | None = None) -> None:
        self._link = Link(transport, SYSTEM, COMPONENT, Budget(100))
        self._file = file
        self.drones: dict[tuple[int, int], Drone] = {}
        self.counts: Counter[str] = Counter()
        self.latest: dict[str, Report] = {}

    def listen(self, stop: Stop) -> None:
        beat = -float("inf")
        try:
            while not stop.is_due():
                # Autopilots forward only to links that they have heard something on.
                if time.monotonic() - beat >= 1:
                    beat = time.monotonic()
                    self._link.send(heartbeat(mavlink.MAV_TYPE_GENERIC))
                self._poll(0.05)
            for _ in range(1000):  # what has arrived already
                if not self._poll(0):
                    break
        finally:
            for drone in self.drones.values():
                self._deliver(drone, give_up=True)

    def _poll(self, timeout: float) -> bool:
        messages = self._link.receive(timeout)
        for message in messages:
            if packet := packets.from_message(message):
                self._take((message.get_srcSystem(), message.get_srcComponent()), packet)
        return bool(messages)

    def _take(self, sender: tuple[int, int], packet: packets.Packet) -> None:
        drone = self.drones.get(sender)
        if drone is None or drone.run != packet.run:  # a restart may have brought another model
            if drone:
                self._deliver(drone, give_up=True)
            drone = self.drones[sender] = Drone(sender[0], packet.run)
        drone.heard = time.monotonic()
        if isinstance(packet, packets.State):
            drone.state = packet.state
        elif isinstance(packet, packets.Labels):
            drone.names |= dict(enumerate(packet.names, packet.first))
        else:
            drone.state, drone.in_view = "detecting", packet.total
            drone.unnamed.append((round(time.time() - packet.age, 3), packet))
        self._deliver(drone)

    def _deliver(self, drone: Drone, give_up: bool = False) -> None:
        if reports := list(drone.named_reports(give_up)):
            if self._file:
                self._file.write(reports)
            self.counts.update(report.label for report in reports)
            self.latest |= {report.label: report for report in reversed(reports)}
