"""Ultralytics' ONNX exports: YOLOv3, v5, v8, 11 and 26."""

import ast
from collections.abc import Sequence
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from onnx import TensorProto, shape_inference, version_converter

from edge.errors import UserError
from edge.inference.fit import Placement, Shape
from export.bundling import OPSET
from export.importers.wrap import Builder, Foreign

LETTERBOX = Placement(padding=114, centred=True)
DEFAULT_SHAPE = (640, 640)
AGAIN = f"Export it again as a float detection model, with opset={OPSET}"


def read_yolo(path: Path, labels: Sequence[str] | None, shape: Shape | None) -> Foreign:
    model = _load(path)
    metadata = {each.key: each.value for each in model.metadata_props}
    labels = labels or _names(metadata, path)
    shape = _fix_input(model, shape, path)
    inferred = shape_inference.infer_shapes(model, data_prop=True).graph
    sizes = {
        each.name: [side.dim_value for side in each.type.tensor_type.shape.dim]
        for each in (*inferred.value_info, *inferred.output)
    }
    output, count, add = model.graph.output[0].name, len(labels), Builder(model)
    end_to_end = metadata.get("end2end") == "True"
    if selections := [
        i for i, n in enumerate(model.graph.node) if n.op_type in ("TopK", "NonMaxSuppression")
    ]:
        # The graph's own selection is cut off: JetPack 6 cannot build it, and ours replaces it.
        joins = [n.output[0] for n in model.graph.node[: selections[0]] if n.op_type == "Concat"]
        output = next(
            (name for name in reversed(joins) if sizes.get(name, [])[1:-1] == [4 + count]), output
        )

    size = sizes.get(output, [])
    if metadata.get("task", "detect") != "detect" or len(size) != 3 or not all(size):
        raise UserError(f"{path} does not give a fixed list of boxes. {AGAIN} and dynamic=False.")
    if size[1] == 4 + count:
        rows, boxes = size[2], add.transposed(add("Slice", output, [0], [4], [1]))
        logits = _own_logits(model, output, sizes, [1, count, rows])
        logits = logits or add.logits(add("Slice", output, [4], [4 + count], [1]))
    elif size[2] == 5 + count and not selections:  # the anchor-based heads, with objectness
        rows, boxes = size[1], add.columns(output, 0, 4)
        scores = add("Mul", add.columns(output, 5, 5 + count), add.columns(output, 4, 5))
        logits = add.logits(add.transposed(scores))
    else:
        raise UserError(
            f"{path} gives {size}, which does not fit {count} classes. Check --labels, "
            "or export it without NMS."
        )
    return Foreign(
        family="ultralytics",
        add=add,
        # A head that feeds the graph's own selection gives corners already.
        boxes=boxes if end_to_end or selections else add.corners(boxes),
        logits=logits if end_to_end else add.best_class_only(logits),
        rows=rows,
        labels=labels,
        shape=shape,
        placement=LETTERBOX,
        suppression=1.0 if end_to_end else 0.7 if size[1] == 4 + count else 0.45,
        threshold=0.25,
        terms=f"Imported from {path.name}: {metadata.get('license', 'see its own licence')}",
    )


def _own_logits(
    model: onnx.ModelProto, table: str, sizes: dict[str, list[int]], size: list[int]
) -> str | None:
    """What the scores were before their sigmoid, which spares both it and its inverse."""
    makers = {name: node for node in model.graph.node for name in node.output}
    join = makers[table]
    scores = makers.get(join.input[-1]) if join.op_type == "Concat" else None
    is_sigmoid = scores and scores.op_type == "Sigmoid" and sizes.get(scores.output[0]) == size
    return scores.input[0] if scores and is_sigmoid else None


def _load(path: Path) -> onnx.ModelProto:
    try:
        model = onnx.load(path)
        onnx.checker.check_model(model)
    except (DecodeError, onnx.checker.ValidationError):
        raise UserError(f"{path} is not a sound ONNX file. {AGAIN}.") from None
    version = next(each.version for each in model.opset_import if not each.domain)
    try:
        converted = model if version == OPSET else version_converter.convert_version(model, OPSET)
    except (RuntimeError, version_converter.ConvertError):
        raise UserError(
            f"{path} has opset {version}, which cannot be converted. {AGAIN}."
        ) from None
    quantised = any(node.op_type.endswith("Linear") for node in model.graph.node)
    if quantised or any(each.data_type == TensorProto.FLOAT16 for each in model.graph.initializer):
        raise UserError(f"{path} is in FP16 or INT8 already. {AGAIN}.")
    del converted.graph.value_info[:]
    return converted


def _names(metadata: dict[str, str], path: Path) -> list[str]:
    try:
        names = ast.literal_eval(metadata["names"])
        return [str(names[index]) for index in range(len(names))]
    except (KeyError, ValueError, SyntaxError, TypeError):
        raise UserError(
            f"{path} does not name its classes. Give them in order with --labels."
        ) from None


def _fix_input(model: onnx.ModelProto, wanted: Shape | None, path: Path) -> Shape:
    sides = model.graph.input[0].type.tensor_type.shape.dim
    own = [side.dim_value for side in sides]
    if len(own) != 4 or own[0] > 1 or own[1] != 3:
        raise UserError(f"{path} does not take one RGB image. {AGAIN} and batch=1.")
    shape = (own[2], own[3]) if all(own[2:]) else wanted or DEFAULT_SHAPE
    if wanted not in (None, shape):
        raise UserError(
            f"{path} takes {shape[1]}x{shape[0]} only. Drop --size, or export it at that size."
        )
    for side, value in zip(sides, (1, 3, *shape), strict=True):
        side.dim_value = value
    return shape
