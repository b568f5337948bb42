"""What a comparison shows, in a few sentences. Each is made from a record of `analysis.findings`."""

from __future__ import annotations

import statistics
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter

from aclbench.analysis.cautions import cautions
from aclbench.analysis.compare import METRICS
from aclbench.analysis.findings import Finding, Gap, Standing, gaps_of, standings_of
from aclbench.analysis.fit import POOR_MISFIT
from aclbench.analysis.ratios import CHANGES, MOVED, Ratio, distance
from aclbench.analysis.scopes import op_of
from aclbench.analysis.sides import Pair, Side
from aclbench.gate.wording import constant_text
from aclbench.model import FAILURES
from aclbench.render.blocks import Block, Note, Statement
from aclbench.store.grouped import grouped
from aclbench.store.schema import Row, flags_of
from aclbench.units import and_more, listed_with_and, plural, ratio_text, span, threshold_text
from aclbench.views.scopes import held_text, names_text, scope_text, sizes_text
from aclbench.views.step import pair_steps

_MOST_SCOPES, _MOST_GROUPS = 3, 5
_LEADING = 0.9  # of the cases that moved, from which one group of operators makes the headline
_GAPS = {
    "wrong": "is wrong in {}",
    "unsupported": "cannot run {}",
    "absent": "lacks {}",
    "skipped": "skipped {}",
    "cut": "ran out of its budget before {}",
    "imprecise": "is imprecise in {}",
    "unchecked": "takes less time in {}, but is unchecked, so it does not win",
    "timeless": "has no time above 0 in {}",
}
BETWEEN_CHIPS = {"regressed": "slower", "improved": "faster"}


def wording(pair: Pair) -> dict[str, str]:
    """One chip or implementation does not regress by being slower than another."""
    words = {verdict: verdict for verdict in CHANGES}
    alike = pair.same_chip and not pair.of_impls
    return words if alike else words | BETWEEN_CHIPS


def _gap_text(gap: Gap) -> str:
    cases, first = plural(gap.cases, "case"), gap.scopes[0]
    if gap.cases > 1 == len(gap.scopes) and first.is_exact and [one.high for one in first.spans] == [None]:
        cases = f"the {gap.cases:,} larger cases"
    what = _GAPS.get(gap.why, f"fails ({gap.why}) in {{}}").format(cases)
    where = and_more(list(map(scope_text, gap.scopes)), _MOST_SCOPES, "; ")
    return f"{what}: {where}."


def gap_findings(pairs: Sequence[Pair]) -> Iterator[Statement]:
    """What failed or has no ratio. It comes before any gain, and what holds of the base is said once."""
    each = [(getattr(pair, side).name, gap) for pair in pairs for gap in gaps_of(pair) for side in gap.sides]
    gaps = {}
    for (text, why), own in grouped(each, lambda one: (_gap_text(one[1]), one[1].why)).items():
        names = list(dict.fromkeys(name for name, _ in own))
        gaps[f"{'Each of ' * (len(names) > 1)}{listed_with_and(names)} {text}"] = why
    failed = [text for text, why in gaps.items() if why in FAILURES]
    others = [text for text in gaps if text not in failed]
    others += dict.fromkeys(
        side.left_behind for pair in pairs for side in (pair.base, pair.new) if side.elsewhere
    )
    if failed:
        yield Statement(" ".join(failed), tone="failure", leads=True)
    if others:
        yield Statement(" ".join(others), tone="warning", leads=True)


def _amount(ratios: Sequence[float], base: str = "") -> str:
    """Of ratios on one side of 1: "6% to 25% more time", and with `base`, more than which."""
    low, high = min(ratios), max(ratios)
    if (high >= 2 and low >= 1.5) or high >= 3 or high <= 0.1:
        return f"{span(ratios)} times the device time of {base}" if base else f"{span(ratios)} times the time"
    near, far = sorted((abs(low - 1), abs(high - 1)))
    shares = span(
        (near, far), "{:.1%}".format if far - near < 0.01 or near < 0.01 or low < 0.01 else "{:.0%}".format
    )
    return f"{shares} {'more' if low > 1 else 'less'}" + (f" device time than {base}" if base else " time")


def _subject(group: Sequence[Finding]) -> str:
    """The operators that moved furthest first, with what all the findings hold."""
    cases = sorted((row for one in group for row in one.scope.cases), key=lambda row: -distance(row["ratio"]))
    held = {held_text(one.scope) for one in group}
    return names_text(list(grouped(cases, op_of))) + (
        f" ({text})" if len(held) == 1 and (text := held.pop()) else ""
    )


