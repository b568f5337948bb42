"""The profiler's counters of how busy each pipe of a core was, and the shares that follow from them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from aclbench.store.schema import PIPES

Shares = npt.NDArray[np.floating[Any]]

_LAUNCHES_A_BATCH = 1000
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


def _read_counter(text: str) -> float:
    try:
        return float(text.replace(",", ".").replace("%", "")) / (100 if "%" in text else 1)
    except ValueError:
        return math.nan


def _read_counters(cells: Sequence[str]) -> Shares:
    """NaN for what is no number, such as the `N/A` of a kernel on the AI CPU."""
    texts = pa.array(cells, pa.string())
    try:
        filled = pc.if_else(pc.is_in(texts, pa.array(["N/A", ""])), "nan", texts)
        return np.asarray(filled.cast(pa.float64()))
    except pa.ArrowInvalid:  # it has been through a spreadsheet
        return np.array(list(map(_read_counter, cells)))


def mean_counters(cells: Sequence[str]) -> tuple[str, ...]:
    """From the `COUNTERS` of each core in turn."""
    table = np.ma.masked_invalid(_read_counters(cells).reshape(-1, len(COUNTERS)))
    return tuple(map(str, table.mean(axis=0).filled(np.nan).tolist())) if len(table) else ()


def launch_shares(cells: Sequence[str], durations_us: Sequence[float]) -> Shares:
    """A row for each launch and a column for each of `PIPES`, from each launch's `COUNTERS` in turn.

    Cube and vector cores have pipes of the same name, and the busier counts. Each ratio is of its own core's
    time, so it is scaled to the longer of the two: a kernel does not wait for a core that ran briefly.
    """
    table = _read_counters(cells).reshape(-1, len(COUNTERS))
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


class LaunchShares:
    """Takes counters launch by launch and reads them in batches, which is several times as fast."""

    def __init__(self) -> None:
        self._cells: list[str] = []
        self._durations_us: list[float] = []
        self._batches: list[Shares] = []
        self._count = 0

    def add(self, counters: Sequence[str], duration_us: float) -> int:
        """Gives the launch's row in the table."""
        self._cells += counters
        self._durations_us.append(duration_us)
        self._count += 1
        if self._count % _LAUNCHES_A_BATCH == 0:
            self._read()
        return self._count - 1

    def _read(self) -> None:
        self._batches.append(launch_shares(self._cells, self._durations_us).astype(np.float32))
        self._cells, self._durations_us = [], []

    def table(self) -> Shares:
        self._read()
        return np.concatenate(self._batches)


def busy_shares(durations_us: Sequence[float], shares: Shares) -> dict[str, float]:
    """By column, over the launches for which it is known, weighted by their times."""
    if len(shares) != len(durations_us):
        return {}
    weights, known = np.asarray(durations_us), ~np.isnan(shares)
    busy, counted = weights @ np.where(known, shares, 0), weights @ known
    triples = zip(PIPES, busy.tolist(), counted.tolist(), strict=True)
    return {column: round(min(busy_us / us, 1.0), 4) for column, busy_us, us in triples if us}
