"""The cases that a model operator's kernel may stand for, by the kernel's type.

A profile has a kernel's tensors and none of its attributes or values, so each reading says what it assumes.
A reader may fail on tensors that are not as it expects. That kernel then has no reading.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import permutations, product
from typing import NamedTuple

from aclbench.importers.profile.tensors import Operand, Signature
from aclbench.model import AttrValue, Shape
from aclbench.ops.operator import Operator
from aclbench.ops.rules import MAX_RANK

_UNIFORM = "indices are assumed to be uniform"
_EVEN = "routing is assumed to be even"
_LARGEST_STRIDE = 16


class KernelCase(NamedTuple):
    op: str
    shapes: Sequence[Shape] = ()
    sizes: Mapping[str, int] = {}
    attrs: Mapping[str, AttrValue] = {}
    assumed: str | None = None
    layout: str = "contiguous"
    output: Shape | None = None
    """What one of the call's outputs must be, where the kernel has its own in another form."""


class Tensors(NamedTuple):
    """A kernel's shapes. An absent tensor has the shape of a scalar."""

    inputs: list[Shape]
    outputs: list[Shape]
    signature: Signature


Reader = Callable[[Tensors], Iterator[KernelCase]]


def is_in_nz(operand: Operand) -> bool:
    """By its format, whatever its rank. Only where the profile has no formats does the shape decide."""
    if operand.format:
        return operand.format.startswith("FRACTAL_NZ")
    shape = operand.shape or ()
    return len(shape) > 3 and shape[-2] == 16 and shape[-1] in (8, 16, 32)


def _plain(op: str, *inputs: int, assumed: str | None = None) -> Reader:
    """The case has the shapes of these inputs."""
    return lambda k: iter([KernelCase(op, [k.inputs[place] for place in inputs], assumed=assumed)])


def _along_any(op: str, *inputs: int, assumed: str | None = None) -> Reader:
    """As `_plain`, with the last `dim` that gives the output."""

    def read(k: Tensors) -> Iterator[KernelCase]:
        shapes = [k.inputs[place] for place in inputs] or k.inputs
        for dim in (-1, *range(len(shapes[0]) - 2, -1, -1)):
            yield KernelCase(op, shapes, attrs={"dim": dim}, assumed=assumed)

    return read


def _training_attention(op: str, k: Tensors) -> Iterator[KernelCase]:
    """The softmax's statistics give the batch, the heads and the length, and so the layout."""
    query, key = k.inputs[:2]
    others = (*k.signature.inputs[3:], *k.signature.outputs)
    statistics, *_ = (o.shape for o in others if o.dtype == "float32" and o.shape and o.shape[-1] == 8)
    causal = any(o.dtype in ("bool", "uint8") and len(o.shape or ()) > 1 for o in others)
    assumed = "a mask is assumed to be causal" if causal else None
    if len(statistics) == 3:
        batch, (length, heads, _), layouts = 1, statistics, {"TND": "SND"}
        assumed = "packed sequences are assumed to be one, and a mask to be causal"
    else:
        (batch, heads, length, _), layouts = (
            statistics,
            {name: name for name in ("BNSD", "BSND", "SBH", "BSH")},
        )
    depth = math.prod(query) // (batch * heads * length)
    known = {"B": batch, "S": length, "N": heads, "D": depth, "H": heads * depth}
    for layout, axes in layouts.items():
        if query == tuple(known[axis] for axis in axes) and key == k.inputs[2]:
            keys = key[axes.index("S")]
            sizes = {
                "B": batch,
                "S": length,
                "Skv": keys,
                "N": heads,
                "Nkv": math.prod(key) // (batch * keys * depth),
                "D": depth,
            }
            yield KernelCase(
                op, (), sizes, {"input_layout": layout, "causal": int(causal)}, assumed, output=query
            )


def _paged_attention(k: Tensors) -> Iterator[KernelCase]:
    (tokens, heads, depth), (_, block_size, *width) = k.inputs[:2]
    (batch, blocks), *_ = (
        o.shape for o in k.signature.inputs if o.dtype == "int32" and o.shape and len(o.shape) == 2
    )
    sizes = {
        "B": batch,
        "S": tokens // batch,
        "Skv": blocks * block_size,
        "N": heads,
        "Nkv": math.prod(width) // depth,
        "D": depth,
    }
    assumed = "sequences are assumed to be equal, and to fill their rows of the block table"
    yield KernelCase("FusedInferAttentionScore", (), sizes, {"block_size": block_size}, assumed)


