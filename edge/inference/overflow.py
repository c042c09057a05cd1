"""Whether this processor's INT8 arithmetic can be trusted.

An x86 processor without VNNI adds pairs of 8-bit products in 16 bits, which large ones overflow.
"""

from typing import Any

import numpy as np

CHANNELS, LARGEST = 32, 127


def sums_exactly(core: Any, options: dict[str, Any], weight: int = LARGEST) -> bool:
    """Runs one quantised convolution of the largest inputs, whose answer is known."""
    from openvino import Model, opset13

    maps = np.full((1, CHANNELS, 4, 4), LARGEST, np.float32)
    parameter = opset13.parameter(list(maps.shape), np.float32)
    limits = [np.float32(each) for each in (-LARGEST - 1, LARGEST) * 2]
    weights = opset13.constant(np.full((CHANNELS, CHANNELS, 1, 1), weight, np.int8))
    convolution = opset13.convolution(
        opset13.fake_quantize(parameter, *limits, 256),
        opset13.multiply(opset13.convert(weights, np.float32), np.float32(0.5)),
        strides=[1, 1],
        pads_begin=[0, 0],
        pads_end=[0, 0],
        dilations=[1, 1],
    )
    sums = core.compile_model(Model(convolution, [parameter]), "CPU", options)(maps)[0]
    return np.allclose(sums, CHANNELS * LARGEST * weight * 0.5, rtol=0.02)
