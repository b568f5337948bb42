"""The keys `tensors` and `values` of an operator file, which say more of single arguments."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from ruamel.yaml.nodes import MappingNode, Node

from aclbench.dtypes import parse_dtype
from aclbench.errors import InputError, quote, unknown
from aclbench.model import LAYOUTS
from aclbench.ops.signature import Parameter
from aclbench.ops.sizes import NAME
from aclbench.ops.tensors import FORMAT_CODES, NZ
from aclbench.own.arguments import MEMBER, parse_part
from aclbench.own.definition import Parts, is_list, is_read, is_written
from aclbench.own.draft import UNFILLED
from aclbench.own.formulas import Formula, Names
from aclbench.parsing.nodes import NodeReader, is_blank, singular

_WORDS = {"check": ("close", "step", "none"), "layout": LAYOUTS, "format": tuple(FORMAT_CODES)}
_SWITCHES = ("empty", "shrinks")
_OF_ANY = ("shape", "when", "format", "layout", "empty")
_OF_READ, _OF_WRITTEN = ("fill", "read"), ("written", "check", "scale")
_OF_OUTPUT = ("same", "shrinks")
_KEYS = (*_OF_ANY, "count", *_OF_READ, *_OF_WRITTEN, *_OF_OUTPUT)
_IN_SIZES = re.compile(rf"(?:{NAME}|\d+)(?:x(?:{NAME}|\d+))+")
_TRUTHS = {"yes": True, "true": True, "on": True, "no": False, "false": False, "off": False}


class FieldReader(NodeReader):
    """What all the keys of an operator file share."""

    def fields(self, node: Node, known: Sequence[str], example: str) -> dict[str, Node]:
        keys, given = {singular(key): key for key in known}, {}
        for name, key, value in self.pairs(node, example):
            with self.at(key):
                if singular(name) not in keys:
                    if node.flow_style and is_blank(value):  # type: ignore[attr-defined]
                        raise InputError(
                            f"{quote(name)} is no key; in braces a comma ends a value, so put that in quotes"
                        )
                    raise unknown("key", name, known)
                if keys[singular(name)] in given:
                    raise InputError(f"the key {quote(name)} is given twice; join the two")
            given[keys[singular(name)]] = value
        return given

    def formula_text(self, node: Node) -> str:
        return ", ".join(map(self.text, self.numbers(node)))

    def switch(self, node: Node) -> bool:
        text = self.text(node).strip().lower()
        with self.at(node):
            if text not in _TRUTHS:
                raise InputError(f"{quote(text)} is neither yes nor no; give one of them")
        return _TRUTHS[text]

    def _scalars(self, node: Node, seen: set[int]) -> Iterator[Node]:
        if isinstance(node.value, str):
            yield node
        elif id(node) not in seen:
            seen.add(id(node))
            for item in node.value:
                yield from self._scalars(item[1] if isinstance(node, MappingNode) else item, seen)

    def require_filled(self, nodes: Sequence[Node]) -> None:
        left = [one for node in nodes for one in self._scalars(node, set()) if UNFILLED in one.value]
        if left:
            others = ", ".join(map(str, sorted({one.start_mark.line + 1 for one in left[1:]})))
            with self.at(left[0]):
                raise InputError(
                    f"{quote(left[0].value)} is left from a draft; put a value in place of {UNFILLED}"
                    + (f", here and on the lines {others}" if others else "")
                )


class PartsReader:
    """For one operator. `parameters` are without those that are always NULL."""

    def __init__(self, reader: FieldReader, parameters: Sequence[Parameter], names: Names) -> None:
        self._reader, self._names = reader, names
        self._by_name = {p.name: p for p in parameters}
        self._needs: dict[str, set[str]] = {}
        self.nodes: dict[str, Node] = {}  # where each argument is spoken of
        self.tensors: Parts = {}
        self.values: Parts = {}

    def _plain(self, parameter: Parameter, key: str, text: str) -> str:
        """The text as a definition has it."""
        if key in _WORDS:
            spellings = {word.lower(): word for word in _WORDS[key]} | ({"nz": NZ} if key == "format" else {})
            if (word := text.lower().removeprefix("acl_format_")) not in spellings:
                raise unknown(key, text, _WORDS[key])
            return spellings[word]
        if key == "dtype" or (key == "value" and parameter.kind == "aclDataType"):
            return text if text in self._by_name and self._by_name[text].role else parse_dtype(text)
        if key == "same":
            wanted = parameter.kind.replace("output", "input")
            if text not in (inputs := [p.name for p in self._by_name.values() if p.kind == wanted]):
                raise unknown(wanted, text, inputs, f"name an argument of the kind {wanted}")
            self._needs.setdefault(parameter.name, set()).add(text)
        if key == "shape" and re.search(r"\b0[xX]", text):  # Python's syntax would make 22 of 0x16
            raise InputError(f"{quote(text)} is not a rule for a shape; part its axes by commas: 0, 16")
        plain = unicodedata.normalize("NFKC", text).replace("\u00d7", "x")
        is_spelled = key == "shape" and plain not in self._names and _IN_SIZES.fullmatch(plain)
        return plain.replace("x", ", ") if is_spelled else text

    def add(self, parameter: Parameter, key: str, node: Node) -> None:
        reader, name = self._reader, parameter.name
        parts = (self.tensors if parameter.role else self.values).setdefault(name, {})
        self.nodes.setdefault(name, node)
        if key in _SWITCHES:
            parts |= {key: "yes"} if reader.switch(node) else {}
            return
        text = reader.formula_text(node)
        with reader.at(node):
            if key in parts:
                raise InputError(f"the {key} of {quote(name)} is given twice; remove one")
            texts = {key: self._plain(parameter, key, text)}
            if key == "shape" and is_list(parameter) and self._names.get(text) == "list":
                texts = {"shape": f"{text}[{MEMBER}]", "count": f"len({text})"}
            for part, spelled in texts.items():
                parsed = parse_part(parameter, part, spelled, self._names)
                if isinstance(parsed, Formula) and part in ("shape", "count", "when", "value"):
                    own = {MEMBER} if is_list(parameter) and part == "shape" else set()
                    self._needs.setdefault(name, set()).update(parsed.names - own)
        parts |= texts

    def _named(self, node: Node, kind: str, example: str) -> Iterator[tuple[Parameter, Node]]:
        own = {name: p for name, p in self._by_name.items() if bool(p.role) == (kind == "tensor")}
        for name, key, value in self._reader.pairs(node, example):
            with self._reader.at(key):
                if not (parameter := own.get(name) or (own.get(name.lower()) if kind != "tensor" else None)):
                    raise unknown(kind, name, own, f"name a {kind} of `arguments` that is not absent")
            self.nodes.setdefault(parameter.name, key)
            yield parameter, value

    def read_tensors(self, node: Node) -> None:
        for parameter, value in self._named(node, "tensor", "{x: BxH}"):
            if isinstance(value, MappingNode):
                for key, part in self._reader.fields(value, _KEYS, "{shape: BxH}").items():
                    self.add(parameter, key, part)
            elif value.value == "empty" and "empty" not in self._names:
                self.tensors.setdefault(parameter.name, {})["empty"] = "yes"
            else:
                self.add(parameter, "shape", value)

    def read_values(self, node: Node) -> None:
        for parameter, value in self._named(node, "value", "{scale: 1 / sqrt(D)}"):
            is_scalar = parameter.kind.startswith("aclScalar")
            is_pointer = is_scalar or parameter.kind.endswith("Array") or parameter.kind == "string"
            keys = ["value", *(["when"] if is_pointer else []), *(["dtype"] if is_scalar else [])]
            is_mapping = isinstance(value, MappingNode)
            given = self._reader.fields(value, keys, "{value: 1}") if is_mapping else {"value": value}
            for key, part in given.items():
                with self._reader.at(part):
                    if key == "value" and parameter.default is not None:
                        raise InputError(f"{quote(parameter.name)} has a value in `arguments`; remove one")
                self.add(parameter, key, part)

    def _problem(self, parameter: Parameter, parts: Mapping[str, str], overwritten: bool) -> str | None:
        allowed = [*_OF_ANY, *(["count"] if is_list(parameter) else [])]
        allowed += _OF_READ if is_read(parameter) else _OF_OUTPUT
        allowed += _OF_WRITTEN if is_written(parameter) or overwritten else ()
        if extra := [key for key in parts if key not in allowed]:
            return (
                f"is of the kind {parameter.kind}, which has no `{extra[0]}`; remove it, or change the kind"
            )
        for alone in ("empty", "same"):
            if alone in parts and (extra := [key for key in parts if key not in (alone, "when")]):
                return f"has `{alone}`, so it takes no `{extra[0]}`; remove one"
        if "count" in parts and "shape" not in parts:
            return "has a `count` but no `shape`; add one"
        if "shrinks" in parts and "written" not in parts:
            return "shrinks, so its bytes are not known; add `written`, the number of elements in the result"
        if "shrinks" in parts and (is_list(parameter) or "layout" in parts or parts.get("format") == NZ):
            return "shrinks, which only a single contiguous tensor can; remove `shrinks`"
        return None

    def check(self, in_place: Sequence[str]) -> None:
        """`in_place` are inputs that an in-place form overwrites."""
        overwritten = {*in_place, *(parts["same"] for parts in self.tensors.values() if "same" in parts)}
        for name, parts in self.tensors.items():
            with self._reader.at(self.nodes[name]):
                if problem := self._problem(self._by_name[name], parts, name in overwritten):
                    raise InputError(f"{quote(name)} {problem}")
        try:
            TopologicalSorter(self._needs).prepare()
        except CycleError as error:
            circle = error.args[1]
            with self._reader.at(self.nodes[circle[0]]):
                raise InputError(
                    f"{quote(circle[0])} depends on itself ({' needs '.join(reversed(circle))}); "
                    "write one of these without the next"
                ) from None
