"""The NPU backend through the real torch_npu, on the stand-in CANN whose true times are known."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import aclbench
import contract_sweep
from standin import Fault, Stub
from test_ops import WORKED_EXAMPLES

SMALL = {"dtype": "float32", "numel": 1024, "inplace": "no", "device": "npu"}
QUIET = ("--no-plots", "--format", "json")


def manifest():
    (path,) = Path("results").glob("*/manifest.json")
    return json.loads(path.read_text())


def assert_true_times(card, rows):
    for row in rows.to_dict("records"):
        truth = card.true_launch(row["op"], row["dtype"], row["numel"], row["cache"], row["inplace"])
        assert row["device_us"] == pytest.approx(truth.device_us, rel=0.02, abs=0.1), row["case_id"]
        assert row["workspace_bytes"] == truth.workspace_bytes


@pytest.mark.parametrize(
    ("soc", "family"),
    [("Ascend910B3", "A2"), ("Ascend910_9391", "A3"), ("Ascend910A", "910"), ("Ascend310P3", "310P")],
)
@pytest.mark.usefixtures("few_rounds")
def test_every_case_that_the_rules_accept_is_right_and_breaks_no_contract(make_card, soc, family):
    card = make_card(soc, undocumented="accept", l2_bytes=2**24)
    rows = aclbench.run(contract_sweep.write())
    plan = aclbench.run("contract.yaml", dry_run=True, soc=soc)
    expected = dict(zip(plan["case_id"], plan["status"].replace("planned", "ok"), strict=True))
    assert dict(zip(rows["case_id"], rows["status"], strict=True)) == expected
    assert set(zip(rows["backend"], rows["soc"], rows["family"], strict=True)) == {("npu", soc, family)}
    unchecked = rows[rows["flags"].str.contains("unchecked")]
    assert set(unchecked["case_id"]) <= {
        "Hardtanh/uint8/3x37",
        "Hardtanh_/uint8/3x37",
        "AddRelu/uint8/3x37/alpha=-2",
        "AddRelu_/uint8/3x37/alpha=-2",
    }
    assert card.violations() == []
    (report,) = card.reports()
    assert report.exited
    assert report.peak_pending_tasks < 500


@pytest.mark.usefixtures("few_rounds")
@pytest.mark.parametrize(("soc", "launch_us"), [("Ascend910B3", 5), ("Ascend310P3", 200)])
def test_device_time_is_the_truth_whatever_the_host_costs(make_card, soc, launch_us):
    card = make_card(soc, launch_us=launch_us, event_us=1, hbm_gbps=60, l2_gbps=600, undocumented="accept")
    rows = aclbench.run("Hardtanh", "AddRelu", dtype="float16", numel="2^6,2^16,2^20,2^22", cache="both")
    assert rows["device_us"].min() < 2.1
    assert rows["device_us"].max() > 1000
    assert_true_times(card, rows)
    assert rows["launches"].between(1, 16).all()
    assert set(rows["peak_source"]) == {"measured"}
    assert rows["peak_gbps"][0] == pytest.approx(60, rel=0.02)
    assert not rows["flags"].str.contains("above_roof").any()
    assert card.violations() == []


@pytest.mark.parametrize(("stall_ms", "stall_share"), [(3, 0.05), (20, 0.02)])
def test_device_time_is_the_truth_on_a_host_that_stalls(make_card, stall_ms, stall_share):
    card = make_card(stall_ms=stall_ms, stall_share=stall_share)
    rows = aclbench.run("Hardtanh", "AddRelu", dtype="float16", numel="2^8,2^20", cache="both")
    assert_true_times(card, rows)
    assert rows["peak_gbps"][0] == pytest.approx(1200, rel=0.02)
    assert not rows["flags"].str.contains("host_bound").any()
    assert card.violations() == []


@pytest.mark.usefixtures("few_rounds")
def test_a_call_that_launches_no_kernel_says_so_and_has_no_bandwidth(make_card):
    make_card().add_stubs([Stub("aclnnInplaceFloor", "aclTensor* selfRef")])
    rows = aclbench.run("Floor_", "Hardtanh_", dtype="int32", shape=["65536", "0x4"], device="npu")
    assert list(rows["flags"]) == ["no_kernel", "no_kernel", "", "no_kernel"]
    assert list(rows["gbps"].notna()) == list(rows["peak_share"].notna()) == [False, False, True, False]
    assert "launched no kernel" in rows["reason"][0]
    assert list(rows["max_error"].fillna(0)) == [0] * 4


def test_each_host_phase_lands_in_its_own_column(make_card):
    # The phases spin for at least these times, and they are far enough apart for the busiest host.
    make_card(query_us=60, query_miss_us=2500, launch_us=300, first_query_us=200_000, fixed_us=20)
    cold, warm = aclbench.run("Tanh", **SMALL, cache="both").to_dict("records")
    assert cold["query_miss_us"] == warm["query_miss_us"]
    for row in (cold, warm):
        assert row["api"] == "aclnnTanh"
        assert (
            58
            <= row["query_lo_us"]
            <= row["query_us"]
            < 298
            <= row["launch_us"]
            < 2498
            <= row["query_miss_us"]
            < 12_000
        )
        assert row["query_event_us"] >= 59
        assert row["launch_event_us"] >= 319


def test_warm_up_outlasts_a_slow_clock_and_the_manifest_has_the_provenance(make_card, monkeypatch):
    card = make_card(ramp_ms=900, cooldown_ms=5000, dcmi=True, temperature_c=61, cann_version="8.1.RC1")
    monkeypatch.setenv("ACLNN_CACHE_LIMIT", "5000")
    monkeypatch.setenv("API_TOKEN", "secret")
    assert_true_times(card, aclbench.run("Sinh", **SMALL, filler="fill"))
    stored = manifest()
    assert (stored["cann"], stored["torch_npu"][:4], stored["settings"]["filler"]) == (
        "8.1.RC1",
        "2.13",
        "fill",
    )
    assert [(state["clock_mhz"], state["temperature_c"]) for state in stored["health"].values()] == [
        (1800, 61)
    ] * 2
    assert stored["environment"]["ACLNN_CACHE_LIMIT"] == "5000"
    assert "secret" not in json.dumps(stored)


@pytest.mark.parametrize("custom", ["env", "config"])
@pytest.mark.usefixtures("few_rounds")
def test_symbols_come_from_split_libraries_and_custom_packages(make_card, custom):
    card = make_card(layout="split", custom=custom, missing=["aclnnSinhGetWorkspaceSize"])
    rows = aclbench.run("quick", **SMALL).set_index("op")
    assert rows["status"].to_dict() == {
        "Tanh": "ok",
        "Sinh": "unsupported",
        "Hardtanh": "ok",
        "AddRelu": "ok",
    }
    assert "CANN 8.5.0" in rows["reason"]["Sinh"]
    assert "aclnnSinhGetWorkspaceSize" in rows["reason"]["Sinh"]
    libraries = manifest()["libraries"]
    assert [Path(libraries[f"aclnn{op}"]).name for op in ("Tanh", "Hardtanh", "AddRelu")] == [
        "libcust_opapi.so",
        "libopapi_math.so",
        "libopapi_nn.so",
    ]
    assert card.reports()[0].calls["custom:aclnnTanh"] > 0
    assert card.violations() == []


def test_status_codes_and_wrong_results_are_rows_and_the_sweep_goes_on(make_card, cli):
    faults = [
        Fault("aclnnSinhGetWorkspaceSize", "status", numel=1, code=161002, text="no such tiling"),
        Fault("aclnnSinhGetWorkspaceSize", "status", numel=2, nth=7),
        Fault("aclnnSinh", "status", numel=3, nth=3, code=561000),
        Fault("aclnnSinh", "status", numel=4, nth=60, code=561002),
        Fault("aclnnSinh", "wrong", numel=1001),
        Fault("aclnnSinh", "nowrite", numel=6),
    ]
    card = make_card("Ascend310P3", faults=faults)
    result = cli(
        "run", "Sinh", "Tanh", "--dtype", "f32", "--numel", "1,2,3,4,1001,6,7", "--inplace", "no", *QUIET
    )
    sinh = [result.by_case[f"Sinh/float32/{numel}"] for numel in (1, 2, 3, 4, 1001, 6, 7)]
    assert [row["status"] for row in sinh] == ["error"] * 4 + ["wrong"] * 2 + ["ok"]
    assert "161002 (ACLNN_ERR_PARAM_INVALID): no such tiling" in sinh[0]["reason"]
    assert "aclnnSinh returned 561002" in sinh[3]["reason"]
    assert "1 of 1,001 elements differ; worst at [500]" in sinh[4]["reason"]
    assert all(row["device_us"] is None for row in sinh[:-1])
    undocumented = result.by_case["Tanh/float32/7"]
    assert (undocumented["status"], "561103" in undocumented["reason"]) == ("unsupported", True)
    assert result.code == 1
    assert len(card.reports()) == 1
    assert card.violations() == []


@pytest.mark.usefixtures("few_rounds")
def test_memory_is_planned_so_nothing_runs_out(make_card):
    card = make_card(memory_bytes=2**28, l2_bytes=2**22, hbm_gbps=200)  # so that its small filler lasts
    sizes = [*(2**20 + step for step in range(14)), 2**24, 2**27]
    rows = aclbench.run("AddRelu", dtype="float16", numel=sizes, inplace="no").set_index("numel")
    assert list(rows["status"][sizes]) == ["ok"] * 14 + ["skipped"] * 2
    assert "needs 805,306,368 bytes" in rows["reason"][2**27]
    assert "are free" in rows["reason"][2**24]  # its tensors fit, and its workspace does not
    assert_true_times(card, rows[rows["status"] == "ok"].reset_index())
    assert card.violations() == []


@pytest.mark.usefixtures("few_rounds")
def test_a_soc_that_our_table_lacks_just_works_on_the_card_that_is_named(make_card):
    card = make_card("Ascend950PR_9abc", devices=3)
    rows = aclbench.run("Tanh", **{**SMALL, "device": "npu:2"})
    assert list(zip(rows["soc"], rows["device"], rows["status"], strict=True)) == [
        ("Ascend950PR_9abc", 2, "ok")
    ]
    assert card.reports()[0].device == 2


@pytest.mark.parametrize(
    ("soc", "device", "variables", "cause"),
    [
        ("Ascend350_354f", "npu", {}, "Unsupported soc version: Ascend350"),
        ("Ascend910B3", "npu:1", {}, "sees 1 NPU, numbered from 0 (ASCEND_RT_VISIBLE_DEVICES is not set)"),
        ("Ascend910B3", "npu", {"ASCEND_RT_VISIBLE_DEVICES": "4"}, 'ASCEND_RT_VISIBLE_DEVICES="4"'),
        ("Ascend910B3", "auto", {"ASCEND_LAUNCH_BLOCKING": "1"}, "ASCEND_LAUNCH_BLOCKING"),
        ("Ascend910B3", "npu", {"LD_LIBRARY_PATH": ""}, "set_env.sh"),
    ],
)
def test_a_card_that_cannot_be_used_exits_3_with_the_cause(
    make_card, cli, monkeypatch, soc, device, variables, cause
):
    make_card(soc)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    result = cli("run", "--device", device)
    assert (result.code, result.out) == (3, "")
    assert cause in result.text
    assert "Traceback" not in result.err


@pytest.mark.usefixtures("few_rounds")
def test_auto_says_why_it_passed_over_a_broken_cann(make_card, cli, monkeypatch):
    make_card()
    monkeypatch.setenv("LD_LIBRARY_PATH", "")
    result = cli("run", "Tanh", "--dtype", "f32", "--numel", "4", *QUIET)
    assert "npu" not in {row["backend"] for row in result.rows}
    assert "no NPU: torch_npu does not load" in result.err


_THROUGH_THE_BINDING = """
import json, sys
import torch
from aclbench.backends.select import open_backend
from aclbench.ops.catalogue import BUILT_IN
from aclbench.options import Options
from aclbench.measure.data import make_storages, view
from aclbench.ops.calls import make_case, resolve

