"""An operator as data, and one call of it with every tensor worked out."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any, NamedTuple

from aclbench.dtypes import ORDINARY, bytes_of
from aclbench.model import AttrValue, Case, Shape
from aclbench.ops.expected import Piece, Precision
from aclbench.ops.geometry import Geometry, Values
from aclbench.ops.own.code import Code
from aclbench.ops.signature import Parameter
from aclbench.ops.tensors import Range, TensorSpec
from aclbench.socs import FAMILIES

Results = Any  # as torch returns them: a tensor, or a tuple if there are several
Eager = Callable[..., Callable[[], object]]
Promotion = Callable[[Sequence[str], Values], str]

FLOATS = ("float16", "bfloat16", "float32")
OUT_OF_PLACE, IN_PLACE, BOTH_FORMS = (False,), (True,), (False, True)


@dataclass(frozen=True)
class EntryPoint:
    """One form of an operator in one of its versions."""

    api: str
    parameters: tuple[Parameter, ...]
    inplace: bool = False
    serves: Callable[[Call, str | None], object] = lambda call, family: True
    """Whether torch_npu would take it for this call on this family, if it is installed."""


class Given(NamedTuple):
    """A case, as an operator that states its own arguments gets it."""

    dtypes: tuple[str, ...]
    shapes: tuple[Shape, ...]
    sizes: Mapping[str, int]  # empty if it has shapes
    attrs: Values
    inplace: bool
    layouts: tuple[str, ...]

    @property
    def dtype(self) -> str:
        return self.dtypes[0]


class Typed(NamedTuple):
    """An aclScalar of a set dtype. A plain number goes as int64, double or bool."""

    value: float
    dtype: str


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
    since_torch: str | None = None
    """The release from which `eager` runs every case, where the oldest that aclbench runs on does not."""
    on_npu: Callable[[Any, Call, Any], Callable[[], Any]] | None = None
    """(torch, call, the inputs by name): a function that makes the call as a model does through torch_npu.

    It gives the results in their order or by name. Without this, the line `torch` is that call.
    """
    geometry: Geometry = field(default_factory=Geometry)
    derived: Mapping[str, Callable[[Call], Any]] = field(default_factory=dict)
    unread: Callable[[Values], tuple[str, ...]] = lambda values: ()
    """Inputs that the kernel has no need to read, such as the destination of a copy."""
    flops: Callable[[Call], int] | None = None
    product: bool = False
    """Whether the cube units do its arithmetic, so that the compute roof limits it too."""

    documented: tuple[str, ...] = ()
    """The SoC families on which its dtypes are established from the vendor's source and API page."""
    families: tuple[str, ...] = FAMILIES
    """Those that its API page lists, or that its kernel is built for. A preset tries it on no others."""
    out_dtypes: tuple[str, ...] = ORDINARY
    typed_scalars: tuple[str, ...] = ()
    """Scalars whose type counts, so that 1.0 is not 1 beside integer tensors."""
    rule: Callable[[Call], str | None] = lambda call: None
    """The operator's own rule, if the call breaks it."""
    undefined: Callable[[Call], str | None] = lambda call: None
    """Why the vendor does not settle the result of this call, if so."""

    slack: Callable[[Call], float] = lambda call: 0.0
    """An absolute error that is allowed in every dtype, where the kernel may approximate."""
    gain: Callable[[Call], float] = lambda call: 1.0
    """How many times the usual error is allowed, where the operator magnifies the rounding of a scalar."""
    definition: Mapping[str, Any] | None = None
    """What a user's own operator was built from."""
    benchmark: Code | None = None
    """Of a benchmark, whose tensors are known only once the worker has made its inputs."""
    arguments: Callable[[Given], Mapping[str, Any]] | None = None
    """States the call by the parameters' names: a TensorSpec, a list of them, a Same, or a value.

    An attribute need not be stated, and any other pointer that is left out is NULL. A case that breaks a
    rule raises Malformed. Without this, each `input` is a dense tensor of the case's shape and dtype.
    """
    versions: tuple[EntryPoint, ...] = ()
    """In torch_npu's order of preference. Without any, each form has one, which is named for the operator."""
    choices: tuple[Parameter, ...] = ()
    """Not passed: attributes that decide the arguments, or an empty output for a call that has no tensor."""
    expected: Callable[[Call, Any, Precision], Piece | Iterable[Piece]] | None = None
    """In place of `reference`: (call, the inputs by name, precision) gives the results, or pieces."""
    main_output: str | None = None
    """The one that `numel` and `out_dtype` describe, if that is not the first."""
    two_references: bool = False
    """Whether a result may also pass by being no worse than `expected` in the second precision."""
    prepare: Callable[[Any, Call, Any], object] | None = None
    """(torch, call, the inputs by name) overwrites those that depend on others, as a forward result does."""
    random: Callable[[Any, Call, Any], str | None] | None = None
    """In place of a reference: (torch, call, every tensor by name) says why no draw gives this result."""
    checksums: Callable[[Call, Any, Callable[[Any], Any]], Any] | None = None
    """(call, the inputs by name, fold) gives `fold` of the result, at a small part of the reference's cost.

    `fold` widens a tensor and makes weighted sums of parts of its last axis.
    """
    compare: Callable[[Call, Sequence[Any], Sequence[Any]], str | None] | None = None
    """In place of the bounds: (call, inputs, outputs) says what is wrong, by the user's own comparison."""

    @property
    def established(self) -> bool:
        return bool(self.documented)

    @property
    def is_own(self) -> bool:
        """Whether the user defined it, in an operator file or as a benchmark."""
        return bool(self.definition or self.benchmark)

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
    def attributes(self) -> Mapping[str, Parameter]:
        return {p.name: p for p in (*self.parameters, *self.choices) if p.default is not None}

    @cached_property
    def scalars(self) -> Mapping[str, AttrValue]:
        """The attributes' defaults."""
        return {name: p.default for name, p in self.attributes.items() if p.default is not None}

    @cached_property
    def entry_points(self) -> tuple[EntryPoint, ...]:
        in_place = tuple(p for p in self.parameters if p.role != "output")
        return self.versions or tuple(
            EntryPoint(f"aclnnInplace{self.name}", in_place, True)
            if inplace
            else EntryPoint(f"aclnn{self.name}", self.parameters)
            for inplace in self.forms
        )

    @property
    def usual_dtypes(self) -> tuple[str, ...]:
        """Those of a sweep that names none."""
        if self.benchmark and (declared := self.benchmark["benchmark"]):
            return tuple(declared["dtypes"])
        if self.definition:
            return self.dtypes
        return tuple(d for d in self.dtypes if d in FLOATS) if self.dtypes[0] in FLOATS else self.dtypes[:1]

    def api(self, inplace: bool) -> str:
        """The preferred entry point of a form."""
        return next(entry.api for entry in self.entry_points if entry.inplace == inplace)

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


