"""A benchmark, as the user's file holds it. Only a process that may load torch makes one."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from typing import Any, TypeVar

from aclbench.dtypes import DTYPES
from aclbench.errors import InputError, at, quote
from aclbench.model import Sizes
from aclbench.ops.code import NO_BACKWARD, Declared
from aclbench.ops.sizes import combinations
from aclbench.own.params import Params, parse_params, spelled, tunable, variants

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
    backward: Sequence[str] = (NO_BACKWARD,)
    params: dict[str, Params] = field(default_factory=dict)
    implementations: dict[str, Callable[..., Any]] = field(default_factory=dict)
    expected: Callable[..., Any] | None = None
    comparison: Callable[..., Any] | None = None

    def impl(self, function: Any = None, name: str | None = None, params: Any = None) -> Any:
        """Add an implementation, under the function's own name unless another is given.

        `params` has values for parameters that it declares with a default, as in `{"BLOCK": [64, 128]}`.
        """
        if function is None:
            return partial(self.impl, name=name, params=params)
        name = getattr(function, "__name__", "") if name is None else name
        if not (callable(function) and name.isidentifier()):
            raise InputError(
                f"{quote(name or function)} is no function with a name; "
                f'put `@{self.name}.impl` before a def, or write `{self.name}.impl(function, name="mine")`'
            )
        if name in self.implementations:
            raise InputError(f"{self.name} has two implementations named {quote(name)}; rename one")
        with at("params"):
            self.params[name] = parse_params(spelled(params))
            if odd := self.params[name].keys() - set(tunable(function)):
                raise InputError(f"{name} has no parameter {min(odd)} with a default; declare one")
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

    def given(self, function: Callable[..., Any], sizes: Sizes, dtype: str, **more: str) -> Any:
        """Call a function with those of a case's sizes and dtype that it names."""
        keywords = {
            **dict(sizes),
            **more,
            "dtype": getattr(import_module("torch"), DTYPES[dtype].held_as or dtype),
        }
        return function(**{name: value for name, value in keywords.items() if takes(function, name)})

    def arguments(self, sizes: Sizes, dtype: str) -> tuple[Any, ...]:
        return as_arguments(self.given(self.inputs, sizes, dtype))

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
            impls=[variant for name, params in self.params.items() for variant in variants(name, params)],
            tunable={
                name: tunable_beside(function, arguments) for name, function in self.implementations.items()
            },
            backward=list(self.backward),
            arguments=arguments,
        )


def takes(function: Callable[..., Any], name: str) -> bool:
    parameters = inspect.signature(function).parameters
    return name in parameters or any(one.kind == one.VAR_KEYWORD for one in parameters.values())


SETUP = "aclbench_setup"


def setup_of(function: Callable[..., Any]) -> Callable[..., Any] | None:
    """What `aclbench.setup` gave it."""
    return getattr(function, "__dict__", {}).get(SETUP)


def tunable_beside(function: Callable[..., Any], arguments: Sequence[str] | None) -> list[str]:
    """Its parameters that a case's arguments do not fill. What a set-up returns is not known yet."""
    return tunable(function, 0 if setup_of(function) else len(arguments or ()))


def as_arguments(made: Any) -> tuple[Any, ...]:
    return made if isinstance(made, tuple) else (made,)
