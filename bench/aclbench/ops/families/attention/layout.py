"""What the attention operators share: their sizes, and where a head lies in each of the vendor's layouts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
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
NO_WINDOW = 2**31 - 1
_NO_MASK, _CAUSAL_FROM_LAST = 0, 3  # values of sparseMode
_MASK_SHAPE = (2048, 2048)  # whatever the lengths


def absent(names: str) -> str:
    """The part of a signature for optional tensors that are never passed."""
    return ", ".join(f"absent {name}" for name in names.split())


@dataclass(frozen=True)
class Attention:
    """Sequences of equal length. If causal, the last query sees every key, and each before it one fewer."""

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

    @property
    def group(self) -> int:
        """How many query heads share a head of keys and values."""
        return self.heads // self.kv_heads

    @property
    def scale(self) -> float:
        return float(self.head_size**-0.5)

    @property
    def pairs(self) -> int:
        """Of a query and a key that it sees, over all heads and sequences."""
        hidden = self.queries * (self.queries - 1) // 2 if self.causal else 0
        return self.sequences * self.heads * (self.queries * self.keys - hidden)

    @property
    def flops(self) -> int:
        """Of the two products of a forward call."""
        return 4 * self.pairs * self.head_size

    @property
    def query_shape(self) -> Shape:
        return self._shape(self.queries, self.heads)

    @property
    def key_shape(self) -> Shape:
        """Unless it is paged."""
        return self._shape(self.keys, self.kv_heads)

    def _shape(self, length: int, heads: int) -> Shape:
        sizes = {"B": self.sequences, "S": length, "N": heads, "D": self.head_size}
        sizes |= {"H": heads * self.head_size, "T": self.sequences * length}
        return tuple(sizes[axis] for axis in self.layout)

    def columns(self, head: int) -> slice:
        """Of an axis that holds all heads."""
        return slice(head * self.head_size, (head + 1) * self.head_size)

    def query_rows(self, sequence: int, head: int, span: slice | None = None) -> tuple[int | slice, ...]:
        """The index of one head's matrix, or of some of its rows, in a tensor of `query_shape`."""
        return self._rows(self.queries, sequence, head, span or slice(0, self.queries))

    def key_rows(self, sequence: int, head: int, span: slice | None = None) -> tuple[int | slice, ...]:
        return self._rows(self.keys, sequence, head, span or slice(0, self.keys))

    def _rows(self, length: int, sequence: int, head: int, span: slice) -> tuple[int | slice, ...]:
        tokens = slice(sequence * length + span.start, sequence * length + span.stop)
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
