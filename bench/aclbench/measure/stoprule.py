"""When a case has had enough rounds, and when a device has warmed up. Both see only numbers."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence

from aclbench.stats import Estimate, estimate

# Every look at the interval is a chance to stop on one that is narrow by luck, so there are few. At these
# counts an interval of ranks covers a little over 95%.
LOOKS = (12, 18, 27, 41)
TARGET = 0.01
# Half of the default threshold of `compare` and `check`: a wider interval cannot settle a verdict.
NOISY = 0.025
# An event's tick on an A2, below which no interval can shrink.
RESOLUTION_US = 0.02
_STEADY_SAMPLES = 4


def _within(level: Estimate, share: float) -> bool:
    return level.half_width <= max(share * level.value, RESOLUTION_US)


def is_enough(rounds_us: Sequence[float]) -> bool:
    """Enough once the interval meets the target, or once more rounds are unlikely to change what it says."""
    count = len(rounds_us)
    if count not in LOOKS[:-1]:
        return count >= LOOKS[-1]
    level = estimate(rounds_us)
    if _within(level, TARGET):
        return True
    next_mark = NOISY if is_noisy(level) else TARGET
    return not _within(level, next_mark * math.sqrt(LOOKS[-1] / count))


def is_steady(samples_us: Sequence[float]) -> bool:
    """Whether several samples all lie within the target of one another, so that one a round is enough."""
    if len(samples_us) < _STEADY_SAMPLES:
        return False
    return max(samples_us) - min(samples_us) <= max(TARGET * min(samples_us), RESOLUTION_US)


def is_noisy(level: Estimate) -> bool:
    return not _within(level, NOISY)


def has_settled(probes_us: Sequence[float], settled_us: float | None) -> bool:
    """Whether a repeated probe has stopped getting faster, and is back at the time it once settled on."""
    third = len(probes_us) // 3
    if not third:
        return False
    earlier, latest = statistics.median(probes_us[-2 * third : -third]), statistics.median(probes_us[-third:])
    return latest >= 0.995 * earlier and (settled_us is None or latest <= 1.02 * settled_us)
