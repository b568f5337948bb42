"""A benchmark, as the user's file holds it. Only a process that may load torch makes one."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, TypeVar

from aclbench.dtypes import DTYPES
from aclbench.errors import InputError, quote
from aclbench.model import Sizes
from aclbench.ops.code import Declared
from aclbench.ops.sizes import combinations

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(eq=False)
class Benchmark:
    name: str
    inputs: Callable[..., Any]
    sizes: Mapping[str, Sequence[int | str]]
    dtypes: Sequence[str]
    tolerance: float
    counts: Mapping[str, Callable[..., float]]
    """The functions for `bytes` and `flops`, where given."""
    random: bool = False
    implementations: dict[str, Callable[..., Any]] = field(default_factory=dict)
    expected: Callable[..., Any] | None = None
    comparison: Callable[..., Any] | None = None

    def impl(self, function: Function, name: str | None = None) -> Function:
        """Add an implementation, under the function's own name unless another is given."""
        name = getattr(function, "__name__", "") if name is None else name
        if not (callable(function) and name.isidentifier()):
            raise InputError(
                f"{quote(name or function)} is no function with a name; "
                f'put `@{self.name}.impl` before a def, or write `{self.name}.impl(function, name="mine")`'
            )
        if name in self.implementations:
            raise InputError(f"{self.name} has two implementations named {quote(name)}; rename one")
        self.implementations[name] = function
        return function

    def reference(self, function: Function) -> Function:
        """Set what the implementations are checked against. It runs on the CPU, in float64."""
        if self.expected:
            raise InputError(f"{self.name} has two references; remove one")
        self.expected = function
        return function

    def compare(self, function: Function) -> Function:
        """Judge with `function(got, expected, *inputs)`, which may return False or raise AssertionError."""
        if self.comparison:
            raise InputError(f"{self.name} has two comparisons; remove one")
        self.comparison = function
        return function

    def given(self, function: Callable[..., Any], sizes: Sizes, dtype: str) -> Any:
        """Call a function with those of a case's sizes and dtype that it names."""
        keywords = {**dict(sizes), "dtype": getattr(import_module("torch"), DTYPES[dtype].held_as or dtype)}
        return function(**{name: value for name, value in keywords.items() if takes(function, name)})

    def arguments(self, sizes: Sizes, dtype: str) -> tuple[Any, ...]:
        made = self.given(self.inputs, sizes, dtype)
        return made if isinstance(made, tuple) else (made,)

    def argument_names(self) -> list[str] | None:
        """From the smallest case. If its inputs cannot be made, each case's row will say why."""
        least = {name: sorted(values)[:1] for name, values in self.sizes.items()}
        try:
            made = self.arguments(combinations(least, least)[0], self.dtypes[0])
        except (Exception, SystemExit):
            return None
        return [f"{type(one).__name__.lower()}{place}" for place, one in enumerate(made, 1)]

    def declared(self, arguments: list[str] | None) -> Declared:
        return Declared(
            summary=(inspect.getdoc(self.inputs) or "").partition("\n")[0],
            sizes={name: list(values) for name, values in self.sizes.items()},
            dtypes=list(self.dtypes),
            takes_dtype=takes(self.inputs, "dtype"),
            has_flops="flops" in self.counts,
            impls=list(self.implementations),
            arguments=arguments,
        )


def takes(function: Callable[..., Any], name: str) -> bool:
    parameters = inspect.signature(function).parameters
    return name in parameters or any(one.kind == one.VAR_KEYWORD for one in parameters.values())
