"""How a series looks: colour for its dtype, dashes for in place, a marker for the rest; and their legend."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from aclbench.plots import style
from aclbench.plots.series import Series, Variant

# Pale and behind the data, since a busy host gets most of its rows flagged.
HALO: dict[str, Any] = {"linestyle": "none", "marker": "o", "markersize": 11, "color": "#d6d6d6"}


class Point(NamedTuple):
    x: float
    y: float
    interval: tuple[float, float] | None
    flags: tuple[str, ...]


def _look(colour: str, inplace: bool, marker: str, joined: bool = True) -> dict[str, Any]:
    # A single point has no line to dash, so in place is hollow too.
    return {
        "color": colour,
        "linestyle": "none" if not joined else style.DASHED if inplace else "-",
        "linewidth": 1.6,
        "marker": marker,
        "markersize": (4.4 if joined else 5.2) * {"o": 1, "s": 1, "D": 0.9, "*": 1.6}.get(marker, 1.25),
        "markerfacecolor": style.PAPER if inplace else colour,
        "markeredgecolor": colour,
        "markeredgewidth": 0.9,
    }


def draw_series(axes: Axes, series: Series, points: Sequence[Point], marker: str) -> None:
    colour = style.dtype_colour(series.dtype)

    def add(xs: Sequence[float], ys: Sequence[float], **look: Any) -> None:
        axes.add_line(Line2D(xs, ys, **look))

    if bars := [(point.x, point.interval) for point in points if point.interval]:
        xs = [value for x, _ in bars for value in (x, x, math.nan)]
        ys = [value for _, ends in bars for value in (*ends, math.nan)]
        add(xs, ys, color=colour, linewidth=1, alpha=0.7, label="_interval", zorder=2)
    label = ", ".join([series.dtype, *["in place"] * series.inplace, series.variant.label])
    look = _look(colour, series.inplace, marker, series.joined and len(points) > 1)
    if series.dtype == "bfloat16" and len(points) > 1:
        # It often takes just as long as float16, which must show from under it.
        look.update(linewidth=0.9, markersize=look["markersize"] * 0.65)
    add([point.x for point in points], [point.y for point in points], label=label, zorder=3, **look)
    if flagged := [point for point in points if point.flags]:
        add(
            [point.x for point in flagged],
            [point.y for point in flagged],
            label="_flagged",
            zorder=1.8,
            **HALO,
        )


def legends(
    series: Sequence[Series], points: Sequence[Point], markers: Mapping[Variant, str]
) -> list[list[Line2D]]:
    """A legend each for the colours, the markers and the remaining marks that a page uses."""

    def key(label: str, **look: Any) -> Line2D:
        return Line2D([], [], label=label, **look)

    dtypes = sorted({one.dtype for one in series}, key=style.dtype_order)
    colours = [
        key(dtype, color=style.dtype_colour(dtype), linewidth=4, solid_capstyle="butt") for dtype in dtypes
    ]
    shown = sorted({one.variant for one in series})
    shapes = [key(variant.label, **_look(style.MUTED, False, markers[variant], False)) for variant in shown]
    others = [
        key("in place" if inplace else "out of place", **_look(style.MUTED, inplace, markers[shown[0]]))
        for inplace in sorted({one.inplace for one in series})
    ]
    if any(point.interval for point in points):
        others.append(key("95% interval", color=style.MUTED, linestyle="none", marker="|", markersize=10))
    if flags := sorted({flag for point in points for flag in point.flags}):
        others.append(key(f"flagged: {', '.join(flags)}", **HALO))
    if len(shown) == 1:
        return [colours, [*others, key(f"every case: {shown[0].label}", linestyle="none")]]
    return [colours, others, shapes]
