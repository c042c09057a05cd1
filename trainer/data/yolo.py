"""YOLO's format, as Ultralytics and Roboflow write it: data.yaml, images/ and labels/."""

from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import yaml

from edge.errors import UserError
from edge.files import read_text
from edge.images import list_images
from trainer.data.collect import SPLIT_WORDS, Collector, Row, files_by_stem
from trainer.data.dataset import Dataset

SUFFIXES = (".yaml", ".yml")
MAX_FRACTION = 1.5  # above this, the numbers are pixels and not fractions of the image


def find_description(root: Path) -> Path | None:
    files = [
        f
        for suffix in SUFFIXES
        for f in files_by_stem(root, suffix).values()
        if "names" in _parse(f)
    ]
    files = [each for each in files if each.stem.lower() == "data"] or files
    if len(files) > 1:
        raise UserError(
            f"{root} holds both {files[0].name} and {files[1].name}. Give the one to use."
        )
    return files[0] if files else None


def _parse(path: Path) -> dict[str, Any]:
    try:
        # All values stay text, so that a class called "no" or "007" keeps its name.
        document = yaml.load(read_text(path), yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    return document if isinstance(document, dict) else {}


def read(path: Path) -> Dataset:
    document, collector = _parse(path), Collector()
    labels = _labels(document.get("names"), path)
    label_files = cache(partial(files_by_stem, suffix=".txt"))
    if not any(map(document.get, SPLIT_WORDS)):
        raise UserError(
            f"{path} names no images. Add 'train: FOLDER', and 'val: FOLDER' if you have one."
        )
    seen: set[Path] = set()
    for key in filter(document.get, SPLIT_WORDS):
        for entry in document[key] if isinstance(document[key], list) else [document[key]]:
            if entry in ("null", "~"):
                continue
            source = _locate(str(entry), str(document.get("path", "")), path.parent)
            if source is None and key == "train":
                raise UserError(
                    f"{path}: the images '{entry}' do not exist. Correct 'path' or 'train'."
                )
            if source is None:
                collector.report(path, None, "missing split", f"'{key}: {entry}' does not exist")
                continue
            # An image that is listed for training never validates too.
            for image in (each for each in _images(source) if each not in seen):
                seen.add(image)
                if size := collector.image_size(image):
                    # By this format's convention, an image with no label file is background.
                    file = label_files(_label_folder(image)).get(image.stem)
                    rows = _rows(file, size, len(labels), collector) if file else ()
                    collector.add(SPLIT_WORDS[key], image, size, file or image, rows)
    return collector.finish(path, "YOLO", labels)


def _labels(names: Any, path: Path) -> list[str]:
    if isinstance(names, dict):
        names = [names.get(str(index)) for index in range(len(names))]
    if not isinstance(names, list) or not names or not all(isinstance(name, str) for name in names):
        raise UserError(
            f"{path}: 'names' must list the classes, or number them from 0 with no gaps."
        )
    return names


def _locate(entry: str, base: str, folder: Path) -> Path | None:
    entry, base = entry.replace("\\", "/"), base.replace("\\", "/")
    # Roboflow writes "../train/images" for a folder beside the file, and a moved dataset keeps
    # the `path` of the machine that it came from.
    tries = (
        folder / base / entry.removeprefix("../"),
        folder / entry.removeprefix("../"),
        folder / base / entry,
    )
    return next((each for each in (*tries, folder.parent / base / entry) if each.exists()), None)


def _images(source: Path) -> list[Path]:
    if source.is_dir():
        return list_images(source)
    lines = filter(None, map(str.strip, read_text(source).splitlines()))
    return [source.parent / line.replace("\\", "/") for line in lines]


def _label_folder(image: Path) -> Path:
    parts = list(image.parent.parts)
    if "images" in parts:
        parts[len(parts) - 1 - parts[::-1].index("images")] = "labels"
    return Path(*parts) if Path(*parts).is_dir() else image.parent


def _rows(
    path: Path, size: tuple[int, int], class_count: int, collector: Collector
) -> Iterator[Row]:
    for line, (class_id, *numbers) in collector.number_rows(path):
        if len(numbers) < 4 or (len(numbers) > 5 and len(numbers) % 2):
            collector.report(path, line, "bad row", f"{len(numbers) + 1} numbers where 5 belong")
        elif class_id not in range(class_count):
            collector.report(
                path,
                line,
                "unknown class",
                f"class {class_id:g} is not one of 0 to {class_count - 1}",
            )
        elif max(numbers) > MAX_FRACTION:
            collector.report(
                path, line, "bad row", "positions must be fractions of the image, not pixels"
            )
        else:
            if len(numbers) > 5:  # a polygon
                xs, ys = numbers[::2], numbers[1::2]
                left, top, right, bottom = min(xs), min(ys), max(xs), max(ys)
            else:  # a fifth number is the score of a model's label
                x, y, width, height = numbers[:4]
                left, top, right, bottom = (
                    x - width / 2,
                    y - height / 2,
                    x + width / 2,
                    y + height / 2,
                )
            yield Row(
                line,
                int(class_id),
                (left * size[0], top * size[1], right * size[0], bottom * size[1]),
            )
