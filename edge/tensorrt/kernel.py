"""Compiling and launching the preprocessing kernel in fit.cu."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np

from edge.errors import UserError
from edge.inference.fit import Fit
from edge.tensorrt.libraries import load

SOURCE = Path(__file__).with_name("fit.cu").read_text(encoding="utf-8")
BLOCK = (32, 8, 1)


def compile_kernel() -> bytes:
    """A cubin for this GPU. It is stored with the engine, so flights need no nvcc."""
    # JetPack installs nvcc without putting it on PATH.
    nvcc = shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")
    if nvcc is None:
        raise UserError(
            "Building an engine needs nvcc. Install the CUDA toolkit (nvidia-jetpack on a Jetson)."
        )
    try:
        return bytes(
            load("pycuda.compiler").compile(SOURCE, nvcc=nvcc, no_extern_c=True, cache_dir=False)
        )
    except load("pycuda.driver").CompileError as error:
        raise UserError(
            f"nvcc failed: {error}. Check that the CUDA toolkit supports this GPU."
        ) from None


class FitKernel:
    def __init__(self, cuda: Any, cubin: bytes) -> None:
        self._cuda = cuda
        self._module = cuda.module_from_buffer(cubin)
        self._function = self._module.get_function("fit")
        self._function.prepare("PPP" + "i" * 15)
        self._tables: dict[bytes, Any] = {}

    def launch(self, fit: Fit, frame: int, channels: int, target: int, stream: Any) -> None:
        view, (height, width) = fit.view, fit.input
        if view.tones and view.tones not in self._tables:
            self._tables[view.tones] = self._cuda.mem_alloc(len(view.tones))
            self._cuda.memcpy_htod(self._tables[view.tones], np.frombuffer(view.tones, np.uint8))
        tones = int(self._tables[view.tones]) if view.tones else 0
        grid = -(-width // BLOCK[0]), -(-height // BLOCK[1])
        source = fit.frame[1], channels, *view.region(fit.frame)
        place = *fit.content, width, height, int(view.mirror), int(view.flip), fit.placement.padding
        self._function.prepared_async_call(
            grid, BLOCK, stream, frame, tones, target, *source, *place
        )
