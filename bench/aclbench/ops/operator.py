"""An operator as data, and one call of it with every tensor worked out."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from aclbench.dtypes import DTYPES
from aclbench.model import Case, Number, Shape

# The catalogue is read where torch is not loaded, so it is handed the module and its tensors untyped.
Tensor = Any
Eager = Callable[[Any, "Call", Sequence[Tensor], Tensor], Callable[[], object]]


@dataclass(frozen=True)
class TensorSpec:
    """A view that starts at the beginning of its own storage."""

    dtype: str
    shape: Shape
    strides: tuple[int, ...]
    storage_numel: int

    @property
    def numel(self) -> int:
        return math.prod(self.shape)

    @property
    def bytes(self) -> int:
        return self.numel * DTYPES[self.dtype].size

    @property
    def storage_bytes(self) -> int:
        return self.storage_numel * DTYPES[self.dtype].size


@dataclass(frozen=True)
class Operator:
    """The query's parameters are the inputs, then the scalars, then `out` unless the call is in place."""

    name: str
    summary: str
    inputs: tuple[str, ...]
    dtypes: tuple[str, ...]
    documented: tuple[str, ...]
    """The SoC families on which the vendor's API page lists it."""
    result: Callable[[Sequence[str]], str]
    """The natural output dtype for some input dtypes."""
    out_dtypes: tuple[str, ...]
    domain: Callable[[Call], tuple[float, float]]
    """The range from which inputs are drawn."""
    reference: Callable[..., Tensor]
    """(call, *inputs), the inputs widened to float64, complex128 or int64."""
    eager: Eager
    """(torch, call, inputs, out): a function that computes into `out` and allocates no result."""
    scalars: Mapping[str, Number] = field(default_factory=dict)
    typed_scalars: tuple[str, ...] = ()
    """Scalars that must be castable to the result, so that 1.0 is not 1 beside integer tensors."""
    rule: Callable[[Call], str | None] = lambda call: None
    """The operator's own rule, if the call breaks it."""
    undefined: Callable[[Call], str | None] = lambda call: None
    """Why the vendor does not settle the result of this call, if so."""
    cancellation: Callable[[Call], float] = lambda call: 0.0
    """The size of terms that can cancel, whose rounding error then remains in a small result."""

    def api(self, inplace: bool) -> str:
        return f"aclnn{'Inplace' * inplace}{self.name}"


@dataclass(frozen=True)
class Call:
    case: Case
    op: Operator
    inputs: tuple[TensorSpec, ...]
    output: TensorSpec  # the first input, in place
    scalars: Mapping[str, Number]

    @property
    def api(self) -> str:
        return self.op.api(self.case.inplace)

    @property
    def result_dtype(self) -> str:
        return self.op.result([spec.dtype for spec in self.inputs])

    @property
    def tensors(self) -> tuple[TensorSpec, ...]:
        """Every tensor that has storage of its own."""
        return self.inputs if self.case.inplace else (*self.inputs, self.output)

    @property
    def bytes(self) -> int:
        """Each input read once and the output written once."""
        return sum(spec.bytes for spec in self.inputs) + self.output.bytes
