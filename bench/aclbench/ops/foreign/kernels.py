"""The cases that a profile's kernel may stand for.

A profile has a kernel's tensors and none of its attributes or values, so each proposal says what it assumes.
A reader may fail on tensors that are not as it expects. That kernel then has no further proposal.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import TYPE_CHECKING

from aclbench.dtypes import DTYPES, INTEGERS, ORDINARY
from aclbench.model import AttrValue, Shape
from aclbench.ops.foreign.proposal import Proposal, only_if, writes
from aclbench.ops.tensors import MAX_RANK

if TYPE_CHECKING:
    from aclbench.ops.operator import KernelReader, Operator

_SIZES = {name: dtype.bits // 8 for name, dtype in DTYPES.items() if dtype.bits >= 8} | {"complex32": 4}


@dataclass(frozen=True)
class Operand:
    dtype: str | None
    shape: Shape | None
    format: str | None = None  # ND, NCHW, FRACTAL_NZ, ...; None where the file has none

    @property
    def numel(self) -> int | None:
        """None if the shape is absent or dynamic."""
        return None if self.shape is None or min(self.shape, default=0) < 0 else math.prod(self.shape)

    @property
    def is_tiled(self) -> bool:
        """Whether its shape is that of NZ tiles: batch, columns of tiles, rows of tiles, and a tile."""
        return (self.format or "").startswith("FRACTAL_NZ") and len(self.shape or ()) >= 4

    @property
    def untiled_shape(self) -> Shape:
        """With the padding that fills its last tiles."""
        shape = self.shape or ()
        return (*shape[:-4], shape[-3] * shape[-2], shape[-4] * shape[-1]) if self.is_tiled else shape

    @property
    def bytes(self) -> int | None:
        """As stored, in whatever format, since padding is moved too."""
        return None if self.numel is None or self.dtype not in _SIZES else self.numel * _SIZES[self.dtype]

    @property
    def is_in_nz(self) -> bool:
        """By its format, whatever its rank. Only where the profile has no formats does the shape decide."""
        if self.format:
            return self.format.startswith("FRACTAL_NZ")
        shape = self.shape or ()
        return len(shape) > 3 and shape[-2] == 16 and shape[-1] in (8, 16, 32)

    @property
    def is_argument(self) -> bool:
        """A kernel takes a call's scalars and axes as small tensors after the real ones."""
        shape = self.shape or ()
        return not shape or (self.dtype in INTEGERS and len(shape) == 1 and shape[0] <= MAX_RANK)


@dataclass(frozen=True)
class KernelTensors:
    given: Sequence[Operand]
    made: Sequence[Operand]

    @property
    def inputs(self) -> list[Shape]:
        """An absent tensor has the shape of a scalar."""
        return [operand.shape or () for operand in self.given]

    @property
    def outputs(self) -> list[Shape]:
        return [operand.shape or () for operand in self.made]

    def case(
        self,
        op: Operator,
        shapes: Sequence[Shape] = (),
        sizes: Mapping[str, int] | None = None,
        attrs: Mapping[str, AttrValue] | None = None,
        assumed: str | None = None,
        layout: str = "contiguous",
        output: Shape | None = None,
    ) -> Proposal:
        """In the dtype of the first input that is no list of sizes.

        The call must write the kernel's largest output, or `output` where that has another form there.
        """
        dtype = str(next((one for one in self.given if not one.is_argument), self.given[0]).dtype)
        found = Proposal(op.name, [dtype], shapes, attrs=attrs or {}, sizes=sizes or {}, assumed=[assumed])
        if largest := max(self.made, key=lambda one: one.numel or 0, default=None):
            fits = writes(output, None, True) if output else writes(largest.shape or (), largest.dtype, True)
            found = replace(found, misfits=fits)
        return replace(found, layouts=[layout])


def with_inputs(*inputs: int, assumed: str | None = None) -> KernelReader:
    """The case has the shapes of these inputs."""
    return lambda op, k: [k.case(op, [k.inputs[place] for place in inputs], assumed=assumed)]


def along_any(*inputs: int, assumed: str | None = None) -> KernelReader:
    """As `with_inputs`, with the last `dim` that gives the output."""

    def read(op: Operator, k: KernelTensors) -> Iterator[Proposal]:
        shapes = [k.inputs[place] for place in inputs] or k.inputs
        for dim in (-1, *range(len(shapes[0]) - 2, -1, -1)):
            yield k.case(op, shapes, attrs={"dim": dim}, assumed=assumed)

    return read


def leading_inputs(op: Operator, k: KernelTensors) -> Iterator[Proposal]:
    """The case has the shapes of some of the first inputs."""
    return (k.case(op, k.inputs[:count]) for count in range(len(k.inputs), 0, -1))


def _reductions(op: Operator, shape: Shape, reduced: Shape) -> Iterator[dict[str, AttrValue]]:
    """The defaults, then the axes that could have given this output, last axes first."""
    yield {}
    if "keepdim" not in op.scalars or len(shape) > MAX_RANK:
        return
    if len(reduced) == len(shape):
        choices = [tuple(axis for axis in range(len(shape)) if shape[axis] != reduced[axis])]
    else:
        choices = list(combinations(range(len(shape)), max(0, len(shape) - len(reduced))))[::-1]
    for axes in filter(None, choices):
        dim: AttrValue = "+".join(map(str, axes))
        if len(axes) == 1:
            dim = -1 if axes[0] == len(shape) - 1 else axes[0]
        yield {"dim": dim, "keepdim": int(len(reduced) == len(shape))}


def operands_of(op: Operator, k: KernelTensors) -> list[Operand]:
    """One for each of the operator's inputs, in the kernel's order."""
    only_if(k.made, "the profile has no shapes for it")
    foreign = [one.dtype for one in (*k.given, *k.made) if one.dtype not in ORDINARY]
    only_if(not foreign, f"aclbench has no dtype {foreign and foreign[0]}")
    count = len(op.inputs)
    if unread := op.cost.unread(op.scalars):  # a destination, which the kernel has as its output
        return [*k.made[:1]] * len(unread) + [*k.given[: count - len(unread)]]
    whole = len(k.given) >= count and all(one.is_argument for one in k.given[count:])
    only_if(whole, f"has {len(k.given)} tensors in, and {op.name} takes {count}")
    return list(k.given[:count])


def each_input(op: Operator, k: KernelTensors) -> Iterator[Proposal]:
    """The case has the shape and the dtype of each."""
    inputs, output = operands_of(op, k), k.made[0]
    dtypes, shapes = [str(one.dtype) for one in inputs], [one.shape or () for one in inputs]
    for attrs in _reductions(op, shapes[0], k.outputs[0]):
        yield Proposal(
            op.name, dtypes, shapes, writes(k.outputs[0], None), {**attrs, "out": str(output.dtype)}
        )
