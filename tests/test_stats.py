"""The interval, the stopping rule and the warm-up rule, on seeded numbers."""

import random
import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aclbench.measure import stoprule
from aclbench.stats import estimate

times = st.lists(st.floats(0.001, 1e6), min_size=2, max_size=60)
NOISES = {
    "normal": lambda rng, sigma: rng.gauss(100, 100 * sigma),
    "skewed": lambda rng, sigma: rng.lognormvariate(0, sigma) * 100,
}


def sample_until_enough(draw):
    rounds = []
    while not stoprule.is_enough(rounds):
        rounds.append(draw())
    return rounds


@given(times, st.randoms(use_true_random=False))
def test_the_interval_holds_the_median_in_any_order(values, rng):
    level = estimate(values)
    assert level.lo <= level.value == statistics.median(values) <= level.hi
    assert estimate(rng.sample(values, len(values))) == level


def test_known_intervals():
    assert estimate([7.0]).lo is None
    assert (estimate(range(1, 7)).lo, estimate(range(1, 7)).hi) == (1, 6)
    assert (estimate(range(1, 13)).lo, estimate(range(1, 13)).hi) == (3, 10)
    assert (estimate(range(1, 101)).lo, estimate(range(1, 101)).hi) == (40, 61)


def test_two_wild_rounds_of_twelve_move_nothing():
    assert estimate([10.0] * 10 + [900, 5000]).hi == 10


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("sigma", [0.01, 0.02, 0.035, 0.05, 0.1])
def test_the_interval_still_covers_when_sampling_stops_on_its_width(noise, sigma):
    rng = random.Random(1)
    levels = [estimate(sample_until_enough(lambda: NOISES[noise](rng, sigma))) for _ in range(1500)]
    assert statistics.fmean(level.lo <= 100 <= level.hi for level in levels) >= 0.92


def test_rounds_go_where_they_can_help():
    rng = random.Random(2)

    def rounds(sigma):
        return statistics.fmean(len(sample_until_enough(lambda: rng.gauss(100, sigma))) for _ in range(200))

    assert rounds(0.2) == stoprule.LOOKS[0]
    assert rounds(2) > 1.4 * stoprule.LOOKS[0]
    assert rounds(30) < 1.1 * stoprule.LOOKS[0]


def test_a_time_of_zero_is_not_noisy():
    assert not stoprule.is_noisy(estimate([0, 0.02] * 6))


def test_warm_up_lasts_while_the_probe_gets_faster_or_is_slower_than_it_was():
    assert not stoprule.has_settled([10, 10], None)
    assert not stoprule.has_settled([22, 20, 18, 16, 14, 12], None)
    assert stoprule.has_settled([22, 16, 10, 10, 10, 10], None)
    assert not stoprule.has_settled([22, 22, 22], settled_us=10)
