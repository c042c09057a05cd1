"""Which cells learn which object.

Only a window of cells round each object is considered, so memory grows with the number of objects
and not with objects × cells.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from trainer.models.head import Prediction
from trainer.training.batches import Batch
from trainer.training.geometry import Cells, centres_of, iou, sides_of
from trainer.training.recipe import Recipe

ALIGNED_WINDOW = 5
SCORE_POWER, IOU_POWER = 0.5, 6.0
MIN_QUALITY = 0.1
SERVED_CELL_WIDTHS = (2.0, 24.0)  # the object sizes that a level takes, in its own cell widths


class Assignment(NamedTuple):
    """Slots number the cells of the whole batch: crop × cells + cell."""

    slots: Tensor  # the positives
    objects: Tensor  # the object that each positive learns
    targets: Tensor  # the score that it should give
    neutral: Tensor  # slots that are neither positive nor negative


@torch.no_grad()
def assign(prediction: Prediction, batch: Batch, cells: Cells, recipe: Recipe) -> Assignment:
    if not len(batch.boxes):
        return Assignment(batch.crop_of, batch.crop_of, batch.boxes[:, 0], batch.crop_of)
    if recipe.assigner == "aligned":
        return _task_aligned(prediction, batch, cells, recipe.k)
    return _by_statistics(batch, cells, recipe)


def _task_aligned(prediction: Prediction, batch: Batch, cells: Cells, k: int) -> Assignment:
    """The k cells that already do best at both class and box, with their IoU as the target."""
    centres, sides = centres_of(batch.boxes), sides_of(batch.boxes)
    near = torch.cat(
        [cells.around(centres, i, ALIGNED_WINDOW) for i in range(len(cells.levels))], 1
    )
    crop, widths = batch.crop_of[:, None], cells.sizes[near][..., 0]
    overlap = iou(cells.boxes(near, prediction.offsets[crop, near]), batch.boxes[:, None])
    merit = SCORE_POWER * logsigmoid(prediction.logits[crop, near, batch.class_ids[:, None]])
    merit += IOU_POWER * overlap.clamp(min=1e-6).log()

    # An object narrower than two cells still reaches the cells that touch its centre.
    reach = (sides / 2).clamp(min=cells.levels[0].cell)[:, None]
    inside = ((cells.centres[near] - centres[:, None]).abs() <= reach).all(-1)
    extent = sides.prod(1, keepdim=True).sqrt() / widths
    large_enough = (extent >= SERVED_CELL_WIDTHS[0]) | (widths == cells.levels[0].cell)
    small_enough = (extent <= SERVED_CELL_WIDTHS[1]) | (widths == cells.levels[-1].cell)
    eligible = inside & large_enough & small_enough
    preference = torch.where(eligible, merit, merit - 1e3)
    best = preference.topk(min(k, near.shape[1]), dim=1).indices
    wanted = torch.zeros_like(eligible).scatter_(1, best, True) & eligible

    slots = crop * len(cells) + near
    positive = settle_claims(
        slots, wanted, overlap, preference, prediction.logits.shape[:2].numel()
    )
    relative = (merit - merit.masked_fill(~positive, -1e9).amax(1, keepdim=True)).clamp(max=0).exp()
    quality = (overlap * positive).amax(1, keepdim=True).clamp(min=MIN_QUALITY)
    objects = positive.nonzero()[:, 0]
    return Assignment(slots[positive], objects, (relative * quality)[positive], objects[:0])


def nearest_cells(centres: Tensor, cells: Cells, k: int) -> tuple[Tensor, Tensor]:
    """The k cells of each level nearest to each centre, nearest first, and their distances."""
    window = 2 * math.ceil(math.sqrt(k)) + 1
    chosen, distances = [], []
    for level in range(len(cells.levels)):
        near = cells.around(centres, level, window)
        distance, order = (cells.centres[near] - centres[:, None]).norm(dim=-1).sort(stable=True)
        chosen.append(near.gather(1, order[:, :k]))
        distances.append(distance[:, :k])
    distance, order = torch.cat(distances, 1).sort(stable=True)
    return torch.cat(chosen, 1).gather(1, order), distance


def balance_samples(
    overlap: Tensor, inside: Tensor, delta1: float, delta2: float
) -> tuple[Tensor, Tensor]:
    """Algorithm 1 on objects × candidates: the positives, and the negatives that are kept.

    Its loops test the limit after adding a candidate, so each keeps at least one.
    """
    mean, deviation = overlap.mean(1, keepdim=True), overlap.std(1, correction=0, keepdim=True)
    positive = (overlap >= mean + deviation) & inside
    positives = positive.sum(1, keepdim=True)

    def first(pool: Tensor, delta: float) -> Tensor:
        return pool & (pool.cumsum(1) <= (delta * positives).ceil().clamp(min=1))

    easy = first(overlap <= mean - deviation, delta1)
    hard = first((overlap >= mean - deviation) & (overlap <= mean), delta2)
    return positive, easy | hard


def _by_statistics(batch: Batch, cells: Cells, recipe: Recipe) -> Assignment:
    """ATSS, and sample balance, which has the same positives and fewer negatives."""
    near, distance = nearest_cells(centres_of(batch.boxes), cells, recipe.k)
    boxes, points = batch.boxes[:, None], cells.centres[near]
    overlap = iou(cells.boxes(near, boxes.new_zeros(4)), boxes)
    inside = ((points > boxes[..., :2]) & (points < boxes[..., 2:])).all(-1)
    wanted, negative = balance_samples(overlap, inside, recipe.delta1, recipe.delta2)

    slots, slot_count = batch.crop_of[:, None] * len(cells) + near, len(batch.pixels) * len(cells)
    positive = settle_claims(slots, wanted, -distance, overlap - 1e-4 * distance, slot_count)
    neutral = torch.zeros(slot_count, dtype=torch.bool, device=slots.device)
    if recipe.assigner == "balance":
        neutral[slots] = True
        neutral[slots[negative]] = False
    objects = positive.nonzero()[:, 0]
    return Assignment(
        slots[positive], objects, torch.ones_like(overlap[positive]), neutral.nonzero()[:, 0]
    )


def settle_claims(
    slots: Tensor, wanted: Tensor, strength: Tensor, preference: Tensor, slot_count: int
) -> Tensor:
    """Give each wanted slot to its strongest claimant, and every object at least one slot.

    An object left with none takes the free slot that it most prefers. It goes without only if
    other objects hold its entire window.
    """
    taken = torch.zeros(slot_count, dtype=torch.bool, device=slots.device)
    positive = torch.zeros_like(wanted)
    while True:
        rows, columns = wanted.nonzero(as_tuple=True)
        by_strength = strength[rows, columns].argsort(descending=True, stable=True)
        claimed, by_slot = slots[rows, columns][by_strength].sort(stable=True)
        winners = by_strength[by_slot][claimed.diff(prepend=claimed.new_full((1,), -1)) > 0]
        positive[rows[winners], columns[winners]] = True
        taken[claimed] = True
        open_to = ~taken[slots] & ~positive.any(1, keepdim=True)
        if not open_to.any():
            return positive
        favourite = preference.masked_fill(~open_to, -torch.inf).argmax(1, keepdim=True)
        wanted = torch.zeros_like(wanted).scatter_(1, favourite, True) & open_to
