import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aclbench.api.cases import cases
from aclbench.dtypes import parse_dtype
from aclbench.importers.cases import limits
from aclbench.importers.cases.vendor.files import vendor_candidates
from aclbench.ops.calls import resolve
from aclbench.ops.catalogue import BUILT_IN
from aclbench.ops.rules import broken_rule
from aclbench.sweep.expand import expand
from aclbench.sweep.files import read_sweep
from profiles import write_csv
from sweeps_made import made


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


def attr(name, value):
    if isinstance(value, list):
        return [attr(name, item) for item in value]
    return scalar(type(value).__name__, value, name, "attr")


def half(*shape):
    return tensor("fp16", *shape)


def convolution(*bias, transposed=False, groups=1):
    window = [attr("stride", [2, 2]), attr("padding", [1, 0]), attr("dilation", [1, 1])]
    rest = [attr("transposed", transposed), attr("outputPadding", [0, 0]), attr("groups", groups)]
    return "Convolution", half(2, 4, 9, 9), half(4, 4, 3, 3), *bias, *window, *rest, attr("cubeMathType", 1)


def check(path, expected, told):
    """A case must also come back from the sweep file as it went in."""
    (candidate,) = vendor_candidates(Path(path), BUILT_IN)
    assert (candidate.case and candidate.case.id) == expected
    assert told in candidate.remark if told else candidate.remark is None
    assert not expected or made(path) == [expected]


@pytest.mark.parametrize(
    ("call", "expected", "told"),
    [
        (("Mm", half(3, 5), half(5, 7), half(3, 7), attr("cubeMathType", 0)), "Mm/float16/3x5+5x7", None),
        (
            ("Mm", half(3, 5), half(5, 7), tensor("fp32", 3, 7), attr("cubeMathType", 1)),
            "Mm/float16/3x5+5x7/cube_math_type=1,out=float32",
            None,
        ),
        (("Mm", half(3, 5), half(5, 7), half(7, 3)), None, "its out has another shape"),
        (("Mm", half(3, 5), half(5, 7), half(3, 7), half(3, 7)), None, "more tensors"),
        (("Mm", half(3, 5), half(5, 7), scalar("non_param", "FRACTAL_NZ", "format")), None, "private format"),
        (("Cast", half(5), attr("dtype", 3)), "Cast/float16/5/out=int32", None),
        (("Cast", half(5), attr("dtype", 99)), None, 'no dtype "99"'),
        (("Abs", half(5) | {"type": " Tensor"}), "Abs/float16/5", None),
        (
            ("Mean", half(3, 5), attr("dims", [0]), attr("keepdim", True), attr("dtype", 0)),
            "Mean/float16/3x5/dim=0,keepdim=1,out=float32",
            None,
        ),
        (("Softmax", half(3, 5), attr("dim", "rows")), None, "its dim is not one"),
        (
            ("RmsNorm", half(3, 8), half(8), attr("epsilon", 0.5), attr("kernelType", 2)),
            "RmsNorm/float16/3x8+8/eps=0.5",
            'does not take its "kernelType"',
        ),
        (("Cat", [half(2, 3), half(4, 3)], attr("dim", 0)), "Cat/float16/2x3+4x3/dim=0", None),
        (("Cat", [half(2, 3), tensor("fp32", 2, 3)], attr("dim", 0)), None, "another dtype"),
        (
            ("ForeachAddListV2", [half(3), half(5)], [half(3), half(5)], scalar("fp32", 3.0, "alpha")),
            "ForeachAddList/float16/3+5/alpha=3",
            None,
        ),
        (("ForeachMulScalar", [half(3)], half(1)), "ForeachMulScalar/float16/3", "another version"),
        (("ForeachMulList", [half(3), half(5)], [half(3), half(1)]), None, "its y has another shape"),
        (("Gather", half(4, 9), attr("dim", 1), tensor("int64", 4, 2)), "Gather/float16/4x9+4x2/dim=1", None),
        (("Gather", half(4, 9), attr("dim", 1), tensor("int32", 4, 2)), None, "its index has another dtype"),
        (("Sort", half(9), attr("stable", False), attr("dim", -1)), "Sort/float16/9", "its own stable"),
        (
            ("AdaptiveAvgPool2dBackward", half(1, 2, 3, 4), half(1, 2, 9, 8)),
            "AdaptiveAvgPool2dBackward/float16/1x2x9x8/output_size=3+4",
            None,
        ),
        (convolution(half(4)), "Convolution/float16/2x4x9x9+4x4x3x3/padding=1+0,stride=2", None),
        (convolution(), "Convolution/float16/2x4x9x9+4x4x3x3/padding=1+0,stride=2,with_bias=0", None),
        (convolution(transposed=True), None, "its transposed is not the one"),
        (convolution(groups=2), None, "its groups is not the one"),
        ((*convolution(), scalar("non_param", "NHWC", "format")), None, "channels come last"),
    ],
)
def test_an_atk_case_is_the_vendors_call_or_says_how_it_differs(call, expected, told):
    check(write_atk(call), expected, told)


