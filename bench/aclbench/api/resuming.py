"""`run --resume`: finishing a stored run with its own cases and options."""

from __future__ import annotations

import logging
import os
import time
from dataclasses import replace

from aclbench.api.request import Request, prepare_folders
from aclbench.errors import InputError, at, quote
from aclbench.model import Case
from aclbench.ops.custom import require_references, using
from aclbench.runner.crew import Crew
from aclbench.runner.execute import Execution
from aclbench.runner.options import Options
from aclbench.runner.provenance import describe, device_of, require_same
from aclbench.store.manifest import Manifest, now
from aclbench.store.reader import PathLike, Store, StoredRun
from aclbench.store.writer import RunWriter

log = logging.getLogger(__name__)


def run_to_resume(reference: PathLike | bool, request: Request, on_cluster: bool = False) -> StoredRun:
    """True stands for the latest incomplete run; with --shard or --cluster, of that kind."""
    store = Store(request.results)
    if not isinstance(reference, bool):
        with at("--resume"):
            return store.find(reference)
    runs = [run for run in store.runs if not run.is_confirmation and not run.manifest.merged]
    if on_cluster:
        runs = [run for run in runs if run.manifest.cluster] or runs
    if request.shard:
        wanted = vars(request.shard).items()
        runs = [run for run in runs if wanted <= (run.manifest.shard or {}).items()]
    if not runs:
        raise InputError(
            f'--resume: no runs in "{store.folder}"; start one without --resume, or give --results'
        )
    return ([run for run in runs if not run.manifest.complete] or runs)[-1]


def options_to_resume(manifest: Manifest, request: Request) -> Options:
    """The run's own, with a new timeout or budget if one is given."""
    if manifest.merged:
        raise InputError(f"--resume: run {manifest.run_id} is merged; finish its shards, and merge again")
    options = replace(Options(**manifest.options), **request.options)
    for name in ("peak_gbps", "seed", "filler"):
        if getattr(options, name) != manifest.options[name]:
            flag = f"--{name.replace('_', '-')}"
            raise InputError(
                f"{flag}: run {manifest.run_id} began with {manifest.options[name]}; drop the flag"
            )
    return options


def cases_to_resume(writer: RunWriter, request: Request) -> list[Case]:
    cases = writer.plan()
    if request.names_cases and request.work().cases != cases:
        raise InputError(
            f"--resume: run {writer.manifest.run_id} has other cases than these; give --resume alone"
        )
    require_references(writer.manifest.sweep.get("operators", ()))
    return cases


def resume_run(reference: PathLike | bool, request: Request) -> StoredRun:
    stored = run_to_resume(reference, request)
    manifest, began = stored.manifest, time.monotonic()
    if manifest.complete:
        log.info("Run %s is already complete", stored.id)
        return stored
    options, device = options_to_resume(manifest, request), request.device or device_of(manifest)
    if manifest.cluster:  # a run may come from anyone, so the address in it is never joined unasked
        address = quote(manifest.cluster.get("address"))
        raise InputError(f"--resume: run {stored.id} was measured on a cluster; add --cluster {address}")
    prepare_folders(replace(request, results=stored.folder))
    with RunWriter(stored.folder, manifest) as writer:
        cases = cases_to_resume(writer, request)
        with using(manifest.sweep.get("operators", ())), Crew(device, options) as crew:
            current = describe(crew.start(), options, os.environ)
            require_same(manifest, current)
            manifest.options = current.options
            if device.several or current.device != manifest.device:
                manifest.device, manifest.devices = None, str(device)
            manifest.labels.update(request.labels)
            manifest.resumed.append(now())
            Execution(writer).run(cases, crew, began + crew.waited_s, request.progress)
    return StoredRun(writer.folder, writer.manifest)
