"""The operators that are stated as their calls of torch_npu."""

import itertools
import math
from types import SimpleNamespace

from operators import case_of
from operators.products import experts_of, float_values, int4_values
from standin import Stub


def _sizes(call):
    return SimpleNamespace(**dict(call.case.sizes))


def _in_int8(rows):
    largest = rows.norm(math.inf, -1)
    return rows * 127 / largest[..., None], largest / 127


def _norm(torch, call, t):
    x = t.x1 + t.x2
    y = torch.nn.functional.rms_norm(x, x.shape[-1:], t.gamma, 1e-6)
    if "row_scale" in call.places:
        return dict(zip(("y", "row_scale", "x"), (*_in_int8(y), x), strict=True))
    return {"y": torch.addcdiv(t.offset.double(), y, t.scale).clamp(-128, 127), "x": x}


def _gate(torch, values):
    half = values.shape[1] // 2
    gated = torch.nn.functional.silu(values[:, :half]) * values[:, half:]
    return dict(zip(("y", "scale"), _in_int8(gated), strict=True))


def _dequantised_gate(torch, call, t):
    by_column = t.weight_scale[experts_of(torch, t.group_index.cumsum(0), len(t.x))]
    return _gate(torch, torch.einsum("mn,mn,m->mn", t.x.double(), by_column, t.activation_scale))


def _product_gate(torch, call, t):
    weight = int4_values(torch, t.weight) if call.scalars["int4"] else t.weight.double()
    weight = (weight * float_values(torch, t.weight_scale)[:, None])[
        experts_of(torch, t.group_list, len(t.x))
    ]
    return _gate(torch, torch.einsum("mk,mkn,m->mn", t.x.double(), weight, t.x_scale))


def _sequences(t, cache):
    return cache[t.block_table].flatten(1, 3)


def _latent(torch, call, t):
    f, key = _sizes(call), torch.cat([_sequences(t, t.key), _sequences(t, t.key_rope)], 2)
    query, positions = (
        torch.cat([t.query, t.query_rope], 2).view(f.B, f.S, f.N, -1),
        torch.arange(key.shape[1]),
    )
    seen = (positions <= torch.arange(f.Skv - f.S, f.Skv)[:, None]).expand(f.B, -1, -1)
    if sparse := "sparse_indices" in call.places:
        chosen = (t.sparse_indices.view(f.B, f.S, -1, 1) == positions).any(2)
        assert (chosen.sum(2) == seen.sum(2).clamp(max=f.Topk)).all()
        assert not (chosen & ~seen).any()
        seen = chosen
    scores = torch.einsum("bsnd,bkd->bsnk", query, key) / math.sqrt(key.shape[2])
    out = scores.masked_fill(~seen[:, :, None], -math.inf).softmax(3) @ key[:, None, :, : f.Rkv]
    return {"out": out.flatten(0, 1) if sparse else out.flatten(0, 1).transpose(0, 1)}


