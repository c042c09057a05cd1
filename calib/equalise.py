"""Evening out the channels of a feature map, which must all share one INT8 scale.

ReLU commutes with a positive factor, so a channel can be raised in the convolution that makes it
and lowered in those that read it, with no change to the float result.
"""

import numpy as np

from calib.graph import Graph, attributes
from edge.arrays import Array

MAX_GAIN = 16.0  # a channel that was quiet in calibration may be loud in flight


def equalise(serialised: bytes, peaks: dict[str, Array]) -> tuple[bytes, dict[str, float]]:
    """The evened graph, and the peak of each of its tensors."""
    graph = Graph(serialised)
    new_peaks = {name: float(each.max()) for name, each in peaks.items()}
    for source in graph.split_convolutions()[0]:
        tensor = graph.result_of(source)
        readers = graph.consumers[tensor]
        if any(each.op_type != "Conv" for each in readers) or not new_peaks[tensor] > 0:
            continue
        groups = [attributes(each).get("group", 1) for each in readers]
        depthwise = [count != 1 for count in groups]
        shapes = [graph.weights[each.input[1]].shape for each in readers]
        if any(
            count != 1 and shape[:2] != (count, 1)
            for count, shape in zip(groups, shapes, strict=True)
        ):
            continue
        # Weights have a scale for each output channel. A depthwise reader therefore absorbs any
        # gain, while a dense one pays in its own precision, so the two share the burden.
        power = 1.0 if all(depthwise) else 0.5
        gain = np.minimum(new_peaks[tensor] / np.maximum(peaks[tensor], 1e-12), MAX_GAIN) ** power
        for index in range(1, len(source.input)):
            values = graph.weights[source.input[index]]
            graph.give_own_weights(source, index, (values.T * gain).T.astype(np.float32))
        for reader, by_output in zip(readers, depthwise, strict=True):
            shaped = gain.reshape((-1, 1, 1, 1) if by_output else (1, -1, 1, 1))
            graph.give_own_weights(
                reader, 1, (graph.weights[reader.input[1]] / shaped).astype(np.float32)
            )
    return graph.serialise(), new_peaks
