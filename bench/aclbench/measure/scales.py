"""The size against which an error counts where a result is near zero. It comes from the reference alone.

A kernel rounds the terms that it adds, so their size counts beside the result's own. It is found without any
knowledge of the operator: move each input by a small share, and see how far the result moves.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import repeat
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from aclbench.measure.data import usual_values
from aclbench.measure.reference import Expectation, expectations
from aclbench.ops.call import Call
from aclbench.ops.expected import NoReference

SHARE = 0.25  # of the typical result and of the terms
FEW = 32  # the size of fewer results says little of what is usual
_SAMPLE, _OUTLIER = 509, 16
# Large enough for a reference that computes in float32. A smooth result moves in proportion to both.
_JITTERS = (2**-12, -(2**-15))
_JUMP, _NEIGHBOURS = 16, 2


def magnitudes(values: Tensor) -> Tensor:
    return (values if values.is_complex() else values.double()).abs()


def typical(sizes: Tensor) -> float:
    """The mean of a sample, without zeros, without the value that masks a part, and without outliers."""
    flat = sizes.reshape(-1).numpy()
    sample = np.sort(flat[:: (len(flat) // _SAMPLE) | 1])
    if not len(sample := sample[(sample > 0) & (sample < np.inf)]):
        return 0.0
    below = int(sample.searchsorted(sample[-1]))
    return float(sample[: sample.searchsorted(_OUTLIER * sample[below // 2], "right")].mean())


class Terms(NamedTuple):
    """Of each element of one piece of a result."""

    sizes: Tensor
    jumps: Tensor
    """Where the last bits of the inputs decide the result."""


def _shaken(call: Call, inputs: Sequence[Tensor], jitter: float) -> Iterator[Expectation | None]:
    with suppress(NoReference):  # an input on the edge of its domain has left it
        yield from expectations(call, inputs, jitter=jitter)
    yield from repeat(None)


def with_terms(call: Call, inputs: Sequence[Tensor]) -> Iterator[tuple[Expectation, Terms | None]]:
    passes = [_shaken(call, inputs, jitter) for jitter in _JITTERS]
    for exact, *moved in zip(expectations(call, inputs), *passes, strict=False):
        assert exact
        values = exact.values if exact.values.is_complex() else exact.values.double()
        alike = [
            one for one in moved if one and (one.output, one.values.shape) == (exact.output, values.shape)
        ]
        if len(alike) < len(moved):
            yield exact, None
            continue
        far, near = (
            (one.values.to(values.dtype) - values) / jitter
            for one, jitter in zip(alike, _JITTERS, strict=True)
        )
        smooth = (far - near).abs() < far.abs() / 2
        far, near = (one.abs().nan_to_num_(torch.inf, torch.inf) for one in (far, near))
        jumps = ~smooth & (far.maximum(near) > _JUMP * (values.abs() + typical(values.abs())))
        sizes = far.masked_fill_(~smooth, 0)
        # One element's terms may move in ways that cancel, so those of its neighbours count too.
        yield exact, Terms(sizes.add_(_NEIGHBOURS * typical(sizes)), jumps)


def usual_size(call: Call) -> float:
    """Of an elementwise result, where the case itself has too few elements to tell."""
    if not call.op.elementwise or call.output.numel >= FEW:
        return 0.0
    return typical(magnitudes(next(expectations(call, usual_values(call, _SAMPLE))).values))
