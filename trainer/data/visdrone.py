"""VisDrone's format: images/NAME.jpg beside annotations/NAME.txt."""

from collections.abc import Iterator
from pathlib import Path

from edge.files import read_text
from edge.images import list_images
from trainer.data.collect import IGNORED, OTHER, Collector, Row, files_by_stem, split_of
from trainer.data.dataset import Dataset

LABELS = (
    "pedestrian",
    "people",
    "bicycle",
    "car",
    "van",
    "truck",
    "tricycle",
    "awning-tricycle",
    "bus",
    "motor",
)
TERMS = "VisDrone2019-DET (AISKYEYE team, Tianjin University): non-commercial use only"
CLASS_FILE = "classes.txt"  # our addition, for other classes than VisDrone's


def split_folders(root: Path) -> list[Path]:
    # The official archives often unpack into a folder of their own name, hence two levels.
    folders = [root, *sorted(root.glob("*/")), *sorted(root.glob("*/*/"))]
    return [
        f for f in folders if (f / "images").is_dir() and files_by_stem(f / "annotations", ".txt")
    ]


def read(root: Path) -> Dataset:
    collector = Collector()
    folders = split_folders(root)
    class_file = folders[0] / CLASS_FILE
    labels: tuple[str, ...] = LABELS
    if class_file.exists():
        labels = tuple(filter(None, map(str.strip, read_text(class_file).splitlines())))
    for folder in folders:
        annotations = files_by_stem(folder / "annotations", ".txt")
        for image in list_images(folder / "images"):
            source = annotations.get(image.stem)
            if source is None:
                collector.report(
                    image, None, "no labels", f"annotations/{image.stem}.txt is missing"
                )
            elif size := collector.image_size(image):
                rows = _rows(source, len(labels), collector)
                collector.add(split_of(folder, root), image, size, source, rows)
    return collector.finish(root, "VisDrone", labels, TERMS if labels == LABELS else "")


def _rows(path: Path, class_count: int, collector: Collector) -> Iterator[Row]:
    for line, numbers in collector.number_rows(path):
        if not 6 <= len(numbers) <= 8:
            collector.report(path, line, "bad row", f"{len(numbers)} numbers where 8 belong")
            continue
        left, top, width, height, scored, category = numbers[:6]
        if category not in range(class_count + 2):
            detail = f"class {category:g} is not one of 0 to {class_count + 1}"
            collector.report(path, line, "unknown class", detail)
            continue
        if category > class_count:
            class_id = OTHER
        else:
            class_id = int(category) - 1 if category and scored else IGNORED
        yield Row(line, class_id, (left, top, left + width, top + height))
