"""Sorting and running sums."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from aclbench.dtypes import integer_range, is_exact
from aclbench.ops.call import Call
from aclbench.ops.define.defaults import NUMBERS, ORDERED, summed
from aclbench.ops.define.stated import define_stated, version
from aclbench.ops.expected import At, Piece, Precision, parts
from aclbench.ops.families.indexing.lanes import LOGITS, axis_of
from aclbench.ops.fills import in_lanes
from aclbench.ops.foreign.kernels import with_inputs
from aclbench.ops.foreign.listed import neutral
from aclbench.ops.foreign.views import with_arguments
from aclbench.ops.geometry import require
from aclbench.ops.operator import Given
from aclbench.ops.tensors import Range, Tensor, TensorSpec, tensor_spec
from aclbench.socs import FAMILIES

_MOST_SORTED = 2**24  # elements that a reference sorts in two seconds
_BUT_310B = tuple(family for family in FAMILIES if family != "310B")
# float16 holds these, and a 910 sorts float32 as float16. None is -0, which kernels order either way.
_KEYS = Range(-2048, 2048, 1)
_LEAST_WINNER = 4
# From there up to its largest, a half type has so many values in each of so many powers of two.
_LADDERS = {"float16": (1024, 14), "bfloat16": (128, 126)}


def stable_order(values: Tensor, axis: int, descending: bool, precision: Precision) -> Tensor:
    """The indices that sort along an axis. NumPy finds them, since torch's kernel is among those judged."""
    keys = values.double()
    return precision.torch.from_numpy((-keys if descending else keys).numpy().argsort(axis, kind="stable"))


def _sorted_expected(call: Call, t: Any, precision: Precision, descending: str) -> Iterator[Piece]:
    axis = call.scalars["dim"] % t.self.dim()
    for where in parts(t.self.shape, [axis], _MOST_SORTED, finer=1):
        order = stable_order(t.self[where], axis, call.scalars[descending], precision)
        order = order.narrow(axis, 0, call.output.shape[axis])
        yield {"values": At(where, t.self[where].gather(axis, order)), "indices": At(where, order)}


def _most_winners(dtype: str) -> int:
    if dtype in _LADDERS:
        steps, powers = _LADDERS[dtype]
        return steps * powers
    return min(2**23, integer_range(dtype)[1] + 1 - _LEAST_WINNER) if is_exact(dtype) else 2**23


