"""A block's cases under the backend's own profiler. The files that it leaves are read by the parent."""

from __future__ import annotations

import importlib
import json
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import torch

from aclbench import messages
from aclbench.measure.block import Member
from aclbench.measure.protocol import Backend

_REPEATS = 9

Mark = Callable[[str], AbstractContextManager[object]]


@contextmanager
def _torch_profiler(folder: Path, backend: Backend) -> Iterator[Mark]:
    activities = [torch.profiler.ProfilerActivity.CPU]
    if backend.info.backend == "cuda":
        activities.append(torch.profiler.ProfilerActivity.CUDA)
    with torch.profiler.profile(activities=activities) as profiler:
        yield torch.profiler.record_function
    profiler.export_chrome_trace(str(folder / messages.TRACE_FILE))


@contextmanager
def _npu_profiler(folder: Path, counters: bool) -> Iterator[Mark]:
    """Direct aclnn calls have no torch range around them, so fills of two odd sizes fence each one in."""
    profiler = importlib.import_module("torch_npu.profiler")
    before, after = (torch.empty(numel, dtype=torch.float32, device="npu") for numel in messages.FENCE_NUMELS)

    @contextmanager
    def fenced(name: str) -> Iterator[None]:
        before.fill_(1.0)
        yield
        after.fill_(1.0)

    # torch_npu 2.1 counts the pipes at Level1 whatever it is asked for, and at first had no name for none.
    pipes = profiler.AiCMetrics.PipeUtilization
    metrics = pipes if counters else getattr(profiler.AiCMetrics, "AiCoreNone", pipes)
    with profiler.profile(
        activities=[profiler.ProfilerActivity.NPU],
        on_trace_ready=profiler.tensorboard_trace_handler(str(folder)),
        experimental_config=profiler._ExperimentalConfig(
            profiler_level=profiler.ProfilerLevel.Level1, aic_metrics=metrics
        ),
    ):
        yield fenced


def capture(
    backend: Backend, members: Sequence[Member], asked: messages.Profiling, beacon: messages.Beacon
) -> None:
    """Leave a new folder with the profiler's output and the case of each marked launch, in order."""
    folder, launches = Path(tempfile.mkdtemp(dir=asked.folder)), []
    on_npu = backend.info.backend == "npu"
    with _npu_profiler(folder, asked.counters) if on_npu else _torch_profiler(folder, backend) as mark:
        for _ in range(_REPEATS):
            backend.begin_round(any(member.case.cache == "cold" for member in members))
            for member in members:
                beacon.set(member.index, "profiling")
                member.bench.launch_within(mark(member.case.id))
                launches.append(member.case.id)
        beacon.set(beacon.NO_CASE, "profiling")
    (folder / messages.LAUNCHES_FILE).write_text(json.dumps(launches))
