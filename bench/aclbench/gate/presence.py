"""Verdicts on cases that gave no figure tonight: broken, missing, or none at all."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from aclbench.analysis.statuses import State, meaning
from aclbench.gate.timeline import Timeline
from aclbench.store.manifest import Manifest

_REMEMBERED = 5  # runs of a sweep for which a case that left it is called missing


class Lapse(NamedTuple):
    case: int
    verdict: str
    fails: bool
    since: int  # runs; -1 where there is none
    previous: int
    note: str


def _selection(run: Manifest) -> list[Any]:
    """How the user chose the run's cases. A sweep file's contents are left out: an edit can lose a case."""
    shard = run.shard and (run.shard["index"], run.shard["count"])
    return [run.sweep.get("name"), run.sweep.get("flags"), shard]


def _same_sweep(timeline: Timeline) -> list[int]:
    """The last earlier runs that were asked for alike and have most of tonight's cases."""
    planned = timeline.states[-1] != State.ABSENT
    selection = _selection(timeline.runs[-1].manifest)
    shared = (timeline.states[:-1, planned] != State.ABSENT).sum(axis=1)
    overlapping = np.flatnonzero(2 * shared >= planned.sum()).tolist()
    return [run for run in overlapping if _selection(timeline.runs[run].manifest) == selection][-_REMEMBERED:]


def lapses(
    timeline: Timeline, reasons: Mapping[int, str], accepted: Mapping[tuple[int, str, bool], int]
) -> Iterator[Lapse]:
    """`reasons` has tonight's status and reason by case.

    `accepted` has the last run in which a case's verdict was accepted, as one that fails or as one that does
    not. A case that has ever passed is held to that, however long ago it was.
    """
    states, last = timeline.states, len(timeline.runs) - 1
    peers, complete = _same_sweep(timeline), timeline.runs[-1].manifest.complete
    recent = (states[peers] == State.PASSED).any(axis=0)
    for case in np.flatnonzero(states[-1] != State.PASSED).tolist():
        own, note = states[:, case], reasons.get(case, "the run has no row for it")
        good = int(np.flatnonzero(own == State.PASSED).max(initial=-1))
        said = meaning(State.PASSED if good >= 0 else State.ABSENT, own[-1])
        assert said is not None
        verdict, fails = said
        if not fails and not (recent[case] and (complete or own[-1] != State.ABSENT)):
            continue
        if max(accepted.get((case, verdict, failing), -1) for failing in (fails, True)) > good:
            if verdict == "broken":
                yield Lapse(case, "unchanged", False, -1, -1, f"an accepted failure; {note}")
        elif fails:
            since = good + 1 + int((own[good + 1 :] == own[-1]).argmax())
            if good >= 0:
                yield Lapse(case, verdict, True, since, good, note)
            else:
                yield Lapse(case, verdict, True, since, max(since - 1, 0), f"has never passed; {note}")
        else:
            yield Lapse(case, verdict, False, next(run for run in (*peers, last) if run > good), good, note)
