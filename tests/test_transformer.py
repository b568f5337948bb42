"""What the generic tests of stated operators do not reach: SoC families, shared entry points, big tensors."""

import math

import pytest

import aclbench
from aclbench.ops.catalogue import BUILT_IN
from aclbench.ops.expected import parts
from aclbench.ops.rules import broken_rule
from operators import case_of


@pytest.mark.parametrize(
    ("case", "families"),
    [
        (case_of("RotaryPositionEmbedding", "float16", "4096x1x16x128+4096x1x1x128"), "310P A2 950"),
        (case_of("RotaryPositionEmbedding", "float16", "2x8x4x48"), "A2 950"),
        (case_of("RotaryPositionEmbedding", "float16", "2x8x4x64", "mode=interleave"), "A2 950"),
        (case_of("RotaryPositionEmbedding", "float16", "2x8x4x64+2x8x1x64", "mode=interleave"), "950"),
        (case_of("RotaryPositionEmbedding", "float16", "2x8x4x64+1x1x1x64"), "950"),
        (case_of("RotaryPositionEmbedding", "float16", "2x8x4x896"), "950"),
        (case_of("ApplyRotaryPosEmb", "float16", "8x4x96"), "950"),
        (case_of("RotaryPositionEmbedding", "float16", "2x16x4x64+1x1x4x64"), "310P A2 950"),
        (case_of("RotaryPositionEmbedding", "float16", "2x17x4x64+1x1x4x64"), "950"),
        (case_of("RotaryPositionEmbedding", "float16", "1x64x4x64+1x1x4x64"), "310P A2 950"),
        (case_of("ApplyRotaryPosEmb", "bfloat16", "64x67x128+64x8x128"), "A2 950"),
        (case_of("ApplyRotaryPosEmb", "bfloat16", "64x40x128"), "950"),
        (case_of("ApplyRotaryPosEmb", "float16", "64x40x128"), "310P A2 950"),
        (case_of("ApplyRotaryPosEmb", "float32", "64x40x128"), "310P 950"),
        (case_of("ApplyRotaryPosEmb", "float16", "64x128x64"), "950"),
        (case_of("GroupedMatmul", "float32"), "A2 950"),
        (case_of("GroupedMatmul", "float16"), "310P A2 950"),
        (case_of("GroupedMatmul", "float16", "4x65536+2x65536x16"), "950"),
        (case_of("SwiGlu", "float16", "4x64"), "310P A2 950"),
        (case_of("SwiGlu", "float16", "4x32"), "A2 950"),
        (case_of("RmsNormGrad", "float16", "4x8"), "A2 950"),
    ],
    ids=lambda value: getattr(value, "id", value),
)
def test_a_case_is_refused_on_the_families_that_do_not_take_it(case, families):
    assert [one for one in ("310P", "A2", "950") if broken_rule(case, one) is None] == families.split()


@pytest.mark.parametrize(
    ("case", "families"),
    [
        (case_of("RotaryPositionEmbeddingGrad", "float16", "3x2x4x64+3x1x4x64"), "A2 950"),
        (case_of("RotaryPositionEmbeddingGrad", "float16", "4x2x4x64+4x1x4x64"), "950"),
        (case_of("RotaryPositionEmbeddingGrad", "float16", "4x2x4x64+4x2x1x64"), "A2 950"),
        (case_of("FusedInferAttentionScore", "float16", "D=96", "block_size=32"), "A2"),
        (case_of("FusedInferAttentionScore", "float16", "D=96,S=1", "block_size=32"), "A2 950"),
        (case_of("FusedInferAttentionScore", "float16", "D=64", "block_size=32"), "A2 950"),
    ],
    ids=lambda value: getattr(value, "id", value),
)
def test_a2_and_the_950_each_have_limits_of_their_own(case, families):
    assert [one for one in ("A2", "950") if broken_rule(case, one) is None] == families.split()


def test_operators_that_share_an_entry_point_are_all_listed_and_its_name_means_the_plain_one(cli):
    assert BUILT_IN.lookup("aclnnInplaceCopy").name == "Copy"
    assert list(aclbench.operators("Copy*")["op"]) == ["Copy", "CopySlice", "CopyPermute"]
    text = cli("ops", "Copy*").text
    assert "CopySlice: a dense copy" in text
    assert "1 entry point of 3 operators" in text


def test_an_entry_point_that_serves_both_forms_is_listed_for_each():
    assert list(aclbench.operators("ForeachAbs")["inplace"]) == [False, True]
    assert list(aclbench.operators("ForeachAbs_")["inplace"]) == [True]


def test_parts_of_a_tensor_too_large_to_check_whole_reach_from_its_start_to_its_end():
    cuts = [cut for (cut,) in parts((10**8,), most=10**7)]

    assert (cuts[0].start, cuts[-1].stop) == (0, 10**8)
    assert math.isclose(sum(cut.stop - cut.start for cut in cuts), 10**7, rel_tol=0.02)
