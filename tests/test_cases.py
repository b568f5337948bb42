import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aclbench.api.cases import cases
from aclbench.dtypes import parse_dtype
from aclbench.importers.cases.fromprofile import profile_candidates
from aclbench.importers.cases.vendor import vendor_candidates
from aclbench.importers.profile.captures import Launches, Profile
from aclbench.importers.profile.discovery import Capture
from aclbench.importers.profile.tensors import Signature
from aclbench.ops.calls import resolve
from aclbench.ops.catalogue import BUILT_IN
from aclbench.ops.rules import broken_rule
from aclbench.sweep.expand import expand
from aclbench.sweep.files import read_sweep
from profiles import communication, kernel, write_csv, write_kernels

TWO = "FLOAT;FLOAT"


def planned(path="sweep.yaml"):
    return [case.id for case in expand(read_sweep(Path(path)))]


def made(*paths):
    """The ids in the written sweep, which must be those that the frame lists."""
    frame = cases(*paths, output="sweep.yaml")
    assert planned() == frame["case_id"].dropna().tolist()
    return planned()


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


def tensor(dtype, *shape):
    return {"name": "", "type": "tensor", "dtype": dtype, "shape": list(shape), "range_values": [-5, 5]}


def scalar(dtype, value, name=None, kind="scalar"):
    return {"name": name, "type": kind, "dtype": dtype, "shape": None, "range_values": value}


def write_atk(*calls):
    Path("atk.json").write_text(
        json.dumps([{"aclnn_name": name, "inputs": inputs} for name, *inputs in calls])
    )
    return "atk.json"


def test_atk_cases_keep_dtypes_broadcasting_and_scalars(cli):
    path = write_atk(
        ("Hardtanh", tensor("fp16", 4), scalar("fp16", ["-inf"], "clipValueMin"), scalar("fp16", [6])),
        ("AddRelu", tensor("fp32", 4, 1), tensor("bf16", 8), scalar("fp32", 1.5)),
        ("AddRelu", tensor("int8", 4), tensor("int8", 4), scalar("int8", [2, 5])),
        ("InplaceRelu", tensor("bf16"), scalar("non_param", "NCHW", "format", "attr")),
        ("InplaceRelu", tensor("bf16"), scalar("non_param", "ND", "format", "attr")),
        ("Amax", tensor("fp32", 2, 3, 4), [scalar("int", 0), scalar("int", 2)], scalar("attr_bool", True)),
        ("Tanh", tensor("fp64", 4)),
        ("Tanh", tensor("fp8e4m3", 4)),
        ("Unheard", tensor("fp16", 4)),
        ("Unheard", tensor("fp16", 8)),
    )
    assert made(path) == [
        "Hardtanh/float16/4/max=6,min=-inf",
        "AddRelu/float32+bfloat16/4x1+8/alpha=1.5",
        "AddRelu/int8/4/alpha=2",
        "Relu_/bfloat16/scalar",
        "Amax/float32/2x3x4/dim=0+2,keepdim=1",
        "Tanh/float64/4",
    ]
    text = cli("cases", path, "-o", "sweep.yaml").text
    assert "6 cases, from 7 of the vendor's (1 duplicate merged)" in text
    assert "Included, 1 case: will be unsupported: Tanh takes" in text
    assert "Left out, 2 cases: not in the catalogue (Unheard)" in text
    assert 'Left out, 1 case: aclbench has no dtype "fp8e4m3" (Tanh)' in text


