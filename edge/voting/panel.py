"""One model looking at each frame through several views."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from edge.arrays import Frame
from edge.boxes import areas
from edge.bundle import Bundle
from edge.inference.backend import Backend
from edge.inference.decode import decode, decode_imported, merge_duplicates
from edge.inference.fit import Shape, View
from edge.inference.grid import make_grid
from edge.labels import map_labels
from edge.voting.techniques import Technique
from edge.voting.vote import Ballot, open_region

Turn = tuple[Frame, Sequence[int]]  # a frame, and which views to take of it


class Panel:
    """`labels` are the ensemble's, and `first_voter` is the bit of this model's first view."""

    def __init__(
        self,
        bundle: Bundle,
        backend: Backend,
        views: Sequence[Technique],
        labels: Sequence[str],
        first_voter: int | None,
    ) -> None:
        self.bundle, self.backend = bundle, backend
        self._views, self._first_voter = views, first_voter
        own = bundle.manifest.labels
        self._mapping = None if own == tuple(labels[: len(own)]) else map_labels(own, labels)
        self.classes = np.isin(np.arange(len(labels)), self._mapping or range(len(own)))

    def ballots(self, turns: Iterable[Turn], min_score: float) -> Iterator[list[Ballot]]:
        """For each turn, the ballot of each of its views."""
        asked: deque[tuple[Shape, int, bool]] = deque()

        def jobs() -> Iterator[tuple[Frame, View]]:
            for frame, indices in turns:
                for index in indices:
                    asked.append((frame.shape[:2], index, index == indices[-1]))
                    yield self._views[index].apply(frame), self._views[index].view

        cast, manifest = [], self.bundle.manifest
        for outputs, fit in self.backend.run(jobs()):
            shape, index, is_last = asked.popleft()
            technique = self._views[index]
            if manifest.imported:
                found = decode_imported(outputs, manifest.imported.suppression, fit, min_score)
            else:
                found = decode(outputs, make_grid(manifest.levels, fit.input), fit, min_score)
            if self._mapping:  # two of its classes may be one of the ensemble's
                found = merge_duplicates(found.relabelled(self._mapping))
            if technique.warp:
                found = replace(found, xyxy=technique.restore(found.xyxy, shape))
                found = found[areas(found.xyxy) > 0]
            if self._first_voter is None:
                cast.append(Ballot(found))
            else:
                found = replace(
                    found, voters=np.full(len(found), 1 << self._first_voter + index, np.uint64)
                )
                cast.append(Ballot(found, open_region(technique.region(shape), *shape[::-1])))
            self.backend.laps.mark("decoding")
            if is_last:
                yield cast
                cast = []
