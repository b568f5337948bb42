"""The stand-in itself: its arithmetic and clock are right, each check fires, and each fault works.

A function passed to `run` executes in a child process on the card, so it sees no names from this module
but `ctypes` and `Client`. If its first parameter is `acl`, it gets a Client.
"""

import ctypes
import inspect
import itertools
import json
import math
import os
import signal
import statistics
import subprocess
import sys
import textwrap

import pytest

import standin
from forkserver import WITH_TORCH
from standin import Fault, client
from standin.client import Client

pytestmark = pytest.mark.skipif(bool(standin.unavailable()), reason=standin.unavailable() or "")

SOCS = ["Ascend910B3", "Ascend910_9391", "Ascend910A", "Ascend310P3", "Ascend310B1", "Ascend950PR_9589"]
MIB = 1 << 20


@pytest.fixture
def make_card(tmp_path):
    numbers = itertools.count()
    return lambda *soc, **settings: standin.Card(tmp_path / f"cann{next(numbers)}", *soc, **settings)


@pytest.fixture
def card(make_card):
    return make_card()


def start(card, function, *args, timeout=120, **env):
    env = os.environ | card.env() | {"TORCH_DEVICE_BACKEND_AUTOLOAD": "0", "TASK_QUEUE_ENABLE": "0"} | env
    source = textwrap.dedent(inspect.getsource(function))
    with_torch = ["-c", f"{WITH_TORCH}import runpy; runpy.run_path({client.__file__!r}, None, '__main__')"]
    program = with_torch if "import torch" in source else ["-I", client.__file__]
    command = [sys.executable, *program, function.__name__, json.dumps(args)]
    return subprocess.run(command, input=source, env=env, capture_output=True, text=True, timeout=timeout)


def run(card, function, *args, **env):
    done = start(card, function, *args, **env)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def misuses(card):
    """The kinds of violation, without the leaks that these short programs do not bother to avoid."""
    return [violation.kind for violation in card.violations() if violation.kind != "leak"]


# Arithmetic


def both_forms(acl, op, shape, inputs, scalars):
    arguments = [acl.tensor(shape, values=values) for values in inputs] + [acl.scalar(s) for s in scalars]
    out = acl.tensor(shape)
    assert acl.run(op, *arguments, out) == acl.run(f"Inplace{op}", *arguments) == 0
    return acl.read(out), acl.read(arguments[0])


@pytest.mark.parametrize(
    ("op", "shape", "inputs", "scalars", "expected"),
    [
        ("Hardtanh", [4], [[0, 1, 2, 3]], [1.2, 2.4], [1.2, 1.2, 2, 2.4]),
        ("Tanh", [2, 2], [[0, 1, 2, 3]], [], [0, 0.761594, 0.964028, 0.995055]),
        ("Sinh", [2, 2], [[1, 2, 3, 4]], [], [1.1752, 3.6269, 10.0179, 27.2899]),
        (
            "Sinh",
            [4, 2],
            [[0.1, 0.2, 0.3, 0.4, 1.5, 2.6, 3.7, 4.8]],
            [],
            [0.100167, 0.201336, 0.304520, 0.410752, 2.129279, 6.694732, 20.211290, 60.751094],
        ),
        (
            "AddRelu",
            [4, 2],
            [list(range(8)), [1, 1, 1, 2, 2, 2, 3, 3]],
            [1.2],
            [1.2, 2.2, 3.2, 5.4, 6.4, 7.4, 9.6, 10.6],
        ),
        ("AddRelu", [2], [[1, -3], [1, 1]], [1], [2, 0]),
        ("Sigmoid", [], [[0]], [], [0.5]),
    ],
)
def test_worked_examples(card, op, shape, inputs, scalars, expected):
    assert run(card, both_forms, op, shape, inputs, scalars) == [pytest.approx(expected, rel=2e-5)] * 2
    assert misuses(card) == []


def test_strided_and_broadcast_views_cost_extra_kernels_and_keep_their_gaps(card):
    def program(acl):
        transposed = acl.tensor([2, 3], values=[0, 1, 2, 3, 4, 5], strides=[1, 2])
        row = acl.tensor([3], values=[10, 20, -30])
        out = acl.tensor([2, 3], values=[-1] * 9, strides=[4, 1], offset=1)
        acl.run("AddRelu", transposed, row, acl.scalar(1), out)
        return acl.read(out)

    assert run(card, program) == [-1, 10, 22, 0, -1, 11, 23, 0, -1]
    assert card.reports()[0].kernels == 4


def test_inplace_launches_accumulate_to_any_depth(make_card):
    def program(acl):
        ones, one, workspace = acl.tensor([2], values=[1, 1]), acl.scalar(1), acl.malloc(512)
        read, dropped = acl.tensor([2], values=[0, 5]), acl.tensor([2])
        for total in (read, dropped):
            for _ in range(30000):
                acl.launch("InplaceAddRelu", acl.query("InplaceAddRelu", total, ones, one), workspace)
        acl.run("InplaceZero", dropped)
        return acl.read(read)

    assert run(make_card(fixed_us=0.1, launch_us=0, query_us=0), program) == [30000, 30005]


def test_a_result_ignores_later_writes_to_its_input(card):
    def program(acl):
        x, copy, out = acl.tensor([2], values=[-2, 2]), acl.tensor([2]), acl.tensor([2])
        acl.run("InplaceCopy", copy, x)
        acl.run("Hardtanh", x, acl.scalar(-1), acl.scalar(1), out)
        acl.run("InplaceFillScalar", acl.tensor([1], at=x.address, offset=1, stored=2), acl.scalar(7))
        return acl.read(x), acl.read(copy), acl.read(out)

    assert run(card, program) == [[-2, 7], [-2, 2], [-1, 1]]


