"""What a run or a comparison shows, in a few sentences."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import pandas as pd

from aclbench.analysis.compare import CHANGES, geomean, geomeans
from aclbench.analysis.fit import POOR_MISFIT, SETTING
from aclbench.analysis.sides import Pair, Side, cautions, why_no_match
from aclbench.analysis.sizes import UNKNOWN_SIZE
from aclbench.render.blocks import Note, Statement
from aclbench.store.schema import records
from aclbench.units import listed_with_and, plural, ratio_text, significant


def wording(pair: Pair) -> dict[str, str]:
    """One chip or implementation does not regress by being slower than another."""
    words = {verdict: verdict for verdict in CHANGES}
    alike = pair.same_chip and not pair.of_impls
    return words if alike else words | {"regressed": "slower", "improved": "faster"}


def _overall(pair: Pair, paired: pd.DataFrame) -> list[str]:
    mean, words, counts = geomean(paired["ratio"]), wording(pair), Counter(paired["verdict"])
    change = f"{abs(mean - 1):.1%} {'less' if mean < 1 else 'more'} device time than"
    if mean >= 2 or mean <= 0.1:
        change = f"{significant(mean)} times the device time of"
    elif change.startswith("0.0%"):
        change = "the same device time as"
    words["unchanged"] = f"within {pair.threshold:g}%"
    parts = [f"{counts[verdict]:,} {words[verdict]}" for verdict in CHANGES if counts[verdict]]
    above = f"{(paired['ratio'] > 1).sum():,}"
    return [
        f"{pair.new.name} takes {change} {pair.base.name}: the geometric mean ratio is {ratio_text(mean)} "
        f"over {plural(len(paired), 'case')}, {above} of them above 1.",
        f"Case by case: {listed_with_and(parts)}.",
    ]


def _on_what(pair: Pair, paired: pd.DataFrame) -> list[str]:
    """The groups and the cases that stand furthest apart, where they do by more than the threshold."""
    found = []
    for column, label in (("size_class", "for {} sizes"), ("op", "for {}"), ("dtype", "for {}")):
        means = geomeans(paired[paired[column].notna() & (paired[column] != UNKNOWN_SIZE)], column)
        if len(means) > 1 and means["ratio"].max() / means["ratio"].min() > 1 + pair.threshold / 100:
            low, high = records(means.sort_values("ratio").iloc[[0, -1]])
            ends = (f"{ratio_text(end['ratio'])} {label.format(end[column])}" for end in (low, high))
            found.append("from {} to {}".format(*ends))
    told = [f"The mean ratio runs {'; '.join(found)}."] if found else []
    best, worst = records(paired.sort_values("ratio").iloc[[0, -1]])
    extremes = [
        f"its {word} case is {row['case_id']} ({ratio_text(row['ratio'])})"
        for word, row, verdict in (("best", best, "improved"), ("worst", worst, "regressed"))
        if row["verdict"] == verdict
    ]
    return told + ([f"I{listed_with_and(extremes)[1:]}."] if extremes and len(paired) > 1 else [])


def _why(pair: Pair) -> list[str]:
    keys = [*SETTING, "inplace"]
    base, new = (fits.astype(dict.fromkeys(keys, object)) for fits in pair.fits)
    both = base.merge(new, on=keys, suffixes=("_base", "_new"))
    both = both[both["cache"] != "warm"]
    parts = []
    for column, name, unit in (("fixed_us", "fixed cost", "us"), ("gbps", "sustained bandwidth", "GB/s")):
        known = both[[f"{column}_new", f"{column}_base"]].dropna()
        if len(known):
            after, before = (significant(geomean(known[side])) for side in known)
            of = f"mean of {len(known):,} series" if len(known) > 1 else "one series"
            parts.append(f"its {name} is {after} {unit} against {before} ({of})")
    rough = (both[["misfit_base", "misfit_new"]] > POOR_MISFIT).any(axis=None)
    return (
        [f"By a {'rough fit' if rough else 'fit'} to the sizes, {listed_with_and(parts)}."] if parts else []
    )


def _host(pair: Pair) -> list[str]:
    means = [row for row in records(geomeans(pair.rows)) if row["metric"] != "device_us"]
    parts = [f"{ratio_text(row['ratio'])} for the {row['metric'].removesuffix('_us')}" for row in means]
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
    return [f"Left out of the means: {listed_with_and(parts)}."] if parts else []


def pair_findings(pairs: Sequence[Pair]) -> list[Statement]:
    return [pair_finding(part) for pair in pairs for part in pair.parts]


def pair_finding(pair: Pair) -> Statement:
    """Which is faster, by how much, on what and why."""
    if why := why_no_match(pair):
        return Statement(f"N{why[1:]}.")
    paired = pair.device.dropna(subset="ratio")
    if paired.empty:
        return Statement(f"No case has a time on both {pair.base.name} and {pair.new.name}.", _unpaired(pair))
    first, *rest = _overall(pair, paired)
    return Statement(first, [*rest, *_on_what(pair, paired), *_why(pair), *_host(pair), *_unpaired(pair)])


def ranking(pairs: Sequence[Pair]) -> list[Statement]:
    """One for each mode and implementation that every side has."""
    sides = [side.parts for pair in pairs for side in (pair.base, pair.new)]
    labels = [label for own in sides[:1] for label in own if all(label in other for other in sides)]
    if len(labels) < 2:
        return _ranking(pairs)
    each = ([Pair(p.base.parts[label], p.new.parts[label], p.threshold) for p in pairs] for label in labels)
    return [found for parts in each for found in _ranking(parts)]


def _ranking(pairs: Sequence[Pair]) -> list[Statement]:
    """Three runs or more in order. Each pair's own mean is over other cases, so those cannot be ranked."""
    ratios = pd.concat([pair.device.set_index("case_id")["ratio"] for pair in pairs], axis=1).dropna()
    if len(pairs) < 2 or ratios.empty:
        return []
    base = pairs[0].base.name
    means = {base: 1.0, **{pair.new.name: geomean(ratios.iloc[:, i]) for i, pair in enumerate(pairs)}}
    order = ", ".join(f"{name} {ratio_text(means[name])}" for name in sorted(means, key=means.__getitem__))
    shared = f"the {plural(len(ratios), 'case')} that all timed"
    return [Statement(f"Fastest first, by mean device time over that of {base} on {shared}: {order}.")]


def failures(sides: Sequence[Side]) -> list[Statement]:
    parts = [f"{len(side.failed):,} on {side.name}" for side in sides if len(side.failed)]
    return [Statement(f"Failed cases: {listed_with_and(parts)}.")] if parts else []


def caution_notes(sides: Sequence[Side], pairs: Sequence[Pair]) -> list[Note]:
    return [Note(f"Caution: {text}", "warning") for text in cautions(sides, pairs)]
