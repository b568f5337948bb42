"""`prune`."""

from dataclasses import replace

import pytest

import aclbench
from aclbench.model import Sample
from aclbench.store.manifest import now
from aclbench.store.prune import parse_age
from stores import FIRST_NIGHT, case, store_run, timed


@pytest.fixture
def runs():
    """Of 100, 40 and 2 days ago, and of another SoC 90 days ago."""
    outcome, today = replace(timed(case(), 10), samples=(Sample(0, 10.0),)), (now() - FIRST_NIGHT).days
    aged = [(100, "Ascend910B3"), (40, "Ascend910B3"), (2, "Ascend910B3"), (90, "Ascend910B4")]
    return [store_run("results", [outcome], today - age, soc) for age, soc in aged]


@pytest.mark.parametrize(
    ("flags", "left"),
    [
        ([], [0, 0, 1, 1]),
        (["--older-than", "8w"], [0, 1, 1, 1]),
        (["--keep", "2"], [0, 1, 1, 1]),
        (["--older-than", "0", "--keep", "0"], [0, 0, 0, 0]),
        (["--dry-run"], [1, 1, 1, 1]),
    ],
)
def test_old_samples_go_and_rows_stay(cli, runs, flags, left):
    rows = aclbench.load()
    assert cli("prune", *flags).code == 0
    assert [len(aclbench.load_samples(run.id)) for run in runs] == left
    assert aclbench.load().equals(rows)


def test_pruning_twice_drops_nothing_more(cli, runs):
    assert list(aclbench.prune()["run_id"]) == [runs[0].id, runs[1].id]
    assert "Dropped the raw samples of 0 runs" in cli("prune").out


@pytest.mark.parametrize(
    "flags", [["--older-than", "soon"], ["--older-than", "3m"], ["--older-than=-1"], ["--keep=-1"]]
)
def test_bad_input_drops_nothing(cli, runs, flags):
    assert cli("prune", *flags).code == 2
    assert all(len(aclbench.load_samples(run.id)) for run in runs)


@pytest.mark.parametrize(("text", "days"), [("30", 30), (7, 7), ("30d", 30), ("2 weeks", 14), ("12H", 0.5)])
def test_ages(text, days):
    assert parse_age(text) == days
