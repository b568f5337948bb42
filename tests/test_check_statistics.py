"""The gate's statistics, on arrays with planted effects."""

import math
from statistics import NormalDist

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from aclbench.gate import arrays as gapped
from aclbench.gate.metric import judge
from aclbench.gate.noise import Noise, estimate_noise
from histories import seeded

with_gaps = arrays(
    float, st.tuples(st.integers(1, 14), st.integers(1, 10)), elements=st.floats(-5, 5) | st.just(math.nan)
)


def verdicts(times):
    return judge(np.log(times), 0.05).verdict


def shaped(*stretches, cases=30):
    """Quiet cases, of which the first follows `stretches` of (nights, factor)."""
    factors = np.concatenate([np.full(nights, factor) for nights, factor in stretches])
    times = seeded(1, len(factors), cases, noise=(0.005, 0.008))
    times[:, 0] *= factors
    return judge(np.log(times), 0.05)


@pytest.mark.parametrize("shared", [0, 0.03])
def test_quiet_nights_are_quiet(shared):
    histories = [seeded(seed, shared=shared) for seed in range(4)]
    alarms = [(verdicts(times[:night]) == "regressed").any() for times in histories for night in range(6, 61)]
    assert np.mean(alarms) <= 1 / 30


@pytest.mark.parametrize("later", [0, 1, 2, 20])
def test_a_slowdown_of_a_fifth_of_the_cases_is_caught_and_stays_caught(later):
    times = seeded(3, 61)
    times[40:, :100] *= 1.1
    found = verdicts(times[: 41 + later]) == "regressed"
    assert found[:100].sum() >= 95
    assert found[100:].sum() <= 2


@pytest.mark.parametrize("start", [0, 5, 20])
def test_a_creep_is_caught_by_fifteen_percent(start):
    times = seeded(4, start + 30)
    times[start:, :50] *= 1 + 0.005 * np.arange(1, 31)[:, None]
    found = judge(np.log(times), 0.05)
    assert set(found.verdict[:50]) == {"regressed"}
    assert found.crept[:50].mean() > 0.7


@pytest.mark.parametrize(
    ("stretches", "verdict", "since"),
    [
        ([(5, 1), (400, 1.1)], "regressed", 5),
        ([(20, 1), (10, 1.1), (10, 1.5)], "regressed", 20),
        ([(20, 1), (10, 1.2), (1, 1)], "unchanged", -1),
        ([(20, 1), (10, 1.2), (5, 1), (2, 1.2)], "regressed", 35),
        ([(20, 1), (8, 1.2), (1, 1), (8, 1.2)], "regressed", 20),
        ([(20, 1), (2, 0.8)], "improved", 20),
        ([(20, 1), (10, 0.8)], "unchanged", -1),
        ([(20, 1), (10, 0.8), (100, 1)], "regressed", 30),
        ([(20, 1), (3, 0.8), (1, 1)], "unchanged", -1),
        ([(20, 1), (20, 1.035)], "unchanged", -1),
        ([(20, 1), (1, 3), (1, 1)], "unchanged", -1),
        ([(2, 1), (1, 3), (2, 1), (1, 1.1)], "regressed", 5),
        ([(2, 1), (1, 0.3), (3, 1)], "unchanged", -1),
        ([(18, 1), (1, 3), (1, 1), (1, 1.1)], "regressed", 20),
        ([(4, 1), (1, 2)], "new", -1),
    ],
)
@pytest.mark.parametrize("cases", [1, 30])
def test_a_history_of_this_shape_gets_this_verdict(stretches, verdict, since, cases):
    found = shaped(*stretches, cases=cases)
    assert (found.verdict[0], found.since[0], found.crept[0]) == (verdict, since, False)


def test_small_steps_add_up():
    assert shaped((20, 1), (20, 1.04), (20, 1.08)).verdict[0] == "regressed"


def test_each_case_is_judged_by_its_own_noise():
    times = np.hstack([seeded(0, 40, 50, noise=(0.005, 0.005)), seeded(1, 40, 1, noise=(0.08, 0.08))])
    times[-1, [0, 50]] = 1.12 * np.median(times[:, [0, 50]], axis=0)
    assert list(verdicts(times)[[0, 50]]) == ["regressed", "unsure"]


def test_a_case_with_two_modes_raises_no_alarm_once_both_are_known():
    times = seeded(0, 120, 20)
    times[:, 0] *= np.random.default_rng(0).choice([1, 1.5], 120)
    assert sum(verdicts(times[:night])[0] == "regressed" for night in range(40, 121)) == 0


def test_frequent_spikes_do_not_hide_a_lasting_regression():
    times = seeded(0, 60, 20)
    times[3:45:4, 0] *= 3
    times[45:, 0] *= 1.2
    assert verdicts(times)[0] == "regressed"


def test_the_noise_is_recovered():
    noise = estimate_noise(np.log(seeded(0, 60, 200, noise=(0.015, 0.015))))
    assert np.median(noise.sigma) == pytest.approx(0.015, rel=0.04)


@pytest.mark.parametrize(
    ("freedom", "t", "share"), [(5, 5.893, 0.999), (10, 2.228, 0.975), (40, 3.551, 0.9995)]
)
def test_scores_agree_with_students_table(freedom, t, share):
    noise = Noise(np.ones(1), np.ones(1), np.array([freedom]))
    score = noise.score(np.array([t]))[0]
    assert score == pytest.approx(NormalDist().inv_cdf(share), abs=0.04)
    assert noise.needed(score)[0] == pytest.approx(t)


@given(with_gaps)
def test_gaps_close_in_order_and_medians_skip_them(values):
    packed, runs = gapped.close_gaps(values)
    for case, column in enumerate(values.T):
        kept = np.flatnonzero(~np.isnan(column))
        assert list(runs[len(values) - len(kept) :, case]) == list(kept)
        assert list(packed[len(values) - len(kept) :, case]) == list(column[kept])
        assert gapped.median(values)[case] == pytest.approx(
            np.median(column[kept]) if len(kept) else math.nan, nan_ok=True
        )


@given(arrays(float, (5, 3), elements=st.floats(-5, 5)))
def test_the_middle_of_five_is_their_median(values):
    assert list(gapped.middle_of_five(*values)) == list(np.median(values, axis=0))


@pytest.mark.filterwarnings("error")
@settings(max_examples=200)
@given(with_gaps, st.sampled_from([0, 0.05, 2]))
def test_any_history_gets_verdicts_that_its_figures_bear_out(logs, threshold):
    found = judge(logs, threshold)
    assert list(found.verdict == "new") == list((~np.isnan(logs[:-1])).sum(axis=0) < 5)
    assert set(found.verdict[np.isnan(logs[-1])]) <= {"new", "unsure"}
    worse = found.verdict == "regressed"
    assert (found.level - found.baseline >= math.log1p(threshold) - 1e-9)[worse].all()
    assert (found.since > found.previous)[worse].all()


@settings(max_examples=20)
@given(st.integers(0, 1000), st.floats(0.001, 1000))
def test_units_and_skipped_nights_change_no_verdict(seed, unit):
    times = seeded(seed, 20, 30)
    times[15:, :5] *= 1.15
    assert list(verdicts(np.insert(times, [3, 17], np.nan, axis=0) * unit)) == list(verdicts(times))
