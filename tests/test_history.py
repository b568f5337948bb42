"""Change points, and the trend plots."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import aclbench
from aclbench.api.history import trends
from aclbench.gate.changepoints import change_points
from aclbench.model import Filters
from aclbench.plots.trends import draw
from histories import seeded, store_history


def points(times, threshold=0.05):
    return list(change_points(np.log(times), threshold))


@pytest.fixture
def stored():
    times = seeded(0, 20, 8, noise=(0.004, 0.004))
    times[12:, 0] *= 1.2
    return store_history("results", times, fields=lambda night: {"cann": "8.3" if night < 12 else "8.5$x$"})


@pytest.mark.parametrize("nights", [6, 15, 200])
def test_noise_and_spikes_are_no_change(nights):
    times = seeded(0, nights)
    times[nights // 2, :50] *= 3
    times[0, 50:100] *= 3
    times[-1, 100:150] *= 0.3
    assert points(times) == []


@settings(max_examples=30)
@given(st.integers(0, 999), st.integers(3, 37), st.sampled_from([0.5, 0.85, 1.2, 10]))
def test_a_step_is_found_at_its_first_run(seed, first, factor):
    times = seeded(seed, 40, 10, noise=(0.005, 0.01))
    times[first:, 4] *= factor
    (point,) = points(np.insert(times, first, np.nan, axis=0))
    assert (point.case, point.run, point.previous, point.kind) == (4, first + 1, first - 1, "step")
    assert math.exp(point.after - point.before) == pytest.approx(factor, rel=0.03)


def test_a_creep_is_a_drift():
    times = seeded(0, 80, 10, noise=(0.005, 0.005))
    times[20:, 0] *= 1 + 0.005 * np.arange(60)
    (point,) = points(times)
    assert point.kind == "drift"
    assert 25 <= point.run <= 40


@pytest.mark.filterwarnings("error")
@given(
    arrays(
        float, st.tuples(st.integers(1, 25), st.integers(1, 9)), elements=st.floats(-5, 5) | st.just(math.nan)
    )
)
def test_any_change_point_lies_between_measured_runs_and_exceeds_the_threshold(logs):
    for point in change_points(logs, 0.05):
        assert point.previous < point.run
        assert not np.isnan(logs[[point.previous, point.run], point.case]).any()
        assert abs(math.expm1(point.after - point.before)) > 0.05


@pytest.mark.parametrize("together", [False, True])
def test_mozillas_labelled_changes_are_found(shared, together):
    table = pd.read_csv(shared / "data/history/mozilla_talos.csv").pivot(index="index", columns="series")[
        "value"
    ]
    found = [
        (names[point.case], point.run)
        for names in ([list(table)] if together else [[name] for name in table])
        for point in points(table[names].to_numpy())
    ]
    for name, index in [("runs1", 111), ("runs2", 899), ("runs2", 972), ("runs2", 1551)]:
        assert any(series == f"talos_{name}" and abs(run - index) <= 5 for series, run in found)
    assert sum(series == "talos_runs5" for series, _ in found) <= 1


def test_history_lists_and_draws(cli, stored):
    result = cli("history", "--format", "json")
    (row,) = result.rows
    assert (row["case_id"], row["metric"], row["run_id"]) == ("Tanh/float16/1024", "device_us", stored[12].id)
    assert row["time"] == "2026-01-13T02:00:00+00:00"
    assert row["after"] / row["before"] == pytest.approx(1.2, abs=0.01)
    assert sorted(path.name for path in Path("plots").iterdir()) == [
        "trend-Ascend910B3-cases.png",
        "trend-Ascend910B3-operators.png",
    ]
    assert "CANN 8.3 -> 8.5$x$" in cli("history", "--no-plots").text


@pytest.mark.parametrize(
    "narrowed", [["Sinh"], ["--dtype", "fp32"], ["--case", "Add*"], ["--threshold", "25"]]
)
def test_history_narrows(cli, stored, narrowed):
    result = cli("history", *narrowed, "--no-plots", "--format", "json")
    assert (result.code, result.rows) == (0, [])


def test_plots_mark_the_version_and_the_change(stored):
    figure = draw(trends(None, Filters(case="Tanh/float16/*"), 5, None).series)["trend-Ascend910B3-cases"]
    (axes,) = figure.axes
    runs, change, version = axes.lines
    assert axes.get_title("left") == "Tanh/float16/1024: +20%"
    assert change.get_xdata()[0] == version.get_xdata()[0] == runs.get_xdata()[12]
    assert any("A: CANN 8.5$x$ (2026-01-13)" in text.get_text() for text in figure.texts)


def test_series_and_confirmations_are_kept_apart():
    times = seeded(0, 8, 4)
    store_history("results", times)
    store_history("results", 2 * times, first=8, fields=lambda _: {"soc": "Ascend910B4"})
    store_history("results", 3 * times, first=16, fields=lambda _: {"labels": {"confirms": "x"}})
    assert aclbench.history().empty
    assert len(draw(trends(None, Filters(), 5, None).series)) == 4


def test_no_run_exits_3_and_one_run_has_no_history(cli):
    assert cli("history").code == 3
    store_history("results", seeded(0, 1, 4))
    result = cli("history")
    assert result.code == 0
    assert "no history yet" in result.out
