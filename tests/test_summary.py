"""What `run` prints of a large run, from stored runs with chosen figures."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

from aclbench.analysis.sides import side_of
from aclbench.execution.request import make_request
from aclbench.model import Outcome
from aclbench.render.terminal import to_text
from aclbench.store.manifest import ComputeRoof
from aclbench.store.rows import case_columns
from aclbench.store.schema import to_frame
from aclbench.views.summary import summary_view
from comparisons import swept
from stores import case, store_run, timed

ROOF = {"peak_gbps": 1250, "peak_source": "user"}
STDERR_LINES = 9  # the device, why not another, the folder and the pictures


def usual(one):
    """2 us and 1000 GB/s, or 100 TFLOP/s. AddRelu has thrice the time, and a workspace of 16 B an element."""
    known = case_columns(one, None)
    us = 2 + max(known["bytes"] / 1e6, known.get("flops", 0) / 1e8)
    us *= (3 if one.op == "AddRelu" else 1) * (0.8 if one.inplace else 1) * (2 if one.impl == "torch" else 1)
    workspace = 16 * known["numel"] if one.op == "AddRelu" else 0
    return timed(one, us, query_us=5, launch_us=8, workspace_bytes=workspace)


def stored(*targets, outcome=usual, **flags):
    plan = make_request(targets, flags).plan()
    roofs = {"bfloat16": ComputeRoof(tflops=200, source="user")}
    return store_run("results", map(outcome, plan.cases), sweep=plan.sweep, compute_roofs=roofs, **ROOF)


def printed(run):
    """Its lines, and its text with the wrapping undone."""
    text = to_text(summary_view(side_of(run.manifest, to_frame(run.rows())), 0.05, None), 80)
    assert max(map(len, text.splitlines())) <= 80
    return text.splitlines(), " ".join(text.split())


def test_the_default_run_has_a_line_for_each_series_within_a_screen():
    def cautioned(one):
        advice = "the interval is still +-16.0% after 10 rounds; stop other work on the host, and run again"
        return replace(usual(one), cautions={"noisy": advice})

    run = stored(outcome=cautioned)
    lines, text = printed(run)
    assert len(lines) <= 60 - STDERR_LINES
    assert (
        sum(line.startswith(("Tanh", "Sinh", "Hardtanh", "AddRelu")) and "  " in line for line in lines) == 24
    )
    assert "Tanh/float16 2.00 893 71 13.0 10.5 MiB Tanh/bfloat16" in text
    assert "AddRelu_/float16 4.80 386 31 13.0 3.26 MiB 1.25 64 MiB" in text
    assert "AddRelu/float16/4194304 asks for 64 MiB of workspace, 2.7 times the 24 MiB" in text
    assert "noisy: 192 cases" in text
    assert f"192 cases: 192 ok `aclbench show {run.id}` has every row." in text


def test_a_few_cases_keep_their_rows_and_show_has_every_row(cli):
    assert "Tanh_/float16/4096 5.00 8.00" in printed(stored("Tanh", dtype="float16"))[1]
    shown = cli("show", stored().id)
    assert sum("/" in line and " 5.00 " in line for line in shown.out.splitlines()) == 192
    assert "AddRelu/float16/4194304 5.00 8.00 81.5 0.5 309 25 64 MiB" in shown.text


@pytest.mark.parametrize(("numel", "workspace"), [(2**22, 2**24), (256, 2**19)])
def test_a_modest_workspace_is_no_finding(numel, workspace):
    _, text = printed(store_run("results", [timed(case(numel=numel), 9, workspace_bytes=workspace)]))
    assert "iB" in text
    assert "asks for" not in text


@pytest.mark.parametrize("preset", ["all", "bandwidth", "dtypes", "llm-decode", "llm-train", "nightly"])
def test_every_preset_is_told_within_a_screen(preset):
    assert len(printed(stored(preset))[0]) <= 60


def test_of_many_series_the_slowest_stay():
    def one_slow(one):
        return timed(one, 900 if (one.op, one.inplace, one.dtype_text) == ("Sinh", False, "int8") else 3)

    lines, text = printed(stored("dtypes", outcome=one_slow))
    assert "with the longest times" in lines[1]
    assert lines[5].split()[:3] == ["Sinh/int8", "2", "900"]
    assert "The longest case is Sinh/int8/4096, at 900 us." in text


def test_products_are_set_against_the_roof_that_binds_them():
    _, text = printed(stored("llm-prefill", size="S=1,2048,4096,8192"))
    assert re.search(r"Matmul/bfloat16/contiguous\+transposed 5 35.6-\S+ \S+ 76-\d+ mem", text)
    assert "Matmul/bfloat16/contiguous+transposed 12 689-19,243 100 50 comp" in text
    assert "broadcast" not in text


def test_a_warm_series_has_no_share_of_the_memory_roof():
    _, text = printed(stored("bandwidth"))
    assert "Tanh/float16 2.00 996 80 13.0" in text
    assert "Tanh/float16/warm 2.00 996 13.0" in text


def test_every_operator_that_failed_is_named_whatever_the_number_of_reasons():
    failed = set()

    def some_fail(one):
        if not one.op.startswith("S"):
            return usual(one)
        failed.add(one.op)
        return Outcome(one, "error" if one.inplace else "wrong", f"the reason of {one.id}")

    lines, text = printed(stored("all", outcome=some_fail))
    assert len(failed) > 10
    assert {op for op in failed if f" {op} (1)" in text} == failed
    assert "more reasons" in text
    assert len(lines) <= 70


def test_merged_shards_are_summed_up_too(cli):
    plans = [make_request((), {"shard": f"{index}/2"}).plan() for index in (1, 2)]
    shards = [store_run("results", map(usual, p.cases), sweep=p.sweep, shard=p.shard).id for p in plans]
    merged = cli("merge", *shards)
    assert "Tanh/float16 2.00 893 13.0 10.5 MiB" in merged.text
    assert len((merged.out + merged.err).splitlines()) <= 60


def test_a_step_and_the_findings_on_implementations_come_first():
    Path("model.yaml").write_text(
        "cases: [{op: Tanh, dtype: float16, numel: 1..40:1, calls: 10, inplace: no}]"
    )
    assert printed(stored("model.yaml"))[0][2].startswith("Device time of a step: 800 us")
    lines, text = printed(stored(impl="aclnn,torch"))
    assert "torch takes 2.00 times the device time of aclnn at every size" in " ".join(lines[2:4])
    assert "For torch the fixed cost of a call is 3.20 us" in text
    assert len(lines) <= 60


def test_findings_keep_cold_from_warm_and_one_operator_from_another(cli):
    host = {"figures": {"query_us": 5, "launch_us": 5}}
    cold = swept(2, 1000, **host) + swept(1, 2000, inplace=True, **host)
    cold += swept(8, 500, op="Sinh", **host) + swept(8, 500, op="Sinh", inplace=True, **host)
    store_run("results", cold + swept(0.5, 4000, cache="warm"))
    text = cli("fit").text
    assert (
        "with a cold cache, the fixed cost of a call is 1.00 us (Tanh_) to 8.00 us (Sinh and 1 more)" in text
    )
    assert "The host limits throughput below 977 KiB (Sinh and 1 more) to 17.2 MiB (Tanh_) a call." in text
    assert "In place runs 1.00 (Sinh_) to 2.00 (Tanh_) times as fast" in text
    assert (
        "with a warm cache, the fixed cost of a call is 0.500 us and the sustained bandwidth is 4,000" in text
    )


def test_a_long_id_stands_whole_above_its_figures(cli):
    stored("llm-decode")
    lines = cli("show").out.splitlines()
    place = lines.index("Matmul/bfloat16/1x4096+4096x6144/contiguous+transposed")
    assert lines[place + 1].split()[:3] == ["5.00", "8.00", "52.4"]


def test_a_dry_run_does_not_send_the_reader_to_a_stored_run_for_its_other_reasons(cli):
    text = " ".join(cli("run", "all", "--dry-run", "--soc", "310P3").out.split())
    assert "more reasons; `--dry-run --format csv` has them all" in text
