"""What one case must pass before it is timed, between its rounds, and after the last."""

from __future__ import annotations

import math
import statistics
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from aclbench.dtypes import is_exact
from aclbench.measure.cover import require_whole
from aclbench.measure.data import as_outputs, as_results, make_storages, padded_bytes, view
from aclbench.measure.draws import EXTREMES, UNLIKE_ROWS, Draw, other_values
from aclbench.measure.faults import UNWRITTEN
from aclbench.measure.latework import late_thread
from aclbench.measure.protocol import CaseFailure, Inspected
from aclbench.measure.reference import expectations
from aclbench.measure.scales import FEW
from aclbench.measure.spoiling import Spoiling
from aclbench.measure.tally import WHOLE, Scrutiny
from aclbench.measure.verify import Accuracy, WrongResult, judge
from aclbench.model import Cautions
from aclbench.ops.call import Call
from aclbench.ops.expected import NoReference
from aclbench.ops.operator import Results
from aclbench.units import MIB

Source = Callable[[Draw], list[Tensor] | None]
"""The bytes of each input in a draw, or None if the case has no such values."""

_IN_A_ROW = 4
_PART_NUMEL = 2**16  # of each output, in a draw that is not timed
_EACH_ROUND_BYTES = 4 * MIB  # a larger case is looked at only before and after its rounds
_ROUNDS_A_DRAW = 3
_MOST_CONTROL_FLOPS = 2**30
_TELLING_NUMEL = 2**10
_TRIALS, _REMEMBERS, _REMEMBERS_US = 5, 2, 50


@dataclass
class DrawTurns:
    """How the cases that differ only in size share the extreme draws."""

    complete_at: int = 0
    """The size at which all were made."""
    latest: int = 0
    turn: int = 0
    failed: list[Draw] = field(default_factory=list)

    def draws(self, numel: int, every_size: bool) -> list[Draw]:
        if not self.complete_at or self.complete_at < _TELLING_NUMEL <= numel:
            self.complete_at = self.latest = max(1, numel)
            return list(EXTREMES)
        if not every_size and self.latest / 2 < numel < 2 * self.latest:
            return list(self.failed)
        self.latest, self.turn = numel, self.turn + 1
        return list(dict.fromkeys([*self.failed, EXTREMES[(self.turn - 1) % len(EXTREMES)]]))


@dataclass
class _Values:
    """The inputs of a draw, with the digest of a result that was right for it."""

    storages: list[Tensor]
    digest: int


@contextmanager
def _told(when: str | Callable[[], str]) -> Iterator[None]:
    try:
        yield
    except CaseFailure as failure:
        failure.reason = f"{when if isinstance(when, str) else when()}: {failure.reason}"
        raise


def _decides(call: Call) -> bool:
    """Whether a result hangs on ties and thresholds, which only the timed values are known to avoid."""
    exact = any(is_exact(spec.dtype) and spec.check == "close" and spec.numel for spec in call.outputs)
    return exact and not call.op.elementwise


def passes_in_torch(call: Call, seed: int, draw: Draw, scrutiny: Scrutiny) -> bool:
    """Whether a draw is fair. Where the CPU is too slow, `judge` has asked the second reference instead."""
    if not call.op.torch.kernel or (call.op.check.two_references and (call.flops or 0) > _MOST_CONTROL_FLOPS):
        # That one takes rounded forward results as they are given, where a right kernel may compute its own.
        return not call.op.check.prepare
    try:
        storages = make_storages(call, seed, draw)
        blank = (torch.zeros(padded_bytes(spec), dtype=torch.uint8) for spec in call.results)
        tensors = list(map(view, [*map(torch.clone, storages), *blank], call.tensors))
        outputs = [tensors[position] for position in call.output_positions]
        call.op.torch.kernel(torch, call, tensors[: len(storages)], *outputs)()
        judge(call, list(map(view, storages, call.inputs)), as_results(outputs), {}, scrutiny)
    except Exception as error:  # the CPU may lack the dtype, and the draw then stands
        return not isinstance(error, WrongResult)
    return True


