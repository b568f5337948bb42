"""Joining tensors, and picking the elements that the data decide."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from aclbench.ops.call import Call
from aclbench.ops.define.defaults import ORDERED
from aclbench.ops.define.stated import define_stated
from aclbench.ops.expected import At, Piece, Precision, spans
from aclbench.ops.foreign.kernels import along_any
from aclbench.ops.foreign.proposal import OTHER_ARGUMENTS, Proposal, only_if
from aclbench.ops.foreign.torchcalls import TorchCall
from aclbench.ops.foreign.views import Proposals, copy_of, each, gives, layouts_of, lies_as
from aclbench.ops.geometry import ROWS, axes_of, require
from aclbench.ops.operator import Given, Operator
from aclbench.ops.tensors import Tensor, TensorSpec, tensor_spec


def _cat_arguments(given: Given) -> dict[str, Any]:
    first = given.shapes[0]
    require(first, "Cat cannot join scalars")
    (axis,) = axes_of(given.attrs["dim"], first)
    others = {(len(shape), *shape[:axis], *shape[axis + 1 :]) for shape in given.shapes}
    require(len(others) == 1, "the shapes may differ only along dim, as in 64x128+64x32")
    require(all(map(math.prod, given.shapes)), "torch leaves an empty tensor out of Cat; do so too")
    layouts = given.layouts * len(given.shapes) if len(given.layouts) == 1 else given.layouts
    require(len(layouts) == len(given.shapes), "give one layout, or one for each shape")
    joined = (*first[:axis], sum(shape[axis] for shape in given.shapes), *first[axis + 1 :])
    return {
        "tensors": [tensor_spec(given.dtype, *each) for each in zip(given.shapes, layouts, strict=True)],
        "dim": axis,
        "out": tensor_spec(given.dtype, joined),
    }


def _cat_expected(call: Call, t: Any, precision: Precision) -> Iterator[Piece]:
    before, start = (slice(None),) * call.values["dim"], 0
    for tensor in t.tensors:
        length = tensor.shape[len(before)]
        for span in spans(length, tensor.numel()):
            yield {
                "out": At((*before, slice(start + span.start, start + span.stop)), tensor[(*before, span)])
            }
        start += length


def _every_other(torch: Any, generator: Any, spec: TensorSpec) -> Tensor:
    """1 in half of the places, drawn at random, so that the size of a result is known beforehand."""
    return (torch.randperm(spec.numel, generator=generator, dtype=torch.int32) % 2).view(spec.shape)


def _nonzero_arguments(given: Given) -> dict[str, Any]:
    (shape,) = given.shapes
    require(shape and 0 < math.prod(shape) < 2**31, "Nonzero needs an axis, and from 1 to 2^31 elements")
    numel, rank = math.prod(shape), len(shape)
    return {
        "self": tensor_spec(given.dtype, shape, fill=_every_other),
        "out": tensor_spec("int64", (numel, rank), shrinks=True, written=numel // 2 * rank),
    }


def _nonzero_expected(call: Call, t: Any, precision: Precision) -> Piece:
    torch, shape = precision.torch, t.self.shape
    flat = torch.arange(t.self.numel())[t.self.reshape(-1) != 0]
    return {
        "out": torch.stack(
            [flat // math.prod(shape[axis + 1 :]) % size for axis, size in enumerate(shape)], 1
        )
    }


def _masked_arguments(given: Given) -> dict[str, Any]:
    (shape,) = given.shapes
    require(0 < (numel := math.prod(shape)) < 2**31, "MaskedSelect needs from 1 to 2^31 elements")
    return {
        "self": tensor_spec(given.dtype, shape),
        "mask": tensor_spec("bool", shape, fill=_every_other),
        "out": tensor_spec(given.dtype, (numel,), shrinks=True, written=numel // 2),
    }


def _masked_eager(torch: Any, call: Call, t: Any) -> Callable[[], object]:
    return partial(torch.masked_select, t.self, t.mask, out=t.out[: call.numel])


def _of_nonzero(op: Operator, call: TorchCall) -> Proposals:
    x, assumed = call["self"], "half of the elements are assumed not to be 0"
    yield Proposal(op.name, [x.dtype], [x.shape], assumed=[assumed])


def _of_cat(op: Operator, call: TorchCall) -> Proposals:
    parts, axis = [view for view in call["tensors"] if view.numel], call["dim"] % len(call.output.shape)
    if call.stem == "stack":
        parts = [
            replace(
                v,
                shape=(*v.shape[:axis], 1, *v.shape[axis:]),
                strides=(*v.strides[:axis], 1, *v.strides[axis:]),
            )
            for v in parts
        ]
    if len(parts) == 1:
        yield copy_of(parts[0], call.output)
        return
    only_if(len({view.dtype for view in parts}) == 1 and lies_as(call.output), OTHER_ARGUMENTS)
    attrs = {"dim": -1 if axis == len(call.output.shape) - 1 else axis}
    shapes = [view.shape for view in parts]
    yield Proposal(
        op.name, [call.output.dtype], shapes, gives(call.output), attrs, layouts_of(parts), has_strides=True
    )


OPERATORS = (
    define_stated(
        "selection",
        "Cat",
        "input[] tensors, int64_t dim=-1, output out",
        "the tensors joined along dim; give a shape for each",
        sizes=replace(ROWS, shapes="TxH+TxH"),
        spread=lambda shape: (shape, shape),
        arguments=_cat_arguments,
        expected=_cat_expected,
        eager=lambda torch, call, t: partial(torch.cat, t.tensors, call.values["dim"], out=t.out),
        torch="cat",
        on_npu=lambda torch, call, t: partial(torch.cat, t.tensors, call.scalars["dim"]),
        dtypes=ORDERED,
        layouts=True,
        any_count=True,
        recorded=each("cat stack", _of_cat),
        profiled={"ConcatD": along_any()},
    ),
    define_stated(
        "selection",
        "Nonzero",
        "input self, output out",
        "the indices of the elements that are not 0, which half are",
        sizes=ROWS,
        arguments=_nonzero_arguments,
        expected=_nonzero_expected,
        eager=lambda torch, call, t: partial(torch.nonzero, t.self, out=t.out[: t.self.numel() // 2]),
        torch="nonzero",
        recorded={"nonzero": _of_nonzero},
        on_npu=lambda torch, call, t: partial(torch.nonzero, t.self),
        dtypes=ORDERED,
    ),
    define_stated(
        "selection",
        "MaskedSelect",
        "input self, input mask, output out",
        "the elements where the mask holds, which it does for half",
        sizes=ROWS,
        arguments=_masked_arguments,
        expected=lambda call, t, precision: {"out": t.self[t.mask]},
        eager=_masked_eager,
        torch="masked_select",
        on_npu=lambda torch, call, t: partial(torch.masked_select, t.self, t.mask),
        dtypes=ORDERED,
    ),
)
