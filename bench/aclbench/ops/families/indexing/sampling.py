"""Drawing the next token: a filter, and then the largest of the probabilities over exponential noise."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from aclbench.ops.call import Call
from aclbench.ops.define.stated import define_called, version
from aclbench.ops.expected import At, Piece, Precision, spans
from aclbench.ops.families.indexing.sorting import stable_order
from aclbench.ops.fills import exactly
from aclbench.ops.foreign.kernels import KernelTensors, with_inputs
from aclbench.ops.foreign.proposal import Proposal
from aclbench.ops.geometry import require
from aclbench.ops.operator import FLOATS, IN_PLACE, Given, Operator
from aclbench.ops.sizes import NamedSizes
from aclbench.ops.tensors import Range, Tensor, TensorSpec, tensor_spec
from aclbench.socs import FAMILIES

_SIZES = NamedSizes("BxV", {"B": 16, "V": 128256}, {"B": 4, "V": 1000}, {"B": [1, 4, 16, 64]})
_LIKELY, _HIGHEST, _STEP = 64, 8, 0.25  # so many tokens get levels from this one down, which bfloat16 holds
_UNLIKELY = (-24, -16)
_CLEAR, _TRIES = 0.01, 8  # how far from 1 - p a summed probability must be, as a share of that
_DEVIATIONS = 6


def _logits(torch: Any, generator: Any, spec: TensorSpec) -> Tensor:
    """A few likely tokens at random places, each at a level of its own, among many unlikely ones."""
    values = torch.empty(spec.shape).uniform_(*_UNLIKELY, generator=generator)
    likely = values.topk(min(_LIKELY, spec.shape[1])).indices
    return values.scatter_(1, likely, (_HIGHEST - _STEP * torch.arange(likely.shape[1])).expand(likely.shape))


def _rows(given: Given) -> TensorSpec:
    (shape,) = given.shapes
    require(len(shape) == 2 and all(shape), "the shape is sequences x vocabulary, and is not empty")
    return tensor_spec(given.dtype, shape, fill=_logits)


def _filter_arguments(given: Given) -> dict[str, Any]:
    logits, k, p = _rows(given), given.attrs["top_k"], given.attrs["top_p"]
    require(
        k >= 0 and (0.01 <= p <= 0.99 or p == 1), "top_k is 0 for none or more, and top_p 0.01 to 0.99, or 1"
    )
    require(k or p < 1, "top_k=0 with top_p=1 filters nothing")
    return {
        "logits": logits,
        "p": tensor_spec(given.dtype, logits.shape[:1], fill=exactly(p)) if p < 1 else None,
        "k": tensor_spec("int32", logits.shape[:1], fill=exactly(min(k, logits.shape[1]))) if k else None,
        "out": logits,
    }


def _ranked(call: Call, t: Any, rows: slice, precision: Precision) -> tuple[Tensor, Tensor, Tensor]:
    """From the smallest up: the order, the logits that top-k leaves, and their summed probabilities."""
    order = stable_order(t.logits[rows], 1, False, precision)
    ranked = t.logits[rows].gather(1, order).double()
    if t.k is not None:
        ranked = ranked.masked_fill(
            ranked < ranked.gather(1, ranked.shape[1] - t.k[rows, None].long()), -math.inf
        )
    powers = (ranked - ranked[:, -1:]).exp()
    return order, ranked, powers.cumsum(1) / powers.sum(1, keepdim=True)


def _move_off_threshold(torch: Any, call: Call, t: Any) -> None:
    """The likely levels are alike in all rows, so the first row tells."""
    for _ in range(_TRIES if t.p is not None else 0):
        sums, rest = _ranked(call, t, slice(1), Precision(torch))[2], 1 - float(t.p[0])
        if float((sums[:, :-1] - rest).abs().min() if sums.shape[1] > 1 else 1) > _CLEAR * rest:
            return
        t.logits.mul_(1 + 1 / 16)


def _filter_expected(call: Call, t: Any, precision: Precision) -> Iterator[Piece]:
    for rows in spans(len(t.logits), t.logits.numel()):
        order, ranked, sums = _ranked(call, t, rows, precision)
        if t.p is not None:
            ranked[:, :-1].masked_fill_(sums[:, :-1] <= 1 - t.p[rows, None].double(), -math.inf)
        yield {"out": At(rows, ranked.scatter(1, order, ranked))}


def _filter_eager(torch: Any, call: Call, t: Any) -> Callable[[], object]:
    def run() -> object:
        ranked, order = t.logits.sort(stable=True)
        if t.k is not None:
            ranked.masked_fill_(ranked < ranked.gather(1, ranked.shape[1] - t.k[:, None].long()), -math.inf)
        if t.p is not None:
            dropped = ranked.softmax(1, torch.float32).cumsum(1) <= 1 - t.p[:, None].float()
            ranked[:, :-1].masked_fill_(dropped[:, :-1], -math.inf)
        return t.out.scatter_(1, order, ranked)

    return run


def _of_filter(op: Operator, k: KernelTensors) -> Iterator[Proposal]:
    beside = [one.dtype for one in k.given if len(one.shape or ()) == 1]
    attrs = ({} if "int32" in beside else {"top_k": 0}) | ({} if set(beside) - {"int32"} else {"top_p": 1})
    yield k.case(op, k.inputs[:1], attrs=attrs, assumed="k and p are assumed to be the defaults")


def _largest_expected(call: Call, t: Any, precision: Precision) -> Iterator[Piece]:
    for rows in spans(len(t.self), t.self.numel()):
        logits = t.self[rows].float()
        yield {"out": At(rows, (logits == logits.amax(1, keepdim=True)).nonzero()[:, 1])}


def _of_largest(op: Operator, k: KernelTensors) -> Iterator[Proposal]:
    """The kernel writes int32, which the call then widens."""
    yield k.case(op, k.inputs[:1], output=k.outputs[0])


def _not_exponential(torch: Any, call: Call, t: Any) -> str | None:
    values = t.self.double()
    if not ((values >= 0) & (values < math.inf)).all():
        return "some values are negative or not finite"
    slack = _DEVIATIONS / values.numel() ** 0.5 + 0.02  # a half type's uniform draws are coarse
    if abs((mean := float(values.mean())) - 1) > 2 * slack:
        return f"the mean is {mean:.3g}, not about 1"
    if abs((below := float((values < math.log(2)).double().mean())) - 0.5) > slack / 2:
        return f"{below:.0%} of the values are below the median of the distribution"
    return None


_define = partial(define_called, "sampling", sizes=_SIZES, dtypes=FLOATS[::-1])
OPERATORS = (
    _define(
        "ApplyTopKTopP",
        "input logits, input p, input k, output out",
        "-inf in place of each logit that is not among the k largest, "
        "or is in the last 1 - p of their probability",
        choices="int64_t top_k=50, double top_p=0.9",
        arguments=_filter_arguments,
        prepare=_move_off_threshold,
        expected=_filter_expected,
        eager=_filter_eager,
        on_npu=lambda torch, call, t: partial(torch.ops.npu.npu_top_k_top_p, t.logits, t.p, t.k),
        torch="sort, softmax, cumsum, masked_fill_ and scatter_",
        includes=("Sort",),
        profiled={"ApplyTopKTopPWithSorted": _of_filter},
    ),
    _define(
        "ArgMax",
        "input self, output out",
        "the place of each row's largest element",
        arguments=lambda given: {"self": _rows(given), "out": tensor_spec("int64", given.shapes[0][:1])},
        expected=_largest_expected,
        eager=lambda torch, call, t: partial(torch.argmax, t.self, -1, out=t.out),
        on_npu=lambda torch, call, t: partial(torch.argmax, t.self, -1),
        torch="argmax",
        promotion=lambda dtypes, values: "int64",
        families=FAMILIES,
        profiled={"ArgMax": _of_largest},
    ),
    _define(
        "Exponential",
        version("SimThreadExponential", "inout self", inplace=True),
        "random numbers of the exponential distribution; before the 950, "
        "torch_npu makes them in several calls",
        forms=IN_PLACE,
        arguments=lambda given: {
            "self": tensor_spec(given.dtype, _rows(given).shape, fill=Range(-3, -1), read=0)
        },
        random=_not_exponential,
        eager=lambda torch, call, t: t.self.exponential_,
        on_npu=lambda torch, call, t: t.self.exponential_,
        torch="exponential_",
        families=FAMILIES,
        profiled={"SimThreadExponential": with_inputs(0)},
    ),
)
