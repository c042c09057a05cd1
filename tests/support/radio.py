"""A drone and a ground station on two ptys, joined by a radio, in simulated time."""

import os
import select
import tty
from contextlib import ExitStack, closing

import numpy as np
from pymavlink.dialects.v20 import common as mavlink

from edge.detections import Detections
from edge.events import Events
from edge.geo.locate import Fixes, Locator
from edge.ground.receiver import Receiver
from edge.ground.situation import Situation
from edge.mavlink.onboard import Onboard
from edge.mavlink.telemetry import Telemetry
from edge.mavlink.transport import open_transport
from edge.profile import CameraSettings, Profile
from edge.survey import Sight
from edge.tracking.atlas import Atlas
from edge.tracking.kinds import Kinds
from edge.tracking.tracker import Tracks
from tests.support import world
from trainer.data.visdrone import LABELS

PERSON, CAR = 0, 2  # kinds
AIR_RATE = 1500  # bytes a second of a 57600-baud SiK radio with error correction
STEP = 0.02
FRAME_STEPS = 5


class Port:
    """A real serial transport on one side of a pty, and its far side."""

    def __init__(self, stack):
        self.far, near = os.openpty()
        tty.setraw(near)
        for each in self.far, near:
            stack.callback(os.close, each)
        self.transport = stack.enter_context(closing(open_transport(f"{os.ttyname(near)},57600")))
        self._parser = mavlink.MAVLink(None)

    def take(self):
        data = b""
        while select.select([self.far], [], [], 0)[0]:
            data += os.read(self.far, 4096)
        return self._parser.parse_buffer(data) or []


class Rig(ExitStack):
    """The autopilot between them answers TIMESYNC, and streams telemetry while `flying`."""

    def __init__(self, seed=0, loss=0.0, labels=LABELS, ground_key=None, **sections):
        super().__init__()
        self.now, self.loss, self.random = 100.0, loss, np.random.default_rng(seed)
        self.profile = Profile(**{"camera": CameraSettings(hfov=world.HFOV)} | sections)
        self.air, self.ground = Port(self), Port(self)
        self.flying, self.has_frames, self.black, self.height = True, True, False, 60.0
        self.left_drone, self.left_ground = [], []  # (time, message)
        self.boxes, self._queue, self._steps, self._tracks = {}, [], 0, 0
        self._free_at, self._key = 0.0, ground_key
        self.restart_drone(labels)
        self.restart_ground()

    def restart_drone(self, labels=LABELS):
        self.atlas, self.telemetry = Atlas(Kinds(labels), 0), Telemetry(self.profile.camera)
        self.events = Events()
        self.onboard = Onboard(
            self.profile, self.air.transport, self.atlas, self.telemetry, self.clock, self.events
        )

    def restart_ground(self, receive_only=False):
        self.situation = Situation(self.clock)
        self.receiver = Receiver(self.ground.transport, self.situation, self._key, receive_only)

    def clock(self):
        return self.now

    def find(self, kinds, metres=None):
        """Put objects in the atlas. Returns their true places, in metres."""
        count, ones = len(kinds), np.ones(len(kinds))
        metres = self.random.uniform(100, 900, (count, 2)) if metres is None else np.array(metres)
        ids, self._tracks = self._tracks + 1 + np.arange(count), self._tracks + count
        boxes = np.tile([10.0, 10, 30, 30], (count, 1))
        tracks = Tracks(ids, boxes, np.array(kinds), ones * 0.8, ones, ones * self.now)
        fixes = Fixes(
            np.array([world.to_place(each) for each in metres]), ones * 400, ones * 5, ones
        )
        self.atlas.update(tracks, fixes, 2, self.now, world.SHAPE)
        return metres

    def tell(self, message, system=1, component=1):
        os.write(self.air.far, message.pack(mavlink.MAVLink(None, system, component)))

    def sent(self, kind, since=0):
        return [each for time, each in self.left_drone if each.get_type() == kind and time >= since]

    def busiest_second(self):
        times, sizes = np.array([(t, len(each.get_msgbuf())) for t, each in self.left_drone]).T
        return max(sizes[(times >= start) & (times <= start + 1)].sum() for start in times)

    def run(self, seconds):
        for _ in range(round(seconds / STEP)):
            self.now, self._steps = self.now + STEP, self._steps + 1
            if self._steps % FRAME_STEPS == 1:
                self._autopilot()
                self._frame()
            self.onboard.tick(0)
            self._relay()
            self.receiver.poll(0)

    def _autopilot(self):
        if self.flying:
            position = np.array([0, 0, -self.height])
            for message in [world.autopilot_heartbeat(), *world.pose_messages(self.now, position)]:
                self.tell(message)
            # Two more attitudes, to reach the rate that is asked for.
            for _ in range(2):
                self.tell(message)

    def _frame(self):
        pose, sight = self.telemetry.pose_at(self.now - 0.1), None
        if self.has_frames:
            locator = Locator(self.profile.camera, self.profile.geo)
            view = locator.view(pose, world.SHAPE)
            ids, boxes = (
                np.array(list(self.boxes), int),
                np.reshape([*self.boxes.values()], (-1, 4)),
            )
            self.atlas.objects["last"][ids] = self.now
            found = Detections(boxes, ids * 0.0, ids * 0)
            sight = Sight(self.now, world.SHAPE, ids, found, view, self.black, 0.12)
        self.onboard.health.note(sight, self.now)

    def _relay(self):
        for message in self.air.take():
            self.left_drone.append((self.now, message))
            if message.get_type() == "TIMESYNC":
                self.tell(
                    mavlink.MAVLink_timesync_message(world.boot_ms(self.now) * 10**6, message.ts1)
                )
            frame = bytes(message.get_msgbuf())
            self._free_at = max(self._free_at, self.now) + len(frame) / AIR_RATE
            if self.random.random() >= self.loss:
                self._queue.append((self._free_at, frame))
        while self._queue and self._queue[0][0] <= self.now:
            os.write(self.ground.far, self._queue.pop(0)[1])
        for message in self.ground.take():
            self.left_ground.append((self.now, message))
            if self.random.random() >= self.loss:
                os.write(self.air.far, message.get_msgbuf())


def delivered_in_time(seed, seconds=15):
    """Of 100 objects found at once, 20 of them people: how many arrive, and the busiest second."""
    with Rig(seed, loss=0.2) as rig:
        rig.run(4)
        rig.find([PERSON] * 20 + [CAR] * 80)
        rig.run(seconds)
        return len(rig.situation.finds), rig.busiest_second()


def records_a_second(seconds=30):
    """With every object new, and with all other traffic running from the very start."""
    with Rig() as rig:
        rig.run(1.2)
        rig.find([PERSON] * 200 + [CAR] * 800)
        rig.run(seconds)
        return len(rig.situation.finds) / seconds
