"""Dropout. Its mask has a bit for each element, the lowest bit of a byte first, and a 1 keeps the element."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from aclbench.ops.call import Call
from aclbench.ops.define.stated import define_stated
from aclbench.ops.expected import At, Piece, Precision, spans
from aclbench.ops.families.vision.images import TRAINING_FAMILIES
from aclbench.ops.foreign.kernels import with_inputs
from aclbench.ops.foreign.torchcalls import TorchCall
from aclbench.ops.foreign.views import Proposals, each, of_views
from aclbench.ops.geometry import ROWS, require
from aclbench.ops.operator import Given, Operator
from aclbench.ops.tensors import Range, Tensor, TensorSpec, tensor_spec

_STREAM = {"seed": 1, "offset": 0}
_FAMILIES = ("310P", *TRAINING_FAMILIES)
_COARSEST_CHANCE = 2**-7  # a kernel may draw in bfloat16


def _mask_spec(given: Given, **fields: Any) -> TensorSpec:
    numel = math.prod(given.shapes[0])
    require(given.shapes[0] and numel, "dropout needs an axis and at least one element")
    require(0 < given.attrs["p"] < 1, "p must lie between 0 and 1; at either end, torch_npu makes no mask")
    return tensor_spec("uint8", (-(-numel // 128) * 16,), **fields)


def _numel(call: Call) -> int:
    return math.prod(call.case.shapes[0])


def _bits(torch: Any, mask: Tensor, span: slice) -> Tensor:
    shifts = torch.arange(8, dtype=torch.uint8, device=mask.device)
    bits = mask[span.start // 8 : -(-span.stop // 8), None] >> shifts & 1
    return bits.view(-1)[span.start % 8 :][: span.stop - span.start]


def _dropped(call: Call, precision: Precision, x: Tensor, mask: Tensor) -> Iterator[tuple[Any, Tensor]]:
    """Parts of what this mask makes of `x`: where each belongs, and its values."""
    row = x[0].numel()
    for rows in spans(len(x), x.numel()):
        bits = _bits(precision.torch, mask, slice(rows.start * row, rows.stop * row))
        yield rows, precision.wide(x[rows]).mul_(bits.view(x[rows].shape)).div_(1 - call.scalars["p"])


def _unlikely_mask(torch: Any, call: Call, mask: Tensor) -> str | None:
    """Each bit of a byte is counted apart, since the byte of an unwritten result keeps 7 of 8."""
    keep, length = 1 - call.scalars["p"], _numel(call) // 8
    for span in spans(length, 8 * length):
        count = span.stop - span.start
        # By Bernstein's inequality, chance passes this in fewer than one count in 30 million.
        allowed = 12 + 6 * math.sqrt(count * keep * (1 - keep)) + count * _COARSEST_CHANCE
        for bit in range(8):
            if abs((kept := int((mask[span] & 1 << bit).count_nonzero())) - count * keep) > allowed:
                return (
                    f"bit {bit} is set in {kept:,} of the mask's {count:,} bytes from byte {span.start:,}, "
                    f"and should be in about {count * keep:,.0f}"
                )
    return None


def _unlikely_result(torch: Any, call: Call, t: Any) -> str | None:
    limits = torch.finfo(t.out.dtype)
    for rows, values in _dropped(call, Precision(torch), t.input, t.maskOut):
        if not torch.allclose(t.out[rows].double(), values, rtol=max(1e-4, 4 * limits.eps), atol=limits.tiny):
            return f"rows {rows.start} to {rows.stop - 1} of out are not input * mask / (1 - p)"
    return _unlikely_mask(torch, call, t.maskOut)


def _packer(torch: Any, mask: Tensor) -> tuple[Tensor, Callable[[], object]]:
    """A byte for each bit of the mask, and a function that packs those into it."""
    flags = mask.new_zeros(len(mask), 8)
    shifts = torch.arange(8, dtype=torch.uint8, device=mask.device)
    return flags.view(-1), lambda: torch.sum(flags << shifts, 1, dtype=torch.uint8, out=mask)


def _generate_arguments(given: Given) -> dict[str, Any]:
    return {"shape": given.shapes[0], **_STREAM, "probDataType": given.dtype, "out": _mask_spec(given)}


def _generate_eager(torch: Any, call: Call, t: Any) -> Callable[[], object]:
    (flags, pack), keep = _packer(torch, t.out), 1 - call.scalars["p"]
    return lambda: (flags.bernoulli_(keep), pack())


def _generate_on_npu(torch: Any, call: Call, t: Any) -> Callable[[], Any]:
    """torch's dropout would apply the mask too, and draws it on a second stream, which is not timed."""
    like = torch.empty(0, dtype=getattr(torch, call.case.dtypes[0]), device="npu")
    given = (like, call.case.shapes[0], call.scalars["p"], *_STREAM.values())
    return partial(torch.ops.npu._npu_dropout_gen_mask, *given, parallel=False)


