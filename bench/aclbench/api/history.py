"""`history`: each case's change points."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import pandas as pd

from aclbench.analysis.filters import narrow
from aclbench.api.check import parse_threshold
from aclbench.api.plot import write_figures
from aclbench.errors import NothingToDo
from aclbench.gate.history import changes_of
from aclbench.gate.timeline import Timeline, by_series, read_timeline
from aclbench.model import Filters, Names
from aclbench.store.reader import PathLike, Store


class Trends(NamedTuple):
    """Every series that has the chosen cases, each with its change points; and all of those."""

    series: list[tuple[Timeline, pd.DataFrame]]
    changes: pd.DataFrame
    drawn: list[Path]


def trends(
    results: PathLike | None,
    filters: Filters,
    threshold: float | str,
    plots: PathLike | None,
    image_format: str = "png",
) -> Trends:
    """All that `history` does, for the command and the function."""
    share, store = parse_threshold(threshold), Store(results)
    if not (series := by_series(store.runs)) and store.unreadable:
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
    found, drawn = [(t, changes_of(t, share)) for t in narrowed if len(t.cases)], []
    if plots is not None:
        from aclbench.plots.trends import draw

        drawn = write_figures(draw(found), plots, image_format)
    changes = pd.concat([one for _, one in found if len(one)] or [found[0][1]], ignore_index=True)
    return Trends(found, changes, drawn)


def history(
    *ops: str,
    results: PathLike | None = None,
    op: Names = None,
    dtype: Names = None,
    case: Names = None,
    threshold: float | str = 5,
    plots: PathLike | None = None,
) -> pd.DataFrame:
    """A row for each change of more than `threshold` percent. Trends are drawn if `plots` names a folder.

    `run_id`, `time` and `differences` are of the first run at the new level, `before` and `after` are the
    levels, and `change` is relative. `kind` is `step`, or `drift` for many small steps. `backend`, `soc`,
    `source`, `method`, the label `series` and `filler`, which is null for `fill`, say which series it is.
    """
    named = [*ops, *([op] if isinstance(op, str) else op or ())]
    return trends(results, Filters(named, dtype, case), threshold, plots).changes
