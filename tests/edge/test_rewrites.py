"""The CPU's rewrites against the graph as it is written."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import interpolate, silu

from edge.inference import cpu
from export.tracing import trace
from tests.support.data import view_of_traffic

SHAPE = (96, 160)


def run(graph):
    network = cpu.CpuGraph(graph)
    canvas = view_of_traffic(0, SHAPE[::-1])[0]
    outputs = {name: each.copy() for name, each in network(canvas).items()}
    layers = network.compile(SHAPE, counted=True)._request.profiling_info
    return outputs, {each.node_type for each in layers}


def layers_after_and_before(graph, monkeypatch):
    """The kinds of layer that run, once the outputs are known to agree."""
    rewritten, after = run(graph)
    monkeypatch.setattr(cpu, "rewrite", lambda _: None)
    plain, before = run(graph)
    assert list(rewritten) == list(plain)
    for name, each in plain.items():
        assert each.std() > 1e-3
        np.testing.assert_allclose(rewritten[name], each, atol=1e-4)
    return after, before


@pytest.mark.parametrize("precision", ["int8", "fp32"])
def test_the_faster_upsampling_changes_no_output(small_bundle, precision, monkeypatch):
    after, before = layers_after_and_before(small_bundle.graph(precision), monkeypatch)
    assert "DepthToSpace" in after - before


class Neck(nn.Module):
    """Joins a doubled map to another and splits the result, as YOLO does, or with one `twist`."""

    def __init__(self, twist):
        super().__init__()
        self.twist = twist
        self.fine, self.coarse = nn.Conv2d(3, 8, 3, 2, 1), nn.Conv2d(8, 12, 3, 2, 1)
        self.mix = nn.Conv2d(20, 16, **TWISTED_LAYERS.get(twist, {"kernel_size": 1}))
        self.gains = nn.Parameter(torch.randn(16, 1, 1))

    def forward(self, frames):
        scale = torch.tensor([0.01, 0.02, 0.03]) if self.twist == "colour scales" else 0.01
        fine = silu(self.fine((frames.float() * scale).permute(0, 3, 1, 2)))
        mode = "bilinear" if self.twist == "bilinear" else "nearest"
        maps = [interpolate(self.coarse(fine), scale_factor=2.0, mode=mode), fine]
        mixed = silu(self.mix(torch.cat(maps[:: -1 if self.twist == "swapped" else 1], 1)))
        if self.twist == "gains":
            mixed = mixed * self.gains
        if self.twist == "softmax":
            mixed = mixed.softmax(1)
        first, second = (
            mixed.split((16, 32), 2) if self.twist == "rows" else mixed.split((6, 10), 1)
        )
        return {"first": first, "second": second.relu()}


TWISTED_LAYERS = {
    "3×3": {"kernel_size": 3, "padding": 1},
    "strided": {"kernel_size": 1, "stride": 2},
    "padded": {"kernel_size": 1, "padding": 1},
    "grouped": {"kernel_size": 1, "groups": 2},
}
TWISTS = [*TWISTED_LAYERS, "colour scales", "bilinear", "swapped", "gains", "softmax", "rows"]


def neck(twist):
    torch.manual_seed(0)
    example = torch.zeros(1, *SHAPE, 3, dtype=torch.uint8)
    return trace(Neck(twist).eval(), example, free=False).SerializeToString()


def test_a_yolo_neck_needs_no_split(monkeypatch):
    after, before = layers_after_and_before(neck(None), monkeypatch)
    assert {"VariadicSplit", "Interpolate"} <= before - after


@pytest.mark.parametrize("twist", TWISTS)
def test_graphs_that_only_look_alike_keep_their_outputs(twist, monkeypatch):
    layers_after_and_before(neck(twist), monkeypatch)
