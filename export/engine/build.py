"""Building the engines that are missing, and keeping only those that give right answers."""

import hashlib
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass

from calib.rules import check_rules
from edge.bundle import Bundle
from edge.console import console, progress_bar
from edge.errors import UserError
from edge.files import cache_folder
from edge.inference.fit import Shape
from edge.manifest import Precision
from edge.reference import check_reference
from edge.tensorrt.backend import TensorRTBackend
from edge.tensorrt.cache import Engine, store_engine
from edge.tensorrt.kernel import compile_kernel
from export.engine.graph import engine_graph
from export.engine.plan import build_plan, check_version, is_strongly_typed
from export.engine.shapes import engine_shapes


@dataclass(frozen=True)
class BuildOptions:
    workspace_mib: int = 1024  # a Jetson's CPU and GPU share their memory
    top_k: bool = True
    force: bool = False
    tta: str | Sequence[str] | None = None


def build_engines(
    bundle: Bundle, precision: Precision, frames: Sequence[Shape], options: BuildOptions
) -> None:
    for shape in engine_shapes(bundle, frames, options.tta):
        with closing(TensorRTBackend(bundle, precision)) as backend:
            name = f"{precision.upper()} engine for {shape[1]}×{shape[0]}"
            if not options.force:
                try:
                    backend.load(shape)
                    console.print(f"The {name} is up to date.")
                    continue
                except UserError as cause:
                    console.print(f"Building the {name}: {cause}. This takes minutes on a Jetson.")
            engine = _build(bundle, backend, shape, options)
            try:
                backend.load(shape, engine)
            except UserError as cause:
                raise UserError(
                    f"The new {name} is refused: {cause}. Try another --precision."
                ) from None
            check_reference(bundle, backend, shape)
            store_engine(backend.key(shape), engine)
            console.print(
                f"The {name} reproduces the reference outputs. Saved {backend.key(shape).path}"
            )


def _build(bundle: Bundle, backend: TensorRTBackend, shape: Shape, options: BuildOptions) -> Engine:
    trt, gpu, precision = backend.trt, backend.gpu, backend.precision
    check_version(trt.__version__)
    graph = engine_graph(bundle, precision, shape, is_strongly_typed(trt), options.top_k)
    check_rules(graph)
    kernel = gpu.call(compile_kernel)
    machine = hashlib.sha256(f"{trt.__version__} {gpu.name}".encode()).hexdigest()[:16]
    timings = cache_folder() / "engines" / f"{machine}.timings"
    with progress_bar() as bar:
        task = bar.add_task("Building", total=1)

        def show(fraction: float) -> None:
            bar.update(task, completed=fraction)

        plan = gpu.call(
            lambda: build_plan(trt, graph, precision, options.workspace_mib, timings, show)
        )
    return Engine(plan, kernel)
