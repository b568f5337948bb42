"""`report`: what the page says, mostly in the other commands' views."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from matplotlib.figure import Figure

from aclbench.analysis.hotspots import hotspots
from aclbench.analysis.impls import alternatives
from aclbench.analysis.sides import Pair, Side, all_facts
from aclbench.model import FAILURES
from aclbench.plots import comparison, impls, rankings, roofline, socs, style, trends
from aclbench.plots.series import sheets
from aclbench.render.blocks import Block, Column, Image, Note, Statement, Table
from aclbench.render.html import Page
from aclbench.store.schema import Row, records
from aclbench.views.columns import (
    BOUND,
    BYTES,
    CALLS,
    CASE,
    DEVICE,
    GBPS,
    LAUNCH,
    QUERY,
    ROOF,
    STATUS,
    TFLOPS,
    TOTAL,
    number,
)
from aclbench.views.compare import differences_table, facts_table, means_table, paired_table, unpaired_table
from aclbench.views.findings import caution_notes, failures, pair_findings, ranking
from aclbench.views.fit import fit_view
from aclbench.views.history import History, history_view, latest_change, points_table
from aclbench.views.hotspots import heaviest_table, operators_table, profile_finding
from aclbench.views.impls import impl_tables
from aclbench.views.series import run_finding
from aclbench.views.show import reason, roofs_note
from aclbench.views.step import pair_steps, run_step
from aclbench.views.wins import impl_findings

# Drawing takes most of the time to build a page, and pictures most of its size. Each kind of plot keeps
# at least its first page.
_PAGES_OF_ALL_KINDS = 8
_SIDE = Column("run", "side")
_OF_TIMED = [
    *(_SIDE, CASE, DEVICE, number("95% from\nus", "device_lo_us"), number("95% to\nus", "device_hi_us")),
    *(QUERY, number("query miss\nus", "query_miss_us"), LAUNCH),
    *(BYTES, GBPS, ROOF, BOUND, TFLOPS, CALLS, TOTAL, Column("flags", "flags")),
]
_OF_UNTIMED = [_SIDE, CASE, STATUS, Column("reason", reason)]


def _images(figures: Iterable[Figure]) -> list[Image]:
    return [Image(figure.get_suptitle(), style.to_png(figure)) for figure in figures]


def _plots(sides: Sequence[Side], x: str | None) -> Iterator[Block]:
    """Runs are drawn together, or each alone where there is nothing to draw together."""
    most = max(1, _PAGES_OF_ALL_KINDS // (len(sides) + 2))
    figures = list(comparison.draw_sides(sides, most, x).values())
    if not figures:
        most = max(1, _PAGES_OF_ALL_KINDS // (2 * len(sides)))
        for side in sides:
            sizes = {side.manifest.soc: side.l2_bytes} if side.l2_bytes else {}
            figures += socs.draw_each(sheets(side.rows, x), sizes, most).values()
    figures += [figure for side in sides for figure in roofline.draw(side.rows).values()]
    yield from _images(figures)
    if not figures:
        yield Note("No case has both a size and a time to draw.")
    lengths = (re.search(r", page 1 of (\d+)$", figure.get_suptitle()) for figure in figures)
    if any(found and int(found[1]) > most for found in lengths):
        yield Note(
            "Only the first pages of a long plot are here. `aclbench plot` draws them all, and "
            "`aclbench report --op NAME` keeps to some operators."
        )


def _hotspots(profiles: Sequence[Side]) -> Iterator[Block]:
    for side in profiles:
        operators = hotspots(side.rows)
        yield from _images([rankings.time_shares(side.name, operators, side.manifest.communication_us)])
        yield operators_table(operators, f"Kernel types: {side.name}")
        yield heaviest_table(side.rows, f"Heaviest kernels: {side.name}")


def _comparison(sides: Sequence[Side], pairs: Sequence[Pair]) -> Iterator[Block]:
    yield differences_table(sides)
    for pair in pairs:
        yield from (*map(means_table, pair.parts), paired_table(pair), unpaired_table(pair))


def _implementations(sides: Sequence[Side], percent: float, x: str | None) -> Iterator[Block]:
    """A single run's findings are at the top of the page."""
    for side in sides:
        if cases := alternatives(records(side.rows)):
            if len(sides) > 1:
                yield Statement(f"On {side.name}")
                yield from impl_findings(side.rows, percent, x)
            figures = impls.draw(sheets(side.rows, x), max(1, _PAGES_OF_ALL_KINDS // (2 * len(sides))))
            yield from _images(figures.values())
            yield from impl_tables(cases)


def _history(histories: Sequence[History], threshold: float) -> Iterator[Block]:
    for history in histories:
        yield from history_view([history], threshold)
        yield from _images(trends.draw([history]).values())
        yield points_table(*history)


def _failures(rows: Sequence[Row]) -> Iterator[Block]:
    failed = [row for row in rows if row["status"] in FAILURES]
    yield Table(_OF_UNTIMED, failed, "Failed cases") if failed else Note("No case failed.")
    others = [row for row in rows if row["status"] not in ("ok", *FAILURES)]
    yield Table(_OF_UNTIMED, others, "Unsupported and skipped cases")


def _title(sides: Sequence[Side]) -> str:
    if len(sides) > 2:
        return f"{len(sides) - 1} runs against {sides[0].name}"
    names = " against ".join(side.name for side in reversed(sides))
    return f"Profile: {names}" if all(side.manifest.source == "profile" for side in sides) else names


def _origin(side: Side) -> str:
    run = side.manifest
    how = f"measured on {run.time:%Y-%m-%d}" if run.source == "measured" else f"imported from a {run.source}"
    return f"{side.name}: {how}."


def report_page(
    sides: Sequence[Side],
    pairs: Sequence[Pair],
    histories: Sequence[History],
    threshold: float,
    title: str | None,
    x: str | None = None,
) -> Page:
    """`threshold` is a share."""
    profiles = [side for side in sides if side.manifest.source == "profile" and side.rows["total_us"].sum()]
    findings: list[Block] = []
    percent = round(100 * threshold, 9)
    if pairs:
        findings += [*pair_steps(pairs), *ranking(pairs), *pair_findings(pairs), *failures(sides)]
    elif not profiles:
        findings += run_step(sides[0].rows, sides[0].manifest)
        findings += [*impl_findings(sides[0].rows, percent, x), run_finding(sides[0])]
    findings += (profile_finding(side.rows, side.manifest, f"on {side.name}") for side in profiles)
    findings += (found for history in histories for found in latest_change(*history, threshold))
    findings += caution_notes(sides, pairs)
    rows = [row | {"side": side.name if pairs else None} for side in sides for row in records(side.rows)]
    calls = [side for side in sides if side.manifest.source != "profile"]
    roofs = " ".join(
        f"{side.name}: {told}"
        for side in sides
        if (told := roofs_note(list(records(side.rows)), side.manifest))
    )
    sections: dict[str, Iterable[Block]] = {
        "Where the time goes": _hotspots(profiles),
        "Implementations": _implementations(sides, percent, x),
        "Plots": _plots(sides, x),
        "Comparison": _comparison(sides, pairs),
        "Fixed cost and bandwidth": fit_view(calls, findings=bool(pairs)),
        "History": _history(histories, threshold),
        "Cases": [Table(_OF_TIMED, [row for row in rows if row["status"] == "ok"], "Timed cases", roofs)],
        "Failures": _failures(rows),
    }
    method = {
        "sources": sorted({side.manifest.source for side in sides}),
        "backends": {side.manifest.backend for side in sides if side.manifest.source == "measured"},
        "threshold": f"{pairs[0].threshold:g}" if pairs else None,
    }
    subtitle, facts = " ".join(map(_origin, sides)), facts_table("The runs", sides, all_facts(sides))
    return Page(title or _title(sides), subtitle, findings, len(pairs) > 1, sections, method, facts)
