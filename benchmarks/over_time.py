"""Voting over time against single frames, where the truth is known.

    python -m benchmarks.over_time VAL_DATASET WALKER_VIDEO OTHER_VIDEO

Each virtual flight is a seeded crop that moves and turns over a labelled image, with mild noise
and blur. Each method's threshold is set to give the recall of single frames at the working
threshold, and its false alarms are then counted.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from benchmarks.common import alternate
from benchmarks.model_card import walker_samples
from edge import Detections, Detector
from edge.footage import video_frames
from edge.images import read_image
from edge.motion import move_boxes
from trainer.data.dataset import Sample
from trainer.data.load import load_for_scoring
from trainer.evaluation.matching import Ranking, rank
from trainer.evaluation.visdrone import IgnoredArea

SIZE, FRAMES, SETTLING = (1280, 720), 10, 4
METHODS = {
    "single frames": {},
    "3 frames, one view": {"over_time": 3},
    "4 frames, flip": {"over_time": 4, "tta": "flip"},
    "4 frames, flip, consensus": {"over_time": 4, "tta": "flip", "vote": "consensus"},
    "8 frames, flip": {"over_time": 8, "tta": "flip"},
}
Flight = list[tuple[np.ndarray, Sample]]


def virtual_flight(sample: Sample, seed: int) -> Flight:
    random, image, flight = np.random.default_rng(seed), read_image(sample.path), []
    scale, velocity = SIZE[0] / sample.width * 1.15, random.uniform(-1, 1, 2) * (14, 7)
    for step in np.arange(FRAMES) - FRAMES / 2:
        matrix = cv2.getRotationMatrix2D((sample.width / 2, sample.height / 2), step * 0.15, scale)
        matrix[:, 2] += np.array(SIZE) / 2 - (sample.width / 2, sample.height / 2) + velocity * step
        frame = cv2.GaussianBlur(
            cv2.warpAffine(image, matrix, SIZE, borderValue=(128,) * 3),
            (5, 5),
            random.uniform(0.3, 0.9),
        )
        frame = cv2.add(frame, random.integers(-7, 8, frame.shape, np.int8), dtype=cv2.CV_8U)
        boxes, regions = (move_boxes(each, matrix) for each in (sample.boxes, sample.ignored))
        inside = ((boxes[:, :2] >= 0) & (boxes[:, 2:] <= SIZE)).all(axis=1)
        unsure = np.clip(np.concatenate([regions, boxes[~inside]]), 0, SIZE * 2)
        unsure = unsure[(unsure[:, 2:] > unsure[:, :2]).all(axis=1)]
        flight.append(
            (frame, Sample(sample.path, *SIZE, boxes[inside], sample.class_ids[inside], unsure))
        )
    return flight


def compare(title: str, flights: Iterator[Flight], threshold: float, any_class: bool) -> None:
    detectors = {
        name: Detector(min_score=threshold * 0.7, **options) for name, options in METHODS.items()
    }
    truth, found = [], {name: [] for name in METHODS}
    for flight in flights:
        samples = [sample for _, sample in flight[SETTLING:]]
        areas = list(map(IgnoredArea, samples))
        truth += samples
        for name, detector in detectors.items():
            detector.forget()
            results: list[Detections] = list(detector.stream(frame for frame, _ in flight))[
                SETTLING:
            ]
            found[name] += [
                each[area.spares(each.xyxy)] for each, area in zip(results, areas, strict=True)
            ]
    one = [0] * 10 if any_class else range(10)
    rankings: dict[str, Ranking] = {
        name: rank(
            [each.relabelled(one) for each in truth], [each.relabelled(one) for each in results], 10
        )
        for name, results in found.items()
    }
    single = rankings["single frames"]
    wanted = single.hits[single.scores >= threshold].sum()
    print(f"{title}: false alarms a frame at a recall of {single.at(threshold)[1]:.1f}%")
    for name, ranking in rankings.items():
        last = np.searchsorted(ranking.hits.cumsum(), wanted)
        print(
            f"  {name:28}",
            f"{(last + 1 - wanted) / len(truth):.3f}"
            if last < len(ranking.hits)
            else "never reaches it",
        )


def main(dataset: Path, walker: Path, other: Path) -> None:
    samples, threshold = load_for_scoring(dataset, None)[0], Detector().min_score
    chosen = samples[::2]
    compare(
        "Virtual flights",
        (virtual_flight(each, seed) for seed, each in enumerate(chosen)),
        threshold,
        False,
    )
    compare(
        "Walker",
        iter([list(zip(video_frames(walker), walker_samples(walker), strict=True))]),
        threshold,
        True,
    )

    frames = [cv2.resize(each, (1920, 1080)) for each in video_frames(other, range(60))]
    detectors = {name: Detector(**options) for name, options in METHODS.items()}
    times = alternate(
        {
            name: lambda index, each=each: each(frames[index % len(frames)])
            for name, each in detectors.items()
        },
        6,
    )
    for name, detector in detectors.items():
        detector.forget()
        counts = [len(each) for each in detector.stream(frames)]
        ratio = np.median(times[name]) / np.median(times["single frames"])
        print(
            f"{other.name}, {name}: {ratio:.2f}× the time, {np.mean(counts):.1f} boxes, "
            f"changing by {np.abs(np.diff(counts)).mean():.2f} a frame"
        )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
