"""`profile`: the kernels behind each case, and a trace."""

from __future__ import annotations

import json
import logging
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from aclbench.analysis.kernels import kernel_rows
from aclbench.execution.host import on_host
from aclbench.execution.request import Request, make_request, with_flags
from aclbench.importers.profile.launches import captures_in, read_capture
from aclbench.messages import Profiling
from aclbench.options import Device
from aclbench.runner.watch import Watch
from aclbench.store.reader import PathLike
from aclbench.store.schema import to_frame
from aclbench.store.writer import write_file
from aclbench.sweep.arguments import Named

_TIMEOUT_S = 600  # msprof can take minutes to digest a capture

log = logging.getLogger(__name__)


def profile_request(request: Request) -> pd.DataFrame:
    """Measure as `run` does, and profile each block before its memory is freed."""
    request = replace(
        request,
        device=(request.device or Device()).alone("profile"),
        options={"timeout_s": _TIMEOUT_S, **request.options},
        labels={**request.labels, "series": "profile"},  # a process that has been profiled may stay slower
    )
    launches, events = [], []
    with tempfile.TemporaryDirectory(prefix="aclbench-profile-") as into:
        (stored,) = on_host(request, request.plan(), watch=Watch(Profiling(into))).require_all()
        for folder in captures_in(Path(into)):
            more_launches, more_events = read_capture(folder, stored.manifest.backend or "")
            launches += more_launches
            events += more_events
    log.info("Stored %s", stored.folder)
    if events and request.plots is not None:
        path = Path(request.plots).expanduser() / f"{stored.id}-trace.json"
        write_file(path, json.dumps({"traceEvents": events}).encode(), "--plots")
        log.info("Wrote %s, which Perfetto opens", path)
    return kernel_rows(to_frame(stored.rows()), launches)


@with_flags
def profile(
    *targets: Named | Sequence[Named],
    results: PathLike | None = None,
    plots: PathLike | None = None,
    progress: bool = False,
    **flags: Any,
) -> pd.DataFrame:
    """A row for each kernel of each case, with its time beside the case's event-timed `device_us`.

    The keywords are those of `run` that choose cases, and `device`, `label`, `timeout`, `seed`, `filler`,
    `results` and `progress`. The trace is written if `plots` names a folder.
    """
    return profile_request(make_request(targets, flags, results=results, plots=plots, progress=progress))
