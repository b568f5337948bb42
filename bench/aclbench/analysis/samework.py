"""Cases that are the same work under two operators' names, as those of Mm and Matmul are."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from aclbench.analysis.sides import Side
from aclbench.ids import CaseId
from aclbench.ops.catalogue import BUILT_IN

_SAME_AS = {op.name: op.aliases.same_as for op in BUILT_IN.values() if op.aliases.same_as}


def _by_work(side: Side, ids: set[str]) -> dict[str, str]:
    """An operator of the user's may have taken a name, and is then other work."""
    names = {*_SAME_AS, *_SAME_AS.values()} - {given["name"] for given in side.manifest.sweep.operators}
    found = (one for one in map(CaseId.of, sorted(ids)) if one.op in names)
    return {one.text(op=_SAME_AS.get(one.op, one.op)): one.text() for one in found}


def _as_in(base: Side, side: Side) -> Side:
    theirs, own = (set(one.whole.rows["case_id"]) for one in (base, side))
    wanted = _by_work(base, theirs - own)
    renamed = {i: wanted[work] for work, i in _by_work(side, own - theirs).items() if work in wanted}

    def rename(one: Side) -> Side:
        ops = one.rows["case_id"].map({old: CaseId.of(new).op for old, new in renamed.items()})
        rows = one.rows.assign(case_id=one.rows["case_id"].replace(renamed), op=ops.fillna(one.rows["op"]))
        return replace(one, rows=rows, renamed=renamed, unfiltered=one.unfiltered and rename(one.unfiltered))

    return rename(side) if renamed else side


def named_alike(sides: Sequence[Side]) -> list[Side]:
    """A case that has no partner of its own id in the first side takes the id of the same work there."""
    return [*sides[:1], *(_as_in(sides[0], side) for side in sides[1:])]
