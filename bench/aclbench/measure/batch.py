"""Cases to outcomes: plan memory, check each case, and cut the cases into blocks that fit."""

from __future__ import annotations

import random
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from typing import cast

from torch import Tensor

from aclbench.dtypes import DTYPES
from aclbench.measure.block import Block, Member
from aclbench.measure.calls import Calls
from aclbench.measure.check import Check, DrawTurns, Source, passes_in_torch
from aclbench.measure.data import padded_bytes, view, why_too_old
from aclbench.measure.draws import TIMED
from aclbench.measure.hostmemory import available_bytes
from aclbench.measure.protocol import Backend, Bench, CaseFailure, Inspected, NoRoom
from aclbench.measure.settings import Settings, settings_of
from aclbench.measure.verify import Accuracy, judge
from aclbench.messages import Beacon
from aclbench.model import Case, Cautions, Outcome
from aclbench.ops.call import Call
from aclbench.ops.calls import effort
from aclbench.ops.catalogue import BUILT_IN, Catalogue
from aclbench.ops.operator import Results
from aclbench.options import Options
from aclbench.units import MIB, format_bytes

_HEADROOM = 0.9  # allocators round up, and torch takes temporaries
_BLOCK_SECONDS = 4  # what a killed process can lose
_SPARE_SHARE = 4  # a case may take a quarter of a block's memory for further launches


def _no_room(needed: int, free: int, where: str) -> CaseFailure:
    return CaseFailure(
        "skipped",
        f"needs {needed:,} bytes ({format_bytes(needed)}) of {where} memory, and {free:,} "
        f"({format_bytes(free)}) are free, of which {_HEADROOM:.0%} may be used",
    )


def _apart(members: Sequence[Member]) -> list[list[Member]]:
    """A case that fills a block's time alone goes last, so that the others' rows do not wait for it."""
    long = {member.case.work for member in members if member.least_seconds > _BLOCK_SECONDS}
    quick = [member for member in members if member.case.work not in long]
    slow = [member for member in members if member.case.work in long]
    return [part for part in (quick, slow) if part]


