"""Results that are judged beside a second reference, or in steps, and products that are checked in tiles."""

from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from aclbench.measure.data import make_storages, torch_dtype, view
from aclbench.measure.verify import WrongResult, judge, mismatch
from aclbench.ops.calls import resolve
from aclbench.ops.families.products import tiles as products_tiles
from aclbench.subjects import eager
from operators import case_of

each_half = pytest.mark.parametrize("dtype", ["float16", "bfloat16"])


def computed(*case, **axes):
    """The call, its inputs, and the outputs that torch leaves."""
    call = resolve(case_of(*case, **axes))
    inputs = list(map(view, make_storages(call, 0), call.inputs))
    outputs = [torch.empty(spec.shape, dtype=torch_dtype(spec.dtype)) for spec in call.results]
    eager.bind(call, [*inputs, *outputs])()
    return call, inputs, outputs


def status(call, inputs, outputs):
    try:
        return next(iter(judge(call, inputs, tuple(outputs)).cautions), "clean")
    except WrongResult:
        return "wrong"


@each_half
@pytest.mark.parametrize(
    ("times", "alone", "beside"),
    [(1, "wrong", "clean"), (1.75, "wrong", "imprecise"), (2.5, "wrong", "wrong")],
)
def test_a_result_is_judged_by_how_many_times_the_second_references_error_it_has(dtype, times, alone, beside):
    call, (x, weight, scale), _ = computed("WeightQuantBatchMatmul", dtype, "32x256+256x64")
    # With so little room near zero, the rounding of the dequantised weight is past every fixed bound.
    call, op = replace(call, results=(replace(call.output, scale=0.01),)), call.op
    exact = x.double() @ (weight.double() * scale.double())
    good = (x.float() @ (weight.to(x.dtype) * scale).float()).to(x.dtype)
    result = [exact + times * (good - exact)]

    assert (
        status(
            replace(call, op=replace(op, check=replace(op.check, two_references=False))),
            [x, weight, scale],
            result,
        )
        == alone
    )
    assert status(replace(call, op=op), [x, weight, scale], result) == beside


@each_half
def test_one_element_far_worse_than_the_second_references_worst_is_wrong(dtype):
    call, inputs, (out,) = computed("Mm", dtype, "64x64")
    out[5, 7] += 2

    assert "at [5, 7]" in mismatch(call, inputs, out)


@each_half
@pytest.mark.parametrize("op", ["Mm", "MatmulWeightNz"])
def test_a_long_sum_is_clean_in_float32_in_any_order_and_wrong_in_the_half_type(op, dtype):
    call = resolve(case_of(op, dtype, "8x4096+4096x16"))
    left, right = inputs = list(map(view, make_storages(call, 0), call.inputs))
    terms = left.T[:, :, None].float() * right[:, None].float()
    narrow = torch.zeros(8, 16, dtype=left.dtype)
    for term in terms:
        narrow += term

    assert status(call, inputs, [sum(terms.flip(0)).to(left.dtype)]) == "clean"
    assert status(call, inputs, [narrow]) == "wrong"


def test_a_product_in_float64_is_not_excused_by_a_reference_in_float32():
    call, inputs, outputs = computed("Mm", "float64", "64x64")

    assert status(call, inputs, outputs) == "clean"
    assert status(call, inputs, [(inputs[0].float() @ inputs[1].float()).double()]) == "imprecise"


@pytest.mark.parametrize("dtype", ["int32", "complex64"])
def test_a_product_in_an_unlisted_dtype_is_still_checked(dtype):
    assert status(*computed("Mm", dtype, "9x9")) == "clean"


@pytest.mark.parametrize(
    ("op", "out"),
    [
        *(("DynamicQuant", out) for out in ("int8", "float8_e4m3fn", "float8_e5m2")),
        *(("DynamicMxQuant", out) for out in ("float8_e4m3fn", "float8_e5m2")),
    ],
)
def test_a_quantised_value_may_be_one_step_off_but_not_two(op, out):
    call, inputs, (y, scale) = computed(op, "float16", "4x64", f"out={out}")
    # In all these dtypes the next code is the next value, away from zero and from the ends.
    codes = y.view(torch.int8)
    inner = ((codes & 127) > 8) & ((codes & 127) < 118)
    last = tuple(inner.nonzero()[-1].tolist())

    for step in (-1, 1):
        assert status(call, inputs, [(codes + step * inner.to(torch.int8)).view(y.dtype), scale]) == "clean"
        moved = codes.clone()
        moved[last] += 2 * step
        assert mismatch(call, inputs, (moved.view(y.dtype), scale)).startswith("1 of 256 elements of y")


