"""A checked run: its verdicts, and what they mean for the job."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from aclbench.analysis.sides import Side
from aclbench.analysis.statuses import Coverage, state_of
from aclbench.analysis.step import Step, steps_of
from aclbench.gate.baseline import NEEDED
from aclbench.gate.confirmation import is_suspect
from aclbench.gate.timeline import DEVICE, Timeline
from aclbench.gate.verdicts import GATES
from aclbench.model import Filters
from aclbench.store.reader import StoredRun
from aclbench.store.schema import records
from aclbench.units import plural


@dataclass(frozen=True)
class Checked:
    timeline: Timeline
    rows: pd.DataFrame
    outside: pd.DataFrame  # the failing rows that the filters hide
    filters: Filters
    threshold: float  # a share
    gate: str
    confirmations: list[StoredRun]
    other_series: int  # earlier runs that are not comparable
    planned: int  # the chosen cases of which a time was expected
    chosen: Side  # the run's own rows that the filters leave

    @property
    def run(self) -> StoredRun:
        return self.timeline.runs[-1]

    @property
    def _gated(self) -> pd.DataFrame:
        return self.rows[self.rows["metric"].isin(GATES[self.gate])]

    @cached_property
    def shown(self) -> pd.DataFrame:
        """Every night has a few noisy cases past the threshold; to list them would bury the others."""
        rows, verdict = self.rows, self.rows["verdict"]
        doubts = (is_suspect(rows) | rows["note"].notna()) & rows["metric"].isin(GATES[self.gate])
        return rows[
            ~verdict.isin(["unchanged", "new"]) & ((verdict != "unsure") | doubts | rows["confirmed"].notna())
        ]

    @cached_property
    def coverage(self) -> Coverage:
        run = self.run.manifest
        lacks = (run.stopped or "shards are missing") if run.merged and not run.complete else None
        return Coverage.of(self._gated, self.planned, "baseline", "value", lacks)

    @property
    def steps(self) -> list[Step]:
        """Tonight's steps against those of the baselines, both with tonight's calls."""
        verdicts = self.rows.loc[self.rows["metric"] == DEVICE, ["case_id", "verdict", "baseline", "value"]]
        if verdicts["baseline"].isna().all() or not self.chosen.steps:
            return []
        judged, cases = {row["case_id"]: row for row in records(verdicts)}, []
        for row in self.chosen.records:
            own, state = judged.get(row["case_id"], {}), state_of(row)
            times = {"base": own.get("baseline"), "new": own.get("value")}
            # A call that launches no kernel has no figure to judge, and is no gap in the step.
            if state.timed and row["device_us"] == 0 and times["base"] is None:
                times = dict.fromkeys(times, 0.0)
            why = "with no baseline" if state.timed else row["status"]
            cases.append(row | times | {"verdict": own.get("verdict"), "why": why})
        return steps_of(self.chosen.plans, cases, self.run.manifest)

    @property
    def exit_code(self) -> int:
        return self.coverage.exit_code(self.rows)

    @property
    def shortfall(self) -> str | None:
        """How many cases were judged, if that is too few, and why."""
        coverage, why = self.coverage, self.coverage.shortfall
        if not coverage.timed:
            why = (
                f"none of the chosen cases has a usable {' or '.join(GATES[self.gate])} in run {self.run.id}"
            )
        elif not coverage.compared:
            most = self._gated.dropna(subset="value")["earlier_runs"].max()
            why = f"a case needs {NEEDED} earlier runs with a usable figure, and none has more than {most}"
            if self.other_series:
                others = plural(self.other_series, "run")
                why += f" (not counted: {others} of another SoC, backend, source, method, filler or series)"
        return why and f"{coverage}; {why}"
