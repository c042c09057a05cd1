"""Byte links that never block, named as pymavlink names them."""

import errno
import re
import select
import socket
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import serial

from edge.errors import UserError

FORMS = "udpout:HOST:PORT, udpin:HOST:PORT, tcp:HOST:PORT or /dev/ttyTHS1,57600"
DEFAULT_BAUD = 115200
RETRY_SECONDS = 1.0
PEER_SECONDS = 10.0
MAX_PEERS = 8
STALLED_SECONDS = 2.0
REMEDIES = {
    errno.EADDRINUSE: "another program is using that port. Close it, or choose another",
    errno.EACCES: "permission is denied. For a serial port, join the dialout group",
    errno.EAGAIN: "another program holds it. Close that one first",
    errno.ENOENT: "there is no such device. Check the cable and the name",
    errno.ECONNREFUSED: "nothing is listening there. Start the other end first",
}


class Transport(ABC):
    alarm: socket.socket | None = None  # while this is readable, `read` does not wait

    def _is_readable(self, source: Any, timeout: float) -> bool:
        return source in select.select([source, *filter(None, [self.alarm])], [], [], timeout)[0]

    @property
    def fault(self) -> str:
        """What is known to be wrong with it now, if anything."""
        return ""

    @abstractmethod
    def read(self, timeout: float) -> bytes:
        """What has arrived, waiting at most `timeout` for some."""

    @abstractmethod
    def write(self, frame: bytes) -> bool:
        """Send a frame, or drop it and return False if the link cannot take it now."""

    @abstractmethod
    def close(self) -> None: ...


class Udp(Transport):
    """`listen` binds and answers whoever has spoken lately; otherwise it speaks first."""

    def __init__(self, host: str, port: int, listen: bool) -> None:
        family, kind, _, _, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM))
        self._socket = socket.socket(family, kind)
        self._listen = listen
        self._peers = {} if listen else {address: float("inf")}
        try:
            self._socket.setblocking(False)
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
            # With no SO_REUSEADDR, a second listener fails and does not silently steal packets.
            loopback = str(address[0]).startswith("127.") or address[0] == "::1"
            self._socket.bind(address if listen else (address[0] if loopback else "", 0))
        except OSError:
            self._socket.close()
            raise

    @property
    def port(self) -> int:
        return int(self._socket.getsockname()[1])

    def read(self, timeout: float) -> bytes:
        with suppress(OSError):  # Windows reports an absent peer here
            if self._is_readable(self._socket, timeout):
                data, sender = self._socket.recvfrom(65535)
                if self._listen and (sender in self._peers or len(self._peers) < MAX_PEERS):
                    self._peers[sender] = time.monotonic() + PEER_SECONDS
                return data
        return b""

    def write(self, frame: bytes) -> bool:
        now, sent = time.monotonic(), False
        # The last peer stays, for a listener that speaks only once.
        fresh = {peer: until for peer, until in self._peers.items() if until > now}
        self._peers = fresh or dict(sorted(self._peers.items(), key=lambda each: each[1])[-1:])
        for peer in self._peers:
            with suppress(OSError):
                self._socket.sendto(frame, peer)
                sent = True
        return sent

    def close(self) -> None:
        self._socket.close()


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


class Awaited(Transport):
    """A link that could not be opened at first. It is tried once a second, while it is read."""

    def __init__(self, url: str, cause: str) -> None:
        self._open = _opener(url)
        self._link: Transport | None = None
        self._fault = f"cannot be opened. Waiting for {url}: {cause}."
        self._retry_at = time.monotonic() + RETRY_SECONDS

    @property
    def fault(self) -> str:
        return self._link.fault if self._link else self._fault

    def read(self, timeout: float) -> bytes:
        if self._link:
            return self._link.read(timeout)
        time.sleep(timeout)
        if time.monotonic() >= self._retry_at:
            with suppress(OSError, ValueError):
                self._link = self._open()
                self._link.alarm = self.alarm
            self._retry_at = time.monotonic() + RETRY_SECONDS
        return b""

    def write(self, frame: bytes) -> bool:
        return bool(self._link and self._link.write(frame))

    def close(self) -> None:
        if self._link:
            self._link.close()


def open_transport(url: str, wait: bool = False) -> Transport:
    """With `wait`, only a URL that cannot be read is an error."""
    try:
        return _opener(url)()
    except (OSError, ValueError) as error:
        cause = REMEDIES.get(getattr(error, "errno", 0), f"{error}. Check the address")
        if wait and isinstance(error, OSError):
            return Awaited(url, cause)
        raise UserError(f"Cannot open the MAVLink link {url}: {cause}.") from None


def _opener(url: str) -> Callable[[], Transport]:
    network = re.fullmatch(
        r"(udpout|udpbcast|udpin|udp|tcp):\[?([\w.:%-]+?)\]?:(\d{1,5})", url.strip(), re.IGNORECASE
    )
    port = re.fullmatch(r"(/[^,]+|COM\d+)(?:\s*,\s*([1-9]\d{2,7}))?", url.strip(), re.IGNORECASE)
    if network and 0 < int(network[3]) < 65536:
        kind, host, number = network[1].lower(), network[2], int(network[3])
        if kind == "tcp":
            return partial(Tcp, host, number)
        return partial(Udp, host, number, listen=kind in ("udpin", "udp"))
    if port:
        return partial(Serial, port[1], int(port[2] or DEFAULT_BAUD))
    raise UserError(
        f"'{url}' is not a MAVLink URL. Use {FORMS}."
        if url
        else f"No link is set. Give --mavlink: {FORMS}."
    )
