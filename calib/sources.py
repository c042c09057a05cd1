"""The frames to calibrate on, and the frames to judge the result on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from edge.arrays import Frame
from edge.console import console
from edge.errors import UserError
from edge.footage import video_frames, video_length
from edge.images import is_image, list_images, read_image
from edge.labels import map_labels
from trainer.data.audit import warn_of_problems, without_broken_images
from trainer.data.collect import Collector
from trainer.data.dataset import UNSPLIT, Dataset, Sample
from trainer.data.load import find_dataset
from trainer.data.split import evaluation_split, training_splits


@dataclass(frozen=True)
class Frames:
    """Numbered frames of a video, or images; `labelled` if their boxes can be scored."""

    numbers: Sequence[int]
    video: Path | None = None
    samples: Sequence[Sample] = ()
    labelled: bool = False

    def __len__(self) -> int:
        return len(self.numbers)

    def __iter__(self) -> Iterator[Frame]:
        if self.video:
            return video_frames(self.video, set(self.numbers))
        return (read_image(sample.path) for sample in self.chosen_samples)

    @property
    def chosen_samples(self) -> list[Sample]:
        return [self.samples[number] for number in self.numbers]

    def at(self, places: Sequence[int]) -> "Frames":
        return replace(self, numbers=[self.numbers[place] for place in sorted(places)])

    def spread(self, most: int) -> "Frames":
        return self.at(np.linspace(0, len(self) - 1, min(most, len(self))).astype(int).tolist())


@dataclass(frozen=True)
class Sources:
    calibration: Frames
    judging: Frames


def open_sources(
    source: Path, val: Path | None, labels: Sequence[str], val_clips: Sequence[str] = ()
) -> Sources:
    """Each of `source` and `val` is a dataset, a folder of images or a video."""
    opened = _open(source)
    if isinstance(opened, Dataset):
        train, held = opened.samples, None
        if {"train", UNSPLIT} & set(opened.splits):
            train, held = training_splits(opened, val_clips)
        frames = _of_samples(train, opened, labels)
        if held and not val:
            return Sources(frames, _of_samples(held, opened, labels))
    else:
        frames = opened
    if val:
        judged = _open(val)
        if isinstance(judged, Dataset):
            judged = _of_samples(evaluation_split(judged, None), judged, labels)
        return Sources(frames, judged)
    if len(frames) < 4:
        raise UserError(
            f"{source} has only {len(frames)} frames. Calibration needs at least 4, "
            "and likes hundreds."
        )
    # Stretches, not single frames, so that the judged ones are not near copies of the others.
    stretch = max(len(frames) // 20, 1)
    held_out = np.arange(len(frames)) // stretch % 4 == 3
    return Sources(
        frames.at(np.flatnonzero(~held_out).tolist()), frames.at(np.flatnonzero(held_out).tolist())
    )


def _open(path: Path) -> Dataset | Frames:
    dataset = find_dataset(path)
    if dataset is None and path.is_file() and not is_image(path):
        return Frames(range(video_length(path)), video=path)
    if dataset is None:
        collector = Collector()
        images = [path] if path.is_file() else list_images(path)
        samples = [Sample(each, *size) for each in images if (size := collector.image_size(each))]
        dataset = Dataset("", (), {UNSPLIT: samples}, collector.problems)
    dataset = without_broken_images(dataset)
    warn_of_problems(dataset)
    if not dataset.samples:
        raise UserError(
            f"{path} holds no readable image. Give a dataset, a folder of images or a video."
        )
    return (
        dataset if dataset.labels else Frames(range(len(dataset.samples)), samples=dataset.samples)
    )


def _of_samples(samples: Sequence[Sample], dataset: Dataset, labels: Sequence[str]) -> Frames:
    mapping = map_labels(dataset.labels, labels)
    renamed = [sample.relabelled(mapping) for sample in samples]
    labelled = any(len(sample.boxes) for sample in renamed)
    if not labelled:
        console.print(
            "These images have no box of the model's classes, so they count as unlabelled."
        )
    return Frames(range(len(renamed)), samples=renamed, labelled=labelled)
