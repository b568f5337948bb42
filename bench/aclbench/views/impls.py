"""A run's implementations side by side, a row for each case."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import partial

from aclbench.analysis.impls import Alternatives, host_us
from aclbench.render.blocks import Column, Table
from aclbench.store.grouped import grouped
from aclbench.units import significant
from aclbench.views.columns import number

_CASE = Column("case", lambda case: case.id)


def _time(impl: str, case: Alternatives) -> str | None:
    if (row := case.rows.get(impl)) is None:
        return None
    if row["status"] != "ok" or row["device_us"] is None:
        return str(row["status"])
    return ("*" if row["flags"] else "") + significant(row["device_us"])


def _ratio(impl: str, case: Alternatives) -> str | None:
    """The interval is rounded outwards, so that it never looks narrower than it is."""
    if (ratio := case.ratio(impl)) is None:
        return None
    if ratio.unchecked:
        return "unchecked"
    digits = len(significant(ratio.value, 3 if ratio.value >= 1 else 2).partition(".")[2])
    text, scale = f"{ratio.value:.{digits}f}", 10**digits
    if not ratio.interval:
        return text
    low, high = math.floor(ratio.interval[0] * scale) / scale, math.ceil(ratio.interval[1] * scale) / scale
    return f"{text} ({low:.{digits}f}-{high:.{digits}f})"


def _host(impl: str, case: Alternatives) -> float | None:
    return host_us(case.rows[impl]) if impl in case.rows else None


def _added(impl: str, case: Alternatives) -> str | None:
    base, new = _host(case.impls[0], case), _host(impl, case)
    return None if base is None or new is None else f"{new - base:+,.1f}"


def _device_table(cases: Sequence[Alternatives]) -> Table:
    base, *others = impls = cases[0].impls
    columns = [
        _CASE,
        *(number(f"{impl}\nus", partial(_time, impl), str) for impl in impls),
        *(number(f"{impl}\nover {base}", partial(_ratio, impl), str) for impl in others),
    ]
    note = "A ratio below 1 is faster than the base."
    if any((ratio := case.ratio(impl)) and ratio.interval for case in cases for impl in others):
        note += " Its 95% interval is in brackets."
    if any(row["flags"] and row["status"] == "ok" for case in cases for row in case.rows.values()):
        note += " A time with * has a caution."
    return Table(columns, cases, f"Device time a call, with {base} as the base", note)


def _host_table(cases: Sequence[Alternatives]) -> Table:
    base, *others = impls = cases[0].impls
    columns = [
        _CASE,
        *(number(f"{impl}\nus", partial(_host, impl)) for impl in impls),
        *(number(f"{impl}\nless {base}", partial(_added, impl), str) for impl in others),
    ]
    timed = [case for case in cases if any(_host(impl, case) is not None for impl in impls)]
    queried = any(row["query_us"] for case in timed for row in case.rows.values())
    return Table(columns, timed, "Host time a call", "That of aclnn is query plus launch." if queried else "")


def impl_tables(cases: Sequence[Alternatives]) -> Iterator[Table]:
    """Operators that have the same implementations share their tables."""
    for own in grouped((case.rebased for case in cases), lambda case: case.impls).values():
        yield from (_device_table(own), _host_table(own))
