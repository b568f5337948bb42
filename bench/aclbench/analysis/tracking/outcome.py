"""A checked run: its verdicts, and what they mean for the job."""

from __future__ import annotations

from dataclasses import dataclass

import pandas as pd

from aclbench.analysis.tracking.baseline import NEEDED
from aclbench.analysis.tracking.timeline import Timeline
from aclbench.analysis.tracking.verdicts import GATES
from aclbench.errors import FINDING, FINE, NOTHING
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

    @property
    def run(self) -> StoredRun:
        return self.timeline.runs[-1]

    @property
    def judged(self) -> int:
        """The cases for which a gated metric had both a baseline and a figure."""
        rows = self.rows
        compared = rows["metric"].isin(GATES[self.gate]) & rows["baseline"].notna() & rows["value"].notna()
        return rows["case_id"][compared].nunique()

    @property
    def exit_code(self) -> int:
        return FINDING if self.rows["fails"].any() else FINE if self.judged else NOTHING

    @property
    def why_nothing(self) -> str:
        """For a run in which no case was judged."""
        gated = self.rows[self.rows["metric"].isin(GATES[self.gate]) & self.rows["value"].notna()]
        if gated.empty:
            return (
                f"none of the chosen cases has a usable {' or '.join(GATES[self.gate])} in run {self.run.id}"
            )
        why = (
            f"a case needs {NEEDED} earlier runs with a usable figure, and none has more than "
            f"{gated['earlier_runs'].max()}"
        )
        if self.other_series:
            others = plural(self.other_series, "run")
            why += f" (not counted: {others} of another SoC, backend, source, method version or series)"
        return why
