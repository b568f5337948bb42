"""Three runs or more in one table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial

from aclbench.analysis.sides import Pair
from aclbench.render.blocks import Column, Table, Written
from aclbench.store.schema import Row
from aclbench.units import listed_with_and, ratio_text, significant, threshold_text
from aclbench.views.columns import CASE, number
from aclbench.views.findings import BETWEEN_CHIPS

_WIDEST = 74  # characters, of a terminal's 80; a long id stands above its figures
_SIGNS = {"regressed": " +", "improved": " -", "unsure": " ?", "unchanged": " ="}


def signed_ratio(row: Row | None, words: Mapping[str, str] = BETWEEN_CHIPS) -> Written | None:
    if row is None or row["ratio"] is None:
        return None
    verdict = row["verdict"]
    return Written(ratio_text(row["ratio"]) + _SIGNS[verdict], row["ratio"], words.get(verdict, verdict))


def _time(place: int, role: str, row: Row) -> float | str | None:
    """Or the status that stands in its place."""
    if (own := row["pairs"][place]) is None:
        return None
    if own[role] is not None:
        return float(own[role])
    return None if own[f"{role}_status"] == "ok" else own[f"{role}_status"]


def _time_text(time: float | str) -> str:
    return time if isinstance(time, str) else significant(time)


def _ratio(place: int, statuses: bool, row: Row) -> Written | None:
    own = row["pairs"][place]
    if own is None or own["ratio"] is not None or not statuses:
        return signed_ratio(own)
    if own["new_status"] != "ok":
        return Written(own["new_status"] or "absent", None, own["verdict"])
    return (
        Written(f"base {own['base_status'] or 'absent'}", None, own["verdict"])
        if own["base"] is None
        else None
    )


@cache
def _verdicts(names: tuple[str, ...], verdicts: tuple[str | None, ...]) -> tuple[str, ...]:
    """Each by itself and with its run, so that a reader can pick those of any run or of one."""
    words = [
        (BETWEEN_CHIPS.get(verdict, verdict), name)
        for name, verdict in zip(names, verdicts, strict=True)
        if verdict
    ]
    return (*dict.fromkeys(word for word, _ in words), *(f"{word} on {name}" for word, name in words))


def fits_a_terminal(pairs: Sequence[Pair]) -> bool:
    """Whether there are several, and their figures leave the ids room. Names and figures are never folded."""
    names = [pairs[0].base.name, *(pair.new.name for pair in pairs)]
    return len(pairs) > 1 and sum(max(len(name), 7) + 2 for name in (*names, *names[1:])) <= _WIDEST


def side_by_side(pairs: Sequence[Pair], statuses: bool = False) -> Table:
    """The pairs share their base. `statuses` says why a case has no ratio, for where its times are hidden."""
    each = [{row["case_id"]: row for row in pair.cases} for pair in pairs]
    base, names, rows = pairs[0].base.name, tuple(pair.new.name for pair in pairs), []
    for case_id in dict.fromkeys(case_id for cases in each for case_id in cases):
        own = [cases.get(case_id) for cases in each]
        case = {
            name: next(filter(None, own))[name] for name in ("case_id", "op", "dtype", "api", "x", "sizes")
        }
        verdicts = _verdicts(names, tuple(row["verdict"] if row else None for row in own))
        rows.append(case | {"pairs": own, "verdicts": verdicts, "status": "broken" * ("broken" in verdicts)})
    columns: list[Column] = [CASE, number(f"{base}\nus", partial(_time, 0, "base"), _time_text)]
    for place, name in enumerate(names):
        ratio = number(f"ratio\n{name}", partial(_ratio, place, statuses), str)
        columns += [
            number(f"{name}\nus", partial(_time, place, "new"), _time_text),
            replace(ratio, saved_as=f"{name} over {base}"),
        ]
    note = (
        "A ratio is a run's time over the base's, so below 1 is faster: + slower, - faster, "
        f"= unchanged (within {threshold_text(pairs[0].threshold)}), ? unsure (beyond that, but not by its "
        "95% interval)."
    )
    return Table(columns, rows, f"Device time: {listed_with_and(names)} against {base} (base)", note)
