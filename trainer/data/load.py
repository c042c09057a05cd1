"""Recognising a dataset's format from its path."""

from pathlib import Path

from edge.errors import UserError
from trainer.data import json_formats, visdrone, voc, yolo
from trainer.data.dataset import Dataset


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
