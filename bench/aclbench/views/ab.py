"""`ab`: the verdicts on B against A."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from os.path import basename, dirname

import pandas as pd

from aclbench.analysis.ratios import CHANGES, MOVED, constant_us
from aclbench.analysis.statuses import Coverage
from aclbench.analysis.step import steps_of
from aclbench.analysis.stepplans import plans_of
from aclbench.gate.wording import METRIC_NAMES, constant_text, percent_range
from aclbench.render.blocks import Block, Column, Conclusion, Heading, Note
from aclbench.store.differences import Difference, obstacles
from aclbench.store.grouped import grouped
from aclbench.store.manifest import Manifest
from aclbench.store.schema import records
from aclbench.units import and_more, plural, threshold_text
from aclbench.views.columns import CASE, VERDICT, first_rows, number
from aclbench.views.step import Told, on_device, step_blocks

_MOST_ROWS, _MOST_DIFFERENCES = 60, 6
_ORDER = ("broken", "regressed", "missing", "improved", "new", "unsure")
_COLUMNS = [
    CASE,
    Column("time", lambda row: row["metric"].removesuffix("_us")),
    number("A us", "base"),
    number("B us", "new"),
    number("change", "ratio", lambda ratio: f"{ratio - 1:+.1%}"),
    VERDICT,
]


def ab_steps(rows: pd.DataFrame, run: Manifest) -> list[Block]:
    timed = records(rows[rows["metric"] == "device_us"])
    cases = [row | {"why": (row["reason"] or "no time").partition(":")[0]} for row in timed]
    steps = steps_of(plans_of(run, cases), cases, run)
    return list(step_blocks(Told(steps, on_device(run), ("A", "B"), headings=("A", "B"))))


def _moved_folder(difference: Difference) -> Difference:
    """An install's libraries all move with their folder, which is one change."""
    name, old, new = difference
    if name == "library" and old and new and basename(str(old)) == basename(str(new)):
        return Difference("libraries' folder", dirname(str(old)), dirname(str(new)))
    return difference


def _what_differs(a: Manifest, b: Manifest) -> str:
    changes = list(dict.fromkeys(str(_moved_folder(difference)) for difference in obstacles(a, b)))
    if not changes:
        return "They have the same versions and libraries."
    return f"From A to B: {and_more(changes, _MOST_DIFFERENCES, '; ')}."


def _ranges(rows: pd.DataFrame) -> Iterator[Note]:
    """For each metric, how far the cases of each verdict moved."""
    for metric, own in grouped(records(rows.dropna(subset="ratio")), lambda row: row["metric"]).items():
        parts = []
        for verdict in CHANGES:
            if alike := [row for row in own if row["verdict"] == verdict]:
                moved = percent_range([row["ratio"] - 1 for row in alike])
                # The ratio is of paired rounds, and so steadier than that of the two times.
                times = [(row["base"], row["base"] * row["ratio"]) for row in alike]
                if verdict in MOVED and (constant := constant_us(times)):
                    moved += f", {constant_text(constant)}"
                parts.append(f"{len(alike):,} {verdict} ({moved})")
        yield Note(f"{METRIC_NAMES[metric].capitalize()} time: {', '.join(parts)}.")


def ab_view(rows: pd.DataFrame, runs: Sequence[Manifest], conclusion: str) -> Iterator[Block]:
    a, b = runs
    yield Heading(f"A against B on {a.soc} ({(a.backend or '').upper()})")
    yield Note(f"A is run {a.run_id}, and B is run {b.run_id}.")
    yield Note(_what_differs(a, b))
    notable = [row for verdict in _ORDER for row in records(rows[rows["verdict"] == verdict])]
    yield first_rows(_COLUMNS, notable, _MOST_ROWS, "--format csv has them all")
    for row in [row for row in notable if row["verdict"] in ("broken", "missing", "new")][:10]:
        yield Note(f"{row['verdict']}: {row['case_id']}: {row['reason']}")
    yield from _ranges(rows)
    yield from ab_steps(rows, a)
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
