"""The detector for a replay: the one that flew, with the user's changes."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from edge.bundle import Bundle, load_bundle
from edge.detector import Detector
from edge.errors import UserError
from edge.profile import DetectorSettings
from edge.recording.header import FlightHeader, model_hash


def detector_for(
    header: FlightHeader, flown: DetectorSettings, changes: dict[str, Any]
) -> Detector:
    options: dict[str, Any] = flown.model_dump() | {"backend": "auto"}
    if "model" in changes:  # the flight's threshold and precision were chosen for its own model
        options.update(min_score=None, precision=None)
        return Detector(**options | changes)
    names = flown.model if isinstance(flown.model, tuple) else (flown.model,)
    bundles = [_find(wanted, names) for wanted in header.models]
    precision = header.precision if header.precision != "fp16" else None  # only a GPU has FP16
    options.update(model=bundles, precision=precision)
    return Detector(**options | changes)


def _find(wanted: str, names: tuple[str | None, ...]) -> Bundle:
    for name in (*names, None):
        with suppress(UserError):
            if model_hash(bundle := load_bundle(None if name == "shipped" else name)) == wanted:
                return bundle
    known = ", ".join(Path(each or "shipped").name for each in names)
    raise UserError(
        f"The model that flew ({known}, hash {wanted[:12]}) is not here. Give it with --model."
    )
