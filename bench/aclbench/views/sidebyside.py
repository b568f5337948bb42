"""Three runs or more in one table."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from aclbench.analysis.sides import Pair
from aclbench.gate.verdicts import VERDICTS
from aclbench.render.blocks import Column, Table
from aclbench.store.schema import Row
from aclbench.units import ratio_text, significant, threshold_text
from aclbench.views.columns import CASE, number

_WIDEST = 74  # characters, of a terminal's 80; a long id stands above its figures
_SIGNS = {"regressed": " +", "improved": " -", "unsure": " ?", "unchanged": " ="}


def signed_ratio(row: Row | None) -> str:
    return "" if row is None or row["ratio"] is None else ratio_text(row["ratio"]) + _SIGNS[row["verdict"]]


def _time(place: int, role: str, row: Row) -> str | None:
    """Or the status that stands in its place."""
    if (own := row["pairs"][place]) is None:
        return None
    if own[role] is not None:
        return significant(own[role])
    return None if own[f"{role}_status"] == "ok" else own[f"{role}_status"]


def _ratio(place: int, row: Row) -> str:
    return signed_ratio(row["pairs"][place])


def fits_a_terminal(pairs: Sequence[Pair]) -> bool:
    """Whether there are several, and their figures leave the ids room. Names and figures are never folded."""
    names = [pairs[0].base.name, *(pair.new.name for pair in pairs)]
    return len(pairs) > 1 and sum(max(len(name), 7) + 2 for name in (*names, *names[1:])) <= _WIDEST


def side_by_side(pairs: Sequence[Pair]) -> Table:
    """The pairs share their base. A row's verdict is the gravest of its pairs'."""
    each = [{row["case_id"]: row for row in pair.cases} for pair in pairs]
    rows = []
    for case_id in dict.fromkeys(case_id for cases in each for case_id in cases):
        own = [cases.get(case_id) for cases in each]
        gravest = min(filter(None, own), key=lambda row: VERDICTS.index(row["verdict"]))
        rows.append({name: gravest[name] for name in ("case_id", "op", "dtype", "verdict")} | {"pairs": own})
    base = pairs[0].base.name
    columns: list[Column] = [CASE, number(f"{base}\nus", partial(_time, 0, "base"), str)]
    for place, pair in enumerate(pairs):
        columns += [
            number(f"{pair.new.name}\nus", partial(_time, place, "new"), str),
            number(f"ratio\n{pair.new.name}", partial(_ratio, place), str),
        ]
    note = (
        "A ratio is a run's time over the base's, so below 1 is faster: + slower, - faster, "
        f"= within {threshold_text(pairs[0].threshold)}, ? beyond that, but not by its 95% interval."
    )
    return Table(columns, rows, f"Device time: {len(pairs)} runs against {base} (base)", note)
