"""The limits and ticks of a chart's axes."""

from __future__ import annotations

import math
from collections.abc import Sequence

from matplotlib.axes import Axes

from aclbench.plots import style
from aclbench.plots.canvas import width_of
from aclbench.plots.charts import Chart
from aclbench.plots.marks import Point

TICK_WIDTH = 0.58  # inches


def y_limits(chart: Chart, points: Sequence[Point]) -> tuple[float, float]:
    """One wild interval may run off the axes; it must not flatten every line."""
    values = [point.y for point in points]
    least, most = min(values) / 2, max(values) * 2
    values += [min(max(end, least), most) for point in points for end in point.interval or ()]
    low, high = style.padded([*values, chart.roof[0]] if chart.roof else values, 0.04, 1.3)
    return low, max(high, chart.roof[0] * (high / low) ** 0.1) if chart.roof else high


def size_axis(axes: Axes, chart: Chart, xs: Sequence[float]) -> None:
    most = int(width_of(axes) / TICK_WIDTH)
    limits = style.padded([*xs, chart.cache[0]] if chart.cache else xs, 0.04)
    ticks = style.binary_ticks(*limits, most)
    if xs[0] == chart.zero:
        ticks = [xs[0], *style.binary_ticks(xs[1] / 1.2, limits[1], most - 1)]
        axes.axvline(math.sqrt(xs[0] * xs[1]), color=style.GRID, linewidth=4, zorder=1)
    style.log_axis(axes.xaxis, limits, ticks, chart.x_label)
    axes.set_xlabel(chart.x_title, **style.font(8.5, style.MUTED))