def test_host_memory_does_not_grow_with_cases(card):
    def program(acl):
        def resident_pages():
            with open("/proc/self/statm") as statm:
                return int(statm.read().split()[1])

        arena, data, sizes = acl.malloc(1 << 20), bytes(1 << 16), []
        for case in range(10000):
            numel = 1 + case * 7919 % 16000
            x = acl.tensor([numel], at=arena + case % 13 * 512)
            acl.sync()
            acl.aclrtMemcpy(x.address, 4 * numel, data, 4 * numel, 1)
            acl.run("InplaceTanh", x)
            acl.aclDestroyTensor(x)
            if case in (1000, 9999):
                sizes.append(resident_pages())
        return sizes

    early, late = run(card, program, ACLNN_CACHE_LIMIT="500")
    assert (late - early) * os.sysconf("SC_PAGESIZE") < 8 * MIB
    assert card.violations() == []


# The operators' rules


def test_parameter_checks(card):
    def program(acl):
        t, s = acl.tensor, acl.scalar
        f32, i32, one = t([4]), t([4], "i32"), s(1)
        refused = {
            "min above max": ("Hardtanh", f32, s(2), one, f32),
            "bool bound": ("Hardtanh", f32, s(False), one, f32),
            "clip to another type": ("Hardtanh", f32, one, one, i32),
            "f64 tanh": ("Tanh", t([4], "f64"), f32),
            "integer in place": ("InplaceSinh", i32),
            "shape": ("Tanh", f32, t([2, 2])),
            "rank 9": ("InplaceTanh", t([1] * 9)),
            "private format": ("InplaceTanh", t([4], form=29)),
            "two formats": ("Tanh", t([1, 1, 1, 4], form=0), t([1, 1, 1, 4])),
            "float alpha": ("AddRelu", i32, i32, s(1.0), i32),
            "float to integer": ("InplaceAddRelu", i32, f32, one),
            "no broadcast": ("AddRelu", f32, t([3]), one, f32),
            "self grows": ("InplaceAddRelu", f32, t([2, 4]), one),
        }
        accepted = {
            "equal bounds": ("Hardtanh", f32, s(1.0), one, f32),
            "compared as integers": ("Hardtanh", f32, s(0), s(-0.5), f32),
            "bool input": ("Tanh", t([4], "bool"), f32),
            "rank 8": ("InplaceTanh", t([1] * 8)),
            "empty": ("InplaceAddRelu", t([0, 4]), f32, one),
            "both grow": ("AddRelu", t([2, 1]), i32, one, t([2, 4])),
        }
        return (
            [name for name, call in refused.items() if acl.run(*call) != 161002 or not acl.error()],
            [name for name, call in accepted.items() if acl.run(*call) != 0],
            acl.error(),
            acl.run("Tanh", None, f32),
        )

    assert run(card, program) == [[], [], None, 161001]
    assert misuses(card) == []


@pytest.mark.parametrize(
    ("op", "dtypes", "alpha", "kernels"),
    [
        ("Hardtanh", "i64", 1, "ClipByValueV2"),
        ("Hardtanh", "i8", 1, "ClipByValueV2(CPU)"),
        ("Tanh", "i32", 1, "Cast Tanh"),
        ("Tanh", ["f16", "f32"], 1, "Tanh Cast"),
        ("Sinh", "c64", 1, "Sinh(CPU)"),
        ("AddRelu", "f32", 2, "Axpy Relu"),
        ("AddRelu", "bf16", 1, "Cast Cast Add Relu Cast"),
        ("AddRelu", ["f32", "f16"], 1, "Add Relu"),
        ("AddRelu", ["f32", "f16"], 0.5, "Cast Axpy Relu"),
        ("AddRelu", "i64", 3, "Mul Add Relu"),
        ("AddRelu", "u8", 1, "Add"),
        ("AddRelu", "i16", 2, "Mul(CPU) Add(CPU) Cast Relu Cast"),
        ("AddRelu", ["i8", "u8"], 1, "Cast Cast Add(CPU) Cast Relu Cast"),
    ],
)
def test_kernel_chains(card, op, dtypes, alpha, kernels):
    launch = card.true_launch(op, dtypes, 1024, alpha=alpha)
    assert launch.kernels == kernels.split()
    assert (launch.workspace_bytes > 0) == (" " in kernels or "CPU" in kernels)


def test_families_differ(make_card):
    with pytest.raises(ValueError, match="161002"):
        make_card("Ascend910B").true_launch("Tanh", "bf16", 8)
    with pytest.raises(ValueError, match="561103"):
        make_card("Ascend310P3").true_launch("Tanh", "f32", 8)
    assert make_card("Ascend310P3", undocumented="accept").true_launch("Tanh", "f32", 8).kernels == ["Tanh"]
    assert make_card("Ascend910A").true_launch("Tanh", "i64", 8).kernels == ["Cast(CPU)", "Tanh"]
    assert make_card("Ascend950PR_9589").true_launch("Tanh", "f32", 8).workspace_bytes == 16 * MIB


# Time


