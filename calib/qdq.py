"""Placing Q/DQ nodes so that TensorRT and OpenVINO can fuse each layer."""

from collections.abc import Collection, Mapping

import numpy as np
from onnx import NodeProto, helper

from calib.graph import Graph
from calib.ranges import LEVELS
from edge.arrays import Array

SCALE_KEEPING = ("Resize", "MaxPool", "Concat")
MIN_SCALE = float(np.finfo(np.float16).tiny)


def as_scale(limit: Array | float) -> Array:
    """A scale that is the same number in FP16, and above zero even for a dead channel."""
    return np.array(np.clip(np.divide(limit, LEVELS), MIN_SCALE, 6e4), np.float16).astype(
        np.float32
    )


def quantised_inputs(graph: Graph, layers: Collection[str]) -> dict[str, list[int]]:
    """For each node, by its output, which inputs go through Q/DQ when `layers` are INT8."""
    inner, heads = graph.split_convolutions()
    plan = {node.output[0]: [0] for node in inner if node.name in layers}
    trunk = graph.upstream(node.output[0] for node in heads)
    for node in trunk:
        if node.op_type != "Add" or any(
            graph.made_by(name) in ("", "Constant") for name in node.input
        ):
            continue
        # One convolution flows straight into the addition, and the two become one kernel.
        convolved = [i for i in (0, 1) if graph.made_by(node.input[i]) == "Conv"]
        alone = [i for i in convolved if len(graph.consumers[node.input[i]]) == 1]
        fused = sorted(alone, key=lambda i: node.input[i] not in plan)[:1]
        if any(node.input[i] in plan for i in convolved) or (
            not fused and _feeds(graph, node, plan)
        ):
            plan[node.output[0]] = [index for index in (0, 1) if index not in fused]
    for node in reversed(trunk):
        if node.op_type in SCALE_KEEPING and _feeds(graph, node, plan):
            plan[node.output[0]] = list(range(len(node.input))) if node.op_type == "Concat" else [0]
    stored = {node.input[index] for node in trunk for index in plan.get(node.output[0], ())}
    # A head reads the INT8 map if there is one, or its producer would need a second output.
    return plan | {node.output[0]: [0] for node in heads if node.input[0] in stored}


def _feeds(graph: Graph, node: NodeProto, plan: Mapping[str, list[int]]) -> bool:
    tensor = node.output[0]
    return any(
        each.input[i] == tensor
        for each in graph.consumers[tensor]
        for i in plan.get(each.output[0], ())
    )


def layer_names(serialised: bytes) -> list[str]:
    return [node.name for node in Graph(serialised).split_convolutions()[0]]


def tensors_to_measure(serialised: bytes) -> list[str]:
    """All that any choice of INT8 layers may quantise."""
    graph = Graph(serialised)
    tensors: list[str] = []
    for output, inputs in quantised_inputs(graph, layer_names(serialised)).items():
        node = graph.producer[output]
        # Which side of an addition is fused depends on which layers stay in float.
        tensors += node.input if node.op_type == "Add" else [node.input[i] for i in inputs]
    return list(dict.fromkeys(tensors))


def scale_groups(graph: Graph, tensors: Collection[str]) -> dict[str, frozenset[str]]:
    """For each tensor, all that share its scale, because they meet at a scale-keeping node."""
    groups = {name: frozenset([name]) for name in tensors}
    for node in graph.of_type(*SCALE_KEEPING):
        joined = frozenset().union(*(groups.get(name, ()) for name in (*node.input, *node.output)))
        groups |= dict.fromkeys(joined, joined)
    return groups


def activation_scales(graph: Graph, limits: Mapping[str, float]) -> dict[str, Array]:
    return {
        name: as_scale(max(map(limits.__getitem__, group)))
        for name, group in scale_groups(graph, limits).items()
    }


def round_kernel(kernel: Array) -> tuple[Array, Array]:
    """The nearest kernel that INT8 holds, and each output channel's scale."""
    step = as_scale(np.abs(kernel).max(axis=(1, 2, 3), keepdims=True))
    return np.clip(np.round(kernel / step), -LEVELS, LEVELS) * step, step.ravel()


def quantise(serialised: bytes, limits: Mapping[str, float], layers: Collection[str]) -> bytes:
    """The graph with `layers` in symmetric INT8, and activations clipped at `limits`."""
    graph = Graph(serialised)
    plan, scales = quantised_inputs(graph, layers), activation_scales(graph, limits)
    nodes: list[NodeProto] = []

    def through_int8(tensor: str, scale: Array) -> str:
        names = [f"{tensor}/{part}" for part in ("scale", "zero", "int8", "restored")]
        if names[0] not in graph.weights:
            graph.weights |= {names[0]: scale, names[1]: np.zeros(scale.shape, np.int8)}
            axis = 0 if scale.ndim else None
            nodes.append(
                helper.make_node("QuantizeLinear", [tensor, *names[:2]], [names[2]], axis=axis)
            )
            nodes.append(
                helper.make_node("DequantizeLinear", [names[2], *names[:2]], [names[3]], axis=axis)
            )
        return names[3]

    for node in graph.nodes:
        for index in plan.get(node.output[0], ()):
            node.input[index] = through_int8(node.input[index], scales[node.input[index]])
        if node.op_type == "Conv" and node.name in layers:
            # Rounded here, so that no engine breaks a tie its own way, and the file packs small.
            kernel, steps = round_kernel(graph.weights[node.input[1]])
            graph.give_own_weights(node, 1, kernel)
            node.input[1] = through_int8(node.input[1], steps)
        nodes.append(node)
    graph.nodes = nodes
    return graph.serialise()
