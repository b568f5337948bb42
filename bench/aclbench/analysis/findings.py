"""What a comparison shows, as records: what has no ratio, where one side is slower or faster, and why."""

from __future__ import annotations

import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import NamedTuple

from aclbench.analysis.curves import Curve
from aclbench.analysis.fit import fit_curves
from aclbench.analysis.impls import apart_by_variant
from aclbench.analysis.ratios import MOVED, constant_us, distance
from aclbench.analysis.scopes import NEARLY_ALL, Planned, Scope, joined, op_of, scopes_of, words_of
from aclbench.analysis.sides import Pair
from aclbench.analysis.statuses import State, state_of
from aclbench.store.grouped import grouped
from aclbench.store.roofs import is_product
from aclbench.store.schema import Row, flags_of

CAUSES = ("fixed cost", "bandwidth", "compute")
SIDES = ("base", "new")
_LONG = 4  # times an operator's shortest time, from which a time is mostly not fixed cost


class Gap(NamedTuple):
    """Cases that failed or have no ratio. `why` is a state's word, `unchecked`, or `timeless` for 0 us."""

    why: str
    sides: tuple[str, ...]
    scopes: Sequence[Scope]

    @property
    def cases(self) -> int:
        return sum(len(scope.cases) for scope in self.scopes)


class Finding(NamedTuple):
    """Cases that are all `regressed` or all `improved`."""

    verdict: str
    scope: Scope

    @property
    def ratios(self) -> list[float]:
        return [row["ratio"] for row in self.scope.cases]

    @property
    def constant_us(self) -> float | None:
        return constant_us([(row["base"], row["new"]) for row in self.scope.cases])


def _scopes(cases: Sequence[Row], planned: Mapping[str, Planned]) -> list[Scope]:
    """The largest first."""
    each = grouped(cases, op_of).items()
    alike = grouped((one for op, own in each for one in scopes_of(own, planned[op])), words_of)
    return sorted(map(joined, alike.values()), key=lambda scope: -len(scope.cases))


def _whys(case: Row) -> Iterator[tuple[int, str, tuple[str, ...]]]:
    """Each with its gravity, and the sides of which it holds."""
    states = {side: state_of(case[f"{side}_row"]) for side in SIDES}
    for state in set(states.values()) - {State.OK}:
        yield state, state.word, tuple(side for side in SIDES if states[side] == state)
    if case.get("unchecked"):
        yield 0, "unchecked", (min(SIDES, key=case.__getitem__),)
    elif case["ratio"] is None and (idle := tuple(s for s in SIDES if states[s].timed and not case[s])):
        yield 0, "timeless", idle


def gaps_of(pair: Pair) -> list[Gap]:
    """The gravest first, and of the new side before the base."""
    found = grouped(((why, case) for case in pair.cases for why in _whys(case)), itemgetter(0))
    planned = pair.planned.by_op
    return [
        Gap(key[1], key[2], _scopes([case for _, case in found[key]], planned)) for key in sorted(found)[::-1]
    ]


def _fitted_cause(row: Row, bound: str | None, base: Row, new: Row) -> str | None:
    """The larger term of the two lines' difference, if they predict this case's to within a half."""
    terms = dict.fromkeys(CAUSES[:2], 0.0)
    if base["fixed_us"] and new["fixed_us"]:
        terms["fixed cost"] = new["fixed_us"] - base["fixed_us"]
    if base["gbps"] and new["gbps"] and row["bytes"]:
        terms["bandwidth"] = row["bytes"] / 1000 * (1 / new["gbps"] - 1 / base["gbps"])
    delta = row["new"] - row["base"]
    if abs(sum(terms.values()) - delta) >= abs(delta) / 2:
        return None
    cause = max(terms, key=lambda name: terms[name] / delta)
    return None if cause == "bandwidth" and is_product(row["base_row"]) and bound != "memory" else cause


@dataclass(frozen=True)
class Standing:
    """The cases with a ratio that share a mode, an implementation and a cache state."""

    pair: Pair
    label: str
    cache: str
    cases: Sequence[Row]
    planned: Planned

    @property
    def mean(self) -> float:
        return statistics.geometric_mean(row["ratio"] for row in self.cases)

    @cached_property
    def findings(self) -> list[list[Finding]]:
        """For each group of operators that differ in the same way. The one that moved most comes first."""
        planned, each = self.planned.by_op, []
        for op, own in grouped((r for r in self.cases if r["verdict"] in MOVED), op_of).items():
            by_verdict = grouped(sorted(own, key=lambda row: row["x"] or 0), itemgetter("verdict")).items()
            each.append(
                [Finding(v, scope) for v, rows in by_verdict for scope in scopes_of(rows, planned[op])]
            )
        alike = grouped(
            each, lambda found: tuple((one.verdict, words_of(one.scope)) for one in found)
        ).values()
        groups = [
            [Finding(same[0].verdict, joined([one.scope for one in same])) for same in zip(*ops, strict=True)]
            for ops in alike
        ]
        return sorted(groups, key=lambda group: -sum(distance(r) for one in group for r in one.ratios))

    @cached_property
    def fits(self) -> dict[Curve, tuple[Row, Row]]:
        """The base's and the new run's, over the cases that both timed: only those can explain the ratios."""
        base, new = (
            fit_curves(
                [row[f"{name}_row"] | {"curve": row["curve"], "x": row["x"]} for row in self.cases], l2
            )
            for name, l2 in zip(SIDES, (self.pair.base.l2_bytes, self.pair.new.l2_bytes), strict=True)
        )
        return {curve: (base[curve], new[curve]) for curve in base}

    @cached_property
    def _shortest(self) -> dict[str, Row]:
        return {op_of(row): row for row in sorted(self.cases, key=itemgetter("base"), reverse=True)}

    def _cause(self, row: Row) -> str | None:
        rows, shortest = [row[f"{side}_row"] for side in SIDES], self._shortest[op_of(row)]
        if any("host_bound" in flags_of(one) for one in rows):
            return None
        bounds = {one["bound"] for one in rows} - {None}
        bound = bounds.pop() if len(bounds) == 1 else None
        long = bound == "compute" and all(row[side] >= _LONG * shortest[side] for side in SIDES)
        if long and abs(row["new"] - row["base"]) > 2 * abs(shortest["new"] - shortest["base"]):
            return "compute"
        return _fitted_cause(row, bound, *fits) if (fits := self.fits.get(row["curve"])) else None

    def causes(self, finding: Finding) -> list[str]:
        """Those that each explain a good part of its cases, provided that most cases are explained."""
        found, cases = list(filter(None, map(self._cause, finding.scope.cases))), len(finding.scope.cases)
        if len(found) < NEARLY_ALL * cases:
            return []
        return [cause for cause in CAUSES if found.count(cause) >= (1 - NEARLY_ALL) * cases]


def standings_of(pair: Pair) -> list[Standing]:
    planned = apart_by_variant(pair.planned.rows)
    variants = {row["case_id"]: variant for variant, rows in planned.items() for row in rows}
    paired = grouped((row for row in pair.cases if row["ratio"]), lambda row: variants[row["case_id"]])
    return [
        Standing(pair, *variant, cases, Planned(planned[variant], pair.planned.whole))
        for variant, cases in paired.items()
    ]
