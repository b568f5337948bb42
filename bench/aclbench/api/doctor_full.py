"""`doctor --full`: all that one visit to a card can tell, in ten minutes and in one archive."""

from __future__ import annotations

import io
import logging
import os
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import pandas as pd

from aclbench.cann.install import find_install
from aclbench.cann.symbols import entry_points
from aclbench.diagnosis import answers
from aclbench.diagnosis.agreement import REPORT
from aclbench.diagnosis.ladder import ladder
from aclbench.diagnosis.profiled import Beside, against_profiler, beside
from aclbench.errors import InputError, legible, quote
from aclbench.execution.checkup import Checkup
from aclbench.execution.host import why_no_profiler
from aclbench.execution.parts import Part, PartResult, logs_of, run_part
from aclbench.execution.request import Plan, Request
from aclbench.messages import Ready
from aclbench.model import Diagnosis
from aclbench.ops.catalogue import BUILT_IN
from aclbench.options import Device
from aclbench.privacy import Mask
from aclbench.render.formats import write_csv
from aclbench.render.markdown import to_markdown
from aclbench.runner.plan import why_absent
from aclbench.runner.watch import Watch
from aclbench.store import archive
from aclbench.store.grouped import grouped
from aclbench.store.manifest import slug
from aclbench.store.reader import PathLike
from aclbench.store.schema import Row
from aclbench.store.sweeps import StoredSweep
from aclbench.store.writer import require_writable, write_file
from aclbench.views.doctor import full_view

# Of ten minutes, the rest is for a last worker that is slow to die, and for the archive.
_SECONDS = 540
_CHECKS_SHARE = 0.2
_CATALOGUE, _TORCH = "all", "torch"
_COLD = ("cold and warm", "cold again", "cold once more")
# Each way of measuring: its part, how its ids end, and the part that profiles the same kernels.
_WAYS = {
    "cold": (_COLD[0], "", "profile"),
    "fill filler": ("fill filler", "", "fill profile"),
    "warm": (_COLD[0], "/warm", "profile"),
    "graph": ("graph", "/graph", "profile"),
}

log = logging.getLogger(__name__)


def _parts(ready: Ready) -> list[Part]:
    """The presets come last: they are the likeliest to fault the card, and take the time that is left."""
    info, cold = ready.info, ladder(ready)
    both = [replace(case, cache=cache) for case in cold for cache in ("cold", "warm")]
    graphs = [replace(case, mode="graph") for case in cold]
    of_cold, of_both, of_graphs = (Plan(cases, StoredSweep()) for cases in (cold, both, graphs))
    parts = [Part(_COLD[0], 3, of_both), *(Part(name, 2, of_cold) for name in _COLD[1:])]
    if not why_absent(graphs[0], info.backend, info.family, BUILT_IN):
        parts.append(Part("graph", 2, of_graphs))
    profiles = [Part("profile", 4, of_both, profiled=True)]
    if info.backend != "cpu":
        parts.append(Part("fill filler", 2, of_cold, "fill"))
        profiles.append(Part("fill profile", 3, of_cold, "fill", profiled=True))
    parts += [] if why_no_profiler(info.backend) else profiles
    parts.append(Part("catalogue", 5, Request(targets=[_CATALOGUE]).plan()))
    return [*parts, Part("torch", 4, Request(targets=[_TORCH]).plan())] if info.backend == "npu" else parts


def _times(result: PartResult | None, ending: str = "") -> dict[str, float]:
    """Of the rows whose ids end so, and that hold no host time, by the id of the cold case."""
    return {
        row["case_id"].removesuffix(ending): row["device_us"]
        for row in (result.rows if result else ())
        if row["status"] == "ok" and "host_bound" not in row["flags"]
        if (row["cache"] == "warm") == (ending == "/warm")
    }


def _beside_profiler(results: Mapping[str, PartResult], backend: str) -> Iterator[Beside]:
    """A graph is set against the same kernels launched one by one, since a profile of a replay is untried."""
    for way, (measured, ending, profiled) in _WAYS.items():
        kernels = grouped(
            results[profiled].kernels if profiled in results else (), lambda row: row["case_id"]
        )
        for case_id, device_us in _times(results.get(measured), ending).items():
            yield beside(
                case_id, way, device_us, kernels.get(case_id + ending.removeprefix("/graph"), ()), backend
            )


def _of_timed_cases(
    results: Mapping[str, PartResult], rows: Sequence[Row], ready: Ready
) -> Iterator[Diagnosis]:
    cold = _times(results.get(_COLD[0]))
    yield from answers.statuses("timed cases", rows)
    again = [_times(results.get(name)) for name in _COLD]
    remedy = (
        "stop other work on the host and the device; if it stays, give a nightly check a larger --threshold"
    )
    yield answers.same_times("processes", again, "in three fresh processes", remedy)
    if ready.info.backend == "cpu":
        return
    yield answers.clean_samples(rows)
    remedy = (
        "take the filler whose times agree with the profiler's; if both do, keep the default, which reads"
    )
    yield answers.same_times(
        "fillers", [cold, _times(results.get("fill filler"))], "behind both fillers", remedy
    )
    yield answers.restored_inputs(cold, _times(results.get(_COLD[0]), "/warm"))
    if "graph" in results:
        remedy = f"a replay's own cost may differ among graphs, so compare graphs only with graphs; {REPORT}"
        graphs = _times(results["graph"], "/graph")
        yield answers.same_times("graphs", [cold, graphs], "eagerly and as a graph", remedy)
    if ready.info.backend == "npu":
        yield answers.executor_cache(rows)


