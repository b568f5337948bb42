"""Attention for inference. The rules are those of the API pages and tilings in hicann/ops-transformer."""

from __future__ import annotations

from functools import partial
from typing import Any

from aclbench.ops.call import Call
from aclbench.ops.define.stated import FROM_A2, HALVES, define_stated, version
from aclbench.ops.families.attention import names
from aclbench.ops.families.attention.eager import GROUPED_HEADS_SINCE, eager_output
from aclbench.ops.families.attention.layout import CAUSAL, LENGTHS, SIZES, Attention, absent, mask_arguments
from aclbench.ops.families.attention.npu import fused_on_npu, incremental_on_npu, prompt_on_npu
from aclbench.ops.families.attention.reference import expected_output
from aclbench.ops.fills import cumulative, distinct
from aclbench.ops.geometry import require
from aclbench.ops.operator import Given
from aclbench.ops.sizes import NamedSizes
from aclbench.ops.tensors import placeholder, tensor_spec

_PADDED = ("BNSD", "BSND", "BSH")
_BEFORE_950 = ("310P", "A2", "A3")
_LONGEST_ROW = 65535  # that one copy instruction steps over
_HIGH_PRECISION, _HIGH_PERFORMANCE = 0, 1  # values of innerPrecise; each operator gets torch_npu's default
_DECODE_SIZES = NamedSizes(
    None,
    {"B": 8, "Skv": 1024, "N": 32, "Nkv": "N", "D": 128},
    {"B": 2, "Skv": 160, "N": 4, "D": 64},
    {"B": [1, 2, 4, 8, 16, 32]},
)


def _shared_arguments(given: Given, a: Attention) -> dict[str, Any]:
    require(a.sequences <= 65536, "B is at most 65536")
    require(a.head_size <= 512, "D is at most 512")
    require(max(a.queries, a.keys) <= 20 * 2**20, "a sequence has at most 20 x 2^20 tokens")
    query = tensor_spec(given.dtype, a.query_shape)
    return {
        "query": query,
        "out": query,
        "num_heads": a.heads,
        "num_key_value_heads": a.kv_heads,
        "scale_value": a.scale,
    }


