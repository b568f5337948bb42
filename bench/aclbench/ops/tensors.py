"""The tensors of a call as data: how each lies in memory, how it is filled and how it is judged."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from aclbench.dtypes import DTYPES, bytes_of
from aclbench.model import CHANNELS_LAST, Shape, format_shape
from aclbench.ops.geometry import require

# The catalogue is read where torch is not loaded, so it is handed the module and its tensors untyped.
Tensor = Any

FORMAT_CODES = {"NCHW": 0, "NHWC": 1, "ND": 2, "FRACTAL_NZ": 29, "NCDHW": 30, "NCL": 47}
NZ = "FRACTAL_NZ"
_FORMAT_OF_RANK = {3: "NCL", 4: "NCHW", 5: "NCDHW"}
_NZ_ROWS = 16


class Range(NamedTuple):
    """Where an input's values are drawn from. For integers, both ends are included."""

    low: float
    high: float
    step: float = 0
    """If set, values are `low` plus whole steps, so that rounding cannot carry one across a jump."""
    non_finite: bool = False
    """Whether infinities and NaN are mixed in."""


Fill = Range | Callable[[Any, Any, "TensorSpec"], Tensor]
"""Or (torch, generator, spec) to values that broadcast to the spec's shape. `ops.fills` has the usual."""


@dataclass(frozen=True)
class TensorSpec:
    """A view of a storage of its own. Sizes, strides and the offset count elements, 4-bit ones too."""

    dtype: str
    shape: Shape
    strides: tuple[int, ...]
    storage_numel: int
    offset: int = 0
    format: str | None = None
    """None labels it by its rank, as torch_npu does."""
    fill: Fill | None = field(default=None, compare=False)
    """Of a tensor that the call reads. None leaves it to the operator's domain."""
    read: int | None = None
    written: int | None = None
    """How many elements the call has to read or write, where that is not all."""
    check: Literal["close", "step", "none"] = "close"
    """`step` is for quantised values, which may round either way; `none` for what the vendor leaves open."""
    scale: float | None = None
    """The size of the terms that cancel in this result, in place of what the check finds from the data."""
    through: str | None = None
    """A coarser dtype that a kernel may round to on the way to this result."""
    shrinks: bool = False
    """The data decide this result's shape. `shape` is the largest, and the result lies dense at its start."""

    @property
    def numel(self) -> int:
        return math.prod(self.shape)

    @property
    def numel_read(self) -> int:
        return self.numel if self.read is None else self.read

    @property
    def numel_written(self) -> int:
        return self.numel if self.written is None else self.written

    @property
    def bytes(self) -> int:
        return bytes_of(self.dtype, self.numel)

    @property
    def storage_bytes(self) -> int:
        return bytes_of(self.dtype, self.storage_numel)

    @property
    def format_name(self) -> str:
        return self.format or _FORMAT_OF_RANK.get(len(self.shape), "ND")

    @property
    def is_transposed(self) -> bool:
        return len(self.shape) > 1 and self.strides[-2] == 1 and self.strides[-1] != 1

    @property
    def storage_shape(self) -> Shape:
        """In NZ, the matrix that is stored (before any transposing view) lies in columns of tiles."""
        if self.format != NZ:
            return (self.storage_numel,)
        rows, columns = self.shape[:-3:-1] if self.is_transposed else self.shape[-2:]
        width = max(_NZ_ROWS, 256 // DTYPES[self.dtype].bits)
        return (*self.shape[:-2], -(-columns // width), -(-rows // _NZ_ROWS), _NZ_ROWS, width)

    @property
    def is_plain(self) -> bool:
        """Whether torch can view its storage."""
        return self.format != NZ and DTYPES[self.dtype].bits >= 8

    def plain(self) -> TensorSpec:
        """The same elements as torch's own kernels take them: not in tiles, and a byte or more each."""
        if self.is_plain:
            return self
        return replace(
            self,
            format=None,
            dtype=self.dtype if DTYPES[self.dtype].bits >= 8 else str(DTYPES[self.dtype].held_as),
        )


class Same(NamedTuple):
    """An output that is passed as the input of this name, which the call then overwrites."""

    name: str


def _row_major(shape: Shape) -> tuple[int, ...]:
    return tuple(math.prod(max(size, 1) for size in shape[axis + 1 :]) for axis in range(len(shape)))


MAX_RANK = 8
AROUND_ZERO = Range(-3, 3)


def tensor_spec(dtype: str, shape: Shape, layout: str = "contiguous", **fields: Any) -> TensorSpec:
    """A tensor in `layout`, or contiguous where it has too few axes for that. `fields` are TensorSpec's."""
    numel, strides = math.prod(shape), _row_major(shape)
    if layout == "transposed" and len(shape) >= 2:
        *outer, rows, columns = _row_major((*shape[:-2], shape[-1], shape[-2]))
        strides = (*outer, columns, rows)
    if layout == "strided" and shape:
        numel, strides = 2 * numel, tuple(2 * stride for stride in strides)
    spec = TensorSpec(dtype, tuple(shape), **{"strides": strides, "storage_numel": numel, **fields})
    return replace(spec, storage_numel=math.prod(spec.storage_shape))


def laid_out(dtype: str, shape: Shape, layout: str = "contiguous") -> TensorSpec:
    """As `tensor_spec`, with the layouts that torch has too: `channels_last`, and `strides:12:1`."""
    strides = tuple(map(int, layout.split(":")[1:]))
    if layout == CHANNELS_LAST and len(shape) > 2:
        batch, *inner, channel = _row_major((shape[0], *shape[2:], shape[1]))
        strides = (batch, channel, *inner)
    if not strides:
        return tensor_spec(dtype, shape, layout)
    require(len(strides) == len(shape), f"the layout {layout} does not fit the shape {format_shape(shape)}")
    reach = 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    require(reach <= 2**56, f"the layout {layout} spans too many elements; the limit is 2^56")
    return tensor_spec(dtype, shape, strides=strides, storage_numel=reach if math.prod(shape) else 0)


def placeholder(dtype: str) -> TensorSpec:
    """An unused tensor that must not be NULL."""
    return tensor_spec(dtype, (0,), check="none")
