"""What `cases` writes of a model's step: each case's calls, the share covered, and the communication."""

from pathlib import Path

import pytest

import aclbench
from aclbench.sweep.expand import expand
from aclbench.sweep.files import read_sweep
from profiles import HEADER, communication, kernel, write_csv, write_kernels


def write_steps(path, *steps):
    rows = [[*row, number] for number, step in enumerate(steps, 7) for row in step]
    return write_kernels(path, rows, [*HEADER, "Step Id"])


def written(*paths, **options):
    """Each case's calls, the step and the summary. The frame must have the calls that the file has."""
    frame = aclbench.cases(*paths, output="s.yaml", **options)
    sweep = read_sweep(Path("s.yaml"))
    calls = {case.id: case.calls for case in expand(sweep)}
    assert frame["calls"].dropna().tolist() == list(filter(None, calls.values()))
    return calls, sweep.step, " ".join(frame.attrs["summary"])


STEP = [*[kernel("Tanh", 20, "8")] * 3, kernel("Abs", 30, "8"), kernel("Unheard", 10), communication(500)]
CALLS = {"Tanh/float32/8": 3, "Abs/float32/8": 1}


@pytest.mark.parametrize("steps_of_ranks", [[1], [4], [1, 1], [2, 3]])
def test_calls_and_communication_are_of_one_step_on_one_card(steps_of_ranks):
    for rank, steps in enumerate(steps_of_ranks):
        write_steps(f"job/rank{rank}/kernel_details.csv", *[STEP] * steps)
    calls, step, told = written("job")
    assert calls == CALLS
    assert (step.share, step.of, step.communication_us) == (0.9, "time", 500)
    assert "Communication is left out: 0.500 ms a step" in told
    assert "Communication is left out" in Path("s.yaml").read_text()
    assert "rounded" not in told


def test_top_lowers_the_share_and_the_older_columns_stay(cli):
    path = write_steps("k.csv", STEP, STEP)
    calls, step, _ = written(path, top=1)
    assert (calls, step.share) == ({"Tanh/float32/8": 3}, 0.6)
    header, first, *_ = cli("cases", path, "-o", "s.yaml", "--format", "csv").out.splitlines()
    assert header == "case_id,op,count,total_us,share,reason,calls"
    assert first == "Tanh/float32/8,Tanh,6,120.0,0.6,,3"


def test_shapes_that_change_with_each_step_keep_their_operators_time():
    steps = [[kernel("Tanh", 100, str(length))] * 2 for length in range(1, 11)]
    calls, step, told = written(write_steps("k.csv", *steps))
    assert (len(calls), sum(filter(None, calls.values())), step.share) == (10, 2, 1)
    assert "The calls of 10 cases differ among the steps" in told


def test_a_kernel_of_one_step_in_four_has_no_calls_and_is_not_covered():
    usual = [kernel("Tanh", 75, "8")]
    calls, step, told = written(write_steps("k.csv", usual, usual, usual, [*usual, kernel("Abs", 100, "8")]))
    assert (calls, step.share) == ({"Tanh/float32/8": 1, "Abs/float32/8": None}, 0.75)
    assert "take 0.0750 ms, where the mean step has 0.100 ms" in told


def test_neither_a_capture_without_shapes_nor_a_test_case_changes_the_calls():
    level0 = write_csv("level0.csv", [["Name", "Duration(us)"], ["aclnnAbs_Abs", 900]])
    header = ["api_name", "tensor_dtypes", "tensor_view_shapes"]
    rows = [[f"aclnn{op}", "('float32',)", "((8,), (8,))"] for op in ("Abs", "Neg")]
    calls, step, _ = written(write_steps("k.csv", STEP), level0, write_csv("ttk.csv", [header, *rows]))
    assert (calls, step.share) == ({**CALLS, "Neg/float32/8": None}, 0.9)
    assert written("ttk.csv")[1] is None


@pytest.mark.parametrize(
    ("kind", "shapes", "formats", "out", "expected"),
    [
        ("BatchMatMulV2", "2,4,64,16;2,4,16,32", "ND;ND", "2,4,64,32", "Matmul/float16/2x4x64x16+2x4x16x32"),
        ("BatchMatMulV2", "2,4,64,16;2,4,16,32", "N/A", "2,4,64,32", None),
        ("BatchMatMulV2", "2,64,16;2,16,32", "ND;FRACTAL_NZ", "2,64,32", None),
        ("MatMulV2", "8,64;2,4,16,16", "ND;FRACTAL_NZ", "8,32", "MatmulWeightNz/float16/8x64+64x32"),
        ("MatMulV2", "8,64;64,32", "ND;FRACTAL_NZ", "8,32", "MatmulWeightNz/float16/8x64+64x32"),
        ("MatMulV2", "8,64;2,4,16,16", "ND;ND", "8,32", None),
        ("MatMulV2", "8,64;64,32", "FRACTAL_NZ;FRACTAL_NZ", "8,32", None),
        (
            "GroupedMatmul",
            "8,64;4,64,32",
            "ND;FRACTAL_NZ",
            "8,32",
            "GroupedMatmulWeightNz/float16/8x64+4x64x32",
        ),
    ],
)
def test_a_product_is_in_nz_where_its_format_says_so(kind, shapes, formats, out, expected):
    row = kernel(kind, 1, shapes, "FLOAT16;FLOAT16", (out, "FLOAT16"), "Matmul")
    rows = [[*row, formats], [*kernel("Abs", 1, "8"), "ND"]]
    frame = aclbench.cases(write_kernels("k.csv", rows, [*HEADER, "Input Formats"]))
    assert set(frame["case_id"].dropna()) - {"Abs/float32/8"} == ({expected} if expected else set())


def test_the_llm_step_has_its_layers_and_its_communication(shared):
    calls, step, _ = written(shared / "data/profiles/910b_cann8.3_llm_ascend_pt")
    assert [count for case, count in calls.items() if case.startswith("FlashAttention")] == [28, 28]
    assert (step.share, step.communication_us) == (pytest.approx(0.992), pytest.approx(420_174, abs=1))