def _indexer(torch, call, t):
    f, keys, rows = _sizes(call), _sequences(t, t.key), []
    for token in range(f.B * f.S):
        key = keys[token // f.S, : f.Skv - f.S + token % f.S + 1]
        scores = (torch.einsum("nd,kd->kn", t.query[token], key).relu() * t.weights[token]).sum(1).tolist()
        best = sorted(range(len(scores)), key=lambda place: -scores[place])[: f.Topk]
        rows.append([best + [-1] * (f.Topk - len(best))])
    return {"sparse_indices": torch.tensor(rows)}


def _parted(torch, x, cos, sin):
    q = x.unflatten(-1, (-1, 2)).mT.flatten(-2)
    half = q.shape[-1] // 2
    return q * cos + torch.cat([-q[..., half:], q[..., :half]], -1) * sin


def _written(torch, call, t):
    rank = len(t.gamma)
    latent = torch.nn.functional.rms_norm(t.kv[..., :rank], (rank,), t.gamma, 1e-5)
    rope = _parted(torch, t.kv[..., rank:], t.cos, t.sin)
    for token, slot in enumerate(t.index.tolist()):
        t.ckv_cache[divmod(slot, 128)], t.k_cache[divmod(slot, 128)] = latent[token, 0], rope[token, 0]
    return {"ckv_cache": t.ckv_cache, "k_cache": t.k_cache} | (
        {"c_kv": latent, "k_rope": rope} if call.results else {}
    )


def _rotary(torch, call, t):
    half = t.table.shape[1] // 2
    turn = torch.complex(t.table[t.positions, None, :half], t.table[t.positions, None, half:])
    first = torch.arange(half) * (1 if call.scalars["mode"] == "half" else 2)
    second = first + (half if call.scalars["mode"] == "half" else 1)
    for x in (t.query, t.key):
        heads = x.view(len(x), -1, call.case.shapes[0][2])
        turned = torch.complex(heads[..., first], heads[..., second]) * turn
        heads[..., first], heads[..., second] = turned.real, turned.imag
    return {"query_out": t.query, "key_out": t.key}


def _gathered(torch, call, t):
    each = list(zip(t.block_tables.tolist(), t.seq_lens.tolist(), strict=True))
    return {
        name: torch.stack(
            [cache[blocks[at // 128], at % 128] for blocks, length in each for at in range(length)]
        )
        for name, cache in (("key", t.key_cache), ("value", t.value_cache))
    }


def _joined(torch, call, t):
    total = sum(lse.exp() for lse in t.lse)
    return {
        "out": sum(out * (lse.exp() / total)[:, None] for lse, out in zip(t.lse, t.local_out, strict=True))
    }


def _delta_rule(torch, call, t):
    """By the first form of the vendor's formula."""
    f, out = _sizes(call), torch.empty_like(t.value)
    states = t.state if call.updated else t.initial_state
    for sequence, head in ((b, n) for b in range(f.B) for n in range(f.Nv)):
        state = states[t.state_indices[sequence * f.S] if call.updated else sequence, head]
        for token in range(sequence * f.S, (sequence + 1) * f.S):
            q, k, beta = (
                *(one[token, head // (f.Nv // f.Nk)] for one in (t.query, t.key)),
                t.beta[token, head],
            )
            state = t.g[token, head].exp() * state @ (torch.eye(f.D) - beta * k.outer(k))
            state = state + beta * t.value[token, head].outer(k)
            out[token, head] = state @ q / math.sqrt(f.D)
            states[t.state_indices[token] if call.updated else sequence, head] = state
    return {"out": out, "state" if call.updated else "final_state": states}


def _filtered(torch, call, t):
    """From the largest down: a token stays while those before it have less than p."""
    out = torch.full_like(t.logits, -math.inf)
    for row, logits in enumerate(t.logits):
        best = logits.topk(len(logits) if t.k is None else int(t.k[row]))
        shares = best.values.softmax(0)
        kept = best.indices if t.p is None else best.indices[shares.cumsum(0) - shares < t.p[row]]
        out[row, kept] = logits[kept]
    return {"out": out}


INDEPENDENT = {
    "AscendQuant": lambda torch, call, t: {"y": torch.addcmul(t.offset, t.x, t.scale).clamp(-128, 127)},
    **dict.fromkeys(("AddRmsNormQuant", "AddRmsNormDynamicQuant"), _norm),
    "DequantSwigluQuant": _dequantised_gate,
    "GroupedMatmulSwigluQuant": _product_gate,
    "TransposeBatchMatMul": lambda torch, call, t: {"out": torch.einsum("bmk,bkn->mbn", t.x1, t.x2)},
    **dict.fromkeys(("LatentAttention", "SparseFlashAttention"), _latent),
    "LightningIndexer": _indexer,
    "InterleaveRope": lambda torch, call, t: {"out": _parted(torch, t.x, t.cos, t.sin)},
    "KvRmsNormRopeCache": _written,
    "RopeWithSinCosCache": _rotary,
    "GatherPaKvCache": _gathered,
    "AttentionUpdate": _joined,
    **dict.fromkeys(("RecurrentGatedDeltaRule", "ChunkGatedDeltaRule"), _delta_rule),
    "ApplyTopKTopP": _filtered,
    "ArgMax": lambda torch, call, t: {"out": t.self.argmax(1)},
}
CASES = [
    case_of("AscendQuant", "bfloat16", "2x3x40"),
    case_of("AddRmsNormDynamicQuant", "bfloat16", "2x3x40"),
    case_of("DequantSwigluQuant", None, "21x64+5x64", "spread=random,filled=0.5"),
    case_of("GroupedMatmulSwigluQuant", None, "21x48+5x48x32", "spread=random,filled=0.5"),
    case_of("GroupedMatmulSwigluQuant", None, "9x64+3x64x16", "int4=true"),
    case_of("LatentAttention", "bfloat16", "S=3,Skv=130,N=2"),
    case_of("SparseFlashAttention", "bfloat16", "S=5,Skv=8,N=2,Topk=6"),
    case_of("LightningIndexer", "bfloat16", "S=5,Skv=8,Topk=6"),
    case_of("KvRmsNormRopeCache", "bfloat16", "T=5", "is_output_kv=true"),
    case_of("RopeWithSinCosCache", "bfloat16", "T=5", "mode=interleave,rotary_size=32"),
    case_of("AttentionUpdate", "float32", "5x16", "count=3"),
    case_of("RecurrentGatedDeltaRule", None, "B=3,S=1"),
    case_of("ApplyTopKTopP", "float32", "3x200", "top_k=0,top_p=0.5"),
    case_of("ApplyTopKTopP", "bfloat16", "3x200", "top_k=7,top_p=1"),
]
REFUSED = [
    (case_of("AscendQuant", extent="64"), "two axes"),
    (case_of("DequantSwigluQuant", extent="4x7+1x7"), "even H"),
    (case_of("GroupedMatmulSwigluQuant", extent="4x8+2x8x7"), "N is even"),
    (case_of("TransposeBatchMatMul", extent="2x4x8+3x8x8"), "cannot be multiplied"),
    (case_of("LatentAttention", extent="S=200"), "S is at most Skv"),
    (case_of("KvRmsNormRopeCache", extent="T=257"), "the cache has 256"),
    (case_of("RopeWithSinCosCache", attrs="rotary_size=128"), "at most D"),
    (case_of("ChunkGatedDeltaRule", extent="Nv=3"), "multiple of Nk"),
    (case_of("ApplyTopKTopP", attrs="top_k=0,top_p=1"), "filters nothing"),
]
LIMITED = [
    (case_of("DequantSwigluQuant", extent="H=8192"), "A2", "up to 7232"),
    (case_of("GroupedMatmulSwigluQuant", extent="N=16384"), "A3", "at most 10240"),
    (case_of("GroupedMatmulSwigluQuant", attrs="int4=true"), "950", "no int4"),
    (case_of("LatentAttention", extent="N=3"), "950", "power of two"),
    (case_of("LatentAttention", extent="S=17"), "A2", "S is at most 16"),
    (case_of("SparseFlashAttention", extent="Rkv=32"), "A2", "Rkv is 512"),
    (case_of("LightningIndexer", extent="Topk=2049"), "A2", "at most 2048"),
    (case_of("InterleaveRope", extent="D=16"), "A2", "D is 64"),
    (case_of("RopeWithSinCosCache", extent="D=16"), "A2", "multiples of 32"),
    (case_of("AttentionUpdate", attrs="count=17"), "950", "at most 16"),
    (case_of("RecurrentGatedDeltaRule", extent="S=9"), "A2", "S is at most 8"),
]
_LATENT, _DELTA = "B=2,S=2,Skv=5,N=3,Rkv=8,Dr=2", "B=2,S=3,Nk=1,Nv=2,D=4"
_OF_DELTA = 2 * (2 * 24 + 2 * 48 + 12) + 4 * 12 + 4 * 2
COUNTS = [
    (case_of("AscendQuant", None, "3x8"), 3 * 24 + 2 * 2 * 8, None),
    (case_of("AddRmsNormQuant", "float16", "3x8"), 7 * 24 + (2 + 4 + 4) * 8, None),
    (case_of("AddRmsNormDynamicQuant", None, "3x8"), 7 * 24 + 2 * 8 + 4 * 3, None),
    (case_of("DequantSwigluQuant", None, "6x8+5x8", "filled=0.5"), 4 * (24 + 24 + 3) + 40 + 12 + 4 * 3, None),
    (case_of("GroupedMatmulSwigluQuant", None, "3x5+8x5x6"), 15 + 90 + 4 * (18 + 3) + 64 + 9 + 12, 180),
    (case_of("TransposeBatchMatMul", None, "2x3x5+2x5x7"), 2 * 2 * (15 + 35 + 21), 2 * 210),
    # The cache counts once, and each sequence's two queries see 4 and 5 keys.
    (case_of("LatentAttention", None, _LATENT), 2 * (12 * 10 + 10 * 10 + 12 * 8) + 4 * 2, 2 * 18 * 3 * 18),
    (
        case_of("SparseFlashAttention", None, f"{_LATENT.replace('S=2', 'S=1')},Topk=3"),
        2 * (6 * 10 + 6 * 10 + 6 * 8) + 4 * (2 + 6 + 4),
        2 * 6 * 3 * 18,
    ),
    (
        case_of("LightningIndexer", None, "B=2,S=2,Skv=5,Ni=3,Di=8,Topk=3"),
        2 * (12 * 8 + 10 * 8 + 12) + 4 * (2 + 4 + 12),
        2 * 18 * 3 * 8,
    ),
    (case_of("KvRmsNormRopeCache", None, "T=3,Rkv=8,Dr=2"), 2 * (2 * 30 + 8 + 2 * 6) + 8 * 3, None),
    (case_of("InterleaveRope", None, "3x2x8"), 2 * (2 * 48 + 2 * 24), None),
    (case_of("RopeWithSinCosCache", None, "3x2x8+3x1x8"), 2 * (2 * 72 + 24) + 8 * 3, None),
    (case_of("GatherPaKvCache", None, "2x5x1x8+2x5x1x2"), 2 * 2 * 100 + 4 * 3 * 2, None),
    (case_of("AttentionUpdate", "float16", "3x8"), 2 * 3 * 24 + 4 * 2 * 3, None),
    (case_of("RecurrentGatedDeltaRule", None, _DELTA), _OF_DELTA + 2 * (2 + 6) * 32 + 4 * 6, 7 * 12 * 16),
    (case_of("ChunkGatedDeltaRule", None, _DELTA), _OF_DELTA + 2 * (2 + 2) * 32, 7 * 12 * 16),
    (case_of("ApplyTopKTopP", "float32", "3x10"), 4 * (60 + 6), None),
    (case_of("ArgMax", "float32", "3x10"), 4 * 30 + 8 * 3, None),
    (case_of("Exponential", "float32", "3x10"), 4 * 30, None),
]
KERNELS = [
    (
        "FusedInferAttentionScore",
        "query key key block_table query_rope key_rope > out",
        case_of("LatentAttention", extent="Skv=256"),
    ),
    (
        "SparseFlashAttention",
        "query key key sparse_indices block_table query_ends key_lengths query_rope key_rope > out",
        case_of("SparseFlashAttention", extent="Skv=256"),
    ),
    (
        "LightningIndexer",
        "query key weights query_ends key_lengths block_table > sparse_indices",
        case_of("LightningIndexer", extent="Skv=256"),
    ),
    (
        "KvRmsNormRopeCache",
        "kv gamma cos sin index k_cache ckv_cache > k_cache ckv_cache",
        case_of("KvRmsNormRopeCache"),
    ),
    ("RopeWithSinCosCache", "positions query key table > query_out key_out", case_of("RopeWithSinCosCache")),
    ("AttentionUpdate", "lse local_out > out", case_of("AttentionUpdate")),
    (
        "RecurrentGatedDeltaRule",
        "query key value beta state lengths state_indices g > out state",
        case_of("RecurrentGatedDeltaRule"),
    ),
    (
        "ChunkGatedDeltaRule",
        "query key value beta initial_state lengths g > out final_state",
        case_of("ChunkGatedDeltaRule"),
    ),
]


_NUMBERS = itertools.count()


def _absent(count):
    return ", ".join(f"absent unused{next(_NUMBERS)}" for _ in range(count))


_FUSED = (
    f"input query, input[] key, input[] key_again, absent pse, input atten_mask, aclIntArray a, "
    f"aclIntArray b, {_absent(7)}, "
    f"input block_table, {_absent(8)}, aclIntArray c, input query_rope, input key_rope, {_absent(3)}"
)
_FUSED_SETTINGS = (
    "int64_t heads, double scale, int64_t pre, int64_t next, string layout, int64_t kv_heads=1, "
    "int64_t mode, "
    "int64_t precise, int64_t block=128, int64_t d, bool lse=false, int64_t e, int64_t f, int64_t g"
)
_NORM = "input x1, input x2, input gamma, input scale, absent scale2, input offset, absent offset2"
_NORM_SETTINGS = "int64_t axis=-1, double eps=1e-06, bool divides=true, output y, output y2, output x"
_GATE = (
    f"input x, input weight_scale, input activation_scale, {_absent(3)}, input group_index, "
    f"bool left=true, string mode=dynamic"
)
_WINDOW = "int64_t sparse_mode=3, int64_t pre, int64_t next"
_ROTARY = (
    "input positions, input query, input key, input table, aclIntArray sections, int64_t size, bool halves"
)
CALLED = {
    "FusedInferAttentionScoreV4": f"{_FUSED}, {_FUSED_SETTINGS}, output out, output lse_out",
    "FusedInferAttentionScoreV5": f"{_FUSED}, aclIntArray h, aclIntArray i, {_FUSED_SETTINGS}, "
    f"int64_t pse_type, "
    "output out, output lse_out",
    "GroupedMatmulSwigluQuantWeightNZ": f"input x, input weight, {_absent(2)}, input weight_scale, "
    f"input x_scale, "
    "input group_list, output y, output scale, output offset",
    "GroupedMatmulSwigluQuantV2": "input x, input[] weight, input[] weight_scale, input[] bias, "
    "absent other_bias, "
    "input x_scale, absent smooth, input group_list, int64_t dequant=0, int64_t dtype=0, int64_t quant=0, "
    "int64_t list_type=0, aclIntArray tuning, output y, output scale",
    "AscendQuantV3": "input x, input scale, input offset, bool squared=false, string rounding=round, "
    "int32_t dtype=2, int32_t axis=-1, output y",
    "AddRmsNormQuant": f"{_NORM}, {_NORM_SETTINGS}",
    "AddRmsNormQuantV2": f"{_NORM}, absent beta, {_NORM_SETTINGS}, output norm",
    "AddRmsNormDynamicQuantV2": f"input x1, input x2, input gamma, {_absent(3)}, double eps=1e-06, "
    f"aclBoolArray mask, "
    "output y, output y2, output x, output row_scale, output scale2",
    "DequantSwigluQuant": f"{_GATE}, output y, output scale",
    "DequantSwigluQuantV2": f"{_GATE}, int64_t dtype=2, string rounding=rint, int64_t dim=-1, "
    f"int64_t swiglu=0, "
    "double limit, double alpha, double bias, output y, output scale",
    "ApplyTopKTopP": "input logits, input p, input k, output out",
    "GatherPaKvCache": "input key_cache, input value_cache, input block_tables, input seq_lens, output key, "
    "output value, input seq_offset, string mode=Norm, bool totals=false",
    "AttentionUpdate": "input[] lse, input[] local_out, int64_t kind=0, output out, output lse_out",
    "KvRmsNormRopeCache": "input kv, input gamma, input cos, input sin, input index, inout k_cache, "
    "inout ckv_cache, "
    f"{_absent(4)}, double eps=1e-05, string mode=PA, bool outputs, output k_rope, output c_kv",
    "InterleaveRope": "input x, input cos, input sin, output out",
    "TransposeBatchMatMul": f"input x1, input x2, {_absent(2)}, aclIntArray a, aclIntArray b, aclIntArray c, "
    "int8_t math, int32_t split=1, output out",
    "LightningIndexer": "input query, input key, input weights, input query_ends, input key_lengths, "
    "input block_table, "
    f"string a=TND, string b=PA_BSND, int64_t count, {_WINDOW}, bool values=false, output sparse_indices, "
    f"output v",
    "SparseFlashAttention": "input query, input key, input key_again, input sparse_indices, "
    "input block_table, "
    "input query_ends, input key_lengths, input query_rope, input key_rope, double scale, int64_t block=1, "
    f"string a=TND, string b=PA_BSND, {_WINDOW}, int64_t mode=2, bool lse=false, output out, output most, "
    f"output sum",
    "RecurrentGatedDeltaRule": "input query, input key, input value, input beta, inout state, input lengths, "
    f"input state_indices, input g, {_absent(2)}, float scale, output out",
    "ChunkGatedDeltaRule": "input query, input key, input value, input beta, input initial_state, "
    "input lengths, "
    "input g, float scale, output out, output final_state",
    "RopeWithSinCosCache": f"{_ROTARY}, output query_out, output key_out",
    "RopeWithSinCosCacheV2": f"{_ROTARY}, int64_t cache_mode=0, output query_out, output key_out",
    "ArgMax": "input self, int64_t dim, bool keepdim=false, output out",
    "SimThreadExponential": "inout self, int64_t count, double rate=1, int64_t seed, int64_t offset",
}
BESIDE = {
    "ChunkGatedDeltaRule": ["aclnnInplaceCopy"]
}  # torch_npu begins the final state as a copy of the first
STUBS = [
    Stub("aclnnInplaceUniform", "aclTensor* self, double from, double to, uint64_t seed, uint64_t offset")
]
LACKING = {"A2": ["aclnnRopeWithSinCosCacheV2"]}
