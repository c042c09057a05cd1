"""Pixels a second of a training step, beside Ultralytics training YOLO26n at 640.

    python -m benchmarks.training_speed DATASET

Our time includes cropping, augmentation and weight averaging. Theirs is the forward pass, loss,
backward pass and an SGD step on a ready batch, with their loader's work left out.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from benchmarks.common import alternate, untrained_yolo
from trainer.training.batches import BatchMaker
from trainer.training.crops import Source
from trainer.training.hardware import choose_hardware
from trainer.training.recipe import Recipe
from trainer.training.start import first_network, training_data
from trainer.training.step import Learner

PEER_BATCH, PEER_SIDE = 4, 640


def peer_step(maker: BatchMaker, device: torch.device) -> Callable[[int], None]:
    from ultralytics.cfg import get_cfg

    model = untrained_yolo("yolo26n").model.to(device).train()
    model.args = get_cfg()
    optimiser, ours = torch.optim.SGD(model.parameters(), 1e-4, 0.9), maker.batch(0)
    sides = ours.boxes[:, 2:] - ours.boxes[:, :2]
    batch = {
        "img": (ours.pixels.float() / 4 + 0.5).contiguous(),
        "batch_idx": ours.crop_of.float(),
        "cls": ours.class_ids[:, None].float(),
        "bboxes": torch.cat([ours.boxes[:, :2] + sides / 2, sides], 1) / PEER_SIDE,
    }

    def step(_: int) -> None:
        # Their trainer uses mixed precision on CUDA only.
        with torch.autocast(device.type, enabled=device.type == "cuda"):
            loss, _ = model(batch)
        loss.sum().backward()
        optimiser.step()
        optimiser.zero_grad()
        loss.sum().item()

    return step


def main(dataset: Path) -> None:
    hardware, recipe, (data, train, _) = (
        choose_hardware(),
        Recipe(steps=1000),
        training_data(dataset),
    )
    network, spec, *_ = first_network("shipped", 0, labels=data.labels)
    sources = [Source(train[:100], 1)]
    learner, maker = (
        Learner(network, spec, recipe, hardware),
        BatchMaker(sources, spec.size, recipe, hardware),
    )
    for step in range(30):  # fills the image cache, as a run's first seconds do
        maker.batch(step)
    theirs = BatchMaker(sources, spec.size, Recipe(batch=PEER_BATCH, crop=PEER_SIDE), hardware)
    jobs = {
        "Skyspot": lambda step: learner.learn(maker.batch(step + 2), step + 2, 0.5),
        "YOLO26n": peer_step(theirs, hardware.device),
    }
    pixels = {"Skyspot": recipe.batch * recipe.crop**2, "YOLO26n": PEER_BATCH * PEER_SIDE**2}
    rates = {
        name: pixels[name] / np.median(each) / 1000 for name, each in alternate(jobs, 3, 4).items()
    }
    print(f"{hardware}: " + ", ".join(f"{name} {rate:.2f} Mpx/s" for name, rate in rates.items()))
    print(f"{rates['Skyspot'] / rates['YOLO26n']:.2f}×")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
