"""The roofline: arithmetic rate against arithmetic intensity, for the operators that have a flop count."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from aclbench.analysis.cautions import compute_roof_text
from aclbench.analysis.impls import op_label
from aclbench.plots import style, targets
from aclbench.plots.canvas import WHOLE, Room, canvas, name_axis, name_panel, width_of
from aclbench.plots.marks import impl_keys, impl_look, key
from aclbench.plots.order import heaviest_first
from aclbench.plots.sheets import Sheet, impl_of, roof_of, run_ids, sheets
from aclbench.store.grouped import grouped
from aclbench.store.schema import Row
from aclbench.units import significant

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


def _colour(sheet: Sheet, dtype: str) -> str:
    """Of a dtype's lines. Where colours tell implementations, each dtype has a panel."""
    return style.MUTED if sheet.functions else style.dtype_colour(dtype)


def _roof_look(sheet: Sheet, row: Row) -> dict[str, Any]:
    dtype = row["curve"].dtype
    return {"color": _colour(sheet, dtype), "linewidth": 1 if dtype == "bfloat16" else 2}


def _panel(
    axes: Axes,
    sheet: Sheet,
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
        axes.plot([ridges[-1], xs[1]], [row["peak_tflops"]] * 2, label="_compute", **_roof_look(sheet, row))
    if peak:
        ends = xs[0], max(ridges) if all(row["peak_tflops"] for row in rows) else xs[1]
        axes.plot(ends, [x * peak / 1000 for x in ends], color=style.INK, linewidth=1, label="_roof")
    by_dtype = grouped(rows, lambda row: row["curve"].dtype)
    for dtype in sorted(by_dtype, key=style.dtype_order):
        own = by_dtype[dtype]
        if best := max((row["tflops"] for row in own if not row["peak_tflops"]), default=None):
            axes.axhline(best, color=_colour(sheet, dtype), linewidth=1, linestyle=_BEST, label="_best")
        kinds = grouped(own, lambda r: (r["cache"] == "warm", markers.get(op_label(r), "o"), impl_of(r)))
        for (warm, marker, impl), points in kinds.items():
            look = _look(dtype, warm, marker)
            if sheet.functions:
                look |= impl_look(sheet, impl) | {"markerfacecolor": style.PAPER if warm else "auto"}
            places = list(map(_intensity, points)), [row["tflops"] for row in points]
            axes.add_line(Line2D(*places, label=dtype, zorder=3 if marker == "o" else 4, **look))
            for row, x, y in zip(points, *places, strict=True):
                targets.add(axes, targets.about_row(row, f"{significant(x)} flop per byte"), x, y)


def _panels(sheet: Sheet, rows: Sequence[Row]) -> tuple[dict[str, list[Row]], dict[str, str]]:
    """Rows by panel, and by operator the markers in the one panel that those of a single dot share."""
    if sheet.functions:
        return grouped(rows, lambda row: f"{op_label(row | {'impl': None})}, {row['curve'].dtype}"), {}
    by_op = grouped(rows, op_label)
    ops = heaviest_first(by_op)
    lone = [op for op in ops if len({(row["flops"], row["dtype"], row["cache"]) for row in by_op[op]}) == 1]
    if len(lone) < 2:
        return {op: by_op[op] for op in ops}, {}
    panels = grouped(ops, lambda op: f"{len(lone)} operators of one size" if op in lone else op)
    markers = dict(zip(lone, style.MARKERS[1:], strict=False))
    return {name: [row for op in own for row in by_op[op]] for name, own in panels.items()}, markers


def _figure(sheet: Sheet, rows: Sequence[Row], room: Room) -> Figure:
    roof = roof_of(rows)
    dtypes = sorted({row["curve"].dtype for row in rows}, key=style.dtype_order)
    marks = [key(f"memory roof: {roof[1]}", color=style.INK, linewidth=1)] if roof else []
    notes = ["A point is a case. Intensity is flops over the bytes that the call must move."]
    if not all(row["peak_tflops"] for row in rows):
        marks.append(key("best rate of the dtype", color=style.MUTED, linewidth=1, linestyle=_BEST))
        notes.append("A dotted line is no limit: it stands where no compute roof is known, as for a norm.")
    products = _compute_roofs(rows)
    levels = [
        key(f"{row['product_dtype']} roof: {compute_roof_text(row)}", **_roof_look(sheet, row))
        for row in products
    ]
    if any(row["cache"] == "warm" for row in rows):
        marks.append(key("warm, so it may pass the roof", **_look("", True)))
    by_op, markers = _panels(sheet, rows)
    if (most := room.all_panels) and len(by_op) > most:
        notes.append(f"These are the first {most} of {len(by_op):,} panels; `aclbench plot` draws them all.")
        by_op = dict(islice(by_op.items(), most))
    named = [key(op, **_look("", False, marker) | _GREY) for op, marker in markers.items()]
    if len(markers) == len(style.MARKERS[1:]):
        named.append(key("any other operator", **_look("", False) | _GREY))
    keys = [[key(dtype, **_look(dtype, False)) for dtype in dtypes], marks, levels, named]
    if sheet.functions:
        keys[0] = impl_keys(sheet, map(impl_of, rows), linestyle="none")
    latest, *others = run_ids(rows)
    runs = f"Run {latest} and {len(others)} more." if others else f"Run {latest}."
    figure, grid = canvas(sheet.title("roofline"), runs, keys, [" ".join(notes), sheet.note], len(by_op))
    # Panels share their scales, so that the roof lies alike in each, and is always in view.
    peaks = [row["peak_tflops"] for row in products]
    ridges = [1000 * peak / roof[0] for peak in peaks] if roof else []
    xs = style.padded([*map(_intensity, rows), *ridges], least=2)
    under_roof = [xs[0] * 4 * roof[0] / 1000] if roof else []
    ys = style.padded([*(row["tflops"] for row in rows), *under_roof, *peaks], least=2)
    for axes, (op, own) in zip(grid, by_op.items(), strict=True):
        name_panel(axes, op)
        _panel(axes, sheet, own, xs, ys, roof[0] if roof else None, markers)
    return figure


def draw_each(found: Sequence[Sheet], room: Room = WHOLE) -> dict[str, Figure]:
    """A figure for each sheet that has rows with `tflops`, by file stem: `Ascend910B3-roofline`."""
    figures = {}
    for sheet in (one.untuned for one in found):
        ok = (row for row in sheet.rows if row["status"] == "ok")
        if rows := [row for row in ok if row["tflops"] and row["flops"] and row["bytes"]]:
            figures[f"{sheet.stem}-roofline"] = _figure(sheet, rows, room)
    return figures


def draw(frame: pd.DataFrame) -> dict[str, Figure]:
    return draw_each(sheets(frame)) if "tflops" in frame and frame["tflops"].notna().any() else {}
