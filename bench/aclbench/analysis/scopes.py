"""The narrowest description of some cases among all that were planned, by their values and sizes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from aclbench.store.grouped import grouped
from aclbench.store.schema import Row

NEARLY_ALL = 0.8  # noise leaves a few cases out of any pattern
_MOST_PARTS = 3
_AXES = ("dtype", "inplace", "layout", "attrs", "cache", "mode", "impl", "pattern")


@dataclass(frozen=True, eq=False)
class Planned:
    """Placed rows of all of a run's cases, whatever became of them and whatever the filters keep."""

    rows: Sequence[Row]
    whole: bool = True  # a shard or an incomplete run has further cases, of unknown sizes

    @cached_property
    def axes(self) -> list[str]:
        """Those on which the cases differ."""
        return [axis for axis in _AXES if len(set(map(itemgetter(axis), self.rows))) > 1]

    @cached_property
    def by_op(self) -> dict[str, Planned]:
        return {op: Planned(rows, self.whole) for op, rows in grouped(self.rows, op_of).items()}


class Span(NamedTuple):
    """Of a named size, or with no name of the elements. An end is None if no planned case lies beyond it."""

    name: str
    low: int | None
    high: int | None

    def holds(self, row: Row) -> bool:
        size = row["extent"].get(self.name)
        return size is not None and (self.low or 0) <= size and (self.high is None or size <= self.high)


class Scope(NamedTuple):
    """`cases` are some of the `among` planned cases of their operators that have these values and sizes."""

    cases: Sequence[Row]
    among: int | None  # None where the plan is not whole
    held: tuple[tuple[str, tuple[object, ...]], ...]
    spans: tuple[Span, ...]

    @property
    def ops(self) -> list[str]:
        return list(dict.fromkeys(map(op_of, self.cases)))

    @property
    def is_exact(self) -> bool:
        return self.among == len(self.cases)


def op_of(row: Row) -> str:
    return str(row["curve"].op)


def _size_names(cases: Sequence[Row]) -> list[str]:
    return [name for name in cases[0]["extent"] if all(name in row["extent"] for row in cases)]


def _span(name: str, cases: Sequence[Row], among: Sequence[Row], whole: bool) -> Span:
    own, every = ([row["extent"].get(name) for row in rows] for rows in (cases, among))
    low, high = min(own), max(own)
    if low == high or None in every or not whole:
        return Span(name, low, high)
    return Span(name, None if low == min(every) else low, None if high == max(every) else high)


def narrowest(cases: Sequence[Row], planned: Planned) -> Scope:
    """It names only what leaves out a planned case, and of sizes first the one that leaves out most."""
    among, held, spans = planned.rows, [], list[Span]()
    for axis in planned.axes:
        values = tuple(dict.fromkeys(row[axis] for row in cases))
        if len(inside := [row for row in among if row[axis] in values]) < len(among):
            held.append((axis, values))
            among = inside
    names = _size_names(cases)
    while names:
        options = (_span(name, cases, among, planned.whole) for name in names)
        span, inside = min(
            ((one, list(filter(one.holds, among))) for one in options), key=lambda p: len(p[1])
        )
        if len(inside) == len(among) and (planned.whole or spans):
            break
        spans.append(span)
        names.remove(span.name)
        among = inside
    return Scope(cases, len(among) if planned.whole else None, tuple(held), tuple(spans))


def _stretches(name: str, cases: Sequence[Row], among: Sequence[Row]) -> tuple[list[list[Row]], list[Row]]:
    """Each run of sizes at which half of the planned cases or more are among `cases`, and the other cases."""
    own, every = grouped(cases, lambda r: r["extent"][name]), Counter(r["extent"].get(name) for r in among)
    sizes = sorted(size for size in every if size is not None)
    runs = groupby(sizes, lambda size: 2 * len(own.get(size, ())) >= every[size])
    found = [(dense, [row for size in run for row in own.get(size, ())]) for dense, run in runs]
    return [rows for dense, rows in found if dense], [
        row for dense, rows in found if not dense for row in rows
    ]


def _splits(whole: Scope, planned: Planned) -> Iterator[tuple[list[list[Row]], list[Row]]]:
    """Ways to part the cases, each with the strays that it leaves."""
    cases = whole.cases
    among = [row for row in planned.rows if all(row[axis] in values for axis, values in whole.held)]
    for name in _size_names(cases):
        yield _stretches(name, cases, among)
    for axis in planned.axes:
        yield list(grouped(cases, itemgetter(axis)).values()), []


def scopes_of(cases: Sequence[Row], planned: Planned) -> list[Scope]:
    """Of one operator's cases: one scope, or a few if those leave far fewer other cases inside."""

    def others(scopes: Sequence[Scope]) -> int:
        return sum((one.among or len(one.cases)) - len(one.cases) for one in scopes)

    best = [whole := narrowest(cases, planned)]
    cost = others(best)
    for parts, strays in _splits(whole, planned) if cost > (1 - NEARLY_ALL) * len(cases) else ():
        if (
            len(parts) + bool(strays) > 1
            and len(parts) <= _MOST_PARTS
            and len(strays) <= (1 - NEARLY_ALL) * len(cases)
        ):
            scopes = [narrowest(part, planned) for part in parts]
            if 2 * (own := others(scopes) + len(strays) + len(parts) - 1) < cost:
                best, cost = [*scopes, *([narrowest(strays, planned)] if strays else [])], 2 * own
    return best


def words_of(scope: Scope) -> tuple[object, ...]:
    """Scopes of several operators that have the same may be told as one."""
    return scope.held, scope.spans, scope.is_exact


def joined(scopes: Sequence[Scope]) -> Scope:
    among = sum(one.among or 0 for one in scopes) or None
    return scopes[0]._replace(cases=[row for one in scopes for row in one.cases], among=among)
