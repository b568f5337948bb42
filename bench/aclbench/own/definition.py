"""What an operator file says of one operator: plain data, which travels to the worker and the manifest."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Mapping
from typing import Any, TypedDict

from aclbench.errors import InputError, quote
from aclbench.ops.schemas import Schema
from aclbench.ops.signature import ARRAYS, Parameter, parse_parameter

Parts = dict[str, dict[str, str]]
"""By an argument's name, the text under each of its keys."""


class _Always(TypedDict):
    name: str
    summary: str
    arguments: list[str]
    outputs: list[str]  # a rule for the shape of each, unless `tensors` has them
    forms: list[bool]
    dtypes: list[str]
    ranges: list[list[float]]  # for each tensor or list that is read
    shapes: list[list[list[int]]]
    tolerance: float
    reference: str | None
    folder: str
    place: str


class Definition(_Always, total=False):
    """Already checked. These keys are there only where the file uses them, and older manifests have none."""

    tensors: Parts  # with it, even if empty, the operator states its own arguments
    values: Parts
    choices: list[str]
    sizes: dict[str, list[int | str]]
    template: str  # the shapes of a case, written in the sizes
    rules: list[str]
    flops: str
    product: bool
    versions: list[list[str]]  # each is an entry point, and then the names of its arguments
    prepare: str
    prepare_place: str
    two_references: bool
    schemas: list[Schema]  # of each form. With them, it is an operator of `torch.ops`
    spellings: list[str]  # the other names by which the sweep asked for that one
    imports: list[str]  # the modules that register it


# The parts of a definition that decide what a case with a given id does.
_FIRST_PARTS = ("arguments", "outputs", "ranges", "reference")
_LATER_PARTS = ("tensors", "values", "choices", "template", "versions", "prepare")
MEASURED_PARTS = (*_FIRST_PARTS, *_LATER_PARTS)
_OPTIONAL = ("aclScalar", "string", *ARRAYS)


def digest(definition: Mapping[str, Any]) -> str:
    measured = [definition[part] for part in _FIRST_PARTS]
    measured += [{part: definition[part]} for part in _LATER_PARTS if part in definition]
    return hashlib.sha256(json.dumps(measured, sort_keys=True).encode()).hexdigest()[:12]


def functions_of(definition: Mapping[str, Any]) -> dict[str, str]:
    """All the Python that it names, as `module:function` by key. A module alone is `module:`."""
    functions = {key: definition[key] for key in ("reference", "prepare") if definition.get(key)}
    return functions | {f"import {module}": f"{module}:" for module in definition.get("imports", ())}


def parse_argument(text: str) -> tuple[Parameter, bool]:
    """The parameter, and whether it is always NULL, as `absent aclIntArray sizes` is."""
    if not (found := re.fullmatch(r"\s*absent\s+(\w[\w\s*]*[\s*]\w+(?:\s*=.*)?)", text, re.ASCII)):
        parameter = parse_parameter(text)
        return parameter, parameter.role == "absent"
    if "aclTensor" in found[1]:
        raise InputError(f"{quote(text)}: write `absent NAME` for a tensor, or `absent[] NAME` for a list")
    parameter = parse_parameter(found[1])
    if parameter.kind not in _OPTIONAL or parameter.default is not None:
        raise InputError(f"{quote(text)} cannot be NULL; remove `absent`")
    return parameter, True


def spell_argument(parameter: Parameter, is_null: bool = False) -> str:
    mark = "absent " if is_null and not parameter.role else ""
    dtype = f":{parameter.dtype}" if parameter.dtype else ""
    default = "" if parameter.default is None else f"={parameter.default}"
    return f"{mark}{parameter.kind} {parameter.name}{dtype}{default}"


def is_read(parameter: Parameter) -> bool:
    return parameter.role in ("input", "inout")


def is_written(parameter: Parameter) -> bool:
    return parameter.role in ("output", "inout")


def is_list(parameter: Parameter) -> bool:
    return parameter.kind.endswith("[]")
