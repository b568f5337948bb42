"""Casts, copies and fills."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from typing_extensions import Unpack

from aclbench.ops.call import Call
from aclbench.ops.define.defaults import EVERY_DTYPE, ORDERED, of_first
from aclbench.ops.define.dense import Dense, define
from aclbench.ops.foreign.proposal import OTHER_ARGUMENTS, only_if
from aclbench.ops.foreign.torchcalls import TorchCall
from aclbench.ops.foreign.views import Proposals, cast_of, copy_of, each, of_views
from aclbench.ops.geometry import Values
from aclbench.ops.operator import IN_PLACE, OUT_OF_PLACE, Operator
from aclbench.ops.tensors import Range, Tensor


def _target(dtypes: Sequence[str], values: Values) -> str:
    """The attribute `out`. Without it, the casts of mixed precision: down from float32, else up to it."""
    return str(values.get("out", "float16" if dtypes[0] == "float32" else "float32"))


def _convertible(call: Call) -> list[Range]:
    """Values that every dtype can take. A negative float has no defined uint8, and a bool needs zeros."""
    out = call.output.dtype
    return [Range(-1, 1, 1) if out == "bool" else Range(0 if out == "uint8" else -100, 100)]


def _source(call: Call, *inputs: Tensor) -> Tensor:
    source = inputs[-1]
    if call.output.dtype == "bool":
        return source != 0
    return source.real if source.is_complex() and "complex" not in call.output.dtype else source


def _copy(torch: Any, call: Call, inputs: Sequence[Tensor], out: Tensor) -> Callable[[], object]:
    return partial(out.copy_, inputs[-1])


def _moving(name: str, signature: str, torch: str, summary: str, **fields: Unpack[Dense]) -> Operator:
    shared: Dense = {"dtypes": EVERY_DTYPE, "domain": _convertible, "reference": _source, "eager": _copy}
    return define("conversion", name, signature, torch, summary, **shared | fields)


def _overwritten(values: Values) -> tuple[str, ...]:
    return ("self",)


def _filling(name: str, signature: str, torch: str, summary: str, **fields: Unpack[Dense]) -> Operator:
    shared: Dense = {"dtypes": EVERY_DTYPE, "forms": IN_PLACE, "unread": _overwritten}
    return define("conversion", name, signature, torch, summary, **shared | fields)


def _copied(op: Operator, call: TorchCall) -> Proposals:
    source = call["src"] if call.stem == "copy" else call.arguments[0][1]
    yield copy_of(source, call.output) if call.stem == "copy" else cast_of(source, call.output)


def _constant(argument: str | None, op: Operator, call: TorchCall) -> Proposals:
    value = call[argument] if argument else None
    attrs = {"value": value + 0} if isinstance(value, int | float) else {}
    only_if(value is None or attrs, OTHER_ARGUMENTS)
    yield replace(of_views(op.name, [call.output], call.output, None, **attrs), has_strides=True)


OPERATORS = (
    _moving(
        "Cast",
        "input self, aclDataType dtype, output out",
        "aten._to_copy(self)",
        "x in the dtype `out`",
        forms=OUT_OF_PLACE,
        dtypes=ORDERED,
        promotion=_target,
        on_npu=lambda torch, call, t: partial(
            torch.ops.npu.npu_dtype_cast, t.self, getattr(torch, call.output.dtype)
        ),
        recorded=each("_to_copy npu_dtype_cast _npu_dtype_cast_backward", _copied),
    ),
    _moving(
        "Copy",
        "input self, input src",
        "copy(self, src)",
        "src written over x, in x's dtype",
        forms=IN_PLACE,
        promotion=of_first,
        unread=_overwritten,
        recorded=each("copy clone", _copied),
        kernels=("TensorMove",),
        from_kernel=lambda k: replace(k, tensors=[*k.tensors] * 2) if k.kind == "TensorMove" else k,
    ),
    _filling(
        "Zero",
        "input self",
        "zero(self)",
        "0 written over x",
        recorded=each("zeros zeros_like new_zeros", partial(_constant, None)),
        kernels=("ZerosLike",),
    ),
    _filling(
        "One",
        "input self",
        "fill(self, 1)",
        "1 written over x",
        dtypes=ORDERED,
        on_npu=lambda torch, call, t: partial(torch.ops.npu.one_, t.self),
        recorded=each("ones ones_like new_ones", partial(_constant, None)),
        kernels=("OnesLike",),
    ),
    _filling(
        "FillScalar",
        "input self, aclScalar value=1",
        "fill(self, value)",
        "value written over x",
        recorded=each("full full_like new_full", partial(_constant, "fill_value"))
        | {"fill": partial(_constant, "value"), "scalar_tensor": partial(_constant, "s")},
        kernels=("Fill",),
    ),
)
