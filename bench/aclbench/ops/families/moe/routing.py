"""Routing tokens to experts and back: T tokens of H elements each go to K of E experts."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from aclbench.ops import fills
from aclbench.ops.call import Call
from aclbench.ops.define.stated import FROM_A2, HALVES, define_stated, version
from aclbench.ops.expected import At, Piece, Precision, spans
from aclbench.ops.families.indexing.sorting import stable_order
from aclbench.ops.families.moe.gating import DTYPES_OF_EXPERTS, expert_sizes
from aclbench.ops.families.products.packed import MX_PAIR
from aclbench.ops.families.products.quantization import quantise_blocks, with_mx_scales, with_row_scales
from aclbench.ops.foreign.kernels import KernelTensors
from aclbench.ops.foreign.proposal import Proposal
from aclbench.ops.geometry import require
from aclbench.ops.operator import Given, Operator
from aclbench.ops.tensors import Fill, Range, Tensor, TensorSpec, tensor_spec

_UNQUANTISED, _DYNAMIC, _MX = -1, 1, 3
_QUANTISED = {_DYNAMIC: "int8", _MX: "float8_e4m3fn"}
_BY_COLUMN, _BY_ROW = 0, 2
_MOST_CHOICES = 512


def _dispatch_arguments(given: Given) -> dict[str, Any]:
    count, width, experts, k = (given.sizes[name] for name in "THEK")
    require(k <= experts, "K may not be above E")
    return {
        "x": tensor_spec(given.dtype, (count, width)),
        "expertIdx": tensor_spec("int32", (count, k), fill=fills.distinct_along(experts)),
        "expandedX": tensor_spec(given.dtype, (count * k, width)),
        "expandedRowIdx": tensor_spec("int32", (count * k,)),
    }


def _permute_arguments(given: Given) -> dict[str, Any]:
    rows = given.sizes["T"] * given.sizes["K"]
    require(given.sizes["K"] <= _MOST_CHOICES, f"MoeTokenPermute takes a K of at most {_MOST_CHOICES}")
    require(max(rows, given.sizes["E"]) < 2**24 - 1, "MoeTokenPermute needs E, and T times K, below 2^24 - 1")
    return _dispatch_arguments(given) | {"numOutTokens": rows, "paddedMode": False}


def _with_local(local: int, experts: int, rows: int) -> Fill:
    """Choices of which exactly `rows` are among the first `local` experts."""

    def fill(torch: Any, generator: Any, spec: TensorSpec) -> Tensor:
        count, k = spec.shape
        own = torch.tensor(fills.group_sizes(rows, count, "even"))[:, None]
        # In each row the local experts in a random order, and then the others in one.
        order = (torch.rand(count, experts, generator=generator) + (torch.arange(experts) >= local)).argsort(
            1
        )
        places = torch.rand(count, k, generator=generator).argsort(1)
        return order.gather(1, torch.where(places < own, places, places - own + local))

    return fill


def _short_fractions(torch: Any, generator: Any, spec: TensorSpec) -> Tensor:
    """Releases round an MX scale down or up, and agree where no fraction is above that of 448."""
    fractions, exponents = fills.activations(torch, generator, spec).frexp()
    return fractions.clamp_(-0.875, 0.875).ldexp(exponents)


def _routing_arguments(given: Given) -> dict[str, Any]:
    stated, experts, attrs = _dispatch_arguments(given), given.sizes["E"], given.attrs
    (room, width), mode, local = (
        stated["expandedX"].shape,
        attrs["quant_mode"],
        attrs["local_experts"] or experts,
    )
    require(
        mode in (_UNQUANTISED, *_QUANTISED),
        "quant_mode is -1 for none, 1 for int8 with a scale a row, or 3 for 8-bit floats with MX scales",
    )
    require(experts <= 10240, "MoeInitRouting takes an E of at most 10240")
    require(room < 2**31, "rows are numbered in int32, so T times K must be below 2^31")
    require(0 < local <= experts, "local_experts is at most E, or 0 for all")
    require(mode != _DYNAMIC or given.dtype != "int8", "quant_mode=1 needs tokens of a floating dtype")
    require(mode != _MX or given.dtype in HALVES, "quant_mode=3 needs tokens of float16 or bfloat16")
    require(
        mode == _UNQUANTISED or not attrs["with_scale"], "with_scale is for rows that are quantised already"
    )
    rows, tokens = fills.filled_rows(room, local / experts), given.sizes["T"]
    scale = tensor_spec("float32", (room,), written=rows)
    if local < experts:
        stated["expertIdx"] = replace(stated["expertIdx"], fill=_with_local(local, experts, rows))
    if mode == _MX:
        blocks = 2 * -(-width // MX_PAIR)
        scale = tensor_spec("float8_e8m0", (room, blocks), written=rows * blocks)
        stated["x"] = replace(stated["x"], fill=_short_fractions)
    elif attrs["with_scale"]:
        stated["scale"] = tensor_spec("float32", (tokens,), fill=fills.SCALES, read=min(tokens, rows))
    elif mode == _UNQUANTISED:
        scale = replace(scale, written=0, check="none")
    out, check = (_QUANTISED[mode], "step") if mode in _QUANTISED else (given.dtype, "close")
    return stated | {
        "x": replace(stated["x"], read=min(tokens, rows) * width),
        "expandedX": tensor_spec(out, (room, width), written=rows * width, check=check),
        "expandedScale": scale,
        "activeNum": room,  # a 950 and CANN 8.5 take no other
        "expertCapacity": -1,
        "expertNum": experts,
        "dropPadMode": 0,
        "expertTokensNumType": 1,  # counts, not their running sums
        "expertTokensNumFlag": True,
        "activeExpertRange": (0, local),
        "rowIdxType": 0,  # where each choice went, not where each row came from
        "counts": tensor_spec("int64", (local,)),
    }


def _rows_in_use(call: Call) -> int:
    return call.output.numel_written // call.output.shape[1]


def _dispatch_expected(call: Call, t: Any, precision: Precision) -> Iterator[Piece]:
    """An expert's tokens stay in their order, and a choice of another card's has the index -1."""
    chosen, count, mode = t.expertIdx.view(-1), _rows_in_use(call), call.scalars.get("quant_mode")
    order = stable_order(chosen, 0, False, precision)
    places = stable_order(order, 0, False, precision)
    yield {"expandedRowIdx": places.masked_fill(places >= count, -1)}
    if "counts" in call.places:
        yield {"counts": chosen.bincount(minlength=call.values["expertNum"])[: call.specs.counts.numel]}
    for span in spans(count, call.output.numel_written):
        tokens = order[span] // t.expertIdx.shape[1]
        rows, scales = t.x[tokens], t.scale[tokens] if "scale" in call.places else None
        if mode == _DYNAMIC:
            rows, scales = with_row_scales(precision.wide(rows))
        elif mode == _MX:
            rows, scales = with_mx_scales(precision.torch, precision.wide(rows), _QUANTISED[_MX], 0)
            scales = scales.flatten(1)
        yield {"expandedX": At(span, rows)} | ({} if scales is None else {"expandedScale": At(span, scales)})


def _permute_eager(torch: Any, call: Call, t: Any) -> Callable[[], object]:
    chosen, k, count = t.expertIdx.view(-1), t.expertIdx.shape[1], _rows_in_use(call)
    places = torch.arange(len(chosen), dtype=torch.int32, device=chosen.device)
    places[count:], mode = -1, call.scalars.get("quant_mode")

    def run() -> object:
        order = chosen.argsort(stable=True)
        t.expandedRowIdx.scatter_(0, order, places)
        x, tokens, scales = t.x, order[:count] // k, getattr(t, "scale", None)
        if mode == _MX:
            return quantise_blocks(
                torch, x[tokens], t.expandedX[:count], t.expandedScale[:count], _QUANTISED[_MX], 0
            )
        if mode == _DYNAMIC:
            x, scales = with_row_scales(x.float())
            x = x.round_().to(torch.int8)
        if scales is not None:
            torch.index_select(scales, 0, tokens, out=t.expandedScale[:count])
        return torch.index_select(x, 0, tokens, out=t.expandedX[:count])

    return run


def _routing_eager(torch: Any, call: Call, t: Any) -> Callable[[], object]:
    permute, chosen = _permute_eager(torch, call, t), t.expertIdx.view(-1)
    ones = torch.ones_like(chosen, dtype=torch.int64)

    def run() -> None:
        permute()
        t.counts.copy_(ones.new_zeros(call.values["expertNum"]).index_add_(0, chosen, ones)[: len(t.counts)])

    return run


def _routing_on_npu(torch: Any, call: Call, t: Any) -> Callable[[], Any]:
    return partial(
        torch.ops.npu.npu_moe_init_routing_v2,
        t.x,
        t.expertIdx,
        scale=t.scale,
        active_num=call.value("activeNum"),
        expert_num=call.value("expertNum"),
        expert_tokens_num_type=call.value("expertTokensNumType"),
        expert_tokens_num_flag=True,
        quant_mode=call.value("quant_mode"),
        active_expert_range=call.value("activeExpertRange"),
    )


def _combine_arguments(given: Given) -> dict[str, Any]:
    count, width, k = (given.sizes[name] for name in "THK")
    require(count * k < 2**31, "rows are numbered in int32, so T times K must be below 2^31")
    return {
        "expandedX": tensor_spec(given.dtype, (count * k, width)),
        "expandedRowIdx": tensor_spec("int32", (count * k,), fill=fills.distinct(count * k)),
        "weights": tensor_spec(given.dtype, (count, k), fill=Range(0.5 / k, 1.5 / k)),
        "out": tensor_spec(given.dtype, (count, width)),
    }


def _unpermute_arguments(given: Given) -> dict[str, Any]:
    require(given.sizes["K"] <= _MOST_CHOICES, f"MoeTokenUnpermute takes a K of at most {_MOST_CHOICES}")
    stated: dict[str, Any] = _combine_arguments(given) | {"paddedMode": False, "restoreShape": (1,)}
    count, width = stated["expandedX"].shape
    if (rows := fills.filled_rows(count, given.attrs["filled"])) == count:
        return stated

    def places(torch: Any, generator: Any, spec: TensorSpec) -> Tensor:
        """vllm-ascend points the choices of other cards' experts at one row."""
        drawn = torch.randperm(count, generator=generator)
        return drawn.masked_fill_(drawn >= rows, min(1, rows - 1))

    return stated | {
        "expandedX": replace(stated["expandedX"], read=rows * width),
        "expandedRowIdx": replace(stated["expandedRowIdx"], fill=places),
    }