def test_true_time_is_a_fixed_cost_plus_traffic(make_card):
    card = make_card(fixed_us=3, hbm_gbps=1000, l2_gbps=4000, l2_bytes=64 * MIB, slowdown={"Sinh": 1.5})
    million = 10**6
    assert card.true_device_us("Tanh", "f32", million, "cold") == pytest.approx(3 + 8)
    assert card.true_device_us("Tanh", "f32", million, "cold", inplace=True) == pytest.approx(3 + 8)
    assert card.true_device_us("Tanh", "f32", million, "warm") == pytest.approx(3 + 2)
    assert card.true_device_us("Sinh", "f32", million, "cold") == pytest.approx(1.5 * (3 + 8))
    # Relu finds the sum in L2.
    assert card.true_device_us("AddRelu", "f32", million, "cold") == pytest.approx(6 + 12 + 1 + 4)
    # Under LRU, a cycle over more than the cache never hits.
    assert card.true_device_us("Tanh", "f32", 10 * million, "warm") == pytest.approx(3 + 80)


def timed_launches(acl, count):
    """The event time of each of `count` AddRelu launches behind a filler, less an empty pair."""
    arguments = acl.tensor([1 << 20], "f16"), acl.tensor([1 << 20], "f16"), acl.scalar(1)
    queries = [acl.query("InplaceAddRelu", *arguments) for _ in range(count)]
    workspace = acl.malloc(queries[0].workspace_bytes)
    acl.occupy(200)
    events = [acl.event(), acl.event()]
    for query in queries:
        acl.launch("InplaceAddRelu", query, workspace)
        events.append(acl.event())
    assert not acl.finished(events[0])
    acl.sync()
    assert acl.finished(events[-1])
    empty, *times = map(acl.elapsed_us, events, events[1:])
    return [time - empty for time in times]


def test_events_read_the_true_time_behind_a_filler(make_card):
    card = make_card(memory_bytes=1 << 40)
    expected = [card.true_device_us("AddRelu", "f16", MIB, cache, inplace=True) for cache in ("cold", "warm")]
    assert run(card, timed_launches, 2) == pytest.approx(expected, abs=0.05)
    assert misuses(card) == []


@pytest.mark.parametrize(
    ("soc", "first_answer"), [("Ascend910B3", False), ("Ascend950PR_9589", False), ("Ascend910A", True)]
)
def test_a_passed_timing_event_is_not_ready_until_its_timestamp_is_fetched(make_card, soc, first_answer):
    def program(acl):
        import time

        untimed, timed = acl.event(flags=1), acl.event()
        time.sleep(0.01)
        return [acl.finished(untimed), acl.finished(timed), acl.finished(timed)]

    assert run(make_card(soc), program) == [True, first_answer, True]


def test_a_stall_delays_its_share_of_launches_and_their_kernels(make_card):
    def program(acl):
        tensor, events = acl.tensor([8]), [acl.event()]
        for _ in range(100):
            acl.run("InplaceTanh", tensor)
            events.append(acl.event())
        acl.sync()
        return sum(us > 20_000 for us in map(acl.elapsed_us, events, events[1:]))

    assert 10 <= run(make_card(stall_ms=20, stall_share=0.2), program) <= 35


def test_jitter_keeps_the_mean_and_follows_the_seed(make_card):
    cards = [make_card(memory_bytes=1 << 40, jitter=0.2, seed=seed) for seed in (1, 1, 2)]
    first, again, other = (run(card, timed_launches, 200)[1:] for card in cards)
    true = cards[0].true_device_us("AddRelu", "f16", MIB, "warm", inplace=True)
    assert statistics.mean(first) == pytest.approx(true, rel=0.03)
    assert 0.05 < statistics.stdev(first) / true < 0.15
    assert first == pytest.approx(again, abs=0.1)
    assert first != pytest.approx(other, abs=0.1)


def test_an_idle_stream_shows_host_time_and_synchronize_really_waits(make_card):
    def program(acl):
        import time

        query = acl.query("InplaceTanh", acl.tensor([8]))
        start = acl.event()
        acl.launch("InplaceTanh", query)
        end = acl.event()
        for _ in range(50):  # until this process keeps the CPU from the fill to the end of the short wait
            began = time.perf_counter()
            acl.occupy(30)
            status = acl.aclrtSynchronizeStreamWithTimeout(acl.stream, 1)
            gave_up = time.perf_counter() - began
            acl.sync()
            if gave_up < 0.025:
                break
        return acl.elapsed_us(start, end), gave_up, time.perf_counter() - began, status

    elapsed_us, gave_up, waited, status = run(make_card(launch_us=500), program)
    assert elapsed_us > 500
    assert 0.001 <= gave_up < 0.025 < 0.03 < waited
    assert status == 507046


def test_a_key_misses_until_its_first_launch(make_card):
    def program(acl):
        import time

        def timed_query():
            began = time.perf_counter()
            query = acl.query("InplaceTanh", acl.tensor([8], at=address))
            return query, (time.perf_counter() - began) * 1e6

        address = acl.malloc(32)
        (query, first), *misses = (timed_query() for _ in range(6))
        acl.launch("InplaceTanh", query)
        hits = [timed_query() for _ in range(5)]
        for _ in range(3):
            acl.run("InplaceSinh", acl.tensor([8], "f64"))  # on the AI CPU, so never cached
        return first, min(us for _, us in misses), min(us for _, us in hits)

    card = make_card(first_query_us=20000, query_miss_us=2000, query_us=500)
    first, miss, hit = run(card, program)
    assert 500 <= hit < 2000 <= miss < 20000 <= first
    run(card, program, DISABLE_L2_CACHE="1")
    assert [(report.cache_hits, report.cache_misses) for report in card.reports()] == [(5, 9), (0, 14)]


