"""The nightly gate's error rates on seeded histories, and its speed on a year of runs.

python benchmarks/tracking.py [rates] [speed]
"""

import numpy as np

from aclbench.gate.metric import judge
from harness import aclbench, main, report, scratch
from histories import seeded, store_history

SEEDS, PLANTED, GIB = range(100), 100, 2**30


def regressed(times, nights):
    """What `check` says of each case's device time on the last of the first `nights` nights."""
    return judge(np.log(times[:nights]), 0.05).verdict == "regressed"


def slowed(seed, after, cases):
    times = seeded(seed, 61)
    times[after:, :cases] *= 1.1
    return times


def rates():
    """100 histories of 500 cases, with 0.5% to 2% noise by case"""
    for what, shared in (("", 0), (", plus 3% night-wide noise", 0.03)):
        histories = (seeded(seed, shared=shared) for seed in SEEDS)
        rate = np.mean([regressed(times, night).any() for times in histories for night in range(6, 61)])
        report(f"nights with a false alarm{what}", f"{rate:.1%}", "<= 3.3%", rate <= 1 / 30)
    for after in (40, 10):
        histories = [slowed(seed, after, PLANTED) for seed in SEEDS]
        for what, later in (("first night", 0), ("second night", 1), ("20 nights later", 20)):
            found = np.array([regressed(times, after + 1 + later) for times in histories])
            rate, target = found[:, :PLANTED].mean(), ">= 95%" * (after == 40)
            report(
                f"+10% in a fifth after night {after}, {what}",
                f"{rate:.1%}",
                target,
                not target or rate >= 0.95,
            )
            report("  other cases blamed that night, of 400", f"{found[:, PLANTED:].sum(axis=1).mean():.2f}")
        for what, later in (("first night", 0), ("second night", 1)):
            rate = np.mean([regressed(slowed(seed, after, 1), after + 1 + later)[0] for seed in range(1000)])
            report(f"+10% in one case after night {after}, {what}", f"{rate:.1%}")
    for start in (0, 20):
        totals = []
        for seed in SEEDS:
            times = seeded(seed)
            times[start:, :10] *= 1 + 0.005 * np.arange(1, 61 - start)[:, None]
            found = np.array([regressed(times, start + night)[:10] for night in range(6, 31)])
            totals += [0.005 * (6 + own.argmax()) if own[-1] else np.inf for own in found.T]
        figure = f"{np.median(totals):.1%}, worst {max(totals):.1%}"
        report(
            f"0.5% a night from night {start + 1}: total when reported", figure, "<= 15%", max(totals) <= 0.15
        )


def speed():
    """365 nights of 5,000 cases with four metrics; every figure changes once, and is accepted nowhere"""
    results, random = scratch(), np.random.default_rng(0)
    stepped = np.arange(365)[:, None] >= random.integers(10, 360, 5000)
    device, query, launch = (seeded(seed, 365, 5000) * np.where(stepped, 0.85, 1) for seed in range(3))
    workspace = np.where(stepped, 2048, 4096)
    store_history(results, device, first=-365, query_us=query, launch_us=launch, workspace_bytes=workspace)
    for command, limit in (("check", 5), ("history", 60)):
        taken = aclbench(command, "--results", results, watch_memory=True)
        report(f"{command}: time", f"{taken.seconds:.1f} s", f"< {limit} s", taken.seconds < limit)
        report(
            f"{command}: memory",
            f"{taken.total_bytes / GIB:.2f} GiB",
            "<= 2 GiB",
            taken.total_bytes <= 2 * GIB,
        )


if __name__ == "__main__":
    main({"rates": rates, "speed": speed})
