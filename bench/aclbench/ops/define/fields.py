"""What every short form may say of an operator, as flat keywords, and the record that they make."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict

from aclbench.ops.call import Call
from aclbench.ops.foreign.listed import ListedKernel
from aclbench.ops.geometry import Values
from aclbench.ops.operator import (
    Aliases,
    Binder,
    Calling,
    CallReader,
    Checking,
    Checksums,
    Cost,
    Expected,
    InTorch,
    KernelReader,
    Operator,
    Own,
    Promotion,
    Rule,
    Support,
)
from aclbench.ops.tensors import Range

_PARTS = {
    "calling": Calling,
    "support": Support,
    "check": Checking,
    "cost": Cost,
    "torch": InTorch,
    "aliases": Aliases,
}


class Fields(TypedDict, total=False):
    """Each is described in the part of `Operator` that has it."""

    groups: tuple[str, ...]
    forms: tuple[bool, ...]
    own: Own
    # Calling
    promotion: Promotion
    derived: Mapping[str, Callable[[Call], Any]]
    main_output: str
    through_torch: bool
    to_function: Sequence[str] | None
    # Support
    dtypes: tuple[str, ...]
    usual_dtypes: tuple[str, ...]
    documented: tuple[str, ...]
    families: tuple[str, ...]
    out_dtypes: tuple[str, ...]
    typed_scalars: tuple[str, ...]
    rule: Rule
    limits: Callable[[Call, str], object]
    # Checking
    expected: Expected | None
    held_bytes: Callable[[Call], int]
    domain: Callable[[Call], Sequence[Range]]
    prepare: Callable[[Any, Call, Any], object] | None
    undefined: Rule
    slack: Callable[[Call], float]
    gain: Callable[[Call], float]
    two_references: bool
    random: Callable[[Any, Call, Any], str | None]
    checksums: Checksums
    # Cost
    unread: Callable[[Values], tuple[str, ...]]
    flops: Callable[[Call], int] | None
    product: bool
    factors: tuple[int, ...]
    # InTorch
    since_torch: str
    on_npu: Binder
    # Aliases
    recorded: Mapping[str, CallReader]
    of_kernel: KernelReader
    kernels: tuple[str, ...]
    profiled: Mapping[str, KernelReader]
    includes: tuple[str, ...]
    namesakes: tuple[str, ...]
    from_kernel: Callable[[ListedKernel], ListedKernel]
    same_as: str


def record(fields: Mapping[str, Any]) -> Operator:
    """Each field goes to the part that has its name."""
    rest = dict(fields)
    inputs = [p.name for p in rest["parameters"] if p.role in ("input", "inout")]
    attributes = [p.name for p in (*rest["parameters"], *rest.get("unpassed", ())) if p.default is not None]
    rest.setdefault("to_function", list(dict.fromkeys([*inputs, *attributes])))
    parts = {
        name: part(**{one.name: rest.pop(one.name) for one in dataclasses.fields(part) if one.name in rest})
        for name, part in _PARTS.items()
    }
    return Operator(**rest, **parts)
