"""The key `fill` of a tensor: valid inputs by name, such as `indices(V)`, or a formula for their values."""

from __future__ import annotations

import ast
from collections.abc import Callable

from aclbench.dtypes import DTYPES, integer_range, is_exact
from aclbench.errors import InputError, quote, unknown
from aclbench.model import format_shape
from aclbench.ops import fills
from aclbench.ops.geometry import axes_of, require
from aclbench.ops.tensors import Fill, TensorSpec
from aclbench.own.formulas import FUNCTIONS, Names, Scope, as_whole, parse_formula, syntax_tree

Contents = Callable[[Scope, TensorSpec], Fill]
"""Raises Malformed where the tensor cannot hold such values."""


def _require_held(spec: TensorSpec, *ends: float) -> None:
    if is_exact(spec.dtype):
        least, most = integer_range(spec.dtype)
        for end in ends:
            require(least <= end <= min(most, 2**63 - 2), f"{spec.dtype} cannot hold {end}")


def _indices(spec: TensorSpec, length: int) -> Fill:
    require(length > 0, f"there is no index below {length}")
    require(is_exact(spec.dtype), f"indices need an integer dtype, not {spec.dtype}")
    _require_held(spec, length - 1)
    return fills.indices(length)


def _distinct(spec: TensorSpec, length: int) -> Fill:
    _indices(spec, length)
    require(spec.numel <= length, f"there are no {spec.numel} distinct indices below {length}")
    require(length < 2**31, "distinct indices must lie below 2^31")
    return fills.distinct(length)


def _distinct_along(spec: TensorSpec, length: int, axis: int = -1) -> Fill:
    require(axes_of(axis, spec.shape), "a scalar has no axis")
    _indices(spec, length)
    require(spec.shape[axis] <= length, f"there are no {spec.shape[axis]} distinct indices below {length}")
    return fills.distinct_along(length, axis)


def _causal(spec: TensorSpec) -> Fill:
    require(len(spec.shape) > 1, "a causal mask needs two axes")
    return fills.causal_mask


def _scales(spec: TensorSpec) -> Fill:
    require(DTYPES[spec.dtype].kind == "float", f"scales need a float dtype, not {spec.dtype}")
    return fills.SCALES


def _exactly(spec: TensorSpec, items: tuple[float, ...]) -> Fill:
    is_row = spec.shape and len(items) == spec.shape[-1]
    require(is_row or len(items) == 1, f"{len(items)} values do not fill a row of {format_shape(spec.shape)}")
    if is_exact(spec.dtype):
        items = tuple(map(as_whole, items))
        _require_held(spec, min(items, default=0), max(items, default=0))
    else:
        items = tuple(map(float, items))
    return fills.exactly(items if is_row else items[0])


# Each with how it is written, and the numbers of arguments that it takes.
_NAMED: dict[str, tuple[Callable[..., Fill], str, tuple[int, ...]]] = {
    "indices": (_indices, "indices(LENGTH)", (1,)),
    "distinct": (_distinct, "distinct(LENGTH)", (1,)),
    "block_table": (_distinct, "block_table(BLOCKS)", (1,)),
    "distinct_along": (_distinct_along, "distinct_along(LENGTH, AXIS)", (1, 2)),
    "permutation": (lambda spec: _distinct(spec, spec.numel), "permutation", (0,)),
    "causal": (_causal, "causal", (0,)),
    "scales": (_scales, "scales", (0,)),
}


def parse_contents(text: str, names: Names) -> Contents:
    if ".." in text:
        raise InputError(f"{quote(text)} is a range; give it under the operator's key `range`")
    match syntax_tree(text, "reals"):
        case ast.Name(name) if name in _NAMED or name.lower() not in map(str.lower, names):
            parts: list[ast.expr] = []
        case ast.Call(ast.Name(name), parts, []) if name not in FUNCTIONS:
            pass
        case _:
            name = ""
    if name in ("", "true", "false"):
        formula = parse_formula(text, "reals", names)
        return lambda scope, spec: _exactly(spec, formula(scope))
    if name not in _NAMED:
        raise unknown("fill", name, [*_NAMED, "repeat", "cumulative", "groups"])
    make, spelling, counts = _NAMED[name]
    if len(parts) not in counts:
        raise InputError(f"{quote(text)} has {len(parts)} numbers in brackets; write it like {spelling}")
    numbers = [parse_formula(ast.unparse(part), "whole", names) for part in parts]
    return lambda scope, spec: make(spec, *(number(scope) for number in numbers))
