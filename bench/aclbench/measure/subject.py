"""What an asynchronous device launches: an aclnn call, torch's kernel, or a function."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from aclbench.measure.data import POISON_BYTE, as_results, view
from aclbench.model import Shape
from aclbench.ops.call import Call
from aclbench.ops.operator import Results
from aclbench.ops.tensors import TensorSpec


class Subject(ABC):
    """A call bound to sets of buffers, called slots. Each query is followed by one launch, in order.

    The defaults are those of a call that writes into our buffers and nowhere else.
    """

    workspace_bytes: int | None = None
    """The most that any query has asked for."""
    own_bytes = 0
    """What a launch allocates for itself."""
    has_temporaries = False
    """Whether it frees some of that, which the allocator would then give to the next launch."""
    may_change_inputs = False
    takes_addresses = False
    """If so, a buffer may begin within an allocation. torch may copy a tensor that has such an offset."""
    launches_alone = True
    """Whether the launch can be made without the rest of a call, so that events can time it."""
    query_in_launch_us: float | None = None
    """The host's time for the query, where the latest launch made one itself."""
    results_held: float = math.inf
    """How many of the last launches still have their results, if each had buffers of its own."""

    def __init__(self, call: Call) -> None:
        self.call = call

    @property
    def tensors(self) -> Sequence[TensorSpec]:
        """Those that need a buffer in each slot."""
        return self.call.tensors

    @property
    def figures(self) -> Mapping[str, Any]:
        """Columns of the row."""
        return {}

    @abstractmethod
    def bind(self, buffers: Sequence[Tensor]) -> None:
        """Add a slot."""

    @abstractmethod
    def begin(self) -> int:
        """Make the first call or queries, on slot 0, and return how many now await their launch."""

    def reloaded(self, slots: Sequence[Sequence[Tensor]]) -> bool:
        """The slots hold other values. Returns whether its launches now have other addresses."""
        return False

    def observe(self) -> None:  # noqa: B027
        """Learn what a launch allocates, once the first call has compiled and tuned."""

    def stage(self, slot: int) -> None:  # noqa: B027
        """Do now whatever the next query of this slot would have to do first."""

    @abstractmethod
    def query(self, slot: int, at_once: bool = False) -> float | None:
        """Plan a launch. Returns the host's time in us, where the device has such a phase.

        `at_once` spends nothing on making that time exact, for when events time the call.
        """

    @abstractmethod
    def launch(self, workspace: int | None, at_once: bool = False) -> float | None:
        """Queue the oldest planned launch, given its workspace's address. Returns the host's time in us."""

    def follow(self, stream: Any) -> None:  # noqa: B027
        """Launch on this stream, which has become torch's current one."""

    def poison(self, buffers: Sequence[Tensor]) -> None:
        """Spoil the last launch's results, so that one which writes nothing cannot pass the check."""
        for result in buffers[len(self.call.inputs) :]:
            result.fill_(POISON_BYTE * 0x01010101)

    def outputs(self, buffers: Sequence[Tensor], back: int = 0) -> Results:
        """On the host, of the launch that had these buffers and came so many before the last."""
        on_host = (buffers[position].cpu().view(torch.uint8) for position in self.call.output_positions)
        return as_results(list(map(view, on_host, self.call.outputs)))

    def result_shapes(self) -> Mapping[int, Shape]:
        """Of the outputs that shrink, by their number."""
        return {}

    @abstractmethod
    def abandon(self, workspace: int | None) -> None:
        """Free whatever is planned and not launched."""

    @abstractmethod
    def close(self) -> None: ...
