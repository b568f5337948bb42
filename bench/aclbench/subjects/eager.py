"""An operator as torch's own kernels, which is what the CPU and CUDA backends time."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from time import perf_counter_ns

import torch
from torch import Tensor

from aclbench.errors import first_line
from aclbench.measure.data import view, why_too_old
from aclbench.measure.protocol import CaseFailure
from aclbench.measure.subject import Subject
from aclbench.ops.call import Call


@contextmanager
def _refusals(call: Call) -> Iterator[None]:
    """torch may refuse a case as it is bound, or in its first call."""
    try:
        yield
    except Exception as error:  # a user's reference can raise anything
        text = " ".join(str(error).split())
        if isinstance(error, MemoryError) or "memory" in text or "CUDA error" in text:
            raise
        if why := why_too_old(f"torch's form of {call.op.name}", call.op.torch.since_torch):
            raise CaseFailure("unsupported", f"{why}: {first_line(error)[:120]}") from None
        # The catalogue vouches only for an operator's listed dtypes, unmixed, with its default attributes.
        plain = not (call.unlisted_dtype or call.case.attrs or len(call.case.dtypes) > 1)
        ours = (call.op.established or plain) and "not implemented for" not in text
        raise CaseFailure("error" if ours else "unsupported", f"torch {torch.__version__}: {text}") from None


def bind(call: Call, tensors: Sequence[Tensor]) -> Callable[[], object]:
    """`tensors` are views of the call's tensors. The function writes to the outputs among them."""
    if call.op.torch.kernel is None:
        raise CaseFailure("unsupported", f"{call.op.name} has no reference, so only an NPU can run it")
    outputs = (tensors[position] for position in call.output_positions)
    with _refusals(call):
        return call.op.torch.kernel(torch, call, tensors[: len(call.inputs)], *outputs)


def try_once(call: Call, function: Callable[[], object]) -> None:
    with _refusals(call):
        function()


class EagerSubject(Subject):
    """torch plans and launches in one call, so there is no query to time and no workspace to see."""

    def __init__(self, call: Call) -> None:
        super().__init__(call)
        self._slots: list[Callable[[], object]] = []
        self._planned: deque[Callable[[], object]] = deque()

    def _views(self, buffers: Sequence[Tensor]) -> list[Tensor]:
        return [view(b.view(torch.uint8), spec) for b, spec in zip(buffers, self.tensors, strict=True)]

    def bind(self, buffers: Sequence[Tensor]) -> None:
        self._slots.append(bind(self.call, self._views(buffers)))

    def begin(self) -> int:
        try_once(self.call, self._slots[0])
        return 0

    def query(self, slot: int, at_once: bool = False) -> None:
        self._planned.append(self._slots[slot])

    def launch(self, workspace: int | None, at_once: bool = False) -> float | None:
        function = self._planned.popleft()
        began = perf_counter_ns()
        function()
        return (perf_counter_ns() - began) / 1000

    def abandon(self, workspace: int | None) -> None:
        self._planned.clear()

    def close(self) -> None:
        self._slots.clear()
