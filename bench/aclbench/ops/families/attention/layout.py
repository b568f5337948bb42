"""What the attention operators share: their sizes, and where a head lies in each of the vendor's layouts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Any

from aclbench.model import Shape
from aclbench.ops.call import Call
from aclbench.ops.fills import causal_mask, cumulative
from aclbench.ops.geometry import Values, require
from aclbench.ops.sizes import NamedSizes
from aclbench.ops.tensors import TensorSpec, tensor_spec

SIZES = NamedSizes(
    None,
    {"B": 1, "S": 1024, "Skv": "S", "N": 32, "Nkv": "N", "D": 128},
    {"B": 2, "S": 48, "N": 4, "Nkv": 2, "D": 64},
    {"S": [128, 256, 512, 1024, 2048]},
)
CAUSAL = "bool causal=true"
LENGTHS = ("equal", "uneven", "mixed")
NO_WINDOW = 2**31 - 1
_NO_MASK, _CAUSAL_FROM_LAST = 0, 3  # values of sparseMode
_MASK_SHAPE = (2048, 2048)  # whatever the lengths


def absent(names: str) -> str:
    """The part of a signature for optional tensors that are never passed."""
    return ", ".join(f"absent {name}" for name in names.split())


@dataclass(frozen=True)
class Attention:
    """If causal, a sequence's last query sees every key, and each before it one fewer.

    `queries` and `keys` are those of the longest sequence. `parts` gives the sequences of each length.
    """

    sequences: int
    queries: int
    keys: int
    heads: int
    kv_heads: int
    head_size: int
    layout: str
    causal: bool
    block_size: int
    """Of a paged cache, or 0."""
    rope_size: int = 0
    """Of a further part of each query and key, which the values lack."""
    lengths: str = "equal"
    before: tuple[int, int, int] = (0, 0, 0)
    """Of a part: the sequences, the queries and the keys that lie before it."""

    @classmethod
    def of(cls, sizes: Mapping[str, int], attrs: Values) -> Attention:
        return cls(
            sequences=sizes["B"],
            queries=sizes.get("S", 1),
            keys=sizes["Skv"],
            heads=sizes["N"],
            kv_heads=sizes["Nkv"],
            head_size=sizes["D"],
            layout=attrs["input_layout"],
            causal=attrs.get("causal", False),
            block_size=attrs.get("block_size", 0),
            rope_size=attrs.get("rope_size", 0),
            lengths=attrs.get("lengths", "equal"),
        )

    @classmethod
    def of_call(cls, call: Call) -> Attention:
        return cls.of(dict(call.case.sizes), call.scalars)

    def require_valid(self, layouts: Sequence[str]) -> None:
        """The rules that every one of the operators has."""
        require(self.layout in layouts, f"input_layout is one of {', '.join(layouts)}; not {self.layout}")
        require(self.heads % self.kv_heads == 0, "N must be a multiple of Nkv")
        require(self.heads <= 256, "N is at most 256")
        require(
            not self.causal or self.queries <= self.keys,
            "if causal, S is at most Skv, or the first queries see no key; try --attr causal=false",
        )

    @cached_property
    def parts(self) -> list[Attention]:
        """`uneven` lengths rise in equal steps. When `mixed`, all but the last sequence have one query."""
        count = self.sequences
        if self.lengths == "equal":
            return [self]
        each = [(1 if place < count else self.queries, self.keys) for place in range(1, count + 1)]
        if self.lengths == "uneven":
            each = [(-(-self.queries * n // count), -(-self.keys * n // count)) for n in range(1, count + 1)]
        parts, before = [], self.before
        for (queries, keys), same in groupby(each):
            own = len(list(same))
            parts.append(
                replace(self, sequences=own, queries=queries, keys=keys, lengths="equal", before=before)
            )
            before = (before[0] + own, before[1] + own * queries, before[2] + own * keys)
        return parts

    @property
    def query_lengths(self) -> list[int]:
        return [part.queries for part in self.parts for _ in range(part.sequences)]

    @property
    def key_lengths(self) -> list[int]:
        return [part.keys for part in self.parts for _ in range(part.sequences)]

    @property
    def group(self) -> int:
        """How many query heads share a head of keys and values."""
        return self.heads // self.kv_heads

    @property
    def scale(self) -> float:
        return float((self.head_size + self.rope_size) ** -0.5)

    @property
    def pairs(self) -> int:
        """Of a query and a key that it sees, over all heads and sequences."""
        return self.heads * sum(
            a.sequences * (a.queries * a.keys - a.causal * a.queries * (a.queries - 1) // 2)
            for a in self.parts
        )

    @property
    def flops(self) -> int:
        """Of the two products of a forward call."""
        return 2 * self.pairs * (2 * self.head_size + self.rope_size)

    @property
    def query_shape(self) -> Shape:
        return self._shape(self.queries, self.heads, sum(a.sequences * a.queries for a in self.parts))

    @property
    def key_shape(self) -> Shape:
        """Unless it is paged."""
        return self._shape(self.keys, self.kv_heads, sum(a.sequences * a.keys for a in self.parts))

    def _shape(self, length: int, heads: int, tokens: int) -> Shape:
        sizes = {"B": self.sequences, "S": length, "N": heads, "D": self.head_size}
        sizes |= {"H": heads * self.head_size, "T": tokens}
        return tuple(sizes[axis] for axis in self.layout)

    def columns(self, head: int) -> slice:
        """Of an axis that holds all heads."""
        return slice(head * self.head_size, (head + 1) * self.head_size)

    def query_rows(self, sequence: int, head: int, span: slice | None = None) -> tuple[int | slice, ...]:
        """The index of one head's matrix, or of some of its rows, in a tensor of `query_shape`."""
        return self._rows(
            self.before[1] + sequence * self.queries, sequence, head, span or slice(0, self.queries)
        )

    def key_rows(self, sequence: int, head: int, span: slice | None = None) -> tuple[int | slice, ...]:
        return self._rows(self.before[2] + sequence * self.keys, sequence, head, span or slice(0, self.keys))

    def _rows(self, first: int, sequence: int, head: int, span: slice) -> tuple[int | slice, ...]:
        tokens = slice(first + span.start, first + span.stop)
        along: dict[str, int | slice] = {"B": sequence, "S": span, "T": tokens, "N": head}
        along |= {"H": self.columns(head), "D": slice(None)}
        return tuple(along[axis] for axis in self.layout)

    def ends(self, length: int) -> tuple[int, ...]:
        """Where each sequence ends on the first axis of TND."""
        return cumulative([length] * self.sequences)


def mask_arguments(masked: bool, dtype: str = "bool") -> dict[str, Any]:
    """The mode says all that the mask does, so none of the mask counts as bytes that have to be read."""
    mask: TensorSpec | None = tensor_spec(dtype, _MASK_SHAPE, fill=causal_mask, read=0) if masked else None
    return {
        "atten_mask": mask,
        "sparse_mode": _CAUSAL_FROM_LAST if masked else _NO_MASK,
        "pre_tokens": NO_WINDOW,
        "next_tokens": NO_WINDOW,
    }
