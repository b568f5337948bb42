"""Attention as a model calls it through torch_npu."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from aclbench.ops.call import Call
from aclbench.ops.define.stated import by_name
from aclbench.ops.families.attention.layout import NO_WINDOW, Attention


def _lengths(call: Call, *names: str) -> dict[str, list[int]]:
    return {name: list(call.value(name)) for name in names if call.value(name)}


def _mask(call: Call, t: Any) -> dict[str, Any]:
    return {"atten_mask": t.atten_mask, "sparse_mode": call.value("sparse_mode")}


def _training_keywords(call: Call, t: Any) -> dict[str, Any]:
    a, lengths = Attention.of_call(call), _lengths(call, "actual_seq_qlen", "actual_seq_kvlen")
    return {"head_num": a.heads, "input_layout": a.layout, **_mask(call, t), **lengths}


def training_on_npu(torch: Any, call: Call, t: Any) -> Callable[[], Any]:
    keywords = {"scale": call.value("scale_value"), **_training_keywords(call, t)}
    attend = partial(torch.ops.npu.npu_fusion_attention, t.query, t.key, t.value, **keywords)
    return by_name(("out", "softmax_max", "softmax_sum"), attend)


def gradients_on_npu(torch: Any, call: Call, t: Any) -> Callable[[], Any]:
    saved = {name: getattr(t, name) for name in ("softmax_max", "softmax_sum", "softmax_in", "attention_in")}
    keywords = {"scale_value": call.value("scale_value"), **saved, **_training_keywords(call, t)}
    backward = partial(torch.ops.npu.npu_fusion_attention_grad, t.query, t.key, t.value, t.dy, **keywords)
    return by_name(("dq", "dk", "dv"), backward)


def _heads(call: Call) -> dict[str, Any]:
    return {name: call.value(name) for name in ("num_heads", "num_key_value_heads", "input_layout")}


def fused_on_npu(torch: Any, call: Call, t: Any) -> Callable[[], Any]:
    return partial(
        torch.ops.npu.npu_fused_infer_attention_score,
        t.query,
        *t.key,
        *t.value,
        query_rope=t.query_rope,
        key_rope=t.key_rope,
        softmax_lse_flag=call.scalars["lse"],
        scale=call.value("scale_value"),
        block_table=t.block_table,
        block_size=call.value("block_size"),
        **_heads(call),
        **_mask(call, t),
        **_lengths(call, "actual_seq_lengths", "actual_seq_lengths_kv"),
    )


def prompt_on_npu(torch: Any, call: Call, t: Any) -> Callable[[], Any]:
    return partial(
        torch.ops.npu.npu_prompt_flash_attention,
        t.query,
        t.key,
        t.value,
        scale_value=call.value("scale_value"),
        next_tokens=NO_WINDOW,
        **_heads(call),
        **_mask(call, t),
    )


def incremental_on_npu(torch: Any, call: Call, t: Any) -> Callable[[], Any]:
    return partial(
        torch.ops.npu.npu_incre_flash_attention,
        t.query,
        *t.key,
        *t.value,
        scale_value=call.value("scale_value"),
        block_table=t.block_table,
        block_size=call.value("block_size"),
        actual_seq_lengths=call.value("actual_seq_lengths_kv"),
        **_heads(call),
    )
