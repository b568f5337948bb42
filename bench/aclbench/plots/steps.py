"""A model's steps along the size that varies: their device time, and that of the operators in them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from aclbench.analysis.along import Spot, spots
from aclbench.analysis.ratios import time_of
from aclbench.analysis.sides import Side, origin_text
from aclbench.analysis.step import Step
from aclbench.ids import plain_id
from aclbench.plots import marks, style
from aclbench.plots.canvas import canvas, name_axis, name_panel
from aclbench.plots.charts import Point
from aclbench.plots.targets import About
from aclbench.store.grouped import grouped
from aclbench.store.manifest import slug
from aclbench.units import count_label, plural, time_text

_MOST_LINES, _MOST_OPERATORS = 12, 6
_NOTE = "Each time is a sum of operators' times, without communication, overlap or host gaps."
Lines = Mapping[str, Sequence[Point]]


def _draw(axes: Axes, name: str, lines: Lines, along: str, first_look: int) -> None:
    name_panel(axes, name)
    every = [point for own in lines.values() for point in own]
    for place, (label, own) in enumerate(lines.items(), first_look):
        marks.draw_points(axes, sorted(own, key=lambda point: point[:2]), label, **marks.nth_look(place))
    marks.draw_flags(axes, every)
    limits = style.padded([point.x for point in every], 0.04)
    style.log_axis(axes.xaxis, limits, count_label, style.binary_ticks(*limits, 8))
    style.log_axis(axes.yaxis, style.padded([point.y for point in every]), style.time_label)
    name_axis(axes.xaxis, along)


def _point(side: Side, step: Step, spot: Spot, op: str | None = None) -> Point:
    """Of a step, or of one operator in it."""
    terms = [term for term in step.summed if op in (None, term.op)]
    us, part = sum(term.new_us or 0 for term in terms), bool(step.missing and not op)
    sizes = ", ".join(filter(None, (step.plan.sizes, step.plan.dtype, step.way)))
    lacks = [f"part of a step: {plural(step.missing, 'case')} left out"] * part
    figures = (f"device {time_text(us)}", f"the sum over {plural(len(terms), 'case')}", *lacks)
    rows = (row for row in side.records if (row["cache"], row["mode"], row["impl"]) == step.variant)
    own = (row for row in rows if op in (None, row["op"]) and time_of(row) is not None)
    ids = tuple(row["case_id"] for row in own if plain_id(row["case_id"]) in step.plan.calls)
    about = About(f"{op + ' in a' if op else 'A'} step at {sizes}", side.name, figures, step.run.run_id, ids)
    return Point(spot.x, us, None, ("part of a step",) * part, about)


def draw(sides: Sequence[Side], x: str | None) -> dict[str, Figure]:
    """By file stem: one figure of all the runs, if a size varies among their steps."""
    each = [(side, step) for side in sides for step in side.steps if step.new_us]
    places = spots((("", step.plan.sizes, None) for _, step in each), x)
    drawn = [
        (n, step, spot) for n, step in each if (spot := places.get(("", step.plan.sizes, None))) and spot.x
    ]
    if len({spot.x for *_, spot in drawn}) < 2:
        return {}
    axis, several = drawn[0][2].axis, len({side.name for side, *_ in drawn}) > 1
    drawn = [one for one in drawn if one[2].axis == axis]
    common = set.intersection(*(set(spot.line.split(", ")) for *_, spot in drawn))

    def line_of(one: tuple[Side, Step, Spot]) -> str:
        side, step, spot = one
        sizes = (size for size in spot.line.split(", ") if size not in common)
        return ", ".join(filter(None, (side.name * several, *sizes, step.plan.dtype, step.way)))

    by_line = grouped(drawn, line_of)
    totals = {label: [_point(*one) for one in own] for label, own in list(by_line.items())[:_MOST_LINES]}
    first, steps = next(iter(by_line.items()))
    terms = ((row["op"], _point(*one, row["op"])) for one in steps for row in one[1].operators)
    by_op = {op: [point for _, point in own if point.y] for op, own in grouped(terms, lambda t: t[0]).items()}
    heaviest = sorted(filter(by_op.get, by_op), key=lambda op: -sum(p.y for p in by_op[op]))[:_MOST_OPERATORS]
    notes = [_NOTE]
    if len(by_line) > len(totals) or len(by_op) > len(heaviest):
        notes.append(
            "Only the first lines and the heaviest operators are drawn; `aclbench show --steps` has them all."
        )
    looks = [marks.key(label, **marks.nth_look(place)) for place, label in enumerate([*totals, *heaviest])]
    flags = marks.flag_keys([point for own in totals.values() for point in own])
    title = "Device time of a step" + ("" if several else f": {drawn[0][0].name}")
    figure, (left, right) = canvas(
        title,
        " ".join(f"{origin_text(s)} The sweep is {s.manifest.sweep.name}." for s in sides if s.steps),
        [looks[: len(totals)] + flags, looks[len(totals) :]],
        notes,
        2,
    )
    _draw(left, "The step", totals, axis.title(), 0)
    _draw(right, f"Its operators ({first})", {op: by_op[op] for op in heaviest}, axis.title(), len(totals))
    return {"compare-step" if several else f"{slug(drawn[0][1].run.soc)}-step": figure}
