"""A sweep from the arguments and flags of `run`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from aclbench.errors import InputError, at, quote
from aclbench.ops.catalogue import GROUPS, is_selector, lookup, unknown_operator
from aclbench.sweep import values
from aclbench.sweep.files import presets, read_sweep
from aclbench.sweep.spec import EVERY_OP, Axes, Sweep, check_attr

Target = str | os.PathLike[str]


def _is_list(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)


def _texts(key: str, value: Any) -> list[str]:
    """A flag's values as text. From Python they may be numbers, and a shape may be a tuple of them."""
    if value is None:
        return []
    if isinstance(value, Mapping):
        return [f"{name}={text}" for name, given in value.items() for text in _texts(key, given)]
    if not _is_list(value):
        return [str(value)]
    items = list(value)
    sizes = all(not _is_list(item) and not isinstance(item, str) for item in items)
    if key == "shape" and sizes and (items or isinstance(value, tuple)):
        return [f"[{','.join(map(str, items))}]"]
    return [text for item in items for text in _texts(key, item)]


def _is_file(target: str) -> bool:
    return target.lower().endswith((".yaml", ".yml")) or os.sep in target or os.path.isfile(target)


def _read_targets(targets: Sequence[str]) -> tuple[Sweep, Axes]:
    shipped = presets()
    sweeps, named = [], Axes()
    for target in targets or ["quick"]:
        if target.lower() in shipped:
            sweeps.append(replace(read_sweep(shipped[target.lower()]), name=target.lower(), preset=True))
        elif lookup(target) is None and target.lower() not in GROUPS and _is_file(target):
            sweeps.append(read_sweep(Path(target).expanduser()))
        else:
            for name in values.split_list(target):
                if lookup(name) is None and not is_selector(name):
                    hint = f"`aclbench ops` lists the operators, and the presets are {', '.join(shipped)}"
                    raise unknown_operator(name, "operator or preset", [*shipped, *GROUPS], hint)
                named = named.add("op", name)
    if len(sweeps) > 1:
        first, second = (quote(sweep.name) for sweep in sweeps[:2])
        raise InputError(f"{first} and {second} are both sweeps; run one at a time")
    return (sweeps[0] if sweeps else Sweep(" ".join(targets))), named


def build_sweep(targets: Sequence[Target], flags: Mapping[str, Any]) -> Sweep:
    """`flags` has the axis flags of `run` by name, None where not given."""
    sweep, axes = _read_targets([os.fspath(target) for target in targets])
    ops = [op for op, _ in axes.ops or [op for part in (sweep.axes, *sweep.cases) for op in part.ops]]
    for key, given in flags.items():
        with at(f"--{key}"):
            for text in _texts(key, given):
                if key != "attr":
                    axes = axes.add(key, text)
                    continue
                for name, parsed in values.parse_attrs(text).items():
                    check_attr(name, ops)
                    axes = axes.add_attr(EVERY_OP, name, parsed)
    for op, spelled_inplace in axes.ops:
        if spelled_inplace and axes.inplace == (False,):
            raise InputError(
                f'--inplace: "no" contradicts the in-place name given for {op}; drop one of them'
            )
    return replace(sweep, flags=axes)
