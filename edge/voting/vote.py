"""Voting on boxes, with no Python loop per box and no dependence on the order of the input."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edge.arrays import Array
from edge.boxes import areas, greedy_leaders, group_means, intersection, overlapping_pairs
from edge.detections import MAX_DETECTIONS, Detections
from edge.errors import UserError, suggest

RULES = ("affirmative", "consensus", "unanimous")
MAX_VOTERS = 64  # the bits of Detections.voters
SAME_OBJECT_IOU = 0.5
EDGE_PIXELS = 3.0
COVERED = 0.6


class Ballot(NamedTuple):
    """One voter's boxes, and what it could have seen."""

    found: Detections
    region: Array | None = None  # xyxy, with sides at infinity where the frame itself ends
    classes: Array | None = None  # for each class, whether the voter knows it


Poll = list[list[Ballot]]  # one frame's ballots, by model and then by view


def check_rule(rule: str) -> str:
    if rule.strip().lower() not in RULES:
        raise UserError(f"Unknown voting rule '{rule}'. {suggest(rule, RULES)}")
    return rule.strip().lower()


def open_region(region: Array, width: int, height: int) -> Array | None:
    """A view's region as a ballot takes it. None if it is the whole frame."""
    inward = np.array([1, 1, -1, -1])
    at_edge = (region - (0, 0, width, height)) * inward < 0.5
    return None if at_edge.all() else np.where(at_edge, -np.inf * inward, region)


def _clear_of_edges(xyxy: Array, region: Array) -> Array:
    return ((xyxy - region) * (1, 1, -1, -1) > EDGE_PIXELS).all(axis=1)


class Groups(NamedTuple):
    """All boxes, best first. A group holds one object, and at most one box of each voter."""

    boxes: Detections
    voter: Array
    group: Array
    leaders: Array  # each group's best box


def group_boxes(ballots: Sequence[Ballot], min_iou: float = SAME_OBJECT_IOU) -> Groups:
    founds = [ballot.found for ballot in ballots]
    voter = np.repeat(np.arange(len(founds)), [len(each) for each in founds])
    marks = [
        np.full(len(each), 1 << index, np.uint64) if each.voters is None else each.voters
        for index, each in enumerate(founds)
    ]
    columns = zip(*((each.xyxy, each.scores, each.class_ids) for each in founds), strict=True)
    xyxy, scores, class_ids = map(np.concatenate, columns)
    boxes = Detections(xyxy, scores, class_ids, np.concatenate(marks))
    order = np.argsort(-scores)
    if not np.diff(scores[order]).all():  # ties go by the boxes themselves, not by their places
        order = np.lexsort((*xyxy.T, class_ids, -scores))
    if any(ballot.region is not None for ballot in ballots):
        order = order[~_displaced(boxes, ballots)[order]]
    boxes, voter = boxes[order], voter[order]

    better, worse, overlap = overlapping_pairs(boxes.xyxy, min_iou, boxes.class_ids)
    rivals = np.flatnonzero(voter[better] != voter[worse])
    better, worse = better[rivals], worse[rivals]
    # Two boxes pair only if each is the other's best match there. That keeps crowds apart.
    merit = overlap[rivals].astype(float) - 1e-13 * (better + worse)
    slots = better * len(ballots) + voter[worse], worse * len(ballots) + voter[better]
    best = np.zeros(len(boxes) * len(ballots))
    for each in slots:
        np.maximum.at(best, each, merit)
    mutual = (best[slots[0]] == merit) & (best[slots[1]] == merit)
    leader = greedy_leaders(len(boxes), better[mutual], worse[mutual])
    leads = leader == np.arange(len(boxes))
    return Groups(boxes, voter, (np.cumsum(leads) - 1)[leader], np.flatnonzero(leads))


def _displaced(boxes: Detections, ballots: Sequence[Ballot]) -> Array:
    """Which boxes a view's edge has cut, while another view has the object whole."""
    whole = np.concatenate(
        [
            np.ones(len(b.found), bool)
            if b.region is None
            else _clear_of_edges(b.found.xyxy, b.region)
            for b in ballots
        ]
    )
    cut, uncut, displaced = boxes[~whole], boxes[whole], np.zeros(len(boxes), bool)
    covered = np.zeros(len(cut), bool)
    for class_id in np.unique(cut.class_ids):
        own, others = cut.class_ids == class_id, uncut.xyxy[uncut.class_ids == class_id]
        covered[own] = intersection(cut.xyxy[own, None], others).max(
            axis=1, initial=0
        ) > COVERED * areas(cut.xyxy[own])
    displaced[~whole] = covered
    return displaced


def tally(groups: Groups, ballots: Sequence[Ballot], rule: str, floor: float) -> Detections:
    """One detection for each group, in the groups' order. Those that fail the rule score -1.

    The score is the mean over the voters that could see the object. One that stayed silent counts
    as `floor`, the score below which voters report nothing.
    """
    boxes, voter, group, leaders = groups
    xyxy, class_ids = group_means(boxes.xyxy, group, boxes.scores + 1e-9), boxes.class_ids[leaders]
    able = np.ones((len(ballots), len(leaders)), bool)
    for row, ballot in zip(able, ballots, strict=True):
        if ballot.region is not None:
            row &= _clear_of_edges(xyxy, ballot.region)
        if ballot.classes is not None:
            row &= ballot.classes[class_ids]
    able[voter, group] = True
    votes, electorate = np.bincount(group), able.sum(axis=0)
    needed = {"affirmative": 1, "consensus": electorate // 2 + 1, "unanimous": electorate}[rule]
    scores = (np.bincount(group, boxes.scores) + floor * (electorate - votes)) / electorate
    voters = np.zeros(len(leaders), np.uint64)
    np.bitwise_or.at(voters, group, np.asarray(boxes.voters))
    return Detections(
        xyxy, np.where(votes >= needed, scores, -1).astype(np.float32), class_ids, voters
    )


def best_first(found: Detections, min_score: float = 0.0) -> Detections:
    order = np.argsort(-found.scores, kind="stable")
    return found[order[found.scores[order] >= min_score][:MAX_DETECTIONS]]


def vote(ballots: Sequence[Ballot], rule: str, floor: float = 0.0) -> Detections:
    """Affirmative needs one vote, consensus more than half, and unanimous all."""
    return best_first(tally(group_boxes(ballots), ballots, rule, floor))


def vote_twice(
    poll: Poll, classes: Sequence[Array], view_rule: str, model_rule: str, floor: float
) -> Detections:
    """Views vote within each model, and then the models vote, each on the `classes` it knows."""

    def level(ballots: list[Ballot], rule: str) -> Detections:
        return vote(ballots, rule, floor) if ballots[1:] else ballots[0].found

    verdicts = [
        Ballot(level(views, view_rule), classes=known)
        for views, known in zip(poll, classes, strict=True)
    ]
    return level(verdicts, model_rule)
