"""Verdicts on cases that gave no figure tonight: broken, missing, or none at all."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from aclbench.analysis.tracking.timeline import ABSENT, FAILED, PASSED, UNTRIED, Timeline
from aclbench.store.manifest import Manifest

_REMEMBERED = 5  # runs of a sweep for which a case that left it is called missing


class Lapse(NamedTuple):
    case: int
    verdict: str
    since: int  # runs; -1 where there is none
    previous: int
    note: str


def _selection(run: Manifest) -> list[Any]:
    """How the user chose the run's cases. A sweep file's contents are left out: an edit can lose a case."""
    shard = run.shard and (run.shard["index"], run.shard["count"])
    return [run.sweep.get("name"), run.sweep.get("flags"), shard]


def _same_sweep(timeline: Timeline) -> list[int]:
    """The last earlier runs that were asked for alike and have most of tonight's cases."""
    planned = timeline.states[-1] != ABSENT
    selection = _selection(timeline.runs[-1].manifest)
    shared = (timeline.states[:-1, planned] != ABSENT).sum(axis=1)
    overlapping = np.flatnonzero(2 * shared >= planned.sum()).tolist()
    return [run for run in overlapping if _selection(timeline.runs[run].manifest) == selection][-_REMEMBERED:]


def lapses(
    timeline: Timeline, reasons: Mapping[int, str], accepted: Mapping[tuple[int, str], int]
) -> Iterator[Lapse]:
    """`reasons` has tonight's status and reason by case; `accepted` the last run of each accepted verdict."""
    states, last = timeline.states, len(timeline.runs) - 1
    peers, complete = _same_sweep(timeline), timeline.runs[-1].manifest.complete
    expected = (states[peers] == PASSED).any(axis=0) & (complete | (states[-1] == UNTRIED))
    for case in np.flatnonzero((states[-1] == FAILED) | (expected & (states[-1] != PASSED))).tolist():
        own, note = states[:, case], reasons.get(case, "")
        verdict = "broken" if own[-1] == FAILED else "missing"
        passed = np.flatnonzero(own == PASSED)
        if not len(passed):
            yield Lapse(case, "new", -1, -1, f"has never passed; {note}")
            continue
        good = int(passed[-1])
        if accepted.get((case, verdict), -1) > good:
            if verdict == "broken":
                yield Lapse(case, "unchanged", -1, -1, f"an accepted failure; {note}")
        elif verdict == "broken":
            yield Lapse(case, verdict, good + int((own[good:] == FAILED).argmax()), good, note)
        else:
            since = next(run for run in (*peers, last) if run > good)
            yield Lapse(case, verdict, since, good, note or "the run has no row for it")
