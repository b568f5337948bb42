"""Trend plots: a series over time, with its change points and changes of version marked."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import timezone
from itertools import chain, pairwise
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator

from aclbench.analysis.impls import op_label
from aclbench.analysis.statuses import State
from aclbench.gate.arrays import close_gaps, count, median
from aclbench.gate.timeline import DEVICE, WORKSPACE, Floats, Timeline
from aclbench.gate.wording import METRIC_NAMES, amount, percent
from aclbench.plots import style, targets
from aclbench.plots.canvas import WHOLE, Room, canvas, numbered, page_title, paged, width_of
from aclbench.plots.marks import key
from aclbench.store.differences import new_versions
from aclbench.store.grouped import grouped, split
from aclbench.store.manifest import slug
from aclbench.store.schema import Row, records
from aclbench.units import format_bytes, plural

_MOST_PANELS, _MOST_FAILING, _MOST_VERSIONS, _FIRST_RUNS = 12, 36, 26, 5
_LINE, _SLOWER, _FASTER = "#0072b2", "#d55e00", "#009e73"
_DRIFT = (0, (1, 1))
_VERSION: dict[str, Any] = {"color": style.MUTED, "linestyle": ":", "linewidth": 1.0}
_FAILED: dict[str, Any] = {"color": "#b3261e", "linestyle": "none", "marker": "X", "markersize": 6}
_UNTIMED: dict[str, Any] = {
    "color": style.MUTED,
    "linestyle": "none",
    "marker": "s",
    "markerfacecolor": "none",
}
_STRIP = 0.14  # of a panel's height, for the nights that have no time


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

    def mark(self, axes: Axes, run: int, y: float, name: str, ids: Sequence[str], *figures: str) -> None:
        where, run_id = f"{self.timeline.key}, {self.times[run]:%Y-%m-%d}", self.timeline.runs[run].id
        about = targets.About(name, where, (*figures, f"run {run_id}"), run_id, tuple(ids), "night")
        targets.add(axes, about, self.days[run], y)

    def _version_notes(self) -> list[str]:
        shown = self.versions[-_MOST_VERSIONS:]
        told = [f"{chr(65 + i)}: {text} ({self.times[run]:%Y-%m-%d})" for i, (run, text) in enumerate(shown)]
        if earlier := len(self.versions) - len(shown):
            told.append(f"{earlier} earlier changes are not marked")
        return ["; ".join(told)] if told else []

    def figure(
        self,
        title: str,
        about: str,
        keys: list[Line2D],
        notes: list[str],
        panels: int,
        page: tuple[int, int] = (1, 1),
    ) -> tuple[Figure, list[Axes]]:
        span = f"{plural(len(self.times), 'run')}, {self.times[0]:%Y-%m-%d} to {self.times[-1]:%Y-%m-%d} UTC."
        if self.versions:
            keys = [*keys, key("new version", **_VERSION)]
        heading, notes = page_title(f"{title}: {self.timeline.key}", *page), self._version_notes() + notes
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


def _operators(axis: _TimeAxis, room: Room) -> Figure | None:
    packed = close_gaps(values := axis.timeline.trusted(DEVICE))[0]
    early = np.arange(len(packed))[:, None] < len(packed) - count(packed) + _FIRST_RUNS
    moved = 100 * (values / median(np.where(early, packed, np.nan)) - 1)
    names = np.array([op_label(case) for case in records(axis.timeline.cases)], dtype=object)
    by_op = {op: moved[:, names == op] for op in dict.fromkeys(names[count(values) > 1])}
    if not by_op:
        return None
    widest = sorted(by_op, key=lambda op: -np.nanmax(np.abs(median(by_op[op].T))))[: room.panels]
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
        line = np.full(len(ran), np.nan)
        line[ran] = mid
        drawn = ran | (axis.timeline.states[:, names == op] > State.ABSENT).any(axis=1)  # a lapse is a gap
        axes.plot(axis.days[drawn], line[drawn], color=_LINE, linewidth=1.3, marker=".", markersize=2)
        axes.set_ylim(min(-5, 1.1 * low.min()), max(5, 1.1 * high.max()))
        title = f"{op}, {plural(by_op[op].shape[1], 'case')}"
        ids = tuple(axis.timeline.cases["case_id"][names == op])
        for run, *moves in zip(np.flatnonzero(ran).tolist(), mid / 100, low / 100, high / 100, strict=True):
            typical, *ends = map(percent, moves)
            timed = plural(int(np.isfinite(by_op[op][run]).sum()), "timed case")
            told = (
                f"{typical} against their first runs, the median of {timed}",
                f"middle 90%: {' to '.join(ends)}",
            )
            axis.mark(axes, run, 100 * moves[0], title, ids, *told)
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


def _lapses(timeline: Timeline, case: int) -> dict[int, State]:
    """By run, what went wrong. An earlier run that lacks the case may be of another sweep."""
    states = list(map(State, timeline.states[:, case]))
    last = max(run for run, state in enumerate(states) if state != State.ABSENT)
    return {
        run: state
        for run, state in enumerate(states)
        if state != State.OK and (state != State.ABSENT or run > last)
    }


def _is_failure(state: State) -> bool:
    return state.failed or state == State.IMPRECISE


def _word(state: State) -> str:
    return {State.ABSENT: "not in the run", State.CUT: "skipped"}.get(state, state.word)


def _draw_case(
    axis: _TimeAxis, axes: Axes, case: int, metric: str, points: Sequence[Row], verdict: str
) -> None:
    timeline = axis.timeline
    case_id, values = timeline.cases["case_id"].iloc[case], timeline.trusted(metric)[:, case]
    ran, lapses = ~np.isnan(values), _lapses(timeline, case)
    drawn = ran | np.isin(np.arange(len(ran)), list(lapses))  # the line breaks at a lapse
    axes.plot(axis.days[drawn], values[drawn], color=_LINE, linewidth=0.6, marker="o", markersize=2.2)
    began = {point["run_id"]: point for point in points}
    for run in np.flatnonzero(ran).tolist():
        told = [f"{METRIC_NAMES[metric]} {amount(values[run], metric)}"]
        if point := began.get(timeline.runs[run].id):
            levels = " to ".join(amount(point[side], metric) for side in ("before", "after"))
            told.append(f"change of {percent(point['change'])}, from {levels}")
        axis.mark(axes, run, values[run], case_id, [case_id], *told)
    day_of = {run.id: day for run, day in zip(timeline.runs, axis.days, strict=True)}
    for point in points:
        day, colour = day_of[point["run_id"]], _SLOWER if point["after"] > point["before"] else _FASTER
        line = {"color": colour, "linewidth": 2.5, "linestyle": "-" if point["kind"] == "step" else _DRIFT}
        axes.plot([day, day], [point["before"], point["after"]], zorder=3, **line)  # type: ignore[arg-type]
    low, high = (values[ran].min(), values[ran].max()) if ran.any() else (0, 0)
    room = max(0.08 * (high - low), 0.03 * high) or 1
    low, high = max(0, low - room), high + room
    strip = _STRIP * (high - low) * bool(lapses)
    axes.set_ylim(low - strip, high)
    for failed, runs in grouped(lapses, lambda run: _is_failure(lapses[run])).items():
        look = _FAILED if failed else _UNTIMED
        axes.plot(axis.days[runs], [low - strip / 2] * len(runs), label="_lapse", zorder=3, **look)
        for run in runs:
            axis.mark(axes, run, low - strip / 2, case_id, [case_id], _word(lapses[run]))
    moves = ", ".join(filter(None, (*(percent(point["change"]) for point in points[-2:]), verdict)))
    if metric != DEVICE:
        axes.text(0.02, 0.97, METRIC_NAMES[metric], transform=axes.transAxes, va="top", **style.font(9.5))
    label = format_bytes if metric == WORKSPACE else style.time_label
    title = f"{case_id}: {moves}" if moves else case_id
    axis.finish(axes, title, lambda value: label(value) if value >= low and ran.any() else "")


def _in_turns(failing: Sequence[Row]) -> list[Row]:
    """A row for each case, with the worst of each operator and verdict before the second of any."""
    by_case = split(sorted(failing, key=lambda row: row["metric"] != DEVICE), lambda row: row["case_id"])
    worst = sorted((own[0] for own in by_case), key=lambda row: -(row["change"] or np.inf))
    turns = (enumerate(own) for own in split(worst, lambda row: (row["op"], row["verdict"])))
    return [row for _, row in sorted(chain.from_iterable(turns), key=lambda turn: turn[0])]


def _keys(points: Sequence[Row], lapses: Iterable[State]) -> list[Line2D]:
    keys = [key("a run", color=_LINE, linewidth=0.6, marker="o", markersize=3)]
    if points:
        keys.append(key("change for the worse", color=_SLOWER, linewidth=2.5))
        keys.append(key("change for the better", color=_FASTER, linewidth=2.5))
    if any(point["kind"] == "drift" for point in points):
        keys.append(key("by a slow drift", color=style.MUTED, linewidth=2.5, linestyle=_DRIFT))
    for failed, states in grouped(sorted(set(lapses)), _is_failure).items():
        keys.append(key(", ".join(dict.fromkeys(map(_word, states))), **_FAILED if failed else _UNTIMED))
    return keys


def _cases(axis: _TimeAxis, changes: pd.DataFrame, failing: Sequence[Row]) -> Iterator[Figure]:
    """The cases that fail a check come first, then some that failed lately, and then those that changed."""
    timeline, notes = axis.timeline, []
    places = {case_id: place for place, case_id in enumerate(timeline.cases["case_id"])}
    changed = grouped(records(changes), lambda row: (row["case_id"], row["metric"]))
    verdicts = {(row["case_id"], row["metric"]): row["verdict"] for row in _in_turns(failing)}
    if len(verdicts) > _MOST_FAILING:
        notes.append(
            f"{_MOST_FAILING} of the {len(verdicts):,} cases that fail; narrow with --case to see others."
        )
    first = list(verdicts)[:_MOST_FAILING]
    failed = timeline.states >= State.TIMEOUT
    timed = count(timeline.trusted(DEVICE))
    ids, last_failure = (
        timeline.cases["case_id"].tolist(),
        (failed.T * np.arange(1, len(failed) + 1)).max(axis=1),
    )
    latest_first = np.argsort(-last_failure, kind="stable")
    lapsed = [(ids[case], DEVICE) for case in latest_first if last_failure[case] and timed[case]]
    measured = [(ids[case], DEVICE) for case in np.flatnonzero(timed > 1)]
    moved = [(points[0]["case_id"], points[0]["metric"]) for points in _chosen(changed.values())]
    panels = list(dict.fromkeys([*first, *lapsed[: _MOST_PANELS // 3], *moved, *lapsed]))[
        : max(_MOST_PANELS, len(first))
    ]
    if len(every := dict.fromkeys([*first, *measured, *panels])) <= _MOST_PANELS:
        panels = list(every)
    if (shown := len(changed.keys() & set(panels))) < len(changed):
        notes.append(
            f"{shown} of the {len(changed):,} figures that changed; narrow with --case to see others."
        )
    about = "Device time, unless a panel names another figure. The axes do not start at zero."
    about += " The cases that fail the check come first." * bool(first)
    book = paged(panels, _MOST_PANELS)
    for number, own in enumerate(book, 1):
        points = [point for panel in own for point in changed.get(panel, ())]
        keys = _keys(points, (state for i, _ in own for state in _lapses(timeline, places[i]).values()))
        figure, grid = axis.figure("Cases over time", about, keys, notes, len(own), (number, len(book)))
        for axes, panel in zip(grid, own, strict=True):
            _draw_case(
                axis, axes, places[panel[0]], panel[1], changed.get(panel, ()), verdicts.get(panel, "")
            )
        yield figure


def draw(
    histories: Sequence[tuple[Timeline, pd.DataFrame]], failing: Sequence[Row] = (), room: Room = WHOLE
) -> dict[str, Figure]:
    """For each series and its change points, a figure of its operators and some of cases, by file stem.

    `failing` has the verdicts that fail the check of a single series. Their figures then come first.
    """
    figures: dict[str, Figure] = {}
    stems: list[str] = []
    for timeline, changes in histories:
        of = timeline.key
        parts = (of.soc, of.source != "measured" and of.source, of.series)
        stems.append("-".join(["trend", *(slug(part) for part in parts if part)]))
        twins = [stem.lower() for stem in stems].count(stems[-1].lower())
        stem, axis = f"{stems[-1]}-{twins}" if twins > 1 else stems[-1], _TimeAxis(timeline)
        operators = {f"{stem}-operators": figure} if (figure := _operators(axis, room)) else {}
        cases = numbered(f"{stem}-cases", _cases(axis, changes, failing), WHOLE)
        figures |= cases | operators if failing else operators | cases
    return figures
