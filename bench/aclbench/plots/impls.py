"""A case's implementations together: their device times, and each one's ratio to the base."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from aclbench.analysis.ratios import distance
from aclbench.plots import dots, marks, style, targets
from aclbench.plots.canvas import WHOLE, Room, canvas, name_panel, numbered, page_title
from aclbench.plots.charts import Chart, Point, latency
from aclbench.plots.coinciding import reveal
from aclbench.plots.sheets import ImplCurve, Sheet, impl_curves, run_ids
from aclbench.units import and_more, plural, ratio_text, time_text

_NOTE = (
    "A ratio is a device time over the base's, so below 1 is faster. The largest differences come first. "
    "A gap is a case with no time."
)


def _draw(axes: Axes, points: Sequence[Point | None], impl: str, joined: bool, look: dict[str, Any]) -> None:
    known = [point for point in points if point]
    marks.draw_intervals(axes, known, look["color"])
    gapped = [point or Point(math.nan, math.nan, None, ()) for point in points]
    marks.draw_points(axes, gapped, impl, **look, **marks.form_look(False, joined))
    marks.draw_flags(axes, known)


def _times(chart: Chart, curve: ImplCurve, impl: str) -> list[Point | None]:
    rows = (case.timed(impl) for case in curve.cases)
    return [chart.measures["device"](row) if row else None for row in rows]


def _ratios(chart: Chart, curve: ImplCurve, impl: str) -> list[Point | None]:
    """A ratio has the flags of both its times."""
    first, points = curve.impls[0], list[Point | None]()
    for case, base, new in zip(
        curve.cases, _times(chart, curve, first), _times(chart, curve, impl), strict=True
    ):
        if base and new and (ratio := case.ratio(impl)) and not ratio.unchecked:
            told = f"{ratio_text(ratio.value)} times the {time_text(base.y)} of {first}"
            about = targets.about_row(case.rows[impl], told)
            points.append(Point(new.x, ratio.value, ratio.interval, base.flags + new.flags, about))
        else:
            points.append(None)
    return points


def _fill(panels: Sequence[Axes], chart: Chart, curve: ImplCurve, looks: dict[str, dict[str, Any]]) -> None:
    (times, ratios), (base, *others) = panels, curve.impls
    name_panel(times, curve.name)
    name_panel(ratios, f"Ratio to {base}")
    for impl in curve.impls:
        _draw(times, _times(chart, curve, impl), impl, curve.joined, looks[impl])
    values = [1.0]
    for impl in others:
        points = _ratios(chart, curve, impl)
        _draw(ratios, points, impl, curve.joined, looks[impl])
        values += (point.y for point in points if point)
    ratios.axhline(1, color=looks[base]["color"], linewidth=1, label="_base")
    style.log_axis(times.yaxis, chart.y_limits(curve.timed), chart.y_label)
    style.log_axis(ratios.yaxis, style.padded(values, least=1.2), "{:g}".format)
    for axes in panels:
        chart.along(curve.axis.title()).set_x_axis(axes, chart.xs(curve.timed))
        reveal(axes)


def _widest(curve: ImplCurve) -> float:
    ratios = (case.ratio(impl) for case in curve.cases for impl in curve.impls[1:])
    return max((distance(ratio.value) for ratio in ratios if ratio), default=0)


def _entry(chart: Chart, curve: ImplCurve) -> dots.Entry:
    """Of a curve of one case."""
    (case,), (base, *others) = curve.cases, curve.impls
    points = {impl: point for impl in curve.impls for point in _times(chart, curve, impl) if point}
    ratios = (
        f"{impl} {ratio_text(ratio.value)}"
        for impl in others
        if (ratio := case.ratio(impl)) and not ratio.unchecked
    )
    text = ", ".join(ratios)
    return dots.Entry(case.id, style.fit(f"over {base}: {text}", 3, 8.5) if text else "", points)


def _figures(sheet: Sheet, room: Room) -> Iterator[Figure]:
    found = [one for one in impl_curves(sheet.cases) if one.timed]
    most, notes = max(2, room.panels // 3), [_NOTE, sheet.note]
    impls = dict.fromkeys(impl for one in found for impl in one.impls)
    looks = {impl: marks.impl_look(sheet, impl) for impl in impls}
    timed = [row for one in found for row in one.timed]
    chart, runs = latency(timed, ["device"]), run_ids(timed)
    subtitle = f"Run {runs[0]}." if len(runs) == 1 else f"{plural(len(runs), 'run')}: {and_more(runs, 3)}."
    found.sort(key=_widest, reverse=True)
    curves, lone = ([one for one in found if (len(one.cases) > 1) == curve] for curve in (True, False))
    full = math.ceil(len(curves) / most)
    pages = full + bool(lone)
    for page in range(full):
        shown = curves[page * most :][:most]
        points = chart.points([row for one in shown for row in one.timed])
        lines = marks.impl_keys(sheet, (impl for one in shown for impl in one.impls))
        keys = [lines + marks.interval_keys(points) + marks.flag_keys(points)]
        title = page_title(sheet.title("implementations"), page + 1, pages)
        figure, grid = canvas(title, subtitle, keys, notes, 2 * len(shown), 2)
        for place, one in enumerate(shown):
            _fill(grid[2 * place :][:2], chart, one, looks)
        yield figure
    if lone:
        title, entries = (
            page_title(sheet.title("implementations"), pages, pages),
            [_entry(chart, one) for one in lone],
        )
        yield dots.ranking(title, subtitle, notes, entries, looks, dots.Scale("device time", chart.y_label))


def draw(sheets: Sequence[Sheet], room: Room = WHOLE) -> dict[str, Figure]:
    """By file stem, `Ascend910B3-impls`, for each sheet that has several implementations of a case."""
    figures: dict[str, Figure] = {}
    for sheet in sheets:
        figures |= numbered(f"{sheet.stem}-impls", _figures(sheet.untuned, room), room)
    return figures
