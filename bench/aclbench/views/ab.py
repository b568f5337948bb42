"""The verdicts of `ab`, for people."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import pandas as pd

from aclbench.analysis.compare import geomean
from aclbench.analysis.statuses import Coverage
from aclbench.render.terminal import print_table, say
from aclbench.store.differences import obstacles
from aclbench.store.manifest import Manifest
from aclbench.store.schema import records
from aclbench.units import plural, significant

_MOST_ROWS = 60
_ORDER = ("broken", "regressed", "missing", "improved", "new", "unsure")


def _change(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio - 1:+.1%}"


def print_pairing(rows: pd.DataFrame, runs: Sequence[Manifest], threshold: float, coverage: Coverage) -> None:
    a, b = runs
    say(f"A against B on {a.soc} ({(a.backend or '').upper()})", "bold")
    say(f"A is run {a.run_id}, and B is run {b.run_id}.")
    unlike = [difference.sentence for difference in obstacles(a, b)[:6]]
    say(f"From A to B: {'; '.join(unlike)}." if unlike else "They have the same versions and libraries.")
    notable = sorted(
        (r for r in records(rows) if r["verdict"] in _ORDER), key=lambda r: _ORDER.index(r["verdict"])
    )
    if notable:
        say()
        print_table(
            ["case", "time", "A us", "B us", "change", "verdict"],
            (
                [
                    row["case_id"],
                    row["metric"].removesuffix("_us"),
                    *("" if row[side] is None else significant(row[side]) for side in ("base", "new")),
                    _change(row["ratio"]),
                    row["verdict"],
                ]
                for row in notable[:_MOST_ROWS]
            ),
            right=[2, 3, 4],
        )
    if len(notable) > _MOST_ROWS:
        say(f"... and {len(notable) - _MOST_ROWS:,} more; --format csv has them all")
    for row in [row for row in notable if row["verdict"] in ("broken", "missing", "new")][:10]:
        say(f"{row['verdict']}: {row['case_id']}: {row['reason']}")
    say()
    for metric, part in rows.dropna(subset="ratio").groupby("metric", sort=False):
        counts = ", ".join(
            f"{count:,} {verdict}" for verdict, count in Counter(part["verdict"]).most_common()
        )
        say(f"{metric}: B is {_change(geomean(part['ratio']))} on average; {counts}")
    say(pairing_conclusion(rows, threshold, coverage) + ".", "bold")


def pairing_conclusion(rows: pd.DataFrame, threshold: float, coverage: Coverage) -> str:
    limit = f"{100 * threshold:g}%"
    if failing := rows["case_id"][rows["fails"]].nunique():
        return f"B is worse: {plural(failing, 'case')} slowed by more than {limit}, broke or lost support"
    if coverage.shortfall:
        return f"No verdict: {coverage}; {coverage.shortfall}"
    told = f"B passes: no gated time is repeatably more than {limit} slower, with {coverage}"
    if both := list(rows["case_id"][rows["verdict"] == "broken"]):
        told += f". Failing on both sides: {', '.join(both[:3])}{', ...' if both[3:] else ''}"
    return told
