"""The copy that `contiguous` makes of a slice or of permuted axes. Its kernel is Slice or Transpose."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import permutations
from typing import Any

from typing_extensions import Unpack

from aclbench.ops.define.defaults import ORDERED
from aclbench.ops.define.stated import Stated, define_stated, version
from aclbench.ops.expected import At, parts
from aclbench.ops.foreign.kernels import KernelTensors
from aclbench.ops.foreign.proposal import Proposal
from aclbench.ops.geometry import require
from aclbench.ops.operator import Given, Operator
from aclbench.ops.sizes import NamedSizes
from aclbench.ops.tensors import MAX_RANK, Range, TensorSpec, tensor_spec

_USUAL = [4**n for n in range(1, 7)]


def _slice(given: Given) -> TensorSpec:
    (whole, part), start = given.shapes, given.attrs["start"]
    require(len(part) == len(whole), "the slice must have every axis of the whole, as in 64x8x512+64x8x128")
    starts = [start if size < length else 0 for size, length in zip(part, whole, strict=True)]
    require(
        start >= 0
        and all(0 < size <= length - at for size, length, at in zip(part, whole, starts, strict=True)),
        "the slice must lie within the whole, and must not be empty",
    )
    dense = tensor_spec(given.dtype, whole)
    offset = sum(at * stride for at, stride in zip(starts, dense.strides, strict=True))
    return replace(dense, shape=part, offset=offset)


def _permuted(given: Given) -> TensorSpec:
    (shape,), dims = given.shapes, given.attrs["dims"]
    require(math.prod(shape), "the tensor must not be empty")
    order = (*dims, *range(len(dims), len(shape)))
    require(
        sorted(order) == list(range(len(shape))),
        "dims must give the axes, or the first few, in a new order, as in dims=0+2+1",
    )
    dense = tensor_spec(given.dtype, shape)
    return replace(
        dense, shape=tuple(shape[a] for a in order), strides=tuple(dense.strides[a] for a in order)
    )


def _copy(
    name: str, summary: str, source: Callable[[Given], TensorSpec], **fields: Unpack[Stated]
) -> Operator:
    def arguments(given: Given) -> dict[str, Any]:
        view = source(given)
        return {"self": tensor_spec(given.dtype, view.shape, read=0), "src": view}

    return define_stated(
        "transformer",
        name,
        [version("InplaceCopy", "inout self, input src", inplace=True)],
        summary,
        **Stated(
            arguments=arguments,
            expected=lambda call, t, precision: (
                {"self": At(part, t.src[part])} for part in parts(t.src.shape)
            ),
            eager=lambda torch, call, t: partial(t.self.copy_, t.src),
            torch="copy_ from the view",
            on_npu=lambda torch, call, t: partial(t.self.copy_, t.src),
            dtypes=ORDERED,
            domain=lambda call: (Range(-100, 100),),
        )
        | fields,
    )


def _of_slice(op: Operator, k: KernelTensors) -> Iterator[Proposal]:
    yield k.case(op, [k.inputs[0], k.outputs[0]], assumed="a slice is assumed to begin at 0")


def _of_transpose(op: Operator, k: KernelTensors) -> Iterator[Proposal]:
    shape, out = k.inputs[0], k.outputs[0]
    for order in permutations(range(len(shape))) if len(shape) <= MAX_RANK else ():
        moved = [place for place, axis in enumerate(order) if place != axis]
        if moved and out == tuple(shape[axis] for axis in order):
            assumed = (
                "of axes of equal size, as few as possible are assumed to move"
                if len(set(shape)) < len(shape)
                else None
            )
            yield k.case(
                op,
                [shape],
                attrs={"dims": "+".join(map(str, order[: moved[-1] + 1]))},
                assumed=assumed,
            )


OPERATORS = (
    _copy(
        "CopySlice",
        "a dense copy of a slice; give the shapes of the whole and of the slice",
        _slice,
        sizes=NamedSizes(
            "TxH+TxD", {"T": 1024, "H": 12288, "D": 4096}, {"T": 16, "H": 192, "D": 64}, {"T": _USUAL}
        ),
        spread=lambda shape: (shape, (*shape[:-1], *(-(-size // 2) for size in shape[-1:]))),
        choices="int64_t start=0",
        profiled={"Slice": _of_slice},
    ),
    _copy(
        "CopyPermute",
        "a dense copy of a tensor with its axes in the order dims",
        _permuted,
        sizes=NamedSizes("SxNxD", {"S": 1024, "N": 32, "D": 128}, {"S": 16, "N": 4, "D": 64}, {"S": _USUAL}),
        choices="aclIntArray dims=1+0",
        profiled={"Transpose": _of_transpose},
    ),
)
