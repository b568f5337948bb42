"""Choosing K of E experts for each of T tokens."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from aclbench.ops.call import Call
from aclbench.ops.define.stated import FROM_A2, define_stated, version
from aclbench.ops.expected import At, Piece, Precision, spans
from aclbench.ops.families.indexing.sorting import stable_order
from aclbench.ops.foreign.kernels import KernelTensors
from aclbench.ops.foreign.proposal import Proposal
from aclbench.ops.geometry import require
from aclbench.ops.operator import Given, Operator
from aclbench.ops.sizes import NamedSizes
from aclbench.ops.tensors import Range, Tensor, TensorSpec, tensor_spec

# As in OLMoE-1B-7B.
_LARGE, _SMALL = {"T": 2048, "H": 2048, "E": 64, "K": 8}, {"T": 16, "H": 128, "E": 16, "K": 4}
DTYPES_OF_EXPERTS = ("bfloat16", "float16", "float32")
_MOST_EXPERTS = 2048
_SIGMOID, _BEST_TWO = 1, 1
# It changes the choice, and is positive, so that a score's error stays in proportion to the score.
_BIAS = Range(1 / 1024, 1 / 32)
_CLEAR_LEAD = 2**-16  # of one score over the next, as a share. Kernels compute them in float32.
_SHUFFLES = 16


def expert_sizes(names: str) -> NamedSizes:
    large, small = ({name: sizes[name] for name in names} for sizes in (_LARGE, _SMALL))
    return NamedSizes(None, large, small, {"T": [4**n for n in range(7)]})


def _logits(torch: Any, generator: Any, spec: TensorSpec) -> Tensor:
    """In each row the same levels from 4 down, in a random order. bfloat16 holds the highest 512."""
    step = max(1, 512 // spec.shape[1]) / 64
    return 4 - step * torch.rand(spec.shape, generator=generator).argsort(1)


class _Choice(NamedTuple):
    weights: Tensor
    experts: Tensor
    is_clear: Tensor
    """By token: whether no score that counts is so near the next that rounding could swap them."""


def _leads(ranked: Tensor) -> Tensor:
    return (ranked[:, 1:] < ranked[:, :-1] * (1 - _CLEAR_LEAD)).all(1)


def _weighed(call: Call, shares: Tensor) -> Tensor:
    """The chosen shares of a sigmoid are always divided by their sum."""
    attrs = call.scalars
    if attrs.get("norm_type") == _SIGMOID or attrs.get("renorm"):
        shares = shares / (shares.sum(1, keepdim=True) + call.values["eps"])
    return shares if (factor := attrs.get("routed_scaling_factor", 1)) == 1 else shares * factor


def _choose(call: Call, x: Tensor, bias: Tensor | None, precision: Precision) -> _Choice:
    attrs, k, powers = call.scalars, call.values["k"], precision.wide(x).exp()
    sigmoid = attrs.get("norm_type") == _SIGMOID
    shares = powers / (1 + powers if sigmoid else powers.sum(1, keepdim=True))
    scores, groups_clear = shares if bias is None else shares + precision.wide(bias), True
    if (kept := attrs.get("k_group", 1)) < attrs.get("group_count", 1):
        groups = scores.view(len(x), attrs["group_count"], -1)
        best = groups.gather(2, stable_order(groups, 2, True, precision))
        merits = best[..., : 2 if attrs["group_select_mode"] == _BEST_TWO else 1].sum(2)
        ranked = merits.gather(1, stable_order(merits, 1, True, precision))[:, kept - 1 : kept + 1]
        groups_clear = _leads(ranked)
        scores = groups.masked_fill((merits < ranked[:, :1])[..., None], -math.inf).flatten(1)
    order = stable_order(scores, 1, True, precision)
    return _Choice(
        _weighed(call, shares.gather(1, order[:, :k])),
        order[:, :k],
        _leads(scores.gather(1, order[:, : k + 1])) & groups_clear,
    )


def _shuffle_near_ties(torch: Any, call: Call, t: Any) -> None:
    generator, bias = torch.Generator().manual_seed(0), getattr(t, "biasOptional", None)
    for span in spans(len(t.x), t.x.numel()):
        rows = torch.arange(span.start, span.stop)
        for _ in range(_SHUFFLES):
            rows = rows[~_choose(call, t.x[rows], bias, Precision(torch)).is_clear]
            if not len(rows):
                break
            t.x[rows] = t.x[rows][:, torch.randperm(t.x.shape[1], generator=generator)]


def _expected(call: Call, t: Any, precision: Precision) -> Iterator[Piece]:
    """A token that still has a near tie, as where K is in the hundreds, is left unchecked."""
    torch, (count, k) = precision.torch, call.output.shape
    for span in spans(count, t.x.numel()):
        weights, experts, is_clear = _choose(call, t.x[span], getattr(t, "biasOptional", None), precision)
        rows = torch.arange(span.start, span.stop)
        yield {"y": At(rows[is_clear], weights[is_clear]), "expertIdx": At(rows[is_clear], experts[is_clear])}
        if "rowIdx" in call.places:
            yield {"rowIdx": At(span, rows[:, None] + count * torch.arange(k))}


def _shared_arguments(given: Given) -> dict[str, Any]:
    count, experts, k = (given.sizes[name] for name in "TEK")
    require(k <= experts, "K may not be above E")
    return {
        "x": tensor_spec(given.dtype, (count, experts), fill=_logits),
        "k": k,
        "y": tensor_spec(given.dtype, (count, k)),
        "expertIdx": tensor_spec("int32", (count, k)),
    }


def _softmax_arguments(given: Given) -> dict[str, Any]:
    count, k = given.sizes["T"], given.sizes["K"]
    require(k <= 1024, "MoeGatingTopKSoftmax takes a K of at most 1024")
    require(count * k < 2**31, "rows are numbered in int32, so T times K must be below 2^31")
    return _shared_arguments(given) | {"rowIdx": tensor_spec("int32", (count, k))}


def _softmax_eager(torch: Any, call: Call, t: Any) -> Callable[[], object]:
    count, k = t.y.shape
    rows = torch.arange(count * k, dtype=torch.int32, device=t.x.device).view(k, count).T

    def run() -> None:
        weights, experts = t.x.softmax(1, torch.float32).topk(k)
        t.y.copy_(weights)
        t.expertIdx.copy_(experts)
        t.rowIdx.copy_(rows)

    return run


def _grouped_arguments(given: Given) -> dict[str, Any]:
    attrs, (count, experts, k) = given.attrs, (given.sizes[name] for name in "TEK")
    groups, kept, mode = attrs["group_count"], attrs["k_group"], attrs["group_select_mode"]
    require(attrs["norm_type"] in (0, _SIGMOID), "norm_type is 0 for softmax or 1 for sigmoid")
    require(mode in (0, _BEST_TWO), "group_select_mode is 0 for a group's best score or 1 for its best two")
    require(attrs["renorm"] in (0, 1), "renorm is 0, or 1 to divide the weights by their sum")
    require(0 < attrs["routed_scaling_factor"] <= 1024, "routed_scaling_factor is above 0 and at most 1024")
    require(1 <= kept <= groups, "k_group must be from 1 to group_count")
    require(experts % groups == 0, "group_count must divide E")
    size = experts // groups
    require(size > mode, "group_select_mode=1 needs two experts in a group")
    require(k <= kept * size, "K may not be above the number of experts in k_group groups")
    require(
        -(-size // 32) * 32 * groups <= _MOST_EXPERTS,
        f"E may be at most {_MOST_EXPERTS}, with each group rounded up to a multiple of 32",
    )
    return _shared_arguments(given) | {
        "biasOptional": tensor_spec(given.dtype, (experts,), fill=_BIAS) if attrs["bias"] else None,
        "outFlag": False,
        "eps": 1e-20,
        "out": tensor_spec("float32", (count, experts), written=0, check="none"),
    }


def _grouped_eager(torch: Any, call: Call, t: Any) -> Callable[[], object]:
    attrs, sigmoid = call.scalars, call.scalars["norm_type"] == _SIGMOID

    def run() -> None:
        shares = t.x.float().sigmoid() if sigmoid else t.x.softmax(1, torch.float32)
        scores = shares if t.biasOptional is None else shares + t.biasOptional
        if attrs["k_group"] < attrs["group_count"]:
            groups = scores.unflatten(1, (attrs["group_count"], -1))
            merits = groups.topk(2 if attrs["group_select_mode"] == _BEST_TWO else 1).values.sum(2)
            dropped = torch.ones_like(merits, dtype=torch.bool)
            dropped.scatter_(1, merits.topk(attrs["k_group"]).indices, False)
            scores = groups.masked_fill(dropped[..., None], -math.inf).flatten(1)
        experts = scores.topk(call.values["k"]).indices
        t.y.copy_(_weighed(call, shares.gather(1, experts)))
        t.expertIdx.copy_(experts)

    return run


def _grouped_on_npu(torch: Any, call: Call, t: Any) -> Callable[[], Any]:
    keywords = {**call.scalars, "bias": t.biasOptional}
    return partial(torch.ops.npu.npu_moe_gating_top_k, t.x, call.value("k"), **keywords)


_define = partial(
    define_stated,
    sizes=expert_sizes("TEK"),
    prepare=_shuffle_near_ties,
    expected=_expected,
    dtypes=DTYPES_OF_EXPERTS,
    families=FROM_A2,
)


def _of_kernel(op: Operator, k: KernelTensors) -> Iterator[Proposal]:
    *tokens, experts = k.inputs[0]
    sizes = {"T": math.prod(tokens), "E": experts, "K": k.outputs[0][-1]}
    yield k.case(op, (), sizes, output=(sizes["T"], sizes["K"]))


OPERATORS = (
    _define(
        "moe",
        "MoeGatingTopK",
        "input x, input biasOptional, int64_t k, int64_t k_group=1, int64_t group_count=1, "
        "int64_t group_select_mode=0, int64_t renorm=0, int64_t norm_type=0, bool outFlag, "
        "double routed_scaling_factor=1, double eps, output y, output expertIdx, output out",
        "each token's K best experts among its best groups, by softmax or sigmoid, and their weights",
        choices="bool bias=false",
        arguments=_grouped_arguments,
        eager=_grouped_eager,
        on_npu=_grouped_on_npu,
        torch="softmax or sigmoid, topk and gather, then copies",
        profiled={"MoeGatingTopK": _of_kernel},
    ),
    _define(
        "moe",
        "MoeGatingTopKSoftmax",
        [
            version(
                "MoeGatingTopKSoftmax",
                "input x, absent finishedOptional, int64_t k, output y, output expertIdx, output rowIdx",
                # A 310P has it too, but leaves rowIdx at 0.
                serves=lambda call, family: (
                    family != "310P" and (family != "950" or call.specs.x.shape[1] <= _MOST_EXPERTS)
                ),
            )
        ],
        "each token's K best experts by softmax, and their weights",
        arguments=_softmax_arguments,
        eager=_softmax_eager,
        on_npu=lambda torch, call, t: partial(
            torch.ops.npu.npu_moe_gating_top_k_softmax, t.x, None, call.value("k")
        ),
        torch="softmax and topk, then copies",
        profiled={"MoeGatingTopKSoftmax": _of_kernel},
    ),
)
