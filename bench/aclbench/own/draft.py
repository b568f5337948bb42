"""A first definition from a header. A header has types and names, so the rest is a guess or left open."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from aclbench.cann.headers import Declaration
from aclbench.errors import InputError, printable
from aclbench.ops.signature import ANSWERS, C_TYPES

UNFILLED = "???"
_KINDS = {c_type: kind for kind, c_type in C_TYPES.items()}
_MARKS = {"aclTensor*": "", "aclTensorList*": "[]"}
_HINTS = {
    "aclIntArray": "whole numbers, such as 0+2",
    "aclFloatArray": "numbers, such as 0.5+2",
    "aclBoolArray": "such as true+false",
    "aclScalarList": "numbers, such as 0.5+2",
    "bool": "true or false",
    "string": "one word",
}


def _role(name: str, is_const: bool) -> tuple[str, str]:
    """The guess, and its ground."""
    if re.search(r"Ref(Optional)?$", name):
        return "inout", "its name has Ref"
    if re.search(r"^(out(?!er)|result)\w*$|Out(Optional)?$", name) and not re.match("grad_?[oO]ut$", name):
        return "output", "by its name"
    if name.endswith("Optional"):
        return "absent", "its name has Optional; it may be an input"
    return ("input", "it is const, but so are many outputs") if is_const else ("output", "it is not const")


def _roles(declared: Declaration, names: Sequence[str], inplace: bool) -> dict[str, tuple[str, str]]:
    each = zip(declared.parameters, names, declared.const, strict=False)
    roles = {name: _role(name, is_const) for (c_type, _), name, is_const in each if c_type in _MARKS}
    guessed = {role for role, _ in roles.values()}
    if inplace and roles:
        roles[next(iter(roles))] = "inout", "it comes first in an in-place form"
    elif roles and not guessed & {"output", "inout"}:
        roles[next(reversed(roles))] = "output", "it comes last"
    return roles


def _lines(api: str, declared: Declaration) -> Iterator[tuple[str, str]]:
    """Each with its comment."""
    inplace, parameters = api.startswith("aclnnInplace"), declared.parameters[:-2]
    names = [name or f"argument{place}" for place, (_, name) in enumerate(parameters, 1)]
    roles = _roles(declared, names, inplace)
    yield f"- name: {api.removeprefix('aclnn').removeprefix('Inplace')}", f"from {declared.header.name}"
    if inplace:
        yield "  inplace: yes", ""
    yield "  arguments:", "a header does not say which tensors are written, so check each guess"
    tensors: dict[str, str] = {}
    for (c_type, _), name in zip(parameters, names, strict=True):
        if c_type in _MARKS:
            role, ground = roles[name]
            yield f"    - {role}{_MARKS[c_type]} {name}", f"guess: {ground}"
            tensors |= {} if role == "absent" else {name: role + _MARKS[c_type]}
        elif (kind := _KINDS[c_type]) == "aclDataType":
            yield f"    - {kind} {name}", "guess: the first output's dtype; `values` gives another"
        elif name.endswith("Optional") and c_type.endswith("*"):
            yield f"    - absent {kind} {name}", "guess: its name has Optional"
        else:
            yield f"    - {kind} {name} = {UNFILLED}", _HINTS.get(kind, "a number")
    inputs = [name for name, kind in tensors.items() if kind.startswith("in")]
    if by_shapes := bool(inputs) and not any(kind.endswith("[]") for kind in tensors.values()):
        yield f"  shapes: {UNFILLED}", f"such as 64x1024, or one for each of {'+'.join(inputs)}"
    else:
        yield f"  sizes: {UNFILLED}", "such as {T: 4096, H: 1024}"
    if open_shapes := [name for name in tensors if not (by_shapes and name in inputs)]:
        yield "  output:" if by_shapes else "  tensors:", ""
    for name in open_shapes:
        if tensors[name].endswith("[]"):
            yield f"    {name}:", ""
            yield f"      shape: {UNFILLED}", "of each member, such as TxH"
            yield f"      count: {UNFILLED}", "of members"
        else:
            yield f"    {name}: {UNFILLED}", f"its shape, such as {inputs[0] if by_shapes else 'TxH'}"
    yield f"  dtypes: {UNFILLED}", "such as [float16, bfloat16]; a tensor of another is `input mask:bool`"
    yield "  # Inputs are drawn from -3..3. Give indices and lengths a `fill` under `tensors`.", ""
    yield "  # reference: my_ops:function", "without one, results are not checked"


def draft(api: str, declared: Declaration) -> str:
    """YAML for an operator file. Several drafts, one after another, are a file too."""
    if [kind for kind, _ in declared.parameters[-2:]] != [kind for kind, _ in ANSWERS]:
        raise InputError(f"{declared.header}: the query of {api} does not end with a size and an executor")
    for c_type, name in declared.parameters[:-2]:
        if c_type not in _KINDS:
            raise InputError(f"{declared.header}: {api} takes `{c_type} {name}`, which aclbench cannot pass")
    lines = (f"{text:30}  # {comment}" if comment else text for text, comment in _lines(api, declared))
    return "".join(" ".join(printable(line).split("\n")) + "\n" for line in lines)
