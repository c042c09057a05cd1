"""Quantisation-aware fine-tuning: the INT8 graph learns to give the float graph's outputs.

It works on the ONNX graph itself, so it needs neither a checkpoint nor labels.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from calib.graph import Graph, attributes
from calib.qdq import MIN_SCALE, activation_scales, layer_names, quantised_inputs
from calib.ranges import LEVELS
from calib.selection import Canvases
from edge.console import with_progress
from edge.errors import UserError
from trainer.models.build import normalise
from trainer.training.hardware import choose_hardware

CROP, BATCH = 256, 6
RATE = 2e-4  # relative to each kernel's largest weight
BACKGROUND_WEIGHT = 0.002


def _rounded(values: Tensor, scale: Tensor | float) -> Tensor:
    """Round to INT8, letting gradients pass as if it had not happened."""
    clipped = (values / scale).clamp(-LEVELS - 1, LEVELS)
    return (clipped + (clipped.round() - clipped).detach()) * scale


class Simulation:
    """Runs a graph's convolutional part in torch, as float or as INT8."""

    def __init__(
        self, serialised: bytes, limits: Mapping[str, float], device: torch.device
    ) -> None:
        self.graph = graph = Graph(serialised)
        self._layers, self.heads = layer_names(serialised), graph.split_convolutions()[1]
        self._plan, self._scales = (
            quantised_inputs(graph, self._layers),
            activation_scales(graph, limits),
        )
        self._pixels = graph.of_type("Conv")[0].input[0]
        before = {node.output[0] for node in graph.upstream([self._pixels])}
        needed = graph.upstream(node.output[0] for node in self.heads)
        self._nodes = [n for n in needed if n.output[0] not in before and n.op_type != "Constant"]
        names = {name for node in self._nodes if node.op_type == "Conv" for name in node.input[1:]}
        self._float = {
            name: torch.tensor(graph.weights[name], device=device) for name in sorted(names)
        }
        # Changes are in units of each output channel's size, so one rate suits every layer.
        self.changes = {
            name: torch.zeros_like(each, requires_grad=True) for name, each in self._float.items()
        }
        self._units = {
            name: each.abs().amax((1, 2, 3), keepdim=True)
            if each.ndim == 4
            else torch.ones_like(each)
            for name, each in self._float.items()
        }

    def tuned_weights(self) -> dict[str, Tensor]:
        return {
            name: each + self.changes[name] * self._units[name]
            for name, each in self._float.items()
        }

    def __call__(self, pixels: Tensor, int8: bool) -> list[Tensor]:
        values = (self.tuned_weights() if int8 else self._float) | {self._pixels: pixels}
        for node in self._nodes:
            inputs: list[Any] = [values.get(name) for name in node.input]
            for index in self._plan.get(node.output[0], ()) if int8 else ():
                inputs[index] = _rounded(inputs[index], float(self._scales[node.input[index]]))
            if int8 and node.name in self._layers:
                step = (inputs[1].detach().abs().amax((1, 2, 3), keepdim=True) / LEVELS).clamp(
                    min=MIN_SCALE
                )
                inputs[1] = _rounded(inputs[1], step.half().float())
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


def fine_tune(
    serialised: bytes, limits: Mapping[str, float], canvases: Canvases, steps: int
) -> bytes:
    """The float graph with weights that lose less when quantised at `limits`."""
    device, random = choose_hardware().device, np.random.default_rng(0)
    simulation = Simulation(serialised, limits, device)
    optimiser = torch.optim.Adam(simulation.changes.values(), RATE)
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
        # An error matters where the float graph sees something.
        interest = {
            target.shape[2:]: target.sigmoid().amax(1, keepdim=True) + BACKGROUND_WEIGHT
            for node, target in zip(simulation.heads, targets, strict=True)
            if "classes" in node.name
        }
        errors = [
            ((output - target).square() * interest[target.shape[2:]]).mean(1).sum()
            for output, target in zip(simulation(pixels, int8=True), targets, strict=True)
        ]
        optimiser.zero_grad()
        torch.stack(errors).sum().backward()
        optimiser.step()
        schedule.step()
    simulation.graph.weights |= {
        name: each.detach().cpu().numpy() for name, each in simulation.tuned_weights().items()
    }
    return simulation.graph.serialise()
