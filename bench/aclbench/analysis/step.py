"""A model's steps: the cases' device times, each weighted by its `calls`, and what a sum leaves out."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import pandas as pd

from aclbench.analysis.ratios import MOVED, Ratio
from aclbench.analysis.sizes import named_sizes
from aclbench.ids import CaseId, impl_in_id, plain_id
from aclbench.model import PlannedStep, StepCoverage
from aclbench.store.grouped import grouped
from aclbench.store.manifest import Manifest
from aclbench.store.schema import Row

STEP_COLUMNS = ["calls", "step_delta_us"]
_VARIANT = ("cache", "mode", "impl")
_COLUMNS = {
    **dict.fromkeys(("run_id", "soc", "sizes", "dtype", *_VARIANT), "object"),
    "total_us": "float64",
    **dict.fromkeys(("flops", "bytes", "cases", "calls", "missing_cases", "missing_calls"), "Int64"),
    "missing": "object",
    **dict.fromkeys(("tokens_per_s", "floor_us"), "float64"),
    **dict.fromkeys(("tokens", "weight_bytes", "cache_bytes"), "Int64"),
    "fits": "boolean",
    "collectives": "object",
    "collective_bytes": "Int64",
}


class Term(NamedTuple):
    """A case in a step. Its figures are of all its calls, and only a comparison has `base_us`."""

    op: str
    calls: int
    base_us: float | None = None
    new_us: float | None = None
    why: str | None = None  # it is left out of the sum
    changed: bool = False  # as its verdict bears out
    flops: int | None = None
    bytes: int | None = None
    floor_us: float | None = None


@dataclass(frozen=True, eq=False)
class Step:
    """A planned step in one cache state, mode and implementation, which are all that may be added up."""

    plan: PlannedStep
    variant: tuple[str | None, ...]
    sizes: str  # those that tell it from the run's other steps, with the dtype
    way: str  # its variant in words
    terms: Sequence[Term]
    run: Manifest  # whose calls these are

    @cached_property
    def summed(self) -> list[Term]:
        return [term for term in self.terms if not term.why]

    @cached_property
    def left_out(self) -> list[Term]:
        """The longest first, as far as a side has their time."""
        return sorted((t for t in self.terms if t.why), key=lambda t: -max(t.base_us or 0, t.new_us or 0))

    @property
    def missing(self) -> int:
        return len(self.left_out) + self.plan.unlisted

    @property
    def base_us(self) -> float:
        return sum(term.base_us or 0 for term in self.summed)

    @property
    def new_us(self) -> float:
        return sum(term.new_us or 0 for term in self.summed)

    @property
    def floor_us(self) -> float | None:
        """Of the cases that are summed, if each has one."""
        floors = [term.floor_us for term in self.summed]
        return sum(filter(None, floors)) if floors and None not in floors else None

    def tokens_per_s_in(self, us: float | None) -> float | None:
        """If it took so long. A part of a step makes no token."""
        return 1e6 * self.plan.tokens / us if self.plan.tokens and us and not self.missing else None

    @property
    def tokens_per_s(self) -> float | None:
        return self.tokens_per_s_in(self.new_us)

    @property
    def held_bytes(self) -> int | None:
        return (
            None if self.plan.weight_bytes is None else self.plan.weight_bytes + (self.plan.cache_bytes or 0)
        )

    @property
    def fits(self) -> bool | None:
        """Whether the weights and the cache fit a card, with nothing beside them."""
        room = None if self.run.backend == "cpu" else self.run.memory_bytes
        return None if self.held_bytes is None or not room else self.held_bytes <= room

    @cached_property
    def operators(self) -> list[Row]:
        """Those that moved most first, and then the heaviest. What cases add and save is kept apart."""
        found: list[Row] = []
        for op, terms in grouped(self.summed, lambda term: term.op).items():
            moves = [(term.new_us or 0) - (term.base_us or 0) for term in terms if term.changed]
            sums = {
                name: sum(getattr(t, name) or 0 for t in terms)
                for name in ("calls", "base_us", "new_us", "floor_us")
            }
            added, saved = (sum(max(sign * us, 0) for us in moves) for sign in (1, -1))
            found.append({"op": op, **sums, "added_us": added, "saved_us": saved})
        return sorted(found, key=lambda row: (-row["added_us"] - row["saved_us"], -row["new_us"]))


def coverage_of(run: Manifest) -> StepCoverage:
    if run.source == "profile":
        return StepCoverage(1, "time", run.communication_us)
    return run.sweep.step or StepCoverage()


def with_step_delta(verdicts: pd.DataFrame, base: str = "base", new: str = "new") -> pd.DataFrame:
    """`verdicts` has a row for each case and metric, with `calls` and the two figures."""
    calls = verdicts["calls"].astype("Float64").astype(float)
    delta = calls.where(calls > 0) * (verdicts[new].astype(float) - verdicts[base].astype(float))
    return verdicts.assign(
        calls=verdicts["calls"].astype("Int64"), step_delta_us=delta.where(verdicts["metric"] == "device_us")
    )


def _why_absent(run: Manifest) -> str:
    causes = [
        run.shard and f"in a shard other than {run.shard['index']}/{run.shard['count']}",
        not run.complete and "not reached by this incomplete run",
    ]
    return ", or ".join([*(cause for cause in causes if cause), "not chosen"])


def _term(case: Row, calls: int) -> Term:
    base, new, flops, moved, floor = (
        case.get(name) and calls * case[name] for name in ("base", "new", "flops", "bytes", "floor")
    )
    why = case["why"] if new is None or ("base" in case and base is None) else None
    return Term(case["op"], calls, base, new, why, case.get("verdict") in MOVED, flops, moved, floor)


def _terms(plan: PlannedStep, cases: dict[str, Row], absent: str) -> Iterator[Term]:
    """`cases` are those of one variant, by their plain ids."""
    for plain, ids in grouped(plan.calls, plain_id).items():
        case = cases.get(plain)
        own = case and (
            plan.calls.get(case["case_id"]) or plan.calls.get(f"{case['case_id']}/impl={case['impl']}")
        )
        op = CaseId.of(plain).op
        yield _term(case, own) if case and own else Term(op, max(plan.calls[i] for i in ids), why=absent)


def steps_of(plans: Sequence[PlannedStep], cases: Sequence[Row], run: Manifest) -> list[Step]:
    """A case has `floor`, and `new` or `why` it has no time. A compared one has `base` and `verdict`."""
    graphs, named = any(row["mode"] == "graph" for row in cases), any(map(impl_in_id, cases))
    sizes = [named_sizes(plan.sizes) for plan in plans]
    steps, absent = [], _why_absent(run)
    held = set.intersection(*map(set, sizes)) if plans else set()
    for variant, rows in grouped(cases, lambda row: tuple(row[name] for name in _VARIANT)).items():
        # The default mode and implementation are named only beside another.
        way = ", ".join(
            word for word, told in zip(variant, (True, graphs, named), strict=True) if word and told
        )
        by_plain = {plain_id(row["case_id"]): row for row in rows}
        for plan, own in zip(plans, sizes, strict=True):
            words = [*(f"{name}={value}" for name, value in own if (name, value) not in held), plan.dtype]
            terms = list(_terms(plan, by_plain, absent))
            if any(term.why != absent for term in terms):
                steps.append(Step(plan, variant, ", ".join(filter(None, words)), way, terms, run))
    return steps


def profile_totals(kernel: Row) -> tuple[float, float]:
    """Its time in two profiles. One that a profile lacks did not run, and took no time there."""
    base, new = ((kernel[side] or {}).get("total_us") or 0.0 for side in ("base_row", "new_row"))
    return base, new


def profile_steps(
    kernels: Sequence[Row], hidden: Sequence[Row], run: Manifest, threshold: float
) -> list[Step]:
    """An operator's kernels that only one profile has count as one.

    They may be the same work under other shapes, or under none at Level0. The filters leave out `hidden`.
    """
    terms = [Term(kernel["op"], 0, why=_why_absent(run)) for kernel in hidden]
    for (op, _), own in grouped(kernels, lambda k: (k["op"], k["ratio"] and k["case_id"])).items():
        base, new = map(sum, zip(*map(profile_totals, own), strict=True))
        terms.append(
            Term(op, 0, base, new, changed=not base or Ratio.exact(new / base).verdict(threshold) in MOVED)
        )
    step = Step(PlannedStep("", None, {}), (None,) * len(_VARIANT), "", "", terms, run)
    return [step] if step.base_us and step.new_us else []


def steps_frame(steps: Sequence[Step]) -> pd.DataFrame:
    """`bytes` is null unless every case has a count, and `flops` is of those that have one."""

    def row(step: Step) -> Row:
        summed, whys = step.summed, grouped(step.left_out, lambda term: (term.op, term.why))
        missing = [f"{op}: {len(own)} {why}" for (op, why), own in whys.items()]
        flops, moved = (sum(getattr(term, name) or 0 for term in summed) for name in ("flops", "bytes"))
        known, collectives = all(term.bytes is not None for term in summed), step.plan.collectives
        return {
            "run_id": step.run.run_id or None,
            "soc": step.run.soc,
            "sizes": step.plan.sizes or None,
            "dtype": step.plan.dtype,
            **dict(zip(_VARIANT, step.variant, strict=True)),
            "total_us": step.new_us or None,
            "flops": flops if 0 < flops < 2**63 else None,
            "bytes": moved if known and 0 < moved < 2**63 else None,
            "cases": len(summed),
            "calls": sum(term.calls for term in summed),
            "missing_cases": step.missing,
            "missing_calls": None if step.plan.unlisted else sum(term.calls for term in step.left_out),
            "missing": "; ".join(missing) or None,
            **{name: getattr(step, name) for name in ("tokens_per_s", "floor_us", "fits")},
            **{name: getattr(step.plan, name) for name in ("tokens", "weight_bytes", "cache_bytes")},
            "collectives": "; ".join(f"{c.name}: {c.calls} of {c.bytes} bytes" for c in collectives) or None,
            "collective_bytes": sent
            if 0 < (sent := sum(c.calls * c.bytes for c in collectives)) < 2**63
            else None,
        }

    return pd.DataFrame(list(map(row, steps)), columns=list(_COLUMNS)).astype(_COLUMNS)
