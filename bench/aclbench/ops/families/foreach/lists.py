"""One step on each tensor of a list, as optimizers take theirs."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from aclbench.ops.call import Call
from aclbench.ops.define.defaults import POSITIVE
from aclbench.ops.define.stated import FROM_A2
from aclbench.ops.expected import Piece, Precision, parts
from aclbench.ops.families.foreach.steps import (
    MemberStep,
    Stepwise,
    define_foreach,
    each_expected,
    in_turn,
    lists,
    members,
    versions,
)
from aclbench.ops.fills import exactly
from aclbench.ops.geometry import require
from aclbench.ops.operator import IN_PLACE, OUT_OF_PLACE, Given, Operator
from aclbench.ops.tensors import AROUND_ZERO, Range, tensor_spec


def _unary(name: str, summary: str, formula: Callable[..., Any], values: Range = AROUND_ZERO) -> MemberStep:
    return MemberStep(name, summary, formula, (values,))


def _on_lists(name: str, step: MemberStep, attribute: str | None = None, one_each: bool = False) -> Operator:
    how = Stepwise(step, attribute, one_each)
    return how.operator(name, versions(name, how.signature()))


def _two_versions(name: str, step: MemberStep, attribute: str) -> Operator:
    """The older takes its number as a tensor, of a dtype that torch_npu does not give beside bfloat16."""
    how = Stepwise(step, attribute, on_device=True)
    older = versions(
        name, how.signature(on_device=True), serves=lambda call, family: call.output.dtype != "bfloat16"
    )
    return how.operator(name, [*versions(f"{name}V2", how.signature()), *older])


def _numbers_on_device(name: str, step: MemberStep) -> Operator:
    how = Stepwise(step, one_each=True, on_device=True)
    return how.operator(name, versions(name, how.signature(on_device=True)))


def _without_output(name: str, step: MemberStep, attribute: str | None = None) -> Operator:
    """A 950 has these in-place entry points too. torch_npu does not call them."""
    how = Stepwise(step, attribute, on_device=bool(attribute))
    return how.operator(
        name,
        versions(name, how.signature(how.on_device, out=False), IN_PLACE),
        choices="int64_t count=1" + (f", aclScalar {attribute}" if attribute else ""),
        torch=f"_foreach_{step.torch}_(...)",
        families=("950",),
    )


_TWO, _THREE = (AROUND_ZERO,) * 2, (AROUND_ZERO,) * 3
_INSIDE_ONE, _DIVISORS, _WIDE = Range(-0.95, 0.95), Range(0.5, 4), Range(-8, 8)

_ACOS = _unary("acos", "acos(x)", lambda x: x.acos(), _INSIDE_ONE)
_LOG = _unary("log", "ln(x)", lambda x: x.log(), POSITIVE)
_UNARY = (
    _unary("abs", "|x|", abs),
    _ACOS,
    _unary("asin", "asin(x)", lambda x: x.asin(), _INSIDE_ONE),
    _unary("atan", "atan(x)", lambda x: x.atan()),
    _unary("cos", "cos(x)", lambda x: x.cos()),
    _unary("cosh", "cosh(x)", lambda x: (x.exp() + (-x).exp()) / 2),
    _unary("erf", "erf(x)", lambda x: x.erf()),
    _unary("erfc", "1 - erf(x)", lambda x: 1 - x.erf()),
    _unary("exp", "exp(x)", lambda x: x.exp()),
    _unary("expm1", "exp(x) - 1", lambda x: x.exp() - 1),
    _LOG,
    _unary("log10", "log10(x)", lambda x: x.log() / math.log(10), POSITIVE),
    _unary("log1p", "ln(1 + x)", lambda x: (1 + x).log(), Range(-0.75, 8)),
    _unary("log2", "log2(x)", lambda x: x.log() / math.log(2), POSITIVE),
    _unary("neg", "-x", lambda x: -x),
    _unary("reciprocal", "1 / x", lambda x: 1 / x, POSITIVE),
    _unary("sigmoid", "1 / (1 + exp(-x))", lambda x: 1 / (1 + (-x).exp())),
    _unary("sign", "-1, 0 or 1", lambda x: x.sign(), Range(-4, 4, 0.25)),
    _unary("sin", "sin(x)", lambda x: x.sin()),
    _unary("sinh", "sinh(x)", lambda x: (x.exp() - (-x).exp()) / 2),
    _unary("sqrt", "sqrt(x)", lambda x: x**0.5, POSITIVE),
    _unary("tan", "tan(x)", lambda x: x.sin() / x.cos(), Range(-1.3, 1.3)),
    _unary("tanh", "tanh(x)", lambda x: 1 - 2 / ((2 * x).exp() + 1)),
)

_ADD = MemberStep("add", "x + {}", lambda x, y: x + y, _TWO)
_SUB = MemberStep("sub", "x - {}", lambda x, y: x - y, _TWO)
_MUL = MemberStep("mul", "x * {}", lambda x, y: x * y, _TWO)
_DIV = MemberStep("div", "x / {}", lambda x, y: x / y, (AROUND_ZERO, _DIVISORS))
_MAXIMUM = MemberStep("clamp_min", "the larger of x and {}", lambda x, y: x.where(x > y, y), _TWO)
_MINIMUM = MemberStep("clamp_max", "the smaller of x and {}", lambda x, y: x.where(x < y, y), _TWO)
_POW = MemberStep(
    "pow", "x ^ {}", lambda x, y: (x.log() * y).exp(), (Range(0.5, 3), Range(0, 3)), gain=partial(max, 1)
)
_ADD_TIMES = MemberStep("add", "x + {} * y", lambda x, y, n: x + n * y, _TWO, "alpha")
_SUB_TIMES = MemberStep("sub", "x - {} * y", lambda x, y, n: x - n * y, _TWO, "alpha")
_LERP = MemberStep("lerp", "x + {} * (y - x)", lambda x, y, n: x + n * (y - x), (*_TWO, Range(0, 1)))
_ADDCMUL = MemberStep("addcmul", "x + {} * y * z", lambda x, y, z, n: x + n * y * z, _THREE, "value")
_ADDCDIV = MemberStep(
    "addcdiv", "x + {} * y / z", lambda x, y, z, n: x + n * y / z, (*_TWO, _DIVISORS), "value"
)
_BINARY = {"Add": _ADD, "Sub": _SUB, "Mul": _MUL, "Div": _DIV, "Maximum": _MAXIMUM, "Minimum": _MINIMUM}

# By torch's name: the vendor's code, and the formula. The API page lacks 7, which its kernel has.
_ROUNDINGS: dict[str, tuple[int, Callable[..., Any]]] = {
    "round": (1, lambda x: x.round()),
    "floor": (2, lambda x: x - x % 1),
    "ceil": (3, lambda x: x + -x % 1),
    "trunc": (5, lambda x: x - x.fmod(1)),
    "frac": (7, lambda x: x.fmod(1)),
}


def _rounding(call: Call) -> Stepwise:
    mode = call.scalars["mode"]
    return Stepwise(_unary(mode, mode, _ROUNDINGS[mode][1]))


def _round_arguments(given: Given) -> dict[str, Any]:
    require(given.attrs["mode"] in _ROUNDINGS, f"mode is one of {', '.join(_ROUNDINGS)}")
    code, _ = _ROUNDINGS[given.attrs["mode"]]
    on_device = tensor_spec("int8", (), fill=exactly(code), read=0)
    return {**lists(given, [_WIDE]), "code": code, "on_device": on_device}


def _power_arguments(given: Given) -> dict[str, Any]:
    require(0 < given.attrs["base"] < 2**127, "base must be above 0, and within the range of float32")
    return lists(given, [Range(0, 3)])


def _norm_arguments(given: Given) -> dict[str, Any]:
    require(given.attrs["p"] in (1, 2, math.inf), "p is 1, 2 or, on a 950, inf")
    # Small values, so that the sum of millions of them is within the range of float16.
    x = members(given, fill=Range(-(2**-8), 2**-8))
    return {"x": x, "out": [tensor_spec(given.dtype, ())] * len(x)}


def _norm_expected(call: Call, t: Any, precision: Precision) -> Piece:
    p, norms = call.scalars["p"], []
    for x in t.x:
        sizes = (precision.wide(x[part]).abs_() for part in parts(x.shape))
        norms.append(
            max(each.max() for each in sizes)
            if p == math.inf
            else sum(each.pow_(p).sum() for each in sizes) ** (1 / p)
        )
    return {"out": norms}


def _norm_eager(torch: Any, call: Call, t: Any) -> Callable[[], object]:
    # In float32, the CPU's kernel is off by a thousandth for a tensor of millions of elements.
    wider = {"dtype": torch.float64} if t.x[0].is_cpu else {}
    return lambda: torch._foreach_copy_(t.out, torch._foreach_norm(t.x, call.scalars["p"], **wider))


def _copy_on_npu(torch: Any, call: Call, t: Any) -> Callable[[], Any]:
    """torch has only the form that is given its destinations."""
    out = [x.new_empty(x.shape) for x in t.x]
    copy = partial(torch._foreach_copy_, out, t.x)

    def run() -> list[Any]:
        copy()
        return out

    return run


def _zero(torch: Any, call: Call, t: Any) -> Callable[[], Any]:
    return partial(torch._foreach_zero_, t.x)


def _unscale_arguments(given: Given) -> dict[str, Any]:
    """The values are finite, as in most steps of training, so found_inf keeps its 0."""
    single = tensor_spec("float32", (1,), fill=exactly(0.25))
    return {
        "x": members(given, longest=256),
        "found_inf": replace(single, fill=exactly(0.0), read=0, written=0),
        "inv_scale": single,
    }


def _unscale_expected(call: Call, t: Any, precision: Precision) -> Iterator[Piece]:
    yield from each_expected(t, precision, lambda x: x * float(t.inv_scale))
    yield {"found_inf": t.found_inf}


def _unscale(torch: Any, call: Call, t: Any) -> Callable[[], Any]:
    return partial(torch._amp_foreach_non_finite_check_and_unscale_, t.x, t.found_inf, t.inv_scale)


OPERATORS = (
    *(_on_lists(step.torch.capitalize(), step) for step in _UNARY),
    _two_versions("AddList", _ADD_TIMES, "alpha=1.0"),
    _two_versions("SubList", _SUB_TIMES, "alpha=1.0"),
    _on_lists("MulList", _MUL),
    _on_lists("DivList", _DIV),
    _on_lists("MaximumList", _MAXIMUM),
    _on_lists("MinimumList", _MINIMUM),
    _on_lists("PowList", _POW),
    _on_lists("LerpList", _LERP),
    *(_two_versions(f"{name}Scalar", step, "scalar=0.5") for name, step in _BINARY.items()),
    _two_versions("PowScalar", _POW, "exponent=2.0"),
    _on_lists("LerpScalar", _LERP, "weight=0.25"),
    _two_versions("AddcmulScalar", _ADDCMUL, "value=1.0"),
    _two_versions("AddcdivScalar", _ADDCDIV, "value=1.0"),
    *(_on_lists(f"{name}ScalarList", step, one_each=True) for name, step in _BINARY.items()),
    _on_lists("PowScalarList", _POW, one_each=True),
    _numbers_on_device("AddcmulScalarList", _ADDCMUL),
    _numbers_on_device("AddcdivScalarList", _ADDCDIV),
    _numbers_on_device("AddcmulList", _ADDCMUL),
    _numbers_on_device("AddcdivList", _ADDCDIV),
    _without_output("ACosInplace", _ACOS),
    _without_output("LogInplace", _LOG),
    _without_output("AddListInplace", _ADD_TIMES, "alpha=1.0"),
    _without_output("SubListInplace", _SUB_TIMES, "alpha=1.0"),
    _without_output("MulListInplace", _MUL),
    _without_output("DivListInplace", _DIV),
    _without_output("MulScalarInplace", _MUL, "scalar=0.5"),
    _without_output("SubScalarInplace", _SUB, "scalar=0.5"),
    define_foreach(
        "PowScalarAndTensor",
        versions("PowScalarAndTensor", "aclScalar base=2.0, input[] x, output[] out", OUT_OF_PLACE),
        "base ^ x, for each x",
        arguments=_power_arguments,
        expected=lambda call, t, precision: each_expected(
            t, precision, lambda x: (x * math.log(call.scalars["base"])).exp()
        ),
        eager=lambda torch, call, t: in_turn(
            [partial(torch.pow, call.scalars["base"], x, out=out) for x, out in zip(t.x, t.out, strict=True)]
        ),
        torch="pow on each tensor",
        on_npu=lambda torch, call, t: partial(torch._foreach_pow, call.scalars["base"], t.x),
        gain=lambda call: 2,
    ),
    define_foreach(
        "RoundOffNumber",
        [
            *versions("RoundOffNumberV2", "input[] x, aclScalar code, output[] out"),
            *versions("RoundOffNumber", "input[] x, input on_device, output[] out"),
        ],
        f"each x rounded as mode says: {', '.join(_ROUNDINGS)}",
        choices="int64_t count=1, string mode=round",
        arguments=_round_arguments,
        expected=lambda call, t, precision: each_expected(t, precision, _rounding(call).step.formula),
        eager=lambda torch, call, t: _rounding(call).eager(torch, call, t),
        on_npu=lambda torch, call, t: _rounding(call).on_npu(torch, call, t),
        torch="the mode's _foreach_ function in place, and otherwise its function on each tensor",
    ),
    define_foreach(
        "Norm",
        versions(
            "Norm",
            "input[] x, aclScalar p=2, output[] out",
            OUT_OF_PLACE,
            serves=lambda call, family: call.scalars["p"] != math.inf or family not in ("A2", "A3"),
        ),
        "the p-norm of each x",
        arguments=_norm_arguments,
        expected=_norm_expected,
        eager=_norm_eager,
        since_torch="2.4",
        on_npu=lambda torch, call, t: partial(torch._foreach_norm, t.x, call.scalars["p"]),
        torch="_foreach_norm(...), in float64 on a CPU, and a copy of the results",
    ),
    define_foreach(
        "Copy",
        versions("Copy", "input[] x, output[] out", OUT_OF_PLACE),
        "a copy of each x",
        arguments=lambda given: lists(given, [AROUND_ZERO]),
        expected=lambda call, t, precision: each_expected(t, precision, lambda x: x),
        eager=lambda torch, call, t: partial(torch._foreach_copy_, t.out, t.x),
        torch="_foreach_copy_(out, x)",
        on_npu=_copy_on_npu,
    ),
    define_foreach(
        "ZeroInplace",
        versions("ZeroInplace", "inout[] x", IN_PLACE),
        "0 written over each x",
        arguments=lambda given: {"x": members(given, read=0)},
        expected=lambda call, t, precision: each_expected(t, precision, lambda x: x * 0),
        eager=_zero,
        on_npu=_zero,
        torch="_foreach_zero_(x)",
    ),
    define_foreach(
        "NonFiniteCheckAndUnscale",
        versions("NonFiniteCheckAndUnscale", "inout[] x, inout found_inf, input inv_scale", IN_PLACE),
        "each x times inv_scale, and whether any element is not finite",
        arguments=_unscale_arguments,
        expected=_unscale_expected,
        eager=_unscale,
        since_torch="2.3",
        on_npu=_unscale,
        torch="_amp_foreach_non_finite_check_and_unscale_(...)",
        families=("310P", *FROM_A2),
    ),
)
