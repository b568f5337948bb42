"""Sweep files and presets.

The YAML is composed, never constructed: every value is read from its source text by the parsers that read
flags. So `0x16` stays a shape, `no` stays a word, tags run nothing, and each error has its line.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from aclbench.errors import InputError, at, quote, unknown
from aclbench.ops.catalogue import find
from aclbench.sweep import values
from aclbench.sweep.spec import EVERY_OP, READERS, Axes, Sweep, check_attr
from aclbench.textfile import read_text

LIMIT_BYTES = 16 * 2**20
_MAX_VALUES = 2_000_000  # aliases let a small file stand for a vast one
_AXIS_KEYS = ("ops", "dtypes", "shapes", "numel", "inplace", "layouts", "cache", "attrs")
_ITEM_KEYS = ("op", "dtype", "shape", "numel", "inplace", "layout", "cache", "attrs")


def presets() -> dict[str, Path]:
    """The presets by name: inside the package once installed, in `sweeps/` in a checkout."""
    package = Path(__file__).resolve().parent.parent
    folder = package / "presets" if (package / "presets").is_dir() else package.parent.parent / "sweeps"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def read_sweep(path: Path) -> Sweep:
    reader = _Reader(path)
    return reader.sweep(reader.compose(read_text(path, LIMIT_BYTES)))


def _singular(key: str) -> str:
    return re.sub(r"[-_ ]", "", key.lower()).removesuffix("s")


def _is_blank(node: Node) -> bool:
    return isinstance(node, ScalarNode) and str(node.tag).endswith(":null")


class _Reader:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.values_read = 0

    def compose(self, text: str) -> Node:
        try:
            documents = YAML(typ="safe", pure=True).compose_all(text.replace("\u00a0", " "))
            roots: list[Node] = [root for root in documents if not _is_blank(root)]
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
            raise InputError(f"{self.path}: is not YAML ({problem}); give a sweep file") from None
        if not roots:
            raise InputError(f"{self.path}: is empty; begin with a line such as `ops: [Tanh]`")
        if len(roots) > 1:
            with self.at(roots[1]):
                raise InputError("a second document begins here; keep one sweep in a file")
        return roots[0]

    def at(self, node: Node) -> AbstractContextManager[None]:
        return at(f"{self.path}:{node.start_mark.line + 1}")

    def count(self) -> None:
        self.values_read += 1
        if self.values_read > _MAX_VALUES:
            raise InputError(f"{self.path}: stands for more than {_MAX_VALUES:,} values; split it")

    def text(self, node: Node) -> str:
        self.count()
        with self.at(node):
            if not isinstance(node, ScalarNode):
                raise InputError("a plain value belongs here, not a list or mapping; remove the nesting")
            if _is_blank(node):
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

    def pairs(self, node: Node, example: str, depth: int = 0) -> Iterator[tuple[str, Node, Node]]:
        """Each key's text, node and value, with `<<` merges followed."""
        if not isinstance(node, MappingNode) or depth > 16:
            found = quote(node.value) if isinstance(node, ScalarNode) else "something else"
            with self.at(node):
                raise InputError(f"expected keys and values but found {found}; write it like {example}")
        own: dict[str, tuple[Node, Node]] = {}
        merged: dict[str, tuple[Node, Node]] = {}
        for key, value in node.value:
            name = self.text(key)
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
        return "+".join(
            f"[{','.join(map(self.text, part.value))}]" if isinstance(part, SequenceNode) else self.text(part)
            for part in parts
        )

    def axis(self, axes: Axes, key: str, node: Node, one_shape: bool) -> Axes:
        for item in [node] if one_shape else self.items(node):
            text = self.shape_text(item) if key == "shape" else self.text(item)
            with self.at(item):
                axes = axes.add(key, text)
        return axes

    def attr(self, axes: Axes, op: str, ops: list[str], name: str, key: Node, node: Node) -> Axes:
        name = name.lower()
        with self.at(key):
            check_attr(name, ops)
        for item in self.items(node):
            text = self.text(item)
            with self.at(item):
                parsed = [values.parse_attr_value(name, part) for part in values.split_list(text)]
            axes = axes.add_attr(op, name, parsed)
        return axes

    def attrs(self, axes: Axes, ops: list[str], node: Node) -> Axes:
        """`{AddRelu: {alpha: 2}}`, or `{alpha: 2}` for every operator that has it."""
        for name, key, value in self.pairs(node, "{AddRelu: {alpha: [1, 1.2]}}"):
            if not isinstance(value, MappingNode):
                axes = self.attr(axes, EVERY_OP, ops, name, key, value)
                continue
            with self.at(key):
                op = find(name)[0].name
            for pair in self.pairs(value, "{alpha: 2}"):
                axes = self.attr(axes, op, [op], *pair)
        return axes

    def section(self, node: Node, keys: tuple[str, ...], example: str) -> tuple[Axes, dict[str, Node]]:
        """The axes of a mapping, and the values of its other keys."""
        axes, others = Axes(), {}
        for name, key, value in self.pairs(node, example):
            axis = _singular(name)
            with self.at(key):
                if axis not in map(_singular, keys):
                    raise unknown("key", name, keys)
                if axis in others:
                    raise InputError(f"the key {quote(name)} is given twice; join the two")
            if axis in READERS:
                axes = self.axis(axes, axis, value, one_shape=name.lower() == "shape")
            elif value.value and not _is_blank(value):
                others[axis] = value
        return axes, others

    def entries(self, node: Node | None, top: Axes, needs_op: bool) -> tuple[Axes, ...]:
        entries = []
        for item in self.items(node) if node else ():
            axes, others = self.section(item, _ITEM_KEYS, "{op: Tanh, dtype: float16, shape: 1024}")
            with self.at(item):
                if needs_op and not axes.ops:
                    raise InputError("this case names no operator; add `op: Tanh` or the like")
                if axes == Axes() and not others:
                    raise InputError("this entry is empty; give it a key such as `op`, or remove it")
            if "attr" in others:
                axes = self.attrs(axes, [op for op, _ in axes.ops or top.ops], others["attr"])
            entries.append(axes)
        return tuple(entries)

    def sweep(self, root: Node) -> Sweep:
        axes, others = self.section(root, (*_AXIS_KEYS, "exclude", "cases"), "`ops: [Tanh]`")
        cases = self.entries(others.get("case"), axes, needs_op=True)
        if not axes.ops and not cases:
            with self.at(root):
                raise InputError("the sweep names no operator; add `ops: [Tanh]` or a list of `cases`")
        everything = Axes(ops=tuple(op for part in (axes, *cases) for op in part.ops))
        if "attr" in others:
            axes = self.attrs(axes, [op for op, _ in everything.ops], others["attr"])
        return Sweep(str(self.path), axes, cases, self.entries(others.get("exclude"), everything, False))
