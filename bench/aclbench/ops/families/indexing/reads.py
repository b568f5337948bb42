"""Reading by index. A row or an element that is asked for twice counts once in the bytes."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from typing_extensions import Unpack

from aclbench.ops.call import Call
from aclbench.ops.define.defaults import ORDERED
from aclbench.ops.define.stated import FROM_A2, Stated, define_stated
from aclbench.ops.expected import At, Piece, Precision, parts, spans
from aclbench.ops.families.indexing.lanes import (
    PLACES,
    TABLE,
    axis_of,
    element_indices,
    offsets,
    one_index,
    reached,
    row_indices,
)
from aclbench.ops.foreign.kernels import along_any, with_inputs
from aclbench.ops.foreign.proposal import UNIFORM
from aclbench.ops.foreign.torchcalls import TorchCall
from aclbench.ops.foreign.views import Proposals, of_views, with_arguments
from aclbench.ops.geometry import require
from aclbench.ops.operator import Given, Operator
from aclbench.ops.tensors import placeholder, tensor_spec
from aclbench.socs import FAMILIES


def _rows_arguments(given: Given) -> dict[str, Any]:
    (table, shape), axis = given.shapes, axis_of(given)
    different = reached(math.prod(shape), table[axis])
    return {
        "self": tensor_spec(given.dtype, table, read=math.prod(table) // table[axis] * different),
        "index": row_indices(shape, table[axis], different),
        "out": tensor_spec(given.dtype, (*table[:axis], *shape, *table[axis + 1 :])),
    }


def _embedding_arguments(given: Given) -> dict[str, Any]:
    require(len(given.shapes[0]) == 2, "Embedding's table has two axes, as in 32000x2048+4096")
    return _rows_arguments(given)


def _select_arguments(given: Given) -> dict[str, Any]:
    require(len(given.shapes[1]) == 1, "IndexSelect's indices have one axis, as in 32000x2048+4096")
    return _rows_arguments(given)


def _index_arguments(given: Given) -> dict[str, Any]:
    stated = _rows_arguments(given)
    # torch_npu marks each axis that is skipped with an empty tensor.
    return stated | {"index": [*[placeholder(given.dtype)] * axis_of(given), stated["index"]]}


def _rows_expected(call: Call, t: Any, precision: Precision) -> Iterator[Piece]:
    index = t.index[-1] if isinstance(t.index, list) else t.index
    shape, axis = t.self.shape, call.scalars.get("dim", 0) % t.self.dim()
    longest = index.shape.index(max(index.shape))
    for span in spans(index.shape[longest], call.output.numel):
        rows = index[(*[slice(None)] * longest, span)]
        places = offsets(precision.torch, shape, axis, rows.reshape(-1, *[1] * (len(shape) - axis - 1)))
        values = t.self.take(places).view(*shape[:axis], *rows.shape, *shape[axis + 1 :])
        yield {"out": At((*[slice(None)] * (axis + longest), span), values)}


def _embedding_eager(torch: Any, call: Call, t: Any) -> Callable[[], object]:
    return partial(torch.index_select, t.self, 0, t.index.view(-1), out=t.out.flatten(0, -2))


def _index_eager(torch: Any, call: Call, t: Any) -> Callable[[], object]:
    indices = [index if index.numel() else None for index in t.index]
    return partial(torch.ops.aten.index.Tensor_out, t.self, indices, out=t.out)


def _index_on_npu(torch: Any, call: Call, t: Any) -> Callable[[], Any]:
    *skipped, index = t.index
    return partial(t.self.__getitem__, (*[slice(None)] * len(skipped), index))


def _lookup(name: str, signature: str, summary: str, **fields: Unpack[Stated]) -> Operator:
    return define_stated(
        "indexing",
        name,
        signature,
        summary,
        **Stated(
            sizes=TABLE, spread=lambda shape: (shape, shape[:1]), expected=_rows_expected, dtypes=ORDERED
        )
        | fields,
    )


def _gather_arguments(given: Given) -> dict[str, Any]:
    index, read = element_indices(given, repeats=True)
    return {
        "self": tensor_spec(given.dtype, given.shapes[0], read=read),
        "index": index,
        "out": tensor_spec(given.dtype, index.shape),
    }


def _gather_expected(call: Call, t: Any, precision: Precision) -> Iterator[Piece]:
    axis = call.scalars["dim"] % t.self.dim()
    for where in parts(t.index.shape, [axis], finer=1):
        part = t.self[where]
        yield {"out": At(where, part.take(offsets(precision.torch, part.shape, axis, t.index[where])))}


def _of_index(op: Operator, call: TorchCall) -> Proposals:
    axis, index = one_index(call)
    yield of_views(op.name, [call["self"], index], call.output, UNIFORM, dim=axis)


_BY_INDEX = with_arguments("self", "index", assumed=UNIFORM, attrs=["dim"])
OPERATORS = (
    _lookup(
        "Embedding",
        "input self, input index, output out",
        "rows of a table; give its shape and the indices'",
        arguments=_embedding_arguments,
        eager=_embedding_eager,
        torch="index_select, as embedding does",
        on_npu=lambda torch, call, t: partial(torch.nn.functional.embedding, t.index, t.self),
        recorded={"embedding": with_arguments("weight", "indices", assumed=UNIFORM)},
        profiled={"Gather": with_inputs(0, 1, assumed=UNIFORM)},
    ),
    _lookup(
        "IndexSelect",
        "input self, int64_t dim=0, input index, output out",
        "the slices along dim that the indices name",
        arguments=_select_arguments,
        eager=lambda torch, call, t: partial(
            torch.index_select, t.self, call.scalars["dim"], t.index, out=t.out
        ),
        torch="index_select",
        on_npu=lambda torch, call, t: partial(torch.index_select, t.self, call.scalars["dim"], t.index),
        families=tuple(family for family in FAMILIES if family != "310B"),
        recorded={"index_select": _BY_INDEX},
        profiled={"Gather": along_any(0, 1, assumed=UNIFORM)},
    ),
    _lookup(
        "Index",
        "input self, input[] index, output out",
        "self[index], with one tensor of indices on the axis dim",
        choices="int64_t dim=0",
        arguments=_index_arguments,
        eager=_index_eager,
        torch="self[index]",
        on_npu=_index_on_npu,
        recorded={"index": _of_index},
        profiled={"Index": along_any(0, -1, assumed=UNIFORM)},
    ),
    define_stated(
        "indexing",
        "Gather",
        "input self, int64_t dim=-1, input index, output out",
        "an element along dim for each index",
        sizes=PLACES,
        spread=lambda shape: (shape, shape),
        arguments=_gather_arguments,
        expected=_gather_expected,
        eager=lambda torch, call, t: partial(torch.gather, t.self, call.scalars["dim"], t.index, out=t.out),
        torch="gather",
        on_npu=lambda torch, call, t: partial(torch.gather, t.self, call.scalars["dim"], t.index),
        dtypes=ORDERED,
        families=FROM_A2,  # its page leaves out the 950, for which its kernel is built
        recorded={"gather": _BY_INDEX},
        profiled={"GatherElements": along_any(0, 1, assumed=UNIFORM)},
        namesakes=("GatherV2",),
    ),
)
