"""A user's operators, functions and benchmarks with their Python files, for nodes that lack our folders."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from aclbench.ops.catalogue import Catalogue
from aclbench.ops.code import Code
from aclbench.own.build import catalogue_of
from aclbench.own.definition import Definition, functions_of
from aclbench.own.imports import local_files

Files = dict[str, bytes]


def _files(functions: Iterable[str], folder: Path) -> Files:
    """Their modules and what those import from the folder. The rest is for the node to have."""
    paths = {path for function in functions for path in local_files(function.partition(":")[0], str(folder))}
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths if path.is_relative_to(folder)}


@dataclass(frozen=True)
class UserFiles:
    definitions: Sequence[Definition]
    code: Sequence[Code]
    folders: dict[str, Files]

    @classmethod
    def pack(cls, definitions: Iterable[Definition], code: Iterable[Code] = ()) -> UserFiles:
        packed = cls(tuple(definitions), tuple(code), {})
        named = [(list(functions_of(one).values()), one["folder"]) for one in packed.definitions]
        for functions, folder in [*named, *(([one["function"]], one["folder"]) for one in packed.code)]:
            packed.folders.setdefault(folder, {}).update(_files(functions, Path(folder)))
        return packed

    @contextmanager
    def unpacked(self) -> Iterator[Catalogue]:
        """The catalogue, with the references in a folder here for as long as the block lasts."""
        with tempfile.TemporaryDirectory(prefix="aclbench-") as root:
            places = {folder: Path(root, str(number)) for number, folder in enumerate(self.folders)}
            for folder, files in self.folders.items():
                for name, content in files.items():
                    (places[folder] / name).parent.mkdir(parents=True, exist_ok=True)
                    (places[folder] / name).write_bytes(content)
            moved: list[Definition] = [{**d, "folder": str(places[d["folder"]])} for d in self.definitions]
            yield catalogue_of(moved, [{**c, "folder": str(places[c["folder"]])} for c in self.code])
