"""From a sweep to its list of cases."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from aclbench.errors import InputError
from aclbench.model import Case
from aclbench.ops.calls import make_case, spell_dtypes, spell_shapes
from aclbench.ops.catalogue import CATALOGUE
from aclbench.ops.custom import using
from aclbench.ops.geometry import Shapes
from aclbench.ops.operator import Operator
from aclbench.sweep.spec import Axes, Sweep
from aclbench.sweep.values import ALL, FIRST, USUAL

MAX_CASES = 200_000

_DEFAULTS = Axes(
    dtypes=(USUAL,), shapes=("usual",), inplace=(False, True), layouts=("contiguous",), caches=("cold",)
)
_SINGLE_DEFAULTS = replace(_DEFAULTS, inplace=())


def _dtypes(axes: Axes, op: Operator) -> list[tuple[str, ...]]:
    own = {ALL: op.dtypes, USUAL: op.usual_dtypes, FIRST: op.dtypes[:1]}
    found = (
        d for item in axes.dtypes for d in ([(dtype,) for dtype in own[item]] if item in own else [item])
    )
    return list(dict.fromkeys(found))


def _shapes(axes: Axes, op: Operator) -> list[Shapes]:
    return [s for item in axes.shapes for s in (op.geometry.sizes(item) if isinstance(item, str) else [item])]


def _forms(axes: Axes, op: Operator) -> Sequence[bool]:
    """Those of the forms that exist. If only the other does, the case stays, and its row says so."""
    return [form for form in axes.inplace if form in op.forms] or axes.inplace or op.forms[:1]


def _factors(axes: Axes, op: str, spelled_inplace: bool) -> list[Sequence[Any]]:
    """The lists whose product is the operator's cases. Cache comes last, so that twins are neighbours."""
    operator = CATALOGUE[op]
    attrs = [[(name, value) for value in given] for name, given in axes.attrs_of(op).items()]
    return [
        [True] if spelled_inplace else _forms(axes, operator),
        _dtypes(axes, operator),
        axes.layouts,
        _shapes(axes, operator),
        *attrs,
        axes.caches,
    ]


def _cases(axes: Axes) -> Iterator[Case]:
    for op, spelled_inplace in axes.ops:
        for inplace, dtypes, layout, shapes, *attrs, cache in product(*_factors(axes, op, spelled_inplace)):
            yield make_case(op, dtypes, shapes, inplace, layout, dict(attrs), cache)


def matches(case: Case, axes: Axes) -> bool:
    """Whether the case has one of the given values on every axis that is given."""
    if axes.ops and not any(op == case.op and case.inplace >= inplace for op, inplace in axes.ops):
        return False
    op, attrs = CATALOGUE[case.op], dict(case.attrs)
    spelled = {"out": op.result(case.dtypes, attrs), **op.scalars, **attrs}
    dtypes = (spell_dtypes(op, given) for given in _dtypes(axes, op))
    shapes = (spell_shapes(op, given) for given in _shapes(axes, op))
    return (
        (not axes.dtypes or ALL in axes.dtypes or case.dtypes in dtypes)
        and (not axes.shapes or case.shapes in shapes)
        and (not axes.inplace or case.inplace in axes.inplace)
        and (not axes.layouts or case.layout in axes.layouts)
        and (not axes.caches or case.cache in axes.caches)
        and all(spelled[name] in given for name, given in axes.attrs_of(case.op).items())
    )


def _excluded(case: Case, axes: Axes) -> bool:
    """An exclusion by attribute says nothing about operators that lack the attribute."""
    return matches(case, axes) and (not axes.attrs or bool(axes.attrs_of(case.op)))


def expand(sweep: Sweep) -> list[Case]:
    """The sweep's distinct cases, in order."""
    with using(sweep.operators):
        return _expand(sweep)


def _expand(sweep: Sweep) -> list[Case]:
    shared = sweep.flags.over(sweep.axes)
    whole = [shared.over(_DEFAULTS)] if sweep.axes.ops or not sweep.cases else []
    singles = [single.over(shared).over(_SINGLE_DEFAULTS) for single in sweep.cases]
    count = sum(math.prod(map(len, _factors(axes, *op))) for axes in whole + singles for op in axes.ops)
    if count > MAX_CASES:
        raise InputError(
            f"{sweep.name}: the sweep has {count:,} cases and the limit is {MAX_CASES:,}; "
            "give fewer values on some axis, or split it into several runs"
        )
    found = [case for axes in whole for case in _cases(axes)]
    found += [case for axes in singles for case in _cases(axes) if matches(case, sweep.flags)]
    by_id = {case.id: case for case in found if not any(_excluded(case, rule) for rule in sweep.exclude)}
    if not by_id:
        raise InputError(f"{sweep.name}: no case is left after the flags and `exclude`; loosen them")
    return list(by_id.values())
