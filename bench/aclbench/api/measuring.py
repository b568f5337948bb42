"""`run`: plan, measure and store a sweep.

pandas and pyarrow are imported after the worker has been started, so that they load while it loads torch.
"""

from __future__ import annotations

import importlib
import logging
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any

from aclbench.errors import InputError, at, quote
from aclbench.model import Case
from aclbench.ops.custom import require_references, using
from aclbench.runner.options import Device, Labels, Options, parse_device, parse_labels, parse_options
from aclbench.runner.plan import libraries_of, why_unsupported
from aclbench.runner.supervisor import Supervisor
from aclbench.socs import parse_soc
from aclbench.sweep.arguments import Target, build_sweep
from aclbench.sweep.expand import expand
from aclbench.sweep.spec import Sweep

if TYPE_CHECKING:
    import pandas as pd

    from aclbench.store.reader import PathLike, StoredRun

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    """The arguments of `run`, parsed. `options` holds only what was given."""

    targets: Sequence[Target] = ()
    flags: Mapping[str, Any] = field(default_factory=dict)
    device: Device | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    results: PathLike | None = None
    plots: PathLike | None = None
    progress: bool = False


def describe_sweep(sweep: Sweep) -> dict[str, Any]:
    """For the manifest."""
    return {**asdict(sweep), "tries_undocumented": sweep.tries_undocumented}


def plan(request: Request, soc: str | None) -> pd.DataFrame:
    """The rows that a run would have, with no device and no torch."""
    sweep = build_sweep(request.targets, request.flags)
    cases = expand(sweep)
    with at("--soc"):
        name, family = parse_soc(soc) if soc else (None, None)
    named = request.device.backend if request.device else "auto"
    backend = "npu" if soc else None if named == "auto" else named
    if named not in ("auto", backend):
        raise InputError(f"--soc: {quote(soc)} plans for an NPU, but --device is {named}; drop one of them")

    from aclbench.store.rows import case_columns
    from aclbench.store.schema import to_frame, to_table

    def row(case: Case) -> dict[str, Any]:
        why = why_unsupported(case, family, sweep.tries_undocumented)
        status = {"status": "unsupported" if why else "planned", "reason": why, "flags": ""}
        return {"backend": backend, "soc": name, "family": family, **case_columns(case, backend), **status}

    with using(sweep.operators):
        return to_frame(to_table(map(row, cases)))


def _prepare_folders(request: Request) -> None:
    from aclbench.store.reader import results_folder
    from aclbench.store.writer import require_writable

    require_writable(results_folder(request.results), "--results")
    if request.plots is not None:
        require_writable(results_folder(request.plots), "--plots")
    importlib.import_module("pandas")  # now, rather than beside a measurement


def measure_cases(request: Request, cases: Sequence[Case], sweep: dict[str, Any]) -> StoredRun:
    options = Options(**request.options)
    began = time.monotonic()
    with using(sweep.get("operators", ())), Supervisor(request.device or Device(), options) as supervisor:
        _prepare_folders(request)
        from aclbench.runner.execute import Execution
        from aclbench.runner.provenance import describe
        from aclbench.store.reader import StoredRun, results_folder
        from aclbench.store.writer import RunWriter

        ready = supervisor.start()
        environment = supervisor.interpreter.environment
        manifest = describe(ready, options, environment, labels=request.labels, cases=len(cases), sweep=sweep)
        manifest.libraries = libraries_of(cases, manifest.libraries)
        folder = results_folder(request.results)
        try:
            writer = RunWriter.create(folder, manifest, cases)
        except OSError as error:
            raise InputError(
                f'--results: cannot write to "{folder}" ({error.strerror}); make room there'
            ) from None
        with writer:
            Execution(writer, supervisor, began + supervisor.waited_s, request.progress).run(cases)
    return StoredRun(writer.folder, writer.manifest)


def measure(request: Request) -> StoredRun:
    sweep = build_sweep(request.targets, request.flags)
    return measure_cases(request, expand(sweep), describe_sweep(sweep))


