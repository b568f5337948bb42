"""Cases that began to move together and moved alike, in the fewest groups."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from statistics import median

from aclbench.analysis.ratios import constant_us
from aclbench.analysis.scopes import Planned, Scope, narrowest, op_of, scopes_of
from aclbench.store.grouped import grouped
from aclbench.store.schema import Row

_EVERYTHING = 0.7
_APART = 1.25  # a case whose ratio is this far from its group's has a story of its own
# A case shares a constant if it is within this share of the constant plus this share of its own time.
_OF_CONSTANT, _OF_TIME = 0.3, 0.04
_MOST_LISTED = 3


def constant_of(rows: Sequence[Row]) -> float | None:
    """The microseconds by which they all moved, if they did. A row's `times` are those before and after."""
    times = [row["times"] for row in rows if row.get("times")]
    return constant_us(times) if len(times) == len(rows) else None


def _by_a_constant(rows: Sequence[Row]) -> list[Row]:
    """Those that moved by the same microseconds, if most did."""
    if not all(row.get("times") for row in rows):
        return []
    deltas = [row["times"][1] - row["times"][0] for row in rows]
    usual = median(deltas)
    same = [
        row
        for row, delta in zip(rows, deltas, strict=True)
        if abs(delta - usual) <= _OF_CONSTANT * abs(usual) + _OF_TIME * row["times"][0]
    ]
    return same if len(same) >= _EVERYTHING * len(rows) and constant_of(same) else []


def _by_a_ratio(rows: Sequence[Row]) -> list[Row]:
    """Those that moved about as far as most."""
    moves = [math.log1p(max(row["change"] or 0, -0.999)) for row in rows]
    usual = median(moves)
    return [row for row, move in zip(rows, moves, strict=True) if abs(move - usual) < math.log(_APART)]


def _across_operators(rows: Sequence[Row], planned: Planned) -> Scope | None:
    constant = _by_a_constant(rows)
    same = constant or _by_a_ratio(rows)
    ops = set(map(op_of, same))
    if len(same) <= _MOST_LISTED or len(ops) < max(2, _EVERYTHING * len(planned.by_op)):
        return None
    # A constant takes only the shorter cases past the threshold.
    scope = narrowest(same, Planned([row for row in planned.rows if op_of(row) in ops], planned.whole))
    return scope if constant or len(same) >= _EVERYTHING * len(planned.rows) else None


def groups_of(rows: Sequence[Row], planned: Planned) -> Iterator[Scope]:
    """`rows` are placed, began in one run and moved one way. A few that make no pattern stand alone."""
    if common := _across_operators(rows, planned):
        yield common
        taken = set(map(id, common.cases))
        rows = [row for row in rows if id(row) not in taken]
    for op, own in grouped(rows, op_of).items():
        for scope in scopes_of(own, planned.by_op[op]):
            alone = len(scope.cases) <= _MOST_LISTED and not scope.is_exact
            yield from (Scope([row], 1, (), ()) for row in scope.cases) if alone else [scope]
