"""Checking a dataset before time is spent on it."""

import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from typing import Any

import cv2
import numpy as np

from edge.boxes import areas
from edge.console import console, with_progress
from trainer.data.dataset import Dataset, Problem, Sample

SIZE_EDGES = (4, 8, 16, 32, 96)
NAMED_PROBLEMS = 10


def _decodes(sample: Sample) -> bool:
    # A JPEG decodes several times faster at an eighth of its size, and fails just the same.
    reduced = min(sample.width, sample.height) >= 8
    mode = cv2.IMREAD_REDUCED_GRAYSCALE_8 if reduced else cv2.IMREAD_GRAYSCALE
    return cv2.imdecode(np.fromfile(sample.path, np.uint8), mode) is not None


def without_broken_images(dataset: Dataset) -> Dataset:
    """Decode every image, since a sound header can lead a damaged picture."""
    samples = dataset.samples
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        verdicts = with_progress(pool.map(_decodes, samples), "Checking images", len(samples))
        broken = dict.fromkeys(
            sample for sample, sound in zip(samples, verdicts, strict=True) if not sound
        )
    splits = {
        name: [each for each in split if each not in broken]
        for name, split in dataset.splits.items()
    }
    problems = [
        Problem(each.path, None, "unreadable image", "the picture is damaged") for each in broken
    ]
    return replace(
        dataset, splits={k: v for k, v in splits.items() if v}, problems=dataset.problems + problems
    )


def warn_of_problems(dataset: Dataset) -> None:
    if not dataset.problems:
        return
    kinds = Counter(problem.kind for problem in dataset.problems)
    console.print(
        "Skipped: " + ", ".join(f"{kind} ({count})" for kind, count in kinds.items()),
        style="yellow",
    )
    for problem in dataset.problems[:NAMED_PROBLEMS]:
        console.print(f"  {problem}")
    if len(dataset.problems) > NAMED_PROBLEMS:
        console.print("  `skyspot data check` lists them all.")


def summarise(dataset: Dataset, size: int) -> dict[str, Any]:
    """Counts, problems, and object sizes (the root of the area) at an input of `size` pixels."""
    samples = dataset.samples
    class_ids = np.concatenate([np.empty(0, int), *(each.class_ids for each in samples)])
    sides = np.concatenate(
        [[], *(np.sqrt(areas(s.boxes)) * size / max(s.width, s.height) for s in samples)]
    )
    names = [f"{low}-{high}" for low, high in zip((0, *SIZE_EDGES), SIZE_EDGES, strict=False)] + [
        f"{SIZE_EDGES[-1]}+"
    ]
    histogram = np.bincount(np.digitize(sides, SIZE_EDGES), minlength=len(names))
    return {
        "format": dataset.format,
        "images": len(samples),
        "boxes": len(class_ids),
        "ignored_regions": sum(len(each.ignored) for each in samples),
        "most_boxes_in_an_image": max((len(each.boxes) for each in samples), default=0),
        "splits": {name: len(split) for name, split in dataset.splits.items()},
        "classes": dict(
            zip(
                dataset.labels,
                np.bincount(class_ids, minlength=len(dataset.labels)).tolist(),
                strict=True,
            )
        ),
        "input_size": size,
        "object_sizes": dict(zip(names, histogram.tolist(), strict=True)),
        "problems": [asdict(each) | {"file": str(each.file)} for each in dataset.problems],
    }
