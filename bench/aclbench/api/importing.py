"""Bringing in figures from elsewhere: `import_runs`, `hotspots` and `cases`."""

from __future__ import annotations

import logging
from pathlib import Path

import pandas as pd

from aclbench.analysis.hotspots import hotspots as rank_operators
from aclbench.api.browsing import References, find_runs, flatten, rows_of
from aclbench.errors import InputError, NothingToDo, at, legible, quote
from aclbench.importers.arrivals import Arrival, chip_facts, store_all
from aclbench.importers.cases.candidates import keep_top, merge
from aclbench.importers.cases.sources import read_candidates
from aclbench.importers.cases.sweeptext import summary, sweep_text
from aclbench.importers.sources import read_path
from aclbench.report.readbar import reading_progress
from aclbench.runner.options import Labels, parse_labels
from aclbench.socs import FAMILIES, canonical_soc
from aclbench.store.reader import PathLike, Store
from aclbench.store.writer import replacing
from aclbench.textfile import check_encoding
from aclbench.units import plural

log = logging.getLogger(__name__)


def _paths(given: tuple[References, ...]) -> list[Path]:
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


def _above_roof(arrival: Arrival) -> str | None:
    rows = [
        row
        for row in arrival.rows
        if "above_roof" in (row["flags"] or "") and row.get("gbps") and row.get("peak_gbps")
    ]
    if not rows or arrival.manifest.source != "table":  # in a model, data that stays in L2 is no news
        return None
    largest = sorted(rows, key=lambda row: -(row.get("bytes") or 0))[:3]
    peak = "table peak" if largest[0]["peak_source"] == "table" else "roof"
    return (
        f"{arrival.manifest.soc}: {plural(len(rows), 'row')} above the {peak} of "
        f"{largest[0]['peak_gbps']:,.0f} GB/s, flagged above_roof and not clipped. Part of the data stayed "
        f"in L2, or the peak is low for that card.{' The largest:' * (len(rows) > len(largest))}"
    ) + "".join(f"\n  {row['case_id']}: {row['gbps']:,.0f} GB/s" for row in largest)


def _tell(arrivals: list[Arrival]) -> None:
    """What holds for many runs is said once."""
    for note in dict.fromkeys(note for arrival in arrivals for note in arrival.notes):
        log.info("%s", note)
    for caution in dict.fromkeys(c for a in arrivals for c in (*a.cautions, _above_roof(a)) if c):
        log.warning("%s", caution)


def import_runs(
    *paths: References,
    soc: str | None = None,
    labels: Labels = None,
    results: PathLike | None = None,
    progress: bool = True,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Store timings tables, profiler output and run folders as runs; on any error, none of them.

    The frame has a row for each run. `stored` is false where the store had it already.
    `encoding` is that of the text files, which is otherwise guessed.
    """
    with at("--soc"):
        name = None if soc is None else _soc_name(soc)
    more_labels = parse_labels(labels)
    check_encoding(encoding)
    with reading_progress() as update:
        on_progress = update if progress else None
        found = [a for path in _paths(paths) for a in read_path(path, name, on_progress, encoding)]
    # Two files of one capture both lead to all of it.
    arrivals = list({(arrival.path, arrival.manifest.run_id): arrival for arrival in found}.values())
    for arrival in arrivals:
        arrival.manifest.labels.update(more_labels)
    store = Store(results)
    fresh = store_all(arrivals, store)
    _tell([arrival for arrival, stored in zip(arrivals, fresh, strict=True) if stored])
    before = {run.id: run.manifest for run in store.runs}
    rows = []
    for arrival, stored in zip(arrivals, fresh, strict=True):
        manifest = arrival.manifest if stored else before.get(arrival.manifest.run_id, arrival.manifest)
        if not stored and not more_labels.items() <= manifest.labels.items():
            log.warning("run %s is already stored, and keeps the labels that it has", manifest.run_id)
        described = manifest.model_dump(include={"run_id", "time", "source", "soc"})
        path = legible(str(arrival.path))
        rows.append({**described, "rows": len(arrival.rows), "stored": stored, "path": path})
    return pd.DataFrame(rows)


def hotspots(run: PathLike = "latest", results: PathLike | None = None) -> pd.DataFrame:
    """Where an imported profile's time goes: a row for each kernel type, heaviest first."""
    stored = find_runs([run], results)
    if stored[0].manifest.source != "profile":
        raise InputError(f"run {stored[0].id} is not a profile; name one that `aclbench import` stored")
    return rank_operators(rows_of(stored))


def _write_sweep(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            draft.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f'-o: cannot write "{path}" ({error.strerror}); give another name') from None


def cases(
    *paths: References,
    output: PathLike | None = None,
    top: int | None = None,
    progress: bool = True,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Make a sweep from profiles or from the vendor's ATK and TTK cases, and write it if `output` is given.

    The frame has a row for each case, and one with no `case_id` for each operator and reason left out.
    `frame.attrs["summary"]` has the same in sentences. `encoding` is that of the files, or else guessed.
    """
    if top is not None and top < 1:
        raise InputError(f"--top: {quote(top)} keeps no case; give 1 or more")
    if output is not None and Path(output).suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"-o: {quote(output)} is not the name of a sweep file; end it in .yaml")
    check_encoding(encoding)
    sources = _paths(paths)
    with reading_progress() as update:
        found = merge(read_candidates(sources, update if progress else None, encoding))
    candidates = keep_top(found, top) if top else found
    told = summary(candidates)
    if not any(candidate.case for candidate in candidates):
        raise NothingToDo(
            "\n".join(["nothing there can be expressed as a case, so no sweep is written", *told[1:]])
        )
    if output is not None:
        _write_sweep(Path(output).expanduser(), sweep_text(candidates, [str(path) for path in sources]))
    frame = pd.DataFrame(
        [
            (c.case and c.case.id, c.case.op if c.case else c.name, c.count, c.total_us, c.remark)
            for c in sorted(candidates, key=lambda candidate: candidate.case is None)
        ],
        columns=["case_id", "op", "count", "total_us", "reason"],
    ).astype({"total_us": "float64"})
    frame.insert(4, "share", frame["total_us"] / frame["total_us"].sum())
    frame.attrs["summary"] = told
    return frame
