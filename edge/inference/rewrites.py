"""Cheaper ways for OpenVINO to compute the same graph. Each spares it copies of large maps."""

from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

NEAREST = {
    "mode": "nearest",
    "coordinate_transformation_mode": "asymmetric",
    "nearest_mode": "floor",
}
SCALING = ("Convert", "Subtract", "Multiply")
BY_CHANNEL = ("Add", "Multiply", "Relu", "Sigmoid")

# OpenVINO must not be imported before the CPU back end does it.
Node: TypeAlias = Any
Output: TypeAlias = Any


def is_quantised(model: Any) -> bool:
    return any(node.get_type_name() == "FakeQuantize" for node in model.get_ops())


def rewrite(model: Any) -> None:
    from openvino import opset13, passes

    # Folding would undo the quantisation of the weights.
    if not is_quantised(model):
        passes.ConstantFolding().run_on_model(model)
        _convert_pixels_in_rows(model, opset13)
        for change in _convolve_each_part, _convolve_before_doubling:
            for node in model.get_ordered_ops():
                change(node, opset13)
    for node in model.get_ops():
        _shuffle_in_place_of_doubling(node, opset13)


def _convert_pixels_in_rows(model: Any, ops: Any) -> None:
    """Take each row of pixels as one flat run, until it is float.

    OpenVINO would otherwise sort the bytes into planes, and then the floats back into pixels.
    """
    (pixels,) = model.get_parameters()
    shape, last = list(pixels.shape), pixels.output(0)
    while len(readers := list(last.get_target_inputs())) == 1:
        (reader,) = readers
        node = reader.get_node()
        if node.get_type_name() == "Transpose":
            reader.replace_source_output(ops.reshape(last, shape, False).output(0))
            model.reshape([*shape[:2], shape[2] * shape[3]])
        by_scalar = all(each.partial_shape.rank == 0 for each in node.input_values()[1:])
        if not (node.get_type_name() in SCALING and by_scalar):
            return
        last = node.output(0)


def _convolve_each_part(split: Node, ops: Any) -> None:
    """A convolution whose channels are then split becomes one convolution for each part."""
    if not (split.get_type_name().endswith("Split") and all(map(_is_map, split.outputs()))):
        return
    whole = split.input_value(0)
    edges = np.cumsum([0, *(each.shape[1] for each in split.outputs())]).tolist()
    if edges[-1] == whole.shape[1] and len(whole.get_target_inputs()) == 1:
        parts = [_channels(whole, slice(*each), {}, ops) for each in pairwise(edges)]
        if all(parts):
            for output, part in zip(split.outputs(), parts, strict=True):
                output.replace(part)


def _channels(output: Output, span: slice, made: dict[Output, Output], ops: Any) -> Output | None:
    """Those channels alone, if only steps that treat channels apart lead back to a convolution."""
    if output in made:
        return made[output]
    node, kind = output.get_node(), output.get_node().get_type_name()
    part = None
    if kind == "Constant" and _is_map(output):
        part = ops.constant(node.data[:, span]).output(0) if output.shape[1] > 1 else output
    elif (kernel := _kernel(node)) is not None:
        part = _convolution(node, node.input_value(0), kernel[span], ops)
    elif kind in BY_CHANNEL and _is_map(output) and _has_one_width(node):
        inputs = [_channels(each, span, made, ops) for each in node.input_values()]
        part = getattr(ops, kind.lower())(*inputs).output(0) if all(inputs) else None
    made[output] = part
    return part


def _has_one_width(node: Node) -> bool:
    """No input but a constant is broadcast across the channels."""
    return all(
        each.get_node().get_type_name() == "Constant"
        or each.partial_shape == node.output(0).partial_shape
        for each in node.input_values()
    )


def _convolve_before_doubling(node: Node, ops: Any) -> None:
    """A 1×1 convolution of a doubled map joined to another: the first's share goes first."""
    kernel = _kernel(node)
    if kernel is None or kernel.shape[2:] != (1, 1):
        return
    join = node.input_value(0).get_node()
    if join.get_type_name() != "Concat" or join.get_input_size() != 2:
        return
    doubled, other = join.input_values()
    is_plain = list(node.get_strides()) == [1, 1] and list(node.shape)[2:] == list(other.shape)[2:]
    if is_plain and _doubles(doubled.get_node()) and doubled.shape[1] < kernel.shape[1]:
        first, second = np.split(kernel, [doubled.shape[1]], axis=1)
        small = _convolution(node, doubled.get_node().input_value(0), first, ops)
        total = ops.add(_convolution(node, other, second, ops), _doubled(small, ops))
        node.output(0).replace(total.output(0))


def _shuffle_in_place_of_doubling(node: Node, ops: Any) -> None:
    if _doubles(node):
        node.output(0).replace(_doubled(node.input_value(0), ops))


def _doubled(source: Output, ops: Any) -> Output:
    """Four copies of a map, shuffled into 2×2 blocks, are its nearest upsampling, and faster."""
    return ops.depth_to_space(ops.concat([source] * 4, 1), "blocks_first", 2).output(0)


def _doubles(node: Node) -> bool:
    if node.get_type_name() != "Interpolate":
        return False
    before, after = node.input_value(0), node.output(0)
    if not (_is_map(before) and _is_map(after)):
        return False
    batch, channels, height, width = before.shape
    is_nearest = NEAREST.items() <= node.get_attributes().items()
    return is_nearest and list(after.shape) == [batch, channels, 2 * height, 2 * width]


def _is_map(output: Output) -> bool:
    return bool(output.partial_shape.is_static) and len(output.shape) == 4


def _kernel(node: Node) -> Any:
    """The weights of a dense convolution, or None for any other node."""
    if node.get_type_name() != "Convolution" or not _is_map(node.output(0)):
        return None
    weights = node.input_value(1).get_node()
    return weights.data if weights.get_type_name() == "Constant" else None


def _convolution(like: Node, source: Output, kernel: Any, ops: Any) -> Output:
    convolution = ops.convolution(source, ops.constant(kernel), **like.get_attributes())
    convolution.friendly_name = f"{like.friendly_name}/{convolution.get_instance_id()}"
    return convolution.output(0)
