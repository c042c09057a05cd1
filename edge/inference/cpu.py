"""The desktop back end: OpenVINO, running the same graphs that TensorRT takes."""

import sys
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from importlib import import_module
from typing import Any

from edge.arrays import Frame
from edge.bundle import Bundle
from edge.errors import UserError
from edge.inference.decode import Outputs
from edge.inference.fit import Fit, Shape, View
from edge.inference.overflow import sums_exactly
from edge.inference.rewrites import is_quantised, rewrite
from edge.laps import Laps
from edge.manifest import Precision
from edge.native import load_openvinos_libraries

CONVERTER = "openvino.tools.ovc"
KEPT_SHAPES = 6


@cache
def _core() -> Any:
    if not load_openvinos_libraries():
        raise UserError(
            "OpenCV has loaded a TBB that is too old for OpenVINO. Import edge before cv2."
        )
    # Importing the converter sends a usage event. Blocked for this one import, it is left out.
    blocked = sys.modules.setdefault(CONVERTER, None) is None  # type: ignore[arg-type]
    try:
        import openvino
    finally:
        if blocked:
            del sys.modules[CONVERTER]
    vars(openvino).setdefault("convert_model", _convert_model)
    return openvino.Core()


def _convert_model(*arguments: Any, **options: Any) -> Any:
    """For other code in the process, which would otherwise find the converter gone."""
    return import_module(CONVERTER).convert_model(*arguments, **options)


def _options(floats: str) -> dict[str, Any]:
    # Left to itself, OpenVINO would run the float layers in BF16.
    return {"INFERENCE_PRECISION_HINT": floats, "PERFORMANCE_HINT": "LATENCY"}


@cache
def has_exact_int8() -> bool:
    return sums_exactly(_core(), _options("f32"))


class CpuGraph:
    """An ONNX graph, compiled for each input shape as it is first met."""

    def __init__(self, graph: bytes, floats: str = "f32", kept_shapes: int = KEPT_SHAPES) -> None:
        self._graph, self._floats = graph, floats
        self.request = lru_cache(kept_shapes)(self.compile)

    def compile(self, shape: Shape, counted: bool = False) -> "Request":
        core = _core()
        try:
            model = core.read_model(self._graph)
            model.reshape([1, *shape, 3])
        except RuntimeError as error:
            cause = str(error).strip().splitlines()[-1]
            raise UserError(
                f"OpenVINO cannot load this model ({cause}). Export it again."
            ) from None
        rewrite(model)
        options = _options(self._floats) | {"PERF_COUNT": counted}
        if is_quantised(model) and not has_exact_int8():
            options["LP_TRANSFORMS_MODE"] = False  # the same roundings, with the sums in float
        return Request(core.compile_model(model, "CPU", options), shape)

    def __call__(self, canvas: Frame) -> Outputs:
        request = self.request(canvas.shape[:2])
        request.canvas[:] = canvas
        return request.run()


class Request:
    """One compiled shape. The canvas and the outputs are OpenVINO's own memory."""

    def __init__(self, compiled: Any, shape: Shape) -> None:
        self._request = compiled.create_infer_request()
        self._names = [min(port.names, key=len) for port in compiled.outputs]
        self.canvas: Frame = self._request.get_input_tensor().data.reshape(*shape, 3)

    def run(self) -> Outputs:
        result = self._request.infer(share_outputs=True)
        return dict(zip(self._names, result.to_tuple(), strict=True))

    def layer_seconds(self, runs: int) -> dict[str, float]:
        for _ in range(runs):
            self.run()
        layers = self._request.profiling_info  # each a mean over all runs
        return {each.node_name: each.real_time.total_seconds() for each in layers}


def _arithmetic(precision: Precision) -> str:
    """OpenVINO's name for the type in which the float layers compute."""
    if precision in ("fp32", "int8"):
        return "f32"
    is_native = precision.upper() in _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    if precision == "fp16":
        return "f16" if is_native else "f32"
    if not is_native:
        raise UserError("This processor has no BF16. Use --precision fp32 or int8.")
    return "bf16"


class OpenVINOBackend:
    name = "openvino"
    any_shape = False  # never needed: each shape is compiled when it is met

    def __init__(self, bundle: Bundle, precision: Precision) -> None:
        self.precision, self.laps = precision, Laps()
        graph = bundle.graph(precision)
        if precision == "fp16":
            from edge.half import to_half

            graph = to_half(graph)
        self._graph = CpuGraph(graph, _arithmetic(precision))
        self._convention = bundle.manifest.input

    def run(
        self, jobs: Iterable[tuple[Frame, View]], shape: Shape | None = None
    ) -> Iterator[tuple[Outputs, Fit]]:
        for frame, view in jobs:
            fit = self._convention.fit(frame.shape[:2], view, shape)
            request = self._graph.request(fit.input)
            fit.paint(frame, request.canvas)
            self.laps.mark("preprocessing")
            outputs = request.run()
            self.laps.mark("engine")
            yield outputs, fit

    def layer_seconds(self, frame: Frame, view: View, runs: int) -> dict[str, float]:
        fit = self._convention.fit(frame.shape[:2], view)
        request = self._graph.compile(fit.input, counted=True)
        fit.paint(frame, request.canvas)
        return request.layer_seconds(runs)

    def close(self) -> None:
        self._graph.request.cache_clear()
