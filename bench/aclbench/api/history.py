"""`history`: each case's change points."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from aclbench.analysis.filters import narrow
from aclbench.api.check import parse_threshold, series_of
from aclbench.api.plot import write_figures
from aclbench.errors import NothingToDo
from aclbench.gate.history import changes_of
from aclbench.gate.timeline import Timeline, by_series, read_timeline
from aclbench.model import Filters, Names
from aclbench.store.reader import PathLike, Store

if TYPE_CHECKING:
    from matplotlib.figure import Figure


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
        from aclbench.plots import trends

        return trends.draw(self.series)


def trends(
    results: PathLike | None, filters: Filters, threshold: float | str, like: PathLike | None = None
) -> Trends:
    """What `history` finds, with its figures. `like` names a run, and keeps to its series up to it."""
    share, store = parse_threshold(threshold), Store(results)
    series = by_series(store.runs) if like is None else dict([series_of(store.find(like), store)])
    if not series and store.unreadable:
        raise next(iter(store.unreadable.values())).error
    if not series:
        raise NothingToDo(f'no runs in "{store.folder}"; make one with `aclbench run`, or give --results')
    timelines = [read_timeline(key, runs) for key, runs in series.items()]
    chosen = narrow(pd.concat([t.cases for t in timelines], ignore_index=True), filters)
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
    named = [*ops, *([op] if isinstance(op, str) else op or ())]
    found = trends(results, Filters(named, dtype, case), threshold)
    if plots is not None:
        write_figures(found.figures(), plots, "png")
    return found.changes
