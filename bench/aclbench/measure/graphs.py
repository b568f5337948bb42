"""One case as the replay of a captured graph.

A replay has a cost of its own on the device, which a model pays once for thousands of kernels. So every graph
begins with one tiny fill, and the time of a graph that holds only that fill is taken off.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from time import perf_counter_ns
from typing import Any

from torch import Tensor

from aclbench import stacks
from aclbench.errors import is_out_of_memory
from aclbench.measure.protocol import CaseFailure, Fault
from aclbench.measure.sequence import BusyStream, Pace, Work, clean_us
from aclbench.measure.streambench import StreamBench
from aclbench.measure.subject import Subject
from aclbench.model import Sample
from aclbench.ops.call import Call
from aclbench.ops.operator import Results

_CANNOT = "it cannot be captured in a graph"


class Graphs:
    """Captures on one device, and knows the cost of a replay there."""

    def __init__(self, api: Any, line: BusyStream) -> None:
        self.api, self._line = api, line
        self._marker: Tensor | None = None
        self._bare_us: dict[bool, float] = {}

    def capture(self, queue: Callable[[], object]) -> Any:
        """A capture that fails may leave the stream and the allocator in it, so it ends the process."""
        kind = getattr(self.api, "NPUGraph", None) or getattr(self.api, "CUDAGraph", None)
        if kind is None:
            raise CaseFailure("unsupported", "this torch_npu has no graphs, which came with CANN 8.1")
        if self._marker is None:
            self._marker = self._line.allocate(4).fill_(0)
        try:
            graph = kind()
            with self.api.graph(graph):
                self._marker.fill_(0)
                queue()
        except Exception as error:
            if is_out_of_memory(error):
                raise
            # The end of a broken capture may raise too, and hide what broke it.
            cause = error.__context__ if isinstance(error.__context__, CaseFailure) else error
            told = cause.reason if isinstance(cause, CaseFailure) else stacks.summary(cause)
            raise Fault("unsupported", f"{_CANNOT}: {told}") from None
        return graph

    def forget(self) -> None:
        """The device's clock may have changed."""
        self._bare_us.clear()

    def bare_us(self, cold: bool) -> float:
        if cold not in self._bare_us:
            graph, pace = self.capture(lambda: None), Pace()
            work = Work(lambda count: graph.replay(), prime=lambda count: cold or graph.replay())
            self._bare_us[cold] = clean_us([self._line.busy(work, pace) for _ in range(15)])
            graph.reset()
        return self._bare_us[cold]


class GraphBench(StreamBench):
    """A sample is one replay of a graph that holds all its launches."""

    def __init__(
        self,
        call: Call,
        storages: Sequence[Tensor],
        subject: Subject,
        line: BusyStream,
        l2: int,
        graphs: Graphs,
    ) -> None:
        super().__init__(call, storages, subject, line, l2)
        self._graphs = graphs
        self._graph: Any = None

    @property
    def figures(self) -> Mapping[str, Any]:
        return {**super().figures, "query_miss_us": None}

    def _capture(self) -> None:
        def queue() -> None:
            self._subject.follow(self._graphs.api.current_stream())
            for index in range(self.launches):
                self._subject.launch(self._workspace(index))

        self._drop_graph()
        self._query(self.launches)
        self._graph = self._graphs.capture(queue)
        self._subject.follow(self._line.stream)

    def _drop_graph(self) -> None:
        if self._graph is not None:
            self._line.synchronize()
            self._graph.reset()
        self._graph = None

    def result(self, room_bytes: int) -> Results:
        """The replay's, since a capture leaves out whatever a function does on the host."""
        self._begin(room_bytes)
        if self._waits():
            raise CaseFailure("unsupported", f"{_CANNOT}, since it waits for the device, as `.item()` does")
        self._capture()
        return self.again()

    def again(self) -> Results:
        return self._checked(self._graph.replay, self.launches)

    def _moved(self) -> None:
        super()._moved()
        self._capture()

    def _take(self, launches: int) -> None:
        if launches != self.launches:
            self.launches = launches
            self._capture()

    def sample(self, round_index: int, launches: int, between: Callable[[], object] | None = None) -> Sample:
        bare_us, host_us = self._graphs.bare_us(self._cold), []

        def prepare(count: int) -> None:
            self._refresh(launches)
            if self._cold:
                self._graph.replay()  # the host's first call after a wait is slow
                self._restore(launches)

        def prime(count: int) -> None:
            if not self._cold:
                self._graph.replay()
                self._restore(launches)

        def replay(count: int) -> None:
            began = perf_counter_ns()
            self._graph.replay()
            host_us.append((perf_counter_ns() - began) / 1000)

        reading = self._line.busy(Work(replay, prepare, prime), self._pace)
        self._timed = launches
        device_us = max(0.0, reading.device_us - bare_us) / launches
        return Sample(round_index, device_us, None, host_us[-1], reading.host_bound)

    def _stalls(self) -> tuple[None, None]:
        return None, None

    def close(self) -> None:
        self._drop_graph()
        super().close()
