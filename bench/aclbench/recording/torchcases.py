"""A recorded call as the case of its own operator of `torch.ops`, with all that it was called with."""

from __future__ import annotations

from functools import cache, reduce
from typing import Any

import torch

from aclbench.dtypes import parse_dtype
from aclbench.model import CHANNELS_LAST, LAYOUTS, STRIDES, AttrValue, Case
from aclbench.ops.calls import make_case, resolve
from aclbench.ops.catalogue import Catalogue
from aclbench.ops.contents import ANY
from aclbench.ops.define.schema import attributes_of, members
from aclbench.ops.foreign.proposal import only_if
from aclbench.ops.foreign.torchcalls import TorchCall, View, views_in
from aclbench.ops.foreign.views import layout_of
from aclbench.ops.schemas import NONE, Schema, is_tensor, spelled
from aclbench.ops.signature import spell_value
from aclbench.own.build import build
from aclbench.own.schemas import definition_of, schema_of


@cache
def _operator(overload: Any) -> tuple[Catalogue, str, bool]:
    op = build(definition_of(overload))
    return Catalogue([op]), op.name, op.torch.schemas.get(True) == schema_of(overload)


def _overload(call: TorchCall) -> Any:
    """torch passes a number on as a Tensor. The overload that takes a Scalar there is the same call."""
    own: Any = reduce(getattr, str(call.overload).split("."), torch.ops)
    given = zip(schema_of(own)["arguments"], call.arguments, strict=True)
    wanted = [
        "Scalar" if one["type"] == "Tensor" and not isinstance(v, View) else one["type"]
        for one, (_, v) in given
    ]
    others = (getattr(own.overloadpacket, name) for name in own.overloadpacket.overloads())
    alike = (one for one in (own, *others) if [a["type"] for a in schema_of(one)["arguments"]] == wanted)
    return next((one for one in alike if torch._C._dispatch_has_kernel(one.name())), own)


def _as_tensor(value: Any) -> Any:
    if not isinstance(value, int | float):
        return value
    dtype = "bool" if isinstance(value, bool) else "int64" if isinstance(value, int) else "float32"
    return View(dtype, (), (), "cpu", str(value + 0))


def _presence(schema: Schema, given: dict[str, Any], count: int) -> dict[str, AttrValue]:
    """Nothing, where the shapes in their order find their places by themselves."""
    places = {
        name: [one is not None for one in value] if isinstance(value, tuple) else [True] * (value is not None)
        for name, value in given.items()
    }
    if places == members(schema, count, {}):
        return {}
    open_ones = (one["name"] for one in schema["arguments"] if is_tensor(one) and one["type"] != "Tensor")
    return {
        name: "+".join(str(int(one)) for one in own) if not all(own := places[name]) else len(own) or NONE
        for name in open_ones
    }


def _layout(view: View) -> str:
    return layout_of(view, (*LAYOUTS, CHANNELS_LAST)) or ":".join(map(str, (STRIDES, *view.strides)))


def _named(value: Any, kind: str) -> Any:
    if isinstance(value, str) and kind.startswith(("ScalarType", "MemoryFormat")):
        return value.removeprefix("torch.")
    return value


def torch_case(call: TorchCall) -> Case:
    """Raises Inexpressible or Malformed."""
    catalogue, name, inplace = _operator(_overload(call))
    schema = catalogue[name].torch.schemas[inplace]
    pairs = list(zip(schema["arguments"], call.arguments, strict=True))
    tensors = {one["name"]: _as_tensor(value) for one, (_, value) in pairs if is_tensor(one)}
    views = list(views_in(tuple(tensors.values())))
    attrs = _presence(schema, tensors, len(views)) | {
        one["name"]: spelled(one["type"], _named(value, one["type"]))
        for one, (theirs, value) in pairs
        if one in attributes_of(schema) and theirs not in call.at_default - call.required
    }
    if any(view.contents != ANY for view in views):
        attrs["contents"] = spell_value("+".join(view.contents for view in views))
    if call.gradients:
        attrs["backward"] = "+".join(call.gradients)
    made = [] if tensors else list(call.outputs[:1])
    only_if(views or made, "it has no tensor")
    dtypes = [parse_dtype(view.dtype) for view in views or made]
    shapes = [view.shape for view in views or (made if call.get("size") is not None else ())]
    layout = "+".join(map(_layout, views)) or LAYOUTS[0]
    case = make_case(name, dtypes, shapes, inplace, layout, attrs, catalogue=catalogue)
    resolve(case, catalogue)
    return case
