from dataclasses import replace

import pytest
import torch

from edge.bundle import load_bundle
from trainer.checkpoint import SHIPPED_WEIGHTS, Origin, load_checkpoint

pytestmark = pytest.mark.usefixtures("two_aspects")


@pytest.fixture
def variant(tmp_path):
    """Saves the shipped weights at a small size, with each kernel and the header changed."""
    shipped = load_checkpoint(SHIPPED_WEIGHTS).at_size(416)

    def save(name, factor=1.0, **changes):
        weights = {k: v * factor if v.ndim == 4 else v for k, v in shipped.weights.items()}
        header = shipped.header.model_copy(update=changes)
        replace(shipped, header=header, weights=weights).save(tmp_path / f"{name}.safetensors")
        return tmp_path / f"{name}.safetensors"

    return save


def test_the_mean_is_weighted_scored_and_exportable(cli, rendered_dataset, variant, tmp_path):
    first, second = variant("a", terms=("A",)), variant("b", 1.003, terms=("B",))
    command = "average", rendered_dataset, first, first, second, "--out", tmp_path / "mean"
    cli(*command)
    mean = load_checkpoint(tmp_path / "mean")
    for name, each in load_checkpoint(first).weights.items():
        torch.testing.assert_close(mean.weights[name], each * 1.001 if each.ndim == 4 else each)
    assert mean.header.terms == ("A", "B")
    assert mean.header.accuracy["AP"] > 30
    assert (tmp_path / "mean" / mean.header.origin.dataset).samefile(rendered_dataset)
    cli("export", tmp_path / "mean", "--no-calibrate")
    threshold = load_bundle(tmp_path / "mean/model.skyspot").manifest.threshold
    assert threshold == mean.header.working_point.threshold
    assert "already holds a model" in cli(*command, status=2).err


def test_runs_that_do_not_belong_together_are_refused(cli, rendered_dataset, variant, tmp_path):
    def refusal(*runs):
        said = cli("average", rendered_dataset, *runs, "--out", tmp_path / "mean", status=2).err
        assert not (tmp_path / "mean").exists()
        return " ".join(said.split())

    plain = variant("a", origin=Origin(dataset="."))
    assert "two or more" in refusal(plain, plain)
    assert "differ in size" in refusal(plain, SHIPPED_WEIGHTS)
    assert "--val-clip" in refusal(plain, variant("b", origin=Origin(dataset=".", val_clips=["1"])))

    spec = load_checkpoint(plain).header.spec
    renamed = spec.model_copy(update={"labels": spec.labels[::-1]})
    assert "other classes" in refusal(variant("c", spec=renamed), variant("d", spec=renamed))

    # The same function with a layer's channels in another order, as two fresh starts would give.
    shuffled = load_checkpoint(plain)
    for name, each in shuffled.weights.items():
        if name.startswith("fine.0.") and each.ndim:
            each.copy_(each.flip(0))
    shuffled.weights["fine.1.0.weight"] = shuffled.weights["fine.1.0.weight"].flip(1)
    shuffled.save(tmp_path / "e.safetensors")
    assert "far worse" in refusal(plain, tmp_path / "e.safetensors")
