"""An autopilot and its radio in real time, on a pty or a TCP port, with faults to order."""

import os
import select
import socket
import termios
import threading
import time
import tty
from collections import deque
from contextlib import suppress

import numpy as np
from pymavlink.dialects.v20 import common as mavlink

from edge.ground.situation import Situation
from edge.mavlink import packets
from edge.mavlink.framing import Codec
from edge.mavlink.link import heartbeat, sender_of
from tests.support import world
from tests.support.parts import free_port

STEP = 0.04
HOVER = np.array([0, 0, -25.0])


class SerialCable:
    """Its path is a link to a pty, which comes and goes as a USB port's does."""

    def __init__(self, path):
        self._path, self.url, self.fd = path, f"{path},57600", None

    def plug(self):
        far, self._near = os.openpty()
        tty.setraw(self._near)
        os.set_blocking(far, False)
        self._path.symlink_to(os.ttyname(self._near))
        self.fd = far

    def unplug(self):
        if (far := self.fd) is not None:
            self.fd = None
            self._path.unlink()
            os.close(far)
            os.close(self._near)

    def stall(self, is_stalled):
        termios.tcflow(self._near, termios.TCOOFF if is_stalled else termios.TCOON)


class TcpCable:
    def __init__(self):
        self._port, self._server, self._peer = free_port(socket.SOCK_STREAM), None, None
        self.url = f"tcp:127.0.0.1:{self._port}"

    @property
    def fd(self):
        if self._server and not self._peer and select.select([self._server], [], [], 0)[0]:
            self._peer = self._server.accept()[0]
        return self._peer and self._peer.fileno()

    def plug(self):
        self._server = socket.create_server(("127.0.0.1", self._port))

    def unplug(self):
        held, self._server, self._peer = (self._server, self._peer), None, None
        for each in filter(None, held):
            each.close()


class Vehicle:
    """Like a real autopilot, it sends only heartbeats after each boot until asked for more.

    `texts` is what a stock ground station shows, and `situation` what `skyspot ground` knows.
    """

    def __init__(self, cable, key=None):
        self.cable, self.situation, self.texts = cable, Situation(), []
        self.is_on, self.is_armed, self.has_ground, self.busiest_second = False, False, False, 0
        self._codec, self._recent, self._steps = Codec(key), deque(), 0
        self._lock, self._closed = threading.Lock(), False
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def boot(self):
        self._booted, self._is_asked, self.is_on = time.monotonic(), False, True

    def unplug(self):
        with self._lock:
            self.cable.unplug()

    def close(self):
        self._closed = True
        self._thread.join()
        self.cable.unplug()

    @property
    def drone(self):
        with self.situation.lock:
            return next(iter(self.situation.current_drones()), None)

    def shows(self, words):
        """Whether both kinds of ground station have been told."""
        with self.situation.lock:
            news = [text for text, _ in self.drone.news()] if self.drone else []
        return all(any(words in each for each in told) for told in (news, self.texts))

    def _serve(self):
        while not self._closed:
            time.sleep(STEP)
            with self._lock, suppress(OSError):
                if (fd := self.cable.fd) is not None:
                    heard = os.read(fd, 1 << 16) if select.select([fd], [], [], 0)[0] else b""
                    messages = self._codec.decode(heard)
                    for message in messages:
                        self._relay(message)
                    if self.is_on:
                        os.write(fd, b"".join(self._speak(messages)))

    def _relay(self, message):
        self._recent.append((now := time.monotonic(), len(message.get_msgbuf())))
        # Arrivals bunch on a busy machine, so a second's worth is taken as the mean of five.
        while now - self._recent[0][0] > 5:
            self._recent.popleft()
        self.busiest_second = max(self.busiest_second, sum(size for _, size in self._recent) / 5)
        if message.get_type() == "STATUSTEXT":
            self.texts.append(message.text)
        elif packet := packets.from_message(message):
            with self.situation.lock:
                self.situation.take(sender_of(message), *packet)

    def _speak(self, heard):
        self._steps += 1
        uptime, said = time.monotonic() - self._booted, []
        for message in heard:
            self._is_asked |= message.get_type() == "COMMAND_LONG"
            if message.get_type() == "TIMESYNC":
                said.append(mavlink.MAVLink_timesync_message(int(uptime * 1e9), message.ts1))
        if self._is_asked:
            said += world.pose_messages(uptime + world.BOOTED, HOVER)
        if self._steps % 12 == 0:
            said.append(beat := world.autopilot_heartbeat())
            beat.base_mode = mavlink.MAV_MODE_FLAG_SAFETY_ARMED * self.is_armed
            if self.has_ground:
                yield self._codec.encode(heartbeat(mavlink.MAV_TYPE_GCS), 255, 190, self._steps)
        for message in said:
            yield self._codec.encode(message, 1, 1, self._steps)
