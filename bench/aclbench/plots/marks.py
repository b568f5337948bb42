"""How points look, and their legends.

Among one sheet's curves, colour is the dtype and a marker the rest. Where a sheet has several
implementations, both tell the implementation. Among sheets, both tell the sheet.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from aclbench.analysis.curves import Curve, Variant
from aclbench.ids import function_of
from aclbench.plots import style, targets
from aclbench.plots.charts import Point
from aclbench.plots.sheets import Sheet, impl_of, roof_of

# Pale and behind the data, since a busy host gets most of its rows flagged.
_HALO: dict[str, Any] = {"linestyle": "none", "marker": "o", "markersize": 11, "color": "#d6d6d6"}
# Okabe and Ito's palette without its yellow, which is faint on white. Markers tell them apart in grey too.
_SHEET_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")


def key(label: str, **look: Any) -> Line2D:
    """An entry of a legend."""
    return Line2D([], [], label=label, **look)


def draw_points(axes: Axes, points: Sequence[Point], label: str, zorder: float = 3, **look: Any) -> None:
    axes.add_line(Line2D([p.x for p in points], [p.y for p in points], label=label, zorder=zorder, **look))
    for point in points:
        if point.about:
            targets.add(axes, point.about, point.x, point.y)


def draw_flags(axes: Axes, points: Sequence[Point]) -> None:
    if flagged := [point._replace(about=None) for point in points if point.flags]:
        draw_points(axes, flagged, "_flagged", 1.8, **_HALO)


def flag_keys(points: Sequence[Point]) -> list[Line2D]:
    flags = sorted({flag for point in points for flag in point.flags})
    return [key(f"flagged: {', '.join(flags)}", **_HALO)] if flags else []


def nth_look(place: int) -> dict[str, Any]:
    colour, marker = (each[place % len(each)] for each in (_SHEET_COLOURS, style.MARKERS))
    size = 4.8 * (1 if marker in "osD" else 1.2)
    return {"color": colour, "marker": marker, "markersize": size, "linewidth": 1.4}


def sheet_look(sheet: Sheet) -> dict[str, Any]:
    return nth_look(sheet.place)


def impl_look(sheet: Sheet, impl: str) -> dict[str, Any]:
    return nth_look(sheet.functions.index(function_of(impl)))


def impl_keys(sheet: Sheet, impls: Iterable[str], **look: Any) -> list[Line2D]:
    ordered = sorted(dict.fromkeys(impls), key=lambda impl: sheet.functions.index(function_of(impl)))
    return [key(impl, **impl_look(sheet, impl) | look) for impl in ordered]


def sheet_key(sheet: Sheet) -> Line2D:
    about = f"roof {roof[1]}" if (roof := roof_of(sheet.rows)) else "no roof known"
    return key(f"{style.fit(sheet.name, 2.2, 9)}: {about}", **sheet_look(sheet))


def form_look(inplace: bool, joined: bool = True) -> dict[str, Any]:
    """A single point has no line to dash, so in place is hollow too."""
    line = "none" if not joined else style.DASHED if inplace else "-"
    return {"linestyle": line, "markerfacecolor": style.PAPER if inplace else "auto"}


def _look(colour: str, inplace: bool, marker: str, joined: bool = True) -> dict[str, Any]:
    size = (4.4 if joined else 5.2) * {"o": 1, "s": 1, "D": 0.9, "*": 1.6}.get(marker, 1.25)
    look = {"color": colour, "linewidth": 1.4, "marker": marker, "markersize": size, "markeredgewidth": 0.9}
    return look | form_look(inplace, joined)


def draw_intervals(axes: Axes, points: Sequence[Point], colour: str) -> None:
    if bars := [(point.x, point.interval) for point in points if point.interval]:
        xs = [value for x, _ in bars for value in (x, x, math.nan)]
        ys = [value for _, ends in bars for value in (*ends, math.nan)]
        axes.add_line(Line2D(xs, ys, color=colour, linewidth=1, alpha=0.7, label="_interval", zorder=2))


def interval_keys(points: Sequence[Point]) -> list[Line2D]:
    if not any(point.interval for point in points):
        return []
    return [key("95% interval", color=style.MUTED, linestyle="none", marker="|", markersize=10)]


def draw_curve(
    axes: Axes, sheet: Sheet, curve: Curve, points: Sequence[Point], markers: Mapping[Variant, str]
) -> None:
    joined = curve.joined and len(points) > 1
    if sheet.functions:
        look = impl_look(sheet, impl_of(curve.rows[0])) | form_look(curve.inplace, joined)
    else:
        look = _look(style.dtype_colour(curve.dtype), curve.inplace, markers[curve.variant], joined)
    draw_intervals(axes, points, look["color"])
    form = ", in place" if curve.inplace else ""
    draw_points(axes, points, f"{curve.dtype}{form}, {curve.variant.label}", **look)
    draw_flags(axes, points)


def legends(
    sheet: Sheet, curves: Sequence[Curve], points: Sequence[Point], markers: Mapping[Variant, str]
) -> list[list[Line2D]]:
    """A legend each for the colours, the markers and the remaining marks that a page uses."""
    others = interval_keys(points) + flag_keys(points)
    if sheet.functions:
        in_place = [key("in place", **_look(style.MUTED, True, "o"))] * any(one.inplace for one in curves)
        return [impl_keys(sheet, (impl_of(one.rows[0]) for one in curves)), in_place + others]
    dtypes = sorted({one.dtype for one in curves}, key=style.dtype_order)
    colours = [
        key(dtype, color=style.dtype_colour(dtype), linewidth=4, solid_capstyle="butt") for dtype in dtypes
    ]
    shown = sorted({one.variant for one in curves})
    shapes = [key(variant.label, **_look(style.MUTED, False, markers[variant], False)) for variant in shown]
    forms = [
        key("in place" if inplace else "out of place", **_look(style.MUTED, inplace, markers[shown[0]]))
        for inplace in sorted({one.inplace for one in curves})
    ]
    if len(shown) == 1:
        return [colours, [*forms, *others, key(f"every case: {shown[0].label}", linestyle="none")]]
    return [colours, forms + others, shapes]
