"""The operators by name: the built-in ones, and a user's own for as long as a run needs them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from fnmatch import fnmatchcase
from functools import reduce

from aclbench.errors import InputError, quote, unknown
from aclbench.ops.families import (
    activation,
    backward,
    binary,
    comparison,
    conversion,
    established,
    logical,
    matrix,
    normalization,
    reduction,
    scalar,
    ternary,
    unary,
)
from aclbench.ops.operator import Operator

_FILES = (
    established,
    unary,
    binary,
    scalar,
    comparison,
    logical,
    ternary,
    activation,
    backward,
    conversion,
    matrix,
    normalization,
    reduction,
)
BUILT_IN: Mapping[str, Operator] = {op.name: op for file in _FILES for op in file.OPERATORS}
EVERY_GROUP, USERS_GROUP = "all", "custom"
GROUPS = (*(file.__name__.rpartition(".")[2] for file in _FILES[1:]), USERS_GROUP)

_BY_KEY = {name.lower(): op for name, op in BUILT_IN.items()}
# A run sees only its own operators. The threads that it starts inherit no context, so they see those of every
# run in progress, among which a name has one meaning.
_own: ContextVar[Mapping[str, Operator] | None] = ContextVar("operators", default=None)
_in_progress: dict[object, Mapping[str, Operator]] = {}


def _joined(first: Mapping[str, Operator], second: Mapping[str, Operator]) -> Mapping[str, Operator]:
    return {**first, **second}


def _in_force() -> Mapping[str, Operator]:
    return _own.get() or reduce(_joined, list(_in_progress.values()) or [BUILT_IN])


class _Catalogue(Mapping[str, Operator]):
    def __getitem__(self, name: str) -> Operator:
        return _in_force()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(_in_force())

    def __len__(self) -> int:
        return len(_in_force())


CATALOGUE: Mapping[str, Operator] = _Catalogue()


def split_name(text: str) -> tuple[str, bool]:
    """A key that all spellings of an operator share, and whether this spelling means the in-place form."""
    name = re.sub(r"^(torch\.|aten::|aten\.|aclnn)|getworkspacesize$", "", text.strip().lower())
    key = re.sub(r"[_\s-]", "", name)
    return key.removeprefix("inplace"), name.endswith("_") or key.startswith("inplace")


def require_free(name: str) -> None:
    """Refuse a name for a user's operator that already selects something else."""
    key = split_name(name)[0]
    if key in _BY_KEY:
        raise InputError(
            f"{quote(name)} is the built-in {_BY_KEY[key].name}; remove the definition, since a custom "
            "package that shadows a built-in operator is measured without one"
        )
    if key in (*GROUPS, EVERY_GROUP):
        raise InputError(f"{quote(name)} is the name of a family of operators; give yours another")


def _with(operators: Iterable[Operator]) -> Mapping[str, Operator]:
    added = {op.name: op for op in operators}
    for name, op in added.items():
        require_free(name)
        if any(other.get(name, op).definition != op.definition for other in list(_in_progress.values())):
            raise InputError(
                f"another run in this process has its own {quote(name)}; wait for it, or rename one"
            )
    return {**BUILT_IN, **added} if added else BUILT_IN


def extend(operators: Iterable[Operator]) -> None:
    """From now on, the catalogue is the built-in operators and these."""
    _own.set(_with(operators))


@contextmanager
def extended(operators: Iterable[Operator]) -> Iterator[None]:
    """As `extend`, within the block."""
    run, known = object(), _with(operators)
    _in_progress[run], token = known, _own.set(known)
    try:
        yield
    finally:
        del _in_progress[run]
        _own.reset(token)


def lookup(text: str) -> Operator | None:
    key, operators = split_name(text)[0], _in_force()
    if key in _BY_KEY or operators is BUILT_IN:
        return _BY_KEY.get(key)
    return next((op for name, op in operators.items() if name.lower().replace("_", "") == key), None)


def unknown_operator(text: str, kind: str, others: Iterable[str], hint: str) -> InputError:
    """The error for a name that selects nothing. torch's name for an operator earns a pointer to aclnn's."""
    key = split_name(text)[0]
    alike = [
        op.name for op in CATALOGUE.values() if op.torch and split_name(op.torch.split("(")[0])[0] == key
    ]
    if alike:
        return InputError(f"unknown {kind} {quote(text)}; did you mean {' or '.join(map(quote, alike))}?")
    return unknown(kind, text, [*CATALOGUE, *others], hint)


def find(text: str) -> tuple[Operator, bool]:
    """The operator that `text` names in any usual way, and whether it names the in-place form."""
    op = lookup(text)
    if op is None:
        raise unknown_operator(text.strip(), "operator", (), "`aclbench ops` lists them")
    return op, split_name(text)[1]


def is_selector(text: str) -> bool:
    """Whether `text` is a glob or a family, which stand for any number of operators."""
    return text.strip().lower() in (*GROUPS, EVERY_GROUP) or any(sign in text for sign in "*?[")


def select(text: str) -> list[tuple[Operator, bool]]:
    """What a name, a glob or a family stands for: each operator, and whether only in place."""
    word = text.strip().lower()
    if not is_selector(word):
        if lookup(word) is None:
            raise unknown_operator(text.strip(), "operator", GROUPS, "`aclbench ops` lists them")
        return [find(text)]
    pattern, inplace = split_name(word.replace("-", "\0"))  # in a glob, "-" makes a range
    pattern = pattern.replace("\0", "-")
    chosen = [
        (op, inplace)
        for op in CATALOGUE.values()
        if word in (*op.groups, EVERY_GROUP) or fnmatchcase(split_name(op.name)[0], pattern)
        if not inplace or True in op.forms
    ]
    if not chosen:
        remedy = "define yours with --ops-file" if word == USERS_GROUP else "`aclbench ops` lists them"
        raise InputError(f"{quote(text.strip())} fits no operator; {remedy}")
    return chosen