def test_ttk_cells_are_parsed_and_never_run(tmp_path):
    calls = write_csv(
        "ttk_calls.csv",
        [
            ["api_name", "tensor_dtypes", "tensor_view_shapes", "attributes"],
            ["aclnnTanh", "('int32', 'float16')", "((2, 3), (2, 3))", "{}"],
            ["aclnnHardtanh", "('float32',)", "((8,), (8,))", "{'clipValueMin': -inf, 'clipValueMax': 6}"],
            ["aclnnInplaceAdd", "('float32', 'float16')", "((4, 8), (8,))", "{'alpha': 2}"],
            ["aclnnAbs", "('float32',)", "__import__('os').mkdir('ran')", ""],
        ],
        delimiter=";",
        encoding="utf-16",
    )
    kernels = write_csv(
        "ttk_kernels.csv",
        [
            ["input_shapes", "op_name", "input_dtypes", "output_dtypes", "is_enabled"],
            ["((4,), (4,))", "real_div", "('float16', 'float16')", "('float16',)", "True"],
            ["((-1,),)", "tanh", "('float16',)", "('float16',)", "True"],
            ["((4,),)", "tanh", "('float16',)", "('float16',)", "FALSE"],
        ],
    )
    assert (
        made(calls, kernels)
        == made(tmp_path)
        == [
            "Tanh/int32/2x3/out=float16",
            "Hardtanh/float32/8/max=6,min=-inf",
            "Add_/float32+float16/4x8+8/alpha=2",
            "Div/float16/4",
        ]
    )
    reasons = cases(calls, kernels)["reason"].dropna().tolist()
    assert reasons == ["a cell is not a plain tuple", "a shape is dynamic", "disabled in the file"]
    assert not (tmp_path / "ran").exists()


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


@given(_shapes, _shapes, st.sampled_from(["FLOAT", "INT32", "BOOL"]), st.sampled_from(["FLOAT", "BOOL"]))
def test_every_case_made_from_a_kernel_is_valid_and_has_its_output(inputs, outputs, dtype, out_dtype):
    cells = ";".join(inputs), ";".join([dtype] * len(inputs)), outputs[0], out_dtype
    dense = [name for name, op in BUILT_IN.items() if not op.arguments]
    launches = [Launches(Signature.from_cells(name, cells), f"aclnn{name}", None, [1]) for name in dense]
    candidates = profile_candidates(Profile(Capture(()), launches), BUILT_IN)
    output = launches[0].signature.outputs[0]
    for case in filter(None, (candidate.case for candidate in candidates)):
        assert broken_rule(case, None) is None
        assert (output.shape, output.dtype) in [(spec.shape, spec.dtype) for spec in resolve(case).outputs]


_junk = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.sampled_from(["tensor", "fp16", "int8", "nan"]),
    lambda inner: st.lists(inner, max_size=3),
    max_leaves=4,
)
_entries = st.dictionaries(st.sampled_from(["name", "type", "dtype", "shape", "range_values"]), _junk) | _junk


@given(st.sampled_from(["Hardtanh", "ReduceSum", "Softmax", "Muls"]), st.lists(_entries, max_size=3))
def test_any_atk_case_is_kept_or_has_a_reason(tmp_path_factory, name, entries):
    path = tmp_path_factory.getbasetemp() / "junk.json"
    path.write_text(json.dumps([{"aclnn_name": name, "inputs": [tensor("fp16", 4), *entries]}]))
    (candidate,) = vendor_candidates(path, BUILT_IN)
    assert candidate.case or candidate.remark


def test_every_dtype_and_shape_of_the_vendors_files_becomes_a_valid_case(shared):
    frame = cases(shared / "data/atk", output="sweep.yaml")
    assert frame["case_id"].notna().all()
    swept = expand(read_sweep(Path("sweep.yaml")))
    assert [broken_rule(case, "A2") for case in swept] == [None] * len(frame)
    have = {(case.op, *((t.dtype, t.shape) for t in resolve(case).inputs)) for case in swept}
    for path in shared.glob("data/atk/*/*.json"):
        for theirs in json.loads(path.read_text()):
            tensors = [(parse_dtype(i["dtype"]), tuple(i["shape"])) for i in theirs["inputs"] if i["shape"]]
            assert (theirs["aclnn_name"], *tensors) in have
    assert frame["count"].sum() == 1663


def test_the_llm_sweep_covers_a_third_of_its_compute_time(shared):
    frame = cases(shared / "data/profiles/910b_cann8.3_llm_ascend_pt", output="sweep.yaml")
    kept = frame[frame["case_id"].notna()]
    assert kept["share"].sum() >= 0.35
    assert planned() == kept["case_id"].tolist()
    assert "FlashAttentionScoreGrad 27.3%" in Path("sweep.yaml").read_text()
