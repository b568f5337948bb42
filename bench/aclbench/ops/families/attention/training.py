"""Attention for training, and its gradient, by the API pages in hicann/ops-transformer."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from aclbench.ops.call import Call
from aclbench.ops.define.stated import FROM_A2, define_stated, version
from aclbench.ops.families.attention import names
from aclbench.ops.families.attention.eager import GROUPED_HEADS_SINCE, eager_gradients, eager_output
from aclbench.ops.families.attention.layout import CAUSAL, SIZES, Attention, absent, mask_arguments
from aclbench.ops.families.attention.npu import gradients_on_npu, training_on_npu
from aclbench.ops.families.attention.reference import (
    COPIES,
    expected_gradients,
    expected_output,
    prepare_gradient,
)
from aclbench.ops.geometry import require
from aclbench.ops.operator import EntryPoint, Given
from aclbench.ops.tensors import TensorSpec, placeholder, tensor_spec

_LAYOUTS = ("BNSD", "BSND", "BSH", "SBH", "TND")
_DTYPES = ("bfloat16", "float16", "float32")
_MOST_TOKENS = 2**20


class _Statistic(TensorSpec):
    """Each row's largest score, or its sum. torch's kernels give neither out."""

    def plain(self) -> TensorSpec:
        return replace(self, check="none", written=0)


def _shared_arguments(given: Given) -> tuple[Attention, TensorSpec, dict[str, Any]]:
    """The sizes, the form of the two statistics, and what a forward call and a gradient both take."""
    a = Attention.of(given.sizes, given.attrs)
    a.require_valid(_LAYOUTS)
    require(a.head_size <= 768, "D is at most 768")
    require(max(a.queries, a.keys) <= _MOST_TOKENS, "S and Skv are at most 2^20")
    require(a.sequences <= 2**21, "B is at most 2^21")
    packed = a.layout == "TND"
    if packed:
        require(a.sequences <= 2048, "in TND, B is at most 2048")
        require(
            a.sequences * max(a.queries, a.keys) <= _MOST_TOKENS, "in TND, B S and B Skv are at most 2^20"
        )
    rows = (a.sequences * a.queries, a.heads) if packed else (a.sequences, a.heads, a.queries)
    arguments = {
        "query": tensor_spec(given.dtype, a.query_shape),
        **dict.fromkeys(("key", "value"), tensor_spec(given.dtype, a.key_shape)),
        **mask_arguments(a.causal),
        **dict.fromkeys(("prefix", "q_start_idx", "kv_start_idx"), ()),
        "actual_seq_qlen": a.ends(a.queries) if packed else (),
        "actual_seq_kvlen": a.ends(a.keys) if packed else (),
        "scale_value": a.scale,
        "keep_prob": 1.0,
        "head_num": a.heads,
        "pse_type": 1,
        "softmax_layout": "",
        **dict.fromkeys(("inner_precise", "out_dtype", "seed", "offset"), 0),
    }
    return a, tensor_spec("float32", (*rows, COPIES)), arguments


def _forward_arguments(given: Given) -> dict[str, Any]:
    _, statistic, arguments = _shared_arguments(given)
    return arguments | {
        **dict.fromkeys(("softmax_max", "softmax_sum"), _Statistic(**vars(statistic))),
        "softmax_out": placeholder(given.dtype),
        "out": arguments["query"],
    }


def _gradient_arguments(given: Given) -> dict[str, Any]:
    _, statistic, arguments = _shared_arguments(given)
    return arguments | {
        **dict.fromkeys(("dy", "attention_in", "dq"), arguments["query"]),
        **dict.fromkeys(("softmax_max", "softmax_sum"), statistic),
        **dict.fromkeys(("softmax_in", "dpse"), placeholder(given.dtype)),
        **dict.fromkeys(("dk", "dv"), arguments["key"]),
        "dsink": placeholder("float32"),
    }


def _versions(padded: tuple[str, str], packed: tuple[str, str], on_950: tuple[str, str]) -> list[EntryPoint]:
    """Each is an entry point and its signature."""

    def is_packed(call: Call) -> bool:
        return bool(call.scalars["input_layout"] == "TND")

    return [
        version(*padded, serves=lambda call, family: family != "950" and not is_packed(call)),
        version(*packed, serves=lambda call, family: family != "950" and is_packed(call)),
        version(*on_950, serves=lambda call, family: family == "950"),
    ]


_MASKS = f"{absent('pse drop_mask padding_mask')}, input atten_mask"
_FORWARD_INPUTS = f"input query, input key, input value, {_MASKS}"
_FORWARD_OUTPUTS = "output softmax_max, output softmax_sum, output softmax_out, output out"
_GRADIENT_INPUTS = (
    f"input query, input key, input value, input dy, {_MASKS}, "
    "input softmax_max, input softmax_sum, input softmax_in, input attention_in"
)
_GRADIENTS = "output dq, output dk, output dv"
_PREFIX = "aclIntArray prefix"
_LENGTHS = f"{_PREFIX}, aclIntArray actual_seq_qlen, aclIntArray actual_seq_kvlen"
_STARTS = "aclIntArray q_start_idx, aclIntArray kv_start_idx"
_SETTINGS = (
    "double scale_value, double keep_prob, int64_t pre_tokens, int64_t next_tokens, int64_t head_num, "
    "string input_layout=BNSD"
)
_MODES = "int64_t inner_precise, int64_t sparse_mode"
_FOR_950 = "query_rope key_rope d_scale_q d_scale_k d_scale_v"

OPERATORS = (
    define_stated(
        "attention",
        "FlashAttentionScore",
        _versions(
            (
                "FlashAttentionScore",
                f"{_FORWARD_INPUTS}, {_PREFIX}, {_SETTINGS}, {_MODES}, {_FORWARD_OUTPUTS}",
            ),
            (
                "FlashAttentionVarLenScore",
                f"{_FORWARD_INPUTS}, {_LENGTHS}, {_SETTINGS}, {_MODES}, {_FORWARD_OUTPUTS}",
            ),
            (
                "FlashAttentionScoreV4",
                f"{_FORWARD_INPUTS}, {absent(f'{_FOR_950} sink')}, {_LENGTHS}, {_STARTS}, {_SETTINGS}, "
                f"{_MODES}, int64_t out_dtype, int64_t pse_type, string softmax_layout, int64_t seed, "
                f"int64_t offset, {_FORWARD_OUTPUTS}",
            ),
        ),
        "attention for training, with the statistics that its gradient needs",
        main_output="out",
        sizes=SIZES,
        choices=CAUSAL,
        arguments=_forward_arguments,
        expected=expected_output,
        eager=eager_output,
        since_torch=GROUPED_HEADS_SINCE,
        on_npu=training_on_npu,
        torch="scaled_dot_product_attention and a copy, without the statistics",
        dtypes=_DTYPES,
        families=FROM_A2,
        flops=lambda call: Attention.of_call(call).flops,
        product=True,
        two_references=True,
        recorded=names.recorded(gradient=False),
        profiled={"FlashAttentionScore": names.of_training},
    ),
    define_stated(
        "attention",
        "FlashAttentionScoreGrad",
        _versions(
            (
                "FlashAttentionScoreGrad",
                f"{_GRADIENT_INPUTS}, {_PREFIX}, {_SETTINGS}, {_MODES}, {_GRADIENTS}, output dpse",
            ),
            (
                "FlashAttentionUnpaddingScoreGrad",
                f"{_GRADIENT_INPUTS}, {_LENGTHS}, {_SETTINGS}, {_MODES}, {_GRADIENTS}, output dpse",
            ),
            (
                "FlashAttentionScoreGradV4",
                f"{_GRADIENT_INPUTS}, {absent(f'sink {_FOR_950} d_scale_dy d_scale_o')}, {_LENGTHS}, "
                f"{_STARTS}, {_SETTINGS}, string softmax_layout, {_MODES}, int64_t pse_type, int64_t seed, "
                f"int64_t offset, int64_t out_dtype, {_GRADIENTS}, {absent('dq_rope dk_rope')}, "
                "output dpse, output dsink",
            ),
        ),
        "the gradients of FlashAttentionScore's query, key and value",
        sizes=replace(SIZES, large={**SIZES.large, "S": 512}, usual={"S": [128, 256, 512, 1024]}),
        choices=CAUSAL,
        arguments=_gradient_arguments,
        prepare=prepare_gradient,
        expected=expected_gradients,
        eager=eager_gradients,
        since_torch=GROUPED_HEADS_SINCE,
        on_npu=gradients_on_npu,
        torch="the backward pass of scaled_dot_product_attention, and three copies",
        dtypes=_DTYPES,
        families=FROM_A2,
        flops=lambda call: Attention.of_call(call).flops * 5 // 2,  # five products, with the scores again
        product=True,
        two_references=True,
        recorded=names.recorded(gradient=True),
        profiled={"FlashAttentionScoreGrad": names.of_training},
    ),
)
