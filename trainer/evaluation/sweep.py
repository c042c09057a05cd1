"""Trying sets of views, rules and models on a validation set, for accuracy against time."""

import io
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from statistics import median
from typing import Any

from matplotlib.figure import Figure

from edge.console import with_progress
from edge.detections import Detections
from edge.detector import Detector
from edge.images import read_image
from edge.inference.decode import EVALUATION_SCORE
from edge.voting.views import parse_views
from edge.voting.vote import Ballot, Poll, vote_twice
from trainer.data.dataset import Sample
from trainer.evaluation.evaluation import Evaluation, by_shape, counted, label_mapping, read_ahead

TIMED_FRAMES = 5


@dataclass(frozen=True)
class Trial:
    models: tuple[int, ...]
    views: str
    vote: str
    model_vote: str


def trials(model_count: int, view_sets: Sequence[str], rules: Sequence[str]) -> list[Trial]:
    """Each model alone, and all together. A rule varies only where there is a vote."""
    teams = [(each,) for each in range(model_count)] + [tuple(range(model_count))] * (
        model_count > 1
    )
    return [
        Trial(team, views, *pair)
        for team, views in product(teams, view_sets)
        for pair in product(
            rules if len(parse_views(views)) > 1 else ["-"], rules if team[1:] else ["-"]
        )
    ]


class Sweep:
    """Each view of each model runs once, and every trial counts its own share of the ballots."""

    def __init__(
        self, detector: Detector, samples: Sequence[Sample], labels: Sequence[str]
    ) -> None:
        self._detector, self._samples, self._labels = detector, by_shape(samples), labels
        self._mapping = label_mapping(detector, labels)
        self._ballots: dict[tuple[int, int], list[Ballot]] = {}
        self._seconds: dict[tuple[int, int], float] = {}
        # Timed apart from the decoding of files, and at the threshold that a flight would use.
        timed = read_image(self._samples[len(samples) // 2].path)
        pairs = list(product(range(len(detector.panels)), range(len(detector.views))))
        for model, view in with_progress(pairs, "Running views"):
            panel, turns = (
                detector.panels[model],
                ((frame, [view]) for frame in read_ahead(self._samples)),
            )
            self._ballots[model, view] = [
                ballot for (ballot,) in panel.ballots(turns, EVALUATION_SCORE)
            ]
            durations = []
            for _ in range(TIMED_FRAMES):
                began = time.perf_counter()
                list(panel.ballots([(timed, [view])], detector.min_score))
                durations.append(time.perf_counter() - began)
            self._seconds[model, view] = median(durations)

    def result(self, trial: Trial) -> dict[str, Any]:
        detector, durations = self._detector, []
        views = [detector.views.index(each) for each in parse_views(trial.views).values()]
        classes = [detector.panels[model].classes for model in trial.models]

        def count(poll: Poll, floor: float) -> Detections:
            began = time.perf_counter()
            found = vote_twice(poll, classes, trial.vote, trial.model_vote, floor)
            durations.append(time.perf_counter() - began)
            return found

        polls = [
            [[self._ballots[model, view][index] for view in views] for model in trial.models]
            for index in range(len(self._samples))
        ]
        found, working = (
            list(map(partial(counted, count=count, mapping=self._mapping, floor=floor), polls))
            for floor in (EVALUATION_SCORE, detector.min_score)
        )
        seconds = median(durations[len(polls) :]) + sum(
            map(self._seconds.__getitem__, product(trial.models, views))
        )
        return {"ms": seconds * 1000} | Evaluation(
            self._samples, found, self._labels, detector.min_score, working
        ).figures


def plot(results: Sequence[dict[str, Any]]) -> bytes:
    """COCO AP against milliseconds, with the trials that no faster one beats joined and named."""
    figure, stream = Figure((9, 5.5), layout="constrained"), io.BytesIO()
    axes, front = figure.subplots(), []  # type: ignore[var-annotated]
    for each in sorted(results, key=lambda each: (each["ms"], -each["coco"]["AP"])):
        point = each["ms"], each["coco"]["AP"]
        axes.plot(*point, "o", color="silver")
        if not front or point[1] > front[-1][1]:
            front.append(point)
            name = ", ".join(
                each[key] for key in ("models", "views", "vote", "model_vote") if each[key] != "-"
            )
            axes.annotate(
                name, point, xytext=(6, -11), textcoords="offset points", size=8, parse_math=False
            )
    axes.plot(*zip(*front, strict=True), "o-")
    axes.set(xlabel="milliseconds a frame", ylabel="COCO AP (%)")
    axes.margins(0.15)
    axes.grid(alpha=0.3)
    figure.savefig(stream, format="png", dpi=110)
    return stream.getvalue()
