"""A function whose parameters were swept: the best values in each case, and what one for all would cost."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from aclbench.analysis.impls import Alternatives
from aclbench.analysis.ratios import ratio_of
from aclbench.ids import function_of
from aclbench.store.grouped import grouped


class Best(NamedTuple):
    case: Alternatives
    impl: str
    level: list[str]
    """The others that it does not beat beyond the threshold and the noise."""

    @property
    def us(self) -> float:
        return float(self.case.rows[self.impl]["device_us"])


class Penalty(NamedTuple):
    """Of one variant: its time over the best one's in each case where it has a time."""

    impl: str
    ratios: dict[str, float]
    untimed: int

    @property
    def mean(self) -> float | None:
        return statistics.geometric_mean(self.ratios.values()) if self.ratios else None


@dataclass(frozen=True)
class Tuning:
    function: str
    variants: Sequence[str]
    cases: Sequence[Alternatives]
    threshold: float

    @cached_property
    def bests(self) -> list[Best]:
        """Of the cases in which some variant has a time."""
        found = []
        for case in self.cases:
            if timed := sorted(filter(case.timed, self.variants), key=lambda v: case.rows[v]["device_us"]):
                ratios = {other: ratio_of(case.rows[timed[0]], case.rows[other]) for other in timed[1:]}
                level = [v for v, r in ratios.items() if not r or r.verdict(self.threshold) != "regressed"]
                found.append(Best(case, timed[0], level))
        return found

    @cached_property
    def costs(self) -> list[Penalty]:
        """The cheapest first, and after them those that lack a time somewhere."""
        found = []
        for impl in self.variants:
            ratios = {b.case.id: row["device_us"] / b.us for b in self.bests if (row := b.case.timed(impl))}
            found.append(Penalty(impl, ratios, len(self.bests) - len(ratios)))
        return sorted(found, key=lambda cost: (cost.untimed, cost.mean or 0))

    @property
    def for_all(self) -> Penalty | None:
        return self.costs[0] if self.bests and not self.costs[0].untimed else None


def tunings(cases: Sequence[Alternatives], threshold: float) -> list[Tuning]:
    """One for each operator and each of its functions that has several variants."""
    found = []
    for own in grouped(cases, lambda case: next(iter(case.rows.values()))["op"]).values():
        for function, variants in grouped(own[0].impls, function_of).items():
            if len(variants) > 1:
                found.append(Tuning(function, variants, own, threshold))
    return found


def left_out(found: Sequence[Tuning]) -> set[str]:
    """The ids of all variants' rows but those of the one for all cases, which stands for its function."""
    return {
        case.rows[impl]["case_id"]
        for tuning in found
        for case in tuning.cases
        for impl in tuning.variants
        if impl in case.rows and impl != tuning.costs[0].impl
    }
