"""An operator of `torch.ops` as plain data: its names, its arguments, and their values as ids spell them."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple, TypedDict
from urllib.parse import quote, unquote

from aclbench.dtypes import parse_dtype
from aclbench.errors import InputError
from aclbench.model import AttrValue
from aclbench.ops.signature import array_items, spell_value

NONE, EMPTY, REQUIRED = "none", "empty", "required"
MEMORY_FORMATS = ("contiguous_format", "preserve_format", "channels_last", "channels_last_3d")  # by code
_NAME = re.compile(r"(?:torch\.ops\.)?(?!torch\.)(\w+)\.(\w+)(?:\.(\w+))?", re.ASCII)
_TRUTHS = {"yes": True, "no": False}


class Argument(TypedDict):
    name: str
    type: str  # as a schema has it, such as `int[]?`
    default: AttrValue
    keyword: bool
    written: bool


class Schema(TypedDict):
    overload: str  # as `aten.add_.Tensor`
    text: str
    arguments: list[Argument]


class TorchName(NamedTuple):
    namespace: str
    name: str
    overload: str
    inplace: bool

    @classmethod
    def of(cls, text: str) -> TorchName | None:
        """`NAMESPACE.NAME[.OVERLOAD]`. The mark of the in-place form follows the name or the whole."""
        if not (found := _NAME.fullmatch(text.strip())):
            return None
        namespace, *parts = found.groups("")
        marked = [part.endswith("_") and not part.endswith("__") for part in parts]
        name, overload = (part[: len(part) - mark] for part, mark in zip(parts, marked, strict=True))
        return cls(namespace, name, overload, any(marked))

    def __str__(self) -> str:
        """Without that mark."""
        return ".".join(filter(None, self[:3]))


def is_tensor(argument: Argument) -> bool:
    return argument["type"].startswith("Tensor")


def is_attribute(argument: Argument) -> bool:
    """The others are tensors, or say where a result goes, which the device under test settles."""
    placing = (
        argument["type"].startswith(("Layout", "Device", "Generator")) or argument["name"] == "pin_memory"
    )
    return not (placing or is_tensor(argument))


def spelled(kind: str, value: Any) -> AttrValue:
    """An argument of torch as an attribute. A dtype or a memory format is given by its name."""
    if value is None:
        return NONE
    if isinstance(value, list | tuple):
        items = [str(spelled(kind.partition("[")[0], item)) for item in value]
        return spell_value(items[0]) if len(items) == 1 else "+".join(items) or EMPTY
    if isinstance(value, bool):  # a Scalar that is true is another thing than 1
        return ("yes" if value else "no") if kind.startswith("Scalar") else int(value)
    if isinstance(value, str):
        return quote(value, safe="") or EMPTY
    if isinstance(value, complex) or math.isnan(value):
        return str(value).strip("()")
    return value  # type: ignore[no-any-return]


def _whole(value: AttrValue) -> int:
    if isinstance(value, str) or value % 1 or not -(2**63) <= value < 2**63:
        raise ValueError
    return int(value)


def _scalar(value: AttrValue) -> complex:
    if not isinstance(value, str):
        return value
    return _TRUTHS[value] if value in _TRUTHS else complex(value) if value.endswith("j") else float(value)


_READERS: dict[str, tuple[Callable[[AttrValue], Any], str]] = {
    "int": (_whole, "a whole number"),
    "float": (float, "a number"),
    "bool": (lambda value: _TRUTHS[{"0": "no", "1": "yes"}.get(str(value), str(value))], "true or false"),
    "Scalar": (_scalar, "a number"),
    "str": (lambda value: "" if value == EMPTY else unquote(str(value)), "a word"),
    "ScalarType": (lambda value: parse_dtype(str(value)), "a dtype"),
    "MemoryFormat": (lambda value: MEMORY_FORMATS[MEMORY_FORMATS.index(value)], " or ".join(MEMORY_FORMATS)),
}


def unspelled(argument: Argument, value: AttrValue) -> Any:
    """The reverse of `spelled`. Raises ValueError, which says what the argument takes."""
    kind, is_list = argument["type"].rstrip("[]?"), "[" in argument["type"]
    if value == NONE and argument["type"].endswith("?"):
        return None
    if kind not in _READERS:
        raise ValueError(f"a {kind}, which no attribute can give")
    read, wanted = _READERS[kind]
    try:
        if not is_list:
            return read(value)
        items = [] if value == EMPTY else [read(spell_value(item)) for item in array_items(value)]
    except (ValueError, KeyError, OverflowError, InputError):
        raise ValueError(f"values joined by +, each {wanted}" if is_list else wanted) from None
    return items
