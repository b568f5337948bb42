"""An operator as data, and one call of it with every tensor worked out."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from aclbench.dtypes import DTYPES
from aclbench.model import AttrValue, Case, Shape
from aclbench.ops.geometry import Geometry, Values
from aclbench.ops.signature import Parameter

# The catalogue is read where torch is not loaded, so it is handed the module and its tensors untyped.
Tensor = Any
Results = Any  # as torch returns them: a tensor, or a tuple if there are several
Eager = Callable[..., Callable[[], object]]
Promotion = Callable[[Sequence[str], Values], str]

FLOATS = ("float16", "bfloat16", "float32")
OUT_OF_PLACE, IN_PLACE, BOTH_FORMS = (False,), (True,), (False, True)
# Results nearer to zero than this are held to its absolute error, since kernels get them by subtraction.
SMALLEST_SCALE = 0.25


class Range(NamedTuple):
    """Where an input's values are drawn from."""

    low: float
    high: float
    step: float = 0
    """If set, values are `low` plus whole steps, so that rounding cannot carry one across a jump."""
    non_finite: bool = False
    """Whether infinities and NaN are mixed in."""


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
    name: str
    summary: str
    groups: tuple[str, ...]
    """Its families of operators. In the code, "family" alone means one of SoCs."""
    parameters: tuple[Parameter, ...]
    """Of the query. The in-place form has the same without the output."""
    forms: tuple[bool, ...]
    dtypes: tuple[str, ...]
    """Unless the operator is established, only those that we can check: others are tried too."""
    promotion: Promotion
    """The natural output dtype, from the dtypes of the inputs that have none fixed, and the attributes."""
    domain: Callable[[Call], Sequence[Range]]
    """A range for each input; the last serves the rest."""
    reference: Callable[..., Results] | None
    """(call, *inputs), the inputs widened to float64, complex128 or int64."""
    eager: Eager | None
    """(torch, call, inputs, *outputs): a function that computes into the outputs."""
    torch: str | None = None
    """The same operation in torch, such as `add(self, other, alpha=alpha)`."""
    geometry: Geometry = field(default_factory=Geometry)
    derived: Mapping[str, Callable[[Call], Any]] = field(default_factory=dict)
    unread: Callable[[Values], tuple[str, ...]] = lambda values: ()
    """Inputs that the kernel has no need to read, such as the destination of a copy."""
    flops: Callable[[Call], int] | None = None

    documented: tuple[str, ...] = ()
    """The SoC families on which its dtypes are established from the vendor's source and API page."""
    out_dtypes: tuple[str, ...] = tuple(DTYPES)
    typed_scalars: tuple[str, ...] = ()
    """Scalars whose type counts, so that 1.0 is not 1 beside integer tensors."""
    rule: Callable[[Call], str | None] = lambda call: None
    """The operator's own rule, if the call breaks it."""
    undefined: Callable[[Call], str | None] = lambda call: None
    """Why the vendor does not settle the result of this call, if so."""

    scale: Callable[[Call], float] = lambda call: SMALLEST_SCALE
    """The size of terms that can cancel, whose rounding error then remains in a small result."""
    slack: Callable[[Call], float] = lambda call: 0.0
    """An absolute error that is allowed in every dtype, where the kernel may approximate."""
    gain: Callable[[Call], float] = lambda call: 1.0
    """How many times the usual error is allowed, where the operator magnifies the rounding of a scalar."""
    definition: Mapping[str, Any] | None = None
    """What a user's own operator was built from."""

    @property
    def established(self) -> bool:
        return bool(self.documented)

    @cached_property
    def input_parameters(self) -> tuple[Parameter, ...]:
        return tuple(p for p in self.parameters if p.kind == "input")

    @cached_property
    def output_parameters(self) -> tuple[Parameter, ...]:
        return tuple(p for p in self.parameters if p.kind == "output")

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        return tuple(p.name for p in self.input_parameters)

    @cached_property
    def scalars(self) -> Mapping[str, AttrValue]:
        """The attributes and their defaults."""
        return {p.name: p.default for p in self.parameters if p.default is not None}

    @property
    def usual_dtypes(self) -> tuple[str, ...]:
        """Those of a sweep that names none."""
        if self.definition:
            return self.dtypes
        return tuple(d for d in self.dtypes if d in FLOATS) if self.dtypes[0] in FLOATS else self.dtypes[:1]

    def api(self, inplace: bool) -> str:
        return f"aclnn{'Inplace' * inplace}{self.name}"

    def signature(self, inplace: bool) -> tuple[Parameter, ...]:
        return tuple(p for p in self.parameters if not (inplace and p.kind == "output"))

    def spread_dtype(self, dtype: str) -> tuple[str, ...]:
        return tuple(p.dtype or dtype for p in self.input_parameters)

    def spread_shape(self, shape: Shape) -> tuple[Shape, ...]:
        return self.geometry.spread(shape) if self.geometry.spread else (shape,) * len(self.inputs)

    def operands(self, dtypes: Sequence[str]) -> Sequence[str]:
        """The dtypes of the inputs that have none fixed."""
        if len(dtypes) != len(self.inputs):
            return dtypes
        return [d for d, p in zip(dtypes, self.input_parameters, strict=True) if not p.dtype] or dtypes

    def result(self, dtypes: Sequence[str], attrs: Values | None = None) -> str:
        """The natural output dtype."""
        return self.promotion(self.operands(dtypes), {**self.scalars, **(attrs or {})})


@dataclass(frozen=True)
class Call:
    case: Case
    op: Operator
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]  # the first input, in place
    scalars: Values
    """The attributes as they are passed: an array is a tuple."""
    result_dtype: str

    @property
    def api(self) -> str:
        return self.op.api(self.case.inplace)

    @property
    def output(self) -> TensorSpec:
        return self.outputs[0]

    @property
    def tensors(self) -> tuple[TensorSpec, ...]:
        """Every tensor that has storage of its own."""
        return self.inputs if self.case.inplace else (*self.inputs, *self.outputs)

    @property
    def output_positions(self) -> range:
        """Where the outputs are among `tensors`."""
        return range(1) if self.case.inplace else range(len(self.inputs), len(self.tensors))

    @property
    def bytes(self) -> int:
        """Each input that is read at all read once, and each output written once."""
        unread = self.op.unread(self.scalars)
        read = [spec for spec, name in zip(self.inputs, self.op.inputs, strict=True) if name not in unread]
        return sum(spec.bytes for spec in (*read, *self.outputs))

    @property
    def flops(self) -> int | None:
        return self.op.flops(self) if self.op.flops else None

    @property
    def unlisted_dtype(self) -> str | None:
        """An input's dtype that the catalogue does not list for the operator, if there is one."""
        given = self.op.operands([spec.dtype for spec in self.inputs])
        return next((dtype for dtype in given if dtype not in self.op.dtypes), None)

    def value(self, name: str) -> Any:
        """An attribute, or what the operator derives under that name."""
        return self.op.derived[name](self) if name in self.op.derived else self.scalars[name]
