"""Several cards in one run."""

import json
import os
import signal
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import aclbench
from aclbench.runner.cores import assign_cores
from aclbench.runner.probes import slowdowns
from aclbench.runner.workqueue import WorkQueue
from commands import finish, start
from standin import Fault
from stores import case
from test_faults import QUIET, TANH, assert_no_worker_is_left, has_hung, wait_until

SIZES = [1000 * step for step in range(1, 49)]
NUMEL = ("--numel", ",".join(map(str, SIZES)))


def manifest():
    (path,) = Path("results").glob("*/manifest.json")
    return json.loads(path.read_text())


def test_four_cards_share_the_cases_and_one_that_dies_loses_nothing(make_card, cli):
    card = make_card(
        devices=4, hbm_gbps=50, faults=[Fault("aclnnTanh", "device_gone", numel=20_000, once=True)]
    )
    result = cli(*TANH, *NUMEL, "--device", "npu:all")
    assert result.code == 0, result.err
    assert sorted(row["numel"] for row in result.rows) == SIZES
    for row in result.rows:
        truth = card.true_device_us("Tanh", "float32", row["numel"], "cold")
        assert row["device_us"] == pytest.approx(truth, rel=0.02, abs=0.1)
    cards = manifest()["cards"]
    (dead,) = (name for name, facts in cards.items() if "dropped" in facts)
    assert f"npu:{dead} is dropped" in result.err
    assert len({row["device"] for row in result.rows}) >= 2
    assert [facts["slow"] for facts in cards.values()] == [False] * 4
    assert ("share" in result.err) == (len(os.sched_getaffinity(0)) < 4)
    assert card.violations() == []
    assert_no_worker_is_left(card)


@pytest.mark.usefixtures("few_rounds")
def test_a_case_that_kills_cards_takes_two_and_no_more(make_card, cli):
    make_card(devices=3, faults=[Fault("aclnnTanh", "device_gone", numel=3000)])
    result = cli(*TANH, *NUMEL, "--device", "npu:all")
    assert Counter(row["status"] for row in result.rows) == {"ok": 47, "error": 1}
    assert result.by_case["Tanh/float32/3000"]["status"] == "error"
    assert sum("dropped" in facts for facts in manifest()["cards"].values()) == 2


def test_chosen_cards_are_probed_bound_to_near_cores_and_resumed(make_card, cli):
    hang = Fault("aclnnTanh", "hang", numel=SIZES[-1], once=True)
    card = make_card(devices=4, dcmi=True, slowdown={"card3": 1.2}, faults=[hang])
    process = start(*TANH, *NUMEL, "--device", "npu:3,0")
    wait_until(lambda: has_hung(card))
    bound = {report.device: os.sched_getaffinity(report.pid) for report in card.reports()}
    if {0, 1} <= os.sched_getaffinity(0):
        assert bound == {0: {1}, 3: {0}}
    process.send_signal(signal.SIGTERM)
    assert finish(process).code == 130
    assert_no_worker_is_left(card)

    resumed = cli("run", "--resume", *QUIET)
    assert sorted(row["numel"] for row in resumed.rows) == SIZES
    assert {row["device"] for row in resumed.rows} == {0, 3}
    assert "card 3 is 20% slower" in resumed.err
    assert {name: facts["slow"] for name, facts in manifest()["cards"].items()} == {"0": False, "3": True}
    assert "Hardtanh" not in set(aclbench.load()["op"])


def test_a_card_that_does_not_exist_is_refused(make_card, cli):
    make_card(devices=2)
    result = cli(*TANH, "--device", "npu:0,5")
    assert (result.code, "no npu:5; this process sees 2 cards" in result.err) == (3, True)


def test_cores_come_from_each_cards_own_side():
    near = {0: range(4, 8), 1: range(4, 8), 2: range(4)}
    assert assign_cores(near, range(8)) == {0: [4, 5], 1: [6, 7], 2: [0, 1, 2, 3]}


@given(
    st.dictionaries(st.integers(0, 15), st.sets(st.integers(0, 15)), min_size=1, max_size=8),
    st.sets(st.integers(0, 15), min_size=1),
)
def test_no_two_workers_share_a_core_while_there_are_enough(near, allowed):
    assigned = assign_cores(near, allowed)
    used = [core for card in near for core in assigned[card]]
    assert all(assigned.values())
    assert set(used) <= allowed
    assert len(set(used)) == (len(used) if len(allowed) >= len(near) else len(allowed))


def test_a_card_is_as_slow_as_its_worst_probe():
    times = {"0": {"s": 2, "l": 100}, "1": {"s": 2, "l": 130}, "2": {"s": 2, "l": 99}, "3": {}}
    assert slowdowns(times) == {"0": 1, "1": 1.3, "2": 1}


def test_the_budget_is_spread_over_batches_and_cases_past_it_are_not_measured(monkeypatch):
    clock = [0]
    monkeypatch.setattr("time.monotonic", lambda: clock[0])
    work = WorkQueue([case(numel=n) for n in range(200)], cards=1, deadline=100)
    assert work.take().seconds == pytest.approx(25, rel=0.01)
    clock[0] = 10  # the first was quick, and the others gain by it
    assert work.take().seconds == pytest.approx(30, rel=0.01)
    clock[0] = 101
    assert work.take().too_late
