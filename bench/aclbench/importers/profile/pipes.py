"""The profiler's counters of how busy each pipe of a core was, and the shares that follow from them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from aclbench.store.schema import PIPES

_VENDORS = {column: "vec" if column == "vector_share" else column.removesuffix("_share") for column in PIPES}
_OF_VECTOR_CORES = ("vector_share", "scalar_share", "mte2_share", "mte3_share")
_PLACES = [list(PIPES).index(column) for column in _OF_VECTOR_CORES]
# A pipe's cycles and the core's are counted apart, so a ratio may pass 1 a little. Far more is no ratio.
_MOST_RATIO = 1.5


def _spellings(column: str, *prefixes: str) -> tuple[str, ...]:
    endings = ("ratio", "exeratio", "ratioextra")
    return tuple(f"{prefix}{_VENDORS[column]}{ending}" for prefix in prefixes for ending in endings)


# A kernel's counters, with the keys of their spellings. A chip with one kind of core gives them no prefix.
COUNTERS = {
    "aic_time": ("aicoretimeus", "aictimeus", "aictotaltime", "totaltime"),
    "aiv_time": ("aivtimeus", "aivtotaltime"),
    **{f"aic_{column}": _spellings(column, "aic", "") for column in PIPES},
    **{f"aiv_{column}": _spellings(column, "aiv") for column in _OF_VECTOR_CORES},
}
RATIOS = list(COUNTERS)[2:]


@lru_cache(maxsize=2**12)  # ratios have three decimals, so nearly all have been seen before
def read_counter(text: str) -> float:
    """NaN for what is no number, such as the `N/A` of a kernel on the AI CPU."""
    try:
        return float(text.replace(",", ".").replace("%", "")) / (100 if "%" in text else 1)
    except ValueError:
        return math.nan


def busy_shares(durations_us: Sequence[float], counters: Sequence[float]) -> dict[str, float]:
    """By column, over launches weighted by their times. `counters` has each launch's `COUNTERS` in turn.

    Cube and vector cores have pipes of the same name, and the busier counts. Each ratio is of its own core's
    time, so it is scaled to the longer of the two: a kernel does not wait for a core that ran briefly.
    """
    if len(counters) != len(durations_us) * len(COUNTERS):
        return {}
    table = np.array(counters, dtype=float).reshape(-1, len(COUNTERS))
    times, ratios = table[:, :2], table[:, 2:]
    sound = (ratios > 0).any(axis=1) & ~((ratios < 0) | (ratios > _MOST_RATIO)).any(axis=1)
    weights, times, ratios = np.array(durations_us)[sound], times[sound], ratios[sound]
    if not weights.any():
        return {}
    with np.errstate(all="ignore"):
        parts = times / times.max(axis=1, keepdims=True)
    parts[~((parts >= 0) & (parts <= 1))] = 1
    shares = ratios[:, : len(PIPES)] * parts[:, :1]
    shares[:, _PLACES] = np.fmax(shares[:, _PLACES], ratios[:, len(PIPES) :] * parts[:, 1:])
    known = ~np.isnan(shares)
    busy, counted = weights @ np.where(known, shares, 0), weights @ known
    triples = zip(PIPES, busy.tolist(), counted.tolist(), strict=True)
    return {column: round(min(busy_us / us, 1.0), 4) for column, busy_us, us in triples if us}
