"""Where along the sizes one run is slower or faster than another, for which operators, and why."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import Any, Literal, NamedTuple

import pandas as pd

from aclbench.analysis.fit import SETTING
from aclbench.analysis.sides import Pair
from aclbench.analysis.sizes import elements, named_sizes
from aclbench.store.grouped import grouped
from aclbench.store.roofs import is_product
from aclbench.store.schema import Row, records

CAUSES = ("fixed cost", "bandwidth", "compute")
Place = Literal["small", "middle", "large", "throughout", "scattered"]

_MOST = 0.8  # noise leaves a few cases out of any pattern
_STILL_COST = 0.5  # what an unmoved case counts against a stretch, where a moved one counts 1 for it
_LONG = 4  # times an operator's shortest time, from which a time is mostly not fixed cost
_VARIANTS = {"dtype": "{} in {}", "layout": "{} ({})", "attrs": "{} with {}"}


class Stretch(NamedTuple):
    """The cases of one verdict in a range of sizes, which has `cases` in all."""

    verdict: str
    place: Place
    rows: list[Row]
    cases: int
    low: float = 0
    high: float = 0


class Course(NamedTuple):
    """How the difference runs for an operator, or for a variant of one. No stretch means no difference."""

    name: str
    axis: str  # a named size, or empty for the elements
    rows: list[Row]
    stretches: list[Stretch]


def _curve(row: Row) -> tuple[Any, ...]:
    return *(row[name] for name in SETTING), bool(row["inplace"])


def fit_pairs(pair: Pair) -> dict[tuple[Any, ...], tuple[Row, Row]]:
    """The base's and the new run's fit of each size curve."""
    base, new = ({_curve(fit): fit for fit in records(fits)} for fits in pair.fits)
    return {key: (base[key], new[key]) for key in base if key in new}


def _fitted_cause(row: Row, base: Row, new: Row) -> str | None:
    """The larger term of the two lines' difference, if they predict this case's to within a half."""
    terms = dict.fromkeys(CAUSES[:2], 0.0)
    if base["fixed_us"] and new["fixed_us"]:
        terms["fixed cost"] = new["fixed_us"] - base["fixed_us"]
    if base["gbps"] and new["gbps"] and row["bytes"]:
        terms["bandwidth"] = row["bytes"] / 1000 * (1 / new["gbps"] - 1 / base["gbps"])
    delta = row["new"] - row["base"]
    if abs(sum(terms.values()) - delta) >= abs(delta) / 2:
        return None
    cause = max(terms, key=lambda name: terms[name] / delta)
    return None if cause == "bandwidth" and is_product(row["op"]) and row["bound"] != "memory" else cause


def _cause(row: Row, shortest: Row, fits: tuple[Row, Row] | None) -> str | None:
    if "host_bound" in f"{row['base_flags']},{row['new_flags']}":
        return None
    if row["bound"] == "compute":
        long = all(row[side] >= _LONG * shortest[side] for side in ("base", "new"))
        if long and abs(row["new"] - row["base"]) > 2 * abs(shortest["new"] - shortest["base"]):
            return "compute"
    return _fitted_cause(row, *fits) if fits else None


def causes_of(rows: Sequence[Row]) -> list[str]:
    """Those that each explain a good part of the cases, provided that most cases are explained."""
    found = [row["cause"] for row in rows if row["cause"]]
    if len(found) < _MOST * len(rows):
        return []
    return [cause for cause in CAUSES if found.count(cause) >= (1 - _MOST) * len(rows)]


def _densest(rows: Sequence[Row], verdict: str) -> list[Row]:
    """The cases of the successive sizes in which the verdict most outweighs the others."""
    best: list[Row] = []
    current: list[Row] = []
    top = score = 0.0
    for own in grouped(sorted(rows, key=itemgetter("x")), itemgetter("x")).values():
        if score <= 0:
            current, score = [], 0.0
        current += own
        score += sum(1 if row["verdict"] == verdict else -_STILL_COST for row in own)
        if score > 0 and score >= top:
            best, top = list(current), score
    return best


def _stretch(rows: Sequence[Row], verdict: str) -> Stretch:
    moved = [row for row in rows if row["verdict"] == verdict]
    whole = Stretch(verdict, "throughout" if 2 * len(moved) > len(rows) else "scattered", moved, len(rows))
    if any(row["x"] is None for row in rows):
        return whole
    inside = _densest(rows, verdict)
    own = [row for row in inside if row["verdict"] == verdict]
    if len(own) < _MOST * len(moved) or len(inside) == len(rows):
        return whole
    low, high, sizes = inside[0]["x"], inside[-1]["x"], [row["x"] for row in rows]
    place: Place = "small" if low == min(sizes) else "large" if high == max(sizes) else "middle"
    return Stretch(verdict, place, own, len(inside), low, high)


def _course(name: str, axis: str, rows: list[Row]) -> Course:
    verdicts = [v for v in ("regressed", "improved") if any(row["verdict"] == v for row in rows)]
    stretches = [_stretch(rows, verdict) for verdict in verdicts]
    return Course(name, axis, rows, sorted(stretches, key=lambda one: (one.place == "scattered", one.low)))


def _stands_apart(part: Course, whole: Course) -> bool:
    """Whether several of a variant's cases lie in a stretch of its operator, and none moved that way."""
    return any(
        sum(not one.high or one.low <= row["x"] <= one.high for row in part.rows) > 1
        and len(one.rows) > 1
        and all(row["verdict"] != one.verdict for row in part.rows)
        for one in whole.stretches
    )