@pytest.mark.parametrize(
    ("name", "shapes", "attributes", "output", "expected", "told"),
    [
        ("log_softmax_v2", "((3, 5),)", {"axes": [0]}, "", "LogSoftmax/float32/3x5/dim=0", None),
        ("softmax_v2", "((3, 5),)", {"axes": [0, 1]}, "", None, "its dim is not one"),
        ("softmax_v2", "((3, 5),)", {"half_to_float": True}, "", None, "no attribute"),
        ("rms_norm", "((3, 8), (8,))", {"epsilon": 0.5}, "", "RmsNorm/float32/3x8+8/eps=0.5", None),
        (
            "reduce_min",
            "((3, 5),)",
            {"axes": [0], "keep_dims": True},
            "((1, 5),)",
            "Amin/float32/3x5/dim=0,keepdim=1",
            None,
        ),
        ("reduce_min", "((3, 5),)", {}, "((5,),)", None, "its output has another shape"),
        ("adds", "((3, 5))", {"value": 0.25}, "", "Adds/float32/3x5/other=0.25", None),
        ("gelu_v2", "((3,),)", {"approximate": "tanh"}, "", "GeluV2/float32/3/approximate=1", None),
        ("tanh_grad", "((3, 5), (5,))", {}, "", "TanhBackward/float32/5+3x5", None),
        ("exp", "((3,),)", {"base": -1.0, "scale": 1.0}, "", "Exp/float32/3", None),
        ("exp", "((3,),)", {"base": 2.0}, "", None, 'no attribute "base"'),
        ("abs", "((3,), (3,))", {}, "", None, "more inputs"),
        ("scatter_add", "((3,), (3,), (3,))", {}, "", None, "other work"),
        ("foreach_abs", "(((3,), (2, 5)),)", {}, "", "ForeachAbs/float32/3+2x5", None),
        ("layer_norm", "((3, 8), (8,), (8,))", {"begin_norm_axis": 1}, "", "LayerNorm/float32/3x8+8+8", None),
        ("layer_norm", "((3, 8), (8,), (8,))", {"begin_norm_axis": 0}, "", None, "begin_norm_axis"),
        (
            "mat_mul_v3",
            "((3, 5), (7, 5), None, None)",
            {"transpose_x2": True},
            "((3, 7),)",
            "Matmul/float32/3x5+5x7/contiguous+transposed",
            None,
        ),
        ("mat_mul_v3", "((3, 5), (5, 7), (7,), None)", {}, "", "Addmm/float32/7+3x5+5x7", None),
        (
            "batch_mat_mul_v3",
            "((2, 5, 3), (5, 7))",
            {"adj_x1": True, "enable_hf32": True},
            "",
            "Matmul/float32/2x3x5+5x7/transposed+contiguous/cube_math_type=3",
            None,
        ),
    ],
)
def test_a_ttk_kernel_becomes_the_call_that_launches_it(name, shapes, attributes, output, expected, told):
    header = ["op_name", "input_shapes", "input_dtypes", "attributes", "output_shapes"]
    check(
        write_csv("ttk.csv", [header, [name, shapes, "('float32')", str(attributes), output]]), expected, told
    )


def test_ttks_older_columns_are_read():
    header = ["op_name", "stc_inputs", "stc_input_dtypes", "other_runtime_params"]
    path = write_csv("ttk.csv", [header, ["softmax_v2", "((3, 5),)", "('bfloat16',)", "{'axes': [0]}"]])
    assert made(path) == ["Softmax/bfloat16/3x5/dim=0"]


@pytest.mark.parametrize("data", [b"", b"op_name,input_shapes\n", b'[{"inputs":', b"a,b\n1,2\n", None])
def test_a_bad_file_is_a_warning_in_a_folder_and_an_error_alone(cli, data):
    Path("st").mkdir()
    Path(write_atk(("Abs", half(3)))).rename("st/arch22_atk_aclnnAbs.json")
    bad = Path("st/ttk_bad.csv")
    bad.symlink_to("nowhere") if data is None else bad.write_bytes(data)
    result = cli("cases", "st", "-o", "sweep.yaml")
    assert (result.code, f"passed over a file: {bad}" in result.err) == (0, True)
    assert made("st") == ["Abs/float16/3"]
    assert cli("cases", "st", bad, "-o", "sweep.yaml").code == 2


@pytest.mark.parametrize("limit", ["MAX_CASES", "LIMIT_BYTES"])
def test_a_sweep_that_run_would_refuse_is_written_with_a_warning(cli, monkeypatch, limit):
    path = write_atk(("Abs", half(3)), ("Abs", half(4)))
    assert "takes at most" not in cli("cases", path, "-o", "sweep.yaml").err
    monkeypatch.setattr(limits, limit, 1)
    result = cli("cases", path, "-o", "sweep.yaml")
    assert (result.code, "has 2 cases" in result.err, "takes at most" in result.err) == (0, True, True)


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


@given(
    st.sampled_from(["Hardtanh", "ReduceSum", "Softmax", "Muls", "Cast", "Sort", "Cat", "MaxPool2dWithMask"]),
    st.lists(_entries, max_size=3),
)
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
