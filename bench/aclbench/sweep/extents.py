"""The shapes and named sizes that a sweep's axes give one operator."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from aclbench.errors import InputError, unknown
from aclbench.model import Sizes
from aclbench.ops.catalogue import Catalogue
from aclbench.ops.geometry import Shapes
from aclbench.ops.operator import Operator
from aclbench.ops.sizes import OWN, Template, Values, combinations
from aclbench.sweep import formulas
from aclbench.sweep.spec import Axes


class Extent(NamedTuple):
    shapes: Shapes
    sizes: Sizes = ()


def _filled(template: Template | None, names: Iterable[str], values: Values) -> list[Extent]:
    found = [
        Extent(template.filled(sizes) if template else (), sizes)
        for sizes in combinations(names, values, formulas.read)
    ]
    if any(math.prod(size or 1 for size in shape) > 2**56 for extent in found for shape in extent.shapes):
        raise InputError("the sizes make a shape of too many elements; the limit is 2^56")
    return found


def extents(op: Operator, item: Shapes | Template | str, given: Values) -> list[Extent]:
    """For one value of the shape axis. A word stands for the operator's own, with the given sizes."""
    if isinstance(item, Template):
        return _filled(item, item.names, given)
    if not isinstance(item, str):
        return [Extent(item)]
    named = op.geometry.named
    if named is None or (op.geometry.usual and not named.large.keys() & {n.removeprefix(OWN) for n in given}):
        return list(map(Extent, op.geometry.sizes(item)))
    template = Template.of(named.shapes) if named.shapes else None
    return _filled(template, named.large, {**named.values(item), **given})


def require_used(parts: Sequence[Axes], catalogue: Catalogue, others: Iterable[str]) -> None:
    """Refuse a size that no shape, operator or formula has, which is most likely misspelled."""
    known = dict.fromkeys(formulas.names_in(others))
    for axes in parts:
        for item in axes.shapes:
            if isinstance(item, Template):
                known |= dict.fromkeys(item.names)
            for op, _ in axes.ops if isinstance(item, str) else ():
                known |= dict.fromkeys(named.large if (named := catalogue[op].geometry.named) else ())
        known |= dict.fromkeys(formulas.names_in([*axes.formulas, *(own[0] for own in axes.sizes.values())]))
    for name in (name for axes in parts for name in axes.sizes if name.removeprefix(OWN) not in known):
        remedy = "" if known else f"put it in a shape, as with --shape {name}x1024"
        raise unknown("size", name, known, remedy)
