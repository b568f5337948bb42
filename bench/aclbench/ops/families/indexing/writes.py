"""Writing and adding by index. Indices repeat only where values are added."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from aclbench.dtypes import DTYPES
from aclbench.ops.call import Call
from aclbench.ops.define.defaults import ORDERED
from aclbench.ops.define.stated import FROM_A2, define_stated, version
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
from aclbench.ops.foreign.kernels import KernelTensors, along_any, with_inputs
from aclbench.ops.foreign.proposal import OTHER_ARGUMENTS, UNIFORM, Proposal, only_if
from aclbench.ops.foreign.torchcalls import TorchCall
from aclbench.ops.foreign.views import Proposals, each, gives, of_views, with_arguments
from aclbench.ops.geometry import require
from aclbench.ops.operator import Given, Operator
from aclbench.ops.sizes import NamedSizes
from aclbench.ops.tensors import AROUND_ZERO, Range, Same, Tensor, tensor_spec

# Kernels add in any order, and some in the case's own dtype. Sums of these are exact all the same.
_ADDENDS = Range(-2, 2, 1)
_MOST_TERMS = {8: 64, 16: 1024}  # of such a sum, by the dtype's bits
_MOST_CHECKED = 2**26  # elements of a table's gradient, which take two seconds
_NO_PADDING_ROW = 2**64 - 1  # torch's -1, which the vendor declares unsigned
_FOR_TRAINING = ("910", *FROM_A2)


def _assign(dense: Tensor, places: Tensor, values: Tensor, accumulate: bool) -> None:
    """As `put_`, which torch refuses in its deterministic mode."""
    dense.view(-1).index_put_((places.reshape(-1),), values.reshape(-1), accumulate)


def _too_many_terms(call: Call) -> str | None:
    target, terms = call.output, call.inputs[0 if call.results else -1]
    if terms.numel <= target.numel * _MOST_TERMS.get(DTYPES[target.dtype].bits, math.inf):
        return None
    return f"the vendor does not say how it rounds sums of so many terms in {target.dtype}"


def _written_rows(
    table: Tensor, index: Tensor, rows: Tensor, accumulate: bool, precision: Precision, most: float = math.inf
) -> Iterator[At]:
    index, rows = index.view(-1), rows.view(index.numel(), *table.shape[1:])
    for span in spans(len(table), table.numel(), table.numel(), min(most, table.numel())):
        part, hits = (
            precision.wide(table[span]),
            ((span.start <= index) & (index < span.stop)).nonzero()[:, 0],
        )
        for some in (hits[few] for few in spans(len(hits), len(hits) * part[0].numel())):
            local = (index[some] - span.start).view(-1, *[1] * (table.dim() - 1))
            _assign(
                part, offsets(precision.torch, part.shape, 0, local), precision.wide(rows[some]), accumulate
            )
        yield At(span, part)


def _gradient_arguments(given: Given) -> dict[str, Any]:
    length, width, count = (given.sizes[name] for name in "VHT")
    require(max(length, count) < 2**31, "the vendor's kernel counts rows in int32; keep V and T below 2^31")
    return {
        "grad": tensor_spec(given.dtype, (count, width), fill=_ADDENDS),
        "indices": row_indices((count,), length, reached(count, length)),
        "numWeights": length,
        "paddingIdx": _NO_PADDING_ROW,
        "scaleGradByFreq": False,
        "out": tensor_spec(given.dtype, (length, width)),
    }


def _gradient_expected(call: Call, t: Any, precision: Precision) -> Iterator[Piece]:
    zeros = precision.torch.zeros(()).expand(call.output.shape)
    parts = _written_rows(zeros, t.indices, t.grad, True, precision, _MOST_CHECKED)
    return ({"out": part} for part in parts)


def _put_arguments(given: Given) -> dict[str, Any]:
    (table, shape), adds = given.shapes, given.attrs["accumulate"]
    count, length = math.prod(shape), table[axis_of(given)]
    require(adds or count <= length, "a row written twice is left open; give no more indices than rows")
    different, fill = (reached(count, length), _ADDENDS) if adds else (count, AROUND_ZERO)
    written = different * math.prod(table[1:])
    return {
        "self": tensor_spec(given.dtype, table, fill=fill, read=written if adds else 0, written=written),
        "indices": [row_indices(shape, length, different)],
        "values": tensor_spec(given.dtype, (*shape, *table[1:]), fill=fill),
        "unsafe": False,
    }


def _put_expected(call: Call, t: Any, precision: Precision) -> Iterator[Piece]:
    parts = _written_rows(t.self, t.indices[0], t.values, call.scalars["accumulate"], precision)
    return ({"self": part} for part in parts)


def _put(torch: Any, call: Call, t: Any) -> Callable[[], Any]:
    return partial(t.self.index_put_, t.indices, t.values, call.scalars["accumulate"])


def _scatter_arguments(given: Given) -> dict[str, Any]:
    index, written = element_indices(given, repeats=False)
    target = partial(tensor_spec, given.dtype, given.shapes[0])
    stated = {"index": index, "src": tensor_spec(given.dtype, index.shape), "reduce": 0}
    if given.inplace:
        return stated | {"self": target(read=0, written=written)}
    return stated | {"self": target(read=math.prod(given.shapes[0]) - written), "out": target()}


def _scatter_add_arguments(given: Given) -> dict[str, Any]:
    index, written = element_indices(given, repeats=True)
    return {
        "self": tensor_spec(given.dtype, given.shapes[0], fill=_ADDENDS, read=written, written=written),
        "index": index,
        "src": tensor_spec(given.dtype, index.shape, fill=_ADDENDS),
        "out": Same("self"),
    }


def _scatter_expected(call: Call, t: Any, precision: Precision, accumulate: bool) -> Iterator[Piece]:
    axis = call.scalars["dim"] % t.self.dim()
    for where in parts(max(t.self.shape, t.src.shape), [axis], finer=1):
        part = precision.wide(t.self[where])
        places = offsets(precision.torch, part.shape, axis, t.index[where])
        part = part.contiguous()
        _assign(part, places, precision.wide(t.src[where]), accumulate)
        values = part.bool() if call.output.dtype == "bool" else part
        yield {"self" if call.case.inplace else "out": At(where, values)}


def _scatter_eager(torch: Any, call: Call, t: Any) -> Callable[[], object]:
    scatter = t.self.scatter_ if call.case.inplace else partial(torch.scatter, t.self, out=t.out)
    return partial(scatter, call.scalars["dim"], t.index, t.src)


def _scatter_on_npu(torch: Any, call: Call, t: Any) -> Callable[[], Any]:
    scatter = t.self.scatter_ if call.case.inplace else t.self.scatter
    return partial(scatter, call.scalars["dim"], t.index, t.src)


def _scatter_add(torch: Any, call: Call, t: Any) -> Callable[[], Any]:
    return partial(t.self.scatter_add_, call.scalars["dim"], t.index, t.src)


_ALONG = "int64_t dim=-1, input index, input src"


def _of_put(op: Operator, call: TorchCall) -> Proposals:
    axis, index = one_index(call)
    only_if(axis == 0, "the catalogue writes by index only along the first axis")
    only_if(call["values"].shape == (*index.shape, *call["self"].shape[1:]), OTHER_ARGUMENTS)
    put = of_views(op.name, [call["self"], index], call.output, UNIFORM, accumulate=int(call["accumulate"]))
    yield replace(put, inplace=call.inplace)


def _of_scatter(op: Operator, call: TorchCall) -> Iterable[Proposal | TorchCall]:
    only_if(call.get("src") and not call.get("reduce"), OTHER_ARGUMENTS)
    return with_arguments("self", "index", assumed="indices are assumed to be distinct", attrs=["dim"])(
        op, call
    )


def _of_gradient_call(op: Operator, call: TorchCall) -> Proposals:
    only_if(call["padding_idx"] < 0 and not call["scale_grad_by_freq"], OTHER_ARGUMENTS)
    rows, hidden = call.output.shape
    sizes = {"V": rows, "H": hidden, "T": call["indices"].numel}
    yield Proposal(op.name, [call.output.dtype], (), gives(call.output), sizes=sizes, assumed=[UNIFORM])


def _of_gradient_kernel(op: Operator, k: KernelTensors) -> Iterator[Proposal]:
    rows, hidden = k.outputs[0]
    sizes = {"V": rows, "H": hidden, "T": math.prod(k.inputs[0]) // hidden}
    yield k.case(op, (), sizes, assumed=f"{UNIFORM}, and the dtype to be the kernel's")


OPERATORS = (
    define_stated(
        "indexing",
        "EmbeddingDenseBackward",
        "input grad, input indices, uint64_t numWeights, uint64_t paddingIdx, bool scaleGradByFreq, "
        "output out",
        "the gradient of a table of V rows, from those of T rows that were looked up",
        sizes=NamedSizes(None, TABLE.large, TABLE.small, TABLE.usual),
        arguments=_gradient_arguments,
        expected=_gradient_expected,
        eager=lambda torch, call, t: lambda: t.out.zero_().index_add_(0, t.indices, t.grad),
        torch="zero_, then index_add_",
        on_npu=lambda torch, call, t: partial(
            torch.ops.aten.embedding_dense_backward, t.grad, t.indices, call.value("numWeights"), -1, False
        ),
        undefined=_too_many_terms,
        families=_FOR_TRAINING,
        recorded={"embedding_dense_backward": _of_gradient_call},
        profiled={"EmbeddingDenseGrad": _of_gradient_kernel},
    ),
    define_stated(
        "indexing",
        "IndexPutImpl",
        [
            version(
                "IndexPutImpl",
                "inout self, input[] indices, input values, bool accumulate=false, bool unsafe",
                inplace=True,
            )
        ],
        "self[indices] = values along the first axis, or += with accumulate",
        sizes=TABLE,
        spread=lambda shape: (shape, shape[:1]),
        arguments=_put_arguments,
        expected=_put_expected,
        eager=_put,
        on_npu=_put,
        torch="index_put_",
        undefined=_too_many_terms,
        dtypes=ORDERED,
        families=_FOR_TRAINING,
        recorded=each("index_put _index_put_impl", _of_put),
        profiled={"IndexPut": with_inputs(0, -1, assumed="distinct indices into the first axis are assumed")},
    ),
    define_stated(
        "indexing",
        "Scatter",
        [
            version("Scatter", f"input self, {_ALONG}, int64_t reduce, output out"),
            version("InplaceScatter", f"inout self, {_ALONG}, int64_t reduce", inplace=True),
        ],
        "self with each element of src at its index along dim",
        sizes=PLACES,
        spread=lambda shape: (shape, shape),
        arguments=_scatter_arguments,
        expected=partial(_scatter_expected, accumulate=False),
        eager=_scatter_eager,
        torch="scatter",
        on_npu=_scatter_on_npu,
        dtypes=ORDERED,
        families=FROM_A2,
        recorded={"scatter": _of_scatter},
        profiled={
            "ScatterElements": along_any(
                0, 1, assumed="indices are assumed to be distinct, with nothing added up"
            )
        },
        namesakes=("Scatter",),
    ),
    define_stated(
        "indexing",
        "ScatterAdd",
        # torch_npu always passes self as the output. Out of place, it copies self first.
        [version("ScatterAdd", f"input self, {_ALONG}, output out", inplace=True)],
        "adds each element of src to self at its index along dim",
        sizes=PLACES,
        spread=lambda shape: (shape, shape),
        arguments=_scatter_add_arguments,
        expected=partial(_scatter_expected, accumulate=True),
        eager=_scatter_add,
        on_npu=_scatter_add,
        torch="scatter_add_",
        undefined=_too_many_terms,
        dtypes=ORDERED,
        families=FROM_A2,
        recorded={"scatter_add": with_arguments("self", "index", assumed=UNIFORM, attrs=["dim"])},
        namesakes=("ScatterAdd",),
    ),
)
