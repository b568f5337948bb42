"""The check of every element, and the inputs that it is made on."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from aclbench.measure.data import make_storages, view
from aclbench.measure.verify import mismatch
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
    output[place] += data.draw(st.sampled_from([0.001, torch.nan, -torch.inf]))
    assert mismatch(call, [x], output).startswith(
        f"1 of {x.numel():,} elements differ; worst at {list(place)}"
    )


@pytest.mark.parametrize(
    ("dtype", "fine", "wrong"),
    [("float16", 5e-4, 5e-3), ("bfloat16", 4e-3, 4e-2), ("float32", 1e-5, 1e-3), ("complex128", 1e-12, 1e-7)],
)
def test_the_tolerance_fits_the_dtype(dtype, fine, wrong):
    call, (x,) = tensors("Sinh", dtype, (4096,))
    exact = x.to(torch.complex128 if x.is_complex() else torch.float64).sinh()
    assert mismatch(call, [x], (exact * (1 + fine)).to(x.dtype)) is None
    assert mismatch(call, [x], (exact * (1 + wrong)).to(x.dtype)) is not None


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
