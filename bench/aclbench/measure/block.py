"""A block: cases on the device together, visited in shuffled rounds so that drift hits all alike."""

from __future__ import annotations

import gc
import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from aclbench.measure import stoprule
from aclbench.measure.check import Check
from aclbench.measure.protocol import Backend, Bench, CaseFailure, Visit
from aclbench.measure.summary import by_round, summarise, usable
from aclbench.messages import Beacon
from aclbench.model import Case, Cautions, Outcome


@dataclass
class Member:
    """A checked case, ready to be timed."""

    index: int
    case: Case
    bench: Bench
    launch_us: float
    cautions: Cautions
    figures: dict[str, Any] = field(default_factory=dict)  # those that the check gave
    check: Check | None = None
    visits: list[Visit] = field(default_factory=list)
    seconds: float = 0.0
    rounds: int | None = None
    cut_by: str | None = None
    failure: CaseFailure | None = None

    @property
    def wants_more(self) -> bool:
        if self.failure or self.cut_by or len(self.visits) >= stoprule.LOOKS[-1]:
            return False
        if self.rounds:
            return len(self.visits) < self.rounds
        kept = [visit.device_us for visit in usable(self.visits) if not visit.disturbed]
        return not stoprule.is_enough(kept)

    @property
    def least_seconds(self) -> float:
        """Roughly the device time of the rounds that every case gets."""
        return 3 * stoprule.LOOKS[0] * self.launch_us * self.bench.launches / 1e6

    def outcome(self) -> Outcome:
        if self.failure:
            return self.failure.outcome(self.case)
        figures, cautions = summarise(self.visits, self.cut_by)
        figures |= {"launches": self.bench.launches, **self.bench.figures, **self.figures}
        samples = tuple(sample for visit in self.visits for sample in visit.samples)
        cautions |= (self.check.cautions if self.check else {}) | self.cautions
        return Outcome(self.case, "ok", None, figures, cautions, samples, by_round(self.visits))


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """A collection in the middle of a sample would stall the host for milliseconds."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


@dataclass
class Block:
    backend: Backend
    beacon: Beacon
    shuffler: random.Random
    members: list[Member] = field(default_factory=list)

    @property
    def held_bytes(self) -> int:
        return sum(member.bench.held_bytes for member in self.members)

    @property
    def least_seconds(self) -> float:
        return sum(member.least_seconds for member in self.members)

    def settle(self) -> None:
        self.beacon.set(Beacon.NO_CASE, "warming up")
        self.backend.settle()

    def round(self, members: list[Member], seconds_left: float) -> None:
        self.backend.begin_round(any(member.case.cache == "cold" for member in members), seconds_left)
        stops = [member for member in members for _ in range(member.bench.stops)]
        self.shuffler.shuffle(stops)
        with _no_garbage_collection():
            for member in (member for member in stops if not member.failure):
                self.beacon.set(member.index, "timing")
                began = time.monotonic()
                try:
                    if visit := member.bench.visit(len(member.visits)):
                        member.visits.append(visit)
                        if member.check:
                            member.check.after_round()
                except CaseFailure as failure:
                    member.failure = failure
                member.seconds += time.monotonic() - began
        self.beacon.set(Beacon.NO_CASE, "timing")

    def sample(
        self,
        deadline: float,
        case_seconds: float,
        rounds: int | None,
        clock: Callable[[], float] = time.monotonic,
    ) -> Iterator[None]:
        """Rounds until every case has enough, or `rounds`, with a pause after each. Each case gets one."""
        self.settle()
        for member in self.members:
            member.rounds = rounds
        while active := [member for member in self.members if member.wants_more]:
            began = clock()
            self.round(active, deadline - began)
            next_ends = 2 * clock() - began
            for member in active:
                if next_ends > deadline:
                    member.cut_by = "--budget" if member.wants_more else None
                elif member.seconds * (1 + 1 / max(1, len(member.visits))) > case_seconds:
                    member.cut_by = "--timeout" if member.wants_more else None
            yield
        for member in self.members:
            if member.check and not member.failure:
                self.beacon.set(member.index, "checking")
                try:
                    member.check.last()
                except CaseFailure as failure:
                    member.failure = failure

    def close(self) -> list[Outcome]:
        """The outcomes. The block is then empty, and its memory free."""
        outcomes = [member.outcome() for member in self.members]
        for member in self.members:
            self.beacon.set(member.index, "releasing")
            member.bench.close()
        self.members.clear()
        self.beacon.set(Beacon.NO_CASE, "releasing")
        self.backend.release()
        return outcomes
