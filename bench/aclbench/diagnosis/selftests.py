"""Experiments that show whether the method's assumptions hold on the device at hand."""

from __future__ import annotations

import random
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

from aclbench.backends.streamdevice import StreamDevice
from aclbench.diagnosis.agreement import AGREE, REPORT, agree
from aclbench.errors import first_line
from aclbench.measure.data import make_storages, view
from aclbench.measure.protocol import Backend, Bench, CaseFailure, NoRoom
from aclbench.measure.sequence import Filler
from aclbench.measure.stoprule import is_noisy
from aclbench.measure.streambench import MOST_LAUNCHES, StreamBench
from aclbench.measure.verify import mismatch
from aclbench.model import FILLERS, Diagnosis, Sample
from aclbench.ops.calls import make_case, resolve
from aclbench.stats import estimate
from aclbench.units import format_bytes, plural

_OPS = ("Hardtanh", "Tanh", "Sinh")  # single kernels; the first that this install can run is the probe
_REPEATS, _READINGS = 21, 200
_HOST_DELAY_S = 200e-6
_STALL_S, _STALL_SHARE = 3e-3, 0.05
_LEAK = f"host time leaks into device_us; unset any launch-blocking or dump switch, else {REPORT}"


@contextmanager
def _probe(backend: Backend, op: str, size: int, cache: str) -> Iterator[Any]:
    """A checked bench that moves `size` bytes."""
    call = resolve(make_case(op, ["float32"], [(size // 8,)], cache=cache))
    if (least := backend.least_bytes(call)) > (room := backend.free_bytes() // 2):
        raise NoRoom(least)
    storages = make_storages(call, seed=0)
    bench = backend.open(call, storages)
    try:
        if difference := mismatch(call, [view(storages[0], call.inputs[0])], bench.result(room)):
            raise CaseFailure("wrong", f"{call.case.id}: {difference}")
        bench.tune(room // 2)
        backend.settle()
        yield bench
    finally:
        bench.close()
        backend.release()


def _in_turn(*ways: Callable[[], float]) -> list[float]:
    """The median of each way of timing, taken alternately so that drift hits all alike."""
    rounds = [[way() for way in ways] for _ in range(_REPEATS)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def _agreement(
    check: str, times: Sequence[float], detail: str, remedy: str, level: str = "problem"
) -> Diagnosis:
    if agree(*times):
        return Diagnosis(check, "ok", detail)
    return Diagnosis(check, level, detail, remedy)


def _device_us(bench: StreamBench, launches: int) -> float:
    return bench.sample(0, launches).device_us


def _rounds(backend: Backend, bench: Bench, count: int) -> list[float]:
    times: list[float] = []
    for index in range(count):
        backend.begin_round(any_cold=True)
        times += [visit.device_us for _ in range(bench.stops) if (visit := bench.visit(index))]
    return times


def _event_pair(device: StreamDevice, op: str) -> Diagnosis:
    pair_us = device.line.empty_pair_us
    detail = f"an empty pair on a busy stream takes {pair_us:.2f} us, which is taken off each sample"
    # Readings differ by whole ticks, and the host's own jitter makes those of an idle stream differ.
    readings = sorted({round(device.line.idle(lambda: None), 3) for _ in range(_READINGS)})
    if steps := [later - earlier for earlier, later in pairwise(readings)]:
        detail += f"; events resolve {min(steps):.3f} us or less"
    if 0 <= pair_us <= 10:
        return Diagnosis("event pair", "ok", detail)
    return Diagnosis(
        "event pair", "warning", detail, "its noise will swamp kernels of a few us; measure larger sizes"
    )


def _launch_count(device: StreamDevice, op: str) -> Diagnosis:
    counts = (MOST_LAUNCHES // 4, MOST_LAUNCHES // 2, MOST_LAUNCHES)
    with _probe(device, op, 2**15, "warm") as bench:
        times = _in_turn(*(partial(_device_us, bench, count) for count in counts))
    told = ", ".join(f"{us:.2f} us at {count}" for us, count in zip(times, counts, strict=True))
    remedy = f"each sample carries a cost that the empty pair does not explain; {REPORT}"
    return _agreement("launch count", times, f"a small {op} takes {told} launches a sample", remedy)


def _host_delay(device: StreamDevice, op: str) -> Diagnosis:
    with _probe(device, op, 2**15, "warm") as bench:
        times = [
            statistics.median(bench.sample(0, 8, between).device_us for _ in range(_REPEATS))
            for between in (None, partial(time.sleep, _HOST_DELAY_S))
        ]
    detail = f"{times[0]:.2f} us, and {times[1]:.2f} us when the host sleeps after each launch"
    return _agreement("host delay", times, detail, _LEAK)


def judge_stalls(quiet_us: float, stalled: Sequence[Sample]) -> Diagnosis:
    """Every sample that was taken for clean is judged, since a median would hide the few that are not."""
    clean = [sample.device_us for sample in stalled if not sample.host_bound]
    stalls = f"when the host stalls for {_STALL_S * 1000:g} ms after {_STALL_SHARE:.0%} of its launches"
    if not clean:
        return Diagnosis("host stall", "problem", f"no sample is free of host time {stalls}", _LEAK)
    # A stall in a sample adds this much to each launch at least, if a quarter of it outlasts the filler.
    leaked = sum(us > quiet_us + _STALL_S * 1e6 / MOST_LAUNCHES / 4 for us in clean)
    detail = f"{quiet_us:.2f} us, and at most {max(clean):.2f} us in {plural(len(clean), 'sample')} {stalls}"
    if leaked:
        return Diagnosis("host stall", "problem", f"{detail}; {leaked} of them hold a stall", _LEAK)
    return Diagnosis("host stall", "ok", detail)


def _host_stall(device: StreamDevice, op: str) -> Diagnosis:
    chance = random.Random(0)

    def stall() -> None:
        if chance.random() < _STALL_SHARE:
            time.sleep(_STALL_S)

    with _probe(device, op, 2**15, "warm") as bench:
        (quiet_us,) = _in_turn(partial(_device_us, bench, MOST_LAUNCHES))
        return judge_stalls(quiet_us, [bench.sample(0, MOST_LAUNCHES, stall) for _ in range(2 * _REPEATS)])


def _fillers(device: StreamDevice, op: str) -> Diagnosis:
    line, size = device.line, device.info.l2_bytes // 4
    own = line.filler
    fill, read = (own if own.kind == kind else Filler(kind, own.size, line.device) for kind in FILLERS)
    try:
        read.queue(1)
    except RuntimeError as error:
        why = f"torch cannot sum on this device ({first_line(error)})"
        return Diagnosis.unanswered("filler", why, "install the whole kernels package, or give --filler fill")
    bench: StreamBench
    with _probe(device, op, size, "cold") as bench:

        def behind(filler: Filler) -> float:
            line.filler = filler
            return _device_us(bench, bench.launches)

        try:
            times = _in_turn(lambda: behind(fill), lambda: behind(read))
        finally:
            line.filler = own
    detail = f"a cold {op} of {format_bytes(size)} takes {times[0]:.2f} us after a fill, "
    detail += f"{times[1]:.2f} us after a read"
    remedy = "a read does not evict L2; give --filler fill"
    if times[0] > times[1]:
        if own.kind == "read":  # the fill is slower by its write-back, which is why a read is the default
            return Diagnosis("filler", "ok", detail)
        remedy = (
            "what a fill leaves dirty in L2 is written back during the kernel; measure with --filler read"
        )
    return _agreement("filler", times, detail, remedy, "warning")


def _under_the_roof(backend: Backend, op: str, roof_gbps: float | None) -> Diagnosis:
    """Small enough for L2, so that it would beat the roof if it were not cold."""
    size = backend.info.l2_bytes // 4
    with _probe(backend, op, size, "cold") as bench:
        gbps = size / statistics.median(_rounds(backend, bench, 9)) / 1000
    detail = f"a cold {op} of {format_bytes(size)} moves {gbps:,.1f} GB/s"
    if roof_gbps is None:
        return Diagnosis(
            "cold cache", "warning", f"{detail}; no roof was measured", "free memory on the device"
        )
    detail += f", {gbps / roof_gbps:.0%} of a large copy's {roof_gbps:,.1f}"
    if gbps <= (1 + AGREE) * roof_gbps:
        return Diagnosis("cold cache", "ok", detail)
    remedy = (
        "some data comes from the cache or stays there, so trust cold bandwidth only at sizes well above it"
    )
    return Diagnosis("cold cache", "warning", detail, remedy)


def _steadiness(backend: Backend, op: str) -> Diagnosis:
    with _probe(backend, op, 2**19, "warm") as bench:
        level = estimate(_rounds(backend, bench, 41))
    detail = f"41 rounds of {op} give {level.value:.2f} us +-{level.half_width:.2f}"
    if is_noisy(level):
        return Diagnosis("steadiness", "warning", detail, "stop other work on the host and the device")
    return Diagnosis("steadiness", "ok", detail)


_OF_STREAMS = {
    "event pair": _event_pair,
    "launch count": _launch_count,
    "host delay": _host_delay,
    "host stall": _host_stall,
    "filler": _fillers,
}


class SelfTests:
    """The experiments by name, so that one that fails or ends the process costs only its own finding."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    @cached_property
    def _operator(self) -> tuple[str | None, list[CaseFailure]]:
        """The first operator that works, and what became of those before it."""
        failures: list[CaseFailure] = []
        for op in _OPS:
            try:
                with _probe(self._backend, op, 2**15, "warm"):
                    return op, failures
            except CaseFailure as failure:
                failures.append(failure)
        return None, failures

    def _findings(self, check: str) -> Iterator[Diagnosis]:
        backend, (op, failures) = self._backend, self._operator
        for failure in failures if check == "operator" else ():
            if op is None or failure.status != "unsupported":
                remedy = "check that the kernels package fits this SoC and CANN"
                yield Diagnosis(check, "problem", failure.reason, remedy)
        if op is None:
            return
        if check == "operator":
            yield Diagnosis(check, "ok", f"{op} runs and agrees with the CPU reference")
        elif check == "cold cache":
            yield _under_the_roof(backend, op, backend.copy_gbps())
        elif check == "steadiness":
            yield _steadiness(backend, op)
        elif isinstance(backend, StreamDevice):
            yield _OF_STREAMS[check](backend, op)

    def run(self, check: str) -> Iterator[Diagnosis]:
        try:
            yield from self._findings(check)
        except CaseFailure as failure:
            yield Diagnosis.unanswered(check, failure.reason, REPORT, "problem")
        except NoRoom as lack:
            why = f"it needs {format_bytes(lack.needed_bytes)}, which is not free"
            yield Diagnosis.unanswered(check, why, "free memory on the device")