def test_the_clock_ramps_up_and_falls_back(make_card):
    def program(acl):
        import time

        def clock_mhz():
            mhz = ctypes.c_uint()
            ctypes.CDLL("libdcmi.so").dcmi_get_device_frequency(0, 0, 7, ctypes.byref(mhz))
            return mhz.value

        def fill_us():
            start, _, end = acl.event(), acl.occupy(10), acl.event()
            acl.sync()
            return acl.elapsed_us(start, end)

        readings = [clock_mhz(), fill_us(), fill_us(), clock_mhz(), min(fill_us(), fill_us())]
        time.sleep(0.35)
        return [*readings, clock_mhz()]

    card = make_card(idle_mhz=600, busy_mhz=1800, ramp_ms=35, cooldown_ms=300, dcmi=True)
    idle, slow, _, busy, fast, idle_again = run(card, program)
    assert (idle, busy, idle_again) == (600, 1800, 600)
    assert 10000 <= fast < 30000 <= slow


# Strictness


def executor_reused(acl):
    query = acl.query("InplaceTanh", acl.tensor([4]))
    acl.launch("InplaceTanh", query)
    return acl.launch("InplaceTanh", query)


def executor_destroyed_after_launch(acl):
    query = acl.query("InplaceTanh", acl.tensor([4]))
    acl.launch("InplaceTanh", query)
    return acl.aclDestroyAclOpExecutor(query.executor)


def executor_of_another_operator(acl):
    return acl.launch("InplaceSinh", acl.query("InplaceTanh", acl.tensor([4])))


def descriptor_destroyed_twice(acl):
    x = acl.tensor([4])
    acl.aclDestroyTensor(x)
    return acl.aclDestroyTensor(x)


def descriptor_destroyed_before_launch(acl):
    x = acl.tensor([4])
    query = acl.query("InplaceTanh", x)
    acl.aclDestroyTensor(x)
    return acl.launch("InplaceTanh", query)


def descriptor_of_another_kind(acl):
    return acl.aclDestroyTensor(acl.scalar(1))


def descriptor_truncated(acl):
    return acl.run("InplaceTanh", acl.tensor([4]).handle.value & 0xFFFFFFFF)


def workspace_null(acl):
    return acl.launch("Tanh", acl.query("Tanh", acl.tensor([4], "i32"), acl.tensor([4])), workspace=0)


def workspace_small(acl):
    query = acl.query("Tanh", acl.tensor([4], "i32"), acl.tensor([4]))
    return acl.launch("Tanh", query._replace(workspace_bytes=query.workspace_bytes - 1))


def workspace_over_a_tensor(acl):
    out = acl.tensor([1024])
    return acl.launch("Tanh", acl.query("Tanh", acl.tensor([1024], "i32"), out), out.address)


def view_past_storage(acl):
    return acl.tensor([4], offset=1).handle.value


def storage_past_allocation(acl):
    return acl.tensor([9], at=acl.malloc(32)).handle.value


def storage_misaligned(acl):
    acl.tensor([4], at=acl.malloc(64) + 16)


def freed_before_launch(acl):
    x = acl.tensor([4])
    query = acl.query("InplaceTanh", x)
    acl.aclrtFree(x.address)
    return acl.launch("InplaceTanh", query)


def freed_while_pending(acl):
    return acl.aclrtFree(acl.occupy(5000))


def read_while_pending(acl):
    return acl.aclrtMemcpy(ctypes.create_string_buffer(4), 4, acl.occupy(5000), 4, 2)


def copy_in_the_wrong_direction(acl):
    return acl.aclrtMemcpy(acl.malloc(4), 4, b"1234", 4, 2)


def event_unfinished(acl):
    start, _, end = acl.event(), acl.occupy(5000), acl.event()
    return acl.elapsed_us(start, end)


def event_unrecorded(acl):
    return acl.elapsed_us(acl.event(), acl.event(record=False))


def event_without_timing(acl):
    return acl.elapsed_us(acl.event(), acl.event(flags=1))


def stream_destroyed(acl):
    acl.aclrtDestroyStream(acl.stream)
    return acl.run("InplaceTanh", acl.tensor([4]))


def repeatable_too_late(acl):
    first, _ = (acl.query("InplaceTanh", acl.tensor([4])) for _ in range(2))
    return acl.aclSetAclOpExecutorRepeatable(first.executor)


def address_of_an_ordinary_executor(acl):
    x = acl.tensor([4])
    return acl.aclSetTensorAddr(acl.query("InplaceTanh", x).executor, 0, x, acl.malloc(16))


def unmodelled_call(acl):
    return acl.aclopCompileAndExecute()


@pytest.mark.parametrize(
    ("program", "kind", "result"),
    [
        (executor_reused, "bad_executor", 561000),
        (executor_destroyed_after_launch, "bad_executor", 561000),
        (executor_of_another_operator, "bad_executor", 561000),
        (descriptor_destroyed_twice, "bad_descriptor", 161002),
        (descriptor_destroyed_before_launch, "bad_descriptor", 561000),
        (descriptor_of_another_kind, "bad_descriptor", 161002),
        (descriptor_truncated, "bad_descriptor", 161002),
        (workspace_null, "workspace", 161001),
        (workspace_small, "workspace", 161002),
        (workspace_over_a_tensor, "workspace", 161002),
        (view_past_storage, "bad_view", None),
        (storage_past_allocation, "bad_address", None),
        (storage_misaligned, "misaligned", None),
        (freed_before_launch, "bad_address", 161002),
        (freed_while_pending, "freed_in_use", 0),
        (read_while_pending, "race", 0),
        (copy_in_the_wrong_direction, "bad_copy", 107000),
        (event_unfinished, "event_time", None),
        (event_unrecorded, "event_time", None),
        (event_without_timing, "event_time", None),
        (stream_destroyed, "bad_stream", 107003),
        (repeatable_too_late, "repeatable", 561000),
        (address_of_an_ordinary_executor, "repeatable", 561000),
        (unmodelled_call, "unmodelled", 207000),
    ],
)
def test_misuse_is_a_violation(make_card, program, kind, result):
    card = make_card(memory_bytes=1 << 44)
    assert run(card, program) == result
    assert misuses(card) == [kind]


