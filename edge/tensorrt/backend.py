"""Running frames through stored TensorRT engines."""

import weakref
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial

from edge.arrays import Frame
from edge.bundle import SHIPPED_BUNDLE, Bundle
from edge.errors import UserError
from edge.inference.decode import Outputs
from edge.inference.fit import PLAIN, Fit, Shape, View
from edge.laps import Laps
from edge.manifest import Precision
from edge.reference import reference_shapes, shapes_holding
from edge.tensorrt.cache import Engine, EngineKey, load_engine
from edge.tensorrt.libraries import Gpu, load
from edge.tensorrt.session import Session, Slot


class TensorRTBackend:
    name = "tensorrt"
    precision: Precision

    def __init__(self, bundle: Bundle, precision: Precision) -> None:
        if precision == "bf16":
            raise UserError("BF16 is for the CPU. Use --precision fp16, or --backend openvino.")
        self.precision, self.laps = precision, Laps()
        self._bundle = bundle
        self.any_shape = False
        self.trt = load("tensorrt")
        self.gpu = Gpu()
        self._sessions: dict[Shape, Session] = {}
        self._shape_for: dict[tuple[Shape, View], Shape] = {}
        # The CUDA thread holds these, so that their memory is never freed by another.
        self._in_flight: dict[int, Slot] = {}
        self._close = weakref.finalize(self, _release, self.gpu, self._sessions, self._in_flight)

    def key(self, shape: Shape) -> EngineKey:
        return EngineKey.of(
            self._bundle, self.precision, shape, self.trt.__version__, self.gpu.name
        )

    def load(self, shape: Shape, engine: Engine | None = None) -> None:
        """Use `engine` for inputs of `shape`; by default the stored one."""
        chosen = engine or load_engine(self.key(shape))

        def replace() -> None:
            if shape in self._sessions:
                self._sessions.pop(shape).close()
            self._sessions[shape] = Session(self.gpu, self.trt, chosen, shape)

        self._shape_for.clear()
        self.gpu.call(replace)

    def _find_shape(self, frame: Shape, view: View) -> Shape:
        causes = []
        convention, (height, width) = self._bundle.manifest.input, view.shape(frame)
        # A camera may change its mode in flight. An engine of another shape then beats none.
        others = sorted(
            reference_shapes(convention, [view.zoom]),
            key=lambda each: -min(each[0] / height, each[1] / width),
        )
        for shape in shapes_holding(frame, view, convention) + others * self.any_shape:
            try:
                if shape not in self._sessions:
                    self.load(shape)
                return shape
            except UserError as error:
                causes.append(str(error))
        model = (
            "" if self._bundle.path in (None, SHIPPED_BUNDLE) else f" --model {self._bundle.path}"
        )
        raise UserError(
            f"There is no {self.precision.upper()} engine for {frame[1]}×{frame[0]} frames: "
            f"{causes[0]}. "
            f"Run: skyspot build{model} --precision {self.precision} --frame {frame[1]}x{frame[0]}"
            + (", with the same --tta" if view != PLAIN else "")
        )

    def run(
        self, jobs: Iterable[tuple[Frame, View]], shape: Shape | None = None
    ) -> Iterator[tuple[Outputs, Fit]]:
        pending: deque[tuple[int, Fit]] = deque()
        try:
            for frame, view in jobs:
                key = frame.shape[:2], view
                if shape is None and key not in self._shape_for:
                    found = self._find_shape(*key)
                    self._shape_for[key] = found
                fit = self._bundle.manifest.input.fit(*key, shape or self._shape_for[key])
                pending.append((self.gpu.call(partial(self._start, frame, fit)), fit))
                self.laps.mark("upload")
                if len(pending) > 1:
                    yield self.gpu.call(partial(self._finish, *pending.popleft()))
            while pending:
                yield self.gpu.call(partial(self._finish, *pending.popleft()))
        finally:
            for abandoned in pending:
                with suppress(UserError):  # closed already
                    self.gpu.call(partial(self._finish, *abandoned))

    def _start(self, frame: Frame, fit: Fit) -> int:
        slot = self._sessions[fit.input].start(frame, fit)
        self._in_flight[id(slot)] = slot
        return id(slot)

    def _finish(self, ticket: int, fit: Fit) -> tuple[Outputs, Fit]:
        slot = self._in_flight.pop(ticket)
        outputs = self._sessions[fit.input].finish(slot)
        self.laps.skip()
        for stage, seconds in slot.seconds().items():
            self.laps.add(stage, seconds)
        return outputs, fit

    def layer_seconds(self, frame: Frame, view: View, runs: int) -> dict[str, float]:
        ((_, fit),) = self.run([(frame, view)])
        return self.gpu.call(lambda: self._sessions[fit.input].layer_seconds(self.trt, runs))

    def close(self) -> None:
        self._close()


def _release(gpu: Gpu, sessions: dict[Shape, Session], in_flight: dict[int, Slot]) -> None:
    def free() -> None:
        while sessions:
            sessions.popitem()[1].close()
        in_flight.clear()

    gpu.call(free)
    gpu.close()
