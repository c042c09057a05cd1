"""A long flight with every fault done to it, to see whether memory, threads or handles grow.

Run: python -m benchmarks.soak [--frames 100000]. It needs the parts that `make test` sets up.
"""

import argparse
import itertools
import socket
import sys
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import cv2

from edge.bundle import load_bundle
from edge.console import print_table
from edge.manifest import InputConvention
from edge.stopping import beside
from tests.support.data import view_of_traffic
from tests.support.parts import wait_until
from tests.support.service import Service
from tests.support.vehicle import SerialCable, Vehicle

ROUNDS, WARMING_ROUNDS = 10, 2
CAMERA_FAULT_ROUNDS = 6  # after these one camera process stays, so that its own growth would show
SIZES = (128, 64), (128, 96)
CAMERA_RATE = 300
FLAT_SHARE = 0.02
PROFILE = """
camera: {hfov: 25}
timing: {deadline_ms: 60, hang_s: 5}
record: {folder: flights, frames: jpeg, frame_rate: 10}
detector: {model: small.skyspot}
"""


class Sample(NamedTuple):
    frames: int
    objects: int
    memory_mib: float
    threads: int
    handles: int
    processes: int


class Camera:
    """MJPEG over TCP, panning to and fro over a rendered road."""

    def __init__(self):
        self.state, self.size = "on", SIZES[0]
        self._server = socket.create_server(("127.0.0.1", 0))
        self._server.settimeout(0.05)
        port = self._server.getsockname()[1]
        self.source = f"tcpclientsrc host=127.0.0.1 port={port} ! jpegdec"
        road, lefts = view_of_traffic(0, (256, 96), 8)[0], [*range(128), *range(128, 0, -1)]
        self._clips = {
            (w, h): [cv2.imencode(".jpg", road[:h, x : x + w])[1].tobytes() for x in lefts]
            for w, h in SIZES
        }

    def serve(self, stop):
        with self._server, ExitStack() as unanswered:
            while not stop.is_due():
                with suppress(OSError):
                    caller = unanswered.enter_context(self._server.accept()[0])
                    caller.settimeout(1)
                    self._stream(caller, stop)
                    if self.state == "unplugged":
                        caller.close()

    def _stream(self, caller, stop):
        for number in itertools.count():
            if self.state != "on" or stop.is_due():
                return
            clip = self._clips[self.size]
            caller.sendall(clip[number % len(clip)])
            time.sleep(1 / CAMERA_RATE)


class Soak:
    def __init__(self, folder, stack):
        small = InputConvention(long_side=max(SIZES[0]))
        load_bundle().changed(input=small).save(folder / "small.skyspot")
        (folder / "soak.yaml").write_text(PROFILE)
        self.camera = Camera()
        stack.enter_context(beside(self.camera.serve))
        self.vehicle = stack.enter_context(closing(Vehicle(SerialCable(folder / "tty"))))
        self.vehicle.cable.plug()
        self.vehicle.boot()
        links = "--source", self.camera.source, "--mavlink", self.vehicle.cable.url
        self.service = stack.enter_context(Service(folder, [folder / "soak.yaml", *links]))
        self.service.seconds_until_frames()
        self.resumptions = []

    def until(self, condition):
        """As `Service.until`, but seldom enough to leave the flight the processor."""
        return wait_until(lambda: time.sleep(0.1) or condition(self.service.status()), 3600)

    @contextmanager
    def fault(self, part):
        """Set up in the block, it lasts until the service has reported it."""
        self.until(lambda status: part not in status.faults)
        yield
        self.until(lambda status: part in status.faults)

    def upset_camera(self):
        for state in "frozen", "unplugged":
            with self.fault("camera"):
                self.camera.state = state
            time.sleep(2 * (state == "frozen"))  # so the next attempts hang on opening
            self.camera.state = "on"
            self.resumptions.append(self.service.seconds_until_frames())

    def upset_the_rest(self, number):
        service, vehicle = self.service, self.vehicle
        self.camera.size = SIZES[1]
        self.until(lambda status: tuple(status.frame_size) == SIZES[1])
        with self.fault("link"):
            vehicle.cable.stall(True)
        vehicle.cable.stall(False)
        self.camera.size = SIZES[0]
        with self.fault("link"), self.fault("autopilot"):
            vehicle.unplug()
        vehicle.boot()
        vehicle.cable.plug()
        service.set_clock((-1) ** number * 1e6)
        with self.fault("deadline"):
            (service.faults / "throttle").write_text("0.08")
        (service.faults / "throttle").unlink()
        service.fill_disk(True)
        self.until(lambda status: "not recording" in " ".join(status.faults.values()))
        service.fill_disk(False)
        (service.faults / "crowd").touch()
        service.seconds_until_frames(30)
        (service.faults / "crowd").unlink()

    def sample(self, frames):
        self.until(lambda status: status.frames >= frames and "link" not in status.faults)
        status, family = self.service.status(), [self.service.process]
        family += family[0].children(recursive=True)
        return Sample(
            status.frames,
            status.objects,
            round(sum(each.memory_info().rss for each in family) / 2**20, 1),
            sum(each.num_threads() for each in family),
            # A few come and go within a moment, such as this benchmark's own questions.
            min(time.sleep(0.02) or sum(each.num_fds() for each in family) for _ in range(5)),
            len(family),
        )

    def hang(self):
        (self.service.faults / "hang").touch()
        assert self.service.process.wait(60) == 1
        wait_until(lambda: self.vehicle.shows("detector: hung"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=100_000)
    frames, samples, began = parser.parse_args().frames, [], time.monotonic()
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        soak = Soak(Path(folder), stack)
        for number in range(ROUNDS):
            if number < CAMERA_FAULT_ROUNDS:
                soak.upset_camera()
            soak.upset_the_rest(number)
            samples.append(soak.sample(frames * (number + 1) // ROUNDS))
            print(samples[-1], file=sys.stderr)
        soak.hang()
    print_table("After each round", [Sample._fields, *(list(map(str, each)) for each in samples)])
    print(f"{time.monotonic() - began:.0f} s in all.")
    print(f"Detection resumed at most {max(soak.resumptions):.2f} s after the camera.")
    warm, last = samples[WARMING_ROUNDS - 1], samples[-1]
    grown = [
        name
        for name in Sample._fields[2:]
        if getattr(last, name) > getattr(warm, name) * (1 + FLAT_SHARE * (name == "memory_mib"))
    ]
    sys.exit(f"Not flat: {', '.join(grown)}" if grown else 0)


if __name__ == "__main__":
    main()
