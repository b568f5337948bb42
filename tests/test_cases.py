from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aclbench.api.cases import cases
from aclbench.importers.cases.fromprofile import profile_candidates
from aclbench.importers.profile.captures import Launches, Profile
from aclbench.importers.profile.discovery import Capture
from aclbench.importers.profile.tensors import Signature
from aclbench.ops.calls import resolve
from aclbench.ops.catalogue import BUILT_IN
from aclbench.ops.rules import broken_rule
from profiles import communication, kernel, write_kernels
from sweeps_made import made, planned

TWO = "FLOAT;FLOAT"


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        (kernel("Tanh", 1, "0,16"), "Tanh/float32/0x16"),
        (kernel("Relu", 1, "8", api="InplaceRelu"), "Relu_/float32/8"),
        (kernel("Add", 1, "4,8;8", "FLOAT;DT_BF16"), "Add/float32+bfloat16/4x8+8"),
        (kernel("Mul", 1, "8;", TWO, api="InplaceMuls"), "Muls_/float32/8"),
        (kernel("RealDiv", 1, "8;8", TWO, api="Unheard"), "Div/float32/8"),
        (kernel("Cast", 1, "8", out=("8", "DT_BF16"), api="InplaceCos"), "Cast/float32/8/out=bfloat16"),
        (kernel("TensorMove", 1, "8", api="Abs"), "Copy_/float32/8"),
        (kernel("ReduceSum", 1, "4,8,2;2", "FLOAT;INT64", ("8", "FLOAT")), "ReduceSum/float32/4x8x2/dim=0+2"),
        (
            kernel("ReduceSum", 1, "4,8;1", "FLOAT;INT64", ("1,8", "FLOAT")),
            "ReduceSum/float32/4x8/dim=0,keepdim=1",
        ),
        (kernel("MatMulV3", 1, "2,3;3,5", TWO, ("2,5", "FLOAT"), "Matmul"), "Matmul/float32/2x3+3x5"),
        (kernel("MatMulV3", 1, "3,2;5,3", TWO, ("2,5", "FLOAT"), "Mm"), "Mm/float32/2x3+3x5/transposed"),
        (
            kernel("MatMulV2", 1, "2,3;3,5;5", f"{TWO};FLOAT", ("2,5", "FLOAT"), "Addmm"),
            "Addmm/float32/5+2x3+3x5",
        ),
    ],
)
def test_a_kernel_becomes_the_call_that_launches_it(row, expected):
    assert made(write_kernels("k.csv", [row])) == [expected]


def test_a_call_of_several_kernels_becomes_a_case_for_each():
    rows = [kernel("Add", 2, "8;8", TWO, api="AddRelu"), kernel("Relu", 1, "8", api="AddRelu")]
    assert made(write_kernels("k.csv", rows)) == ["Add/float32/8", "Relu/float32/8"]


def test_a_profiles_sweep_is_heaviest_first_and_names_what_it_leaves_out(cli):
    rows = [
        kernel("Abs", 5, "8"),
        *[kernel("Tanh", 15, "8")] * 2,
        kernel("MatMulV3", 20, "2,3;5,3", TWO, ("2,5", "FLOAT"), "Matmul"),
        kernel("Flash\n- {op: Neg}", 35),
        kernel("Neg", 10, "8", "HIFLOAT8"),
        communication(900),
    ]
    result = cli("cases", write_kernels("k.csv", rows), "k.csv", "--top", 2, "-o", "sweep.yaml")
    assert planned() == ["Tanh/float32/8", "Matmul/float32/2x3+3x5/contiguous+transposed"]
    for told in (
        "2 cases, covering 50.0% of 0.100 ms",
        "Left out, 35.0%: not in the catalogue (Flash",
        "Left out, 10.0%: aclbench has no dtype hifloat8 (Neg)",
        "Left out, 5.0%: beyond --top 2 (Abs)",
    ):
        assert told in result.text
        assert told in Path("sweep.yaml").read_text()
    rows = cli("cases", "k.csv", "-o", "sweep.yaml", "--format", "json").rows
    assert sum(row["share"] for row in rows) == pytest.approx(1)


@pytest.mark.parametrize(
    ("text", "flags", "code", "told"),
    [
        ("a,b\n1,2\n", [], 2, "expected profiler output"),
        ('{"a": 1}', [], 2, "holds no test case"),
        ('[{"inputs":\n', [], 2, "in.txt:2: malformed JSON"),
        ("Name,Duration(us)\naclnnAbs_Abs,1\n", [], 3, "capture at Level1"),
        ("", ["--top", "0"], 2, "--top"),
        ("", ["-o", "in.txt"], 2, "end it in .yaml"),
    ],
)
def test_with_no_case_to_write_the_old_sweep_stays(cli, text, flags, code, told):
    Path("in.txt").write_text(text)
    Path("sweep.yaml").write_text("ops: [Tanh]")
    result = cli("cases", "in.txt", "-o", "sweep.yaml", *flags)
    assert (result.code, Path("sweep.yaml").read_text()) == (code, "ops: [Tanh]")
    assert told in result.err


_shapes = st.lists(st.lists(st.sampled_from("0123"), max_size=3).map(",".join), min_size=1, max_size=3)


@settings(max_examples=40)
@given(_shapes, _shapes, st.sampled_from(["FLOAT", "INT32", "BOOL"]), st.sampled_from(["FLOAT", "BOOL"]))
def test_every_case_made_from_a_kernel_is_valid_and_has_its_output(inputs, outputs, dtype, out_dtype):
    cells = ";".join(inputs), ";".join([dtype] * len(inputs)), outputs[0], out_dtype
    dense = [name for name, op in BUILT_IN.items() if op.aliases.line]
    launches = [Launches(Signature.from_cells(name, cells), f"aclnn{name}", None, [1]) for name in dense]
    candidates = profile_candidates(Profile(Capture(()), launches), BUILT_IN)
    output = launches[0].signature.outputs[0]
    for case in filter(None, (candidate.case for candidate in candidates)):
        assert broken_rule(case, None) is None
        assert (output.shape, output.dtype) in [(spec.shape, spec.dtype) for spec in resolve(case).outputs]


def test_the_llm_sweep_covers_a_third_of_its_compute_time(shared):
    frame = cases(shared / "data/profiles/910b_cann8.3_llm_ascend_pt", output="sweep.yaml")
    kept = frame[frame["case_id"].notna()]
    assert kept["share"].sum() >= 0.35
    assert planned() == kept["case_id"].tolist()
    assert "FlashAttentionScoreGrad 27.3%" in Path("sweep.yaml").read_text()
