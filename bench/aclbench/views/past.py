"""`report` on a run that has earlier ones: what `check` says, what was accepted, and what changed before."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from aclbench.errors import FINDING, FINE
from aclbench.gate.outcome import Checked
from aclbench.gate.timeline import DEVICE, WORKSPACE, Timeline
from aclbench.gate.wording import METRIC_NAMES, amount, percent
from aclbench.render.blocks import Block, Column, Conclusion, Note, Statement, Table, Tone
from aclbench.store.accepted import Acceptance
from aclbench.store.schema import Row, records
from aclbench.units import and_more, listed_with_and, plural
from aclbench.views.changes import changes_table, what_differs
from aclbench.views.check import check_view, conclusion
from aclbench.views.columns import CASE, VERDICT, number

_MOST_ACCEPTANCES, _MOST_NAMED = 3, 4
_TONES: dict[int, Tone] = {FINE: "plain", FINDING: "failure"}
_OF_ACCEPTED = [
    *(Column("since", "day"), CASE, Column("was", "was")),
    Column("figure", lambda row: None if row["level"] is None else METRIC_NAMES.get(row["metric"])),
    number(
        "new normal", lambda row: None if row["level"] is None else amount(row["level"], row["metric"]), str
    ),
    Column("reason", "reason"),
]


def _change(row: Row) -> float | None:
    return row["value"] / row["baseline"] - 1 if row["value"] and row["baseline"] else None


_JUDGED = ["case_id", "baseline", "value", "verdict", "note"]
_OF_CASES = [
    *(CASE, number("baseline\nus", "baseline"), number("this run\nus", "value")),
    *(number("change", _change, percent), VERDICT, Column("note", "note")),
]


@dataclass(frozen=True)
class Past:
    """A run's series up to it. `timeline` and its `changes` have only the cases that the filters keep."""

    checked: Checked
    timeline: Timeline
    changes: pd.DataFrame
    acceptances: Sequence[Acceptance]

    @cached_property
    def check(self) -> list[Block]:
        """Empty until the series is long enough to judge a time, unless a case broke or went missing."""
        lapsed = self.checked.rows["verdict"].isin(["broken", "missing"]).any()
        return list(check_view(self.checked)) if self.checked.coverage.compared or lapsed else []

    @cached_property
    def failing(self) -> list[Row]:
        return list(records(self.checked.rows[self.checked.rows["fails"]]))

    @cached_property
    def cases(self) -> list[Row]:
        """Every case of the series, with those that fail first. One that is long gone has no verdict."""
        rows = self.checked.rows
        judged = rows[rows["metric"] == DEVICE].sort_values("fails", ascending=False, kind="stable")
        found = {row["case_id"]: row for row in records(judged[_JUDGED])}
        gone = dict.fromkeys(_JUDGED) | {"note": "not in this run"}
        ids = dict.fromkeys(self.timeline.cases["case_id"])
        return [gone | self.timeline.places[i] | found.get(i, {}) for i in found | ids if i in ids]

    @cached_property
    def accepted(self) -> list[list[Row]]:
        """The chosen cases of each acceptance that has some, the latest first."""
        cases = {row["case_id"]: row for row in records(self.timeline.cases)}
        each = (
            [
                cases[found.case_id]
                | {"day": f"{one.run_time:%Y-%m-%d}", "reason": one.reason}
                | {"was": found.verdict, "metric": found.metric, "level": found.level}
                for found in one.findings
                if found.case_id in cases
            ]
            for one in reversed(self.acceptances)
        )
        return [rows for rows in each if rows]


def verdict(past: Past) -> Iterator[Statement]:
    if past.check:
        text = f"Check of {past.timeline.key} against its earlier runs. {conclusion(past.checked)}."
        about = [block.text for block in past.check if isinstance(block, Note)]
        yield Statement(text, about, tone=_TONES.get(past.checked.exit_code, "warning"))


def _acceptance(rows: Sequence[Row]) -> str:
    counts = Counter(was for _, was in dict.fromkeys((row["case_id"], row["was"]) for row in rows))
    what = listed_with_and([f"{plural(count, 'case')} {was}" for was, count in counts.items()])
    ops = and_more(list(dict.fromkeys(row["op"] or "unknown" for row in rows)), _MOST_NAMED)
    return f'The run of {rows[0]["day"]}, with {what} ({ops}): "{rows[0]["reason"]}"'


def _acceptances(past: Past) -> Iterator[Statement]:
    if past.accepted:
        cases = plural(len({row["case_id"] for rows in past.accepted for row in rows}), "case")
        details = list(map(_acceptance, past.accepted[:_MOST_ACCEPTANCES]))
        if earlier := past.accepted[_MOST_ACCEPTANCES:]:
            details.append(f"The table of acceptances has {len(earlier):,} more.")
        yield Statement(f"Accepted as normal on {past.timeline.key}: {cases}.", details)


def _earlier_changes(past: Past) -> Iterator[Statement]:
    """Slowdowns apart from speed-ups, each with its latest, and without what the check has told."""
    moved = past.checked.rows[past.checked.rows["verdict"].isin(["regressed", "improved"])]
    told = set(zip(moved["case_id"], moved["metric"], moved["since"], strict=True))
    ways: dict[bool, list[Row]] = {}
    for row in records(past.changes[::-1]):
        if row["metric"] != WORKSPACE and (row["case_id"], row["metric"], row["run_id"]) not in told:
            ways.setdefault(row["after"] > row["before"], []).append(row)
    for slower, rows in ways.items():
        latest = [row for row in rows if row["run_id"] == rows[0]["run_id"]]
        cases, day = plural(len({row["case_id"] for row in rows}), "case"), rows[0]["time"][:10]
        when = f"on {day}" if len(latest) == len(rows) else f"at different times, and these last, on {day}"
        run = [run.id for run in past.timeline.runs].index(rows[0]["run_id"])
        yield Statement(
            f"Earlier on {past.timeline.key}, {cases} became {'slower' if slower else 'faster'} {when}.",
            [what_differs(latest)],
            changes_table(latest, past.timeline, run, "before", "after"),
            "warning" if slower else "plain",
        )


def past_findings(past: Past) -> list[Block]:
    """What bears the verdict out. The check's notes are in `verdict`, and its tables in `past_tables`."""
    found = [block for block in past.check if not isinstance(block, Conclusion | Note | Table)]
    return [*found, *_acceptances(past), *_earlier_changes(past)]


def cases_table(past: Past) -> Table:
    return Table(_OF_CASES, past.cases, f"Device time against the baseline: {past.timeline.key}")


def past_tables(past: Past) -> Iterator[Table]:
    yield from (block for block in past.check if isinstance(block, Table))
    rows = [row for own in past.accepted for row in own]
    yield Table(_OF_ACCEPTED, rows, f"Acceptances: {past.timeline.key}")
