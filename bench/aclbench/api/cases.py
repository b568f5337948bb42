"""`cases`: a sweep from a profile, the vendor's test cases or a stored run."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from pathlib import Path

import pandas as pd

from aclbench.analysis.step import coverage_of
from aclbench.analysis.stepplans import plans_of
from aclbench.api.import_runs import paths_of
from aclbench.api.load import References, flatten
from aclbench.errors import InputError, NothingToDo, quote
from aclbench.ids import plain_id
from aclbench.importers.cases.candidates import Candidate, keep_top, merge
from aclbench.importers.cases.fromrows import profile_rows_candidates
from aclbench.importers.cases.fromrun import run_candidates, run_summary
from aclbench.importers.cases.limits import warn_if_too_large
from aclbench.importers.cases.sources import read_candidates
from aclbench.importers.cases.steps import ProfiledSteps
from aclbench.importers.cases.sweeptext import summary, sweep_text
from aclbench.model import PlannedStep, StepCoverage
from aclbench.own.build import catalogue_of
from aclbench.render.readbar import reading_progress
from aclbench.store.manifest import FILE_NAME
from aclbench.store.reader import PathLike, Store, StoredRun
from aclbench.store.writer import write_file
from aclbench.sweep.arguments import read_operator_files
from aclbench.textfile import check_encoding

_RUN = re.compile(r"latest(~\d+)?|(soc|label):.+|\d{8}[\w-]*|[0-9a-f]{6}")


def _stored_runs(sources: list[Path], store: Store) -> dict[Path, StoredRun]:
    """A run's folder, or a name that is no file and that the store knows."""
    runs = {}
    for path in sources:
        if (path / FILE_NAME).is_file() or (not os.path.lexists(path) and _RUN.fullmatch(str(path))):
            runs[path] = store.find(path)
    return runs


def _step_of(run: StoredRun, plans: list[PlannedStep], candidates: list[Candidate]) -> StepCoverage | None:
    """What the run's sweep covered of a model holds only if every case of it is here."""
    planned = max((len({*map(plain_id, plan.calls)}) + plan.unlisted for plan in plans), default=0)
    whole = sum(bool(one.case and one.case.calls) for one in candidates) >= planned
    return coverage_of(run.manifest) if whole and run.manifest.sweep.step else None


def cases(
    *paths: References,
    output: PathLike | None = None,
    top: int | None = None,
    progress: bool = True,
    encoding: str | None = None,
    ops_file: References = None,
    results: PathLike | None = None,
) -> pd.DataFrame:
    """Make a sweep from profiles, the vendor's cases or tables, or a run; write it if `output` is given.

    The frame has a row for each case, and one with no `case_id` for each operator and reason left out.
    `count` is over all that was read, and `calls` is for one step on one card.
    `frame.attrs["summary"]` has the same in sentences. `encoding` is that of the files, or else guessed.
    """
    if top is not None and top < 1:
        raise InputError(f"--top: {quote(top)} keeps no case; give 1 or more")
    if output is not None and Path(output).suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"-o: {quote(output)} is not the name of a sweep file; end it in .yaml")
    check_encoding(encoding)
    sources = paths_of(paths)
    own = [Path(file).expanduser() for file in flatten([ops_file])]
    catalogue, runs = catalogue_of(read_operator_files(own)), _stored_runs(sources, Store(results))
    steps, measured = ProfiledSteps(), [run for run in runs.values() if run.manifest.source != "profile"]
    if measured and len(sources) > 1:
        raise InputError(f"run {measured[0].id} makes a sweep of its own; give it alone")
    if measured:
        of_torch = [one for one in measured[0].manifest.sweep.operators if "schemas" in one]
        catalogue = catalogue_of([*catalogue.definitions, *of_torch])
        found = run_candidates(measured[0], catalogue, Path(output or "sweep.yaml").expanduser().parent)
        candidates = keep_top(found, top) if top else found
        told = whole = run_summary(candidates, measured[0])
        if len(plans := plans_of(measured[0].manifest, measured[0].rows().to_pylist())) > 1:
            candidates = [replace(one, case=one.case and replace(one.case, calls=None)) for one in candidates]
            told.append(
                f"The run has {len(plans):,} steps, and a list of cases would make one, so it has no calls"
            )
        step = _step_of(measured[0], plans, candidates)
    else:
        with reading_progress() as update:
            files = [path for path in sources if path not in runs]
            found = read_candidates(files, catalogue, update if progress else None, encoding, steps.add)
        for run in runs.values():
            found += profile_rows_candidates(run.rows().to_pylist(), catalogue)
            steps.add_stored(run.manifest)
        kernels = merge(candidate for candidate in found if candidate.total_us is not None)
        candidates, step, of_step = steps.weigh(keep_top(merge(found), top) if top else merge(found), kernels)
        told, whole = [*summary(candidates), *of_step], [*summary(candidates, None), *of_step]
    if not any(candidate.case for candidate in candidates):
        raise NothingToDo(
            "\n".join(["nothing there can be expressed as a case, so no sweep is written", *told[1:]])
        )
    if output is not None:
        sweep = Path(output).expanduser()
        beside = [os.path.relpath(file.resolve(), sweep.resolve().parent) for file in own]
        made = f"Made by `aclbench cases` from {', '.join(map(str, sources))}"
        text = sweep_text(candidates, [made, *whole], beside, step)
        write_file(sweep, data := text.encode(errors="backslashreplace"), "-o")
        warn_if_too_large(sweep, len(data), candidates)
    return frame_of(candidates, told)


def frame_of(candidates: list[Candidate], told: list[str]) -> pd.DataFrame:
    listed = sorted(candidates, key=lambda candidate: candidate.case is None)
    frame = pd.DataFrame(
        [
            (c.case and c.case.id, c.case.op if c.case else c.name, c.count, c.total_us, c.remark)
            for c in listed
        ],
        columns=["case_id", "op", "count", "total_us", "reason"],
    ).astype({"total_us": "float64"})
    frame.insert(4, "share", frame["total_us"] / frame["total_us"].sum())
    frame["calls"] = pd.array([c.case.calls if c.case else None for c in listed], dtype="Int64")
    frame.attrs["summary"] = told
    return frame
