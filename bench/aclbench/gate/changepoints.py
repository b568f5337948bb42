"""Where each case's level changed: optimal partitioning (Jackson et al. 2005), for many cases at once."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from aclbench.gate.arrays import close_gaps, count, is_ramp, smooth
from aclbench.gate.noise import estimate_noise
from aclbench.gate.timeline import Floats, Ints

LEAST_RUNS = 4  # two at each level
_SPIKE = 3.0  # standard deviations from the running median
_SETTLING = 4  # runs that a step may take to reach its level
_CELLS_AT_ONCE = 50_000  # keeps the search's arrays in a core's cache


class ChangePoint(NamedTuple):
    """Levels are logarithms. A `drift` is many small steps, placed where they pass the threshold."""

    case: int
    run: int  # the first at the new level
    previous: int  # the last at the old one
    before: float
    after: float
    kind: str


def _partition(scaled: Floats, penalty: Floats) -> Ints:
    """For each end, where the last segment starts in the split of least squared error plus penalties."""
    runs, cases = scaled.shape
    sums, counts = np.zeros((2, runs + 1, cases))
    np.cumsum(np.nan_to_num(scaled), axis=0, out=sums[1:])
    np.cumsum(~np.isnan(scaled), axis=0, out=counts[1:])
    gains = np.zeros((runs + 1, cases))
    starts = np.zeros((runs + 1, cases), dtype=np.intp)
    for end in range(1, runs + 1):
        options = np.square(sums[end] - sums[:end])
        options /= np.maximum(counts[end] - counts[:end], 1)
        options += gains[:end]
        starts[end] = options.argmax(axis=0)
        gains[end] = options[starts[end], np.arange(cases)] - penalty
    return starts


def _edges(starts: Ints, first: int) -> list[int]:
    edges = [len(starts) - 1]
    while edges[-1] > first:
        edges.append(max(int(starts[edges[-1]]), first))
    return edges[::-1]


def _large(
    values: Floats, edges: list[int], threshold: float
) -> Iterator[tuple[int, int, float, float, str]]:
    """For each change: the first run at the new level, the last at the old one, both levels, and its kind."""
    levels = [float(np.median(values[start:end])) for start, end in pairwise(edges)]
    moves = np.diff(levels)

    def beyond(old: int, new: int) -> bool:
        return abs(math.expm1(levels[new] - levels[old])) > threshold

    def course(i: int) -> tuple[bool, int | None]:
        """Moves one way belong together, but for a large and sharp one, which stands alone."""
        alone = beyond(i, i + 1) and not is_ramp(values[edges[i] : edges[i + 2]], edges[i + 1] - edges[i])
        return moves[i] > 0, i if alone else None

    for (_, alone), together in groupby(range(len(moves)), course):
        parts = list(together)
        old, new = parts[0], parts[-1] + 1
        if not beyond(old, new):
            continue
        if alone is not None or 0 < edges[new] - edges[old + 1] <= _SETTLING:
            passing, kind = 1 + max(parts, key=lambda i: abs(moves[i])), "step"
        else:
            passing, kind = next(i for i in range(old, new + 1) if beyond(old, i)), "drift"
        yield edges[passing], edges[old + 1] - 1, levels[old], levels[new], kind


def change_points(logs: Floats, threshold: float) -> Iterator[ChangePoint]:
    """The significant changes of more than `threshold`, a share, in an array of runs by cases."""
    packed, runs = close_gaps(logs)
    counts = count(packed)
    if not (counts >= LEAST_RUNS).any():
        return
    noise, smoothed = estimate_noise(packed), smooth(packed)
    cleaned = np.where(np.abs(packed - smoothed) > _SPIKE * noise.sigma, smoothed, packed)
    low, high = np.fmin.reduce(cleaned, axis=0), np.fmax.reduce(cleaned, axis=0)
    moving = np.flatnonzero((counts >= LEAST_RUNS) & (high - low > math.log1p(threshold)))
    # Every run of every case is a chance for a false step. With few degrees of freedom, Student's tail
    # would ask more than any real step gives.
    score = math.sqrt(2 * math.log(counts.sum()) + 4)
    penalty = np.minimum(noise.needed(score), 3 * score) ** 2
    width = max(1, _CELLS_AT_ONCE // len(packed))
    for chunk in (moving[i : i + width] for i in range(0, len(moving), width)):
        starts = _partition((cleaned[:, chunk] - low[chunk]) / noise.sigma[chunk], penalty[chunk])
        for column, case in enumerate(chunk.tolist()):
            edges = _edges(starts[:, column], len(packed) - int(counts[case]))
            for run, previous, before, after, kind in _large(cleaned[:, case], edges, threshold):
                yield ChangePoint(case, int(runs[run, case]), int(runs[previous, case]), before, after, kind)
