"""A model's kernels beside the same cases measured alone."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from aclbench.analysis.cautions import side_cautions
from aclbench.analysis.compare import compare_rows, matches
from aclbench.analysis.hotspots import profile_time
from aclbench.analysis.sides import Pair, Side
from aclbench.ids import CaseId, plain_id
from aclbench.socs import MIX_US, canonical_soc
from aclbench.store.schema import Row, records

# What the rows of a KernelSide have besides a run's columns. `remark` is what was assumed of a kernel's case,
# or why it has none.
KERNEL_COLUMNS = ["kernels", "has_case", "remark", "has_company", "lacks_outer"]
CAUSES = {
    "cold": "the case starts with its data outside L2, and the model's kernel may find it inside",
    "warm": "the case finds its data in L2, and the model's kernel may not",
    "assumed": "the profile lacks a value or an attribute that sets the work, so the case assumes one",
    "several": "its API launches other kernels too, which a case's time includes and a kernel's does not",
    "mix": f"a MIX kernel holds the stream about {MIX_US:.0f} us longer than a kernel file says, which a "
    "case's time includes; the profiler's database has that time",
    "ai_cpu": "the model's kernel ran on the AI CPU",
    "host_bound": "the case's device time includes host time",
    "noisy": "the case's interval is wide",
}


@dataclass(frozen=True, eq=False)
class KernelSide(Side):
    """A profile whose rows are those of its kernels' cases. `calls` are still of the whole capture."""

    guessed: bool = False
    """Its rows were stored before they named each kernel's call and formats."""

    @property
    def communication_us(self) -> float:
        return (self.manifest.communication_us or 0) / self.manifest.steps


