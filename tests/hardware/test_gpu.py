"""`pytest -m gpu`: the pycuda layer and the trainer, on any NVIDIA GPU."""

from itertools import islice

import pytest

from edge.inference.fit import PIXEL_SCALE
from tests.support.kernel_check import CASES, worst_difference_from_cpu

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("case", CASES)
def test_the_kernel_matches_the_cpu(case):
    cuda = pytest.importorskip(
        "pycuda.driver", reason="needs pycuda and a GPU", exc_type=ImportError
    )
    cuda.init()
    assert worst_difference_from_cpu(*case) <= 1


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")
    return torch


def test_batches_painted_ahead_on_cuda_match_the_cpu(torch, rendered_dataset):
    from trainer.training.batches import BatchMaker
    from trainer.training.crops import Source
    from trainer.training.hardware import Hardware
    from trainer.training.recipe import Recipe
    from trainer.training.start import training_data

    sources = [Source(training_data(rendered_dataset)[1], 1)]
    streams = [
        BatchMaker(sources, 416, Recipe(batch=8), Hardware(device, torch.float32)).stream(3)
        for device in (torch.device("cpu"), torch.device("cuda", 0))
    ]
    for expected, batch in islice(zip(*streams, strict=True), 12):
        assert torch.equal(batch.boxes.cpu(), expected.boxes)
        # The two round differently when they scale, and recolouring multiplies that.
        assert (batch.pixels.cpu() - expected.pixels).abs().max() < 8 * PIXEL_SCALE


@pytest.mark.usefixtures("torch")
def test_training_on_cuda_learns(cli, rendered_dataset, tmp_path):
    from trainer.checkpoint import load_checkpoint

    options = ("--device", "cuda", "--from", "random", "--size", 416, "--steps", 400)
    cli("train", rendered_dataset, *options, "--validations", 1, "--out", tmp_path / "run")
    assert load_checkpoint(tmp_path / "run").header.accuracy["AP50"] > 15
