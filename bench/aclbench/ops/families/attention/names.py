"""Attention as torch and a profile have it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from aclbench.model import AttrValue
from aclbench.ops.foreign.kernels import KernelTensors
from aclbench.ops.foreign.proposal import Proposal, only_if
from aclbench.ops.foreign.torchcalls import TorchCall
from aclbench.ops.foreign.views import Proposals, cast_of, each, gives, unless_contiguous
from aclbench.ops.operator import CallReader, Operator

_KERNELS = ("", "_flash", "_efficient", "_cudnn")


def _attention(
    op: Operator,
    call: TorchCall,
    layout: str,
    sizes: Mapping[str, int],
    causal: bool,
    assumed: Sequence[str | None],
) -> Proposals:
    """torch_npu takes the training kernel for scaled_dot_product_attention, also with no gradient."""
    only_if(call["key"].shape == call["value"].shape, "the catalogue's attention has keys like its values")
    inputs = [call[name] for name in ("query", "key", "value")]
    attrs: dict[str, AttrValue] = {"input_layout": layout, "causal": int(causal)}
    assumed = [*assumed, unless_contiguous(inputs)]
    yield Proposal(op.name, [call.output.dtype], (), gives(call.output), attrs, sizes=sizes, assumed=assumed)


def _torch_attention(op: Operator, call: TorchCall) -> Proposals:
    query, key = ((1, 1, *call[name].shape)[-4:] for name in ("query", "key"))
    only_if(len(call["query"].shape) <= 4 and query[0] == key[0], "attention whose batches are not one axis")
    sizes = {"B": query[0], "S": query[2], "Skv": key[2], "N": query[1], "Nkv": key[1], "D": query[3]}
    only_if(not call["is_causal"] or query[2] == key[2], "is_causal with S other than Skv")
    assumed = [
        "attention's mask is dropped" if call.get("attn_mask") or call.get("attn_bias") else None,
        "attention's dropout is dropped" if call["dropout_p"] else None,
    ]
    for view in (call[name] for name in ("query", "key", "value")):
        if view.dtype != call.output.dtype:  # by autocast
            dense = view.dense()
            cast = (dense, replace(dense, dtype=call.output.dtype))
            yield cast_of(*(cast[::-1] if "backward" in call.stem else cast))
    output = call.output.dense((1, 1, *call.output.shape)[-4:])
    yield from _attention(op, replace(call, outputs=(output,)), "BNSD", sizes, call["is_causal"], assumed)


def _npu_attention(op: Operator, call: TorchCall) -> Proposals:
    layout, heads = call["input_layout"].upper(), call["head_num"]
    only_if(layout != "TND", "packed sequences, whose lengths are not recorded")
    query, key = (dict(zip(layout, call[name].shape, strict=True)) for name in ("query", "key"))
    depth = query.get("D") or query["H"] // heads
    sizes = {"B": query["B"], "S": query["S"], "Skv": key["S"], "N": heads}
    sizes |= {"Nkv": key.get("N") or key["H"] // depth, "D": depth}
    mode, masked = call["sparse_mode"], call["atten_mask"] is not None
    causal = masked and (mode == 3 or (mode == 2 and query["S"] == key["S"]))
    assumed = [
        "attention's mask is dropped" if (masked and not causal) or call["pse"] else None,
        "attention's dropout is dropped" if call["keep_prob"] < 1 else None,
    ]
    return _attention(op, call, layout, sizes, causal, assumed)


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


def of_paged(op: Operator, k: KernelTensors) -> Iterator[Proposal]:
    (tokens, heads, depth), (_, block_size, *width) = k.inputs[:2]
    (batch, blocks), *_ = (o.shape for o in k.given if o.dtype == "int32" and o.shape and len(o.shape) == 2)
    sizes = {
        "B": batch,
        "S": tokens // batch,
        "Skv": blocks * block_size,
        "N": heads,
        "Nkv": math.prod(width) // depth,
        "D": depth,
    }
    assumed = "sequences are assumed to be equal, and to fill their rows of the block table"
    yield k.case(op, (), sizes, {"block_size": block_size}, assumed)