class InModelPair(Pair):
    """Either side may be the model's. Each kernel meets every variant of its case that the run has."""

    @property
    def model(self) -> KernelSide:
        return next(side for side in (self.base, self.new) if isinstance(side, KernelSide))

    @property
    def alone(self) -> Side:
        return self.new if self.model is self.base else self.base

    @property
    def roles(self) -> tuple[str, str]:
        """What the columns call the model's side and the run's."""
        return ("base", "new") if self.model is self.base else ("new", "base")

    @cached_property
    def variants(self) -> list[str]:
        """As ids end, such as `/warm`."""
        ids = set(self.model.rows["case_id"])
        met = (CaseId.of(one).variant for one in self.alone.rows["case_id"] if plain_id(one) in ids)
        return list(dict.fromkeys(met)) or [""]

    @property
    def _on_npu(self) -> bool:
        return self.alone.manifest.backend not in ("cpu", "cuda")

    def _causes(self, kernel: Row, case: Row) -> Iterator[str]:
        l2_bytes = self.alone.l2_bytes
        fits = not (l2_bytes and case["bytes"]) or case["bytes"] <= l2_bytes
        slower = case["device_us"] > kernel["device_us"]
        if fits and case["cache"] == ("cold" if slower else "warm"):
            yield case["cache"]
        if kernel["remark"]:
            yield "assumed"
        if kernel["has_company"] and slower:
            yield "several"
        if kernel["lacks_outer"] and slower:
            yield "mix"
        yield from (flag for flag in f"{kernel['flags']},{case['flags']}".split(",") if flag in CAUSES)

    @cached_property
    def rows(self) -> pd.DataFrame:
        own, steps = self.model.records, self.model.manifest.steps
        kernels = {
            row["case_id"] + variant: row
            for row in own
            for variant in (self.variants if row["has_case"] else [""])
        }
        spread = [row | {"case_id": case_id} for case_id, row in kernels.items()]
        sides = [(spread, "the profile"), (self.alone.records, "the run")]
        (base, first), (new, second) = sides if self.model is self.base else sides[::-1]
        compared = compare_rows(base, new, self.threshold, (first, second))
        rows = self._frame([row for row in compared if row["metric"] == "device_us"])
        cases = {row["case_id"]: row for row in self.alone.records}
        added = []
        for row in records(rows):
            kernel = kernels.get(row["case_id"], {})
            parted = row["verdict"] in ("improved", "regressed", "unsure") and row["ratio"] and self._on_npu
            added.append(
                (
                    f"no case: {kernel['remark']}" if kernel and not kernel["has_case"] else row["reason"],
                    kernel["calls"] / steps if kernel else None,
                    kernel.get("kernels"),
                    ",".join(self._causes(kernel, cases[row["case_id"]]) if parted else ()) or None,
                )
            )
        more = pd.DataFrame(added, columns=["reason", "calls", "kernels", "causes"])
        calls = more["calls"].astype(float)
        return rows.assign(
            reason=more["reason"],
            calls=calls if (calls % 1).any() else calls.astype("Int64"),
            step_delta_us=calls * (rows["new"] - rows["base"]),
            kernels=more["kernels"],
            causes=more["causes"],
        )

    @cached_property
    def in_model_terms(self) -> list[Row]:
        """The rows in the model's terms, whichever side is the base, heaviest first."""
        model, alone = self.roles
        found = []
        for row in records(self.rows):
            calls, model_us, alone_us = row["calls"] or 0, row[model], row[alone]
            timed = model_us is not None and alone_us is not None
            found.append(
                {
                    **row,
                    "model_us": model_us,
                    "alone_us": alone_us,
                    "status": row[f"{alone}_status"],
                    "step_us": calls * (model_us or 0),
                    "ratio": alone_us / model_us if timed and model_us else None,
                    "delta_us": calls * (alone_us - model_us) if timed else None,
                }
            )
        return sorted(found, key=lambda row: -row["step_us"])

    @property
    def step_us(self) -> float:
        """The model's compute time, with or without cases."""
        return profile_time(self.model.rows) / self.model.manifest.steps

    def why_no_match(self) -> str | None:
        if matches(records(self.rows)):
            return None
        kernels = self.model.rows
        if kernels.empty:
            why = "the profile has no timed kernel that fits the filters"
        elif not kernels["has_case"].any():
            why = f"the profile's rows are kernels, and none gives a case ({kernels['remark'].iloc[0]})"
        else:
            heaviest = kernels["case_id"][kernels["has_case"].astype(bool)].iloc[0]
            why = (
                f"the run lacks even {heaviest}; measure the sweep that `aclbench cases` makes of the profile"
            )
        return f"no case of {self.alone.name} matches a kernel of {self.model.name}: {why}"

    def why_no_check(self) -> str | None:
        """What keeps the pair from checking aclbench's times against the profiler's."""
        profile, run = self.model.manifest, self.alone.manifest
        if not self._on_npu:
            return (
                f"The run is of a {'CPU' if run.backend == 'cpu' else 'GPU'} and the profile of an NPU, so "
                "this is no check of either. Measure the cases on the profile's SoC."
            )
        if "unknown" not in (profile.soc, run.soc) and canonical_soc(profile.soc) != canonical_soc(run.soc):
            return (
                f"The profile is of {profile.soc} and the run of {run.soc}, so a difference may be the "
                "chips', and this is no check of the method."
            )
        if run.source != "measured":
            return "The run is imported, so this is no check of how aclbench takes its times."
        return None

    def cautions(self) -> list[str]:
        profile, run = self.model.manifest, self.alone.manifest
        found = [self.why_no_check()]
        if self._on_npu:
            if profile.soc == "unknown":
                found.append(
                    f"The profile names no SoC. Check that it is of {run.soc}, and import it with --soc."
                )
            if profile.cann and run.cann and profile.cann != run.cann:
                found.append(
                    f"The profile is of CANN {profile.cann} and the run of CANN {run.cann}, "
                    "whose kernels may differ."
                )
            elif not (profile.cann and run.cann):
                found.append(f"The {'run' if profile.cann else 'profile'} names no CANN, so that may differ.")
        if self.model.guessed:
            found.append(
                "This profile was stored by an earlier release, with one API for each row and no formats, so "
                "some kernels may meet another case than `cases` gives them. To be sure, import it again "
                "with another --results, and give that run's folder."
            )
        return [*filter(None, found), *side_cautions(self.alone)]


def pair_of(base: Side, new: Side, threshold: float, x: str | None) -> Pair:
    in_model = isinstance(base, KernelSide) != isinstance(new, KernelSide)
    return (InModelPair if in_model else Pair)(base, new, threshold, x)


def apart(pairs: Sequence[Pair]) -> tuple[list[InModelPair], list[Pair]]:
    """Those of a profile and a run, and the others."""
    in_model = [pair for pair in pairs if isinstance(pair, InModelPair)]
    return in_model, [pair for pair in pairs if not isinstance(pair, InModelPair)]
