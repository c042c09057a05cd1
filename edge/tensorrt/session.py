"""One loaded engine with its buffers and streams. Only the GPU's own thread may use it."""

from typing import Any

import numpy as np

from edge.arrays import Array, Frame
from edge.errors import UserError
from edge.inference.fit import Fit, Shape
from edge.tensorrt.cache import Engine
from edge.tensorrt.kernel import FitKernel
from edge.tensorrt.libraries import Gpu, recording_logger

INPUT = "frames"
# TensorRT's own table uses an alias that NumPy has removed.
DTYPES = {
    "FLOAT": np.float32,
    "HALF": np.float16,
    "INT32": np.int32,
    "INT64": np.int64,
    "UINT8": np.uint8,
}


class Slot:
    """The page-locked memory of one frame in flight. It grows only if frames do."""

    def __init__(self, gpu: Gpu, outputs: dict[str, tuple[tuple[int, ...], Any]]) -> None:
        self._gpu, cuda = gpu, gpu.cuda
        self.outputs: dict[str, Array] = {
            name: cuda.pagelocked_empty(*kind) for name, kind in outputs.items()
        }
        self.began, self.uploaded, self.fitting, self.fitted = (cuda.Event() for _ in range(4))
        # A blocking wait leaves the core to the camera and the link, where the default spins.
        self.done = cuda.Event(cuda.event_flags.BLOCKING_SYNC)
        self._pixels: Array = np.empty(0, np.uint8)
        self._on_device: Any = None

    def upload(self, frame: Frame, stream: Any) -> int:
        """Copy the frame once, and return its address on the GPU."""
        cuda, mapped = self._gpu.cuda, self._gpu.shares_memory
        if frame.size > self._pixels.size:
            flags = cuda.host_alloc_flags.DEVICEMAP if mapped else 0
            self._pixels = cuda.pagelocked_empty(frame.size, np.uint8, mem_flags=flags)
            self._on_device = (
                self._pixels.base.get_device_pointer() if mapped else cuda.mem_alloc(frame.size)
            )
        staged = self._pixels[: frame.size]
        np.copyto(staged.reshape(frame.shape), frame)
        self.began.record(stream)
        if not mapped:
            cuda.memcpy_htod_async(self._on_device, staged, stream)
        self.uploaded.record(stream)
        return int(self._on_device)

    def seconds(self) -> dict[str, float]:
        """By the GPU's own clock. The engine's time includes the download of its few outputs."""
        return {
            "upload": self.uploaded.time_since(self.began) / 1000,
            "preprocessing": self.fitted.time_since(self.fitting) / 1000,
            "engine": self.done.time_since(self.fitted) / 1000,
        }


class Session:
    def __init__(self, gpu: Gpu, trt: Any, engine: Engine, shape: Shape) -> None:
        self._gpu, cuda = gpu, gpu.cuda
        self._logger = recording_logger(trt)
        self._runtime = trt.Runtime(self._logger)
        self._engine = self._runtime.deserialize_cuda_engine(engine.plan)
        self._context = None if self._engine is None else self._engine.create_execution_context()
        if self._context is None:
            raise UserError(f"TensorRT will not load it ({self._logger.take_errors()})")
        self._kernel = FitKernel(cuda, engine.kernel)
        self._copying, self._computing = cuda.Stream(), cuda.Stream()

        tensors, self._buffers = {}, {}
        for name in map(self._engine.get_tensor_name, range(self._engine.num_io_tensors)):
            size, dtype = (
                tuple(self._engine.get_tensor_shape(name)),
                DTYPES[self._engine.get_tensor_dtype(name).name],
            )
            tensors[name] = size, dtype
            self._buffers[name] = cuda.mem_alloc(int(np.prod(size)) * np.dtype(dtype).itemsize)
            self._context.set_tensor_address(name, int(self._buffers[name]))
        if tensors.pop(INPUT, None) != ((1, *shape, 3), np.uint8):
            raise UserError(f"it does not take one uint8 frame of {shape[1]}×{shape[0]}")
        self._outputs = tensors
        self._free = [Slot(gpu, tensors) for _ in range(2)]

    def start(self, frame: Frame, fit: Fit) -> Slot:
        """Queue all of one frame's work and return at once. The frame is free to reuse."""
        slot = self._free.pop() if self._free else Slot(self._gpu, self._outputs)
        address = slot.upload(frame, self._copying)
        self._computing.wait_for_event(slot.uploaded)
        slot.fitting.record(self._computing)
        self._kernel.launch(
            fit, address, frame.shape[2], int(self._buffers[INPUT]), self._computing
        )
        slot.fitted.record(self._computing)
        self._execute(self._context)
        for name, array in slot.outputs.items():
            self._gpu.cuda.memcpy_dtoh_async(array, self._buffers[name], self._computing)
        slot.done.record(self._computing)
        return slot

    def _execute(self, context: Any) -> None:
        if not context.execute_async_v3(self._computing.handle):
            raise RuntimeError(f"TensorRT failed to run the engine: {self._logger.take_errors()}")

    def layer_seconds(self, trt: Any, runs: int) -> dict[str, float]:
        """On the last frame. A profiler slows its context for good, so it gets its own."""
        seconds: dict[str, float] = {}

        class Profiler(trt.IProfiler):
            def report_layer_time(self, layer_name: str, ms: float) -> None:
                seconds[layer_name] = seconds.get(layer_name, 0) + ms / 1000 / runs

        assert self._engine is not None
        context, profiler = self._engine.create_execution_context(), Profiler()
        context.profiler = profiler
        for name, buffer in self._buffers.items():
            context.set_tensor_address(name, int(buffer))
        for _ in range(runs):
            self._execute(context)
            self._computing.synchronize()
        return seconds

    def finish(self, slot: Slot) -> dict[str, Array]:
        slot.done.synchronize()
        # Copies, since page-locked memory must be freed by this thread. They are about 200 kB.
        outputs = {name: np.array(array) for name, array in slot.outputs.items()}
        self._free.append(slot)
        return outputs

    def close(self) -> None:
        self._computing.synchronize()
        # TensorRT wants its context gone before its engine, and that before its runtime.
        self._context = None
        self._engine = None
        vars(self).clear()
