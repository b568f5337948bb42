"""NZ tiles and 4-bit packing, against a formula for where each element lies.

The formula follows TransNdToNz and PackToINT8 in hicann/ops-nn (matmul/convert_weight_to_int4_pack), and the
tiles' widths follow InferShapeNDToNZ in Ascend/pytorch and, for 4 bits, that operator's page for A2.
"""

import math
import struct
from itertools import product

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from aclbench.dtypes import integer_range
from aclbench.measure.data import make_storages, padded_bytes, store, torch_dtype, view
from aclbench.ops.calls import resolve
from aclbench.ops.tensors import NZ, tensor_spec
from operators import case_of

WIDTHS = {"int4": 64, "float4_e2m1": 64, "int8": 32, "float16": 16, "float32": 16}
CODES = {"int8": "<b", "float16": "<e", "float32": "<f"}


def place_of(index, shape, dtype, transposed, tiled):
    """How many elements lie before this one."""
    (*outer, row, column), (*counts, rows, columns) = index, shape
    if transposed:
        row, column, rows, columns = column, row, columns, rows
    matrix = 0
    for position, count in zip(outer, counts, strict=True):
        matrix = matrix * count + position
    if not tiled:
        return (matrix * rows + row) * columns + column
    width = WIDTHS[dtype]
    down, across = math.ceil(rows / 16), math.ceil(columns / width)
    tile = (matrix * across + column // width) * down + row // 16
    return (tile * 16 + row % 16) * width + column % width


def by_formula(values, spec, transposed):
    raw = bytearray(padded_bytes(spec))
    for index, value in zip(product(*map(range, spec.shape)), values.flatten().tolist(), strict=True):
        place = place_of(index, spec.shape, spec.dtype, transposed, spec.format == NZ)
        if code := CODES.get(spec.dtype):
            struct.pack_into(code, raw, place * struct.calcsize(code), value)
        else:
            raw[place // 2] += value % 16 * (16 if place % 2 else 1)
    return torch.frombuffer(raw, dtype=torch.uint8)


@pytest.mark.parametrize("layout", ["contiguous", "transposed"])
@pytest.mark.parametrize(
    ("dtype", "storage_format"), [*((dtype, NZ) for dtype in WIDTHS), ("int4", None), ("float4_e2m1", None)]
)
@settings(max_examples=12)
@given(
    outer=st.sampled_from([(), (3,), (2, 2)]),
    matrix=st.tuples(*[st.sampled_from([2, 15, 16, 17, 32, 33, 64, 70])] * 2),
    seed=st.integers(0, 2**16),
)
def test_every_element_lies_where_the_formula_says_and_padding_is_zero(
    dtype, storage_format, layout, outer, matrix, seed
):
    spec = tensor_spec(dtype, (*outer, *matrix), layout, format=storage_format)
    least, most = (-2000, 2000) if dtype in ("float16", "float32") else integer_range(dtype)
    values = torch.randint(least, most + 1, spec.shape, generator=torch.Generator().manual_seed(seed))
    raw = by_formula(values, spec, layout == "transposed")

    assert torch.equal(store(values.to(torch_dtype(dtype)), spec), raw)
    assert torch.equal(view(raw, spec).long(), values)


@pytest.mark.parametrize(
    ("dtype", "shape", "layout", "stored"),
    [
        # The pages write a weight of K by N as (n1, k1, k0, n0), and a transposed one as (k1, n1, n0, k0).
        ("float16", (40, 100), "contiguous", (7, 3, 16, 16)),
        ("bfloat16", (40, 100), "transposed", (3, 7, 16, 16)),
        ("int8", (40, 100), "contiguous", (4, 3, 16, 32)),
        ("int8", (5, 40, 100), "transposed", (5, 2, 7, 16, 32)),
        ("float8_e4m3fn", (40, 100), "contiguous", (4, 3, 16, 32)),
        ("int4", (40, 100), "contiguous", (2, 3, 16, 64)),
    ],
)
def test_the_storage_shape_is_that_of_the_vendors_pages(dtype, shape, layout, stored):
    spec = tensor_spec(dtype, shape, layout, format=NZ)

    assert (spec.storage_shape, spec.storage_numel) == (stored, math.prod(stored))
    assert spec.strides == tensor_spec(dtype, shape, layout).strides


def test_eight_int4_values_make_an_int32_with_the_first_lowest():
    raw = store(torch.tensor([1, 2, 3, 4, 5, -1, -8, 7], dtype=torch.int8), tensor_spec("int4", (8,)))

    assert raw.view(torch.int32)[0] == 0x78F54321


@pytest.mark.parametrize("layout", ["contiguous", "contiguous+transposed"])
@pytest.mark.parametrize(("op", "dtype"), [("MatmulWeightNz", "float16"), ("QuantMatmulWeightNz", "int8")])
def test_a_card_gets_the_weight_of_a_cpu_in_tiles(op, dtype, layout):
    call = resolve(case_of(op, dtype, "3x37+37x41", layout=layout))
    plain = view(make_storages(call.plain(), 0)[1], call.plain().inputs[1])

    assert torch.equal(make_storages(call, 0)[1], by_formula(plain, call.inputs[1], layout != "contiguous"))