def _findings(
    results: Mapping[str, PartResult], times: Sequence[Beside], ready: Ready
) -> Iterator[Diagnosis]:
    backend = ready.info.backend
    for name, result in results.items():
        if result.failure:
            yield Diagnosis.unanswered(name, result.failure, REPORT, "problem")
    yield from answers.roofs(ready)
    presets = {name: results[name].rows for name in ("catalogue", "torch") if name in results}
    catalogue = [row for rows in presets.values() for row in rows]
    timed = [
        row
        for name, one in results.items()
        if name not in presets and not one.part.profiled
        for row in one.rows
    ]
    for name in filter(presets.__getitem__, presets):
        yield from answers.statuses(name, presets[name])
    if presets.get("torch") and (install := find_install(os.environ)):
        yield answers.reach(catalogue, set().union(*map(entry_points, install.library_files(os.environ))))
    yield answers.results([*catalogue, *timed])
    if timed:
        yield from _of_timed_cases(results, timed, ready)
    if why := why_no_profiler(backend):
        yield Diagnosis.unanswered("profiler", why, "source CANN's set_env.sh, or install its profiler")
        return
    for way, (measured, _, _) in _WAYS.items():
        if measured in results:
            yield against_profiler(f"profiler: {way}", (one for one in times if one.way == way), backend)


def _csv(rows: Sequence[Row], mask: Mask) -> bytes:
    text = io.StringIO()
    write_csv(
        pd.DataFrame([row | mask({"reason": row["reason"]}) if "reason" in row else row for row in rows]),
        text,
    )
    return text.getvalue().encode()


def _files(checkup: Checkup, results: Sequence[PartResult], logs: Mapping[str, str]) -> dict[str, bytes]:
    mask = Mask()
    findings = [replace(one, detail=mask(one.detail), remedy=mask(one.remedy)) for one in checkup.findings]
    files = {"report.md": legible(to_markdown(full_view(findings, checkup.times, None))).encode()}
    tables = {"findings.csv": list(map(asdict, findings)), "times.csv": list(map(asdict, checkup.times))}
    texts = {f"parts/checks/{name}": text for name, text in logs.items()}
    for result in results:
        folder = f"parts/{slug(result.part.name)}"
        tables |= {f"{folder}/rows.csv": result.rows, f"{folder}/kernels.csv": result.kernels}
        texts |= {f"{folder}/{name}": text for name, text in result.texts.items()}
        files |= archive.packed(result.run, mask) if result.run else {}
    files |= {name: _csv(rows, mask) for name, rows in tables.items() if rows}
    return files | {name: legible(mask(text)).encode() for name, text in texts.items()}


def _write(checkup: Checkup, path: Path | None, files: Mapping[str, bytes]) -> None:
    soc = slug(checkup.ready.info.soc) if checkup.ready else "unknown"
    checkup.archive = path or Path(f"aclbench-doctor-{soc}{archive.SUFFIX}")
    packed = io.BytesIO()
    with ZipFile(packed, "w", ZIP_DEFLATED) as file:
        for name, content in files.items():
            file.writestr(name, content)
    write_file(checkup.archive, packed.getvalue(), "--output")
    checkup.findings.append(Diagnosis("archive", "info", legible(str(checkup.archive))))


def _archive_path(output: PathLike | None) -> Path | None:
    """Refused now, and not after ten minutes."""
    path = None if output is None else Path(output).expanduser()
    if path and (path.suffix.lower() != archive.SUFFIX or path.is_dir()):
        raise InputError(f"--output: {quote(path)} is not the name of a zip file; give one such as card.zip")
    require_writable(path.parent if path else Path(), "--output")
    return path


def examine_fully(device: Device, output: PathLike | None, progress: bool) -> Checkup:
    """An interruption still leaves the archive, with the parts so far."""
    path, checkup, results = _archive_path(output), Checkup(device), dict[str, PartResult]()
    watch, since, ends = Watch(seconds=_CHECKS_SHARE * _SECONDS), time.time(), time.monotonic() + _SECONDS
    with tempfile.TemporaryDirectory(prefix="aclbench-doctor-") as folder:
        try:
            checkup.check_machine(watch, with_product=True)
            parts = _parts(checkup.ready) if checkup.ready else []
            for done, part in enumerate(parts):
                seconds = (ends - time.monotonic()) * part.weight / sum(one.weight for one in parts[done:])
                log.info("Part %d of %d: %s", done + 1, len(parts), part.name)
                results[part.name] = result = PartResult(part)
                run_part(result, checkup.device, max(seconds, 1), Path(folder, str(done)), progress)
        except KeyboardInterrupt:
            checkup.findings.append(Diagnosis.unanswered("the rest", "it was interrupted", "run it again"))
            raise
        finally:
            if checkup.ready:
                checkup.times += _beside_profiler(results, checkup.ready.info.backend)
                checkup.findings += _findings(results, checkup.times, checkup.ready)
            _write(checkup, path, _files(checkup, list(results.values()), dict(logs_of(watch, since))))
            log.info("Wrote %s", checkup.archive)
    return checkup
