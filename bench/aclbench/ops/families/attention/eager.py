"""Attention as torch's scaled_dot_product_attention, which runs on the CPU and on CUDA."""

from __future__ import annotations

import math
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


def _log_sums(torch: Any, a: Attention, query: Tensor, key: Tensor, out: Tensor) -> None:
    """A head at a time, since all the scores at once might not fit."""
    hidden = torch.ones(a.queries, a.keys, dtype=torch.bool, device=key.device).triu_(a.keys - a.queries + 1)
    for head in range(a.heads):
        scores = query[:, head].float() @ key[:, head // a.group].float().mT * a.scale
        out[:, head] = (scores.masked_fill_(hidden, -math.inf) if a.causal else scores).logsumexp(-1, True)


def _of_equals(torch: Any, call: Call, a: Attention, t: Any) -> Callable[[], object]:
    def own(tensor: Tensor, place: int, length: int) -> Tensor:
        tokens = tensor.narrow(0, a.before[place], a.sequences * length) if a.layout == "TND" else tensor
        return _as_bnsd(a, tokens)

    attend, query, out = (
        _attend(torch, a, t.query.device),
        own(t.query, 1, a.queries),
        own(t.out, 1, a.queries),
    )
    stored = [given[0] if isinstance(given, list) else given for given in (t.key, t.value)]
    plain = [] if a.block_size else [own(tensor, 2, a.keys) for tensor in stored]

    def gathered(cache: Tensor) -> Tensor:
        blocks = t.block_table[a.before[0] :][: a.sequences, : -(-a.keys // a.block_size)].flatten()
        tokens = cache.index_select(0, blocks).view(a.sequences, -1, a.kv_heads, a.head_size)
        return tokens[:, : a.keys].transpose(1, 2)

    def run() -> None:
        whole, (key, value) = query, plain or map(gathered, stored)
        if a.rope_size:  # torch's fused kernels want values as wide as the keys
            whole = torch.cat([query, own(t.query_rope, 1, a.queries)], -1)
            key = torch.cat([key, own(t.key_rope, 2, a.keys)], -1)
            out.copy_(
                attend(whole, key, torch.nn.functional.pad(value, (0, a.rope_size)))[..., : a.head_size]
            )
        else:
            out.copy_(attend(whole, key, value))
        if call.scalars.get("lse"):
            _log_sums(torch, a, whole, key, own(t.softmax_lse, 1, a.queries))

    return run


def eager_output(torch: Any, call: Call, t: Any) -> Callable[[], object]:
    parts = [_of_equals(torch, call, a, t) for a in Attention.of_call(call).parts]
    return lambda: [run() for run in parts]


def eager_gradients(torch: Any, call: Call, t: Any) -> Callable[[], object]:
    """torch's backward kernel takes the results of its own forward call, which is made here and not timed."""
    a = Attention.of_call(call)
    # With `detach`, autograd would take a write to any tensor in the same buffer for a change of the inputs.
    inputs = [_as_bnsd(a, tensor).data.requires_grad_() for tensor in (t.query, t.key, t.value)]
    out, dy = _attend(torch, a, t.query.device)(*inputs), _as_bnsd(a, t.dy)
    results = [_as_bnsd(a, tensor) for tensor in (t.dq, t.dk, t.dv)]
    return copying(partial(torch.autograd.grad, out, inputs, dy, retain_graph=True), results)
