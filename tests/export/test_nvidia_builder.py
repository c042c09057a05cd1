"""NVIDIA's own parser, builder and kernel compiler, none of which needs a GPU."""

import numpy as np
import pytest
import torch

from calib.equalise import equalise
from calib.qdq import layer_names, quantise, tensors_to_measure
from calib.rules import broken_rules
from calib.statistics import channel_peaks
from edge.bundle import INT8_GRAPH, load_bundle
from edge.errors import UserError
from edge.inference.cpu import CpuGraph
from edge.tensorrt.kernel import SOURCE
from export.engine.graph import engine_graph
from export.engine.plan import build_plan
from export.to_onnx import float_bundle
from tests.support.data import view_of_traffic
from tests.support.fake_tensorrt import reference_session
from trainer.checkpoint import Checkpoint, Header
from trainer.models.build import build_network
from trainer.models.spec import ModelSpec

pytestmark = pytest.mark.usefixtures("two_aspects")

KINDS = {
    "lean": {"backbone": "lean"},
    "teacher": {"backbone": "resnet18"},
    "pyramid": {"architecture": "fpn", "backbone": "resnet18"},
    "bottleneck pyramid with GAN": {
        "architecture": "fpn",
        "backbone": "resnet50",
        "weight_gan": True,
    },
    "flight with GAN": {"weight_gan": True},
}


@pytest.fixture(scope="module")
def trt():
    return pytest.importorskip(
        "tensorrt_rtx_bindings", reason="needs TensorRT-RTX, from the dev extra"
    )


@pytest.mark.parametrize("typed", [True, False])
@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_the_shipped_graphs_build(trt, tmp_path, precision, typed):
    graph, progress = engine_graph(load_bundle(), precision, (736, 1280), typed), []
    assert not broken_rules(graph)
    assert (
        len(build_plan(trt, graph, precision, 512, tmp_path / "timings", progress.append))
        > 1_000_000
    )
    assert all(0 <= each <= 1 for each in progress)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_network_exports_quantises_and_builds(trt, tmp_path, kind):
    torch.manual_seed(0)
    spec = ModelSpec(labels=("a", "b"), size=128, **KINDS[kind])
    network = build_network(spec)
    for name, parameter in network.named_parameters():
        if name.startswith("refiner."):  # which would otherwise change nothing
            torch.nn.init.normal_(parameter, std=0.02)
    bundle = float_bundle(Checkpoint(Header(spec=spec), network.state_dict()))
    canvas = view_of_traffic(size=(128, 96))[0]
    graph, limits = equalise(bundle.graph("fp32"), channel_peaks(bundle.graph("fp32"), [canvas]))
    bundle = bundle.changed({INT8_GRAPH: quantise(graph, limits, layer_names(graph))})

    # The gate may leave any layers in float, with only the measured ranges to hand.
    measured, layers = (
        {name: limits[name] for name in tensors_to_measure(graph)},
        layer_names(graph),
    )
    for part in layers[::2], layers[1::2]:
        assert not broken_rules(quantise(graph, measured, part))

    # Batch, height and width are free.
    (logits, *_) = reference_session(bundle.graph("fp32")).run(
        None, {"frames": np.stack([canvas[::-1], canvas])}
    )
    np.testing.assert_allclose(
        CpuGraph(bundle.graph("int8"))(canvas)["logits0"][0], logits[1], atol=0.2
    )
    for precision in "fp16", "int8":
        graph = engine_graph(bundle, precision, (96, 128), typed=True)
        assert not broken_rules(graph)
        assert len(build_plan(trt, graph, precision, 512, tmp_path / "timings")) > 100_000


def test_the_parser_can_fail(trt, tmp_path):
    with pytest.raises(UserError, match="cannot read the graph"):
        build_plan(trt, b"not a graph", "fp16", 64, tmp_path / "timings")


def test_the_kernel_compiles_for_orin():
    nvrtc = pytest.importorskip(
        "cuda.bindings.nvrtc", reason="needs NVRTC, which torch's CUDA build brings"
    )
    _, compiling = nvrtc.nvrtcCreateProgram(SOURCE.encode(), b"fit.cu", 0, [], [])
    assert nvrtc.nvrtcCompileProgram(compiling, 1, [b"--gpu-architecture=sm_87"]) == (0,)
    assert nvrtc.nvrtcGetCUBINSize(compiling)[1] > 1000
