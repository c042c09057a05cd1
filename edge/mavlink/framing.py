"""Finding messages in a byte stream, and MAVLink 2 signing.

pymavlink's own parser trusts a stray start byte, and loses the good frames that it then swallows.
This one goes back to the byte after any start that proves false.
"""

import hashlib
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pymavlink.dialects.v20 import common as mavlink

from edge.errors import UserError
from edge.files import read_text

Message = Any  # one of pymavlink's generated classes

START = re.compile(rb"[\xfd\xfe]")
V2_START, V2_HEADER, V1_HEADER, CHECKSUM, SIGNATURE = 0xFD, 10, 6, 2, 13
SIGNING_EPOCH = 1_420_070_400  # 2015, from which signatures count in steps of 10 µs


def load_signing_key(path: str | Path | None) -> bytes | None:
    """64 hexadecimal digits, or else a passphrase, whose SHA-256 is the key."""
    if not path:
        return None
    text = read_text(Path(path)).strip()
    if not text or "\n" in text:
        raise UserError(f"{path} must hold one line: a passphrase, or 64 hexadecimal digits.")
    if re.fullmatch(r"[0-9a-fA-F]{64}", text):
        return bytes.fromhex(text)
    return hashlib.sha256(text.encode()).digest()


class Codec:
    """With a key, all that leaves is signed, and only what is rightly signed comes in."""

    def __init__(self, key: bytes | None = None) -> None:
        self._mav = mavlink.MAVLink(None)
        self._mav.signing.secret_key, self._mav.signing.sign_outgoing = key, bool(key)
        self._pending = b""
        self._scanned = 0
        self._epoch = time.time() - time.monotonic()

    def encode(self, message: Message, system: int, component: int, sequence: int) -> bytes:
        mav = self._mav
        mav.srcSystem, mav.srcComponent, mav.seq = system, component, sequence % 256
        # A board with no clock battery takes the time from a peer's signature. Once one is heard,
        # a leap of the wall clock is ignored: it would make every newcomer look like a replay.
        if not mav.signing.stream_timestamps:
            self._epoch = time.time() - time.monotonic()
        now = int((self._epoch + time.monotonic() - SIGNING_EPOCH) * 100_000)
        mav.signing.timestamp = max(mav.signing.timestamp, now)
        return bytes(message.pack(mav))

    def decode(self, data: bytes) -> list[Message]:
        """Nothing for `data` means a pause, after which an unfinished frame holds up no other."""
        buffer = self._pending + data
        found = [message for _, message in self.scan(buffer, more=bool(data))]
        if data or found:
            self._pending = buffer[self._scanned :]
        return found

    def scan(self, buffer: Any, more: bool = False) -> Iterator[tuple[int, Message]]:
        """Each message with its offset. With `more`, it stops at a frame that is not yet whole."""
        self._scanned = place = 0
        while marker := START.search(buffer, place):
            start = marker.start()
            size = _frame_size(buffer[start : start + V2_HEADER])
            whole = start + size <= len(buffer)
            if more and not whole:
                self._scanned = start
                return
            if size and whole and (message := self._checked(buffer[start : start + size])):
                self._scanned = place = start + size
                yield start, message
            else:
                place = start + 1
        if more:
            self._scanned = len(buffer)

    def _checked(self, frame: bytes) -> Message | None:
        # pymavlink notes a signature's time before it checks it, so one bad bit would lock a
        # sender out for good.
        times = dict(self._mav.signing.stream_timestamps)
        try:
            return self._mav.decode(bytearray(frame))
        except mavlink.MAVError:
            self._mav.signing.stream_timestamps = times
            return None


def _frame_size(header: bytes) -> int:
    """0 if no known message starts so."""
    if len(header) < V2_HEADER:
        return V2_HEADER
    if header[0] == V2_START:
        if header[2] > mavlink.MAVLINK_IFLAG_SIGNED:
            return 0
        known = int.from_bytes(header[7:10], "little") in mavlink.mavlink_map
        return known * (V2_HEADER + header[1] + CHECKSUM + SIGNATURE * header[2])
    kind = mavlink.mavlink_map.get(header[5])
    return V1_HEADER + header[1] + CHECKSUM if kind and header[1] <= kind.unpacker.size else 0
