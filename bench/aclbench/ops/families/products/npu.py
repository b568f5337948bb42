"""The products as a model calls them through torch_npu, on a weight that it has converted beforehand."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from aclbench.ops.call import Call
from aclbench.ops.families.products.weights import is_transposed
from aclbench.ops.tensors import FORMAT_CODES, NZ, Tensor


def _weight(torch: Any, call: Call, plain: Tensor, in_tiles: bool) -> Tensor:
    """A copy with a storage of its own, whose shape tells torch_npu what to tile and what is transposed."""
    stored = plain.mT if is_transposed(call) else plain
    stored = stored.new_empty(stored.shape).copy_(stored)
    if in_tiles:
        torch.npu.config.allow_internal_format = True
        try:
            stored = torch.ops.npu.npu_format_cast(stored, FORMAT_CODES[NZ])
        finally:
            torch.npu.config.allow_internal_format = False
    return stored.mT if is_transposed(call) else stored


def nz_on_npu(torch: Any, call: Call, t: Any) -> Callable[[], Any]:
    return partial(torch.matmul, t.self, _weight(torch, call, t.mat2, in_tiles=True))


def grouped_on_npu(in_tiles: bool, torch: Any, call: Call, t: Any) -> Callable[[], Any]:
    return partial(
        torch.ops.npu.npu_grouped_matmul,
        t.x,
        [_weight(torch, call, t.weight[0], in_tiles)] if in_tiles else t.weight,
        scale=t.scale,
        per_token_scale=t.per_token_scale,
        group_list=t.group_list,
        split_item=call.value("split_item"),
        group_type=call.value("group_type"),
        output_dtype=getattr(torch, call.output.dtype),
    )


def quant_on_npu(in_tiles: bool, torch: Any, call: Call, t: Any) -> Callable[[], Any]:
    return partial(
        torch.ops.npu.npu_quant_matmul,
        t.x1,
        _weight(torch, call, t.x2, in_tiles) if in_tiles else t.x2,
        t.x2_scale,
        pertoken_scale=t.x1_scale,
        output_dtype=getattr(torch, call.output.dtype),
    )


def weight_quant_on_npu(torch: Any, call: Call, t: Any) -> Callable[[], Any]:
    return partial(
        torch.ops.npu.npu_weight_quant_batchmatmul,
        t.x,
        _weight(torch, call, t.weight, in_tiles=False) if is_transposed(call) else t.weight,
        t.antiquant_scale,
        t.antiquant_offset,
        antiquant_group_size=call.scalars["group_size"],
    )
