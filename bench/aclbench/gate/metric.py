"""Tonight's verdict on one metric of every case, from plain arrays."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from aclbench.gate.arrays import close_gaps, count
from aclbench.gate.baseline import NEEDED, Reset, find_baseline
from aclbench.gate.noise import estimate_noise
from aclbench.gate.shifts import find_shifts, onsets
from aclbench.gate.timeline import Floats, Ints, Mask

FALSE_ALARMS = 0.02  # the share of quiet nights on which a gate may fail
_NOISE_RUNS = 60  # a host gets noisier or quieter over the months


@dataclass(frozen=True)
class Judgement:
    """By case. `baseline` and `level` are logarithms; `since` and `previous` are runs, or -1."""

    verdict: NDArray[np.object_]
    baseline: Floats
    level: Floats
    level_runs: Ints
    earlier_runs: Ints
    noise: Floats
    score: Floats
    lasting: Mask
    crept: Mask
    since: Ints
    previous: Ints


def _for_noise(past: Floats, earlier: Ints) -> Floats:
    """Without the last two runs where a case can spare them: a fresh step would widen its own noise."""
    recent = past[-_NOISE_RUNS:]
    age = np.arange(len(recent))[::-1, None]
    return np.where(age < np.clip(earlier - NEEDED, 0, 2), np.nan, recent)


def judge(
    logs: Floats, threshold: float, accepted: Iterable[tuple[int, Reset]] = (), rate: float = FALSE_ALARMS
) -> Judgement:
    """Judge the last row of `logs`, runs by cases. `accepted` has each reset with its run."""
    past, runs = close_gaps(logs[:-1])
    tonight, last, cases = logs[-1], len(logs) - 1, logs.shape[1]
    earlier = count(past)
    resets: dict[int, list[Reset]] = defaultdict(list)
    for run, reset in accepted:
        later = int((~np.isnan(logs[run + 1 : -1, reset.case])).sum())
        resets[max(last - 1 - later, 0)].append(reset)

    slower, faster = math.log1p(threshold), -math.log1p(-min(threshold, 0.999))
    noise = estimate_noise(_for_noise(past, earlier))
    baseline = find_baseline(past, noise, slower / 2, resets)
    excess = np.vstack([past, tonight]) - baseline.level
    excess[np.arange(len(excess))[:, None] < baseline.start] = np.nan
    up = find_shifts(excess, baseline, noise, slower, rate)
    down = find_shifts(-excess, baseline, noise, faster, rate)

    rose = excess[-1] >= 0
    size = np.where(rose, up.size, -down.size)
    doubtful = np.isnan(size) | (size > slower) | (size < -faster)
    verdict = np.select(
        [np.isnan(baseline.level), up.found, down.found, doubtful],
        ["new", "regressed", "improved", "unsure"],
        "unchanged",
    ).astype(object)

    since, previous = np.full((2, cases), -1, dtype=np.intp)
    crept = np.zeros(cases, dtype=np.bool_)
    runs = np.vstack([runs, np.full(cases, last)])
    for sign, limit in ((1, slower), (-1, faster)):
        if len(moved := np.flatnonzero(sign * size > limit)):
            first, crept[moved] = onsets(
                sign * excess[:, moved], sign * size[moved], limit, noise.sigma[moved]
            )
            since[moved], previous[moved] = runs[first, moved], runs[np.maximum(first - 1, 0), moved]
    crept &= up.lasting | down.lasting
    level, level_runs = baseline.level + size, np.where(rose, up.runs, down.runs)
    return Judgement(
        verdict,
        baseline.level,
        level,
        level_runs,
        earlier,
        noise.sigma,
        up.score,
        up.lasting,
        crept,
        since,
        previous,
    )
