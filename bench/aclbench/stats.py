"""Summaries of repeated measurements. Plain numbers in, plain numbers out."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache

# Student's t at 97.5%, by sample size, for samples too small to have a 95% interval of ranks.
_T_975 = {2: 12.706, 3: 4.303, 4: 3.182, 5: 2.776}


@dataclass(frozen=True)
class Estimate:
    """A median and its 95% interval, which one value alone does not have."""

    value: float
    lo: float | None
    hi: float | None

    @property
    def half_width(self) -> float:
        return math.inf if self.lo is None or self.hi is None else (self.hi - self.lo) / 2


def median_of_known(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.median(known) if known else None


@cache
def _outside(count: int) -> int:
    """How many values may be left out at each end while the rest span the median 95 times in 100."""
    tail = 0
    for left_out in range(count):
        tail += math.comb(count, left_out)
        if 40 * tail > 2**count:
            break
    return left_out - 1


def estimate(values: Sequence[float]) -> Estimate:
    """The median of some times, with an interval from ranks, which assumes no distribution."""
    ordered = sorted(values)
    count, median = len(ordered), statistics.median(ordered)
    if count == 1:
        return Estimate(median, None, None)
    if count in _T_975:
        half = _T_975[count] * statistics.stdev(ordered) / math.sqrt(count)
        return Estimate(median, max(0.0, median - half), median + half)
    outside = _outside(count)
    return Estimate(median, ordered[outside], ordered[-1 - outside])
