"""Operator files, and `operators:` in a sweep: a user's own operators, checked line by line."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from aclbench.dtypes import parse_dtype
from aclbench.errors import InputError, quote, unknown
from aclbench.ops.catalogue import BUILT_IN, require_free, split_name
from aclbench.ops.custom import Definition, shape_rule
from aclbench.ops.operator import FLOATS
from aclbench.ops.shaperule import EXAMPLES
from aclbench.ops.signature import Parameter, parse_parameter
from aclbench.sweep import values
from aclbench.sweep.commas import refuse_padded
from aclbench.sweep.nodes import NodeReader, comma_runs, singular
from aclbench.units import comma_remedy, number_or_nan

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
)
_EXAMPLE = "{name: MyOp, arguments: [input x, output y], output: x}"
_DEFAULT_RANGE = [-3.0, 3.0]

log = logging.getLogger(__name__)


def _spelled(parameter: Parameter) -> str:
    dtype = f":{parameter.dtype}" if parameter.dtype else ""
    default = "" if parameter.default is None else f"={parameter.default}"
    return f"{parameter.kind} {parameter.name}{dtype}{default}"


def _number(text: str, remedy: str) -> float:
    value = number_or_nan(text)
    if not abs(value) < 1e18:
        raise InputError(f"{quote(text)} is not a number below 1e18; {comma_remedy(text, remedy)}")
    return value


class OperatorReader(NodeReader):
    def name(self, node: Node) -> str:
        text = self.text(node).strip()
        name = re.sub(r"^aclnn|GetWorkspaceSize$", "", text)
        with self.at(node):
            if not re.fullmatch(r"[A-Za-z]\w{0,99}", name, re.ASCII):
                raise InputError(f"{quote(text)} is not a C function's name; give MyOp for aclnnMyOp")
            if split_name(name)[1]:
                raise InputError(
                    f"{quote(text)} means an in-place form; name the operator, and add `inplace: yes`"
                )
            require_free(name)
        if built_in := BUILT_IN.lookup(name):
            log.info("%s: this %s takes the place of the built-in %s", self.place(node), name, built_in.name)
        return name

    def argument(self, node: Node, before: Sequence[Parameter]) -> Parameter:
        # YAML takes `output y: float32`, with its space, for a mapping.
        is_pair = isinstance(node, MappingNode) and len(node.value) == 1
        text = ":".join(map(self.text, node.value[0])) if is_pair else self.text(node)
        with self.at(node):
            parameter = parse_parameter(text)
            name, dtype = parameter.name.lower() if parameter.is_value else parameter.name, parameter.dtype
            if name in (p.name for p in before) or (parameter.is_value and name == "out"):
                raise InputError(f"the name {quote(name)} is taken; give this argument another")
            if parameter.is_value and parameter.default is None:
                raise InputError(f"{quote(text)} has no value; add one, as in `{text.strip()} = 1`")
            inputs = [p.name for p in before if p.kind == "input"]
            if dtype and not (parameter.kind == "output" and dtype in inputs):
                dtype = parse_dtype(dtype)
        return Parameter(parameter.kind, name, parameter.default, dtype)

    def arguments(self, node: Node, forms: Sequence[bool]) -> list[Parameter]:
        parameters: list[Parameter] = []
        for item in self.numbers(node):
            parameters.append(self.argument(item, parameters))
        kinds = [p.kind for p in parameters]
        with self.at(node):
            if not any(p.kind == "input" and not p.dtype for p in parameters):
                raise InputError("no input takes the dtype of the case; add one, such as `input x`")
            if False in forms and "output" not in kinds:
                raise InputError(
                    "there is no output; add `output y`, or `inplace: yes` if it writes its first input"
                )
            if True in forms and kinds.count("output") > 1:
                raise InputError("an in-place form has one result, its first input; remove `inplace`")
        return parameters

    def rule(self, node: Node, parameters: Sequence[Parameter]) -> str:
        text = ", ".join(map(self.text, self.numbers(node)))
        with self.at(node):
            if re.search(r"\b0[xX]", text):  # Python's syntax would make 22 of 0x16
                raise InputError(f"{quote(text)} is not a rule for a shape; part its axes by commas: 0, 16")
            shape_rule(text, parameters)
        return text

    def by_name(
        self, node: Node, kind: str, parameters: Sequence[Parameter], example: str
    ) -> dict[str, Node]:
        """A value for each parameter of a kind, given by name or once for all."""
        names = [p.name for p in parameters if p.kind == kind]
        if not isinstance(node, MappingNode):
            return dict.fromkeys(names, node)
        given = {}
        for name, key, value in self.pairs(node, example):
            with self.at(key):
                if name not in names:
                    raise unknown(kind, name, names)
            given[name] = value
        return given

    def outputs(self, entry: Node, node: Node | None, parameters: Sequence[Parameter]) -> list[str]:
        given = self.by_name(node, "output", parameters, "{y: x}") if node else {}
        names = [p.name for p in parameters if p.kind == "output"]
        with self.at(node or entry):
            if lacking := [name for name in names if name not in given]:
                raise InputError(
                    f"the output {quote(lacking[0])} has no shape; under `output`, give {EXAMPLES}"
                )
        return [self.rule(given[name], parameters) for name in names]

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

    def shapes(self, node: Node, inputs: int) -> list[list[list[int]]]:
        found = []
        for item in self.numbers(node, shapes=True):
            text = self.shape_text(item)
            with self.at(item):
                shapes = values.parse_shapes(text)
                if len(shapes) not in (1, inputs):
                    raise InputError(
                        f"{quote(text)} is {len(shapes)} shapes; give one, or one for each input"
                    )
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

    def fields(self, entry: Node) -> dict[str, Node]:
        keys, given = {singular(key): key for key in _KEYS}, {}
        for name, key, value in self.pairs(entry, _EXAMPLE):
            with self.at(key):
                if singular(name) not in keys:
                    raise unknown("key", name, _KEYS)
                if keys[singular(name)] in given:
                    raise InputError(f"the key {quote(name)} is given twice; join the two")
            given[keys[singular(name)]] = value
        with self.at(entry):
            for needed in ("name", "arguments"):
                if needed not in given:
                    raise InputError(f"this operator has no `{needed}`; write it like {_EXAMPLE}")
        return given

    def definition(self, entry: Node) -> Definition:
        given = self.fields(entry)
        name = self.name(given["name"])
        forms = (
            sorted(set(self.each(given["inplace"], values.parse_inplace))) if "inplace" in given else [False]
        )
        parameters = self.arguments(given["arguments"], forms)
        inputs = [p.name for p in parameters if p.kind == "input"]
        ranges = self.by_name(given["range"], "input", parameters, "{x: 0.1..10}") if "range" in given else {}
        dtypes: Iterable[str] = FLOATS
        if "dtypes" in given:
            dtypes = self.each(given["dtypes"], lambda text: map(parse_dtype, values.split_list(text)))
        return Definition(
            name=name,
            summary=self.text(given["summary"]) if "summary" in given else "",
            arguments=list(map(_spelled, parameters)),
            outputs=self.outputs(entry, given.get("output"), parameters),
            forms=forms,
            dtypes=list(dict.fromkeys(dtypes)),
            ranges=[self.range(ranges[tensor]) if tensor in ranges else _DEFAULT_RANGE for tensor in inputs],
            shapes=self.shapes(given["shapes"], len(inputs)) if "shapes" in given else [],
            tolerance=self.tolerance(given["tolerance"]) if "tolerance" in given else 0.0,
            reference=self.reference(given["reference"]) if "reference" in given else None,
            folder=str(self.path.resolve().parent),
            place=f"{self.path}:{given.get('reference', entry).start_mark.line + 1}",
        )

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
    for definition in definitions:
        first = by_key.setdefault(split_name(definition["name"])[0], definition)
        if {**first, "place": ""} != {**definition, "place": ""}:
            raise InputError(
                f"{definition['place']}: {quote(definition['name'])} is also defined at {first['place']}; "
                "remove or rename one"
            )
    return tuple(by_key.values())
