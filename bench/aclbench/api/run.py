"""`run`: plan, measure and store a sweep.

pandas and pyarrow are imported after the worker has been started, so that they load while it loads torch.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from aclbench.errors import InputError, at, quote
from aclbench.execution.host import on_host
from aclbench.execution.request import Plan, Request, make_request, with_flags
from aclbench.model import NO_FILTERS, Case
from aclbench.options import EVERY_DTYPE
from aclbench.runner.standby import Standby
from aclbench.socs import MEMORY_GIB, is_one_of, parse_soc
from aclbench.sweep.arguments import Named
from aclbench.sweep.expand import expand
from aclbench.units import GIB

if TYPE_CHECKING:
    import pandas as pd

    from aclbench.analysis.sides import Side
    from aclbench.execution.loop import Finished
    from aclbench.store.reader import PathLike, StoredRun


def _planned(plan: Plan, backend: str | None, soc: str | None, family: str | None) -> list[dict[str, Any]]:
    from aclbench.store.rows import case_columns

    def row(case: Case) -> dict[str, Any]:
        why = plan.why_unsupported(case, backend, family)
        status = {"status": "unsupported" if why else "planned", "reason": why, "flags": ""}
        return {
            "backend": backend,
            "soc": soc,
            "family": family,
            **case_columns(case, backend, plan.catalogue, family),
            **status,
        }

    return list(map(row, plan.on(backend).cases))


def _planned_anew(request: Request) -> tuple[Plan, list[dict[str, Any]]]:
    plan, soc = request.plan(), request.soc
    with at("--soc"):
        name, family = parse_soc(soc) if soc else (None, None)
    named = request.device.backend if request.device else "auto"
    backend = "npu" if soc else None if named == "auto" else named
    if named not in ("auto", backend):
        raise InputError(f"--soc: {quote(soc)} plans for an NPU, but --device is {named}; drop one of them")
    return plan, _planned(plan, backend, name, family)


def _unmeasured(request: Request, plan: Plan, rows: pd.DataFrame) -> Side:
    """As a run on a chip that is known only by its name."""
    from aclbench.analysis.sides import side_of
    from aclbench.importers.storage import chip_facts
    from aclbench.store.manifest import Manifest, compute_roofs, now

    soc, options = (request.socs or ["unknown"])[0], request.options_for(plan)
    facts: dict[str, Any] = chip_facts(soc) | (
        {"peak_gbps": options.peak_gbps, "peak_source": "user"} if options.peak_gbps else {}
    )
    given = compute_roofs(options.given_tflops, "user")
    facts["compute_roofs"] = given if EVERY_DTYPE in given else facts["compute_roofs"] | given
    room = int(MEMORY_GIB[soc] * GIB) if soc in MEMORY_GIB else None
    known = {"sweep": plan.sweep, "shard": plan.shard, "memory_bytes": room, "complete": True}
    return side_of(Manifest.model_validate({"run_id": "", "time": now(), **facts, **known}), rows)


def planned_rows(request: Request) -> tuple[pd.DataFrame, Side | None]:
    """The rows that a run would have, or that resuming one would add, with no device and no torch.

    A new run that has steps comes as a side too.
    """
    plan, rows = (None, []) if request.resume else _planned_anew(request)

    from aclbench.execution.resume import rest_of, runs_to_resume
    from aclbench.store.schema import to_frame, to_table

    for run in runs_to_resume(request) if request.resume else ():
        rows += _planned(rest_of(run, request), run.manifest.backend, run.manifest.soc, run.manifest.family)
    frame = to_frame(to_table(rows))
    return frame, _unmeasured(request, plan, frame) if plan and plan.sweep.steps else None


def require_steps(request: Request, dry_run: bool) -> None:
    """Refuse `--steps` before anything is measured."""
    if request.resume and dry_run:
        raise InputError(
            "--steps: the rest of a run is no step; drop it, or give `aclbench show RUN --steps`"
        )
    if not (request.resume or any(entry.calls for entry in request.sweep.cases)):
        raise InputError(
            "--steps: the sweep has no step; give its cases `calls`, or run a preset such as llm-decode"
        )


def _on_cluster(request: Request) -> Finished:
    """`--soc` sets the order of the runs, and so the base of their comparison."""
    from aclbench.execution.cluster import on_cluster, require_fit_for_cluster
    from aclbench.execution.resume import resume

    require_fit_for_cluster(request)
    socs = request.socs
    finished = resume(request, on_cluster) if request.resume else on_cluster(request, request.plan())

    def place(run: StoredRun) -> int:
        return next((at for at, name in enumerate(socs) if is_one_of(run.manifest.soc, [name])), 0)

    return replace(finished, runs=sorted(finished.runs, key=place))


def carry_out(request: Request, check: bool, threshold: float | str, gate: str) -> Finished:
    """Start or resume the request's runs. With `check`, the suspects are then measured again."""
    if check or request.cluster is not None:  # bad flags are refused before hours are spent measuring
        from aclbench.api.check import parse_gate, parse_threshold

        parse_threshold(threshold)
        parse_gate(gate)
    if request.cluster is not None:
        if check:
            raise InputError(
                "--check: judges one run; drop it, and run `aclbench check soc:NAME` for each SoC"
            )
        return _on_cluster(request)
    if request.soc is not None:
        raise InputError(f"--soc: {quote(request.soc)} picks no local device; add --dry-run or --cluster")
    if request.resume:
        from aclbench.execution.resume import resume

        finished = resume(request, on_host)
    else:
        finished = on_host(request, request.plan())
    if check:
        from aclbench.api.confirmation import confirm

        confirm(finished.require_all()[0], request, threshold, gate)
    return finished


