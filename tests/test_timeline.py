"""`busy` and `settle` on a scripted stream, whose clock, stalls and true times are all known."""

import itertools
import random
from types import SimpleNamespace

import pytest

from aclbench.measure import sequence
from aclbench.measure.sequence import BusyStream, Pace, Work
from aclbench.model import Health
from aclbench.units import GIB, MIB

KERNEL_US, EVENT_US = 2, 0.5


class ScriptedStream:
    """Stands for `torch.npu`, its stream and the host's clock. Its events cannot be queried."""

    def __init__(self, launch_us=8, slow_until_us=0):
        self.launch_us, self.slow_until_us = launch_us, slow_until_us
        self.host_us = self.device_us = self.passes = 0
        self.stalls_us = itertools.repeat(0)
        self.counts = []

    def launch(self, work_us):
        self.host_us += self.launch_us + next(self.stalls_us)
        start_us = max(self.host_us, self.device_us)
        self.device_us = start_us + work_us * (2 if start_us < self.slow_until_us else 1)

    def kernels(self, count):
        self.counts.append(count)
        for _ in range(count):
            self.launch(KERNEL_US)

    def synchronize(self):
        self.host_us = max(self.host_us, self.device_us)

    def event(self, enable_timing):
        event = SimpleNamespace(elapsed_time=lambda later: (later.at_us - event.at_us) / 1000)

        def record(stream):
            self.host_us += 3
            event.at_us = self.device_us = max(self.host_us, self.device_us) + EVENT_US

        event.record = record
        return event

    def filler(self, kind, size, device):
        def queue(passes):
            self.passes += passes
            for _ in range(passes):
                self.launch(size / 1e6)

        return SimpleNamespace(size=size, queue=queue)


@pytest.fixture
def open_line(monkeypatch):
    def make(stream, health=Health):
        def seconds():
            return stream.host_us / 1e6

        monkeypatch.setattr(sequence, "time", SimpleNamespace(perf_counter=seconds, monotonic=seconds))
        monkeypatch.setattr(sequence, "Filler", stream.filler)
        api = SimpleNamespace(
            Event=stream.event,
            current_stream=lambda: stream,
            mem_get_info=lambda: (64 * GIB, 64 * GIB),
            empty_cache=lambda: None,
        )
        line = BusyStream(api, None, 192 * MIB, "fill")
        line.settle(health)
        return line

    return make


def stalls(seed, share, stall_us):
    chance = random.Random(seed)
    return (stall_us * (chance.random() < share) for _ in itertools.count())


@pytest.mark.parametrize("launch_us", [8, 200])
def test_a_quiet_host_keeps_every_launch_and_soon_needs_one_attempt(open_line, launch_us):
    stream, pace = ScriptedStream(launch_us), Pace()
    line = open_line(stream)
    assert line.empty_pair_us == pytest.approx(EVENT_US)
    line.busy(Work(stream.kernels), pace, 16)
    stream.counts.clear()
    readings = [line.busy(Work(stream.kernels), pace, 16) for _ in range(5)]
    assert stream.counts == [16] * 5
    assert [(r.device_us, r.host_bound) for r in readings] == [(pytest.approx(KERNEL_US), False)] * 5


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("share", "stall_us"), [(0.05, 3000), (0.02, 20_000), (0.3, 150), (0.2, 60_000)])
def test_no_reading_that_is_called_clean_holds_host_time(open_line, seed, share, stall_us):
    stream, pace = ScriptedStream(), Pace()
    stream.stalls_us = stalls(seed, share, stall_us)
    line = open_line(stream)
    readings = [line.busy(Work(stream.kernels), pace, 16) for _ in range(100)]
    clean = [reading.device_us for reading in readings if not reading.host_bound]
    assert len(clean) >= (98 if share < 0.1 else 50)
    assert clean == pytest.approx([KERNEL_US] * len(clean))


@pytest.mark.parametrize("position", range(17))
def test_one_stall_anywhere_in_a_sample_costs_at_most_one_more_attempt(open_line, position):
    stream = ScriptedStream()
    line = open_line(stream)
    stream.stalls_us = itertools.chain([0] * position, [3000], itertools.repeat(0))
    reading = line.busy(Work(stream.kernels), Pace(), 16)
    assert (reading.device_us, reading.host_bound) == (pytest.approx(KERNEL_US), False)
    assert stream.counts == ([16, 16] if position else [16])  # the first is the filler's own launch


def test_spoiled_attempts_bring_fewer_launches_and_a_longer_lead(open_line):
    stream, passes = ScriptedStream(), []
    line = open_line(stream)

    def stalling(count):
        stream.kernels(count)
        stream.host_us += 100_000 if count > 2 else 0

    before = stream.passes
    reading = line.busy(Work(stalling, prime=lambda count: passes.append(stream.passes)), Pace(), 16)
    passes = [after - earlier for earlier, after in itertools.pairwise([before, *passes])]
    assert (stream.counts, reading.host_bound) == ([16, 16, 8, 4, 2], False)
    assert passes[0] < passes[1] < passes[2] == passes[-1] == 128


def test_work_that_synchronizes_is_host_bound_and_stops_costing_attempts(open_line):
    stream, pace = ScriptedStream(), Pace()
    line = open_line(stream)
    work = Work(lambda count: (stream.kernels(count), stream.synchronize()))
    assert all(line.busy(work, pace, 16).host_bound for _ in range(5))
    assert len(stream.counts) == 2 * 8 + 3


def test_the_filler_grows_until_it_outruns_a_slow_host(open_line):
    assert open_line(ScriptedStream(launch_us=8)).filler.size == 384 * MIB
    assert open_line(ScriptedStream(launch_us=200)).filler.size == 768 * MIB


def test_warm_up_lasts_until_the_clock_is_up_and_later_ones_are_short(open_line):
    stream = ScriptedStream(slow_until_us=1.2e6)
    stream.stalls_us = stalls(0, 0.05, 3000)

    def health():
        return Health(clock_mhz=900 if stream.host_us < stream.slow_until_us else 1800, rated_mhz=1800)

    line = open_line(stream, health)
    assert 1.2e6 < stream.host_us < 3e6
    assert line.busy(Work(stream.kernels), Pace(), 16).device_us == pytest.approx(KERNEL_US)
    before_us = stream.host_us
    line.settle(health)
    assert stream.host_us - before_us < 1e5


def test_a_throttled_card_costs_the_longest_warm_up_once(open_line):
    stream = ScriptedStream()

    def throttled():
        return Health(clock_mhz=1500, rated_mhz=1800)

    line = open_line(stream, throttled)
    assert 5e6 < stream.host_us < 5.1e6
    line.settle(throttled)
    assert stream.host_us < 5.2e6
