"""Rounds, their limits and their summary, on scripted benches and a scripted clock."""

import itertools
import math
import os
import random
from dataclasses import dataclass, field
from types import MappingProxyType

import pytest

from aclbench.backends.quietcore import QuietCore
from aclbench.measure.block import Block, Member
from aclbench.measure.protocol import CaseFailure, Visit
from aclbench.measure.stoprule import is_steady
from aclbench.measure.summary import summarise
from aclbench.messages import Beacon
from aclbench.model import Case, Sample
from aclbench.runner.plan import batches
from stores import case


def visit(device_us, host_bound=False, disturbed=False):
    return Visit(device_us, (Sample(0, device_us, 5, 8, host_bound),), disturbed=disturbed)


@dataclass
class ScriptedDevice:
    """Each visit takes a second."""

    order: list = field(default_factory=list)

    def clock(self):
        return len(self.order)

    def settle(self):
        assert not self.order

    def begin_round(self, any_cold, seconds_left):
        assert any_cold

    def release(self):
        self.order.append("released")


class ScriptedBench:
    figures = MappingProxyType({})
    launches = stops = 1

    def __init__(self, device, index, times):
        self.device, self.index, self.times = device, index, itertools.cycle(times)

    def visit(self, round_index):
        self.device.order.append(self.index)
        if isinstance(time := next(self.times), Exception):
            raise time
        return visit(time)

    def close(self):
        self.times = None


def measure(tmp_path, *scripts, deadline=math.inf):
    descriptor = os.open(tmp_path / "beacon", os.O_RDWR | os.O_CREAT)
    os.ftruncate(descriptor, Beacon.SIZE)
    device = ScriptedDevice()
    block = Block(device, Beacon(descriptor), random.Random(0))
    os.close(descriptor)
    for index, times in enumerate(scripts):
        block.members.append(Member(index, case(numel=index), ScriptedBench(device, index, times), 1, {}))
    list(block.sample(deadline, math.inf, None, device.clock))
    return block.close(), device.order


def test_a_steady_case_stops_early_and_one_near_the_target_goes_on(tmp_path):
    (steady, wobbly, wild), order = measure(tmp_path, [10], [9.87, 10.13], [5, 15])
    assert [outcome.figures["rounds"] for outcome in (steady, wobbly, wild)] == [12, 27, 12]
    assert [list(outcome.cautions) for outcome in (steady, wobbly, wild)] == [[], [], ["noisy"]]
    rounds = [tuple(order[start : start + 3]) for start in range(0, 36, 3)]
    assert all(sorted(one) == [0, 1, 2] for one in rounds)
    assert len(set(rounds)) > 1


def test_a_deadline_is_shared_evenly(tmp_path):
    outcomes, _ = measure(tmp_path, [10, 11], [10, 11], [10, 11], deadline=13)
    assert [outcome.figures["rounds"] for outcome in outcomes] == [4, 4, 4]
    assert all("--budget" in outcome.cautions["noisy"] for outcome in outcomes)


def test_a_failure_in_a_late_round_leaves_no_time_in_the_row(tmp_path):
    (failed, fine), _ = measure(tmp_path, [10, 10, CaseFailure("error", "code 1")], [10])
    assert (failed.status, failed.reason, failed.figures, fine.status) == ("error", "code 1", {}, "ok")


def test_only_clean_samples_count_and_host_bound_is_for_a_case_with_none():
    mixed = Visit(2, (Sample(0, 2, 5, 8), Sample(0, 90, 500, 800, host_bound=True)))
    figures, cautions = summarise([visit(2)] * 5 + [mixed] + [visit(30, host_bound=True)] * 30, None)
    assert (figures["device_hi_us"], figures["launch_hi_us"], figures["samples"], cautions) == (2, 8, 6, {})
    figures, cautions = summarise([visit(30, host_bound=True)] * 12, None)
    assert (figures["device_us"], list(cautions)) == (30, ["host_bound"])


@pytest.mark.parametrize(
    ("samples_us", "steady"),
    [
        ([50, 50.2, 50.4, 50], True),
        ([50, 50, 50], False),
        ([50, 50, 51, 50], False),
        ([1, 1.015, 1, 1], True),
    ],
)
def test_one_sample_a_round_is_enough_once_several_agree(samples_us, steady):
    assert is_steady(samples_us) == steady


def test_the_noise_of_the_events_alone_is_no_kernel_and_no_time():
    figures, cautions = summarise([visit(0.01), visit(0.09)] * 6, None)
    assert (figures["device_us"], figures["device_hi_us"], list(cautions)) == (0, 0, ["no_kernel"])


def test_disturbed_rounds_are_dropped_or_else_declared():
    figures, cautions = summarise([visit(4)] * 3 + [visit(6, disturbed=True)] * 20, None)
    assert (figures["device_us"], cautions) == (4, {})
    assert "shared the core" in summarise([visit(6, disturbed=True)] * 20, None)[1]["noisy"]


def test_a_sample_waits_for_a_quiet_core_only_while_there_is_patience():
    probes = itertools.chain([1, 1], [2] * 100, [1.1, 1.1], itertools.repeat(2))
    core = QuietCore([], lambda: next(probes))
    assert core.is_quiet()
    core.patience_s = 600
    assert core.wait()
    core.patience_s = 0.01
    assert not core.wait()
    assert core.patience_s == 0


@pytest.mark.parametrize(
    ("count", "sizes"), [(0, []), (1, [1]), (60, [60]), (101, [50, 51]), (192, [48] * 4)]
)
def test_batches_are_even_and_complete(count, sizes):
    cases = [Case("Tanh", ("float16",), ((numel,),)) for numel in range(count)]
    parts = list(batches(cases))
    assert [len(part) for part in parts] == sizes
    assert [item for part in parts for item in part] == cases
