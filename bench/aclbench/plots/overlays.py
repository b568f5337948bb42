"""Latency and bandwidth of several SoCs on the same axes, each with its roof."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from aclbench.plots import style
from aclbench.plots.canvas import canvas, width_of
from aclbench.plots.charts import Chart
from aclbench.plots.contenders import Contender, origins, page_title
from aclbench.plots.marks import HALO, Point
from aclbench.plots.scales import size_axis, y_limits
from aclbench.plots.series import grouped, series_of
from aclbench.store.schema import Row
from aclbench.units import plural

_PANELS, _MOST_MARKERS = 12, 10
_ROOF = {"linestyle": ":", "linewidth": 1.3, "marker": "none"}
_IN_PLACE = {"linestyle": style.DASHED, "markerfacecolor": style.PAPER}

Setting = tuple[str, str, str]
Scale = Callable[[Axes, bool], None]  # sets the y axis of a panel, given whether it is warm


def _setting(row: Row) -> Setting:
    """What a panel holds fixed."""
    others = (
        "broadcast" * ("+" in (row["shape"] or "")),
        row["layout"] != "contiguous" and row["layout"],
        row["attrs"],
        row["cache"] == "warm" and "warm",
    )
    return row["op"] or "unknown", ", ".join(filter(None, others)), row["dtype"] or "unknown dtype"


def _draw_roof(axes: Axes, chart: Chart, one: Contender, rows: Sequence[Row]) -> None:
    if not one.roof:
        return
    if chart.name == "bandwidth":
        axes.axhline(one.roof[0], label="_roof", **one.look(**_ROOF))
    elif least := sorted({(row["numel"], row["bytes"]) for row in rows if row["numel"] and row["bytes"]}):
        times = [count / one.roof[0] / 1000 for _, count in least]
        axes.add_line(Line2D([numel for numel, _ in least], times, label="_roof", **one.look(**_ROOF)))


def _draw_rows(axes: Axes, chart: Chart, one: Contender, place: int, rows: Sequence[Row]) -> None:
    for series in series_of(rows):
        points = chart.points(series.rows)
        look = one.look(**_IN_PLACE) if series.inplace else one.look()
        if not series.joined:
            look["linestyle"] = "none"
        elif len(points) > _MOST_MARKERS:  # they would hide the lines; each SoC marks other sizes
            step = math.ceil(2 * len(points) / _MOST_MARKERS)
            look["markevery"] = place % step, step
        label = one.name + ", in place" * series.inplace
        # Under the filled markers, which a hollow twin at the same place would else hide.
        order = 2.9 if series.inplace else 3
        axes.add_line(Line2D([p.x for p in points], [p.y for p in points], label=label, zorder=order, **look))
    if flagged := [point for point in chart.points(rows) if point.flags]:
        xs, ys = [point.x for point in flagged], [point.y for point in flagged]
        axes.add_line(Line2D(xs, ys, label="_flagged", zorder=1.8, **HALO))


def _marks(chart: Chart, contenders: Sequence[Contender], rows: Sequence[Row]) -> list[Line2D]:
    keys = []
    if any(row["inplace"] for row in rows):
        keys.append(Line2D([], [], label="in place", color=style.MUTED, marker="o", **_IN_PLACE))  # type: ignore[arg-type]
    if any(one.roof for one in contenders):
        label = "roof" if chart.name == "bandwidth" else "the time that the bytes take at the roof"
        keys.append(Line2D([], [], label=label, color=style.MUTED, **_ROOF))  # type: ignore[arg-type]
    if flags := sorted({flag for point in chart.points(rows) for flag in point.flags}):
        keys.append(Line2D([], [], label=f"flagged: {', '.join(flags)}", **HALO))
    return keys


def _time_axis(chart: Chart, points: Sequence[Point]) -> Scale:
    limits = y_limits(chart, points)
    return lambda axes, _: style.log_axis(axes.yaxis, limits, style.decimal_ticks(*limits), chart.y_label)


def _rate_axis(contenders: Sequence[Contender], rows: Sequence[Row]) -> Scale:
    """Linear, since on a log axis of four decades every SoC's plateau is one line.

    Warm panels have a scale of their own, or a cache's bandwidth would flatten the others.
    """
    roofs = [one.roof[0] for one in contenders if one.roof]
    by_cache = grouped(rows, lambda row: row["cache"] == "warm")
    tops = {warm: 1.08 * max(roofs + [row["gbps"] for row in own]) for warm, own in by_cache.items()}

    def scale(axes: Axes, warm: bool) -> None:
        axes.set_ylim(0, tops[warm])
        ticks = [
            tick
            for tick in MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(0, tops[warm])
            if tick <= tops[warm]
        ]
        axes.set_yticks(ticks, list(map(style.rate_label, ticks)))

    return scale


def overlay(contenders: Sequence[Contender], chart: Chart, title: str) -> Iterator[Figure]:
    """`chart` has one measure. Panels share their scales, across pages too."""
    drawn = [
        [row for row in one.timed.values() if row["numel"] is not None and chart.points([row])]
        for one in contenders
    ]
    everything = [row for rows in drawn for row in rows]
    if not everything:
        return
    by_setting = [grouped(rows, _setting) for rows in drawn]
    settings = sorted(set().union(*by_setting), key=lambda s: (s[0].lower(), *s[:2], style.dtype_order(s[2])))
    points = chart.points(everything)
    xs = sorted({point.x for point in points})
    scale = _rate_axis(contenders, everything) if chart.name == "bandwidth" else _time_axis(chart, points)
    notes = list(chart.notes)
    if left_out := sum(len(one.sheet.rows) for one in contenders) - len(everything):
        notes.append(f"Not drawn: {plural(left_out, 'row')} with no time or {chart.lacking}.")
    pages = math.ceil(len(settings) / _PANELS)
    for page in range(pages):
        shown = settings[page * _PANELS :][:_PANELS]
        rows = [row for own in by_setting for setting in shown for row in own.get(setting, ())]
        keys = [[one.key(True) for one in contenders], _marks(chart, contenders, rows)]
        figure, grid = canvas(
            page_title(title, page + 1, pages),
            origins(contenders),
            [line for line in keys if line],
            notes,
            len(shown),
            2 if len(shown) == 4 else min(3, len(shown)),
        )
        for axes, setting in zip(grid, shown, strict=True):
            op, others, dtype = setting
            name = style.fit(", ".join(filter(None, (op, dtype, others))), width_of(axes) / 1.1, 9.5)
            axes.set_title(name, loc="left", y=1, pad=5, **style.font(9.5, weight="bold"))
            scale(axes, any(row["cache"] == "warm" for own in by_setting for row in own.get(setting, ())))
            size_axis(axes, chart, xs)
            for place, (one, own) in enumerate(zip(contenders, by_setting, strict=True)):
                if setting in own:
                    _draw_roof(axes, chart, one, own[setting])
                    _draw_rows(axes, chart, one, place, own[setting])
        yield figure
