"""The ground's end of the link."""

import math
from collections.abc import Callable

from pymavlink.dialects.v20 import common as mavlink

from edge.ground.situation import Situation
from edge.mavlink import packets
from edge.mavlink.link import RECEIVER, Budget, Link, heartbeat, sender_of
from edge.mavlink.transport import Transport
from edge.stopping import Stop

SYSTEM, COMPONENT = RECEIVER
UPLINK_BUDGET = 150


class Receiver:
    def __init__(
        self,
        transport: Transport,
        situation: Situation,
        key: bytes | None = None,
        receive_only: bool = False,
    ) -> None:
        self._link = Link(transport, SYSTEM, COMPONENT, Budget(UPLINK_BUDGET, situation.clock), key)
        self._situation, self._receive_only = situation, receive_only
        self._beat = -math.inf

    def listen(self, stop: Stop, after_each: Callable[[], None] = lambda: None) -> None:
        while not stop.is_due():
            self.poll(0.05)
            after_each()
        for _ in range(1000):  # what has arrived already
            if not self.poll(0):
                break

    def poll(self, timeout: float) -> bool:
        situation, messages = self._situation, self._link.receive(timeout)
        with situation.lock:
            for message in messages:
                situation.last_traffic = situation.clock()
                if heard := packets.from_message(message):
                    situation.take(sender_of(message), *heard)
            if not self._receive_only:
                self._speak(situation.clock())
        return bool(messages)

    def _speak(self, now: float) -> None:
        situation, send = self._situation, self._link.send
        # Autopilots forward only to links that they have heard something on.
        if now - self._beat >= 1:
            self._beat = now
            send(heartbeat(mavlink.MAV_TYPE_GENERIC))
            for drone in situation.current_drones():
                if not drone.kinds <= drone.names.keys() and not drone.is_lost(now):
                    send(packets.to_message(drone.run, packets.Request(0), drone.sender))
        # One thumbnail at a time, the one asked for last: that is where the operator looks.
        if situation.downloads:
            find = next(reversed(situation.downloads.values()))
            assert find.download
            if wanted := find.download.wanted(now):
                request = packets.Request(find.record.object_id, wanted)
                send(packets.to_message(find.drone.run, request, find.drone.sender))
            if find.download.state != "waiting":
                situation.touch(situation.downloads.pop(find.track))