def _product(op: str, tiled: str | None, assumed: str | None, k: Tensors) -> Iterator[KernelCase]:
    """A profile gives a weight as it is stored, and in NZ as padded tiles, so N is taken from the output."""
    (x, weight), out = k.inputs[:2], k.signature.outputs[0]
    groups, columns = weight[:1] if op == "GroupedMatmul" else (), k.outputs[0][-1]
    matrix = weight[len(groups) :]
    attrs: dict[str, AttrValue] = {"out": str(out.dtype)}
    if op == "WeightQuantBatchMatmul":
        attrs["weight_dtype"] = "int8" if k.signature.inputs[1].dtype == "int8" else "int4"
    if is_in_nz(k.signature.inputs[1]):
        if not tiled:
            return
        op = tiled
        if len(matrix) == 4:  # some exports have the plain shape beside the format
            matrix = matrix[1] * matrix[2], matrix[0] * matrix[3]
    for layout, stored in (("contiguous", (x[-1], columns)), ("contiguous+transposed", (columns, x[-1]))):
        padding = 32 if op == tiled else 1
        if len(matrix) == 2 and all(
            0 <= has - needs < padding for has, needs in zip(matrix, stored, strict=True)
        ):
            yield KernelCase(op, [x, (*groups, x[-1], columns)], attrs=attrs, assumed=assumed, layout=layout)


def _tiled_product(k: Tensors) -> Iterator[KernelCase]:
    x, weight = k.signature.inputs[:2]
    if len(k.inputs[0]) == 2 and is_in_nz(weight) and not (is_in_nz(x) or any(k.inputs[2:])):
        yield from _product("MatmulWeightNz", "MatmulWeightNz", None, k)


def _quantizer(op: str, k: Tensors) -> Iterator[KernelCase]:
    smooth = {"smooth": 1} if op == "DynamicQuant" and any(k.inputs[1:2]) else {}
    yield KernelCase(op, k.inputs[:1], attrs={"out": str(k.signature.outputs[0].dtype), **smooth})


def _slice(k: Tensors) -> Iterator[KernelCase]:
    yield KernelCase("CopySlice", [k.inputs[0], k.outputs[0]], assumed="a slice is assumed to begin at 0")


def _transpose(k: Tensors) -> Iterator[KernelCase]:
    shape, out = k.inputs[0], k.outputs[0]
    for order in permutations(range(len(shape))) if len(shape) <= MAX_RANK else ():
        moved = [place for place, axis in enumerate(order) if place != axis]
        if moved and out == tuple(shape[axis] for axis in order):
            assumed = (
                "of axes of equal size, as few as possible are assumed to move"
                if len(set(shape)) < len(shape)
                else None
            )
            yield KernelCase(
                "CopyPermute",
                [shape],
                attrs={"dims": "+".join(map(str, order[: moved[-1] + 1]))},
                assumed=assumed,
            )