def test_leaks_count_only_for_a_process_that_exited(card):
    def program(acl, abruptly):
        import os

        acl.query("Tanh", acl.tensor([4]), acl.tensor([4]))
        acl.aclDestroyAclOpExecutor(acl.query("InplaceZero", acl.tensor([4])).executor)
        if abruptly:
            os._exit(0)

    start(card, program, True)
    assert card.reports()[0].live == {"executors": 1, "descriptors": 3}
    assert (card.leaks(), card.violations()) == ({}, [])
    run(card, program, False)
    assert card.leaks() == {"executors": 1, "descriptors": 3}
    assert [violation.kind for violation in card.violations()] == ["leak", "leak"]


def test_310p_limits_events_and_pending_tasks(make_card):
    def program(acl):
        events = [acl.event(record=False) for _ in range(1024)]
        acl.occupy(300)
        for _ in range(1024):
            acl.aclrtRecordEvent(events[0], acl.stream)
        return events[-1].value

    card = make_card("Ascend310P3", memory_bytes=1 << 40)
    assert run(card, program) is None
    assert misuses(card) == ["too_many_events", "stream_full"]
    assert (card.reports()[0].peak_events, card.reports()[0].peak_pending_tasks) == (1023, 1024)


def test_a_repeatable_executor_repeats_moves_and_is_refused_after_warm_up(card):
    def program(acl):
        x, elsewhere = acl.tensor([1], values=[0]), acl.tensor([1], values=[10])
        arguments = x, acl.tensor([1], values=[1]), acl.scalar(1)
        query = acl.query("InplaceAddRelu", *arguments)
        statuses = [acl.aclSetAclOpExecutorRepeatable(query.executor)]
        statuses += [acl.launch("InplaceAddRelu", query) for _ in range(3)]
        statuses += [acl.aclSetInputTensorAddr(query.executor, 0, x, elsewhere.address)]
        statuses += [acl.launch("InplaceAddRelu", query), acl.aclDestroyAclOpExecutor(query.executor)]
        results = acl.read(x) + acl.read(elsewhere)
        acl.run("InplaceAddRelu", *arguments)
        late = acl.aclSetAclOpExecutorRepeatable(acl.query("InplaceAddRelu", *arguments).executor)
        return any(statuses), results, late

    assert run(card, program) == [False, [3, 11], 561000]
    assert misuses(card) == []


def test_a_host_dereference_crashes_and_earlier_violations_survive(card):
    def program(acl):
        acl.aclrtFree(1)
        ctypes.string_at(acl.malloc(4), 4)

    assert start(card, program).returncode == -signal.SIGSEGV
    assert misuses(card) == ["bad_address"]
    assert card.reports()[0].calls["aclrtMalloc"] == 1


# Graph capture


def test_a_replay_runs_the_captured_tasks_on_current_data(card):
    def program(acl):
        x, y, z = (
            acl.tensor([2], values=[1, 2]),
            acl.tensor([2], values=[5, 5]),
            acl.tensor([2], values=[7, 7]),
        )
        out = acl.tensor([2], at=y.address)
        acl.begin_capture()
        acl.run("Tanh", x, out)
        acl.aclrtMemcpyAsync(z.address, 8, y.address, 8, 3, acl.stream)
        acl.aclrtMemsetAsync(y.address, 4, 0, 4, acl.stream)
        model = acl.end_capture()
        acl.aclDestroyTensor(out)
        seen = [acl.read(y) + acl.read(z)]
        acl.run("InplaceSinh", x)
        acl.replay(model)
        seen.append(acl.read(y) + acl.read(z))
        acl.aclrtFree(x.address)
        acl.malloc(8)  # most likely at the same address
        return seen, acl.replay(model)

    (captured, replayed), after_free = run(card, program)
    one, two = (math.tanh(math.sinh(x)) for x in (1, 2))
    assert captured == [5, 5, 7, 7]
    assert replayed == pytest.approx([0, two, one, two])
    assert (after_free, misuses(card)) == (107000, ["bad_address"])
    assert (card.reports()[0].kernels, card.leaks()["models"]) == (2, 1)


