"""Relating one list of class names to another."""

import re
from collections.abc import Sequence

# Names for one kind of thing. A list that uses several of a group keeps them apart.
SYNONYMS = (
    ("pedestrian", "people", "person", "human"),
    ("motor", "motorbike", "motorcycle"),
    ("bicycle", "bike"),
    ("truck", "lorry"),
)


def _plain(label: str) -> str:
    return re.sub(r"[\s_-]+", "-", label.strip().casefold())


def map_labels(source: Sequence[str], target: Sequence[str]) -> list[int]:
    """For each source label, the index of the target label that means the same, or -1."""
    index = {_plain(label): place for place, label in enumerate(target)}

    def find(label: str) -> int:
        others = next((group for group in SYNONYMS if label in group), ())
        return next((index[name] for name in (label, *others) if name in index), -1)

    return [find(_plain(label)) for label in source]
