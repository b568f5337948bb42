"""Latency and bandwidth of several SoCs on the same axes, each with its roof."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from aclbench.analysis.curves import Curve
from aclbench.plots import marks, style
from aclbench.plots.canvas import Room, canvas, name_panel, page_title
from aclbench.plots.charts import Chart
from aclbench.plots.coinciding import reveal
from aclbench.plots.order import most_different_first
from aclbench.plots.sheets import Sheet, in_order, origins, roof_of
from aclbench.store.grouped import grouped
from aclbench.store.schema import Row
from aclbench.units import plural

_MOST_MARKERS = 10
_ROOF: dict[str, Any] = {"linestyle": ":", "linewidth": 1.3, "marker": "none"}


def _panel(row: Row) -> tuple[str, str, str, str]:
    """The operator, the rest of what the row's panel holds fixed, the dtype, and a named axis's title.

    Lines tell SoCs apart here, so each value of the other named sizes has a panel.
    """
    return _panel_of(row["curve"], "+" in (row["shape"] or ""))


@lru_cache(maxsize=4096)
def _panel_of(curve: Curve, several_inputs: bool) -> tuple[str, str, str, str]:
    op, variant, dtype, _, axis, *_ = curve
    others = (
        variant.shapes if several_inputs and not axis.name else "",
        *variant.fixed,
        "warm" if variant.warm else "",
        variant.impl,
    )
    return op, ", ".join(filter(None, others)), dtype, axis.title(variant.shapes) if axis.name else ""


def _has_curve(rows: Sequence[Row]) -> bool:
    forms = grouped(rows, lambda row: row["inplace"]).values()
    return any(len({row["x"] for row in own}) > 1 for own in forms)


def _least_us(row: Row, peak_gbps: float) -> float:
    if row["bound"] == "compute" and row["roof_share"]:
        return float(row["roof_share"] * row["device_us"])
    return float(row["bytes"] / peak_gbps / 1000)


def _draw_roof(axes: Axes, chart: Chart, sheet: Sheet, rows: Sequence[Row], count: int) -> None:
    if not (roof := roof_of(sheet.rows)):
        return
    # Each sheet's dots fall in the gaps of the others', since two runs on one SoC have the same roof.
    look: dict[str, Any] = (
        marks.sheet_look(sheet) | _ROOF | {"linestyle": (1.8 * sheet.place, (1, 1.8 * count - 1))}
    )
    if chart.name == "bandwidth":
        axes.axhline(roof[0], label="_roof", **look)
    elif least := sorted({(row["x"], _least_us(row, roof[0])) for row in rows if row["x"] and row["bytes"]}):
        axes.add_line(Line2D([x for x, _ in least], [us for _, us in least], label="_roof", **look))


def _draw_rows(axes: Axes, chart: Chart, sheet: Sheet, rows: Sequence[Row]) -> None:
    for curve in in_order(rows):
        points = chart.points(curve.rows)
        look = marks.sheet_look(sheet) | marks.form_look(curve.inplace, curve.joined)
        if curve.joined and len(points) > _MOST_MARKERS:  # they would hide the lines
            step = math.ceil(2 * len(points) / _MOST_MARKERS)
            look["markevery"] = sheet.place % step, step  # each SoC marks other sizes
        # In place lies under the filled markers, which a hollow twin at the same place would else hide.
        label, order = (f"{sheet.name}, in place", 2.9) if curve.inplace else (sheet.name, 3)
        marks.draw_points(axes, points, label, order, **look)
    marks.draw_flags(axes, chart.points(rows))


def _keys(chart: Chart, sheets: Sequence[Sheet], rows: Sequence[Row]) -> list[list[Line2D]]:
    keys = []
    if any(row["inplace"] for row in rows):
        keys.append(marks.key("in place", color=style.MUTED, marker="o", **marks.form_look(True)))
    if any(roof_of(sheet.rows) for sheet in sheets):
        label = "memory roof" if chart.name == "bandwidth" else "the least time that the roofs allow"
        keys.append(marks.key(label, color=style.MUTED, **_ROOF))
    return [list(map(marks.sheet_key, sheets)), keys + marks.flag_keys(chart.points(rows))]


def _rate_axis(axes: Axes, top: float) -> None:
    """Linear, since on a log axis of four decades every SoC's plateau is one line."""
    axes.set_ylim(0, top)
    ticks = [tick for tick in MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(0, top) if tick <= top]
    axes.set_yticks(ticks, list(map(style.rate_label, ticks)))


def overlay(sheets: Sequence[Sheet], chart: Chart, room: Room) -> Iterator[Figure]:
    """`chart` has one measure. Panels share their scales, across pages too."""
    drawn = [
        [row for row in one.timed.values() if row["x"] is not None and chart.draws(row)] for one in sheets
    ]
    by_sheet, by_panel = (
        [grouped(rows, _panel) for rows in drawn],
        dict[tuple[str, str, str, str], list[Row]](),
    )
    for panel, rows in chain.from_iterable(own.items() for own in by_sheet):
        by_panel.setdefault(panel, []).extend(rows)
    curves = {panel: own for panel, own in by_panel.items() if _has_curve(own)}
    if not curves:
        return
    panels = most_different_first(curves, sheets)
    everything = [row for panel in panels[: room.all_panels] for row in curves[panel]]
    by_axis = grouped(everything, lambda row: row["curve"].axis.name)
    xs, limits = {name: chart.xs(own) for name, own in by_axis.items()}, chart.y_limits(everything)
    # Warm panels have a scale of rates of their own, or a cache's bandwidth would flatten the others.
    roofs = [roof[0] for sheet in sheets if (roof := roof_of(sheet.rows))]
    by_cache = grouped(everything, lambda row: row["cache"] == "warm")
    tops = {warm: max(roofs + [point.y for point in chart.points(own)]) for warm, own in by_cache.items()}
    notes = list(chart.notes)
    if len(panels) > 1:
        notes.append("The panels with the largest differences come first.")
    if lone := sum(map(len, drawn)) - sum(map(len, curves.values())):
        notes.append(f"Left to the map of ratios: {plural(lone, 'row')} with no other size to make a curve.")
    if left_out := sum(len(sheet.rows) for sheet in sheets) - sum(map(len, drawn)):
        notes.append(f"Not drawn: {plural(left_out, 'row')} with no time or {chart.lacking}.")
    pages = math.ceil(len(panels) / room.panels)
    for page in range(pages):
        shown = panels[page * room.panels :][: room.panels]
        title = page_title(f"{chart.name.capitalize()} compared", page + 1, pages)
        keys = _keys(chart, sheets, [row for panel in shown for row in by_panel[panel]])
        figure, grid = canvas(title, origins(sheets), keys, notes, len(shown), 3 if len(shown) == 3 else None)
        for axes, panel in zip(grid, shown, strict=True):
            op, others, dtype, along = panel
            name_panel(axes, ", ".join(filter(None, (op, dtype, others))))
            if chart.name == "bandwidth":
                _rate_axis(axes, 1.08 * tops[by_panel[panel][0]["cache"] == "warm"])
            else:
                style.log_axis(axes.yaxis, limits, chart.y_label)
            chart.along(along).set_x_axis(axes, xs[by_panel[panel][0]["curve"].axis.name])
            for sheet, own in zip(sheets, by_sheet, strict=True):
                if panel in own:
                    _draw_roof(axes, chart, sheet, own[panel], len(sheets))
                    _draw_rows(axes, chart, sheet, own[panel])
            reveal(axes)
        yield figure
