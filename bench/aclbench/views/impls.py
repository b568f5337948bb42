"""A run's implementations side by side, a row for each case."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

from aclbench.analysis.impls import Alternatives, host_us
from aclbench.render.blocks import Column, Table, Written
from aclbench.store.grouped import grouped
from aclbench.units import format_bytes, significant
from aclbench.views.columns import number

_CASE = Column("case", lambda case: case.id)
_WIDEST = 69  # characters, of a terminal's 80; a long id stands above its figures
_Cell = Callable[[str, Alternatives], str | None]


def _time(impl: str, case: Alternatives) -> str | None:
    if (row := case.rows.get(impl)) is None:
        return None
    if row["status"] != "ok" or row["device_us"] is None:
        return str(row["status"])
    return Written(("*" if row["flags"] else "") + significant(row["device_us"]), row["device_us"])


def _ratio(impl: str, case: Alternatives) -> str | None:
    """The interval is rounded outwards, so that it never looks narrower than it is."""
    if (ratio := case.ratio(impl)) is None:
        return None
    if ratio.unchecked:
        return "unchecked"
    digits = len(significant(ratio.value, 3 if ratio.value >= 1 else 2).partition(".")[2])
    text, scale = f"{ratio.value:.{digits}f}", 10**digits
    if not ratio.interval:
        return Written(text, ratio.value)
    low, high = math.floor(ratio.interval[0] * scale) / scale, math.ceil(ratio.interval[1] * scale) / scale
    return Written(f"{text} ({low:.{digits}f}-{high:.{digits}f})", ratio.value)


def _host(impl: str, case: Alternatives) -> float | None:
    return host_us(case.rows[impl]) if impl in case.rows else None


def _added(impl: str, case: Alternatives) -> str | None:
    base, new = _host(case.impls[0], case), _host(impl, case)
    return None if base is None or new is None else Written(f"{new - base:+,.1f}", new - base)


def _peak(impl: str, case: Alternatives) -> str | None:
    size = (case.timed(impl) or {}).get("peak_bytes")
    return None if size is None else Written(format_bytes(size), size)


def _table(cases: Sequence[Alternatives], cells: Mapping[str, _Cell], title: str, note: str) -> Table:
    """A column for each implementation and figure, or where that is too wide, a line for each."""
    base, *_ = impls = cases[0].impls

    def cell(heading: str, impl: str, case: Alternatives) -> str | None:
        return None if impl == base and heading.endswith(f" {base}") else cells[heading](impl, case)

    columns = [number(f"{i}\n{heading}", partial(cell, heading, i), str) for i in impls for heading in cells]
    wide = Table([_CASE, *columns], cases, title, note)
    shown, rows = wide.filled
    texts = zip(([*column.heading.split("\n")] for column in shown), zip(*rows, strict=True), strict=True)
    if sum(2 + max(map(len, (*headings, *own))) for headings, own in list(texts)[1:]) <= _WIDEST:
        return wide
    lines = [(impl, case) for case in cases for impl in impls if impl in case.rows]
    columns = [
        Column("case", lambda line: line[1].id),
        Column("implementation", 0),
        *(number(h.replace(" ", "\n", 1), lambda line, h=h: cell(h, *line), str) for h in cells),  # type: ignore[misc]
    ]
    return Table(columns, lines, title, note)


def _device_table(cases: Sequence[Alternatives]) -> Table:
    base, *others = cases[0].impls
    note = "A ratio below 1 is faster than the base."
    if any((ratio := case.ratio(impl)) and ratio.interval for case in cases for impl in others):
        note += " Its 95% interval is in brackets."
    if any(row["flags"] and row["status"] == "ok" for case in cases for row in case.rows.values()):
        note += " A time with * has a caution."
    if any(_peak(impl, case) for case in cases for impl in case.impls):
        note += " The peak is the most memory that a call holds beside its inputs."
    cells = {"us": _time, "peak": _peak, f"over {base}": _ratio}
    return _table(cases, cells, f"Device time a call, with {base} as the base", note)


def _host_table(cases: Sequence[Alternatives]) -> Table:
    base, *_ = impls = cases[0].impls
    timed = [case for case in cases if any(_host(impl, case) is not None for impl in impls)]
    queried = any(row["query_us"] for case in timed for row in case.rows.values())
    cells: dict[str, _Cell] = {
        "us": lambda *of: None if (us := _host(*of)) is None else Written(significant(us), us),
        f"less {base}": _added,
    }
    note = "That of aclnn is query plus launch." if queried else ""
    return _table(timed, cells, "Host time a call", note) if timed else Table([], [])


def impl_tables(cases: Sequence[Alternatives]) -> Iterator[Table]:
    """Operators that have the same implementations share their tables."""
    for own in grouped((case.rebased for case in cases), lambda case: case.impls).values():
        yield from (_device_table(own), _host_table(own))
