"""One optimisation step."""

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from edge.errors import UserError
from trainer.models.backbones import avoid_slow_cpu_gradients
from trainer.models.head import Prediction, join_levels
from trainer.models.spec import ModelSpec
from trainer.training.batches import Batch
from trainer.training.dropout import ChannelDropout
from trainer.training.geometry import Cells
from trainer.training.hardware import Hardware
from trainer.training.loss import detection_loss, distillation_loss
from trainer.training.optimise import Average, Optimiser
from trainer.training.recipe import Recipe


class Learner:
    """A network in training, with its optimiser and its averaged copy."""

    def __init__(
        self,
        network: nn.Module,
        spec: ModelSpec,
        recipe: Recipe,
        hardware: Hardware,
        teacher: nn.Module | None = None,
    ) -> None:
        self._recipe, self._hardware = recipe, hardware
        self._network = network.to(hardware.device).train()
        self.average = Average(network)
        if hardware.device.type == "cpu":
            avoid_slow_cpu_gradients(network)
        self._dropout = ChannelDropout(network, recipe.dropout) if recipe.dropout else None
        self._optimiser = Optimiser(network, recipe, hardware)
        self._forward = DistributedDataParallel(network) if hardware.ranks > 1 else network
        self._teacher = teacher and teacher.to(hardware.device).eval().requires_grad_(False)
        self._cells = Cells(spec.levels, (recipe.crop, recipe.crop), hardware.device)

    def learn(self, batch: Batch, step: int, progress: float) -> dict[str, float]:
        # A teacher that never met pasted people would speak against their labels.
        taught = [index for index in range(len(batch.pixels)) if index not in batch.pasted]
        teacher = self._teacher if taught else None
        if self._dropout:
            self._dropout.seed(step, self._hardware.rank, self._recipe.seed, 1)
        with self._hardware.autocast():
            prediction = join_levels(self._forward(batch.pixels))
            lesson = teacher and join_levels(teacher(batch.pixels[taught]))
        losses, unassigned = detection_loss(prediction, batch, self._cells, self._recipe)
        if lesson:
            pupil = Prediction(*(each[taught] for each in prediction))
            losses["teacher"] = distillation_loss(pupil, lesson, self._cells)
        total = torch.stack(list(losses.values())).sum()
        if not total.isfinite():
            raise UserError(
                f"The loss is not finite at step {step}, on crops of {', '.join(batch.names)}. "
                "The last checkpoint is intact. Try a lower --learning-rate."
            )
        self._optimiser.step(total, progress)
        self.average.update(step)
        return {name: each.item() for name, each in (losses | {"unassigned": unassigned}).items()}

    def resume_tensors(self) -> dict[str, dict[str, Tensor]]:
        return {"live": self._network.state_dict(), "optimiser": self._optimiser.tensors()}

    def restore(self, averaged: dict[str, Tensor], groups: dict[str, dict[str, Tensor]]) -> None:
        self.average.network.load_state_dict(averaged)
        self._network.load_state_dict(groups["live"])
        self._optimiser.load(groups.get("optimiser", {}))
