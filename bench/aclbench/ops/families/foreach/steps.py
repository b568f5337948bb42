"""A Foreach operator from a step on one tensor, and from the way in which the operator takes its number.

A case has a shape for each tensor of the list, and `count` repeats those shapes.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from typing_extensions import Unpack

from aclbench.ops.call import Call
from aclbench.ops.define.stated import FROM_A2, Stated, Version, define_stated, version
from aclbench.ops.expected import At, Piece, Precision, parts
from aclbench.ops.fills import exactly
from aclbench.ops.foreign.kernels import KernelTensors
from aclbench.ops.foreign.proposal import OTHER_ARGUMENTS, Proposal, only_if
from aclbench.ops.foreign.torchcalls import TorchCall, View
from aclbench.ops.foreign.views import Proposals, each, of_views
from aclbench.ops.geometry import require
from aclbench.ops.operator import BOTH_FORMS, EntryPoint, Given, Operator
from aclbench.ops.signature import parse_parameter
from aclbench.ops.sizes import NamedSizes
from aclbench.ops.tensors import AROUND_ZERO, Range, Same, Tensor, TensorSpec, tensor_spec

_LISTS = ("x", "y", "z")
LONGEST_LIST = 50  # the API pages' limit. torch_npu cuts a longer list into several calls
_LARGEST_FLOAT16 = 65504
_ON_NPU = {"clamp_min": "maximum", "clamp_max": "minimum"}  # the names under which torch_npu fuses them
# The weights and biases of two layers.
_SIZES = NamedSizes("MxN+N+MxN+N", {"M": 2048, "N": 1024}, {"M": 4, "N": 32}, {"M": [4**n for n in range(7)]})


@dataclass(frozen=True)
class MemberStep:
    """What is done to each tensor."""

    torch: str
    summary: str
    """`{}` stands for the last operand."""
    formula: Callable[..., Tensor]
    ranges: tuple[Range, ...] = (AROUND_ZERO,)
    """One for each list."""
    keyword: str | None = None
    """torch's name for a number that comes after the lists. Without one, a number replaces the last list."""
    gain: Callable[[float], float] = lambda size: 1.0
    """The operator's `gain`, from the size of the largest number."""


def members(given: Given, longest: int = LONGEST_LIST, **fields: Any) -> list[TensorSpec]:
    count: int = given.attrs["count"]
    require(
        0 < count * len(given.shapes) <= longest,
        f"the list must have from 1 to {longest} tensors, which is count times the number of shapes",
    )
    require(all(map(math.prod, given.shapes)), "no tensor of the list may be empty")
    return [tensor_spec(given.dtype, shape, **fields) for shape in given.shapes] * count


def lists(given: Given, ranges: Sequence[Range]) -> dict[str, Any]:
    """In place, torch_npu passes the first list as the output too."""
    inputs = {name: members(given, fill=values) for name, values in zip(_LISTS, ranges, strict=False)}
    return {**inputs, "out": Same("x") if given.inplace else members(given)}


def operands(t: Any) -> list[list[Tensor]]:
    return [getattr(t, name) for name in _LISTS if hasattr(t, name)]


def each_expected(
    t: Any, precision: Precision, formula: Callable[..., Tensor], numbers: Sequence[float] = ()
) -> Iterator[Piece]:
    """`numbers` has one for each tensor, or none."""
    result = "out" if hasattr(t, "out") else "x"
    for place, tensors in enumerate(zip(*operands(t), strict=True)):
        for part in parts(tensors[0].shape):
            values = formula(*(precision.wide(one[part]) for one in tensors), *numbers[place : place + 1])
            yield {result: [At(part, values) if other == place else None for other in range(len(t.x))]}


def in_turn(calls: Sequence[Callable[[], object]]) -> Callable[[], object]:
    """For torch's `_foreach_` functions that take no outputs. On a CPU, they are such a loop themselves."""
    return lambda: [one() for one in calls]


def versions(
    name: str, signature: str, forms: Sequence[bool] = BOTH_FORMS, **fields: Unpack[Version]
) -> list[EntryPoint]:
    return [version(f"Foreach{name}", signature, **Version(inplace=inplace) | fields) for inplace in forms]


def _of_call(suffix: str, op: Operator, call: TorchCall) -> Proposals:
    """The kind of the last operand completes the name, as in ForeachAddList and ForeachAddScalar."""
    only_if(isinstance(call["self"], tuple), OTHER_ARGUMENTS)
    operands = [value for name, value in call.arguments[1:] if name not in ("alpha", "dtype", "non_blocking")]
    last = operands[-1] if operands else None
    kind = "Scalar" if not isinstance(last, tuple) else "List" if isinstance(last[0], View) else "ScalarList"
    if suffix not in ("", "Inplace", kind):
        return
    given = {"p" if name == "ord" else name: value for name, value in call.arguments}
    attrs = {name: given[name] for name in op.scalars if isinstance(given.get(name), int | float)}
    members = [pair for pair in zip(call["self"], call.outputs, strict=False) if pair[0].numel]
    only_if(len({view.dtype for view, _ in members}) == 1, "a list of several dtypes")
    only_if(not isinstance(last, View), OTHER_ARGUMENTS)
    call.looked_at.update(
        name for name, _ in call.arguments if {"ord": "p"}.get(name, name) in attrs or name == "value"
    )
    assumed = f"a long list is cut into calls of {LONGEST_LIST}" if len(members) > LONGEST_LIST else None
    for start in range(0, len(members), LONGEST_LIST):
        inputs, outputs = zip(*members[start : start + LONGEST_LIST], strict=True)
        reading = of_views(op.name, inputs, outputs[0], assumed, **attrs)
        yield replace(reading, inplace=call.inplace if len(op.forms) > 1 else None)


