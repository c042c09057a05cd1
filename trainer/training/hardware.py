"""The device, precision and rank that this process trains with."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import distributed

from edge.errors import UserError

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    dtype: torch.dtype
    rank: int = 0
    ranks: int = 1
    local_ranks: int = 1

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32)

    def scaler(self) -> torch.amp.GradScaler:
        return torch.amp.GradScaler(self.device.type, enabled=self.dtype == torch.float16)

    def agree(self, value: float) -> float:
        """Rank 0's value, on every rank."""
        if self.ranks == 1:
            return value
        shared = torch.tensor(value, dtype=torch.float64, device=self.device)
        distributed.broadcast(shared, 0)
        return shared.item()

    def __str__(self) -> str:
        on_gpu = self.device.type == "cuda"
        name = (
            torch.cuda.get_device_name(self.device)
            if on_gpu
            else f"{torch.get_num_threads()} CPU threads"
        )
        return f"{self.ranks} × {name}" if self.ranks > 1 else name


def choose_hardware(name: str = "auto") -> Hardware:
    if name not in ("auto", "cpu", "cuda"):
        raise UserError(f"Unknown device '{name}'. Use auto, cpu or cuda.")
    if name == "cuda" and not torch.cuda.is_available():
        raise UserError("PyTorch sees no CUDA device. Check the driver, or use --device cpu.")
    rank, ranks = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    if name != "cpu" and torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        dtype = torch.bfloat16 if native else torch.float16
    else:
        device = torch.device("cpu")
        # Emulated BF16 is slower than FP32.
        dtype = torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32
        _keep_freed_memory()
    return Hardware(device, dtype, rank, ranks, int(os.environ.get("LOCAL_WORLD_SIZE", 1)))


def _keep_freed_memory() -> None:
    """Stop glibc from returning each step's tensors to the kernel, only to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        for option in M_TRIM_THRESHOLD, M_MMAP_THRESHOLD:
            ctypes.CDLL(None).mallopt(option, 1 << 30)


@contextmanager
def process_group(hardware: Hardware) -> Iterator[None]:
    """Join the other ranks that torchrun started, if there are any."""
    if hardware.ranks == 1:
        yield
        return
    distributed.init_process_group("nccl" if hardware.device.type == "cuda" else "gloo")
    try:
        yield
    finally:
        distributed.destroy_process_group()
