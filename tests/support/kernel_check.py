"""Running the preprocessing kernel through whichever pycuda is installed."""

import numpy as np

from edge.inference.fit import Fit, Placement, View
from edge.tensorrt.kernel import FitKernel, compile_kernel
from edge.tensorrt.libraries import Gpu
from edge.tensorrt.session import Slot

INVERT = np.arange(255, -1, -1, dtype=np.uint8).repeat(3).tobytes()
CASES = [
    ((1080, 1920, 3), (736, 1280), View()),
    ((720, 1280, 4), (736, 1280), View(mirror=True)),
    ((90, 61, 3), (256, 192), View(flip=True, tones=INVERT)),
    ((300, 400, 4), (128, 128), View((0.25, 0.5, 1, 1), mirror=True, flip=True)),
    ((1, 1, 3), (32, 32), View()),
    ((90, 200, 3), (128, 128), View(), Placement(114, centred=True)),
    ((90, 200, 3), (300, 300), View(mirror=True), Placement(stretched=True)),
]


def worst_difference_from_cpu(frame_shape, input_shape, *manner):
    frame = np.random.default_rng(0).integers(0, 256, frame_shape, np.uint8)
    fit, expected = (
        Fit(frame_shape[:2], input_shape, *manner),
        np.empty((*input_shape, 3), np.uint8),
    )
    fit.paint(frame, expected)
    gpu = Gpu()

    def paint():
        cuda, slot = gpu.cuda, Slot(gpu, {"canvas": (expected.shape, np.uint8)})
        stream, target, kernel = (
            cuda.Stream(),
            cuda.mem_alloc(expected.size),
            FitKernel(cuda, compile_kernel()),
        )
        kernel.launch(fit, slot.upload(frame, stream), frame_shape[2], int(target), stream)
        cuda.memcpy_dtoh_async(slot.outputs["canvas"], target, stream)
        stream.synchronize()
        return np.abs(slot.outputs["canvas"].astype(int) - expected).max()

    try:
        return gpu.call(paint)
    finally:
        gpu.close()
