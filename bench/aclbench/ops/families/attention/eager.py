"""Attention as torch's scaled_dot_product_attention, which runs on the CPU and on CUDA."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from aclbench.ops.call import Call
from aclbench.ops.define.torchline import copying
from aclbench.ops.families.attention.layout import Attention
from aclbench.ops.tensors import Tensor

GROUPED_HEADS_SINCE = "2.5"  # the release of torch that brought `enable_gqa`


def _as_bnsd(a: Attention, tensor: Tensor) -> Tensor:
    """A view."""
    if a.layout == "BNSD":
        return tensor
    if a.layout == "TND":
        tensor = tensor.unflatten(0, (a.sequences, -1))
    elif a.layout != "BSND":
        tensor = tensor.unflatten(2, (-1, a.head_size))
    return tensor.permute(1, 2, 0, 3) if a.layout == "SBH" else tensor.transpose(1, 2)


def _attend(torch: Any, a: Attention, device: Any) -> Callable[..., Tensor]:
    """torch's `is_causal` aligns the first query with the first key, so it serves only if S is Skv."""
    mask = None
    if a.causal and 1 < a.queries < a.keys:
        mask = torch.ones(a.queries, a.keys, dtype=torch.bool, device=device).tril_(a.keys - a.queries)
    return partial(
        torch.nn.functional.scaled_dot_product_attention,
        attn_mask=mask,
        is_causal=a.causal and a.queries == a.keys,
        **({"enable_gqa": True} if a.group > 1 else {}),
    )


def eager_output(torch: Any, call: Call, t: Any) -> Callable[[], object]:
    a = Attention.of_call(call)
    attend, query, out = _attend(torch, a, t.query.device), _as_bnsd(a, t.query), _as_bnsd(a, t.out)
    stored = [given[0] if isinstance(given, list) else given for given in (t.key, t.value)]
    if not a.block_size:
        key, value = (_as_bnsd(a, tensor) for tensor in stored)
        return lambda: out.copy_(attend(query, key, value))
    blocks, shape = t.block_table.view(-1), (a.sequences, -1, a.kv_heads, a.head_size)

    def gathered(cache: Tensor) -> Tensor:
        return cache.index_select(0, blocks).view(shape)[:, : a.keys].transpose(1, 2)

    return lambda: out.copy_(attend(query, *map(gathered, stored)))


def eager_gradients(torch: Any, call: Call, t: Any) -> Callable[[], object]:
    """torch's backward kernel takes the results of its own forward call, which is made here and not timed."""
    a = Attention.of_call(call)
    # With `detach`, autograd would take a write to any tensor in the same buffer for a change of the inputs.
    inputs = [_as_bnsd(a, tensor).data.requires_grad_() for tensor in (t.query, t.key, t.value)]
    out, dy = _attend(torch, a, t.query.device)(*inputs), _as_bnsd(a, t.dy)
    results = [_as_bnsd(a, tensor) for tensor in (t.dq, t.dk, t.dv)]
    return copying(partial(torch.autograd.grad, out, inputs, dy, retain_graph=True), results)
