"""Sweep files and presets."""

from __future__ import annotations

import json
import logging
import re
import unicodedata
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from aclbench.errors import InputError, quote, unknown
from aclbench.model import AttrValue
from aclbench.ops.catalogue import Catalogue
from aclbench.ops.signature import INTEGER_RANGES
from aclbench.own.build import catalogue_of
from aclbench.own.definition import Definition
from aclbench.own.opsfile import OperatorReader, distinct
from aclbench.own.torchops import TorchOperators
from aclbench.parsing import values
from aclbench.parsing.nodes import is_blank, singular
from aclbench.sweep import formulas
from aclbench.sweep.formulas import OfSizes
from aclbench.sweep.ids import parse_id
from aclbench.sweep.impls import parse_impls
from aclbench.sweep.spec import EVERY_OP, NUMERIC, READERS, Axes, Sweep, check_attr, read_axis
from aclbench.sweep.stepkeys import StepReader
from aclbench.units import and_more, comma_remedy

log = logging.getLogger(__name__)

_AXIS_KEYS = (
    "ops",
    "dtypes",
    "shapes",
    "sizes",
    "numel",
    "inplace",
    "layouts",
    "cache",
    "attrs",
    "mode",
    "impls",
)
_ITEM_KEYS = ("op", "dtype", "shape", "sizes", "numel", "inplace", "layout", "cache", "attrs", "mode", "impl")
_RULE = '{"N % TP == 0": "TP must divide the heads"}'
_WORDS = ("true", "false", "yes", "no", "on", "off", "inf", "infinity", "nan")
_OTHER_KEYS = ("exclude", "cases", "operators", "step", "rules", "extends")


def presets() -> dict[str, Path]:
    """The presets by name: inside the package once installed, in `sweeps/` in a checkout."""
    package = Path(__file__).resolve().parent.parent
    folder = package / "presets" if (package / "presets").is_dir() else package.parent.parent / "sweeps"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def read_sweep(
    path: Path,
    operators: Sequence[Definition] = (),
    text: str | None = None,
    torch: TorchOperators | None = None,
    preset: bool = False,
) -> Sweep:
    """`operators` are the user's own from elsewhere, which the sweep may name. `text` stands for the file.

    A preset leaves out the cases of operators that the installed torch lacks.
    """
    reader, own, base = _Reader(path), [], Sweep("")
    root = reader.root("a sweep file", "ops: [Tanh]", text)
    for name, _, value in reader.pairs(root, "`ops: [Tanh]`"):
        if singular(name) == "operator" and not is_blank(value):
            own += OperatorReader(path).definitions(value, follow_files=True)
        elif singular(name) == "extend":
            with reader.at(value):
                if (word := reader.text(value).lower()) not in presets():
                    raise unknown("preset", word, presets())
            base = read_sweep(presets()[word], operators, None, torch, True)
    named = dict(reader.operator_names(root))
    of_torch, problems = (torch or TorchOperators()).find(named)
    if problems and not preset:
        raise InputError(f"{reader.place(named[first := next(iter(problems))])}: {problems[first]}")
    if problems:
        log.warning("This torch lacks %s, which the preset leaves out", and_more(list(problems), 3))
    reader.absent = problems.keys()
    known = distinct([*base.operators, *operators, *own, *of_torch])
    reader.catalogue = catalogue_of(known)
    defined = [definition["name"] for definition in distinct(own)]
    return replace(reader.sweep(root, defined, base), operators=known)


def sweep_of(
    given: Sequence[Mapping[str, object]], operators: Sequence[Definition], torch: TorchOperators
) -> Sweep:
    """From Python: what a sweep file holds, or entries of its `cases`, which messages count as lines."""

    def plain(value: object) -> object:
        return list(value) if isinstance(value, Iterable) else str(value)

    text = ",\n".join(json.dumps(dict(one), default=plain, ensure_ascii=False) for one in given)
    whole = len(given) == 1 and "op" not in given[0]
    return read_sweep(
        Path("sweep" if whole else "cases"), operators, text if whole else f"{{cases: [{text}]}}", torch
    )


