"""An operator as data."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from aclbench.dtypes import ORDINARY
from aclbench.model import AttrValue, Case, Shape
from aclbench.ops.code import Code
from aclbench.ops.expected import Piece, Precision
from aclbench.ops.foreign.kernels import KernelTensors
from aclbench.ops.foreign.listed import ListedInputs, ListedKernel
from aclbench.ops.foreign.proposal import Proposal
from aclbench.ops.foreign.torchcalls import TorchCall
from aclbench.ops.geometry import Geometry, Values
from aclbench.ops.schemas import Schema
from aclbench.ops.signature import Parameter
from aclbench.ops.tensors import AROUND_ZERO, Range
from aclbench.socs import FAMILIES

if TYPE_CHECKING:
    from aclbench.ops.call import Call

Results = Any  # as torch returns them: a tensor, or a tuple if there are several
Eager = Callable[..., Callable[[], object]]
Promotion = Callable[[Sequence[str], Values], str]
Rule = Callable[["Call"], str | None]
Binder = Callable[[Any, "Call", Any], Callable[[], Any]]
Expected = Callable[["Call", Any, Precision], Piece | Iterable[Piece]]
Checksums = Callable[["Call", Any, Callable[[Any], Any]], Any]
CallReader = Callable[["Operator", TorchCall], Iterable[Proposal | TorchCall]]
"""A call of torch that it yields is read by the lines."""
KernelReader = Callable[["Operator", KernelTensors], Iterable[Proposal]]
ListedReader = Callable[["Operator", ListedInputs], Iterable[Proposal]]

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


class Tree(NamedTuple):
    """A call's arguments by the parameters' names: each a TensorSpec, a list of them, a Same, or a value.

    An attribute need not be stated, and any other pointer that is left out is NULL.
    """

    arguments: Mapping[str, Any]
    operands: Sequence[str]  # the dtypes that must be among the operator's
    result_dtype: str | None = None  # the natural one, where the output may be cast to another


@dataclass(frozen=True, kw_only=True)
class Calling:
    """How a case becomes a call."""

    tree: Callable[[Operator, Case, Values], Tree]
    """Given the attributes as they are passed. A case that breaks a rule raises Malformed."""
    spell_dtypes: Callable[[Operator, Sequence[str]], tuple[str, ...]]
    spell_shapes: Callable[[Operator, Sequence[Shape]], tuple[Shape, ...]]
    """These two give the one spelling that ids have."""
    promotion: Promotion
    """The natural output dtype, from the dtypes of the inputs that have none fixed, and the attributes."""
    derived: Mapping[str, Callable[[Call], Any]] = field(default_factory=dict)
    unpassed: tuple[Parameter, ...] = ()
    """Attributes that decide the arguments, or an empty output for a call that has no tensor."""
    main_output: str | None = None
    """The one that `numel` and `out_dtype` describe, if that is not the first."""
    keeps_descriptors: bool = False
    """Whether a query is known to leave them as they were, so that the next one may use them again."""
    through_torch: bool = False
    """Whether torch_npu builds the C calls. Its entry points are then only names, with no signature in C."""
    to_function: Sequence[str] | None = None
    """What a user's function for it takes, where that is known."""


@dataclass(frozen=True, kw_only=True)
class Support:
    """Which calls CANN takes."""

    dtypes: tuple[str, ...] = FLOATS
    """Unless it is `documented`, only those that we can check."""
    tries_other_dtypes: bool = False
    usual_dtypes: tuple[str, ...] = ()
    """Those of a sweep that names none, if not the floats."""
    documented: tuple[str, ...] = ()
    """The SoC families on which its dtypes are established from the vendor's source and API page."""
    families: tuple[str, ...] = FAMILIES
    """Those that its API page lists, or that its kernel is built for. A preset tries it on no others."""
    out_dtypes: tuple[str, ...] = ORDINARY
    typed_scalars: tuple[str, ...] = ()
    """Scalars whose type counts, so that 1.0 is not 1 beside integer tensors."""
    rule: Rule = lambda call: None
    """The operator's own rule, if the call breaks it."""
    limits: Callable[[Call, str], object] = lambda call, family: None
    """Raises Malformed if the family's kernel cannot take a call that a CPU or a GPU can."""


@dataclass(frozen=True, kw_only=True)
class Checking:
    """Its inputs, its reference, and how near to that a result must be."""

    expected: Expected | None = None
    """The reference: (call, the inputs by name, precision) gives the results, or pieces of them."""
    held_bytes: Callable[[Call], int] = lambda call: 0
    """Roughly the host memory that the reference takes for what it cannot cut into pieces."""
    domain: Callable[[Call], Sequence[Range]] = lambda call: (AROUND_ZERO,)
    """A range for each input; the last serves the rest."""
    prepare: Callable[[Any, Call, Any], object] | None = None
    """(torch, call, the inputs by name) overwrites those that depend on others, as a forward result does."""
    undefined: Rule = lambda call: None
    """Why the vendor does not settle the result of this call, if so."""
    slack: Callable[[Call], float] = lambda call: 0.0
    """An absolute error that is allowed in every dtype, where the kernel may approximate."""
    gain: Callable[[Call], float] = lambda call: 1.0
    """How many times the usual error is allowed, where the operator magnifies the rounding of a scalar."""
    two_references: bool = False
    """Whether a result may also pass by being no worse than `expected` in the second precision."""
    random: Callable[[Any, Call, Any], str | None] | None = None
    """In place of a reference: (torch, call, every tensor by name) says why no draw gives this result."""
    checksums: Checksums | None = None
    """(call, the inputs by name, fold) gives `fold` of the result, at a small part of the reference's cost.

    `fold` widens a tensor and makes weighted sums of parts of its last axis.
    """
    compare: Callable[[Call, Sequence[Any], Sequence[Any]], str | None] | None = None
    """In place of the bounds: (call, inputs, outputs) says what is wrong, by the user's own comparison."""


