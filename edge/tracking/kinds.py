"""The kinds of object that are tracked: a model's classes, with all names for people as one."""

from collections.abc import Sequence

import numpy as np

from edge.labels import map_labels

PERSON = "person"


class Kinds:
    def __init__(self, labels: Sequence[str]) -> None:
        people = map_labels(labels, [PERSON])
        merged = [PERSON if at == 0 else label for label, at in zip(labels, people, strict=True)]
        self.names = tuple(dict.fromkeys(merged))
        self.of_class = np.array([self.names.index(name) for name in merged])
        self.is_person = np.array([name == PERSON for name in self.names])
