import math
from itertools import pairwise
from types import SimpleNamespace

from operators import case_of

TRAINING = ("FlashAttentionScore", "FlashAttentionScoreGrad")
FUSED, PROMPT, INCREMENTAL = "FusedInferAttentionScore", "PromptFlashAttention", "IncreFlashAttention"


def _facts(call):
    """The sizes and attributes by their names."""
    facts = {"S": 1, "causal": False, "block_size": 0, **dict(call.case.sizes), **call.scalars}
    return SimpleNamespace(**facts)


_AXES = {"BNSD": "bnsd", "BSND": "bsnd", "BSH": "bsnd", "SBH": "sbnd", "TND": "bsnd"}


def whole_attention(torch, call, t):
    """Every head at once. The statistics are in the order in which the vendor's golden joins them."""
    f = _facts(call)
    axes = _AXES[f.input_layout]

    def heads(tensor, count):
        shape = [{"b": f.B, "n": count, "s": -1, "d": f.D}[axis] for axis in axes]
        return torch.einsum(f"{axes}->bnsd", tensor.reshape(shape))

    def for_each_query_head(given):
        tensor = given[0] if isinstance(given, list) else given
        if f.block_size:
            tokens = torch.arange(f.Skv)
            tensor = tensor[t.block_table[:, tokens // f.block_size], tokens % f.block_size]
            tensor = tensor.view(f.B, f.Skv, f.Nkv, f.D).transpose(1, 2)
        else:
            tensor = heads(tensor, f.Nkv)
        return tensor.repeat_interleave(f.N // f.Nkv, 1)

    scores = heads(t.query, f.N) @ for_each_query_head(t.key).mT / math.sqrt(f.D)
    if f.causal:
        later = torch.arange(-f.Skv, 0) > torch.arange(-f.S, 0)[:, None]
        scores = scores.masked_fill(later, -math.inf)
    out = torch.einsum(f"bnsd->{axes}", scores.softmax(-1) @ for_each_query_head(t.value))
    largest = scores.amax(-1)
    rows = (f.B * f.S, f.N) if f.input_layout == "TND" else (f.B, f.N, f.S)
    return {
        "out": out.reshape(t.query.shape),
        "softmax_max": largest.reshape(*rows, 1).expand(*rows, 8),
        "softmax_sum": (scores.logsumexp(-1) - largest).exp().reshape(*rows, 1).expand(*rows, 8),
    }


def _packed(torch, call, t):
    """Token by token, by the lengths that the call passes."""
    f, ends, lengths = _facts(call), call.value("actual_seq_lengths"), call.value("actual_seq_lengths_kv")
    key, value, outs, sums = t.key[0], t.value[0], [], []
    for sequence, (start, end) in enumerate(pairwise([0, *ends])):
        if f.block_size:
            tokens = torch.arange(lengths[sequence])
            where = t.block_table[sequence, tokens // f.block_size], tokens % f.block_size
        else:
            where = slice([0, *lengths][sequence], lengths[sequence])
        keys, values = (one[where].view(-1, f.Nkv, f.D) for one in (key, value))
        keys = torch.cat([keys, t.key_rope[where]], 2) if f.rope_size else keys
        for token in range(start, end):
            seen = len(keys) - (end - 1 - token) * f.causal
            query = torch.cat([t.query[token], t.query_rope[token]], 1) if f.rope_size else t.query[token]
            scores = torch.einsum("hgd,khd->hgk", query.view(f.Nkv, -1, keys.shape[2]), keys[:seen])
            scores = scores / math.sqrt(keys.shape[2])
            outs.append(torch.einsum("hgk,khd->hgd", scores.softmax(2), values[:seen]).flatten(0, 1))
            sums.append(scores.logsumexp(2).view(-1, 1))
    return {"out": torch.stack(outs)} | ({"softmax_lse": torch.stack(sums)} if f.lse else {})


def _output(torch, call, t):
    if call.op.name == FUSED and call.scalars["input_layout"] == "TND":
        return _packed(torch, call, t)
    return {"out": whole_attention(torch, call, t)["out"]}


def _gradients(torch, call, t):
    inputs = [tensor.requires_grad_() for tensor in (t.query, t.key, t.value)]
    found = torch.autograd.grad(whole_attention(torch, call, t)["out"], inputs, t.dy)
    return dict(zip(("dq", "dk", "dv"), found, strict=True))


def _scattered(torch, call, t):
    for token, slot in enumerate(t.slot_mapping.tolist()):
        where = divmod(slot, t.key_cache.shape[1])
        t.key_cache[where], t.value_cache[where] = t.key[token], t.value[token]
    return {"key_cache": t.key_cache, "value_cache": t.value_cache}


INDEPENDENT = {
    "FlashAttentionScore": whole_attention,
    "FlashAttentionScoreGrad": _gradients,
    **dict.fromkeys((FUSED, PROMPT, INCREMENTAL), _output),
    "ScatterPaKvCache": _scattered,
}
CASES = [
    *(
        case
        for op in TRAINING
        for case in (
            case_of(op, "bfloat16", "B=4,S=17,N=8", "input_layout=SBH"),
            case_of(op, "float32", "S=20,Skv=33", "input_layout=TND"),
            case_of(op, "float16", "S=33,Skv=20,Nkv=4", "input_layout=BSH,causal=false"),
            case_of(op, "float32", "S=9,Skv=11,Nkv=1,D=24", "input_layout=BSND"),
        )
    ),
    case_of(FUSED, "bfloat16", "B=3,S=1,Skv=300"),
    case_of(FUSED, "float16", "S=5,Skv=70", "block_size=32"),
    case_of(FUSED, "float16", "S=5,Skv=70", "block_size=0"),
    case_of(FUSED, "float16", "S=1,Skv=70", "input_layout=BNSD,block_size=16"),
    case_of(FUSED, "float16", "S=9,Skv=5", "input_layout=BSH,block_size=0,causal=false"),
    case_of(FUSED, "float16", "S=9,Skv=140", "input_layout=BSND"),
    case_of(FUSED, "bfloat16", "B=5,S=1,Skv=300", "lengths=uneven"),
    case_of(FUSED, "float16", "B=3,S=7,Skv=20", "lengths=uneven,block_size=0,lse=true"),
    case_of(FUSED, "float16", "B=4,S=9,Skv=70", "lengths=mixed,block_size=32"),
    case_of(FUSED, "bfloat16", "S=9,Nkv=4,D=128", "block_size=0,rope_size=64,lse=true"),
    case_of(FUSED, "bfloat16", "S=9,Skv=5,Nkv=4,D=128", "block_size=0,rope_size=64,lse=true,causal=false"),
    case_of(PROMPT, "float16", "S=9,Skv=5,Nkv=4", "input_layout=BSH,causal=false"),
    case_of(PROMPT, "bfloat16", "S=9,Skv=20", "input_layout=BSND"),
    case_of(INCREMENTAL, "float16", "Nkv=2", "input_layout=BSH"),
    case_of(INCREMENTAL, "bfloat16", "Skv=70,Nkv=1", "block_size=32"),
    case_of("ScatterPaKvCache", "float16", "5x3x16+2x16x3x16"),
    case_of("ScatterPaKvCache", "float16", "32x1x16+2x16x1x16"),
]
LACKING = {"A2 on 8.0": ("aclnnFusedInferAttentionScoreV3",)}
REFUSED = [
    (case_of("FlashAttentionScore", extent="Nkv=3"), "multiple of Nkv"),
    (case_of("FlashAttentionScore", extent="N=512"), "at most 256"),
    (case_of("FlashAttentionScore", extent="D=1024"), "at most 768"),
    (case_of("FlashAttentionScore", extent="Skv=47"), "causal=false"),
    (case_of("FlashAttentionScore", attrs="input_layout=bnsd"), "one of BNSD, BSND"),
    (case_of("FlashAttentionScoreGrad", None, "B=4096", "input_layout=TND"), "B is at most 2048"),
    (case_of("FlashAttentionScoreGrad", None, "B=1024,S=2048", "input_layout=TND"), "at most 2^20"),
    (case_of(FUSED, attrs="input_layout=SBH"), "not SBH"),
    (case_of(FUSED, extent="D=72"), "multiple of 16"),
    (case_of(FUSED, extent="D=512"), "in TND, D is at most 256"),
    (case_of(FUSED, extent="N=256,Nkv=256,D=256"), "at most 65535"),
    (case_of(FUSED, attrs="block_size=-16"), "multiple of 16 up to 512"),
    (case_of(FUSED, attrs="block_size=64,input_layout=BNSD"), "multiple of 128"),
    (case_of(FUSED, attrs="lengths=random"), "one of equal, uneven, mixed"),
    (case_of(FUSED, attrs="lengths=mixed,input_layout=BNSD"), "TND only"),
    (case_of(FUSED, attrs="rope_size=64"), "needs block_size=0"),
    (case_of(PROMPT, extent="N=128,Nkv=1"), "64 times Nkv"),
    (case_of(PROMPT, extent="B=129,D=24"), "at most 128"),
    (case_of(INCREMENTAL, attrs="input_layout=TND"), "not TND"),
    (case_of("ScatterPaKvCache", extent="T=513"), "the cache has 512"),
    (case_of("ScatterPaKvCache", extent="4x2x64+4x128x1x64"), "tokens x heads x D"),
]
# A query has 2 x 4 x 3 x 16 elements, and a key 2 x 2 x 5 x 16. If causal, three queries see 3, 4 and 5 keys.
_SIZES, _QUERY, _KEY, _STATISTIC = "B=2,S=3,Skv=5,N=4,Nkv=2,D=16", 2 * 384, 2 * 320, 4 * 2 * 4 * 3 * 8
COUNTS = [
    (case_of("FlashAttentionScore", None, _SIZES), 2 * (_QUERY + _KEY + _STATISTIC), 4 * 16 * 8 * 12),
    (
        case_of("FlashAttentionScoreGrad", None, _SIZES),
        4 * (_QUERY + _KEY) + 2 * _STATISTIC,
        10 * 16 * 8 * 12,
    ),
    (case_of(FUSED, None, _SIZES), 2 * (_QUERY + _KEY) + 4 * 2, 4 * 16 * 8 * 12),
    # Two queries see 2 and 3 keys, and three see 3, 4 and 5.
    (
        case_of(FUSED, None, _SIZES, "lengths=uneven"),
        2 * (_QUERY * 5 // 6 + _KEY * 8 // 10) + 8,
        4 * 16 * 4 * 17,
    ),
    (
        case_of(FUSED, None, _SIZES, "block_size=0,rope_size=8,lse=true"),
        5 * (_QUERY + _KEY) // 2 + 4 * 24,
        2 * (16 + 8 + 16) * 8 * 12,
    ),
    (case_of(PROMPT, None, _SIZES, "causal=false"), 2 * (_QUERY + _KEY), 4 * 16 * 8 * 15),
    (case_of(INCREMENTAL, None, "B=2,Skv=5,N=4,Nkv=2,D=16"), 2 * (_QUERY // 3 + _KEY), 4 * 16 * 8 * 5),
    (case_of("ScatterPaKvCache", "float16", "5x3x16+2x16x3x16"), 4 * 2 * 240 + 4 * 5, None),
]
LIMITED = [(case_of(FUSED, attrs="block_size=0,rope_size=16"), "A3", "rope_size is 64")]
