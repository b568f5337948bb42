"""Runs that have been read and checked, and putting them in the store: each once, and all or none."""

from __future__ import annotations

import hashlib
import json
import logging
import re
import shutil
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from aclbench.errors import InputError
from aclbench.socs import FAMILIES, SOCS, family_of
from aclbench.store.manifest import Manifest
from aclbench.store.reader import Store, StoredRun
from aclbench.store.schema import Row
from aclbench.store.writer import new_folder, require_writable, write_complete, write_manifest

log = logging.getLogger(__name__)


@dataclass
class Arrival:
    """A run on its way into the store."""

    path: Path
    manifest: Manifest
    rows: list[Row]
    files: Sequence[Path] = ()  # of a run's folder, which are copied in place of writing `rows`
    notes: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)


def is_safe_id(run_id: str) -> bool:
    """Whether an id from a file can name a folder inside the store, and be told from other references."""
    reserved = run_id.lower() in ("latest", "accepted")
    return bool(re.fullmatch(r"\w[\w.+=@-]*", run_id)) and len(run_id.encode()) <= 160 and not reserved


def digest(content: object) -> str:
    """Names a run by what it holds, so that a file saved again in another way is still the same run."""
    return hashlib.sha256(json.dumps(content, sort_keys=True, default=str).encode()).hexdigest()[:10]


def chip_facts(soc: str) -> dict[str, Any]:
    """The fields of a manifest that follow from the SoC's name alone."""
    family = soc if soc in FAMILIES else family_of(soc)
    facts: dict[str, Any] = {"soc": soc, "family": family}
    if family or soc.lower().startswith("ascend"):
        facts["backend"] = "npu"
    if known := SOCS.get(soc):
        facts["l2_bytes"] = known.l2_bytes
        if known.peak_gbps:
            facts.update(peak_gbps=known.peak_gbps, peak_source="table")
    return facts


def _figures(rows: Iterable[Row]) -> set[tuple[str, str | None]]:
    """To six digits, since a spreadsheet rounds what passes through it."""
    return {(row["case_id"], row.get("device_us") and f"{row['device_us']:.6g}") for row in rows}


def _is_new(arrival: Arrival, stored: StoredRun | None, earlier: Arrival | None) -> bool:
    if earlier:
        known = earlier.rows
    elif stored and stored.manifest.complete >= arrival.manifest.complete:
        known = stored.rows(["case_id", "device_us"]).to_pylist()
    else:
        return True
    if not _figures(arrival.rows) <= _figures(known):
        log.warning(
            "%s: skipped run %s, since a run with that id but other rows is stored; "
            "to store both, give this one another run_id",
            arrival.path,
            arrival.manifest.run_id,
        )
    return False


def _write(arrival: Arrival, folder: Path) -> None:
    if not arrival.files:
        write_complete(folder, arrival.manifest, ((row, ()) for row in arrival.rows))
        return
    for file in arrival.files:
        shutil.copyfile(file, folder / file.name)
    write_manifest(folder, arrival.manifest)


def _free_folder(results: Path, run_id: str) -> Path:
    """The name may be held by the same run, unfinished. Readers take the finished one."""
    folder, copy = results / run_id, 1
    while folder.exists():
        copy += 1
        folder = results / f"{run_id}~{copy}"
    return folder


def store_all(arrivals: Sequence[Arrival], store: Store) -> list[bool]:
    """Store the runs that are not there yet, and say of each whether it was."""
    stored = {run.id: run for run in store.runs}
    new: dict[str, Arrival] = {}
    for arrival in sorted(arrivals, key=lambda arrival: not arrival.manifest.complete):
        run_id = arrival.manifest.run_id
        if _is_new(arrival, stored.get(run_id), new.get(run_id)):
            new[run_id] = arrival
    if new:
        require_writable(store.folder, "--results")
    try:
        with ExitStack() as drafts:  # no folder appears until every one is written
            for run_id, arrival in new.items():
                _write(arrival, drafts.enter_context(new_folder(_free_folder(store.folder, run_id))))
    except OSError as error:
        raise InputError(
            f'--results: cannot write to "{store.folder}" ({error.strerror}); make room, and import again'
        ) from None
    return [new.get(arrival.manifest.run_id) is arrival for arrival in arrivals]
