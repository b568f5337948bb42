"""Logical and bitwise operators."""

from __future__ import annotations

from typing_extensions import Unpack

from aclbench.ops.define.defaults import NUMBERS, boolean, with_scalars
from aclbench.ops.define.dense import Dense, define
from aclbench.ops.operator import OUT_OF_PLACE, Operator
from aclbench.ops.tensors import Range

# The first dtype is that of a sweep that names none.
_WORDS = ("int32", "int8", "uint8", "int16", "int64")
_TRUTHS, _BITS = Range(-1, 1, 1), Range(-128, 127)


def _logical(word: str, inputs: str, summary: str, **fields: Unpack[Dense]) -> Operator:
    signature = "".join(f"input {name}, " for name in inputs.split(", ")) + "output out"
    torch, dtypes = f"logical_{word.lower()}({inputs})", ("bool", *NUMBERS)
    return define(
        "logical",
        f"Logical{word}",
        signature,
        torch,
        summary,
        _TRUTHS,
        **Dense(dtypes=dtypes, promotion=boolean) | fields,
    )


def _bitwise(word: str, sign: str) -> tuple[Operator, Operator]:
    torch, summary = f"bitwise_{word.lower()}(self, other)", f"x {sign} other"
    two, one = "input self, input other, output out", "input self, aclScalar other=85, output out"
    return (
        define("logical", f"Bitwise{word}Tensor", two, torch, summary, _BITS, dtypes=(*_WORDS, "bool")),
        define(
            "logical",
            f"Bitwise{word}Scalar",
            one,
            torch,
            summary,
            _BITS,
            dtypes=_WORDS,
            promotion=with_scalars("other"),
        ),
    )


OPERATORS = (
    _logical("And", "self, other", "x and other"),
    _logical("Or", "self, other", "x or other"),
    _logical("Xor", "self, other", "either x or other", forms=OUT_OF_PLACE),
    _logical("Not", "self", "not x"),
    *_bitwise("And", "&"),
    *_bitwise("Or", "|"),
    *_bitwise("Xor", "^"),
    define(
        "logical",
        "BitwiseNot",
        "input self, output out",
        "bitwise_not(self)",
        "~x",
        _BITS,
        dtypes=(*_WORDS, "bool"),
        forms=OUT_OF_PLACE,
    ),
)
