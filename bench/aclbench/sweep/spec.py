"""A sweep: a product of axes, single cases beside it, and exclusions."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from aclbench.errors import InputError, quote, unknown
from aclbench.model import AttrValue, Shape, StepCoverage
from aclbench.ops.catalogue import Catalogue
from aclbench.ops.code import Code
from aclbench.ops.geometry import SIZE_WORDS
from aclbench.ops.operator import Operator
from aclbench.ops.sizes import Template
from aclbench.own.build import catalogue_of
from aclbench.own.definition import Definition
from aclbench.parsing import values
from aclbench.sweep.formulas import OfSizes
from aclbench.sweep.impls import Impl, parse_impls

Attrs = Mapping[str, tuple[AttrValue, ...]]
EVERY_OP = "*"


@dataclass(frozen=True)
class Axes:
    """Values for some of the axes. An empty axis was not given."""

    ops: tuple[tuple[str, bool], ...] = ()  # the name, and whether it was spelled as the in-place form
    dtypes: tuple[tuple[str, ...], ...] = ()
    shapes: tuple[tuple[Shape, ...] | Template | str, ...] = ()  # or one of SIZE_WORDS
    inplace: tuple[bool, ...] = ()
    layouts: tuple[str, ...] = ()
    caches: tuple[str, ...] = ()
    attrs: Mapping[str, Attrs] = field(default_factory=dict)  # by operator, or EVERY_OP
    sizes: Mapping[str, tuple[int | str, ...]] = field(default_factory=dict)
    modes: tuple[str, ...] = ()
    impls: tuple[Impl, ...] = ()
    calls: int | str | None = None  # only in an entry of `cases`, where it may be a formula

    @property
    def formulas(self) -> list[str]:
        """Those of the calls and the attributes."""
        given = (value for attrs in self.attrs.values() for own in attrs.values() for value in own)
        calls = [self.calls] if isinstance(self.calls, str) else []
        return [*calls, *(value for value in given if isinstance(value, OfSizes))]

    def attrs_of(self, op: Operator) -> Attrs:
        takes = attr_names([op])
        shared = {name: v for name, v in self.attrs.get(EVERY_OP, {}).items() if name in takes}
        return {**shared, **self.attrs.get(op.name, {})}

    def over(self, base: Axes, catalogue: Catalogue) -> Axes:
        """These axes, with `base` for those not given."""
        given = {
            name: value for name, value in vars(self).items() if value and name not in ("attrs", "sizes")
        }
        ops = {op for op, _ in self.ops or base.ops} | (set(self.attrs) | set(base.attrs)) - {EVERY_OP}
        attrs = {op: {**base.attrs_of(catalogue[op]), **self.attrs_of(catalogue[op])} for op in ops}
        shared = {**base.attrs.get(EVERY_OP, {}), **self.attrs.get(EVERY_OP, {})}
        return replace(base, **given, attrs={**attrs, EVERY_OP: shared}, sizes={**base.sizes, **self.sizes})

    def add(self, key: str, more: Iterable[Any]) -> Axes:
        """These axes with `more` on the one that `key` of READERS feeds. It copies, so add all at once."""
        axis = READERS[key][0]
        merged: dict[str, Any] = {axis: tuple(dict.fromkeys((*getattr(self, axis), *more)))}
        return replace(self, **merged)

    def add_size(self, name: str, more: Iterable[int | str]) -> Axes:
        given = tuple(dict.fromkeys((*self.sizes.get(name, ()), *more)))
        if len(given) > 1 and any(isinstance(value, str) for value in given):
            raise InputError(f"the size {name} follows another and has further values; keep one or the other")
        return replace(self, sizes={**self.sizes, name: given})

    def add_attr(self, op: str, name: str, more: Iterable[AttrValue]) -> Axes:
        attrs = self.attrs.get(op, {})
        return replace(self, attrs={**self.attrs, op: {**attrs, name: (*attrs.get(name, ()), *more)}})


@dataclass(frozen=True)
class StepFormulas:
    """What a sweep says of each of its steps, in formulas of its sizes."""

    tokens: str | None = None
    weights: str | None = None
    cache: str | None = None
    collectives: tuple[tuple[str, str, str], ...] = ()  # the name, the calls and the bytes
    notes: tuple[tuple[str, str], ...] = ()  # when it holds, and its text

    @property
    def texts(self) -> list[str]:
        counts = (text for _, *own in self.collectives for text in own)
        return [
            *filter(None, (self.tokens, self.weights, self.cache)),
            *counts,
            *(when for when, _ in self.notes),
        ]


@dataclass(frozen=True)
class Sweep:
    name: str
    axes: Axes = field(default_factory=Axes)
    cases: tuple[Axes, ...] = ()
    exclude: tuple[Axes, ...] = ()
    flags: Axes = field(default_factory=Axes)
    """Replaces axes of the product and filters `cases`."""
    preset: bool = False
    operators: tuple[Definition, ...] = ()
    """The definitions of the user's own."""
    code: tuple[Code, ...] = ()
    """The user's benchmarks, and the functions among the implementations."""
    step: StepCoverage | None = None
    of_steps: StepFormulas = field(default_factory=StepFormulas)
    rules: tuple[tuple[str, str], ...] = ()
    """Conditions on the sizes, each with what to tell the user if it does not hold."""

    @property
    def formulas(self) -> list[str]:
        """Those of the whole sweep, apart from its sizes'."""
        return [*self.of_steps.texts, *(condition for condition, _ in self.rules)]

    @cached_property
    def catalogue(self) -> Catalogue:
        return catalogue_of(self.operators, self.code)

    @property
    def tries_undocumented(self) -> bool:
        """An operator that the user names is tried where the vendor does not document it."""
        return not self.preset or bool(self.flags.ops)


def _parse_shape(text: str) -> list[tuple[Shape, ...] | Template | str]:
    word = text.strip().lower()
    return [word if word in SIZE_WORDS else values.parse_template(text)]


READERS: dict[str, tuple[str, Callable[[str], Iterable[Any]]]] = {
    "op": ("ops", values.split_list),
    "dtype": ("dtypes", values.parse_dtypes),
    "shape": ("shapes", _parse_shape),
    "numel": ("shapes", values.parse_numels),
    "inplace": ("inplace", values.parse_inplace),
    "layout": ("layouts", values.parse_layouts),
    "cache": ("caches", values.parse_caches),
    "mode": ("modes", values.parse_modes),
    "impl": ("impls", parse_impls),
}


NUMERIC = ("shape", "numel", "attr", "size")  # where a comma may be meant to group digits


def read_axis(key: str, text: str, catalogue: Catalogue) -> Iterable[Any]:
    found = READERS[key][1](text)
    if key == "op":
        return [(op.name, inplace) for name in found for op, inplace in catalogue.select(name)]
    return found


def attr_names(ops: Iterable[Operator]) -> list[str]:
    return [*dict.fromkeys(name for op in ops for name in op.scalars), "out"]


def check_attr(name: str, ops: Iterable[str], catalogue: Catalogue) -> None:
    """Refuse an attribute that none of `ops` takes."""
    ops = list(dict.fromkeys(ops))
    takes = attr_names(catalogue[op] for op in ops)
    if name in takes:
        return
    owners = [op.name for op in catalogue.values() if name in op.scalars]
    if owners:
        raise InputError(
            f"{quote(name)} is not an attribute of {', '.join(ops[:5])}; "
            f"remove it, or measure an operator that has it, such as {owners[0]}"
        )
    raise unknown("attribute", name, takes)
