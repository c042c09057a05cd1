"""A quick, label-free measure of how far a graph's outputs are from the float graph's."""

from collections.abc import Sequence

import numpy as np

from edge.arrays import Array, Frame
from edge.inference.cpu import CpuGraph
from edge.inference.decode import select

LOWEST_SCORE = 0.02


class Drift:
    def __init__(self, float_graph: bytes, canvases: Sequence[Frame]) -> None:
        self._canvases = canvases
        self._expected = self._run(float_graph)

    def _run(self, graph: bytes) -> list[tuple[Array, Array]]:
        """For each canvas, the cells that see something, with scores and score-weighted offsets."""
        run, results = CpuGraph(graph), []
        for canvas in self._canvases:
            cells, logits, offsets = select(run(canvas), LOWEST_SCORE)
            scores = 1 / (1 + np.exp(-np.maximum(logits, -30)))
            results.append(
                (cells, np.hstack([scores, offsets * scores.max(axis=1, keepdims=True) / 2]))
            )
        return results

    def __call__(self, graph: bytes) -> float:
        """The squared error, as a share of the float outputs' own square."""
        error = total = 0.0
        for (cells, values), (float_cells, float_values) in zip(
            self._run(graph), self._expected, strict=True
        ):
            _, ours, theirs = np.intersect1d(cells, float_cells, return_indices=True)
            # A cell that only one graph has counts against zero.
            error += np.square(values).sum() + np.square(float_values).sum()
            error -= 2 * (values[ours] * float_values[theirs]).sum()
            total += np.square(float_values).sum()
        return float(error / max(total, 1e-9))
