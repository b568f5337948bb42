"""The targets of `aclbench run`: python benchmarks/measuring.py [PART...]

The stand-in's figures test the method against a known truth. They say nothing about any card.
"""

import json
import os
import statistics
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import harness
from aclbench.units import GIB, MIB
from harness import aclbench, card, report, run


def truth(on, row):
    return on.true_device_us(row["op"], row["dtype"], row["numel"], row["cache"], row["inplace"])


def _error(on, row):
    """As a share of the truth, or of 5 us for shorter kernels, so that 2% is at least 0.1 us."""
    return abs(row["device_us"] - truth(on, row)) / max(truth(on, row), 5)


def quick():
    """the default sweep on the CPU, with its plots"""
    help_s = statistics.median(aclbench("--help").seconds for _ in range(9))
    report("aclbench --help", f"{help_s:.2f} s", "< 0.3 s", help_s < 0.3)
    done = aclbench("run", "--device", "cpu", "--format", "json", watch_memory=True)
    ok = sum(row["status"] == "ok" for row in done.rows)
    report("cases ok", f"{ok} of {len(done.rows)}", "192", ok == len(done.rows) == 192)
    report("time", f"{done.seconds:.1f} s", "< 60 s", done.seconds < 60)
    report(
        "memory, with the worker", f"{done.total_bytes / MIB:.0f} MiB", "< 4096 MiB", done.total_bytes < 2**32
    )


def _spread(runs):
    return statistics.median(
        statistics.stdev(times) / statistics.fmean(times)
        for times in ([r[case] for r in runs] for case in runs[0])
    )


def cpu():
    """60 warm CPU cases, five times each, in turn with torch's blocked_autorange"""
    sweep = ["--device", "cpu", "--inplace", "no", "--cache", "warm", "--numel", "2^10,2^12,2^14,2^17,2^20"]
    ours, theirs = [], []
    for _ in range(5):
        ours.append(run(*sweep))
        theirs.append(harness.timed([sys.executable, Path(__file__).resolve().with_name("plain_timer.py")]))
    our_us = [{row["case_id"]: row["device_us"] for row in done.rows} for done in ours]
    their_us = [json.loads(done.out) for done in theirs]
    assert our_us[0].keys() == their_us[0].keys()
    a, b = (statistics.median(done.seconds for done in side) for side in (ours, theirs))
    report("whole command, ours against theirs", f"{a:.1f} s, {b:.1f} s", "at most half", a <= b / 2)
    a, b = _spread(our_us), _spread(their_us)
    report("run-to-run spread, ours against theirs", f"{a:.2%}, {b:.2%}", "at most half", a <= b / 2)
    ratios = sorted(
        statistics.median(r[case] for r in our_us) / statistics.median(r[case] for r in their_us)
        for case in our_us[0]
        if f"/{2**20}/" in case
    )
    middle = statistics.median(ratios)
    figure = f"{middle:.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})"
    report("ours over theirs at 2^20 elements", figure, "0.9 to 1.1", 0.9 <= middle <= 1.1)


def accuracy():
    """the stand-in's known times: one kernel and five, both forms, cold and warm"""
    sweep = [
        "Hardtanh",
        "AddRelu",
        "--dtype",
        "float16",
        "--numel",
        "2^8,2^14,2^18,2^21,2^23",
        "--cache",
        "both",
    ]
    for soc in ("Ascend910B3", "Ascend910_9391", "Ascend910A", "Ascend310P3"):
        for launch_us in (5, 200):
            # Slow memory brings kernels of 2 ms within sizes that are quick to check.
            on = card(soc, launch_us=launch_us, event_us=1, hbm_gbps=100, l2_gbps=400, undocumented="accept")
            rows = run(*sweep, "--device", "npu", on=on).rows
            assert all(row["status"] == "ok" for row in rows)
            assert on.violations() == []
            errors = [_error(on, row) for row in rows]
            span = f"{min(r['device_us'] for r in rows):.0f} to {max(r['device_us'] for r in rows):.0f} us"
            what = f"{soc}, {launch_us} us launch"
            report(f"{what}: {span}", f"{max(errors):.2%} off", "2% or 0.1 us", max(errors) <= 0.02)
            for column in ("query_us", "query_miss_us", "launch_us"):
                true_us = getattr(on.settings, column)
                worst = max(abs(row[column] - true_us) for row in rows)
                report(
                    f"  {column} of {true_us:g}",
                    f"{worst:.2f} us off",
                    "2 us or 10%",
                    worst <= max(2, true_us / 10),
                )


@contextmanager
def _busy_processes(count):
    spinners = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


