"""Class maps: which of a foreign model's classes count as which of the bundle's."""

import re
from collections.abc import Sequence
from pathlib import Path

import yaml

from edge.errors import UserError, suggest
from edge.files import read_text
from edge.labels import map_labels
from trainer.data import visdrone

LISTS = {
    "visdrone": visdrone.LABELS,
    "auair": ("Human", "Car", "Truck", "Van", "Motorbike", "Bicycle", "Bus", "Trailer"),
}


def read_names(text: str) -> list[str]:
    """Names with commas between them, or a file with one a line."""
    listed = read_text(Path(text)) if text.lower().endswith((".txt", ".names")) else text
    return [name.strip() for name in re.split(r"[,;\r\n]", listed) if name.strip()]


def class_map(own: Sequence[str | None], wanted: str | None) -> dict[str, list[int]]:
    """`wanted` is visdrone, auair, a list of names, or a YAML file of `their name: your name`."""
    names = [each or "" for each in own]
    if wanted is None:
        renamed = list(own)
    elif wanted.lower().endswith((".yaml", ".yml")):
        renamed = _from_file(Path(wanted), names)
    else:
        targets = LISTS.get(wanted.lower().replace("-", "")) or read_names(wanted)
        renamed = [targets[place] if place >= 0 else None for place in map_labels(names, targets)]
    classes: dict[str, list[int]] = {}
    for index, name in enumerate(renamed):
        if name:
            classes.setdefault(name, []).append(index)
    if not classes:
        raise UserError(
            f"None of the model's classes is in '{wanted}'. Give a YAML file of `their name: "
            "your name`."
        )
    return classes


def _from_file(path: Path, names: list[str]) -> list[str | None]:
    try:
        pairs = yaml.load(read_text(path), yaml.BaseLoader)
    except yaml.YAMLError:
        pairs = None
    if not isinstance(pairs, dict) or not all(isinstance(each, str) for each in pairs.values()):
        raise UserError(f"{path} must hold one `their name: your name` a line.")
    renamed: list[str | None] = [None] * len(names)
    for (theirs, ours), place in zip(pairs.items(), map_labels(list(pairs), names), strict=True):
        if place < 0:
            raise UserError(
                f"{path}: the model has no class '{theirs}'. {suggest(theirs, filter(None, names))}"
            )
        renamed[place] = ours
    return renamed
