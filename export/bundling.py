"""From a float graph to a bundle with its reference outputs."""

import cv2
import numpy as np
import onnx

from calib.statistics import peak_activation
from edge.bundle import FLOAT_GRAPH, Bundle
from edge.inference.cpu import OpenVINOBackend
from edge.manifest import Manifest
from edge.reference import PICTURE, record_reference, reference_frame, reference_shapes
from edge.sim.scene import looking_down, make_scene

OPSET = 17
REFERENCE_SIDE = 448


def new_bundle(manifest: Manifest, model: onnx.ModelProto) -> Bundle:
    _tidy(model.graph)
    onnx.checker.check_model(model)
    bundle = Bundle(
        manifest, {FLOAT_GRAPH: model.SerializeToString(), PICTURE: _reference_picture()}
    )
    canvas = reference_frame(bundle, reference_shapes(manifest.input)[0])[::2, ::2]
    bundle = bundle.changed(peak_activation=peak_activation(bundle.graph("fp32"), [canvas]))
    return record_reference(bundle, OpenVINOBackend(bundle, "fp32"))


def _tidy(graph: onnx.GraphProto) -> None:
    """Calibration needs each layer to have a name, and weights not hidden behind Identity nodes."""
    weights = {each.name for each in graph.initializer}
    copies = [
        node for node in graph.node if node.op_type == "Identity" and node.input[0] in weights
    ]
    original = {node.output[0]: node.input[0] for node in copies}
    for node in copies:
        graph.node.remove(node)
    for node in graph.node:
        node.name = node.name or node.output[0]
        node.input[:] = [original.get(name, name) for name in node.input]


def _reference_picture() -> bytes:
    """A rendered frame, so that a bundle never carries anyone's imagery."""
    scene, size = make_scene(1), (REFERENCE_SIDE, REFERENCE_SIDE)
    # The busiest place goes to the top left, which is all that a small input sees.
    places = scene.outlines.mean(axis=1)
    neighbours = (np.abs(places[:, None] - places).max(axis=2) < 14).sum(axis=1)
    view = looking_down(places[neighbours.argmax()] + 10, 0, 9, size)
    return cv2.imencode(".png", scene.photograph(view, *size))[1].tobytes()