def _run_to_resume(reference: PathLike | bool, request: Request) -> StoredRun:
    from aclbench.store.reader import Store

    store = Store(request.results)
    if not isinstance(reference, bool):
        with at("--resume"):
            return store.find(reference)
    if not store.runs:
        raise InputError(
            f'--resume: no runs in "{store.folder}"; start one without --resume, or give --results'
        )
    unfinished = [run for run in store.runs if not run.manifest.complete and not run.is_confirmation]
    return unfinished[-1] if unfinished else store.find("latest")


def resume_run(reference: PathLike | bool, request: Request) -> StoredRun:
    """Finish a run with its own cases and options. True stands for the latest incomplete one."""
    from aclbench.runner.execute import Execution
    from aclbench.runner.provenance import describe, require_same
    from aclbench.store.manifest import now
    from aclbench.store.reader import StoredRun
    from aclbench.store.writer import RunWriter

    stored = _run_to_resume(reference, request)
    manifest, began = stored.manifest, time.monotonic()
    if manifest.complete:
        log.info("Run %s is already complete", stored.id)
        return stored
    options = replace(Options(**manifest.options), **request.options)
    for name in ("peak_gbps", "seed", "filler"):
        if getattr(options, name) != manifest.options[name]:
            flag = f"--{name.replace('_', '-')}"
            raise InputError(f"{flag}: run {stored.id} began with {manifest.options[name]}; drop the flag")
    _prepare_folders(replace(request, results=stored.folder))
    device = request.device or Device(manifest.backend or "auto", manifest.device or 0)
    with RunWriter(stored.folder, manifest) as writer:
        cases = writer.plan()
        restated = request.targets or any(value is not None for value in request.flags.values())
        if restated and expand(build_sweep(request.targets, request.flags)) != cases:
            raise InputError(f"--resume: run {stored.id} has other cases than these; give --resume alone")
        require_references(operators := manifest.sweep.get("operators", ()))
        with using(operators), Supervisor(device, options) as supervisor:
            current = describe(supervisor.start(), options, supervisor.interpreter.environment)
            require_same(manifest, current)
            manifest.options, manifest.device = current.options, current.device
            manifest.labels.update(request.labels)
            manifest.resumed.append(now())
            Execution(writer, supervisor, began + supervisor.waited_s, request.progress).run(cases)
    return StoredRun(writer.folder, writer.manifest)


def carry_out(request: Request, resume: PathLike | bool | None, soc: str | None) -> StoredRun:
    if soc is not None:
        raise InputError(f"--soc: {quote(soc)} only plans, since a device names itself; add --dry-run")
    return resume_run(resume, request) if resume else measure(request)


def run(
    *targets: Target | Sequence[Target],
    dtype: Any = None,
    shape: Any = None,
    numel: Any = None,
    inplace: Any = None,
    layout: Any = None,
    cache: Any = None,
    attr: Any = None,
    ops_file: Target | Sequence[Target] | None = None,
    device: str | None = None,
    dry_run: bool = False,
    soc: str | None = None,
    label: Labels = None,
    timeout: str | float | None = None,
    budget: str | float | None = None,
    resume: PathLike | bool | None = None,
    peak_gbps: float | None = None,
    seed: int | None = None,
    filler: str | None = None,
    results: PathLike | None = None,
    plots: PathLike | None = None,
    progress: bool = False,
) -> pd.DataFrame:
    """Measure a sweep file, a preset or some operators, store the run and return its rows.

    The keywords are the flags of `aclbench run`; each takes the flag's text, a Python value or a list.
    Plots are drawn only if `plots` names a folder. Raises InputError on bad input, DeviceError if the device
    cannot be opened and RunStopped if the run ends early. A failed case is a row, not an exception.
    """
    axes = {"dtype": dtype, "shape": shape, "numel": numel, "inplace": inplace, "layout": layout}
    request = Request(
        targets=[
            t for given in targets for t in ([given] if isinstance(given, str | os.PathLike) else given)
        ],
        flags={**axes, "cache": cache, "attr": attr, "ops_file": ops_file},
        device=parse_device(device) if device else None,
        options=parse_options(timeout, budget, peak_gbps, seed, filler),
        labels=parse_labels(label),
        results=results,
        plots=plots,
        progress=progress,
    )
    if dry_run:
        return plan(request, soc)
    stored = carry_out(request, resume, soc)

    from aclbench.api.browsing import rows_of, save_plots

    rows = rows_of([stored])
    if plots is not None:
        save_plots([stored], rows, plots)
    return rows