class Check:
    """`control` says whether torch's own kernel is right on some inputs."""

    def __init__(
        self,
        call: Call,
        bench: Inspected,
        source: Source,
        control: Callable[[Draw, Scrutiny], bool],
        curve: DrawTurns,
    ) -> None:
        self._call, self._bench = call, bench
        self._source, self._control, self._curve = source, control, curve
        self._is_users = bool(call.code or call.op.own)
        self._part, self._is_compared, self._holds_others = WHOLE, False, False
        self._digest = self._rounds = 0
        self.cautions: Cautions = {}
        """From a result that differs where the vendor leaves it open, in whichever call that was."""
        self._in_turn: list[_Values] = []
        self._new_us: list[float] = []
        # Cases that differ only in these share a function, which must not have met the other's values.
        self._number = (2 + _TRIALS) * ((call.case.cache == "warm") + 2 * (call.case.mode == "graph"))

    @property
    def _takes_extremes(self) -> bool:
        return self._is_compared and not _decides(self._call)

    def _views(self, storages: Sequence[Tensor]) -> list[Tensor]:
        return list(map(view, storages, self._call.inputs))

    def _judge(self, storages: Sequence[Tensor], results: Results, scrutiny: Scrutiny) -> Accuracy:
        found = judge(self._call, self._views(storages), results, self._bench.result_shapes, scrutiny)
        if found.max_error is None and not scrutiny.extreme and self._call.op.check.undefined(self._call):
            self.cautions |= found.cautions
        return found

    def _judge_later(self, storages: Sequence[Tensor], results: Results, scrutiny: Scrutiny) -> Accuracy:
        """Memory that a function leaves unwritten may have held right values in all calls so far."""
        try:
            return self._judge(storages, results, scrutiny)
        except WrongResult as wrong:
            raise self._if_unwritten(storages, wrong, scrutiny) or wrong from None

    def _digest_of(self, results: Results) -> int:
        digest = 0
        for output, spec in zip(as_outputs(results), self._call.outputs, strict=True):
            if output is not None and spec.check != "none":
                digest = zlib.crc32(output.contiguous().view(-1).view(torch.uint8).numpy().data, digest)
        return digest

    def _require_untouched(self, storages: Sequence[Tensor]) -> None:
        if trespass := self._bench.trespass(storages):
            raise WrongResult(trespass, math.inf)

    def _require_alike(self, each: Iterable[Results]) -> None:
        """A result with the bytes of a right one is right. Any other is judged afresh."""
        for results in each:
            if (digest := self._digest_of(results)) != self._digest:
                self._judge_later(self._bench.inputs(), results, self._part._replace(most=math.inf))
                if self._digest_of(results) != digest:  # on a CPU these are the function's own tensors
                    raise WrongResult(
                        "another thread still works on its result after it has returned", math.inf
                    )

    def _again(self, count: int) -> Iterator[Results]:
        return (self._bench.again() for _ in range(count))

    def _has_reference(self, storages: Sequence[Tensor]) -> bool:
        try:
            for second in {False, self._call.op.check.two_references} if self._is_compared else ():
                next(expectations(self._call, self._views(storages), second), None)
        except NoReference:
            return False
        return True

    def _try(self, draw: Draw, scrutiny: Scrutiny) -> _Values | None:
        """None if there are no such values, or if the reference itself refuses them."""
        if (storages := self._source(draw)) is None:
            return None
        self._bench.load(storages)
        self._holds_others = True
        with _told(lambda: f"with {draw.name}{self._extent(storages) if draw.change else ''}"):
            try:
                results = self._bench.again()
            except CaseFailure:
                if self._has_reference(storages):
                    raise
                return None
            self._new_us.append(self._bench.again_us)
            if self._judge_later(storages, results, scrutiny).max_error is None and self._is_compared:
                return None
        return _Values(storages, 0 if draw.change else self._digest_of(results))

    def _extent(self, storages: Sequence[Tensor]) -> str:
        floats = [
            (self._call.name_of(position), *map(float, values.float().aminmax()))
            for position, values in enumerate(self._views(storages))
            if values.is_floating_point() and values.element_size() > 1 and values.numel()
        ]
        return f" ({', '.join(f'{name} from {low:.3g} to {high:.3g}' for name, low, high in floats[:3])})"

    def first(
        self,
        storages: list[Tensor],
        room: int,
        second_kernel: Callable[[], Results | None],
        alive: Callable[[], object],
    ) -> Accuracy:
        """`alive` is called before each further step, any of which may take as long as the first."""
        call, bench = self._call, self._bench
        results = bench.result(room)
        try:
            self._require_untouched(storages)
            accuracy = self._judge(storages, results, WHOLE)
            self._digest, self._part = self._digest_of(results), Scrutiny(accuracy.sizes, _PART_NUMEL)
            if (accuracy.checked_share or 1) < 1:
                alive()
                require_whole(call, self._views(storages), results, accuracy, second_kernel)
        except WrongResult as wrong:
            self._refuse_late_work()
            raise self._if_unwritten(storages, wrong, WHOLE) or wrong from None
        del results
        self._is_compared = accuracy.max_error is not None
        self._refuse_late_work()
        seen_us = []
        for number in range(2, 1 + _IN_A_ROW if self._is_users else 0):
            alive()
            with _told(f"in call {number} of {_IN_A_ROW} in a row"):
                self._require_alike(self._again(1))
            seen_us.append(bench.again_us)
        if self._is_users and sum(spec.bytes for spec in call.tensors) <= _EACH_ROUND_BYTES:
            self._in_turn = [_Values(storages, self._digest)]
            if other := self._try(other_values(self._number), self._part._replace(most=math.inf)):
                self._require_untouched(other.storages)
                self._in_turn.append(other)
        numel = sum(spec.numel for spec in call.inputs)
        if self._takes_extremes and (why := self._extremes(self._curve.draws(numel, bool(call.code)), alive)):
            accuracy = replace(accuracy, cautions={"imprecise": why, **accuracy.cautions})
        if call.code and self._new_us and self._is_slower(self._new_us, seen_us):
            self._refuse_memory()
        if self._holds_others:
            bench.load(storages)
        return accuracy

    def _if_unwritten(
        self, storages: Sequence[Tensor], wrong: WrongResult, scrutiny: Scrutiny
    ) -> WrongResult | None:
        """What a function leaves unwritten holds old values, unless its memory was that of the last call."""
        if self._call.code and wrong.evidence and UNWRITTEN not in wrong.reason:
            try:
                with Spoiling():
                    results = self._bench.again()
                self._judge(storages, results, scrutiny)
            except CaseFailure as again:
                return again if isinstance(again, WrongResult) and UNWRITTEN in again.reason else None
        return None

    def _refuse_late_work(self) -> None:
        if (
            self._call.code
            and self._call.case.mode != "graph"
            and (name := late_thread(self._bench.launch_within))
        ):
            reason = f"it returns while the thread {name} still works, outside the time; wait for that thread"
            raise CaseFailure("wrong", reason)

    def _extremes(self, draws: Sequence[Draw], alive: Callable[[], object]) -> str | None:
        """Why an aclnn kernel is imprecise. No card has shown that these pass, so it keeps its time."""
        scrutiny = self._part._replace(extreme=True)
        for draw in draws:
            alive()
            try:
                self._try(draw, scrutiny)
            except WrongResult as wrong:
                if self._control(draw, scrutiny):
                    self._curve.failed = [draw]
                    if self._call.code:
                        raise
                    return wrong.reason
        return None

    @staticmethod
    def _is_slower(new_us: Sequence[float], seen_us: Sequence[float]) -> bool:
        return min(new_us) > _REMEMBERS * statistics.median(seen_us) + _REMEMBERS_US

    def _refuse_memory(self) -> None:
        """A function that looks its result up is right, and is timed on values that it has met."""
        new_us, seen_us = list[float](), list[float]()
        for trial in range(_TRIALS):
            if (storages := self._source(other_values(self._number + 2 + trial))) is None:
                return
            self._bench.again()  # making the values has pushed its code out of the caches
            self._bench.load(storages)
            for times in (new_us, seen_us):
                self._bench.again()
                times.append(self._bench.again_us)
        if self._is_slower(new_us, seen_us):
            raise CaseFailure(
                "wrong",
                f"a call takes {min(new_us):,.0f} us on new values and {statistics.median(seen_us):,.0f} us "
                "on the same ones again, so it remembers its results; compute them in each call",
            )

    def after_round(self) -> None:
        """Look at a timed result, and now and then put other values into the same buffers."""
        if not self._in_turn:
            return
        self._rounds += 1
        with _told(f"in round {self._rounds} of the timing"):
            self._require_alike(self._bench.timed_results(1) or self._again(1))
            if self._rounds % _ROUNDS_A_DRAW == 0 and len(self._in_turn) > 1:
                self._require_untouched(self._in_turn[0].storages)
                self._in_turn.reverse()
                self._bench.load(self._in_turn[0].storages)
                self._digest = self._in_turn[0].digest

    def last(self) -> None:
        with _told("at the end of the timing"):
            timed = [] if self._in_turn else self._bench.timed_results(_IN_A_ROW - 1)
            self._in_turn.clear()
            self._require_alike(timed)
            self._require_alike(self._again(1 if self._is_users else _IN_A_ROW - len(timed)))
            if self._is_users and (other := self._try(other_values(self._number + 1), self._part)):
                self._require_untouched(other.storages)
            # A maximum or a norm is nearly the same for all usual values, so a stale one would pass those.
            reduces = FEW * self._call.numel < sum(spec.numel for spec in self._call.inputs)
            if self._call.code and reduces and self._takes_extremes:
                self._extremes([UNLIKE_ROWS], lambda: None)
