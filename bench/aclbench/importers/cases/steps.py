"""How often one step of a model runs each case, from captures that may hold many steps and ranks."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from aclbench.importers.cases.candidates import Candidate
from aclbench.importers.cases.fromprofile import NO_SHAPES, has_shapes
from aclbench.importers.profile.captures import Profile
from aclbench.model import StepCoverage
from aclbench.store.manifest import Manifest
from aclbench.units import plural, significant


def _mean_us(candidate: Candidate) -> float:
    return (candidate.total_us or 0) / candidate.count


def _ms(time_us: float) -> str:
    return f"{significant(time_us / 1000)} ms"


@dataclass
class ProfiledSteps:
    """The steps of all captures together, so that a case's calls are its mean over steps and ranks."""

    captures: int = 0
    count: int = 0
    communication_us: float = 0
    shapeless: int = 0  # captures that give no case, and so must not thin out the calls of the others

    def add(self, profile: Profile) -> Profile:
        if has_shapes(profile.launches):
            self.captures += 1
            self.count += profile.steps
            self.communication_us += profile.communication_us
        else:
            self.shapeless += 1
        return profile

    def add_stored(self, profile: Manifest) -> None:
        self.captures += 1
        self.count += profile.steps
        self.communication_us += profile.communication_us or 0

    def _whole_calls(self, kernels: Sequence[Candidate]) -> dict[str, int]:
        """By case id. What rounding takes from one case it gives to the next of the same operator.

        Where every step has shapes of its own, as in decoding, plain rounding would leave no call at all.
        """
        owed_us: dict[str, float] = defaultdict(float)
        calls = {}
        for one in sorted(kernels, key=lambda one: -_mean_us(one)):
            if one.case:
                whole, rest = divmod(one.count, self.count)
                owed_us[one.case.op] += _mean_us(one) * rest / self.count
                if rest and owed_us[one.case.op] >= _mean_us(one) / 2:
                    owed_us[one.case.op] -= _mean_us(one)
                    whole += 1
                calls[one.case.id] = whole
        return calls

    def _told(self, kept: Sequence[Candidate], called_us: float) -> Iterator[str]:
        steps = plural(self.count, "step")
        if self.captures > 1:
            yield f"Calls are for one step on one card: the mean of {steps} in {self.captures:,} captures"
        elif self.count > 1:
            yield f"Calls are for one step: the mean of {steps}"
        else:
            yield "Calls are those of the whole capture, which is taken as one step"
        if self.shapeless:
            yield f"Calls leave out {plural(self.shapeless, 'capture')} with no shapes"
        if uneven := sum(1 for one in kept if one.count % self.count):
            exact_us = sum(one.total_us or 0 for one in kept) / self.count
            yield (
                f"The calls of {plural(uneven, 'case')} differ among the steps, and are rounded. "
                f"The calls as written take {_ms(called_us)}, where the mean step has {_ms(exact_us)}"
            )
        if self.communication_us:
            yield (
                f"Communication is left out: {_ms(self.communication_us / self.count)} a step, "
                "which may overlap with compute"
            )

    def weigh(
        self, candidates: Sequence[Candidate], kernels: Sequence[Candidate]
    ) -> tuple[list[Candidate], StepCoverage | None, list[str]]:
        """The candidates with their calls, what they cover of a step, and the same in sentences.

        `kernels` are the profiles' own candidates, merged, before any is cut or joined by a test case.
        """
        ids = {one.case.id for one in candidates if one.case}
        kept = [one for one in kernels if one.case and one.case.id in ids]
        if not kept:
            return list(candidates), None, []
        calls = self._whole_calls(kept)
        called_us = sum(calls[one.case.id] * _mean_us(one) for one in kept if one.case)
        covered_us = min(called_us * self.count, sum(one.total_us or 0 for one in kept))
        whole_us = sum(one.total_us or 0 for one in kernels if one.remark != NO_SHAPES)
        coverage = StepCoverage(
            covered_us / whole_us if whole_us else None, "time", self.communication_us / self.count or None
        )
        weighed = [
            replace(one, case=one.case and replace(one.case, calls=calls.get(one.case.id) or None))
            for one in candidates
        ]
        return weighed, coverage, list(self._told(kept, called_us))
