"""The operators by name: the built-in ones, and beside them a user's own."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any

from aclbench.errors import InputError, quote, unknown
from aclbench.ops.code import Code
from aclbench.ops.families.order import OPERATORS
from aclbench.ops.operator import Operator
from aclbench.ops.schemas import TorchName

EVERY_GROUP, USERS_GROUP = "all", "custom"
GROUPS = (*dict.fromkeys(op.groups[0] for op in OPERATORS if not op.established), USERS_GROUP)


def split_name(text: str) -> tuple[str, bool]:
    """A key that all spellings of an operator share, and whether this spelling means the in-place form."""
    if named := TorchName.of(text):
        return str(named).removesuffix(".default"), named.inplace
    name = re.sub(r"^(torch\.|aten::|aclnn)|getworkspacesize$", "", text.strip().lower())
    key = re.sub(r"[_\s-]", "", name)
    return key.removeprefix("inplace"), name.endswith("_") or key.startswith("inplace")


def is_selector(text: str) -> bool:
    """Whether `text` is a glob or a family, which stand for any number of operators."""
    return text.strip().lower() in (*GROUPS, EVERY_GROUP) or any(sign in text for sign in "*?[")


class Catalogue(Mapping[str, Operator]):
    """Never changes. A run with operators of the user's own has a catalogue of its own."""

    def __init__(self, operators: Iterable[Operator], code: Iterable[Code] = ()) -> None:
        self.code = tuple(code)
        """The user's functions and benchmarks."""
        self.functions = {one["name"]: one for one in self.code if not one["benchmark"]}
        self._by_name = {op.name: op for op in operators}
        self._by_key = {split_name(name)[0]: op for name, op in self._by_name.items()}
        self._by_key |= {
            name: op for name, op in self._by_name.items() if "." in name and op.forms[0] is False
        }
        self._by_version = {
            split_name(name)[0]: op
            for op in self._by_key.values()
            for name in (*(entry.api for entry in op.entry_points), *op.aliases.spellings)
        }

    def __getitem__(self, name: str) -> Operator:
        return self._by_name[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_name)

    def __len__(self) -> int:
        return len(self._by_name)

    @property
    def definitions(self) -> tuple[Any, ...]:
        """Of the user's own operators: plain data, from which another process builds the same catalogue."""
        return tuple(op.own.definition for op in self.values() if op.own and op.own.definition)

    def lookup(self, text: str) -> Operator | None:
        key, inplace = split_name(text)
        # Where the two forms of a torch operator take other arguments, each is an operator.
        apart = self._by_name.get(text.strip().removesuffix("_")) if inplace and "." in text else None
        return apart or self._by_key.get(key) or self._by_version.get(key)

    def unknown(self, text: str, kind: str, others: Iterable[str], hint: str) -> InputError:
        """The error for a name that selects nothing. torch's name for an operator points to aclnn's."""
        key = split_name(text)[0]
        alike = [
            op.name
            for op in self.values()
            if op.torch.text and split_name(op.torch.text.split("(")[0])[0] == key
        ]
        if alike:
            return InputError(f"unknown {kind} {quote(text)}; did you mean {' or '.join(map(quote, alike))}?")
        return unknown(kind, text, [*self, *others], hint)

    def find(self, text: str, others: Iterable[str] = ()) -> tuple[Operator, bool]:
        """The operator that `text` names in any usual way, and whether it names the in-place form."""
        if (op := self.lookup(text)) is None:
            raise self.unknown(text.strip(), "operator", others, "`aclbench ops` lists them")
        return op, split_name(text)[1]

    def select(self, text: str) -> list[tuple[Operator, bool]]:
        """What a name, a glob or a family stands for: each operator, and whether only in place."""
        word = text.strip().lower()
        if not is_selector(word) or self.lookup(word):
            return [self.find(text, GROUPS)]
        pattern, inplace = split_name(word.replace("-", "\0"))  # in a glob, "-" makes a range
        pattern = pattern.replace("\0", "-")
        chosen = [
            (op, inplace)
            for key, op in self._by_key.items()
            if word in (*op.groups, EVERY_GROUP) or fnmatchcase(key, pattern)
            if not inplace or True in op.forms
        ]
        if not chosen:
            remedy = "define yours with --ops-file" if word == USERS_GROUP else "`aclbench ops` lists them"
            raise InputError(f"{quote(text.strip())} fits no operator; {remedy}")
        return chosen


BUILT_IN = Catalogue(OPERATORS)


def require_free(name: str) -> None:
    """A user's operator may have any other name, since a later release may add an operator of that name."""
    if split_name(name)[0] in (USERS_GROUP, EVERY_GROUP):
        raise InputError(f"{quote(name)} is the name of a family of operators; give yours another")
