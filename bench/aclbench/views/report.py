"""`report`: what the page says, mostly in the other commands' views."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from aclbench.analysis.cautions import all_facts
from aclbench.analysis.hotspots import hotspots
from aclbench.analysis.impls import alternatives
from aclbench.analysis.inmodel import KernelSide, apart
from aclbench.analysis.sides import Pair, Side, origin_text, sides_in
from aclbench.model import FAILURES, Filters
from aclbench.plots import rankings, trends
from aclbench.render.blocks import Block, Column, Note, Statement, Table
from aclbench.render.html import Page
from aclbench.store.schema import Row
from aclbench.units import and_more, listed_with_and, plural, tally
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
from aclbench.views.curves import fit_findings, run_finding
from aclbench.views.findings import caution_notes, pair_findings
from aclbench.views.fit import fit_view
from aclbench.views.history import history_view, points_table
from aclbench.views.hotspots import (
    all_kernels_table,
    filter_note,
    operators_table,
    pipe_finding,
    profile_finding,
    with_pipes,
)
from aclbench.views.impls import impl_tables
from aclbench.views.inmodel import in_model_view
from aclbench.views.past import Past, cases_table, past_findings, past_tables, verdict
from aclbench.views.pictures import Pictures, of_cases, of_history, of_kernel_types, of_ratios
from aclbench.views.show import reason, roofs_note
from aclbench.views.sidebyside import side_by_side
from aclbench.views.step import run_steps
from aclbench.views.wins import launch_findings, untuned

_MOST_NAMED = 5
_MASKED = "Names of hosts and users, and home folders, are hidden. `aclbench report --keep-names` shows them."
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
    masked: bool

    @property
    def profiles(self) -> list[Side]:
        return [s for s in self.sides if s.manifest.source == "profile" and s.rows["total_us"].sum()]

    @property
    def alike(self) -> list[Pair]:
        """The pairs of two profiles, or of two other runs."""
        return apart(self.pairs)[1]

    @cached_property
    def pictures(self) -> Pictures:
        return Pictures(self.sides, sides_in(self.pairs) or self.sides, self.x, self.threshold)

    @cached_property
    def in_model(self) -> list[Block]:
        """What `compare` says of each pair of a profile and a run."""
        found: list[Block] = []
        for pair in apart(self.pairs)[0]:
            if why := pair.why_no_match():
                found.append(Statement(f"N{why[1:]}."))
            found += (_led_to(block, pair) for block in in_model_view(pair))
        return found

    @property
    def failed_outside(self) -> str:
        """A sentence on the failures that the filters hide, if there are any."""
        hidden = [(side.name, len(side.whole.failed) - len(side.failed)) for side in self.sides]
        parts = [f"{plural(count, 'case')} failed on {name}" for name, count in hidden if count]
        return f"Outside the filter, {listed_with_and(parts)}." if parts else ""


def _led_to(block: Block, pair: Pair) -> Block:
    if isinstance(block, Table) and block.columns[0] is CASE:
        return of_ratios(block, pair.new.manifest.run_id)
    return block


def _in_model(report: Reported) -> Iterator[Block]:
    yield from (block for block in report.in_model if not _is_finding(block))
    for side in report.pictures.drawn:
        if isinstance(side, KernelSide):
            rows = [row for row in side.placed if row["status"] == "ok"]
            columns = [CASE, DEVICE, BYTES, GBPS, ROOF, CALLS, TOTAL]
            yield of_cases(Table(columns, rows, f"Kernels as the cases that the plots show: {side.name}"))


def _hotspots(report: Reported) -> Iterator[Block]:
    for side in report.profiles:
        operators, run = hotspots(side.rows), side.manifest
        yield from report.pictures.images(
            [rankings.time_shares(side.name, operators, run.communication_us, run.run_id)]
        )
        yield of_kernel_types(
            with_pipes(operators_table(operators, f"Kernel types: {side.name}")), run.run_id
        )
        yield of_cases(all_kernels_table(side.rows, f"Kernels, the heaviest first: {side.name}"))


def _comparison(sides: Sequence[Side], pairs: Sequence[Pair]) -> Iterator[Block]:
    """The cases of several pairs have a section of their own."""
    yield differences_table(sides)
    for pair in pairs:
        yield means_table(pair)
        if len(pairs) == 1:
            yield of_ratios(paired_table(pair))
        yield unpaired_table(pair)


def _implementations(report: Reported) -> Iterator[Block]:
    """A single run's findings are at the top of the page."""
    for place, side in enumerate(report.sides):
        if alternatives(side.records):
            if len(report.sides) > 1:
                yield Statement(f"On {side.name}")
                yield from launch_findings(side, report.threshold, report.x)
            yield from report.pictures.implementations(place)
            yield from impl_tables(alternatives(untuned(side, report.threshold).records))


