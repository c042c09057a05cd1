"""A real Flight with its recorder, fed frame by frame from a script."""

import threading
import time
from contextlib import ExitStack, closing, contextmanager
from functools import cache

import numpy as np
from pymavlink.dialects.v20 import common as mavlink

from edge.camera.source import Capture
from edge.detections import Detections
from edge.detector import Detector
from edge.flight import Flight
from edge.mavlink.transport import Udp
from edge.profile import Profile
from edge.recording.recorder import record
from edge.sim.scene import looking_down
from edge.stopping import Stop
from tests.support import world
from tests.support.data import scene
from tests.support.parts import wait_until

GPS_START = 1_900_000_000.0  # 2030-03-17 17:46:40 UTC, far from any board's clock
SIZE, PIXELS_PER_METRE, HEIGHT = (416, 240), 13, 24.6
STEP_METRES = 0.4


@cache
def survey_frame(index, size=SIZE):
    """Flying east over a spot that has traffic."""
    centres = scene().outlines.mean(axis=1)
    inner = centres[((centres > 30) & (centres < scene().extent - 30)).all(axis=1)]
    busiest = (np.linalg.norm(inner[:, None] - centres, axis=2) < 9).sum(axis=1).argmax()
    position = inner[busiest] + (index * STEP_METRES - 6, 0)
    return scene().photograph(looking_down(position, 0, PIXELS_PER_METRE, size), *size)


class Crowd(Detector):
    """Sees `count` boxes on a grid in any frame, so that no test depends on a model's boxes."""

    def __init__(self, model, count):
        super().__init__(model)
        self.count_seen, self._random = count, np.random.default_rng(0)
        self.first_class = 0  # changing it turns each person into a car, and so into a new object

    def __call__(self, frame):
        count, random = self.count_seen, self._random
        side = int(np.ceil(np.sqrt(max(count, 1))))
        cell = np.array(frame.shape[1::-1]) / side
        centres = (np.column_stack(np.divmod(np.arange(count), side)) + 0.5) * cell
        boxes = np.hstack([centres - 3, centres + 3]) + random.normal(0, 0.2, (count, 4))
        scores = np.sort(random.uniform(0.4, 0.9, count))[::-1]
        class_ids = (np.arange(count, dtype=np.int32) + self.first_class) % 2 * 3
        return Detections(boxes.astype(np.float32), scores.astype(np.float32), class_ids)


class Sortie:
    """Its clock runs `period` a frame, faster than the real one, so that no test waits for it."""

    def __init__(self, flight, recorder, period):
        self.flight, self.recorder, self.period = flight, recorder, period
        self.began, self.count = time.monotonic(), 0
        self.has_fix, self.events = True, []
        self._pending = []
        flight.events.listen(self.events.append)
        self.hear(world.autopilot_heartbeat())

    @property
    def now(self):
        return self.began + self.count * self.period

    def hear(self, message, **sender):
        self.flight.telemetry.hear(world.sent(message, **sender), self.now)

    def fly(self, count, picture=survey_frame):
        for _ in range(count):
            position = np.array([0, self.count * STEP_METRES, -HEIGHT])
            for message in world.pose_messages(self.now, position, fix=3 * self.has_fix):
                self.hear(message)
            # Before its fix, an autopilot may hold any time at all.
            unix = GPS_START + self.now - self.began if self.has_fix else 1.6e9
            self.hear(mavlink.MAVLink_system_time_message(round(unix * 1e6), 0))
            self._pending.append(Capture(picture(self.count), self.count, self.now))
            self.flight.fly(self, Stop())
            self.count += 1

    def settle(self):
        """Until the recorder would take the next frame, however loaded the machine."""
        recorder = self.recorder
        wait_until(lambda: recorder._darkroom._free and recorder._backlog.size < 500_000)

    def newest(self, _):
        if not self._pending:
            raise EOFError
        return self._pending.pop()

    def said(self, words):
        return [each for each in self.events if words in each.text]


@contextmanager
def sortie(detector, folder, /, period=0.1, record_settings=None, wait=True, **sections):
    with closing(Udp("127.0.0.1", 0, listen=True)) as ground, ExitStack() as stack:
        values = {
            "camera": {"hfov": world.HFOV},
            "mavlink": {"url": f"udpout:127.0.0.1:{ground.port}"},
            "record": {"folder": str(folder), "keep_free_mb": 0} | (record_settings or {}),
        }
        for name, section in sections.items():
            values[name] = values.get(name, {}) | section
        flight = Flight(Profile.model_validate(values), detector, stack)
        stack.callback(flight.publisher.wind_down, 0)
        yield Sortie(flight, record(flight, flight.profile, detector, stack), period)
    if wait:  # closing gives up on a slow disk, which a loaded machine can seem to have
        wait_until(lambda: "recorder" not in [each.name for each in threading.enumerate()])


def only_log(folder):
    (path,) = folder.glob("*.mcap")
    return path