def _finalize_arguments(given: Given) -> dict[str, Any]:
    require(
        given.attrs["drop_pad_mode"] in (_BY_COLUMN, _BY_ROW),
        "drop_pad_mode is 2 for indices by row, or 0 for indices by column",
    )
    stated = _combine_arguments(given)
    skip = (
        tensor_spec(given.dtype, stated["out"].shape, fill=Range(-0.5, 0.5)) if given.attrs["skip"] else None
    )
    return stated | {"x1": skip, "k": 1}  # with a k of 1, the weights' shape gives K


def _rows_by_token(call: Call, t: Any) -> Any:
    count, k = t.weights.shape
    by_column = call.scalars.get("drop_pad_mode") == _BY_COLUMN
    return t.expandedRowIdx.view(k, count).T if by_column else t.expandedRowIdx.view(count, k)


def _combine_expected(call: Call, t: Any, precision: Precision) -> Iterator[Piece]:
    rows, skip = _rows_by_token(call, t), getattr(t, "x1", None)
    # MoeFinalizeRouting's kernel for A2 multiplies and adds float16 as it is. It widens only bfloat16.
    kept = precision.stored if call.output.dtype == "float16" else lambda tensor: tensor
    for span in spans(len(rows), t.expandedX.numel()):
        total = 0 if skip is None else precision.wide(skip[span])
        for row, weight in zip(rows[span].T, precision.wide(t.weights[span]).T, strict=True):
            total = kept(total + kept(precision.wide(t.expandedX[row]) * weight[:, None]))
        yield {"out": At(span, total)}


