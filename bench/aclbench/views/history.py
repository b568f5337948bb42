"""`history`: the change points of a series, grouped by the run in which they began."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import pandas as pd

from aclbench.gate.groups import split
from aclbench.gate.timeline import Timeline
from aclbench.gate.wording import METRIC_NAMES, amount, percent
from aclbench.render.blocks import Block, Column, Heading, Statement, Table
from aclbench.store.schema import records
from aclbench.units import plural, threshold_text
from aclbench.views.changes import changes_table, what_differs
from aclbench.views.columns import CASE, number

History = tuple[Timeline, pd.DataFrame]

_OF_POINTS = [
    Column("since", lambda row: row["time"][:10]),
    CASE,
    Column("figure", lambda row: METRIC_NAMES[row["metric"]]),
    number("before", lambda row: amount(row["before"], row["metric"]), str),
    number("after", lambda row: amount(row["after"], row["metric"]), str),
    number("change", lambda row: percent(row["change"]), str),
    Column("kind", "kind"),
    Column("what else changed", "differences"),
]


def _headline(timeline: Timeline, changes: pd.DataFrame, threshold: float) -> str:
    found = plural(len(changes), "change") if len(changes) else "no change"
    extent = f"{plural(len(timeline.cases), 'case')} in {plural(len(timeline.runs), 'run')}"
    return f"{timeline.key}: {found} of more than {threshold_text(threshold)} among {extent}"


def points_table(timeline: Timeline, changes: pd.DataFrame) -> Table:
    """Case by case, the latest first."""
    return Table(_OF_POINTS, list(records(changes[::-1])), f"Change points: {timeline.key}")


def history_view(series: Sequence[History], threshold: float) -> Iterator[Block]:
    for timeline, changes in series:
        yield Heading(_headline(timeline, changes, threshold))
        peers = dict.fromkeys(METRIC_NAMES, tuple(records(timeline.cases)))
        for part in split(records(changes), lambda row: row["kind"] == "step" and row["run_id"]):
            first, last = part[0]["time"][:10], part[-1]["time"][:10]
            if part[0]["kind"] == "step":
                title, remarks = f"{first}, run {part[0]['run_id']}", [what_differs(part)]
            else:
                days = first if first == last else f"{first} to {last}"
                title, remarks = f"Slow drifts, past the threshold {days}", []
                part = [rows[-1] for rows in split(part, lambda row: (row["case_id"], row["metric"]))]
            yield Statement(title, remarks, changes_table(part, peers, "before", "after"))
