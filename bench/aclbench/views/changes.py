"""Cases that moved together, as `check` and `history` tell them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

from aclbench.gate.groups import Group, Row, constant_of, name_groups, split
from aclbench.gate.timeline import WORKSPACE
from aclbench.gate.wording import METRIC_NAMES, amount, constant_text, percent_range
from aclbench.render.blocks import Column, Table
from aclbench.units import and_more, plural
from aclbench.views.columns import count, number

_MOST_LINES, _LONGEST_NOTE, _MOST_DIFFERENCES = 15, 200, 8  # to fit a pull request's comment
_COLUMNS = [
    *(Column("what", 0), Column("metric", 1, whole=True)),
    *(number("change", 2, str), count("cases", 3), Column("note", 4)),
]


def _short(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= _LONGEST_NOTE else f"{text[: _LONGEST_NOTE - 3]}..."


def _line(group: Group, old: str, new: str) -> tuple[object, ...]:
    rows, first = group.rows, group.rows[0]
    notes = Counter(row.get("note") for row in rows)
    note, times = notes.most_common(1)[0]
    note = _short(note or "") + (f" ({times:,} of them)" if note and times < len(rows) else "")
    if first[old] is None or first[new] is None:
        return group.name, None, None, len(rows), note
    changes = [row["change"] for row in rows if row["change"] is not None]
    metric = first["metric"]
    if len({(row[old], row[new]) for row in rows}) == 1 and not note:
        note = f"{amount(first[old], metric)} -> {amount(first[new], metric)}"
    if constant := constant_of(rows):
        note = ", ".join(filter(None, (constant_text(constant), note)))
    if all(row.get("confirmed") for row in rows):
        note = ", ".join(filter(None, (note, "repeated")))
    return group.name, METRIC_NAMES[metric], percent_range(changes), len(rows), note


def changes_table(rows: Sequence[Row], peers: Mapping[str, Sequence[Row]], old: str, new: str) -> Table:
    """`old` and `new` name the figures in a row; `peers` has, by metric, every case that could have moved."""

    def course(row: Row) -> tuple[object, ...]:
        if row[old] is None or row[new] is None:
            return row["metric"], (row.get("note") or "").partition(":")[0]
        return row["metric"], (row["change"] or 1) > 0, row.get("slow_card")

    rows = [
        {**row, "times": (row[old], row[new])}
        if row[old] and row[new] and row["metric"] != WORKSPACE
        else row
        for row in rows
    ]
    groups = [group for part in split(rows, course) for group in name_groups(part, peers[part[0]["metric"]])]
    order = list(METRIC_NAMES)
    groups.sort(
        key=lambda g: (order.index(g.rows[0]["metric"]), -len(g.rows), -abs(g.rows[0]["change"] or 0))
    )
    lines = [_line(group, old, new) for group in groups[:_MOST_LINES]]
    if rest := groups[_MOST_LINES:]:
        cases = len({row["case_id"] for group in rest for row in group.rows})
        lines.append((f"... and {plural(len(rest), 'more group')}", None, None, cases, None))
    return Table(_COLUMNS, lines)


def what_differs(rows: Sequence[Row]) -> str:
    parts = dict.fromkeys(part for row in rows for part in (row["differences"] or "").split("; ") if part)
    if not parts:
        return "Nothing in the manifest differs from the run before."
    return f"Differs from the run before: {and_more(list(map(_short, parts)), _MOST_DIFFERENCES, '; ')}."
