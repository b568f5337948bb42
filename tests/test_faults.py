"""A run survives whatever its kernels, its device, its disk and its user do to it."""

import json
import os
import signal
import time
from pathlib import Path

import psutil
import pytest

import aclbench
from commands import finish, start
from standin import Fault

QUIET = ("--no-plots", "--format", "json")
TANH = ("run", "Tanh", "--dtype", "float32", "--inplace", "no", *QUIET)
HUNDRED = ("--numel", ",".join(map(str, range(1, 101))))  # two blocks


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def assert_no_worker_is_left(card):
    assert card.reports()
    wait_until(lambda: not any(is_alive(report.pid) for report in card.reports()), 10)


def has_hung(card):
    return any(report.faults_fired for report in card.reports())


def test_each_fault_is_the_row_of_its_case_and_the_others_lose_nothing(make_card, cli):
    faults = [
        Fault("aclnnTanh", "crash", numel=2, nth=100),  # in the middle of a round
        Fault("aclnnTanhGetWorkspaceSize", "hang", numel=4),
        Fault("aclnnTanh", "device_fault", numel=6, nth=100),
        Fault("aclrtMalloc", "oom", min_bytes=600 * 2**20),
    ]
    card = make_card(faults=faults, l2_bytes=2**24, hbm_gbps=100)
    result = cli(*TANH, "--numel", "1,2,3,4,5,6,7,2^28", "--timeout", "15")
    rows = {row["numel"]: row for row in result.rows}
    statuses = {2: "crashed", 4: "timeout", 6: "error", 2**28: "oom", 1: "ok", 3: "ok", 5: "ok", 7: "ok"}
    assert {numel: row["status"] for numel, row in rows.items()} == statuses
    assert len(result.rows) == 8
    assert 'SIGSEGV (while timing)\n  File "' in rows[2]["reason"]
    assert "\n| " in rows[2]["reason"]  # the worker's last output
    assert "15 s" in rows[4]["reason"]
    assert "507035" in rows[6]["reason"]
    assert [rows[numel]["device_us"] for numel in (1, 3, 5, 7)] == pytest.approx([2] * 4, abs=0.1)
    assert result.code == 1
    assert len(card.reports()) == 5
    assert_no_worker_is_left(card)


@pytest.mark.usefixtures("few_rounds")
def test_a_device_that_is_gone_stops_the_run_and_another_card_is_not_mixed_in(make_card, cli):
    card = make_card(faults=[Fault("aclnnTanh", "device_gone", numel=60)])
    result = cli(*TANH, *HUNDRED)
    assert (result.code, "the device is gone" in result.err, "507033" in result.err) == (1, True, True)
    before = aclbench.load()
    assert before["status"].value_counts().to_dict() == {"ok": 50, "error": 1}
    assert "incomplete (51/100)" in cli("runs").text
    assert_no_worker_is_left(card)

    make_card("Ascend910B4", cann_version="9.0.0")
    refused = cli("run", "--resume")
    assert refused.code == 2
    assert "soc was Ascend910B3 and is now Ascend910B4; CANN was 8.5.0 and is now 9.0.0" in refused.err
    assert aclbench.load().equals(before)


