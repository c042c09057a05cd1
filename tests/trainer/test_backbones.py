"""The lean and slim backbones, and checkpoints of the first release."""

import json
import re
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file
from torch import nn

from edge.bundle import load_bundle
from trainer.checkpoint import SHIPPED_WEIGHTS, WEIGHTS_BY_BACKBONE, load_checkpoint
from trainer.models.layers import conv_block, linear_block
from trainer.models.narrow import narrow
from trainer.training.start import first_network

KEPT = "lean", "mobilenetv4"
QUICK = "--size", 416, "--crop", 96, "--batch", 4, "--device", "cpu", "--validations", 1


@pytest.fixture
def first_release(tmp_path):
    """The header, names and shapes of the weights that 0.1.0 shipped, with other values."""
    stored = json.loads(Path(__file__).with_name("checkpoint-format-1.json").read_text())
    torch.manual_seed(0)
    tensors = {name: torch.rand(shape) / 50 for name, shape in stored["shapes"].items()}
    save_file(tensors, tmp_path / "old.safetensors", {"skyspot": json.dumps(stored["header"])})
    return tmp_path / "old.safetensors"


def test_a_checkpoint_of_the_first_release_opens_whole(first_release):
    checkpoint = load_checkpoint(first_release)
    weights = checkpoint.network().state_dict()
    assert checkpoint.header.spec.backbone == "mobilenetv4"
    assert weights.keys() == checkpoint.weights.keys()
    start = first_network(str(first_release), 0, labels=checkpoint.header.spec.labels)
    assert (start.spec.backbone, start.original) == ("mobilenetv4", None)


def test_slimming_keeps_the_layers_that_both_backbones_have(first_release):
    old = load_checkpoint(first_release)
    start = first_network(str(first_release), 0, labels=old.header.spec.labels, backbone="lean")
    new = start.network.state_dict()
    for name in "trunk.stages.1.3.pw_exp.conv.weight", "fine.0.0.weight", "heads.1.classes.bias":
        assert torch.equal(new[name], old.weights[name])
    assert torch.equal(start.original.stem[0].weight, old.weights["trunk.stem.0.weight"])


@pytest.mark.parametrize("seed", range(5))
def test_narrowing_loses_nothing_where_the_dropped_channels_follow_from_the_rest(seed):
    torch.manual_seed(seed)
    wide, thin = (
        nn.Sequential(conv_block(8, width, 1), linear_block(width, 5, 1)).eval() for width in (9, 6)
    )
    for norm in wide[0][1], wide[1][1]:
        for tensor in norm.weight, norm.bias, norm.running_mean, norm.running_var:
            nn.init.uniform_(tensor, 0.5, 1.5)
    first, twin, constant, unread = torch.randperm(9)[:4]
    with torch.no_grad():
        for tensor in wide[0].state_dict().values():
            if tensor.ndim:
                tensor[twin] = tensor[first]
        wide[0][1].weight[constant], wide[1][0].weight[:, unread] = 0, 0
    frames = torch.randn(3, 2, 8, 16, 16) * 3
    narrow(thin, wide, frames[:2])
    torch.testing.assert_close(thin(frames[2]), wide(frames[2]), atol=0.01, rtol=0)


def test_a_slim_backbone_starts_with_most_of_what_a_lean_one_knows(cli, rendered_dataset, tmp_path):
    command = "train", rendered_dataset, *QUICK, "--backbone=slim", "--steps=1", "--out", tmp_path
    said = cli(*command, "--from", WEIGHTS_BY_BACKBONE["lean"]).err
    assert int(re.search(r"In 1 steps.* learnt (\d+)%", said)[1]) > 50


def test_a_lean_backbone_learns_the_features_of_imagenets(
    cli, rendered_dataset, tmp_path, monkeypatch
):
    monkeypatch.setattr("trainer.training.mimic.BUDGET_SHARE", 40)
    command = "train", rendered_dataset, *QUICK, "--from=imagenet", "--backbone=lean", "--steps=3"
    learnt = re.search(r"In 120 steps.* learnt (\d+)%", cli(*command, "--out", tmp_path).err)
    assert int(learnt[1]) > 30


@pytest.mark.parametrize(("asked", "given"), [(None, "slim"), *((each, each) for each in KEPT)])
def test_each_flight_backbone_starts_from_its_own_shipped_weights(asked, given):
    stored = load_checkpoint(WEIGHTS_BY_BACKBONE[given])
    start = first_network(None, 0, labels=stored.header.spec.labels, backbone=asked)
    assert (start.spec.backbone, start.is_trained, start.original) == (given, True, None)
    assert all(torch.equal(v, stored.weights[k]) for k, v in start.network.state_dict().items())


@pytest.mark.parametrize("kept", KEPT)
def test_a_run_paused_under_another_default_keeps_its_backbone(
    cli, rendered_dataset, tmp_path, kept
):
    command = "train", rendered_dataset, *QUICK, "--steps=3", "--out", tmp_path
    assert "Paused" in cli(*command, "--backbone", kept, "--pause-after=1e-9").err
    assert "Continuing" in cli(*command).err
    header = load_checkpoint(tmp_path / "last.safetensors").header
    assert (header.spec.backbone, header.run.step) == (kept, 3)


@pytest.mark.parametrize(
    ("name", "backbone"), [("shipped", "slim"), *((each, each) for each in KEPT)]
)
def test_each_shipped_bundle_comes_from_its_shipped_weights(name, backbone):
    header = load_checkpoint(WEIGHTS_BY_BACKBONE[backbone]).header
    assert load_bundle(name).manifest.accuracy == header.accuracy


def test_export_at_another_size_claims_no_accuracy(cli, tmp_path):
    command = "export", SHIPPED_WEIGHTS, "--no-calibrate", "--out", tmp_path / "a.skyspot"
    assert "--size" in cli(*command, "--size", 100, status=2).err
    cli(*command, "--size", 128)
    manifest = load_bundle(tmp_path / "a.skyspot").manifest
    assert (manifest.input.long_side, manifest.accuracy) == (128, {})