def test_a_replay_is_one_launch_and_takes_its_kernels_time(make_card):
    def program(acl, numel, count):
        import time

        x, y = acl.tensor([numel]), acl.tensor([numel])
        acl.begin_capture()
        for _ in range(count):
            acl.run("Tanh", x, y)
        model = acl.end_capture()
        acl.occupy(20)
        first = acl.event()
        acl.replay(model)
        second = acl.event()
        acl.replay(model)
        third = acl.event()
        acl.sync()
        began = time.perf_counter()
        acl.replay(model)
        host_us = (time.perf_counter() - began) * 1e6
        acl.aclmdlRIDestroy(model)
        acl.aclrtFree(x.address)  # safe, because the destroy waited
        return acl.elapsed_us(first, second), acl.elapsed_us(second, third), host_us

    numel, count = 16 * MIB, 1000
    card = make_card(max_pending=100, launch_us=100, replay_launch_us=3000)
    first_us, second_us, host_us = run(card, program, numel, count)
    cold, warm = (card.true_device_us("Tanh", "f32", numel, cache) for cache in ("cold", "warm"))
    fixed = card.settings.replay_us + card.settings.event_us
    assert first_us == pytest.approx(fixed + cold + (count - 1) * warm, abs=0.1)
    assert second_us == pytest.approx(fixed + count * warm, abs=0.1)
    assert 3000 <= host_us < count * card.settings.launch_us
    assert (misuses(card), "models" in card.leaks()) == ([], False)


def test_a_capture_refuses_what_cann_refuses_and_carries_on(make_card):
    def program(acl):
        from concurrent.futures import ThreadPoolExecutor

        x, host, model = acl.tensor([1], values=[1]), ctypes.create_string_buffer(4), ctypes.c_void_p()
        earlier = acl.event(9)

        def copy():
            acl.aclrtSetDevice(0)
            return acl.aclrtMemcpy(host, 4, x.address, 4, 2)

        seen = {"default stream": acl.aclmdlRICaptureBegin(None, 0)}
        seen["end too soon"] = acl.aclmdlRICaptureEnd(acl.stream, ctypes.byref(model))
        acl.begin_capture()
        acl.aclmdlRICaptureGetInfo(acl.stream, None, ctypes.byref(model))
        event = acl.event(9)
        seen |= {
            "begin again": acl.begin_capture(),
            "stream": [
                acl.sync(),
                acl.aclrtStreamQuery(acl.stream, host),
                acl.aclrtDestroyStream(acl.stream),
            ],
            "device": acl.aclrtSynchronizeDevice(),
            "event": [acl.aclrtSynchronizeEvent(event), acl.aclrtQueryEventStatus(event, host)],
            "earlier event": [
                acl.aclrtSynchronizeEvent(earlier),
                acl.aclrtStreamWaitEvent(acl.stream, earlier),
            ],
            "model": [acl.replay(model), acl.aclmdlRIExecuteAsync(model, None), acl.aclmdlRIDestroy(model)],
            "memset": acl.aclrtMemset(x.address, 4, 0, 4),
            "pageable": acl.aclrtMemcpyAsync(host, 4, x.address, 4, 2, acl.stream),
            "malloc": acl.malloc(4) > 0,
        }
        acl.run("InplaceTanh", x)
        acl.replay(acl.end_capture())
        seen["result"] = round(acl.read(x)[0], 3)
        for mode in ("global", "thread local", "relaxed"):
            acl.begin_capture(("global", "thread local", "relaxed").index(mode))
            seen[mode] = [copy(), ThreadPoolExecutor().submit(copy).result()]
            acl.end_capture()
        acl.begin_capture()
        acl.aclmdlRICaptureThreadExchangeMode(ctypes.byref(ctypes.c_int(2)))
        return seen | {"exchanged": copy()}

    card = make_card()
    assert run(card, program) == {
        "default stream": 100000,
        "end too soon": 107029,
        "begin again": 107027,
        "stream": [107027] * 3,
        "device": 107027,
        "event": [107028] * 2,
        "earlier event": [0, 107024],
        "model": [107027, 107026, 107026],
        "memset": 107030,
        "pageable": 107000,
        "malloc": True,
        "result": 0.762,
        "global": [107030, 107030],
        "thread local": [107030, 0],
        "relaxed": [0, 0],
        "exchanged": 0,
    }
    assert misuses(card) == []


@pytest.mark.parametrize(("soc", "status"), list(zip(SOCS, [0, 0, 207000, 0, 207000, 0], strict=True)))
def test_only_some_families_capture(make_card, soc, status):
    def program(acl):
        return acl.begin_capture()

    assert run(make_card(soc), program) == status


# Faults


def tanh_statuses(acl, cases):
    return [acl.run("InplaceTanh", acl.tensor([numel], dtype)) for numel, dtype in cases]


@pytest.mark.parametrize("symbol", ["aclnnInplaceTanhGetWorkspaceSize", "aclnnInplaceTanh"])
@pytest.mark.parametrize(
    ("selection", "first", "second"),
    [
        ({"nth": 2}, [0, 7, 0, 0], [0, 7, 0, 0]),
        ({"every": 2}, [0, 7, 0, 7], [0, 7, 0, 7]),
        ({"numel": 8, "dtype": "float16"}, [0, 0, 0, 7], [0, 0, 0, 7]),
        ({"numel": 8, "once": True}, [0, 0, 7, 0], [0, 0, 0, 0]),
    ],
)
def test_a_fault_selects_its_calls(make_card, symbol, selection, first, second):
    card = make_card(faults=[Fault(symbol, "status", code=7, **selection)])
    cases = list(itertools.product([4, 8], ["f32", "f16"]))
    assert [run(card, tanh_statuses, cases) for _ in range(2)] == [first, second]
    assert "executors" not in card.leaks()


def test_a_status_fault_sets_the_error_text_until_it_is_read(make_card):
    def program(acl):
        return acl.sync(), acl.error(), acl.error()

    card = make_card(faults=[Fault("aclrtSynchronizeStream", "status", text="two\nlines")])
    assert run(card, program) == [561103, "two\nlines", None]


