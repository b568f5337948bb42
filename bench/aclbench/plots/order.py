"""What matters most, and so is drawn first."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from aclbench.analysis.ratios import distance
from aclbench.plots.sheets import Sheet
from aclbench.store.schema import Row

K = TypeVar("K")


def total_us(rows: Iterable[Row]) -> float:
    """The device time of all their calls, or 0 if the calls were not counted."""
    return float(sum(row["total_us"] or 0 for row in rows))


def heaviest_first(groups: Mapping[K, Sequence[Row]]) -> list[K]:
    """Without calls they stay as they are, which is the sweep's order."""
    return sorted(groups, key=lambda key: -total_us(groups[key]))


def most_different_first(groups: Mapping[K, Sequence[Row]], sheets: Sequence[Sheet]) -> list[K]:
    """By the time that a group's calls gain and lose, or without calls by its widest ratio."""

    def difference(key: K) -> tuple[float, float]:
        moved_us = widest = 0.0
        for case_id, calls in {row["case_id"]: row["calls"] for row in groups[key]}.items():
            times = [sheet.timed[case_id]["device_us"] for sheet in sheets if case_id in sheet.timed]
            moved_us += (calls or 0) * (max(times) - min(times))
            widest = max(widest, distance(max(times) / min(times)))
        return moved_us, widest

    return sorted(groups, key=difference, reverse=True)
