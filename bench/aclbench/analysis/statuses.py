"""What a case's two statuses mean, and whether enough cases were judged, for compare, check and ab."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import pandas as pd

from aclbench.errors import FINDING, FINE, NOTHING
from aclbench.model import FAILURES
from aclbench.units import plural

# Noise leaves a few cases unsure every night. Past this share, the night itself is in doubt.
NEARLY_ALL = 0.8


class State(IntEnum):
    ABSENT = 0
    PASSED = 1
    FAILED = 2
    UNSUPPORTED = 3
    SKIPPED = 4


STATES = {"ok": State.PASSED, "unsupported": State.UNSUPPORTED, **dict.fromkeys(FAILURES, State.FAILED)}


def state_of(status: object) -> State:
    """Of a row's status, or of a null where the run has no row."""
    return STATES.get(status, State.SKIPPED) if isinstance(status, str) else State.ABSENT


class Meaning(NamedTuple):
    verdict: str
    fails: bool


# A row for each state before, and a column for each state now, both in the order of State. A star fails a
# gate, and a dash leaves the verdict to the times.
_TABLE = """
    missing  new  broken*  new        new
    missing  -    broken*  missing*   missing
    missing  new  broken   unsure     unsure
    missing  new  broken*  unchanged  unsure
    missing  new  broken*  unsure     unsure
"""
_MEANINGS = [
    [None if cell == "-" else Meaning(cell.rstrip("*"), cell.endswith("*")) for cell in line.split()]
    for line in _TABLE.strip().splitlines()
]


def meaning(before: int, now: int) -> Meaning | None:
    """Of two states. None if the case passed both times."""
    return _MEANINGS[before][now]


@dataclass(frozen=True)
class Coverage:
    """Counts of cases. `planned` leaves out those of which no time is expected, such as unsupported ones."""

    planned: int
    timed: int
    compared: int
    unsure: int
    lacks: str | None = None
    """What a merged run lacks."""

    @classmethod
    def of(cls, gated: pd.DataFrame, planned: int, old: str, new: str, lacks: str | None = None) -> Coverage:
        """`gated` has the verdicts on the gated metrics, with their figures under `old` and `new`."""
        timed = gated[new].notna()
        compared = timed & gated[old].notna()
        unsure = compared & (gated["verdict"] == "unsure")
        counts = [gated["case_id"][chosen].nunique() for chosen in (timed, compared, unsure)]
        return cls(planned, counts[0], counts[1], counts[2], lacks)

    @property
    def shortfall(self) -> str | None:
        """Why the cases that were judged are too few to pass on, if they are."""
        if self.lacks:
            return f"the merged run is incomplete, since {self.lacks}"
        if 2 * self.timed < self.planned:
            return f"{self.planned - self.timed:,} have no usable time"
        if not self.compared:
            return "none has a time to be compared with"
        if self.unsure >= NEARLY_ALL * self.compared:
            return f"{self.unsure:,} are unsure"
        return None

    def exit_code(self, verdicts: pd.DataFrame) -> int:
        return FINDING if verdicts["fails"].any() else NOTHING if self.shortfall else FINE

    def __str__(self) -> str:
        judged = self.compared - self.unsure
        whole = plural(self.planned, "case")
        return f"{whole} judged" if judged == self.planned else f"{judged:,} of {whole} judged"
