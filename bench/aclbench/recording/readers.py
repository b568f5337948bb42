"""Calls that no `torch` line describes: model operators, copies and fills.

A reader yields every case that the call makes on an NPU, by the kernels in Ascend/op-plugin.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from aclbench.importers.cases.candidates import NOT_IN_CATALOGUE, Inexpressible
from aclbench.model import AttrValue
from aclbench.ops.catalogue import BUILT_IN
from aclbench.ops.families.foreach_steps import LONGEST_LIST
from aclbench.ops.tensors import tensor_spec
from aclbench.recording.layouts import copy_of, layouts_of, unless_contiguous
from aclbench.recording.lines import by_line, has_line
from aclbench.recording.torchcalls import Reading, TorchCall, View, joined

Readings = Iterator[Reading]
Reader = Callable[[TorchCall], Readings]

_UNIFORM = "indices are assumed to be uniform"
_AFFINE = "a norm is given the weight or bias that it lacked"
_FUSED = "rms_norm is taken as the one kernel of npu_rms_norm"


def _require(holds: object, reason: str) -> None:
    if not holds:
        raise Inexpressible(reason)


def _dense(view: View, shape: Sequence[int]) -> View:
    return replace(view, shape=tuple(shape), strides=tensor_spec(view.dtype, tuple(shape)).strides)


def _of(op: str, inputs: Sequence[View], output: View, *assumed: str | None, **attrs: AttrValue) -> Reading:
    """The case has these inputs' shapes, and the dtype of the first."""
    shapes = [view.shape for view in inputs]
    return Reading(
        op, [inputs[0].dtype], shapes, output, attrs, assumed=[*assumed, unless_contiguous(inputs)]
    )


def _plain(op: str, *inputs: str, assumed: str | None = None, attrs: Sequence[str] = ()) -> Reader:
    """The arguments of these names are the inputs and the attributes."""

    def read(call: TorchCall) -> Readings:
        given = {name: int(call[name]) for name in attrs}
        reading = _of(op, [call[name] for name in inputs], call.output, assumed, **given)
        yield replace(reading, inplace=call.inplace)

    return read


def _as(name: str, call: TorchCall, **arguments: Any) -> Readings:
    """Read the call as another one of torch."""
    return by_line(TorchCall(name, tuple(arguments.items()), call.outputs))


def _cast(source: View, output: View) -> Reading:
    copy = copy_of(source, output)
    if copy.op != "Copy" or source.dtype == output.dtype or copy.shapes[0] != copy.shapes[1]:
        return copy
    return replace(
        copy, op="Cast", dtypes=[source.dtype], shapes=copy.shapes[1:], attrs={"out": output.dtype}
    )


def _copy(call: TorchCall) -> Readings:
    source = call["src"] if call.stem == "copy" else call.arguments[0][1]
    _require(source.device == call.output.device, "a copy between devices")
    yield copy_of(source, call.output) if call.stem == "copy" else _cast(source, call.output)


def _constant(op: str, argument: str | None, call: TorchCall) -> Readings:
    value = call[argument] if argument else None
    attrs: dict[str, Any] = {"value": value + 0} if isinstance(value, int | float) else {}
    yield _of(op, [call.output], call.output, **attrs)


def _framed(call: TorchCall) -> Readings:
    """Padding, and the gradient of a slice, write the tensor into a frame."""
    inner = call.arguments[0][1]
    _require(inner.numel <= call.output.numel, "padding that crops")
    assumed = "a tensor in a frame of constants is taken as a fill and a dense copy"
    yield _of("Zero", [call.output], call.output, assumed)
    yield replace(copy_of(inner, _dense(inner, inner.shape)), assumed=[assumed])


def _cat(call: TorchCall) -> Readings:
    parts, axis = [view for view in call["tensors"] if view.numel], call["dim"] % len(call.output.shape)
    if call.stem == "stack":
        parts = [
            replace(
                v,
                shape=(*v.shape[:axis], 1, *v.shape[axis:]),
                strides=(*v.strides[:axis], 1, *v.strides[axis:]),
            )
            for v in parts
        ]
    if len(parts) == 1:
        yield copy_of(parts[0], call.output)
        return
    layouts, assumed = layouts_of(parts)
    mixed = "parts are taken in the result's dtype" if len({view.dtype for view in parts}) > 1 else None
    attrs = {"dim": -1 if axis == len(call.output.shape) - 1 else axis}
    shapes = [view.shape for view in parts]
    yield Reading("Cat", [call.output.dtype], shapes, call.output, attrs, layouts, assumed=[assumed, mixed])


