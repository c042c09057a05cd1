"""Measuring a float graph's activations, one frame at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import cv2
import numpy as np
from onnx import NodeProto, TensorProto, helper

from calib.graph import Graph
from calib.qdq import tensors_to_measure
from calib.ranges import BINS, Histogram
from edge.arrays import Array, Frame
from edge.inference.cpu import CpuGraph

SAMPLE_STEP = 3  # every third row and column, which an odd step spreads over all phases


def _probe(
    serialised: bytes,
    tensors: Sequence[str],
    tap: Callable[[str, str], list[NodeProto]],
    canvases: Iterable[Frame],
) -> Iterator[list[Array]]:
    """For each canvas, what the nodes `tap(tensor, output)` make of each tensor."""
    graph = Graph(serialised)
    names = [f"p{index}" for index in range(len(tensors))]
    graph.weights |= {
        "probe/starts": np.array([0, 0]),
        "probe/ends": np.array([1 << 30] * 2),
        "probe/axes": np.array([2, 3]),
        "probe/steps": np.array([SAMPLE_STEP] * 2),
    }
    del graph.model.graph.output[:]
    for tensor, name in zip(tensors, names, strict=True):
        graph.nodes += tap(tensor, name)
        graph.model.graph.output.append(
            helper.make_tensor_value_info(name, TensorProto.FLOAT, None)
        )
    run = CpuGraph(graph.serialise(), kept_shapes=1)
    for canvas in canvases:
        outputs = run(canvas)
        yield [outputs[name] for name in names]


def channel_peaks(serialised: bytes, canvases: Iterable[Frame]) -> dict[str, Array]:
    """The largest |value| of each channel of every feature map."""
    graph = Graph(serialised)
    results = [graph.result_of(node) for part in graph.split_convolutions() for node in part]
    tensors = list(dict.fromkeys(results + tensors_to_measure(serialised)))

    def tap(tensor: str, name: str) -> list[NodeProto]:
        if graph.made_by(tensor) == "Relu":
            return [helper.make_node("ReduceMax", [tensor], [name], axes=[0, 2, 3], keepdims=0)]
        return [
            helper.make_node("Abs", [tensor], [f"{name}/size"]),
            helper.make_node("ReduceMax", [f"{name}/size"], [name], axes=[0, 2, 3], keepdims=0),
        ]

    peaks: dict[str, Array] = {}
    for measured in _probe(serialised, tensors, tap, canvases):
        for tensor, result in zip(tensors, measured, strict=True):
            peaks[tensor] = np.maximum(peaks.get(tensor, 0), result)
    return peaks


def largest(peaks: dict[str, Array]) -> float:
    return float(np.max([each.max() for each in peaks.values()]))


def peak_activation(serialised: bytes, canvases: Iterable[Frame]) -> float:
    return largest(channel_peaks(serialised, canvases))


def histograms(
    serialised: bytes, peaks: dict[str, float], canvases: Iterable[Frame]
) -> dict[str, Histogram]:
    def tap(tensor: str, name: str) -> list[NodeProto]:
        limits = [f"probe/{each}" for each in ("starts", "ends", "axes", "steps")]
        return [
            helper.make_node("Slice", [tensor, *limits], [f"{name}/part"]),
            helper.make_node("Abs", [f"{name}/part"], [name]),
        ]

    found = {name: Histogram(np.zeros(BINS), max(peak, 1e-6)) for name, peak in peaks.items()}
    for results in _probe(serialised, list(found), tap, canvases):
        for histogram, values in zip(found.values(), results, strict=True):
            limits = [histogram.peak * 1e-7, histogram.peak * 1.0001]
            histogram.counts[:] += cv2.calcHist(
                [values.reshape(1, -1)], [0], None, [BINS], limits
            ).ravel()
    return found
