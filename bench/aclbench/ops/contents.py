"""What the tensors of an operator of `torch.ops` hold: as the case says, or by a few guesses in turn."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from aclbench.dtypes import DTYPES, is_exact
from aclbench.ops.call import Call
from aclbench.ops.fills import cumulative, group_sizes, in_lanes, indices
from aclbench.ops.geometry import Malformed, require
from aclbench.ops.tensors import AROUND_ZERO, Fill, Range, Tensor, TensorSpec

ANY = "any"
INDEX = re.compile(r"ind(ex|ices)")
_SORTED = re.compile(r"sorted_sequence|boundaries|bins")
_SOLVES = re.compile(r"linalg|cholesky|inverse|solve|det$")
_FLOATS = (AROUND_ZERO, Range(0.05, 0.95), Range(1.1, 3))
_INTEGERS = (AROUND_ZERO, Range(1, 3), Range(0, 1), Range(0, 0))


def _sorted(torch: Any, generator: Any, spec: TensorSpec) -> Tensor:
    return (6 * torch.rand(spec.shape, generator=generator) - 3).sort().values


def _definite(torch: Any, generator: Any, spec: TensorSpec) -> Tensor:
    """Symmetric, with eigenvalues that lie apart from one another and from zero."""
    size = spec.shape[-1]
    half = (torch.rand(spec.shape, generator=generator, dtype=torch.float64) - 0.5) / size
    return half + half.mT + torch.linspace(2, 4, size).diag()


def _listed(values: Sequence[float], torch: Any, generator: Any, spec: TensorSpec) -> Tensor:
    made = torch.tensor(values, dtype=torch.int64 if is_exact(spec.dtype) else torch.float64)
    return made.view(spec.shape) if len(values) > 1 else made[0]


def _is_square(spec: TensorSpec) -> bool:
    return len(spec.shape) > 1 and spec.shape[-1] == spec.shape[-2] > 0 and not is_exact(spec.dtype)


def stated(text: str, spec: TensorSpec) -> Fill | None:
    """One item of the attribute `contents`."""
    if text in (ANY, "sorted"):
        return None if text == ANY else _sorted
    if text == "definite":
        require(_is_square(spec), "contents=definite needs square matrices of floats")
        return _definite
    number = int if is_exact(spec.dtype) else float
    try:
        values = list(map(number, re.split(r"\.\.|:", text)))
    except ValueError:
        raise Malformed(
            f"contents={text} is not a range such as 0..9, {spec.dtype} values such as 0:3:5, sorted, "
            "definite or any"
        ) from None
    require(all(abs(value) < 2**63 for value in values), f"contents={text} has a value that is too large")
    if ".." in text:
        require(len(values) == 2 and values[0] <= values[1], f"contents={text} must run from low to high")
        return Range(values[0], values[1])
    require(len(values) in (1, spec.numel), f"contents={text} must list one value, or all {spec.numel}")
    return partial(_listed, values)


def _index(length: int, axis: int, spec: TensorSpec) -> Fill:
    """With no repeat along the axis where that can be, since a write to one place twice is left open."""
    if not (spec.shape and spec.numel and spec.shape[axis := axis % len(spec.shape)] <= length):
        return indices(max(1, length))
    return lambda torch, generator, spec: in_lanes(
        torch, generator, spec.shape, axis, length, spec.shape[axis]
    )


def _guesses(call: Call, position: int) -> Sequence[Fill]:
    spec, name, first = call.inputs[position], call.name_of(position), call.inputs[0].shape or (1,)
    if DTYPES[spec.dtype].kind == "bool":
        return [Range(0, 1)]
    if _SORTED.fullmatch(name):
        return [_sorted]
    if not is_exact(spec.dtype):
        return [_definite] if _is_square(spec) and _SOLVES.search(call.op.name) else _FLOATS
    if name.startswith("offs") and spec.numel:
        ends = cumulative(group_sizes(first[0], spec.numel, "even"))
        return [partial(_listed, ends if name == "offs" else (0, *ends[:-1]))]
    if not (INDEX.match(name) or name == "target"):
        return _INTEGERS
    dim, gaps = call.values.get("dim"), call.values["members"].get(name.partition("[")[0], ())
    if "[" in name:  # each index of a list has an axis of its own
        dim = [axis for axis, given in enumerate(gaps) if given][int(name[:-1].partition("[")[2])]
    axis = dim if isinstance(dim, int) else 0
    likely = first[min(1, len(first) - 1) if name == "target" else axis % len(first)]
    sizes = sorted({size for one in call.inputs for size in one.shape if size < likely}, reverse=True)
    return [_index(length, axis, spec) for length in (likely, *sizes[:2], 1)]


def guessed(call: Call) -> list[Call]:
    """The call with contents for every input, the likeliest to be valid first."""
    each = [[spec.fill] if spec.fill else _guesses(call, at) for at, spec in enumerate(call.inputs)]
    return [
        replace(
            call,
            inputs=tuple(
                replace(spec, fill=fills[min(turn, len(fills) - 1)])
                for spec, fills in zip(call.inputs, each, strict=True)
            ),
        )
        for turn in range(max(map(len, each), default=1))
    ]
