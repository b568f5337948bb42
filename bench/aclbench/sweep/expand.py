"""From a sweep to its list of cases."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from aclbench.errors import InputError
from aclbench.model import Case
from aclbench.ops.calls import make_case
from aclbench.ops.catalogue import CATALOGUE
from aclbench.sweep.spec import Axes, Sweep
from aclbench.sweep.values import ALL

MAX_CASES = 200_000

_DEFAULTS = Axes(
    dtypes=(("float16",), ("bfloat16",), ("float32",)),
    shapes=tuple(((2**power,),) for power in range(8, 23, 2)),
    inplace=(False, True),
    layouts=("contiguous",),
    caches=("cold",),
)
_SINGLE_DEFAULTS = replace(_DEFAULTS, inplace=(False,))


def _factors(axes: Axes, op: str, spelled_inplace: bool) -> list[Sequence[Any]]:
    """The lists whose product is the operator's cases. Cache comes last, so that twins are neighbours."""
    every = [(dtype,) for dtype in CATALOGUE[op].dtypes]
    dtypes = list(dict.fromkeys(d for item in axes.dtypes for d in (every if item == ALL else [item])))
    attrs = [[(name, value) for value in given] for name, given in axes.attrs_of(op).items()]
    return [
        [True] if spelled_inplace else axes.inplace,
        dtypes,
        axes.layouts,
        axes.shapes,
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
    spelled = {
        "out": CATALOGUE[case.op].result(case.dtypes),
        **CATALOGUE[case.op].scalars,
        **dict(case.attrs),
    }
    return (
        (not axes.dtypes or ALL in axes.dtypes or any(_same(case.dtypes, d) for d in axes.dtypes))
        and (not axes.shapes or any(_same(case.shapes, s) for s in axes.shapes))
        and (not axes.inplace or case.inplace in axes.inplace)
        and (not axes.layouts or case.layout in axes.layouts)
        and (not axes.caches or case.cache in axes.caches)
        and all(spelled[name] in given for name, given in axes.attrs_of(case.op).items())
    )


def _same(collapsed: tuple[Any, ...], given: tuple[Any, ...]) -> bool:
    return given in (collapsed, collapsed * len(given))


def _excluded(case: Case, axes: Axes) -> bool:
    """An exclusion by attribute says nothing about operators that lack the attribute."""
    return matches(case, axes) and (not axes.attrs or bool(axes.attrs_of(case.op)))


def expand(sweep: Sweep) -> list[Case]:
    """The sweep's distinct cases, in order."""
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
