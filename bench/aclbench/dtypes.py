"""Element types: their names, sizes, aclDataType codes, and aclnn's promotion and casting rules."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from aclbench.errors import unknown


@dataclass(frozen=True)
class DType:
    name: str
    bits: int
    kind: Literal["bool", "int", "float", "complex"]
    acl_code: int
    aliases: tuple[str, ...]
    held_as: str | None = None
    """torch's dtype for one element, where that has another name. A 4-bit element is held in a byte."""
    since_torch: str | None = None
    """The release that brought it, where the oldest that aclbench runs on lacks it."""


DTYPES = {
    dtype.name: dtype
    for dtype in (
        DType("float16", 16, "float", 1, ("fp16", "f16", "half")),
        DType("bfloat16", 16, "float", 27, ("bf16",)),
        DType("float32", 32, "float", 0, ("fp32", "f32", "float")),
        DType("float64", 64, "float", 11, ("fp64", "f64", "double")),
        DType("int8", 8, "int", 2, ("i8",)),
        DType("uint8", 8, "int", 4, ("u8",)),
        DType("int16", 16, "int", 6, ("i16", "short")),
        DType("int32", 32, "int", 3, ("i32", "int")),
        DType("int64", 64, "int", 9, ("i64", "long")),
        DType("bool", 8, "bool", 12, ()),
        DType("complex64", 64, "complex", 16, ("c64", "cfloat")),
        DType("complex128", 128, "complex", 17, ("c128", "cdouble")),
    )
}
# Those that any operator may be tried in. The others are for the operators that ask for them.
ORDINARY = tuple(DTYPES)
DTYPES |= {
    dtype.name: dtype
    for dtype in (
        DType("uint16", 16, "int", 7, ("u16",), since_torch="2.3"),
        DType("uint32", 32, "int", 8, ("u32",), since_torch="2.3"),
        DType("uint64", 64, "int", 10, ("u64",), since_torch="2.3"),
        DType("int4", 4, "int", 29, ("i4",), "int8"),
        DType("float8_e5m2", 8, "float", 35, ("e5m2", "fp8_e5m2")),
        DType("float8_e4m3fn", 8, "float", 36, ("e4m3", "fp8_e4m3", "fp8_e4m3fn", "float8_e4m3")),
        DType("float8_e8m0", 8, "float", 37, ("e8m0", "fp8_e8m0", "float8_e8m0fnu"), "float8_e8m0fnu", "2.7"),
        # torch has no arithmetic for these floats, so their elements are their codes.
        DType("hifloat8", 8, "int", 34, ("hif8",), "uint8"),
        DType("float4_e2m1", 4, "int", 40, ("fp4_e2m1",), "uint8"),
        DType("float4_e1m2", 4, "int", 41, ("fp4_e1m2",), "uint8"),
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
    dtype = DTYPES[name]
    if (dtype.held_as or name).startswith("uint"):
        return 0, 2**dtype.bits - 1
    return -(2 ** (dtype.bits - 1)), 2 ** (dtype.bits - 1) - 1


def bytes_of(name: str, numel: int) -> int:
    return -(-numel * DTYPES[name].bits // 8)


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
    return max(pair, key=lambda name: (_KINDS.index(DTYPES[name].kind), DTYPES[name].bits))
