"""Asking each node which SoC and software it has. One that is busy, broken or out of date is left out."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from aclbench.cann.install import visible_devices
from aclbench.cluster import streams, tasks
from aclbench.cluster.streams import Ended, Stream
from aclbench.cluster.tasks import NPU, VISIBLE, Dropped, Holding, Node, Opened
from aclbench.cluster.userfiles import UserFiles
from aclbench.errors import DeviceError, InputError, quote
from aclbench.options import Options
from aclbench.socs import is_one_of
from aclbench.units import plural
from aclbench.version import __version__

_OTHER_CARDS_S = 5  # a run outside Ray may hold the card that Ray gave us
_BUSY_S = 20
_SILENT_S = 120
_STARTS = 2  # a task with a card starts as slowly as the greeting did, and beside others more slowly
_TYPE = "accelerator_type:"

log = logging.getLogger(__name__)


def _greeting() -> Callable[[str, str], Iterator[object]]:
    """Nested, so that Ray sends the code itself, which then runs whatever the node has installed."""

    def greet(variable: str, wanted: str) -> Iterator[object]:
        import importlib
        import os

        try:
            from aclbench.version import __version__ as version
        except ImportError:
            version = ""
        if version == wanted:  # so that the greeting shows how long the node takes to start a task
            importlib.import_module("aclbench.cluster.tasks")
        yield version, {name: os.environ[name] for name in [variable] if os.environ.get(name)}

    return greet


class NodeSurvey:
    """The survey of one node. It ends with `node` or with `problem`."""

    def __init__(
        self, record: dict[str, Any], options: Options, files: UserFiles, products: Sequence[str]
    ) -> None:
        self.id, self.name = record["NodeID"], record["NodeManagerHostname"]
        self.node: Node | None = None
        self.problem: str | None = None
        self.streams = {streams.submit(_greeting(), [self.id], 0, VISIBLE, __version__)}
        self._count, self._arguments = int(record["Resources"][NPU]), (options, files, products)
        self._cards: Sequence[int] = ()
        self._asked, self._began = 0, time.monotonic()
        self._start_s = 0.0
        self._holding: set[Stream] = set()
        self._failed: dict[Stream, str] = {}

    @property
    def over(self) -> bool:
        return bool(self.node or self.problem)

    def _ask(self, cards: int) -> None:
        self.streams |= {
            streams.submit(tasks.survey, [self.id], 1, *self._arguments) for _ in range(self._asked, cards)
        }
        self._asked = cards

    def _greeted(self, version: str, environment: dict[str, str]) -> None:
        if version != __version__:
            has = f"aclbench {version}" if version else "no aclbench"
            self.problem = f"it has {has}; install aclbench {__version__} in the Python that runs its Ray"
            return
        self._cards = (visible_devices(environment) or range(self._count))[: self._count]
        self._start_s, self._began = _STARTS * (time.monotonic() - self._began), time.monotonic()
        self._ask(1)

    def take(self, stream: Stream, message: Any) -> None:
        if isinstance(message, Ended):
            self.streams.remove(stream)
        if isinstance(message, tuple):
            self._greeted(*message)
        elif isinstance(message, Holding):
            self._holding.add(stream)
        elif isinstance(message, Opened):
            clock_s = message.monotonic_s - time.monotonic()
            self.node = Node(self.id, self._cards, message.ready, message.host, message.environment, clock_s)
        elif why := message.why if isinstance(message, Dropped) else message.error:
            if stream not in self._failed:
                self._failed[stream], self._began = why, time.monotonic()
            if len(self._failed) >= self._count or not self._asked:
                self.problem = why
            else:
                self._ask(self._count)

    def watch(self, alive: bool) -> None:
        """Once a card is held, the supervisor's own limits bound the wait."""
        holding = self._holding - self._failed.keys()
        waited_s = 0 if holding else time.monotonic() - self._began - self._start_s
        if not alive:
            self.problem = "it died"
        elif not self._asked:
            if waited_s > _SILENT_S:
                self.problem = f"it did not answer in {_SILENT_S} s"
        elif waited_s > _BUSY_S:
            busy = f"other jobs kept its cards for {_BUSY_S} s"
            self.problem = "; ".join([busy, *set(self._failed.values())])
        elif waited_s > _OTHER_CARDS_S:
            self._ask(self._count)


def _follow(surveys: Sequence[NodeSurvey]) -> None:
    while going := [one for one in surveys if not one.over]:
        owners = {stream: one for one in going for stream in one.streams}
        for stream, message in streams.hear(owners):
            if not owners[stream].over:
                owners[stream].take(stream, message)
        alive = streams.live_nodes()
        for one in going:
            if not one.over:
                one.watch(one.id in alive)
            if one.over:
                streams.cancel(one.streams)


def _declared_soc(record: dict[str, Any]) -> str | None:
    """Ray learns it from CANN's `acl` module, where a node has that."""
    return next(
        (key.removeprefix(_TYPE) for key in record["Resources"] if key.startswith(f"{_TYPE}Asc")), None
    )


def survey(
    options: Options, files: UserFiles, products: Sequence[str], socs: Sequence[str], each_needed: bool = True
) -> list[Node]:
    """The usable nodes of these SoCs, or of all, by SoC and name. `products` are dtypes that need a roof."""
    records = streams.live_nodes().values()
    if not records:
        raise InputError(
            "--cluster: no node has the resource NPU; source CANN's set_env.sh before `ray start`, "
            """or add --resources '{"NPU": 8}' to it"""
        )
    declared = {record["NodeID"]: soc for record in records if (soc := _declared_soc(record))}
    surveys = [
        NodeSurvey(record, options, files, products)
        for record in records
        if record["NodeID"] not in declared or is_one_of(declared[record["NodeID"]], socs)
    ]
    log.info("Surveying %s", plural(len(surveys), "node"))
    _follow(surveys)
    for one in surveys:
        if one.problem:
            log.warning("node %s is left out: %s", one.name, one.problem)
    found = [one.node for one in surveys if one.node]
    if surveys and not found:
        raise DeviceError("no node of the cluster can measure")
    for name in socs if each_needed else ():
        if not any(is_one_of(node.ready.info.soc, [name]) for node in found):
            has = ", ".join(sorted({*declared.values(), *(node.ready.info.soc for node in found)}))
            raise InputError(f"--soc: the cluster has no usable card of {quote(name)}; it has {has}")
    wanted = (node for node in found if is_one_of(node.ready.info.soc, socs))
    return sorted(wanted, key=lambda node: (node.ready.info.soc, node.host["name"]))
