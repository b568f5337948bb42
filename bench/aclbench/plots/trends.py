"""Trend plots: a series over time, with its change points and changes of version marked."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from datetime import timezone
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator

from aclbench.analysis.impls import op_label
from aclbench.gate.arrays import close_gaps, count, median
from aclbench.gate.timeline import DEVICE, WORKSPACE, Floats, Timeline
from aclbench.gate.wording import METRIC_NAMES, percent
from aclbench.plots import style
from aclbench.plots.canvas import canvas, width_of
from aclbench.plots.marks import key
from aclbench.store.differences import new_versions
from aclbench.store.grouped import grouped
from aclbench.store.manifest import slug
from aclbench.store.schema import Row, records
from aclbench.units import format_bytes, plural

_MOST_PANELS, _MOST_VERSIONS, _FIRST_RUNS = 12, 26, 5
_LINE, _SLOWER, _FASTER = "#0072b2", "#d55e00", "#009e73"
_DRIFT = (0, (1, 1))
_VERSION: dict[str, Any] = {"color": style.MUTED, "linestyle": ":", "linewidth": 1.0}


class _TimeAxis:
    """What the figures of one series share: the time axis and the marks on it."""

    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline
        manifests = [run.manifest for run in timeline.runs]
        self.times = [manifest.time.astimezone(timezone.utc) for manifest in manifests]
        self.days: Floats = np.array([time.timestamp() / 86400 for time in self.times])
        self.days += dates.date2num(np.datetime64("1970-01-01"))  # type: ignore[no-untyped-call]
        changed = enumerate((new_versions(*pair) for pair in pairwise(manifests)), 1)
        self.versions = [(run, ", ".join(names)) for run, names in changed if names]

    def _version_notes(self) -> list[str]:
        shown = self.versions[-_MOST_VERSIONS:]
        told = [f"{chr(65 + i)}: {text} ({self.times[run]:%Y-%m-%d})" for i, (run, text) in enumerate(shown)]
        if earlier := len(self.versions) - len(shown):
            told.append(f"{earlier} earlier changes are not marked")
        return ["; ".join(told)] if told else []

    def figure(
        self, title: str, about: str, keys: list[Line2D], notes: list[str], panels: int
    ) -> tuple[Figure, list[Axes]]:
        span = f"{plural(len(self.times), 'run')}, {self.times[0]:%Y-%m-%d} to {self.times[-1]:%Y-%m-%d} UTC."
        if self.versions:
            keys = [*keys, key("new version", **_VERSION)]
        heading, notes = f"{title}: {self.timeline.key}", self._version_notes() + notes
        return canvas(heading, f"{span} {about}", [keys], notes, panels)

    def finish(self, axes: Axes, title: str, label: Callable[[float], str]) -> None:
        axes.set_title(style.fit(title, width_of(axes), 9.5), loc="left", pad=13, **style.font(9.5))
        span = max(self.days[-1] - self.days[0], 1 / 1440)
        axes.set_xlim(self.days[0] - 0.03 * span, self.days[-1] + 0.03 * span)
        locator = dates.AutoDateLocator(timezone.utc, minticks=2, maxticks=6)  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(
            dates.ConciseDateFormatter(locator, timezone.utc, show_offset=False)  # type: ignore[no-untyped-call]
        )
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: label(value)))
        lettered = -np.inf
        for index, (run, _) in enumerate(self.versions[-_MOST_VERSIONS:]):
            day = self.days[run]
            axes.axvline(day, zorder=1, **_VERSION)
            if (day - lettered) / span * width_of(axes) > 0.11:
                lettered, place = day, axes.get_xaxis_transform()
                axes.text(
                    day, 1.01, chr(65 + index), transform=place, ha="center", **style.font(8, style.MUTED)
                )


def _operators(axis: _TimeAxis) -> Figure | None:
    packed = close_gaps(values := axis.timeline.trusted(DEVICE))[0]
    early = np.arange(len(packed))[:, None] < len(packed) - count(packed) + _FIRST_RUNS
    moved = 100 * (values / median(np.where(early, packed, np.nan)) - 1)
    names = np.array([op_label(case) for case in records(axis.timeline.cases)], dtype=object)
    by_op = {op: moved[:, names == op] for op in dict.fromkeys(names[count(values) > 1])}
    if not by_op:
        return None
    widest = sorted(by_op, key=lambda op: -np.nanmax(np.abs(median(by_op[op].T))))[:_MOST_PANELS]
    left_out = f"The {len(widest)} of {len(by_op)} operators that moved most; name others to see them."
    figure, grid = axis.figure(
        "Device time by operator",
        f"Each case against the median of its first {_FIRST_RUNS} runs; higher is slower.",
        [
            key("median case", color=_LINE),
            key("middle 90% of the cases", color=_LINE, alpha=0.2, linewidth=8, solid_capstyle="butt"),
        ],
        [left_out] if len(by_op) > len(widest) else [],
        len(widest),
    )
    for axes, op in zip(grid, widest, strict=True):
        ran = count(by_op[op].T) > 0
        low, mid, high = np.nanpercentile(by_op[op][ran], [5, 50, 95], axis=1)
        axes.fill_between(axis.days[ran], low, high, color=_LINE, alpha=0.2, linewidth=0)
        axes.plot(axis.days[ran], mid, color=_LINE, linewidth=1.3)
        axes.set_ylim(min(-5, 1.1 * low.min()), max(5, 1.1 * high.max()))
        title = f"{op}, {plural(by_op[op].shape[1], 'case')}"
        axis.finish(axes, title, lambda value: f"{value:+,g}%" if value else "0")
    return figure


def _chosen(changed: Iterable[Sequence[Row]]) -> list[Sequence[Row]]:
    """The largest change of each operator and run before the second of any, and the device's first."""

    def size(points: Sequence[Row]) -> float:
        return max(np.inf if point["change"] is None else abs(point["change"]) for point in points)

    seen: Counter[tuple[str, str, str]] = Counter()
    ranked: list[tuple[int, bool, int, Sequence[Row]]] = []
    for points in sorted(changed, key=size, reverse=True):
        story = points[-1]["op"], points[-1]["metric"], points[-1]["run_id"]
        seen[story] += 1
        ranked.append((seen[story], points[0]["metric"] != DEVICE, len(ranked), points))
    return [entry[-1] for entry in sorted(ranked)[:_MOST_PANELS]]


