"""Calls that an operator's own `torch` line describes, such as `add(self, other, alpha=alpha)`."""

from __future__ import annotations

import ast
from dataclasses import replace
from functools import cache

from aclbench.dtypes import is_exact
from aclbench.model import AttrValue
from aclbench.ops.catalogue import BUILT_IN
from aclbench.ops.foreign.proposal import (
    NOT_IN_CATALOGUE,
    OTHER_ARGUMENTS,
    Inexpressible,
    Proposal,
    joined,
    only_if,
)
from aclbench.ops.foreign.torchcalls import TorchCall, View
from aclbench.ops.foreign.views import OTHER_STRIDES, gives, layouts_of, lies_as, unexpanded
from aclbench.ops.geometry import broadcast
from aclbench.ops.operator import Operator
from aclbench.ops.signature import EVERY_AXIS
from aclbench.store.grouped import grouped

# These say only what the result is like, which is checked for every case.
OF_THE_RESULT = {"out", "grad_input", "dtype", "input_dtype"}


@cache
def _lines() -> dict[str, list[tuple[Operator, ast.Call]]]:
    """By torch's name."""
    trees = (
        (op, ast.parse(op.aliases.line, mode="eval").body) for op in BUILT_IN.values() if op.aliases.line
    )
    calls = [(op, tree) for op, tree in trees if isinstance(tree, ast.Call)]
    return grouped(calls, lambda line: ast.unparse(line[1].func).removeprefix("aten."))


def _attribute(name: str, value: object, first: View) -> AttrValue | None:
    """One spelling for the last axis and for all axes, so that like calls share a case."""
    if name == "dim" and isinstance(value, int | tuple | None):
        rank = max(1, len(first.shape))
        axes = sorted(axis % rank for axis in ((value,) if isinstance(value, int) else value or ()))
        return -1 if axes == [rank - 1] else joined(axes) if axes else EVERY_AXIS
    if isinstance(value, bool) or (name == "keepdim" and value is None):
        return int(bool(value))
    return value if isinstance(value, int | float) else None


def _as_read(op: Operator, inputs: list[View], output: View) -> list[View]:
    """The inputs of an elementwise operator as its kernel gets them."""
    if not op.elementwise:
        return inputs
    least = [unexpanded(view) for view in inputs]
    if broadcast([view.shape for view in least]) == output.shape:
        inputs = least
    ranked = next((view for view in inputs if view.shape and view.dtype != "bool"), None)
    # torch lets a rank-0 tensor take the other's dtype; aclnn promotes it like any tensor.
    return [
        replace(view, dtype=ranked.dtype)
        if ranked
        and not view.shape
        and view.dtype != "bool"
        and is_exact(view.dtype) >= is_exact(ranked.dtype)
        else view
        for view in inputs
    ]


def _read(op: Operator, line: ast.Call, call: TorchCall) -> Proposal | None:
    names = [name for name, _ in call.arguments]
    # An overload may end before the line does, as `sum(self)` before `sum(self, dim, keepdim)`.
    places = [*(name for name in names if name not in OF_THE_RESULT), *[""] * len(line.args)]
    words = [*zip(places, line.args, strict=False), *((str(k.arg), k.value) for k in line.keywords)]
    if set(names) - {name for name, _ in words} - call.at_default - OF_THE_RESULT:
        return None
    if any(call.get(name) != word.value for name, word in words if isinstance(word, ast.Constant)):
        return None
    given = {word.id: call.get(name) for name, word in words if isinstance(word, ast.Name)}
    inputs = [given[name] for name in op.inputs]
    if not all(isinstance(view, View) for view in inputs):
        return None
    read = {name: _attribute(name, given[name], inputs[0]) for name in op.scalars if name in given}
    attrs = {name: value for name, value in read.items() if value is not None}
    if len(attrs) < len(read):
        return None
    only_if(lies_as(call.output) or not call.get("out"), OTHER_STRIDES)
    if call.get("dtype") or call.get("out"):
        attrs["out"] = call.output.dtype
    inputs = _as_read(op, inputs, call.output)
    layouts = layouts_of(inputs)
    dtypes, shapes = [view.dtype for view in inputs], [view.shape for view in inputs]
    return Proposal(
        op.name, dtypes, shapes, gives(call.output), attrs, layouts, inplace=call.inplace, has_strides=True
    )


def by_line(call: TorchCall) -> Proposal:
    """Of the first operator whose line has the call's tensors and attributes."""
    only_if(call.stem in _lines(), NOT_IN_CATALOGUE)
    proposal = next(filter(None, (_read(op, line, call) for op, line in _lines()[call.stem])), None)
    if proposal is None:
        raise Inexpressible(OTHER_ARGUMENTS)
    return proposal
