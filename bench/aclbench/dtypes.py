"""Element types: their names, sizes, aclDataType codes, and aclnn's promotion and casting rules."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from aclbench.errors import unknown


@dataclass(frozen=True)
class DType:
    name: str
    size: int
    kind: Literal["bool", "int", "float", "complex"]
    acl_code: int
    aliases: tuple[str, ...]


DTYPES = {
    dtype.name: dtype
    for dtype in (
        DType("float16", 2, "float", 1, ("fp16", "f16", "half")),
        DType("bfloat16", 2, "float", 27, ("bf16",)),
        DType("float32", 4, "float", 0, ("fp32", "f32", "float")),
        DType("float64", 8, "float", 11, ("fp64", "f64", "double")),
        DType("int8", 1, "int", 2, ("i8",)),
        DType("uint8", 1, "int", 4, ("u8",)),
        DType("int16", 2, "int", 6, ("i16", "short")),
        DType("int32", 4, "int", 3, ("i32", "int")),
        DType("int64", 8, "int", 9, ("i64", "long")),
        DType("bool", 1, "bool", 12, ()),
        DType("complex64", 8, "complex", 16, ("c64", "cfloat")),
        DType("complex128", 16, "complex", 17, ("c128", "cdouble")),
    )
}
INTEGERS = ("int8", "uint8", "int16", "int32", "int64")

_BY_SPELLING = {spelling: d.name for d in DTYPES.values() for spelling in (d.name, *d.aliases)}
_KINDS = ("bool", "int", "float", "complex")


def parse_dtype(text: str) -> str:
    """The canonical name for a spelling of torch, NumPy or CANN, in any letter case."""
    key = text.strip().lower()
    for prefix in ("torch.", "numpy.", "np.", "acl_", "dt_"):
        key = key.removeprefix(prefix)
    if key not in _BY_SPELLING:
        raise unknown("dtype", text.strip(), DTYPES)
    return _BY_SPELLING[key]


def is_exact(name: str) -> bool:
    return DTYPES[name].kind in ("bool", "int")


def integer_range(name: str) -> tuple[int, int]:
    """The least and greatest value of an integer or bool type."""
    if name == "bool":
        return 0, 1
    bits = 8 * DTYPES[name].size
    return (0, 2**bits - 1) if name == "uint8" else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


def can_cast(source: str, target: str) -> bool:
    """aclnn refuses a cast to a lower kind: complex to real, float to integer, number to bool."""
    return _KINDS.index(DTYPES[source].kind) <= _KINDS.index(DTYPES[target].kind)


def promote(first: str, second: str) -> str:
    """The type in which aclnn combines two tensors. Unlike torch, it takes no account of rank."""
    pair = {first, second}
    if pair == {"float16", "bfloat16"}:
        return "float32"
    if pair == {"int8", "uint8"}:
        return "int16"
    if pair == {"float64", "complex64"}:
        return "complex128"
    return max(pair, key=lambda name: (_KINDS.index(DTYPES[name].kind), DTYPES[name].size))
