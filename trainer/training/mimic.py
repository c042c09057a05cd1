"""Handing what a trunk has learnt to a faster one, by having it copy the feature maps."""

import time
from itertools import islice

import torch
from torch import nn

from edge.console import console, progress_bar
from trainer.models.backbones import Trunk
from trainer.models.narrow import narrow
from trainer.training.batches import BatchMaker
from trainer.training.hardware import Hardware
from trainer.training.optimise import Optimiser
from trainer.training.recipe import Recipe

BUDGET_SHARE, MAX_STEPS = 0.08, 1500
FRESH_RATE, NARROWED_RATE = 4e-3, 1.5e-3  # narrowed layers start near the goal
MEASURED_BATCHES = 16
FIRST_BATCH = 1 << 30  # far from the crops of the training that follows


def mimic(
    trunk: Trunk, original: Trunk, batches: BatchMaker, recipe: Recipe, hardware: Hardware
) -> None:
    can_narrow = original.backbone == "lean"
    lesson = recipe.model_copy(
        update={
            "steps": min(max(round((recipe.steps or 1e9) * BUDGET_SHARE), 1), MAX_STEPS),
            "minutes": recipe.minutes and recipe.minutes * BUDGET_SHARE,
            "learning_rate": NARROWED_RATE if can_narrow else FRESH_RATE,
        }
    )
    trunk.to(hardware.device).train()
    original.to(hardware.device).eval().requires_grad_(False)
    if can_narrow:
        measured = islice(batches.stream(FIRST_BATCH), MEASURED_BATCHES)
        narrow(trunk, original, (batch.pixels for batch in measured))
    optimiser = Optimiser(trunk, lesson, hardware)
    began, progress = time.monotonic(), 0.0
    with progress_bar() as bar:
        task = bar.add_task("Copying the backbone's features", total=1)
        for step, batch in enumerate(batches.stream(FIRST_BATCH), 1):
            with hardware.autocast():
                pairs = list(zip(trunk(batch.pixels), original(batch.pixels), strict=True))
            errors = torch.stack(
                [nn.functional.mse_loss(a.float(), b.float()) / b.float().var() for a, b in pairs]
            )
            optimiser.step(errors.sum(), progress)
            progress = lesson.progress(step, time.monotonic() - began)
            bar.update(task, completed=progress)
            if progress >= 1:
                break
    shares = ", ".join(f"{max(1 - each, 0):.0%}" for each in errors.tolist())
    console.print(f"In {step} steps, the new backbone learnt {shares} of the three feature maps.")
