"""The graph that an engine is built from: one fixed shape, and only the best cells as output."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from edge.bundle import Bundle
from edge.errors import UserError
from edge.half import HALF_MAX, to_half
from edge.inference.decode import MAX_CELLS
from edge.inference.fit import Shape
from edge.inference.grid import make_grid
from edge.manifest import Precision

HEADROOM = 4  # for scenes that drive a layer harder than any that was measured


def engine_graph(
    bundle: Bundle, precision: Precision, shape: Shape, typed: bool, top_k: bool = True
) -> bytes:
    """`typed` is for TensorRT 11, which has no FP16 flag and takes its types from the file."""
    manifest = bundle.manifest
    if precision != "fp32" and not manifest.peak_activation * HEADROOM <= HALF_MAX:
        raise UserError(
            f"This model's activations reach {manifest.peak_activation:.0f}, "
            "too near FP16's limit of "
            f"{HALF_MAX:.0f}. Use --precision fp32, or train it again with more --weight-decay."
        )
    model = onnx.load_from_string(bundle.graph(precision))
    graph = model.graph
    if manifest.imported:
        counts = [manifest.imported.rows]
    else:
        counts = [each.size for each in make_grid(manifest.levels, shape).index_maps]
    classes = len(manifest.labels)
    # A network that enhances its candidates gives all levels as one.
    counts = counts if len(graph.output) > 2 else [sum(counts)]
    shapes = [(1, *shape, 3), *((1, count, width) for count in counts for width in (classes, 4))]
    for tensor, sizes in zip([*graph.input, *graph.output], shapes, strict=True):
        for dimension, size in zip(tensor.type.tensor_type.shape.dim, sizes, strict=True):
            dimension.dim_value = size
    if top_k:
        _select_best_cells(graph, min(MAX_CELLS, sum(counts)), classes)
    serialised = model.SerializeToString()
    return to_half(serialised) if typed and precision != "fp32" else serialised


def _select_best_cells(graph: onnx.GraphProto, count: int, class_count: int) -> None:
    """Cells come back as integers and boxes as small offsets, so FP16 holds no coordinate."""
    levels, node = range(len(graph.output) // 2), helper.make_node
    constants = {"tail/count": count, "tail/batch_axis": 0}
    graph.initializer.extend(
        numpy_helper.from_array(np.array([v], np.int64), k) for k, v in constants.items()
    )
    graph.node.extend(
        [
            *(
                node("Concat", [f"{name}{i}" for i in levels], [f"tail/{name}"], axis=1)
                for name in ("logits", "offsets")
            ),
            node("ReduceMax", ["tail/logits"], ["tail/best"], axes=[2], keepdims=0),
            node("TopK", ["tail/best", "tail/count"], ["tail/values", "tail/indices"], axis=1),
            # TopK's indices are int32 on TensorRT 8 and int64 after it.
            node("Cast", ["tail/indices"], ["cells"], to=TensorProto.INT32),
            node("Squeeze", ["cells", "tail/batch_axis"], ["tail/cells"]),
            *(
                node("Gather", [f"tail/{name}", "tail/cells"], [name], axis=1)
                for name in ("logits", "offsets")
            ),
        ]
    )
    del graph.output[:]
    graph.output.extend(
        [
            helper.make_tensor_value_info("cells", TensorProto.INT32, (1, count)),
            helper.make_tensor_value_info("logits", TensorProto.FLOAT, (1, count, class_count)),
            helper.make_tensor_value_info("offsets", TensorProto.FLOAT, (1, count, 4)),
        ]
    )
