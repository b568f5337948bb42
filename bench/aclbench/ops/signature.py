"""The parameters of an aclnn query, written as `input self, aclScalar alpha=1, output out`."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

from aclbench.errors import InputError, quote, unknown
from aclbench.model import AttrValue

INTEGER_RANGES = {
    "bool": (0, 1),
    "int8_t": (-(2**7), 2**7 - 1),
    "int": (-(2**31), 2**31 - 1),
    "int32_t": (-(2**31), 2**31 - 1),
    "int64_t": (-(2**63), 2**63 - 1),
    "uint32_t": (0, 2**32 - 1),
    "uint64_t": (0, 2**64 - 1),
}
# A tensor is read, written, both, or optional and passed as NULL. With `[]` it is a list.
ROLES = ("input", "output", "inout", "absent")
ARRAYS = {
    "aclIntArray": "int64_t",
    "aclFloatArray": "float",
    "aclBoolArray": "bool",
    "aclScalarList": "aclScalar",
}
# Each kind of parameter, and its type in C.
C_TYPES = {
    **dict.fromkeys(ROLES, "aclTensor*"),
    **{f"{role}[]": "aclTensorList*" for role in ROLES},
    **{name: f"{name}*" for name in ("aclScalar", *ARRAYS)},
    "aclDataType": "aclDataType",  # the first output's, unless the operator gives one
    "string": "char*",
    "float": "float",
    "double": "double",
    **{name: name for name in INTEGER_RANGES},
}
ANSWERS = (("uint64_t*", "workspaceSize"), ("aclOpExecutor**", "executor"))
EVERY_AXIS = "all"
TORCH_VALUE = "torch"  # the kind of an argument of `torch.ops`, which its schema reads
WORD = r"[A-Za-z_][\w.-]*"

_PARAMETER = re.compile(r"([\w*]+(?:\[\])?)\s+([A-Za-z_]\w*)\s*(?::\s*(\S+?))?\s*(?:=\s*(\S+))?", re.ASCII)
_RESPELLED = {**{f"{name}*": name for name in ("aclScalar", *ARRAYS)}, "char*": "string"}


@dataclass(frozen=True)
class Parameter:
    kind: str
    name: str
    default: AttrValue | None = None
    """Makes it an attribute. Without one, the operator derives the value."""
    dtype: str | None = None
    """Of a tensor that does not take the case's dtype, such as a mask."""

    @property
    def is_value(self) -> bool:
        return not self.role and self.kind != "aclDataType"

    @property
    def role(self) -> str | None:
        """Of a tensor or a list of tensors."""
        return role if (role := self.kind.removesuffix("[]")) in ROLES else None


def spell_value(text: str) -> AttrValue:
    """An attribute as case ids spell it: a number, 1 or 0 for a truth value, or else the text."""
    if text.lower() in ("true", "false"):
        return int(text.lower() == "true")
    for number in (int, float):
        try:
            return number(text)
        except ValueError:
            continue
    return text


def array_items(value: AttrValue) -> list[str]:
    return re.split(r"(?<![\d.]e)\+", str(value))


def misfit(kind: str, value: AttrValue) -> str | None:
    """What a parameter of this kind takes, if not this value. ctypes would wrap it without a word."""
    if kind == TORCH_VALUE:
        return None
    if kind == "string":
        return None if re.fullmatch(WORD, str(value), re.ASCII) else "a word"
    if kind == "aclIntArray":
        listed = re.fullmatch(r"-?\d{1,18}(\+-?\d{1,18})*", str(value), re.ASCII)
        return None if listed or value == EVERY_AXIS else "whole numbers joined by +, or all"
    if kind in ARRAYS:
        wanted = (misfit(ARRAYS[kind], spell_value(item)) for item in array_items(value))
        return next((f"values joined by +, each {one}" for one in wanted if one), None)
    if kind in INTEGER_RANGES or (kind == "aclScalar" and isinstance(value, int)):
        least, most = INTEGER_RANGES.get(kind, INTEGER_RANGES["int64_t"])
        if isinstance(value, int) and least <= value <= most:
            return None
        return "true or false" if kind == "bool" else f"a whole number from {least} to {most}"
    fits = (
        abs(value) < 2**1023 if isinstance(value, int) else isinstance(value, float) and not math.isnan(value)
    )
    return None if fits else "a number"


def parse_parameter(text: str) -> Parameter:
    plain = re.sub(r"\s*\*\s*", "* ", re.sub(r"\bconst\s+", "", text.strip()))
    match = _PARAMETER.fullmatch(plain)
    if match is None:
        raise InputError(
            f"{quote(text)} is not an argument; write it like `input x`, `double eps = 1e-5` or `output y`"
        )
    kind, name, dtype, default = _RESPELLED.get(match[1], match[1]), match[2], match[3], match[4]
    if kind.startswith("aclTensor"):
        mark = "[]" if "List" in kind else ""
        raise InputError(
            f"{quote(text)} does not say which way it goes; "
            f"write `input{mark} {name}` or `output{mark} {name}`"
        )
    if (kind, name) in ANSWERS:
        raise InputError(f"{quote(text)} ends every query and is added for you; remove it")
    if kind not in C_TYPES:
        raise unknown("kind of argument", kind, C_TYPES)
    parameter = Parameter(kind, name, None if default is None else spell_value(default), dtype)
    if dtype and parameter.role in (None, "absent"):
        raise InputError(f"{quote(text)}: only an input or an output has a dtype; remove `:{dtype}`")
    if parameter.default is not None:
        if not parameter.is_value:
            raise InputError(f"{quote(text)}: an argument of the kind {kind} takes no value; remove it")
        if wanted := misfit(kind, parameter.default):
            raise InputError(f"{quote(text)}: {quote(default)} does not fit the kind {kind}; give {wanted}")
    return parameter


def parse_signature(text: str) -> tuple[Parameter, ...]:
    return tuple(parse_parameter(part) for part in text.split(",") if part.strip())


def in_c(parameters: Iterable[Parameter]) -> list[tuple[str, str]]:
    """The type and name of each parameter of the query, without `const`, which CANN puts on outputs too."""
    return [*((C_TYPES[p.kind], p.name) for p in parameters), *ANSWERS]
