"""A call of torch as plain data, with what it costs and what makes its integers valid."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten

from aclbench.errors import first_line
from aclbench.ops.contents import ANY, INDEX
from aclbench.ops.foreign.proposal import Inexpressible, only_if
from aclbench.ops.foreign.torchcalls import TorchCall, View, views_in
from aclbench.own.flopcounts import flop_formulas

_MOST_LISTED = 64


class OpSignature(NamedTuple):
    name: str
    overload: Any
    defaults: Mapping[str, Any]
    required: frozenset[str]


def is_ordinary(tensor: Tensor) -> bool:
    return tensor.layout == torch.strided and not tensor.is_nested and not tensor._python_dispatch  # type: ignore[attr-defined]


def _contents(tensor: Tensor, name: str) -> str:
    """A short list may be of lengths or offsets, which must add up. Of any other, the range is kept."""
    is_whole = not (tensor.is_floating_point() or tensor.is_complex() or tensor.dtype == torch.bool)
    if tensor.is_meta or not (is_whole and tensor.numel()):
        return ANY
    values = tensor.detach().cpu().long()
    if values.numel() <= _MOST_LISTED and not (INDEX.match(name) or name == "target"):  # a user's tokens
        return ":".join(map(str, values.flatten().tolist()))
    return f"{int(values.min())}..{int(values.max())}"


def _plain(value: object, contents_of: str = "") -> Any:
    if isinstance(value, Tensor):
        only_if(is_ordinary(value), "a sparse or nested tensor, or a subclass that makes its own calls")
        dtype, contents = (
            str(value.dtype).removeprefix("torch."),
            _contents(value, contents_of) if contents_of else ANY,
        )
        return View(dtype, tuple(value.shape), value.stride(), value.device.type, contents)
    if isinstance(value, list | tuple):
        return tuple(_plain(item, contents_of) for item in value)
    if isinstance(value, torch.dtype | torch.memory_format):
        return str(value)
    return value if isinstance(value, int | float | complex | str | None) else type(value).__name__


def _needs_contents(signature: OpSignature, name: str) -> bool:
    """Not those of data, nor of an index whose range follows from the call. They would part like calls."""
    has_axis = "dim" in signature.defaults or signature.name.startswith(("index", "_index", "embedding"))
    is_data = name in ("self", "input", "other", "tensors", "src", "source", "values", "out")
    return not (is_data or (INDEX.match(name) and has_axis and "backward" not in signature.name))


def _flops(signature: OpSignature, given: list[Any], result: object) -> int:
    with suppress(Exception):  # there is no formula, or not for these arguments
        if signature.name == "scaled_dot_product_attention":
            query, key, value = (one.shape for one in given[:3])
            return int(2 * query[:-1].numel() * key[-2] * (query[-1] + value[-1]))
        listed = given[: sum(not one.kwarg_only for one in signature.overload._schema.arguments)]
        return int(flop_formulas()[signature.overload.overloadpacket](*listed, out_val=result))
    return 0


def described(signature: OpSignature, given: Mapping[str, Any], result: object) -> TorchCall:
    """Never raises, since it runs inside the user's model."""
    name, overload, defaults, required = signature
    values, size = {key: given.get(key, default) for key, default in defaults.items()}, 0
    try:
        tensors = [one for one in tree_flatten((values, result))[0] if isinstance(one, Tensor)]
        size = sum(one.numel() * one.element_size() for one in tensors)
        arguments = tuple(
            (key, _plain(one, key * _needs_contents(signature, key))) for key, one in values.items()
        )
        at_default = frozenset(key for key, value in arguments if value == _plain(defaults[key]))
        # In place, a list's operator returns nothing.
        outputs = views_in(arguments[0][1] if result is None and arguments else _plain(result))
        return TorchCall(
            name,
            arguments,
            tuple(outputs),
            at_default,
            overload=f"{overload._schema.name.replace('::', '.')}.{overload._overloadname}",
            required=required,
            flops=_flops(signature, list(values.values()), result),
            bytes=size,
        )
    except Exception as error:
        why = (
            str(error)
            if isinstance(error, Inexpressible)
            else f"aclbench could not read it ({first_line(error)})"
        )
        return TorchCall(
            name, unreadable=why, flops=_flops(signature, list(values.values()), result), bytes=size
        )
