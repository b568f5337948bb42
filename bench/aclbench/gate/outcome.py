"""A checked run: its verdicts, and what they mean for the job."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from aclbench.analysis.impls import with_defaults
from aclbench.analysis.statuses import Coverage
from aclbench.analysis.step import Step, compared_steps
from aclbench.gate.baseline import NEEDED
from aclbench.gate.timeline import DEVICE, Timeline
from aclbench.gate.verdicts import GATES
from aclbench.store.reader import StoredRun
from aclbench.units import plural


@dataclass(frozen=True)
class Checked:
    timeline: Timeline
    rows: pd.DataFrame
    threshold: float  # a share
    gate: str
    confirmations: list[StoredRun]
    other_series: int  # earlier runs that are not comparable
    planned: int  # the chosen cases of which a time was expected
    chosen: pd.DataFrame  # the run's own rows that the filters leave

    @property
    def run(self) -> StoredRun:
        return self.timeline.runs[-1]

    @property
    def _gated(self) -> pd.DataFrame:
        return self.rows[self.rows["metric"].isin(GATES[self.gate])]

    @cached_property
    def coverage(self) -> Coverage:
        run = self.run.manifest
        lacks = (run.stopped or "shards are missing") if run.merged and not run.complete else None
        return Coverage.of(self._gated, self.planned, "baseline", "value", lacks)

    @property
    def steps(self) -> list[Step]:
        """Tonight's step against that of the baselines, both with tonight's calls."""
        verdicts = self.rows.loc[self.rows["metric"] == DEVICE, ["case_id", "verdict", "baseline", "value"]]
        cases = with_defaults(self.chosen).merge(verdicts, on="case_id", how="left")
        if cases["baseline"].isna().all():
            return []
        # A call that launches no kernel has no figure to judge, and is no gap in the step.
        free = (cases["status"] == "ok") & (cases["device_us"] == 0) & cases["baseline"].isna()
        cases.loc[free, ["baseline", "value"]] = 0.0
        return compared_steps(cases, self.run.manifest, "baseline", "value")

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
