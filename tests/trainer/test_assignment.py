import math

import numpy as np
import pytest
import torch

from edge.inference.decode import decode_boxes
from edge.inference.grid import make_grid
from tests.support.data import random_boxes
from trainer.models.head import Prediction
from trainer.models.spec import LEVELS
from trainer.training.assign import assign, balance_samples, nearest_cells
from trainer.training.batches import Batch
from trainer.training.geometry import Cells
from trainer.training.loss import detection_loss, distillation_loss
from trainer.training.recipe import Recipe

CPU = torch.device("cpu")
ASSIGNERS = [("flight", "aligned"), ("flight", "atss"), ("fpn", "balance"), ("fpn", "aligned")]


def setting(boxes, architecture="flight", side=256):
    cells = Cells(LEVELS[architecture], (side, side), CPU)
    boxes = torch.as_tensor(boxes, dtype=torch.float32).reshape(-1, 4)
    zeros = torch.zeros(len(boxes), dtype=torch.long)
    batch = Batch(
        torch.zeros(1, 3, 1, 1),
        boxes,
        zeros,
        zeros,
        torch.ones(1, side // 4, side // 4, dtype=torch.bool),
        ["a"],
    )
    prediction = Prediction(
        torch.full((1, len(cells), 2), -3.0, requires_grad=True),
        torch.zeros(1, len(cells), 4, requires_grad=True),
    )
    return prediction, batch, cells


def algorithm_1(overlaps, inside, delta1, delta2):
    """The paper's lines 4 to 30 for one object, with the square that line 5 leaves out."""
    mean = sum(overlaps) / len(overlaps)
    deviation = math.sqrt(sum((each - mean) ** 2 for each in overlaps) / len(overlaps))
    easy_positive, easy_negative, hard_negative = set(), set(), set()
    for index, overlap in enumerate(overlaps):
        if overlap >= mean + deviation and inside[index]:
            easy_positive.add(index)
    for index, overlap in enumerate(overlaps):
        if overlap <= mean - deviation:
            easy_negative.add(index)
            if len(easy_negative) >= delta1 * len(easy_positive):
                break
    for index, overlap in enumerate(overlaps):
        if mean - deviation <= overlap <= mean:
            hard_negative.add(index)
            if len(hard_negative) >= delta2 * len(easy_positive):
                break
    return easy_positive, easy_negative | hard_negative


@pytest.mark.parametrize(("delta1", "delta2"), [(1, 2), (0.5, 0.7), (0, 5)])
def test_sample_balance_equals_the_literal_loop(delta1, delta2):
    random = np.random.default_rng(0)
    overlaps, inside = (
        random.random((200, 45)) ** random.uniform(0.5, 4, (200, 1)),
        random.random((200, 45)) < random.random((200, 1)),
    )
    positive, negative = balance_samples(
        torch.from_numpy(overlaps), torch.from_numpy(inside), delta1, delta2
    )
    for row in range(200):
        ours = tuple(set(np.flatnonzero(each[row])) for each in (positive, negative))
        assert ours == algorithm_1(overlaps[row].tolist(), inside[row], delta1, delta2)


@pytest.mark.parametrize("k", [1, 5, 9, 15, 49])
def test_candidates_are_the_k_nearest_of_each_level(k):
    torch.manual_seed(k)
    cells, points = Cells(LEVELS["fpn"], (256, 256), CPU), torch.rand(100, 2) * 256
    distances = (cells.centres - points[:, None]).norm(dim=-1)
    expected = [
        distances[:, cells.sizes[:, 0] == level.cell].sort().values[:, :k] for level in cells.levels
    ]
    torch.testing.assert_close(
        nearest_cells(points, cells, k)[1], torch.cat(expected, 1).sort().values
    )


@pytest.mark.parametrize(("architecture", "assigner"), ASSIGNERS)
def test_every_object_of_a_crowd_gets_a_positive_of_its_own(architecture, assigner):
    crowd = random_boxes(np.random.default_rng(0), 4 * 902, 1270, 9)
    odd = [[50, 50, 50.5, 50.5]] * 3 + [
        [0, 0, 1280, 1280],
        [0, 600, 1280, 601],
        [1279, 1279, 1280, 1280],
    ]
    prediction, batch, cells = setting(np.vstack([crowd, odd]), architecture, 1280)
    slots, objects, targets, _ = assign(prediction, batch, cells, Recipe(assigner=assigner))
    assert len(slots.unique()) == len(slots)
    assert objects[targets >= 0.1].unique().tolist() == list(range(len(batch.boxes)))


@pytest.mark.parametrize(("architecture", "assigner"), ASSIGNERS)
@pytest.mark.parametrize("boxes", [[], [[20, 20, 50, 44]]])
def test_ignored_regions_give_no_gradient_and_open_ground_does(architecture, assigner, boxes):
    prediction, batch, cells = setting(boxes, architecture)
    batch.counted[:, :, 40:] = False
    losses, unassigned = detection_loss(prediction, batch, cells, Recipe(assigner=assigner))
    sum(losses.values()).backward()
    gradient, (x, y) = prediction.logits.grad[0], cells.centres.T
    assert not gradient[x > 160].any()
    assert (gradient[(x < 160) & (y > 200)] > 0).all()
    assert (gradient < 0).any() == bool(boxes)
    assert unassigned == 0


def test_sample_balance_differs_from_atss_only_by_neutral_candidates():
    arguments = setting(random_boxes(np.random.default_rng(0), 10), "fpn")
    atss, balance = (assign(*arguments, Recipe(assigner=name)) for name in ("atss", "balance"))
    assert torch.equal(atss.slots, balance.slots)
    assert len(atss.neutral) == 0 < len(balance.neutral)


def test_distillation_pulls_the_student_to_the_teacher():
    student, _, cells = setting([])
    teacher = Prediction(student.logits.detach().clone(), student.offsets.detach().clone())
    teacher.logits[0, 500, 1], teacher.offsets[0, 500, 0] = 2, 1
    distillation_loss(student, teacher, cells).backward()
    assert (student.logits.grad.abs() > 1e-6).nonzero().tolist() == [[0, 500, 1]]
    assert student.logits.grad[0, 500, 1] < 0
    assert student.offsets.grad[0, 500, 0] < 0


def test_training_and_flight_decode_boxes_alike():
    torch.manual_seed(0)
    cells, chosen, offsets = (
        Cells(LEVELS["flight"], (96, 128), CPU),
        torch.randint(800, (50,)),
        torch.randn(50, 4) * 3,
    )
    flown = decode_boxes(make_grid(LEVELS["flight"], (96, 128)), chosen.numpy(), offsets.numpy())
    np.testing.assert_allclose(cells.boxes(chosen, offsets), flown, rtol=1e-4, atol=1e-3)
