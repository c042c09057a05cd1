"""The checks that every format's reader puts its images and boxes through."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image

from edge.errors import UserError
from edge.files import read_text
from trainer.data.dataset import UNSPLIT, Dataset, Problem, Sample

IGNORED, OTHER = -1, -2
SIDEWAYS_ORIENTATIONS = (5, 6, 7, 8)
SPLIT_WORDS = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
}


class Row(NamedTuple):
    """One labelled box as its file gave it. `class_id` may be IGNORED or OTHER."""

    line: int | None
    class_id: int
    xyxy: tuple[float, float, float, float]


def split_of(path: Path, root: Path) -> str:
    """The split that the names from `root` down to `path` mention; the deepest one counts."""
    names = (os.path.basename(os.path.abspath(root)), *path.relative_to(root).parts)
    words = re.findall("[a-z]+", " ".join(names).lower())
    return next((SPLIT_WORDS[word] for word in reversed(words) if word in SPLIT_WORDS), UNSPLIT)


def orientation_of(image: Image.Image) -> int:
    # PNG's own getexif would decode the whole picture.
    return int(Image.Image.getexif(image).get(ExifTags.Base.Orientation) or 1)


class Collector:
    """Gathers a dataset, skipping and naming whatever cannot be used."""

    def __init__(self) -> None:
        self.problems: list[Problem] = []
        self._splits: dict[str, list[Sample]] = defaultdict(list)

    def report(self, file: Path, line: int | None, kind: str, detail: str) -> None:
        self.problems.append(Problem(file, line, kind, detail))

    def image_size(self, path: Path, stated: tuple[Any, Any] = (0, 0)) -> tuple[int, int] | None:
        """Upright width and height from the image's header.

        None if it is unreadable, or if its labels were drawn on a picture of another size.
        """
        try:
            with Image.open(path) as image:
                width, height = image.size
                orientation = orientation_of(image)
        except FileNotFoundError:
            self.report(path, None, "missing image", "the image is missing")
            return None
        except (OSError, ValueError, Image.DecompressionBombError):
            self.report(path, None, "unreadable image", "not a readable image")
            return None
        size = (height, width) if orientation in SIDEWAYS_ORIENTATIONS else (width, height)
        with suppress(TypeError, ValueError):
            expected = float(stated[0]), float(stated[1])
            if all(expected) and expected != size:
                detail = (
                    f"it is {size[0]}×{size[1]} upright, "
                    f"but its labels are for {stated[0]}×{stated[1]}"
                )
                self.report(path, None, "size mismatch", detail)
                return None
        return size

    def number_rows(self, path: Path) -> Iterator[tuple[int, list[float]]]:
        """Each line of numbers in a label file, with its line number."""
        for line, text in enumerate(read_text(path).splitlines(), 1):
            try:
                if numbers := split_numbers(text):
                    yield line, numbers
            except ValueError as error:
                self.report(path, line, "bad row", str(error))

    def add(
        self, split: str, image: Path, size: tuple[int, int], source: Path, rows: Iterable[Row]
    ) -> None:
        width, height = size
        kept: dict[tuple[float, ...], None] = {}
        for line, class_id, (left, top, right, bottom) in rows:
            entry = (left, top, right, bottom, class_id)
            box = f"box ({left:g}, {top:g}) to ({right:g}, {bottom:g}) of {image.name}"
            if not all(map(math.isfinite, entry)):
                self.report(source, line, "bad row", f"{box} is not finite")
            elif right <= left or bottom <= top:
                self.report(source, line, "zero-size box", f"{box} has no area")
            elif right <= 0 or bottom <= 0 or left >= width or top >= height:
                self.report(source, line, "box outside", f"{box} is outside {width}×{height}")
            elif entry in kept:
                self.report(source, line, "duplicate box", f"{box} is listed twice")
            else:
                kept[entry] = None
        table = np.array(list(kept), np.float32).reshape(-1, 5)
        boxes, ids = table[:, :4], table[:, 4].astype(np.int32)
        real = ids >= 0
        self._splits[split].append(
            Sample(image, *size, boxes[real], ids[real], boxes[ids == IGNORED], boxes[ids == OTHER])
        )

    def finish(self, path: Path, format: str, labels: Sequence[str], terms: str = "") -> Dataset:
        if not self._splits:
            cause = f" First problem: {self.problems[0]}." if self.problems else ""
            raise UserError(
                f"{path} looks like a {format} dataset, but has no usable image.{cause} "
                "Check that the images are beside the labels."
            )
        return Dataset(format, tuple(labels), dict(self._splits), self.problems, terms)


def split_numbers(text: str) -> list[float]:
    """The numbers of one row, separated by commas, semicolons or white space."""
    # Only at the end: an empty cell anywhere else would shift the columns after it.
    row = text.replace('"', "").rstrip(" \t,;").lstrip(" ")
    if not row:
        return []
    if ";" in row or re.search(r"\d\s+\d", row):
        # Another separator is in use, so a comma between digits is a decimal comma.
        row = re.sub(r"(?<=\d),(?=\d)", ".", row)
    try:
        numbers = [float(field) for field in re.split(r" *[,;]\s*| *\t *| +", row)]
    except ValueError:
        numbers = [math.nan]
    if not all(map(math.isfinite, numbers)):
        raise ValueError(f"'{text.strip()[:60]}' is not a row of numbers")
    return numbers


def files_by_stem(folder: Path, suffix: str) -> dict[str, Path]:
    """The files of `folder` that end in `suffix` in either case."""
    files = sorted(folder.iterdir()) if folder.is_dir() else []
    return {f.stem: f for f in files if f.suffix.lower() == suffix and not f.name.startswith(".")}
