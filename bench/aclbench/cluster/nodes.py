"""The cards of like nodes at work on one run. Ray places the tasks; this sees that each case gets one row."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from aclbench.cluster import streams, tasks
from aclbench.cluster.streams import Ended, Stream
from aclbench.cluster.tasks import Assignment, Card, Dropped, Node, Portion, Report
from aclbench.cluster.userfiles import UserFiles
from aclbench.model import Case, Outcome
from aclbench.ops.calls import effort
from aclbench.ops.catalogue import BUILT_IN, Catalogue
from aclbench.options import Options
from aclbench.own.build import catalogue_of
from aclbench.runner import probes
from aclbench.runner.plan import batches
from aclbench.runner.source import Deliveries, Ending
from aclbench.runner.supervisor import SecondChances

# Each task loads torch and opens its card anew, which some two minutes of cases make up for.
_TASK_CASES = 2000
_FRUITLESS_TASKS = 3  # for each card, in a row
_PATIENCE_S = 60

log = logging.getLogger(__name__)


def deal(
    cases: Sequence[Case], cards: int, first: bool, catalogue: Catalogue = BUILT_IN
) -> list[list[Portion]]:
    """The batches of each task. They are dealt in turn, so that no task has all the large cases."""
    cut = list(batches(cases, cards))
    waves = math.ceil(len(cases) / (cards * _TASK_CASES))
    hands = [cut[place :: waves * cards] for place in range(min(waves * cards, len(cut)))]
    dealt = []
    for place, hand in enumerate(hands):
        efforts = [effort(batch, catalogue) for batch in hand]
        # What this card has yet to do: the rest of this task, and one like it in each later wave.
        later = sum(efforts) * (waves - 1 - place // cards)
        dealt.append(
            [
                Portion(batch, efforts[at] / (sum(efforts[at:]) + later), first and place < cards and at == 0)
                for at, batch in enumerate(hand)
            ]
        )
    return dealt


class NodeGroup:
    """`gone` says why, once it can do no more for the cases that are missing."""

    def __init__(self, soc: str, nodes: Sequence[Node], options: Options, files: UserFiles) -> None:
        self.gone: str | None = None
        self._nodes, self._soc = {node.id: node for node in nodes}, soc
        self._options, self._files, self._deadline = options, files, math.inf
        self._missing: set[Case] = set()
        self._tasks: dict[Stream, list[Case]] = {}
        self._working: set[Stream] = set()
        self._keepers: dict[Stream, Card] = {}  # tasks that keep a dead card from the others
        self._dropped: set[Card] = set()
        self._chances = SecondChances()
        self._cards: dict[str, dict[str, Any]] = {}
        self._fruitless, self._heard = 0, time.monotonic()

    @property
    def streams(self) -> Sequence[Stream]:
        return [*self._tasks, *self._keepers]

    @property
    def _live_cards(self) -> int:
        dead = sum(card.node_id in self._nodes for card in self._dropped)
        return sum(len(node.cards) for node in self._nodes.values()) - dead

    def start(self, cases: Sequence[Case], deadline: float) -> None:
        self._missing, self._deadline = set(cases), deadline
        if self._nodes:
            self._submit(cases, first=True)

    def _submit(self, cases: Sequence[Case], first: bool = False) -> None:
        for portions in deal(
            cases, self._live_cards, first, catalogue_of(self._files.definitions, self._files.code)
        ):
            assignment = Assignment(portions, self._options, self._files, self._deadline, self._nodes)
            stream = streams.submit(tasks.measure, self._nodes, 1, assignment)
            self._tasks[stream] = [case for portion in portions for case in portion.cases]

    def _stop(self, why: str | None) -> None:
        """Give back every card, for other jobs to have while other SoCs finish."""
        self.gone = why
        streams.cancel(self.streams)
        self._tasks, self._keepers = {}, {}

    def _fresh(self, outcomes: Sequence[Outcome]) -> list[Outcome]:
        """A task that Ray runs again measures some cases again. The first row stands."""
        fresh = [outcome for outcome in outcomes if outcome.case in self._missing]
        self._missing -= {outcome.case for outcome in fresh}
        if fresh:
            self._fruitless = 0
        return fresh

    def _retire(self, stream: Stream, why: str) -> None:
        self._working.discard(stream)
        left = [case for case in self._tasks.pop(stream) if case in self._missing]
        if not self._missing:
            if not self._tasks:
                self._stop(None)
        elif self._live_cards <= 0:
            self._stop(f"no card of {self._soc} is left: {why}")
        elif self._fruitless >= _FRUITLESS_TASKS * self._live_cards:
            self._stop(f"the tasks on {self._soc} keep failing: {why}")
        elif left:
            self._submit(left)

    def _drop(self, stream: Stream, dropped: Dropped) -> list[Outcome]:
        log.warning("card %s is dropped: %s", dropped.card, dropped.why)
        self._dropped.add(dropped.card)
        self._keepers[stream] = dropped.card
        self._cards.setdefault(str(dropped.card), {})["dropped"] = dropped.why
        suspect, blamed = dropped.suspect, []
        if suspect and self._chances.is_blamed(suspect.case, self._live_cards):
            blamed = self._fresh([suspect])
        self._retire(stream, dropped.why)
        return blamed

    def take(self, stream: Stream, message: Report | Dropped | Ended) -> list[Outcome]:
        """The outcomes that a message settles."""
        if stream in self._keepers and not (
            isinstance(message, Dropped) and message.card == self._keepers[stream]
        ):
            del self._keepers[stream]  # its node died, and Ray has run it again on a good card
            streams.cancel([stream])
        if stream not in self._tasks:
            return []
        self._heard = time.monotonic()
        if isinstance(message, Dropped):
            return self._drop(stream, message)
        if isinstance(message, Ended):
            if message.error:
                self._fruitless += 1
                log.warning("a task on %s failed: %s", self._soc, message.error)
            self._retire(stream, message.error or "its last task has ended")
            return []
        self._working.add(stream)
        if message.facts:
            self._cards.setdefault(str(message.card), {}).update(message.facts)
        return self._fresh(message.outcomes)

    def watch(self, alive: Sequence[str]) -> None:
        """Ray lets a task wait without end for a node that has died."""
        for node in [node for node in self._nodes.values() if node.id not in alive and self._tasks]:
            why = f"node {node.host['name']} has died"
            log.warning("%s", why)
            del self._nodes[node.id]
            if self._live_cards <= 0:
                self._stop(f"no card of {self._soc} is left: {why}")
        if self._tasks and not self._working and time.monotonic() - self._heard > _PATIENCE_S:
            log.warning("waiting for a card of %s, which other jobs hold", self._soc)
            self._heard = math.inf

    def ending(self) -> Ending:
        cards = probes.judged(dict(sorted(self._cards.items())))
        return Ending(next((card["end"] for card in cards.values() if "end" in card), {}), cards, self.gone)


@dataclass(frozen=True)
class Cluster:
    """A run for each group of like nodes."""

    groups: Sequence[NodeGroup]

    def deliver(self, pending: Sequence[Sequence[Case]], deadline: float) -> Deliveries:
        groups = self.groups
        for group, cases in zip(groups, pending, strict=True):
            group.start(cases, deadline)
        while runs := {stream: run for run, group in enumerate(groups) for stream in group.streams}:
            # Rows first, so that a dying node's last are kept; then deaths, which explain failed tasks.
            heard = streams.hear(runs)
            for stream, message in heard:
                if not isinstance(message, Ended) and (
                    outcomes := groups[runs[stream]].take(stream, message)
                ):
                    yield runs[stream], outcomes
            alive = list(streams.live_nodes())
            for group in groups:
                group.watch(alive)
            for stream, message in heard:
                if isinstance(message, Ended):
                    groups[runs[stream]].take(stream, message)

    def ending(self, run: int) -> Ending:
        return self.groups[run].ending()
