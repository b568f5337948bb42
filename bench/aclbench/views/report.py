"""`report`: what the page says, mostly in the other commands' views."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from matplotlib.figure import Figure

from aclbench.analysis.cautions import all_facts
from aclbench.analysis.hotspots import hotspots
from aclbench.analysis.impls import alternatives
from aclbench.analysis.inmodel import apart
from aclbench.analysis.sides import Pair, Side, origin_text, sides_in
from aclbench.model import FAILURES, Filters
from aclbench.plots import comparison, impls, rankings, roofline, socs, steps, style, trends
from aclbench.plots.series import sheets
from aclbench.render.blocks import Block, Column, Image, Note, Statement, Table
from aclbench.render.html import Page
from aclbench.store.schema import Row
from aclbench.units import listed_with_and, plural, tally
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
from aclbench.views.curves import run_finding
from aclbench.views.findings import caution_notes, pair_findings
from aclbench.views.fit import fit_view
from aclbench.views.history import history_view, points_table
from aclbench.views.hotspots import filter_note, heaviest_table, operators_table, profile_finding
from aclbench.views.impls import impl_tables
from aclbench.views.inmodel import in_model_view
from aclbench.views.past import Past, past_findings, past_tables, verdict
from aclbench.views.show import reason, roofs_note
from aclbench.views.sidebyside import side_by_side
from aclbench.views.step import run_steps
from aclbench.views.wins import launch_findings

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


@dataclass(frozen=True)
class Reported:
    """What a page is about. `sides` are its runs, narrowed by `filters`."""

    filters: Filters
    sides: Sequence[Side]
    pairs: Sequence[Pair]
    pasts: Sequence[Past]
    threshold: float  # a share
    x: str | None

    @property
    def profiles(self) -> list[Side]:
        return [s for s in self.sides if s.manifest.source == "profile" and s.rows["total_us"].sum()]

    @property
    def alike(self) -> list[Pair]:
        """The pairs of two profiles, or of two other runs."""
        return apart(self.pairs)[1]

    @cached_property
    def in_model(self) -> list[Block]:
        """What `compare` says of each pair of a profile and a run."""
        found: list[Block] = []
        for pair in apart(self.pairs)[0]:
            if why := pair.why_no_match():
                found.append(Statement(f"N{why[1:]}."))
            found += in_model_view(pair)
        return found

    @property
    def failed_outside(self) -> str:
        """A sentence on the failures that the filters hide, if there are any."""
        hidden = [(side.name, len(side.whole.failed) - len(side.failed)) for side in self.sides]
        parts = [f"{plural(count, 'case')} failed on {name}" for name, count in hidden if count]
        return f"Outside the filter, {listed_with_and(parts)}." if parts else ""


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
            figures += steps.draw([side], x).values()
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
    """The cases of several pairs have a section of their own."""
    yield differences_table(sides)
    for pair in pairs:
        yield means_table(pair)
        if len(pairs) == 1:
            yield paired_table(pair)
        yield unpaired_table(pair)


def _implementations(sides: Sequence[Side], threshold: float, x: str | None) -> Iterator[Block]:
    """A single run's findings are at the top of the page."""
    for side in sides:
        if cases := alternatives(side.records):
            if len(sides) > 1:
                yield Statement(f"On {side.name}")
                yield from launch_findings(side, threshold, x)
            figures = impls.draw(sheets(side.rows, x), max(1, _PAGES_OF_ALL_KINDS // (2 * len(sides))))
            yield from _images(figures.values())
            yield from impl_tables(cases)


def _history(report: Reported) -> Iterator[Block]:
    """A single run's findings are at the top of the page."""
    for past in report.pasts:
        history = past.timeline, past.changes
        if report.pairs:
            yield from past_findings(past)
        yield from _images(trends.draw([history]).values())
        yield from history_view([history], report.threshold)
        yield from past_tables(past)
        yield points_table(*history)


def _failures(rows: Sequence[Row], outside: str) -> Iterator[Block]:
    others = [row for row in rows if row["status"] not in ("ok", *FAILURES)]
    if failed := [row for row in rows if row["status"] in FAILURES]:
        yield Table(_OF_UNTIMED, failed, "Failed cases", outside)
    else:
        untimed = f", but some have no time: {tally(Counter(row['status'] for row in others))}" * bool(others)
        yield Note(
            f"{'None of the chosen cases' if outside else 'No case'} failed{untimed}. {outside}".strip()
        )
    yield Table(_OF_UNTIMED, others, "Unsupported and skipped cases")


def _title(sides: Sequence[Side]) -> str:
    if len(sides) > 2:
        return f"{len(sides) - 1} runs against {sides[0].name}"
    names = " against ".join(side.name for side in reversed(sides))
    return f"Profile: {names}" if all(side.manifest.source == "profile" for side in sides) else names


def _is_finding(block: Block) -> bool:
    return isinstance(block, Statement) or (isinstance(block, Note) and block.tone != "plain")


def _of_one_run(report: Reported) -> list[Block]:
    side = report.sides[0]
    found: list[Block] = [block for past in report.pasts for block in (*verdict(past), *past_findings(past))]
    if not report.profiles:
        # The check tells the steps itself, against their baselines once they have any.
        found += [] if any(past.check for past in report.pasts) else run_steps(side)
        found += [*launch_findings(side, report.threshold, report.x), run_finding(side)]
    return found


def _of_several_runs(report: Reported) -> list[Block]:
    found = [
        *(block for block in report.in_model if isinstance(block, Statement)),
        *pair_findings(report.alike),
    ]
    return [*found, *(block for past in report.pasts for block in verdict(past))]


def _findings(report: Reported, notes: Sequence[Note]) -> Iterator[Block]:
    kept, of = sum(len(s.rows) for s in report.sides), sum(len(s.whole.rows) for s in report.sides)
    yield filter_note(report.filters, kept, of, "row")
    yield Note(report.failed_outside, "failure")
    yield from _of_several_runs(report) if report.pairs else _of_one_run(report)
    yield from (profile_finding(side.rows, side.manifest, f"on {side.name}") for side in report.profiles)
    yield from notes
    cautions = [block for block in report.in_model if isinstance(block, Note) and _is_finding(block)]
    told = {note.text for note in cautions}
    yield from dict.fromkeys(cautions)
    for note in caution_notes(report.sides, report.alike):
        if note.text.removeprefix("Caution: ") not in told:
            yield note


def _sections(report: Reported) -> dict[str, Iterable[Block]]:
    """Those that bear out the first findings come first."""
    sides, pairs, alike = report.sides, report.pairs, report.alike
    rows = [row | {"side": side.name if pairs else None} for side in sides for row in side.records]
    calls = [side for side in sides if side.manifest.source != "profile"]
    roofs = " ".join(
        f"{side.name}: {told}" for side in sides if (told := roofs_note(side.records, side.manifest))
    )
    drawn = sides_in(pairs) or sides
    sections: dict[str, Iterable[Block]] = {
        "Side by side": [side_by_side(alike)] if len(alike) > 1 else [],
        "In the model and alone": [block for block in report.in_model if not _is_finding(block)],
        "Where the time goes": _hotspots(report.profiles),
        "Implementations": _implementations(sides, report.threshold, report.x),
        "Plots": _plots(drawn, report.x),
        "Comparison": _comparison(sides, alike),
        "Fixed cost and bandwidth": fit_view(calls, findings=bool(pairs)),
        "History": _history(report),
        "Cases": [Table(_OF_TIMED, [row for row in rows if row["status"] == "ok"], "Timed cases", roofs)],
        "Failures": _failures(rows, report.failed_outside),
    }
    if pairs:
        return sections
    moved = any(len(past.changes) or past.checked.rows["fails"].any() for past in report.pasts)
    urgent = {"Failures": len(sides[0].failed), "History": moved}
    return {title: sections[title] for title, first in urgent.items() if first} | sections


def report_page(report: Reported, title: str | None, notes: Sequence[Note] = ()) -> Page:
    """`notes` follow the findings."""
    sides, pairs = report.sides, report.pairs
    method = {
        "sources": sorted({side.manifest.source for side in sides}),
        "backends": {side.manifest.backend for side in sides if side.manifest.source == "measured"},
        "threshold": f"{100 * pairs[0].threshold:g}" if pairs else None,
    }
    subtitle, facts = " ".join(map(origin_text, sides)), facts_table("The runs", sides, all_facts(sides))
    findings, sections = list(_findings(report, notes)), _sections(report)
    return Page(title or _title(sides), subtitle, findings, len(pairs) > 1, sections, method, facts)
