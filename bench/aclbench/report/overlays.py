"""Latency and bandwidth of several SoCs on the same axes, each with its roof."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from aclbench.report import style
from aclbench.report.canvas import canvas, width_of
from aclbench.report.charts import Chart
from aclbench.report.contenders import Contender, origins, page_title
from aclbench.report.marks import HALO
from aclbench.report.scales import size_axis, y_limits
from aclbench.report.series import grouped, series_of
from aclbench.store.schema import Row
from aclbench.units import plural

_PANELS = 12
_ROOF = {"linestyle": ":", "linewidth": 1.3, "marker": "none"}
_IN_PLACE = {"linestyle": style.DASHED, "markerfacecolor": style.PAPER}

Setting = tuple[str, str, str]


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


def _draw_rows(axes: Axes, chart: Chart, one: Contender, rows: Sequence[Row]) -> None:
    for series in series_of(rows):
        points = chart.points(series.rows)
        look = one.look(**_IN_PLACE) if series.inplace else one.look()
        if not series.joined:
            look["linestyle"] = "none"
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


def overlay(contenders: Sequence[Contender], chart: Chart, title: str) -> Iterator[Figure]:
    """`chart` has one measure. Every panel has the same scales."""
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
    roofs = [one.roof[0] for one in contenders if one.roof and chart.name == "bandwidth"]
    low, high = y_limits(chart, points)
    limits = min([low, *(roof / 1.3 for roof in roofs)]), max([high, *(roof * 1.3 for roof in roofs)])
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
            style.log_axis(axes.yaxis, limits, style.decimal_ticks(*limits), chart.y_label)
            size_axis(axes, chart, xs)
            for one, own in zip(contenders, by_setting, strict=True):
                if setting in own:
                    _draw_roof(axes, chart, one, own[setting])
                    _draw_rows(axes, chart, one, own[setting])
        yield figure
