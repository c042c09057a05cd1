"""Recognising a dataset's format from its path."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from edge.errors import UserError
from trainer.data import json_formats, visdrone, voc, yolo
from trainer.data.audit import warn_of_problems, without_broken_images
from trainer.data.dataset import UNSPLIT, Dataset, Sample
from trainer.data.split import evaluation_split, of_clips


def find_dataset(path: Path) -> Dataset | None:
    """The dataset at `path`, or None if it holds no labels in a known format."""
    if not path.exists():
        raise UserError(f"{path} does not exist. Check the path.")
    if path.is_file():
        if path.suffix.lower() in yolo.SUFFIXES:
            return yolo.read(path)
        return json_formats.read(path.parent, [path]) if path.suffix.lower() == ".json" else None
    if visdrone.split_folders(path):
        return visdrone.read(path)
    if description := yolo.find_description(path):
        return yolo.read(description)
    return json_formats.read(path, json_formats.candidates(path)) or voc.read(path)


def load_dataset(path: Path) -> Dataset:
    if dataset := find_dataset(path):
        return dataset
    raise UserError(
        f"{path} holds no labels that Skyspot knows. Give a VisDrone folder (images/ and "
        "annotations/), a YOLO data.yaml, a COCO or AU-AIR JSON file, or a folder of VOC XML files."
    )


def load_for_scoring(
    path: Path, split: str | None, clips: Sequence[str] = (), decode: bool = True
) -> tuple[list[Sample], tuple[str, ...]]:
    """The samples to score, and the classes. With `decode`, damaged pictures are left out."""
    data = load_dataset(path)
    chosen = of_clips(data.samples, clips) if clips else evaluation_split(data, split)
    data = replace(data, splits={UNSPLIT: chosen})
    data = without_broken_images(data) if decode else data
    warn_of_problems(data)
    if not any(len(sample.boxes) for sample in data.samples):
        raise UserError(
            f"These images have no boxes to score against. Run `skyspot data check {path}`."
        )
    return data.samples, data.labels
