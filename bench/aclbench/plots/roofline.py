"""The roofline: arithmetic rate against arithmetic intensity, for the operators that have a flop count."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from aclbench.analysis.cautions import compute_roof_text
from aclbench.analysis.impls import op_label
from aclbench.plots import style
from aclbench.plots.canvas import canvas, name_axis, name_panel, width_of
from aclbench.plots.marks import key
from aclbench.plots.order import heaviest_first
from aclbench.plots.series import Sheet, roof_of, run_ids, sheets
from aclbench.store.grouped import grouped
from aclbench.store.schema import Row

_BEST = (0, (1, 2))
_GREY = {"color": style.MUTED, "markerfacecolor": style.MUTED}


def _intensity(row: Row) -> float:
    return float(row["flops"] / row["bytes"])


def _look(dtype: str, warm: bool, marker: str = "o") -> dict[str, Any]:
    colour = style.dtype_colour(dtype)
    # The half types often coincide, and the one drawn later must not hide the other.
    size = 4.2 if dtype == "bfloat16" else 6.2
    face = style.PAPER if warm else colour
    return {
        "linestyle": "none",
        "marker": marker,
        "markersize": size,
        "color": colour,
        "markerfacecolor": face,
    }


def _compute_roofs(rows: Sequence[Row]) -> list[Row]:
    """For each dtype of products, the latest row that has its roof."""
    latest = {row["product_dtype"] or "": row for row in rows if row["peak_tflops"]}
    return [latest[dtype] for dtype in sorted(latest, key=style.dtype_order)]


def _roof_look(row: Row) -> dict[str, Any]:
    dtype = row["curve"].dtype
    return {"color": style.dtype_colour(dtype), "linewidth": 1 if dtype == "bfloat16" else 2}


def _panel(
    axes: Axes,
    rows: Sequence[Row],
    xs: style.Limits,
    ys: style.Limits,
    peak: float | None,
    markers: Mapping[str, str],
) -> None:
    for axis, limits, name in ((axes.xaxis, xs, "flop per byte"), (axes.yaxis, ys, "TFLOP/s")):
        style.log_axis(axis, limits, lambda value: f"{value:g}", style.decimal_ticks(*limits, 6))
        name_axis(axis, name)
    axes.yaxis.set_label_coords(-0.62 / width_of(axes), 0.5)
    ridges = []
    for row in _compute_roofs(rows):
        ridges.append(1000 * row["peak_tflops"] / peak if peak else xs[0])
        axes.plot([ridges[-1], xs[1]], [row["peak_tflops"]] * 2, label="_compute", **_roof_look(row))
    if peak:
        ends = xs[0], max(ridges) if all(row["peak_tflops"] for row in rows) else xs[1]
        axes.plot(ends, [x * peak / 1000 for x in ends], color=style.INK, linewidth=1, label="_roof")
    by_dtype = grouped(rows, lambda row: row["curve"].dtype)
    for dtype in sorted(by_dtype, key=style.dtype_order):
        own = by_dtype[dtype]
        if best := max((row["tflops"] for row in own if not row["peak_tflops"]), default=None):
            axes.axhline(best, color=style.dtype_colour(dtype), linewidth=1, linestyle=_BEST, label="_best")
        kinds = grouped(own, lambda row: (row["cache"] == "warm", markers.get(op_label(row), "o")))
        for (warm, marker), points in kinds.items():
            rates = [row["tflops"] for row in points]
            axes.add_line(
                Line2D(
                    list(map(_intensity, points)),
                    rates,
                    label=dtype,
                    zorder=3 if marker == "o" else 4,
                    **_look(dtype, warm, marker),
                )
            )


def _panels(rows: Sequence[Row]) -> tuple[dict[str, list[Row]], dict[str, str]]:
    """Rows by panel, and by operator the markers in the one panel that those of a single dot share."""
    by_op = grouped(rows, op_label)
    ops = heaviest_first(by_op)
    lone = [op for op in ops if len({(row["flops"], row["dtype"], row["cache"]) for row in by_op[op]}) == 1]
    if len(lone) < 2:
        return {op: by_op[op] for op in ops}, {}
    panels = grouped(ops, lambda op: f"{len(lone)} operators of one size" if op in lone else op)
    markers = dict(zip(lone, style.MARKERS[1:], strict=False))
    return {name: [row for op in own for row in by_op[op]] for name, own in panels.items()}, markers


def _figure(sheet: Sheet, rows: Sequence[Row]) -> Figure:
    roof = roof_of(rows)
    dtypes = sorted({row["curve"].dtype for row in rows}, key=style.dtype_order)
    marks = [key(f"memory roof: {roof[1]}", color=style.INK, linewidth=1)] if roof else []
    notes = ["A point is a case. Intensity is flops over the bytes that the call must move."]
    if not all(row["peak_tflops"] for row in rows):
        marks.append(key("best rate of the dtype", color=style.MUTED, linewidth=1, linestyle=_BEST))
        notes.append("A dotted line is no limit: it stands where no compute roof is known, as for a norm.")
    products = _compute_roofs(rows)
    levels = [
        key(f"{row['product_dtype']} roof: {compute_roof_text(row)}", **_roof_look(row)) for row in products
    ]
    if any(row["cache"] == "warm" for row in rows):
        marks.append(key("warm, so it may pass the roof", **_look("", True)))
    by_op, markers = _panels(rows)
    named = [key(op, **_look("", False, marker) | _GREY) for op, marker in markers.items()]
    if len(markers) == len(style.MARKERS[1:]):
        named.append(key("any other operator", **_look("", False) | _GREY))
    keys = [[key(dtype, **_look(dtype, False)) for dtype in dtypes], marks, levels, named]
    latest, *others = run_ids(rows)
    runs = f"Run {latest} and {len(others)} more." if others else f"Run {latest}."
    figure, grid = canvas(sheet.title("roofline"), runs, keys, [" ".join(notes)], len(by_op))
    # Panels share their scales, so that the roof lies alike in each, and is always in view.
    peaks = [row["peak_tflops"] for row in products]
    ridges = [1000 * peak / roof[0] for peak in peaks] if roof else []
    xs = style.padded([*map(_intensity, rows), *ridges], least=2)
    under_roof = [xs[0] * 4 * roof[0] / 1000] if roof else []
    ys = style.padded([*(row["tflops"] for row in rows), *under_roof, *peaks], least=2)
    for axes, (op, own) in zip(grid, by_op.items(), strict=True):
        name_panel(axes, op)
        _panel(axes, own, xs, ys, roof[0] if roof else None, markers)
    return figure


def draw(frame: pd.DataFrame) -> dict[str, Figure]:
    """A figure for each SoC that has rows with `tflops`, by file stem: `Ascend910B3-roofline`."""
    if "tflops" not in frame or frame["tflops"].isna().all():
        return {}
    figures = {}
    for sheet in sheets(frame):
        ok = (row for row in sheet.rows if row["status"] == "ok")
        if rows := [row for row in ok if row["tflops"] and row["flops"] and row["bytes"]]:
            figures[f"{sheet.stem}-roofline"] = _figure(sheet, rows)
    return figures
