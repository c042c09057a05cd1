"""Choosing where to clip an activation, from its histogram."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from edge.arrays import Array

BINS = 2048
LEVELS = 127
PERCENTILE = 99.999
CLIPS = np.arange(LEVELS + 1, BINS + 1, 16)  # the bins that are tried


@dataclass(frozen=True)
class Histogram:
    """Counts of |value| in equal bins from zero to `peak`. Exact zeros are left out."""

    counts: Array
    peak: float


def percentile(histogram: Histogram) -> float:
    cumulative = histogram.counts.cumsum()
    return (
        float(np.searchsorted(cumulative, cumulative[-1] * PERCENTILE / 100) + 1)
        / BINS
        * histogram.peak
    )


def mse(histogram: Histogram) -> float:
    """The clip at which rounding and clipping together do the least squared harm."""
    values, steps = np.arange(BINS) + 0.5, CLIPS[:, None] / LEVELS
    error = np.where(values < CLIPS[:, None], steps**2 / 12, (values - CLIPS[:, None]) ** 2)
    return float(CLIPS[np.argmin(error @ histogram.counts)]) / BINS * histogram.peak


def entropy(histogram: Histogram) -> float:
    """The clip at which the quantised distribution diverges least from the true one."""

    def divergence(clip: int) -> float:
        kept = histogram.counts[:clip]
        true = kept.copy()
        true[-1] += histogram.counts[clip:].sum()
        level, used = np.arange(clip) * LEVELS // clip, true > 0
        spread = np.bincount(level, kept) / np.maximum(np.bincount(level, used), 1)
        p, q = true[used], np.maximum(spread[level][used], 1e-3)
        return (
            float((p / p.sum() * np.log(p / p.sum() * q.sum() / q)).sum())
            if used.sum() > 1
            else np.inf
        )

    return float(min(CLIPS[::-1], key=divergence)) / BINS * histogram.peak


METHODS: dict[str, Callable[[Histogram], float]] = {
    "percentile": percentile,
    "mse": mse,
    "entropy": entropy,
}
