"""What a comparison shows, in a few sentences."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import median_low

import pandas as pd

from aclbench.analysis.compare import CHANGES, METRICS, UNDECIDED, by_cache, constant_us, geomean
from aclbench.analysis.fit import POOR_MISFIT
from aclbench.analysis.sides import Pair, Side, cautions, why_no_match
from aclbench.analysis.stretches import Course, Stretch, causes_of, fit_pairs, like_courses, moved_cases
from aclbench.gate.wording import constant_text
from aclbench.render.blocks import Note, Statement
from aclbench.store.grouped import grouped
from aclbench.store.schema import Row, records
from aclbench.units import and_more, listed_with_and, plural, ratio_text, significant

_MOST_NAMED, _MOST_GROUPS = 4, 5
_NEARLY_ALL = 0.9
_NEAR = 4  # the factor within which several operators' sizes are told as about one
_WAYS: dict[tuple[str, ...], str] = {("regressed",): "slower", ("improved",): "faster"}


def wording(pair: Pair) -> dict[str, str]:
    """One chip or implementation does not regress by being slower than another."""
    words = {verdict: verdict for verdict in CHANGES}
    alike = pair.same_chip and not pair.of_impls
    return words if alike else words | {"regressed": "slower", "improved": "faster"}


def _range(ends: Sequence[str]) -> str:
    return " to ".join(dict.fromkeys(ends))


def _amount(ratios: Sequence[float], base: str = "") -> str:
    """Of ratios on one side of 1: "6% to 25% more time", and with `base`, more than which."""
    low, high = min(ratios), max(ratios)
    if (high >= 2 and low >= 1.5) or high >= 3 or high <= 0.1:
        times = _range([significant(low), significant(high)])
        return f"{times} times the device time of {base}" if base else f"{times} times the time"
    near, far = sorted((abs(low - 1), abs(high - 1)))
    fine = far - near < 0.01 or near < 0.01 or low < 0.01
    shares = _range([f"{share:.1%}" if fine else f"{share:.0%}" for share in (near, far)])
    return f"{shares} {'more' if low > 1 else 'less'}" + (f" device time than {base}" if base else " time")


def _size(size: float, axis: str) -> str:
    if axis:
        return f"{axis}={size:.0f}"
    for power, prefix in ((30, "Gi"), (20, "Mi"), (10, "Ki")):
        if size >= 2**power:
            return f"{round(size / 2**power, 1 if size < 10 * 2**power else 0):g}{prefix}"
    return f"{size:,.0f}"


def _edge(sizes: Sequence[float], axis: str) -> str:
    """Where the stretches of one or several operators end."""
    low, high = min(sizes), max(sizes)
    if high > _NEAR * low:
        return f"between {_size(low, axis)} and {_size(high, axis)}"
    exact = low == high and (axis or low < 2**10 or int(low).bit_count() == 1)
    return ("" if exact else "about ") + _size(median_low(sizes), axis)


def _where(stretches: Sequence[Stretch], courses: Sequence[Course]) -> str:
    moved, cases = sum(len(one.rows) for one in stretches), sum(one.cases for one in stretches)
    axis, place = courses[0].axis, stretches[0].place
    unit, some = "" if axis else " elements", f"in {moved:,} of {cases:,} cases"
    if place in ("throughout", "scattered"):
        sizes = [{row["x"] for row in course.rows} for course in courses]
        if moved < cases:
            return some
        if all(len(own) > 1 and None not in own for own in sizes):
            return "at every size"
        if len(every := set.union(*sizes)) == 1 and None not in every:
            return f"at the one size compared, {_edge(list(every), axis)}{unit}"
        return f"in all {cases:,} cases" if cases > 1 else "in the one case compared"
    low, high = _edge([one.low for one in stretches], axis), _edge([one.high for one in stretches], axis)
    if low == high and all(one.low == one.high for one in stretches):
        span = f"at {low}"
    elif place == "middle" and "between" in low + high:
        span, unit = "at middling sizes", ""
    else:
        span = {"small": f"up to {high}", "large": f"from {low}"}.get(place, f"from {low} to {high}")
    return f"{span}{unit}" if moved >= _NEARLY_ALL * cases else f"{some} {span}{unit}"


def _difference(courses: Sequence[Course], base: str = "") -> str:
    """As in: 9% to 50% more time up to 1Mi elements (fixed cost), and 31% less time from 4Mi elements."""
    parts: list[str] = []
    for stretches in zip(*(course.stretches for course in courses), strict=True):
        rows = [row for one in stretches for row in one.rows]
        text = (
            f"{_amount([row['ratio'] for row in rows], '' if parts else base)} {_where(stretches, courses)}"
        )
        why = [listed_with_and(causes)] if (causes := causes_of(rows)) else []
        if constant := constant_us([(row["base"], row["new"]) for row in rows]):
            why.append(constant_text(constant))
        parts.append(f"{text} ({', '.join(why)})" if why else text)
    return ", and ".join(parts)


def _distance(row: Row) -> float:
    return float(max(row["ratio"], 1 / row["ratio"]))


def _names(courses: Sequence[Course]) -> str:
    """Those that moved furthest first."""
    order = sorted(courses, key=lambda c: -max(map(_distance, c.rows)))
    names = [course.name for course in order]
    return and_more(names, _MOST_NAMED - 1) if len(names) > _MOST_NAMED else listed_with_and(names)


def _no_difference(pair: Pair, paired: pd.DataFrame) -> str:
    if (paired["verdict"] == "unsure").any():
        return f"{pair.new.name} does not differ from {pair.base.name} beyond the noise."
    return f"{pair.new.name} takes the same device time as {pair.base.name}, within {pair.threshold:g}%."


def _way(course: Course) -> str:
    way = _WAYS.get(tuple(one.verdict for one in course.stretches))
    if way is None:
        return "partly slower and partly faster"
    return f"in some cases {way}" if course.stretches[0].place == "scattered" else way


def _which_way(pair: Pair, courses: Sequence[Course]) -> str:
    ways = [f"{way} for {_names(own)}" for way, own in grouped(courses, _way).items()]
    ways.sort(key=lambda text: not text.startswith(("slower for", "faster for")))
    return f"{pair.new.name}, against {pair.base.name}, is {'; '.join(ways)}."


def _shape(pair: Pair, paired: pd.DataFrame) -> list[str]:
    """A sentence that can stand alone, and then one for each way in which operators differ."""
    groups = like_courses(pair, paired)
    moved = [group for group in groups if group[0].stretches]
    if not moved:
        return [_no_difference(pair, paired)]
    main, courses = moved[0], [course for group in moved for course in group]
    ways = {one.verdict for course in courses for one in course.stretches if one.place != "scattered"}
    opposed = ways - {one.verdict for one in main[0].stretches}
    if moved_cases(main) >= _NEARLY_ALL * moved_cases(courses) and not opposed:
        text = f"{pair.new.name} takes {_difference(main, pair.base.name)}."
        told, rest = [f"For {_names(main)}, {text}" if len(groups) > 1 else text], moved[1:]
    else:
        told, rest = [_which_way(pair, courses)], moved
    told += [f"{_names(group)}: {_difference(group)}." for group in rest[:_MOST_GROUPS]]
    if others := [course for group in rest[_MOST_GROUPS:] for course in group]:
        told.append(f"{_names(others)}: {plural(moved_cases(others), 'case')} moved in other ways.")
    return told + [f"No difference for {_names(group)}." for group in groups if not group[0].stretches]


def _cases(pair: Pair, paired: pd.DataFrame) -> list[str]:
    if len(paired) == 1:
        return []
    words, counts = wording(pair) | {"unchanged": f"within {pair.threshold:g}%"}, Counter(paired["verdict"])
    parts = [f"{counts[verdict]:,} {words[verdict]}" for verdict in CHANGES if counts[verdict]]
    best, worst = records(paired.sort_values("ratio").iloc[[0, -1]])
    extremes = [
        f"its {word} case is {row['case_id']} ({ratio_text(row['ratio'])})"
        for word, row, verdict in (("best", best, "improved"), ("worst", worst, "regressed"))
        if row["verdict"] == verdict
    ]
    told = [f"Case by case: {listed_with_and(parts)}."]
    return told + (
        [f"I{listed_with_and(extremes)[1:]}."] if extremes and best["ratio"] != worst["ratio"] else []
    )


def _fitted(pair: Pair, paired: pd.DataFrame) -> list[str]:
    """Of the operator that moved furthest: one operator's fixed cost is never merged with another's."""
    moved = list(records(paired[paired["verdict"].isin(CHANGES[:2])]))
    curves = grouped(fit_pairs(pair).values(), lambda both: (both[0]["op"], both[0]["cache"]))
    if not (fitted := [row for row in moved if (row["op"], row["cache"]) in curves]):
        return []
    furthest = max(fitted, key=_distance)
    fits = curves[furthest["op"], furthest["cache"]]
    parts, rough = [], False
    for column, name, unit in (("fixed_us", "fixed cost", "us"), ("gbps", "sustained bandwidth", "GB/s")):
        if known := [both for both in fits if all(fit[column] for fit in both)]:
            sides = ([fit[column] for fit in side] for side in zip(*known, strict=True))
            before, after = (_range([significant(min(side)), significant(max(side))]) for side in sides)
            parts.append(f"the {name} is {after} {unit} against {before}")
            rough |= any(fit["misfit"] > POOR_MISFIT for both in known for fit in both)
    fit = f"{'rough fit' if rough else 'fit'} to the sizes of {furthest['op']}"
    return [f"By a {fit}, {listed_with_and(parts)}."] if parts else []


def _host(rows: pd.DataFrame) -> list[str]:
    parts = []
    for metric in METRICS[1:]:
        if len(ratios := rows["ratio"][rows["metric"] == metric].dropna()):
            ends = _range([ratio_text(ratios.min()), ratio_text(ratios.max())])
            parts.append(f"{ends} for the {metric.removesuffix('_us')}")
    return [f"On the host the ratio is {listed_with_and(parts)}."] if parts else []


def _unpaired(pair: Pair) -> list[str]:
    base, new = (pair.device[side].notna() for side in ("base", "new"))
    groups = {
        f"only on {pair.base.name}": base & ~new,
        f"only on {pair.new.name}": new & ~base,
        "on neither": ~base & ~new,
    }
    parts = [
        f"{plural(int(rows.sum()), 'case')} timed {where}" for where, rows in groups.items() if rows.any()
    ]
    return [f"Left out: {listed_with_and(parts)}."] if parts else []


def _with_cache(cache: str, sentence: str) -> str:
    return f"{cache.capitalize()} cache: {sentence}" if cache else sentence


def pair_findings(pairs: Sequence[Pair]) -> list[Statement]:
    return [found for pair in pairs for part in pair.parts for found in _findings(part)]


def _findings(pair: Pair) -> Iterator[Statement]:
    """Which is faster, where, by how much and why; for cold and for warm cases apart."""
    if why := why_no_match(pair):
        yield Statement(f"N{why[1:]}.", leads=True)
        return
    unpaired = _unpaired(pair)
    if undecided := int((pair.device["reason"] == UNDECIDED).sum()):
        yield Statement(f"In {plural(undecided, 'case')} {UNDECIDED}.")
    if pair.device["ratio"].isna().all():
        which = "other case" if undecided else "case"
        yield Statement(
            f"No {which} has a time on both {pair.base.name} and {pair.new.name}.", unpaired, leads=True
        )
        return
    for cache, rows in by_cache(pair.rows).items():
        if len(paired := rows[rows["metric"] == "device_us"].dropna(subset="ratio")):
            first, *rest = _shape(pair, paired)
            details = [*rest, *_cases(pair, paired), *_fitted(pair, paired), *_host(rows), *unpaired]
            yield Statement(_with_cache(cache, first), details, leads=True)
            unpaired = []


def ranking(pairs: Sequence[Pair]) -> list[Statement]:
    """One for each mode, implementation and cache state that every side has."""
    sides = [side.parts for pair in pairs for side in (pair.base, pair.new)]
    labels = [label for own in sides[:1] for label in own if all(label in other for other in sides)]
    if len(labels) < 2:
        return list(_ranking(pairs))
    each = ([Pair(p.base.parts[label], p.new.parts[label], p.threshold) for p in pairs] for label in labels)
    return [found for parts in each for found in _ranking(parts)]


def _ranking(pairs: Sequence[Pair]) -> Iterator[Statement]:
    """Three runs or more in order. Each pair's own mean is over other cases, so those cannot be ranked."""
    if len(pairs) < 2:
        return
    ratios = pd.concat([pair.device.set_index("case_id")["ratio"] for pair in pairs], axis=1).dropna()
    base, cases = pairs[0].base.name, pairs[0].device
    for cache, rows in by_cache(cases[cases["case_id"].isin(ratios.index)]).items():
        if len(own := ratios.loc[rows["case_id"]]):
            means = {base: 1.0, **{pair.new.name: geomean(own.iloc[:, i]) for i, pair in enumerate(pairs)}}
            order = ", ".join(
                f"{name} {ratio_text(means[name])}" for name in sorted(means, key=means.__getitem__)
            )
            shared = f"the {plural(len(own), 'case')} that all timed"
            text = f"Fastest first, by mean device time over that of {base} on {shared}: {order}."
            yield Statement(_with_cache(cache, text), leads=True)


def failures(sides: Sequence[Side]) -> list[Statement]:
    parts = [f"{len(side.failed):,} on {side.name}" for side in sides if len(side.failed)]
    return [Statement(f"Failed cases: {listed_with_and(parts)}.")] if parts else []


def caution_notes(sides: Sequence[Side], pairs: Sequence[Pair]) -> list[Note]:
    return [Note(f"Caution: {text}", "warning") for text in cautions(sides, pairs)]
