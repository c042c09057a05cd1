"""The model card's figures that `skyspot eval` does not give.

    python -m benchmarks.model_card VAL_DATASET WALKER_VIDEO

The video has a .txt beside it, with the person's left,top,width,height for each frame.
"""

import sys
from itertools import pairwise
from pathlib import Path

import numpy as np

from edge import Detector
from edge.footage import video_frames
from trainer.data.dataset import Sample
from trainer.data.load import load_for_scoring
from trainer.evaluation.evaluation import Evaluation, evaluate_detector
from trainer.evaluation.matching import match

PEOPLE = (0, 1)  # pedestrian and people
SIZES = (0, 8, 12, 16, 20, 24, 32, 48, 10_000)
HALF = np.array([0.5])


def walker_samples(video: Path) -> list[Sample]:
    rows = np.loadtxt(video.with_suffix(".txt"), delimiter=",", dtype=np.float32)
    return [
        Sample(
            video, 1280, 720, np.hstack([row[:2], row[:2] + row[2:]])[None], np.zeros(1, np.int32)
        )
        for row in rows
    ]


def report_walker(detector: Detector, video: Path) -> None:
    hits = others = 0
    samples = walker_samples(video)
    for found, sample in zip(detector.stream(video_frames(video)), samples, strict=True):
        hit = (match(found[np.isin(found.class_ids, PEOPLE)], sample.boxes, None, HALF) >= 0).any()
        hits, others = hits + hit, others + len(found) - hit
    print(
        f"Walker at {detector.min_score}: found in {hits / len(samples):.1%} of frames, "
        f"{others / len(samples):.3f} other boxes a frame"
    )


def report_people(evaluation: Evaluation, long_side: int) -> None:
    sizes, seen = [], []
    for sample, found in zip(evaluation.samples, evaluation.reported, strict=True):
        boxes = sample.boxes[np.isin(sample.class_ids, PEOPLE)]
        (taken,) = match(found[np.isin(found.class_ids, PEOPLE)], boxes, None, np.array([0.3]))
        sizes += list(
            (boxes[:, 2:] - boxes[:, :2]).max(axis=1) * long_side / max(sample.width, sample.height)
        )
        seen += list(np.isin(np.arange(len(boxes)), taken))
    bins = np.digitize(sizes, SIZES) - 1
    for index, (low, high) in enumerate(pairwise(SIZES)):
        own = np.array(seen)[bins == index]
        print(f"People of {low} to {high} px: recall {own.mean():.0%} of {len(own)}")


def report_scores(evaluation: Evaluation) -> None:
    ranking = evaluation.ranking
    for low, high in pairwise((0.1, 0.3, 0.5, 0.7, 0.9, 1.0)):
        chosen = (ranking.scores >= low) & (ranking.scores < high)
        print(
            f"Scores of {low} to {high}: mean {ranking.scores[chosen].mean():.2f}, "
            f"right {ranking.hits[chosen].mean():.2f}"
        )


def main(dataset: Path, walker: Path) -> None:
    detector = Detector()
    evaluation = evaluate_detector(detector, *load_for_scoring(dataset, None), detector.min_score)
    report_walker(detector, walker)
    report_people(evaluation, detector.bundle.manifest.input.long_side)
    report_scores(evaluation)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
