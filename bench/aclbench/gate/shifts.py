"""Which cases stand above their baseline tonight, beyond their noise and the threshold."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from aclbench.gate.arrays import is_ramp, median, middle
from aclbench.gate.baseline import Baseline
from aclbench.gate.noise import Noise
from aclbench.gate.timeline import Floats, Ints, Mask

_RECENT = 7  # runs whose median is the present level of a lasting shift; more would lag behind a creep
_AROUND = 9  # runs on each side that tell a ramp from a step
_ESTABLISHED = 4  # runs, from which that median says more than tonight's figure
_FURTHER = 3.0  # standard deviations by which tonight must leave that level to be a shift of its own
_UNBROKEN = 10  # runs in a row: no case's jumps are that persistent


@dataclass(frozen=True)
class Shifts:
    """By case. Sizes are logarithms of ratios to the baseline."""

    found: Mask
    lasting: Mask  # found without leaning on tonight's figure alone
    size: Floats
    runs: Ints  # behind the size
    score: Floats  # tonight's, as a normal deviate


def _streak(excess: Floats, margin: float) -> Ints:
    """For how many runs up to tonight a case has been above `margin`. One low run long ago is no break."""
    steady = excess.copy()
    steady[1:-2] = np.fmax(excess[1:-2], middle(excess[:-3], excess[1:-2], excess[2:-1]))
    streak: Ints = np.logical_and.accumulate(steady[::-1] > margin, axis=0).sum(axis=0)
    return streak


def _discoveries(score: Floats, rate: float) -> Mask:
    """Benjamini and Hochberg's step-up rule, which holds for cases that move together too. NaN is no test."""
    tested = np.sort(score[~np.isnan(score)])[::-1]
    chances = np.array([math.erfc(z / math.sqrt(2)) / 2 for z in tested[tested > 0]])
    passing = np.flatnonzero(chances <= rate * np.arange(1, len(chances) + 1) / max(len(tested), 1))
    return np.asarray(score >= (tested[passing[-1]] if len(passing) else math.inf))


def find_shifts(excess: Floats, baseline: Baseline, noise: Noise, limit: float, rate: float) -> Shifts:
    """`excess` is the last runs' logarithms less the baseline, tonight's last. A shift is above `limit`.

    `rate` is the chance that a quiet night has any false finding. Shifts that have lasted are
    judged first, and set aside, so that an old regression does not lower the bar for other cases.
    """
    excess = excess[-_UNBROKEN - 2 :]
    tonight = excess[-1]
    runs = np.clip(_streak(excess, limit / 2), 1, _RECENT)
    age = np.arange(len(excess))[::-1, None]
    level = median(np.where(age < runs, excess, np.nan), low=True)

    unbroken = (excess[-_UNBROKEN:] > limit / 2).sum(axis=0) == _UNBROKEN
    # A median of many has pi / 2 times the variance of their mean.
    spread = np.sqrt(np.minimum(math.pi / 2 / runs, 0.5) + 1 / baseline.runs)
    jumpy = (noise.sigma > noise.calm) & ~unbroken
    lasting = noise.score(level / np.where(jumpy, noise.sigma, noise.calm * spread))
    standing = (runs > 1) & (level > limit) & (tonight > np.minimum(limit, level / 2))
    held = _discoveries(np.where(standing, lasting, np.minimum(lasting, 0)), rate / 2)
    score = noise.score(tonight / (noise.sigma * np.sqrt(1 + 1 / baseline.runs)))
    # Last night's findings passed the bar that they set together, and keep it.
    held |= standing & _discoveries(np.where(standing, score, np.minimum(score, 0)), rate)

    settled = (runs >= _ESTABLISHED) & (np.abs(tonight - level) < _FURTHER * noise.sigma)
    size = np.where(settled & (held | (level <= limit)) | held & (tonight <= limit), level, tonight)
    # A shift under the threshold is no false finding, but it must not lower the bar for those that are.
    candidates = np.where(held, np.nan, np.where(size > limit, score, np.minimum(score, 0)))
    return Shifts(held | _discoveries(candidates, rate), held, size, np.where(size == level, runs, 1), score)


def _around(excess: Floats, first: Ints) -> Floats:
    """The runs on each side of `first`, which lands in the row `_AROUND`."""
    padded = np.pad(excess, ((_AROUND, _AROUND), (0, 0)), constant_values=np.nan)
    return np.take_along_axis(padded, first + np.arange(2 * _AROUND)[:, None], axis=0)


def onsets(excess: Floats, size: Floats, limit: float, sigma: Floats) -> tuple[Ints, Mask]:
    """The row at which each shift began, and whether it crept in. Rows before the baseline's start are NaN.

    From that row on, most runs are above half the shift. The shift is capped, to find the first of two steps.
    """
    step = np.minimum(size, np.maximum(2 * limit, 2 * _FURTHER * sigma))
    # A little over half, so that a spike two nights before the step does not tie with it.
    votes = np.clip(np.nan_to_num(excess), 0, step) - 0.55 * step
    low = excess < step / 4
    mended = np.logical_or.accumulate((low[:-1] & low[1:])[::-1], axis=0)[::-1]
    votes[:-1][mended] = -np.inf  # what was fixed in between is another regression
    first = len(excess) - 1 - np.cumsum(votes[::-1], axis=0).argmax(axis=0)
    ago = first - np.arange(len(excess))[:, None]
    rising = median(np.where((ago > 0) & (ago <= 3), excess, np.nan)) > 0
    return first, rising & is_ramp(np.clip(_around(excess, first), -step, 2 * step), _AROUND)