def _combine_eager(torch: Any, call: Call, t: Any) -> Callable[[], object]:
    rows, skip = _rows_by_token(call, t), getattr(t, "x1", None)

    def run() -> object:
        sums = torch.nn.functional.embedding_bag(rows, t.expandedX, mode="sum", per_sample_weights=t.weights)
        return t.out.copy_(sums) if skip is None else torch.add(sums, skip, out=t.out)

    return run


def _finalize_on_npu(torch: Any, call: Call, t: Any) -> Callable[[], Any]:
    tensors = (t.expandedX, t.x1, None, None, t.weights, t.expandedRowIdx, None)
    return partial(torch.ops.npu.npu_moe_finalize_routing, *tensors, call.scalars["drop_pad_mode"])


def _finalizes(call: Call, family: str | None) -> bool:
    plain = call.scalars["drop_pad_mode"] == _BY_ROW and not call.scalars["skip"]
    return family != "310P" or (plain and call.output.shape[1] % 32 == 0)


_combining = partial(
    define_stated,
    sizes=expert_sizes("THK"),
    expected=_combine_expected,
    eager=_combine_eager,
    two_references=True,
    flops=lambda call: 2 * call.specs.expandedX.numel,
    dtypes=DTYPES_OF_EXPERTS,
)
_FINALIZED = (
    "input expandedX, input expandedRowIdx, input x1, absent x2, absent bias, input weights, absent expertIdx"
)

_EVEN = "routing is assumed to be even"


