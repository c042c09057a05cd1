"""One object in 11 bytes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from edge.geo.pose import HeightSource

RECORD_BYTES = 11
# From the lowest bit up: id, class, north, east, score, error, source, moving, since, age.
WIDTHS = (16, 8, 16, 16, 5, 6, 2, 1, 10, 8)
ANCHOR_DEGREES, STEP_DEGREES, MIDDLE = 0.01, 2e-6, 1 << 15
REACH_DEGREES = 0.06  # two places this close fit one packet
SMALLEST_ERROR, ERROR_RATIO = 0.5, 1.12
SINCE_STEPS, AGE_STEPS = 90, 22  # for each factor of e

Anchor = tuple[int, int]


class Record(NamedTuple):
    object_id: int
    kind: int
    score: float
    since: float  # seconds since it was first seen
    age: float  # and last seen
    place: tuple[float, float] | None = None
    error: float | None = None
    source: HeightSource | None = None
    moving: bool = False
    in_frame: tuple[float, float] | None = None  # across and down, sent in place of a position


def anchor_of(records: Sequence[Record]) -> Anchor:
    north, east = next((each.place for each in records if each.place), (0, 0))
    return round(north / ANCHOR_DEGREES), round(east / ANCHOR_DEGREES)


def pack_record(record: Record, anchor: Anchor) -> bytes:
    if record.place and record.error is not None:
        first, second = (
            MIDDLE + round(math.remainder(value - base * ANCHOR_DEGREES, 360) / STEP_DEGREES)
            for value, base in zip(record.place, anchor, strict=True)
        )
        # Rounded up, so that the circle never shrinks on its way.
        error = math.ceil(math.log(max(record.error / SMALLEST_ERROR, 1.01), ERROR_RATIO))
    else:
        (first, second), error = (round(each * 0xFFFF) for each in record.in_frame or (0, 0)), 0
    values = (
        record.object_id,
        record.kind,
        first,
        second,
        round(record.score * 31),
        error,
        record.source or 0,
        record.moving,
        round(math.log1p(max(record.since, 0)) * SINCE_STEPS),
        round(math.log1p(max(record.age, 0)) * AGE_STEPS),
    )
    bits = 0
    for value, width in reversed(list(zip(values, WIDTHS, strict=True))):
        bits = bits << width | min(max(int(value), 0), (1 << width) - 1)
    return bits.to_bytes(RECORD_BYTES, "little")


def unpack_record(data: bytes, anchor: Anchor) -> Record:
    if len(data) != RECORD_BYTES:
        raise ValueError("part of a record")
    bits, values = int.from_bytes(data, "little"), []
    for width in WIDTHS:
        bits, value = divmod(bits, 1 << width)
        values.append(value)
    object_id, kind, first, second, score, error, source, moving, since, age = values
    times = math.expm1(since / SINCE_STEPS), math.expm1(age / AGE_STEPS)
    record = Record(object_id, kind, round(score / 31, 2), *times)
    if not error:
        return record._replace(in_frame=(round(first / 0xFFFF, 4), round(second / 0xFFFF, 4)))
    north, east = (
        round(math.remainder(base * ANCHOR_DEGREES + (value - MIDDLE) * STEP_DEGREES, 360), 6)
        for value, base in zip((first, second), anchor, strict=True)
    )
    if abs(north) > 90:
        raise ValueError("not a place")
    return record._replace(
        place=(north, east),
        error=round(SMALLEST_ERROR * ERROR_RATIO**error, 1),
        source=HeightSource(source),
        moving=bool(moving),
    )