def _of_kernel(op: Operator, k: KernelTensors) -> Iterator[Proposal]:
    """The lists come one after another, and each result flattened to one axis."""
    yield k.case(op, k.inputs[: len(k.outputs)], output=k.inputs[0] if k.outputs[0] else None)


def define_foreach(
    name: str, entries: Sequence[EntryPoint], summary: str, **fields: Unpack[Stated]
) -> Operator:
    stem = re.sub("(ScalarList|Scalar|List|Inplace)$", "", name)
    calls = f"_foreach_{stem.lower()} " + {
        "Maximum": "_foreach_clamp_min",
        "Minimum": "_foreach_clamp_max",
    }.get(stem, "")
    shared: Stated = {
        "recorded": each(calls, partial(_of_call, name.removeprefix(stem))),
        "of_kernel": _of_kernel,
        "sizes": _SIZES,
        "any_count": True,
        "choices": "int64_t count=1",
        "dtypes": ("float32", "float16", "bfloat16"),
        "families": FROM_A2,
    }
    return define_stated("foreach", f"Foreach{name}", entries, summary, **shared | fields)


@dataclass(frozen=True)
class Stepwise:
    """An operator that does `step`. It has one number for all its tensors, one for each, or none."""

    step: MemberStep
    attribute: str | None = None
    """The one number, such as `alpha=1.0`."""
    one_each: bool = False
    on_device: bool = False
    """Whether an entry point takes the numbers as a tensor."""

    @property
    def ranges(self) -> tuple[Range, ...]:
        replaced = (self.attribute or self.one_each) and not self.step.keyword
        return self.step.ranges[:-1] if replaced else self.step.ranges

    @property
    def name(self) -> str | None:
        return parse_parameter(f"aclScalar {self.attribute}").name if self.attribute else None

    def signature(self, on_device: bool = False, out: bool = True) -> str:
        inputs = [f"input[] {name}" for name in _LISTS[: len(self.ranges)]]
        if on_device:
            inputs.append("input on_device")
        elif self.attribute or self.one_each:
            inputs.append("aclScalarList scalars" if self.one_each else f"aclScalar {self.attribute}")
        return ", ".join([*inputs, "output[] out"] if out else ["inout[] x", *inputs[1:]])

    def arguments(self, given: Given) -> dict[str, Any]:
        stated = lists(given, self.ranges)
        length = len(stated["x"])
        if self.one_each:  # every dtype holds these exactly
            stated["scalars"] = numbers = [0.5 + place % 8 / 4 for place in range(length)]
            if self.on_device:
                stated["on_device"] = tensor_spec(given.dtype, (length,), fill=exactly(numbers), read=0)
        elif self.name:
            number = given.attrs[self.name]
            stated["scalars"] = [number] * length
            require(
                abs(number) <= (_LARGEST_FLOAT16 if given.dtype == "float16" else 2**127),
                f"{self.name} must be within the range of {given.dtype}",
            )
            if self.on_device:
                held = "float32" if given.dtype == "bfloat16" else given.dtype
                stated["on_device"] = tensor_spec(held, (), fill=exactly(number), read=0)
        return stated

    def eager(self, torch: Any, call: Call, t: Any) -> Callable[[], object]:
        numbers, name = call.values.get("scalars", ()), self.step.torch
        if not call.case.inplace:
            each = enumerate(zip(*operands(t), t.out, strict=True))
            calls = (
                partial(self._given(getattr(torch, name), tensors, numbers[place : place + 1]), out=out)
                for place, (*tensors, out) in each
            )
            return in_turn(list(calls))
        fused = getattr(torch, f"_foreach_{name}_")
        if self.one_each:
            return partial(fused, *operands(t), numbers)
        return self._given(fused, operands(t), numbers[:1])

    def on_npu(self, torch: Any, call: Call, t: Any) -> Callable[[], Any]:
        numbers, name = call.values.get("scalars", ()), _ON_NPU.get(self.step.torch, self.step.torch)
        fused = getattr(torch, f"_foreach_{name}_" if call.case.inplace else f"_foreach_{name}")
        if not self.one_each:
            return self._given(fused, operands(t), numbers[:1])
        # Where the entry point takes a tensor of numbers, torch takes that tensor on the host.
        given = torch.tensor(numbers, dtype=t.x[0].dtype) if self.on_device else numbers
        return partial(fused, *operands(t), given)

    def _given(self, function: Any, tensors: Sequence[Any], number: Sequence[float]) -> partial[Any]:
        """`number` has one or none."""
        if self.step.keyword:
            return partial(function, *tensors, **{self.step.keyword: number[0]})
        return partial(function, *tensors, *number)

    def operator(self, name: str, entries: Sequence[EntryPoint], **fields: Unpack[Stated]) -> Operator:
        step = self.step
        last = "a number of its own" if self.one_each else self.name or _LISTS[len(self.ranges) - 1]

        def largest(call: Call) -> float:
            return float(max(map(abs, call.values.get("scalars", [1]))))

        shared: Stated = {
            "arguments": self.arguments,
            "expected": lambda call, t, precision: each_expected(
                t, precision, step.formula, call.values.get("scalars", ())
            ),
            "eager": self.eager,
            "on_npu": self.on_npu,
            "torch": f"_foreach_{step.torch}_(...) in place, and otherwise {step.torch} on each tensor",
            "gain": lambda call: step.gain(largest(call)),
        }
        return define_foreach(name, entries, f"{step.summary.format(last)}, for each x", **shared | fields)
