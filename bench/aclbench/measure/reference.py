"""What a call should write, from its reference, piece by piece."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from aclbench.errors import is_out_of_memory
from aclbench.measure.data import torch_dtype
from aclbench.ops.call import Call
from aclbench.ops.expected import At, NoReference, Precision


class Expectation(NamedTuple):
    """`values` belong at `where` in the call's output of this number."""

    output: int
    where: Any
    values: Tensor
    operands: Sequence[Tensor] = ()  # element by element, where the operator works so
    also_right: Callable[[Tensor], bool] | None = None


def _of_expected(call: Call, inputs: Sequence[Tensor], precision: Precision) -> Iterator[Expectation]:
    assert call.op.check.expected is not None
    pieces = call.op.check.expected(call, call.named(inputs), precision)
    for piece in [pieces] if isinstance(pieces, Mapping) else pieces:
        for name, given in piece.items():
            place = call.places[name]
            for position, one in (
                [(place, given)] if isinstance(place, int) else zip(place, given, strict=True)
            ):
                if one is not None:
                    at = one if isinstance(one, At) else At((), one)
                    yield Expectation(
                        call.output_positions.index(position),
                        at.where,
                        at.values.detach(),
                        at.operands,
                        at.also_right,
                    )


def expectations(
    call: Call, inputs: Sequence[Tensor], second: bool = False, jitter: float = 0
) -> Iterator[Expectation]:
    """From the reference in float64, or from the `second`, which computes as a good kernel would.

    Whatever the size of the `jitter`, the same inputs go up and the same go down.
    """
    held = torch_dtype(call.case.dtypes[0]) if second else None
    precision = Precision(torch, held, jitter, torch.Generator().manual_seed(0) if jitter else None)
    try:
        yield from _of_expected(call, inputs, precision)
    except Exception as error:  # it may be a user's code
        if isinstance(error, NoReference) or is_out_of_memory(error):
            raise
        raise NoReference(f"the reference raised {type(error).__name__}: {error}") from None
