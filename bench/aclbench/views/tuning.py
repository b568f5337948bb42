"""What a sweep of a function's parameters shows, in tables whose width does not grow with the values."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from aclbench.analysis.tuning import Best, Penalty, Tuning
from aclbench.model import FAILURES
from aclbench.render.blocks import Block, Column, Statement, Table
from aclbench.store.grouped import grouped
from aclbench.store.schema import flags_of
from aclbench.units import and_more, format_bytes, plural, ratio_text, tally
from aclbench.views.columns import count, number

_MOST_ROWS, _MOST_NAMED = 24, 6


def _values(impl: str) -> str:
    return impl.partition("[")[2].removesuffix("]") or "its defaults"


def _labels(tuning: Tuning) -> dict[str, str]:
    """For each case, the parts of its id that tell it from the others."""
    parts = {case.id: case.id.replace(",", "/").split("/") for case in tuning.cases}
    for case in tuning.cases:
        row = next(iter(case.rows.values()))
        if row["sizes"] and row["shape"] in parts[case.id]:
            at = parts[case.id].index(row["shape"])
            parts[case.id][at : at + 1] = row["sizes"].split(",")
    shared = set.intersection(*map(set, parts.values()))
    labels = {i: ",".join(part for part in own if part not in shared) for i, own in parts.items()}
    return (
        labels if all(labels.values()) and len(set(labels.values())) == len(labels) else {i: i for i in parts}
    )


def _statuses(tuning: Tuning, impl: str) -> list[str]:
    return [case.rows[impl]["status"] for case in tuning.cases if impl in case.rows]


def _failing(tuning: Tuning) -> str:
    """It leads, since the quickest value at one size may be wrong at another."""
    told = []
    for impl in tuning.variants:
        if failed := Counter(status for status in _statuses(tuning, impl) if status in FAILURES):
            told.append(f"{_values(impl)} ({tally(failed)})")
    return f"{tuning.function} fails with {and_more(told, _MOST_NAMED, '; with ')}. " if told else ""


def _winners(tuning: Tuning) -> str:
    labels, winners = _labels(tuning), grouped(tuning.bests, lambda best: best.impl)
    told = [
        f"{_values(impl)} at {and_more([labels[best.case.id] for best in own], _MOST_NAMED)}"
        for impl, own in winners.items()
    ]
    if len(winners) == 1 and (cases := len(tuning.bests)) == len(tuning.cases):
        told = [_values(tuning.bests[0].impl) + f" in all {cases:,} cases" * (cases > 1)]
    text = f"{tuning.function} takes the least time with {and_more(told, _MOST_NAMED, '; with ')}."
    if close := sum(bool(best.level) for best in tuning.bests):
        where = (
            f"In {close:,} of the {len(tuning.bests):,} cases, other" if len(tuning.bests) > 1 else "Other"
        )
        text += f" {where} values are level with that, within the threshold or the noise."
    return text


def _for_all(tuning: Tuning) -> Iterator[str]:
    if any("unchecked" in flags_of(best.case.rows[best.impl]) for best in tuning.bests):
        yield "Its results are unchecked, so a quicker value may be a wrong one."
    if lost := len(tuning.cases) - len(tuning.bests):
        yield f"No value has a time in {plural(lost, 'case')}."
    if len({best.impl for best in tuning.bests}) < 2:
        return
    if (cost := tuning.for_all) is None or cost.mean is None:
        yield "No one value has a time in all those cases."
        return
    worst = max(cost.ratios, key=cost.ratios.__getitem__)
    yield (
        f"One value for all, {_values(cost.impl)}, costs {cost.mean - 1:.1%} more than the best of each, "
        f"as a "
        f"geometric mean, and at most {cost.ratios[worst] - 1:.1%}, at {_labels(tuning)[worst]}."
    )


def _by_case(tuning: Tuning) -> Table:
    labels, one = _labels(tuning), tuning.for_all

    def peak(best: Best) -> int | None:
        return best.case.rows[best.impl].get("peak_bytes")

    columns = [
        Column("case", lambda best: labels[best.case.id]),
        Column("best", lambda best: _values(best.impl)),
        number("device\nus", lambda best: best.us),
        number("peak", peak, format_bytes),
        count("others\nlevel", lambda best: len(best.level) or None),
        number("one for all\nover best", lambda best: one and one.ratios[best.case.id], ratio_text),
    ]
    return Table(columns, tuning.bests if len(tuning.cases) > 1 else [], most=_MOST_ROWS)


def _by_value(tuning: Tuning) -> Table:
    def failures(cost: Penalty) -> str | None:
        return tally(Counter(status for status in _statuses(tuning, cost.impl) if status != "ok")) or None

    def of_the_case(name: str, cost: Penalty) -> float | None:
        return (tuning.cases[0].timed(cost.impl) or {}).get(name) if len(tuning.cases) == 1 else None

    several = len(tuning.cases) > 1
    columns = [
        Column("values", lambda cost: _values(cost.impl)),
        number("device\nus", lambda cost: of_the_case("device_us", cost)),
        number("peak", lambda cost: of_the_case("peak_bytes", cost), format_bytes),
        number("mean over\nthe best" if several else "over\nthe best", lambda cost: cost.mean, ratio_text),
        number(
            "at\nworst", lambda cost: max(cost.ratios.values(), default=None) if several else None, ratio_text
        ),
        Column("not timed", failures),
    ]
    return Table(columns, tuning.costs, f"The values of {tuning.function}", most=_MOST_ROWS)


def tuning_view(found: Sequence[Tuning]) -> Iterator[Block]:
    for tuning in found:
        if tuning.bests:
            table = _by_case(tuning)
            text = _failing(tuning) + _winners(tuning)
            yield Statement(text, list(_for_all(tuning)), table if table.rows else None, leads=True)
        yield _by_value(tuning)
