"""Verdicts on cases that did not plainly pass tonight: broken, missing, or none at all."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from aclbench.analysis.statuses import State, meaning
from aclbench.gate.timeline import Mask, Timeline
from aclbench.store.manifest import Manifest

ACCEPTED_FAILURE = "an accepted failure"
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
    return [run.sweep.name, run.sweep.flags, shard]


def _same_sweep(timeline: Timeline) -> list[int]:
    """The last earlier runs that were asked for alike and have most of tonight's cases."""
    planned = timeline.states[-1] != State.ABSENT
    selection = _selection(timeline.runs[-1].manifest)
    shared = (timeline.states[:-1, planned] != State.ABSENT).sum(axis=1)
    overlapping = np.flatnonzero(2 * shared >= planned.sum()).tolist()
    return [run for run in overlapping if _selection(timeline.runs[run].manifest) == selection][-_REMEMBERED:]


def _last(holds: Mask) -> int:
    return int(np.flatnonzero(holds).max(initial=-1))


def lapses(
    timeline: Timeline, reasons: Mapping[int, str], accepted: Mapping[tuple[int, str], int]
) -> Iterator[Lapse]:
    """`reasons` has tonight's reason by case, and `accepted` the last run that accepted a case's state.

    A case that has ever passed is held to that, however long ago it was.
    """
    states, last = timeline.states, len(timeline.runs) - 1
    peers, complete = _same_sweep(timeline), timeline.runs[-1].manifest.complete
    recent = np.asarray((states[peers] <= State.IMPRECISE).any(axis=0))
    for case in np.flatnonzero(states[-1] != State.OK).tolist():
        own, now = states[:, case], State(states[-1, case])
        good = _last(own == State.OK if now.timed else own <= State.IMPRECISE)
        said, note = (
            meaning(State.OK if good >= 0 else State.ABSENT, now),
            reasons.get(case, "the run has no row for it"),
        )
        assert said is not None
        if now == State.CUT:
            yield Lapse(case, *said, -1, -1, f"not judged; {note}")
        elif accepted.get((case, now.word), -1) > good:
            if now.failed or now == State.SKIPPED:
                yield Lapse(case, "unchanged", False, -1, -1, f"{ACCEPTED_FAILURE}; {note}")
        elif said.fails:
            since = good + 1 + int((own[good + 1 :] == now).argmax())
            previous = max(since - 1, 0) if good < 0 or State(own[since - 1]).failed else good
            yield Lapse(case, *said, since, previous, note if good >= 0 else f"has never passed; {note}")
        elif now == State.ABSENT and recent[case] and complete:
            yield Lapse(case, *said, next(run for run in (*peers, last) if run > good), good, note)
