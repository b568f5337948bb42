"""A timings table as runs: one for each SoC and `run_id` or `time`."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

from aclbench.errors import InputError, quote
from aclbench.importers.storage import ImportedRun, chip_facts, digest, is_safe_id
from aclbench.importers.table.rows import Timing, TimingReader
from aclbench.importers.table.text import TextTable
from aclbench.model import Outcome
from aclbench.ops.catalogue import BUILT_IN
from aclbench.options import EVERY_DTYPE
from aclbench.store import roofs
from aclbench.store.manifest import ComputeRoof, Manifest, new_run_id, now, slug
from aclbench.store.rows import make_row
from aclbench.store.schema import Row
from aclbench.units import plural

_SUMMED = ("calls", "total_us")


def _of_one_call(outcome: Outcome) -> Outcome:
    return replace(outcome, figures={k: v for k, v in outcome.figures.items() if k not in _SUMMED})


def _distinct(path: Path, timings: list[Timing]) -> list[Timing]:
    """A case's lines add their calls, as a sweep's entries do. A row that is exported twice is one."""
    by_case: dict[str, Timing] = {}
    for timing in timings:
        first = by_case.setdefault(timing.case_id, timing)
        if _of_one_call(first.outcome) != _of_one_call(timing.outcome):
            raise InputError(
                f"{path}:{timing.line}: the case {quote(timing.case_id)} is also on line {first.line}, with "
                "other figures; keep one, or tell the runs apart by a column run_id or time"
            )
        if first is not timing and not (timing.exported and first.outcome == timing.outcome):
            before, more = first.outcome.figures, timing.outcome.figures
            sums = {name: (before.get(name) or 0) + more[name] for name in _SUMMED if more.get(name)}
            by_case[timing.case_id] = replace(first, outcome=replace(first.outcome, figures=before | sums))
    return list(by_case.values())


def _roof(timing: Timing) -> dict[str, Any]:
    """The line's own peak, where it has a say."""
    if peak := timing.run.get("peak_gbps"):
        return {"peak_gbps": peak, "peak_source": timing.run.get("peak_source", "user")}
    return {"peak_gbps": None, "peak_source": None} if timing.exported else {}


def _manifest(path: Path, soc: str, timings: list[Timing], shared_ids: set[str]) -> Manifest:
    first = timings[0]
    time = min((timing.run["time"] for timing in timings if "time" in timing.run), default=None)
    source = first.run.get("source", "table")
    run_id = given_id = first.run.get("run_id")
    if run_id is None:
        content = {t.case_id: (t.outcome.status, t.outcome.figures, _roof(t)) for t in timings}
        mark = digest([soc, content])
        run_id = new_run_id(time, soc, mark) if time else f"{source}-{slug(soc)}-{mark}"
    elif run_id in shared_ids or not is_safe_id(run_id):
        run_id = f"{slug(run_id)}-{slug(soc)}-{digest([run_id, soc])}"
    figures = first.outcome.figures
    own = {name: figures[name] for name in ("backend", "family", "device") if name in figures}
    return Manifest.model_validate(
        {
            **chip_facts(soc),
            **own,
            **next(filter(None, map(_roof, timings)), {}),
            "run_id": run_id,
            "time": time or now(),
            "source": source,
            "complete": True,
            "imported": {"from": path.name, "run_id": given_id},
        }
    )


def _row(manifest: Manifest, timing: Timing) -> Row:
    roof, outcome, figures = _roof(timing), timing.outcome, timing.outcome.figures
    if peak := figures.get("peak_tflops"):
        own = ComputeRoof(tflops=peak, source=figures.get("peak_tflops_source") or "user")
        roof["compute_roofs"] = {EVERY_DTYPE: own}
    if "flops" in figures and figures["op"] not in BUILT_IN and roofs.names_a_product(figures["op"]):
        outcome = replace(
            outcome, figures={"product_dtype": next(iter(outcome.case.dtypes), None), **figures}
        )
    row = make_row(manifest.model_copy(update=roof) if roof else manifest, outcome)
    given = figures.get("flags") or ""
    if timing.exported:
        row.update(flags=given, reason=timing.outcome.reason)
        return row | {name: figures[name] for name in roofs.COLUMNS if name in figures}
    flags = [flag.strip() for flag in f"{given},{row['flags']}".split(",")]
    row["flags"] = ",".join(dict.fromkeys(filter(None, flags)))
    if manifest.backend != "npu":
        row["api"] = figures.get("api")
    return row


def read_timings(table: TextTable, soc: str | None) -> list[ImportedRun]:
    """`soc` is that of the rows that name none."""
    path, reader = table.path, TimingReader(table)
    groups: dict[tuple[str, object], list[Timing]] = defaultdict(list)
    for line, cells in table.rows:
        timing = reader.read(line, cells)
        row_soc = timing.run.get("soc", soc)
        if row_soc is None:
            raise InputError(f"{path}:{line}: column soc: the row names no SoC; fill it in, or give --soc")
        groups[row_soc, timing.run.get("run_id") or timing.run.get("time")].append(timing)
    socs_by_id = Counter(key for _, key in groups if isinstance(key, str))
    shared_ids = {run_id for run_id, count in socs_by_id.items() if count > 1}

    runs = []
    for (run_soc, key), timings in groups.items():
        distinct = _distinct(path, timings)
        manifest = _manifest(path, run_soc, distinct, shared_ids)
        run = ImportedRun(path, manifest, [_row(manifest, timing) for timing in distinct])
        if repeats := len(timings) - len(distinct):
            added = ", and added their calls" * any(t.outcome.figures.get("calls") for t in timings)
            run.notes.append(
                f"{path}: merged {plural(repeats, 'repeated row')}{added * (not timings[0].exported)}"
            )
        if isinstance(key, str) and key != manifest.run_id:
            why = "is used for several SoCs" if key in shared_ids else "cannot name a folder"
            run.notes.append(f"{path}: the run_id {quote(key)} {why}; the run is {manifest.run_id}")
        if soc and run_soc != soc:
            run.cautions.append(f"{path}: rows that name {run_soc} keep it; --soc is for those with none")
        runs.append(run)
    tabled = (row for run in runs for row in run.rows if row["source"] == "table")
    if foreign := sorted({row["op"] for row in tabled if row.get("bytes") is None} - set(BUILT_IN)):
        runs[0].notes.append(
            f"{path}: no bandwidth for {plural(len(foreign), 'operator')} outside the catalogue "
            f"({', '.join(map(quote, foreign[:5]))}); check the spelling, or add a column bytes"
        )
    if ignored := [*table.headings.ignored, *reader.foreign]:
        runs[0].notes.append(f"{path}: left out the columns {', '.join(map(quote, ignored[:10]))}")
    for name in sorted(table.headings.needless_fills):
        runs[0].cautions.append(
            f"{path}: --fill {name} was not used, since every row has its own; "
            f"add --column {name}= to replace them"
        )
    return runs
