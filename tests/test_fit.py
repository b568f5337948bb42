"""`aclbench fit`: fixed cost and bandwidth from sweeps whose truth is known."""

import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import aclbench
from aclbench.analysis.fit import fit_line
from aclbench.model import Outcome
from commands import finish, start
from comparisons import SIZES, store_profile, swept
from stores import case, store_run, timed

RESULTS = Path("results")
BYTES = 4.0 * np.array(SIZES)
HOST = {"query_us": 10, "launch_us": 4}


@given(st.floats(0.5, 50), st.floats(20, 4000), st.integers(0, 1000))
def test_a_line_is_recovered_through_one_percent_of_noise(fixed_us, gbps, seed):
    noise = random.Random(seed)
    sizes = 2.0 ** np.arange(8, 32)
    line = fit_line(sizes, (fixed_us + sizes / gbps / 1000) * [noise.uniform(0.99, 1.01) for _ in sizes])
    assert line.fixed_us == pytest.approx(fixed_us, rel=0.015)
    assert 1e-3 / line.us_per_byte == pytest.approx(gbps, rel=0.015)
    assert line.misfit < 0.025


@given(st.lists(st.floats(1e-3, 1e7), min_size=len(SIZES), max_size=len(SIZES)))
def test_no_times_give_a_negative_cost(times):
    line = fit_line(BYTES, np.array(times))
    assert line.fixed_us >= 0
    assert line.us_per_byte >= 0
    assert np.isfinite(line).all()


def test_sizes_that_fit_a_cache_do_not_set_the_sustained_bandwidth():
    line = fit_line(BYTES, 2 + BYTES / np.where(BYTES < 2**25, 4e6, 1e6))
    assert 1e-3 / line.us_per_byte == pytest.approx(1000, rel=0.01)
    assert line.misfit > 0.15


def test_each_figure_follows_from_the_line(cli):
    outcomes = swept(2, 1000, figures=HOST) + swept(1, 2000, figures=HOST, inplace=True)
    store_run(RESULTS, outcomes, peak_gbps=1600, peak_source="user")
    plain, inplace = cli("fit", "--format", "json").rows
    expected = {
        "sizes": 10,
        "fixed_us": 2,
        "gbps": 1000,
        "peak_share": 0.625,
        "host_us": 14,
        "half_bytes": 2e6,
        "half_numel": 5e5,
        "host_bytes": 12e6,
        "host_numel": 3e6,
    }
    assert {name: plain[name] for name in expected} == pytest.approx(expected)
    assert (plain["inplace_speedup"], plain["note"]) == (None, None)
    assert inplace["inplace_speedup"] == pytest.approx(2)
    done = cli("fit")
    assert "Tanh_/float16 1.00 2,000 125 1.91 MiB 14.0 24.8 MiB 2.00" in done.text
    assert max(map(len, done.out.splitlines())) <= 80


def test_a_host_quicker_than_the_fixed_cost_never_limits(cli):
    store_run(RESULTS, swept(20, 1000, figures=HOST))
    assert aclbench.fit()["host_bytes"].tolist() == [0]
    assert "14.0 never" in cli("fit").text


def test_cases_that_differ_in_more_than_size_are_fitted_apart():
    warm = swept(1, 4000, SIZES[:7], cache="warm") + swept(1, 1000, SIZES[7:], cache="warm")
    outcomes = swept(2, 1000) + swept(3, 500, layout="strided") + swept(4, 900, dtype="float32") + warm
    store_run(RESULTS, outcomes, l2_bytes=2**24, peak_gbps=1000, peak_source="user")
    fits = aclbench.fit()
    assert fits["fixed_us"].tolist() == pytest.approx([2, 3, 4, 1])
    assert fits["gbps"].tolist() == pytest.approx([1000, 500, 900, 4000])
    assert fits["peak_share"].isna().tolist() == [False, False, False, True]


def test_failed_empty_and_host_bound_cases_do_not_bend_the_line():
    bound = replace(timed(case(numel=5), 90), cautions={"host_bound": "ran dry"})
    wrong = Outcome(case(numel=7), "wrong", figures={"device_us": 0.1})
    store_run(RESULTS, [*swept(2, 1000), bound, wrong, timed(case(numel=0), 0.01)])
    (fit,) = aclbench.fit().itertuples()
    assert (fit.sizes, fit.fixed_us, fit.gbps) == pytest.approx((10, 2, 1000))


@pytest.mark.parametrize(
    ("sizes", "known", "why"),
    [
        ((2**10, 2**18, 2**26), [], "too few sizes"),
        ((1000, 2000, 3000, 4000, 5000), [], "too few sizes"),
        (SIZES[:5], ["fixed_us"], "no size is large enough"),
        ((2**24, 2**26, 2**28, 2**30), ["gbps"], "no size is small enough"),
    ],
)
def test_what_the_sizes_cannot_show_is_null_and_says_so(cli, sizes, known, why):
    store_run(RESULTS, swept(2, 1000, sizes))
    (row,) = cli("fit", "--format", "json").rows
    assert [name for name in ("fixed_us", "gbps", "half_bytes") if row[name] is not None] == known
    done = cli("fit")
    assert why in " ".join(done.out.split())
    assert done.code == (0 if known else 3)


def test_runs_with_nothing_to_fit_exit_3(cli):
    store_profile(RESULTS, "kernels", [("MatMul", 100, 3)])
    failed = store_run(RESULTS, [Outcome(case(), "error")]).id
    for run, why in (("kernels", "bytes moved are unknown"), (failed, "no timed case")):
        done = cli("fit", run)
        assert done.code == 3
        assert why in done.err


def test_two_stand_in_socs_are_recovered_within_three_percent(make_card):
    truths = {"Ascend910B3": (2.0, 1200.0), "Ascend950PR_9589": (3.5, 1500.0)}
    sweep = "Tanh", "--dtype", "float16", "--inplace", "no", "--numel", "2^10,2^14,2^18,2^20,2^22"
    for soc, (fixed_us, gbps) in truths.items():
        make_card(soc, fixed_us=fixed_us, hbm_gbps=gbps, jitter=0.01)
        done = finish(start("run", *sweep, "--device", "npu", "--no-plots"))
        assert done.code == 0, done.err
    fits = aclbench.fit(*(f"soc:{soc}" for soc in truths))
    assert fits["soc"].tolist() == list(truths)
    assert fits[["fixed_us", "gbps"]].to_numpy() == pytest.approx(np.array([*truths.values()]), rel=0.03)
