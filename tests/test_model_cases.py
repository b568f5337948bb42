"""A profile's model operators as cases, with what was assumed; and the user's own through --ops-file."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import aclbench
from aclbench.importers.cases import fromprofile
from aclbench.importers.profile.captures import Launches
from aclbench.importers.profile.tensors import Signature
from aclbench.ops.catalogue import BUILT_IN
from aclbench.ops.foreign.kernels import Operand
from profiles import kernel, write_kernels

H, F, I8, I32, I64 = "FLOAT16", "FLOAT", "INT8", "INT32", "INT64"
QKV = "2,128,512;2,128,256;2,128,256"
KERNELS = [
    (
        "FlashAttentionScore",
        f"{QKV};2048,2048",
        [H, H, H, "BOOL"],
        "2,4,128,8;2,4,128,8;2,128,512",
        [F, F, H],
        "FlashAttentionScore/float16/B=2,S=128,Skv=128,N=4,Nkv=2,D=128/input_layout=BSH",
    ),
    (
        "FlashAttentionScoreGrad",
        "2,4,64,32;2,2,96,32;2,2,96,32;2,4,64,32;2,4,64,8",
        [H] * 4 + [F],
        "2,4,64,32",
        [H],
        "FlashAttentionScoreGrad/float16/B=2,S=64,Skv=96,N=4,Nkv=2,D=32/causal=0",
    ),
    (
        "FusedInferAttentionScore",
        "6,8,128;99,128,256;99,128,256;3,5",
        [H, H, H, I32],
        "6,8,128",
        [H],
        "FusedInferAttentionScore/float16/B=3,S=2,Skv=640,N=8,Nkv=2,D=128",
    ),
    (
        "ScatterPaKvCache",
        "4,2,128;9,128,2,128;4",
        [H, H, I32],
        "9,128,2,128",
        [H],
        "ScatterPaKvCache/float16/4x2x128+9x128x2x128",
    ),
    (
        "MatMulV2",
        "8,64;4,2,16,16",
        [H, H],
        "8,32",
        [H],
        "MatmulWeightNz/float16/8x64+64x32/contiguous+transposed",
    ),
    ("GroupedMatmul", "64,32;4,32,48;4", [H, H, I64], "64,48", [H], "GroupedMatmul/float16/64x32+4x32x48"),
    (
        "QuantBatchMatmulV3",
        "8,64;3,4,16,32;96;8",
        [I8, I8, F, F],
        "8,96",
        ["DT_BF16"],
        "QuantMatmulWeightNz/int8/8x64+64x96/out=bfloat16",
    ),
    (
        "WeightQuantBatchMatmulV2",
        "8,64;64,32;32",
        [H, "INT4", H],
        "8,32",
        [H],
        "WeightQuantBatchMatmul/float16/8x64+64x32/weight_dtype=int4",
    ),
    ("DynamicQuantV2", "8,64;64", [H, H], "8,64;8", [I8, F], "DynamicQuant/float16/8x64/smooth=1"),
    ("RmsNormGrad", "8,64;8,64;8,1;64", [H, H, F, H], "8,64;64", [H, F], "RmsNormGrad/float16/8x64+64"),
    ("SwiGlu", "8,64", [H], "4,64", [H], "SwiGlu/float16/8x64/dim=0"),
    ("ConcatD", "3,5,7;3,2,7", [H, H], "3,7,7", [H], "Cat/float16/3x5x7+3x2x7/dim=1"),
    ("Slice", "8,64;2;2", [H, I64, I64], "8,16", [H], "CopySlice_/float16/8x64+8x16"),
    ("Transpose", "2,3,4;3", [H, I64], "2,4,3", [H], "CopyPermute_/float16/2x3x4/dims=0+2+1"),
    ("ApplyAdamWV2", "99;99;99;99;1", [F] * 4 + [I64], "N/A", ["N/A"], "ApplyAdamWV2_/float32/99"),
    ("ForeachAddList", "4,5;6;4,5;6", [F] * 4, "20;6", [F, F], "ForeachAddList/float32/4x5+6"),
    (
        "MoeInitRoutingV3",
        "16,64;16,2",
        [H, I32],
        "32,64;32;8",
        [H, I32, I64],
        "MoeInitRouting/float16/T=16,H=64,E=8,K=2",
    ),
    (
        "MoeTokenUnpermute",
        "32,64;32;16,2",
        [H, I32, H],
        "16,64",
        [H],
        "MoeTokenUnpermute/float16/T=16,H=64,K=2",
    ),
    (
        "MoeGatingTopKSoftmax",
        "16,8",
        [H],
        "16,2;16,2;16,2",
        [H, I32, I32],
        "MoeGatingTopKSoftmax/float16/T=16,E=8,K=2",
    ),
    ("GatherV2", "99,64;2,9;1", [H, I64, I64], "2,9,64", [H], "Embedding/float16/99x64+2x9"),
    ("GatherV2", "99,64;9;1", [H, I64, I64], "99,9", [H], "IndexSelect/float16/99x64+9/dim=-1"),
    ("TopKV2", "4,99;", [F, I32], "4,5;4,5", [F, I32], "Topk/float32/4x99/k=5"),
    (
        "Conv2D",
        "2,1,27,27,16;25,2,16,16;32",
        [H] * 3,
        "2,2,14,14,16",
        [H],
        "Convolution/float16/2x16x27x27+32x16x5x5/padding=2,stride=2",
    ),
    (
        "Conv2DBackpropInput",
        "4;32,16,3,3;2,32,9,9",
        [I32, H, H],
        "2,16,9,9",
        [H],
        "ConvolutionBackward/float16/2x16x9x9+32x16x3x3/output_mask=1+0+0,padding=1",
    ),
    (
        "MaxPoolWithArgmaxV1",
        "2,1,8,8,16",
        [H],
        "2,1,4,4,16;2,1,4,2,16",
        [H, "UINT16"],
        "MaxPool2dWithMask/float16/2x16x8x8/kernel_size=2",
    ),
]


def profile_of(*rows):
    kernels = [
        kernel(kind, 10, shapes, ";".join(dtypes), (out, ";".join(outs)))
        for kind, shapes, dtypes, out, outs, *_ in rows
    ]
    return write_kernels("kernel_details.csv", kernels)


def test_each_kernel_becomes_its_case_and_the_sweep_plans_just_those():
    ids = [row[-1] for row in KERNELS]
    assert list(aclbench.cases(profile_of(*KERNELS), output="s.yaml")["case_id"]) == ids
    planned = aclbench.run("s.yaml", dry_run=True)
    assert (list(planned["case_id"]), set(planned["status"])) == (ids, {"planned"})
    assert "a mask is assumed to be causal (FlashAttentionScore)" in Path("s.yaml").read_text()


def test_a_kernel_whose_output_the_case_would_not_give_is_left_out():
    misshapen, widened = ("ConcatD", "3,5;3,2", [H, H], "3,8", [H]), ("Cumsum", "3,5", [H], "3,5", [I32])
    frame = aclbench.cases(profile_of(misshapen, widened, KERNELS[0]))
    assert list(frame["case_id"].isna()) == [False, True, True]
    assert "it writes int32, and Cumsum writes float16" in set(frame["reason"])


operands = st.lists(
    st.builds(
        Operand,
        st.sampled_from(["float16", "float32", "int8", "int32", "bool", "string"]),
        st.lists(st.sampled_from([0, 1, 2, 8, 16, 2**40]), max_size=5).map(tuple),
    ),
    max_size=5,
).map(tuple)


@pytest.mark.parametrize(
    "kinds",
    [
        [*sorted({kind for op in BUILT_IN.values() for kind in op.aliases.profiled})[part::4], "ForeachNorm"]
        for part in range(4)
    ],
)
@given(inputs=operands, outputs=operands)
def test_no_tensors_make_a_reader_fail(kinds, inputs, outputs):
    for kind in kinds:
        group = Launches(Signature(kind, inputs, outputs), None, None, [1.0])
        found = fromprofile._candidate(group, True, BUILT_IN)
        assert found.case or found.remark


def test_the_users_own_operators_are_mapped_and_the_sweep_names_their_file(cli):
    Path("own").mkdir()
    Path("own/ops.yaml").write_text("{name: MyGate, arguments: [input x, output y], output: x}")
    profile = profile_of(("MyGate", "8,64", [H], "8,64", [H]))
    assert cli("cases", profile, "-o", "sweeps/s.yaml").code == 3
    assert cli("cases", profile, "-o", "sweeps/s.yaml", "--ops-file", "own/ops.yaml").code == 0
    assert list(aclbench.run("sweeps/s.yaml", dry_run=True)["case_id"]) == ["MyGate/float16/8x64"]


@pytest.mark.parametrize(
    ("name", "least"), [("910b_cann8.3_llm_ascend_pt", 0.95), ("910b_2025-01_level1_ascend_pt", 0.55)]
)
def test_the_sweep_of_a_real_profile_covers_most_of_its_time(shared, name, least):
    frame = aclbench.cases(shared / "data/profiles" / name, output="s.yaml")
    planned = aclbench.run("s.yaml", dry_run=True, soc="Ascend910B3")
    ids = planned["case_id"][planned["status"] == "planned"]
    assert frame["share"][frame["case_id"].isin(ids)].sum() >= least
