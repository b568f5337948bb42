"""`replay`: a function on the inputs on which it was wrong, in the caller's own process."""

from __future__ import annotations

import os
from typing import NamedTuple

from aclbench.api.load import find_runs
from aclbench.errors import InputError, NothingToDo, quote, unknown
from aclbench.execution.request import Request
from aclbench.execution.resume import allowed_sweep
from aclbench.ids import impl_in_id
from aclbench.model import is_users
from aclbench.own.build import catalogue_of
from aclbench.store import origin
from aclbench.store.extras import evidence_path
from aclbench.store.reader import PathLike, results_folder
from aclbench.sweep.ids import case_of_row


class Replayed(NamedTuple):
    case_id: str
    status: str
    reason: str


def replay(run: PathLike = "latest", case: str | None = None, results: PathLike | None = None) -> Replayed:
    """Call the function of a `wrong` case once, as its file now is, and judge the result.

    It loads torch and opens the run's device in this process, so that a debugger and `print` work.
    `case` is an id, by default that of the first wrong case whose tensors were kept.
    """
    stored = find_runs([run], results)[-1]
    kept = {
        row["case_id"]: row
        for row in stored.rows().to_pylist()
        if is_users(impl_in_id(row)) and evidence_path(stored.folder, row["case_id"]).exists()
    }
    if not kept:
        raise NothingToDo(f"run {stored.id} has kept the tensors of no wrong function; run a smaller case")
    if case is not None and case not in kept:
        raise unknown("wrong case", case, kept, f"give one such as {quote(next(iter(kept)))}")
    if not origin.started_in(results_folder(results), stored.folder, stored.manifest):
        raise InputError(
            f"run {stored.id} names Python to import, and is not known to have been started in this store; "
            "run the case again, and replay that run"
        )
    sweep, row = allowed_sweep(stored, Request(results=results)), kept[case or next(iter(kept))]
    catalogue, manifest = catalogue_of(sweep.operators, sweep.code), stored.manifest
    os.environ.setdefault("TORCH_DEVICE_BACKEND_AUTOLOAD", "0")

    from aclbench.subjects.replay import called_again

    device = "cpu" if manifest.backend == "cpu" else f"{manifest.backend}:{row['device'] or 0}"
    path = evidence_path(stored.folder, row["case_id"])
    found = called_again(case_of_row(row, catalogue), catalogue, manifest.options["seed"], device, path)
    return Replayed(row["case_id"], *found)