def _apply_arguments(given: Given) -> dict[str, Any]:
    values = tensor_spec(given.dtype, given.shapes[0])
    return {"self": values, "mask": _mask_spec(given, fill=Range(0, 255)), "out": values}


def _apply_expected(call: Call, t: Any, precision: Precision) -> Iterator[Piece]:
    return ({"out": At(*part)} for part in _dropped(call, precision, t.self, t.mask))


def _apply_eager(torch: Any, call: Call, t: Any) -> Callable[[], object]:
    bits = _bits(torch, t.mask, slice(0, _numel(call))).view(t.self.shape)
    return partial(torch.mul, t.self, bits.to(t.self.dtype).div_(1 - call.scalars["p"]), out=t.out)


def _fused_arguments(given: Given) -> dict[str, Any]:
    values = tensor_spec(given.dtype, given.shapes[0])
    return {"input": values, **_STREAM, "out": values, "maskOut": _mask_spec(given)}


def _fused_eager(torch: Any, call: Call, t: Any) -> Callable[[], object]:
    flags, pack = _packer(torch, t.maskOut)
    kept, p = flags[: _numel(call)].view(t.input.shape), call.scalars["p"]

    def run() -> None:
        values, mask = torch.native_dropout(t.input, p, True)
        t.out.copy_(values)
        kept.copy_(mask)
        pack()

    return run


def _of_call(op: Operator, call: TorchCall) -> Proposals:
    x, backward = call.arguments[0][1], call.stem.endswith("backward")
    p = call["p"] if call.get("scale") is None else round(1 - 1 / (call["scale"] or 1), 12)
    if not backward:
        mask = replace(
            x.dense((-(-x.numel // 128) * 16,)), dtype="uint8"
        )  # a bit each, where torch has a byte
        yield of_views("DropoutGenMaskV2", [x.dense()], mask, p=p)
    yield of_views("DropoutDoMask", [x], call.output, p=p)


OPERATORS = (
    define_stated(
        "vision",
        "DropoutGenMaskV2",
        "aclIntArray shape, double p=0.1, int64_t seed, int64_t offset, aclDataType probDataType, output out",
        "a random mask of bits for a tensor of this shape and dtype",
        sizes=ROWS,
        arguments=_generate_arguments,
        expected=None,
        random=lambda torch, call, t: _unlikely_mask(torch, call, t.out),
        eager=_generate_eager,
        on_npu=_generate_on_npu,
        torch="bernoulli_, then a shift and a sum that pack the bits",
        families=_FAMILIES,
    ),
    define_stated(
        "vision",
        "DropoutDoMask",
        "input self, input mask, double p=0.1, output out",
        "x / (1 - p) where the mask's bit is set, else 0",
        sizes=ROWS,
        arguments=_apply_arguments,
        expected=_apply_expected,
        eager=_apply_eager,
        on_npu=lambda torch, call, t: partial(
            torch.ops.npu.npu_dropout_backward, t.self, t.mask, call.scalars["p"]
        ),
        torch="mul, by a mask that was unpacked and scaled beforehand",
        gain=lambda call: 2,  # 1 - p is rounded to the dtype, and then its reciprocal may be
        families=_FAMILIES,
        recorded=each("dropout native_dropout _npu_dropout", _of_call)
        | each("dropout_backward native_dropout_backward npu_dropout_backward", _of_call),
        profiled={"DropOutDoMask": with_inputs(0)},
    ),
    define_stated(
        "vision",
        "DropoutV3",
        "input input, absent optionalNoiseShape, double p=0.1, int64_t seed, int64_t offset, output out, "
        "output maskOut",
        "draws a mask of bits and applies it",
        sizes=ROWS,
        arguments=_fused_arguments,
        expected=None,
        random=_unlikely_result,
        eager=_fused_eager,
        on_npu=lambda torch, call, t: partial(torch.native_dropout, t.input, call.scalars["p"], True),
        torch="native_dropout, then copies, a shift and a sum that pack the bits",
        families=("950",),
    ),
)
