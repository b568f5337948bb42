"""Nightly tracking: `check`, `history`, `accept` and `prune`."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from aclbench.analysis.narrow import Names, narrow
from aclbench.analysis.tracking.history import changes_of
from aclbench.analysis.tracking.timeline import SeriesKey, Timeline, by_series, read_timeline
from aclbench.api.browsing import write_figures
from aclbench.errors import InputError, NothingToDo, quote
from aclbench.store.reader import PathLike, Store, StoredRun

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def parse_threshold(percent: float | str) -> float:
    """The share that `--threshold` stands for."""
    try:
        value = float(str(percent).strip().removesuffix("%"))
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise InputError(f"--threshold: {quote(percent)} is not a percentage of 0 or more; write it like 5")
    return value / 100


@dataclass(frozen=True)
class Trends:
    """Every series that has the chosen cases, each with its change points."""

    series: list[tuple[Timeline, pd.DataFrame]]

    @property
    def changes(self) -> pd.DataFrame:
        found = [changes for _, changes in self.series if not changes.empty]
        return pd.concat(found, ignore_index=True) if found else self.series[0][1]

    def figures(self) -> dict[str, Figure]:
        """By file stem. A series of one run has none."""
        from aclbench.report import trends

        return trends.draw(self.series)


def trends(
    *ops: str,
    results: PathLike | None = None,
    op: Names = None,
    dtype: Names = None,
    case: Names = None,
    threshold: float | str = 5,
    like: PathLike | None = None,
) -> Trends:
    """What `history` finds, with its figures. `like` names a run, and keeps to its series up to it."""
    share, store = parse_threshold(threshold), Store(results)
    series = by_series(store.runs) if like is None else dict([_series_of(store.find(like), store)])
    if not series:
        raise NothingToDo(f'no runs in "{store.folder}"; make one with `aclbench run`, or give --results')
    timelines = [read_timeline(key, runs) for key, runs in series.items()]
    named = [*ops, *([op] if isinstance(op, str) else op or ())]
    chosen = narrow(pd.concat([t.cases for t in timelines], ignore_index=True), named, dtype, case)
    if chosen.empty:
        raise NothingToDo(
            f'no case in "{store.folder}" fits the filters; `aclbench show` lists those of a run'
        )
    narrowed = [timeline.only(chosen["case_id"]) for timeline in timelines]
    return Trends([(t, changes_of(t, share)) for t in narrowed if len(t.cases)])


def history(
    *ops: str,
    results: PathLike | None = None,
    op: Names = None,
    dtype: Names = None,
    case: Names = None,
    threshold: float | str = 5,
    plots: PathLike | None = None,
) -> pd.DataFrame:
    """A row for each change of more than `threshold` percent. Trends are drawn if `plots` names a folder."""
    found = trends(*ops, results=results, op=op, dtype=dtype, case=case, threshold=threshold)
    if plots is not None:
        write_figures(found.figures(), plots, "png")
    return found.changes


def _series_of(run: StoredRun, store: Store) -> tuple[SeriesKey, list[StoredRun]]:
    """The run's series, which ends with it."""
    key, place = SeriesKey.of(run.manifest), (run.manifest.time, run.id)
    earlier = [r for r in by_series(store.runs).get(key, ()) if (r.manifest.time, r.id) < place]
    return key, [*earlier, run]
