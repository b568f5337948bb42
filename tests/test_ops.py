"""The core operators' rules and references, against the vendor's API pages."""

import csv
import itertools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from aclbench.dtypes import ORDINARY, parse_dtype, promote
from aclbench.errors import InputError
from aclbench.measure.reference import expectations
from aclbench.ops.calls import Malformed, make_case, resolve
from aclbench.ops.catalogue import BUILT_IN
from aclbench.ops.geometry import broadcast
from aclbench.ops.rules import accepted_dtypes, broken_rule
from aclbench.ops.tensors import tensor_spec
from aclbench.parsing.values import parse_dtypes, parse_shapes
from aclbench.socs import SOCS, family_of, parse_soc

WORKED_EXAMPLES = [
    ("Hardtanh", [[0, 1, 2, 3]], {"min": 1.2, "max": 2.4}, [1.2, 1.2, 2, 2.4]),
    ("Tanh", [[0, 1, 2, 3]], {}, [0, 0.761594, 0.964028, 0.995055]),
    (
        "Sinh",
        [[0.1, 0.2, 0.3, 0.4, 1.5, 2.6, 3.7, 4.8]],
        {},
        [0.100167, 0.201336, 0.304520, 0.410752, 2.129279, 6.694732, 20.211290, 60.751094],
    ),
    ("Sinh", [[1, 2, 3, 4]], {}, [1.1752, 3.6269, 10.0179, 27.2899]),
    (
        "AddRelu",
        [[0, 1, 2, 3, 4, 5, 6, 7], [1, 1, 1, 2, 2, 2, 3, 3]],
        {"alpha": 1.2},
        [1.2, 2.2, 3.2, 5.4, 6.4, 7.4, 9.6, 10.6],
    ),
]


def case(op, dtype="float32", shape="4x4", inplace=False, layout="contiguous", **attrs):
    return make_case(op, parse_dtypes(dtype)[0], parse_shapes(shape), inplace, layout, attrs)


@pytest.mark.parametrize(("op", "inputs", "attrs", "expected"), WORKED_EXAMPLES)
def test_the_reference_gives_the_worked_examples(op, inputs, attrs, expected):
    call = resolve(case(op, shape=str(len(expected)), **attrs))
    ((_, _, result, *_),) = expectations(
        call, [torch.tensor(values, dtype=torch.float64) for values in inputs]
    )
    assert result.tolist() == pytest.approx(expected, abs=1e-4)


def test_add_relu_keeps_infinity_and_nan_and_clamps_negatives():
    call = resolve(case("AddRelu", shape="4"))
    x = torch.tensor([torch.inf, torch.nan, -torch.inf, -3], dtype=torch.float64)
    ((_, _, result, *_),) = expectations(call, [x, torch.ones_like(x)])
    assert result.tolist() == pytest.approx([torch.inf, torch.nan, 0, 0], nan_ok=True)


@pytest.mark.parametrize(
    ("name", "op", "inplace"),
    [
        ("AddRelu", "AddRelu", False),
        ("add_relu", "AddRelu", False),
        ("aclnnAddRelu", "AddRelu", False),
        ("torch._add_relu_", "AddRelu", True),
        ("aclnnInplaceTanh", "Tanh", True),
        ("tanh_", "Tanh", True),
        ("aclnnHardtanhGetWorkspaceSize", "Hardtanh", False),
        (" SINH ", "Sinh", False),
    ],
)
def test_an_operator_is_named_in_any_usual_way(name, op, inplace):
    assert BUILT_IN.find(name) == (BUILT_IN[op], inplace)


@pytest.mark.parametrize(
    ("a_case", "family", "rule"),
    [
        (case("Tanh", "float64"), None, "not float64"),
        (case("Tanh", "int32", inplace=True), None, "in place"),
        (case("Sinh", "bool", inplace=True), None, "in place"),
        (case("Tanh", "bfloat16"), "910", "bfloat16 needs"),
        (case("Tanh", "float16", out="bfloat16"), "310P", "bfloat16 needs"),
        (case("Tanh", out="int32"), None, "not int32"),
        (case("Tanh", inplace=True, out="float16"), None, "cannot have another dtype"),
        (case("Tanh", "float32+float16"), None, "takes 1 input"),
        (case("Tanh", shape="x".join("1" * 9)), None, "rank 9"),
        (case("Tanh", shape="16", layout="transposed"), None, "rank 2"),
        (case("Tanh", shape="scalar", layout="strided"), None, "rank 1"),
        (case("AddRelu", shape="4x4+4", layout="contiguous+transposed"), None, "rank 2"),
        (case("Tanh", layout="contiguous+strided"), None, "not 2 layouts"),
        (case("Sinh", "complex64", out="float32"), None, "cannot be cast"),
        (case("Hardtanh", "bool"), None, "not bool"),
        (case("Hardtanh", min=2, max=1), None, "must not exceed"),
        (case("Hardtanh", out="float16"), None, "dtype of its input"),
        (case("AddRelu", "int32", alpha=1.0), None, "alpha=1.0 is a float"),
        (case("AddRelu", "int32+float16", inplace=True), None, "in place"),
        (case("AddRelu", out="int64"), None, "cannot be cast"),
        (case("AddRelu", shape="4x3+4"), None, "do not broadcast"),
        (case("AddRelu", shape="4+3x4", inplace=True), None, "broadcast shape 3x4"),
    ],
    ids=lambda value: getattr(value, "id", None),
)
def test_a_broken_rule_is_given(a_case, family, rule):
    assert rule in broken_rule(a_case, family)


