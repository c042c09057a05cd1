"""The optimiser, its schedule and the running average of the weights."""

import copy
from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from trainer.models.head import OffsetHead
from trainer.training.hardware import Hardware
from trainer.training.recipe import Recipe

MIN_HEAD_RATE = 1e-3  # a new class starts from nothing, however gently the rest is tuned
WARM_UP = 0.03
DECAY_START = 0.3
MAX_GRADIENT_NORM = 10.0
MAX_AVERAGE_DECAY = 0.9995


def rate_factor(progress: float) -> float:
    """Rise, hold, then fall in a line to almost nothing as the budget runs out."""
    return max(min(progress / WARM_UP, 1.0, (1 - progress) / (1 - DECAY_START)), 0.01)


def _as_matrix(kernel: Tensor) -> Tensor:
    return kernel.permute(0, 2, 3, 1).reshape(len(kernel), -1)


class _InFloat(TorchFunctionMode):
    """Undoes Muon's cast to BF16, whose emulation can take most of a step."""

    def __torch_function__(
        self, function: Any, _types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **(kwargs or {}))
        is_short = isinstance(result, Tensor) and result.dtype == torch.bfloat16
        return result.float() if is_short else result


class Optimiser:
    """Muon for the hidden dense convolutions, and AdamW for all else."""

    def __init__(self, network: nn.Module, recipe: Recipe, hardware: Hardware) -> None:
        self._rate, self._scaler = recipe.learning_rate, hardware.scaler()
        self._arithmetic = nullcontext if hardware.dtype == torch.bfloat16 else _InFloat
        self._trained = [each for each in network.parameters() if each.requires_grad]
        heads = {p for m in network.modules() if isinstance(m, OffsetHead) for p in m.parameters()}
        hidden = [p for p in self._trained if p.ndim == 4 and p.shape[1] > 1 and p not in heads]
        # Muon takes matrices. Channels-last kernels flatten to them without a copy.
        self._matrices = {
            kernel: kernel.detach().permute(0, 2, 3, 1).view(len(kernel), -1)
            for kernel in (hidden if recipe.optimiser == "muon" else [])
        }
        rest = [each for each in self._trained if each not in self._matrices]
        groups = [
            {
                "params": [p for p in rest if (p.ndim > 1, p in heads) == (decays, is_head)],
                "weight_decay": recipe.weight_decay * decays,
                "peak": max(self._rate, MIN_HEAD_RATE * is_head),
            }
            for decays in (True, False)
            for is_head in (True, False)
        ]
        self._parts: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)
        ]
        if self._matrices:
            matrices = list(self._matrices.values())
            self._parts.append(
                torch.optim.Muon(
                    matrices, weight_decay=recipe.weight_decay, adjust_lr_fn="match_rms_adamw"
                )
            )

    def step(self, loss: Tensor, progress: float) -> None:
        self._scaler.scale(loss).backward()
        if self._scaler.is_enabled():
            # Done through one optimiser, so that an overflow anywhere skips the step everywhere.
            whole = torch.optim.SGD(self._trained)
            self._scaler.unscale_(whole)
            self._scaler.update()
        norm = nn.utils.clip_grad_norm_(self._trained, MAX_GRADIENT_NORM, foreach=True)
        if norm.isfinite():
            for kernel, matrix in self._matrices.items():
                matrix.grad = None if kernel.grad is None else _as_matrix(kernel.grad)
            for part in self._parts:
                for group in part.param_groups:
                    group["lr"] = group.get("peak", self._rate) * rate_factor(progress)
                with self._arithmetic():
                    part.step()
        for parameter in self._trained:
            parameter.grad = None

    def tensors(self) -> dict[str, Tensor]:
        """The state, keyed by the parameter's place in the network."""
        return {
            f"{index}.{name}": value
            for index, parameter in enumerate(self._trained)
            for part in self._parts
            for name, value in part.state.get(self._matrices.get(parameter, parameter), {}).items()
        }

    def load(self, tensors: Mapping[str, Tensor]) -> None:
        for key, value in tensors.items():
            index, name = key.split(".")
            parameter = self._trained[int(index)]
            owner = self._matrices.get(parameter, parameter)
            restored = (
                torch.empty_like(owner).copy_(value) if value.ndim else value.to(owner.device)
            )
            self._parts[parameter in self._matrices].state[owner][name] = restored


class Average:
    """An exponential average of the weights, over about the last twentieth of the run."""

    def __init__(self, network: nn.Module) -> None:
        self.network = copy.deepcopy(network).eval().requires_grad_(False)
        self._live, self._averaged = (
            [each for each in source.state_dict().values() if each.is_floating_point()]
            for source in (network, self.network)
        )

    def update(self, step: int) -> None:
        decay = min(step / (step + 20), MAX_AVERAGE_DECAY)
        torch._foreach_lerp_(self._averaged, self._live, 1 - decay)
