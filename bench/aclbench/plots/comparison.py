"""The plots that set SoCs, or runs on one SoC, against each other."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from matplotlib.figure import Figure

from aclbench.analysis.sides import Side
from aclbench.plots import steps
from aclbench.plots.canvas import WHOLE, Room, numbered
from aclbench.plots.charts import BANDWIDTH, latency
from aclbench.plots.overlays import overlay
from aclbench.plots.rankings import ratios, shares
from aclbench.plots.sheets import Sheet, sheets_of_each
from aclbench.plots.style import free_stem
from aclbench.store.manifest import slug


def draw(named: Mapping[str, Sheet], room: Room = WHOLE) -> dict[str, Figure]:
    """Figures by file stem. The first sheet is the base of the ratios."""
    placed = (replace(sheet, name=name, place=place) for place, (name, sheet) in enumerate(named.items()))
    timed = [sheet for sheet in placed if sheet.timed]
    if len(timed) < 2:
        return {}
    figures: dict[str, Figure] = {}
    for other in timed[1:]:
        stem = free_stem(f"compare-speedup-{slug(other.name)}", figures)
        figures |= numbered(stem, ratios(timed[0], other, room), room)
    times = latency([row for sheet in timed for row in sheet.timed.values()], ["device"])
    for chart in (
        replace(times, notes=["Device time; lower is better."], lacking="no known size"),
        replace(BANDWIDTH, lacking="no known byte count"),
    ):
        figures |= numbered(f"compare-{chart.name}", overlay(timed, chart, room), room)
    return figures | numbered("compare-share", shares(timed, room), room)


def draw_sides(sides: Sequence[Side], x: str | None) -> dict[str, Figure]:
    return draw_sheets(sides, sheets_of_each(sides, x), x, WHOLE)


def draw_sheets(
    sides: Sequence[Side], each: Sequence[Sequence[Sheet]], x: str | None, room: Room
) -> dict[str, Figure]:
    """`each` has the sheets of each side."""
    figures = draw({side.name: sheet for side, own in zip(sides, each, strict=True) for sheet in own}, room)
    return figures and steps.draw(sides, x) | figures
