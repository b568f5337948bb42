"""Each case's baseline: the best level that it has held since its start or its last acceptance.

A window of recent runs would follow a creep and, in time, any regression. So a baseline is learnt once, from
runs that agree with its first five, and then moves only down, or by an acceptance.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from aclbench.gate.arrays import count, median, middle_of_five
from aclbench.gate.noise import Noise
from aclbench.gate.timeline import Floats, Ints

NEEDED = 5  # earlier runs before a case is judged, and faster runs in a row before they are its baseline
_ENOUGH = 30  # runs, after which more would add little but the chance to follow a creep

# In standard deviations of one run.
_OUTLYING = 3.5
_BETTER = 1.8  # five runs in a row fall below this by chance once in 10^7
_AGREES = 2.5  # this one in standard errors of a median of five, whose variance is 0.287 of a run's


class Reset(NamedTuple):
    case: int
    level: float
    runs: int


@dataclass(frozen=True)
class Baseline:
    level: Floats  # a logarithm; NaN where there is none yet
    runs: Floats  # how many it rests on
    start: Ints  # its first row


def _centre(five: Floats, sigma: Floats) -> tuple[Floats, Floats]:
    """The mean of some runs without their spikes, and how many that leaves."""
    near = np.abs(five - median(five, low=True)) <= _OUTLYING * sigma
    runs = np.maximum(near.sum(axis=0), 1).astype(np.float64)
    return np.where(near, five, 0).sum(axis=0) / runs, runs


def find_baseline(
    past: Floats, noise: Noise, margin: float, resets: Mapping[int, Sequence[Reset]]
) -> Baseline:
    """`past` has logarithms with no gaps. `resets` are the acceptances, by the row that they follow.

    A gain of less than `margin` is passed over, so that a wandering case is not held to its best week.
    """
    rows, cases = past.shape
    level, runs, start = np.full(cases, np.nan), np.ones(cases), np.zeros(cases, dtype=np.intp)
    ready = rows - count(past) + NEEDED - 1
    sigma, gain = noise.calm, np.maximum(margin, _BETTER * noise.calm)
    for row in range(rows):
        if len(learning := np.flatnonzero((runs < _ENOUGH) & ~np.isnan(level))):
            # The runs on both sides have a say, so the first night of a regression is not learnt either.
            around = past[np.clip(np.arange(row - 2, row + 3), 0, rows - 1)][:, learning]
            own, weight, unit = level[learning], runs[learning], sigma[learning]
            agrees = np.abs(middle_of_five(*around) - own) <= _AGREES * unit * np.sqrt(0.287 + 1 / weight)
            agrees &= np.abs(around[2] - own) <= _OUTLYING * unit * np.sqrt(1 + 1 / weight)
            level[learning] += np.where(agrees, (around[2] - own) / (weight + 1), 0)
            runs[learning] += agrees
        if row >= NEEDED - 1:
            five = past[row + 1 - NEEDED : row + 1]
            better = (five.max(axis=0) < level - gain) & (start <= row - NEEDED)
            if len(fresh := np.flatnonzero(better | ((ready == row) & np.isnan(level)))):
                level[fresh], runs[fresh] = _centre(five[:, fresh], sigma[fresh])
                start[fresh] = row + 1 - NEEDED
        for reset in resets.get(row, ()):
            level[reset.case], runs[reset.case], start[reset.case] = reset.level, reset.runs, row
    return Baseline(level, runs, start)
