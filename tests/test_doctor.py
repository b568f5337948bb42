"""`aclbench doctor` passes a sound machine and names what is wrong with an unsound one."""

import re
from contextlib import nullcontext
from importlib import metadata
from types import SimpleNamespace
from unittest import mock

import pytest

from aclbench.backends.streamdevice import StreamDevice
from aclbench.cann.install import COMPILER_PACKAGES
from aclbench.diagnosis import checks, selftests
from aclbench.diagnosis.selftests import SelfTests, judge_stalls
from aclbench.messages import SELF_TESTS
from aclbench.model import Sample
from standin import Fault


def troubles(rows):
    found = [row for row in rows if row["level"] in ("warning", "problem")]
    assert all(row["remedy"] for row in found)
    return {(row["check"], row["level"]): row["detail"] for row in found}


def test_a_sound_card_passes_every_experiment(make_card, cli):
    card = make_card("Ascend950PR_9589", dcmi=True, event_us=1, layout="split", temperature_c=58)
    result = cli("doctor", "--format", "json")
    assert (result.code, troubles(result.rows)) == (0, {})
    details = {row["check"]: row["detail"] for row in result.rows}
    assert set(details) >= set(SELF_TESTS)
    assert "takes 1.00 us" in details["event pair"]
    assert details["clock"] == "1650 MHz after warm-up, rated 1650, 58 C"
    assert details["other work"] == "no other process is on the card"
    assert "libopapi_math.so" in result.out
    assert card.violations() == []


def test_an_unsound_card_gets_each_finding_with_a_remedy(make_card, cli, monkeypatch):
    faults = [Fault("aclnnHardtanh", "wrong")]
    # A slow launch on a small card defeats the filler.
    settings = {"launch_us": 1000, "memory_bytes": 2**28, "l2_bytes": 2**22}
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


def test_an_experiment_that_cannot_run_costs_only_its_own_finding(make_card, cli):
    crash = Fault("aclnnHardtanh", "crash", numel=2**16)  # the probe of steadiness
    make_card(
        missing=["aclnnReduceSum", "aclnnReduceSumGetWorkspaceSize"], faults=[crash], slowdown={"Copy": 8}
    )
    result = cli("doctor", "--format", "json")
    found = troubles(result.rows)
    assert set(found) == {("steadiness", "problem"), ("filler", "warning"), ("cold cache", "warning")}
    assert "of a large copy's" in found["cold cache", "warning"]  # the slow copy has set a low roof
    assert "could not run: the worker died of SIGSEGV" in found["steadiness", "problem"]
    assert {row["check"] for row in result.rows} >= set(SELF_TESTS)
    assert "npu-smi" not in " ".join(row["remedy"] or "" for row in result.rows)


@pytest.mark.parametrize(
    ("stalled", "level"),
    [
        ([Sample(0, 2.1)] * 40 + [Sample(0, 190, host_bound=True)], "ok"),
        ([Sample(0, 2.1)] * 40 + [Sample(0, 160)], "problem"),
        ([Sample(0, 190, host_bound=True)] * 40, "problem"),
    ],
)
def test_one_stall_that_passes_for_device_time_is_a_problem(stalled, level):
    assert judge_stalls(2, stalled).level == level


@pytest.fixture
def experiment(monkeypatch):
    """Runs an experiment on a device whose launch takes `launch_us(kind of filler, launches a sample)`."""

    def filler(kind, size=2**20, device=None):
        return SimpleNamespace(kind=kind, size=size, queue=lambda passes: None)

    def run(check, launch_us, own="fill"):
        line = SimpleNamespace(filler=filler(own), device=None)
        bench = SimpleNamespace(
            launches=4, sample=lambda round, launches: Sample(round, launch_us(line.filler.kind, launches))
        )
        monkeypatch.setattr(selftests, "Filler", filler)
        monkeypatch.setattr(selftests, "_probe", lambda *case: nullcontext(bench))
        device = mock.Mock(StreamDevice, line=line, info=SimpleNamespace(l2_bytes=2**22))
        (finding,) = SelfTests(device).run(check)
        assert line.filler.kind == own  # which the later experiments use
        return finding

    return run


