"""`run --resume`: finishing a stored run with its own cases and options."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from typing import Any

from aclbench.errors import InputError, at, quote
from aclbench.execution.loop import Finished
from aclbench.execution.request import Plan, Request, prepare_folders
from aclbench.model import Case
from aclbench.ops.code import Code
from aclbench.options import FLAGGED, Options, dashed
from aclbench.own.build import require_python
from aclbench.own.definition import Definition, digest, functions_of
from aclbench.runner.provenance import device_of
from aclbench.socs import is_one_of
from aclbench.store import origin
from aclbench.store.manifest import Manifest, now
from aclbench.store.reader import Store, StoredRun, results_folder
from aclbench.store.sweeps import StoredSweep
from aclbench.store.writer import RESULTS_FILE, RunWriter
from aclbench.sweep.arguments import build_sweep, read_operator_files

log = logging.getLogger(__name__)


def _is_shard(manifest: Manifest, request: Request) -> bool:
    return not request.shard or vars(request.shard).items() <= (manifest.shard or {}).items()


def _named_run(request: Request) -> StoredRun:
    """True stands for the latest incomplete run that is no import; --shard and --cluster narrow it."""
    store = Store(request.results)
    if request.resume and request.resume is not True:
        with at("--resume"):
            return store.find(request.resume)

    def fits(run: StoredRun) -> bool:
        return not run.is_confirmation and not run.manifest.merged and _is_shard(run.manifest, request)

    fitting = list(filter(fits, store.runs))
    runs = [run for run in fitting if not run.manifest.imported_at and run.manifest.source == "measured"]
    if request.cluster is not None:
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


def runs_to_resume(request: Request) -> list[StoredRun]:
    """The named run, and on a cluster the others of its command."""
    runs = [named := _named_run(request)]
    if request.cluster is not None and named.manifest.cluster is None:
        raise InputError(f"--resume: run {named.id} was not measured on a cluster; drop --cluster")
    if request.cluster is not None and named.manifest.cluster and not named.manifest.merged:
        command = named.manifest.cluster.get("command")
        runs = [
            run
            for run in Store(named.folder.parent).runs
            if (run.manifest.cluster or {}).get("command") == command and not run.manifest.merged
        ]
    if not (wanted := [run for run in runs if is_one_of(run.manifest.soc, request.socs)]):
        has = ", ".join(run.manifest.soc for run in runs)
        raise InputError(f"--soc: the runs to resume are of {has}, not {quote(request.soc)}; drop the flag")
    for run in wanted:
        if run.manifest.complete:
            log.info("Run %s is already complete", run.id)
    return wanted


def _options(manifest: Manifest, request: Request) -> dict[str, Any]:
    """The run's own, with a new timeout or budget if one is given."""
    if manifest.merged:
        raise InputError(f"--resume: run {manifest.run_id} is merged; finish its shards, and merge again")
    own = asdict(Options(**manifest.options))
    for option in FLAGGED:
        if option.metadata["fixed"] and request.options.get(option.name, was := own[option.name]) != was:
            flag = dashed(option.metadata["flag"])
            raise InputError(f"{flag}: run {manifest.run_id} began with {was}; drop the flag")
    return {**own, **request.options}


def _cases(writer: RunWriter, request: Request) -> list[Case]:
    cases, manifest = writer.plan(), writer.manifest
    if request.names_cases:
        same = request.plan().on(manifest.backend).cases == cases
    else:
        own = {given["name"] for given in manifest.sweep.operators}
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