def test_wrong_and_nowrite_spoil_the_output(make_card):
    card = make_card(faults=[Fault("aclnnTanh", "wrong"), Fault("aclnnInplaceTanh", "nowrite")])
    wrong, untouched = run(card, both_forms, "Tanh", [4], [[1, 1, 1, 1]], [])
    assert [value == pytest.approx(math.tanh(1)) for value in wrong] == [True, True, False, True]
    assert untouched == [1, 1, 1, 1]


def test_crash_and_hang(make_card):
    card = make_card(faults=[Fault("aclnnInplaceTanh", "crash", text="last words")])
    done = start(card, tanh_statuses, [(4, "f32")])
    assert (done.returncode, done.stderr) == (-signal.SIGSEGV, "last words\n")
    with pytest.raises(subprocess.TimeoutExpired):
        start(make_card(faults=[Fault("aclnnInplaceTanh", "hang")]), tanh_statuses, [(4, "f32")], timeout=1)


def test_memory_runs_out_by_size_or_by_fault(make_card):
    def program(acl):
        return [acl.aclrtMalloc(ctypes.byref(ctypes.c_void_p()), size, 0) for size in (10, 600, 600, 600)]

    card = make_card(memory_bytes=1000, faults=[Fault("aclrtMalloc", "oom", min_bytes=100, nth=1)])
    assert run(card, program) == [0, 207001, 0, 207001]
    assert card.reports()[0].peak_device_bytes == 610


@pytest.mark.parametrize(("kind", "reopened"), [("device_fault", 0), ("device_gone", 507033)])
def test_a_device_fault_shows_at_the_next_synchronize_and_stays(make_card, kind, reopened):
    def program(acl):
        x = acl.tensor([4])
        return acl.run("InplaceTanh", x), acl.sync(), acl.run("InplaceSinh", x), acl.sync()

    def reopen(acl):
        return acl.opened

    card = make_card(faults=[Fault("aclnnInplaceTanh", kind)])
    assert run(card, program) == [0, 507035, 507035, 507035]
    assert run(card, reopen) == reopened


def test_mistakes_in_settings_are_refused(make_card):
    with pytest.raises(ValueError, match="aclnnTan"):
        make_card(faults=[Fault("aclnnTan", "crash")])
    with pytest.raises(ValueError, match="second phase"):
        Fault("aclnnTanhGetWorkspaceSize", "wrong")
    with pytest.raises(ValueError, match="slowdown"):
        make_card(slowdown={"tanh": 2})


# The install


@pytest.mark.parametrize(("visible", "count", "device"), [("2,3", 2, 2), ("1, 2", 1, 1), ("9", 0, None)])
def test_visible_devices_are_renumbered(make_card, visible, count, device):
    def program(acl):
        count = ctypes.c_uint()
        acl.aclrtGetDeviceCount(ctypes.byref(count))
        return count.value

    card = make_card(devices=4)
    assert run(card, program, ASCEND_RT_VISIBLE_DEVICES=visible) == count
    assert card.reports()[0].device == device


def test_split_layout_missing_symbols_and_old_versions(make_card):
    def program(symbols):
        libraries = [ctypes.CDLL(name) for name in ("libopapi_math.so", "libopapi_nn.so")]
        return [[symbol for symbol in symbols if hasattr(library, symbol)] for library in libraries]

    card = make_card(layout="split", missing=["aclnnSinh"], cann_version="8.1.RC1")
    symbols = ["aclnnTanh", "aclnnSinh", "aclnnAddRelu", "aclsysGetVersionStr"]
    assert run(card, program, symbols) == [["aclnnTanh"], ["aclnnAddRelu"]]
    assert not (card.folder / "lib64" / "libopapi.so").exists()
    assert (card.folder / "opp" / "version.info").read_text() == "Version=7.7.0.1.238\nversion_dir=8.1.RC1\n"


def test_both_phases_must_come_from_one_library(make_card):
    def program(acl):
        import os

        custom = Client(os.environ["ASCEND_CUSTOM_OPP_PATH"] + "/op_api/lib/libcust_opapi.so")
        x = acl.tensor([4])
        return custom.run("InplaceTanh", x), acl.launch("InplaceTanh", custom.query("InplaceTanh", x))

    card = make_card(custom="env")
    assert run(card, program) == [0, 561000]
    assert card.reports()[0].calls["custom:aclnnInplaceTanh"] == 1


def test_dcmi_reports_temperature_and_processes(make_card):
    def program(acl):
        dcmi, celsius, count = ctypes.CDLL("libdcmi.so"), ctypes.c_int(), ctypes.c_int()
        dcmi.dcmi_get_device_temperature(0, 0, ctypes.byref(celsius))
        dcmi.dcmi_get_device_resource_info(0, 0, ctypes.create_string_buffer(1024), ctypes.byref(count))
        return celsius.value, count.value

    assert run(make_card(dcmi=True, temperature_c=91, other_processes=2), program) == [91, 3]


# torch_npu


