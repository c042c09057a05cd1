"""`pytest -m jetson`: real engines of the shipped model. Each build takes minutes."""

import json

import numpy as np
import pytest

from edge import Detector
from edge.board import power_mode
from edge.tensorrt.libraries import is_jetson, tensorrt_is_usable
from tests.support.data import view_of_traffic
from trainer.evaluation.matching import match

pytestmark = pytest.mark.jetson


def test_the_board_has_what_a_flight_needs(cli):
    if not is_jetson():
        pytest.skip("needs a Jetson")
    report = cli("doctor", "--only", "jetpack,tensorrt,pycuda,opencv,power", "--json").out
    results = {each["name"]: each["result"] for each in json.loads(report)["checks"]}
    assert results.pop("power") in ("ok", "warning")
    assert set(results.values()) == {"ok"}
    assert power_mode() is not None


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
