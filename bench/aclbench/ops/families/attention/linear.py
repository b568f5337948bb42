"""The gated delta rule: linear attention, which keeps a matrix for each head in place of a cache."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from aclbench.ops.call import Call
from aclbench.ops.define.stated import define_called
from aclbench.ops.expected import At, Piece, Precision, spans
from aclbench.ops.fills import distinct, exactly
from aclbench.ops.foreign.kernels import KernelTensors
from aclbench.ops.foreign.proposal import Proposal
from aclbench.ops.geometry import require
from aclbench.ops.operator import Given, Operator
from aclbench.ops.sizes import NamedSizes
from aclbench.ops.tensors import Range, Tensor, TensorSpec, tensor_spec

_FLOPS = (
    7  # for each element of a state and each token: its decay, two products with a vector, and the update
)
_SLOWER = 32  # what a flop of the reference costs in those of a matrix product
_TENSORS = "input query, input key, input value, input beta, input g, input lengths"


def _directions(torch: Any, generator: Any, spec: TensorSpec) -> Tensor:
    """Vectors of length 1, as models pass them. With longer keys the state would grow without bound."""
    return torch.nn.functional.normalize(torch.randn(spec.shape, generator=generator), dim=-1)


def _arguments(given: Given) -> dict[str, Any]:
    count, length, heads, value_heads, width = (given.sizes[name] for name in ("B", "S", "Nk", "Nv", "D"))
    require(value_heads % heads == 0, "Nv must be a multiple of Nk")
    tokens, rows = count * length, partial(tensor_spec, given.dtype)
    return {
        **dict.fromkeys(("query", "key"), rows((tokens, heads, width), fill=_directions)),
        "value": rows((tokens, value_heads, width)),
        "beta": rows((tokens, value_heads), fill=Range(1 / 16, 15 / 16)),
        "g": tensor_spec("float32", (tokens, value_heads), fill=Range(-0.5, -1 / 64)),
        "lengths": tensor_spec("int32", (count,), fill=exactly(length)),
        "scale": width**-0.5,
        "out": rows((tokens, value_heads, width)),
    }


def _states(given: Given, count: int, **fields: Any) -> TensorSpec:
    shape = (count, given.sizes["Nv"], given.sizes["D"], given.sizes["D"])
    return tensor_spec(given.dtype, shape, fill=Range(-1, 1), **fields)


def _recurrent_arguments(given: Given) -> dict[str, Any]:
    """Each token has a state of its own. A sequence begins from that of its first."""
    tokens = given.sizes["B"] * given.sizes["S"]
    return _arguments(given) | {
        "state": _states(given, tokens, read=_states(given, given.sizes["B"]).numel),
        "state_indices": tensor_spec("int32", (tokens,), fill=distinct(tokens)),
    }


def _chunk_arguments(given: Given) -> dict[str, Any]:
    return _arguments(given) | dict.fromkeys(
        ("initial_state", "final_state"), _states(given, given.sizes["B"])
    )


def _steps(
    call: Call,
    t: Any,
    sequences: slice,
    heads: slice,
    wide: Callable[[Tensor], Tensor],
    kept: Callable[[Tensor], Tensor],
) -> Iterator[tuple[slice, Tensor, Tensor]]:
    """For each place in these sequences: its tokens, their results, and the states after them."""
    sizes = dict(call.case.sizes)
    length, of_heads = sizes["S"], [head * sizes["Nk"] // sizes["Nv"] for head in range(sizes["Nv"])][heads]
    each = [
        slice(sequences.start * length + place, sequences.stop * length, length) for place in range(length)
    ]
    first = t.state[t.state_indices[each[0]].long()] if call.updated else t.initial_state[sequences]
    state = wide(first[:, heads])
    for tokens in each:
        query, key = (wide(one[tokens][:, of_heads])[..., None] for one in (t.query, t.key))
        value, beta, g = (wide(one[tokens, heads]) for one in (t.value, t.beta, t.g))
        state = state * g.exp()[..., None, None]
        state = kept(state + (value[..., None] - state @ key) * beta[..., None, None] * key.mT)
        yield tokens, (state @ query)[..., 0] * call.values["scale"], state


def _flops(call: Call) -> int:
    return _FLOPS * call.output.numel * call.output.shape[-1]


def _expected(call: Call, t: Any, precision: Precision) -> Iterator[Piece]:
    sizes, work = dict(call.case.sizes), _SLOWER * _flops(call)
    count, heads, numel = sizes["B"], sizes["Nv"], sizes["D"] ** 2
    for sequences in spans(count, count * heads * numel, work):
        for some in spans(heads, heads * numel, 2 * work / count):
            outs = []
            for tokens, out, state in _steps(call, t, sequences, some, precision.wide, precision.stored):
                outs.append(out)
                if call.updated:
                    yield {"state": At((t.state_indices[tokens].long(), some), state)}
            rows = slice(sequences.start * sizes["S"], sequences.stop * sizes["S"])
            yield {"out": At((rows, some), precision.torch.stack(outs, 1).flatten(0, 1))}
            if not call.updated:
                yield {"final_state": At((sequences, some), state)}


def _eager(torch: Any, call: Call, t: Any) -> Callable[[], object]:
    def run() -> None:
        each = _steps(call, t, slice(0, len(t.lengths)), slice(None), torch.Tensor.float, lambda state: state)
        for tokens, out, state in each:
            t.out[tokens] = out
            if call.updated:
                t.state[t.state_indices[tokens].long()] = state.to(t.state.dtype)
        if not call.updated:
            t.final_state.copy_(state)

    return run


def _keywords(call: Call, t: Any) -> dict[str, Any]:
    return {"beta": t.beta, "g": t.g, "scale": call.values["scale"], "actual_seq_lengths": t.lengths}


def _limits(call: Call, family: str) -> None:
    sizes = dict(call.case.sizes)
    for name, most in ({"S": 8, "Nv": 256, "D": 512} if call.updated else {"Nv": 64, "D": 128}).items():
        require(sizes[name] <= most, f"{name} is at most {most}")


def _of_kernel(op: Operator, k: KernelTensors) -> Iterator[Proposal]:
    (tokens, heads, width), _, (_, value_heads, _), _, _, (count,) = k.inputs[:6]
    sizes = {"B": count, "S": tokens // count, "Nk": heads, "Nv": value_heads, "D": width}
    yield k.case(op, (), sizes, assumed="sequences are assumed to be equal", output=k.inputs[2])


def _sizes(count: int, length: int, small: int, **usual: list[int]) -> NamedSizes:
    """As in Qwen3-Next."""
    large = {"B": count, "S": length, "Nk": 16, "Nv": 32, "D": 128}
    return NamedSizes(None, large, {"B": 2, "S": small, "Nk": 2, "Nv": 4, "D": 32}, usual)


_define = partial(
    define_called,
    "attention",
    expected=_expected,
    eager=_eager,
    torch="the rule token by token, in float32",
    dtypes=("bfloat16",),
    two_references=True,
    flops=_flops,
    limits=_limits,
)
OPERATORS = (
    _define(
        "RecurrentGatedDeltaRule",
        f"{_TENSORS}, inout state, input state_indices, output out",
        "the gated delta rule for a few tokens of each sequence, with the state after each kept in place",
        sizes=_sizes(16, 1, 2, B=[1, 4, 16, 64]),
        arguments=_recurrent_arguments,
        on_npu=lambda torch, call, t: partial(
            torch.ops.npu.npu_recurrent_gated_delta_rule,
            *(t.query, t.key, t.value, t.state),
            ssm_state_indices=t.state_indices,
            **_keywords(call, t),
        ),
        profiled={"RecurrentGatedDeltaRule": _of_kernel},
    ),
    _define(
        "ChunkGatedDeltaRule",
        f"{_TENSORS}, input initial_state, output out, output final_state",
        "the gated delta rule over whole prompts, and the state after each",
        sizes=_sizes(1, 512, 70, S=[128, 512, 2048]),
        arguments=_chunk_arguments,
        on_npu=lambda torch, call, t: partial(
            torch.ops.npu.npu_chunk_gated_delta_rule,
            *(t.query, t.key, t.value),
            initial_state=t.initial_state,
            **_keywords(call, t),
        ),
        profiled={"ChunkGatedDeltaRule": _of_kernel},
    ),
)
