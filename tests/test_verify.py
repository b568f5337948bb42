"""The check of every element, and the inputs that it is made on."""

import math
from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import aclbench
from aclbench.measure.data import POISON_BYTE, make_storages, view
from aclbench.measure.verify import Accuracy, WrongResult, judge, mismatch
from aclbench.ops.calls import make_case, resolve


def tensors(op, dtype, *shapes, seed=0, **axes):
    call = resolve(make_case(op, [dtype], shapes, **axes))
    storages = make_storages(call, seed)
    return call, [view(storage, spec) for storage, spec in zip(storages, call.inputs, strict=True)]


@settings(max_examples=25)
@given(st.sampled_from([(), (1,), (100_003,), (3, 50_001), (50_001, 3), (2, 3, 40_000)]), st.data())
def test_one_bad_element_anywhere_is_found_and_placed(shape, data):
    call, (x,) = tensors("Tanh", "float32", shape)
    output = x.tanh()
    assert mismatch(call, [x], output) is None
    place = tuple(data.draw(st.integers(0, size - 1)) for size in shape)
    output[place] += data.draw(st.sampled_from([0.01, torch.nan, -torch.inf]))
    assert mismatch(call, [x], output).startswith(
        f"1 of {x.numel():,} elements differ; worst at {list(place)}"
    )


@pytest.mark.parametrize(
    ("dtype", "fine", "wrong"),
    [("float16", 5e-4, 5e-3), ("bfloat16", 4e-3, 4e-2), ("float32", 1e-5, 1e-3), ("complex128", 1e-12, 1e-3)],
)
def test_a_result_that_is_off_everywhere_is_clean_or_past_the_vendors_mean(dtype, fine, wrong):
    call, (x,) = tensors("Sinh", dtype, (4096,))
    exact = x.to(torch.complex128 if x.is_complex() else torch.float64).sinh()
    assert judge(call, [x], (exact * (1 + fine)).to(x.dtype)).cautions == {}
    assert "the mean error" in mismatch(call, [x], (exact * (1 + wrong)).to(x.dtype))


def negated(dtype, error, numel=70_000):
    """A result whose last element is off by `error`, and whose others are exact."""
    call, (x,) = tensors("Neg", dtype, (numel,))
    call = replace(call, results=(replace(call.output, scale=0.25),))
    x[-1] = -0.75  # with that scale, a size of 1
    output = -x
    output[-1] += error
    return call, [x], output


@pytest.mark.parametrize("numel", [1, 70_000])
@pytest.mark.parametrize(
    ("dtype", "ours", "vendors"),
    [
        ("float16", 2**-9, 10 * 2**-10),
        ("bfloat16", 2**-6, 10 * 2**-7),
        *((dtype, 1e-4, 10 * 2**-13) for dtype in ("float32", "complex64")),
        *((dtype, 1e-9, 10 * 2**-13) for dtype in ("float64", "complex128")),
    ],
)
def test_the_worst_element_makes_a_result_clean_imprecise_or_wrong(dtype, ours, vendors, numel):
    assert judge(*negated(dtype, 0, numel)) == Accuracy(0, {}, 1)
    assert judge(*negated(dtype, 0.75 * ours, numel)) == Accuracy(pytest.approx(0.75 * ours, rel=0.01), {}, 1)

    for error in (1.25 * ours, 0.9 * vendors):
        verdict = judge(*negated(dtype, error, numel))
        told = verdict.cautions["imprecise"]
        assert verdict.max_error == pytest.approx(error, rel=0.01)
        assert told.startswith(f"1 of {numel:,} elements differ; worst at [{numel - 1}]")
        assert told.endswith(f"our bound of {ours:.3g} but within the vendor's {vendors:.3g}")
        assert mismatch(*negated(dtype, error, numel)) is None

    with pytest.raises(WrongResult) as wrong:
        judge(*negated(dtype, 1.1 * vendors, numel))
    assert wrong.value.max_error == pytest.approx(1.1 * vendors, rel=0.01)


def test_an_error_that_is_not_finite_has_no_figure():
    with pytest.raises(WrongResult) as wrong:
        judge(*negated("float32", math.nan))
    assert wrong.value.max_error is None


def test_integers_are_exact_even_where_float64_cannot_tell_them_apart():
    call, (x,) = tensors("Neg", "int64", (100,))
    x[0] = 2**60
    output = -x
    assert judge(call, [x], output) == Accuracy(0, {}, 1)
    output[0] += 1
    assert mismatch(call, [x], output).startswith("1 of 100")


def test_near_zero_the_vendor_accepts_a_small_difference_but_not_in_every_element():
    call, (x,) = tensors("Softmax", "bfloat16", (2**19,))
    output = x.double().softmax(0).to(x.dtype)
    output[7] += 2**-17
    assert judge(call, [x], output).cautions["imprecise"].endswith("1.53e-05 near zero")
    assert "the mean error" in mismatch(call, [x], torch.zeros_like(x))
    output[7] += 2**-16
    assert mismatch(call, [x], output)


