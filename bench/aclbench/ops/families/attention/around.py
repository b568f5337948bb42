"""What serving runs around attention: rotations, writing and reading a latent cache, and joining parts."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from aclbench.dtypes import bytes_of
from aclbench.ops.call import Call
from aclbench.ops.define.stated import HALVES, by_name, define_called
from aclbench.ops.define.torchline import copying
from aclbench.ops.expected import At, Piece, Precision, spans
from aclbench.ops.families.attention.cache import unwritten_slots
from aclbench.ops.families.attention.latent import BLOCK_SIZE
from aclbench.ops.families.norms.rows import rms_normalised
from aclbench.ops.fills import distinct, exactly
from aclbench.ops.foreign.kernels import KernelTensors
from aclbench.ops.foreign.proposal import Proposal
from aclbench.ops.geometry import require
from aclbench.ops.operator import FLOATS, Given, Operator
from aclbench.ops.sizes import NamedSizes
from aclbench.ops.tensors import Range, Tensor, tensor_spec

_TABLE = Range(-1, 1)
_POSITIONS = 4096  # the rows of a table, or one for each token if those are more
_MODES = ("half", "interleave")
_EPSILON = 1e-5
_TOKENS = {"T": [4**n for n in range(7)]}


def _parted(torch: Any, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """The even elements are put before the odd, and then the halves are rotated."""
    even, odd = x[..., ::2], x[..., 1::2]
    return torch.cat([even, odd], -1) * cos + torch.cat([-odd, even], -1) * sin


def _parted_arguments(given: Given) -> dict[str, Any]:
    (shape,) = given.shapes
    require(len(shape) == 3 and all(shape) and shape[2] % 2 == 0, "the shape is tokens x heads x an even D")
    x = tensor_spec(given.dtype, (*shape[:2], 1, shape[2]))
    table = tensor_spec(given.dtype, (shape[0], 1, 1, shape[2]), fill=_TABLE)
    return {"x": x, "cos": table, "sin": table, "out": x}


def _parted_expected(call: Call, t: Any, precision: Precision) -> Iterator[Piece]:
    for rows in spans(len(t.x), t.x.numel()):
        wide = (precision.wide(one[rows]) for one in (t.x, t.cos, t.sin))
        yield {"out": At(rows, _parted(precision.torch, *wide))}


def _write_arguments(given: Given) -> dict[str, Any]:
    count, rank, rope, blocks = (given.sizes[name] for name in ("T", "Rkv", "Dr", "Blocks"))
    require(rope % 2 == 0, "Dr is even")
    require(
        count <= blocks * BLOCK_SIZE, f"each token needs a slot, and the cache has {blocks * BLOCK_SIZE:,}"
    )
    require(blocks * BLOCK_SIZE < 2**31, "a cache has fewer than 2^31 slots")
    rows = partial(tensor_spec, given.dtype)
    widths = {"ckv_cache": rank, "k_cache": rope}
    outputs = {"c_kv": rank, "k_rope": rope} if given.attrs["is_output_kv"] else {}
    return {
        "kv": rows((count, 1, 1, rank + rope)),
        "gamma": rows((rank,), fill=Range(0.5, 1.5)),
        **dict.fromkeys(("cos", "sin"), rows((count, 1, 1, rope), fill=_TABLE)),
        "index": tensor_spec("int64", (count,), fill=distinct(blocks * BLOCK_SIZE)),
        **{
            name: rows((blocks, BLOCK_SIZE, 1, own), read=0, written=count * own)
            for name, own in widths.items()
        },
        **{name: rows((count, 1, 1, width)) for name, width in outputs.items()},
    }


def _written(torch: Any, kv: Tensor, gamma: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor]:
    latent, rope = kv[..., : len(gamma)], kv[..., len(gamma) :]
    return rms_normalised(latent, gamma, _EPSILON), _parted(torch, rope, cos, sin)


def _write_expected(call: Call, t: Any, precision: Precision) -> Iterator[Piece]:
    for rows in spans(len(t.kv), t.kv.numel()):
        wide = map(precision.wide, (t.kv[rows], t.gamma, t.cos[rows], t.sin[rows]))
        (latent, rope), slots = _written(precision.torch, *wide), t.index[rows]
        where = slots // BLOCK_SIZE, slots % BLOCK_SIZE
        yield {"ckv_cache": At(where, latent[:, 0]), "k_cache": At(where, rope[:, 0])}
        if call.results:
            yield {"c_kv": At(rows, latent), "k_rope": At(rows, rope)}
    yield from unwritten_slots(precision.torch, t.index, ckv_cache=t.ckv_cache, k_cache=t.k_cache)


def _write_eager(torch: Any, call: Call, t: Any) -> Callable[[], object]:
    def run() -> None:
        found = _written(torch, t.kv.float(), t.gamma, t.cos, t.sin)
        for values, cache, out in zip(found, (t.ckv_cache, t.k_cache), (t.c_kv, t.k_rope), strict=True):
            rows = values.to(cache.dtype) if out is None else out.copy_(values)
            cache.flatten(0, 1).index_copy_(0, t.index, rows[:, 0])

    return run


def _write_on_npu(torch: Any, call: Call, t: Any) -> Callable[[], Any]:
    tensors = (t.kv, t.gamma, t.cos, t.sin, t.index, t.k_cache, t.ckv_cache)
    write = torch.ops.npu.npu_kv_rmsnorm_rope_cache
    names = (None, None, "k_rope", "c_kv") if call.results else ()
    return by_name(names, partial(write, *tensors, epsilon=_EPSILON, cache_mode="PA", **call.scalars))


def _of_write(op: Operator, k: KernelTensors) -> Iterator[Proposal]:
    (*tokens, _), (rank,), (*_, rope), cache = *k.inputs[:3], k.inputs[6]
    sizes = {
        "T": math.prod(tokens),
        "Rkv": rank,
        "Dr": rope,
        "Blocks": -(-math.prod(cache) // rank // BLOCK_SIZE),
    }
    assumed = "it is assumed to write the caches alone"
    yield k.case(op, (), sizes, assumed=assumed, output=(sizes["Blocks"], BLOCK_SIZE, 1, rank))


def _rotary_arguments(given: Given) -> dict[str, Any]:
    query, key = given.shapes
    require(
        len(query) == len(key) == 3 and query[::2] == key[::2] and all((*query, *key)),
        "the shapes are tokens x heads x D, of the query and the key, as in 16x32x128+16x8x128",
    )
    (count, _, width), rotated = query, given.attrs["rotary_size"] or query[2]
    require(
        0 < rotated <= width and rotated % 2 == 0, "rotary_size is even and at most D, or 0 for an even D"
    )
    require(given.attrs["mode"] in _MODES, f"mode is {' or '.join(_MODES)}")
    flat, rows = (
        [tensor_spec(given.dtype, (count, own[1] * width)) for own in given.shapes],
        max(_POSITIONS, count),
    )
    return {
        **dict(zip(("query", "key", "query_out", "key_out"), flat * 2, strict=True)),
        "positions": tensor_spec("int64", (count,), fill=distinct(rows)),
        "table": tensor_spec(given.dtype, (rows, rotated), fill=_TABLE, read=count * rotated),
    }


def _rotated(torch: Any, call: Call, x: Tensor, table: Tensor) -> Tensor:
    """Each token's row of the table holds cos and then sin."""
    heads, (cos, sin) = x.unflatten(1, (-1, call.case.shapes[0][2])), table[:, None].chunk(2, -1)
    turned, rest = heads[..., : table.shape[1]], heads[..., table.shape[1] :]
    halves = call.scalars["mode"] == "half"
    a, b = turned.chunk(2, -1) if halves else (turned[..., ::2], turned[..., 1::2])
    pairs = torch.stack([a * cos - b * sin, b * cos + a * sin], -2 if halves else -1)
    return torch.cat([pairs.flatten(2), rest], -1).flatten(1)


