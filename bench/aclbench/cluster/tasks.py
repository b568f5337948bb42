"""What runs on a node: generators that Ray gives one card each, around the same supervisor as a local run's.

Ray runs a task on its process's main thread, so the worker, which Linux kills with the thread that started
it, ends exactly when the task is killed. When Ray retries a generator, it drops as many of its first
messages as had come before; every message therefore stands alone.
"""

from __future__ import annotations

import os
import platform
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import ray

from aclbench.cluster.userfiles import UserFiles
from aclbench.errors import AclbenchError
from aclbench.interpreter import Interpreter
from aclbench.messages import Ready
from aclbench.model import Case, Outcome
from aclbench.ops.catalogue import Catalogue
from aclbench.options import Device, Options
from aclbench.own.build import require_python
from aclbench.runner.cores import assign_cores
from aclbench.runner.probes import PROBES, times_of
from aclbench.runner.provenance import this_host, timing_environment
from aclbench.runner.supervisor import DeviceGone, Supervisor
from aclbench.runner.workqueue import out_of_time

NPU = "NPU"
VISIBLE = "ASCEND_RT_VISIBLE_DEVICES"
_REPEAT_S = 2


@dataclass(frozen=True)
class Card:
    node_id: str
    host: str
    index: int  # the host's own number for it

    def __str__(self) -> str:
        return f"{self.host}:{self.index}"


@dataclass(frozen=True)
class Node:
    """A node as its survey found it."""

    id: str
    cards: Sequence[int]
    ready: Ready
    host: dict[str, Any]
    environment: dict[str, str]
    clock_s: float  # its monotonic clock less the driver's


@dataclass(frozen=True)
class Holding:
    """The survey has a card, so the node is not busy."""


@dataclass(frozen=True)
class Opened:
    ready: Ready
    host: dict[str, Any]
    environment: dict[str, str]
    monotonic_s: float


@dataclass(frozen=True)
class Report:
    card: Card
    facts: dict[str, Any]  # for the manifest
    outcomes: Sequence[Outcome] = ()


@dataclass(frozen=True)
class Dropped:
    card: Card
    why: str
    suspect: Outcome | None = None


@dataclass(frozen=True)
class Portion:
    cases: Sequence[Case]
    share: float  # of the time that is left when its turn comes
    first: bool  # a card's first batch is measured however small the budget


@dataclass(frozen=True)
class Assignment:
    portions: Sequence[Portion]
    options: Options
    files: UserFiles
    deadline: float  # on the driver's monotonic clock
    nodes: dict[str, Node] = field(repr=False)


def _given_card() -> Card:
    context = ray.get_runtime_context()
    (index,) = context.get_accelerator_ids()[NPU]
    return Card(context.get_node_id(), platform.node(), int(index))


def _supervising(card: Card, options: Options, catalogue: Catalogue) -> Supervisor:
    # Ray sets this variable too, unless RAY_EXPERIMENTAL_NOSET_... is set, as training frameworks ask.
    environment = {**os.environ, VISIBLE: str(card.index)}
    return Supervisor(Device("npu"), options, catalogue, Interpreter(environment=environment))


def _keep(dropped: Dropped) -> Iterator[Dropped]:
    """Keep a dead card until cancelled. Ray would give it task after task, since it is always free first."""
    while True:
        yield dropped
        time.sleep(_REPEAT_S)


def survey(
    options: Options, files: UserFiles, products: Sequence[str]
) -> Iterator[Holding | Opened | Dropped]:
    """Open one of the node's cards, to learn its SoC, software and roofs."""
    card = _given_card()
    try:
        with files.unpacked() as catalogue, _supervising(card, options, catalogue) as supervisor:
            supervisor.hold()
            yield Holding()
            require_python(catalogue)
            supervisor.find()
            supervisor.open()
            ready = supervisor.measure_products(products)
    except AclbenchError as error:
        yield from _keep(Dropped(card, str(error)))
    else:
        environment = {name: value for name, value in timing_environment().items() if name != VISIBLE}
        yield Opened(ready, this_host(), environment, time.monotonic())


def _cores(card: Card, node: Node, near: Sequence[int]) -> list[int]:
    """A task sees only its own card, so it leaves room beside it for every card of the node."""
    cards = sorted({*node.cards, card.index})
    return assign_cores(dict.fromkeys(cards, near), os.sched_getaffinity(0))[card.index]


@contextmanager
def _opened(card: Card, node: Node, assignment: Assignment) -> Iterator[tuple[Supervisor, dict[str, Any]]]:
    with (
        assignment.files.unpacked() as catalogue,
        _supervising(card, assignment.options, catalogue) as supervisor,
    ):
        ready = supervisor.start()
        if ready.info.software != node.ready.info.software:
            raise DeviceGone(f"this {ready.info.soc} or its software is not what the run began on")
        supervisor.bind(cores := _cores(card, node, ready.info.near_cores))
        facts = {
            "measured_peak_gbps": ready.copy_gbps,
            "start": asdict(ready.health),
            "cores": cores,
            "probes_us": times_of(supervisor.measure(PROBES)),
        }
        yield supervisor, facts


def _on_card(card: Card, outcome: Outcome) -> Outcome:
    return replace(outcome, figures={**outcome.figures, "device": card.index, "host": card.host})


def _measure(card: Card, assignment: Assignment) -> Iterator[Report]:
    node, portions = assignment.nodes[card.node_id], list(assignment.portions)
    deadline = assignment.deadline + node.clock_s

    def in_time() -> bool:
        return bool(portions) and (portions[0].first or time.monotonic() < deadline)

    if in_time():
        with _opened(card, node, assignment) as (supervisor, facts):
            yield Report(card, facts)
            while in_time():
                portion = portions.pop(0)
                seconds = max(0, deadline - time.monotonic()) * portion.share
                for outcomes in supervisor.measure(portion.cases, seconds, deadline=deadline):
                    yield Report(card, facts, [_on_card(card, outcome) for outcome in outcomes])
            yield Report(card, {**facts, "end": asdict(supervisor.health)})
    for portion in portions:
        yield Report(card, {}, out_of_time(portion.cases))


def measure(assignment: Assignment) -> Iterator[Report | Dropped]:
    card = _given_card()
    try:
        yield from _measure(card, assignment)
    except DeviceGone as gone:
        yield from _keep(Dropped(card, str(gone), gone.suspect and _on_card(card, gone.suspect)))
    except AclbenchError as error:
        yield from _keep(Dropped(card, str(error)))
