"""A case's implementations together: their device times, and each one's ratio to the base."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from aclbench.analysis.ratios import distance
from aclbench.plots import dots, marks, style
from aclbench.plots.canvas import canvas, name_panel, numbered, page_title
from aclbench.plots.charts import Chart, Point, latency
from aclbench.plots.coinciding import reveal
from aclbench.plots.series import ImplSeries, Sheet, impl_series, run_ids
from aclbench.units import and_more, plural, ratio_text

_SERIES_A_PAGE = 4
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


def _times(chart: Chart, series: ImplSeries, impl: str) -> list[Point | None]:
    rows = (case.timed(impl) for case in series.cases)
    return [chart.measures["device"](row) if row else None for row in rows]


def _ratios(chart: Chart, series: ImplSeries, impl: str) -> list[Point | None]:
    """A ratio has the flags of both its times."""
    both = zip(series.cases, _times(chart, series, series.impls[0]), _times(chart, series, impl), strict=True)
    return [
        Point(new.x, ratio.value, ratio.interval, base.flags + new.flags)
        if base and new and (ratio := case.ratio(impl)) and not ratio.unchecked
        else None
        for case, base, new in both
    ]


def _fill(panels: Sequence[Axes], chart: Chart, series: ImplSeries, looks: dict[str, dict[str, Any]]) -> None:
    (times, ratios), (base, *others) = panels, series.impls
    name_panel(times, series.name)
    name_panel(ratios, f"Ratio to {base}")
    for impl in series.impls:
        _draw(times, _times(chart, series, impl), impl, series.joined, looks[impl])
    values = [1.0]
    for impl in others:
        points = _ratios(chart, series, impl)
        _draw(ratios, points, impl, series.joined, looks[impl])
        values += (point.y for point in points if point)
    ratios.axhline(1, color=looks[base]["color"], linewidth=1, label="_base")
    style.log_axis(times.yaxis, chart.y_limits(series.timed), chart.y_label)
    style.log_axis(ratios.yaxis, style.padded(values, least=1.2), "{:g}".format)
    for axes in panels:
        chart.along(series.axis.title()).set_x_axis(axes, chart.xs(series.timed))
        reveal(axes)


def _widest(series: ImplSeries) -> float:
    ratios = (case.ratio(impl) for case in series.cases for impl in series.impls[1:])
    return max((distance(ratio.value) for ratio in ratios if ratio), default=0)


def _entry(chart: Chart, series: ImplSeries) -> dots.Entry:
    """Of a series of one case."""
    (case,), (base, *others) = series.cases, series.impls
    points = {impl: point for impl in series.impls for point in _times(chart, series, impl) if point}
    ratios = (
        f"{impl} {ratio_text(ratio.value)}"
        for impl in others
        if (ratio := case.ratio(impl)) and not ratio.unchecked
    )
    text = ", ".join(ratios)
    return dots.Entry(case.id, style.fit(f"over {base}: {text}", 3, 8.5) if text else "", points)


def _figures(sheet: Sheet) -> Iterator[Figure]:
    found = [one for one in impl_series(sheet.rows) if one.timed]
    impls = dict.fromkeys(impl for one in found for impl in one.impls)
    looks = {impl: marks.nth_look(place) for place, impl in enumerate(impls)}
    timed = [row for one in found for row in one.timed]
    chart, runs = latency(timed, ["device"]), run_ids(timed)
    subtitle = f"Run {runs[0]}." if len(runs) == 1 else f"{plural(len(runs), 'run')}: {and_more(runs, 3)}."
    found.sort(key=_widest, reverse=True)
    curves, lone = ([one for one in found if (len(one.cases) > 1) == curve] for curve in (True, False))
    full = math.ceil(len(curves) / _SERIES_A_PAGE)
    pages = full + bool(lone)
    for page in range(full):
        shown = curves[page * _SERIES_A_PAGE :][:_SERIES_A_PAGE]
        points = chart.points([row for one in shown for row in one.timed])
        lines: list[Line2D] = [
            marks.key(impl, **looks[impl]) for impl in impls if any(impl in one.impls for one in shown)
        ]
        keys = [lines + marks.interval_keys(points) + marks.flag_keys(points)]
        title = page_title(sheet.title("implementations"), page + 1, pages)
        figure, grid = canvas(title, subtitle, keys, [_NOTE], 2 * len(shown), 2)
        for place, one in enumerate(shown):
            _fill(grid[2 * place :][:2], chart, one, looks)
        yield figure
    if lone:
        title, entries = (
            page_title(sheet.title("implementations"), pages, pages),
            [_entry(chart, one) for one in lone],
        )
        yield dots.ranking(title, subtitle, [_NOTE], entries, looks, dots.Scale("device time", chart.y_label))


def draw(sheets: Sequence[Sheet], most_pages: int | None = None) -> dict[str, Figure]:
    """By file stem, `Ascend910B3-impls`, for each sheet that has several implementations of a case."""
    figures: dict[str, Figure] = {}
    for sheet in sheets:
        figures |= numbered(f"{sheet.stem}-impls", _figures(sheet), most_pages)
    return figures
