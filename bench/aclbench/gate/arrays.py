"""Operations on arrays of runs by cases, where NaN is a gap. NumPy's own NaN medians are far slower."""

from __future__ import annotations

import numpy as np

from aclbench.gate.timeline import Floats, Ints, Mask


def close_gaps(values: Floats) -> tuple[Floats, Ints]:
    """Each case's figures moved to the end in order, so that all NaN come first; and the run of each."""
    present = ~np.isnan(values)
    runs = np.repeat(np.arange(len(values))[:, None], values.shape[1], axis=1)
    gapped = np.flatnonzero((present[:-1] & ~present[1:]).any(axis=0))
    if not len(gapped):
        return values, runs
    packed = values.copy()
    runs[:, gapped] = np.argsort(present[:, gapped], axis=0, kind="stable")
    packed[:, gapped] = np.take_along_axis(values[:, gapped], runs[:, gapped], axis=0)
    return packed, runs


def count(values: Floats) -> Ints:
    counts: Ints = (~np.isnan(values)).sum(axis=0)
    return counts


def median(values: Floats, low: bool = False) -> Floats:
    """Of each column; NaN for an empty one. With `low`, the lower of two middle values."""
    if not len(values):
        return np.full(values.shape[1], np.nan)
    ordered, counts, columns = np.sort(values, axis=0), count(values), np.arange(values.shape[1])
    lower: Floats = ordered[np.maximum(counts - 1, 0) // 2, columns]
    return lower if low else (lower + ordered[counts // 2, columns]) / 2


def middle(a: Floats, b: Floats, c: Floats) -> Floats:
    return np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))


def middle_of_five(a: Floats, b: Floats, c: Floats, d: Floats, e: Floats) -> Floats:
    low = np.maximum(np.minimum(a, b), np.minimum(c, d))
    high = np.minimum(np.maximum(a, b), np.maximum(c, d))
    return middle(low, high, e)


def smooth(packed: Floats) -> Floats:
    """A running median of five, which keeps steps and drops spikes; of the outer three at either end."""
    runs = len(packed)
    smoothed = np.full_like(packed, np.nan)
    if runs >= 5:
        smoothed[2:-2] = middle_of_five(*(packed[i : runs - 4 + i] for i in range(5)))
    if runs >= 3:
        columns, first = np.arange(packed.shape[1]), np.minimum(runs - count(packed), runs - 3)
        start = middle(*(packed[first + i, columns] for i in range(3)))
        smoothed[first, columns] = smoothed[first + 1, columns] = start
        smoothed[-2:] = middle(*packed[-3:])
    return smoothed


def is_ramp(values: Floats, edge: int) -> Mask:
    """Whether a straight line fits better than a step at the row `edge`."""
    known, rows = ~np.isnan(values), np.indices(values.shape)[0]

    def explained(shape: Ints | Mask) -> Floats:
        centred = known * (shape - (known * shape).sum(axis=0) / np.maximum(known.sum(axis=0), 1))
        squares: Floats = np.nansum(centred * values, axis=0) ** 2 / np.maximum(
            (centred**2).sum(axis=0), 1e-9
        )
        return squares

    return explained(rows) > explained(rows >= edge)