def _draw_case(axis: _TimeAxis, axes: Axes, case_id: str, metric: str, points: Sequence[Row]) -> None:
    timeline = axis.timeline
    values = timeline.trusted(metric)[:, timeline.cases["case_id"].tolist().index(case_id)]
    ran = ~np.isnan(values)
    axes.plot(axis.days[ran], values[ran], color=_LINE, linewidth=0.6, marker="o", markersize=2.2)
    day_of = {run.id: day for run, day in zip(timeline.runs, axis.days, strict=True)}
    for point in points:
        day, colour = day_of[point["run_id"]], _SLOWER if point["after"] > point["before"] else _FASTER
        line = {"color": colour, "linewidth": 2.5, "linestyle": "-" if point["kind"] == "step" else _DRIFT}
        axes.plot([day, day], [point["before"], point["after"]], zorder=3, **line)  # type: ignore[arg-type]
    low, high = values[ran].min(), values[ran].max()
    room = max(0.08 * (high - low), 0.03 * high) or 1
    axes.set_ylim(max(0, low - room), high + room)
    moves = ", ".join(percent(point["change"]) for point in points[-2:])
    if metric != DEVICE:
        axes.text(0.02, 0.97, METRIC_NAMES[metric], transform=axes.transAxes, va="top", **style.font(9.5))
    label = format_bytes if metric == WORKSPACE else style.time_label
    axis.finish(axes, f"{case_id}: {moves}" if moves else case_id, label)


def _cases(axis: _TimeAxis, changes: pd.DataFrame) -> Figure | None:
    changed = grouped(records(changes), lambda row: (row["case_id"], row["metric"]))
    panels = {(points[0]["case_id"], points[0]["metric"]): points for points in _chosen(changed.values())}
    left_out = (
        f"{len(panels)} of the {len(changed):,} figures that changed; narrow with --case to see others."
    )
    notes = [left_out] if len(changed) > len(panels) else []
    measured = axis.timeline.cases["case_id"][count(axis.timeline.trusted(DEVICE)) > 1]
    every = {**{(case_id, DEVICE): () for case_id in measured}, **panels}
    if len(every) <= _MOST_PANELS:
        panels = every
    if not panels:
        return None
    keys = [key("a run", color=_LINE, linewidth=0.6, marker="o", markersize=3)]
    if changed:
        keys.append(key("change for the worse", color=_SLOWER, linewidth=2.5))
        keys.append(key("change for the better", color=_FASTER, linewidth=2.5))
    if (changes["kind"] == "drift").any():
        keys.append(key("by a slow drift", color=style.MUTED, linewidth=2.5, linestyle=_DRIFT))
    about = "Device time, unless a panel names another figure. The axes do not start at zero."
    figure, grid = axis.figure("Cases over time", about, keys, notes, len(panels))
    for axes, ((case_id, metric), points) in zip(grid, panels.items(), strict=True):
        _draw_case(axis, axes, case_id, metric, points)
    return figure


def draw(histories: Sequence[tuple[Timeline, pd.DataFrame]]) -> dict[str, Figure]:
    """For each series and its change points, a figure of its operators and one of cases, by file stem."""
    figures: dict[str, Figure] = {}
    stems: list[str] = []
    for timeline, changes in histories:
        of = timeline.key
        parts = (of.soc, of.source != "measured" and of.source, of.series)
        stems.append("-".join(["trend", *(slug(part) for part in parts if part)]))
        twins = [stem.lower() for stem in stems].count(stems[-1].lower())
        stem, axis = f"{stems[-1]}-{twins}" if twins > 1 else stems[-1], _TimeAxis(timeline)
        for name, figure in (("operators", _operators(axis)), ("cases", _cases(axis, changes))):
            if figure is not None:
                figures[f"{stem}-{name}"] = figure
    return figures
