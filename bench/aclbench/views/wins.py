"""Where each implementation is the faster one, and what a graph changes."""

from __future__ import annotations

import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

import pandas as pd

from aclbench.analysis.impls import Alternatives, is_host_bound, work_id
from aclbench.analysis.sides import torch_cautions
from aclbench.plots.series import ImplSeries, impl_series, sheets
from aclbench.plots.style import count_label
from aclbench.render.blocks import Block, Note, Statement
from aclbench.store.grouped import grouped
from aclbench.store.schema import Row
from aclbench.units import plural, ratio_text, significant

_MOST_SERIES, _MOST_SPANS = 20, 3
_COUNTED = {
    "faster": "faster in",
    "slower": "slower in",
    "same": "within {:g}% in",
    "unsure": "unsure in",
    "unchecked": "undecided in",
}


def _verdict(case: Alternatives, impl: str, threshold: float) -> str | None:
    return ratio.verdict(threshold) if (ratio := case.ratio(impl)) else None


def _span(series: ImplSeries, first: int, last: int) -> str:
    name, ends = series.axis.name, (series.xs[first] or 0, series.xs[last] or 0)
    low, high = (f"{name}={x}" if name else f"{count_label(x)} element{'' if x == 1 else 's'}" for x in ends)
    if first == last:
        return f"at {low}"
    if last == len(series.cases) - 1:
        return f"from {low}" if first else "at every size"
    return f"from {low.removesuffix(' elements')} to {high}" if first else f"up to {high}"


def _where(series: ImplSeries, holds: Sequence[bool]) -> str:
    """With a space before it, or empty if the series is a single case."""
    if len(holds) == 1:
        return ""
    runs = [list(places) for held, places in groupby(range(len(holds)), holds.__getitem__) if held]
    if not series.joined or len(runs) > _MOST_SPANS:
        return f" in {sum(holds):,} of {len(holds):,} cases"
    return " " + " and ".join(_span(series, run[0], run[-1]) for run in runs)


def _sentence(series: ImplSeries, impl: str, threshold: float) -> str:
    base, verdicts = series.impls[0], [_verdict(case, impl, threshold) for case in series.cases]
    parts = []
    for verdict in dict.fromkeys(verdict for verdict in verdicts if verdict in ("faster", "slower")):
        holds = [other == verdict for other in verdicts]
        ratios = (case.ratio(impl) for case, held in zip(series.cases, holds, strict=True) if held)
        most = max(max(ratio.value, 1 / ratio.value) for ratio in ratios if ratio)
        times = f"{'up to ' if sum(holds) > 1 else ''}{significant(most, 3 if most < 2 else 2)} times"
        parts.append(f"{impl if verdict == 'faster' else base} is faster{_where(series, holds)}, by {times}")
    for name, quicker in ((impl, True), (base, False)):
        ratios = (case.ratio(impl) for case in series.cases)
        each = zip(verdicts, ratios, strict=True)
        if any(
            holds := [
                bool(ratio and said == "unchecked" and (ratio.value < 1) == quicker) for said, ratio in each
            ]
        ):
            parts.append(
                f"{name} takes less time{_where(series, holds)}, but is unchecked, so it does not win"
            )
    if not parts:
        parts.append("no difference" + (" beyond the intervals" if "unsure" in verdicts else ""))
    if None in verdicts:
        parts.append(f"there is no ratio{_where(series, [verdict is None for verdict in verdicts])}")
    for name in (base, impl):
        compared = zip(series.cases, verdicts, strict=True)
        if any(bound := [bool(verdict) and is_host_bound(case.rows[name]) for case, verdict in compared]):
            parts.append(f"{name} is host_bound{_where(series, bound)}, so its time includes the host's")
    return f"{series.title}: {'; '.join(parts)}."


def _against_base(found: Sequence[ImplSeries], impl: str, threshold: float) -> Statement:
    base = found[0].impls[0]
    each = [(one, Counter(_verdict(case, impl, threshold) for case in one.cases)) for one in found]
    counts = sum((own for _, own in each), Counter[str | None]())
    if not (judged := [(one, own) for one, own in each if own.keys() - {None}]):
        return Statement(f"No case has a time for both {base} and {impl}.")
    if len(judged) > _MOST_SERIES:
        judged.sort(key=lambda pair: not (pair[1]["faster"] or pair[1]["slower"]))
    lines = [_sentence(one, impl, threshold) for one, _ in judged[:_MOST_SERIES]]
    if (more := len(judged) - _MOST_SERIES) > 0:
        lines.append(f"... and {more:,} more; `aclbench show --op NAME` keeps to some operators.")
    parts = [f"{words.format(threshold)} {counts[key]:,}" for key, words in _COUNTED.items() if counts[key]]
    total = plural(counts.total() - counts[None], "case")
    return Statement(f"{impl} against {base}, of {total}: {', '.join(parts)}.", lines)


def _graph_effects(rows: Sequence[Row]) -> Iterator[Statement]:
    timed = [row for row in rows if row["status"] == "ok" and row["device_us"]]
    eager = {(work_id(r["case_id"], r["impl"]), r["impl"]): r for r in timed if r["mode"] != "graph"}
    twins = [
        (twin, row)
        for row in timed
        if row["mode"] == "graph"
        and (twin := eager.get((work_id(row["case_id"], row["impl"]).removesuffix("/graph"), row["impl"])))
    ]
    for impl, own in grouped(twins, lambda pair: pair[1]["impl"]).items():
        ratios = [graph["device_us"] / twin["device_us"] for twin, graph in own]
        mean = ratio_text(statistics.geometric_mean(ratios))
        text = f"As a graph, {impl} takes {mean} times its eager device time"
        if len(own) > 1:
            ends = f"from {ratio_text(min(ratios))} to {ratio_text(max(ratios))}"
            text += f" (the geometric mean of {len(own):,} cases, {ends})"
        if bound := sum(any(map(is_host_bound, pair)) for pair in own):
            text += f"; in {plural(bound, 'case')} a time is host_bound, and includes the host's"
        yield Statement(f"{text}.")


def impl_findings(frame: pd.DataFrame, threshold: float = 5, x: str | None = None) -> Iterator[Block]:
    """Of one run, along the same sizes as its plots. `threshold` is in percent."""
    rows = [row for sheet in sheets(frame, x) for row in sheet.rows]
    found = impl_series(rows)
    against = grouped(
        ((one, impl) for one in found for impl in one.impls[1:]), lambda p: (p[0].impls[0], p[1])
    )
    for (_, impl), own in against.items():
        yield _against_base([one for one, _ in own], impl, threshold)
    yield from _graph_effects(rows)
    yield from map(Note, torch_cautions(row for one in found for row in one.timed))
