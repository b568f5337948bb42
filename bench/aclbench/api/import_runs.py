"""`import`: storing figures from elsewhere as runs."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import pandas as pd

from aclbench.analysis.cautions import roof_cautions
from aclbench.api.load import References, flatten
from aclbench.errors import InputError, at, legible, quote
from aclbench.importers.folders import archived_runs
from aclbench.importers.sources import read_mapped, read_path
from aclbench.importers.storage import ImportedRun, chip_facts, store_all
from aclbench.importers.table.mapping import Pairs, parse_column_map
from aclbench.importers.table.runs import read_timings
from aclbench.importers.table.text import table_of
from aclbench.options import Labels, parse_labels
from aclbench.render.readbar import reading_progress
from aclbench.socs import FAMILIES, canonical_soc
from aclbench.store import archive
from aclbench.store.reader import PathLike, Store
from aclbench.store.schema import records
from aclbench.textfile import check_encoding

log = logging.getLogger(__name__)


def paths_of(given: tuple[References, ...]) -> list[Path]:
    paths = [Path(path).expanduser() for path in flatten(given)]
    if not paths:
        raise InputError("no path is given; name a file or a folder")
    return paths


def _soc_name(text: str) -> str:
    """Any name is taken, since a table may come from a GPU or from a chip newer than this release."""
    if not text.strip() or not text.isprintable():
        raise InputError(f"{quote(text)} is not a name; give one such as Ascend910B3")
    name = text.strip().upper() if text.strip().upper() in FAMILIES else canonical_soc(text)
    if not chip_facts(name)["family"]:
        log.warning("--soc: %s is no Ascend SoC that aclbench knows, so its rows get no roof", quote(name))
    return name


def _above_roofs(run: ImportedRun) -> Iterator[str]:
    """In a model, data that stays in L2 is no news."""
    source = run.manifest.source
    rows = (
        row for row in run.rows if source == "table" or (source == "profile" and row["bound"] == "compute")
    )
    return roof_cautions(run.manifest.soc, rows)


def _tell(runs: list[ImportedRun]) -> None:
    """What holds for many runs is said once."""
    for note in dict.fromkeys(note for run in runs for note in run.notes):
        log.info("%s", note)
    for caution in dict.fromkeys(text for run in runs for text in (*run.cautions, *_above_roofs(run))):
        log.warning("%s", caution)


def import_runs(
    *paths: References | pd.DataFrame,
    soc: str | None = None,
    labels: Labels = None,
    results: PathLike | None = None,
    progress: bool = True,
    encoding: str | None = None,
    columns: Pairs = None,
    fill: Pairs = None,
) -> pd.DataFrame:
    """Store timings tables, profiler output, run folders and `doctor`'s archives; on any error, none.

    A frame is read as its table would be.
    The frame that is returned has a row for each run. `stored` is false where the store had it already.
    `encoding` is that of the text files, which is otherwise guessed.

    For tables with other headings, `columns` gives the heading of each of our columns, and a time's unit:
    `{"op": "kernel", "device_us": "median:ms"}`. `fill` gives the value of rows that have none, in which a
    heading in braces stands for the row's cell: `{"dtype": "float16", "shape": "{M}x{N}"}`.
    """
    with at("--soc"):
        name = None if soc is None else _soc_name(soc)
    more_labels = parse_labels(labels)
    check_encoding(encoding)
    mapping = parse_column_map(columns, fill)
    frames = [given for given in paths if isinstance(given, pd.DataFrame)]
    files = tuple(given for given in paths if not isinstance(given, pd.DataFrame))
    store, found = (
        Store(results),
        [run for one in frames for run in read_timings(table_of(records(one), mapping), name)],
    )
    with ExitStack() as unpacked:
        with reading_progress() as update:
            for path in paths_of(files) if files or not frames else ():
                if mapping:
                    found += read_mapped(path, name, encoding, mapping)
                elif path.suffix.lower() == archive.SUFFIX and not path.is_dir():
                    found += unpacked.enter_context(archived_runs(path))
                else:
                    found += read_path(path, name, update if progress else None, encoding)
        # Two files of one capture both lead to all of it.
        runs = list({(run.path, run.manifest.run_id): run for run in found}.values())
        for run in runs:
            run.manifest.labels.update(more_labels)
        fresh = store_all(runs, store)
    _tell([run for run, stored in zip(runs, fresh, strict=True) if stored])
    before = {run.id: run.manifest for run in store.runs}
    rows = []
    for run, stored in zip(runs, fresh, strict=True):
        manifest = run.manifest if stored else before.get(run.manifest.run_id, run.manifest)
        if not stored and not more_labels.items() <= manifest.labels.items():
            log.warning("run %s is already stored, and keeps the labels that it has", manifest.run_id)
        described = manifest.model_dump(include={"run_id", "time", "source", "soc"})
        origin = legible(str(run.path))
        rows.append({**described, "rows": len(run.rows), "stored": stored, "path": origin})
    return pd.DataFrame(rows)
