"""`report`: the HTML page."""

from __future__ import annotations

import logging
import os
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from aclbench.analysis.filters import narrow
from aclbench.analysis.hotspots import profile_time
from aclbench.analysis.samework import named_alike
from aclbench.analysis.sides import Side, chip_name
from aclbench.analysis.statuses import State
from aclbench.api.check import acceptances_of, examine, parse_threshold
from aclbench.api.compare import kernels_as_cases, load_sides, narrowed, pairs_of
from aclbench.api.load import References, flatten
from aclbench.errors import InputError, NothingToDo, quote
from aclbench.gate.history import changes_of, with_verdicts
from aclbench.gate.timeline import by_series
from aclbench.gate.verdicts import in_force
from aclbench.model import Filters, Names
from aclbench.render.blocks import Note
from aclbench.render.html import to_html
from aclbench.socs import canonical_soc
from aclbench.store.grouped import grouped
from aclbench.store.manifest import Manifest
from aclbench.store.reader import PathLike, Store, StoredRun
from aclbench.store.writer import require_writable, write_file
from aclbench.units import listed_with_and
from aclbench.views.masked import mask_of, masked_past, masked_side
from aclbench.views.past import Past
from aclbench.views.report import Reported, report_page

log = logging.getLogger(__name__)


def _destination(output: PathLike) -> Path:
    path = Path(output).expanduser()
    if os.path.isdir(path):
        raise InputError(f"--output: {quote(output)} is a folder; give a file's name, such as report.html")
    # The page replaces the file, which must not be a table or a sweep named by a slip.
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--output: {quote(output)} is not an HTML file's name; end it in .html")
    require_writable(path.parent, "--output")
    return path


def _with_a_past(sides: Sequence[Side], store: Store) -> Iterator[StoredRun]:
    """Of each series, the last run on the page, if the store has an earlier one that is not on it."""
    # Profiles that name no SoC share a series without sharing a chip.
    shown = {side.manifest.run_id for side in sides if len(side.rows) and side.manifest.soc != "unknown"}
    for runs in by_series(store.runs).values():
        places = [place for place, run in enumerate(runs) if run.id in shown]
        if places and places[-1] >= len(places):
            yield runs[places[-1]]


def _past(run: StoredRun, store: Store, threshold: float | str, filters: Filters) -> Past | None:
    """The check and the change points share one reading of the series. None if they share no case."""
    checked = examine(run, store.folder, threshold, "device", filters)
    timeline = checked.timeline.only(narrow(checked.timeline.cases, filters)["case_id"])
    present = checked.timeline.states != State.ABSENT
    if not (present[:-1] & present[-1]).any():
        return None
    changes = with_verdicts(changes_of(timeline, checked.threshold), timeline, checked.rows)
    return Past(checked, timeline, changes, in_force(timeline, acceptances_of(store)))


def _other_socs(shown: Manifest, store: Store) -> str:
    """The store's other SoCs, and the command that sets the latest run of each against the one shown."""
    named = (run.manifest for run in store.runs if not run.is_aside and run.manifest.soc != "unknown")
    by_soc = grouped(named, lambda run: canonical_soc(run.soc))
    own, names = by_soc.pop(canonical_soc(shown.soc), None), []
    words = ["aclbench", "report", f"soc:{shown.soc}" if own else shown.run_id]
    for runs in by_soc.values():
        alike = [run for run in runs if (run.source == "profile") == (shown.source == "profile")]
        run = (alike or runs)[-1]
        names.append(chip_name(run))
        words.append(f"soc:{run.soc}" if run is runs[-1] else run.run_id)
    if not names:
        return ""
    return (
        f"This is the latest run alone. The store also has {listed_with_and(names)}. "
        f"To compare them: {shlex.join(words)}"
    )


def write_report(
    *runs: References | pd.DataFrame,
    output: PathLike = "report.html",
    results: PathLike | None = None,
    op: Names = None,
    dtype: Names = None,
    case: Names = None,
    threshold: float | str = 5,
    title: str | None = None,
    x: str | None = None,
    keep_names: bool = False,
) -> Path:
    """Write one self-contained page on some runs (the latest by default). The first is the others' base.

    The page is made to be sent, so it has no host's name, user's name or home folder unless `keep_names`.
    """
    filters = Filters(op, dtype, case)
    store = Store(results)
    given = [
        replace(s, rows=s.rows.assign(profile_us=profile_time(s.whole.rows)))
        for s in load_sides(runs, results)
    ]
    # In one go, since a filter may name a kernel's type or the operator of its case.
    both = narrowed([*given, *named_alike(kernels_as_cases(given))], filters)
    sides, compared = both[: len(given)], both[len(given) :]
    if all(side.rows.empty for side in both):
        raise NothingToDo("no row to report on; `aclbench show` lists those of a run")
    share = parse_threshold(threshold)
    path = _destination(output)
    pasts, notes = list[Past](), []
    for run in _with_a_past(sides, store):
        try:
            pasts += filter(None, [_past(run, store, threshold, filters)])
        except InputError as error:
            told = f"run {run.id} is shown without its check and history"
            log.warning("%s: %s", told, error)
            notes.append(Note(f"Caution: {told}; `aclbench check {run.id}` says why.", "warning"))
    bare = not any(isinstance(run, pd.DataFrame) or flatten([run]) for run in runs)
    others = _other_socs(given[0].manifest, store) if bare else ""
    if not keep_names:
        mask = mask_of(sides, pasts)
        masked = {side: masked_side(side, mask) for side in dict.fromkeys(both)}
        sides, compared = [masked[side] for side in sides], [masked[side] for side in compared]
        pasts = [masked_past(past, mask) for past in pasts]
    reported = Reported(filters, sides, pairs_of(compared, threshold, x), pasts, share, x, not keep_names)
    write_file(path, to_html(report_page(reported, title, [*notes, Note(others)])).encode(), "--output")
    if others:
        # The page may be sent on, so only the terminal has the folder.
        log.info("%s%s", others, f" --results {shlex.quote(os.fspath(results))}" if results else "")
    return path
