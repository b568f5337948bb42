"""Attention as torch and a profile have it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

from aclbench.model import AttrValue, Shape
from aclbench.ops.foreign.kernels import KernelTensors
from aclbench.ops.foreign.proposal import OTHER_ARGUMENTS, Proposal, Shortening, only_if
from aclbench.ops.foreign.torchcalls import TorchCall
from aclbench.ops.foreign.views import Proposals, each, gives
from aclbench.ops.operator import CallReader, Operator

_KERNELS = ("", "_flash", "_efficient", "_cudnn")


def _attention(
    op: Operator, call: TorchCall, layout: str, sizes: Mapping[str, int], causal: bool
) -> Proposals:
    """torch_npu takes the training kernel for scaled_dot_product_attention, also with no gradient."""
    only_if(call["key"].shape == call["value"].shape, OTHER_ARGUMENTS)
    only_if(math.isclose(call.get("scale") or sizes["D"] ** -0.5, sizes["D"] ** -0.5), OTHER_ARGUMENTS)
    attrs: dict[str, AttrValue] = {"input_layout": layout, "causal": int(causal)}
    yield Proposal(op.name, [call["query"].dtype], (), gives(call.output), attrs, sizes=sizes)


def _torch_attention(op: Operator, call: TorchCall) -> Proposals:
    query, key = call["query"].shape, call["key"].shape
    only_if(len(query) == 4 and query[0] == key[0], OTHER_ARGUMENTS)
    sizes = {"B": query[0], "S": query[2], "Skv": key[2], "N": query[1], "Nkv": key[1], "D": query[3]}
    only_if(not call["is_causal"] or query[2] == key[2], OTHER_ARGUMENTS)
    only_if(not (call.get("attn_mask") or call.get("attn_bias") or call["dropout_p"]), OTHER_ARGUMENTS)
    only_if(call.get("enable_gqa") is not False or query[1] == key[1], OTHER_ARGUMENTS)
    return _attention(op, call, "BNSD", sizes, call["is_causal"])


def _npu_attention(op: Operator, call: TorchCall) -> Proposals:
    layout, heads = call["input_layout"].upper(), call["head_num"]
    only_if(layout != "TND", "packed sequences, whose lengths are not recorded")
    query, key = (dict(zip(layout, call[name].shape, strict=True)) for name in ("query", "key"))
    depth = query.get("D") or query["H"] // heads
    sizes = {"B": query["B"], "S": query["S"], "Skv": key["S"], "N": heads}
    sizes |= {"Nkv": key.get("N") or key["H"] // depth, "D": depth}
    mode, masked = call["sparse_mode"], call["atten_mask"] is not None
    causal = masked and (mode == 3 or (mode == 2 and query["S"] == key["S"]))
    only_if(causal == masked and not call["pse"] and call["keep_prob"] == 1, OTHER_ARGUMENTS)
    # What the forward call kept, and the bounds that these modes ignore.
    call.looked_at.update(
        ("softmax_max", "softmax_sum", "softmax_in", "attention_in", "seed", "offset", "numels")
    )
    call.looked_at.update(("pre_tockens", "next_tockens") if causal else ())
    scaled = replace(
        call, arguments=(*call.arguments, ("scale", call.get("scale_value") or call.get("scale")))
    )
    return _attention(op, scaled, layout, sizes, causal)


def recorded(gradient: bool) -> dict[str, CallReader]:
    """torch's own function and each of its kernels, and torch_npu's."""
    own = [f"_scaled_dot_product{kernel}_attention" for kernel in _KERNELS]
    own += ["_scaled_dot_product_flash_attention_for_cpu", "_scaled_dot_product_fused_attention_overrideable"]
    npu = f"npu_fusion_attention{'_grad' * gradient}"
    return {name + "_backward" * gradient: _torch_attention for name in own} | each(
        f"{npu} {npu}_v3", _npu_attention
    )


def of_training(op: Operator, k: KernelTensors) -> Iterator[Proposal]:
    """The softmax's statistics give the batch, the heads and the length, and so the layout."""
    query, key = k.inputs[:2]
    others = (*k.given[3:], *k.made)
    statistics, *_ = (o.shape for o in others if o.dtype == "float32" and o.shape and o.shape[-1] == 8)
    causal = any(o.dtype in ("bool", "uint8") and len(o.shape or ()) > 1 for o in others)
    assumed = "a mask is assumed to be causal" if causal else None
    if len(statistics) == 3:
        batch, (length, heads, _), layouts = 1, statistics, {"TND": "SND"}
        assumed = "packed sequences are assumed to be one, and a mask to be causal"
    else:
        (batch, heads, length, _), layouts = (
            statistics,
            {name: name for name in ("BNSD", "BSND", "SBH", "BSH")},
        )
    depth = math.prod(query) // (batch * heads * length)
    known = {"B": batch, "S": length, "N": heads, "D": depth, "H": heads * depth}
    for layout, axes in layouts.items():
        if query == tuple(known[axis] for axis in axes) and key == k.inputs[2]:
            keys = key[axes.index("S")]
            sizes = {
                "B": batch,
                "S": length,
                "Skv": keys,
                "N": heads,
                "Nkv": math.prod(key) // (batch * keys * depth),
                "D": depth,
            }
            yield k.case(
                op, (), sizes, {"input_layout": layout, "causal": int(causal)}, assumed, output=query
            )


