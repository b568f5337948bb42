"""The one run loop, behind `run`, `--resume`, confirmation, `ab`, `profile` and the cluster."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass

from aclbench.errors import FINDING, RunStopped
from aclbench.execution.progress import Progress
from aclbench.execution.recorder import Recorder
from aclbench.execution.request import Plan
from aclbench.model import Outcome
from aclbench.ops.calls import effort
from aclbench.runner.source import Source
from aclbench.runner.supervisor import DeviceGone
from aclbench.store.reader import StoredRun
from aclbench.store.writer import RunWriter

# Of the budget, what is left to store the run and draw it.
_CLOSING_SHARE = 0.05


@dataclass(frozen=True)
class Finished:
    """A command's complete runs, and why its others are not."""

    runs: Sequence[StoredRun]
    stopped: RunStopped | None = None
    is_a_turn: bool = False

    def require_all(self) -> Sequence[StoredRun]:
        if self.stopped:
            raise self.stopped
        return self.runs


def execute(
    plan: Plan,
    writers: Sequence[RunWriter],
    source: Source,
    began: float,
    show_progress: bool,
    observe: Callable[[int, Sequence[Outcome]], None] | None = None,
) -> Finished:
    """Give each run a row for every case that it lacks. The budget counts from `began`, a monotonic time."""
    budget_s = writers[0].manifest.options["budget_s"]
    deadline = math.inf if budget_s is None else began + budget_s * (1 - _CLOSING_SHARE)
    recorders = [Recorder(writer, plan) for writer in writers]
    cause: BaseException | None = None
    try:
        pending = [recorder.pending() for recorder in recorders]
        asked = [case for cases in pending for case in cases]
        progress = Progress(len(asked), effort(asked, plan.catalogue), deadline, show_progress)
        with progress, closing(source.deliver(pending, deadline)) as deliveries:
            for run, outcomes in deliveries:
                recorders[run].record(outcomes)
                if observe:
                    observe(run, outcomes)
                progress.advance(len(outcomes), effort((one.case for one in outcomes), plan.catalogue))
    except (KeyboardInterrupt, OSError, DeviceGone) as error:
        cause = error
    stops = [stop for run, one in enumerate(recorders) if (stop := one.finish(source.ending(run), cause))]
    if isinstance(cause, KeyboardInterrupt):
        raise cause
    runs = [StoredRun(writer.folder, writer.manifest) for writer in writers if writer.manifest.complete]
    if not stops:
        return Finished(runs, is_a_turn=plan.is_a_turn)
    measured = bool(runs) or any(stop.exit_code == FINDING for stop in stops)
    return Finished(runs, RunStopped("\n".join(map(str, stops)), stops[0].run_id, measured))