class Measurer:
    def __init__(
        self, backend: Backend, beacon: Beacon, options: Options, catalogue: Catalogue = BUILT_IN
    ) -> None:
        self._backend, self._beacon, self._options, self._catalogue = backend, beacon, options, catalogue
        self.block = Block(backend, beacon, random.Random(options.seed))
        self._free_bytes = 0
        self._calls = Calls(catalogue, options.seed, backend.info.backend)
        self._curves: dict[object, DrawTurns] = defaultdict(DrawTurns)

    def _open(self, call: Call, storages: Sequence[Tensor]) -> Bench:
        if not (call.code or call.op.own):
            return self._backend.open(call, storages)
        settings = settings_of(call.code["function"], call.code["folder"]) if call.code else Settings()
        with settings:
            return settings.around(self._backend.open(call, storages))

    def _second_kernel(self, case: Case, room: int) -> Results | None:
        with suppress(CaseFailure, NoRoom):
            call, source = self._calls.of(replace(case, impl=""))
            if self._backend.least_bytes(call) <= room and (storages := source(TIMED)) is not None:
                with closing(self._backend.open(call, storages)) as bench:
                    judge(call, list(map(view, storages, call.inputs)), results := bench.result(room))
                    return results
        return None

    def _check(
        self, index: int, call: Call, bench: Bench, source: Source, storages: list[Tensor], room: int
    ) -> tuple[Accuracy, Check | None]:
        """torch's own kernel is checked once. It is what shows which other values are fair."""
        case, alive = call.case, partial(self._beacon.set, index, "checking")
        alive()
        if not call.code and (case.impl or self._backend.info.backend != "npu"):
            inputs = list(map(view, storages, call.inputs))
            return judge(call, inputs, bench.result(room), bench.result_shapes), None
        curve = self._curves[replace(case, shapes=(), sizes=(), cache="")]
        control = partial(passes_in_torch, call.plain(), self._options.seed)
        check = Check(call, cast(Inspected, bench), source, control, curve)
        second_kernel = partial(self._second_kernel, case, room - bench.held_bytes)
        return check.first(storages, room, second_kernel, alive), check

    def _prepare(self, index: int, call: Call, source: Source, room: int, spare: int) -> Member:
        for dtype in (spec.dtype for spec in call.tensors):
            if why := why_too_old(f"a tensor of {dtype}", DTYPES[dtype].since_torch):
                raise CaseFailure("unsupported", why)
        if (least := self._backend.least_bytes(call)) > room:
            raise NoRoom(least)
        on_host = sum(map(padded_bytes, (*call.inputs, *call.outputs))) + call.op.check.held_bytes(call)
        if on_host > MIB and on_host > _HEADROOM * (free := available_bytes()):
            raise _no_room(on_host, free, "host")
        storages = source(TIMED) or []
        bench = self._open(call, storages)
        try:
            accuracy, check = self._check(index, call, bench, source, storages, room)
            self._beacon.set(index, "timing")
            launch_us = bench.tune(min(spare, room - bench.held_bytes))
        except (CaseFailure, NoRoom) as failure:
            if isinstance(failure, CaseFailure) and (api := bench.figures.get("api")):
                failure.figures["api"] = api
            bench.close()
            raise
        figures = {"max_error": accuracy.max_error, "checked_share": accuracy.checked_share}
        figures |= call.values.get("figures", {})
        cautions: Cautions = {**accuracy.cautions, **bench.cautions}
        return Member(index, call.case, bench, launch_us, cautions, figures, check)

    def admit(self, index: int, case: Case, impls: int = 1) -> bool:
        """Add a case to the block, or return False if it must wait for an empty one.

        It has `impls` implementations, which share a block unless the device's memory cannot hold them.
        """
        self._beacon.set(index, "preparing")
        alone = not self.block.members
        if alone:
            self._backend.release()
            self._free_bytes = self._backend.free_bytes()
        budget = min(self._backend.block_bytes, self._free_bytes // 2)
        spare = budget // _SPARE_SHARE
        call, source = self._calls.of(case)
        joins = alone or self.block.members[-1].case.work == case.work
        room = (int(_HEADROOM * self._free_bytes) if joins else budget) - self.block.held_bytes
        # Its whole spare share is kept for each case, so that its launches do not depend on its neighbours.
        needed = impls * self._backend.least_bytes(call) + spare
        if not joins and (needed > room or self.block.least_seconds > _BLOCK_SECONDS):
            return False
        try:
            self.block.members.append(self._prepare(index, call, source, room, spare))
        except NoRoom as lack:
            if alone:
                where = "host" if self._backend.info.backend == "cpu" else "device"
                raise _no_room(lack.needed_bytes, self._free_bytes, where) from None
            return False
        return True

    def _doubt_own_references(self, members: Sequence[Member]) -> None:
        """A function that is its own reference is right only if another one agrees with it."""
        agreed = {m.case.work for m in members if not m.failure and m.case not in self._calls.own_references}
        for member in members:
            if member.case in self._calls.own_references and member.case.work not in agreed:
                member.cautions.setdefault(
                    "unchecked",
                    f"{member.case.impl} is its own reference, and no other implementation agrees with it; "
                    f"write one after `@{member.case.op}.reference`",
                )

    def measure(
        self,
        cases: Sequence[Case],
        seconds: float,
        rounds: int | None = None,
        then: Callable[[Sequence[Member]], None] | None = None,
    ) -> Iterator[list[Outcome]]:
        """Outcomes as they are settled: a failure at once, the others when their block ends.

        An empty list marks the end of a round. `rounds` replaces the stopping rule, and `then` gets each
        block's measured cases while they are still on the device.
        """
        began, weights = time.monotonic(), [effort([case], self._catalogue) for case in cases]
        index, impls = 0, Counter(case.work for case in cases)
        while index < len(cases):
            try:
                while index < len(cases) and self.admit(index, cases[index], impls[cases[index].work]):
                    index += 1
            except CaseFailure as failure:
                yield [failure.outcome(cases[index])]
                index += 1
                if index < len(cases):
                    continue
            for members in _apart(self.block.members):
                self.block.members = members
                share = sum(weights[:index]) / sum(weights)
                deadline = began + seconds * share
                yield from ([] for _ in self.block.sample(deadline, self._options.timeout_s, rounds))
                self._doubt_own_references(members)
                if then:
                    then([member for member in members if not member.failure])
                yield self.block.close()
