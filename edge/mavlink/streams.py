"""Serial ports and TCP connections, which break and are opened again."""

import select
import socket
import time
from abc import abstractmethod
from contextlib import suppress

import serial

from edge.mavlink.wire import Transport

RETRY_SECONDS = 1.0
STALLED_SECONDS = 2.0


class Stream(Transport):
    """A connection that is opened again, once a second, after it breaks."""

    def __init__(self) -> None:
        self._unsent = b""
        self._retry_at: float | None = None
        self._flowed_at = time.monotonic()
        self._open()

    @property
    def fault(self) -> str:
        if self._retry_at is not None:
            return "lost. Opening it again."
        stalled = self._unsent and time.monotonic() - self._flowed_at > STALLED_SECONDS
        return "stalled. It takes no data; check the flow control." if stalled else ""

    @abstractmethod
    def _open(self) -> None: ...

    @abstractmethod
    def _receive(self, timeout: float) -> bytes: ...

    @abstractmethod
    def _send(self, data: bytes) -> int: ...

    def _break(self) -> None:
        self.close()
        self._unsent, self._retry_at = b"", time.monotonic() + RETRY_SECONDS

    def read(self, timeout: float) -> bytes:
        try:
            if self._retry_at is None:
                self._flush()
                return self._receive(timeout)
            time.sleep(timeout)
            if time.monotonic() >= self._retry_at:
                self._open()
                self._retry_at = None
        except (OSError, ValueError):
            self._break()
        return b""

    def _flush(self) -> None:
        with suppress(BlockingIOError):
            self._unsent = self._unsent[self._send(self._unsent) :] if self._unsent else b""

    def write(self, frame: bytes) -> bool:
        # The rest of a part-sent frame goes first; nothing else waits, since it would only age.
        if self._retry_at is not None or self._unsent:
            return False
        self._unsent, self._flowed_at = frame, time.monotonic()
        try:
            self._flush()
        except OSError:
            self._break()
        return self._retry_at is None


class Tcp(Stream):
    def __init__(self, host: str, port: int) -> None:
        self._address = host, port
        super().__init__()

    def _open(self) -> None:
        self._socket = socket.create_connection(self._address, timeout=RETRY_SECONDS)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket.setblocking(False)

    def _receive(self, timeout: float) -> bytes:
        if not self._is_readable(self._socket, timeout):
            return b""
        if data := self._socket.recv(65535):
            return data
        raise ConnectionResetError

    def _send(self, data: bytes) -> int:
        return self._socket.send(data)

    def close(self) -> None:
        self._socket.close()


class Serial(Stream):
    BACKLOG_BYTES = 512
    DRAIN_SECONDS = 0.1

    def __init__(self, device: str, baud: int) -> None:
        self._device, self._baud = device, baud
        super().__init__()

    def _open(self) -> None:
        try:
            self._port = serial.Serial(
                self._device, self._baud, timeout=0, write_timeout=0, exclusive=True
            )
        except (OSError, ValueError):
            raise
        except Exception as error:  # termios's own, from a port that goes while it is set up
            raise OSError(*error.args) from error

    def _receive(self, timeout: float) -> bytes:
        if hasattr(self._port, "fd"):
            self._is_readable(self._port, timeout)
        elif not self._port.in_waiting:  # Windows cannot wait on a port
            time.sleep(timeout)
        return self._port.read(4096)

    def _send(self, data: bytes) -> int:
        # pyserial spins when a port takes no byte at all, so that case is looked for first.
        if self._port.out_waiting > self.BACKLOG_BYTES:
            return 0
        if hasattr(self._port, "fd") and not select.select([], [self._port], [], 0)[1]:
            return 0
        return self._port.write(data) or 0

    def close(self) -> None:
        # A stalled port would hold close() until its queue drained. termios has its own error type.
        with suppress(Exception):
            if self._port.out_waiting:
                time.sleep(self.DRAIN_SECONDS)
            if self._port.out_waiting:
                self._port.reset_output_buffer()
        self._port.close()