def _clamp(call: TorchCall) -> Readings:
    bounds = {name: call[name] for name in ("min", "max") if call[name] is not None}
    name = "clamp" if len(bounds) > 1 else f"clamp_{next(iter(bounds))}"
    return _as(f"{name}_" if call.inplace else name, call, self=call["self"], **bounds)


def _gelu(call: TorchCall) -> Readings:
    """Before the 950, torch_npu passes `approximate` on only with TORCH_NPU_USE_COMPATIBLE_IMPL."""
    tanh = (
        "GELU's `approximate` is dropped, as torch_npu does before the 950"
        if call["approximate"] != "none"
        else None
    )
    for reading in by_line(replace(call, at_default=call.at_default | {"approximate"})):
        yield replace(reading, assumed=[*reading.assumed, tanh])


def _flipped(view: View) -> View:
    def flip(sizes: tuple[int, ...]) -> tuple[int, ...]:
        return (*sizes[:-2], sizes[-1], sizes[-2])

    return replace(view, shape=flip(view.shape), strides=flip(view.strides))


def _product_gradients(call: TorchCall) -> Readings:
    """Only torch_npu keeps matmul whole. The gradient of a matrix takes all batches in one product."""
    grad, left, right = call["grad"], call["self"], call["other"]
    _require(min(len(left.shape), len(right.shape)) > 1, "the gradient of a product with a vector")
    pairs = [(grad, _flipped(right)), (_flipped(left), grad)]
    if len(right.shape) == 2:
        rows, of_rows = (_dense(v, (math.prod(v.shape[:-1]), v.shape[-1])) for v in (left, grad))
        pairs[1] = _flipped(rows), of_rows
    for (first, second), wanted in zip(pairs, call["mask"], strict=True):
        shape = (*max(first.shape[:-2], second.shape[:-2], key=len), first.shape[-2], second.shape[-1])
        if wanted:
            yield from _as("matmul", replace(call, outputs=(_dense(grad, shape),)), self=first, other=second)


def _norm(op: str, call: TorchCall) -> Readings:
    x, lacks = (
        call["input"],
        any(name in dict(call.arguments) and not call[name] for name in ("weight", "bias")),
    )
    inputs = [x, *[_dense(x, call["normalized_shape"])] * (2 if op == "LayerNorm" else 1)]
    attrs = {"eps": call["eps"]} if "eps" in BUILT_IN[op].scalars and call["eps"] is not None else {}
    some = None if all(call.get("output_mask") or ()) else "all of a norm's gradients are computed"
    fused = _FUSED if op.startswith("Rms") else None
    yield _of(op, inputs, x if some else call.output, _AFFINE if lacks else None, some, fused, **attrs)


def _batch_norm(call: TorchCall) -> Readings:
    training = int(call.get("training") is not False and "no_" not in call.stem)
    yield _of(
        "BatchNorm", [call["input"]], call.output, None if call["weight"] else _AFFINE, training=training
    )


def _batch_norm_gradients(call: TorchCall) -> Readings:
    _require(call.get("train") is not False, "the catalogue has the gradients of BatchNorm only in training")
    some = None if all(call.get("output_mask") or ()) else "all of a norm's gradients are computed"
    yield _of("BatchNormBackward", [call["input"]], call["input"] if some else call.output, some)


def _pair(sizes: Sequence[int]) -> AttrValue:
    return joined(sizes[:1] if len(set(sizes)) == 1 else sizes)


