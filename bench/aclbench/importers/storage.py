"""Runs that have been read and checked, and putting them in the store: each once, and all or none."""

from __future__ import annotations

import hashlib
import json
import logging
import re
import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from aclbench.errors import InputError
from aclbench.importers.profile import repeats
from aclbench.ops.catalogue import BUILT_IN
from aclbench.socs import FAMILIES, SOCS, derived_tflops, family_of
from aclbench.store import drafts
from aclbench.store.manifest import Damaged, Manifest, compute_roofs, now
from aclbench.store.reader import Store, StoredRun
from aclbench.store.schema import ROWS, SAMPLES, Row, to_table
from aclbench.store.writer import (
    SAMPLES_FILE,
    require_writable,
    write_complete,
    write_manifest,
    write_table,
    write_tables,
    writing_to,
)
from aclbench.sweep.ids import case_of_row

log = logging.getLogger(__name__)


@dataclass
class ImportedRun:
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
    facts["compute_roofs"] = compute_roofs(derived_tflops(soc), "derived")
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


@dataclass(frozen=True)
class _Move:
    """Where an imported run goes. `mends` is the damaged run there, if its manifest can be trusted."""

    imported: ImportedRun
    folder: Path
    mends: StoredRun | None = None
    replaces: bool = False  # a reading of the same capture that told less


def _skip(imported: ImportedRun, why: str) -> None:
    log.warning("%s: skipped run %s, since %s", imported.path, imported.manifest.run_id, why)


def _is_among(imported: ImportedRun, known: Iterable[Row]) -> bool:
    if not (among := _figures(imported.rows) <= _figures(known)):
        _skip(
            imported,
            "a run with that id but other rows is stored; to store both, give this one another run_id",
        )
    return among


def _free_folder(results: Path, run_id: str) -> Path:
    """The name may be held by the same run, unfinished. Readers take the finished one."""
    folder, copy = results / run_id, 1
    while folder.exists():
        copy += 1
        folder = results / f"{run_id}~{copy}"
    return folder


def _rows(stored: StoredRun) -> list[Row]:
    rows: list[Row] = stored.rows().to_pylist()
    return rows


def _repair(imported: ImportedRun, stored: StoredRun) -> _Move | None:
    """The move, if the stored run is damaged and the imported one has what it lost."""
    whole = imported.manifest.complete >= stored.manifest.complete
    move = _Move(imported, stored.folder, None if stored.manifest.altered else stored)
    try:
        known = _rows(stored)
    except Damaged as error:
        counts = Counter(row["status"] for row in imported.rows)
        if whole and (imported.files or counts == stored.manifest.statuses):
            return move
        _skip(imported, f"it is only part of the stored run, which is damaged ({error}); import all of it")
        return None
    if not (_is_among(imported, known) and whole and imported.files):
        return None
    has_samples = any(file.name == SAMPLES_FILE for file in imported.files)
    new_manifest = stored.manifest.altered and not imported.manifest.altered
    return move if new_manifest or (has_samples and stored.damage()) else None


def _move_of(imported: ImportedRun, stored: StoredRun | None, store: Store) -> _Move | None:
    run_id = imported.manifest.run_id
    if stored and stored.manifest.complete >= imported.manifest.complete:
        return _repair(imported, stored)
    if unreadable := store.unreadable.get(run_id):
        if isinstance(unreadable.error, Damaged):
            return _Move(imported, store.folder / run_id)
        _skip(imported, "a run of a newer format is stored under that id")
        return None
    if any(run.manifest.altered and run.folder.name == run_id for run in store.runs):  # its id was hit
        return _Move(imported, store.folder / run_id)
    return _Move(imported, _free_folder(store.folder, run_id))


def _adopt(imported: ImportedRun, known: Manifest) -> None:
    """Take a run's place, so that references to it, and its labels, still hold."""
    own = {"run_id": known.run_id, "time": min(known.time, imported.manifest.time)}
    imported.manifest = imported.manifest.model_copy(update=own)
    imported.rows = [row | own for row in imported.rows]


def _is_same_capture(imported: ImportedRun, manifest: Manifest, rows: Callable[[], list[Row]]) -> bool:
    try:
        return repeats.may_be_one(imported.manifest, manifest) and repeats.same_kernels(imported.rows, rows())
    except Damaged:
        return False


