"""`aclbench profile`: whole on a CPU; elsewhere, the calls to the profiler and the reading of its files."""

import json
from pathlib import Path

import pytest

import aclbench
from aclbench.analysis.kernels import kernel_rows
from aclbench.errors import NothingToDo
from aclbench.importers.profile.kernelfiles import read_kernels
from aclbench.importers.profile.launches import between_fences, read_capture, within_ranges
from aclbench.render.blocks import Note, Table
from aclbench.views.profile import profile_view
from profiles import npu_capture
from stores import case, store_run, timed

CHAIN = ["Cast", "Cast", "Add", "Relu", "Cast"]


def test_a_cpu_profile_gives_each_case_its_operators_and_writes_a_trace(cli):
    result = cli(
        "profile",
        "AddRelu",
        "Tanh",
        "--dtype",
        "f32,f64",
        "--numel",
        "4096",
        "--device",
        "cpu",
        "--format",
        "json",
    )
    kernels = {}
    for row in result.rows:
        kernels.setdefault(row["case_id"], []).append(row["kernel"])
    assert kernels["AddRelu/float32/4096"] == kernels["AddRelu_/float32/4096"] == ["aten::add", "aten::relu_"]
    assert (kernels["Tanh_/float32/4096"], kernels["Tanh/float64/4096"]) == (["aten::tanh_"], [None])
    assert all(row["kernel_us"] > 0 < row["device_us"] for row in result.rows if row["status"] == "ok")
    (trace,) = Path("plots").glob("*-trace.json")
    assert "Tanh/float32/4096" in {
        event.get("name") for event in json.loads(trace.read_text())["traceEvents"]
    }
    assert result.code == 0


def test_without_msprof_it_exits_3(make_card, cli):
    make_card()
    result = cli("profile", "Tanh")
    assert (result.code, "msprof is not on PATH" in result.err, aclbench.runs().empty) == (3, True, True)


@pytest.mark.usefixtures("few_rounds")
def test_an_npu_profile_through_torch_npu_gives_each_case_its_kernels(make_card, cli):
    card = make_card(msprof=True, l2_bytes=2**24)
    rows = cli(
        "profile", "AddRelu_", "--dtype", "f16", "--numel", 2**16, "--cache", "both", "--format", "json"
    ).rows
    assert [row["kernel"].rpartition("_")[2] for row in rows] == CHAIN * 2
    for row in rows:
        true_us = card.true_device_us(
            "AddRelu", "float16", 2**16, "warm" if "warm" in row["case_id"] else "cold", True
        )
        assert row["kernels_us"] == pytest.approx(true_us, rel=0.01)
        assert row["vector_share"] == 0.5
    assert card.violations() == []


def test_npu_kernels_go_to_their_cases_whether_a_call_has_five_or_one_or_none():
    cases = [case("AddRelu"), case("Tanh"), case("Tanh", numel=0)]
    launches = [own for us in (2, 90, 3) for own in ([(kind, us) for kind in CHAIN], [("Fill", us)], [])]
    found, events = read_capture(npu_capture(launches, [one.id for one in cases] * 3), "npu")
    store_run("results", [timed(one, 20) for one in cases])
    rows = kernel_rows(aclbench.load(), found)
    assert list(rows["kernel"][:6]) == [f"aclnnX_{kind}" for kind in (*CHAIN, "Fill")]
    assert (list(rows["kernels"]), list(rows["kernels_us"])) == ([5] * 5 + [1, 0], [15] * 5 + [3, 0])
    assert len(events) == 1
    assert list(rows["mte2_share"][:6]) == pytest.approx([(90 * 0.9 + 5 * 0.1) / 95] * 6, abs=1e-4)
    (table,) = (block for block in profile_view(rows) if isinstance(block, Table))
    assert [cells[-1] for cells in table.filled[1][:2]] == ["", "MTE2 86%"]


@pytest.mark.parametrize("core", ["AI_VECTOR_CORE", "MIX_AIV"])
def test_the_outer_task_is_named_beside_a_mix_kernel(core):
    found, _ = read_capture(npu_capture([[("ReduceSum", 4.8)]], [case("Tanh").id], core), "npu")
    store_run("results", [timed(case("Tanh"), 6.9)])
    (note,) = (
        block for block in profile_view(kernel_rows(aclbench.load(), found)) if isinstance(block, Note)
    )
    assert ("outer task of each MIX kernel" in note.text) == (core == "MIX_AIV")


def test_a_capture_that_lost_a_launch_is_not_guessed_at():
    with pytest.raises(NothingToDo, match="1 of 2 launches"):
        read_capture(npu_capture([[("Tanh", 2)]], ["a", "b"]), "npu")


def test_fills_in_a_real_profile_serve_as_fences(shared):
    path = shared / "data/profiles/910b_2025-01_level1_ascend_pt/ASCEND_PROFILER_OUTPUT/kernel_details.csv"
    kernels = read_kernels(path)
    fill = next(kernel for kernel in kernels if kernel.type == "Fill" and kernel.tensors[2] == '"1"')
    following = kernels[kernels.index(fill) :][:6]
    closing = fill._replace(tensors=("", "", '"2"', ""))
    (found,) = between_fences([*following, closing], (1, 2))
    assert [(ran.name, ran.duration_us) for ran in found] == [(k.name, k.duration_us) for k in following[1:]]


def test_gpu_kernels_belong_to_the_range_that_queued_them_however_late_they_run():
    def event(kind, ts, dur, correlation=None):
        return {
            "ph": "X",
            "cat": kind,
            "name": f"{kind}{correlation}",
            "ts": ts,
            "dur": dur,
            "args": {"correlation": correlation},
        }

    events = [event("user_annotation", 10, 10), event("user_annotation", 30, 10)]
    for correlation, queued in enumerate((5, 11, 15, 25, 31)):
        events += [
            event("cuda_runtime", queued, 1, correlation),
            event("kernel", 100 + queued, 2, correlation),
        ]
    assert [[ran.name for ran in own] for own in within_ranges(events, "cuda")] == [
        ["kernel1", "kernel2"],
        ["kernel4"],
    ]