def _convolution(call: TorchCall) -> Readings:
    _require(not call["transposed"], "the catalogue has no transposed convolution")
    _require(len(call["weight"].shape) <= 4, "the catalogue has no convolution in three dimensions")
    inputs, output, flat = [call["input"], call["weight"]], call.output, len(call["weight"].shape) == 3
    attrs = {
        name: _pair((usual, *call[name]) if flat else call[name])
        for name, usual in (("stride", 1), ("padding", 0), ("dilation", 1))
    }
    if mask := call.get("output_mask"):
        op, attrs["output_mask"] = "ConvolutionBackward", joined(list(map(int, mask)))
    else:
        op, attrs["with_bias"] = "Convolution", int(call["bias"] is not None)
    assumed = [unless_contiguous(inputs)]
    if flat:
        assumed.append("a convolution in one dimension is taken as one over images of one row")
        *inputs, output = (_dense(v, (*v.shape[:2], 1, *v.shape[2:])) for v in (*inputs, output))
    yield _of(op, inputs, output, *assumed, **attrs)


def _max_pool(op: str, call: TorchCall) -> Readings:
    _require(set(call["dilation"]) == {1}, "the catalogue has no pool with dilation")
    yield _of(
        op,
        [call["self"]],
        call.output,
        kernel_size=_pair(call["kernel_size"]),
        stride=_pair(call["stride"] or call["kernel_size"]),
        padding=_pair(call["padding"]),
        ceil_mode=int(call["ceil_mode"]),
    )


def _average_pool(op: str, call: TorchCall) -> Readings:
    pooled = call.get("grad_output") or call.output
    yield _of(op, [call["self"]], call.output, output_size=_pair(pooled.shape[-2:]))


