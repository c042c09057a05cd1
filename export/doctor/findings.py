"""What a check comes to."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Finding:
    result: Literal["ok", "warning", "failed", "skipped"]
    found: str
    remedy: str = ""
    figures: dict[str, float] = field(default_factory=dict)


def ok(found: str, **figures: float) -> Finding:
    return Finding("ok", found, "", figures)


def warning(found: str, remedy: str, **figures: float) -> Finding:
    return Finding("warning", found, remedy, figures)


def failed(found: str, remedy: str, **figures: float) -> Finding:
    return Finding("failed", found, remedy, figures)


def skipped(reason: str) -> Finding:
    return Finding("skipped", reason)
