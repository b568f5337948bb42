"""Attention on a latent cache, whose one head of keys is the values too: over all keys, or over the best."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from aclbench.ops.call import Call
from aclbench.ops.define.stated import by_name, define_called, version
from aclbench.ops.expected import MOST_FLOPS, At, Piece, Precision, spans, spread_out
from aclbench.ops.families.attention import names
from aclbench.ops.families.attention.layout import mask_arguments
from aclbench.ops.families.indexing.sorting import stable_order
from aclbench.ops.fills import cumulative, distinct, exactly
from aclbench.ops.foreign.kernels import KernelTensors
from aclbench.ops.foreign.proposal import Proposal
from aclbench.ops.geometry import require
from aclbench.ops.operator import Given, Operator
from aclbench.ops.sizes import NamedSizes
from aclbench.ops.tensors import Range, Tensor, TensorSpec, tensor_spec

BLOCK_SIZE = 128
_CAUSAL, _ABSORBED = 3, 2  # values of sparse_mode and attention_mode
# What the rest of a check costs in the flops of a product.
_FOR_AN_ELEMENT_READ, _FOR_A_TOKEN = 256, 2**24
_NEAR_TIE = 2**-7  # of a row's largest score: a kernel sorts scores in bfloat16
_AROUND_ONE = Range(-1, 1)


@dataclass(frozen=True)
class _Paged:
    """Equal sequences in a cache of just their blocks. A sequence's last query sees every key."""

    sequences: int
    queries: int
    keys: int
    most: int  # of the keys that a query attends to

    @classmethod
    def of(cls, sizes: Mapping[str, int]) -> _Paged:
        require(sizes["S"] <= sizes["Skv"], "S is at most Skv, or the first queries see no key")
        require(
            sizes["B"] <= 65536 and sizes["B"] * sizes["Skv"] < 2**31,
            "B is at most 65536, and B Skv below 2^31",
        )
        return cls(sizes["B"], sizes["S"], sizes["Skv"], sizes.get("Topk", sizes["Skv"]))

    @property
    def tokens(self) -> int:
        return self.sequences * self.queries

    def seen(self, token: Any) -> Any:
        return token % self.queries + self.keys - self.queries + 1

    def pairs(self, most: int) -> int:
        """Of a query and a key that it sees, up to so many for each query."""
        first, top = self.seen(0), min(most, self.keys)
        rising = max(0, top - first)
        return self.sequences * (self.queries * top - rising * (rising + 1) // 2)

    def cache(self, dtype: str, width: int, rows: int) -> TensorSpec:
        blocks = self.sequences * -(-self.keys // BLOCK_SIZE)
        return tensor_spec(dtype, (blocks, BLOCK_SIZE, 1, width), read=rows * width)

    def table(self) -> TensorSpec:
        shape = (self.sequences, -(-self.keys // BLOCK_SIZE))
        return tensor_spec("int32", shape, fill=distinct(math.prod(shape)))

    def lengths(self) -> dict[str, TensorSpec]:
        each = {
            "query_ends": cumulative([self.queries] * self.sequences),
            "key_lengths": [self.keys] * self.sequences,
        }
        return {
            name: tensor_spec("int32", (self.sequences,), fill=exactly(own)) for name, own in each.items()
        }

    def checked(self, flops: int, elements_read: int) -> list[int]:
        work = flops + elements_read * _FOR_AN_ELEMENT_READ + self.tokens * _FOR_A_TOKEN
        return spread_out(range(self.tokens), MOST_FLOPS / work)


def _paged(call: Call) -> _Paged:
    return _Paged.of(dict(call.case.sizes))


def _rows(cache: Tensor, table: Tensor, positions: Tensor) -> Tensor:
    """A cache's rows at these positions of the sequences that have these rows of the table."""
    slots = table.gather(-1, positions // BLOCK_SIZE).long() * BLOCK_SIZE + positions % BLOCK_SIZE
    return cache.view(-1, cache.shape[-1])[slots]


def _shared_arguments(given: Given, p: _Paged, rows: int) -> dict[str, Any]:
    heads, rank, rope = (given.sizes[name] for name in ("N", "Rkv", "Dr"))
    return {
        "query": tensor_spec(given.dtype, (p.tokens, heads, rank)),
        "key": p.cache(given.dtype, rank, rows),
        "query_rope": tensor_spec(given.dtype, (p.tokens, heads, rope)),
        "key_rope": p.cache(given.dtype, rope, rows),
        "block_table": p.table(),
        "scale": (rank + rope) ** -0.5,
    }


def _dense_arguments(given: Given) -> dict[str, Any]:
    p = _Paged.of(given.sizes)
    return _shared_arguments(given, p, p.sequences * p.keys) | {
        "atten_mask": mask_arguments(p.queries > 1, "int8")["atten_mask"],
        "out": tensor_spec(given.dtype, (given.sizes["N"], p.tokens, given.sizes["Rkv"])),
    }


def _sparse_arguments(given: Given) -> dict[str, Any]:
    p = _Paged.of(given.sizes)

    def chosen(torch: Any, generator: Any, spec: TensorSpec) -> Tensor:
        """Distinct keys that the query sees, and then -1."""
        found = torch.full(spec.shape, -1, dtype=torch.int32)
        for token in range(p.tokens):
            own = torch.randperm(p.seen(token), generator=generator)[: p.most]
            found[token, 0, : len(own)] = own
        return found

    missed = (1 - min(1, p.most / p.keys)) ** p.queries  # the share of keys that no query chooses, about
    return _shared_arguments(given, p, round(p.sequences * p.keys * (1 - missed))) | {
        "sparse_indices": tensor_spec("int32", (p.tokens, 1, p.most), fill=chosen),
        **p.lengths(),
        "out": tensor_spec(given.dtype, (p.tokens, given.sizes["N"], given.sizes["Rkv"])),
    }


def _flops(call: Call) -> int:
    p, sizes = _paged(call), dict(call.case.sizes)
    return 2 * p.pairs(p.most) * sizes["N"] * (2 * sizes["Rkv"] + sizes["Dr"])


def _expected(call: Call, t: Any, precision: Precision) -> Iterator[Piece]:
    p, torch, sparse = _paged(call), precision.torch, "sparse_indices" in call.places
    for token in p.checked(_flops(call), p.pairs(p.most) * t.key.shape[-1]):
        positions = torch.arange(min(p.seen(token), p.most))
        positions = t.sparse_indices[token, 0, positions].long() if sparse else positions
        table = t.block_table[token // p.queries]
        key, rope = (precision.wide(_rows(cache, table, positions)) for cache in (t.key, t.key_rope))
        scores = precision.wide(t.query[token]) @ key.T + precision.wide(t.query_rope[token]) @ rope.T
        weights = (scores - scores.amax(1, keepdim=True)).mul_(call.values["scale"]).exp_()
        out = precision.stored(weights) @ key / weights.sum(1, keepdim=True)
        yield {"out": At(token if sparse else (slice(None), token), out)}


def _attend(torch: Any, t: Any, tokens: slice, table: Tensor, positions: Tensor, seen: Tensor) -> Tensor:
    """Each row of the table has its keys at `positions`, and an equal share of the tokens."""
    key = torch.cat([_rows(cache, table, positions) for cache in (t.key, t.key_rope)], -1)[:, None]
    query = torch.cat([t.query[tokens], t.query_rope[tokens]], -1).view(len(key), 1, -1, key.shape[-1])
    out = torch.nn.functional.scaled_dot_product_attention(query, key, key, seen)
    return out.reshape(-1, t.query.shape[1], key.shape[-1])[..., : t.key.shape[-1]]


def _dense_eager(torch: Any, call: Call, t: Any) -> Callable[[], object]:
    p, device = _paged(call), t.query.device
    positions = torch.arange(p.keys, device=device)
    seen = positions < p.seen(torch.arange(p.queries, device=device)).repeat_interleave(len(t.out))[:, None]
    arguments = (slice(None), t.block_table, positions.expand(p.sequences, -1), seen)
    return lambda: t.out.copy_(_attend(torch, t, *arguments).transpose(0, 1))


def _sparse_eager(torch: Any, call: Call, t: Any) -> Callable[[], object]:
    p = _paged(call)
    sequence_of = torch.arange(p.tokens, device=t.query.device) // p.queries

    def run() -> None:
        for tokens in spans(p.tokens, p.tokens * p.most * t.key.shape[-1] // 64):
            chosen, table = t.sparse_indices[tokens], t.block_table[sequence_of[tokens]]
            t.out[tokens] = _attend(
                torch, t, tokens, table, chosen[:, 0].clamp(min=0).long(), chosen[:, None] >= 0
            )

    return run


def _dense_on_npu(torch: Any, call: Call, t: Any) -> Callable[[], Any]:
    """As vllm-ascend calls it, which with several queries a sequence is its speculative form."""
    p, single = _paged(call), t.atten_mask is None
    query, rope = (one.unsqueeze(2) if single else one for one in (t.query, t.query_rope))
    key, key_rope = (cache.view(len(cache), 1, BLOCK_SIZE, -1) for cache in (t.key, t.key_rope))
    attend = partial(
        torch.ops.npu.npu_fused_infer_attention_score_v2,
        *(query, key, key),
        query_rope=rope,
        key_rope=key_rope,
        num_query_heads=query.shape[1],
        num_key_value_heads=1,
        input_layout="BNSD_NBSD" if single else "TND_NTD",
        atten_mask=t.atten_mask,
        sparse_mode=0 if single else _CAUSAL,
        softmax_scale=call.values["scale"],
        block_table=t.block_table,
        block_size=BLOCK_SIZE,
        actual_seq_qlen=None if single else cumulative([p.queries] * p.sequences),
        actual_seq_kvlen=[p.keys] * p.sequences,
    )
    return by_name(["out"], attend)


def _sparse_on_npu(torch: Any, call: Call, t: Any) -> Callable[[], Any]:
    attend = partial(
        torch.ops.npu.npu_sparse_flash_attention,
        *(t.query, t.key, t.key, t.sparse_indices, call.values["scale"]),
        block_table=t.block_table,
        actual_seq_lengths_query=t.query_ends,
        actual_seq_lengths_kv=t.key_lengths,
        query_rope=t.query_rope,
        key_rope=t.key_rope,
        layout_query="TND",
        layout_kv="PA_BSND",
        sparse_mode=_CAUSAL,
        attention_mode=_ABSORBED,
    )
    return by_name(["out"], attend)


def _limits(call: Call, family: str) -> None:
    sizes = dict(call.case.sizes)
    heads, sparse = sizes["N"], "Topk" in sizes
    require((sizes["Rkv"], sizes["Dr"]) == (512, 64), "Rkv is 512 and Dr is 64")
    require(heads <= 128, "N is at most 128")
    require(heads.bit_count() == 1 or (sparse and family == "950"), "N is a power of two")
    require(sparse or family == "950" or sizes["S"] <= 16, "S is at most 16")


def _indexer_arguments(given: Given) -> dict[str, Any]:
    p, heads, width = _Paged.of(given.sizes), given.sizes["Ni"], given.sizes["Di"]
    return {
        "query": tensor_spec(given.dtype, (p.tokens, heads, width), fill=_AROUND_ONE),
        "key": p.cache(given.dtype, width, p.sequences * p.keys),
        "weights": tensor_spec(given.dtype, (p.tokens, heads), fill=Range(-1 / 16, 1 / 16)),
        "block_table": p.table(),
        **p.lengths(),
        "sparse_indices": tensor_spec("int32", (p.tokens, 1, p.most)),
    }


def _indexer_flops(call: Call) -> int:
    p = _paged(call)
    return 2 * p.pairs(p.keys) * math.prod(call.specs.query.shape[1:])


def _is_as_good(scores: Tensor, best: Tensor, got: Tensor) -> bool:
    """In any order, and with any choice among scores that nearly tie."""
    chosen, rest = got[: len(best)].long(), got[len(best) :]
    if (
        (rest != -1).any()
        or chosen.min() < 0
        or chosen.max() >= len(scores)
        or len(chosen.unique()) < len(best)
    ):
        return False
    others = scores.index_fill(0, chosen, -math.inf)
    return bool(scores[chosen].min() >= others.max() - _NEAR_TIE * scores.abs().max())


def _indexer_expected(call: Call, t: Any, precision: Precision) -> Iterator[Piece]:
    p, torch = _paged(call), precision.torch
    for token in p.checked(_indexer_flops(call), p.pairs(p.keys) * t.key.shape[-1]):
        key = precision.wide(_rows(t.key, t.block_table[token // p.queries], torch.arange(p.seen(token))))
        scores = precision.wide(t.weights[token]) @ (precision.wide(t.query[token]) @ key.T).clamp_(min=0)
        best = stable_order(scores, 0, True, precision)[: p.most]
        row = torch.nn.functional.pad(best, (0, p.most - len(best)), value=-1)
        yield {"sparse_indices": At((token, 0), row, also_right=partial(_is_as_good, scores, best))}


def _indexer_eager(torch: Any, call: Call, t: Any) -> Callable[[], object]:
    p = _paged(call)
    positions = torch.arange(p.keys, device=t.query.device)
    seen, kept = p.seen(positions[: p.queries])[:, None], min(p.most, p.keys)
    query, weights, out = (
        one.unflatten(0, (p.sequences, -1)) for one in (t.query, t.weights, t.sparse_indices)
    )

    def run() -> None:
        out.fill_(-1)
        for sequence in range(p.sequences):
            key = _rows(t.key, t.block_table[sequence], positions).float()
            for rows in spans(p.queries, p.queries * p.keys * query.shape[2] // 16):
                scores = (
                    weights[sequence, rows, None].float() @ (query[sequence, rows].float() @ key.T).relu_()
                )
                best = scores[:, 0].masked_fill_(positions >= seen[rows], -math.inf).topk(kept).indices
                out[sequence, rows, 0, :kept] = best.masked_fill_(positions[:kept] >= seen[rows], -1)

    return run


def _indexer_on_npu(torch: Any, call: Call, t: Any) -> Callable[[], Any]:
    choose = partial(
        torch.ops.npu.npu_lightning_indexer,
        *(t.query, t.key, t.weights),
        actual_seq_lengths_query=t.query_ends,
        actual_seq_lengths_key=t.key_lengths,
        block_table=t.block_table,
        layout_query="TND",
        layout_key="PA_BSND",
        sparse_count=_paged(call).most,
        sparse_mode=_CAUSAL,
    )
    return by_name(["sparse_indices"], choose)


def _indexer_limits(call: Call, family: str) -> None:
    sizes = dict(call.case.sizes)
    require(sizes["Ni"] <= 64 and sizes["Di"] == 128, "Ni is at most 64, and Di is 128")
    require(
        sizes["Topk"] <= 2048 or sizes["Topk"] in range(3072, 8193, 1024),
        "Topk is at most 2048, or a multiple of 1024 up to 8192",
    )


def _of_attention(op: Operator, k: KernelTensors) -> Iterator[Proposal]:
    """Only the caches have a block of rows, and the second is as wide as the rotated part."""
    query, cache, batch = k.inputs[0], k.inputs[1], names.block_table(k)[0]
    rope, *_ = (shape[-1] for shape in k.inputs[3:] if shape[:-1] == cache[:-1])
    heads = query[2] if len(query) == 4 and query[1] == 1 else query[1]
    tokens, rank = math.prod(query[:-1]) // heads, query[-1]
    sizes = {"S": tokens // batch, "N": heads, "Rkv": rank, "Dr": rope}
    sparse = op.name == "SparseFlashAttention"
    if math.prod(cache[1:]) == BLOCK_SIZE * rank:
        out = (tokens, heads, rank) if sparse else (heads, tokens, rank)
        sizes |= {"Topk": k.inputs[3][-1]} if sparse else {}
        yield names.filling_table(op, k, sizes, BLOCK_SIZE, output=out)


def _of_indexer(op: Operator, k: KernelTensors) -> Iterator[Proposal]:
    (tokens, heads, width), batch = k.inputs[0], names.block_table(k)[0]
    sizes = {"S": tokens // batch, "Ni": heads, "Di": width, "Topk": k.outputs[0][-1]}
    yield names.filling_table(op, k, sizes, k.inputs[1][1])


def _sizes(**own: int) -> NamedSizes:
    small = {"B": 2, "Skv": 160, "N": 4, "Ni": 4, "Topk": 32}
    large = {"B": 16, "S": 1, "Skv": 4096, **own}
    return NamedSizes(None, large, {n: v for n, v in small.items() if n in large}, {"B": [1, 4, 16, 64]})


_TENSORS = "input query, input key, input query_rope, input key_rope, input block_table"
_LENGTHS = "input query_ends, input key_lengths"
_define = partial(define_called, "attention", product=True)
_define_attention = partial(_define, expected=_expected, flops=_flops, limits=_limits, two_references=True)
_IN_TORCH = "gathering the keys, scaled_dot_product_attention and a copy"
OPERATORS = (
    _define_attention(
        "LatentAttention",
        version("FusedInferAttentionScoreV4", f"{_TENSORS}, input atten_mask, output out"),
        "attention for decoding on a paged latent cache (MLA), which is both the keys and the values",
        sizes=_sizes(N=16, Rkv=512, Dr=64),
        arguments=_dense_arguments,
        eager=_dense_eager,
        on_npu=_dense_on_npu,
        torch=_IN_TORCH,
        profiled={"FusedInferAttentionScore": _of_attention},
    ),
    _define_attention(
        "SparseFlashAttention",
        f"{_TENSORS}, input sparse_indices, {_LENGTHS}, output out",
        "attention on a paged latent cache, over the Topk keys that were chosen for each query",
        sizes=_sizes(N=16, Rkv=512, Dr=64, Topk=2048),
        arguments=_sparse_arguments,
        eager=_sparse_eager,
        on_npu=_sparse_on_npu,
        torch=_IN_TORCH,
        profiled={"SparseFlashAttention": _of_attention},
    ),
    _define(
        "LightningIndexer",
        f"input query, input key, input weights, input block_table, {_LENGTHS}, output sparse_indices",
        "for each query, the Topk keys with the largest weighted sum over heads of relu(query . key)",
        sizes=_sizes(Ni=64, Di=128, Topk=2048),
        arguments=_indexer_arguments,
        expected=_indexer_expected,
        eager=_indexer_eager,
        on_npu=_indexer_on_npu,
        torch="gathering the keys, two products in float32, and topk",
        promotion=lambda dtypes, values: "int32",
        flops=_indexer_flops,
        limits=_indexer_limits,
        profiled={"LightningIndexer": _of_indexer},
    ),
)
