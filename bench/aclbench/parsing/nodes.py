"""Reading a user's YAML.

The YAML is composed, never constructed: every value is read from its source text by the parsers that read
flags. So `0x16` stays a shape, `no` stays a word, tags run nothing, and each error has its line.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TypeVar

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from aclbench.errors import InputError, at, quote
from aclbench.parsing.commas import Commas
from aclbench.textfile import read_text

T = TypeVar("T")

LIMIT_BYTES = 16 * 2**20
_MAX_VALUES = 2_000_000  # aliases let a small file stand for a vast one


def singular(key: str) -> str:
    return re.sub(r"[-_ ]", "", key.lower()).removesuffix("s")


def is_blank(node: Node) -> bool:
    return isinstance(node, ScalarNode) and str(node.tag).endswith(":null")


def _weight(node: Node, known: dict[int, int]) -> int:
    """How many values the node stands for with its aliases written out, visiting each node once."""
    if isinstance(node, ScalarNode):
        return 1
    if id(node) not in known:
        known[id(node)] = 1  # for a node that holds itself, which is refused where it is read
        parts = (
            (part for pair in node.value for part in pair) if isinstance(node, MappingNode) else node.value
        )
        known[id(node)] = min(sum(_weight(part, known) for part in parts) or 1, _MAX_VALUES + 1)
    return known[id(node)]


def _touches(first: Node, second: Node) -> bool:
    """Whether a bare comma, and nothing else, stands between two unquoted values."""
    unquoted = all(isinstance(node, ScalarNode) and not node.style for node in (first, second))
    return unquoted and bool(first.end_mark.index + 1 == second.start_mark.index)


def comma_runs(nodes: Sequence[Node]) -> list[tuple[Node, str]]:
    """The plain values as they were typed: YAML makes three of `[1,048,576]`. Each has its first node."""
    runs: list[list[Node]] = []
    for node in nodes:
        if runs and _touches(runs[-1][-1], node):
            runs[-1].append(node)
        elif isinstance(node, ScalarNode):
            runs.append([node])
    return [(run[0], ",".join(node.value for node in run)) for run in runs]


class NodeReader:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.values_read = 0
        self.commas = Commas()

    def root(self, kind: str, example: str, text: str | None = None) -> Node:
        """The file's one document. `kind` is like "a sweep file", and `example` a first line for one."""
        text = read_text(self.path, LIMIT_BYTES) if text is None else text
        try:
            documents = YAML(typ="safe", pure=True).compose_all(text.replace("\u00a0", " "))
            roots: list[Node] = [root for root in documents if not is_blank(root)]
            weight = sum(_weight(root, {}) for root in roots)
        except MarkedYAMLError as error:
            mark = error.problem_mark
            source = "".join(text.splitlines()[mark.line : mark.line + 1]).strip()
            remedy = "indent with spaces" if "\\t" in str(error.problem) else "check brackets and indentation"
            opened = (
                f", {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
            )
            raise InputError(
                f"{self.path}:{mark.line + 1}: malformed YAML at {quote(source)} "
                f"({error.problem}{opened}); {remedy}"
            ) from None
        except (YAMLError, RecursionError) as error:
            problem = str(error).splitlines()[0]
            raise InputError(f"{self.path}: is not YAML ({problem}); give {kind}") from None
        if not roots:
            raise InputError(f"{self.path}: is empty; begin with a line such as `{example}`")
        if len(roots) > 1:
            with self.at(roots[1]):
                raise InputError("a second document begins here; keep one in a file")
        self.limit(weight)
        return roots[0]

    def place(self, node: Node) -> str:
        return f"{self.path}:{node.start_mark.line + 1}"

    def at(self, node: Node) -> AbstractContextManager[None]:
        return at(self.place(node))

    def limit(self, count: int) -> None:
        if count > _MAX_VALUES:
            raise InputError(f"{self.path}: stands for more than {_MAX_VALUES:,} values; split it")

    def text(self, node: Node) -> str:
        self.values_read += 1
        self.limit(self.values_read)
        with self.at(node):
            if not isinstance(node, ScalarNode):
                raise InputError("a plain value belongs here, not a list or mapping; remove the nesting")
            if is_blank(node):
                raise InputError("the value is missing; give one, or remove the key")
        return str(node.value)

    def items(self, node: Node) -> list[Node]:
        """A lone value counts as a list of one."""
        if not isinstance(node, SequenceNode):
            return [node]
        if not node.value:
            with self.at(node):
                raise InputError("the list is empty; give a value, or remove the key")
        return list(node.value)

    def numbers(self, node: Node, shapes: bool = False) -> list[Node]:
        """As `items`, for values that hold numbers, whose digits someone may have grouped."""
        items = self.items(node)
        for first, text in comma_runs(items):
            self.commas.check(text, self.place(first), shape=shapes and text == first.value)
        return items

    def each(self, node: Node, parse: Callable[[str], Iterable[T]]) -> list[T]:
        found: list[T] = []
        for item in self.items(node):
            text = self.text(item)
            with self.at(item):
                found += parse(text)
        return found

    def pairs(self, node: Node, example: str, depth: int = 0) -> Iterator[tuple[str, Node, Node]]:
        """Each key's text, node and value, with `<<` merges followed."""
        if not isinstance(node, MappingNode) or depth > 16:
            found = quote(node.value) if isinstance(node, ScalarNode) else "something else"
            with self.at(node):
                raise InputError(f"expected keys and values but found {found}; write it like {example}")
        own: dict[str, tuple[Node, Node]] = {}
        merged: dict[str, tuple[Node, Node]] = {}
        for index, (key, value) in enumerate(node.value):
            name = self.text(key)
            if index and name[:1].isdigit() and _touches(node.value[index - 1][1], key):
                typed = comma_runs([node.value[index - 1][1], *(later for later, _ in node.value[index:])])
                with self.at(key):
                    raise InputError(
                        f"inside braces, a comma ends the value in {quote(typed[0][1])}; "
                        "write a number without commas, and a list in brackets"
                    )
            if name == "<<":
                for source in reversed(self.items(value)):
                    merged.update({n: (k, v) for n, k, v in self.pairs(source, example, depth + 1)})
            elif name in own:
                with self.at(key):
                    first = own[name][0].start_mark.line + 1
                    raise InputError(f"the key {quote(name)} is also on line {first}; join the two")
            else:
                own[name] = key, value
        return ((name, key, value) for name, (key, value) in {**merged, **own}.items())

    def shape_text(self, node: Node) -> str:
        """`[8, 512]` is one shape, and `[[8, 1], [4]]` is one for each input."""
        if not isinstance(node, SequenceNode):
            return self.text(node)
        parts = node.value if node.value and isinstance(node.value[0], SequenceNode) else [node]
        return "+".join(self._axes_text(p) if isinstance(p, SequenceNode) else self.text(p) for p in parts)

    def _axes_text(self, node: Node) -> str:
        sizes = list(map(self.text, node.value))
        for first, text in comma_runs(node.value):
            self.commas.check(f"[{text}]", self.place(first), shape=True)
        return f"[{', '.join(sizes)}]"