def stalls():
    """the stand-in's known times on a host that stalls: both forms, cold and warm"""
    sweep = ["Hardtanh", "AddRelu", "--dtype", "float16", "--numel", "2^8,2^14,2^18,2^21", "--cache", "both"]
    for what, settings, busy_per_core in (
        ("3 ms stalls in 5% of launches", {"stall_ms": 3, "stall_share": 0.05}, 0),
        ("20 ms stalls in 2% of launches", {"stall_ms": 20, "stall_share": 0.02}, 0),
        ("200 us launch, 4 busy processes a core", {"launch_us": 200}, 4),
    ):
        on = card(event_us=1, **settings)
        with _busy_processes(busy_per_core * os.cpu_count()):
            done = run(*sweep, "--device", "npu", on=on)
        assert on.violations() == []
        worst = max(_error(on, row) for row in done.rows)
        report(what, f"{worst:.2%} off", "2% or 0.1 us", worst <= 0.02)
        flagged = sum(bool(row["flags"]) for row in done.rows)
        report(f"  flagged rows of {len(done.rows)}, and time", f"{flagged}, {done.seconds:.0f} s")


def cost():
    """what one more small steady case adds to a run on the stand-in"""

    def seconds(cases):
        sizes = ",".join(map(str, range(1024, 1024 + cases // 2)))
        sweep = ["Tanh", "--dtype", "float16", "--device", "npu", "--numel", sizes]
        return min(run(*sweep, on=card()).seconds for _ in range(3))

    each_ms = (seconds(600) - seconds(100)) / 500 * 1000
    report("600 cases less 100, cold, both forms", f"{each_ms:.1f} ms a case", "<= 20 ms", each_ms <= 20)


def _spread_sweep(cases):
    """Cold cases evenly spread over 2^10 to 2^20 elements, ten for each size."""
    sizes = cases // 10
    numels = {round(2 ** (10 + 10 * step / (sizes - 1))) for step in range(sizes)}
    assert len(numels) == sizes
    ops = ["Tanh", "Sinh", "Hardtanh", "AddRelu", "Sigmoid"]
    return [*ops, "--dtype", "float16", "--device", "npu", "--numel", ",".join(map(str, sorted(numels)))]


def _scale(few, many):
    cards = {cases: card(launch_us=8) for cases in (few, many)}
    done = {cases: run(*_spread_sweep(cases), on=on, watch_memory=True) for cases, on in cards.items()}
    assert all(sum(row["status"] == "ok" for row in done[cases].rows) == cases for cases in done)
    each_ms = done[1000].seconds
    report("1,000 cases, start-up included", f"{each_ms:.0f} ms a case", "<= 100 ms", each_ms <= 100)
    ratio = done[many].seconds / done[few].seconds
    report(f"time of {many:,} cases over {few:,}", f"{ratio:.1f}", "<= 11", ratio <= 11)
    a, b = done[few].parent_bytes, done[many].parent_bytes
    report("the parent's peak memory", f"{a / MIB:.0f}, {b / MIB:.0f} MiB", "within 20%", b <= 1.2 * a)
    a, b = (max(r.peak_device_bytes for r in cards[cases].reports()) for cases in (few, many))
    budget = 4 * GIB  # of one block
    report("peak device memory", f"{a / MIB:.0f}, {b / MIB:.0f} MiB", f"<= {budget // MIB} MiB", b <= budget)


def scale():
    """100 and 1,000 cold cases on the stand-in"""
    _scale(100, 1000)


def marathon():
    """1,000 and 10,000 cold cases on the stand-in"""
    _scale(1000, 10_000)


def coverage():
    """the 95% interval on the stand-in, with 5% jitter in every kernel"""
    on = card(jitter=0.05, hbm_gbps=100, l2_gbps=400)
    rows = run(*_spread_sweep(500), on=on).rows
    held = statistics.fmean(row["device_lo_us"] <= truth(on, row) <= row["device_hi_us"] for row in rows)
    report(f"intervals that hold the true mean, of {len(rows)}", f"{held:.1%}", ">= 90%", held >= 0.9)
    report("rounds a case", f"{min(r['rounds'] for r in rows)} to {max(r['rounds'] for r in rows)}")


def cards():
    """device-bound cases on one stand-in card and on two"""
    sizes = ",".join(map(str, range(1, 65)))
    sweep = ["Tanh", "--dtype", "float32", "--inplace", "no", "--numel", sizes]
    on = card(devices=2, slowdown={"Tanh": 15_000})  # 30 ms a launch
    one, two = (run(*sweep, "--device", device, on=on).seconds for device in ("npu:0", "npu:all"))
    report(
        "whole command, one card over two",
        f"{one:.0f} s / {two:.0f} s = {one / two:.2f}",
        ">= 1.7",
        one / two >= 1.7,
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (quick, cpu, accuracy, stalls, cost, scale, coverage, cards)}
    harness.main({**parts, "marathon": marathon} if "marathon" in sys.argv else parts)
