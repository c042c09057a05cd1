"""From a torch module to ONNX."""

import io
import warnings

import onnx
import torch
from torch import Tensor, nn

from edge.tensorrt.session import INPUT
from export.bundling import OPSET


def trace(module: nn.Module, example: Tensor, free: bool) -> onnx.ModelProto:
    """`module` returns its outputs by name. With `free`, batch, height and width stay open."""
    with torch.no_grad():
        outputs, stream = list(module(example)), io.BytesIO()
    axes = {name: {0: "batch", 1: f"{name}_cells"} for name in outputs}
    with warnings.catch_warnings():
        # The newer exporter starts at opset 18, which JetPack 6.0 cannot read.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module,
            (example,),
            stream,  # type: ignore[arg-type]
            input_names=[INPUT],
            output_names=outputs,
            dynamic_axes=axes | {INPUT: {0: "batch", 1: "height", 2: "width"}} if free else None,
            opset_version=OPSET,
            dynamo=False,
        )
    return onnx.load_from_string(stream.getvalue())
