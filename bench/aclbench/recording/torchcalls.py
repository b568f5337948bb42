"""A call of torch as plain data, and the cases that it may stand for."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from aclbench.model import AttrValue, Shape


@dataclass(frozen=True)
class View:
    """All that is kept of a tensor."""

    dtype: str
    shape: Shape
    strides: tuple[int, ...]
    device: str

    @property
    def numel(self) -> int:
        return math.prod(self.shape)


def views_in(value: object) -> Iterator[View]:
    if isinstance(value, View):
        yield value
    elif isinstance(value, tuple):
        for item in value:
            yield from views_in(item)


@dataclass(frozen=True)
class TorchCall:
    name: str
    """As torch has it, such as `add_`. Outside aten and npu, it has its namespace."""
    arguments: tuple[tuple[str, Any], ...] = ()
    """All of them, in the schema's order. A tensor is a View, and a list a tuple."""
    outputs: tuple[View, ...] = ()
    at_default: frozenset[str] = frozenset()
    unreadable: str | None = None
    """Why the rest is unknown, if it is."""

    def __getitem__(self, name: str) -> Any:
        return dict(self.arguments)[name]

    def get(self, name: str) -> Any:
        return dict(self.arguments).get(name)

    @property
    def inplace(self) -> bool:
        return self.name.endswith("_")

    @property
    def stem(self) -> str:
        return self.name.removesuffix("_")

    @property
    def output(self) -> View:
        return self.outputs[0]


@dataclass(frozen=True)
class Reading:
    """A case that is yet to be checked against what torch gave."""

    op: str
    dtypes: Sequence[str]
    shapes: Sequence[Shape]
    output: View
    """What the case's main output must be, in shape and dtype."""
    attrs: Mapping[str, AttrValue] = field(default_factory=dict)
    layouts: Sequence[str] = ("contiguous",)
    sizes: Mapping[str, int] = field(default_factory=dict)
    inplace: bool | None = None
    """None is the operator's first form."""
    assumed: Sequence[str | None] = ()


def joined(numbers: Sequence[int]) -> AttrValue:
    """An array as an attribute."""
    return numbers[0] if len(numbers) == 1 else "+".join(map(str, numbers))
