"""The profiler's counters of how busy each pipe of a core was, and the shares that follow from them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from aclbench.store.schema import PIPES

Shares = npt.NDArray[np.floating[Any]]

_VENDORS = {column: "vec" if column == "vector_share" else column.removesuffix("_share") for column in PIPES}
_OF_VECTOR_CORES = ("vector_share", "scalar_share", "mte2_share", "mte3_share")
_PLACES = [list(PIPES).index(column) for column in _OF_VECTOR_CORES]
# A pipe's cycles and the core's are counted apart, so a ratio may pass 1 a little. Far more is no ratio.
_MOST_RATIO, _SLACK_US = 1.5, 5


def _spellings(column: str, *prefixes: str) -> tuple[str, ...]:
    endings = ("ratio", "exeratio", "ratioextra")
    names = (_VENDORS[column], "cube") if _VENDORS[column] == "mac" else (_VENDORS[column],)
    return tuple(f"{prefix}{name}{ending}" for prefix in prefixes for name in names for ending in endings)


# A kernel's counters, with the keys of their spellings. A chip with one kind of core gives them no prefix.
COUNTERS = {
    "aic_time": ("aicoretimeus", "aictimeus", "aictotaltime", "totaltime"),
    "aiv_time": ("aivtimeus", "aivtotaltime"),
    **{f"aic_{column}": _spellings(column, "aic", "") for column in PIPES},
    **{f"aiv_{column}": _spellings(column, "aiv") for column in _OF_VECTOR_CORES},
}
RATIOS = list(COUNTERS)[2:]


def _read_counter(text: str, in_percent: bool) -> float:
    try:
        return float(text.replace(",", ".").replace("%", "")) / (100 if in_percent or "%" in text else 1)
    except ValueError:
        return math.nan


def read_counter(cells: pa.Array, in_percent: bool) -> Shares:
    """From floats or texts. NaN for what is no number, such as the `N/A` of a kernel on the AI CPU."""
    if cells.type == pa.float64():
        numbers: Shares = cells.to_numpy(zero_copy_only=False)
        return numbers / 100 if in_percent else numbers
    coded = cells.dictionary_encode()
    numbers = np.array([_read_counter(text, in_percent) for text in coded.dictionary.to_pylist()])
    return numbers.take(np.asarray(coded.indices))


def launch_shares(table: Shares, durations_us: npt.ArrayLike) -> Shares:
    """A row for each launch and a column for each of `PIPES`, from a table of `COUNTERS`.

    Cube and vector cores have pipes of the same name, and the busier counts. Each ratio is of its own core's
    time, so it is scaled to the longer of the two: a kernel does not wait for a core that ran briefly.
    """
    times, ratios = table[:, :2], table[:, 2:]
    sound = (ratios > 0).any(axis=1) & ~((ratios < 0) | (ratios > _MOST_RATIO)).any(axis=1)
    # A capture's first counters may run from long before their kernel.
    sound &= ~(times > _MOST_RATIO * np.asarray(durations_us)[:, None] + _SLACK_US).any(axis=1)
    ratios = np.where(np.expand_dims(sound, 1), ratios, np.nan)
    with np.errstate(all="ignore"):
        parts = times / times.max(axis=1, keepdims=True)
    parts[~((parts >= 0) & (parts <= 1))] = 1
    shares: Shares = ratios[:, : len(PIPES)] * parts[:, :1]
    shares[:, _PLACES] = np.fmax(shares[:, _PLACES], ratios[:, len(PIPES) :] * parts[:, 1:])
    return shares


def busy_times(shares: Shares, durations_us: npt.ArrayLike) -> Shares:
    """For each launch, how long each pipe was busy, and then for how long that is known. These add up."""
    known, weights = ~np.isnan(shares), np.asarray(durations_us)[:, None]
    return np.hstack([np.where(known, shares, 0) * weights, known * weights])


def busy_shares(times: Sequence[float]) -> dict[str, float]:
    """By column, from a sum of `busy_times`: means that are weighted by the launches' times."""
    triples = zip(PIPES, times[: len(PIPES)], times[len(PIPES) :], strict=True)
    return {column: round(min(busy_us / us, 1.0), 4) for column, busy_us, us in triples if us}
