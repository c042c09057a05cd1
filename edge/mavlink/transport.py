"""Byte links that never block, named as pymavlink names them."""

import errno
import re
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from edge.errors import UserError
from edge.mavlink.streams import RETRY_SECONDS, Serial, Tcp
from edge.mavlink.wire import Transport

FORMS = "udpout:HOST:PORT, udpin:HOST:PORT, tcp:HOST:PORT or /dev/ttyTHS1,57600"
DEFAULT_BAUD = 115200
PEER_SECONDS = 10.0
MAX_PEERS = 8
REMEDIES = {
    errno.EADDRINUSE: "another program is using that port. Close it, or choose another",
    errno.EACCES: "permission is denied. For a serial port, join the dialout group",
    errno.EAGAIN: "another program holds it. Close that one first",
    errno.ENOENT: "there is no such device. Check the cable and the name",
    errno.ECONNREFUSED: "nothing is listening there. Start the other end first",
}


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
