"""`aclbench profile`: whole on a CPU; elsewhere, the calls to the profiler and the reading of its files."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import aclbench
from aclbench.analysis.kernels import kernel_rows
from aclbench.errors import NothingToDo
from aclbench.importers.profile.kernels import read_kernels
from aclbench.importers.profile.launches import between_fences, read_capture, within_ranges
from aclbench.messages import FENCE_NUMELS, LAUNCHES_FILE, TRACE_FILE
from aclbench.render.blocks import Table
from aclbench.views.profile import profile_view
from forkserver import WITH_TORCH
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


# The stand-in has no profiler, so only starting and stopping it are replaced; the wheel checks the arguments.
_CAPTURE = """
import os, sys
from functools import partial
from unittest import mock
from aclbench.backends.capture import capture
from aclbench.backends.select import open_backend
from aclbench.ops.catalogue import BUILT_IN
from aclbench.options import Options
from aclbench.measure.batch import Measurer
from aclbench.messages import Beacon
from aclbench.ops.calls import make_case

backend, shared = open_backend("npu", 0, Options(), BUILT_IN), os.memfd_create("beacon")
os.ftruncate(shared, Beacon.SIZE)
beacon = Beacon(shared)
from torch_npu import profiler

cases = [make_case("AddRelu", ["float16"], [(64,)], True, cache=cache) for cache in ("cold", "warm")]
then = partial(capture, backend, into=".", beacon=beacon)
with mock.patch.object(profiler.profile, "start", autospec=True) as start:
    with mock.patch.object(profiler.profile, "stop"):
        list(Measurer(backend, beacon, Options()).measure(cases, 60, 1, then))
used = start.call_args.args[0].prof_if
assert used.activities == {profiler.ProfilerActivity.NPU}
assert used.experimental_config._profiler_level == profiler.ProfilerLevel.Level1
assert used.experimental_config._aic_metrics == profiler.AiCMetrics.PipeUtilization
"""


def test_the_npu_capture_fits_the_installed_torch_npu(make_card):
    card = make_card()
    subprocess.run([sys.executable, "-c", WITH_TORCH + _CAPTURE], check=True)
    (listing,) = Path().glob(f"*/{LAUNCHES_FILE}")
    assert json.loads(listing.read_text()) == ["AddRelu_/float16/64", "AddRelu_/float16/64/warm"] * 9
    assert card.violations() == []


def npu_capture(launches, ids):
    """What the profiler would leave, with the filler and a restoring copy between the launches."""
    rows = []
    for kernels in launches:
        rows += [("TensorMove", 64, 1.5), ("Fill", 10**8, 240), ("Fill", FENCE_NUMELS[0], 1)]
        rows += [*((kind, 64, time) for kind, time in kernels), ("Fill", FENCE_NUMELS[1], 1)]
    lines = [
        f'aclnnX_{kind},{kind},AI_VECTOR_CORE,{n}\t,{us},"""{size}""",0.3,{0.9 if us == 90 else 0.1}'
        for n, (kind, size, us) in enumerate(rows)
    ]
    output = Path("capture/host_ascend_pt/ASCEND_PROFILER_OUTPUT")
    output.mkdir(parents=True)
    header = (
        "Name,Type,Accelerator Core,Start Time(us),Duration(us),Output Shapes,aiv_vec_ratio,aiv_mte2_ratio"
    )
    (output / "kernel_details.csv").write_text("\n".join([header, *reversed(lines), ""]))
    (output / TRACE_FILE).write_text('[{"ph": "X", "name": "kernel"}]')
    Path("capture", LAUNCHES_FILE).write_text(json.dumps(ids))
    return Path("capture")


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
