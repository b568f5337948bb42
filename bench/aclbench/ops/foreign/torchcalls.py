"""A call of torch as plain data."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from aclbench.model import Shape
from aclbench.ops.tensors import tensor_spec


@dataclass(frozen=True)
class View:
    """All that is kept of a tensor."""

    dtype: str
    shape: Shape
    strides: tuple[int, ...]
    device: str
    contents: str = "any"
    """As the attribute of that name has it, where integers must keep their values to be valid."""

    @property
    def numel(self) -> int:
        return math.prod(self.shape)

    def dense(self, shape: Sequence[int] | None = None) -> View:
        shape = self.shape if shape is None else tuple(shape)
        return replace(self, shape=shape, strides=tensor_spec(self.dtype, shape).strides)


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
    overload: str | None = None
    """As `aten.add_.Tensor`. The arguments are in its order."""
    gradients: tuple[str, ...] = ()
    """Where the call is that overload's backward pass: the arguments that get a gradient."""
    required: frozenset[str] = frozenset()
    flops: int = 0  # by torch's own counter
    bytes: int = 0  # of all its tensors
    looked_at: set[str] = field(default_factory=set, compare=False)
    """The arguments that a reader has asked for."""

    def __getitem__(self, name: str) -> Any:
        self.looked_at.add(name)
        return dict(self.arguments)[name]

    def get(self, name: str) -> Any:
        self.looked_at.add(name)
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

    def made_as(self, name: str, /, **arguments: Any) -> TorchCall:
        """Another call of torch, with the same outputs."""
        return TorchCall(name, tuple(arguments.items()), self.outputs)