class _Reader(StepReader):
    catalogue: Catalogue
    absent: Container[str] = ()

    def operator_names(self, node: Node) -> Iterator[tuple[str, Node]]:
        """As they are written, before the catalogue is known."""
        if isinstance(node, ScalarNode):  # a case's id
            yield node.value.partition("/")[0].strip(), node
        for name, _, value in self.pairs(node, "") if isinstance(node, MappingNode) else ():
            items = value.value if isinstance(value, SequenceNode) else [value]
            if singular(name) == "op":
                texts = (item for item in items if isinstance(item, ScalarNode))
                yield from ((text.strip(), item) for item in texts for text in item.value.split(","))
            elif singular(name) in ("case", "exclude"):
                yield from (found for item in items for found in self.operator_names(item))

    def axis(self, axes: Axes, key: str, node: Node, one_shape: bool) -> Axes:
        if one_shape and isinstance(node, SequenceNode):
            items: Sequence[Node] = [node]
        else:
            items = self.numbers(node, shapes=key == "shape") if key in NUMERIC else self.items(node)
        found: list[object] = []
        for item in items:
            text = self.shape_text(item) if key == "shape" else self.text(item)
            with self.at(item):
                if key == "impl":
                    found += parse_impls(text, self.path.parent)
                else:
                    found += read_axis(key, text, self.catalogue)
        return axes.add(key, found)

    def attr(
        self, axes: Axes, op: str, ops: list[str], name: str, key: Node, node: Node, in_entry: bool
    ) -> Axes:
        name = name.lower()
        with self.at(key):
            check_attr(name, ops, self.catalogue)
        found: list[AttrValue] = []
        kinds = {own[name].kind for one in ops if name in (own := self.catalogue[one].attributes)}
        is_number = bool(kinds) and kinds <= {*INTEGER_RANGES, "float", "double", "aclScalar"}
        for item in self.numbers(node):
            text = self.text(item)
            with self.at(item):
                if (
                    in_entry
                    and is_number
                    and formulas.is_formula(text)
                    and text.lower().strip("+-.") not in _WORDS
                ):
                    found.append(OfSizes(formulas.formula(text, "real").text))
                    continue
                found += [
                    values.parse_attr_value(name, part, self.catalogue) for part in values.split_list(text)
                ]
        return axes.add_attr(op, name, found)

    def attrs(self, axes: Axes, ops: list[str], node: Node, in_entry: bool = False) -> Axes:
        """`{AddRelu: {alpha: 2}}`, or `{alpha: 2}` for every operator that has it."""
        for name, key, value in self.pairs(node, "{AddRelu: {alpha: [1, 1.2]}}"):
            if not isinstance(value, MappingNode):
                axes = self.attr(axes, EVERY_OP, ops, name, key, value, in_entry)
                continue
            with self.at(key):
                op = self.catalogue.find(name)[0].name
            for pair in self.pairs(value, "{alpha: 2}"):
                axes = self.attr(axes, op, [op], *pair, in_entry)
        return axes

    def sizes(self, axes: Axes, node: Node) -> Axes:
        for text, key, value in self.pairs(node, "{M: 1..256, N: [5120, 27648]}"):
            self.numbers(value)
            found = self.each(value, formulas.parse_values)
            with self.at(key):
                axes = axes.add_size(values.parse_size_name(text), found)
        return axes

    def section(self, node: Node, keys: tuple[str, ...], example: str) -> tuple[Axes, dict[str, Node]]:
        """The axes of a mapping, and the values of its other keys."""
        axes, others = Axes(), {}
        for name, key, value in self.pairs(node, example):
            axis = singular(name)
            with self.at(key):
                if axis not in map(singular, keys):
                    raise unknown("key", name, keys)
                if axis in others:
                    raise InputError(f"the key {quote(name)} is given twice; join the two")
            if axis in READERS:
                axes = self.axis(axes, axis, value, one_shape=name.lower() == "shape")
            elif axis == "size":
                axes = self.sizes(axes, value)
            elif axis == "call" or (
                value.value and not is_blank(value)
            ):  # a blank would drop out of the step
                others[axis] = value
        return axes, others

    def calls(self, node: Node) -> int | str:
        text = self.text(node)
        with self.at(node):
            if formulas.is_formula(text):
                return formulas.formula(text).text
            if not re.fullmatch(r"0*[1-9][\d_]{0,11}", plain := unicodedata.normalize("NFKC", text).strip()):
                remedy = comma_remedy(text, "give how often a step runs the case, such as 28")
                raise InputError(f"calls: {quote(text)} is not a whole number from 1; {remedy}")
            return values.parse_size(plain)

    def entries(self, node: Node | None, top: Axes, needs_op: bool) -> tuple[Axes, ...]:
        entries = []
        for item in self.items(node) if node else ():
            if isinstance(item, ScalarNode) and "/" in item.value:
                with self.at(item):
                    if item.value.partition("/")[0] not in self.absent:
                        entries.append(parse_id(item.value, self.catalogue))
                continue
            keys = (*_ITEM_KEYS, "calls") if needs_op else _ITEM_KEYS
            axes, others = self.section(item, keys, "{op: Tanh, dtype: float16, shape: 1024}")
            with self.at(item):
                if needs_op and not axes.ops:
                    raise InputError("this case names no operator; add `op: Tanh` or the like")
                if axes == Axes() and not others:
                    raise InputError("this entry is empty; give it a key such as `op`, or remove it")
            if "attr" in others:
                axes = self.attrs(axes, [op for op, _ in axes.ops or top.ops], others["attr"], needs_op)
            if "call" in others:
                axes = replace(axes, calls=self.calls(others["call"]))
            entries.append(axes)
        return tuple(entries)

    def sweep(self, root: Node, defined: Sequence[str], base: Sweep) -> Sweep:
        axes, others = self.section(root, (*_AXIS_KEYS, *_OTHER_KEYS), "`ops: [Tanh]`")
        axes = axes.over(base.axes, self.catalogue) if base.cases or base.axes.ops else axes
        cases = (*base.cases, *self.entries(others.get("case"), axes, needs_op=True))
        if not axes.ops and not cases:
            axes = replace(axes, ops=tuple((name, False) for name in defined))
        if not axes.ops and not cases:
            with self.at(root):
                raise InputError("the sweep names no operator; add `ops: [Tanh]` or a list of `cases`")
        everything = Axes().add("op", (op for part in (axes, *cases) for op in part.ops))
        if "attr" in others:
            axes = self.attrs(axes, [op for op, _ in everything.ops], others["attr"])
        step, of_steps = (
            self.step(others["step"], base.of_steps) if "step" in others else (None, base.of_steps)
        )
        exclude = (*base.exclude, *self.entries(others.get("exclude"), everything, False))
        rules = (*base.rules, *(self.conditions(others["rule"], _RULE) if "rule" in others else ()))
        return Sweep(str(self.path), axes, cases, exclude, step=step, of_steps=of_steps, rules=rules)
