"""A bundle's reference outputs, which an engine must reproduce before it is used."""

import io
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from edge.arrays import Array, Frame
from edge.bundle import Bundle
from edge.errors import UserError
from edge.inference.backend import Backend
from edge.inference.decode import Candidates, select
from edge.inference.fit import PLAIN, ZOOMS, Shape, View
from edge.manifest import InputConvention, Precision

PICTURE = "reference.png"
ASPECTS = ((9, 21), (9, 16), (10, 16), (2, 3), (3, 4), (1, 1), (4, 3), (16, 9))  # height, width
COMPARED_CELLS = 200
MIN_SHARE_FOUND = 0.9
# Rounding errors grow with a logit's size, while beyond this they barely move its score.
PLAIN_LOGITS = 6.0


class Tolerance(NamedTuple):
    """Limits on the mean absolute error. The worst error may be ten times as large."""

    logits: float
    offsets: float


# Two right INT8 engines round differently in a few places, and each later layer spreads that.
TOLERANCES: dict[Precision, Tolerance] = {
    "fp32": Tolerance(0.02, 0.01),
    "fp16": Tolerance(0.06, 0.03),
    "int8": Tolerance(0.3, 0.15),
}


def reference_shapes(convention: InputConvention, zooms: Sequence[float] = ZOOMS) -> list[Shape]:
    """The input shapes that have reference outputs, and so can have engines; smallest first."""
    shapes = {convention.shape_for(aspect, zoom) for aspect in ASPECTS for zoom in zooms}
    return sorted(shapes, key=lambda each: (each[0] * each[1], each))


def shapes_holding(frame: Shape, view: View, convention: InputConvention) -> list[Shape]:
    height, width = convention.fit(frame, view).input
    shapes = reference_shapes(convention, [view.zoom])
    return [each for each in shapes if each[0] >= height and each[1] >= width]


def _file_name(precision: Precision) -> str:
    return f"reference-{'int8' if precision == 'int8' else 'float'}.npz"


def reference_frame(bundle: Bundle, shape: Shape) -> Frame:
    """The picture tiled over `shape` and doubled, so that right scaling gives it back exactly."""
    tile = cv2.imdecode(np.frombuffer(bundle.files[PICTURE], np.uint8), cv2.IMREAD_COLOR)
    assert tile is not None, "the bundle's hashes cover the picture"
    tiled = np.tile(tile, (shape[0] // tile.shape[0] + 1, shape[1] // tile.shape[1] + 1, 1))
    return tiled[: shape[0], : shape[1]].repeat(2, axis=0).repeat(2, axis=1)


def _candidates(bundle: Bundle, backend: Backend, shape: Shape) -> Candidates:
    ((outputs, _),) = backend.run([(reference_frame(bundle, shape), PLAIN)], shape)
    return select(outputs, 0)


def record_reference(bundle: Bundle, backend: Backend) -> Bundle:
    arrays: dict[str, Array] = {}
    for shape in reference_shapes(bundle.manifest.input):
        found = _candidates(bundle, backend, shape)
        best = np.argsort(-found.logits.max(axis=1), kind="stable")[:COMPARED_CELLS]
        arrays |= {
            f"{shape[0]}x{shape[1]}-{name}": each[best] for name, each in found._asdict().items()
        }
    stream = io.BytesIO()
    np.savez(stream, **arrays)  # type: ignore[arg-type]
    return bundle.changed({_file_name(backend.precision): stream.getvalue()})


def _worst(error: Array, precision: Precision) -> float:
    """Right INT8 engines can differ widely in a lone value, so there a cell or a column counts."""
    if precision != "int8":
        return float(error.max())
    return float(max(error.mean(axis=0).max(), error.mean(axis=1).max()))


def check_reference(bundle: Bundle, backend: Backend, shape: Shape) -> None:
    """Raise, naming the difference, unless `backend` gives the bundle's outputs at `shape`."""
    stored = np.load(io.BytesIO(bundle.files[_file_name(backend.precision)]))
    wanted = Candidates(*(stored[f"{shape[0]}x{shape[1]}-{name}"] for name in Candidates._fields))
    got = _candidates(bundle, backend, shape)
    _, ours, theirs = np.intersect1d(got.cells, wanted.cells, return_indices=True)
    faults = []
    if len(ours) < MIN_SHARE_FOUND * len(wanted.cells):
        faults.append(
            f"only {len(ours)} of the {len(wanted.cells)} best cells are among its candidates"
        )
    else:
        for name, limit in TOLERANCES[backend.precision]._asdict().items():
            expected = getattr(wanted, name)[theirs]
            error = np.abs(getattr(got, name)[ours] - expected)
            if name == "logits":
                error /= np.maximum(np.abs(expected) / PLAIN_LOGITS, 1)
            worst = _worst(error, backend.precision)
            if not (error.mean() <= limit and worst <= 10 * limit):  # so NaN fails too
                faults.append(
                    f"its {name} are off by {error.mean():.3f} on average and {worst:.3f} at "
                    f"worst (limits {limit} and {10 * limit:g})"
                )
    if faults:
        raise UserError(
            f"The {backend.precision.upper()} engine is refused, "
            "as it does not reproduce the model's "
            f"reference outputs: {'; '.join(faults)}. Try another --precision or TensorRT version."
        )
