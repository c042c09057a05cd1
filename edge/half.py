"""The FP16-typed form of a graph, for engines that take their types from the file."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper, version_converter

from edge.errors import UserError

HALF_MAX = 65504.0
HALF_QDQ_OPSET = 19  # the first that allows FP16 scales


def to_half(graph_bytes: bytes) -> bytes:
    """The same graph with FP16 weights and arithmetic, and FP32 outputs."""
    model = onnx.load_from_string(graph_bytes)
    if any(node.op_type == "QuantizeLinear" for node in model.graph.node):
        model = version_converter.convert_version(model, HALF_QDQ_OPSET)
        model.ir_version = max(model.ir_version, 9)
    graph = model.graph
    # ONNX fixes the type of Resize's scales.
    exempt = {name for node in graph.node if node.op_type == "Resize" for name in node.input[1:]}
    tensors = [each for each in graph.initializer if each.name not in exempt]
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.name == "value" and node.output[0] not in exempt:
                tensors.append(attribute.t)
            elif (
                node.op_type == "Cast"
                and attribute.name == "to"
                and attribute.i == TensorProto.FLOAT
            ):
                attribute.i = TensorProto.FLOAT16
    for tensor in (each for each in tensors if each.data_type == TensorProto.FLOAT):
        values = numpy_helper.to_array(tensor)
        # Attention masks use the largest float to stand for infinity.
        values = np.where(np.abs(values) > 1e30, np.sign(values) * HALF_MAX, values)
        if np.abs(values).max(initial=0) > HALF_MAX:
            raise UserError(
                f"FP16 cannot hold the weights '{tensor.name}'. Use FP32, or train the model again."
            )
        tensor.CopyFrom(numpy_helper.from_array(values.astype(np.float16), tensor.name))

    floats = [
        each.name for each in graph.output if each.type.tensor_type.elem_type == TensorProto.FLOAT
    ]
    for node in graph.node:
        for names in node.input, node.output:
            names[:] = [f"{name}_half" if name in floats else name for name in names]
    graph.node.extend(
        helper.make_node("Cast", [f"{name}_half"], [name], to=TensorProto.FLOAT) for name in floats
    )
    del graph.value_info[:]
    return model.SerializeToString()