def _routing(op: str, k: Tensors) -> Iterator[KernelCase]:
    (tokens, hidden), chosen = k.inputs[:2]
    sizes = {"T": tokens, "H": hidden, "K": math.prod(chosen) // tokens}
    if op == "MoeTokenPermute":
        yield KernelCase(op, (), sizes, assumed=f"{_EVEN}, among the default number of experts")
    else:
        quantised = k.signature.outputs[0].dtype != k.signature.inputs[0].dtype
        yield KernelCase(
            op, (), {**sizes, "E": k.outputs[2][0]}, {"quant_mode": 1 if quantised else -1}, _EVEN
        )


def _combining(op: str, k: Tensors) -> Iterator[KernelCase]:
    tokens, hidden = k.outputs[0]
    yield KernelCase(op, (), {"T": tokens, "H": hidden, "K": math.prod(k.inputs[1]) // tokens}, assumed=_EVEN)


def _gating(op: str, k: Tensors) -> Iterator[KernelCase]:
    *tokens, experts = k.inputs[0]
    sizes = {"T": math.prod(tokens), "E": experts, "K": k.outputs[0][-1]}
    yield KernelCase(op, (), sizes, output=(sizes["T"], sizes["K"]))


def _lookup(k: Tensors) -> Iterator[KernelCase]:
    yield KernelCase("Embedding", k.inputs[:2], assumed=_UNIFORM)
    yield from _along_any("IndexSelect", 0, 1, assumed=_UNIFORM)(k)


def _embedding_gradient(k: Tensors) -> Iterator[KernelCase]:
    rows, hidden = k.outputs[0]
    sizes = {"V": rows, "H": hidden, "T": math.prod(k.inputs[0]) // hidden}
    yield KernelCase(
        "EmbeddingDenseBackward", (), sizes, assumed=f"{_UNIFORM}, and the dtype to be the kernel's"
    )


def _topk(k: Tensors) -> Iterator[KernelCase]:
    yield KernelCase("Topk", k.inputs[:1], attrs={"k": k.outputs[0][-1]})


def _image(shape: Shape) -> Shape:
    """From NCHW, or from NC1HWC0, in which the channels are padded."""
    return (shape[0], shape[1] * shape[4], *shape[2:4]) if len(shape) == 5 else shape


def _windows(size: int, window: int, out: int) -> Iterator[dict[str, AttrValue]]:
    for stride, padding in product(range(1, _LARGEST_STRIDE + 1), range(window // 2 + 1)):
        if (size + 2 * padding - window) // stride + 1 == out:
            yield {"stride": stride, "padding": padding}


def _convolution(gradients: str | None, k: Tensors) -> Iterator[KernelCase]:
    """`gradients` is the `output_mask` of a backward kernel."""
    orders: dict[str | None, Callable[[], Sequence[Shape]]] = {
        None: lambda: (*k.inputs[:2], k.outputs[0]),
        "1+0+0": lambda: (k.outputs[0], *k.inputs[1:3]),
        "0+1+0": lambda: (k.inputs[0], k.outputs[0], k.inputs[2]),
    }
    stored, weight, out = orders[gradients]()
    image, out = _image(stored), _image(out)
    assumed = "the least stride and padding that fit are assumed"
    if len(stored) == 5:  # the weight is in FRACTAL_Z
        side = math.isqrt(weight[0] // stored[1])
        weight, assumed = (
            (out[1], image[1], side, side),
            f"{assumed}, with a square window, one group and padded channels",
        )
    for attrs in _windows(image[2], weight[2], out[2]):
        if gradients:
            wanted = image if gradients[0] == "1" else weight
            yield KernelCase(
                "ConvolutionBackward",
                [image, weight],
                {},
                {**attrs, "output_mask": gradients},
                assumed,
                output=wanted,
            )
        else:
            yield KernelCase(
                "Convolution",
                [image, weight],
                {},
                {**attrs, "with_bias": int(any(k.inputs[2:3]))},
                assumed,
                output=out,
            )


def _max_pool(backward: bool, k: Tensors) -> Iterator[KernelCase]:
    image = _image(k.inputs[0])
    out, mask = k.inputs[1:3] if backward else k.outputs[:2]
    side, out = math.isqrt(mask[2]), _image(out)
    op = "MaxPool2dWithMaskBackward" if backward else "MaxPool2dWithMask"
    assumed = "a square window is assumed, with the least stride and padding that fit"
    for attrs in _windows(image[2], side, out[2]):
        yield KernelCase(
            op, [image], {}, {"kernel_size": side, **attrs}, assumed, output=image if backward else out
        )


def _foreach(op: str, k: Tensors) -> Iterator[KernelCase]:
    """The lists come one after another, and each result flattened to one axis."""
    yield KernelCase(op, k.inputs[: len(k.outputs)], output=k.inputs[0] if k.outputs[0] else None)


def _leading(op: str, k: Tensors) -> Iterator[KernelCase]:
    """Of a user's operator, the case has the shapes of some of the first inputs."""
    for count in range(len(k.inputs), 0, -1):
        yield KernelCase(op, k.inputs[:count])


_HALF = "halves are assumed to be rotated"
# By the kernel's type without its version.
_READERS: dict[str, Reader] = {
    "FlashAttentionScore": partial(_training_attention, "FlashAttentionScore"),
    "FlashAttentionScoreGrad": partial(_training_attention, "FlashAttentionScoreGrad"),
    "FusedInferAttentionScore": _paged_attention,
    "ScatterPaKvCache": _plain("ScatterPaKvCache", 0, 1),
    "MatMul": _tiled_product,
    "GroupedMatmul": partial(
        _product, "GroupedMatmul", "GroupedMatmulWeightNz", "the groups are assumed to be even"
    ),
    "QuantBatchMatmul": partial(
        _product,
        "QuantMatmul",
        "QuantMatmulWeightNz",
        "a scale for each row and column is assumed, and no bias",
    ),
    "WeightQuantBatchMatmul": partial(
        _product, "WeightQuantBatchMatmul", None, "a scale for each column is assumed"
    ),
    "DynamicQuant": partial(_quantizer, "DynamicQuant"),
    "DynamicMxQuant": partial(_quantizer, "DynamicMxQuant"),
    "RmsNormGrad": _plain("RmsNormGrad", 1, 3),
    "SwiGlu": _along_any("SwiGlu", 0),
    "SwiGluGrad": _plain("SwiGluGrad", 1, assumed="the last axis is assumed to be halved"),
    "RotaryPositionEmbedding": _plain("RotaryPositionEmbedding", 0, 1, assumed=_HALF),
    "RotaryPositionEmbeddingGrad": _plain("RotaryPositionEmbeddingGrad", 0, 1, assumed=_HALF),
    "ApplyRotaryPosEmb": _plain("ApplyRotaryPosEmb", 0, 1, assumed=_HALF),
    "ApplyAdamW": _plain("ApplyAdamWV2", 0),
    "ConcatD": _along_any("Cat"),
    "Slice": _slice,
    "Transpose": _transpose,
    "MoeInitRouting": partial(_routing, "MoeInitRouting"),
    "MoeTokenPermute": partial(_routing, "MoeTokenPermute"),
    "MoeTokenUnpermute": partial(_combining, "MoeTokenUnpermute"),
    "MoeFinalizeRouting": partial(_combining, "MoeFinalizeRouting"),
    "MoeGatingTopK": partial(_gating, "MoeGatingTopK"),
    "MoeGatingTopKSoftmax": partial(_gating, "MoeGatingTopKSoftmax"),
    "Gather": _lookup,
    "GatherElements": _along_any("Gather", 0, 1, assumed=_UNIFORM),
    "ScatterElements": _along_any(
        "Scatter", 0, 1, assumed="indices are assumed to be distinct, with nothing added up"
    ),
    "Index": _along_any("Index", 0, -1, assumed=_UNIFORM),
    "IndexPut": _plain("IndexPutImpl", 0, -1, assumed="distinct indices into the first axis are assumed"),
    "EmbeddingDenseGrad": _embedding_gradient,
    "TopK": _topk,
    "Sort": _plain("Sort", 0, assumed="the last axis is assumed"),
    "Cumsum": _plain("Cumsum", 0, assumed="the last axis is assumed"),
    "Conv2D": partial(_convolution, None),
    "Conv2DBackpropInput": partial(_convolution, "1+0+0"),
    "Conv2DBackpropFilter": partial(_convolution, "0+1+0"),
    "MaxPoolWithArgmax": partial(_max_pool, False),
    "MaxPoolGradWithArgmax": partial(_max_pool, True),
    "BatchNorm": _plain("BatchNorm", 0),
    "BatchNormGrad": _plain("BatchNormBackward", 0),
    "DropOutDoMask": _plain("DropoutDoMask", 0),
    "NLLLoss": _plain("NLLLoss", 0),
    "NLLLossGrad": _plain("NLLLossBackward", 0),
    "CrossEntropyLoss": _plain("CrossEntropyLoss", 0),
    "CrossEntropyLossGrad": _plain("CrossEntropyLossGrad", 1),
}


def readings(signature: Signature, stem: str, named: Operator | None) -> Iterator[KernelCase]:
    """`stem` is the kernel's type without its version, and `named` the operator of that name, if any."""
    inputs, outputs = ([o.shape or () for o in side] for side in (signature.inputs, signature.outputs))
    reader = _READERS.get(stem)
    if named and named.definition:
        reader = partial(_leading, named.name) if named.arguments else None
    elif named and "foreach" in named.groups:
        reader = partial(_foreach, named.name)
    with suppress(ValueError, IndexError, ZeroDivisionError):
        yield from reader(Tensors(inputs, outputs, signature)) if reader else ()