def _difference(standing: Standing, group: Sequence[Finding], base: str = "") -> str:
    """As in: 9% to 50% more time up to 1Mi elements (fixed cost), and 31% less time from 4Mi elements."""
    parts: list[str] = []
    apart = len({held_text(one.scope) for one in group}) > 1
    for one in group:
        held = f" for {text}" if apart and (text := held_text(one.scope)) else ""
        text = f"{_amount(one.ratios, '' if parts else base)}{held} {sizes_text(one.scope)}"
        why = [listed_with_and(causes)] if (causes := standing.causes(one)) else []
        why += [constant_text(constant)] if (constant := one.constant_us) else []
        parts.append(f"{text} ({', '.join(why)})" if why else text)
    return ", and ".join(parts)


def _on_the_whole(standing: Standing, base: str, new: str) -> str:
    """Who wins, by how much, and the worst exception."""
    cases, verdict = standing.cases, Ratio.exact(standing.mean).verdict(standing.pair.threshold)
    ops, moved = list(grouped(cases, op_of)), grouped(cases, itemgetter("verdict"))
    of = f"as the geometric mean of {plural(len(cases), 'case')} of "
    of += ops[0] if len(ops) == 1 else plural(len(ops), "operator")
    furthest = {v: max(moved[v], key=lambda row: distance(row["ratio"])) for v in MOVED if v in moved}
    told = {v: f"{row['case_id']}, with {_amount([row['ratio']])}" for v, row in furthest.items()}
    if verdict not in told:
        text = f"{new} takes {ratio_text(standing.mean)} times the device time of {base}, {of}"
        return f"Neither wins on the whole: {text}. They part most in {', and in '.join(told.values())}."
    worst = next((text for other, text in told.items() if other != verdict), None)
    exception = f"The worst exception is {worst}" if worst else "No case clearly goes the other way"
    return f"{new} takes {_amount([standing.mean], base)}, {of}. {exception}."


def _shape(standing: Standing, base: str, new: str) -> list[str]:
    """A sentence that can stand alone, and then one for each way in which operators differ."""
    groups, by_op = standing.findings, grouped(standing.cases, op_of)
    still = {op: own for op, own in by_op.items() if not any(row["verdict"] in MOVED for row in own)}
    unsure = any(row["verdict"] == "unsure" for own in still.values() for row in own)
    if not groups:
        cases, limit = plural(len(standing.cases), "case"), threshold_text(standing.pair.threshold)
        same = (
            f"does not differ from {base} beyond the noise"
            if unsure
            else f"takes the same device time as {base}, within {limit}"
        )
        return [f"For {names_text(list(by_op))}, {new} {same}, in the {cases} compared."]
    sizes = [sum(len(one.ratios) for one in group) for group in groups]
    ways = [{one.verdict for one in group if one.scope.is_exact and len(one.ratios) > 1} for group in groups]
    if (
        len(groups[0]) < _MOST_SCOPES
        and sizes[0] >= _LEADING * sum(sizes)
        and set.union(*ways) <= {one.verdict for one in groups[0]}
    ):
        told, rest = (
            [f"For {_subject(groups[0])}, {new} takes {_difference(standing, groups[0], base)}."],
            groups[1:],
        )
    else:
        told, rest = [_on_the_whole(standing, base, new)], groups
    told += [f"{_subject(group)}: {_difference(standing, group)}." for group in rest[:_MOST_GROUPS]]
    if others := [row for group in rest[_MOST_GROUPS:] for one in group for row in one.scope.cases]:
        told.append(
            f"{names_text(list(grouped(others, op_of)))}: {plural(len(others), 'case')} moved in other ways."
        )
    if still:
        cases = plural(sum(map(len, still.values())), "case")
        told.append(f"No difference{' beyond the noise' * unsure} for {names_text(list(still))}, in {cases}.")
    return told


def _cases(pair: Pair, cases: Sequence[Row]) -> Iterator[str]:
    words = wording(pair) | {"unchanged": f"within {threshold_text(pair.threshold)}"}
    counts = Counter(row["verdict"] for row in cases)
    if len(cases) > 1:
        yield f"Case by case: {listed_with_and([f'{counts[v]:,} {words[v]}' for v in CHANGES if counts[v]])}."
    for side in ("base", "new"):
        bound = sum("host_bound" in flags_of(row[f"{side}_row"]) for row in cases)
        if bound and pair.of_impls:
            name = getattr(pair, side).name
            yield f"{name} is host_bound in {plural(bound, 'case')}, so its time includes the host's."


