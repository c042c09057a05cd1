"""COCO's and AU-AIR's formats: one JSON file for many images."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from edge.errors import UserError
from edge.files import read_text
from trainer.data.collect import IGNORED, Collector, Row, split_of
from trainer.data.dataset import UNSPLIT, Dataset
from trainer.data.image_index import ImageIndex

AUAIR_TERMS = "AU-AIR (Bozcan and Kayacan, Aarhus University): CC BY-NC-SA 2.0"
NOT_DETECTION = ("captions_", "person_keypoints_", "image_info_", "panoptic_", "stuff_", ".")
MALFORMED = (KeyError, TypeError, ValueError, AttributeError)

Document = dict[str, Any]
# An image's name, its stated width and height, and its boxes.
Entry = tuple[str, tuple[Any, Any], list[Row]]


def candidates(root: Path) -> list[Path]:
    files = sorted([*root.glob("*"), *root.glob("*/*")])
    return [
        f for f in files if f.suffix.lower() == ".json" and not f.name.startswith(NOT_DETECTION)
    ]


def read(root: Path, files: Sequence[Path]) -> Dataset | None:
    documents = {path: document for path in files if (document := _parse(path))}
    if not documents:
        return None
    collector = Collector()
    index = ImageIndex(root, collector)
    if not index:  # a file in annotations/, with the images beside that folder
        root = root.absolute().parent
        documents = {path.absolute(): document for path, document in documents.items()}
        index = ImageIndex(root, collector)
    labels: list[str] = []
    is_coco = all("images" in document for document in documents.values())
    for path, document in documents.items():
        try:
            entries = list(
                (_coco_entries if is_coco else _auair_entries)(path, document, labels, collector)
            )
        except MALFORMED as error:
            raise UserError(
                f"{path} is not valid {'COCO' if is_coco else 'AU-AIR'} JSON ({error!r}). "
                "Export it again."
            ) from None
        split = split_of(path, root)
        for name, stated, rows in entries:
            if (image := index.find(name, path)) and (size := collector.image_size(image, stated)):
                collector.add(
                    split_of(image.parent, root) if split == UNSPLIT else split,
                    image,
                    size,
                    path,
                    rows,
                )
    return collector.finish(
        root, "COCO" if is_coco else "AU-AIR", labels, "" if is_coco else AUAIR_TERMS
    )


def _parse(path: Path) -> Document | None:
    try:
        document = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise UserError(
            f"{path}:{error.lineno}: not valid JSON ({error.msg}). Mend or remove it."
        ) from None
    return (
        document
        if isinstance(document, dict) and {"annotations", "categories"} <= set(document)
        else None
    )


def _class_id(name: str, labels: list[str]) -> int:
    if name not in labels:
        labels.append(name)
    return labels.index(name)


def _row(class_id: int, *box: Any) -> Row:
    left, top, width, height = map(float, box)
    return Row(None, class_id, (left, top, left + width, top + height))


def _coco_entries(
    path: Path, document: Document, labels: list[str], collector: Collector
) -> Iterator[Entry]:
    categories, annotations = document["categories"], document["annotations"]
    used = {str(each.get("category_id")) for each in annotations}
    parents = {each.get("supercategory") for each in categories}

    def is_heading(category: Document) -> bool:
        # Roboflow lists the project's name as a category that the real ones point to.
        return (
            category.get("supercategory") == "none"
            and category["name"] in parents
            and str(category["id"]) not in used
        )

    ids = {
        str(each["id"]): _class_id(str(each["name"]), labels)
        for each in categories
        if not is_heading(each)
    }
    known_images = {str(image["id"]) for image in document["images"]}
    rows: dict[str, list[Row]] = defaultdict(list)
    for each in annotations:
        name, image_id = f"annotation {each.get('id')}", str(each.get("image_id"))
        class_id = (
            IGNORED
            if each.get("iscrowd") or each.get("ignore")
            else ids.get(str(each.get("category_id")))
        )
        if class_id is None:
            collector.report(path, None, "unknown class", f"{name} has no listed category")
        elif image_id not in known_images:
            collector.report(path, None, "missing image", f"{name} has no listed image")
        else:
            try:
                rows[image_id].append(_row(class_id, *each["bbox"]))
            except MALFORMED:
                collector.report(path, None, "bad row", f"{name} has no bbox of four numbers")
    for image in document["images"]:
        yield (
            str(image["file_name"]),
            (image.get("width"), image.get("height")),
            rows[str(image["id"])],
        )


def _auair_entries(
    path: Path, document: Document, labels: list[str], collector: Collector
) -> Iterator[Entry]:
    ids = {place: _class_id(str(name), labels) for place, name in enumerate(document["categories"])}
    for frame in document["annotations"]:
        rows = []
        for box in frame["bbox"]:
            try:
                rows.append(
                    _row(ids[box["class"]], box["left"], box["top"], box["width"], box["height"])
                )
            except MALFORMED:
                collector.report(
                    path, None, "bad row", f"{frame['image_name']} has the unusable box {box}"
                )
        # The published file has a colon in this key.
        width = frame.get("image_width", frame.get("image_width:"))
        yield str(frame["image_name"]), (width, frame.get("image_height")), rows