def _of_operator(op: str, rows: list[Row]) -> list[Course]:
    """Along the named size that takes the most values, as in the plots, or else along the elements."""
    sizes = [dict(named_sizes(row["sizes"])) for row in rows]
    values = {name: {own[name] for own in sizes} for name in sizes[0] if all(name in own for own in sizes)}
    axis = max((name for name in values if len(values[name]) > 1), key=lambda n: len(values[n]), default="")
    if axis:
        rows = [row | {"x": own[axis]} for row, own in zip(rows, sizes, strict=True)]
    whole = _course(op, axis, rows)
    names = [
        [form.format(op, row[column] or "the defaults") for row in rows] for column, form in _VARIANTS.items()
    ]
    names.append([f"{op} {'in' if row['inplace'] else 'out of'} place" for row in rows])
    for own in names:
        variants = grouped(zip(own, rows, strict=True), itemgetter(0))
        parts = [_course(name, axis, [row for _, row in named]) for name, named in variants.items()]
        if any(_stands_apart(part, whole) for part in parts):
            return parts
    return [whole]


def _courses(pair: Pair, paired: pd.DataFrame) -> Iterator[Course]:
    base, new = (dict(zip(s.rows["case_id"], s.rows["bound"], strict=True)) for s in (pair.base, pair.new))
    fits, rows = fit_pairs(pair), list(records(paired.assign(x=elements(paired))))
    for op, own in grouped(rows, lambda row: row["op"] or "unknown").items():
        shortest = min(own, key=itemgetter("base"))
        for row in own:
            bounds = {bound for side in (base, new) if isinstance(bound := side[row["case_id"]], str)}
            row["bound"] = bounds.pop() if len(bounds) == 1 else None
            row["broadcast"] = "+" in (row["shape"] or "")
            row["cause"] = _cause(row, shortest, fits.get(_curve(row)))
        yield from _of_operator(op, own)


def moved_cases(courses: Sequence[Course]) -> int:
    return sum(len(one.rows) for course in courses for one in course.stretches)


def like_courses(pair: Pair, paired: pd.DataFrame) -> list[list[Course]]:
    """The operators of `paired`, some of the pair's cases with a ratio, in groups that differ in one way.

    The group with the most cases that moved comes first.
    """

    def kind(course: Course) -> tuple[object, ...]:
        return tuple((one.verdict, one.place, course.axis if one.high else "") for one in course.stretches)

    return sorted(grouped(_courses(pair, paired), kind).values(), key=lambda group: -moved_cases(group))
