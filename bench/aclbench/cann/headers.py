"""The signatures that CANN's headers declare, and whether the catalogue's agree."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

# Literals come first, since "//" or a whole declaration may stand inside one.
_NOT_CODE = re.compile(
    r'"(?:\\.|[^"\\\n])*"|/\*.*?\*/|//[^\n]*|^[ \t]*#(?:\\\r?\n|[^\n])*', re.DOTALL | re.MULTILINE
)
_ATTRIBUTE = re.compile(r"\[\[.*?\]\]|__attribute__\s*\(\((?:[^()]|\([^()]*\))*\)\)")
_DECLARATION = re.compile(r"\b(aclnn\w+)GetWorkspaceSize\s*\(([^()]*)\)\s*;")
_QUALIFIERS = ("const", "volatile", "struct", "enum", "restrict", "__restrict", "__restrict__")


class Declaration(NamedTuple):
    parameters: tuple[tuple[str, str], ...]  # type and name; without `const`, which says nothing in CANN
    header: Path
    const: tuple[bool, ...] = ()  # a hint at which are only read, and no more


def parse_parameter(text: str) -> tuple[str, str]:
    words = [word for word in re.findall(r"\w+|[*&]", text.partition("=")[0]) if word not in _QUALIFIERS]
    name = words.pop() if len(words) > 1 and words[-1] not in "*&" else ""
    return re.sub(r" (?=[*&])", "", " ".join(words)), name


def declared_in(text: str, header: Path) -> Iterator[tuple[str, Declaration]]:
    code = _ATTRIBUTE.sub(" ", _NOT_CODE.sub(" ", text))
    for api, listed in _DECLARATION.findall(code):
        texts = listed.split(",")
        const = tuple(bool(re.search(r"\bconst\b", text.partition("*")[0])) for text in texts)
        yield api, Declaration(tuple(map(parse_parameter, texts)), header, const)


def _read_folder(folder: Path) -> dict[str, list[Declaration]]:
    found: dict[str, list[Declaration]] = {}
    # The shallowest first: aclnnop/level2 repeats aclnnop.
    for header in sorted(folder.rglob("*.h"), key=lambda path: (len(path.parts), path)):
        with suppress(OSError):  # a dangling link declares nothing
            for api, declaration in declared_in(header.read_text("utf-8", "replace"), header):
                found.setdefault(api, []).append(declaration)
    return found


class Headers:
    """Reads each folder when it is first needed."""

    def __init__(self, folders_of: Callable[[str], Iterable[Path]]) -> None:
        self._folders_of = folders_of
        self._read: dict[Path, dict[str, list[Declaration]]] = {}

    def declarations(self, api: str, library: str) -> Sequence[Declaration]:
        """Those that speak for the entry point in that library; none if it has no header."""
        for folder in self._folders_of(library):
            if folder not in self._read:
                self._read[folder] = _read_folder(folder)
            if found := self._read[folder].get(api):
                return [one for one in found if len(one.header.parts) == len(found[0].header.parts)]
        return ()


def spell(parameters: Iterable[tuple[str, str]]) -> str:
    return f"({', '.join(f'{kind} {name}'.strip() for kind, name in parameters)})"
