"""Quantisation-aware fine-tuning: the INT8 graph learns to give the float graph's outputs.

It works on the ONNX graph itself, so it needs neither a checkpoint nor labels. It tunes each
channel's gain and bias, and each feature map's range. The kernels' integers stay as they are: in a
short run, moving them adds more rounding noise than it removes.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from onnx import NodeProto
from torch import Tensor
from torch.nn import functional

from calib.graph import Graph, attributes
from calib.qdq import activation_scales, layer_names, quantised_inputs, round_kernel, scale_groups
from calib.ranges import LEVELS
from calib.selection import Canvases
from edge.console import with_progress
from edge.errors import UserError
from trainer.models.build import normalise
from trainer.training.hardware import choose_hardware

CROP, BATCH = 256, 6
GAIN_RATE, BIAS_RATE, RANGE_RATE = 2e-4, 3e-4, 1e-2


def _rounded(values: Tensor, scale: Tensor) -> Tensor:
    """Round to INT8, letting gradients pass as if it had not happened."""
    clipped = (values / scale).clamp(-LEVELS - 1, LEVELS)
    return (clipped + (clipped.round() - clipped).detach()) * scale


class Simulation:
    """Runs a graph's convolutional part in torch, as float or as INT8."""

    def __init__(
        self, serialised: bytes, limits: Mapping[str, float], device: torch.device
    ) -> None:
        self.graph = graph = Graph(serialised)
        inner, self.heads = graph.split_convolutions()
        self._plan = quantised_inputs(graph, layer_names(serialised))
        self._pixels = graph.of_type("Conv")[0].input[0]
        before = {node.output[0] for node in graph.upstream([self._pixels])}
        needed = graph.upstream(node.output[0] for node in self.heads)
        self._nodes = [n for n in needed if n.output[0] not in before and n.op_type != "Constant"]
        names = {name for node in self._nodes if node.op_type == "Conv" for name in node.input[1:]}
        self._float = {
            name: torch.tensor(graph.weights[name], device=device) for name in sorted(names)
        }
        self._rounded = self._float | {
            name: torch.tensor(round_kernel(graph.weights[name])[0], device=device)
            for name in (node.input[1] for node in inner)
        }
        self._scales, self._groups = activation_scales(graph, limits), scale_groups(graph, limits)

        def zeros(*shape: int) -> Tensor:
            return torch.zeros(shape, device=device, requires_grad=True)

        # Gains and ranges are logarithms, so that one rate suits every layer.
        self.gains = {n: zeros(len(w), 1, 1, 1) for n, w in self._float.items() if w.ndim == 4}
        self.biases = {n: zeros(len(w)) for n, w in self._float.items() if w.ndim == 1}
        self.ranges = {group: zeros() for group in self._groups.values()}
        self.ranges[self._groups[self._pixels]].requires_grad_(False)

    def tuned_weights(self, rounded: bool) -> dict[str, Tensor]:
        first = self._rounded if rounded else self._float
        kernels = {name: first[name] * each.exp() for name, each in self.gains.items()}
        return kernels | {name: first[name] + each for name, each in self.biases.items()}

    def tuned_scales(self) -> dict[str, Tensor]:
        return {
            name: float(self._scales[name]) * self.ranges[group].exp()
            for name, group in self._groups.items()
        }

    def __call__(self, pixels: Tensor, int8: bool) -> list[Tensor]:
        weights = self.tuned_weights(rounded=True) if int8 else self._float
        values, scales = weights | {self._pixels: pixels}, self.tuned_scales()
        for node in self._nodes:
            inputs: list[Any] = [values.get(name) for name in node.input]
            for index in self._plan.get(node.output[0], ()) if int8 else ():
                inputs[index] = _rounded(inputs[index], scales[node.input[index]])
            values[node.output[0]] = _apply(node.op_type, inputs, attributes(node))
        return [values[node.output[0]] for node in self.heads]


def _apply(op_type: str, inputs: list[Any], options: dict[str, Any]) -> Tensor:
    match op_type:
        case "Conv":
            bias = inputs[2] if len(inputs) > 2 else None
            return functional.conv2d(
                *inputs[:2], bias, options["strides"], options["pads"][:2], 1, options["group"]
            )  # type: ignore[call-overload]
        case "Relu":
            return inputs[0].relu()
        case "Add":
            return inputs[0] + inputs[1]
        case "Resize":
            return functional.interpolate(inputs[0], scale_factor=2.0)
        case "MaxPool":
            return functional.max_pool2d(
                inputs[0], options["kernel_shape"], options["strides"], options["pads"][:2]
            )
    raise UserError(
        f"Fine-tuning does not support this model's {op_type} layers. "
        "Calibrate without --fine-tune."
    )


def _error(heads: Sequence[NodeProto], outputs: list[Tensor], targets: list[Tensor]) -> Tensor:
    """Scores count everywhere, and boxes where the float graph sees something."""
    scores, errors = {}, []
    pairs = [*zip(heads, outputs, targets, strict=True)]
    for head, output, target in pairs:
        if "classes" in head.name:
            scores[target.shape[2:]] = target.sigmoid()
            errors.append(output.sigmoid() - target.sigmoid())
    for head, output, target in pairs:
        if "classes" not in head.name:
            errors.append((output - target) * scores[target.shape[2:]].amax(1, keepdim=True) / 2)
    return torch.stack([each.square().sum() for each in errors]).sum()


def fine_tune(
    serialised: bytes, limits: Mapping[str, float], canvases: Canvases, steps: int
) -> tuple[bytes, dict[str, float]]:
    """A float graph and limits that are meant to lose less when quantised."""
    device, random = choose_hardware().device, np.random.default_rng(0)
    simulation = Simulation(serialised, limits, device)
    optimiser = torch.optim.Adam(
        [
            {"params": simulation.gains.values(), "lr": GAIN_RATE},
            {"params": simulation.biases.values(), "lr": BIAS_RATE},
            {"params": simulation.ranges.values(), "lr": RANGE_RATE},
        ]
    )
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for _ in with_progress(range(steps), "Fine-tuning"):
        frames = [canvases[index] for index in random.integers(len(canvases), size=BATCH)]
        side = min(CROP, *(min(frame.shape[:2]) for frame in frames))
        corners = [random.integers(np.array(frame.shape[:2]) - side + 1) for frame in frames]
        crops = np.stack(
            [
                frame[y : y + side, x : x + side]
                for frame, (y, x) in zip(frames, corners, strict=True)
            ]
        )
        pixels = normalise(torch.from_numpy(crops).to(device))
        with torch.no_grad():
            targets = simulation(pixels, int8=False)
        optimiser.zero_grad()
        _error(simulation.heads, simulation(pixels, int8=True), targets).backward()
        optimiser.step()
        schedule.step()
    # Not rounded, since the gate may yet leave a layer in float.
    weights = simulation.tuned_weights(rounded=False)
    simulation.graph.weights |= {
        name: each.detach().cpu().numpy() for name, each in weights.items()
    }
    tuned_limits = {name: each.item() * LEVELS for name, each in simulation.tuned_scales().items()}
    return simulation.graph.serialise(), tuned_limits
