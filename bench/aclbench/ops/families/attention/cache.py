"""Writing the keys and values of new tokens into the paged cache that attention reads."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from aclbench.model import Shape
from aclbench.ops.call import Call
from aclbench.ops.define.stated import FROM_A2, HALVES, define_stated
from aclbench.ops.expected import At, Piece, Precision, spans
from aclbench.ops.families.attention.layout import absent
from aclbench.ops.fills import distinct
from aclbench.ops.foreign.kernels import with_inputs
from aclbench.ops.geometry import Shapes, require
from aclbench.ops.operator import Given
from aclbench.ops.sizes import NamedSizes
from aclbench.ops.tensors import Tensor, tensor_spec

_BLOCKS, _BLOCK_SIZE = 128, 128
_FOR_AN_ELEMENT = 2**10  # what comparing one costs in the flops of a product, which is how `spans` counts


def _spread(shape: Shape) -> Shapes:
    tokens = shape[0] if shape else 0
    return shape, (max(_BLOCKS, -(-tokens // _BLOCK_SIZE)), _BLOCK_SIZE, *shape[1:])


def _arguments(given: Given) -> dict[str, Any]:
    new, cache = given.shapes
    require(
        len(new) == 3 and new[1:] == cache[2:],
        "the shapes are tokens x heads x D and blocks x block size x heads x D, as in 16x8x128+64x128x8x128",
    )
    require(numel := math.prod(new), "ScatterPaKvCache takes no empty tensor")
    slots = cache[0] * cache[1]
    require(new[0] <= slots, f"each token needs a slot, and the cache has {slots:,}; give it more blocks")
    require(slots < 2**31, "a cache has fewer than 2^31 slots")
    return {
        **dict.fromkeys(("key", "value"), tensor_spec(given.dtype, new)),
        **dict.fromkeys(("key_cache", "value_cache"), tensor_spec(given.dtype, cache, read=0, written=numel)),
        "slot_mapping": tensor_spec("int32", new[:1], fill=distinct(slots)),
        "cache_mode": "Norm",
        "scatter_mode": "None",
        "strides": (1, 1),
        "offsets": (0, 0),
    }


def unwritten_slots(torch: Any, slots: Tensor, **caches: Tensor) -> Iterator[Piece]:
    """The other slots, which must stay. Of a large cache, only some."""
    first = next(iter(caches.values()))
    free = torch.ones(first.shape[:2], dtype=torch.bool)
    free.view(-1)[slots] = False
    others = free.nonzero()
    numel = len(others) * first[0, 0].numel()
    for span in spans(len(others), numel, 2 * numel * _FOR_AN_ELEMENT) if numel else ():
        where = others[span].unbind(1)
        yield {name: At(where, cache[where]) for name, cache in caches.items()}


def _expected(call: Call, t: Any, precision: Precision) -> Iterator[Piece]:
    slots, block_size = t.slot_mapping.long(), t.key_cache.shape[1]
    for span in spans(len(slots), t.key.numel()):
        where = slots[span] // block_size, slots[span] % block_size
        yield {"key_cache": At(where, t.key[span]), "value_cache": At(where, t.value[span])}
    yield from unwritten_slots(precision.torch, slots, key_cache=t.key_cache, value_cache=t.value_cache)


def _eager(torch: Any, call: Call, t: Any) -> Callable[[], object]:
    slots, keys, values = t.slot_mapping.long(), t.key_cache.flatten(0, 1), t.value_cache.flatten(0, 1)
    return lambda: (keys.index_copy_(0, slots, t.key), values.index_copy_(0, slots, t.value))


def _on_npu(torch: Any, call: Call, t: Any) -> Callable[[], Any]:
    tensors = (t.key, t.value, t.key_cache, t.value_cache, t.slot_mapping)
    return partial(torch.ops.npu.npu_scatter_pa_kv_cache, *tensors, cache_mode=call.value("cache_mode"))


OPERATORS = (
    define_stated(
        "attention",
        "ScatterPaKvCache",
        "input key, inout key_cache, input slot_mapping, input value, inout value_cache, "
        f"{absent('compress_lens compress_seq_offset seq_lens')}, string cache_mode, string scatter_mode, "
        "aclIntArray strides, aclIntArray offsets",
        "each token's key and value written to a random slot of a paged cache",
        sizes=NamedSizes(
            f"TxNkvxD+Blocksx{_BLOCK_SIZE}xNkvxD",
            {"T": 4096, "Nkv": 8, "D": 128, "Blocks": _BLOCKS},
            {"T": 16, "Nkv": 2, "D": 64, "Blocks": 4},
            {"T": [4**n for n in range(8)]},
        ),
        spread=_spread,
        arguments=_arguments,
        expected=_expected,
        eager=_eager,
        on_npu=_on_npu,
        torch="index_copy_ on each cache",
        dtypes=(*HALVES, "int8"),
        families=FROM_A2,
        profiled={"ScatterPaKvCache": with_inputs(0, 1)},
    ),
)
