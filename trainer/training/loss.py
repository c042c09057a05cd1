"""The detection loss, and the loss for learning from a teacher."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits
from torchvision.ops import sigmoid_focal_loss

from trainer.models.head import Prediction
from trainer.training.assign import assign
from trainer.training.batches import Batch
from trainer.training.crops import MASK_CELL
from trainer.training.geometry import Cells, generalised_iou
from trainer.training.recipe import Recipe

ALIGNED_BOX_WEIGHT = 12.0
MIN_TEACHER_SCORE = 0.05
LINEAR_FROM = 20.0  # beyond this logit, softplus is the logit itself in float32


def detection_loss(
    prediction: Prediction, batch: Batch, cells: Cells, recipe: Recipe
) -> tuple[dict[str, Tensor], Tensor]:
    """The loss's parts, and the share of objects that got no positive."""
    slots, objects, targets, neutral = assign(prediction, batch, cells, recipe)
    logits, offsets = prediction.logits.flatten(0, 1), prediction.offsets.flatten(0, 1)
    column, row = (cells.centres / MASK_CELL).long().clamp(max=batch.counted.shape[1] - 1).T
    counted = batch.counted[:, row, column].flatten().float()
    counted[neutral] = 0
    counted[slots] = 1
    class_ids = batch.class_ids[objects]
    # The floor stops a batch of empty ground from giving a huge gradient.
    total = targets.sum().clamp(min=len(batch.pixels))

    boxes = cells.boxes(slots % len(cells), offsets[slots])
    box_loss = ((1 - generalised_iou(boxes, batch.boxes[objects])) * targets).sum() / total
    if recipe.assigner == "aligned":
        # Cross-entropy is softplus(x) - x·target, and nearly every target is zero.
        class_loss = (counted @ _Softplus.apply(logits)).sum()
        class_loss = class_loss - (logits[slots, class_ids] * targets).sum()
        box_loss = box_loss * ALIGNED_BOX_WEIGHT
    else:  # the paper's equation 4, with λ = 1
        dense = torch.zeros_like(logits)
        dense[slots, class_ids] = targets
        class_loss = (counted @ sigmoid_focal_loss(logits, dense)).sum()
    served = torch.zeros_like(batch.crop_of).index_fill_(0, objects, 1)
    unassigned = (1 - served).sum() / max(len(served), 1)
    return {"class": class_loss / total, "box": box_loss}, unassigned


class _Softplus(torch.autograd.Function):
    """On a CPU, it takes a quarter of the time of torch's own."""

    @staticmethod
    def forward(context: Any, logits: Tensor) -> Tensor:
        context.save_for_backward(logits)
        return torch.maximum(logits.clamp(max=LINEAR_FROM).exp_().add_(1).log_(), logits)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return context.saved_tensors[0].sigmoid().mul_(gradient)


def distillation_loss(student: Prediction, teacher: Prediction, cells: Cells) -> Tensor:
    """Match the teacher's scores everywhere, and its boxes where it sees something."""
    scores = teacher.logits.sigmoid()
    confidence = scores.amax(-1)
    crop, cell = (confidence > MIN_TEACHER_SCORE).nonzero(as_tuple=True)
    weights = confidence[crop, cell]
    boxes = [cells.boxes(cell, each.offsets[crop, cell]) for each in (student, teacher)]
    box_loss = ((1 - generalised_iou(*boxes)) * weights).sum()
    class_loss = binary_cross_entropy_with_logits(student.logits, scores, reduction="sum")
    return (class_loss + ALIGNED_BOX_WEIGHT * box_loss) / weights.sum().clamp(min=len(scores))
