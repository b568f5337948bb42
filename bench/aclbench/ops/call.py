"""One call of an operator, with every tensor worked out."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any

from aclbench.dtypes import bytes_of
from aclbench.model import Case
from aclbench.ops.code import Code
from aclbench.ops.geometry import Values
from aclbench.ops.operator import EntryPoint, Operator
from aclbench.ops.tensors import TensorSpec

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
    operands: Sequence[str]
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
        return self.op.cost.flops(self) if self.op.cost.flops else None

    @property
    def unlisted_dtype(self) -> str | None:
        """An input's dtype that the catalogue does not list for the operator, if there is one."""
        return next((dtype for dtype in self.operands if dtype not in self.op.support.dtypes), None)

    def value(self, name: str) -> Any:
        """What is passed for a parameter that is no tensor. None is NULL."""
        return (
            self.op.calling.derived[name](self)
            if name in self.op.calling.derived
            else {**self.scalars, **self.values}.get(name)
        )

    def name_of(self, position: int) -> str:
        """A tensor's name, with its index if it is in a list."""
        names = {
            member: name if isinstance(place, int) else f"{name}[{index}]"
            for name, place in self.places.items()
            for index, member in enumerate([place] if isinstance(place, int) else place)
        }
        return str(self.values.get("names", {}).get(position, names[position]))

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
