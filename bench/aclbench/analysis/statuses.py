"""What a case's two statuses mean, and whether enough cases were judged, for compare, check and ab."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import pandas as pd

from aclbench.errors import FINDING, FINE, NOTHING
from aclbench.model import OUT_OF_TIME, STATUSES
from aclbench.store.schema import Row, flags_of
from aclbench.units import plural


class State(IntEnum):
    """A status, or one of three that tell more: no row, `ok` but imprecise, and skipped by the budget."""

    OK, IMPRECISE, ABSENT, CUT, SKIPPED, UNSUPPORTED, TIMEOUT, CRASHED, OOM, ERROR, WRONG = range(11)

    @property
    def timed(self) -> bool:
        return self <= State.IMPRECISE

    @property
    def failed(self) -> bool:
        return self >= State.TIMEOUT

    @property
    def word(self) -> str:
        return self.name.lower()


STATES = {status: State[status.upper()] for status in STATUSES}
BAD_RESULTS = (State.WRONG, State.IMPRECISE)  # these fail a gate even if they do not repeat


def state_of(row: Row | None) -> State:
    if row is None:
        return State.ABSENT
    state = STATES.get(row["status"], State.SKIPPED)
    if state == State.OK and "imprecise" in flags_of(row):
        return State.IMPRECISE
    return State.CUT if state == State.SKIPPED and (row["reason"] or "").startswith(OUT_OF_TIME) else state


class Meaning(NamedTuple):
    verdict: str
    fails: bool = False


def meaning(before: State, now: State) -> Meaning | None:
    """None leaves the verdict to the times."""
    if now.failed:
        return Meaning("broken", not before.failed or (now == State.WRONG != before))
    if now.timed and before.timed:
        return Meaning("broken", True) if now > before else None
    if now == State.CUT:
        return Meaning("unsure")
    if now == State.ABSENT or before.timed:
        return Meaning("missing", now != State.ABSENT)
    if now.timed or before == State.ABSENT:
        return Meaning("new")
    return Meaning("unchanged" if now == before == State.UNSUPPORTED else "unsure")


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
    def judged(self) -> int:
        return self.compared - self.unsure

    @property
    def unjudged(self) -> str:
        """What became of the other cases."""
        counts = {
            "with no usable time": self.planned - self.timed,
            "with no time to be compared with": self.timed - self.compared,
            "unsure": self.unsure,
        }
        return ", ".join(f"{count:,} {why}" for why, count in counts.items() if count > 0)

    @property
    def shortfall(self) -> str | None:
        """Why the cases that were judged are too few to pass on, if they are."""
        if self.lacks:
            return f"the merged run is incomplete, since {self.lacks}"
        if self.judged and 2 * self.judged >= self.planned:
            return None
        return self.unjudged or "none has a time to be compared with"

    def exit_code(self, verdicts: pd.DataFrame) -> int:
        return FINDING if verdicts["fails"].any() else NOTHING if self.shortfall else FINE

    def __str__(self) -> str:
        whole = plural(self.planned, "case")
        return f"{whole} judged" if self.judged == self.planned else f"{self.judged:,} of {whole} judged"
