"""Where each implementation is the faster one, and what a graph changes."""

from __future__ import annotations

import statistics
from collections.abc import Iterator, Sequence

from aclbench.analysis.cautions import torch_cautions
from aclbench.analysis.findings import standings_of
from aclbench.analysis.impls import alternatives
from aclbench.analysis.sides import Pair, Side, side_of
from aclbench.analysis.tuning import left_out, tunings
from aclbench.ids import CaseId, function_of, work_id
from aclbench.render.blocks import Block, Note, Statement
from aclbench.store.grouped import grouped
from aclbench.store.schema import Row, flags_of
from aclbench.units import plural, ratio_text, span, time_text
from aclbench.views.findings import gap_findings, standing_findings
from aclbench.views.tuning import tuning_view


def _pairs(side: Side, threshold: float, x: str | None) -> Iterator[tuple[Pair, bool]]:
    """Each implementation against the base, and where that has no time, against the one in its place."""
    cases = alternatives(side.records)
    against = [(one.impls[0], impl, one, True) for one in cases for impl in one.impls[1:]]
    stand_ins = [one for case in cases if (one := case.rebased).impls != case.impls]
    against += [
        (one.impls[0], impl, one, False) for one in stand_ins for impl in one.impls[1:] if one.timed(impl)
    ]
    for (base, impl, first), own in grouped(against, lambda one: (one[0], one[1], one[3])).items():
        ids = {
            case.rows[name]["case_id"] for _, _, case, _ in own for name in (base, impl) if name in case.rows
        }
        chosen = side.only(side.rows[side.rows["case_id"].isin(ids)])
        yield Pair(chosen.of_impl(base, base), chosen.of_impl(impl, impl), threshold, x), first


def _graph_effects(rows: Sequence[Row]) -> Iterator[Statement]:
    timed = [row for row in rows if row["status"] == "ok" and row["device_us"]]
    eager = {(work_id(r["case_id"], r["impl"]), r["impl"]): r for r in timed if r["mode"] != "graph"}
    twins = [
        (twin, row)
        for row in timed
        if row["mode"] == "graph"
        and (twin := eager.get((CaseId.of(row["case_id"]).text(graph="", impl=""), row["impl"])))
    ]
    for impl, own in grouped(twins, lambda pair: pair[1]["impl"]).items():
        ratios = [graph["device_us"] / twin["device_us"] for twin, graph in own]
        mean = ratio_text(statistics.geometric_mean(ratios))
        text = f"As a graph, {impl} takes {mean} times its eager device time"
        if len(own) > 1:
            text += f" (the geometric mean of {len(own):,} cases, {span(ratios, ratio_text)})"
        if bound := sum(any("host_bound" in flags_of(row) for row in pair) for pair in own):
            text += f"; in {plural(bound, 'case')} a time is host_bound, and includes the host's"
        yield Statement(f"{text}.")


def _without(side: Side, hidden: set[str]) -> Side:
    return side_of(side.manifest, side.rows[~side.rows["case_id"].isin(hidden)]) if hidden else side


def untuned(side: Side, threshold: float) -> Side:
    """With only one variant of each tuned function."""
    return _without(side, left_out(tunings(alternatives(side.records), threshold)))


def launch_findings(side: Side, threshold: float, x: str | None) -> Iterator[Block]:
    """On the implementations and the modes of a run that has several."""
    tuned = tunings(alternatives(side.records), threshold)
    yield from tuning_view(tuned)
    pairs = list(_pairs(_without(side, left_out(tuned)), threshold, x))
    yield from gap_findings([pair for pair, first in pairs if first])
    for pair, _ in pairs:
        if standings := standings_of(pair):
            yield from standing_findings(pair, standings)
    yield from _graph_effects(side.records)
    for impl, own in grouped(
        (row for row in side.records if row.get("setup_us")), lambda row: function_of(row["impl"])
    ).items():
        yield Note(
            f"{impl} has a set-up, of {span([row['setup_us'] for row in own], time_text)}, "
            f"which is not in its time."
        )
    yield from map(
        Note, torch_cautions(row for pair, _ in pairs for row in (*pair.base.records, *pair.new.records))
    )
