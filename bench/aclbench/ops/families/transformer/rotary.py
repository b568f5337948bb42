"""Rotary position embeddings: x * cos + turned(x) * sin, where turning makes each pair (a, b) into (-b, a).

In the mode `half`, a pair has an element from each half of the last axis; in `interleave`, two neighbours.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from aclbench.dtypes import bytes_of
from aclbench.model import Shape
from aclbench.ops.call import Call
from aclbench.ops.define.stated import FROM_A2, define_stated, version
from aclbench.ops.expected import At, Piece, Precision, parts
from aclbench.ops.foreign.kernels import with_inputs
from aclbench.ops.foreign.torchcalls import TorchCall
from aclbench.ops.foreign.views import Proposals, of_views
from aclbench.ops.geometry import Shapes, require
from aclbench.ops.operator import Given, Operator
from aclbench.ops.sizes import NamedSizes
from aclbench.ops.tensors import Range, Tensor, TensorSpec, tensor_spec

_MODE_CODES = {"half": 0, "interleave": 1}
_LAYOUT_CODES = {4: 1, 3: 4}  # by rank: BSND and TND
_BUFFER_BYTES = {"310P": 256 * 2**10, "A2": 192 * 2**10, "A3": 192 * 2**10}  # of a vector core
_SMALL = {"B": 2, "S": 4, "N": 2, "D": 64}
_USUAL = {"S": [4**n for n in range(7)]}


def _tables(given: Given, shape: Shape) -> dict[str, TensorSpec]:
    """cos and sin, once the rules that all three operators share are met."""
    x = given.shapes[0]
    require(given.attrs["mode"] in _MODE_CODES, f"mode is {' or '.join(_MODE_CODES)}")
    require(len(x) in _LAYOUT_CODES and math.prod(x), "x must have 3 or 4 axes, and must not be empty")
    require(x[-1] % 2 == 0 and x[-1] <= 1024, "the last axis must be even, and at most 1024")
    return dict.fromkeys(("cos", "sin"), tensor_spec(given.dtype, shape, fill=Range(-1, 1)))


def _arguments(given: Given) -> dict[str, Any]:
    x, table = given.shapes
    tables = _tables(given, table)
    require(
        len(table) == len(x)
        and table[-1] == x[-1]
        and all(size in (1, whole) for size, whole in zip(table, x, strict=True)),
        "cos must have the shape of x, with 1 for any axis but the last, as in 2x64x8x128+1x64x1x128",
    )
    spec = tensor_spec(given.dtype, x)
    return {"x": spec, **tables, "mode_code": _MODE_CODES[given.attrs["mode"]], "out": spec}


def _grad_arguments(given: Given) -> dict[str, Any]:
    """Models do not train cos and sin. torch_npu then leaves x out, but still passes their gradients."""
    stated = _arguments(given)
    unwritten = tensor_spec(given.dtype, given.shapes[1], check="none", written=0)
    return {"dy": stated.pop("x"), "dx": stated.pop("out"), **stated, "dcos": unwritten, "dsin": unwritten}


def _apply_arguments(given: Given) -> dict[str, Any]:
    query, key = given.shapes
    tables = _tables(given, (*query[:-2], 1, *query[-1:]))
    require(
        len(key) == len(query) and (key[:-2], key[-1]) == (query[:-2], query[-1]) and key[-2],
        "query and key may differ only in the number of heads, as in 1x64x32x128+1x64x8x128",
    )
    return {
        "query": tensor_spec(given.dtype, query),
        "key": tensor_spec(given.dtype, key),
        **tables,
        "layout": _LAYOUT_CODES[len(query)],
    }


def _with_table(shape: Shape) -> Shapes:
    """One row of cos for each position, of BSND or TND."""
    return shape, (*[1] * (len(shape) - 3), *shape[-3:-2], 1, *shape[-1:])


def _turned(torch: Any, x: Tensor, mode: str) -> Tensor:
    axis = -2 if mode == "half" else -1
    a, b = x.unflatten(-1, (2, -1) if mode == "half" else (-1, 2)).unbind(axis)
    return torch.stack((-b, a), axis).flatten(-2)


def _rotated(
    call: Call, t: Any, precision: Precision, source: str, result: str, backward: bool = False
) -> Iterator[Piece]:
    whole, turned = getattr(t, source), partial(_turned, precision.torch, mode=call.scalars["mode"])
    for part in parts(whole.shape, [whole.dim() - 1]):
        x, cos, sin = (precision.wide(each.expand(whole.shape)[part]) for each in (whole, t.cos, t.sin))
        yield {result: At(part, x * cos + (-turned(x * sin) if backward else turned(x) * sin))}


def _apply_expected(call: Call, t: Any, precision: Precision) -> Iterator[Piece]:
    for name in ("query", "key"):
        yield from _rotated(call, t, precision, name, name)


def _rotation(
    torch: Any, call: Call, t: Any, x: Tensor, out: Tensor, backward: bool = False
) -> Callable[[], object]:
    (a, b), (sin_a, sin_b), (out_a, out_b) = (
        each.chunk(2, -1) if call.scalars["mode"] == "half" else (each[..., ::2], each[..., 1::2])
        for each in (x, t.sin, out)
    )
    of_b, of_a, sign = (sin_b, sin_a, 1) if backward else (sin_a, sin_b, -1)

    def run() -> None:
        torch.mul(x, t.cos, out=out)
        out_a.addcmul_(b, of_b, value=sign)
        out_b.addcmul_(a, of_a, value=-sign)

    return run


def _apply_eager(torch: Any, call: Call, t: Any) -> Callable[[], object]:
    copies = [(torch.empty_like(x), x) for x in (t.query, t.key)]
    rotations = [_rotation(torch, call, t, copy, x) for copy, x in copies]

    def run() -> None:
        for (copy, x), rotate in zip(copies, rotations, strict=True):
            copy.copy_(x)
            rotate()

    return run


def _grad_on_npu(torch: Any, call: Call, t: Any) -> Callable[[], Any]:
    """torch_npu asks for x too, but does not read it while cos and sin are not trained."""
    return partial(torch.ops.npu.npu_rotary_mul_backward, t.dy, t.dy, t.cos, t.sin, call.scalars["mode"])


def _apply_on_npu(torch: Any, call: Call, t: Any) -> Callable[[], Any]:
    settings = ("BSND" if t.query.dim() == 4 else "TND", call.scalars["mode"])
    return partial(torch.ops.npu.npu_apply_rotary_pos_emb, t.query, t.key, t.cos, t.sin, *settings)


def _fits_layout(layout: str, x: Shape, table: Shape, mode: str) -> bool:
    sizes, kept = ({"B": 1, **dict(zip(layout, shape, strict=True))} for shape in (x, table))
    batch, heads = sizes["B"], sizes["N"]
    if mode == "half":
        allowed, bounded = [(1, 1), (batch, 1), (batch, heads)], max(batch, heads)
    else:
        allowed, bounded = [(1, 1)], batch * heads
    return kept["S"] == sizes["S"] and (kept["B"], kept["N"]) in allowed and bounded < 1000


def _serves(call: Call, family: str | None) -> bool:
    """Only a 950 takes any cos that broadcasts. The others work out a layout from the shapes."""
    x, table, mode = call.inputs[0].shape, call.specs.cos.shape, call.scalars["mode"]
    if family not in _BUFFER_BYTES:
        return True
    layouts = ("SND",) if len(x) == 3 else ("BSND", "SBND", "BNSD")
    fits = mode == "half" and x[-1] in (32, 64, 96, 128) if family == "310P" else x[-1] < 896
    return fits and any(_fits_layout(layout, x, table, mode) for layout in layouts)


def _is_halved_before_950(call: Call, family: str | None) -> bool:
    return family in _BUFFER_BYTES and call.scalars["mode"] == "half" and len(call.specs.cos.shape) == 4


def _forward_serves(call: Call, family: str | None) -> bool:
    """With BNSD and a cos of 11SD, the older families take a B N of at most 8 S."""
    x, table = call.specs.x.shape, call.specs.cos.shape
    shared = _is_halved_before_950(call, family) and x[0] > table[0] and x[1] > table[1] and table[2] > 1
    return _serves(call, family) and not (shared and x[0] * x[1] > 8 * x[2])


def _grad_serves(call: Call, family: str | None) -> bool:
    """With BNSD and a cos of B1SD, the older families need B below S."""
    dy, table = call.specs.dy.shape, call.specs.cos.shape
    shared = _is_halved_before_950(call, family) and dy[1] > table[1]
    return _serves(call, family) and not (shared and table[0] >= table[2] > 1)


def _apply_serves(call: Call, family: str | None) -> bool:
    """Before the 950, all the heads of a token have to fit in a core's buffer. The sum is the API page's."""
    if family not in _BUFFER_BYTES:
        return True
    query, key = call.specs.query, call.specs.key
    heads, size = query.shape[-2] + key.shape[-2], query.shape[-1]
    row = bytes_of(query.dtype, size)
    needed = (10 * heads + 8) * row if query.dtype == "bfloat16" else (5 * heads + 4) * row
    fits = heads <= 255 and needed <= _BUFFER_BYTES[family]
    return fits and call.scalars["mode"] == "half" and size in (64, 128)


_define = partial(
    define_stated,
    sizes=NamedSizes("BxSxNxD+1xSx1xD", {"B": 1, "S": 2048, "N": 32, "D": 128}, _SMALL, _USUAL),
    spread=_with_table,
    choices="string mode=half",
    torch="mul, then addcmul on each half",
    flops=lambda call: 3 * call.output.numel,
)
_FORWARD = "input x, input cos, input sin, int64_t mode_code"
_APPLY = "inout query, inout key, input cos, input sin, int64_t layout"


def _of_call(op: Operator, call: TorchCall) -> Proposals:
    yield of_views(op.name, [call["self"], call["r1"]], call.output, mode=call.get("rotary_mode") or "half")


_OF_KERNEL = with_inputs(0, 1, assumed="halves are assumed to be rotated")
OPERATORS = (
    _define(
        "transformer",
        "RotaryPositionEmbedding",
        [
            version(
                "RotaryPositionEmbeddingV2",
                f"{_FORWARD}, absent rotate, output out",
                serves=lambda call, family: family != "310P" and _forward_serves(call, family),
            ),
            version("RotaryPositionEmbedding", f"{_FORWARD}, output out", serves=_forward_serves),
        ],
        "x rotated by cos and sin; give the shapes of x and of cos",
        arguments=_arguments,
        expected=partial(_rotated, source="x", result="out"),
        eager=lambda torch, call, t: _rotation(torch, call, t, t.x, t.out),
        on_npu=lambda torch, call, t: partial(
            torch.ops.npu.npu_rotary_mul, t.x, t.cos, t.sin, call.scalars["mode"]
        ),
        families=("310P", *FROM_A2),
        recorded={"npu_rotary_mul": _of_call},
        profiled={"RotaryPositionEmbedding": _OF_KERNEL},
    ),
    _define(
        "transformer",
        "RotaryPositionEmbeddingGrad",
        [
            version(
                "RotaryPositionEmbeddingGrad",
                "input dy, input cos, input sin, absent x, int64_t mode_code, "
                "output dx, output dcos, output dsin",
                serves=_grad_serves,
            )
        ],
        "the gradient of RotaryPositionEmbedding's x",
        arguments=_grad_arguments,
        expected=partial(_rotated, source="dy", result="dx", backward=True),
        eager=lambda torch, call, t: _rotation(torch, call, t, t.dy, t.dx, backward=True),
        on_npu=_grad_on_npu,
        families=FROM_A2,
        recorded={"npu_rotary_mul_backward": _of_call},
        profiled={"RotaryPositionEmbeddingGrad": _OF_KERNEL},
    ),
    define_stated(
        "transformer",
        "ApplyRotaryPosEmb",
        [
            version("ApplyRotaryPosEmbV2", f"{_APPLY}, string mode=half", inplace=True, serves=_apply_serves),
            version(
                "ApplyRotaryPosEmb",
                _APPLY,
                inplace=True,
                serves=lambda call, family: call.scalars["mode"] == "half" and _apply_serves(call, family),
            ),
        ],
        "query and key rotated in place by cos and sin",
        sizes=NamedSizes(
            "BxSxNxD+BxSxNkvxD", {"B": 1, "S": 1024, "N": 32, "Nkv": "N", "D": 128}, _SMALL, _USUAL
        ),
        spread=lambda shape: (shape, shape),
        arguments=_apply_arguments,
        expected=_apply_expected,
        eager=_apply_eager,
        on_npu=_apply_on_npu,
        torch="a copy, mul, then addcmul on each half",
        flops=lambda call: 3 * (call.specs.query.numel + call.specs.key.numel),
        families=("310P", *FROM_A2),
        profiled={"ApplyRotaryPosEmb": _OF_KERNEL},
    ),
)
