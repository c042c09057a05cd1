"""Writing a dataset as COCO, YOLO or VisDrone, into a new folder."""

import json
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import yaml
from PIL import Image

from edge.console import with_progress
from edge.errors import UserError
from edge.files import UniqueStems
from edge.images import read_image
from trainer.data import visdrone
from trainer.data.collect import IGNORED, OTHER, orientation_of
from trainer.data.dataset import Dataset, Sample

Named = list[tuple[Path, Sample]]  # each sample with the file name that it is written under


@contextmanager
def new_folder(out: Path) -> Iterator[Path]:
    """A path to build a folder at. It appears at `out` whole, or not at all."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UserError(f"{out} already holds files. Choose a new or empty folder.")
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".writing-", dir=out.parent) as scratch:
        yield (root := Path(scratch) / "dataset")
        root.replace(out)


def convert(dataset: Dataset, format: str, out: Path) -> None:
    with new_folder(out) as root:
        splits = {name: named(split) for name, split in dataset.splits.items()}
        WRITERS[format](root, splits, dataset.labels)
        if dataset.terms:
            _write(root / "TERMS.txt", [dataset.terms])


def named(samples: Sequence[Sample]) -> Named:
    unique = UniqueStems()
    return [(Path(unique(each.path.stem) + each.path.suffix), each) for each in samples]


def _copy_images(split: Named, folder: Path) -> Iterator[tuple[Path, Sample]]:
    folder.mkdir(parents=True)
    for name, sample in with_progress(split, f"Writing {len(split)} images"):
        with Image.open(sample.path) as image:
            turned = orientation_of(image) != 1
        if turned:  # tools disagree about EXIF, so the picture itself is turned
            encoded = cv2.imencode(name.suffix.lower(), read_image(sample.path))[1]
            (folder / name).write_bytes(encoded.tobytes())
        else:
            shutil.copyfile(sample.path, folder / name)
        yield name, sample


def _write(path: Path, lines: Sequence[str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def _all_boxes(sample: Sample) -> Iterator[tuple[int, list[float]]]:
    """Class, and left, top, width and height, of labels and of regions."""
    ids = [
        *sample.class_ids.tolist(),
        *[IGNORED] * len(sample.ignored),
        *[OTHER] * len(sample.others),
    ]
    boxes = np.concatenate([sample.boxes, sample.ignored, sample.others]).astype(float)
    boxes[:, 2:] -= boxes[:, :2]
    return zip(ids, boxes.round(3).tolist(), strict=True)


def visdrone_rows(sample: Sample, class_count: int) -> list[str]:
    special = {IGNORED: 0, OTHER: class_count + 1}
    return [
        ",".join(
            f"{each:.8g}"
            for each in (*box, class_id >= 0, special.get(class_id, class_id + 1), 0, 0)
        )
        for class_id, box in _all_boxes(sample)
    ]


def _write_visdrone(root: Path, splits: dict[str, Named], labels: Sequence[str]) -> None:
    for split, members in splits.items():
        for name, sample in _copy_images(members, root / split / "images"):
            rows = visdrone_rows(sample, len(labels))
            _write(root / split / "annotations" / name.with_suffix(".txt"), rows)
        if tuple(labels) != visdrone.LABELS:
            _write(root / split / visdrone.CLASS_FILE, labels)


def _write_coco(root: Path, splits: dict[str, Named], labels: Sequence[str]) -> None:
    for split, members in splits.items():
        images, annotations = [], []  # type: ignore[var-annotated]
        for number, (name, sample) in enumerate(_copy_images(members, root / split), 1):
            images.append(
                {
                    "id": number,
                    "file_name": str(name),
                    "width": sample.width,
                    "height": sample.height,
                }
            )
            for class_id, box in _all_boxes(sample):
                kind = {"category_id": max(class_id, 0) + 1, "iscrowd": int(class_id < 0)}
                annotations.append(
                    {
                        "id": len(annotations) + 1,
                        "image_id": number,
                        "bbox": box,
                        "area": box[2] * box[3],
                    }
                    | kind
                )
        categories = [{"id": number, "name": label} for number, label in enumerate(labels, 1)]
        document = {
            "info": {},
            "images": images,
            "annotations": annotations,
            "categories": categories,
        }
        _write(root / "annotations" / f"instances_{split}.json", [json.dumps(document)])


def _write_yolo(root: Path, splits: dict[str, Named], labels: Sequence[str]) -> None:
    for split, members in splits.items():
        for name, sample in _copy_images(members, root / "images" / split):
            corners = np.clip(
                sample.boxes.reshape(-1, 2, 2) / np.array([sample.width, sample.height]), 0, 1
            )
            boxes = np.hstack([corners.mean(axis=1), corners[:, 1] - corners[:, 0]]).tolist()
            rows = [
                f"{c} " + " ".join(f"{v:.7f}" for v in box)
                for c, box in zip(sample.class_ids.tolist(), boxes, strict=True)
            ]
            _write(root / "labels" / split / name.with_suffix(".txt"), rows)
    description = {split: f"images/{split}" for split in splits} | {
        "names": dict(enumerate(labels))
    }
    _write(
        root / "data.yaml",
        yaml.safe_dump(description, allow_unicode=True, sort_keys=False).splitlines(),
    )


WRITERS: dict[str, Callable[[Path, dict[str, Named], Sequence[str]], None]] = {
    "coco": _write_coco,
    "yolo": _write_yolo,
    "visdrone": _write_visdrone,
}
