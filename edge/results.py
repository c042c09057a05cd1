"""What `skyspot detect` writes."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from edge.detections import Detections
from edge.errors import UserError
from edge.files import UniqueStems
from edge.footage import Origin
from edge.images import is_image


def _rows(found: Detections, labels: Sequence[str]) -> list[dict[str, Any]]:
    columns = (
        found.class_ids,
        found.scores.astype(float).round(4),
        found.xyxy.astype(float).round(1),
    )
    return [
        {"label": labels[class_id], "score": score, "xyxy": xyxy}
        for class_id, score, xyxy in zip(*(each.tolist() for each in columns), strict=True)
    ]


def json_line(
    origin: Origin, found: Detections, labels: Sequence[str], voter_names: Sequence[str]
) -> str:
    rows = _rows(found, labels)
    if found.voters is not None:
        for row, bits in zip(rows, found.voters.tolist(), strict=True):
            row["voters"] = [name for place, name in enumerate(voter_names) if bits >> place & 1]
    return json.dumps({"source": str(origin.file), "frame": origin.number, "detections": rows})


class VocFolder:
    """One XML file a frame, with each box's score as `confidence`, as the ensemble paper has it."""

    def __init__(self, folder: Path) -> None:
        # Labels are often kept in this very format, and must not be replaced by guesses.
        if folder.exists() and any(each.suffix.lower() == ".xml" for each in folder.iterdir()):
            raise UserError(f"{folder} already holds XML files. Choose another folder for --voc.")
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._unique = UniqueStems()

    def write(self, origin: Origin, found: Detections, labels: Sequence[str]) -> None:
        top = ElementTree.Element("annotation")
        _fill(
            top,
            {
                "filename": origin.file.name,
                "size": dict(zip(("height", "width", "depth"), origin.shape, strict=True)),
            },
        )
        for row in _rows(found, labels):
            left, upper, right, lower = map(round, row["xyxy"])
            # VOC counts pixels from 1 and includes the last.
            box = {
                "xmin": left + 1,
                "ymin": upper + 1,
                "xmax": max(right, left + 1),
                "ymax": max(lower, upper + 1),
            }
            _fill(
                top,
                {
                    "object": {
                        "name": row["label"],
                        "difficult": 0,
                        "confidence": row["score"],
                        "bndbox": box,
                    }
                },
            )
        stem = self._unique(
            origin.file.stem if is_image(origin.file) else f"{origin.file.stem}_{origin.number:06}"
        )
        ElementTree.indent(top)
        ElementTree.ElementTree(top).write(self._folder / f"{stem}.xml", "utf-8")


def _fill(parent: ElementTree.Element, children: dict[str, Any]) -> None:
    for tag, content in children.items():
        child = ElementTree.SubElement(parent, tag)
        if isinstance(content, dict):
            _fill(child, content)
        else:
            child.text = str(content)
