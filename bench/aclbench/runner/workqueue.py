"""One queue of batches for all the cards of a run, and each batch's share of the time that is left."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

from aclbench.model import OUT_OF_TIME, Case, Outcome
from aclbench.ops.calls import effort
from aclbench.ops.catalogue import BUILT_IN, Catalogue
from aclbench.runner.plan import batches


@dataclass(frozen=True)
class Batch:
    cases: Sequence[Case]
    seconds: float  # its share of the budget
    too_late: bool


def out_of_time(cases: Sequence[Case]) -> list[Outcome]:
    return [Outcome(case, "skipped", OUT_OF_TIME) for case in cases]


class WorkQueue:
    def __init__(
        self, cases: Sequence[Case], cards: int, deadline: float, catalogue: Catalogue = BUILT_IN
    ) -> None:
        self._batches = deque(batches(cases, cards))
        self._catalogue, self._effort_left = catalogue, effort(cases, catalogue)
        self._cards, self.deadline = cards, deadline
        self._taken = 0
        self._closed = False
        self._changed = threading.Condition()

    def take(self) -> Batch | None:
        """The next batch. An idle card waits until the queue is closed, since another may hand cases back."""
        with self._changed:
            self._changed.wait_for(lambda: self._batches or self._closed)
            if self._closed:
                return None
            cases = self._batches.popleft()
            own, seconds_left = effort(cases, self._catalogue), self.deadline - time.monotonic()
            share = max(0, seconds_left) * min(1, self._cards * own / self._effort_left)
            self._effort_left -= own
            self._taken += 1
            # Each card's first batch is measured however small the budget.
            too_late = seconds_left <= 0 and self._taken > self._cards
            return Batch(cases, share, too_late)

    def leave(self, unfinished: Sequence[Case]) -> None:
        """A card drops out, and its cases are next for the others."""
        with self._changed:
            self._cards -= 1
            if unfinished:
                self._batches.appendleft(unfinished)
                self._effort_left += effort(unfinished, self._catalogue)
                self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