backend, results = open_backend("npu", 0, Options(), BUILT_IN), []
for op, inputs, attrs, expected in json.loads(sys.argv[1]):
    for inplace in (False, True):
        call = resolve(make_case(op, ["float32"], [(len(expected) // 2, 2)], inplace, attrs=attrs))
        storages = make_storages(call, 0)
        for storage, spec, values in zip(storages, call.inputs, inputs):
            view(storage, spec).copy_(torch.tensor(values).view(-1, 2))
        bench = backend.open(call, storages)
        results.append(bench.result(2**30).flatten().tolist())
        bench.close()
print(json.dumps(results))
"""


def test_the_worked_examples_come_out_of_both_forms(make_card):
    card = make_card()
    out = subprocess.check_output([sys.executable, "-c", _THROUGH_THE_BINDING, json.dumps(WORKED_EXAMPLES)])
    expected = [pytest.approx(example[3], abs=1e-4) for example in WORKED_EXAMPLES for _ in range(2)]
    assert json.loads(out.splitlines()[-1]) == expected
    assert card.violations() == []


@pytest.mark.usefixtures("few_rounds")
@pytest.mark.parametrize("soc", ["Ascend310P3", "Ascend910B3"])
def test_a_310p_gets_a_tiled_int8_weight_only_in_the_layout_that_its_kernel_reads(make_card, soc):
    card = make_card(soc, l2_bytes=2**24)
    shapes, layouts = ["16x64+64x64", "16x64+64x32"], ["contiguous", "contiguous+transposed"]
    rows = aclbench.run("QuantMatmulWeightNz", shape=shapes, layout=layouts)
    assert list(rows["status"]) == [*["unsupported" if "310P" in soc else "ok"] * 2, "ok", "ok"]
    assert ("--layout contiguous+transposed" in str(rows["reason"][0])) == ("310P" in soc)
    assert card.violations() == []


@pytest.mark.parametrize("preset", ["all", "nightly"])
def test_a_preset_has_that_layout_for_a_310p(preset):
    rows = aclbench.run(preset, dry_run=True, soc="310P3").query("op == 'QuantMatmulWeightNz'")
    assert set(rows.query("status == 'planned'")["layout"]) == {"contiguous+transposed"}
