"""The supervisors of one host's cards, fed from one queue."""

from __future__ import annotations

import logging
import os
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from queue import SimpleQueue
from typing import Any

from aclbench.errors import DeviceError
from aclbench.messages import Ready
from aclbench.model import Case, Outcome
from aclbench.ops.catalogue import Catalogue
from aclbench.options import Device, Options
from aclbench.runner import probes
from aclbench.runner.cores import assign_cores
from aclbench.runner.source import Deliveries, Ending
from aclbench.runner.standby import Standby
from aclbench.runner.supervisor import DeviceGone, SecondChances, Supervisor
from aclbench.runner.watch import Watch
from aclbench.runner.workqueue import WorkQueue, out_of_time
from aclbench.units import plural

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Dropped:
    member: Supervisor
    gone: DeviceGone
    unfinished: Sequence[Case]


_News = Sequence[Outcome] | _Dropped | BaseException


def _on_card(member: Supervisor, outcomes: Sequence[Outcome]) -> list[Outcome]:
    return [replace(o, figures={**o.figures, "device": member.ready.info.index}) for o in outcomes]


class Cards:
    """Use it in a `with` block. The first worker starts loading torch on entry."""

    def __init__(
        self,
        device: Device,
        options: Options,
        catalogue: Catalogue,
        watch: Watch | None = None,
        standby: Standby | None = None,
    ) -> None:
        self._device, self._options, self._catalogue, self._watch = device, options, catalogue, watch
        self._first = Supervisor(
            Device(device.backend, device.index), options, catalogue, watch=watch, standby=standby
        )
        self._members = [self._first]
        self._cards: dict[str, dict[str, Any]] = {}  # for the manifest, where there are several
        self._threads: list[threading.Thread] = []
        self._stack = ExitStack()

    def __enter__(self) -> Cards:
        self._stack.enter_context(self._first)
        return self

    def __exit__(self, *exception: Any) -> None:
        try:
            for member in self._members if exception[0] else ():
                member.cancel()
            for thread in self._threads:
                thread.join()
        finally:
            self._stack.__exit__(*exception)

    @property
    def waited_s(self) -> float:
        """For other runs to leave the cards."""
        return sum(member.waited_s for member in self._members)

    def start(self) -> Ready:
        """Open every card. What the first says stands for them all."""
        if not self._device.several:
            return self._first.start()
        backend, count = self._first.find().backend, self._first.count
        indexes = range(count) if self._device.every else (self._device.index, *self._device.others)
        if absent := [index for index in indexes if index >= count]:
            seen = plural(count, "card")
            raise DeviceError(f"there is no {backend}:{absent[0]}; this process sees {seen}, numbered from 0")
        for index in indexes[1:]:
            other = Supervisor(Device(backend, index), self._options, self._catalogue, watch=self._watch)
            self._members.append(self._stack.enter_context(other))
        for member in self._members:  # in ascending order, so that two runs never wait for each other
            member.hold()
        self._open_all()
        self._bind_cores()
        cards = ",".join(str(member.device.index) for member in self._members)
        log.info("Measuring on %s:%s (%s)", backend, cards, self._members[0].ready.info.soc)
        return self._members[0].ready

    def measure_products(self, dtypes: Sequence[str]) -> Ready:
        """On the first card, whose roofs are those of all."""
        return self._members[0].measure_products(dtypes)

    def _open(self, member: Supervisor) -> DeviceError | None:
        try:
            if member is not self._first:
                member.find()
            member.open()
        except DeviceError as error:
            return error
        return None

    def _open_all(self) -> None:
        pool = ThreadPoolExecutor(len(self._members))
        try:
            errors = dict(zip(self._members, pool.map(self._open, self._members), strict=True))
        finally:
            pool.shutdown(wait=False)
        opened = [member for member, error in errors.items() if error is None]
        if not opened:
            raise errors[self._first] or AssertionError
        soc = opened[0].ready.info.soc
        for member, error in errors.items():
            card = self._cards[str(member.device.index)] = {}
            if error or member.ready.info.soc != soc:
                self._note_drop(member, str(error or f"it is a {member.ready.info.soc}, not a {soc}"))
                self._members.remove(member)
            else:
                card.update(measured_peak_gbps=member.ready.copy_gbps, start=asdict(member.health))

    def _bind_cores(self) -> None:
        allowed = os.sched_getaffinity(0)
        if len(allowed) < len(self._members):
            log.warning(
                "%s share %s, which disturbs their query and launch times; use fewer cards for those",
                plural(len(self._members), "worker"),
                plural(len(allowed), "core"),
            )
        assigned = assign_cores({m.device.index: m.ready.info.near_cores for m in self._members}, allowed)
        for member in self._members:
            member.bind(cores := assigned[member.device.index])
            self._cards[str(member.device.index)]["cores"] = cores

    def _note_drop(self, member: Supervisor, why: str) -> None:
        log.warning("%s is dropped: %s", member.device, why)
        self._cards[str(member.device.index)]["dropped"] = why

    def _serve(self, member: Supervisor, work: WorkQueue, news: SimpleQueue[_News]) -> None:
        """One card's thread. It outlives its workers, which Linux kills with the thread that started them."""
        unfinished: dict[Case, None] = {}
        capture = self._watch.capture if self._watch else None
        try:
            if self._cards:
                self._cards[str(member.device.index)]["probes_us"] = probes.times_of(
                    member.measure(probes.PROBES)
                )
            while batch := work.take():
                if batch.too_late:
                    news.put(out_of_time(batch.cases))
                    continue
                unfinished = dict.fromkeys(batch.cases)
                for outcomes in member.measure(batch.cases, batch.seconds, None, capture, work.deadline):
                    for outcome in outcomes:
                        del unfinished[outcome.case]
                    news.put(_on_card(member, outcomes))
            member.close()
        except DeviceGone as gone:
            news.put(_Dropped(member, gone, list(unfinished)))
        except BaseException as error:
            news.put(error)

    def deliver(self, pending: Sequence[Sequence[Case]], deadline: float) -> Deliveries:
        (cases,) = pending
        work, news = WorkQueue(cases, len(self._members), deadline, self._catalogue), SimpleQueue[_News]()
        self._threads = [
            threading.Thread(target=self._serve, args=(m, work, news), daemon=True) for m in self._members
        ]
        left, alive, chances = len(cases), len(self._members), SecondChances()
        try:
            for thread in self._threads:
                thread.start()
            while left:
                item = news.get()
                if isinstance(item, BaseException):
                    raise item
                if not isinstance(item, _Dropped):
                    left -= len(item)
                    yield 0, item
                    continue
                alive -= 1
                unfinished, suspect = list(item.unfinished), item.gone.suspect
                if suspect and suspect.case in unfinished and chances.is_blamed(suspect.case, alive):
                    unfinished.remove(suspect.case)
                    left -= 1
                    yield 0, _on_card(item.member, [suspect])
                if self._cards:
                    self._note_drop(item.member, str(item.gone))
                if left and not alive:
                    raise item.gone
                work.leave(unfinished)
        finally:
            work.close()

    def ending(self, run: int) -> Ending:
        cards = probes.judged(self._cards)
        for member in self._members if cards else ():
            cards[str(member.device.index)]["end"] = asdict(member.health)
        return Ending(asdict(self._members[0].health), cards)
