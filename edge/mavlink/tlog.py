"""Telemetry from a ground station's log, played beside a recording."""

import mmap
from collections.abc import Iterator
from itertools import chain, pairwise
from pathlib import Path

from edge.errors import UserError
from edge.geo.pose import Lack, Pose
from edge.mavlink.framing import Codec, Message
from edge.mavlink.telemetry import Telemetry

STAMP_BYTES = 8
FIRST_BYTES = 1 << 20  # with no record in these, it is no log
MAX_STEP_SECONDS = 5.0
LEAD_SECONDS = 0.7  # read ahead, so that a slow log still has a sample on each side of a frame


def read_tlog(path: Path) -> Iterator[tuple[float, Message]]:
    """Each sound record, with its seconds from the first."""
    if not path.is_file() or not path.stat().st_size:
        raise UserError(f"There is no telemetry log at {path}, or it is empty. Check the path.")
    with path.open("rb") as file:
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    if not any(Codec().scan(data[:FIRST_BYTES])):
        return
    records = (
        (int.from_bytes(data[start - STAMP_BYTES : start], "big") / 1e6, message)
        for start, message in Codec().scan(data)
        if start >= STAMP_BYTES
    )
    elapsed, last = 0.0, None
    for (stamp, message), (following, _) in pairwise(chain(records, [(-1e9, None)])):
        # No checksum covers a record's time, so one is believed only beside a neighbour's.
        follows = last is not None and abs(stamp - last) < MAX_STEP_SECONDS
        if follows or abs(following - stamp) < MAX_STEP_SECONDS:
            if last is not None and (follows or stamp > last):
                elapsed += stamp - last
            last = stamp
            yield elapsed, message


class LogPlayer:
    """The first frame is taken to be `start` seconds into the log."""

    def __init__(self, path: Path, start: float, telemetry: Telemetry) -> None:
        self._records, self._telemetry = read_tlog(path), telemetry
        self._start = start
        self._shift: float | None = None
        self._next = next(self._records, None)
        self._play_until(start)
        if self._next is None:
            raise UserError(
                f"{path} holds no MAVLink records after {start:g} s. Give a ground station's "
                ".tlog, and a start within it."
            )

    def _play_until(self, end: float) -> None:
        while self._next and self._next[0] <= end:
            self._telemetry.hear(self._next[1], self._next[0])
            self._next = next(self._records, None)

    def to_local(self, seconds: float) -> float | None:
        """That time in the log on our own clock, once the first frame has tied the two."""
        return None if self._shift is None else seconds - self._shift

    def pose_at(self, local: float) -> Pose | Lack:
        if self._shift is None:
            self._shift = self._start - local
        self._play_until(local + self._shift + LEAD_SECONDS)
        return self._telemetry.pose_at(local + self._shift)
