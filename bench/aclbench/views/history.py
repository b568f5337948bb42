"""`history`: the change points of a series, grouped by the run in which they began."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import pandas as pd

from aclbench.gate.arrays import count
from aclbench.gate.changepoints import LEAST_RUNS
from aclbench.gate.timeline import DEVICE, Timeline
from aclbench.gate.wording import METRIC_NAMES, amount, percent
from aclbench.render.blocks import Block, Column, Heading, Note, Statement, Table, Written
from aclbench.store.grouped import split
from aclbench.store.schema import records
from aclbench.units import plural, threshold_text
from aclbench.views.changes import changes_table, what_differs
from aclbench.views.columns import CASE, number

History = tuple[Timeline, pd.DataFrame]

_OF_POINTS = [
    Column("since", lambda row: row["time"][:10]),
    CASE,
    Column("figure", lambda row: METRIC_NAMES[row["metric"]]),
    number("before", lambda row: Written(amount(row["before"], row["metric"]), row["before"]), str),
    number("after", lambda row: Written(amount(row["after"], row["metric"]), row["after"]), str),
    number("change", lambda row: percent(row["change"]), str),
    Column("kind", "kind"),
    Column("what else changed", "differences"),
]


def _headline(timeline: Timeline, changes: pd.DataFrame, threshold: float) -> str:
    """Only a case with enough runs can be said not to have changed."""
    cases, runs = plural(len(timeline.cases), "case"), plural(len(timeline.runs), "run")
    long = int((count(timeline.trusted(DEVICE)) >= LEAST_RUNS).sum())
    if not long and changes.empty:
        return f"{timeline.key}: no history yet, since none of its {cases} has {LEAST_RUNS} runs"
    found = plural(len(changes), "change") if len(changes) else "no lasting change"
    short = f"; {len(timeline.cases) - long:,} of them have too few runs to tell" * (
        long < len(timeline.cases)
    )
    return f"{timeline.key}: {found} of more than {threshold_text(threshold)} among {cases} in {runs}{short}"


def points_table(timeline: Timeline, changes: pd.DataFrame) -> Table:
    """Case by case, the latest first."""
    return Table(_OF_POINTS, list(records(changes[::-1])), f"Change points: {timeline.key}")


def history_view(series: Sequence[History], threshold: float) -> Iterator[Block]:
    for timeline, changes in series:
        yield Heading(_headline(timeline, changes, threshold))
        if sum(str(other.key) == str(timeline.key) for other, _ in series) > 1:
            yield Note(
                f"These runs were timed by {timeline.key.method}, version {timeline.key.method_version}."
            )
        places = {run.id: place for place, run in enumerate(timeline.runs)}
        for part in split(records(changes), lambda row: row["kind"] == "step" and row["run_id"]):
            first, last = part[0]["time"][:10], part[-1]["time"][:10]
            if part[0]["kind"] == "step":
                title, remarks = f"{first}, run {part[0]['run_id']}", [what_differs(part)]
            else:
                days = first if first == last else f"{first} to {last}"
                title, remarks = f"Slow drifts, past the threshold {days}", []
                part = [rows[-1] for rows in split(part, lambda row: (row["case_id"], row["metric"]))]
            yield Statement(
                title, remarks, changes_table(part, timeline, places[part[-1]["run_id"]], "before", "after")
            )
