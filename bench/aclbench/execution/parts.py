"""The parts of `doctor --full`: runs in workers of their own, each of which ends on time and fails alone."""

from __future__ import annotations

import glob
import os
import traceback
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from aclbench.analysis.kernels import kernel_rows
from aclbench.cann.install import log_files
from aclbench.errors import AclbenchError
from aclbench.execution.host import on_host
from aclbench.execution.recorder import Recorder
from aclbench.execution.request import Plan, Request
from aclbench.importers.profile.launches import KERNEL_FILE, Launch, captures_in, read_capture
from aclbench.messages import Profiling
from aclbench.model import FAILURES, Outcome
from aclbench.options import Device
from aclbench.runner.watch import Watch
from aclbench.store.reader import Store, StoredRun
from aclbench.store.schema import Row, records, to_frame
from aclbench.store.writer import RunWriter
from aclbench.units import KIB

# Rounds are cut to fit this share of a part's time, so that only a hang meets the end of it.
_BUDGET_SHARE = 0.8
_CASE_S = 30
_LOG_BYTES = 64 * KIB


@dataclass(frozen=True)
class Part:
    name: str
    weight: float  # its claim on the time that is left
    plan: Plan
    filler: str | None = None
    profiled: bool = False


@dataclass
class PartResult:
    part: Part
    run: StoredRun | None = None
    rows: list[Row] = field(default_factory=list)
    kernels: list[Row] = field(default_factory=list)  # as `profile` gives them
    failure: str | None = None
    texts: dict[str, str] = field(default_factory=dict)  # logs and the profiler's tables, by file name

    def fail(self, error: Exception) -> None:
        """An error that is none of ours is a bug, whose place the archive must tell."""
        if not isinstance(error, AclbenchError):
            self.texts["aclbench.log"] = "".join(traceback.format_exception(error))
        self.failure = self.failure or str(error) or type(error).__name__


def _end_of(path: str) -> str:
    with open(path, "rb") as file:
        if os.fstat(file.fileno()).st_size > _LOG_BYTES:
            file.seek(-_LOG_BYTES, os.SEEK_END)
            file.readline()
        return file.read().decode(errors="replace")


def logs_of(watch: Watch, since: float) -> Iterator[tuple[str, str]]:
    """What each worker wrote, and the end of CANN's logs of it. An older log is another process's."""
    for number, (pid, lines) in enumerate(watch.output.items(), 1):
        yield f"worker-{number}.log", b"".join(list(lines)).decode(errors="replace")
        for place, path in enumerate(sorted(glob.glob(os.path.expanduser(log_files(os.environ, pid)))), 1):
            with suppress(OSError):
                if os.path.getmtime(path) >= since:
                    yield f"worker-{number}-cann-{place}.log", _end_of(path)


def _completed(run: StoredRun, plan: Plan) -> StoredRun:
    """Nobody can resume it, so each case that it lacks gets a row that says why."""
    with RunWriter(run.folder, run.manifest) as writer:
        recorder, why = Recorder(writer, plan), f"the run stopped early: {run.manifest.stopped}"
        recorder.record([Outcome(case, "skipped", why) for case in recorder.pending()])
        writer.finish()
    return StoredRun(run.folder, writer.manifest)


def _read_profile(result: PartResult, run: StoredRun, folder: Path) -> None:
    """The profiler's own tables are kept first, since they tell most where we cannot read them."""
    for number, path in enumerate(sorted(folder.rglob(KERNEL_FILE)), 1):
        result.texts[f"profiler-{number}.csv"] = path.read_text(errors="replace")
    launches: list[Launch] = []
    for capture in captures_in(folder):
        try:
            launches += read_capture(capture, run.manifest.backend or "")[0]
        except Exception as error:
            result.fail(error)
    result.kernels = list(records(kernel_rows(to_frame(run.rows()), launches)))
    if not launches:
        lost = (row["reason"] for row in result.rows if row["status"] in FAILURES)
        result.failure = result.failure or next(lost, "no case was profiled")


def run_part(result: PartResult, device: Device, seconds: float, folder: Path, progress: bool) -> None:
    """Fill in `result` with whatever the part gets done, also when it is interrupted."""
    part, captures = result.part, folder / "captures"
    captures.mkdir(parents=True)
    since = captures.stat().st_mtime
    watch = Watch(Profiling(str(captures), counters=False) if part.profiled else None, seconds)
    request = Request(
        device=device,
        options={
            "budget_s": round(_BUDGET_SHARE * seconds, 1),
            "timeout_s": round(seconds, 1) if part.profiled else _CASE_S,  # msprof takes its time
            "filler": part.filler,
        },
        labels={"series": "profile" if part.profiled else "doctor", "part": part.name},
        results=folder / "results",
        progress=progress,
    )
    try:
        on_host(request, part.plan, watch=watch)
    except Exception as error:
        result.fail(error)
    finally:
        result.texts.update(logs_of(watch, since))
        for run in Store(request.results).runs:
            result.failure = result.failure or run.manifest.stopped
            result.run = run if run.manifest.complete else _completed(run, part.plan)
            result.rows = result.run.rows().to_pylist()
    if result.run and part.profiled:
        _read_profile(result, result.run, captures)
