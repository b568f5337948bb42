"""A case from its id: `Op[_]/dtype/shape[/layout][/attrs][/warm][/graph][/impl=NAME]`."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from aclbench.errors import InputError, at, quote
from aclbench.ids import KERNEL, impl_in_id
from aclbench.model import CACHES, CHANNELS_LAST, LAYOUTS, MODES, STRIDES, Case
from aclbench.ops.calls import make_case
from aclbench.ops.catalogue import Catalogue
from aclbench.parsing import values
from aclbench.sweep.impls import parse_impls
from aclbench.sweep.spec import Axes, check_attr

_FORM = "an id is Op[_]/dtype/shape[/layout][/attrs][/warm][/graph][/impl=NAME], as `aclbench show` prints it"


def is_id(text: str) -> bool:
    """By its dtype, since a sweep file's path has slashes too."""
    if "/" in text and not os.path.exists(text) and not text.lower().endswith((".yaml", ".yml", ".py")):
        with suppress(InputError):
            return text.startswith(KERNEL) or bool(values.parse_dtypes(text.split("/")[1]))
    return False


def _with_part(axes: Axes, part: str, catalogue: Catalogue) -> Axes:
    ((op, _),) = axes.ops
    if part in CACHES or part in MODES:
        return axes.add("cache" if part in CACHES else "mode", [part])
    if part.startswith("impl="):
        return axes.add("impl", parse_impls(part.removeprefix("impl=")))
    if re.split("[+:]", part)[0] in (*LAYOUTS, CHANNELS_LAST, STRIDES):
        return axes.add("layout", values.parse_layouts(part))
    if "=" not in part:
        if axes.shapes or axes.sizes:
            raise InputError(f"{quote(part)} is no part of an id; {_FORM}")
        return axes.add("shape", [values.parse_shapes(part)])
    if part[0].isupper():
        return replace(axes, sizes={name: (value,) for name, value in values.parse_stored_sizes(part)})
    for name, given in values.parse_attrs(part, catalogue).items():
        check_attr(name, [op], catalogue)
        axes = axes.add_attr(op, name, given)
    return axes


def parse_id(text: str, catalogue: Catalogue) -> Axes:
    """As an entry of `cases`. What the id leaves out stays open, so that a flag may give it."""
    with at(f"case {quote(text)}"):
        if text.startswith(KERNEL):
            raise InputError("is a profile's kernel and no call; `aclbench cases RUN` makes cases of those")
        name, dtype, *parts = filter(None, map(str.strip, text.split("/")))
        op, inplace = catalogue.find(name)
        axes = Axes(((op.name, inplace),), tuple(values.parse_dtypes(dtype)), inplace=(inplace,))
        for part in parts:
            axes = _with_part(axes, part, catalogue)
        if not (axes.shapes or axes.sizes or op.workload or (op.torch.schemas and op.geometry.named)):
            raise InputError(f"has no shape; {_FORM}")
    return axes


def case_of_row(row: Mapping[str, Any], catalogue: Catalogue) -> Case:
    given = values.parse_attrs(row["attrs"], catalogue) if row["attrs"] else {}
    attrs, dtypes = {name: listed[0] for name, listed in given.items()}, row["dtype"].split("+")
    by_sizes = "=" in row["shape"]
    named = row["shape"] if by_sizes else row["sizes"] if row["source"] == "measured" else None
    sizes = values.parse_stored_sizes(named) if named else ()
    shapes = values.parse_shapes(row["shape"]) if row["shape"] and not by_sizes else ()
    case = make_case(
        row["op"], dtypes, shapes, row["inplace"], row["layout"], attrs, row["cache"], catalogue, sizes
    )
    return replace(case, mode=row["mode"] or case.mode, impl=impl_in_id(row), calls=row["calls"])