def _history(report: Reported) -> Iterator[Block]:
    """A single run's findings are at the top of the page."""
    for past in report.pasts:
        history, tonight = (past.timeline, past.changes), past.checked.run.id
        if report.pairs:
            yield from past_findings(past)
        figures = trends.draw([history], past.failing, report.pictures.room(1))
        yield from report.pictures.images(figures.values(), tonight)
        yield from history_view([history], report.threshold)
        yield from past_tables(past)
        yield points_table(*history)
        yield of_history(cases_table(past), tonight)


def _failures(rows: Sequence[Row], outside: str) -> Iterator[Block]:
    others = [row for row in rows if row["status"] not in ("ok", *FAILURES)]
    if failed := [row for row in rows if row["status"] in FAILURES]:
        yield of_cases(Table(_OF_UNTIMED, failed, "Failed cases", outside))
    else:
        untimed = f", but some have no time: {tally(Counter(row['status'] for row in others))}" * bool(others)
        yield Note(
            f"{'None of the chosen cases' if outside else 'No case'} failed{untimed}. {outside}".strip()
        )
    yield of_cases(Table(_OF_UNTIMED, others, "Unsupported and skipped cases"))


def _title(report: Reported) -> str:
    base, *others = sides = report.sides
    run, of_profiles = base.manifest, all(side.manifest.source == "profile" for side in sides)
    if names := [side.name for side in others]:
        many = len(names) > _MOST_NAMED
        title = f"{and_more(names, _MOST_NAMED) if many else listed_with_and(names)} against {base.name}"
    else:
        # A table that gives no dates has that of its import.
        day = f"{run.time:%Y-%m-%d}" if run.source == "measured" or report.pasts else ""
        series = run.labels.get("series")
        title = ", ".join(filter(None, (base.name, series and f"series {series}", day)))
    return f"Profile: {title}" if of_profiles else title


def _is_finding(block: Block) -> bool:
    return isinstance(block, Statement) or (isinstance(block, Note) and block.tone != "plain")


def _of_one_run(report: Reported) -> list[Block]:
    side = report.sides[0]
    found: list[Block] = [block for past in report.pasts for block in (*verdict(past), *past_findings(past))]
    if not report.profiles:
        # The check tells the steps itself, against their baselines once they have any.
        found += [] if any(past.check for past in report.pasts) else run_steps(side)
        found += launch_findings(side, report.threshold, report.x)
        whole, plain = run_finding(side), untuned(side, report.threshold)
        found.append(
            replace(whole, details=fit_findings(plain)) if whole.details and plain is not side else whole
        )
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
    for side in report.profiles:
        yield profile_finding(side.rows, side.manifest, f"on {side.name}")
        yield from pipe_finding(side.rows, f"on {side.name}")
    yield from notes
    cautions = [block for block in report.in_model if isinstance(block, Note) and _is_finding(block)]
    told = {note.text for note in cautions}
    yield from dict.fromkeys(cautions)
    for note in caution_notes(report.sides, report.alike):
        if note.text.removeprefix("Caution: ") not in told:
            yield note


def _rows(report: Reported) -> list[Row]:
    """Of every run, each with its verdict among the words that a filter finds it by."""
    verdicts = {
        (pair.new.manifest.run_id, row["case_id"]): row["verdict"]
        for pair in report.alike
        for row in pair.cases
    }
    for past in () if report.pairs else report.pasts:
        verdicts |= {(past.checked.run.id, row["case_id"]): row["verdict"] for row in past.cases}
    return [
        row
        | {
            "side": side.name if report.pairs else None,
            "words": (verdicts.get((row["run_id"], row["case_id"])),),
        }
        for side in report.sides
        for row in side.placed
    ]


def _sections(report: Reported) -> dict[str, Iterable[Block]]:
    """Those that bear out the first findings come first."""
    sides, pairs, alike = report.sides, report.pairs, report.alike
    rows = _rows(report)
    timed = Table(_OF_TIMED, [row for row in rows if row["status"] == "ok"], "Timed cases")
    calls = [side for side in sides if side.manifest.source != "profile"]
    roofs = " ".join(
        f"{side.name}: {told}" for side in sides if (told := roofs_note(side.records, side.manifest))
    )
    sections: dict[str, Iterable[Block]] = {
        "Side by side": [of_ratios(side_by_side(alike, statuses=True))] if len(alike) > 1 else [],
        "In the model and alone": _in_model(report),
        "Where the time goes": _hotspots(report),
        "Implementations": _implementations(report),
        "Plots": report.pictures.plots(),
        "Comparison": _comparison(sides, alike),
        "Fixed cost and bandwidth": fit_view(calls, findings=bool(pairs)),
        "History": _history(report),
        "Cases": [of_cases(replace(timed, note=roofs))],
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
    if report.masked:
        facts = replace(facts, note=f"{facts.note}\n{_MASKED}")
    findings, sections = list(_findings(report, notes)), _sections(report)
    return Page(title or _title(report), subtitle, findings, len(pairs) > 1, sections, method, facts)
