"""Digests of a user's functions, by which `check` can say that the code changed.

A wrapper rarely changes, and the kernel that it launches often does. So a digest covers the function and
every top-level name that it uses, in its file and through imports from its folder or its package. It is taken
from the syntax tree, so nothing is imported, and comments and layout do not count.
"""

from __future__ import annotations

import ast
import hashlib
from collections.abc import Iterable, Iterator
from functools import cache, partial

from aclbench.ids import function_of
from aclbench.ops.code import Code
from aclbench.own.imports import UserModule, source_of

_DEFINITIONS = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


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


def _imported(source: UserModule, first: str) -> Iterator[str]:
    """The dotted names that imports may bind to `first`."""
    for bound, name in source.bindings:
        if name in (first, "*"):
            yield bound.replace("*", first)
        elif name.partition(".")[0] == first:
            yield first


class _Closure:
    def __init__(self, code: Code, apart: str = "") -> None:
        """`apart` is a benchmark's own name, which its implementations use only to register."""
        self._module, self._apart = code["function"].partition(":")[0], apart
        self._source = cache(
            partial(source_of, folder=code["folder"], installed=self._module.partition(".")[0])
        )
        self._seen: set[tuple[str, str]] = set()
        self._texts: set[str] = set()

    def _follow(self, module: str, dotted: str) -> None:
        first, dot, rest = dotted.partition(".")
        if (module, dotted) in self._seen or first == self._apart or not (found := self._source(module)):
            return
        self._seen.add((module, dotted))
        for statement in (one for one in found.tree.body if _binds(one, first)):
            self._add(module, statement)
        for target in _imported(found, first):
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
        if not self._texts and (found := self._source(self._module)):
            self._texts.add(ast.unparse(found.tree))
        return (
            hashlib.sha256("\n".join(sorted(self._texts)).encode()).hexdigest()[:12] if self._texts else None
        )


def code_digests(codes: Iterable[Code]) -> dict[str, str]:
    """By a function's name. A benchmark has `AddNorm()` for its inputs, and `AddNorm.fused` and the like."""
    found = {}
    for code in codes:
        own, declared = code["function"].partition(":")[2], code["benchmark"]
        found[f"{code['name']}()" if declared else code["name"]] = _Closure(code).digest(own)
        for impl in dict.fromkeys(map(function_of, declared["impls"])) if declared else ():
            found[f"{code['name']}.{impl}"] = _Closure(code, own).digest(impl)
    return {label: digest for label, digest in found.items() if digest}