@pytest.mark.parametrize("own", ["fill", "read"])
@pytest.mark.parametrize(
    ("fill_us", "read_us", "level", "remedy"),
    [
        (10.4, 10, "ok", ""),
        (10.6, 10, "warning", "measure with --filler read"),
        (4, 10, "warning", "give --filler fill"),
    ],
)
def test_fillers_that_disagree_get_the_remedy_of_their_order(
    experiment, own, fill_us, read_us, level, remedy
):
    finding = experiment("filler", lambda kind, launches: {"fill": fill_us, "read": read_us}[kind], own)
    expected = ("ok", "") if own == "read" and "read" in remedy else (level, remedy)
    assert (finding.level, (finding.remedy or "").rpartition("; ")[2]) == expected
    assert f"{fill_us:.2f} us after a fill, {read_us:.2f} us after a read" in finding.detail


@pytest.mark.parametrize(
    ("sample_us", "level"), [(0, "ok"), (0.48, "ok"), (0.8, "problem"), (-0.8, "problem")]
)
def test_a_cost_of_each_sample_shows_as_a_time_that_depends_on_the_launches(experiment, sample_us, level):
    finding = experiment("launch count", lambda kind, launches: 2 + sample_us / launches)
    assert finding.level == level
    assert f"{2 + sample_us / 4:.2f} us at 4, {2 + sample_us / 8:.2f} us at 8" in finding.detail
    assert ("empty pair does not explain" in (finding.remedy or "")) == (level == "problem")


def test_a_missing_card_gets_one_count_of_cards(make_card, cli, monkeypatch):
    make_card(devices=4)
    monkeypatch.setenv("ASCEND_RT_VISIBLE_DEVICES", "1,3")
    result = cli("doctor", "--device", "npu:2")
    assert (result.code, set(re.findall(r"(\d+) NPU", result.text))) == (3, {"2"})
    assert 'ASCEND_RT_VISIBLE_DEVICES="1,3"' in result.text


@pytest.mark.parametrize("command", ["run", "doctor"])
def test_error_500001_names_numpy_and_the_packages_of_cann(make_card, cli, command):
    make_card(cann_version="8.1.RC1", faults=[Fault("aclSetCompileopt", "status", code=500001)])
    result = cli(command)
    assert result.code == 3
    assert all(word in result.text for word in ("500001", "NumPy below 2", "decorator", ".[cann8]"))


def test_the_extra_cann8_has_what_the_message_promises():
    wanted = [r for r in metadata.requires("aclbench") if "extra" not in r or "cann8" in r]
    assert {re.match(r"[\w-]+", r)[0] for r in wanted} >= {*COMPILER_PACKAGES, "torch-npu"}
    assert any(r.startswith("numpy<2") for r in wanted)


@pytest.mark.parametrize(
    ("version", "numpy", "warned"),
    [("8.2.RC1", "2.0.2", True), ("8.2.RC1", "1.26.4", False), ("8.3.RC1", "2.4.6", False)],
)
def test_numpy_2_is_named_beside_a_cann_that_cannot_take_it(version, numpy, warned):
    assert bool(list(checks.check_numpy(version, numpy))) == warned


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
    ("torch", "torch_npu", "cuda_build", "level"),
    [
        ("2.7.1+cpu", "2.7.1.post2", False, "ok"),
        ("2.8.0", "2.7.1", False, "problem"),
        ("2.7.1+cu126", "2.7.1", True, "problem"),
        ("2.5.1", "2.5.1", True, "problem"),
        ("2.4.0+cu121", "2.4.0.post2", True, "ok"),
        ("2.7.1", None, False, "problem"),
    ],
)
def test_torch_and_torch_npu_must_fit_each_other(torch, torch_npu, cuda_build, level):
    assert checks.check_pairing(torch, torch_npu, cuda_build, "problem").level == level
