"""`skyspot run` in a process of its own, started as systemd would, on the system's GStreamer."""

import os
import socket
import subprocess
import time
from contextlib import ExitStack, suppress

import psutil

from edge.service.status import ask_status
from tests.support.parts import ROOT, free_port, part, wait_until

TEST_CAMERA = "videotestsrc is-live=true ! video/x-raw,width=320,height=240,framerate=10/1"


class Service(ExitStack):
    def __init__(self, folder, arguments, environment=()):
        super().__init__()
        self.faults, self.socket, self.log = folder / "faults", folder / "status", folder / "log"
        self.faults.mkdir(exist_ok=True)
        self._manager = self.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        self._manager.bind(f"\0skyspot-test-{os.getpid()}-{id(self)}")
        self.process = psutil.Popen(
            [part("system") / "bin/python", "-m", "tests.support.faulty_run", "run"]
            + [str(each) for each in arguments],
            cwd=ROOT,
            stderr=self.enter_context(self.log.open("w")),
            env=os.environ
            | {
                "FAULTS": str(self.faults),
                "SKYSPOT_SOCKET": str(self.socket),
                "NOTIFY_SOCKET": "@" + self._manager.getsockname()[1:].decode(),
            }
            | dict(environment),
        )
        self.callback(self._kill)

    def _kill(self):
        with suppress(psutil.NoSuchProcess):
            self.process.kill()
        self.process.wait()
        print(self.log.read_text())  # pytest shows it when a test fails

    def notifications(self):
        """Those since the last call."""
        told = []
        with suppress(BlockingIOError):
            while True:
                told.append(self._manager.recv(99, socket.MSG_DONTWAIT).decode())
        return told

    def status(self):
        def answer():
            assert self.process.poll() is None, "the service has ended"
            return ask_status(self.socket)

        return wait_until(answer, 90)

    def until(self, condition, seconds=40):
        return wait_until(lambda: condition(status := self.status()) and status, seconds)

    def seconds_until_frames(self, count=1):
        began, before = time.monotonic(), self.status().frames
        self.until(lambda status: status.frames >= before + count, 90)
        return time.monotonic() - began

    def set_clock(self, seconds_ahead):
        (self.faults / "next clock").symlink_to(str(seconds_ahead))
        (self.faults / "next clock").replace(self.faults / "clock")

    def fill_disk(self, is_full):
        """Every write to a file then fails, with no mount needed."""
        limit = self.process.rlimit(psutil.RLIMIT_FSIZE)[1]
        self.process.rlimit(psutil.RLIMIT_FSIZE, (0 if is_full else limit, limit))

    def cpu_share(self, seconds=1.5):
        """Of one core, by all its processes, those that end meanwhile included."""

        def used():
            total = sum(self.process.cpu_times()[:4])
            for child in self.process.children():
                with suppress(psutil.NoSuchProcess):
                    total += sum(child.cpu_times()[:2])
            return total

        before = used()
        time.sleep(seconds)
        return (used() - before) / seconds

    def ends_cleanly_on_sigterm(self):
        children = self.process.children()
        self.process.terminate()
        assert self.process.wait(2) == 0
        wait_until(lambda: not any(map(_is_alive, children)), 2)
        assert "Traceback" not in self.log.read_text()
        return not self.socket.exists()


def _is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


class RtspCamera:
    def __init__(self):
        self.port, self.process = free_port(socket.SOCK_STREAM), None
        self.url = f"rtsp://pilot:secret@127.0.0.1:{self.port}/live"

    def plug(self, width=320, height=240):
        command = [part("system") / "bin/python", "-m", "tests.support.rtsp_camera"]
        self.process = subprocess.Popen(
            [*command, *map(str, (self.port, width, height))],
            cwd=ROOT,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self.process.stdout.readline() == b"ready\n"

    def close(self):
        if self.process:
            self.process.kill()
            self.process.communicate()
            self.process = None
