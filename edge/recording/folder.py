"""How flights are named in their folder. The board's clock has no part in it."""

import re
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path
from typing import NamedTuple

NAME = re.compile(r"flight-([0-9]{4,9})-(undated|[0-9]{8}T[0-9]{6}Z)-([0-9a-f]{6})\.mcap")
DATE = "%Y%m%dT%H%M%SZ"


class StoredFlight(NamedTuple):
    path: Path
    number: int  # counts the folder's flights
    start: datetime | None  # by GPS
    run: str
    size: int


def flight_name(number: int, start: float | None, run: int) -> str:
    date = "undated" if start is None else f"{datetime.fromtimestamp(start, timezone.utc):{DATE}}"
    return f"flight-{number:04}-{date}-{run:06x}.mcap"


def parse_name(name: str) -> tuple[int, datetime | None, str] | None:
    """The number, start and run, or None if no flight is named so."""
    if not (parts := NAME.fullmatch(name)):
        return None
    start = None
    with suppress(ValueError):
        start = datetime.strptime(parts[2], DATE).replace(tzinfo=timezone.utc)
    return int(parts[1]), start, parts[3]


def list_flights(folder: Path) -> list[StoredFlight]:
    """Oldest first."""
    flights = []
    for path in sorted(folder.glob("flight-*.mcap")):
        with suppress(FileNotFoundError):  # the one being written may just have got its date
            if parts := parse_name(path.name):
                flights.append(StoredFlight(path, *parts, path.stat().st_size))
    return sorted(flights, key=lambda each: each.number)
