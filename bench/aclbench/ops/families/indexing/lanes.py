"""Indices along one axis of a tensor. A lane is one line of elements along that axis."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from aclbench.model import Shape
from aclbench.ops.fills import in_lanes
from aclbench.ops.foreign.proposal import only_if
from aclbench.ops.foreign.torchcalls import TorchCall, View
from aclbench.ops.geometry import axes_of, require
from aclbench.ops.operator import Given
from aclbench.ops.sizes import NamedSizes
from aclbench.ops.tensors import Tensor, TensorSpec, tensor_spec

# T rows of a table of V.
TABLE = NamedSizes(
    "VxH+T", {"V": 32000, "H": 2048, "T": 4096}, {"V": 64, "H": 256, "T": 16}, {"T": [4**n for n in range(8)]}
)
# What a sampler works on: the scores of a vocabulary for each of T sequences, and K places among them.
LOGITS = NamedSizes("TxV", {"T": 32, "V": 151936}, {"T": 16, "V": 256}, {"T": [2**n for n in range(7)]})
PLACES = NamedSizes("TxV+TxK", {**LOGITS.large, "K": "V"}, {**LOGITS.small, "K": 64}, LOGITS.usual)


def axis_of(given: Given) -> int:
    """Of the first input: `dim`, or without that attribute the first."""
    require(
        all(shape and math.prod(shape) for shape in given.shapes), "each shape needs an axis and an element"
    )
    return axes_of(given.attrs.get("dim", 0), given.shapes[0])[0]


def reached(count: int, length: int) -> int:
    """How many places of `length` are hit, on average, by `count` uniform draws."""
    return 1 if length == 1 else round(-length * math.expm1(count * math.log1p(-1 / length)))


def row_indices(shape: Shape, length: int, different: int) -> TensorSpec:
    """Each stands for a whole row, so that all of them are one lane."""

    def fill(torch: Any, generator: Any, spec: TensorSpec) -> Tensor:
        return in_lanes(torch, generator, (spec.numel,), 0, length, different).view(shape)

    return tensor_spec("int64", shape, fill=fill)


def element_indices(given: Given, repeats: bool) -> tuple[TensorSpec, int]:
    """The second input of a gather or a scatter, and how many elements of the first it reaches."""
    (whole, shape), axis = given.shapes, axis_of(given)
    require(
        len(whole) == len(shape) and whole[:axis] + whole[axis + 1 :] == shape[:axis] + shape[axis + 1 :],
        "the two shapes may differ only along dim, as in 64x128+64x8",
    )
    count, length = shape[axis], whole[axis]
    require(
        repeats or count <= length, "a place written twice is left open; give no more indices than places"
    )
    different = reached(count, length) if repeats else count
    index = tensor_spec(
        "int64",
        shape,
        fill=lambda torch, generator, spec: in_lanes(torch, generator, shape, axis, length, different),
    )
    return index, index.numel // count * different


def offsets(torch: Any, shape: Sequence[int], axis: int, index: Tensor) -> Tensor:
    """In a dense tensor of `shape`, of the elements that have `index` on the axis. It has their rank."""
    found = index * math.prod(shape[axis + 1 :])
    for other, size in enumerate(shape):
        if other != axis:
            along = torch.arange(size).view(-1, *[1] * (len(shape) - other - 1))
            found = found + along * math.prod(shape[other + 1 :])
    return found


def one_index(call: TorchCall) -> tuple[int, View]:
    """The axis along which a recorded call indexes, and the index."""
    given = [(axis, index) for axis, index in enumerate(call["indices"]) if index]
    only_if(len(given) == 1, "the catalogue has indexing only along one axis")
    only_if(given[0][1].dtype not in ("bool", "uint8"), "the catalogue has no indexing by a mask")
    return given[0]
