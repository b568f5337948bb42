"""Products as torch, a profile and the vendor's tests have them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from aclbench.model import TRANSPOSED_WEIGHT
from aclbench.ops.foreign.kernels import KernelTensors, operands_of
from aclbench.ops.foreign.listed import ListedKernel, ListedTensor
from aclbench.ops.foreign.proposal import Proposal, Shortening, only_if, writes
from aclbench.ops.foreign.torchcalls import TorchCall, View
from aclbench.ops.foreign.views import Proposals
from aclbench.ops.operator import Operator
from aclbench.ops.tensors import NZ

_USE_HF32 = 3  # of cubeMathType
EVEN_GROUPS = "the groups are assumed to be even"


def _flipped(view: View) -> View:
    def flip(sizes: tuple[int, ...]) -> tuple[int, ...]:
        return (*sizes[:-2], sizes[-1], sizes[-2])

    return replace(view, shape=flip(view.shape), strides=flip(view.strides))


def of_gradients(op: Operator, call: TorchCall) -> Proposals:
    """Only torch_npu keeps matmul whole. The gradient of a matrix takes all batches in one product."""
    grad, left, right = call["grad"], call["self"], call["other"]
    only_if(min(len(left.shape), len(right.shape)) > 1, "the gradient of a product with a vector")
    pairs = [(grad, _flipped(right)), (_flipped(left), grad)]
    if len(right.shape) == 2:
        rows, of_rows = (v.dense((math.prod(v.shape[:-1]), v.shape[-1])) for v in (left, grad))
        pairs[1] = _flipped(rows), of_rows
    for (first, second), wanted in zip(pairs, call["mask"], strict=True):
        shape = (*max(first.shape[:-2], second.shape[:-2], key=len), first.shape[-2], second.shape[-1])
        if wanted:
            yield replace(call, outputs=(grad.dense(shape),)).made_as("matmul", self=first, other=second)


def of_matrices(op: Operator, k: KernelTensors) -> Iterator[Proposal]:
    """A profile gives each matrix as stored, transposed or not, and the bias last."""
    left, right, *bias = operands_of(op, k)
    only_if(not (left.is_in_nz or right.is_in_nz), f"in the private format {NZ}")
    dtypes, pair = [str(one.dtype) for one in (*bias, left, right)], [left.shape or (), right.shape or ()]
    for flips in product((False, True) if min(map(len, pair)) > 1 else (False,), repeat=2):
        shapes = [(*s[:-2], s[-1], s[-2]) if flip else s for s, flip in zip(pair, flips, strict=True)]
        layouts = ["transposed" if flip else "contiguous" for flip in (*[False] * len(bias), *flips)]
        fits, attrs = writes(k.outputs[0], None), {"out": str(k.made[0].dtype)}
        yield Proposal(op.name, dtypes, [*(one.shape or () for one in bias), *shapes], fits, attrs, layouts)


def of_weights(in_tiles: bool, assumed: str | None, op: Operator, k: KernelTensors) -> Iterator[Proposal]:
    """A profile gives a weight as it is stored, and in NZ as padded tiles, so N is taken from the output."""
    (x, weight), columns = k.inputs[:2], k.outputs[0][-1]
    groups = weight[:1] if op.name.startswith("Grouped") else ()
    matrix, attrs = weight[len(groups) :], {"out": str(k.made[0].dtype)}
    if "weight_dtype" in op.scalars:
        attrs["weight_dtype"] = "int8" if k.given[1].dtype == "int8" else "int4"
    if in_tiles and len(matrix) == 4:  # some exports have the plain shape beside the format
        matrix = matrix[1] * matrix[2], matrix[0] * matrix[3]
    for layout, stored in (("contiguous", (x[-1], columns)), (TRANSPOSED_WEIGHT, (columns, x[-1]))):
        padded = (
            0 <= has - needs < (32 if in_tiles else 1) for has, needs in zip(matrix, stored, strict=True)
        )
        if k.given[1].is_in_nz == in_tiles and len(matrix) == 2 and all(padded):
            yield k.case(op, [x, (*groups, x[-1], columns)], attrs=attrs, assumed=assumed, layout=layout)


def of_quantised(in_tiles: bool, op: Operator, k: KernelTensors) -> Iterator[Proposal]:
    """After the factors come the scale of the columns, and a bias or the scale of the rows."""
    kinds = [one.dtype for one in k.given[2:]]
    attrs = {"static": int("int32" in kinds and "float32" not in kinds[1:])}
    attrs |= {"bfloat16_scale": int(kinds[:1] == ["bfloat16"])}
    if "float8_e8m0" in kinds and not in_tiles:
        attrs = {"mx": 1}
    is_told = attrs.get("mx") or len(kinds) == 2
    assumed = None if is_told else "a scale for each row and column is assumed, and no bias"
    if not is_told:
        attrs["static"] = 0
    return (replace(one, attrs={**one.attrs, **attrs}) for one in of_weights(in_tiles, assumed, op, k))


def with_fewer_rows(proposal: Proposal) -> Proposal:
    """A tensor may have room for more rows than its groups hold, and a profile lacks the group list."""

    def shortened(share: float) -> Proposal:
        return replace(proposal, attrs={**proposal.attrs, "filled": float(f"{share:.2g}")})

    return replace(proposal, shortened=Shortening("the share of the rows that are in use", shortened))


def of_groups(in_tiles: bool, op: Operator, k: KernelTensors) -> Iterator[Proposal]:
    return map(with_fewer_rows, of_weights(in_tiles, EVEN_GROUPS, op, k))


def of_tiled_weight(op: Operator, k: KernelTensors) -> Iterator[Proposal]:
    if len(k.inputs[0]) == 2 and not (k.given[0].is_in_nz or any(k.inputs[2:])):
        yield from of_weights(True, None, op, k)


def _transposed(tensor: ListedTensor) -> ListedTensor:
    *batch, rows, columns = tensor.shape
    return ListedTensor(tensor.dtype, (*batch, columns, rows), "transposed")


def from_matrices(kernel: ListedKernel) -> ListedKernel:
    """The kernel has each matrix as stored, and its bias last."""
    only_if(NZ not in kernel.formats, f"in the private format {NZ}")
    tensors, attrs = [one for one in kernel.tensors if isinstance(one, ListedTensor)], dict(kernel.attrs)
    matrices = len(tensors) in (2, 3) and min(len(tensor.shape) for tensor in tensors[:2]) > 1
    only_if(matrices, "has not two matrices and at most a bias")
    for place, operand in enumerate(("x1", "x2")):
        if attrs.pop(f"transpose_{operand}", False) or attrs.pop(f"adj_{operand}", False):
            tensors[place] = _transposed(tensors[place])
    if attrs.pop("enable_hf32", False):
        attrs["cube_math_type"] = _USE_HF32
    if attrs.get("offset_x") == 0:
        del attrs["offset_x"]
    left, right, *bias = tensors
    ranks = len(left.shape), len(right.shape)
    only_if(not bias or ranks in ((2, 2), (3, 3)), "no operator adds a bias to a product of these ranks")
    op = (("Matmul", kernel.op), ("Addmm", "Baddbmm"))[bool(bias)][ranks == (3, 3)]
    return replace(kernel, op=op, tensors=[*bias, left, right], attrs=attrs)
