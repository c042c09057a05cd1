"""The accuracy gate: an INT8 graph must do nearly as well as the float graph."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from calib.sources import Frames
from edge.boxes import areas
from edge.bundle import FLOAT_GRAPH, Bundle
from edge.console import with_progress
from edge.detections import Detections
from edge.detector import Detector
from edge.inference.decode import EVALUATION_SCORE
from edge.manifest import Figures, Gate
from trainer.evaluation.coco import score_coco
from trainer.evaluation.matching import match, rank

MAX_FRAMES = 300
MIN_DETECTIONS = 20
MIN_LABELS = 50  # in a rarer class, one box moves AP by more than the limit
SMALL_AREA = 32**2
SCORE_SLACK = 0.1  # a box just over the threshold in one graph may be just under it in the other


@dataclass(frozen=True)
class Limits:
    """The most that INT8 may lose, in points."""

    ap: float = 0.5

    def of(self, figure: str) -> float:
        return self.ap * {"AP": 1, "AP_small": 1, "recall": 3, "kept": 10, "confirmed": 10}[figure]


class Judge:
    def __init__(self, bundle: Bundle, frames: Frames, limits: Limits) -> None:
        self._bundle, self._frames, self._limits = bundle, frames.spread(MAX_FRAMES), limits
        self._threshold = bundle.manifest.threshold
        self._float = self._detect(bundle.graph("fp32"))
        self._float_figures = self._figures(self._float)

    def lack_of_evidence(self) -> Gate | None:
        """A failed gate if these frames could not tell a good graph from a bad one."""
        count = sum(int((each.scores >= self._threshold).sum()) for each in self._float)
        if count >= MIN_DETECTIONS:
            return None
        cause = (
            f"the float model finds only {count} objects in the {len(self._frames)} frames to "
            "judge on, "
            f"and the comparison needs {MIN_DETECTIONS}"
        )
        return Gate(
            failures=(cause,), float_figures={}, int8_figures={}, judged_frames=len(self._frames)
        )

    def __call__(self, int8_graph: bytes) -> Gate:
        figures, failures = self._figures(self._detect(int8_graph)), []
        for name, before in self._float_figures.items():
            after, limit = figures[name], self._limits.of(name)
            if before is not None and before - (after or 0) > limit:
                failures.append(
                    f"{name} falls from {before:.2f} to {after or 0:.2f}, by more than {limit:g}"
                )
        return Gate(
            failures=tuple(failures),
            float_figures=self._float_figures,
            int8_figures=figures,
            judged_frames=len(self._frames),
        )

    def _detect(self, graph: bytes) -> list[Detections]:
        # The graph's own Q/DQ nodes decide its precision, whichever slot it is in.
        trial = self._bundle.changed({FLOAT_GRAPH: graph})
        with Detector(
            trial, backend="openvino", precision="fp32", min_score=EVALUATION_SCORE
        ) as detector:
            return list(detector.stream(with_progress(self._frames, "Judging")))

    def _figures(self, found: Sequence[Detections]) -> Figures:
        # Agreement needs no labels, and still tells when the labels are too few or too loose.
        figures: Figures = {
            "kept": self._matched(self._float, found),
            "confirmed": self._matched(found, self._float),
        }
        if not self._frames.labelled:
            return figures
        samples, class_count = self._frames.chosen_samples, len(self._bundle.manifest.labels)
        coco = score_coco(samples, found, class_count)
        class_ids = np.concatenate([each.class_ids for each in samples])
        small = np.concatenate([areas(each.boxes) < SMALL_AREA for each in samples])
        scored: Figures = {}
        for name, counted in ("AP", class_ids), ("AP_small", class_ids[small]):
            classes = np.flatnonzero(np.bincount(counted) >= MIN_LABELS).tolist()
            scored[name] = coco.of_classes(classes).summary()[name]
        _, recall = rank(samples, found, class_count).at(self._threshold)
        return scored | {"recall": recall if len(class_ids) >= 4 * MIN_LABELS else None} | figures

    def _matched(self, claims: Sequence[Detections], witnesses: Sequence[Detections]) -> float:
        """The percentage of confident `claims` that `witnesses` hold too."""
        hits = []
        for claim, witness in zip(claims, witnesses, strict=True):
            near = witness[witness.scores >= self._threshold - SCORE_SLACK]
            confident = claim[claim.scores >= self._threshold]
            hits += list(match(confident, near.xyxy, near.class_ids, np.array([0.5]))[0] >= 0)
        return 100 * float(np.mean(hits)) if hits else 0.0