def _settle_repeats(profiles: Sequence[ImportedRun], store: Store) -> tuple[list[ImportedRun], list[_Move]]:
    """The captures that are new, and the moves of those that tell more than their stored runs."""
    taken: list[ImportedRun] = []
    new, moves = [], []
    for imported in sorted(profiles, key=lambda p: repeats.detail(p.manifest, p.rows), reverse=True):
        if twin := next((t for t in taken if _is_same_capture(imported, t.manifest, t.rows.copy)), None):
            _adopt(imported, twin.manifest)
            continue
        taken.append(imported)
        whole = (run for run in store.runs if not run.manifest.altered)
        same = (run for run in whole if _is_same_capture(imported, run.manifest, partial(_rows, run)))
        if (stored := min(same, key=lambda run: run.id != imported.manifest.run_id, default=None)) is None:
            new.append(imported)
            continue
        _adopt(imported, stored.manifest)
        if repeats.detail(imported.manifest, imported.rows) > repeats.detail(stored.manifest, _rows(stored)):
            imported.manifest.labels = stored.manifest.labels | imported.manifest.labels
            moves.append(_Move(imported, stored.folder, replaces=True))
    return new, moves


def _respelled(rows: Iterable[Row]) -> list[str]:
    """What a table gave, with its cases as today's catalogue spells them."""
    given = ("status", "device_us", "query_us", "launch_us", "calls")

    def case_id(row: Row) -> str:
        with suppress(InputError):
            return case_of_row(dict.fromkeys(ROWS.names) | row, BUILT_IN).id
        return str(row["case_id"])

    return sorted(str([case_id(row), *map(row.get, given)]) for row in rows)


def _adopt_same_table(imported: ImportedRun, store: Store) -> bool:
    """A table's run is named for its cases' ids, and those change when an operator joins the catalogue."""
    own, name = imported.manifest, imported.manifest.run_id.rpartition("-")[0]
    if imported.files or own.source != "table" or own.import_note("run_id"):
        return False
    for run in store.runs:
        alike = run.id.rpartition("-")[0] == name and run.manifest.cases == len(imported.rows)
        with suppress(Damaged):
            rows = _rows(run) if alike else imported.rows
            if _figures(rows) != _figures(imported.rows) and _respelled(rows) == _respelled(imported.rows):
                _adopt(imported, run.manifest)
                return True
    return False


def _write(move: _Move, folder: Path) -> None:
    """A repaired run keeps its manifest, with the labels that it was given here, and its good samples."""
    imported, samples = move.imported, to_table([], SAMPLES)
    folder.mkdir()
    if move.mends:
        with suppress(Damaged):
            samples = move.mends.samples()
        checksums = imported.manifest.checksums
        imported.manifest = move.mends.manifest.model_copy(update={"checksums": checksums})
    if imported.files:
        for file in imported.files:
            shutil.copyfile(file, folder / file.name)
        if len(samples) and not (folder / SAMPLES_FILE).exists():
            write_table(folder / SAMPLES_FILE, imported.manifest, [samples], SAMPLES)
        if not move.mends:
            imported.manifest.imported_at = now()
        write_manifest(folder, imported.manifest)
    elif move.mends:
        write_tables(folder, imported.manifest, to_table(imported.rows), samples)
    else:
        write_complete(folder, imported.manifest, ((row, ()) for row in imported.rows))


def _carry_out(moves: Sequence[_Move], results: Path) -> None:
    require_writable(results, "--results")
    with writing_to(results, "--results"), drafts.staging(results) as hidden:
        # No folder appears until every one is written.
        for move in moves:
            _write(move, hidden / move.folder.name)
        for move in moves:
            if aside := drafts.publish(hidden / move.folder.name, move.folder):
                run_id = move.imported.manifest.run_id
                note = f"Repaired run {run_id}; the damaged folder is kept as {aside}"
                if move.replaces:
                    aside.rename(hidden / aside.name)  # and so goes with the drafts
                    note = f"Run {run_id} is of this capture, and now holds all that this import read"
                move.imported.notes.append(note)


def store_all(runs: Sequence[ImportedRun], store: Store) -> list[bool]:
    """Store the runs that are not there yet, or are damaged, and say of each whether it was.

    `store` must not have been read yet: another import may add to it until this one has its turn.
    """
    with drafts.taking_turns(store.folder):
        drafts.clear_stale(store.folder)
        stored = {run.id: run for run in store.runs}
        profiles = [run for run in runs if not run.files and run.manifest.import_note("form")]
        others = [run for run in runs if run.files or not run.manifest.import_note("form")]
        new, replacing = _settle_repeats(profiles, store)
        moves = {move.imported.manifest.run_id: move for move in replacing}
        for imported in sorted([*others, *new], key=lambda imported: not imported.manifest.complete):
            run_id = imported.manifest.run_id
            if run_id in moves:
                _is_among(imported, moves[run_id].imported.rows)
            elif run_id not in stored and _adopt_same_table(imported, store):
                continue
            elif move := _move_of(imported, stored.get(run_id), store):
                moves[run_id] = move
        if moves:
            _carry_out(list(moves.values()), store.folder)
    return [any(move.imported is imported for move in moves.values()) for imported in runs]
