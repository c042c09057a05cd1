"""Training the weight-GAN on its own, on crops of single objects."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, mse_loss, softplus

from edge.arrays import Array, Frame
from edge.console import with_progress
from edge.errors import UserError
from edge.images import read_image
from edge.inference.fit import PIXEL_CENTRE
from trainer.data.dataset import Sample
from trainer.models.build import normalise
from trainer.models.flight import FlightNetwork
from trainer.models.fpn import PyramidNetwork
from trainer.models.weight_gan import Generator, discriminator, pool_patches

MIN_SIDE = 32  # smaller objects have no detail to learn from
LARGE_SIDE, SHRINK = 64, 4
CONTEXT = 4  # a crop's side, in object sides
MAX_CROPS, MAX_IMAGES, BATCH = 2000, 400, 128
ADVERSARIAL_WEIGHT = 0.05


class CropSet(NamedTuple):
    """The detector's features of the same objects: sharp, shrunk, and shrunk then enlarged."""

    large: Tensor
    small: Tensor
    upscaled: Tensor
    class_ids: Tensor


def _cut(image: Frame, box: Array) -> Frame:
    scale, side = LARGE_SIDE / (box[2:] - box[:2]).max(), LARGE_SIDE * CONTEXT
    shift = side / 2 - scale * (box[:2] + box[2:]) / 2 + (scale - 1) / 2
    return cv2.warpAffine(
        image,
        np.column_stack([np.eye(2) * scale, shift]),
        (side, side),
        borderValue=(PIXEL_CENTRE,) * 3,
    )


@torch.no_grad()
def make_crop_set(
    detector: FlightNetwork | PyramidNetwork, samples: Sequence[Sample], seed: int
) -> CropSet:
    random, device = np.random.default_rng(seed), next(detector.parameters()).device
    objects = [
        (samples[index], place)
        for index in random.permutation(len(samples))[:MAX_IMAGES]
        for place in np.flatnonzero(
            (samples[index].boxes[:, 2:] - samples[index].boxes[:, :2]).max(axis=1) >= MIN_SIDE
        )
    ]
    if len(objects) < 2:
        raise UserError(
            f"The weight-GAN learns from objects of {MIN_SIDE} px or more, and there are none. "
            "Train without it."
        )
    by_image: dict[Sample, list[int]] = defaultdict(list)
    for index in random.permutation(len(objects))[:MAX_CROPS]:
        by_image[objects[index][0]].append(objects[index][1])

    def features(crops: list[Frame], halves: Array) -> Tensor:
        maps = detector.features(normalise(torch.from_numpy(np.stack(crops)).to(device)))[0]
        anchors = torch.full((len(crops), 1, 2), len(crops[0]) // 2, device=device)
        return pool_patches(
            maps, anchors, anchors * 0.0, torch.from_numpy(halves[:, None]).to(device)
        )

    parts = []
    side, inner = LARGE_SIDE * CONTEXT, slice(LARGE_SIDE, -LARGE_SIDE)
    for sample, places in with_progress(by_image.items(), "Cutting crops"):
        image, boxes = read_image(sample.path), sample.boxes[places]
        sides = boxes[:, 2:] - boxes[:, :2]
        halves = sides / sides.max(axis=1, keepdims=True) * LARGE_SIDE / 2
        large = [_cut(image, box) for box in boxes]
        small = [
            cv2.resize(each, (side // SHRINK,) * 2, interpolation=cv2.INTER_AREA) for each in large
        ]
        upscaled = [cv2.resize(each, (side, side), interpolation=cv2.INTER_CUBIC) for each in small]
        parts.append(
            CropSet(
                features([each[inner, inner] for each in large], halves),
                features(small, halves / SHRINK),
                features([each[inner, inner] for each in upscaled], halves),
                torch.from_numpy(sample.class_ids[places]).long().to(device),
            )
        )
    return CropSet(*map(torch.cat, zip(*parts, strict=True)))


def train_generator(crops: CropSet, steps: int, seed: int, weighted: bool = True) -> Generator:
    """Teach a generator to turn small objects' features into large ones'.

    The discriminator sees both through the centre-ness weights, or it would win by the corners
    alone. The pairs also give a squared error, which keeps each object's identity.
    """
    torch.manual_seed(seed)
    channels, device = crops.large.shape[1], crops.large.device
    generator, critic = Generator(channels, weighted).to(device), discriminator(channels).to(device)
    optimisers = [
        torch.optim.Adam(each.parameters(), rate, (0.5, 0.99))
        for each, rate in ((generator, 2e-3), (critic, 2e-4))
    ]
    variance = crops.large.var()
    for _ in with_progress(range(steps), "Training the weight-GAN"):
        chosen = torch.randint(len(crops.large), (BATCH,))
        real, fake = (
            crops.large[chosen] * generator.weights,
            generator(crops.small[chosen]) * generator.weights,
        )
        # softplus(-x) is -log D, the paper's equation 3.
        _descend(
            optimisers[0],
            ADVERSARIAL_WEIGHT * softplus(-critic(fake)).mean() + mse_loss(fake, real) / variance,
        )
        _descend(
            optimisers[1], softplus(-critic(real)).mean() + softplus(critic(fake.detach())).mean()
        )
    return generator.eval().requires_grad_(False)


def _descend(optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()


def crop_accuracy(
    train: Tensor, train_ids: Tensor, val: Tensor, val_ids: Tensor, class_count: int
) -> float:
    """Top-1 accuracy, in percent, of a linear classifier on these features."""
    mean, spread = train.mean(0), train.std() + 1e-6
    classifier = nn.Linear(train[0].numel(), class_count, device=train.device)
    nn.init.zeros_(classifier.weight)
    optimiser = torch.optim.AdamW(classifier.parameters(), 2e-3, weight_decay=1.0)
    inputs, tests = (((each - mean) / spread).flatten(1) for each in (train, val))
    for _ in range(150):
        _descend(optimiser, cross_entropy(classifier(inputs), train_ids))
    return 100 * (classifier(tests).argmax(1) == val_ids).float().mean().item()
