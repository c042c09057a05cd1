"""Pairing two sets of points, with no Python loop per point."""

import numpy as np

from edge.arrays import Array


def near_pairs(centres: Array, reaches: Array, points: Array) -> tuple[Array, Array, Array]:
    """Each point within a centre's reach: the centre's index, the point's, and the distance."""
    order = np.argsort(points[:, 0])
    xs, ys = points[order, 0], points[order, 1]
    starts = np.searchsorted(xs, centres[:, 0] - reaches)
    counts = np.searchsorted(xs, centres[:, 0] + reaches, side="right") - starts
    first = np.repeat(np.arange(len(centres)), counts)
    second = np.arange(len(first)) - np.repeat(np.cumsum(counts) - counts - starts, counts)
    squares = (xs[second] - centres[:, 0][first]) ** 2 + (ys[second] - centres[:, 1][first]) ** 2
    near = np.flatnonzero(squares <= (reaches**2)[first])
    return first[near], order[second[near]], np.sqrt(squares[near])


def cheapest_pairs(first: Array, second: Array, costs: Array) -> tuple[Array, Array]:
    """Greedy one-to-one matching among the pairs whose cost is finite."""
    order = np.argsort(costs)[: np.isfinite(costs).sum()]
    sides = first[order], second[order]
    size = int(max(first.max(initial=0), second.max(initial=0))) + 1
    taken = np.zeros((2, size), bool)
    rest, chosen = np.arange(len(order)), np.zeros(len(order), bool)
    while len(rest):
        # A pair that is the cheapest left for both of its ends is one that greed would take.
        wins = np.ones(len(rest), bool)
        for side in sides:
            best = np.full(size, len(order))
            np.minimum.at(best, side[rest], rest)
            wins &= best[side[rest]] == rest
        won = rest[wins]
        chosen[won] = taken[0, sides[0][won]] = taken[1, sides[1][won]] = True
        rest = rest[~(taken[0, sides[0][rest]] | taken[1, sides[1][rest]])]
    return sides[0][chosen], sides[1][chosen]
