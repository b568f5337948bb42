"""Digests of a user's functions, by which `check` can say that the code changed.

A wrapper rarely changes, and the kernel that it launches often does. So a digest covers the function and
every top-level name that it uses, in its file and through imports from its folder or its package. It is taken
from the syntax tree, so nothing is imported, and comments and layout do not count.
"""

from __future__ import annotations

import ast
import hashlib
import importlib.util
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path

from aclbench.ops.own.code import Code

_DEFINITIONS = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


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


def _binds(node: ast.AST, name: str) -> bool:
    """Whether a statement, or one in its branches, defines the name or registers a function under it."""
    if isinstance(node, _DEFINITIONS):
        return node.name == name
    if isinstance(node, ast.Name):
        return node.id == name and isinstance(node.ctx, ast.Store)
    if isinstance(node, ast.keyword) and node.arg == "name" and getattr(node.value, "value", None) == name:
        return True
    return any(_binds(child, name) for child in ast.iter_child_nodes(node))


def _used(node: ast.AST) -> Iterator[str]:
    """Each name that is read, with the attributes that follow it."""
    if (
        isinstance(node, ast.Name | ast.Attribute)
        and (text := ast.unparse(node)).replace(".", "").isidentifier()
    ):
        yield text
    else:
        for child in ast.iter_child_nodes(node):
            yield from _used(child)


class _Closure:
    def __init__(self, code: Code, apart: str = "") -> None:
        """`apart` is a benchmark's own name, which its implementations use only to register."""
        self._module, self._folder, self._apart = code["function"].partition(":")[0], code["folder"], apart
        self._trees: dict[str, tuple[ast.Module, str] | None] = {}
        self._seen: set[tuple[str, str]] = set()
        self._texts: set[str] = set()

    def _tree(self, module: str) -> tuple[ast.Module, str] | None:
        """With the package that its relative imports start from."""
        if module not in self._trees:
            self._trees[module] = None
            with suppress(OSError, SyntaxError, ValueError, ImportError):  # the function's rows will say so
                if path := _file_of(module, self._folder, self._module.partition(".")[0]):
                    package = module if path.name == "__init__.py" else module.rpartition(".")[0]
                    self._trees[module] = ast.parse(path.read_bytes()), package
        return self._trees[module]

    def _imported(self, tree: ast.Module, package: str, first: str) -> Iterator[str]:
        """The dotted names that imports may bind to `first`."""
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                bound = (one for one in node.names if first == (one.asname or one.name.partition(".")[0]))
                yield from (one.name if one.asname else first for one in bound)
            elif isinstance(node, ast.ImportFrom):
                with suppress(ImportError):
                    source = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                    bound = (one for one in node.names if (one.asname or one.name) in (first, "*"))
                    yield from (f"{source}.{first if one.name == '*' else one.name}" for one in bound)

    def _follow(self, module: str, dotted: str) -> None:
        first, dot, rest = dotted.partition(".")
        if (module, dotted) in self._seen or first == self._apart or not (found := self._tree(module)):
            return
        self._seen.add((module, dotted))
        for statement in (one for one in found[0].body if _binds(one, first)):
            self._add(module, statement)
        for target in self._imported(*found, first):
            parts = f"{target}{dot}{rest}".split(".")
            for cut in range(1, len(parts)):
                self._follow(".".join(parts[:cut]), ".".join(parts[cut : cut + 2]))

    def _add(self, module: str, statement: ast.stmt) -> None:
        if isinstance(statement, _DEFINITIONS):  # so that a new size or implementation changes no digest
            kept = (one for one in statement.decorator_list if not self._registers(one))
            statement.decorator_list = list(kept)
        self._texts.add(ast.unparse(statement))
        for name in _used(statement):
            self._follow(module, name)

    def _registers(self, decorator: ast.expr) -> bool:
        called = ast.unparse(getattr(decorator, "func", decorator))
        return called.rpartition(".")[2] == "benchmark" or called.partition(".")[0] == self._apart

    def digest(self, name: str) -> str | None:
        """Of the whole file, where no statement binds the name. None for a function that has no source."""
        self._follow(self._module, name)
        if not self._texts and (found := self._tree(self._module)):
            self._texts.add(ast.unparse(found[0]))
        return (
            hashlib.sha256("\n".join(sorted(self._texts)).encode()).hexdigest()[:12] if self._texts else None
        )


def code_digests(codes: Iterable[Code]) -> dict[str, str]:
    """By a function's name. A benchmark has `AddNorm()` for its inputs, and `AddNorm.fused` and the like."""
    found = {}
    for code in codes:
        own, declared = code["function"].partition(":")[2], code["benchmark"]
        found[f"{code['name']}()" if declared else code["name"]] = _Closure(code).digest(own)
        for impl in declared["impls"] if declared else ():
            found[f"{code['name']}.{impl}"] = _Closure(code, own).digest(impl)
    return {label: digest for label, digest in found.items() if digest}
