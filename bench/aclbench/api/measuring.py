"""`run`: plan, measure and store a sweep.

pandas and pyarrow are imported after the worker has been started, so that they load while it loads torch.
"""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from aclbench.api.request import Request, Work, prepare_folders, request_of, start_run
from aclbench.cluster.socs import is_one_of
from aclbench.errors import InputError, at, quote
from aclbench.model import Case
from aclbench.ops.custom import using
from aclbench.runner.crew import Crew
from aclbench.runner.options import Device, Labels, Options
from aclbench.runner.plan import why_unsupported
from aclbench.socs import parse_soc
from aclbench.sweep.arguments import Target

if TYPE_CHECKING:
    import pandas as pd

    from aclbench.store.reader import PathLike, StoredRun


def _planned(work: Work, backend: str | None, soc: str | None, family: str | None) -> list[dict[str, Any]]:
    from aclbench.store.rows import case_columns

    def row(case: Case) -> dict[str, Any]:
        why = why_unsupported(case, family, work.sweep["tries_undocumented"])
        status = {"status": "unsupported" if why else "planned", "reason": why, "flags": ""}
        return {"backend": backend, "soc": soc, "family": family, **case_columns(case, backend), **status}

    with using(work.operators):
        return list(map(row, work.cases))


def _plan_new(request: Request, soc: str | None) -> list[dict[str, Any]]:
    work = request.work()
    with at("--soc"):
        name, family = parse_soc(soc) if soc else (None, None)
    named = request.device.backend if request.device else "auto"
    backend = "npu" if soc else None if named == "auto" else named
    if named not in ("auto", backend):
        raise InputError(f"--soc: {quote(soc)} plans for an NPU, but --device is {named}; drop one of them")
    return _planned(work, backend, name, family)


def _plan_rest(
    request: Request, soc: str | None, resume: PathLike | bool, cluster: str | None
) -> list[dict[str, Any]]:
    from aclbench.api.resuming import rest_of, run_to_resume

    if cluster is not None:
        from aclbench.api.cluster import runs_to_resume

        runs = runs_to_resume(resume, request, soc)
    else:
        runs = [run_to_resume(resume, request)]
        with at("--soc"):
            if soc and not is_one_of(runs[0].manifest.soc, [parse_soc(soc)[0]]):
                raise InputError(
                    f"run {runs[0].id} is of {runs[0].manifest.soc}, not {quote(soc)}; drop the flag"
                )
    rows = []
    for stored in runs:
        manifest = stored.manifest
        work = Work(rest_of(stored, request), manifest.sweep)
        rows += _planned(work, manifest.backend, manifest.soc, manifest.family)
    return rows


def plan(
    request: Request, soc: str | None, resume: PathLike | bool | None = None, cluster: str | None = None
) -> pd.DataFrame:
    """The rows that a run would have, or that resuming one would add, with no device and no torch."""
    rows = _plan_rest(request, soc, resume, cluster) if resume else _plan_new(request, soc)

    from aclbench.store.schema import to_frame, to_table

    return to_frame(to_table(rows))


def measure(request: Request, work: Work) -> StoredRun:
    began = time.monotonic()
    with using(work.operators), Crew(request.device or Device(), Options(**request.options)) as crew:
        prepare_folders(request)
        from aclbench.runner.execute import Execution
        from aclbench.store.reader import StoredRun

        with start_run(request, work, crew.start(), os.environ, {}) as writer:
            Execution(writer).run(work.cases, crew, began + crew.waited_s, request.progress)
    return StoredRun(writer.folder, writer.manifest)


def carry_out(request: Request, resume: PathLike | bool | None, soc: str | None) -> StoredRun:
    if soc is not None:
        raise InputError(f"--soc: {quote(soc)} picks no local device; add --dry-run or --cluster")
    if not resume:
        return measure(request, request.work())
    from aclbench.api.resuming import resume_run

    return resume_run(resume, request)


def require_judgeable(threshold: float | str, gate: str) -> None:
    """Refuse bad flags of `--check` before hours are spent measuring."""
    from aclbench.api.tracking import parse_gate, parse_threshold

    parse_threshold(threshold)
    parse_gate(gate)


def confirm(stored: StoredRun, request: Request, threshold: float | str, gate: str) -> None:
    """Measure the run's suspects again, as a run of their own."""
    from aclbench.api.confirming import confirmation_of
    from aclbench.api.resuming import allowed_operators

    if again := confirmation_of(stored, request, threshold, gate):
        second, work = again
        operators = allowed_operators(stored, request)  # a resumed run may have come from anyone
        measure(second, replace(work, sweep={**work.sweep, "operators": operators}))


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
    shard: str | Sequence[int] | None = None,
    device: str | None = None,
    cluster: str | None = None,
    dry_run: bool = False,
    soc: str | None = None,
    label: Labels = None,
    timeout: str | float | None = None,
    budget: str | float | None = None,
    resume: PathLike | bool | None = None,
    peak_gbps: float | None = None,
    seed: int | None = None,
    filler: str | None = None,
    check: bool = False,
    threshold: float | str = 5,
    gate: str = "device",
    results: PathLike | None = None,
    plots: PathLike | None = None,
    progress: bool = False,
) -> pd.DataFrame:
    """Measure a sweep file, a preset or some operators, store the run and return its rows.

    The keywords are the flags of `aclbench run`; each takes the flag's text, a Python value or a list.
    Plots are drawn only if `plots` names a folder. Raises InputError on bad input, DeviceError if the device
    cannot be opened and RunStopped if the run ends early. A failed case is a row, not an exception.
    With `check`, suspects are measured again, and `aclbench.check()` then reports only what repeated.
    With `cluster`, there is a run for each SoC, and the rows of all are returned.
    """
    request = request_of(locals())
    if dry_run:
        return plan(request, soc, resume, cluster)
    if cluster is not None:
        from aclbench.api import cluster as on_cluster

        return on_cluster.carry_out(cluster, request, resume, soc, check).rows(plots)
    if check:
        require_judgeable(threshold, gate)
    stored = carry_out(request, resume, soc)
    if check:
        confirm(stored, request, threshold, gate)

    from aclbench.api.browsing import rows_of, save_plots

    rows = rows_of([stored])
    if plots is not None:
        save_plots([stored], rows, plots)
    return rows
