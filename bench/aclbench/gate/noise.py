"""Each case's night-to-night noise, from the differences between its successive runs.

Differences see a step once and a creep hardly at all, so a slowdown cannot hide by widening the noise.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from aclbench.gate.arrays import count, median
from aclbench.gate.timeline import Floats, Mask

FLOOR = 0.001  # a figure that never moved, such as a rounded one, is still not known better than this
_MAD = 1.4826  # the standard deviation of a normal variable over its median absolute deviation
_OUTLYING = 4.0  # standard deviations
_RARE_JUMPS, _RARE_SHARE = 4, 0.15  # two spikes; more jumps than both of these are the case's own noise
_MOST_BORROWED = 20.0  # degrees of freedom
_CROWD = 8  # cases, below which a shift of the whole night cannot be told from theirs
_POLLED = 256  # cases that suffice to find that shift


@dataclass(frozen=True)
class Noise:
    """Standard deviations of the logarithm, by case."""

    sigma: Floats
    calm: Floats  # without the jumps, however many there are
    freedom: Floats  # the degrees of freedom behind `sigma`

    def score(self, t: Floats) -> Floats:
        """The normal deviate as unlikely as Student's `t` (Wallace 1959, Ann. Math. Stat. 30, 1121)."""
        scores: Floats = np.sign(t) * np.sqrt((self.freedom - 0.5) * np.log1p(t**2 / self.freedom))
        return scores

    def needed(self, score: float) -> Floats:
        """The inverse of `score`."""
        return np.sqrt(self.freedom * np.expm1(score**2 / (self.freedom - 0.5)))


def _variance(steps: Floats, kept: Mask) -> tuple[Floats, Floats]:
    """With its degrees of freedom, which are fewer than the differences since neighbours share a run."""
    number = np.maximum(kept.sum(axis=0), 1)
    variance = (np.where(kept, steps, 0) ** 2).sum(axis=0) / (2 * number)
    return np.maximum(variance, FLOOR**2), 2 * number**2 / (3 * number - 1)


def _own(packed: Floats) -> tuple[Floats, Floats, Floats]:
    """Each case's variance, that without its jumps, and the degrees of freedom."""
    steps = np.abs(np.diff(packed, axis=0))
    number = count(steps)
    # A step spoils the spread about the median, and in a short series a spike spoils half the differences.
    rough = _MAD * np.fmin(median(steps) / math.sqrt(2), median(np.abs(packed - median(packed))))
    usual = np.fmax(median(rough[number > 0, None])[0], FLOOR)
    small = steps <= _OUTLYING * math.sqrt(2) * np.fmax(rough, usual)
    rare = np.minimum(number - 2, np.maximum(_RARE_JUMPS, _RARE_SHARE * number))
    jumpy = number - small.sum(axis=0) > rare
    calm, freedom = _variance(steps, small)
    # A case that often jumps may do so any night, so the size of its jumps is its noise.
    wild, seen = _variance(steps, ~small & ~np.isnan(steps))
    return np.where(jumpy, wild, calm), calm, np.where(jumpy, seen, freedom)


def _prior(variance: Floats, freedom: Floats) -> tuple[float, float]:
    """The variance that the cases have in common, and how many degrees of freedom it is worth.

    Smyth's moderated t (2004, Stat. Appl. Genet. Mol. Biol. 3), with series for digamma and trigamma.
    """
    if len(variance) < 2:
        return FLOOR**2, 0.0
    logs = np.log(variance) + 1 / freedom + 1 / (3 * freedom**2)
    by_chance = np.mean(2 / freedom + 2 / freedom**2 + 4 / (3 * freedom**3))
    between = max(float(np.var(logs, ddof=1) - by_chance), 1e-6)
    worth = min((1 + math.sqrt(1 + 2 * between)) / between, _MOST_BORROWED, len(variance) - 1)
    return math.exp(float(np.mean(logs)) - 1 / worth - 1 / (3 * worth**2)), worth


def _shared(packed: Floats) -> tuple[float, float]:
    """The variance of the shift that a whole night shares, and its degrees of freedom."""
    if packed.shape[1] < _CROWD:
        return 0.0, 1.0
    polled = packed[:, :: math.ceil(packed.shape[1] / _POLLED)]
    variance, _, freedom = _own(median((polled - median(polled)).T)[:, None])
    return float(variance[0]), float(freedom[0])


def estimate_noise(packed: Floats) -> Noise:
    """From logarithms with their gaps closed. A case with few runs leans on the others."""
    variance, calm, freedom = _own(packed)
    informed = count(packed) >= 4
    jumpy = variance > calm
    common, worth = _prior(calm[informed], freedom[informed])
    total = freedom + worth
    calm = (freedom * calm + worth * common) / total
    variance = np.where(jumpy, np.maximum(variance, calm), calm)
    # What all cases share was seen once a night, however many cases there are.
    shared, nights = _shared(packed[:, informed])
    share = np.minimum(shared / variance, 1)
    freedom = 1 / ((1 - share**2) / total + share**2 / np.minimum(nights, total))
    return Noise(np.sqrt(variance), np.sqrt(calm), np.maximum(freedom, 1))
