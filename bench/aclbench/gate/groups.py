"""Findings that began together and moved alike, named in a phrase: "Tanh, float16, every size from 2^20"."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from statistics import median
from typing import Any, NamedTuple

from aclbench.analysis.compare import constant_us
from aclbench.analysis.sizes import named_sizes
from aclbench.store.grouped import grouped

Row = Mapping[str, Any]

_NEARLY_ALL = 0.8  # noise keeps a few cases of a real group under the threshold
_EVERYTHING = 0.7
_APART = 1.25  # a case whose ratio is this far from its group's has a story of its own
# A case shares a constant if it is within this share of the constant plus this share of its own time.
_OF_CONSTANT, _OF_TIME = 0.3, 0.04
_MOST_LISTED = 3
_FORMS: dict[str, Callable[[Any], str]] = {
    "dtype": str,
    "inplace": lambda value: "in place" if value else "out of place",
    "layout": str,
    "attrs": lambda value: value or "default attributes",
    "cache": lambda value: f"{value} cache",
    "mode": lambda value: f"{value} mode",
    "impl": lambda value: f"impl={value}",
}


class Group(NamedTuple):
    name: str
    rows: Sequence[Row]


def split(rows: Iterable[Row], key: Callable[[Row], Hashable]) -> list[list[Row]]:
    return list(grouped(rows, key).values())


def _size(numel: int) -> str:
    return f"2^{numel.bit_length() - 1}" if numel >= 256 and numel.bit_count() == 1 else f"{numel:,}"


def _named_sizes(rows: Sequence[Row], peers: Sequence[Row]) -> tuple[str, Sequence[Row]]:
    """The ranges of the sizes that all the rows have and that leave some peer out, as "Skv from 4096"."""
    words, given = [], [dict(named_sizes(row["sizes"])) for row in rows]
    for name in (name for name in given[0] if all(name in sizes for sizes in given)):
        low, high = min(sizes[name] for sizes in given), max(sizes[name] for sizes in given)
        values = [dict(named_sizes(row["sizes"])).get(name, -1) for row in peers]
        inside = [row for row, value in zip(peers, values, strict=True) if low <= value <= high]
        if len(inside) < len(peers):
            span = f"from {low}" if high == max(values) else f"from {low} to {high}"
            words.append(f"{name}={low}" if low == high else f"{name} {span}")
        peers = inside
    return ", ".join(words) or "every size", peers


def _sizes(rows: Sequence[Row], peers: Sequence[Row]) -> tuple[str, Sequence[Row]]:
    """The range of sizes in words, and the peers in it."""
    if len({row["sizes"] for row in peers}) > 1 and all(named_sizes(row["sizes"]) for row in rows):
        return _named_sizes(rows, peers)
    if any(row["numel"] is None for row in (*rows, *peers)):
        return "", peers
    own, every = [row["numel"] for row in rows], [row["numel"] for row in peers]
    low, high = min(own), max(own)
    if (low, high) == (min(every), max(every)):
        words = "every size" if low < high else ""
    elif low == high:
        words = f"size {_size(low)}"
    elif high == max(every):
        words = f"every size from {_size(low)}"
    elif low == min(every):
        words = f"every size up to {_size(high)}"
    else:
        words = f"every size from {_size(low)} to {_size(high)}"
    return words, [row for row in peers if low <= row["numel"] <= high]


def _describe(subject: str, rows: Sequence[Row], peers: Sequence[Row]) -> tuple[str, int]:
    """The narrowest phrase that covers `rows`, and how many of the subject's cases, `peers`, that covers."""
    words = [subject]
    for axis, form in _FORMS.items():
        values = dict.fromkeys(row.get(axis) for row in rows)
        inside = [row for row in peers if row.get(axis) in values]
        if len(inside) < len(peers) or (axis == "dtype" and len(values) == 1):
            words.append(" and ".join(map(form, values)))
        peers = inside
    sizes, peers = _sizes(rows, peers)
    return ", ".join(filter(None, [*words, sizes])), len(peers)


def _some_of(name: str, rows: Sequence[Row], covered: int) -> Group:
    name = name.replace(", every size from", ", sizes from").replace(", every size up", ", sizes up")
    return Group(f"{name.removesuffix(', every size')} ({len(rows):,} of {covered:,} cases)", rows)


def _of_operator(rows: Sequence[Row], peers: Sequence[Row]) -> Iterator[Group]:
    if len(rows) == 1:
        yield Group(rows[0]["case_id"], rows)
        return
    name, covered = _describe(str(rows[0]["op"]), rows, peers)
    by_dtype = split(rows, lambda row: row["dtype"])
    if len(rows) == covered:
        yield Group(name, rows)
    elif len(rows) <= _MOST_LISTED:
        yield from (Group(row["case_id"], [row]) for row in rows)
    elif len(rows) < _NEARLY_ALL * covered and len(by_dtype) > 1:
        for part in by_dtype:
            yield from _of_operator(part, peers)
    else:
        yield _some_of(name, rows, covered)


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


def _across_operators(rows: Sequence[Row], peers: Sequence[Row]) -> Group | None:
    constant = _by_a_constant(rows)
    same = constant or _by_a_ratio(rows)
    ops = {row["op"] for row in same}
    if len(same) <= _MOST_LISTED or len(ops) < max(2, len({row["op"] for row in peers})):
        return None
    if len(same) >= _EVERYTHING * len(peers):
        return Group(f"Everything moved together ({len(same):,} of {len(peers):,} cases)", same)
    # A constant takes only the shorter cases past the threshold.
    name, covered = _describe("Every operator", same, peers)
    return _some_of(name, same, covered) if constant else None


def name_groups(rows: Sequence[Row], peers: Sequence[Row]) -> list[Group]:
    """`rows` began in one run and moved one way; `peers` are all the cases that could have."""
    groups = []
    if common := _across_operators(rows, peers):
        groups.append(common)
        taken = set(map(id, common.rows))
        rows = [row for row in rows if id(row) not in taken]
    by_op = grouped(peers, lambda row: row["op"])
    for op, part in grouped(rows, lambda row: row["op"]).items():
        groups += _of_operator(part, by_op[op])
    return groups