def _rotary_expected(call: Call, t: Any, precision: Precision) -> Iterator[Piece]:
    for rows in spans(len(t.query), t.query.numel()):
        table = precision.wide(t.table[t.positions[rows]])
        yield {
            name: At(rows, _rotated(precision.torch, call, precision.wide(x[rows]), table))
            for name, x in (("query_out", t.query), ("key_out", t.key))
        }


def _rotary_eager(torch: Any, call: Call, t: Any) -> Callable[[], object]:
    def run() -> list[Tensor]:
        table = t.table[t.positions].float()
        return [_rotated(torch, call, x.float(), table) for x in (t.query, t.key)]

    return copying(run, (t.query_out, t.key_out))


def _rotary_limits(call: Call, family: str) -> None:
    sizes = (call.case.shapes[0][2], call.specs.table.shape[1])
    whole = all(bytes_of(call.case.dtypes[0], size) % 64 == 0 for size in sizes)
    require(whole, "D and rotary_size are multiples of 32, or of 16 in float32")


def _of_rotary(op: Operator, k: KernelTensors) -> Iterator[Proposal]:
    _, query, key, (_, width) = k.inputs[:4]
    shapes = [(count, whole // width, width) for count, whole in (query, key)]
    found = k.case(op, shapes, assumed="whole heads are assumed to be rotated")
    yield replace(found, dtypes=[str(k.given[1].dtype)])


def _gather_arguments(given: Given) -> dict[str, Any]:
    key, value = given.shapes
    require(
        len(key) == len(value) == 4 and key[:3] == value[:3] and all((*key, *value)),
        "the shapes are sequences x length x heads x D, of the keys and the values, "
        "as in 2x160x1x512+2x160x1x64",
    )
    count, length = key[:2]
    table = (count, -(-length // BLOCK_SIZE))
    require(math.prod(table) * BLOCK_SIZE < 2**31, "a cache has fewer than 2^31 slots")
    found = {
        "block_tables": tensor_spec("int32", table, fill=distinct(math.prod(table))),
        "seq_lens": tensor_spec("int32", (count,), fill=exactly(length)),
        "seq_offset": tensor_spec("int32", (count,), fill=exactly(0)),
    }
    for name, shape in (("key", key), ("value", value)):
        cache = (math.prod(table), BLOCK_SIZE, *shape[2:])
        found[f"{name}_cache"] = tensor_spec(given.dtype, cache, read=math.prod(shape))
        found[name] = tensor_spec(given.dtype, (count * length, *shape[2:]))
    return found


def _gather_expected(call: Call, t: Any, precision: Precision) -> Iterator[Piece]:
    count, length = call.case.shapes[0][:2]
    for rows in spans(count * length, call.output.numel):
        tokens = precision.torch.arange(rows.start, rows.stop)
        where = (
            t.block_tables[tokens // length, tokens % length // BLOCK_SIZE].long(),
            tokens % length % BLOCK_SIZE,
        )
        yield {"key": At(rows, t.key_cache[where]), "value": At(rows, t.value_cache[where])}


def _gather_eager(torch: Any, call: Call, t: Any) -> Callable[[], object]:
    length = call.case.shapes[0][1]

    def run() -> list[Tensor]:
        caches = (t.key_cache, t.value_cache)
        return [cache[t.block_tables].flatten(1, 2)[:, :length].flatten(0, 1) for cache in caches]

    return copying(run, (t.key, t.value))


def _gather_on_npu(torch: Any, call: Call, t: Any) -> Callable[[], Any]:
    def run() -> list[Tensor]:
        found = [t.key_cache.new_empty(spec.shape) for spec in call.results]
        tensors = (t.key_cache, t.value_cache, t.block_tables, t.seq_lens, *found)
        torch.ops.npu.npu_gather_pa_kv_cache(*tensors, seq_offset=t.seq_offset)
        return found

    return run


def _of_gather(op: Operator, k: KernelTensors) -> Iterator[Proposal]:
    (key, value), (count, _) = k.outputs[:2], k.inputs[2]
    shapes = [(count, tokens // count, *head) for tokens, *head in (key, value)]
    yield k.case(op, shapes, assumed="sequences are assumed to be equal" if count > 1 else None)


def _join_arguments(given: Given) -> dict[str, Any]:
    (shape,), count = given.shapes, given.attrs["count"]
    require(len(shape) == 2 and all(shape), "the shape is rows x D, with a row for each token and head")
    require(1 <= count <= 128, "count is from 1 to 128")
    out = tensor_spec(given.dtype, shape)
    return {"local_out": [out] * count, "lse": [tensor_spec("float32", shape[:1])] * count, "out": out}


def _joined(torch: Any, lse: list[Tensor], parts: list[Tensor]) -> Tensor:
    return sum(part * share[:, None] for part, share in zip(parts, torch.stack(lse).softmax(0), strict=True))


def _join_expected(call: Call, t: Any, precision: Precision) -> Iterator[Piece]:
    for rows in spans(len(t.lse[0]), len(t.lse) * call.output.numel):
        lse, parts = ([precision.wide(one[rows]) for one in own] for own in (t.lse, t.local_out))
        yield {"out": At(rows, _joined(precision.torch, lse, parts))}


def _join_limits(call: Call, family: str) -> None:
    require(call.output.shape[1] in range(8, 513, 8), "D is a multiple of 8, up to 512")
    require(family != "950" or call.scalars["count"] <= 16, "count is at most 16")


def _of_join(op: Operator, k: KernelTensors) -> Iterator[Proposal]:
    found = k.case(op, k.outputs[:1], attrs={"count": len(k.given) // 2})
    yield replace(found, dtypes=[str(k.made[0].dtype)])


OPERATORS = (
    define_called(
        "transformer",
        "RopeWithSinCosCache",
        "input query, input key, input positions, input table, output query_out, output key_out",
        "the query and the key rotated by the row of a table that each token's position picks",
        sizes=NamedSizes(
            "TxNxD+TxNkvxD",
            {"T": 4096, "N": 32, "Nkv": 8, "D": 128},
            {"T": 16, "N": 4, "Nkv": 2, "D": 64},
            _TOKENS,
        ),
        spread=lambda shape: (shape, shape),
        choices="string mode=half, int64_t rotary_size=0",
        arguments=_rotary_arguments,
        expected=_rotary_expected,
        eager=_rotary_eager,
        on_npu=lambda torch, call, t: partial(
            torch.ops.npu.npu_mrope,
            *(t.positions, t.query, t.key, t.table, call.case.shapes[0][2]),
            mrope_section=[0, 0, 0],
            rotary_mode=call.scalars["mode"],
        ),
        torch="index, mul, stack and cat in float32, and copies",
        dtypes=FLOATS,
        two_references=True,
        limits=_rotary_limits,
        profiled={"RopeWithSinCosCache": _of_rotary},
    ),
    define_called(
        "transformer",
        "InterleaveRope",
        "input x, input cos, input sin, output out",
        "the even elements of each head put before the odd, and then rotated by halves",
        sizes=NamedSizes("TxNxD", {"T": 4096, "N": 16, "D": 64}, {"T": 16, "N": 4}, _TOKENS),
        arguments=_parted_arguments,
        expected=_parted_expected,
        eager=lambda torch, call, t: lambda: t.out.copy_(_parted(torch, t.x.float(), t.cos, t.sin)),
        on_npu=lambda torch, call, t: partial(torch.ops.npu.npu_interleave_rope, t.x, t.cos, t.sin),
        torch="cat, mul and add in float32, and a copy",
        two_references=True,
        limits=lambda call, family: require(call.output.shape[-1] == 64, "D is 64"),
        profiled={
            "InterleaveRope": lambda op, k: [
                k.case(op, [(b * s, n, d)], output=(b * s, n, 1, d)) for b, n, s, d in k.inputs[:1]
            ]
        },
    ),
    define_called(
        "attention",
        "KvRmsNormRopeCache",
        "input kv, input gamma, input cos, input sin, input index, inout ckv_cache, inout k_cache, "
        "bool is_output_kv=false, output c_kv, output k_rope",
        "each token's latent part normalised and the rest rotated, "
        "both written to a random slot of paged caches",
        sizes=NamedSizes(
            None, {"T": 4096, "Rkv": 512, "Dr": 64, "Blocks": 128}, {"T": 16, "Blocks": 2}, _TOKENS
        ),
        arguments=_write_arguments,
        expected=_write_expected,
        eager=_write_eager,
        on_npu=_write_on_npu,
        torch="the norm and the rotation in float32, and index_copy_ on each cache",
        two_references=True,
        profiled={"KvRmsNormRopeCache": _of_write},
    ),
    define_called(
        "attention",
        "GatherPaKvCache",
        "input key_cache, input value_cache, input block_tables, input seq_lens, input seq_offset, "
        "output key, output value",
        "the keys and values of whole sequences, read out of a paged cache",
        sizes=NamedSizes(
            "BxSkvxNkvxD+BxSkvxNkvxDv",
            {"B": 4, "Skv": 4096, "Nkv": 1, "D": 512, "Dv": 64},
            {"B": 2, "Skv": 160, "D": 128},
            {"Skv": [4**n for n in range(3, 8)]},
        ),
        spread=lambda shape: (shape, shape),
        arguments=_gather_arguments,
        expected=_gather_expected,
        eager=_gather_eager,
        on_npu=_gather_on_npu,
        torch="index on each cache, and copies",
        dtypes=(*HALVES, "int8"),
        profiled={"GatherPaKvCache": _of_gather},
    ),
    define_called(
        "attention",
        "AttentionUpdate",
        "input[] local_out, input[] lse, output out",
        "attention over all keys, from `count` results over parts of them and the log-sum-exp of each",
        sizes=NamedSizes("TxD", {"T": 32768, "D": 128}, {"T": 64}, {"T": [4**n for n in range(2, 9)]}),
        choices="int64_t count=2",
        arguments=_join_arguments,
        expected=_join_expected,
        eager=lambda torch, call, t: lambda: t.out.copy_(_joined(torch, t.lse, t.local_out)),
        on_npu=lambda torch, call, t: by_name(
            ["out"], partial(torch.ops.npu.npu_attention_update, t.lse, t.local_out, 0)
        ),
        torch="softmax, mul and add in float32, and a copy",
        dtypes=FLOATS,
        limits=_join_limits,
        profiled={"AttentionUpdate": _of_join},
    ),
)
