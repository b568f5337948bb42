"""A model's step: the cases' device times, each weighted by its `calls`, and what the sum leaves out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from aclbench.analysis.impls import impl_in_id, with_defaults
from aclbench.model import StepCoverage
from aclbench.store.manifest import Manifest
from aclbench.store.schema import Row, records

STEP_COLUMNS = ["calls", "step_delta_us"]
_CHANGED = ("regressed", "improved")
_CASE = ["case_id", "op", "cache", "mode", "impl", "calls"]


class Count(NamedTuple):
    cases: int
    calls: int


def _count(cases: pd.DataFrame) -> Count:
    return Count(len(cases), int(cases["calls"].sum()))


@dataclass(frozen=True, eq=False)
class Step:
    """The cases of one cache state, mode and implementation, which are all that may be added up.

    `new_us` is a case's time in one step. In a comparison it also has `base_us`, and `changed` for a
    difference that its verdict bears out.
    """

    variant: str
    timed: pd.DataFrame
    untimed: pd.DataFrame
    run: Manifest  # whose calls these are
    of_profiles: bool = False  # each side then has calls of its own

    @property
    def summed(self) -> Count:
        return _count(self.timed)

    @property
    def whole(self) -> Count:
        """The step as its sweep has it, before flags, filters and shards. An import has only its rows."""
        stated, untimed = self.run.sweep.get("step_size", {}), _count(self.untimed)
        return Count(
            max(stated.get("cases", 0), self.summed.cases + untimed.cases),
            max(stated.get("calls", 0), self.summed.calls + untimed.calls),
        )

    @property
    def operators(self) -> pd.DataFrame:
        """Heaviest first."""
        sums = self.timed.groupby("op", dropna=False)[["calls", "new_us"]].sum()
        return sums.sort_values("new_us", ascending=False, kind="stable").reset_index()

    @property
    def changes(self) -> pd.DataFrame:
        """By operator, largest first. What its cases add and what they save are kept apart."""
        delta = (self.timed["new_us"] - self.timed["base_us"]).where(self.timed["changed"], 0)
        terms = self.timed.assign(added_us=delta.clip(lower=0), saved_us=(-delta).clip(lower=0))
        columns = ["calls", "base_us", "new_us", "added_us", "saved_us"]
        sums = terms.groupby("op", dropna=False)[columns].sum()
        moved = sums.assign(moved_us=sums["added_us"] + sums["saved_us"])
        return moved.sort_values(["moved_us", "new_us"], ascending=False, kind="stable").reset_index()


def coverage_of(run: Manifest) -> StepCoverage:
    if run.source == "profile":
        return StepCoverage(1, "time", run.communication_us)
    stated = run.sweep.get("step") or {}
    return StepCoverage(stated.get("share"), stated.get("of", "time"), stated.get("communication_us"))


def weights(rows: pd.DataFrame) -> pd.Series[float]:
    """The rows' calls, or NaN where there are none. An imported table may have a 0."""
    calls = rows["calls"].astype("Float64").astype(float)
    return calls.where(calls > 0)


def with_step_delta(verdicts: pd.DataFrame, base: str = "base", new: str = "new") -> pd.DataFrame:
    """`verdicts` has a row for each case and metric, with `calls` and the two figures."""
    delta = weights(verdicts) * (verdicts[new].astype(float) - verdicts[base].astype(float))
    return verdicts.assign(
        calls=verdicts["calls"].astype("Int64"), step_delta_us=delta.where(verdicts["metric"] == "device_us")
    )


def _variants(rows: Sequence[Row]) -> list[str]:
    """The default mode and implementation are named only beside another."""
    graphs, named = any(row["mode"] == "graph" for row in rows), any(map(impl_in_id, rows))
    parts = ((row["cache"], row["mode"] if graphs else None, row["impl"] if named else None) for row in rows)
    return [", ".join(filter(None, own)) for own in parts]


def _steps(cases: pd.DataFrame, run: Manifest) -> list[Step]:
    cases = cases[weights(cases).notna()]
    variants = _variants(list(records(cases[_CASE])))
    steps = []
    for variant, own in cases.groupby(pd.Series(variants, cases.index, object), sort=False):
        timed = own.filter(["base_us", "new_us"]).notna().all(axis=1)
        steps.append(Step(str(variant), own[timed], own[~timed], run))
    return steps


def run_steps(rows: pd.DataFrame, run: Manifest) -> list[Step]:
    """A profile has none, since its own view says where its time goes."""
    if run.source == "profile":
        return []
    total = weights(rows) * rows["device_us"].astype(float).where(rows["status"] == "ok")
    return _steps(with_defaults(rows)[[*_CASE, "status"]].assign(new_us=total), run)


def compared_steps(verdicts: pd.DataFrame, run: Manifest, base: str = "base", new: str = "new") -> list[Step]:
    """`verdicts` has a row for the device time of each case."""
    calls = weights(verdicts)
    cases = verdicts[_CASE].assign(
        base_us=calls * verdicts[base].astype(float),
        new_us=calls * verdicts[new].astype(float),
        changed=verdicts["verdict"].isin(_CHANGED),
    )
    return _steps(cases, run)


def profile_totals(kernels: pd.DataFrame, base: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    """Each kernel's time in two profiles. One that a profile lacks did not run, and took no time there."""
    totals = {
        name: kernels["case_id"].map(rows.groupby("case_id")["total_us"].last()).astype(float)
        for name, rows in (("base_us", base), ("new_us", new))
    }
    both = pd.DataFrame(totals)
    return both.fillna(0) if both.notna().any().all() else both


def profile_steps(kernels: pd.DataFrame, totals: pd.DataFrame, run: Manifest, threshold: float) -> list[Step]:
    """A profile's times have no intervals, so `threshold`, in percent, alone says what changed.

    An operator's kernels that only one profile has count as one, since they may be the same work under
    other shapes, or under none at Level0.
    """
    shared = kernels["base"].notna() & kernels["new"].notna()
    terms = kernels[["op", "calls"]].join(totals).assign(kernel=kernels["case_id"].where(shared, ""))
    sums = terms.dropna().groupby(["op", "kernel"], sort=False).sum().reset_index()
    beyond = (100 * (sums["new_us"] / sums["base_us"] - 1).abs()).round(9) > threshold
    return [Step("", sums.assign(changed=beyond), sums[:0], run, of_profiles=True)]
