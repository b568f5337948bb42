"""A case's id and a stored run as what to measure, and frames in `check` and `load`."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import aclbench
from aclbench.cann.install import log_files
from aclbench.sweep.arguments import build_sweep
from aclbench.sweep.expand import expand
from functions import TWO_KERNELS, write
from operators import listed
from profiles import kernel, write_kernels
from standin import Fault
from stores import case, store_run, timed

IDS = [
    "AddRelu_/float32+bfloat16/8x16+16/transposed+contiguous/alpha=1.2/warm",
    "Hardtanh/int32/scalar/max=6,min=0/graph/impl=torch",
    "Copy_/float16/0x4",
    "FlashAttentionScore/bfloat16/B=1,S=8,Skv=16,N=4,Nkv=2,D=64/input_layout=BSH",
]


def planned(*targets, **flags):
    return list(aclbench.run(*targets, dry_run=True, **flags)["case_id"])


def test_ids_plan_just_their_cases_and_a_flag_gives_what_they_leave_open():
    assert planned(*IDS) == IDS
    assert planned("Tanh/fp16/8", cache="both") == ["Tanh/float16/8", "Tanh/float16/8/warm"]


@pytest.fixture(scope="module")
def known_ids():
    cases = [
        *listed("CASES"),
        *(one for name in ("nightly", "dtypes") for one in expand(build_sweep([name], {}))),
    ]
    return [one.id for one in cases]


@settings(max_examples=30)
@given(st.data())
def test_any_id_reads_back_as_itself(known_ids, data):
    ids = data.draw(st.lists(st.sampled_from(known_ids), min_size=20, max_size=20, unique=True))
    assert [one.id for one in expand(build_sweep(ids, {}))] == ids


def test_an_id_of_a_function_or_a_benchmark_needs_its_file():
    write("mine.py", "def f(x): pass"), write("bench.py", TWO_KERNELS)
    assert planned("Tanh/float16/8/impl=f", impl="mine:f") == ["Tanh/float16/8/impl=f"]
    assert planned("bench.py", "Squash/float16/N=3/impl=apart") == ["Squash/float16/N=3/impl=apart"]


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("Tnah/float16/8", 'did you mean "Tanh"'),
        ("Tanh/float16", "has no shape"),
        ("Tanh/float16/8/wram", '"wram" is no part of an id'),
        ("Tanh/float16/8/alpha=2", "is not an attribute of Tanh"),
        ("Tanh/float16/8/impl=f", "module:function in --impl"),
        ("kernel:Tanh/float16/8", "`aclbench cases RUN`"),
    ],
)
def test_a_bad_id_is_refused(cli, text, told):
    result = cli("run", text, "--dry-run")
    assert (result.code, told in result.err) == (2, True), result.err


@pytest.mark.usefixtures("few_rounds")
def test_a_runs_sweep_plans_the_same_cases_with_their_sizes_and_calls(cli):
    write("mine.py", "def f(x): return x.tanh()")
    sweep = """
        step: {covers: 90%, of: calls}
        cases:
          - {op: Tanh, dtype: fp32, shape: Tx8, sizes: {T: 2}, cache: both, impl: "torch,mine:f", calls: 3}
          - {op: Mm, dtype: float32, shape: 4x8+8x2, layout: transposed, mode: graph, calls: 1}
    """
    rows = aclbench.run(write("first.yaml", sweep), device="cpu", peak_tflops=1)
    result = cli("cases", "latest", "-o", "elsewhere/again.yaml")
    assert "imports the Python ../mine.py:f" in result.out
    again, columns = (
        aclbench.run("elsewhere/again.yaml", dry_run=True, device="cpu"),
        ["case_id", "sizes", "calls"],
    )
    assert again[columns].equals(rows[columns])
    assert "step: {covers: 90.0%, of: calls}" in Path("elsewhere/again.yaml").read_text()


def test_a_stored_profile_gives_the_sweep_that_its_files_give():
    kernels = [kernel("Tanh", 10, "8,4", "FLOAT16", ("8,4", "FLOAT16"))] * 3
    aclbench.import_runs(path := write_kernels("kernel_details.csv", kernels))
    assert aclbench.cases("latest").equals(direct := aclbench.cases(path))
    assert list(direct["calls"]) == [3]


def test_check_judges_a_frames_own_figures_and_load_adds_what_the_runs_say():
    cases = [case(op) for op in ("Tanh", "Sinh")]
    for night in range(7):
        rows = [timed(one, 10 + night / 100) for one in cases]
        store_run(
            Path("results"), rows, night, cann=f"8.{night}", labels={"night": str(night)} if night else {}
        )
    tonight = aclbench.load("latest")
    assert aclbench.check(tonight).equals(aclbench.check())
    slower = tonight[tonight["op"] == "Tanh"].assign(device_us=20.0)
    device = aclbench.check(slower).query("metric == 'device_us'")
    assert list(zip(device["op"], device["verdict"], strict=True)) == [("Tanh", "regressed")]
    with pytest.raises(aclbench.InputError, match="rows of 7 runs"):
        aclbench.check(aclbench.load())

    every = aclbench.load(op="Tanh", metadata=True)
    assert list(every["cann"]) == [f"8.{night}" for night in range(7)]
    assert list(every["label_night"].fillna("none")) == ["none", *"123456"]
    assert "cann" not in aclbench.load()


@pytest.mark.usefixtures("few_rounds")
def test_a_crash_on_a_card_says_where_python_was_and_where_the_log_is(make_card, monkeypatch):
    card = make_card(faults=[Fault("aclnnTanh", "crash")], l2_bytes=2**24)
    monkeypatch.setenv("ASCEND_WORK_PATH", "/jobs/7")
    (reason,) = aclbench.run("Tanh/float32/8")["reason"]
    assert 'subject.py", line' in reason
    assert any(f"CANN's log is /jobs/7/log/*/plog/plog-{one.pid}_*.log" in reason for one in card.reports())
    assert log_files({}, 5) == "~/ascend/log/*/plog/plog-5_*.log"
    assert (
        log_files({"ASCEND_PROCESS_LOG_PATH": "/a/", "ASCEND_WORK_PATH": "/b"}, 5) == "/a/*/plog/plog-5_*.log"
    )