def test_the_slack_is_the_same_under_both_bounds():
    call, inputs, output = negated("float32", 0.01)

    def within(slack):
        return (
            replace(call, op=replace(call.op, check=replace(call.op.check, slack=lambda call: slack))),
            inputs,
            output,
        )

    assert judge(*within(0.011)) == Accuracy(0, {}, 1)
    assert "imprecise" in judge(*within(0.009)).cautions
    assert mismatch(*within(0.008))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_nan_and_infinity_are_right_only_where_the_reference_has_them(dtype):
    call, (x,) = tensors("Log", dtype, (100,))
    x[:3] = torch.tensor([-1, 0, math.inf])
    assert judge(call, [x], x.log()).cautions == {}

    for place, value in ((0, 1), (0, math.inf), (1, math.inf), (1, math.nan), (2, 60_000), (3, math.nan)):
        output = x.log()
        output[place] = value
        assert mismatch(call, [x], output).startswith(f"1 of 100 elements differ; worst at [{place}]")

    unwritten = torch.full_like(x.view(torch.uint8), POISON_BYTE).view(x.dtype)
    assert mismatch(call, [x.fill_(-1)], unwritten).startswith("100 of 100")


def test_rows_have_the_flag_and_the_largest_error(tmp_path):
    (tmp_path / "off.py").write_text(
        "import torch\n"
        "def fill(x, by):\n"
        "    y = torch.full_like(x, 0.8)\n"  # with a quarter of the typical result, a size of 1
        "    y[1] = 0\n"
        "    y[0] += by * (x.dtype == torch.float32)\n"  # only what is timed, not the float64 reference
        "    return y\n"
    )
    (tmp_path / "ops.yaml").write_text(
        "operators:\n"
        "  - {name: 'Off', arguments: [input x, double by = 0, output y], output: x, reference: 'off:fill'}\n"
    )

    rows = aclbench.run(
        ops_file=tmp_path / "ops.yaml",
        device="cpu",
        dtype="float32",
        numel=256,
        attr=["by=0", "by=0.001", "by=0.1"],
    ).sort_values("max_error")

    assert list(rows["max_error"]) == pytest.approx([0, 0.001, 0.1], rel=1e-3, abs=1e-7)
    assert list(rows["status"]) == ["ok", "ok", "wrong"]
    assert ["imprecise" in flags for flags in rows["flags"]] == [False, True, False]
    assert rows["device_us"].iloc[1] > 0


def test_the_worst_element_is_the_one_named():
    call, (x, y) = tensors("AddRelu", "int64", (70_000, 2), (2,))
    output = (x + y).relu()
    output[5, 0] += 1
    output[60_000, 1] += 7
    assert "2 of 140,000 elements differ; worst at [60000, 1]" in mismatch(call, [x, y], output)


@pytest.mark.parametrize("dtype", ["float16", "int8"])
@pytest.mark.parametrize("attrs", [{}, {"min": 0, "max": 6}, {"min": 50, "max": 60}])
def test_inputs_reach_past_both_bounds_of_hardtanh(dtype, attrs):
    call, (x,) = tensors("Hardtanh", dtype, (1000,), attrs=attrs)
    assert x.min() < call.scalars["min"] < call.scalars["max"] < x.max()


def test_inputs_exercise_the_relu_and_follow_the_seed():
    call, (x, y) = tensors("AddRelu", "float32", (1000,))
    assert mismatch(call, [x, y], x + y) is not None
    assert not x.equal(y)
    assert x.equal(tensors("AddRelu", "float32", (1000,))[1][0])
    assert not x.equal(tensors("AddRelu", "float32", (1000,), seed=1)[1][0])


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
@pytest.mark.parametrize("numel", [3, 5000])
@pytest.mark.parametrize("factor", [2**-12, 1, 2**12])
def test_a_result_is_held_to_its_own_size_however_small_or_large(dtype, numel, factor):
    call = resolve(make_case("Muls", [dtype], [(numel,)], attrs={"other": factor}))
    (x,) = map(view, make_storages(call, 0), call.inputs)
    assert judge(call, [x], x * factor).cautions == {}
    assert mismatch(call, [x], x * factor * 0.6)


def test_a_result_that_is_lost_in_the_rounding_of_its_terms_is_unchecked():
    call, (x, _) = tensors("Sub", "bfloat16", (500,))
    x = x.abs().add_(100)
    y = x - torch.arange(500).remainder(3).to(x.dtype) / 2
    assert judge(call, [x, y], x - y).cautions == {}
    assert "zeros would pass too" in judge(call, [x, y], torch.zeros_like(x)).cautions["unchecked"]