def _of_routing(op: Operator, k: KernelTensors) -> Iterator[Proposal]:
    (tokens, hidden), chosen = k.inputs[:2]
    sizes = {"T": tokens, "H": hidden, "K": math.prod(chosen) // tokens}
    if op.name == "MoeTokenPermute":
        yield k.case(op, (), sizes, assumed=f"{_EVEN}, among the default number of experts")
    else:
        modes = {dtype: mode for mode, dtype in _QUANTISED.items() if dtype != k.given[0].dtype}
        attrs = {"quant_mode": modes.get(str(k.made[0].dtype), _UNQUANTISED)}
        attrs["with_scale"] = int(k.given[0].dtype == "int8" and k.inputs[2:3] == [(tokens,)])
        yield k.case(op, (), {**sizes, "E": k.outputs[2][0]}, attrs, _EVEN)


def _of_combining(op: Operator, k: KernelTensors) -> Iterator[Proposal]:
    tokens, hidden = k.outputs[0]
    yield k.case(op, (), {"T": tokens, "H": hidden, "K": math.prod(k.inputs[1]) // tokens}, assumed=_EVEN)


OPERATORS = (
    define_stated(
        "moe",
        "MoeInitRouting",
        [
            version(
                "MoeInitRoutingV3",
                "input x, input expertIdx, input scale, absent offset, int64_t activeNum, "
                "int64_t expertCapacity, int64_t expertNum, int64_t dropPadMode, "
                "int64_t expertTokensNumType, bool expertTokensNumFlag, int64_t quant_mode=-1, "
                "aclIntArray activeExpertRange, int64_t rowIdxType, "
                "output expandedX, output expandedRowIdx, output counts, output expandedScale",
                serves=lambda call, family: family == "950" or call.scalars["quant_mode"] != _MX,
            )
        ],
        "a copy of each token for each of its experts, sorted by expert, and each expert's count",
        sizes=expert_sizes("THEK"),
        choices="int64_t local_experts=0, bool with_scale=false",
        arguments=_routing_arguments,
        expected=_dispatch_expected,
        eager=_routing_eager,
        on_npu=_routing_on_npu,
        torch="argsort, scatter_, index_select and index_add_",
        dtypes=(*DTYPES_OF_EXPERTS, "int8"),
        promotion=lambda dtypes, values: _QUANTISED.get(values["quant_mode"], dtypes[0]),
        families=FROM_A2,
        profiled={"MoeInitRouting": _of_routing},
    ),
    define_stated(
        "moe",
        "MoeTokenPermute",
        "input x, input expertIdx, int64_t numOutTokens, bool paddedMode, "
        "output expandedX, output expandedRowIdx",
        "a copy of each token for each of its experts, sorted by expert",
        sizes=expert_sizes("THEK"),
        arguments=_permute_arguments,
        expected=_dispatch_expected,
        eager=_permute_eager,
        on_npu=lambda torch, call, t: partial(torch.ops.npu.npu_moe_token_permute, t.x, t.expertIdx),
        torch="argsort, scatter_ and index_select",
        dtypes=DTYPES_OF_EXPERTS,
        families=FROM_A2,
        profiled={"MoeTokenPermute": _of_routing},
    ),
    _combining(
        "moe",
        "MoeTokenUnpermute",
        "input expandedX, input expandedRowIdx, input weights, bool paddedMode, aclIntArray restoreShape, "
        "output out",
        "for each token, the weighted sum of its experts' rows",
        choices="double filled=1",
        arguments=_unpermute_arguments,
        on_npu=lambda torch, call, t: partial(
            torch.ops.npu.npu_moe_token_unpermute, t.expandedX, t.expandedRowIdx, t.weights
        ),
        torch="embedding_bag, then a copy",
        families=FROM_A2,
        profiled={"MoeTokenUnpermute": _of_combining},
    ),
    _combining(
        "moe",
        "MoeFinalizeRouting",
        [
            version(
                "MoeFinalizeRoutingV4",
                f"{_FINALIZED}, absent x, absent alpha1, absent alpha2, absent v, int64_t drop_pad_mode=2, "
                "aclIntArray zeroExpertRange, aclIntArray copyExpertRange, aclIntArray constantExpertRange, "
                "int64_t k, output out",
                serves=_finalizes,
            ),
            version(
                "MoeFinalizeRoutingV2",
                f"{_FINALIZED}, int64_t drop_pad_mode=2, output out",
                serves=_finalizes,
            ),
        ],
        "for each token, the weighted sum of its experts' rows, and with skip a shared expert's row",
        choices="bool skip=false",
        arguments=_finalize_arguments,
        on_npu=_finalize_on_npu,
        torch="embedding_bag, then a copy or with skip an add",
        families=("310P", *FROM_A2),
        profiled={"MoeFinalizeRouting": _of_combining},
    ),
)
