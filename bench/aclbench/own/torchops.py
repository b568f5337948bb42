"""The operators of `torch.ops` that a sweep names, with the modules of `--import` that register them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from aclbench.errors import InputError, quote
from aclbench.interpreter import Interpreter
from aclbench.ops.schemas import TorchName
from aclbench.own.definition import Definition
from aclbench.own.trial import torch_operators

Modules = str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None
_OF_TORCH = ("aten", "npu")


def is_torch_name(text: str) -> bool:
    """A file's name has a dot too."""
    is_file = text.lower().endswith((".yaml", ".yml", ".py", ".json", ".csv")) or os.path.exists(text)
    return bool(TorchName.of(text)) and not is_file


def _module(text: str) -> tuple[str, str]:
    """Its name, and the folder in which it is looked for first."""
    path = Path(text).expanduser()
    is_file = text.endswith(".py")
    name, folder = (path.stem, path.parent) if is_file else (text.strip(), Path())
    if not (path.is_file() if is_file else all(map(str.isidentifier, name.split(".")))):
        raise InputError(f"--import: {quote(text)} is neither a module nor a file; give one like my_ops")
    return name, os.path.abspath(folder)


@dataclass(frozen=True)
class TorchOperators:
    """Asks torch, in another process."""

    imports: Sequence[str] = ()
    folder: str = ""
    interpreter: Interpreter | None = None

    @classmethod
    def importing(cls, given: Modules, interpreter: Interpreter | None = None) -> TorchOperators:
        listed = [given] if isinstance(given, str | os.PathLike) else given or ()
        modules = dict(_module(text) for one in listed for text in os.fspath(one).split(","))
        if len(folders := set(modules.values())) > 1:
            raise InputError("--import: the modules lie in several folders; put all but one on PYTHONPATH")
        return cls(list(modules), next(iter(folders), ""), interpreter)

    def find(self, texts: Iterable[str]) -> tuple[list[Definition], dict[str, str]]:
        """The definitions for those of the texts that are such names, and why each other one has none."""
        names = list(dict.fromkeys(text.strip() for text in texts if is_torch_name(text.strip())))
        answers = torch_operators(names, self.imports, self.folder, self.interpreter) if names else []
        found: dict[str, Definition] = {}
        for name, one in zip(names, answers, strict=True):
            if not isinstance(one, str):
                if self.imports and one["name"].partition(".")[0] not in _OF_TORCH:
                    one = {**one, "imports": list(self.imports), "folder": self.folder, "place": "--import"}
                first = found.setdefault(one["name"], one)
                if name != one["name"]:
                    first.setdefault("spellings", []).append(name)
        return list(found.values()), {
            n: one for n, one in zip(names, answers, strict=True) if isinstance(one, str)
        }

    def require(self, texts: Iterable[str]) -> list[Definition]:
        found, problems = self.find(texts)
        if problems:
            raise InputError(next(iter(problems.values())))
        return found
