"""`ab`: the verdicts on B against A."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

import pandas as pd

from aclbench.analysis.compare import geomean
from aclbench.analysis.statuses import Coverage
from aclbench.analysis.step import compared_steps
from aclbench.render.blocks import Block, Column, Conclusion, Heading, Note, Statement
from aclbench.store.differences import obstacles
from aclbench.store.manifest import Manifest
from aclbench.store.schema import records
from aclbench.units import plural, tally, threshold_text
from aclbench.views.columns import CASE, VERDICT, first_rows, number
from aclbench.views.step import on_device, step_change

_MOST_ROWS = 60
_ORDER = ("broken", "regressed", "missing", "improved", "new", "unsure")
_COLUMNS = [
    CASE,
    Column("time", lambda row: row["metric"].removesuffix("_us")),
    number("A us", "base"),
    number("B us", "new"),
    number("change", "ratio", lambda ratio: f"{ratio - 1:+.1%}"),
    VERDICT,
]


def ab_step(rows: pd.DataFrame, run: Manifest) -> list[Statement]:
    steps = compared_steps(rows[rows["metric"] == "device_us"], run)
    return step_change(steps, on_device(run), names=("A", "B"), headings=("A", "B"))


def ab_view(rows: pd.DataFrame, runs: Sequence[Manifest], conclusion: str) -> Iterator[Block]:
    a, b = runs
    yield Heading(f"A against B on {a.soc} ({(a.backend or '').upper()})")
    yield Note(f"A is run {a.run_id}, and B is run {b.run_id}.")
    unlike = "; ".join(difference.sentence for difference in obstacles(a, b)[:6])
    yield Note(f"From A to B: {unlike}." if unlike else "They have the same versions and libraries.")
    notable = [row for verdict in _ORDER for row in records(rows[rows["verdict"] == verdict])]
    yield first_rows(_COLUMNS, notable, _MOST_ROWS, "--format csv has them all")
    for row in [row for row in notable if row["verdict"] in ("broken", "missing", "new")][:10]:
        yield Note(f"{row['verdict']}: {row['case_id']}: {row['reason']}")
    for metric, part in rows.dropna(subset="ratio").groupby("metric", sort=False):
        change = geomean(part["ratio"]) - 1
        yield Note(f"{metric}: B is {change:+.1%} on average; {tally(Counter(part['verdict']))}")
    yield from ab_step(rows, a)
    yield Conclusion(f"{conclusion}.")


def ab_conclusion(rows: pd.DataFrame, threshold: float, coverage: Coverage) -> str:
    limit = threshold_text(threshold)
    if failing := rows["case_id"][rows["fails"]].nunique():
        return f"B is worse: {plural(failing, 'case')} slowed by more than {limit}, broke or lost support"
    if coverage.shortfall:
        return f"No verdict: {coverage}; {coverage.shortfall}"
    told = f"B passes: no gated time is repeatably more than {limit} slower, with {coverage}"
    if both := list(rows["case_id"][rows["verdict"] == "broken"]):
        told += f". Failing on both sides: {', '.join(both[:3])}{', ...' if both[3:] else ''}"
    return told
