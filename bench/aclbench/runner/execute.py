"""Carrying out a run: every pending case gets its row in the journal, and then the run is sealed."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict

from aclbench.errors import RunStopped
from aclbench.model import Case, Outcome
from aclbench.ops.calls import effort
from aclbench.runner.plan import batches, why_unsupported
from aclbench.runner.progress import Progress
from aclbench.runner.supervisor import DeviceGone, Supervisor
from aclbench.store.rows import make_row
from aclbench.store.writer import RunWriter

# Of the budget, what is left to store the run and draw it.
_CLOSING_SHARE = 0.05

log = logging.getLogger(__name__)


class Execution:
    def __init__(self, writer: RunWriter, supervisor: Supervisor, began: float, show_progress: bool) -> None:
        self._writer, self._supervisor, self._show_progress = writer, supervisor, show_progress
        budget_s = writer.manifest.options["budget_s"]
        self._deadline = math.inf if budget_s is None else began + budget_s * (1 - _CLOSING_SHARE)
        self._measured = False

    def _record(self, outcomes: Iterable[Outcome]) -> None:
        entries = [(make_row(self._writer.manifest, outcome), outcome.samples) for outcome in outcomes]
        self._writer.append(entries)
        self._measured |= any(row["status"] == "ok" for row, _ in entries)

    def _set_aside_unsupported(self, cases: Sequence[Case]) -> list[Case]:
        manifest, supported = self._writer.manifest, []
        for batch in batches(cases):
            whys = [
                why_unsupported(case, manifest.family, manifest.sweep["tries_undocumented"]) for case in batch
            ]
            supported += [case for case, why in zip(batch, whys, strict=True) if why is None]
            if any(whys):
                self._record(
                    Outcome(case, "unsupported", why) for case, why in zip(batch, whys, strict=True) if why
                )
        return supported

    def _measure(self, cases: Sequence[Case]) -> None:
        effort_left = sum(map(effort, cases))
        with Progress(len(cases), effort_left, self._deadline, self._show_progress) as progress:
            for batch in batches(cases):
                batch_effort, seconds_left = sum(map(effort, batch)), self._deadline - time.monotonic()
                if seconds_left <= 0 and self._measured:
                    self._record(Outcome(case, "skipped", "the time of --budget was spent") for case in batch)
                    continue
                share = max(seconds_left, 0) * batch_effort / effort_left
                for outcomes in self._supervisor.measure(batch, share if math.isfinite(share) else None):
                    self._record(outcomes)
                    progress.advance(len(outcomes), sum(effort(outcome.case) for outcome in outcomes))
                effort_left -= batch_effort

    def _note_stop(self, reason: str) -> str:
        """Record why the run is incomplete, if the disk allows. Returns how to go on."""
        manifest = self._writer.manifest
        manifest.stopped = reason
        with suppress(OSError):
            self._writer.save_manifest()
        return f"Finished blocks are stored; `aclbench run --resume {manifest.run_id}` does the rest"

    def run(self, cases: Sequence[Case]) -> None:
        manifest = self._writer.manifest
        done = self._writer.statuses()
        self._measured = "ok" in done.values()
        try:
            self._measure(self._set_aside_unsupported([case for case in cases if case.id not in done]))
            self._supervisor.hang_up()
            manifest.health["end"] = asdict(self._supervisor.health)
            self._writer.finish()
        except KeyboardInterrupt:
            if not self._writer.manifest.complete:
                log.warning("interrupted. %s", self._note_stop("interrupted"))
            raise
        except (DeviceGone, OSError) as error:
            reason = str(error)
            if isinstance(error, OSError):
                reason = (
                    f'cannot write to "{self._writer.folder}" ({error.strerror or error}); make room there'
                )
            message = f"stopped early: {reason}\n{self._note_stop(reason)}"
            raise RunStopped(message, manifest.run_id, self._measured) from None
