"""From a checkpoint to a float bundle."""

import numpy as np
import torch
from torch import Tensor, nn

from edge.bundle import Bundle
from edge.errors import UserError
from edge.inference.cpu import CpuGraph
from edge.inference.decode import select
from edge.manifest import InputConvention, Manifest
from edge.reference import reference_frame
from export.bundling import new_bundle
from export.tracing import trace
from trainer.checkpoint import Checkpoint
from trainer.models.build import normalise
from trainer.predict import named_outputs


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
    bundle = new_bundle(
        manifest, trace(module, torch.zeros(1, 256, 320, 3, dtype=torch.uint8), free=True)
    )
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
            "The exported graph does not give the checkpoint's outputs. "
            "Check that its training did not diverge."
        )
    return bundle


@torch.no_grad()
def _with_calibrated_scores(checkpoint: Checkpoint) -> nn.Module:
    network, point = checkpoint.network(), checkpoint.header.working_point
    for name, parameter in network.named_parameters():
        if ".classes." in name:
            parameter.mul_(point.slope)
        if name.endswith(".classes.bias") and not name.startswith("refiner."):
            parameter.add_(point.shift)
    return network
