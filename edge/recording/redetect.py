"""The detector for a replay: the one that flew, with the user's changes."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from edge.bundle import NAMED_BUNDLES, load_bundle
from edge.errors import UserError
from edge.profile import DetectorSettings
from edge.recording.header import FlightHeader


def settings_for(
    header: FlightHeader, flown: DetectorSettings, changes: dict[str, Any]
) -> DetectorSettings:
    options = flown.model_dump() | {"backend": "auto"}
    if "model" in changes:  # the flight's threshold and precision were chosen for its own model
        options.update(min_score=None, precision=None)
    else:
        names = flown.model if isinstance(flown.model, tuple) else (flown.model or "shipped",)
        options["model"] = [_find(wanted, names) for wanted in header.models]
        options["precision"] = None if header.precision == "fp16" else header.precision  # for GPUs
    # Not validated here, since the detector names what is wrong with an option.
    chosen = options | changes
    return flown.model_copy(update=chosen | {"model": tuple(chosen["model"])})


def _find(wanted: str, names: tuple[str, ...]) -> str:
    for name in (*names, *NAMED_BUNDLES):
        with suppress(UserError):
            if load_bundle(name).file_hash() == wanted:
                return name
    known = ", ".join(Path(each).name for each in names)
    raise UserError(
        f"The model that flew ({known}, hash {wanted[:12]}) is not here. Give it with --model."
    )
