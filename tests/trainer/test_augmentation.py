from pathlib import Path

import cv2
import numpy as np
import pytest
import torch

from trainer.data.dataset import Sample
from trainer.models.build import normalise
from trainer.training.augment import paint_crops, random_colour_maps, recolour, restyle
from trainer.training.crops import MASK_CELL, CropPlanner, Source
from trainer.training.image_store import ImageStore
from trainer.training.recipe import Recipe


@pytest.mark.parametrize("seed", range(40))
def test_boxes_and_ignored_regions_follow_their_pixels(seed):
    random = np.random.default_rng(seed)
    image = np.zeros((200, 300, 3), np.uint8)
    image[60:90, 100:150, 0] = image[100:140, 130:190, 1] = 255
    sample = Sample(
        Path("a"),
        300,
        200,
        np.array([[100.0, 60, 150, 90]]),
        np.array([0]),
        np.array([[130.0, 100, 190, 140]]),
    )
    crop = CropPlanner(
        Source([sample], 1), random.choice([96, 300, 500]), Recipe(crop=128, close_ups=0.2)
    ).draw(random)
    (pixels,) = paint_crops([crop], [torch.from_numpy(image)], 128).numpy()
    counted = crop.counted.repeat(MASK_CELL, 0).repeat(MASK_CELL, 1)
    assert not counted[pixels[..., 1] > 200].any()
    assert counted.mean() > 0.9 - (pixels[..., :2].max(axis=2) > 200).mean()
    rows, columns = np.nonzero(pixels[..., 0] > 140)
    if len(crop.boxes):
        np.testing.assert_allclose(
            crop.boxes[0], [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], atol=0.8
        )
    else:  # too little shows to be labelled, and what shows is not background
        assert not counted[rows, columns].any()


def test_mined_spots_are_in_their_crops():
    random, samples = np.random.default_rng(0), [Sample(Path(name), 1000, 800) for name in "ab"]
    planner = CropPlanner(
        Source(samples, 1, np.array([[1, 700.0, 200.0]])), 1280, Recipe(crop=128, close_ups=0.2)
    )
    for crop in (planner.draw(random) for _ in range(20)):
        assert crop.image.name == "b"
        assert crop.window[0] < 0.7 < crop.window[2]
        assert crop.window[1] < 0.25 < crop.window[3]


def test_recolouring_is_the_matrix_then_the_runtimes_normalisation():
    random = np.random.default_rng(0)
    batch, (matrices, offsets) = (
        random.integers(0, 256, (3, 32, 32, 3), np.uint8),
        random_colour_maps(random, 3),
    )
    expected = np.clip(np.einsum("bij,byxj->byxi", matrices, batch) + offsets[:, None], 0, 255)
    ours = recolour(torch.from_numpy(batch), matrices, offsets, torch.float32)
    torch.testing.assert_close(ours, normalise(torch.from_numpy(expected)), atol=1e-4, rtol=0)


@pytest.mark.parametrize("seed", range(10))
def test_restyling_changes_tones_and_moves_no_edge(seed):
    picture = np.full((1, 32, 32, 3), 60, np.uint8)
    picture[:, 10:20, 6:16] = 160
    before = normalise(torch.from_numpy(picture))[0]
    restyle(after := before.clone(), np.random.default_rng(seed))
    assert after[0, 0, 0] != before[0, 0, 0]
    bright = after[0] > (after[0, 0, 0] + after[0, 15, 11]) / 2
    rows, columns = bright.nonzero().T.tolist()
    assert (min(rows), max(rows), min(columns), max(columns)) == (10, 19, 6, 15)


def test_only_the_chosen_crops_take_any_hue():
    chosen = np.arange(400) % 2 > 0
    reds = random_colour_maps(np.random.default_rng(0), 400, chosen)[0] @ [0, 0, 200]
    assert (reds[~chosen].argmax(axis=1) == 2).all()
    assert np.bincount(reds[chosen].argmax(axis=1)).min() > 40


def test_the_image_cache_keeps_to_its_budget(tmp_path):
    store = ImageStore(100, torch.device("cpu"), budget=40_000)
    for index in range(5):
        cv2.imwrite(str(path := tmp_path / f"{index}.png"), np.full((250, 500, 3), index, np.uint8))
        assert store[path].shape == (50, 100, 3)
        assert store[path].max() == index
    assert store.free_bytes == 40_000 - 2 * 15_000