def _cache_arguments(given: Given, a: Attention) -> dict[str, Any]:
    """A paged cache has just the blocks that the sequences need, in a random order."""
    if not a.block_size:
        return {name: [tensor_spec(given.dtype, a.key_shape)] for name in ("key", "value")}
    require(
        a.block_size in range(16, 513, 16), "block_size is a multiple of 16 up to 512, or 0 for no paging"
    )
    require((row := a.kv_heads * a.head_size) <= _LONGEST_ROW, "in a paged cache, Nkv D is at most 65535")
    table = (a.sequences, -(-a.keys // a.block_size))
    blocks = table[0] * table[1]
    require(blocks < 2**31, "a paged cache has fewer than 2^31 blocks")
    cache = tensor_spec(given.dtype, (blocks, a.block_size, row), read=sum(a.key_lengths) * row)
    return {
        "key": [cache],
        "value": [cache],
        "block_table": tensor_spec("int32", table, fill=distinct(blocks)),
        "actual_seq_lengths_kv": tuple(a.key_lengths),
    }


def _latent_arguments(given: Given, a: Attention) -> dict[str, Any]:
    """What the prefill of latent attention adds."""
    lse = tensor_spec("float32", (*a.query_shape[:2], 1)) if given.attrs["lse"] else placeholder("float32")
    found = {"softmax_lse_flag": given.attrs["lse"], "softmax_lse": lse}
    if not a.rope_size:
        return found
    require(
        0 < a.rope_size <= a.head_size and not a.block_size, "rope_size is up to D, and needs block_size=0"
    )
    shapes = {"query_rope": a.query_shape, "key_rope": a.key_shape}
    return found | {name: tensor_spec(given.dtype, (*own[:2], a.rope_size)) for name, own in shapes.items()}


def _fused_limits(call: Call, family: str) -> None:
    a = Attention.of_call(call)
    require(not a.rope_size or (a.head_size, a.rope_size) == (128, 64), "rope_size is 64, beside a D of 128")


def _fused_arguments(given: Given) -> dict[str, Any]:
    a = Attention.of(given.sizes, given.attrs)
    a.require_valid(("TND", *_PADDED))
    require(a.head_size % 16 == 0, "D must be a multiple of 16")
    require(a.group <= 64 or a.head_size in (64, 128), "N is at most 64 times Nkv, unless D is 64 or 128")
    require(a.lengths in LENGTHS, f"lengths is one of {', '.join(LENGTHS)}; not {a.lengths}")
    require(a.layout != "TND" or a.sequences <= 4096, "in TND, B is at most 4096")
    require(
        a.layout == "TND" or not (a.lengths != "equal" or a.rope_size or given.attrs["lse"]),
        "lengths, rope_size and lse are measured in the layout TND only",
    )
    arguments = _shared_arguments(given, a) | _latent_arguments(given, a)
    if a.layout == "TND":
        require(a.head_size <= 256, "in TND, D is at most 256; try --attr input_layout=BNSD")
        ends = cumulative(a.query_lengths), cumulative(a.key_lengths)
        arguments |= {"actual_seq_lengths": ends[0], "actual_seq_lengths_kv": ends[1]}
    elif a.queries > 1:
        require(a.block_size % 128 == 0, "outside TND, block_size is a multiple of 128 unless S is 1")
    return {
        **arguments,
        **_cache_arguments(given, a),
        # A single query sees every key. vllm-ascend passes its mask all the same, which only TND takes.
        **mask_arguments(a.causal and (a.queries > 1 or a.layout == "TND"), "int8"),
        "inner_precise": _HIGH_PRECISION,
        **dict.fromkeys(("antiquant_mode", "key_antiquant_mode", "value_antiquant_mode"), 0),
        **dict.fromkeys(("query_quant_mode", "pse_type"), 0),
    }


def _older_arguments(given: Given, a: Attention) -> dict[str, Any]:
    """What PromptFlashAttention and IncreFlashAttention share."""
    a.require_valid(_PADDED)
    require(a.group <= 64, "N is at most 64 times Nkv")
    return _shared_arguments(given, a) | {
        "num_key_value_heads": a.kv_heads if a.group > 1 else 0,  # a 310P takes only 0, which means N
        "inner_precise": _HIGH_PERFORMANCE,
    }


def _prompt_arguments(given: Given) -> dict[str, Any]:
    a = Attention.of(given.sizes, given.attrs)
    require(a.head_size % 16 == 0 or a.sequences <= 128, "B is at most 128, unless D is a multiple of 16")
    require(a.layout == "BNSD" or a.heads * a.head_size < _LONGEST_ROW, "outside BNSD, N D is below 65535")
    return {
        **_older_arguments(given, a),
        **dict.fromkeys(("key", "value"), tensor_spec(given.dtype, a.key_shape)),
        **dict.fromkeys(("actual_seq_lengths", "actual_seq_lengths_kv"), ()),
        **mask_arguments(a.causal),
    }


def _incremental_arguments(given: Given) -> dict[str, Any]:
    a = Attention.of(given.sizes, given.attrs)
    return _older_arguments(given, a) | _cache_arguments(given, a)


def _serves_950(call: Call, family: str | None) -> bool:
    a = Attention.of_call(call)
    return family == "950" and (a.queries == 1 or a.head_size in (64, 128) or a.block_size % 128 == 0)


def _serves_prompt(call: Call, family: str | None) -> bool:
    a = Attention.of_call(call)
    fits = a.sequences <= (300 if a.layout == "BSH" else 128) and max(a.queries, a.keys) <= 65535
    return family != "310P" or (fits and a.group == 1 and not a.causal)


def _serves_incremental(call: Call, family: str | None) -> bool:
    a = Attention.of_call(call)
    return family != "310P" or (a.sequences <= 256 and a.keys <= 65536 and a.group == 1 and not a.block_size)


def _high_performance_slack(call: Call) -> float:
    """In this mode a kernel keeps the scores of float16 inputs, and their softmax, in float16."""
    return 0.03 if call.case.dtypes[0] == "float16" else 0.0


_LISTS = "input query, input[] key, input[] value, absent pse_shift"
_LENGTHS = "aclIntArray actual_seq_lengths, aclIntArray actual_seq_lengths_kv"
_SCALES = absent("deq_scale1 quant_scale1 deq_scale2 quant_scale2 quant_offset2")
_CACHE = f"{absent('antiquant_scale antiquant_offset')}, input block_table"
_WINDOW = "int64_t num_heads, double scale_value, int64_t pre_tokens, int64_t next_tokens"
_FUSED_INPUTS = (
    f"{_LISTS}, input atten_mask, {_LENGTHS}, {_SCALES}, {_CACHE}, "
    + absent(
        "query_padding_size kv_padding_size key_antiquant_scale key_antiquant_offset value_antiquant_scale "
        "value_antiquant_offset key_shared_prefix value_shared_prefix"
    )
    + ", aclIntArray actual_shared_prefix_len"
)
_ROPE = "input query_rope, input key_rope, absent key_rope_antiquant_scale"
_FUSED_SETTINGS = (
    f"{_WINDOW}, string input_layout=TND, int64_t num_key_value_heads, int64_t sparse_mode, "
    "int64_t inner_precise, int64_t block_size=128, int64_t antiquant_mode, bool softmax_lse_flag, "
    "int64_t key_antiquant_mode, int64_t value_antiquant_mode"
)
_FUSED_OUTPUTS = "output out, output softmax_lse"
_FUSED_VERSIONS = (
    version(
        "FusedInferAttentionScoreV3",
        f"{_FUSED_INPUTS}, {_ROPE}, {_FUSED_SETTINGS}, {_FUSED_OUTPUTS}",
        serves=lambda call, family: family != "950",
    ),
    version(
        "FusedInferAttentionScoreV2",
        f"{_FUSED_INPUTS}, {_FUSED_SETTINGS}, {_FUSED_OUTPUTS}",
        serves=lambda call, family: family != "950" and not call.scalars["rope_size"],
    ),
    version(
        "FusedInferAttentionScoreV5",
        f"{_FUSED_INPUTS}, {_ROPE}, {absent('dequant_scale_query learnable_sink')}, aclIntArray q_start_idx, "
        f"aclIntArray kv_start_idx, {_FUSED_SETTINGS}, int64_t query_quant_mode, int64_t pse_type, "
        f"{_FUSED_OUTPUTS}",
        serves=_serves_950,
    ),
)
_PROMPT = version(
    "PromptFlashAttentionV3",
    f"input query, input key, input value, absent pse_shift, input atten_mask, {_LENGTHS}, {_SCALES}, "
    f"{_WINDOW}, string input_layout=BNSD, int64_t num_key_value_heads, int64_t sparse_mode, "
    "int64_t inner_precise, output out",
    serves=_serves_prompt,
)
_INCREMENTAL = version(
    "IncreFlashAttentionV4",
    f"{_LISTS}, absent atten_mask, aclIntArray actual_seq_lengths_kv, {_SCALES}, {_CACHE}, "
    "absent kv_padding_size, int64_t num_heads, double scale_value, string input_layout=BNSD, "
    "int64_t num_key_value_heads, int64_t block_size=0, int64_t inner_precise, output out",
    serves=_serves_incremental,
)
_define = partial(
    define_stated,
    expected=expected_output,
    eager=eager_output,
    since_torch=GROUPED_HEADS_SINCE,
    dtypes=HALVES,
    flops=lambda call: Attention.of_call(call).flops,
    product=True,
    two_references=True,
)
_IN_TORCH = "scaled_dot_product_attention and a copy"
_PAGED_IN_TORCH = f"{_IN_TORCH}, after gathering the blocks of a paged cache"

OPERATORS = (
    _define(
        "attention",
        "FusedInferAttentionScore",
        _FUSED_VERSIONS,
        "attention for inference, on a paged cache unless block_size is 0",
        sizes=SIZES,
        choices=f"{CAUSAL}, string lengths=equal, int64_t rope_size=0, bool lse=false",
        arguments=_fused_arguments,
        limits=_fused_limits,
        on_npu=fused_on_npu,
        torch=_PAGED_IN_TORCH,
        families=FROM_A2,
        profiled={"FusedInferAttentionScore": names.of_fused},
    ),
    _define(
        "attention",
        "PromptFlashAttention",
        [_PROMPT],
        "attention over a whole prompt",
        sizes=SIZES,
        choices=CAUSAL,
        arguments=_prompt_arguments,
        on_npu=prompt_on_npu,
        torch=_IN_TORCH,
        families=_BEFORE_950,
        slack=_high_performance_slack,
    ),
    _define(
        "attention",
        "IncreFlashAttention",
        [_INCREMENTAL],
        "attention for one new token of each sequence",
        sizes=_DECODE_SIZES,
        arguments=_incremental_arguments,
        on_npu=incremental_on_npu,
        torch=_PAGED_IN_TORCH,
        families=_BEFORE_950,
        slack=_high_performance_slack,
    ),
)