def _allowed_operators(run: StoredRun, request: Request) -> list[Definition]:
    """The run's own operators, with their Python from a place that the user stands behind.

    That is a file named on this command line, or the manifest of a run that was started in this store.
    """
    ours = origin.started_in(results_folder(request.results), run.folder, run.manifest)
    stored = run.manifest.sweep.operators
    if not any(map(functions_of, stored)):
        return stored
    if request.targets and not ours:
        offered = build_sweep(request.targets, request.flags).operators
    else:
        offered = read_operator_files(request.flags.get("ops_file"))
    named = {given["name"]: given for given in offered}

    def allowed(given: Definition) -> Definition:
        other = named.get(given["name"])
        if other and digest(other) == digest(given):
            moved: Definition = {**given, "folder": other["folder"], "place": other["place"]}
            return {**moved, "prepare_place": other["prepare_place"]} if "prepare" in other else moved
        if ours or not functions_of(given):
            return {**given, "folder": _real_path(given["folder"])}
        if other:
            raise InputError(
                f"{other['place']}: {quote(given['name'])} is not defined as it was in run {run.id}; "
                "give the file that the run began with, or start a new run"
            )
        if "imports" in given:
            raise InputError(
                f"--resume: run {run.id} would import {' and '.join(map(quote, given['imports']))}, and is "
                "not known to have been started in this store. If you trust that code, give --resume with "
                "the operators and the flags that began the run, --import among them"
            )
        file = given["place"].rpartition(":")[0]
        python = " and ".join(map(quote, functions_of(given).values()))
        raise InputError(
            f"--resume: run {run.id} would import the Python {python}, and is not known "
            f"to have been started in this store. If you trust that code, name the file that defines "
            f"{quote(given['name'])}: add --ops-file FILE (it was {quote(os.path.basename(file))} in "
            f"{quote(given['folder'])})"
        )

    return list(map(allowed, stored))


def _allowed_code(run: StoredRun, request: Request) -> list[Code]:
    """The run's functions and benchmarks, on the same terms."""
    stored = run.manifest.sweep.code
    if stored and request.names_cases:
        return list(build_sweep(request.targets, request.flags).code)
    if stored and not origin.started_in(results_folder(request.results), run.folder, run.manifest):
        raise InputError(
            f"--resume: run {run.id} would import the Python {quote(stored[0]['function'])} from "
            f"{quote(stored[0]['folder'])}, and is not known to have been started in this store. If you "
            "trust that code, give --resume with the sweep and the flags that began the run"
        )
    return [{**one, "folder": _real_path(one["folder"])} for one in stored]


def allowed_sweep(run: StoredRun, request: Request) -> StoredSweep:
    """The run's sweep with only Python that may be imported, since a run may have come from anyone."""
    own = {"operators": _allowed_operators(run, request), "code": _allowed_code(run, request)}
    return run.manifest.sweep.model_copy(update=own)


def rest_of(run: StoredRun, request: Request) -> Plan:
    """The cases that have no row yet. Nothing is written, and none of the run's code is imported."""
    if run.manifest.complete:
        return Plan([], run.manifest.sweep)
    _options(run.manifest, request)
    unlocked = RunWriter(run.folder, run.manifest)
    done = unlocked.statuses()
    rest = [case for case in _cases(unlocked, request) if case.id not in done]
    log.info("Run %s has %d of %d cases left", run.id, len(rest), run.manifest.cases)
    return Plan(rest, run.manifest.sweep)


def resume(request: Request, measure: Callable[[Request, Plan, Sequence[RunWriter]], Finished]) -> Finished:
    """Have `measure` finish the runs that the request names."""
    runs = runs_to_resume(request)
    if not (unfinished := [run for run in runs if not run.manifest.complete]):
        return Finished(runs)
    first = unfinished[0]
    options, device = _options(first.manifest, request), request.device or device_of(first.manifest)
    if first.manifest.cluster and request.cluster is None:  # a run may come from anyone, and so its address
        address = quote(first.manifest.cluster.get("address"))
        raise InputError(f"--resume: run {first.id} was measured on a cluster; add --cluster {address}")
    again = replace(request, options=options, device=device, results=first.folder)
    prepare_folders(again)
    with ExitStack() as stack:
        writers = [stack.enter_context(RunWriter(run.folder, run.manifest)) for run in unfinished]
        plan = Plan(_cases(writers[0], request), allowed_sweep(first, request))
        require_python(plan.catalogue)
        for writer in writers:
            writer.manifest.options = options
            writer.manifest.labels.update(request.labels)
            writer.manifest.resumed.append(now())
        finished = measure(again, plan, writers)
    current = {run.id: run for run in (*runs, *finished.runs)}
    return replace(finished, runs=[run for run in current.values() if run.manifest.complete])