def _fitted(standing: Standing) -> Iterator[str]:
    """Of the operator that moved furthest: one operator's fixed cost is never merged with another's."""
    moved = [row for row in standing.cases if row["verdict"] in MOVED]
    op = max(moved, key=lambda row: distance(row["ratio"]))["op"] if moved else None
    parts, rough = [], False
    for column, name, unit in (("fixed_us", "fixed cost", "us"), ("gbps", "sustained bandwidth", "GB/s")):
        if known := [
            both
            for curve, both in standing.fits.items()
            if curve.op == op and all(fit[column] for fit in both)
        ]:
            before, after = (span(fit[column] for fit in side) for side in zip(*known, strict=True))
            parts.append(f"the {name} is {after} {unit} against {before}")
            rough |= any(fit["misfit"] > POOR_MISFIT for both in known for fit in both)
    if parts:
        yield f"By a {'rough ' * rough}fit to the sizes of {op}, {listed_with_and(parts)}."


def _host(standing: Standing) -> Iterator[str]:
    ids = {row["case_id"] for row in standing.cases}
    timed = grouped(
        (r for r in standing.pair.compared if r["ratio"] and r["case_id"] in ids), itemgetter("metric")
    )
    parts = [
        f"{span((r['ratio'] for r in timed[m]), ratio_text)} for the {m[:-3]}"
        for m in METRICS[1:]
        if m in timed
    ]
    if parts:
        yield f"On the host the ratio is {listed_with_and(parts)}."


def _named(name: str, standing: Standing) -> str:
    return f"{name} ({standing.label})" if standing.label else name


def _statement(standing: Standing, text: str, details: Iterable[str] = ()) -> Statement:
    return Statement(
        f"{standing.cache.capitalize()} cache: {text}" if standing.cache else text, list(details), leads=True
    )


def standing_findings(pair: Pair, standings: Sequence[Standing]) -> Iterator[Statement]:
    """Which is faster, where, by how much and why. A step is not explained by fits."""
    if not standings:
        why = pair.why_no_match() or f"no case has a ratio between {pair.base.name} and {pair.new.name}"
        yield Statement(f"N{why[1:]}.", leads=True)
    for one in standings:
        first, *rest = _shape(one, _named(pair.base.name, one), _named(pair.new.name, one))
        fitted = () if pair.steps else _fitted(one)
        yield _statement(one, first, [*rest, *_cases(pair, one.cases), *fitted, *_host(one)])


def _ranking(standings: Sequence[Standing]) -> Iterator[Statement]:
    """Three runs or more in order. Each pair's own mean is over other cases, so those cannot be ranked."""
    each = [{row["case_id"]: row["ratio"] for row in one.cases} for one in standings]
    if shared := set.intersection(*map(set, each)):
        first = standings[0]
        means = {_named(first.pair.base.name, first): 1.0}
        for one, ratios in zip(standings, each, strict=True):
            means[_named(one.pair.new.name, one)] = statistics.geometric_mean(
                ratios[i] for i in sorted(shared)
            )
        order = ", ".join(
            f"{name} {ratio_text(mean)}" for name, mean in sorted(means.items(), key=itemgetter(1))
        )
        mean = f"the geometric mean of their device times over those of {first.pair.base.name}"
        cases = f"the {plural(len(shared), 'case')} that all timed"
        yield _statement(first, f"Fastest first, by {mean}, on {cases}: {order}.")


def pair_findings(pairs: Sequence[Pair]) -> Iterator[Block]:
    """The pairs share their base."""
    each = list(map(standings_of, pairs))
    yield from gap_findings(pairs)
    yield from pair_steps(pairs)
    for alike in grouped((one for own in each for one in own), lambda one: (one.label, one.cache)).values():
        yield from _ranking(alike) if len(alike) == len(pairs) > 1 else ()
    for pair, standings in zip(pairs, each, strict=True):
        yield from standing_findings(pair, standings)


def caution_notes(sides: Sequence[Side], pairs: Sequence[Pair]) -> list[Note]:
    return [Note(f"Caution: {text}", "warning") for text in cautions(sides, pairs)]
