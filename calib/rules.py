"""The Q/DQ rules of a Jetson's TensorRT. NVIDIA's desktop parser lets several of them pass."""

from collections.abc import Iterator

import numpy as np
from onnx import NodeProto

from calib.graph import Graph, attributes
from calib.qdq import SCALE_KEEPING
from edge.errors import UserError

QUANTISE, RESTORE = "QuantizeLinear", "DequantizeLinear"


def check_rules(serialised: bytes) -> None:
    if faults := broken_rules(serialised):
        raise UserError(
            f"The INT8 graph is unsafe on a Jetson: {'; '.join(faults[:3])}. "
            "Run `skyspot calibrate` again."
        )


def broken_rules(serialised: bytes) -> list[str]:
    graph = Graph(serialised)
    faults = [
        (node, "integer operators are not supported")
        for node in graph.nodes
        if node.op_type.startswith("QLinear")
    ]
    faults += [
        (node, fault)
        for node in graph.of_type(QUANTISE, RESTORE)
        for fault in _number_faults(graph, node)
    ]
    faults = faults or list(_placement_faults(graph))
    return [f"{node.name or node.output[0]}: {fault}" for node, fault in faults]


def _number_faults(graph: Graph, node: NodeProto) -> Iterator[str]:
    if len(node.input) < 3 or not all(name in graph.weights for name in node.input[1:]):
        yield "scale and zero point must both be constants"
        return
    scale, zero = (graph.weights[name] for name in node.input[1:])
    if zero.dtype != np.int8 or zero.any():
        yield "the zero point must be 0, of type int8"
    if not (np.isfinite(scale) & (scale.astype(np.float16) > 0)).all():
        yield "every scale must be above zero, in FP16 too"
    if scale.dtype == np.float16 and graph.model.opset_import[0].version < 19:
        yield "FP16 scales need opset 19"
    if node.op_type == RESTORE:
        source = graph.producer.get(node.input[0])
        if source is None or source.op_type != QUANTISE:
            yield "a DQ must follow a Q, so weights and biases stay float"
        elif source.input[1:] != node.input[1:] or attributes(source) != attributes(node):
            yield "a Q and its DQ must share their scale and axis"
    elif node.input[0] not in graph.weights:
        if scale.size > 1:
            yield "an activation must have one scale"
    elif (
        scale.shape != graph.weights[node.input[0]].shape[:1]
        or attributes(node).get("axis", 1) != 0
    ):
        yield "weights must have one scale for each output channel, on axis 0"


def _placement_faults(graph: Graph) -> Iterator[tuple[NodeProto, str]]:
    def is_int8(node: NodeProto) -> bool:
        return node.op_type == "Conv" and graph.made_by(node.input[1]) == RESTORE

    def before_int8(tensor: str) -> str:
        return graph.producer[graph.producer[tensor].input[0]].input[0]

    def scale_of(node: NodeProto) -> float:
        return float(graph.weights[node.input[1]])

    for node in graph.split_convolutions()[1]:
        if is_int8(node):
            yield node, "the last convolutions must stay in float"
    for node in graph.nodes:
        restored = [name for name in node.input if graph.made_by(name) == RESTORE]
        if is_int8(node) and (node.input[0] not in restored or restored[2:]):
            yield node, "an INT8 convolution needs INT8 data and a float bias"
        elif node.op_type == "Relu" and restored:
            yield node, "Q/DQ must not come between a layer and its activation"
        elif node.op_type == "Add":
            direct = [
                name
                for name in node.input
                if name in graph.producer and is_int8(graph.producer[name])
            ]
            sources = [before_int8(name) for name in restored]
            if direct and not restored:
                yield node, "the skip input of a residual addition must be quantised"
            elif len(sources) == 2 and any(
                name in graph.producer
                and is_int8(graph.producer[name])
                and _only_reader(graph, out)
                for name, out in zip(sources, restored, strict=True)
            ):
                yield node, "Q/DQ must not come between a convolution and its addition"
        elif node.op_type in SCALE_KEEPING and restored:
            after = [each for each in graph.consumers[node.output[0]] if each.op_type == QUANTISE]
            if (
                len(
                    {scale_of(each) for each in after + [graph.producer[name] for name in restored]}
                )
                > 1
            ):
                yield node, "its inputs and output must share one scale"


def _only_reader(graph: Graph, tensor: str) -> bool:
    source = graph.producer[graph.producer[tensor].input[0]].input[0]
    return len(graph.consumers[tensor]) == len(graph.consumers[source]) == 1
