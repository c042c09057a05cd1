import json

import numpy as np
import pytest
import torch
from torchvision.ops import roi_align

from edge.inference.grid import make_grid
from trainer.checkpoint import SHIPPED_WEIGHTS, load_checkpoint
from trainer.data.load import load_dataset
from trainer.models.spec import LEVELS
from trainer.models.weight_gan import PATCH, _cell_table, centreness, pool_patches
from trainer.training.gan import make_crop_set, train_generator

pytestmark = pytest.mark.usefixtures("two_aspects")


def test_centreness_is_one_on_the_axes_and_least_in_the_corners():
    weights = centreness()
    assert (weights[PATCH // 2] == 1).all()
    assert (weights[:, PATCH // 2] == 1).all()
    torch.testing.assert_close(weights[0, 0], torch.tensor(0.2))


def test_pooling_equals_roi_align():
    torch.manual_seed(0)
    features, anchors = torch.randn(2, 4, 12, 16), torch.randint(25, 70, (2, 6, 2))
    shifts, halves = torch.randn(2, 6, 2) * 2, torch.rand(2, 6, 2) * 14 + 1
    boxes = torch.cat([anchors + shifts - halves, anchors + shifts + halves], dim=2)
    expected = roi_align(features, list(boxes), PATCH, 1 / 8, sampling_ratio=1, aligned=True)
    torch.testing.assert_close(
        pool_patches(features, anchors, shifts, halves), expected, atol=1e-4, rtol=0
    )


def test_the_graphs_cell_table_is_the_runtimes_grid():
    for levels in LEVELS.values():
        table = torch.cat(
            [
                _cell_table(each, torch.zeros(1, 1, 128 // each.stride, 256 // each.stride))
                for each in levels
            ]
        )
        grid = make_grid(levels, (128, 256))
        np.testing.assert_array_equal(table, np.hstack([grid.centres, grid.cell_sizes]))


def test_the_generator_brings_unseen_small_features_nearer_to_large_ones(rendered_dataset):
    detector, splits = (
        load_checkpoint(SHIPPED_WEIGHTS).network(),
        load_dataset(rendered_dataset).splits,
    )
    train, val = (make_crop_set(detector, splits[name], 0) for name in ("val", "train"))
    generator = train_generator(train, 60, 0)
    before, after = (
        ((each - val.large) * centreness()).square().mean()
        for each in (val.small, generator(val.small))
    )
    assert after < 0.8 * before


def test_a_gan_run_exports_to_a_bundle_that_calibrates_and_runs(cli, rendered_dataset, tmp_path):
    options = (
        "--size",
        416,
        "--crop",
        128,
        "--batch",
        4,
        "--steps",
        2,
        "--learning-rate",
        1e-5,
        "--validations",
        1,
    )
    cli("train", rendered_dataset, *options, "--weight-gan", 5, "--out", tmp_path / "run")
    plain, enhanced = (
        load_checkpoint(tmp_path / "run"),
        load_checkpoint(tmp_path / "run/weight-gan"),
    )
    assert all(
        torch.equal(each, enhanced.weights[f"detector.{name}"])
        for name, each in plain.weights.items()
    )
    assert enhanced.weights["refiner.classes.weight"].any()
    cli(
        "export",
        tmp_path / "run/weight-gan",
        "--no-calibrate",
        "--out",
        model := tmp_path / "gan.skyspot",
    )
    cli("calibrate", rendered_dataset, "--model", model, "--max-loss", 3, "--method", "mse")
    assert (
        json.loads(
            cli("eval", rendered_dataset, "--model", model, "--precision", "int8", "--json").out
        )["coco"]["AP50"]
        > 50
    )


def test_one_command_runs_the_ablations(cli, rendered_dataset, tmp_path):
    options = (
        "--steps",
        1,
        "--gan-steps",
        1,
        "--seeds",
        1,
        "--k",
        9,
        "--size",
        96,
        "--crop",
        64,
        "--batch",
        2,
        "--from",
        "random",
    )
    methods, by_k, crops = json.loads(
        cli("ablate", rendered_dataset, *options, "--out", tmp_path / "runs", "--json").out
    ).values()
    assert list(methods)[:4] == [
        "ATSS",
        "Sample balance",
        "ATSS + weight-GAN",
        "Sample balance + weight-GAN",
    ]
    assert by_k["k = 9"] == methods["Sample balance"]
    assert all(0 < each[0]["accuracy"] <= 100 for each in crops.values())
    assert load_checkpoint(tmp_path / "runs/atss-k9-seed0").header.spec.architecture == "fpn"