@pytest.mark.parametrize("soc", SOCS[1:])
def test_torch_npu_runs_on_every_family(make_card, soc):
    def program():
        import torch
        import torch_npu  # noqa: F401

        torch.npu.set_compile_mode(jit_compile=False)
        torch.npu.config.allow_internal_format = False
        x = torch.arange(4.0).npu()
        assert torch.empty_like(x).copy_(x).view(torch.uint8).cpu().view(torch.float32).tolist() == [
            0,
            1,
            2,
            3,
        ]
        assert x.as_strided((2,), (2,), 1).tanh().cpu().allclose(torch.tensor([1.0, 3.0]).tanh())

        filler = torch.empty(1 << 30, device="npu")
        start, end = (torch.npu.Event(enable_timing=True) for _ in range(2))
        start.record()
        filler.fill_(2)[:10].zero_()
        filler.sum()
        end.record()
        end.synchronize()
        assert start.query()
        assert start.elapsed_time(end) > 7
        assert filler[:100].sum().item() == 180
        del filler
        torch.npu.empty_cache()
        free, total = torch.npu.mem_get_info()
        assert total - free < 1 << 30
        device = torch.npu.get_device_properties(0)
        return device.name, device.L2_cache_size, device.total_memory, device.cube_core_num

    card = make_card(soc, undocumented="accept", layout="split")
    settings = card.settings
    assert run(card, program) == [soc, settings.l2_bytes, settings.memory_bytes, settings.ai_cores]
    assert card.violations() == []


def test_arithmetic_matches_torch_on_the_cpu(make_card):
    def program():
        import torch
        import torch_npu  # noqa: F401

        def check(function, *inputs, exact=None):
            tolerance = {"rtol": 0, "atol": 0} if exact else {}
            actual = function(*(x.npu() for x in inputs)).cpu()
            torch.testing.assert_close(actual, (exact or function)(*inputs), equal_nan=True, **tolerance)

        torch.manual_seed(0)
        floats = [torch.float16, torch.bfloat16, torch.float32]
        ints = [torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64]
        edges = torch.tensor([0, -0.0, 1e-7, 6e-5, 65519, 65520, torch.inf, -torch.inf, torch.nan])
        real, whole = torch.cat([edges, torch.randn(3000) * 3]), torch.randint(-200, 200, (3009,))
        samples = {t: real.to(t) for t in [*floats, torch.float64]} | {t: whole.to(t) for t in ints}
        for dtype, x in samples.items():
            check(torch.sinh, x if dtype.is_floating_point else x % 50)
            check(torch.sigmoid, x)
            check(lambda x: torch.nn.functional.hardtanh(x, 1, 3), x)
            if dtype != torch.float64:
                check(torch.tanh, x)
        for dtype in (torch.complex64, torch.complex128):
            check(torch.sinh, torch.randn(100, dtype=dtype))

        def add_relu(a, b):
            wide = torch.float32 if a.is_floating_point() else torch.promote_types(a.dtype, b.dtype)
            return (a.to(wide) + 2 * b.to(wide)).clamp(min=0).to(a.dtype)

        pairs = [(a, b) for a in floats for b in floats] + [(a, b) for a in ints for b in ints]
        for a, b in pairs:
            check(lambda a, b: torch._add_relu(a, b, alpha=2), samples[a], samples[b].flip(0), exact=add_relu)
        for dtype in floats[:2]:
            spread = torch.cat([edges, torch.randn(20000) * torch.logspace(-10, 6, 20000)])
            check(lambda x, to=dtype: x.to(to).float(), spread, exact=lambda x, to=dtype: x.to(to).float())

    card = make_card(SOCS[0], custom="config")
    run(card, program)
    assert card.violations() == []
    assert card.reports()[0].calls["custom:aclnnTanh"] > 0


def test_torch_npu_captures_and_replays(make_card):
    def program():
        import pytest
        import torch
        import torch_npu  # noqa: F401

        values = torch.linspace(-2, 2, 64)
        buffer = torch.zeros(256, dtype=torch.int32).npu()
        x, y, z = (buffer.view(torch.float32).as_strided((64,), (1,), 64 * n) for n in range(3))
        for name in ("tanh", "sigmoid", "sinh", "hardtanh"):
            function = getattr(torch.ops.aten, name)
            x.copy_(values)
            torch.testing.assert_close(function(x).cpu(), function(values))
            torch.testing.assert_close(getattr(torch.ops.aten, f"{name}_")(x).cpu(), function(values))
        assert buffer.view(torch.uint8).fill_(1)[5].item() == 1
        assert torch.npu.memory_stats()["allocated_bytes.all.current"] >= 1024

        acl, graph, outer = Client(), torch.npu.NPUGraph(), torch.npu.current_stream()
        with torch.npu.graph(graph):
            y.copy_(x.tanh().sigmoid())
            z.fill_(3)
            acl.stream = ctypes.c_void_p(torch.npu.current_stream().npu_stream)
            direct = acl.tensor([64], at=y.data_ptr())
            assert acl.run("InplaceSinh", direct) == acl.aclDestroyTensor(direct) == 0
        assert buffer.cpu().eq(0x01010101).all()
        for scale in (1, 2):
            x.copy_(values * scale)
            graph.replay()
            torch.testing.assert_close(y.cpu(), (values * scale).tanh().sigmoid().sinh())
        assert z.cpu().eq(3).all()
        graph.reset()

        with pytest.raises(RuntimeError, match="107027"), torch.npu.graph(graph):
            x[0].item()
        assert torch.npu.current_stream() == outer
        graph.reset()

        with pytest.raises(RuntimeError, match="507903"), torch.npu.graph(graph):
            x.tanh()
        assert torch.npu.current_stream() != outer  # torch_npu does not restore it
        torch.npu.set_stream(outer)
        graph = torch.npu.NPUGraph()
        with torch.npu.graph(graph):
            z.fill_(4)
        graph.replay()
        torch.npu.synchronize()
        graph.reset()
        return z[0].item()

    card = make_card(faults=[Fault("aclmdlRICaptureEnd", "status", code=507903, nth=3)])
    assert run(card, program) == 4
    assert card.violations() == []
