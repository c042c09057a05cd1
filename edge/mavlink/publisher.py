"""The thread that owns the drone's link. Detection hands it results and never waits for it."""

import random
import threading
import time
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from pymavlink.dialects.v20 import common as mavlink

from edge.detections import Detections
from edge.errors import UserError
from edge.inference.fit import Shape
from edge.mavlink import packets
from edge.mavlink.camera_protocol import answer
from edge.mavlink.link import Budget, Link, Message, heartbeat, is_autopilot
from edge.mavlink.transport import open_transport
from edge.profile import LinkSettings

TICK_SECONDS = 0.01
HAIL_SECONDS = 1.2  # an autopilot's heartbeat comes once a second
LIST_SECONDS = 0.5  # how long one frame's list may hold the link while newer frames wait
EMPTY_SECONDS = 0.5
LABEL_SECONDS = 5.0  # for each packet of names
SILENT_SECONDS = 2.0
MAX_REPLIES = 8
REPLY_SHARE = 0.5  # of the budget, so that a flood of commands cannot crowd out detections


class Result(NamedTuple):
    found: Detections
    shape: Shape
    number: int
    captured: float


class Publisher:
    def __init__(self, settings: LinkSettings, labels: Sequence[str]) -> None:
        if len(labels) > packets.MAX_CLASSES:
            raise UserError(
                f"The link carries {packets.MAX_CLASSES} classes, and this model has {len(labels)}."
            )
        # Until an autopilot is heard, take the id that nearly every vehicle has.
        self.link = Link(
            open_transport(settings.url),
            settings.system_id or 1,
            settings.component_id,
            Budget(settings.budget),
        )
        self._knows_vehicle = settings.system_id is not None
        self._speaks_first = settings.url.strip().lower().startswith(("udpout", "udpbcast"))
        self._run = random.randrange(256)
        self._labels = packets.label_packets(self._run, labels)
        self._newest: deque[Result] = deque(maxlen=1)
        self._sending: Result | None = None
        self._sent_records = 0
        self._essential: deque[Message] = deque()
        self._replies: deque[Message] = deque()
        self._reply_budget = Budget(settings.budget * REPLY_SHARE)
        self._listeners: dict[tuple[int, int], float] = {}
        self._started = time.monotonic()
        self._last = dict.fromkeys(("heartbeat", "labels", "list"), -float("inf"))
        self._published: float | None = None
        self._polled = self._started
        self._stopping = threading.Event()
        self._failure: BaseException | None = None
        self._thread = threading.Thread(target=self._serve, name="mavlink", daemon=True)
        self._thread.start()

    def publish(self, result: Result | None) -> None:
        """Offer a frame's result, or None to say that the camera gave nothing."""
        if self._failure:
            raise RuntimeError("The MAVLink thread has failed") from self._failure
        self._polled = time.monotonic()
        if result:
            self._published = self._polled
            self._newest.append(result)

    def close(self) -> None:
        self._stopping.set()
        self._thread.join(1.8)

    def _state(self, now: float) -> str:
        if self._published is None:
            return "starting"
        if now - self._published < SILENT_SECONDS:
            return "detecting"
        return "no frames" if self._polled > self._published else "stalled"

    def _serve(self) -> None:
        try:
            while not self._stopping.is_set():
                self._tick()
            # The last frame's list goes out, and then word that the silence is meant.
            deadline = time.monotonic() + 1.0
            while (self._newest or self._sending) and time.monotonic() < deadline:
                self._tick()
            while not self.link.send(packets.to_message(packets.State(self._run, "stopped"))):
                time.sleep(TICK_SECONDS)
        except BaseException as error:
            self._failure = error
        finally:
            self.link.close()

    def _tick(self) -> None:
        for message in self.link.receive(TICK_SECONDS):
            self._hear(message)
        now = time.monotonic()
        if not (
            self._knows_vehicle or now - self._started > HAIL_SECONDS or self._stopping.is_set()
        ):
            # One heartbeat opens a UDP link. The rest waits for the vehicle's id.
            if not self.link.sent_bytes and self._speaks_first:
                self.link.send(heartbeat(mavlink.MAV_TYPE_CAMERA))
            return
        if now - self._last["heartbeat"] >= 1:
            self._last["heartbeat"] = now
            state = packets.to_message(packets.State(self._run, self._state(now)))
            self._essential.extendleft([state, heartbeat(mavlink.MAV_TYPE_CAMERA)])
        if now - self._last["labels"] >= LABEL_SECONDS * len(self._labels):
            self._last["labels"] = now
            self._essential.extend(map(packets.to_message, self._labels))
        # Each kind waits for the one before it, or small packets would starve large ones.
        while self._essential:
            if not self.link.send(self._essential[0]):
                return
            self._essential.popleft()
        while self._replies and self._reply_budget.available() > 0:
            if not self.link.send(self._replies[0]):
                return
            self._reply_budget.spend(len(self._replies.popleft().get_msgbuf()))
        while self._send_boxes(now):
            pass

    def _hear(self, message: Message) -> None:
        now, link = time.monotonic(), self.link
        if is_autopilot(message):
            if not self._knows_vehicle:
                self._knows_vehicle = True
                if link.system != message.get_srcSystem():
                    link.system = message.get_srcSystem()
                    self._last = dict.fromkeys(self._last, -float("inf"))
        elif message.get_type() == "HEARTBEAT":
            # A listener that has just joined needs the class names.
            sender = message.get_srcSystem(), message.get_srcComponent()
            if now - self._listeners.get(
                sender, -float("inf")
            ) > LABEL_SECONDS and now - self._last["labels"] > len(self._labels):
                self._last["labels"] = -float("inf")
            self._listeners[sender] = now
        elif len(self._replies) < MAX_REPLIES:
            self._replies += answer(
                message, link.system, link.component, int((now - self._started) * 1000) & 0xFFFFFFFF
            )

    def _send_boxes(self, now: float) -> bool:
        """Send one packet, best boxes first. False if there is none, or no room for it."""
        since = now - self._last["list"]
        if self._newest and (
            self._sending is None or not self._sent_records or since > LIST_SECONDS
        ):
            self._sending, self._sent_records = self._newest.pop(), 0
        result = self._sending
        if result is None or (not len(result.found) and since < EMPTY_SECONDS):
            return False
        part = result.found[self._sent_records : self._sent_records + packets.RECORDS_PER_PACKET]
        fractions = Detections(
            part.xyxy / np.tile(result.shape[::-1], 2), part.scores, part.class_ids
        )
        packet = packets.Boxes(
            self._run, result.number, now - result.captured, len(result.found), fractions
        )
        if not self.link.send(packets.to_message(packet)):
            return False
        if not self._sent_records:
            self._last["list"] = now
        self._sent_records += len(part)
        if self._sent_records >= len(result.found):
            self._sending = None
        return True
