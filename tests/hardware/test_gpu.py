"""`pytest -m gpu`: the pycuda layer and the trainer, on any NVIDIA GPU."""

import pytest

from tests.support.kernel_check import CASES, worst_difference_from_cpu

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("case", CASES)
def test_the_kernel_matches_the_cpu(case):
    cuda = pytest.importorskip(
        "pycuda.driver", reason="needs pycuda and a GPU", exc_type=ImportError
    )
    cuda.init()
    assert worst_difference_from_cpu(*case) <= 1


def test_training_on_cuda_learns(cli, rendered_dataset, tmp_path):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")
    from trainer.checkpoint import load_checkpoint

    options = (
        "--device",
        "cuda",
        "--from",
        "random",
        "--size",
        416,
        "--steps",
        400,
        "--validations",
        1,
    )
    cli("train", rendered_dataset, *options, "--out", tmp_path / "run")
    assert load_checkpoint(tmp_path / "run").header.accuracy["AP50"] > 15
