"""A sweep from the arguments and flags of `run`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from aclbench.errors import InputError, at, quote
from aclbench.model import AttrValue
from aclbench.ops.catalogue import GROUPS, USERS_GROUP, Catalogue, is_selector
from aclbench.ops.custom import Definition, catalogue_of, require_references
from aclbench.sweep import values
from aclbench.sweep.commas import Commas
from aclbench.sweep.files import presets, read_sweep
from aclbench.sweep.opsfile import distinct, read_operators
from aclbench.sweep.spec import EVERY_OP, NUMERIC, Axes, Sweep, check_attr, read_axis

Target = str | os.PathLike[str]


def _is_list(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)


def _size_text(value: Any) -> str:
    """A whole float, such as 1e6, is a size."""
    is_float = isinstance(value, Real) and not isinstance(value, Integral)
    return str(int(value) if is_float and float(value).is_integer() else value)


def _shape_text(value: Any) -> str:
    return f"[{', '.join(map(_size_text, value))}]" if _is_list(value) else _size_text(value)


def _shape_texts(value: Any, outermost: bool = True) -> list[str]:
    """Numbers in a list are one shape. A list of shapes is several cases, and inside that, one per input."""
    if not _is_list(value):
        return [] if value is None else [_size_text(value)]
    items = list(value)
    if not any(_is_list(item) or isinstance(item, str) for item in items):
        return [_shape_text(items)] if items or isinstance(value, tuple) or not outermost else []
    if not outermost and any(map(_is_list, items)):
        return ["+".join(map(_shape_text, items))]
    return [text for item in items for text in _shape_texts(item, outermost=False)]


def _texts(key: str, value: Any) -> list[str]:
    """A flag's values as text. From Python they may be numbers, and a shape may be a tuple of them."""
    if value is None:
        return []
    if isinstance(value, Mapping):
        return [f"{name}={text}" for name, given in value.items() for text in _texts(key, given)]
    if key == "shape":
        return _shape_texts(value)
    if not _is_list(value):
        return [_size_text(value) if key in ("numel", "size") else str(value)]
    return [text for item in value for text in _texts(key, item)]


def _is_file(target: str) -> bool:
    return target.lower().endswith((".yaml", ".yml")) or os.sep in target or os.path.isfile(target)


def read_operator_files(paths: Target | Iterable[Target] | None) -> tuple[Definition, ...]:
    """What `--ops-file` gives."""
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths or ()
    return distinct(found for path in listed for found in read_operators(Path(os.path.expanduser(path))))


def _read_sweep(targets: Sequence[str], operators: tuple[Definition, ...]) -> tuple[Sweep, list[str]]:
    """The sweep among the targets, or an empty one, and the targets that name operators."""
    shipped, catalogue = presets(), catalogue_of(operators)
    sweeps, names = [], []
    for target in targets:
        word = target.lower()
        if word in shipped:
            sweeps.append(replace(read_sweep(shipped[word], operators), name=word, preset=True))
        elif catalogue.lookup(target) is None and word not in GROUPS and _is_file(target):
            sweeps.append(read_sweep(Path(target).expanduser(), operators))
        else:
            names += values.split_list(target)
    if len(sweeps) > 1:
        first, second = (quote(sweep.name) for sweep in sweeps[:2])
        raise InputError(f"{first} and {second} are both sweeps; run one at a time")
    return (sweeps[0] if sweeps else Sweep(" ".join(targets), operators=operators)), names


def _named(names: Sequence[str], catalogue: Catalogue) -> Axes:
    axes = Axes()
    for name in names:
        if catalogue.lookup(name) is None and not is_selector(name):
            hint = f"`aclbench ops` lists the operators, and the presets are {', '.join(presets())}"
            raise catalogue.unknown(name, "operator or preset", [*presets(), *GROUPS], hint)
        axes = axes.add("op", read_axis("op", name, catalogue))
    return axes


def build_sweep(targets: Sequence[Target], flags: Mapping[str, Any]) -> Sweep:
    """`flags` has the axis flags of `run` and `ops_file` by name, None where not given."""
    operators = read_operator_files(flags.get("ops_file"))
    texts = [os.fspath(target) for target in targets] or [USERS_GROUP if operators else "quick"]
    sweep, names = _read_sweep(texts, operators)
    axes = {key: flags[key] for key in flags if key != "ops_file"}
    sweep = _with_flags(sweep, _named(names, sweep.catalogue), axes)
    require_references(sweep.operators)
    return sweep


def _with_attrs(axes: Axes, texts: Iterable[str], ops: Sequence[str], catalogue: Catalogue) -> Axes:
    attrs: dict[str, list[AttrValue]] = {}
    for text in texts:
        for name, parsed in values.parse_attrs(text, catalogue).items():
            attrs.setdefault(name, []).extend(parsed)
    for name, parsed in attrs.items():
        check_attr(name, ops, catalogue)
        axes = axes.add_attr(EVERY_OP, name, parsed)
    return axes


def _with_flags(sweep: Sweep, axes: Axes, flags: Mapping[str, Any]) -> Sweep:
    ops = [op for op, _ in axes.ops or [op for part in (sweep.axes, *sweep.cases) for op in part.ops]]
    commas = Commas()
    for key, given in flags.items():
        texts = _texts(key, given)
        for text in texts if key in NUMERIC else ():
            commas.check(text, f"--{key}", shape=key == "shape")
        with at(f"--{key}"):
            if key == "attr":
                axes = _with_attrs(axes, texts, ops, sweep.catalogue)
            elif key == "size":
                for name, parsed in (item for text in texts for item in values.parse_sizes(text).items()):
                    axes = axes.add_size(name, parsed)
            elif texts:
                axes = axes.add(
                    key, (value for text in texts for value in read_axis(key, text, sweep.catalogue))
                )
    for op, spelled_inplace in axes.ops:
        if spelled_inplace and axes.inplace == (False,):
            raise InputError(
                f'--inplace: "no" contradicts the in-place name given for {op}; drop one of them'
            )
    return replace(sweep, flags=axes)
