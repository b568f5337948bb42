"""Latency and bandwidth plots, a pair for each SoC, and those across SoCs where there are several."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from aclbench.analysis.curves import Curve, Variant
from aclbench.analysis.hotspots import hotspots
from aclbench.plots import comparison, dots, impls, rankings, style, tuning
from aclbench.plots.canvas import WHOLE, Room, canvas, name_axis, name_panel, numbered, page_title, width_of
from aclbench.plots.charts import TICK_WIDTH, Chart, bandwidth, latency
from aclbench.plots.coinciding import reveal
from aclbench.plots.marks import draw_curve, impl_look, legends, nth_look
from aclbench.plots.order import total_us
from aclbench.plots.panels import Panel, choose, pages, variants
from aclbench.plots.sheets import Sheet, impl_of, in_order, rows_of, run_ids, sheets
from aclbench.store.grouped import grouped
from aclbench.store.schema import Row
from aclbench.units import plural, significant

_SOURCES = {
    "measured": "measured",
    "table": "imported from a timings table",
    "profile": "imported from a profile, so the times are of kernels and not of calls",
}
_BOX = {"facecolor": style.PAPER, "edgecolor": "none", "alpha": 0.75, "pad": 1}


def _subtitle(sheet: Sheet) -> str:
    runs = run_ids(sheet.rows)
    source = f"Source: {_SOURCES.get(sheet.source or '', sheet.source or 'unknown')}."
    if sheet.runs == 1:
        return f"Run {runs[0]}. {source}"
    named = ", ".join(runs[:3]) + (f" and {len(runs) - 3} more" if len(runs) > 3 else "")
    return f"{sheet.runs} runs; the latest run wins where several have a case. Drawn from {named}. {source}"


def _left_out(sheet: Sheet, chart: Chart, drawn: int) -> list[str]:
    counts = Counter(row["status"] for row in sheet.rows)
    counts[chart.lacking] = counts.pop("ok") - drawn
    parts = [f"{count:,} {why}" for why, count in counts.items() if count]
    return [f"Not drawn, of {plural(len(sheet.rows), 'case')}: {', '.join(parts)}."] if parts else []


def _side_by_side(axes: Axes, chart: Chart, xs: Sequence[float]) -> None:
    """An axis with the places 0, 1, 2... for points of ascending `xs`, which would else hide each other."""
    spare = max(0.5, (8 - len(xs)) / 2)
    axes.set_xlim(-0.5 - spare, len(xs) - 0.5 + spare)
    gap = TICK_WIDTH / width_of(axes) * (len(xs) + 2 * spare)
    ticks: dict[float, str] = {}
    groups = grouped(range(len(xs)), lambda place: chart.x_label(xs[place]))
    # Where there is no room for every label, the widest groups keep theirs.
    for label, places in sorted(groups.items(), key=lambda group: -len(group[1])):
        middle = (places[0] + places[-1]) / 2
        if all(abs(middle - tick) >= gap for tick in ticks):
            ticks[middle] = label
        if places[0]:
            axes.axvline(places[0] - 0.5, color=style.GRID, linewidth=0.7, zorder=1)
    axes.set_xticks(list(ticks), list(ticks.values()))
    axes.xaxis.grid(False)
    name_axis(axes.xaxis, style.fit(f"{chart.x_title} (cases side by side)", width_of(axes) + 0.8, 8.5))


def _write(axes: Axes, text: str, at: tuple[float, float], right: bool, **place: Any) -> None:
    place.update(style.font(8.5), bbox=_BOX, va="bottom", ha="right" if right else "left", zorder=2.5)
    axes.annotate(text, at, (-4 if right else 4, 3.5), textcoords="offset points", **place)


def _mark_roof(axes: Axes, peak: float, label: str) -> None:
    axes.axhline(peak, color=style.INK, linewidth=1, label="_roof")
    _write(axes, f"roof {label}", (0, peak), False, xycoords=axes.get_yaxis_transform())


def _mark_cache(axes: Axes, x: float, label: str) -> None:
    axes.axvline(x, color=style.INK, linewidth=1, linestyle=":", label="_cache")
    across = (axes.transScale + axes.transLimits).transform((x, 1))[0]
    _write(axes, label, (x, 0), across > 0.5, xycoords=axes.get_xaxis_transform())


def _fill(
    axes: Axes,
    sheet: Sheet,
    chart: Chart,
    panel: Panel,
    measure: str,
    xs: Sequence[float],
    markers: Mapping[Variant, str],
) -> None:
    suffix = (f" ({panel.detail})" if panel.detail else "") + (f": {measure}" if measure else "")
    name_panel(axes, panel.op, suffix)
    drawn = [(one, points) for one in panel.curves if (points := chart.points(one.rows, measure))]
    if not drawn:
        axes.set_xticks([])
        axes.text(
            0.5, 0.5, "not measured", ha="center", transform=axes.transAxes, **style.font(9, style.MUTED)
        )
        return
    cache = chart.cache
    if panel.one_size:
        each = sorted(((one, point) for one, points in drawn for point in points), key=lambda pair: pair[1].x)
        xs = [point.x for _, point in each]
        drawn = [(one, [point._replace(x=place)]) for place, (one, point) in enumerate(each)]
        cache = cache and (bisect_right(xs, cache[0]) - 0.5, cache[1])
        _side_by_side(axes, chart, xs)
    else:
        chart.set_x_axis(axes, xs)
    for one, points in drawn:
        draw_curve(axes, sheet, one, points, markers)
    reveal(axes)
    if chart.roof:
        _mark_roof(axes, *chart.roof)
    if cache:
        _mark_cache(axes, *cache)


def _columns(panels: Sequence[Panel], measures: int) -> int:
    if measures > 1:
        return measures
    paired = len(panels) == 2 * len({panel.op for panel in panels})
    return 3 if len(panels) > 4 and not paired else min(2, len(panels))


def _entry(sheet: Sheet, chart: Chart, row: Row) -> dots.Entry:
    points = {name: point for name, measure in chart.measures.items() if (point := measure(row))}
    if sheet.functions:  # whose looks must mean nothing else
        points = {impl_of(row): point for name, point in points.items() if name in ("", "device")}
    value, unit = row[chart.figure], "GB/s" if chart.figure == "gbps" else "us"
    calls = f", {plural(row['calls'], 'call')}" if row["calls"] else ""
    return dots.Entry(row["case_id"], f"{significant(value)} {unit}{calls}" if value else "", points)


def _ranking(title: str, sheet: Sheet, chart: Chart, rows: Sequence[Row], notes: Sequence[str]) -> Figure:
    rates = chart.figure == "gbps"
    worst = sorted(rows, key=lambda row: row[chart.figure] or 0, reverse=not rates)
    entries = [_entry(sheet, chart, row) for row in sorted(worst, key=lambda row: -total_us([row]))]
    first = "most total time" if total_us(rows) else "lowest bandwidth" if rates else "longest device time"
    order = f"Cases that have no panel, with the {first} first."
    if not rates and len(chart.measures) > 1:
        order += " The figure at the right is the device time."
    looks = {name: nth_look(len(chart.measures) - place) for place, name in enumerate(chart.measures, 1)}
    if sheet.functions:
        looks = {impl: impl_look(sheet, impl) for impl in map(impl_of, rows)}
    roof = chart.roof and (chart.roof[0], f"roof {chart.roof[1]}")
    scale = dots.Scale(
        "bandwidth" if rates else "device time" if sheet.functions else "time of one call",
        chart.y_label,
        roof,
    )
    return dots.ranking(title, _subtitle(sheet), [order, *notes], entries, looks, scale)


def _ranking_page(book: Sequence[Sequence[Panel]], ranked: Sequence[Row], rows: Sequence[Row]) -> int:
    """Its place: before the first page whose operators all take less time than its heaviest case."""
    by_op, heaviest = grouped(rows, lambda row: row["curve"].op), max(total_us([row]) for row in ranked)
    return sum(total_us(by_op[panels[0].op]) >= heaviest for panels in book)


def _figures(sheet: Sheet, chart: Chart, everything: list[Curve], room: Room) -> Iterator[Figure]:
    cut = (one._replace(rows=tuple(row for row in one.rows if chart.draws(row))) for one in everything)
    curves = [one for one in cut if one.rows]
    if not curves:
        return
    notes = chart.notes + _left_out(sheet, chart, len(rows_of(curves))) + [sheet.note]
    chosen, ranked = choose(curves, sheet)
    if sheet.functions:
        ranked = [row for row in ranked if row[chart.figure]]
    book = pages(chosen, room.panels if len(chart.measures) == 1 else room.panels // 2)
    if ranked:
        book.insert(_ranking_page(book, ranked, sheet.rows), [])  # a page with no panels
    about = "Where lines coincide, the lower one is drawn wider."
    if total_us(sheet.rows):
        about += " The operators with the most total time come first."
    # Panels share their scales, across pages too, so that any two can be compared by eye. Those of one size
    # have a scale to themselves: one that spans every size would flatten their differences.
    kinds = grouped(
        (panel for panels in book[: room.pages] for panel in panels), lambda panel: panel.one_size
    )
    rows = {kind: rows_of(one for panel in panels for one in panel.curves) for kind, panels in kinds.items()}
    limits = {kind: chart.y_limits(own) for kind, own in rows.items()}
    by_axis = grouped(rows.get(False, []), lambda row: row["curve"].axis.name)
    xs = {name: chart.xs(own) for name, own in by_axis.items()}
    for number, panels in enumerate(book, 1):
        title = page_title(sheet.title(chart.name), number, len(book))
        if not panels:
            yield _ranking(title, sheet, chart, ranked, notes)
            continue
        shown = [one for panel in panels for one in panel.curves]
        # A variant keeps its marker from figure to figure, unless there are too few to go round.
        marked = everything if len(variants(everything)) <= len(style.MARKERS) else shown
        markers = dict(zip(variants(marked), style.MARKERS, strict=False))
        keys = legends(sheet, shown, chart.points(rows_of(shown)), markers)
        cells = [(panel, measure) for panel in panels for measure in chart.measures]
        columns = _columns(panels, len(chart.measures))
        figure, grid = canvas(title, _subtitle(sheet), keys, [about, *notes], len(cells), columns)
        for axes, (panel, measure) in zip(grid, cells, strict=True):
            style.log_axis(axes.yaxis, limits[panel.one_size], chart.y_label)
            _fill(
                axes,
                sheet,
                chart.along(panel.axis.title()),
                panel,
                measure,
                xs.get(panel.axis.name, []),
                markers,
            )
        yield figure


def draw_each(
    found: Sequence[Sheet], l2_bytes: Mapping[str, int] | None = None, room: Room = WHOLE
) -> dict[str, Figure]:
    """Figures by file stem: `Ascend910B3-latency`, then `Ascend910B3-latency-2` for a second page.

    Each source and backend of a SoC has figures of its own. `l2_bytes` is by SoC name.
    """
    figures: dict[str, Figure] = {}
    for sheet in (one.untuned for one in found):
        rows = [row for row in sheet.rows if row["status"] == "ok" and row["x"] is not None]
        curves = in_order(rows)
        for chart in (latency(rows), bandwidth(sheet, rows, l2_bytes or {})):
            figures |= numbered(f"{sheet.stem}-{chart.name}", _figures(sheet, chart, curves, room), room)
    return figures


def _profiles(found: Sequence[Sheet], left_out: Mapping[str, float | None]) -> Iterator[tuple[str, Figure]]:
    """Shares of time add up within one profile only, so each sheet's last is drawn."""
    for sheet in found:
        last = [row for row in sheet.rows if row["run_id"] == sheet.rows[-1]["run_id"] and row["total_us"]]
        if last and last[0]["source"] == "profile":
            types = hotspots(pd.DataFrame(last).astype({"peak_gbps": float}))
            name, us = f"{sheet.soc}, run {last[0]['run_id']}", left_out.get(last[0]["run_id"])
            yield f"{sheet.stem}-time", rankings.time_shares(name, types, us, last[0]["run_id"])


def _compared(found: Sequence[Sheet], socs: Iterable[str]) -> dict[str, Sheet]:
    """The sheets by name, in the order of `socs`, if they are of several SoCs."""
    order = {soc: place for place, soc in enumerate(socs)}
    if len(order) < 2:
        return {}
    counts = Counter(sheet.soc for sheet in found)
    ordered = sorted(found, key=lambda sheet: order.get(sheet.soc, len(order)))
    return {one.soc if counts[one.soc] == 1 else f"{one.soc} ({one.origin})": one for one in ordered}


def draw(
    frame: pd.DataFrame,
    l2_bytes: Mapping[str, int] | None = None,
    x: str | None = None,
    communication_us: Mapping[str, float | None] | None = None,  # of each profile, by run id
) -> dict[str, Figure]:
    """Each SoC's own figures, then those that compare several, whose base is the frame's first SoC."""
    found = sheets(frame, x)
    return (
        dict(_profiles(found, communication_us or {}))
        | draw_each(found, l2_bytes)
        | impls.draw(found)
        | tuning.draw(found)
        | comparison.draw(_compared(found, frame["soc"].unique() if found else ()))
    )
