"""Whether a call wrote where it must not: into an input, or beside one of its buffers."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from aclbench.measure.data import ALIGNMENT, POISON_BYTE
from aclbench.ops.call import Call

GUARD_BYTES = ALIGNMENT
# Not the poison of outputs, or a copy that ran past the ends of both would leave no trace.
INPUT_GUARD_BYTE = 0x5A
_BLOCK = 32


def with_slack(size: int) -> int:
    """A card's kernel moves blocks of 32 bytes, for which CANN's allocator rounds a size up and adds one."""
    return (-(-size // _BLOCK) + 1) * _BLOCK


class GuardedBuffer:
    """A buffer of int32 words on a device, of which the call may write the first `used` bytes."""

    def __init__(
        self, allocate: Callable[[int], Tensor], size: int, used: int, lead: int, is_input: bool
    ) -> None:
        self._word = (INPUT_GUARD_BYTE if is_input else POISON_BYTE) * 0x01010101
        whole = allocate(lead + size + GUARD_BYTES).fill_(self._word)
        self.buffer = whole[lead // 4 : -(-(lead + size) // 4)]
        self._sides = {"past the end": whole[(lead + max(used, size * is_input)) // 4 :]}
        if lead:
            self._sides["before the start"] = whole[: lead // 4]

    def breaches(self, name: str) -> Iterator[str]:
        for side, words in self._sides.items():
            if (words.cpu().numpy() != self._word).any():
                yield f"it wrote {side} of {name}"


def changed_inputs(
    call: Call, now: Callable[[int], Tensor], before: Sequence[Tensor], slack: bool
) -> Iterator[str]:
    """`now` gives the bytes of an input by its position, padding included."""
    for position, (spec, storage) in enumerate(zip(call.inputs, before, strict=True)):
        size, name, held = spec.storage_bytes, call.name_of(position), now(position)
        writable = position in (*call.updated, *call.scratch)
        if not writable and not torch.equal(held[:size], storage[:size]):
            remedy = "; if that is meant, " + (
                "have the reference change it too, or make it with `torch.empty`"
                if call.op.workload
                else "name the form in place"
            )
            yield f"it changed {name}, which it may only read{remedy if call.code else ''}"
        end = with_slack(size) if writable and slack else size
        if not torch.equal(held[end:], storage[end:]):
            yield f"it wrote past the end of {name}"