Place = int | tuple[int, ...]


@dataclass(frozen=True)
class Call:
    """The tree of arguments. Its tensors lie flat in `tensors`, and `places` says whose they are."""

    case: Case
    op: Operator
    inputs: tuple[TensorSpec, ...]
    """The tensors that have contents before the call."""
    results: tuple[TensorSpec, ...]
    """Those that it only writes."""
    updated: tuple[int, ...]
    """The inputs that it overwrites."""
    places: Mapping[str, Place]
    scalars: Values
    """The attributes as they are passed: an array is a tuple."""
    result_dtype: str
    values: Values = field(default_factory=dict)
    """What the operator stated beside the tensors."""
    code: Code | None = None
    """The user's function that makes the call, or the benchmark that has it."""
    scratch: tuple[int, ...] = ()
    """Inputs that it may overwrite with anything."""

    def entry_points(self, family: str | None) -> list[EntryPoint]:
        """Those that can make this call, the preferred first."""
        return [e for e in self.op.entry_points if e.inplace == self.case.inplace and e.serves(self, family)]

    @cached_property
    def tensors(self) -> tuple[TensorSpec, ...]:
        """Every tensor that has storage of its own."""
        return (*self.inputs, *self.results)

    @cached_property
    def output_positions(self) -> tuple[int, ...]:
        """Where the outputs are among `tensors`."""
        return (*range(len(self.inputs), len(self.tensors)), *self.updated)

    @cached_property
    def outputs(self) -> tuple[TensorSpec, ...]:
        return tuple(self.tensors[position] for position in self.output_positions)

    @property
    def output(self) -> TensorSpec:
        return self.outputs[0]

    @property
    def numel(self) -> int:
        """What is written of the first output, or of all the list that it is in."""
        first = self.output_positions[0]
        members = next((p for p in self.places.values() if isinstance(p, tuple) and first in p), (first,))
        return sum(self.tensors[place].numel_written for place in members)

    @property
    def bytes(self) -> int:
        """What the call has to read of each input, once, and to write of each output, once."""
        read = sum(bytes_of(spec.dtype, spec.numel_read) for spec in self.inputs)
        return read + sum(bytes_of(spec.dtype, spec.numel_written) for spec in self.outputs)

    @property
    def flops(self) -> int | None:
        return self.op.flops(self) if self.op.flops else None

    @property
    def unlisted_dtype(self) -> str | None:
        """An input's dtype that the catalogue does not list for the operator, if there is one."""
        own = self.case.dtypes[:1]
        given = own if self.op.arguments else self.op.operands([spec.dtype for spec in self.inputs])
        return next((dtype for dtype in given if dtype not in self.op.dtypes), None)

    def value(self, name: str) -> Any:
        """What is passed for a parameter that is no tensor. None is NULL."""
        return (
            self.op.derived[name](self)
            if name in self.op.derived
            else {**self.scalars, **self.values}.get(name)
        )

    def name_of(self, position: int) -> str:
        """A tensor's name, with its index if it is in a list."""
        names = {
            member: name if isinstance(place, int) else f"{name}[{index}]"
            for name, place in self.places.items()
            for index, member in enumerate([place] if isinstance(place, int) else place)
        }
        return names[position]

    def named(self, tensors: Sequence[Any]) -> Any:
        """The first of `tensors`, or all, as attributes by the parameters' names. An absent one is None."""
        found: dict[str, Any] = {p.name: None for p in self.op.parameters if p.role}
        for name, place in self.places.items():
            if isinstance(place, int) and place < len(tensors):
                found[name] = tensors[place]
            elif isinstance(place, tuple) and max(place, default=0) < len(tensors):
                found[name] = [tensors[member] for member in place]
        return SimpleNamespace(**found)

    @cached_property
    def specs(self) -> Any:
        return self.named(self.tensors)

    def plain(self) -> Call:
        """As torch's own kernels can make it."""
        inputs, results = (tuple(spec.plain() for spec in specs) for specs in (self.inputs, self.results))
        return replace(self, inputs=inputs, results=results)