@pytest.mark.parametrize(
    ("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGKILL, -9)]
)
@pytest.mark.usefixtures("few_rounds")
def test_a_stopped_run_keeps_its_blocks_and_resumes_without_repeating_them(make_card, cli, number, code):
    card = make_card(faults=[Fault("aclnnTanh", "hang", numel=52, once=True)], l2_bytes=2**24)
    process = start(
        *TANH, *HUNDRED, first="import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    )
    wait_until(lambda: has_hung(card))
    wait_until(lambda: len(aclbench.load()) == 50)
    assert "still going" in cli("run", "--resume").err
    process.send_signal(number)
    stopped = finish(process)
    assert (stopped.code, "Traceback" in stopped.err) == (code, False)
    assert_no_worker_is_left(card)
    first_block = cli("show", "--format", "json")
    assert [row["numel"] for row in first_block.rows] == list(range(1, 51))
    assert "incomplete: 50 of 100" in first_block.err

    assert "other cases" in cli("run", "Sinh", "--resume").err
    resumed = cli(*TANH, *HUNDRED, "--resume") if code < 0 else cli("run", "--resume", "latest", *QUIET)
    assert resumed.code == 0
    assert resumed.rows[:50] == first_block.rows
    assert [row["numel"] for row in resumed.rows] == list(range(1, 101))
    assert list(aclbench.runs()["complete"]) == [True]
    assert aclbench.load_samples()["case_id"].nunique() == 100
    assert "already complete" in cli("run", "--resume", *QUIET).err


@pytest.mark.usefixtures("few_rounds")
def test_a_full_disk_costs_only_the_line_that_was_cut_off(cli):
    little_room = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))"
    stopped = finish(start(*TANH, *HUNDRED, "--device", "cpu", first=little_room))
    assert stopped.code in (1, 3)
    assert "cannot write to" in stopped.err
    assert "--resume" in stopped.err
    kept = cli("show", "--format", "json")
    assert 0 < len(kept.rows) < 100
    assert "cut-off line" in kept.err
    resumed = cli("run", "--resume", *QUIET)
    assert sorted(row["numel"] for row in resumed.rows) == list(range(1, 101))
    assert resumed.rows[: len(kept.rows)] == kept.rows


def test_a_second_run_waits_for_the_card_however_it_is_numbered_and_says_for_whom(make_card, cli):
    card = make_card(devices=2, faults=[Fault("aclnnTanh", "hang", numel=1)])
    holder = start(*TANH, "--numel", "1", "--device", "npu:1")
    try:
        wait_until(lambda: has_hung(card))
        same_card = start(*TANH, "--numel", "3", env={**os.environ, "ASCEND_RT_VISIBLE_DEVICES": "1"})
        assert f"held by process {holder.pid}" in same_card.stderr.readline()
        assert cli(*TANH, "--numel", "2", "--device", "npu:0").code == 0
        assert same_card.poll() is None
    finally:
        holder.kill()
        finish(holder)
    assert finish(same_card).code == 0
    assert sorted(aclbench.load()["numel"]) == [2, 3]


def test_a_budget_gives_every_case_fewer_rounds_and_says_so(make_card):
    make_card(ramp_ms=1)  # the first warm-up takes all the time that there is
    rows = aclbench.run("Tanh", dtype="float32", numel="1,2,3", inplace="no", budget="1s")
    assert list(rows["status"]) == ["ok"] * 3
    assert list(rows["rounds"]) == [1] * 3
    assert rows["device_lo_us"].isna().all()
    assert rows["reason"].str.contains("noisy: too few rounds.*--budget").all()
    (path,) = Path("results").glob("*/manifest.json")
    assert json.loads(path.read_text())["options"]["budget_s"] == 1


def test_quick_cases_are_stored_before_a_slow_one_is_sampled(make_card):
    card = make_card(slowdown={"Sinh": 60_000}, faults=[Fault("aclnnSinh", "hang", nth=32)])
    process = start(*TANH, "Sinh", "--numel", "1")
    wait_until(lambda: has_hung(card) and len(aclbench.load()))
    process.kill()
    finish(process)
    assert list(aclbench.load()["case_id"]) == ["Tanh/float32/1"]


def test_a_host_that_cannot_keep_ahead_is_flagged(make_card):
    make_card(launch_us=2500, memory_bytes=2**28, l2_bytes=2**22)
    (row,) = aclbench.run("Tanh", dtype="float32", numel=1, inplace="no", budget=1).to_dict("records")
    assert (row["status"], "host_bound" in row["flags"]) == ("ok", True)
    assert "aclbench doctor" in row["reason"]
