"""`aclbench doctor` passes a sound machine and names what is wrong with an unsound one."""

import pytest

from aclbench.runner import checkup
from standin import Fault

SELF_TESTS = {"operator", "event pair", "launch count", "host delay", "filler", "cold cache", "steadiness"}


def troubles(rows):
    found = [row for row in rows if row["level"] in ("warning", "problem")]
    assert all(row["remedy"] for row in found)
    return {(row["check"], row["level"]): row["detail"] for row in found}


def test_a_sound_card_passes_every_experiment(make_card, cli):
    card = make_card(dcmi=True, event_us=1, layout="split")
    result = cli("doctor", "--format", "json")
    assert (result.code, troubles(result.rows)) == (0, {})
    details = {row["check"]: row["detail"] for row in result.rows}
    assert set(details) >= SELF_TESTS
    assert "takes 1.00 us" in details["event pair"]
    assert "libopapi_math.so" in result.out
    assert card.violations() == []


def test_an_unsound_card_gets_each_finding_with_a_remedy(make_card, cli, monkeypatch):
    faults = [Fault("aclnnHardtanh", "wrong")]
    # A slow copy puts the roof below the cold kernel; a slow launch on a small card defeats the filler.
    settings = {"slowdown": {"Copy": 2}, "launch_us": 1000, "memory_bytes": 2**28, "l2_bytes": 2**22}
    make_card(dcmi=True, other_processes=1, custom="env", devices=2, faults=faults, **settings)
    monkeypatch.setenv("DISABLE_L2_CACHE", "1")
    monkeypatch.setenv("ASCEND_RT_VISIBLE_DEVICES", "0, 1")
    result = cli("doctor", "--format", "json")
    found = troubles(result.rows)
    assert "Hardtanh" in found["operator", "problem"]
    assert "libcust_opapi.so" in found["symbols", "warning"]
    assert "DISABLE_L2_CACHE" in found["variables", "warning"]
    assert "finds 1 NPU" in found["visible cards", "warning"]
    assert {("other work", "warning"), ("host delay", "problem")} <= set(found)
    assert result.code == 1


def test_a_machine_that_cannot_measure_exits_3_in_text_fit_to_paste(make_card, cli, monkeypatch):
    make_card()
    monkeypatch.setenv("ASCEND_LAUNCH_BLOCKING", "1")
    result = cli("doctor", "--device", "npu")
    assert result.code == 3
    assert "-> unset ASCEND_LAUNCH_BLOCKING" in result.out
    assert "\x1b" not in result.out


def test_a_cpu_is_examined_too(cli):
    result = cli("doctor", "--device", "cpu", "--format", "json")
    assert result.code == 0
    assert {"device", "operator", "cold cache", "steadiness"} <= {row["check"] for row in result.rows}


@pytest.mark.parametrize(
    ("torch", "torch_npu", "level"),
    [
        ("2.7.1+cpu", "2.7.1.post2", "ok"),
        ("2.8.0", "2.7.1", "problem"),
        ("2.7.1+cu126", "2.7.1", "problem"),
        ("2.7.1", None, "problem"),
    ],
)
def test_torch_and_torch_npu_must_be_one_release(torch, torch_npu, level):
    assert checkup.check_pairing(torch, torch_npu, "problem").level == level
