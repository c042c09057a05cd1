"""`pytest -m jetson`: real engines of the shipped model. Each build takes minutes."""

import numpy as np
import pytest

from edge import Detector
from edge.tensorrt.libraries import tensorrt_is_usable
from tests.support.data import view_of_traffic
from trainer.evaluation.matching import match

pytestmark = pytest.mark.jetson


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_an_engine_builds_and_finds_rendered_objects(cli, precision):
    if not tensorrt_is_usable():
        pytest.skip("needs TensorRT, pycuda and a GPU")
    assert "reproduces the reference outputs" in cli("build", "--precision", precision).err
    frames, truths = zip(
        *(view_of_traffic(each, (1920, 1080), 28) for each in range(6)), strict=True
    )
    with Detector(backend="tensorrt", precision=precision) as detector:
        pairs = zip(detector.stream(frames), truths, strict=True)
        hits = [
            (match(found, truth.xyxy, None, np.array([0.5])) >= 0).sum() for found, truth in pairs
        ]
    assert sum(hits) >= 0.8 * sum(map(len, truths))