@pytest.mark.parametrize(
    ("a_case", "out_dtype", "numel", "size"),
    [
        (case("Tanh", "float16", "65536x32768"), "float16", 2**31, 8_589_934_592),
        (case("Tanh", "float16", "8", inplace=True), "float16", 8, 32),
        (case("Tanh", "bool", "8"), "float32", 8, 40),
        (case("Tanh", "float32", "8", layout="strided"), "float32", 8, 64),
        (case("Sinh", "complex128", "scalar"), "complex128", 1, 32),
        (case("Sinh", "int8", "2", out="float64"), "float64", 2, 18),
        (case("Hardtanh", "int64", "0x16", min=1, max=1), "int64", 0, 0),
        (case("AddRelu", "float32+bfloat16", "8x1x16+4x16"), "float32", 512, 512 + 128 + 2048),
        (case("AddRelu", "int8+int32", "4", inplace=True), "int8", 4, 24),
        (case("AddRelu", "int32+float16", "x".join("1" * 8), alpha=0.5), "float16", 1, 8),
    ],
    ids=lambda value: getattr(value, "id", None),
)
def test_an_accepted_case_has_its_output_and_bytes(a_case, out_dtype, numel, size):
    call = resolve(a_case)
    assert broken_rule(a_case, "A2") is None
    assert (call.output.dtype, call.output.numel, call.bytes) == (out_dtype, numel, size)


@pytest.mark.parametrize(
    ("a_case", "case_id"),
    [
        (case("AddRelu", "float16+float16", "8x16+8x16", alpha=1.0, out="float16"), "AddRelu/float16/8x16"),
        (case("AddRelu", "float16", "8x16+16", True, alpha=1.2), "AddRelu_/float16/8x16+16/alpha=1.2"),
        (case("AddRelu", "int32", "4", alpha=1.0), "AddRelu/int32/4/alpha=1.0"),
        (case("Hardtanh", layout="strided", min=0.0, max=6), "Hardtanh/float32/4x4/strided/max=6,min=0"),
        (case("AddRelu", layout="strided+strided"), "AddRelu/float32/4x4/strided"),
        (case("AddRelu", layout="contiguous+strided"), "AddRelu/float32/4x4/contiguous+strided"),
        (case("Tanh", "int8", "scalar", out="float32"), "Tanh/int8/scalar"),
    ],
)
def test_case_ids_leave_defaults_out(a_case, case_id):
    assert a_case.id == case_id


def test_promotion_agrees_with_torch_for_tensors_of_equal_rank():
    for first, second in itertools.product(ORDINARY, repeat=2):
        expected = torch.promote_types(getattr(torch, first), getattr(torch, second))
        assert promote(first, second) == parse_dtype(str(expected))


shapes = st.lists(st.integers(0, 3), max_size=5).map(tuple)


@given(shapes, shapes)
def test_broadcasting_agrees_with_torch(first, second):
    try:
        expected = tuple(torch.broadcast_shapes(first, second))
    except RuntimeError:
        with pytest.raises(Malformed):
            broadcast([first, second])
    else:
        assert broadcast([first, second]) == expected


@given(st.lists(st.integers(1, 4), min_size=2, max_size=5).map(tuple))
def test_layouts_have_the_strides_that_torch_gives_them(shape):
    transposed = torch.empty(*shape[:-2], shape[-1], shape[-2]).transpose(-1, -2)
    strided = torch.empty(*shape[:-1], 2 * shape[-1])[..., ::2]
    for layout, tensor in (("transposed", transposed), ("strided", strided)):
        spec = tensor_spec("float32", shape, layout)
        assert (spec.strides, spec.storage_bytes) == (tensor.stride(), tensor.untyped_storage().nbytes())


def test_each_input_may_have_its_own_layout():
    call = resolve(case("Matmul", shape="2x3+3x5", layout="contiguous+transposed"))
    assert [spec.strides for spec in call.inputs] == [(3, 1), (1, 3)]


def test_dtypes_and_families_equal_the_vendors_table(shared):
    with (shared / "ascend/dtypes.csv").open() as file:
        rows = [r for r in csv.DictReader(file) if r["role"] in ("self", "selfRef") and ": " in r["source"]]
    assert len(rows) >= 48
    for row in rows:
        op = BUILT_IN[row["op"]]
        ours = accepted_dtypes(op, row["variant"] == "in_place", row["family"])
        assert (row["family"] in op.support.documented) == (row["documented"] == "yes"), row
        if row["documented"] == "yes":
            assert set(ours) == set(map(parse_dtype, row["dtypes"].split(";"))), row


def test_socs_equal_the_vendors_table(shared):
    with (shared / "ascend/socs.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["family"] != "350"]
    assert {row["soc_name"] for row in rows} == set(SOCS)
    for row in rows:
        soc = SOCS[row["soc_name"]]
        assert family_of(soc.name) == row["family"]
        assert (soc.l2_bytes or 0) == int(row["l2_mib"] or 0) << 20
        if row["peak_gbps"] or row["family"] != "A3":  # the table lacks TensorCast's figure
            assert (soc.peak_gbps or 0) == int(row["peak_gbps"] or 0)


def test_soc_names():
    assert parse_soc("910b3") == ("Ascend910B3", "A2")
    assert parse_soc("Ascend910B") == ("Ascend910B", "910")
    assert parse_soc("a3") == ("A3", "A3")
    assert parse_soc("Ascend999Z") == ("Ascend999Z", None)
    with pytest.raises(InputError, match="unknown SoC"):
        parse_soc("H100")
