"""What a log says of its flight: all that a replay needs, and no secret."""

import re
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from edge.detector import Detector
from edge.files import read_text
from edge.profile import Profile

# The link's and the video's sections stay out, since their addresses can hold passwords.
SECTIONS = {"camera", "detector", "tracking", "geo", "alerts"}


class FlightHeader(BaseModel):
    labels: tuple[str, ...] = Field(min_length=1, max_length=4096)
    detector: str
    models: tuple[str, ...]  # the hash of each
    backend: str
    precision: str
    input_side: int = Field(gt=0, le=1 << 16)
    source: str
    profile: dict[str, dict[str, Any]]
    calibration: str = ""  # the file's text
    is_replay: bool = False


def detector_facts(detector: Detector) -> dict[str, Any]:
    return {
        "labels": detector.labels,
        "detector": str(detector),
        "models": tuple(each.bundle.file_hash() for each in detector.panels),
        "backend": detector.backend.name,
        "precision": detector.backend.precision,
        "input_side": detector.bundle.manifest.input.long_side,
    }


def describe(profile: Profile, detector: Detector) -> FlightHeader:
    camera = profile.camera
    settings = profile.model_dump(mode="json", include=SECTIONS)
    del settings["camera"]["source"]
    is_calibrated = camera.calibration and not camera.hfov
    return FlightHeader(
        **detector_facts(detector),
        source=source_name(camera.source),
        profile=settings,
        calibration=read_text(Path(camera.calibration)) if is_calibrated else "",
    )


def source_name(source: str) -> str:
    """Enough to tell cameras apart. A password or token can hide in any part of an address."""
    if scheme := re.search(r"[a-zA-Z]+://", source):
        return f"{scheme[0].lower()}…"
    if "!" in source:
        return "a GStreamer pipeline"
    return Path(source).name.encode(errors="replace").decode()