def _winners(torch: Any, dtype: str, count: int) -> Tensor:
    """Values that all differ in the dtype, and in float16 too if it has enough, for the sake of a 910."""
    rungs = torch.arange(count, dtype=torch.float32)
    if is_exact(dtype) or count > _most_winners(dtype if dtype in _LADDERS else "float16"):
        return _LEAST_WINNER + rungs
    steps, _ = _LADDERS.get(dtype, _LADDERS["float16"])
    return torch.ldexp(_LEAST_WINNER * (1 + rungs % steps / steps), rungs // steps)


def _topk_arguments(given: Given) -> dict[str, Any]:
    (shape,), axis, k = given.shapes, axis_of(given), given.attrs["k"]
    require(1 <= k <= shape[axis], f"k must be from 1 to {shape[axis]}, the size along dim")
    most = _most_winners(given.dtype)
    require(k <= most, f"ties cannot be avoided in {given.dtype} for a k above {most}")
    chosen = (*shape[:axis], k, *shape[axis + 1 :])

    def fill(torch: Any, generator: Any, spec: TensorSpec) -> Tensor:
        """The k that win in a lane differ from one another and from all the rest, so no tie counts."""
        winners = _winners(torch, spec.dtype, k).view(-1, *[1] * (len(shape) - axis - 1))
        values = torch.empty(shape).uniform_(1 - _LEAST_WINNER, _LEAST_WINNER - 1, generator=generator)
        places = in_lanes(torch, generator, chosen, axis, shape[axis], k)
        values.scatter_(axis, places, winners.expand(chosen))
        return values if given.attrs["largest"] else values.neg_()

    return {
        "self": tensor_spec(given.dtype, shape, fill=fill),
        "sorted": True,
        "sortPolicy": 1,
        "values": tensor_spec(given.dtype, chosen),
        "indices": tensor_spec("int64", chosen),
    }


def _topk_eager(torch: Any, call: Call, t: Any) -> Callable[[], object]:
    return partial(torch.topk, t.self, **call.scalars, out=(t.values, t.indices))


def _sort_arguments(given: Given) -> dict[str, Any]:
    (shape,), axis = given.shapes, axis_of(given)
    require(
        given.dtype != "bfloat16" or shape[axis] > 1, "the vendor sorts no bfloat16 along an axis of size 1"
    )
    return {
        "self": tensor_spec(given.dtype, shape, fill=_KEYS),
        "stable": True,  # which leaves ties only one right order
        "values": tensor_spec(given.dtype, shape),
        "indices": tensor_spec("int64", shape),
    }


def _sort_eager(torch: Any, call: Call, t: Any) -> Callable[[], object]:
    return partial(torch.sort, t.self, stable=True, **call.scalars, out=(t.values, t.indices))


def _cumsum_arguments(given: Given) -> dict[str, Any]:
    (shape,), axis = given.shapes, axis_of(given)

    def fill(torch: Any, generator: Any, spec: TensorSpec) -> Tensor:
        """The differences of small whole numbers. Any run of them has a sum that every dtype holds."""
        sums = torch.randint(-63, 64, shape, generator=generator, dtype=torch.int8)
        return sums.diff(dim=axis, prepend=torch.zeros_like(sums.narrow(axis, 0, 1)))

    return {
        "self": tensor_spec(given.dtype, shape, fill=fill),
        "out": tensor_spec(summed(given.dtypes, given.attrs), shape),
    }


def _cumsum_expected(call: Call, t: Any, precision: Precision) -> Iterator[Piece]:
    axis = call.scalars["dim"] % t.self.dim()
    for where in parts(t.self.shape, [axis], finer=1):
        sums = precision.wide(t.self[where]).numpy().cumsum(axis)
        yield {"out": At(where, precision.torch.from_numpy(sums))}


_TOP = "input self, int64_t k=50, int64_t dim=-1, bool largest=true, bool sorted"
_ORDERED_OUT = "output values, output indices"

_OF_SORT = with_arguments("self", attrs=["dim", "descending"])
_ALONG_THE_LAST = with_inputs(0, assumed="the last axis is assumed")
OPERATORS = (
    define_stated(
        "sorting",
        "Topk",
        [
            version(
                "TopkV2",
                f"{_TOP}, int64_t sortPolicy, {_ORDERED_OUT}",
                serves=lambda call, family: family in ("950", None),
            ),
            version("Topk", f"{_TOP}, {_ORDERED_OUT}"),
        ],
        "the k largest or smallest along dim, in order, and their indices",
        sizes=LOGITS,
        arguments=_topk_arguments,
        expected=partial(_sorted_expected, descending="largest"),
        eager=_topk_eager,
        on_npu=lambda torch, call, t: partial(torch.topk, t.self, **call.scalars),
        torch="topk",
        dtypes=tuple(dtype for dtype in NUMBERS if dtype != "uint8"),  # the inputs have both signs
        families=_BUT_310B,
        recorded={"topk": with_arguments("self", attrs=["k", "dim", "largest"])},
        profiled={"TopK": lambda op, k: [k.case(op, k.inputs[:1], attrs={"k": k.outputs[0][-1]})]},
    ),
    define_stated(
        "sorting",
        "Sort",
        f"input self, bool stable, int64_t dim=-1, bool descending=false, {_ORDERED_OUT}",
        "a stable sort along dim, with the indices",
        sizes=LOGITS,
        arguments=_sort_arguments,
        expected=partial(_sorted_expected, descending="descending"),
        eager=_sort_eager,
        on_npu=lambda torch, call, t: partial(torch.sort, t.self, stable=True, **call.scalars),
        torch="sort",
        dtypes=tuple(dtype for dtype in ORDERED if dtype != "float64"),
        families=_BUT_310B,
        recorded={"sort": lambda op, call: _OF_SORT(op, call) if call.get("stable") else ()},
        profiled={"Sort": _ALONG_THE_LAST},
    ),
    define_stated(
        "sorting",
        "Cumsum",
        "input self, int64_t dim=-1, aclDataType dtype, output out",
        "the running sums along dim",
        sizes=LOGITS,
        arguments=_cumsum_arguments,
        expected=_cumsum_expected,
        eager=lambda torch, call, t: partial(torch.cumsum, t.self, call.scalars["dim"], out=t.out),
        torch="cumsum",
        on_npu=lambda torch, call, t: partial(torch.cumsum, t.self, call.scalars["dim"]),
        dtypes=NUMBERS,
        promotion=summed,
        recorded={"cumsum": with_arguments("self", attrs=["dim"])},
        profiled={"Cumsum": _ALONG_THE_LAST},
        from_kernel=neutral(exclusive=False, reverse=False),
    ),
)
