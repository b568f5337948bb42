"""The ratio of two times, and the one rule for whether it is slower, faster or unsure."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from aclbench.model import OWN_IMPLS
from aclbench.store.schema import Row, flags_of

CHANGES = ("improved", "regressed", "unsure", "unchanged")
MOVED = CHANGES[:2]
# A constant must fit this many times more probably than a ratio, and leave at most this share to a ratio.
_LEAST_ODDS, _MOST_RATIO_SHARE = 1000, 0.25


class Ratio(NamedTuple):
    """A time over the base's, with the ends of its 95% interval."""

    value: float
    low: float
    high: float
    unchecked: bool = False
    """Whether the quicker of two implementations is an unchecked function, which may do less."""

    @classmethod
    def exact(cls, value: float) -> Ratio:
        return cls(value, value, value)

    @property
    def interval(self) -> tuple[float, float] | None:
        """Where there is one to show."""
        return (self.low, self.high) if 0 < self.low < self.high < math.inf else None

    def verdict(self, threshold: float) -> str:
        """A change passes the threshold, a share, and its whole interval passes half of it."""
        if round(abs(self.value - 1), 11) <= round(threshold, 11):  # 105 / 100 is a hair over 5% in binary
            return "unchanged"
        if self.unchecked:
            return "unsure"
        if self.low > 1 + threshold / 2:
            return "regressed"
        return "improved" if self.high < 1 - threshold / 2 else "unsure"


def time_of(row: Row | None, metric: str = "device_us") -> float | None:
    return row[metric] if row and row["status"] == "ok" else None


def _reach(row: Row, metric: str, end: str) -> float:
    """From a time to an end of its interval, on a log scale.

    An imported time with no interval is taken as it is given. A measured one had a single round.
    """
    if (us := row[metric.replace("_us", f"_{end}_us")]) is None:
        return math.inf if row["source"] == "measured" else 0
    return abs(math.log(us / row[metric])) if us > 0 else math.inf


def ratio_of(base: Row | None, new: Row | None, metric: str = "device_us") -> Ratio | None:
    """None unless both have a time above 0.

    On a log scale the ratio is a difference, so the distances from each time to its interval's ends add in
    squares (Zou and Donner's MOVER). Drift that both share only makes that wider than it need be.
    """
    before, after = time_of(base, metric) or 0, time_of(new, metric) or 0
    if not (base and new and before > 0 and after > 0 and 0 < (value := after / before) < math.inf):
        return None
    down = math.hypot(_reach(new, metric, "lo"), _reach(base, metric, "hi"))
    up = math.hypot(_reach(new, metric, "hi"), _reach(base, metric, "lo"))
    quicker = new if value < 1 else base
    own = base["impl"] != new["impl"] and quicker["impl"] not in OWN_IMPLS
    high = value * math.exp(up) if up < 700 else math.inf
    return Ratio(value, value * math.exp(-down), high, own and "unchecked" in flags_of(quicker))


def distance(ratio: float) -> float:
    """Half the time is as far from the same as twice the time."""
    return abs(math.log(ratio))


def constant_us(times: Sequence[tuple[float, float]]) -> float | None:
    """The microseconds by which all these times, each before and after, moved; None if that is no constant.

    Noise grows with a time, so both a constant and a ratio are fitted to the relative changes. Times that
    are all alike fit both, and so are no evidence of a constant.
    """
    if len(times) < 3:
        return None
    before, after = np.array(times, dtype=float).T
    if before.min() <= 0 or before.max() < 1.5 * before.min():
        return None
    change, inverse = after / before - 1, 1 / before
    constant = float(inverse @ change / (inverse @ inverse))
    off_constant, off_ratio = (
        ((change - fitted) ** 2).sum() for fitted in (constant * inverse, change.mean())
    )
    if off_ratio <= off_constant * max(2, _LEAST_ODDS ** (2 / (len(times) - 1))):
        return None
    _, ratio_part = np.polyfit(inverse, change, 1)
    return constant if abs(ratio_part) <= _MOST_RATIO_SHARE * abs(change.mean()) else None
