"""The parts of the report that have pictures: the plots, a profile's hot spots, and history."""

from __future__ import annotations

import base64
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pandas as pd
from matplotlib.figure import Figure

from aclbench.analysis.hotspots import hotspots
from aclbench.analysis.sides import Side
from aclbench.gate.timeline import Timeline
from aclbench.gate.wording import METRIC_NAMES, amount
from aclbench.gate.wording import percent as change_text
from aclbench.plots import across, persoc, rankings, roofline, style, trends
from aclbench.plots.series import sheets
from aclbench.render.tables import Block, Table, number, percent
from aclbench.store.schema import records
from aclbench.units import plural
from aclbench.views import hotspots as profiletable

History = tuple[Timeline, pd.DataFrame]

# Drawing takes most of the time to build a page, and pictures most of its size. Each kind of plot keeps
# at least its first page.
_PAGES_OF_ALL_KINDS = 8
_MOST_NAMED = 3


@dataclass(frozen=True)
class Image:
    title: str
    png: str  # in base 64


@dataclass(frozen=True)
class Section:
    """`findings` go to the top of the page, a paragraph each, led by its first sentence."""

    title: str
    blocks: Sequence[Block | Image]
    findings: Sequence[Sequence[str]] = ()

    @property
    def anchor(self) -> str:
        return self.title.lower().replace(" ", "-")


def _images(figures: Iterable[Figure]) -> list[Image]:
    return [Image(one.get_suptitle(), base64.b64encode(style.to_png(one)).decode()) for one in figures]


def plots_section(sides: Sequence[Side]) -> Section:
    """Runs are drawn together, or each alone where there is nothing to draw together."""
    most = max(1, _PAGES_OF_ALL_KINDS // (len(sides) + 2))
    figures = list(across.draw_sides(sides, most).values())
    if not figures:
        most = max(1, _PAGES_OF_ALL_KINDS // (2 * len(sides)))
        for side in sides:
            sizes = {side.manifest.soc: side.l2_bytes} if side.l2_bytes else {}
            figures += persoc.draw_each(sheets(side.rows), sizes, most).values()
    figures += [figure for side in sides for figure in roofline.draw(side.rows).values()]
    blocks: list[Block | Image] = [*_images(figures)]
    lengths = (re.search(r", page 1 of (\d+)$", figure.get_suptitle()) for figure in figures)
    if any(found and int(found[1]) > most for found in lengths):
        blocks.append(
            "Only the first pages of a long plot are here. `aclbench plot` draws them all, and "
            "`aclbench report --op NAME` keeps to some operators."
        )
    return Section("Plots", blocks or ["No case has both a size and a time to draw."])


def profile_section(sides: Sequence[Side]) -> Section:
    blocks: list[Block | Image] = []
    findings = []
    for side in sides:
        if not side.rows["total_us"].sum():
            continue
        types = hotspots(side.rows)
        rows = [
            [
                *(row["op"], f"{row['calls'] or 0:,}", number(row["total_us"]), f"{100 * row['share']:.1f}"),
                *(number(row["gbps"]), percent(row["peak_share"]), number(row["saveable_us"])),
            ]
            for row in records(types)
        ]
        header = [
            "kernel type",
            "calls",
            "total\nus",
            "share\n%",
            "GB/s",
            "roof\n%",
            "to save at\nthe roof, us",
        ]
        blocks += _images([rankings.time_shares(side.name, types)])
        blocks.append(Table(f"Kernel types: {side.name}", header, rows, range(1, 7)))
        top = ", ".join(f"{row['op']} {row['share']:.1%}" for row in records(types[:_MOST_NAMED]))
        told = (f"{text}." for text in profiletable.findings(side.rows, side.manifest))
        findings.append([f"The largest shares of kernel time on {side.name}: {top}.", *told])
    return Section("Where the time goes", blocks, findings)


def history_section(histories: Sequence[History], threshold: float) -> Section:
    blocks: list[Block | Image] = []
    findings = []
    for timeline, changes in histories:
        points = list(records(changes))[::-1]
        found = plural(len(points), "lasting change") if points else "no lasting change"
        told = [f"{timeline.key} shows {found} of more than {threshold:g}% over {len(timeline.runs):,} runs."]
        if points:
            what = f" ({points[0]['differences']})" if points[0]["differences"] else ""
            told.append(f"The latest is on {points[0]['time'][:10]}{what}.")
            findings.append(told)
        rows = [
            [
                *(row["time"][:10], row["case_id"], METRIC_NAMES[row["metric"]]),
                *(amount(row[side], row["metric"]) for side in ("before", "after")),
                *(change_text(row["change"]), row["kind"], row["differences"] or ""),
            ]
            for row in points
        ]
        header = ["since", "case", "figure", "before", "after", "change", "kind", "what else changed"]
        blocks += [" ".join(told), *_images(trends.draw([(timeline, changes)]).values())]
        blocks.append(Table(f"Change points: {timeline.key}", header, rows, range(3, 6)))
    return Section("History", blocks, findings)
