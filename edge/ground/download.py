"""One thumbnail, put together from its pieces."""

import binascii
import math

from edge.mavlink.packets import ALL_PIECES, Piece

QUIET_SECONDS = 2.0
MAX_TRIES = 10  # in a row that bring nothing


class Download:
    def __init__(self) -> None:
        self.state = "waiting"  # then ready, none or failed
        self.jpeg = b""
        self._pieces: dict[int, bytes] = {}
        self._picture = 0, 0  # its checksum and its number of pieces
        self._active, self._tries = -math.inf, 0

    @property
    def progress(self) -> float:
        return len(self._pieces) / max(self._picture[1], 1)

    def take(self, piece: Piece, now: float) -> bool:
        """True if it changed anything."""
        if self.state != "waiting":
            return False
        if self._picture != (piece.checksum, piece.pieces):  # the drone has a better one now
            self._picture, self._pieces = (piece.checksum, piece.pieces), {}
        self._pieces[piece.number] = piece.data
        self._active, self._tries = now, 0
        if not piece.pieces:
            self.state = "none"
        elif len(self._pieces) == piece.pieces:
            jpeg = b"".join(self._pieces[number] for number in range(piece.pieces))
            sound = binascii.crc_hqx(jpeg, 0) == piece.checksum
            self.state, self.jpeg = ("ready", jpeg) if sound else ("failed", b"")
        return True

    def wanted(self, now: float) -> int:
        """The pieces to ask for now, one bit each."""
        if self.state != "waiting" or now - self._active < QUIET_SECONDS:
            return 0
        self._active, self._tries = now, self._tries + 1
        if self._tries > MAX_TRIES:
            self.state = "failed"
            return 0
        return ALL_PIECES & ~sum(1 << number for number in self._pieces)
