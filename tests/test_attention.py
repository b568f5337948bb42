"""What the generic tests of `test_stated.py` cannot see of attention."""

import pytest
import torch

from aclbench.measure import verify
from aclbench.measure.data import make_storages, padded_bytes, torch_dtype, view
from aclbench.ops.calls import resolve
from aclbench.ops.catalogue import BUILT_IN
from aclbench.ops.rules import broken_rule
from aclbench.subjects import eager
from operators import case_of, cases_of
from operators.attention import INDEPENDENT, whole_attention


def inputs_of(case):
    """The call as an NPU gets it, and its inputs."""
    call = resolve(case)
    return call, list(map(view, make_storages(call, seed=0), call.inputs))


def widened(call, inputs):
    return call.named([tensor.double() if tensor.is_floating_point() else tensor for tensor in inputs])


def as_written(call, results):
    outputs = {place: torch.empty(0) for place in call.output_positions}
    for name, tensor in results.items():
        place = call.places[name]
        outputs[place] = tensor.detach().to(torch_dtype(call.tensors[place].dtype))
    return tuple(outputs.values())


@pytest.mark.parametrize("case", cases_of(BUILT_IN["FlashAttentionScore"]), ids=lambda case: case.id)
def test_the_statistics_that_only_an_npu_writes_are_checked(case):
    call, inputs = inputs_of(case)
    right = whole_attention(torch, call, widened(call, inputs))
    found = verify.judge(call, inputs, as_written(call, right))
    assert (found.cautions, found.checked_share) == ({}, 1)
    for name in ("softmax_max", "softmax_sum"):
        assert name in verify.mismatch(call, inputs, as_written(call, right | {name: right[name] * 1.1}))


@pytest.mark.parametrize("case", cases_of(BUILT_IN["FlashAttentionScoreGrad"]), ids=lambda case: case.id)
def test_a_gradient_is_given_the_results_of_a_forward_call(case):
    call, inputs = inputs_of(case)
    t, right = call.named(inputs), whole_attention(torch, call, widened(call, inputs))
    for given, name in (
        (t.attention_in, "out"),
        (t.softmax_max, "softmax_max"),
        (t.softmax_sum, "softmax_sum"),
    ):
        torch.testing.assert_close(given, right[name].to(given.dtype), rtol=2**-7, atol=1e-4)


@pytest.mark.parametrize("name", ["query", "key", "value", "dy"])
@pytest.mark.parametrize(("axis", "distance"), [(0, 1), (0, 2), (1, 1), (1, 2), (1, 4)])
def test_a_gradient_that_reads_another_head_or_sequence_is_caught_though_heads_repeat(name, axis, distance):
    call, inputs = inputs_of(case_of("FlashAttentionScoreGrad", "bfloat16", "B=3,S=16,N=12,Nkv=6,D=16"))
    t = widened(call, inputs)
    mixed = getattr(t, name).movedim(axis, 0)
    mixed[0] = mixed[distance]
    assert verify.mismatch(call, inputs, as_written(call, INDEPENDENT[call.case.op](torch, call, t)))


@pytest.mark.parametrize("op", ["FlashAttentionScore", "FlashAttentionScoreGrad"])
@pytest.mark.parametrize("causal", ["true", "false"])
def test_heads_that_are_checked_in_several_parts_meet_the_reference(op, causal):
    call, inputs = inputs_of(case_of(op, "float32", "B=1,S=1100,Skv=1300,N=2,Nkv=1,D=16", f"causal={causal}"))
    right = INDEPENDENT[op](torch, call, widened(call, inputs))
    found = verify.judge(call, inputs, as_written(call, right))
    assert (found.cautions, found.checked_share) == ({}, 1)


def test_a_prompts_softmax_may_be_in_float16_but_may_not_see_one_key_too_many():
    call, inputs = inputs_of(case_of("PromptFlashAttention", "float16", "B=1,S=256,N=2,Nkv=2,D=128"))
    t = call.named(inputs)

    def in_float16(first_hidden):
        scores = (t.query.float() @ t.key.float().mT).half() * 128**-0.5
        scores.masked_fill_(torch.ones(256, 256, dtype=torch.bool).triu(first_hidden), -torch.inf)
        weights = (scores - scores.amax(-1, keepdim=True)).exp()
        return (weights.float() @ t.value.float()).half() / weights.sum(-1, keepdim=True)

    assert verify.judge(call, inputs, in_float16(1)).cautions == {}
    assert verify.mismatch(call, inputs, in_float16(2))


def test_a_310p_gets_only_the_calls_that_its_pages_allow():
    allowed = [case_of("PromptFlashAttention", None, "Nkv=4", "causal=false"), case_of("IncreFlashAttention")]
    others = [
        case_of("PromptFlashAttention", None, "Nkv=4"),
        case_of("PromptFlashAttention", None, "Nkv=2", "causal=false"),
        case_of("IncreFlashAttention", None, "Nkv=2"),
    ]
    assert [broken_rule(case, "310P") for case in allowed] == [None, None]
    assert all(broken_rule(case, "310P") and not broken_rule(case, "A2") for case in others)


def test_torchs_gradient_runs_again_when_its_tensors_share_a_buffer():
    call, inputs = inputs_of(case_of("FlashAttentionScoreGrad", "float32"))
    sizes = list(map(padded_bytes, call.tensors))
    tensors = list(map(view, torch.zeros(sum(sizes), dtype=torch.uint8).split(sizes), call.tensors))
    for tensor, values in zip(tensors, inputs, strict=False):
        tensor.copy_(values)
    run = eager.bind(call, tensors)
    run()
    run()
    assert verify.mismatch(call, inputs, tuple(tensors[place] for place in call.output_positions)) is None
