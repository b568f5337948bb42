"""What the latency and the bandwidth chart each take from a row, their axes, and what they mark."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from matplotlib.axes import Axes

from aclbench.plots import style
from aclbench.plots.canvas import name_axis, width_of
from aclbench.plots.sheets import X_TITLE, Sheet, roof_of
from aclbench.plots.targets import About
from aclbench.socs import SOCS, canonical_soc
from aclbench.store.schema import Row, flags_of
from aclbench.units import count_label, format_bytes

TICK_WIDTH = 0.58  # inches
_PHASES = {
    "query": "query: the host plans the call (GetWorkspaceSize)",
    "launch": "launch: the host queues the kernels",
    "device": "device: the kernels run",
}


class Point(NamedTuple):
    x: float
    y: float
    interval: tuple[float, float] | None
    flags: tuple[str, ...]
    about: About | Row | None = None


def _size_label(zero: float | None, x: float) -> str:
    return "0" if x == zero else count_label(x)


@dataclass(frozen=True)
class Chart:
    """One kind of plot. Each of `measures` turns a row into a point, and has axes of its own."""

    name: str
    measures: dict[str, Callable[[Row], Point | None]]
    x_title: str
    x_label: Callable[[float], str]
    y_label: Callable[[float], str]
    notes: list[str]
    lacking: str  # why an `ok` row has no point
    figure: str  # the column that a ranking sorts by and writes out
    roof: tuple[float, str] | None = None
    cache: tuple[float, str] | None = None
    zero: float | None = None  # where on the x axis empty tensors stand

    def along(self, title: str) -> Chart:
        """For a panel whose x axis is a named size, if `title` names one."""
        if not title:
            return self
        return replace(self, x_title=title, x_label=partial(_size_label, self.zero), cache=None)

    def points(self, rows: Sequence[Row], measure: str | None = None) -> list[Point]:
        chosen = self.measures.values() if measure is None else [self.measures[measure]]
        return [point for of in chosen for row in rows if (point := of(row))]

    def draws(self, row: Row) -> bool:
        return any(of(row) for of in self.measures.values())

    def y_limits(self, rows: Sequence[Row]) -> style.Limits:
        """One wild interval may run off the axes; it must not flatten every line."""
        points = self.points(rows)
        values = [point.y for point in points]
        least, most = min(values) / 2, max(values) * 2
        values += [min(max(end, least), most) for point in points for end in point.interval or ()]
        low, high = style.padded([*values, self.roof[0]] if self.roof else values, 0.04, 1.3)
        return low, max(high, self.roof[0] * (high / low) ** 0.1) if self.roof else high

    def xs(self, rows: Sequence[Row]) -> list[float]:
        return sorted({point.x for point in self.points(rows)})

    def set_x_axis(self, axes: Axes, xs: Sequence[float]) -> None:
        most = int(width_of(axes) / TICK_WIDTH)
        limits = style.padded([*xs, self.cache[0]] if self.cache else xs, 0.04)
        ticks = style.binary_ticks(*limits, most)
        if xs[0] == self.zero:
            ticks = [xs[0], *style.binary_ticks(xs[1] / 1.2, limits[1], most - 1)]
            axes.axvline(math.sqrt(xs[0] * xs[1]), color=style.GRID, linewidth=4, zorder=1)
        style.log_axis(axes.xaxis, limits, self.x_label, ticks)
        name_axis(axes.xaxis, style.fit(self.x_title, width_of(axes) + 0.8, 8.5))


def _point(row: Row, x: float, y: float, low: float | None, high: float | None) -> Point:
    interval = (low, high) if low is not None and high is not None else None
    return Point(float(x), y, interval, tuple(flags_of(row)) if row["flags"] else (), row)


def latency(rows: list[Row], wanted: Iterable[str] = _PHASES) -> Chart:
    # A log axis has no 0, so empty tensors stand two ticks or so to the left of the smallest size.
    sizes = [row["x"] for row in rows if row["x"]] or [1]
    zero = min(sizes) / max(4, (max(sizes) / min(sizes)) ** 0.2)

    def measure(phase: str) -> Callable[[Row], Point | None]:
        time, low, high = (f"{phase}{end}_us" for end in ("", "_lo", "_hi"))

        def point(row: Row) -> Point | None:
            return _point(row, row["x"] or zero, row[time], row[low], row[high]) if row[time] else None

        return point

    phases = [phase for phase in wanted if any(row[f"{phase}_us"] for row in rows)]
    meanings = f"{'; '.join(_PHASES[phase] for phase in phases)}." if len(phases) > 1 else ""
    return Chart(
        name="latency",
        measures={phase: measure(phase) for phase in phases},
        x_title=X_TITLE,
        x_label=partial(_size_label, zero),
        y_label=style.time_label,
        notes=[f"Lower is better. {meanings}"],
        lacking="with no size or no time above 0",
        figure="device_us",
        zero=zero,
    )


def _rate(row: Row) -> Point | None:
    x = row["x"] if row["curve"].axis.name else row["bytes"]
    if not (row["gbps"] and x) or (row["bytes"] or 0) <= 0:
        return None
    times = row["device_hi_us"], row["device_lo_us"]
    low, high = (row["bytes"] / time / 1000 if time else None for time in times)
    return _point(row, x, row["gbps"], low, high)


BANDWIDTH = Chart(
    name="bandwidth",
    measures={"": _rate},
    x_title="bytes read and written",
    x_label=format_bytes,
    y_label=style.rate_label,
    notes=["Bytes over device time; higher is better. Each input counts once, and each output once."],
    lacking="empty or with no known byte count",
    figure="gbps",
)


def bandwidth(sheet: Sheet, rows: list[Row], l2_bytes: Mapping[str, int]) -> Chart:
    """With the sheet's roof and cache."""
    notes, roof = list(BANDWIDTH.notes), roof_of(rows)
    if len({row["peak_gbps"] for row in rows if row["peak_gbps"]}) > 1:
        notes.append("The runs' roofs differ; the latest is drawn.")
    if not roof:
        notes.append("No roof is known.")
    elif any(row["cache"] == "warm" for row in rows):
        notes.append("Warm data comes from the cache, so it may pass the roof.")
    if any(row["bound"] == "compute" for row in rows):
        notes.append("Some products are bound by compute and cannot reach this roof; see the roofline.")
    known = SOCS.get(canonical_soc(sheet.soc))
    size = l2_bytes.get(sheet.soc) or (known.l2_bytes if known else None)
    name = "last-level cache" if sheet.backend == "cpu" else "L2"
    cache = (size, f"{name} {format_bytes(size)}") if size else None
    return replace(BANDWIDTH, notes=[" ".join(notes)], roof=roof, cache=cache)
