"""From a checkpoint to a float bundle."""

import io
import warnings

import cv2
import numpy as np
import onnx
import torch
from torch import Tensor, nn

from calib.statistics import peak_activation
from edge.bundle import FLOAT_GRAPH, Bundle
from edge.errors import UserError
from edge.inference.cpu import CpuGraph, OpenVINOBackend
from edge.inference.decode import select
from edge.manifest import InputConvention, Manifest
from edge.reference import PICTURE, record_reference, reference_frame
from edge.sim.scene import looking_down, make_scene
from edge.tensorrt.session import INPUT
from trainer.checkpoint import Checkpoint
from trainer.models.build import normalise
from trainer.predict import named_outputs

OPSET = 17
REFERENCE_SIDE = 448


class _Graph(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.net = network

    def forward(self, frames: Tensor) -> dict[str, Tensor]:
        return named_outputs(self.net(normalise(frames)))


def float_bundle(checkpoint: Checkpoint) -> Bundle:
    header, spec = checkpoint.header, checkpoint.header.spec
    module = _Graph(_with_calibrated_scores(checkpoint)).eval()
    manifest = Manifest(
        labels=spec.labels,
        input=InputConvention(long_side=spec.size),
        levels=spec.levels,
        threshold=header.working_point.threshold,
        terms=header.terms,
        accuracy=header.accuracy,
    )
    bundle = Bundle(manifest, {FLOAT_GRAPH: _trace(module), PICTURE: _reference_picture()})
    # Not the traced shape, so that a size frozen into the graph shows.
    canvas = np.ascontiguousarray(reference_frame(bundle, (352, 480))[::2, ::2])
    with torch.no_grad():
        expected = {
            name: each.numpy() for name, each in module(torch.from_numpy(canvas)[None]).items()
        }
    ours, theirs = (
        np.sort(select(each, 0).logits.max(1))[-100:]
        for each in (CpuGraph(bundle.graph("fp32"))(canvas), expected)
    )
    if len(ours) != 100 or not np.allclose(ours, theirs, atol=0.02):
        raise UserError(
            "The exported graph does not give the checkpoint's outputs. Check that its training did not diverge."
        )
    bundle = bundle.changed(peak_activation=peak_activation(bundle.graph("fp32"), [canvas]))
    return record_reference(bundle, OpenVINOBackend(bundle, "fp32"))


@torch.no_grad()
def _with_calibrated_scores(checkpoint: Checkpoint) -> nn.Module:
    network, point = checkpoint.network(), checkpoint.header.working_point
    for name, parameter in network.named_parameters():
        if ".classes." in name:
            parameter *= point.slope
        if name.endswith(".classes.bias") and not name.startswith("refiner."):
            parameter += point.shift
    return network


def _trace(module: _Graph) -> bytes:
    example, stream = torch.zeros(1, 256, 320, 3, dtype=torch.uint8), io.BytesIO()
    outputs = list(module(example))
    free = {INPUT: {0: "batch", 1: "height", 2: "width"}} | {
        name: {0: "batch", 1: f"{name}_cells"} for name in outputs
    }
    with warnings.catch_warnings():
        # The newer exporter starts at opset 18, which JetPack 6.0 cannot read.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module,
            (example,),
            stream,  # type: ignore[arg-type]
            input_names=[INPUT],
            output_names=outputs,
            dynamic_axes=free,
            opset_version=OPSET,
            dynamo=False,
        )
    model = onnx.load_from_string(stream.getvalue())
    _inline_shared_weights(model.graph)
    onnx.checker.check_model(model)
    return model.SerializeToString()


def _inline_shared_weights(graph: onnx.GraphProto) -> None:
    """Torch refers to equal weights through Identity nodes, which would hide them from calibration."""
    weights = {each.name for each in graph.initializer}
    copies = [
        node for node in graph.node if node.op_type == "Identity" and node.input[0] in weights
    ]
    original = {node.output[0]: node.input[0] for node in copies}
    for node in copies:
        graph.node.remove(node)
    for node in graph.node:
        node.input[:] = [original.get(name, name) for name in node.input]


def _reference_picture() -> bytes:
    """A rendered frame, so that a bundle never carries anyone's imagery."""
    scene, size = make_scene(1, 100, 80), (REFERENCE_SIDE, REFERENCE_SIDE)
    view = looking_down(scene.extent / 2, 0.3, 9, size)
    return cv2.imencode(".png", scene.photograph(view, *size))[1].tobytes()
