"""The products as a model calls them through torch_npu, on a weight that it has converted beforehand."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from aclbench.ops.call import Call
from aclbench.ops.families.products.packed import MX_BLOCK
from aclbench.ops.families.products.weights import is_transposed
from aclbench.ops.tensors import FORMAT_CODES, NZ, Tensor


@contextmanager
def private_formats(torch: Any, wanted: bool = True) -> Iterator[None]:
    """While they are off, torch_npu answers a cast to NZ with a tensor in ND."""
    turns = wanted and sys.modules["torch_npu"]._C._npu_getOption("ALLOW_INTERNAL_FORMAT") == b"disable"
    if turns:
        torch.npu.config.allow_internal_format = True
    try:
        yield
    finally:
        if turns:
            torch.npu.config.allow_internal_format = False


def converted(torch: Any, call: Call, plain: Tensor, in_tiles: bool) -> Tensor:
    """A copy with a storage of its own, whose shape tells torch_npu what to tile and what is transposed."""
    stored = plain.mT if is_transposed(call) else plain
    stored = stored.new_empty(stored.shape).copy_(stored)
    if in_tiles:
        with private_formats(torch):
            stored = torch.ops.npu.npu_format_cast(stored, FORMAT_CODES[NZ])
    return stored.mT if is_transposed(call) else stored


def nz_on_npu(torch: Any, call: Call, t: Any) -> Callable[[], Any]:
    return partial(torch.matmul, t.self, converted(torch, call, t.mat2, in_tiles=True))


def _mx_keywords(*names: str) -> dict[str, int]:
    """torch_npu takes the dtypes of MX scales by its own codes."""
    import torch_npu

    return dict.fromkeys(names, torch_npu.float8_e8m0fnu)


def grouped_on_npu(in_tiles: bool, torch: Any, call: Call, t: Any) -> Callable[[], Any]:
    is_mx = call.case.dtypes[0] == "float8_e4m3fn"
    lists = ("bias", "scale", "antiquant_scale", "antiquant_offset", "per_token_scale")
    return partial(
        torch.ops.npu.npu_grouped_matmul,
        t.x,
        [converted(torch, call, t.weight[0], in_tiles)] if in_tiles else t.weight,
        **{name: getattr(t, name) for name in lists},
        **{name: call.value(name) for name in ("split_item", "group_type", "group_list_type")},
        **(_mx_keywords("scale_dtype", "per_token_scale_dtype") if is_mx else {}),
        group_list=t.group_list,
        output_dtype=getattr(torch, call.output.dtype),
    )


def quant_on_npu(in_tiles: bool, torch: Any, call: Call, t: Any) -> Callable[[], Any]:
    mx: dict[str, Any] = {}
    if call.scalars.get("mx"):
        mx = {**_mx_keywords("scale_dtype", "pertoken_scale_dtype"), "group_sizes": [1, 1, MX_BLOCK]}
    return partial(
        torch.ops.npu.npu_quant_matmul,
        t.x1,
        converted(torch, call, t.x2, in_tiles) if in_tiles else t.x2,
        t.x2_scale,
        pertoken_scale=t.x1_scale,
        bias=t.bias,
        output_dtype=getattr(torch, call.output.dtype),
        **mx,
    )


def weight_quant_on_npu(torch: Any, call: Call, t: Any) -> Callable[[], Any]:
    return partial(
        torch.ops.npu.npu_weight_quant_batchmatmul,
        t.x,
        converted(torch, call, t.weight, in_tiles=False) if is_transposed(call) else t.weight,
        t.antiquant_scale,
        t.antiquant_offset,
        antiquant_group_size=call.scalars["group_size"],
    )
