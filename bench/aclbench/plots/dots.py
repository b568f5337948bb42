"""A ranking with a line of text for each case, for the cases that make no curve."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from aclbench.plots import marks, style, targets
from aclbench.plots.canvas import lined, name_axis, width_of
from aclbench.plots.charts import Point

MOST_CASES = 40


class Entry(NamedTuple):
    case_id: str
    text: str  # its figure, written at the end of its line
    points: Mapping[str, Point]  # by the name of their look; only `y` is placed


class Scale(NamedTuple):
    title: str
    label: Callable[[float], str]
    rule: tuple[float, str] | None = None  # a value to mark, and its name


def ranking(
    title: str,
    subtitle: str,
    notes: Sequence[str],
    entries: Sequence[Entry],
    looks: Mapping[str, dict[str, Any]],
    scale: Scale,
) -> Figure:
    """One page, of the first `entries`."""
    shown = entries[:MOST_CASES]
    if len(shown) < len(entries):
        notes = [
            *notes,
            f"These are the first {len(shown)} of {len(entries):,} cases. `aclbench show` has them all, and "
            "`aclbench plot --op NAME` draws others.",
        ]
    points = [point for entry in shown for point in entry.points.values()]
    used = {name: look for name, look in looks.items() if any(name in entry.points for entry in shown)}
    keys = [marks.key(name, linestyle="none", **look) for name, look in used.items() if name]
    if scale.rule:
        keys.append(marks.key(scale.rule[1], color=style.INK, linewidth=1))
    if any(point.interval for point in points):
        keys.append(marks.key("95% interval", color=style.MUTED, linewidth=1))
    step = max(0.17 + 0.05 * len(used), 0.6 / len(shown))
    names = [entry.case_id for entry in shown]
    figure, axes = lined(title, subtitle, keys + marks.flag_keys(points), notes, names, step, striped=True)
    for index, (name, look) in enumerate(used.items()):
        shift = 0.7 * ((index + 0.5) / len(used) - 0.5)  # so that equal figures do not hide each other
        own = {y + shift: entry.points[name] for y, entry in enumerate(shown) if name in entry.points}
        xs = [point.y for point in own.values()]
        axes.add_line(Line2D(xs, list(own), label=name or "case", zorder=3, linestyle="none", **look))
        for y, point in own.items():
            if point.about:
                targets.add(axes, point.about, point.y, y)
        if bars := {y: point.interval for y, point in own.items() if point.interval}:
            ends = [end for interval in bars.values() for end in (*interval, math.nan)]
            ys = [y for y in bars for _ in range(3)]
            axes.add_line(Line2D(ends, ys, color=look["color"], linewidth=1, label="_interval"))
        marks.draw_flags(axes, [point._replace(x=point.y, y=y) for y, point in own.items()])
    if scale.rule:
        axes.axvline(scale.rule[0], color=style.INK, linewidth=1, label="_rule")
    low, high = style.padded([*(point.y for point in points), *(scale.rule or ())[:1]], 0.04, 1.2)
    room = (0.15 + max(style.text_width(entry.text, 8.5) for entry in shown)) / width_of(axes)
    limits = low, low * (high / low) ** (1 / (1 - room))
    most = max(3, int(width_of(axes) * (1 - room) / 0.9))
    style.log_axis(axes.xaxis, limits, scale.label, style.decimal_ticks(low, high, most))
    name_axis(axes.xaxis, scale.title)
    axes.tick_params(labeltop=len(shown) > 15)
    for y, entry in enumerate(shown):
        place = axes.get_yaxis_transform()
        axes.text(0.995, y, entry.text, transform=place, ha="right", va="center", **style.font(8.5))
    return figure