def _dropout(call: TorchCall) -> Readings:
    x, backward = call.arguments[0][1], call.stem.endswith("backward")
    p = call["p"] if call.get("scale") is None else round(1 - 1 / (call["scale"] or 1), 12)
    if not backward:
        mask = replace(
            _dense(x, (-(-x.numel // 128) * 16,)), dtype="uint8"
        )  # a bit each, where torch has a byte
        yield _of("DropoutGenMaskV2", [_dense(x, x.shape)], mask, p=p)
    yield _of("DropoutDoMask", [x], call.output, p=p)


def _loss(op: str, call: TorchCall) -> Readings:
    yield _of(op, [call["self"]], call.output, reduction=("none", "mean", "sum")[call["reduction"]])


def _embedding_gradient(call: TorchCall) -> Readings:
    rows, hidden = call.output.shape
    sizes = {"V": rows, "H": hidden, "T": call["indices"].numel}
    yield Reading(
        "EmbeddingDenseBackward", [call.output.dtype], (), call.output, sizes=sizes, assumed=[_UNIFORM]
    )


def _indexed(call: TorchCall) -> Readings:
    given = [(axis, index) for axis, index in enumerate(call["indices"]) if index]
    _require(len(given) == 1, "the catalogue has indexing only along one axis")
    (axis, index), table = given[0], call["self"]
    _require(index.dtype not in ("bool", "uint8"), "the catalogue has no indexing by a mask")
    if call.stem == "index":
        yield _of("Index", [table, index], call.output, _UNIFORM, dim=axis)
    else:
        _require(axis == 0, "the catalogue writes by index only along the first axis")
        put = _of("IndexPutImpl", [table, index], call.output, _UNIFORM, accumulate=int(call["accumulate"]))
        yield replace(put, inplace=call.inplace)


def _attention(
    call: TorchCall, layout: str, sizes: Mapping[str, int], causal: bool, assumed: Sequence[str | None]
) -> Readings:
    """torch_npu takes the training kernel for scaled_dot_product_attention, also with no gradient."""
    _require(call["key"].shape == call["value"].shape, "the catalogue's attention has keys like its values")
    op = (
        "FlashAttentionScoreGrad" if "backward" in call.stem or "grad" in call.stem else "FlashAttentionScore"
    )
    inputs = [call[name] for name in ("query", "key", "value")]
    attrs: dict[str, AttrValue] = {"input_layout": layout, "causal": int(causal)}
    assumed = [*assumed, unless_contiguous(inputs)]
    yield Reading(op, [call.output.dtype], (), call.output, attrs, sizes=sizes, assumed=assumed)


def _torch_attention(call: TorchCall) -> Readings:
    query, key = ((1, 1, *call[name].shape)[-4:] for name in ("query", "key"))
    _require(len(call["query"].shape) <= 4 and query[0] == key[0], "attention whose batches are not one axis")
    sizes = {"B": query[0], "S": query[2], "Skv": key[2], "N": query[1], "Nkv": key[1], "D": query[3]}
    _require(not call["is_causal"] or query[2] == key[2], "is_causal with S other than Skv")
    assumed = [
        "attention's mask is dropped" if call.get("attn_mask") or call.get("attn_bias") else None,
        "attention's dropout is dropped" if call["dropout_p"] else None,
    ]
    for view in (call[name] for name in ("query", "key", "value")):
        if view.dtype != call.output.dtype:  # by autocast
            dense = _dense(view, view.shape)
            cast = (dense, replace(dense, dtype=call.output.dtype))
            yield _cast(*(cast[::-1] if "backward" in call.stem else cast))
    output = _dense(call.output, (1, 1, *call.output.shape)[-4:])
    yield from _attention(replace(call, outputs=(output,)), "BNSD", sizes, call["is_causal"], assumed)


def _npu_attention(call: TorchCall) -> Readings:
    layout, heads = call["input_layout"].upper(), call["head_num"]
    _require(layout != "TND", "packed sequences, whose lengths are not recorded")
    query, key = (dict(zip(layout, call[name].shape, strict=True)) for name in ("query", "key"))
    depth = query.get("D") or query["H"] // heads
    sizes = {"B": query["B"], "S": query["S"], "Skv": key["S"], "N": heads}
    sizes |= {"Nkv": key.get("N") or key["H"] // depth, "D": depth}
    mode, masked = call["sparse_mode"], call["atten_mask"] is not None
    causal = masked and (mode == 3 or (mode == 2 and query["S"] == key["S"]))
    assumed = [
        "attention's mask is dropped" if (masked and not causal) or call["pse"] else None,
        "attention's dropout is dropped" if call["keep_prob"] < 1 else None,
    ]
    return _attention(call, layout, sizes, causal, assumed)


def _rotary(op: str, call: TorchCall) -> Readings:
    yield _of(op, [call["self"], call["r1"]], call.output, mode=call.get("rotary_mode") or "half")


def _adamw(call: TorchCall) -> Readings:
    for weight in call["self"]:
        yield _of("ApplyAdamWV2", [weight], weight, amsgrad=int(call["amsgrad"]))


def _foreach(call: TorchCall) -> Readings:
    """The kind of the last operand completes the name, as in ForeachAddList and ForeachAddScalar."""
    operands = [value for name, value in call.arguments[1:] if name not in ("alpha", "dtype", "non_blocking")]
    last = operands[-1] if operands else None
    kind = "Scalar" if not isinstance(last, tuple) else "List" if isinstance(last[0], View) else "ScalarList"
    stem = call.stem.replace("clamp_min", "maximum").replace("clamp_max", "minimum")
    op = BUILT_IN.lookup(stem) or BUILT_IN.lookup(stem + kind) or BUILT_IN.lookup(f"{stem}Inplace")
    if op is None:
        raise Inexpressible(NOT_IN_CATALOGUE)
    given = {"p" if name == "ord" else name: value for name, value in call.arguments}
    attrs = {name: given[name] for name in op.scalars if isinstance(given.get(name), int | float)}
    members = [pair for pair in zip(call["self"], call.outputs, strict=False) if pair[0].numel]
    _require(len({view.dtype for view, _ in members}) == 1, "a list of several dtypes")
    assumed = [
        f"a long list is cut into calls of {LONGEST_LIST}" if len(members) > LONGEST_LIST else None,
        "a tensor beside a list is taken as a number" if isinstance(last, View) else None,
    ]
    for start in range(0, len(members), LONGEST_LIST):
        inputs, outputs = zip(*members[start : start + LONGEST_LIST], strict=True)
        reading = _of(op.name, inputs, outputs[0], *assumed, **attrs)
        yield replace(reading, inplace=call.inplace if len(op.forms) > 1 else None)


def _each(names: str, reader: Reader) -> dict[str, Reader]:
    return dict.fromkeys(names.split(), reader)


# By torch's name, without the mark of the in-place form.
_READERS: dict[str, Reader] = {
    **_each("copy clone _to_copy npu_dtype_cast _npu_dtype_cast _npu_dtype_cast_backward", _copy),
    **_each("zeros zeros_like new_zeros", partial(_constant, "Zero", None)),
    **_each("ones ones_like new_ones", partial(_constant, "One", None)),
    **_each("full full_like new_full", partial(_constant, "FillScalar", "fill_value")),
    "fill": partial(_constant, "FillScalar", "value"),
    "scalar_tensor": partial(_constant, "FillScalar", "s"),
    **_each("constant_pad_nd slice_backward select_backward", _framed),
    **_each("cat stack", _cat),
    "clamp": _clamp,
    **_each("gelu gelu_backward", _gelu),
    "log_sigmoid_forward": lambda call: _as("log_sigmoid", call, self=call["self"]),
    "matmul_backward": _product_gradients,
    "native_layer_norm": partial(_norm, "LayerNorm"),
    "native_layer_norm_backward": partial(_norm, "LayerNormBackward"),
    "rms_norm": partial(_norm, "RmsNorm"),
    "rms_norm_backward": partial(_norm, "RmsNormGrad"),
    "npu_rms_norm_backward": _plain("RmsNormGrad", "self", "gamma"),
    **_each("native_batch_norm cudnn_batch_norm _native_batch_norm_legit", _batch_norm),
    **_each("_native_batch_norm_legit_no_training _batch_norm_with_update", _batch_norm),
    **_each("native_batch_norm_backward cudnn_batch_norm_backward", _batch_norm_gradients),
    **_each("convolution convolution_backward", _convolution),
    "max_pool2d_with_indices": partial(_max_pool, "MaxPool2dWithMask"),
    "max_pool2d_with_indices_backward": partial(_max_pool, "MaxPool2dWithMaskBackward"),
    "_adaptive_avg_pool2d": partial(_average_pool, "AdaptiveAvgPool2d"),
    "_adaptive_avg_pool2d_backward": partial(_average_pool, "AdaptiveAvgPool2dBackward"),
    **_each("dropout native_dropout _npu_dropout", _dropout),
    **_each("dropout_backward native_dropout_backward npu_dropout_backward", _dropout),
    "nll_loss_forward": partial(_loss, "NLLLoss"),
    "nll_loss_backward": partial(_loss, "NLLLossBackward"),
    "embedding": _plain("Embedding", "weight", "indices", assumed=_UNIFORM),
    "embedding_dense_backward": _embedding_gradient,
    "index_select": _plain("IndexSelect", "self", "index", assumed=_UNIFORM, attrs=["dim"]),
    "gather": _plain("Gather", "self", "index", assumed=_UNIFORM, attrs=["dim"]),
    "scatter": _plain(
        "Scatter", "self", "index", assumed="distinct places get a tensor's values", attrs=["dim"]
    ),
    "scatter_add": _plain("ScatterAdd", "self", "index", assumed=_UNIFORM, attrs=["dim"]),
    **_each("index index_put _index_put_impl", _indexed),
    "topk": _plain("Topk", "self", attrs=["k", "dim", "largest"]),
    "sort": _plain("Sort", "self", attrs=["dim", "descending"]),
    "cumsum": _plain("Cumsum", "self", attrs=["dim"]),
    **_each("npu_fusion_attention npu_fusion_attention_v3", _npu_attention),
    **_each("npu_fusion_attention_grad npu_fusion_attention_grad_v3", _npu_attention),
    "npu_swiglu": _plain("SwiGlu", "self", attrs=["dim"]),
    "npu_swiglu_backward": _plain("SwiGluGrad", "self", attrs=["dim"]),
    "npu_rotary_mul": partial(_rotary, "RotaryPositionEmbedding"),
    "npu_rotary_mul_backward": partial(_rotary, "RotaryPositionEmbeddingGrad"),
    "_fused_adamw": _adamw,
}


def readings(call: TorchCall) -> list[Reading]:
    """Raises Inexpressible."""
    _require(not call.unreadable, str(call.unreadable))
    if call.stem in _READERS:
        return list(_READERS[call.stem](call))
    if call.stem.startswith("_foreach_"):
        return list(_foreach(call))
    if call.stem.lstrip("_").startswith("scaled_dot_product"):
        return list(_torch_attention(call))
    _require("c10d" not in call.name, "communication")
    _require(has_line(call), NOT_IN_CATALOGUE)
    return list(by_line(call))
