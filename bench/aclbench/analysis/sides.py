"""Runs set side by side: each with its curves and steps, and pairs of them with their verdicts."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import itemgetter

import pandas as pd

from aclbench.analysis.compare import RUN_NAMES, compare_rows, compared_frame, matches
from aclbench.analysis.curves import Curve, placed
from aclbench.analysis.fit import fit_curves
from aclbench.analysis.impls import with_defaults
from aclbench.analysis.ratios import time_of
from aclbench.analysis.scopes import Planned
from aclbench.analysis.statuses import state_of
from aclbench.analysis.step import Step, profile_steps, profile_totals, steps_of
from aclbench.analysis.stepplans import joined_plans, plans_of
from aclbench.ids import CaseId, work_id
from aclbench.model import FAILURES, PlannedStep
from aclbench.socs import SOCS, canonical_soc
from aclbench.store.grouped import split
from aclbench.store.manifest import Manifest
from aclbench.store.roofs import floor_us
from aclbench.store.schema import Row, records
from aclbench.units import and_more, plural

_MOST_NAMED = 3
_NEVER_PAIRED = {
    "warm": "cold is never paired with warm; measure both with the same --cache",
    "graph": "eager is never paired with graph; measure both with the same --mode",
    "impl": "they are of different implementations; measure both with the same --impl",
}


def _but(ids: set[str], part: str) -> set[str]:
    return {CaseId.of(one).text(**{part: ""}) for one in ids}


@dataclass(frozen=True, eq=False)
class Side:
    name: str
    manifest: Manifest
    rows: pd.DataFrame
    impl: str = ""
    """Set where the side is one implementation of a run. Its ids then leave that out."""
    unfiltered: Side | None = None
    elsewhere: Mapping[str, int] = field(default_factory=dict)
    """Where it was named by its SoC: by operator, the cases that only earlier runs on that SoC have."""
    renamed: Mapping[str, str] = field(default_factory=dict)
    """By its own id, the id under which a case meets the same work in another run."""

    @property
    def whole(self) -> Side:
        return self.unfiltered or self

    def only(self, rows: pd.DataFrame) -> Side:
        return self if len(rows) == len(self.rows) else replace(self, rows=rows, unfiltered=self.whole)

    def of_impl(self, impl: str, name: str) -> Side:
        rows = with_defaults(self.rows)
        own = rows[rows["impl"] == impl].reset_index(drop=True)
        ids = pd.Series([work_id(case_id, impl) for case_id in own["case_id"]], dtype=rows["case_id"].dtype)
        unfiltered = self.unfiltered and self.unfiltered.of_impl(impl, name)
        return replace(self, name=name, rows=own.assign(case_id=ids), impl=impl, unfiltered=unfiltered)

    @property
    def l2_bytes(self) -> int | None:
        known = SOCS.get(canonical_soc(self.manifest.soc))
        return self.manifest.l2_bytes or (known.l2_bytes if known else None)

    @cached_property
    def records(self) -> list[Row]:
        return list(records(with_defaults(self.rows)))

    @cached_property
    def placed(self) -> list[Row]:
        return placed(self.records)

    @cached_property
    def fits(self) -> dict[Curve, Row]:
        return fit_curves(self.placed, self.l2_bytes)

    @cached_property
    def plans(self) -> list[PlannedStep]:
        weighed = self.manifest.sweep.steps or self.whole.rows["calls"].notna().any()
        plans = plans_of(self.manifest, self.whole.records) if weighed else []
        return [replace(p, calls={self.renamed.get(i, i): n for i, n in p.calls.items()}) for p in plans]

    @cached_property
    def steps(self) -> list[Step]:
        """A profile has none, since its own view says where its time goes."""
        if self.manifest.source == "profile" or not self.plans:
            return []
        cases = [
            row
            | {"new": 0.0 if row["status"] == "planned" else time_of(row), "why": state_of(row).word}
            | {"floor": floor_us(row, self.manifest)}
            for row in self.records
        ]
        return steps_of(self.plans, cases, self.manifest)

    @property
    def left_behind(self) -> str:
        cases, ops = plural(sum(self.elsewhere.values()), "case"), and_more(list(self.elsewhere), _MOST_NAMED)
        return f"{self.name} is its latest run alone, which leaves out {cases} in its earlier runs, of {ops}."

    @property
    def failed(self) -> pd.DataFrame:
        return self.rows[self.rows["status"].isin(FAILURES)]


@dataclass(frozen=True, eq=False)
class Pair:
    base: Side
    new: Side
    threshold: float  # a share
    x: str | None = None

    @property
    def names(self) -> tuple[str, str]:
        """What a row's `reason` calls the sides."""
        return (self.base.name, self.new.name) if self.of_impls else RUN_NAMES

    @cached_property
    def compared(self) -> list[Row]:
        return compare_rows(self.base.records, self.new.records, self.threshold, self.names)

    def _frame(self, compared: Sequence[Row]) -> pd.DataFrame:
        rows = compared_frame(compared)
        for name, side in (("base", self.base), ("new", self.new)):
            rows[f"{name}_run"], rows[f"{name}_soc"] = side.manifest.run_id, side.manifest.soc
            if side.impl:
                rows[f"{name}_impl"] = side.impl
        return rows

    @cached_property
    def rows(self) -> pd.DataFrame:
        rows = self._frame(self.compared)
        if self.of_profiles:
            totals = {case["case_id"]: profile_totals(case) for case in self.cases}
            deltas = rows["case_id"].map({case_id: new - base for case_id, (base, new) in totals.items()})
            timed = all(side.rows["total_us"].notna().any() for side in (self.base, self.new))
            rows["step_delta_us"] = deltas.astype(float).where((rows["metric"] == "device_us") & timed)
        return rows

    @cached_property
    def planned(self) -> Planned:
        sides = self.base.whole, self.new.whole
        each = (row for side in sides for row in side.records)
        alike = split(each, itemgetter("case_id", "sizes", "numel", "op", "shape"))
        rows = placed([own[0] for own in alike], self.x)
        whole = all(side.manifest.is_whole for side in sides)
        return Planned(list({row["case_id"]: row for row in rows[::-1]}.values())[::-1], whole)

    @cached_property
    def cases(self) -> list[Row]:
        """The verdict on each case's device time, placed, and with its rows as `base_row` and `new_row`."""
        sides = self.planned.rows, self.base.records, self.new.records
        places, base, new = ({row["case_id"]: row for row in rows} for rows in sides)
        return [
            places[i] | row | {"base_row": base.get(i), "new_row": new.get(i)}
            for row in self.compared
            if row["metric"] == "device_us" and (i := row["case_id"])
        ]

    @property
    def of_impls(self) -> bool:
        return self.base.impl != self.new.impl

    @property
    def of_profiles(self) -> bool:
        return self.base.manifest.source == self.new.manifest.source == "profile"

    @cached_property
    def steps(self) -> list[Step]:
        if self.of_profiles:
            shown = {case["case_id"] for case in self.cases}
            hidden = [row for row in self.planned.rows if row["case_id"] not in shown]
            return profile_steps(self.cases, hidden, self.base.manifest, self.threshold)
        run = (self.base if self.base.plans else self.new).manifest
        plans = joined_plans(self.base.plans, self.new.plans)
        cases = [
            case | {"why": (case["reason"] or "no time").partition(":")[0]} for case in self.cases if plans
        ]
        return steps_of(plans, cases, run)

    def why_no_match(self) -> str | None:
        if matches(self.compared):
            return None
        base, new = (set(side.rows["case_id"]) for side in (self.base, self.new))
        if not base or not new:
            why = f"{(self.new if base else self.base).name} has no case that fits the filters"
        elif base & new:
            why = "neither run timed the cases that both have"
        elif (self.base.manifest.source == "profile") != (self.new.manifest.source == "profile"):
            why = "a profile's rows are kernels and the other run's are calls; `aclbench compare` pairs them"
        else:
            unlike = (
                f"one has cases such as {min(base)}, the other {min(new)}; measure the same sweep on both"
            )
            why = next(
                (why for part, why in _NEVER_PAIRED.items() if _but(base, part) & _but(new, part)), unlike
            )
        return f"no case of {self.new.name} matches one of {self.base.name}: {why}"

    @property
    def same_chip(self) -> bool:
        return canonical_soc(self.base.manifest.soc) == canonical_soc(self.new.manifest.soc)


