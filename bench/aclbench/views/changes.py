"""Cases that moved together, as `check` and `history` tell them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from aclbench.analysis.scopes import Planned, Scope
from aclbench.gate.groups import constant_of, groups_of
from aclbench.gate.timeline import WORKSPACE, Timeline
from aclbench.gate.wording import METRIC_NAMES, amount, constant_text, percent_range
from aclbench.render.blocks import Column, Table
from aclbench.store.grouped import split
from aclbench.store.schema import Row
from aclbench.units import and_more, plural
from aclbench.views.columns import count, number
from aclbench.views.scopes import scope_text

_MOST_LINES, _LONGEST_NOTE, _MOST_DIFFERENCES = 15, 200, 8  # to fit a pull request's comment
_COLUMNS = [
    *(Column("what", 0), Column("metric", 1, whole=True)),
    *(number("change", 2, str), count("cases", 3), Column("note", 4)),
]


def _short(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= _LONGEST_NOTE else f"{text[: _LONGEST_NOTE - 3]}..."


def _line(group: Scope, planned: Planned, old: str, new: str) -> tuple[object, ...]:
    rows, first = group.cases, group.cases[0]
    name = scope_text(group, "Every operator" * (len(group.ops) == len(planned.by_op) > 1))
    notes = Counter(row.get("note") for row in rows)
    note, times = notes.most_common(1)[0]
    note = _short(note or "") + (f" ({times:,} of them)" if note and times < len(rows) else "")
    if first[old] is None or first[new] is None:
        return name, None, None, len(rows), note
    changes = [row["change"] for row in rows if row["change"] is not None]
    metric = first["metric"]
    if len({(row[old], row[new]) for row in rows}) == 1 and not note:
        note = f"{amount(first[old], metric)} -> {amount(first[new], metric)}"
    if constant := constant_of(rows):
        note = ", ".join(filter(None, (constant_text(constant), note)))
    if all(row.get("confirmed") for row in rows):
        note = ", ".join(filter(None, (note, "repeated")))
    return name, METRIC_NAMES[metric], percent_range(changes), len(rows), note


def changes_table(rows: Sequence[Row], timeline: Timeline, run: int, old: str, new: str) -> Table:
    """`old` and `new` name the figures in a row. The words are chosen among the cases of the `run`."""

    def course(row: Row) -> tuple[object, ...]:
        if row[old] is None or row[new] is None:
            return row["metric"], (row.get("note") or "").partition(":")[0]
        return row["metric"], (row["change"] or 1) > 0, row.get("slow_card")

    def with_place(row: Row) -> Row:
        timed = row[old] and row[new] and row["metric"] != WORKSPACE
        return row | timeline.places[row["case_id"]] | {"times": (row[old], row[new]) if timed else None}

    planned = timeline.planned(run, {row["case_id"] for row in rows})
    groups = [group for part in split(map(with_place, rows), course) for group in groups_of(part, planned)]
    order = list(METRIC_NAMES)
    groups.sort(
        key=lambda g: (order.index(g.cases[0]["metric"]), -len(g.cases), -abs(g.cases[0]["change"] or 0))
    )
    lines = [_line(group, planned, old, new) for group in groups[:_MOST_LINES]]
    if rest := groups[_MOST_LINES:]:
        cases = len({row["case_id"] for group in rest for row in group.cases})
        lines.append((f"... and {plural(len(rest), 'more group')}", None, None, cases, None))
    return Table(_COLUMNS, lines)


def what_differs(rows: Sequence[Row]) -> str:
    parts = dict.fromkeys(part for row in rows for part in (row["differences"] or "").split("; ") if part)
    if not parts:
        return "Nothing in the manifest differs from the run before."
    return f"Differs from the run before: {and_more(list(map(_short, parts)), _MOST_DIFFERENCES, '; ')}."
