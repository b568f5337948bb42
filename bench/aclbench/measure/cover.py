"""Looking at all of a result that is too large to be compared with its reference everywhere."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from aclbench.measure.bounds import Gauge
from aclbench.measure.data import POISON_BYTE, as_outputs
from aclbench.measure.scales import magnitudes
from aclbench.measure.verify import Accuracy, WrongResult
from aclbench.ops.call import Call
from aclbench.ops.expected import parts, spans
from aclbench.ops.operator import Results

_SEGMENT = 256  # columns in a checksum
_UNWRITTEN_BYTES = 8
_BOTH_ERR = 4  # times the largest error that the compared parts have


def _fold(tensor: Tensor, squares: bool = False) -> Tensor:
    """The sums of each row's segments, with signs that keep a repeated error from cancelling."""
    width = tensor.shape[-1]
    signs = torch.randint(2, (width,), generator=torch.Generator().manual_seed(0)) * 2.0 - 1
    sums = []
    for rows in spans(tensor.shape[-2], tensor.numel()):
        wide = tensor[..., rows, :].double()
        padded = torch.nn.functional.pad(wide * (wide if squares else signs), (0, -width % _SEGMENT))
        sums.append(padded.reshape(*padded.shape[:-1], -1, _SEGMENT).sum(-1))
    return torch.cat(sums, -2)


def _limit(gauge: Gauge, accuracy: Accuracy) -> float:
    return max(gauge.bounds.vendors_worst, _BOTH_ERR * (accuracy.max_error or 0))


def _first(holds: Tensor) -> list[int]:
    return list(map(int, holds.nonzero()[0]))


def _unwritten(call: Call, outputs: Sequence[Tensor | None]) -> Iterator[str]:
    for position, spec, output in zip(call.output_positions, call.outputs, outputs, strict=True):
        if output is not None and spec.check != "none" and spec.written is None and output.is_contiguous():
            raw = output.view(-1).view(torch.uint8)
            words = raw[: len(raw) // _UNWRITTEN_BYTES * _UNWRITTEN_BYTES].numpy().view("int64")
            if count := int((words == POISON_BYTE * 0x0101010101010101).sum()):
                yield f"{count * _UNWRITTEN_BYTES:,} bytes of {call.name_of(position)} are not written"


def _by_checksums(call: Call, got: Tensor, expected: Tensor, accuracy: Accuracy) -> Iterator[str]:
    sizes = (_fold(got, squares=True) + _SEGMENT * accuracy.sizes[0] ** 2).sqrt()
    limit = _limit(Gauge(call, call.output), accuracy) * call.op.check.gain(call)
    if (past := ~((_fold(got) - expected).abs() / sizes <= limit)).any():
        *row, segment = _first(past)
        columns = f"{segment * _SEGMENT}:{min((segment + 1) * _SEGMENT, got.shape[-1])}"
        place = ", ".join([*map(str, row), columns])
        yield f"{int(past.sum()):,} of {past.numel():,} checksums differ; the first is that of [{place}]"


def _by_second_kernel(call: Call, ours: Results, theirs: Results, accuracy: Accuracy) -> Iterator[str]:
    each = zip(call.output_positions, as_outputs(ours), as_outputs(theirs), accuracy.sizes, strict=True)
    for position, got, other, size in each:
        spec = call.tensors[position]
        if (
            got is None
            or other is None
            or spec.check == "none"
            or not (gauge := Gauge(call, spec)).is_relative
        ):
            continue
        for part in parts(spec.shape) if spec.written is None else ():
            errors, largest = gauge.errors(got[part], other[part], magnitudes(other[part]).add_(size))
            if largest > _limit(gauge, accuracy):
                place = [
                    (cut.start or 0) + at for cut, at in zip(part, _first(errors == largest), strict=True)
                ]
                values = (f"{one[tuple(place)].item():.7g}" for one in (got, other))
                yield "{} at {} is {}, where the built-in kernel gives {}".format(
                    call.name_of(position), place, *values
                )


def require_whole(
    call: Call,
    inputs: Sequence[Tensor],
    results: Results,
    accuracy: Accuracy,
    second_kernel: Callable[[], Results | None],
) -> None:
    """`second_kernel` gives the built-in kernel's results, or None if it has none that passed the check."""
    outputs = as_outputs(results)
    flaw = next(_unwritten(call, outputs), None)
    summed = call.op.check.checksums and outputs[0] is not None and outputs[0].is_floating_point()
    if (
        summed
        and call.op.check.checksums
        and (sums := call.op.check.checksums(call, call.named(inputs), _fold)) is not None
    ):
        assert outputs[0] is not None
        flaw = flaw or next(_by_checksums(call, outputs[0], sums, accuracy), None)
    elif not flaw and call.code and (theirs := second_kernel()) is not None:
        flaw = next(_by_second_kernel(call, results, theirs, accuracy), None)
    if flaw:
        raise WrongResult(flaw, math.inf)
