"""A series' change points as rows."""

from __future__ import annotations

from functools import cache

import numpy as np
import pandas as pd

from aclbench.analysis.impls import IMPL_COLUMNS
from aclbench.analysis.ratios import MOVED
from aclbench.gate.changepoints import ChangePoint, change_points
from aclbench.gate.timeline import CASE_COLUMNS, METRICS, Timeline, from_log, relative, to_log
from aclbench.store.differences import likely_causes
from aclbench.store.schema import records

COLUMNS = [
    *("case_id", "metric", "run_id", "time", "before", "after", "change", "kind", "differences"),
    *("backend", "soc", "source", "series", *CASE_COLUMNS[1:-1], "filler", "sizes", *IMPL_COLUMNS, "method"),
]


def changes_of(timeline: Timeline, threshold: float) -> pd.DataFrame:
    """A row for each change of more than `threshold`, a share; oldest first."""
    runs = timeline.runs

    @cache
    def between(previous: int, run: int, op: str, impl: str) -> str:
        return likely_causes(runs[previous].manifest, runs[run].manifest, op, impl)

    parts = []
    for metric in METRICS:
        found = list(change_points(to_log(timeline.trusted(metric), metric), threshold))
        if not found:
            continue
        points = pd.DataFrame(found, columns=list(ChangePoint._fields))
        cases = timeline.cases.iloc[points["case"]].reset_index(drop=True)
        before, after = (from_log(np.asarray(points[side]), metric) for side in ("before", "after"))
        part = cases.assign(
            metric=metric,
            run_id=[runs[point.run].id for point in found],
            time=pd.to_datetime([runs[point.run].manifest.time for point in found], utc=True),
            before=before,
            after=after,
            change=relative(before, after),
            kind=points["kind"],
            differences=list(map(between, points["previous"], points["run"], cases["op"], cases["impl"])),
            **timeline.key._asdict(),
        )
        parts.append(part[COLUMNS])
    if not parts:
        return pd.DataFrame(columns=COLUMNS)
    return pd.concat(parts).sort_values("time", kind="stable", ignore_index=True)


def with_verdicts(changes: pd.DataFrame, timeline: Timeline, verdicts: pd.DataFrame) -> pd.DataFrame:
    """With what `check` finds in the last run, where that is too fresh to be a change point yet."""
    times = {run.id: run.manifest.time for run in timeline.runs}
    latest = {(row["case_id"], row["metric"]): row["after"] > row["before"] for row in records(changes)}
    fresh = [
        row
        | timeline.key._asdict()
        | {"run_id": row["since"], "time": times[row["since"]]}
        | {"before": row["baseline"], "after": row["level"], "kind": "drift" if row["crept"] else "step"}
        for row in records(verdicts[verdicts["verdict"].isin(MOVED) & verdicts["since"].notna()])
        if latest.get((row["case_id"], row["metric"])) != (row["verdict"] == "regressed")
    ]
    more = pd.DataFrame(fresh, columns=COLUMNS)
    parts = [
        part.assign(time=pd.to_datetime(part["time"], utc=True)) for part in (changes, more) if len(part)
    ]
    return pd.concat(parts).sort_values("time", kind="stable", ignore_index=True) if fresh else changes
