"""Operator files, and `operators:` in a sweep: a user's own operators, checked line by line."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from aclbench.dtypes import parse_dtype
from aclbench.errors import InputError, quote, unknown
from aclbench.ops.catalogue import BUILT_IN, require_free, split_name
from aclbench.ops.operator import FLOATS
from aclbench.ops.signature import Parameter
from aclbench.ops.sizes import Template, roots
from aclbench.own.arguments import names_of
from aclbench.own.definition import (
    Definition,
    is_list,
    is_read,
    is_written,
    parse_argument,
    spell_argument,
)
from aclbench.own.formulas import EXAMPLES, Names, Wanted, parse_formula
from aclbench.own.opsparts import FieldReader, PartsReader
from aclbench.parsing import values
from aclbench.parsing.commas import refuse_padded
from aclbench.parsing.nodes import comma_runs, singular
from aclbench.units import comma_remedy, number_or_nan

# With any of these, an operator states its own arguments.
_STATING_KEYS = ("sizes", "tensors", "values", "choices", "versions", "prepare", "two_references")
_KEYS = (
    "name",
    "arguments",
    "output",
    "reference",
    "dtypes",
    "shapes",
    "inplace",
    "range",
    "tolerance",
    "summary",
    "rules",
    "flops",
    "product",
    *_STATING_KEYS,
)
_EXAMPLE = "{name: MyOp, arguments: [input x, output y], output: x}"
_DEFAULT_RANGE = [-3.0, 3.0]

log = logging.getLogger(__name__)


def _number(text: str, remedy: str) -> float:
    value = number_or_nan(text)
    if not abs(value) < 1e18:
        raise InputError(f"{quote(text)} is not a number below 1e18; {comma_remedy(text, remedy)}")
    return value


def _is_plain(parameter: Parameter) -> bool:
    return parameter.role in (None, "absent") or parameter.kind in ("input", "output")


class OperatorReader(FieldReader):
    def c_name(self, node: Node) -> str:
        text = self.text(node).strip()
        name = re.sub(r"^aclnn|GetWorkspaceSize$", "", text)
        with self.at(node):
            if not re.fullmatch(r"[A-Za-z]\w{0,99}", name, re.ASCII):
                raise InputError(f"{quote(text)} is not a C function's name; give MyOp for aclnnMyOp")
        return name

    def name(self, node: Node) -> str:
        name = self.c_name(node)
        with self.at(node):
            if split_name(name)[1]:
                raise InputError(
                    f"{quote(node.value)} means an in-place form; name the operator, and add `inplace: yes`"
                )
            require_free(name)
        if (built_in := BUILT_IN.lookup(name)) and split_name(built_in.name) == split_name(name):
            log.info("%s: this %s takes the place of the built-in %s", self.place(node), name, built_in.name)
        return name

    def argument(self, node: Node, before: Sequence[Parameter]) -> tuple[Parameter, bool]:
        # YAML takes `output y: float32`, with its space, for a mapping.
        is_pair = isinstance(node, MappingNode) and len(node.value) == 1
        text = ":".join(map(self.text, node.value[0])) if is_pair else self.text(node)
        with self.at(node):
            parameter, is_null = parse_argument(text)
            name, dtype = parameter.name.lower() if parameter.is_value else parameter.name, parameter.dtype
            if name in (p.name for p in before) or (parameter.is_value and name == "out"):
                raise InputError(f"the name {quote(name)} is taken; give this argument another")
            inputs = [p.name for p in before if is_read(p)]
            if dtype and not (parameter.role == "output" and dtype in inputs):
                dtype = parse_dtype(dtype)
        return replace(parameter, name=name, dtype=dtype), is_null

    def arguments(self, node: Node, before: Iterable[Parameter] = ()) -> dict[Parameter, Node | None]:
        """Each with its node, or with None if it is always NULL."""
        found: dict[Parameter, Node | None] = {}
        for item in self.numbers(node):
            parameter, is_null = self.argument(item, [*before, *found])
            found[parameter] = None if is_null else item
        return found

    def choices(self, node: Node, parameters: Iterable[Parameter]) -> list[Parameter]:
        found = self.arguments(node, parameters)
        for choice, item in found.items():
            with self.at(item or node):
                if choice.default is None:
                    raise InputError(f"{quote(choice.name)} is no attribute; write it like `bool causal = 1`")
        return list(found)

    def check_roles(
        self, node: Node, parameters: Sequence[Parameter], forms: list[bool], stated: bool
    ) -> None:
        tensors = [p for p in parameters if is_read(p) or is_written(p)]
        roles = [p.role for p in tensors]
        with self.at(node):
            if not stated and not any(is_read(p) and not p.dtype for p in tensors):
                raise InputError("no input takes the dtype of the case; add one, such as `input x`")
            if tensors and all(p.dtype for p in tensors):
                raise InputError("no tensor takes the dtype of the case; give one's dtype under `dtypes`")
            if False in forms and tensors and not any(map(is_written, tensors)):
                raise InputError(
                    "there is no output; add `output y`, or `inplace: yes` if it writes its first input"
                )
            if True in forms and not any(map(is_read, tensors)):
                raise InputError("an in-place form overwrites an input; add one, or remove `inplace`")
            if True in forms and roles.count("output") > 1 and (False in forms or "inout" not in roles):
                raise InputError(
                    "an in-place form has one result, its first input; remove `inplace`, "
                    "or give `inplace: yes` and mark what it overwrites as `inout`"
                )

    def formula(self, node: Node, wanted: Wanted, names: Names) -> str:
        text = self.text(node).strip()
        with self.at(node):
            parse_formula(text, wanted, names)
        return text

    def by_name(self, node: Node, kind: str, names: Sequence[str], example: str) -> dict[str, Node]:
        """A value for each of `names`, given by name or once for all."""
        if not isinstance(node, MappingNode):
            return dict.fromkeys(names, node)
        given = {}
        for name, key, value in self.pairs(node, example):
            with self.at(key):
                if name not in names:
                    raise unknown(kind, name, names)
            given[name] = value
        return given

    def parts(
        self, entry: Node, given: Mapping[str, Node], used: Mapping[Parameter, Node], names: Names
    ) -> PartsReader:
        parts = PartsReader(self, list(used), names)
        if "tensors" in given:
            parts.read_tensors(given["tensors"])
        if "values" in given:
            parts.read_values(given["values"])
        outputs = {p.name: p for p in used if p.role == "output"}

        def lacking() -> list[str]:
            return [n for n in outputs if not parts.tensors.get(n, {}).keys() & {"shape", "empty", "same"}]

        if node := given.get("output"):
            wanted = list(outputs) if isinstance(node, MappingNode) else lacking()
            for name, rule in self.by_name(node, "output", wanted, "{y: x}").items():
                parts.add(outputs[name], "shape", rule)
        with self.at(node or entry):
            if left := lacking():
                raise InputError(f"the output {quote(left[0])} has no shape; under `output`, give {EXAMPLES}")
        for parameter, item in used.items():
            has_value = parameter.default is not None or "value" in parts.values.get(parameter.name, {})
            with self.at(item):
                if parameter.is_value and not has_value:
                    raise InputError(
                        f"{quote(item.value)} has no value; add one, as in `{item.value.strip()} = 1`, "
                        "or a formula under `values`"
                    )
        return parts

    def sizes(self, node: Node, parameters: Iterable[Parameter]) -> dict[str, list[int | str]]:
        found: dict[str, list[int | str]] = {}
        pairs = list(self.pairs(node, "{T: 4096, H: 1024}"))
        for text, key, value in pairs:
            with self.at(key):
                if (name := values.parse_size_name(text)) in (p.name for p in parameters):
                    raise InputError(f"{quote(name)} is the name of an argument; give this size another")
            for item in self.numbers(value):
                self.commas.check(listed := self.text(item), self.place(item))
                with self.at(item):
                    found.setdefault(name, []).extend(values.parse_size_values(listed))
                    if len(found[name]) > 1 and any(isinstance(one, str) for one in found[name]):
                        raise InputError(f"{quote(name)} follows another size; give it nothing else")
        for name, (_, key, _) in zip(found, pairs, strict=False):
            with self.at(key):
                if isinstance(followed := found[name][0], str) and followed not in found:
                    raise unknown("size", followed, found, "give a number, or another of these sizes")
                roots([name], found)
        return found

    def template(self, node: Node, sizes: Iterable[str], takers: Sequence[Parameter]) -> str:
        items = self.numbers(node, shapes=True)
        text = self.shape_text(items[0])
        with self.at(node):
            template = values.parse_template(text)
            if len(items) > 1 or not isinstance(template, Template):
                raise InputError(
                    "beside `sizes`, `shapes` is one value that is written in them, as MxK+KxN is"
                )
            for name in (name for name in template.names if name not in sizes):
                raise unknown("size", name, sizes)
            for name in (name for name in sizes if name not in template.names):
                raise InputError(
                    f"the size {name} is not in {quote(text)}, so a case's id would lack it; "
                    "remove `shapes`, and give each input its shape under `tensors`"
                )
            self.check_count(text, len(template.shapes), takers)
            if not all(template.shapes):
                raise InputError(f"{quote(text)} has a scalar; give that input `scalar` under `tensors`")
        shapes = template.shapes * len(takers) if len(template.shapes) == 1 else template.shapes
        return "+".join("x".join(map(str, shape)) for shape in shapes)

    @staticmethod
    def check_count(text: str, count: int, takers: Sequence[Parameter]) -> None:
        if count not in (1, len(takers)) and not (count > len(takers) and any(map(is_list, takers))):
            names = ", ".join(p.name for p in takers)
            raise InputError(f"{quote(text)} is {count} shapes; give one, or one for each input ({names})")

    def extent(
        self, entry: Node, given: Mapping[str, Node], definition: Definition, takers: Sequence[Parameter]
    ) -> None:
        """Settle what a case has: shapes, which `takers` take, or sizes."""
        names, sizes, node = ", ".join(p.name for p in takers), definition.get("sizes"), given.get("shapes")
        with self.at(node or given.get("tensors", entry)):
            if sum(map(is_list, takers)) > 1:
                raise InputError(f"only one list can take a case's shapes; give others of {names} a `shape`")
            if not takers and (node or not sizes):
                raise InputError(
                    "no input takes a case's shapes; give `sizes`, such as {T: 64}, and no `shapes`"
                )
            if takers and sizes and not node:
                raise InputError(
                    f"{quote(takers[0].name)} has no shape; give it one under `tensors`, "
                    "or write `shapes` in the sizes, as in MxK+KxN"
                )
        if node and sizes:
            definition["template"] = self.template(node, sizes, takers)
        elif node:
            definition["shapes"] = self.shapes(node, takers)

    def versions(self, node: Node, names: Sequence[str], forms: list[bool]) -> list[list[str]]:
        found = []
        for _, key, value in self.pairs(node, "{MyOpV2: all, MyOp: [x, y]}"):
            own: list[str] = []
            for item in [] if value.value == "all" else self.items(value):
                text = self.text(item).strip()
                with self.at(item):
                    if (name := text if text in names else text.lower()) not in names or name in own:
                        raise unknown(
                            "argument", text, [name for name in names if name not in own], "remove it"
                        )
                own.append(name)
            found.append([f"aclnn{self.c_name(key)}", *(own or names)])
        with self.at(node):
            if len(forms) > 1:
                raise InputError("`versions` are of one form; give `inplace: yes` or `no`")
            for name in (name for name in names if not any(name in own for _, *own in found)):
                raise InputError(f"no version takes {quote(name)}; add it to one, or write `all`")
        return found

    def range(self, node: Node) -> list[float]:
        ends = [end for item in self.items(node) for end in self.text(item).split("..")]
        with self.at(node):
            for _, text in comma_runs(self.items(node)):
                refuse_padded(text)  # a range has two ends, so `[1,100]` is in no doubt
                if "..." in text:
                    raise InputError(f"{quote(text)} has three dots; write a range like 0..10 or 0..0.1")
            numbers = [_number(end, "write a range like 0.1..10") for end in ends]
            if len(numbers) != 2 or numbers[0] > numbers[1]:
                raise InputError(f"{quote('..'.join(ends))} is not LOW..HIGH; write it like 0.1..10")
        return numbers

    def shapes(self, node: Node, takers: Sequence[Parameter]) -> list[list[list[int]]]:
        found = []
        for item in self.numbers(node, shapes=True):
            text = self.shape_text(item)
            with self.at(item):
                shapes = values.parse_shapes(text)
                self.check_count(text, len(shapes), takers)
            found.append(list(map(list, shapes)))
        return found

    def reference(self, node: Node) -> str:
        text = self.text(node).strip()
        with self.at(node):
            parts = text.split(":")
            if len(parts) != 2 or not all(word.isidentifier() for part in parts for word in part.split(".")):
                raise InputError(f"{quote(text)} is not module:function; write it like my_ops:gelu")
        return text.replace(".py:", ":")

    def tolerance(self, node: Node) -> float:
        text, remedy = self.text(node), "give the absolute error to allow, such as 0.001"
        with self.at(node):
            if (tolerance := _number(text, remedy)) < 0:
                raise InputError(f"{quote(text)} is negative; {remedy}")
        return tolerance

    def basics(self, entry: Node, given: Mapping[str, Node]) -> Definition:
        """The parts that do not depend on the arguments."""
        with self.at(entry):
            for needed in ("name", "arguments"):
                if needed not in given:
                    raise InputError(f"this operator has no `{needed}`; write it like {_EXAMPLE}")
        self.require_filled([node for key, node in given.items() if key != "summary"])
        dtypes: Iterable[str] = FLOATS
        if "dtypes" in given:
            dtypes = self.each(given["dtypes"], lambda text: map(parse_dtype, values.split_list(text)))
        forms = self.each(given["inplace"], values.parse_inplace) if "inplace" in given else [False]
        definition = Definition(
            name=self.name(given["name"]),
            summary=self.text(given["summary"]) if "summary" in given else "",
            arguments=[],
            outputs=[],
            forms=sorted(set(forms)),
            dtypes=list(dict.fromkeys(dtypes)),
            ranges=[],
            shapes=[],
            tolerance=self.tolerance(given["tolerance"]) if "tolerance" in given else 0.0,
            reference=self.reference(given["reference"]) if "reference" in given else None,
            folder=str(self.path.resolve().parent),
            place=self.place(given.get("reference", entry)),
        )
        if node := given.get("prepare"):
            definition["prepare"], definition["prepare_place"] = self.reference(node), self.place(node)
        if "two_references" in given:
            definition["two_references"] = self.switch(given["two_references"])
        return definition

    def definition(self, entry: Node) -> Definition:
        given = self.fields(entry, _KEYS, _EXAMPLE)
        definition, arguments = self.basics(entry, given), self.arguments(given["arguments"])
        definition["arguments"] = [spell_argument(p, not item) for p, item in arguments.items()]
        used, forms = {p: item for p, item in arguments.items() if item}, definition["forms"]
        stated = bool(given.keys() & _STATING_KEYS) or not all(map(_is_plain, used))
        self.check_roles(given["arguments"], list(used), forms, stated)
        choices = self.choices(given["choices"], arguments) if "choices" in given else []
        if choices:
            definition["choices"] = list(map(spell_argument, choices))
        if "sizes" in given:
            definition["sizes"] = self.sizes(given["sizes"], arguments)
        if "versions" in given:
            definition["versions"] = self.versions(given["versions"], [p.name for p in arguments], forms)
        names = names_of([*used, *choices], list(definition.get("sizes", ())))
        if "rules" in given:
            definition["rules"] = [self.formula(item, "truth", names) for item in self.items(given["rules"])]
        if "flops" in given:
            definition["flops"] = self.formula(given["flops"], "whole", names)
        if "product" in given:
            definition["product"] = self.switch(given["product"])

        parts, inputs = self.parts(entry, given, used, names), [p for p in used if is_read(p)]
        parts.check([inputs[0].name] if True in forms else [])
        if not stated:
            definition["outputs"] = [parts.tensors[p.name]["shape"] for p in used if p.kind == "output"]
        else:
            definition["tensors"], definition["values"] = parts.tensors, parts.values
        read = [p.name for p in inputs]
        ranges = self.by_name(given["range"], "input", read, "{x: 0.1..10}") if "range" in given else {}
        definition["ranges"] = [
            self.range(ranges[name]) if name in ranges else _DEFAULT_RANGE for name in read
        ]
        takers = [p for p in inputs if not parts.tensors.get(p.name, {}).keys() & {"shape", "empty"}]
        self.extent(entry, given, definition, takers)
        return definition

    def definitions(self, node: Node, follow_files: bool = False) -> list[Definition]:
        """In a sweep, an item may also be the path of an operator file."""
        found = []
        for item in self.items(node):
            if follow_files and isinstance(item, ScalarNode):
                path = self.path.parent / os.path.expanduser(self.text(item))
                with self.at(item):
                    if not (path.suffix or os.path.isfile(path)):
                        raise InputError(
                            f"`operators` defines your own, and {quote(item.value)} is no operator file; "
                            "list those to measure under `ops`"
                        )
                    found += read_operators(path)
            else:
                found.append(self.definition(item))
        return found


def read_operators(path: Path) -> list[Definition]:
    """The file holds `operators:`, or just the list, or just one operator. A sweep that has some will do."""
    reader = OperatorReader(path)
    root = reader.root("an operator file", f"operators: [{_EXAMPLE}]")
    if not isinstance(root, SequenceNode):
        for name, key, value in reader.pairs(root, f"operators: [{_EXAMPLE}]"):
            if singular(name) == "operator":
                return reader.definitions(value)
            if singular(name) not in map(singular, _KEYS) and len(root.value) == 1:
                with reader.at(key):
                    raise unknown("key", name, ["operators"])
    return reader.definitions(root)


def distinct(definitions: Iterable[Definition]) -> tuple[Definition, ...]:
    """One of each name. The same file may come in twice; two that differ must not."""
    by_key: dict[str, Definition] = {}
    nowhere = {"place": "", "prepare_place": "", "spellings": ""}
    for definition in definitions:
        name = definition["name"]
        first = by_key.setdefault(name if "schemas" in definition else split_name(name)[0], definition)
        if {**first, **nowhere} != {**definition, **nowhere}:
            raise InputError(
                f"{definition['place']}: {quote(definition['name'])} is also defined at {first['place']}; "
                "remove or rename one"
            )
    return tuple(by_key.values())
