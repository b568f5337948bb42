"""The plots that set SoCs, or runs on one SoC, against each other."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice

from matplotlib.figure import Figure

from aclbench.analysis.sides import Side
from aclbench.plots.charts import bandwidth, latency
from aclbench.plots.contenders import contenders_of
from aclbench.plots.overlays import overlay
from aclbench.plots.rankings import shares, speedups
from aclbench.plots.series import Sheet, sheets
from aclbench.store.manifest import slug


def numbered(stem: str, pages: Iterator[Figure], most: int | None) -> dict[str, Figure]:
    """By file stem: `stem`, then `stem-2`. Pages after the first `most` are never drawn."""
    return {stem + f"-{n}" * (n > 1): figure for n, figure in enumerate(islice(pages, most), 1)}


def draw(named: Mapping[str, Sheet], most_pages: int | None = None) -> dict[str, Figure]:
    """Figures by file stem. The first sheet is the base of the speed-ups."""
    contenders = contenders_of(named)
    if len(contenders) < 2:
        return {}
    base, *others = contenders
    rows = [row for one in contenders for row in one.timed.values() if row["numel"] is not None]
    times, rates = latency(rows), bandwidth(base.sheet, [], {})
    device = {name: measure for name, measure in times.measures.items() if name == "device"}
    times = replace(times, measures=device, notes=["Device time; lower is better."], lacking="no known size")
    meaning = "Bytes over device time; higher is better. Each input counts once, and each output once."
    rates = replace(rates, cache=None, notes=[meaning], lacking="no known byte count")
    figures: dict[str, Figure] = {}
    for other in others:
        stem = f"compare-speedup-{slug(other.name)}"
        while stem.lower() in map(str.lower, figures):
            stem += "_"
        figures |= numbered(stem, speedups(base, other), most_pages)
    figures |= numbered("compare-latency", overlay(contenders, times, "Latency compared"), most_pages)
    figures |= numbered("compare-bandwidth", overlay(contenders, rates, "Bandwidth compared"), most_pages)
    return figures | numbered("compare-share", shares(contenders), most_pages)


def draw_sides(sides: Sequence[Side], most_pages: int | None = None) -> dict[str, Figure]:
    return draw({side.name: sheet for side in sides for sheet in sheets(side.rows)}, most_pages)
