"""The roofline: arithmetic rate against arithmetic intensity, for the operators that have a flop count."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from aclbench.plots import style
from aclbench.plots.canvas import canvas, width_of
from aclbench.plots.series import Sheet, grouped, sheets
from aclbench.store.schema import Row
from aclbench.units import significant

Limits = tuple[float, float]

_ROOFS = {"measured": "a cold copy in the run", "table": "the SoC's listed peak", "user": "--peak-gbps"}
_BEST = (0, (1, 2))


def _intensity(row: Row) -> float:
    return float(row["flops"] / row["bytes"])


def _look(dtype: str, warm: bool) -> dict[str, Any]:
    colour = style.dtype_colour(dtype)
    # The half types often coincide, and the one drawn later must not hide the other.
    size = 4.2 if dtype == "bfloat16" else 6.2
    face = style.PAPER if warm else colour
    return {"linestyle": "none", "marker": "o", "markersize": size, "color": colour, "markerfacecolor": face}


def _ticks(limits: Limits) -> Sequence[float]:
    return style.decimal_ticks(*limits, 6)


def _panel(axes: Axes, rows: Sequence[Row], limits: tuple[Limits, Limits], peak_gbps: float | None) -> None:
    xs, ys = limits
    style.log_axis(axes.xaxis, xs, _ticks(xs), lambda value: f"{value:g}")
    style.log_axis(axes.yaxis, ys, _ticks(ys), lambda value: f"{value:g}")
    axes.set_xlabel("flop per byte", **style.font(8.5, style.MUTED))
    axes.set_ylabel("TFLOP/s", **style.font(8.5, style.MUTED))
    axes.yaxis.set_label_coords(-0.62 / width_of(axes), 0.5)
    if peak_gbps:
        axes.plot(xs, [x * peak_gbps / 1000 for x in xs], color=style.INK, linewidth=1, label="_roof")
    for dtype, own in sorted(
        grouped(rows, lambda row: row["dtype"]).items(), key=lambda g: style.dtype_order(g[0])
    ):
        best = max(row["tflops"] for row in own)
        axes.axhline(best, color=style.dtype_colour(dtype), linewidth=1, linestyle=_BEST, label="_best")
        for warm, points in grouped(own, lambda row: row["cache"] == "warm").items():
            rates = [row["tflops"] for row in points]
            axes.add_line(
                Line2D(list(map(_intensity, points)), rates, label=dtype, zorder=3, **_look(dtype, warm))
            )


def _figure(sheet: Sheet, rows: Sequence[Row]) -> Figure:
    roof = next((row for row in reversed(rows) if row["peak_gbps"]), None)
    dtypes = sorted({row["dtype"] for row in rows}, key=style.dtype_order)
    marks = [Line2D([], [], color=style.MUTED, linewidth=1, linestyle=_BEST, label="best rate of the dtype")]
    if roof:
        source = _ROOFS.get(roof["peak_source"], "as stored")
        label = f"memory roof: {significant(roof['peak_gbps'])} GB/s, {source}"
        marks.insert(0, Line2D([], [], color=style.INK, linewidth=1, label=label))
    if any(row["cache"] == "warm" for row in rows):
        marks.append(Line2D([], [], label="warm, so it may pass the roof", **_look("", True)))
    keys = [[Line2D([], [], label=dtype, **_look(dtype, False)) for dtype in dtypes], marks]
    origin = [(sheet.backend or "").upper(), "" if sheet.source == "measured" else "imported"]
    runs = list(dict.fromkeys(str(row["run_id"]) for row in reversed(rows)))
    notes = [
        "A point is a case. Intensity is flops over the bytes that the call must move. No peak rate of the "
        "arithmetic units is known here, so the dotted lines are the best that was reached, not a limit."
    ]
    by_op = grouped(rows, lambda row: row["op"])
    figure, grid = canvas(
        f"Roofline ({', '.join(filter(None, origin)) or 'measured'}): {sheet.soc}",
        f"Run {runs[0]}" + (f" and {len(runs) - 1} more." if len(runs) > 1 else "."),
        keys,
        notes,
        len(by_op),
        min(len(by_op), 2 if len(by_op) <= 4 else 3),
    )
    # Panels share their scales, so that the roof lies alike in each, and is always in view.
    xs = style.padded([_intensity(row) for row in rows], least=2)
    under_roof = [xs[0] * 4 * roof["peak_gbps"] / 1000] if roof else []
    limits = xs, style.padded([*(row["tflops"] for row in rows), *under_roof], least=2)
    for axes, (op, own) in zip(grid, by_op.items(), strict=True):
        axes.set_title(op, loc="left", y=1, pad=5, **style.font(9.5, weight="bold"))
        _panel(axes, own, limits, roof["peak_gbps"] if roof else None)
    return figure


def draw(frame: pd.DataFrame) -> dict[str, Figure]:
    """A figure for each SoC that has rows with `tflops`, by file stem: `Ascend910B3-roofline`."""
    if "tflops" not in frame or frame["tflops"].isna().all():
        return {}
    figures = {}
    for sheet in sheets(frame):
        if rows := [
            row
            for row in sheet.rows
            if row["status"] == "ok" and row["tflops"] and row["flops"] and row["bytes"]
        ]:
            figures[f"{sheet.stem}-roofline"] = _figure(sheet, rows)
    return figures