def block_table(k: KernelTensors) -> Shape:
    table, *_ = (o.shape for o in k.given if o.dtype == "int32" and o.shape and len(o.shape) == 2)
    return table


def filling_table(
    op: Operator,
    k: KernelTensors,
    sizes: Mapping[str, int],
    block_size: int,
    attrs: Mapping[str, AttrValue] | None = None,
    output: Shape | None = None,
) -> Proposal:
    """The second input is a paged cache. Its table is as wide as the longest context that is allowed."""
    batch, width = block_table(k)
    longest = min(width, max(1, k.inputs[1][0] // batch)) * block_size

    def of(share: float) -> Proposal:
        keys = max(sizes["S"], int(longest * share))
        assumed = "sequences are assumed to be equal" + ", and to fill the block table or the cache" * (
            share == 1
        )
        return k.case(op, (), {"B": batch, "Skv": keys, **sizes}, attrs, assumed, output=output)

    return replace(of(1), shortened=Shortening("the length of the sequences", of))


def of_fused(op: Operator, k: KernelTensors) -> Iterator[Proposal]:
    (tokens, heads, depth), key = k.inputs[:2]
    lse = int(k.outputs[1:2] == [(tokens, heads, 1)])
    if any(o.dtype == "int32" and len(o.shape or ()) == 2 for o in k.given):
        sizes = {"S": tokens // block_table(k)[0], "N": heads, "Nkv": math.prod(key[2:]) // depth, "D": depth}
        yield filling_table(op, k, sizes, key[1], {"block_size": key[1], "lse": lse})
    elif len(key) == 3 and key[2] == depth and key == k.inputs[2]:
        batch = next((o.shape[0] for o in k.given if o.dtype == "int64" and o.shape), 1)
        rope = next(
            (shape[2] for shape in k.inputs[3:] if len(shape) == 3 and shape[:2] == (tokens, heads)), 0
        )
        causal = int(
            any(o.dtype in ("int8", "bool", "uint8") and len(o.shape or ()) > 1 for o in k.given[3:])
        )
        sizes = {
            "B": batch,
            "S": tokens // batch,
            "Skv": key[0] // batch,
            "N": heads,
            "Nkv": key[1],
            "D": depth,
        }
        attrs = {"block_size": 0, "rope_size": rope, "lse": lse, "causal": causal}
        assumed = "sequences are assumed to be equal" if batch > 1 else None
        yield k.case(op, (), sizes, attrs, assumed, output=(sizes["S"] * batch, heads, depth))