@pytest.mark.parametrize("out", ["float8_e4m3fn", "float8_e5m2"])
def test_steps_of_a_float_cross_zero_and_none_leads_past_the_largest(out):
    call, (x,), (y, scale) = computed("DynamicQuant", "float16", "1x4", f"out={out}")
    x[0] = torch.tensor([1, 0, 0, 0])
    eager.bind(call, [x, y, scale])()

    def with_code(code, place):
        codes = y.view(torch.uint8).clone()
        codes[0, place] = code
        return status(call, [x], [codes.view(y.dtype), scale])

    assert [with_code(code, 1) for code in (0x01, 0x80, 0x81, 0x82)] == ["clean", "clean", "clean", "wrong"]
    assert with_code(int(y.view(torch.uint8)[0, 0]) + 1, 0) == "wrong"  # past the largest: NaN or infinity


@pytest.mark.parametrize("op", ["DynamicQuant", "DynamicMxQuant"])
def test_a_scale_has_no_step_to_spare_and_must_be_its_own_rows(op):
    call, inputs, (y, scale) = computed(op)
    nudged = scale * 1.002 if op == "DynamicQuant" else (scale.view(torch.uint8) + 1).view(scale.dtype)
    shifted = scale.view(torch.uint8).view(len(y), -1).roll(1, 0).view(scale.dtype).view(scale.shape)

    assert "of scale" in mismatch(call, inputs, (y, nudged))
    assert "of scale" in mismatch(call, inputs, (y, shifted))


@given(st.integers(1, 3000), st.integers(1, 3000), st.sampled_from([1, 0.5, 0.03, 1e-9]))
def test_tiles_never_overlap_and_cover_the_corners_and_at_most_their_share(height, width, share):
    found = products_tiles.tiles(height, width, share)
    down, across = (
        [place for span in dict.fromkeys((s.start, s.stop) for s in axis) for place in range(*span)]
        for axis in zip(*found, strict=True)
    )
    area = sum((rows.stop - rows.start) * (columns.stop - columns.start) for rows, columns in found)

    assert (down[0], down[-1], across[0], across[-1]) == (0, height - 1, 0, width - 1)
    assert area == len(set(down)) * len(set(across))
    assert area == height * width if share == 1 else area <= max(4, 2 * share * height * width)


@pytest.mark.parametrize(
    "case",
    [
        ("Mm", "float32", "1100x8+8x1200"),
        ("Baddbmm", "float32", "30+40x20x8+40x8x30", "alpha=2,beta=3"),
        ("GroupedMatmul", "int8", "900x8+3x8x700", "spread=skewed"),
        ("WeightQuantBatchMatmul", "bfloat16", "70x8+8x1208", "weight_dtype=int4"),
    ],
    ids=lambda case: case[0],
)
def test_of_a_vast_product_a_share_is_checked_that_has_the_first_and_last_elements(monkeypatch, case):
    call, inputs, (out,) = computed(*case)
    monkeypatch.setattr(products_tiles, "MOST_FLOPS", 2 * 512 * out.numel() // 7)
    found = judge(call, inputs, out)
    out.view(-1)[[0, -1]] += 50

    assert found.cautions == {}
    assert 0.02 < found.checked_share < 0.2
    assert mismatch(call, inputs, out).startswith("2 of")


@pytest.mark.parametrize(
    "shapes",
    ["5+5", "5+5x3", "4x5+5", "5+2x5x3", "2x4x5+5", "2x1x4x5+3x5x6", "4x0+0x3", "0x5+5x3", "3x4500+4500x2"],
)
@pytest.mark.filterwarnings("ignore:An output with one or more elements was resized")  # a vector on the left
def test_every_element_of_a_product_of_any_ranks_is_checked(shapes):
    call, inputs, (out,) = computed("Matmul", "float32", shapes)
    found = judge(call, inputs, out)

    assert (found.cautions, found.checked_share) == ({}, 1)
    assert not out.numel() or mismatch(call, inputs, out + 1).startswith(f"{out.numel()} of")