def chip_name(run: Manifest) -> str:
    """No CPU's or GPU's figure may pass for an NPU's."""
    soc = "Unknown SoC" if run.soc == "unknown" else run.soc
    return f"{run.backend.upper()} {soc}" if run.backend in ("cpu", "cuda") else soc


def labels_text(run: Manifest) -> str:
    return ", ".join(f"{key}={value}" for key, value in run.labels.items())


_TELLING: tuple[Callable[[Manifest], str | None], ...] = (
    lambda run: run.cann and f"CANN {run.cann}",
    lambda run: run.source,
    lambda run: labels_text(run) if len(labels_text(run)) <= 30 else None,
    lambda run: f"{run.time:%Y-%m-%d}",
    lambda run: run.run_id,
)


def _name(run: Manifest, runs: Sequence[Manifest]) -> str:
    alike = {other.run_id: other for other in runs if chip_name(other) == chip_name(run)}.values()
    if len(alike) == 1:
        return chip_name(run)
    tell = next(tell for tell in _TELLING if len({tell(other) for other in alike} - {None, ""}) == len(alike))
    return f"{chip_name(run)} ({tell(run)})"


def named(sides: Sequence[Side]) -> list[Side]:
    """Each for its chip, and where two share one, for the first thing that tells them apart."""
    return [replace(side, name=_name(side.manifest, [one.manifest for one in sides])) for side in sides]


def side_of(run: Manifest, rows: pd.DataFrame) -> Side:
    return Side(chip_name(run), run, rows)


def origin_text(side: Side) -> str:
    run = side.manifest
    how = f"measured on {run.time:%Y-%m-%d}" if run.source == "measured" else f"imported from a {run.source}"
    return f"{side.name}: {how}."


def sides_in(pairs: Sequence[Pair]) -> list[Side]:
    return [pairs[0].base, *(pair.new for pair in pairs)] if pairs else []
