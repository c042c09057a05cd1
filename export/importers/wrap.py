"""Giving another tool's graph a bundle's input and outputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from calib.graph import Graph
from edge.bundle import Bundle
from edge.inference.decode import BOX_UNIT, logit
from edge.inference.fit import Placement, Shape
from edge.manifest import Imported, InputConvention, Manifest
from edge.tensorrt.session import INPUT
from export.bundling import new_bundle

SCORE_RANGE = (1e-7, 0.999)  # FP16 cannot tell higher scores from 1, whose logit is infinite
LEAST_LOGIT = logit(SCORE_RANGE[0])


class Builder:
    """Adds nodes to a graph. An input that is not a tensor's name becomes a constant."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self.model, self._count = model, 0

    def __call__(
        self, op_type: str, *inputs: Any, output: str | None = None, **attributes: Any
    ) -> str:
        self._count += 1
        name, names = output or f"skyspot/{op_type}{self._count}", []
        for place, each in enumerate(inputs):
            names.append(each if isinstance(each, str) else f"skyspot/{self._count}/{place}")
            if not isinstance(each, str):
                values = np.asarray(each)
                values = values.astype(np.float32 if values.dtype.kind == "f" else np.int64)
                self.model.graph.initializer.append(numpy_helper.from_array(values, names[-1]))
        self.model.graph.node.append(
            helper.make_node(op_type, names, [name], f"skyspot/{self._count}", **attributes)
        )
        return name

    def columns(self, rows: str, start: int, end: int) -> str:
        return self("Slice", rows, [start], [end], [2])

    def corners(self, centred: str) -> str:
        """From (x, y, width, height) to xyxy."""
        centres, halves = self.columns(centred, 0, 2), self("Mul", self.columns(centred, 2, 4), 0.5)
        return self("Concat", self("Sub", centres, halves), self("Add", centres, halves), axis=2)

    def logits(self, scores: str) -> str:
        scores = self("Clip", scores, *SCORE_RANGE)
        return self("Sub", self("Log", scores), self("Log", self("Sub", 1.0, scores)))

    def transposed(self, table: str) -> str:
        return self("Transpose", table, perm=[0, 2, 1])

    def best_class_only(self, logits: str) -> str:
        best = self("ReduceMax", logits, axes=[1], keepdims=1)
        return self("Where", self("Less", logits, best), LEAST_LOGIT, logits)


@dataclass(frozen=True)
class Foreign:
    """A graph whose one input is float NCHW RGB from 0 to 1, with its boxes and logits named."""

    family: str
    add: Builder
    boxes: str  # 1 × rows × xyxy, in input pixels
    logits: str  # 1 × classes × rows, since work along a short last axis is slow
    rows: int
    labels: Sequence[str | None]  # None for background and unused ids
    shape: Shape
    placement: Placement
    suppression: float
    threshold: float
    terms: str


def wrap(foreign: Foreign, classes: dict[str, list[int]]) -> Bundle:
    """`classes` lists, for each of the bundle's labels, the foreign classes that count as it."""
    add, graph = foreign.add, foreign.add.model.graph
    widest = max(map(len, classes.values()))
    table = [(members * widest)[:widest] for members in classes.values()]
    logits = foreign.logits
    if widest > 1:
        logits = add("ReduceMax", add("Gather", logits, table, axis=1), axes=[2], keepdims=0)
    elif table != [[index] for index in range(len(foreign.labels))]:
        logits = add("Gather", logits, np.ravel(table), axis=1)
    add("Transpose", add("Max", logits, LEAST_LOGIT), perm=[0, 2, 1], output="logits0")
    add("Mul", foreign.boxes, 1 / BOX_UNIT, output="offsets0")

    body, original = (
        [onnx.NodeProto.FromString(node.SerializeToString()) for node in graph.node],
        graph.input[0].name,
    )
    del graph.node[:]
    scaled = add("Mul", add("Cast", INPUT, to=TensorProto.FLOAT), 1 / 255)
    planes = add("Transpose", scaled, perm=[0, 3, 1, 2])
    readers = [node for node in body if original in node.input]
    weights = {each.name: each for each in graph.initializer}
    if all(
        node.op_type == "Conv" and node.input[1] in weights and weights[node.input[1]].dims[1] == 3
        for node in readers
    ):
        for kernel in (
            weights[name] for name in {node.input[1] for node in readers}
        ):  # BGR costs nothing this way
            kernel.CopyFrom(
                numpy_helper.from_array(numpy_helper.to_array(kernel)[:, ::-1], kernel.name)
            )
    else:
        planes = add("Gather", planes, [2, 1, 0], axis=1)
    for node in readers:
        node.input[:] = [planes if name == original else name for name in node.input]
    graph.node.extend(body)

    del graph.input[:], graph.output[:]
    graph.input.append(
        helper.make_tensor_value_info(INPUT, TensorProto.UINT8, (1, *foreign.shape, 3))
    )
    for name, width in ("logits0", len(classes)), ("offsets0", 4):
        graph.output.append(
            helper.make_tensor_value_info(name, TensorProto.FLOAT, (1, foreign.rows, width))
        )
    manifest = Manifest(
        labels=tuple(classes),
        input=InputConvention(
            long_side=max(foreign.shape), fixed=foreign.shape, placement=foreign.placement
        ),
        imported=Imported(
            family=foreign.family, rows=foreign.rows, suppression=foreign.suppression
        ),
        threshold=foreign.threshold,
        terms=(foreign.terms,),
    )
    # Through Graph, which drops the nodes that the new outputs do not need.
    return new_bundle(
        manifest, onnx.load_from_string(Graph(add.model.SerializeToString()).serialise())
    )
