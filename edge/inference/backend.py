"""The interface that every back end has, and the choice between them."""

from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from typing import Protocol

from edge.arrays import Frame
from edge.bundle import Bundle
from edge.errors import UserError, suggest
from edge.inference.decode import Outputs
from edge.inference.fit import Fit, Shape, View
from edge.laps import Laps
from edge.manifest import Precision
from edge.tensorrt.libraries import is_jetson, tensorrt_is_usable

BACKENDS = ("auto", "tensorrt", "openvino")


class Backend(Protocol):
    name: str
    precision: Precision
    laps: Laps
    any_shape: bool  # whether a frame may be scaled down into an engine made for others

    def run(
        self, jobs: Iterable[tuple[Frame, View]], shape: Shape | None = None
    ) -> Iterator[tuple[Outputs, Fit]]:
        """The outputs for each job, in order. They are valid until the next are asked for.

        `shape` sets the input shape, where each frame would otherwise choose its own.
        """

    def layer_seconds(self, frame: Frame, view: View, runs: int) -> dict[str, float]:
        """The mean time of each layer, as the engine has fused them."""

    def close(self) -> None: ...


def open_backend(bundle: Bundle, name: str, precision: str | None) -> Backend:
    if name not in BACKENDS:
        raise UserError(f"Unknown back end '{name}'. {suggest(name, BACKENDS)}")
    if name == "tensorrt" or (name == "auto" and (is_jetson() or tensorrt_is_usable())):
        from edge.tensorrt.backend import TensorRTBackend

        return TensorRTBackend(bundle, bundle.choose_precision(precision, "fp16"))
    if not find_spec("openvino"):
        raise UserError("The CPU back end needs OpenVINO. Run: pip install openvino")
    from edge.inference.cpu import OpenVINOBackend, has_exact_int8

    if precision is None and bundle.has_int8 and not has_exact_int8():
        precision = "fp32"  # INT8 would have to sum in float here, which is slower
    return OpenVINOBackend(bundle, bundle.choose_precision(precision, "fp32"))
