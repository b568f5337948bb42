"""`profile`: the kernels behind each case, and a trace."""

from __future__ import annotations

import json
import logging
import math
import os
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pandas as pd

from aclbench.analysis.anatomy import kernel_rows
from aclbench.api.request import Request, make_request, prepare_folders, start_run
from aclbench.errors import DeviceError, InputError
from aclbench.importers.launches import read_capture
from aclbench.messages import LAUNCHES_FILE
from aclbench.ops.calls import effort
from aclbench.ops.custom import using
from aclbench.runner.execute import Execution
from aclbench.runner.options import Device, Options
from aclbench.runner.plan import batches
from aclbench.runner.progress import Progress
from aclbench.runner.supervisor import Supervisor
from aclbench.store.reader import StoredRun
from aclbench.store.schema import to_frame
from aclbench.store.writer import replacing
from aclbench.sweep.arguments import Target

_TIMEOUT_S = 600  # msprof can take minutes to digest a capture

log = logging.getLogger(__name__)


def _capture(request: Request, into: str) -> StoredRun:
    """Measure as `run` does, and profile each block before its memory is freed."""
    work, device = request.work(), request.device or Device()
    if device.several:
        raise InputError(f"--device: profile takes one card, not {device}; name one, as with npu:0")
    prepare_folders(request)
    with using(work.operators), Supervisor(device, Options(**request.options)) as supervisor:
        ready = supervisor.start()
        if ready.info.backend == "npu" and not shutil.which("msprof"):
            raise DeviceError(
                "msprof is not on PATH, and the NPU's profiler needs it; source CANN's set_env.sh"
            )
        # A series of its own, since a process that has been profiled may stay slower.
        with start_run(request, work, ready, os.environ, {"series": "profile"}) as writer:
            run = Execution(writer)
            with run.sealing():
                pending = run.pending(work.cases)
                with Progress(
                    len(pending), sum(map(effort, pending)), math.inf, request.progress
                ) as progress:
                    for batch in batches(pending):
                        for outcomes in supervisor.measure(batch, capture=into):
                            run.record(outcomes)
                            progress.advance(len(outcomes), sum(effort(o.case) for o in outcomes))
                writer.manifest.health["end"] = asdict(supervisor.health)
    return StoredRun(writer.folder, writer.manifest)


def profile_request(request: Request) -> pd.DataFrame:
    request = replace(request, options={"timeout_s": _TIMEOUT_S, **request.options})
    launches, events = [], []
    with tempfile.TemporaryDirectory(prefix="aclbench-profile-") as into:
        stored = _capture(request, into)
        for listing in sorted(Path(into).glob(f"*/{LAUNCHES_FILE}")):
            more_launches, more_events = read_capture(listing.parent, stored.manifest.backend or "")
            launches += more_launches
            events += more_events
    log.info("Stored %s", stored.folder)
    if events and request.plots is not None:
        path = Path(request.plots).expanduser() / f"{stored.id}-trace.json"
        try:
            with replacing(path) as draft:
                draft.write_text(json.dumps({"traceEvents": events}))
        except OSError as error:
            raise InputError(f'--plots: cannot write "{path}" ({error.strerror}); make room there') from None
        log.info("Wrote %s, which Perfetto opens", path)
    return kernel_rows(to_frame(stored.rows()), launches)


def profile(*targets: Target | Sequence[Target], **arguments: Any) -> pd.DataFrame:
    """A row for each kernel of each case, with its time beside the case's event-timed `device_us`.

    The keywords are those of `run` that choose cases, and `device`, `label`, `timeout`, `seed`, `filler`,
    `results` and `progress`. The trace is written if `plots` names a folder.
    """
    return profile_request(make_request(targets, **arguments))
