"""From ONNX to a serialised plan, on TensorRT 8.6 to 11."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from edge.errors import UserError
from edge.files import write_atomically
from edge.manifest import Precision
from edge.tensorrt.libraries import recording_logger

OLDEST = (8, 6)


def is_strongly_typed(trt: Any) -> bool:
    return not hasattr(trt.BuilderFlag, "FP16")


def check_version(version: str) -> None:
    if tuple(int(part) for part in version.split(".")[:2]) < OLDEST:
        raise UserError(
            f"TensorRT {version} is too old. Skyspot needs 8.6 or later (JetPack 6 or 7)."
        )


def build_plan(
    trt: Any,
    graph: bytes,
    precision: Precision,
    workspace_mib: int,
    timings: Path,
    on_progress: Callable[[float], None] = lambda _: None,
) -> bytes:
    logger = recording_logger(trt)
    builder = trt.Builder(logger)
    # Flags are looked up by name, because their numbers differ between versions.
    typed = is_strongly_typed(trt)
    flag = (
        trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED
        if typed
        else trt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH
    )
    network = builder.create_network(1 << int(flag))
    parser = trt.OnnxParser(network, logger)
    if not parser.parse(graph):
        causes = "; ".join(parser.get_error(index).desc() for index in range(parser.num_errors))
        raise UserError(
            f"TensorRT {trt.__version__} cannot read the graph: {causes}. Export the model again."
        )

    config = builder.create_builder_config()
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, workspace_mib << 20)
    if not typed and precision != "fp32":
        config.set_flag(trt.BuilderFlag.FP16)
        if precision == "int8":
            config.set_flag(trt.BuilderFlag.INT8)
    # The cache and the monitor must outlive the build, so both stay in variables.
    cache = config.create_timing_cache(timings.read_bytes() if timings.exists() else b"")
    if cache is None or not config.set_timing_cache(cache, False):  # damaged, or another device's
        logger.take_errors()
        cache = config.create_timing_cache(b"")
        config.set_timing_cache(cache, False)
    if hasattr(trt, "IProgressMonitor"):
        config.progress_monitor = monitor = _monitor(trt, on_progress)  # noqa: F841

    plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise UserError(
            f"TensorRT {trt.__version__} could not build the engine: {logger.take_errors()}. "
            "Try a larger --workspace, --no-top-k or another --precision."
        )
    if (measured := cache.serialize()) is not None:
        write_atomically(timings, bytes(measured))
    return bytes(plan)


def _monitor(trt: Any, on_progress: Callable[[float], None]) -> Any:
    class Monitor(trt.IProgressMonitor):
        """Turns TensorRT's nested phases into one fraction."""

        def __init__(self) -> None:
            trt.IProgressMonitor.__init__(self)
            self._phases: dict[str, list[int]] = {}

        def phase_start(self, phase_name: str, parent_phase: str | None, num_steps: int) -> None:
            self._phases[phase_name] = [0, max(num_steps, 1)]

        def step_complete(self, phase_name: str, step: int) -> bool:
            if phase_name in self._phases:
                self._phases[phase_name][0] = step + 1
            fraction = 0.0
            for done, total in reversed(self._phases.values()):
                fraction = (done + fraction) / total
            on_progress(min(fraction, 1.0))
            return True

        def phase_finish(self, phase_name: str) -> None:
            self._phases.pop(phase_name, None)

    return Monitor()