@dataclass(frozen=True, kw_only=True)
class Cost:
    unread: Callable[[Values], tuple[str, ...]] = lambda values: ()
    """Inputs that the kernel has no need to read, such as the destination of a copy."""
    flops: Callable[[Call], int] | None = None
    product: bool = False
    """Whether the cube units do its arithmetic, so that the compute roof limits it too."""
    factors: tuple[int, ...] = (0,)
    """The inputs of a product whose dtypes settle the one in which it multiplies."""


@dataclass(frozen=True, kw_only=True)
class InTorch:
    text: str | None = None
    """What a CPU or a GPU runs, such as `add(self, other, alpha=alpha)`."""
    kernel: Eager | None = None
    """(torch, call, inputs, *outputs): a function that computes into the outputs."""
    since_torch: str | None = None
    """The release from which that runs every case, where the oldest that aclbench runs on does not."""
    schemas: Mapping[bool, Schema] = field(default_factory=dict)
    """By form, where only torch knows its results. `measure.learning` then completes each call."""
    on_npu: Binder | None = None
    """(torch, call, the inputs by name): a function that makes the call as a model does through torch_npu.

    It gives the results in their order or by name. Without this, `text` is that call.
    """


@dataclass(frozen=True, kw_only=True)
class Aliases:
    """Its names elsewhere. A reader yields the cases that a call or a kernel may stand for."""

    line: str | None = None
    """A call of torch that is read back word by word."""
    recorded: Mapping[str, CallReader] = field(default_factory=dict)
    """By torch's name, without the mark of the in-place form. These come before any line."""
    of_kernel: KernelReader | None = None
    """Reads a kernel that has its name or one of `kernels`, or that is all that its entry point launches."""
    kernels: tuple[str, ...] = ()
    profiled: Mapping[str, KernelReader] = field(default_factory=dict)
    """Readers of further kernels. These and `kernels` go by a kernel's type without its version."""
    includes: tuple[str, ...] = ()
    """Kernels that its call launches beside the one that is read, and whose work its case therefore has."""
    namesakes: tuple[str, ...] = ()
    """Kernels that have its name and do other work."""
    of_listed: ListedReader
    """Reads the tensors of one of the vendor's test cases."""
    from_kernel: Callable[[ListedKernel], ListedKernel] = lambda kernel: kernel
    """Makes the arguments of the vendor's test of a kernel those of the entry point."""
    spellings: tuple[str, ...] = ()
    """Other names by which a sweep asked for it."""
    same_as: str | None = None
    """An operator whose case of the same shapes is the same work."""


@dataclass(frozen=True, kw_only=True)
class Own:
    """What the user wrote."""

    place: str
    folder: str
    python: Mapping[str, str] = field(default_factory=dict)  # `module:function`, by its key in the file
    definition: Mapping[str, Any] | None = None  # plain data, from which another process builds the operator
    workload: Code | None = None  # it makes the tensors, which only the worker then knows
    impls: tuple[str, ...] = ()  # its own, where it has neither an entry point nor a form in torch


@dataclass(frozen=True, kw_only=True)
class Operator:
    """The short forms in `ops.define` and `own` build it."""

    name: str
    summary: str
    groups: tuple[str, ...]
    """Its families of operators. In the code, "family" alone means one of SoCs."""
    parameters: tuple[Parameter, ...]
    forms: tuple[bool, ...]
    entry_points: tuple[EntryPoint, ...]
    """In torch_npu's order of preference."""
    geometry: Geometry
    elementwise: bool = False
    """Whether the inputs broadcast, and each element of the result stands alone."""
    own: Own | None = None
    calling: Calling
    support: Support
    check: Checking
    cost: Cost
    torch: InTorch
    aliases: Aliases

    @property
    def established(self) -> bool:
        return bool(self.support.documented)

    @property
    def workload(self) -> Code | None:
        return self.own.workload if self.own else None

    @property
    def impls(self) -> tuple[str, ...]:
        return self.own.impls if self.own else ()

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
        return {p.name: p for p in (*self.parameters, *self.calling.unpassed) if p.default is not None}

    @cached_property
    def scalars(self) -> Mapping[str, AttrValue]:
        """The attributes' defaults."""
        return {name: p.default for name, p in self.attributes.items() if p.default is not None}

    @property
    def usual_dtypes(self) -> tuple[str, ...]:
        dtypes = self.support.dtypes
        floats = tuple(dtype for dtype in dtypes if dtype in FLOATS)
        return self.support.usual_dtypes or (floats if dtypes[0] in FLOATS else dtypes[:1])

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
        return self.calling.promotion(self.operands(dtypes), {**self.scalars, **(attrs or {})})
