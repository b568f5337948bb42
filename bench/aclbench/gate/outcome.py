"""A checked run: its verdicts, and what they mean for the job."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from aclbench.analysis.statuses import Coverage
from aclbench.gate.baseline import NEEDED
from aclbench.gate.timeline import Timeline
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
