"""Where the vendor's host code chains kernels in a half type, or rounds a scalar to one, the check is clean.

Each chain has the steps of an op_api source in hicann/ops-math or hicann/ops-nn, and `r` rounds a step
correctly. Axpy, Addcmul, Addcdiv and Lerp are one kernel each, taken here at their worst: every step rounded.
"""

import math
import operator

import pytest
import torch

from aclbench.measure.data import make_storages, torch_dtype, view
from aclbench.measure.verify import judge, mismatch
from aclbench.ops.calls import make_case, resolve
from aclbench.ops.define.defaults import as_held


def sinc(r, x):
    angle = r(x * r(math.pi))
    return torch.where(x == 0, 1, r(angle.sin()) / angle)


def addmm(r, x, left, right, beta, alpha, cube_math_type):
    return r(beta * x) + r(alpha * r(left @ right))


CHAINS = {
    "Sinc": sinc,
    "Frac": lambda r, x: x - r(x.trunc()),
    "Exp2": lambda r, x: r(2) ** x,
    "Add": lambda r, x, y, alpha: x + r(r(alpha) * y),
    "Sub": lambda r, x, y, alpha: x - r(r(alpha) * y),
    "Rsub": lambda r, x, y, alpha: y - r(r(alpha) * x),
    "AddRelu": lambda r, x, y, alpha: r(x + r(r(alpha) * y)).clamp(min=0),
    "Adds": lambda r, x, other, alpha: x + r(r(alpha) * r(other)),
    "Subs": lambda r, x, other, alpha: x - r(r(alpha) * r(other)),
    "Rsubs": lambda r, x, other, alpha: r(other) - r(r(alpha) * x),
    "Muls": lambda r, x, other: x * r(other),
    "Divs": lambda r, x, other: x / r(other),
    "PowTensorScalar": lambda r, x, exponent: x ** r(exponent),
    "PowScalarTensor": lambda r, x, base: r(base) ** x,
    "XLogYScalarOther": lambda r, x, other: x * r(r(other).log()),
    "Clamp": lambda r, x, min, max: x.clamp(r(min), r(max)),
    "Addcmul": lambda r, x, a, b, value: x + r(r(value) * r(a * b)),
    "Addcdiv": lambda r, x, a, b, value: x + r(r(value) * r(a / b)),
    "Lerps": lambda r, x, end, weight: x + r(r(weight) * r(end - x)),
    "Addmm": addmm,
    "Baddbmm": addmm,
}
# No half type holds these, and rounding moves 1.0044, 4.014 and 8.027 by nearly the most that it can.
AWKWARD = (0.1, -0.7, 1.0044, 2.7, 4.014, -7.3, 8.027)
SHAPES = {"Addmm": [(256, 256), (256, 16), (16, 256)], "Baddbmm": [(4, 128, 128), (4, 128, 64), (4, 64, 128)]}
SCALARS = {
    **dict.fromkeys(("Sinc", "Frac", "Exp2"), ()),
    **{op: [{"alpha": v} for v in AWKWARD] for op in ("Add", "Sub", "Rsub", "AddRelu")},
    **{op: [{"other": v, "alpha": w} for v in AWKWARD for w in (1, 2.7)] for op in ("Adds", "Subs", "Rsubs")},
    **{op: [{"other": v} for v in AWKWARD] for op in ("Muls", "Divs")},
    **{op: [{"value": v} for v in AWKWARD] for op in ("Addcmul", "Addcdiv")},
    **{op: [{"beta": v, "alpha": w} for v in AWKWARD for w in (1, 2.7)] for op in SHAPES},
    "PowTensorScalar": [{"exponent": v} for v in AWKWARD],
    "PowScalarTensor": [{"base": abs(v)} for v in AWKWARD],
    "XLogYScalarOther": [{"other": 2049}],  # a float scalar makes it work in float32
    "Clamp": [{"min": -0.7, "max": 1.0044}],
    "Lerps": [{"weight": v} for v in AWKWARD],
}
half_types = pytest.mark.parametrize("dtype", ["float16", "bfloat16"])


def composed(op, dtype, attrs, chain):
    """The call, its inputs, and what the chain gives for them."""
    call = resolve(make_case(op, [dtype], SHAPES.get(op, [(2**16,)]), attrs=attrs))
    inputs = list(map(view, make_storages(call, seed=0), call.inputs))

    def rounded(value):
        return torch.as_tensor(value, dtype=torch.float64).to(torch_dtype(dtype)).double()

    result = chain(rounded, *(tensor.double() for tensor in inputs), **call.scalars)
    return call, inputs, result.to(torch_dtype(call.output.dtype))


@half_types
@pytest.mark.parametrize("op", CHAINS)
def test_a_correctly_rounded_chain_is_clean(op, dtype):
    for attrs in ({}, *SCALARS[op]):
        assert judge(*composed(op, dtype, attrs, CHAINS[op])).cautions == {}, attrs


@half_types
@pytest.mark.parametrize(
    ("op", "attrs", "chain"),
    [
        ("Sinc", {}, lambda r, x: sinc(r, x * 3 / math.pi)),
        ("PowTensorScalar", {"exponent": 2.7}, lambda r, x, exponent: x**3),
        ("Addmm", {"beta": 2.7}, lambda r, x, left, right, **scalars: 3 * x + left @ right),
    ],
)
def test_a_chain_with_a_whole_number_for_its_constant_is_still_wrong(op, dtype, attrs, chain):
    assert mismatch(*composed(op, dtype, attrs, chain))


@half_types
def test_a_scalar_is_held_as_torch_rounds_it(dtype):
    values = [*AWKWARD, 0, 2049, 2051, 257, 1e-8, 1e-6, 1e-40, -math.inf]
    assert [as_held(v, dtype) for v in values] == torch.tensor(values).to(torch_dtype(dtype)).tolist()


@half_types
@pytest.mark.parametrize("relation", ["Eq", "Ne", "Lt", "Ge"])
def test_a_comparison_is_left_open_only_if_its_scalar_rounds_onto_an_input(relation, dtype):
    def compared(other):
        def chain(r, x, other):
            return getattr(operator, relation.lower())(x, r(other))

        return composed(f"{relation}Scalar", dtype, {"other": other}, chain)

    assert "rounds other=1.0001" in judge(*compared(1.0001)).cautions["unchecked"]
    for other in (0.1, 1.0, math.inf):
        call, inputs, output = compared(other)
        assert judge(call, inputs, output).cautions == {}
        assert call.op.check.undefined(call) is None
