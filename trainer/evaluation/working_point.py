"""Making scores mean what they say, and choosing the threshold to fly with."""

import numpy as np
from pydantic import BaseModel

from edge.arrays import Array
from trainer.evaluation.matching import Ranking

MIN_HITS = 30  # with fewer, a fit would be noise
FITTED_SCORES = 0.05


class WorkingPoint(BaseModel):
    """`slope` × logit + `shift` is the logit of a box being right; `threshold` is on that scale."""

    slope: float = 1.0
    shift: float = 0.0
    threshold: float = 0.3

    def calibrated(self, scores: Array) -> Array:
        return 1 / (1 + np.exp(-(self.slope * _logits(scores) + self.shift)))


def _logits(scores: Array) -> Array:
    bounded = np.clip(scores.astype(float), 1e-6, 1 - 1e-6)
    return np.log(bounded / (1 - bounded))


def choose_working_point(ranking: Ranking) -> WorkingPoint:
    """Platt scaling, which keeps the order of scores, then the threshold of best F0.5.

    F0.5 weighs precision over recall: an object gets many frames to be found in, and every frame
    is a chance of a false alarm.
    """
    used = ranking.scores >= FITTED_SCORES
    hits = ranking.hits[used]
    if min(hits.sum(), (~hits).sum()) < MIN_HITS:
        return WorkingPoint()
    inputs = np.column_stack([_logits(ranking.scores[used]), np.ones(len(hits))])
    fit = np.zeros(2)
    for _ in range(25):  # Newton's method
        chance = 1 / (1 + np.exp(-inputs @ fit))
        curvature = (inputs.T * chance * (1 - chance)) @ inputs + np.eye(2)
        fit -= np.linalg.solve(curvature, inputs.T @ (chance - hits) + fit - (1, 0))
    point = WorkingPoint(slope=fit[0], shift=fit[1]) if fit[0] > 0.2 else WorkingPoint()

    precision, recall = ranking.precision, ranking.recall
    best = np.argmax(precision * recall / np.maximum(0.25 * precision + recall, 1e-9))
    threshold = np.clip(point.calibrated(ranking.scores[best]), 0.05, 0.9)
    return point.model_copy(update={"threshold": round(float(threshold), 2)})
