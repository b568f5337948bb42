"""`cases`: a sweep from a profile or from the vendor's test cases."""

from __future__ import annotations

import os
from pathlib import Path

import pandas as pd

from aclbench.api.import_runs import paths_of
from aclbench.api.load import References, flatten
from aclbench.errors import InputError, NothingToDo, quote
from aclbench.importers.cases.candidates import Candidate, keep_top, merge
from aclbench.importers.cases.sources import read_candidates
from aclbench.importers.cases.sweeptext import summary, sweep_text
from aclbench.ops.custom import catalogue_of
from aclbench.render.readbar import reading_progress
from aclbench.store.reader import PathLike
from aclbench.store.writer import write_file
from aclbench.sweep.arguments import read_operator_files
from aclbench.textfile import check_encoding


def cases(
    *paths: References,
    output: PathLike | None = None,
    top: int | None = None,
    progress: bool = True,
    encoding: str | None = None,
    ops_file: References = None,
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
    sources = paths_of(paths)
    own = [Path(file).expanduser() for file in flatten([ops_file])]
    catalogue = catalogue_of(read_operator_files(own))
    with reading_progress() as update:
        found = merge(read_candidates(sources, catalogue, update if progress else None, encoding))
    candidates = keep_top(found, top) if top else found
    told = summary(candidates)
    if not any(candidate.case for candidate in candidates):
        raise NothingToDo(
            "\n".join(["nothing there can be expressed as a case, so no sweep is written", *told[1:]])
        )
    if output is not None:
        sweep = Path(output).expanduser()
        beside = [os.path.relpath(file.resolve(), sweep.resolve().parent) for file in own]
        write_file(
            sweep,
            sweep_text(candidates, list(map(str, sources)), beside).encode(errors="backslashreplace"),
            "-o",
        )
    return frame_of(candidates, told)


def frame_of(candidates: list[Candidate], told: list[str]) -> pd.DataFrame:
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
