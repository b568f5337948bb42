"""Following the imports of a user's Python through its syntax trees, without running any of it."""

from __future__ import annotations

import ast
import importlib.util
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path
from typing import NamedTuple


class UserModule(NamedTuple):
    path: Path
    tree: ast.Module
    bindings: list[tuple[str, str]]
    """For each name that it imports, anywhere: the dotted name that is bound, and the name that it gets."""


def _file_of(module: str, folder: str, installed: str) -> Path | None:
    """A module in the folder, or in the one installed package that counts as the user's."""
    if (beside := Path(folder, f"{module}.py")).is_file():
        return beside
    top, *inner = module.split(".")
    spec = PathFinder.find_spec(top, [folder])
    if top == installed and not (spec and spec.origin):
        spec = importlib.util.find_spec(top) or spec
    for part in inner:
        spec = PathFinder.find_spec(part, list(spec.submodule_search_locations or ())) if spec else None
    return Path(spec.origin) if spec and spec.origin and spec.origin.endswith(".py") else None


def _bindings(tree: ast.Module, package: str) -> Iterator[tuple[str, str]]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((one.name, one.asname or one.name) for one in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                source = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                yield from ((f"{source}.{one.name}", one.asname or one.name) for one in node.names)


def source_of(module: str, folder: str, installed: str = "") -> UserModule | None:
    """None where it cannot be read, which the rows of its functions will say."""
    with suppress(OSError, SyntaxError, ValueError, ImportError, KeyError):
        if path := _file_of(module, folder, installed):
            tree = ast.parse(path.read_bytes())
            package = module if path.name == "__init__.py" else module.rpartition(".")[0]
            return UserModule(path, tree, list(_bindings(tree, package)))
    return None


def local_files(module: str, folder: str) -> set[Path]:
    """Its file and all that this imports from the folder, with the packages that hold them."""
    found: dict[str, UserModule | None] = {}
    waiting = [module]
    while waiting:
        if (name := waiting.pop()) and name not in found:
            source = found[name] = source_of(name, folder)
            waiting += [name.rpartition(".")[0], *(bound for bound, _ in (source.bindings if source else ()))]
    return {source.path for source in found.values() if source}
