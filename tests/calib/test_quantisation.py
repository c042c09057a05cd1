import numpy as np
import pytest
from onnx import helper

from calib.equalise import equalise
from calib.graph import Graph
from calib.qdq import as_scale, layer_names, quantise
from calib.ranges import BINS, METHODS, Histogram
from calib.rules import broken_rules
from calib.selection import most_varied
from calib.statistics import channel_peaks
from edge.bundle import load_bundle
from edge.errors import UserError
from edge.half import to_half
from edge.inference.cpu import CpuGraph
from tests.support.data import view_of_traffic
from tests.support.fake_tensorrt import reference_session


@pytest.fixture(scope="module")
def canvas():
    return view_of_traffic(size=(256, 192))[0]


@pytest.fixture(scope="module")
def evened(canvas):
    graph = load_bundle().graph("fp32")
    return equalise(graph, channel_peaks(graph, [canvas]))


def test_equalising_keeps_the_float_result_and_the_peaks(evened, canvas):
    graph, peaks = evened
    assert graph != load_bundle().graph("fp32")
    before = CpuGraph(load_bundle().graph("fp32"))(canvas)["logits0"]
    np.testing.assert_allclose(CpuGraph(graph)(canvas)["logits0"], before, atol=2e-3)
    for name, measured in channel_peaks(graph, [canvas]).items():
        if Graph(graph).made_by(name) == "Relu":
            assert measured.max() == pytest.approx(peaks[name], rel=1e-3)


@pytest.mark.parametrize("seed", range(12))
def test_any_choice_of_float_layers_keeps_the_rules(evened, seed):
    random = np.random.default_rng(seed)
    layers = [name for name in layer_names(evened[0]) if random.random() > seed / 12]
    assert broken_rules(quantise(*evened, layers)) == []


def test_openvino_runs_every_inner_convolution_in_int8(monkeypatch):
    monkeypatch.setattr("edge.inference.cpu.has_exact_int8", lambda: True)
    request = CpuGraph(load_bundle().graph("int8")).request((192, 256))._request
    layers = [op.get_rt_info() for op in request.get_compiled_model().get_runtime_model().get_ops()]
    types = [
        each["runtimePrecision"].astype(str)
        for each in layers
        if "Convolution" in each["layerType"].astype(str)
    ]
    assert len(types) == len(Graph(load_bundle().graph("fp32")).of_type("Conv"))
    assert types.count("f32") == 4 + len(load_bundle().manifest.gate.float_layers)


def test_the_half_graph_agrees_with_the_float_graph(canvas):
    graph = load_bundle().graph("fp32")
    full, half = (
        reference_session(each).run(["logits0"], {"frames": canvas[None]})[0]
        for each in (graph, to_half(graph))
    )
    assert half.dtype == np.float32
    assert 0 < np.abs(full - half).mean() < 0.005 * np.abs(full).mean()


def test_weights_past_fp16_are_refused():
    graph = Graph(load_bundle().graph("fp32"))
    name = graph.of_type("Conv")[3].input[1]
    graph.weights[name] = graph.weights[name] * 1e9
    with pytest.raises(UserError, match="FP16 cannot hold"):
        to_half(graph.serialise())


def quantiser(graph, of_weights):
    return next(
        n for n in graph.of_type("QuantizeLinear") if (n.input[0] in graph.weights) == of_weights
    )


def change(index, new, of_weights=False):
    def apply(graph):
        name = quantiser(graph, of_weights).input[index]
        graph.weights[name] = np.asarray(new(graph.weights[name]))

    return apply


def wrong_axis(graph):
    node = quantiser(graph, True)
    for each in node, graph.consumers[node.output[0]][0]:
        each.attribute[0].i = 1


def insert_pair(graph, node, index):
    tensor, constants = node.input[index], quantiser(graph, False).input[1:]
    pair = (
        helper.make_node("QuantizeLinear", [tensor, *constants], ["q"]),
        helper.make_node("DequantizeLinear", ["q", *constants], ["dq"]),
    )
    place = graph.nodes.index(node)
    graph.nodes[place:place], node.input[index] = pair, "dq"


def residual(graph, kind):
    node = next(each for each in graph.of_type("Add") if "Conv" in map(graph.made_by, each.input))
    return node, [graph.made_by(name) for name in node.input].index(kind)


def float_skip(graph):
    node, index = residual(graph, "DequantizeLinear")
    node.input[index] = graph.producer[graph.producer[node.input[index]].input[0]].input[0]


def rescale_after_resize(graph):
    name = graph.consumers[graph.of_type("Resize")[0].output[0]][0].input[1]
    graph.weights[name] = np.asarray(graph.weights[name] * 2)


@pytest.mark.parametrize(
    ("harm", "fault"),
    [
        (change(2, lambda zero: zero + np.int8(3)), "zero point must be 0"),
        (change(2, lambda zero: zero.astype(np.uint8)), "type int8"),
        (change(1, lambda scale: scale * 1e-9, of_weights=True), "above zero"),
        (change(1, lambda scale: np.full(3, scale)), "one scale"),
        (change(1, lambda scale: scale.astype(np.float16)), "opset 19"),
        (lambda graph: quantiser(graph, False).input.pop(), "both be constants"),
        (wrong_axis, "axis 0"),
        (lambda graph: insert_pair(graph, graph.of_type("Relu")[1], 0), "its activation"),
        (lambda graph: insert_pair(graph, *residual(graph, "Conv")), "its addition"),
        (float_skip, "skip input"),
        (rescale_after_resize, "share one scale"),
    ],
)
def test_the_checker_finds_each_broken_rule(evened, harm, fault):
    graph = Graph(quantise(*evened, layer_names(evened[0])))
    harm(graph)
    assert fault in " ".join(broken_rules(graph.serialise()))


def test_a_dead_channel_gets_a_scale_that_fp16_holds():
    assert as_scale(np.zeros(2)).astype(np.float16).min() > 0


@pytest.mark.parametrize("method", METHODS.values())
def test_ranges_ignore_an_outlier_and_keep_a_flat_distribution(method):
    random = np.random.default_rng(0)

    def limit(values):
        return method(
            Histogram(np.histogram(values, BINS, (0, values.max()))[0].astype(float), values.max())
        )

    assert 3 < limit(np.append(np.abs(random.normal(size=3_000_000)), 25)) < 12
    assert limit(random.uniform(0, 5, 500_000)) > 4.8


def test_frame_choice_takes_every_kind_of_scene():
    scenes = np.repeat(np.arange(4), [200, 3, 2, 1])
    descriptors = np.eye(4)[scenes] * 50 + np.random.default_rng(0).normal(size=(len(scenes), 4))
    assert set(scenes[most_varied(descriptors, 4)]) == {0, 1, 2, 3}
    assert sorted(most_varied(np.zeros((5, 2)), 9)) == [0, 1, 2, 3, 4]
