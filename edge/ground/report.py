"""What the ground knows of one object."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Report:
    """None stands for unknown. Times are Unix seconds on the ground computer's clock."""

    time: float  # last seen
    track: int
    label: str
    score: float
    lat: float | None
    lon: float | None
    error_m: float | None
    first_seen: float
    height_source: str | None
    moving: bool
    verdict: str | None  # confirmed or dismissed
    system: int
    run: str


def printable(text: str) -> str:
    """Names arrive over the air, and must not reach a terminal or a file as control codes."""
    return "".join(each if each.isprintable() else "?" for each in text)
