"""`run --resume`: finishing a stored run with its own cases and options."""

from __future__ import annotations

import logging
import os
import re
import time
from dataclasses import replace

from aclbench.api.request import Request, prepare_folders
from aclbench.errors import InputError, at, quote
from aclbench.model import Case
from aclbench.ops.custom import Definition, digest, require_references, using
from aclbench.runner.crew import Crew
from aclbench.runner.execute import Execution
from aclbench.runner.options import Options
from aclbench.runner.provenance import describe, device_of, require_same
from aclbench.store import origin
from aclbench.store.manifest import Manifest, now
from aclbench.store.reader import PathLike, Store, StoredRun, results_folder
from aclbench.store.writer import RESULTS_FILE, RunWriter
from aclbench.sweep.arguments import build_sweep, read_operator_files

log = logging.getLogger(__name__)


def _is_shard(manifest: Manifest, request: Request) -> bool:
    return not request.shard or vars(request.shard).items() <= (manifest.shard or {}).items()


def run_to_resume(reference: PathLike | bool, request: Request, on_cluster: bool = False) -> StoredRun:
    """True stands for the latest incomplete run that is no import; --shard and --cluster narrow it."""
    store = Store(request.results)
    if not isinstance(reference, bool):
        with at("--resume"):
            return store.find(reference)

    def fits(run: StoredRun) -> bool:
        return not run.is_confirmation and not run.manifest.merged and _is_shard(run.manifest, request)

    fitting = list(filter(fits, store.runs))
    runs = [run for run in fitting if not run.manifest.imported_at and run.manifest.source == "measured"]
    if on_cluster:
        runs = [run for run in runs if run.manifest.cluster] or runs
    unfinished = [run for run in runs if not run.manifest.complete]
    chosen = (unfinished or runs)[-1] if runs else None
    for name, other in store.unreadable.items():  # one of these may be the run that is meant
        finished = other.run.manifest.complete if other.run else (store.folder / name / RESULTS_FILE).exists()
        later = chosen is None or other.time > chosen.manifest.time
        rival = (later and not finished) if unfinished else (later or not finished)
        if rival and (other.run is None or fits(other.run)):
            raise InputError(f"--resume: {other.error}; to finish another run, give its id")
    imported = [run.id for run in fitting if run.manifest.imported_at and not run.manifest.complete]
    if imported and not unfinished:
        told = f"run {imported[-1]} was imported; to finish it here, give --resume {imported[-1]}"
        if chosen is None:
            raise InputError(f"--resume: {told}")
        log.info("The incomplete %s", told)
    if chosen is None:
        raise InputError(
            f'--resume: no runs began in "{store.folder}"; start one without --resume, or give --results'
        )
    return chosen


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
    cases, manifest = writer.plan(), writer.manifest
    if request.names_cases:
        same = request.work().cases == cases
    else:
        own = {given["name"] for given in manifest.sweep.get("operators", ())}
        named = {given["name"] for given in read_operator_files(request.flags.get("ops_file"))}
        same = _is_shard(manifest, request) and (not named or bool(named & own))
    if not same:
        raise InputError(f"--resume: run {manifest.run_id} has other cases than these; give --resume alone")
    return cases


def _real_path(stored: str) -> str:
    """A manifest spells out the bytes of a name that are not UTF-8."""
    if os.path.exists(stored):
        return stored
    return re.sub(r"\\x([89a-f][0-9a-f])", lambda found: chr(0xDC00 + int(found[1], 16)), stored)


def allowed_operators(run: StoredRun, request: Request) -> list[Definition]:
    """The run's own operators, each reference from a place that the user stands behind.

    That is a file named on this command line, or the manifest of a run that was started in this store.
    """
    ours = origin.started_in(results_folder(request.results), run.folder, run.manifest)
    stored: list[Definition] = list(run.manifest.sweep.get("operators", ()))
    if not any(given["reference"] for given in stored):
        return stored
    if request.targets and not ours:
        offered = build_sweep(request.targets, request.flags).operators
    else:
        offered = read_operator_files(request.flags.get("ops_file"))
    named = {given["name"]: given for given in offered}

    def allowed(given: Definition) -> Definition:
        other = named.get(given["name"])
        if other and digest(other) == digest(given):
            return {**given, "folder": other["folder"], "place": other["place"]}
        if ours or not given["reference"]:
            return {**given, "folder": _real_path(given["folder"])}
        if other:
            raise InputError(
                f"{other['place']}: {quote(given['name'])} is not defined as it was in run {run.id}; "
                "give the file that the run began with, or start a new run"
            )
        file = given["place"].rpartition(":")[0]
        raise InputError(
            f"--resume: run {run.id} would import the Python {quote(given['reference'])}, and is not known "
            f"to have been started in this store. If you trust that code, name the file that defines "
            f"{quote(given['name'])}: add --ops-file FILE (it was {quote(os.path.basename(file))} in "
            f"{quote(given['folder'])})"
        )

    return list(map(allowed, stored))


def operators_to_resume(run: StoredRun, request: Request) -> list[Definition]:
    operators = allowed_operators(run, request)
    require_references(operators)
    return operators


def rest_of(run: StoredRun, request: Request) -> list[Case]:
    """The cases that have no row yet. Nothing is written, and none of the run's code is imported."""
    if run.manifest.complete:
        log.info("Run %s is already complete", run.id)
        return []
    options_to_resume(run.manifest, request)
    unlocked = RunWriter(run.folder, run.manifest)
    done = unlocked.statuses()
    rest = [case for case in cases_to_resume(unlocked, request) if case.id not in done]
    log.info("Run %s has %d of %d cases left", run.id, len(rest), run.manifest.cases)
    return rest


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
        operators = operators_to_resume(stored, request)
        with using(operators), Crew(device, options) as crew:
            current = describe(crew.start(), options, os.environ)
            require_same(manifest, current)
            manifest.options = current.options
            if device.several or current.device != manifest.device:
                manifest.device, manifest.devices = None, str(device)
            manifest.labels.update(request.labels)
            manifest.resumed.append(now())
            Execution(writer).run(cases, crew, began + crew.waited_s, request.progress)
    return StoredRun(writer.folder, writer.manifest)
