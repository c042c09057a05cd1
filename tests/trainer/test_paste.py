from dataclasses import astuple
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch

from edge.boxes import intersection
from trainer.data.dataset import Sample
from trainer.training.augment import paint_crops
from trainer.training.batches import Plans
from trainer.training.crops import CropPlanner, Source
from trainer.training.cutouts import Cutout, cut_out_people
from trainer.training.paste import Paster
from trainer.training.recipe import Recipe
from trainer.training.shadows import figure_shadow, foliage_shadow

PERSON = 2


def test_only_a_large_person_who_stands_alone_is_cut_out(tmp_path):
    image = np.random.default_rng(0).integers(110, 130, (200, 400, 3), np.uint8)
    alone, pair = [[20, 50, 50, 130]], [[100, 50, 130, 130], [115, 60, 145, 140]]
    small, at_the_edge, other_class = (
        [[200, 50, 212, 80]],
        [[370, 50, 400, 130]],
        [[280, 50, 310, 130]],
    )
    boxes = np.array(alone + pair + small + at_the_edge + other_class)
    for left, top, right, bottom in boxes.tolist():
        centre, half = ((left + right) // 2, (top + bottom) // 2), (bottom - top) // 2
        cv2.ellipse(
            image, centre, ((right - left) * 2 // 5, half - 1), 0, 0, 360, (20, 20, 200), -1
        )
    cv2.imwrite(str(tmp_path / "a.png"), image)
    sample = Sample(tmp_path / "a.png", 400, 200, boxes.astype(float), np.array([PERSON] * 5 + [0]))
    (cutout,) = cut_out_people([sample], PERSON)
    assert cutout.alpha.shape == (80, 30)
    assert ((cutout.alpha > 0.5) == (cutout.pixels[..., 2] == 200)).mean() > 0.97


@pytest.mark.parametrize("seed", range(25))
def test_pasted_people_fill_their_boxes_and_cover_no_label(seed, monkeypatch):
    monkeypatch.setattr("trainer.training.paste.DRESSED_SHARE", 0)
    random, ground = np.random.default_rng(seed), np.full((150, 300, 3), (200, 0, 0), np.uint8)
    sample = Sample(Path("a"), 300, 150, np.array([[140.0, 60, 170, 90]]), np.array([0]))
    crop = CropPlanner(Source([sample], 1), 300, Recipe(crop=192)).draw(random)
    red = Cutout(np.full((60, 24, 3), (0, 0, 255), np.uint8), np.ones((60, 24), np.float32))
    filled = Paster([red], PERSON).populate(crop, random)
    (pixels,) = paint_crops([filled], [torch.from_numpy(ground)], 192).numpy()
    pasted = filled.boxes[len(crop.boxes) :]
    assert filled.class_ids.tolist() == [*crop.class_ids, *[PERSON] * len(pasted)]
    assert (intersection(pasted[:, None], filled.boxes) > 0).sum() == len(pasted)
    for left, top, right, bottom in pasted.astype(int):
        assert pixels[top:bottom, left:right, 2].min() > 200
        assert crop.place[1] <= top < bottom <= crop.place[3]
    for left, top, right, bottom in crop.boxes.astype(int):
        assert pixels[top + 1 : bottom - 1, left + 1 : right - 1, 2].max(initial=0) == 0


def test_clothes_and_shadows_vary(monkeypatch):
    monkeypatch.setattr("trainer.training.paste.FOLIAGE_SHARE", 0)
    random = np.random.default_rng(0)
    sample = Sample(Path("a"), 256, 256)
    planner = CropPlanner(Source([sample], 1), 256, Recipe())
    paster = Paster([Cutout(np.full((90, 30, 3), 90, np.uint8), np.ones((90, 30), np.float32))], 0)
    overlays = [
        o for _ in range(60) for o in paster.populate(planner.draw(random), random).overlays
    ]
    bodies = [each.added for each in overlays if each.added.any()]
    assert 0.4 < (len(overlays) - len(bodies)) / len(bodies) < 0.8
    assert 0.3 < np.mean([each[each > 0].std() > 25 for each in bodies]) < 0.9


def test_a_shadow_starts_at_the_feet_and_often_stands_beside_its_figure():
    random, box = np.random.default_rng(0), np.array([200, 100, 230, 190])
    heads = []
    for _ in range(200):
        left, top, kept, _ = figure_shadow(np.ones((90, 30), np.float32), box, random)
        shaded = np.argwhere(kept[..., 2] < 0.9)[:, ::-1] + (left - 215, top - 186)
        distances = np.linalg.norm(shaded, axis=1)
        assert distances.min() < 3
        heads.append(shaded[distances.argmax()])
    assert 0.35 < np.mean(np.array(heads)[:, 1] < -45) < 0.65  # an even spread gives about 0.2


def test_foliage_only_darkens_and_has_no_straight_edge():
    random = np.random.default_rng(0)
    shadows = [foliage_shadow(np.array([0, 0, 256, 256]), random) for _ in range(50)]
    assert all(0.1 < each.kept.min() <= each.kept.max() <= 1 for each in shadows)
    assert not any(each.added.any() for each in shadows)
    assert 0.15 < np.mean([(each.kept < 0.9).mean() for each in shadows]) < 0.5
    assert np.mean([(each.kept[0] < 0.9).mean() for each in shadows]) < 0.02


def test_a_dataset_without_large_people_says_so(cli, rendered_dataset, tmp_path):
    options = "--steps", 1, "--pasted-share", 0.2, "--out", tmp_path
    assert "Drop --pasted-share" in cli("train", rendered_dataset, *options, status=2).err


def test_other_processes_plan_the_same_batches(tmp_path):
    sample = Sample(
        tmp_path / "unread.jpg", 640, 480, np.float32([[300, 200, 320, 250]]), np.int32([0])
    )
    paster = Paster([Cutout(np.full((90, 30, 3), 90, np.uint8), np.ones((90, 30), np.float32))], 0)
    plans = Plans([Source([sample], 1)], 640, Recipe(batch=4, pasted_share=1), 0, paster)
    for step, theirs in enumerate(islice(plans.from_processes(7), 5), 7):
        ours = plans[step]
        assert ours.random.random() == theirs.random.random()
        for one, other in zip(ours.crops, theirs.crops, strict=True):
            np.testing.assert_equal(astuple(one), astuple(other))
    assert step == 11
