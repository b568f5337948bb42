"""The implementations that a sweep names, and which of them an operator has."""

from __future__ import annotations

import inspect
import os
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from aclbench.errors import InputError, at, quote, unknown
from aclbench.ids import function_of
from aclbench.model import OWN_IMPLS
from aclbench.ops.code import Code
from aclbench.ops.operator import Operator
from aclbench.own.params import parse_params, variants
from aclbench.parsing.values import split_impls


class Impl(NamedTuple):
    """Only a user's function has more than a name."""

    name: str
    function: str = ""
    folder: str = ""


DEFAULT = Impl("")


def _parse_impl(text: str, folder: Path) -> Impl:
    if tuned := re.fullmatch(r"(.+)\[([^][]+)\]", text):
        one, params = _parse_impl(tuned[1], folder), parse_params([tuned[2]])
        if len(names := variants(one.name, params)) > 1:
            raise InputError(f"{quote(text)} has several values of a parameter; give those with --param")
        return one._replace(name=names[0])
    source, colon, function = text.replace("\uff1a", ":").rpartition(":")
    source, function = source.strip(), function.strip()
    if source.endswith(".py") or os.sep in source:
        path = folder / os.path.expanduser(source)
        source, folder = path.name.removesuffix(".py"), path.parent
    if not all(part.isidentifier() for part in function.split(".")) or (colon and not source):
        raise InputError(
            f"{quote(text)} is not an implementation; give aclnn, torch, or a function as my_kernels:my_norm"
        )
    if not colon:
        return Impl(text)
    if (name := function.rpartition(".")[2]) in OWN_IMPLS:
        raise InputError(f"the function {quote(text)} has the name of aclbench's own {name}; rename it")
    return Impl(name, f"{source}:{function}", os.path.abspath(folder))


def parse_impls(text: str, folder: Path = Path()) -> list[Impl]:
    """A module is looked for in `folder` first."""
    return [_parse_impl(item, folder) for item in split_impls(text)]


def home_of(function: Any, what: str, example: str) -> tuple[str, Path]:
    """The module and file from which another process can load a Python object."""
    module = sys.modules.get(getattr(function, "__module__", ""))
    name, file = getattr(module, "__name__", "__main__"), getattr(module, "__file__", None)
    if name == "__main__" or not file or "<" in getattr(function, "__qualname__", "<"):
        raise InputError(
            f"{what} {quote(getattr(function, '__name__', function))} is measured in another process, which "
            "can load it only from the top level of a file of its own. Put it in one (in a notebook, begin "
            f"its cell with `%%writefile mine.py`), and give {example}"
        )
    return name, Path(file)


def impl_of(function: Any) -> Impl:
    """Of a function from Python."""
    example = f'impl="mine:{getattr(function, "__name__", "function")}"'
    module, file = home_of(function, "the function", example)
    found = [name for name, one in vars(sys.modules[module]).items() if one is function]
    if not found:
        raise InputError(
            f"{quote(function.__qualname__)} has no name of its own in {quote(file)}; wrap it in a function "
            'there or in another file, and give that as impl="module:function"'
        )
    depth = module.count(".") + (inspect.getmodulename(file) == "__init__")
    name = function.__name__ if function.__name__ in found else found[0]
    return _parse_impl(f"{module}:{name}", file.parents[depth])


def _own(op: Operator) -> Sequence[str]:
    return op.impls or OWN_IMPLS


def impls_of(op: Operator, given: Sequence[Impl]) -> list[str]:
    """The names, for an operator or a benchmark. With none given, a benchmark has all its own."""
    if given == (DEFAULT,):
        return list(op.impls) or [""]
    names: list[str] = []
    for one in given:
        name, own = one.name if one.function or op.impls else one.name.lower(), _own(op)
        if one.function or (op.impls and name != function_of(name) in map(function_of, own)):
            names.append(name)
        else:
            names += [variant for variant in own if name in (variant, function_of(variant))]
    return names


def functions_among(impls: Iterable[Impl], ops: Sequence[Operator], place: str) -> list[Code]:
    """The user's functions. A name that stands for nothing, or for two things, is refused."""
    own = dict.fromkeys(function_of(name) for op in ops for name in _own(op))
    functions: dict[str, Impl] = {}
    with at(place):
        for one in impls:
            if not one.function:
                if not any(impls_of(op, [one]) for op in ops):
                    remedy = f"give {', '.join(own)}, or a function as module:function in --impl"
                    raise unknown("implementation", one.name, own, remedy)
            elif (one := one._replace(name=function_of(one.name))).name in own or functions.setdefault(
                one.name, one
            ) != one:
                raise InputError(
                    f"{quote(one.function)} and another implementation are both named {quote(one.name)}; "
                    "rename one"
                )
    return [
        Code(name=one.name, function=one.function, folder=one.folder, place=place, benchmark=None)
        for one in functions.values()
    ]