def require_x(request: Request, x: str | None) -> None:
    """Refuse a size that the sweep lacks, before anything is measured."""
    if x is None:
        return
    from aclbench.analysis.sizes import require_size
    from aclbench.execution.resume import runs_to_resume
    from aclbench.store.writer import RunWriter

    cases = [] if request.resume else list(expand(request.sweep))
    rows = []
    for run in runs_to_resume(request) if request.resume else ():
        if run.manifest.complete:
            rows += run.rows(["op", "sizes", "shape"]).to_pylist()
        else:
            cases += RunWriter(run.folder, run.manifest).plan()
    require_size(x, [*rows, *({"op": c.op, "sizes": c.sizes_text, "shape": c.shape_text} for c in cases)])


def draw_runs(runs: Sequence[StoredRun], folder: PathLike | None, x: str | None) -> list[Path]:
    """One run's plots, or the comparison of several."""
    from aclbench.api.compare import load_sides, save_comparison
    from aclbench.api.plot import plot_runs

    if folder is None or not runs:
        return []
    if len(runs) > 1:
        return save_comparison(load_sides([run.folder for run in runs], None), folder, "png", x)
    return plot_runs([runs[0].folder], None, NO_FILTERS, folder, "png", x)[1]


@with_flags
def run(
    *targets: Named | Sequence[Named],
    cluster: str | None = None,
    dry_run: bool = False,
    steps: bool = False,
    soc: str | None = None,
    resume: PathLike | bool | None = None,
    check: bool = False,
    threshold: float | str = 5,
    gate: str = "device",
    results: PathLike | None = None,
    plots: PathLike | None = None,
    progress: bool = False,
    x: str | None = None,
    **flags: Any,
) -> pd.DataFrame:
    """Measure a sweep or benchmark file, a preset or some operators, store the run and return its rows.

    A target may be a dict, which is read as a sweep file or, if it has an `op`, as an entry of `cases`.
    The keywords are the flags of `aclbench run`; each takes the flag's text, a Python value or a list.
    Plots are drawn only if `plots` names a folder. Raises InputError on bad input, DeviceError if the device
    cannot be opened and RunStopped if the run ends early. A failed case is a row, not an exception.
    With `check`, suspects are measured again, and `aclbench.check()` then reports only what repeated.
    With `steps`, the frame has a row for each of a model's steps, as from `aclbench.steps()`.
    With `cluster`, there is a run for each SoC, and the rows of all are returned.
    """
    with Standby(not dry_run and cluster is None) as standby:
        request = make_request(
            targets,
            flags,
            results=results,
            plots=plots,
            progress=progress,
            resume=resume,
            cluster=cluster,
            soc=soc,
            standby=standby,
        )
        require_x(request, x)
        if steps:
            require_steps(request, dry_run)
        runs = None if dry_run else carry_out(request, check, threshold, gate).require_all()

    from aclbench.analysis.sizes import with_size_columns
    from aclbench.analysis.step import steps_frame
    from aclbench.api.compare import load_sides
    from aclbench.api.load import rows_of

    if runs is None:
        rows, side = planned_rows(request)
        return steps_frame(side.steps) if steps and side else with_size_columns(rows)
    draw_runs(runs, plots, x)
    if steps:
        return steps_frame(
            [step for side in load_sides([one.folder for one in runs], None) for step in side.steps]
        )
    return with_size_columns(rows_of(runs))
