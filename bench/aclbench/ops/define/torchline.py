"""An operation of torch written as text, such as `add(self, other, alpha=alpha)`.

Its words are the operator's inputs, attributes and derived values. One such line gives the reference and the
eager kernel of both forms.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from typing import Any

from aclbench.dtypes import is_exact
from aclbench.ops.call import Call
from aclbench.ops.operator import Eager, Results
from aclbench.ops.tensors import Tensor


def _function(torch: Any, name: str) -> Any:
    """The binding with the least overhead. Only `torch.ops` has the backward operators."""
    if name.startswith("aten."):
        return getattr(torch.ops.aten, name.removeprefix("aten."))
    homes = (
        (torch.Tensor, torch._C._nn, torch) if name.endswith("_") else (torch, torch._C._nn, torch._C._linalg)
    )
    return getattr(next((home for home in homes if hasattr(home, name)), torch), name)


def bind(torch: Any, text: str, call: Call, inputs: Sequence[Tensor], inplace: bool = False) -> partial[Any]:
    tree = ast.parse(text, mode="eval").body
    assert isinstance(tree, ast.Call)
    tensors = dict(zip(call.op.inputs, inputs, strict=True))

    def value(node: ast.expr) -> Any:
        if not isinstance(node, ast.Name):
            return ast.literal_eval(node)
        return tensors[node.id] if node.id in tensors else call.value(node.id)

    function = _function(torch, ast.unparse(tree.func) + ("_" if inplace else ""))
    return partial(function, *map(value, tree.args), **{str(k.arg): value(k.value) for k in tree.keywords})


def reference(text: str) -> Callable[..., Results]:
    def compute(call: Call, *wide: Tensor) -> Results:
        exact, operands = is_exact(call.result_dtype), []
        for tensor, spec, parameter in zip(wide, call.inputs, call.op.input_parameters, strict=True):
            if spec.dtype == "bool" and (exact or parameter.dtype):
                operands.append(tensor.bool())
            else:
                operands.append(tensor.double() if is_exact(spec.dtype) and not exact else tensor)
        # Whoever passes tensors has loaded torch already.
        return bind(import_module("torch"), text, call, operands, False not in call.op.forms)()

    return compute


def eager(text: str) -> Eager:
    def prepare(torch: Any, call: Call, inputs: Sequence[Tensor], out: Tensor) -> Callable[[], object]:
        if call.op.elementwise:
            # torch lets a rank-0 tensor take the other's dtype; aclnn promotes it like any tensor.
            inputs = [t.reshape(1) if t.dim() < min(1, out.dim()) else t for t in inputs]
        function = bind(torch, text, call, inputs, call.case.inplace)
        if call.case.inplace:
            return function
        overloads = function.func.overloads() if text.startswith("aten.") else ()  # type: ignore[attr-defined]
        return partial(function, **{"grad_input" if "grad_input" in overloads else "out": out})

    return prepare


def copying(compute: Callable[[], Results], outputs: Sequence[Tensor]) -> Callable[[], object]:
    """For an operation that cannot be given its outputs: its time includes a copy into each."""

    def run() -> None:
        results = compute()
        for out, result in zip(outputs, results if len(outputs) > 1 else [results], strict=True):
            out.copy_(result)

    return run


def eager_by_copy(text: str) -> Eager:
    return lambda torch, call, inputs, *outputs: copying(bind(torch, text, call, inputs), outputs)
