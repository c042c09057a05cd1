"""An ONNX model with the look-ups that calibration needs."""

from collections import defaultdict
from collections.abc import Iterable

import onnx
from onnx import NodeProto, numpy_helper

from edge.arrays import Array


class Graph:
    def __init__(self, serialised: bytes) -> None:
        self.model = onnx.load_from_string(serialised)
        self.nodes: list[NodeProto] = list(self.model.graph.node)
        self.producer = {name: node for node in self.nodes for name in node.output}
        self.consumers: dict[str, list[NodeProto]] = defaultdict(list)
        for node in self.nodes:
            for name in node.input:
                self.consumers[name].append(node)
        self.weights = {
            each.name: numpy_helper.to_array(each) for each in self.model.graph.initializer
        }

    def of_type(self, *op_types: str) -> list[NodeProto]:
        return [node for node in self.nodes if node.op_type in op_types]

    def made_by(self, tensor: str) -> str:
        return self.producer[tensor].op_type if tensor in self.producer else ""

    def result_of(self, convolution: NodeProto) -> str:
        """The tensor that an engine stores: after the ReLU, if one follows."""
        readers = self.consumers[convolution.output[0]]
        fused = [each.op_type for each in readers] == ["Relu"]
        return (readers[0] if fused else convolution).output[0]

    def give_own_weights(self, node: NodeProto, index: int, values: Array) -> None:
        """Replace one constant input without touching other nodes that share it."""
        node.input[index] = f"{node.output[0]}/input{index}"
        self.weights[node.input[index]] = values

    def upstream(self, tensors: Iterable[str]) -> list[NodeProto]:
        """The nodes that `tensors` depend on, in running order."""
        wanted, needed = set(tensors), []
        for node in reversed(self.nodes):
            if wanted.intersection(node.output):
                wanted.update(node.input)
                needed.append(node)
        return needed[::-1]

    def split_convolutions(self) -> tuple[list[NodeProto], list[NodeProto]]:
        """Those that may be quantised, and the last ones, which give scores and boxes.

        Whatever follows a TopK works on a few candidates and stays in float, in neither list.
        """
        late = {name for node in self.of_type("TopK") for name in node.output}
        early = []
        for node in self.nodes:
            if late.intersection(node.input):
                late.update(node.output)
            elif node.op_type == "Conv":
                early.append(node)
        feeding = {node.output[0] for node in self.upstream(each.input[0] for each in early)}
        return [n for n in early if n.output[0] in feeding], [
            n for n in early if n.output[0] not in feeding
        ]

    def serialise(self) -> bytes:
        model = onnx.ModelProto()
        model.CopyFrom(self.model)
        nodes = self.upstream(output.name for output in model.graph.output)
        used = {name for node in nodes for name in node.input}
        for field in "node", "initializer", "value_info":
            model.graph.ClearField(field)
        model.graph.node.extend(nodes)
        model.graph.initializer.extend(
            numpy_helper.from_array(v, k) for k, v in self.weights.items() if k in used
        )
        return model.SerializeToString()


def attributes(node: NodeProto) -> dict[str, object]:
    return {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
