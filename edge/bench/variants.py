"""The settings to compare."""

from collections.abc import Sequence
from itertools import product
from math import prod
from pathlib import Path
from typing import NamedTuple

from edge.bundle import Bundle, load_bundle
from edge.detector import Detector
from edge.errors import UserError
from edge.profile import DetectorSettings

MAX_VARIANTS = 12


class Variant(NamedTuple):
    name: str
    settings: DetectorSettings
    size: int | None

    def open(self) -> Detector:
        options = self.settings.model_dump()
        if self.size is None:
            return Detector(**options)
        models = options["model"] if isinstance(options["model"], tuple) else [options["model"]]
        options["model"] = [_resized(each, self.size) for each in models]
        detector = Detector(**options)
        if detector.backend.name == "tensorrt":
            detector.close()
            raise UserError(
                "An engine serves one size. Make a bundle of each with `skyspot export --size`, "
                "build them, and compare those with --model."
            )
        return detector


def _resized(model: str | None, size: int) -> Bundle:
    bundle = load_bundle(model)
    if bundle.manifest.input.fixed:
        raise UserError(f"{model} takes one size only. Import it again at another, or drop --size.")
    return bundle.changed(input=bundle.manifest.input.model_copy(update={"long_side": size}))


def variants(
    base: DetectorSettings,
    models: Sequence[str],
    precisions: Sequence[str],
    sizes: Sequence[int],
    views: Sequence[str],
) -> list[Variant]:
    """Every combination. What is not given comes from `base`."""
    given = {"model": models, "precision": precisions, "size": sizes, "tta": views}
    axes = {name: list(dict.fromkeys(values)) for name, values in given.items() if values}
    if (count := prod(map(len, axes.values()))) > MAX_VARIANTS:
        raise UserError(f"That makes {count} combinations, and the limit is {MAX_VARIANTS}.")
    if odd := [size for size in sizes if size % 32 or not 64 <= size <= 8192]:
        raise UserError(f"--size must be a multiple of 32 from 64 to 8192, not {odd[0]}.")
    stems = [Path(each).stem for each in axes.get("model", [])]  # type: ignore[arg-type]

    def label(axis: str, value: object) -> str:
        if axis == "model" and len(set(stems)) == len(stems):
            return Path(str(value)).stem
        return {"size": f"{value} px", "tta": f"tta {value}"}.get(axis, str(value))

    found = []
    for values in product(*axes.values()):
        chosen = dict(zip(axes, values, strict=True))
        name = ", ".join(label(axis, value) for axis, value in chosen.items() if axes[axis][1:])
        size = chosen.pop("size", None)
        found.append(Variant(name or "Skyspot", base.model_copy(update=chosen), size))  # type: ignore[arg-type]
    return found
