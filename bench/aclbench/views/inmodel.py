"""`compare PROFILE RUN`: each case in the model and alone, what met nothing, and how well the two agree."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from aclbench.analysis.inmodel import CAUSES, InModelPair
from aclbench.analysis.ratios import Ratio
from aclbench.ids import CaseId
from aclbench.render.blocks import Block, Column, Note, Statement, Table
from aclbench.store.grouped import grouped
from aclbench.store.schema import Row
from aclbench.units import and_more, plural, ratio_text, share_text, significant, threshold_text, time_text
from aclbench.views.columns import CASE, count, number, share
from aclbench.views.compare import means_table
from aclbench.views.show import heading

_MOST_PARTED = 5
_MOST_NAMED = 3
_WIDE = 0.25


def _part(rows: Sequence[Row], whole_us: float) -> str:
    return share_text(sum(row["step_us"] for row in rows) / whole_us if whole_us else 0)


def _signed(time_us: float) -> str:
    return f"+{significant(time_us)}" if time_us > 0 else significant(time_us)


def _cases_table(pair: InModelPair, rows: Sequence[Row], title: str = "", note: str = "") -> Table:
    whole_us = pair.step_us
    columns = [
        CASE,
        number("calls", "calls", lambda calls: significant(calls) if calls % 1 else f"{calls:,.0f}"),
        share("share\n%", lambda row: row["step_us"] / whole_us if whole_us else None),
        number("in model\nus", "model_us"),
        number("alone\nus", "alone_us"),
        number("ratio", "ratio", ratio_text),
        number("step\nus", "delta_us", _signed),
        Column("possible\ncauses", lambda row: row["causes"] and row["causes"].replace(",", ", ")),
    ]
    return Table(columns, rows, title, note)


def _paired_table(pair: InModelPair) -> Table:
    rows = [row for row in pair.in_model_terms if row["delta_us"] is not None]
    note = (
        "In model is the mean of the profile's kernels, with a MIX kernel's outer task where the profile has "
        "it. A ratio is alone over in model, and step is calls times their difference."
    )
    return _cases_table(pair, rows, "Each case in the model and alone", note)


def _why_unmet(row: Row) -> str:
    if row["calls"] is None:
        return "measured, but no kernel in the profile"
    return str(row["reason"] or "no time")


def _unmet_table(pair: InModelPair) -> Table:
    """By reason, since a model has hundreds of small kernels. csv and json have each."""
    whole_us = pair.step_us

    def names(rows: Sequence[Row]) -> str:
        return and_more(list(dict.fromkeys(row["op"] or "unknown" for row in rows)), _MOST_NAMED)

    by_reason = grouped((row for row in pair.in_model_terms if row["delta_us"] is None), _why_unmet)
    rows = [
        (why, len(own), None if own[0]["calls"] is None else _part(own, whole_us).rstrip("%"), names(own))
        for why, own in by_reason.items()
    ]
    columns = [Column("why", 0), count("rows", 1), number("share\n%", 2, str), Column("operators", 3)]
    return Table(
        columns, rows, "Not timed both in the model and alone", "`compare --format csv` lists each row."
    )


def _agreement(pair: InModelPair, variant: str) -> Statement:
    rows = [
        r
        for r in pair.in_model_terms
        if r["delta_us"] is not None and CaseId.of(r["case_id"]).variant == variant
    ]
    how = ", ".join(filter(None, variant.split("/")))
    lead = f"Alone on {pair.alone.name}{f' ({how})' if how else ''}"
    if not (model_us := sum(row["step_us"] for row in rows)):
        return Statement(f"{lead}, no case of the model has a time.", tone="warning")
    alone_us = model_us + sum(row["delta_us"] for row in rows)
    text = (
        f"{lead}, the calls of {plural(len(rows), 'case')} take {time_text(alone_us)}. In the model "
        f"their kernels take {time_text(model_us)}, so the ratio is {ratio_text(alone_us / model_us)}."
    )

    def within(limit: float) -> list[Row]:
        return [
            row for row in rows if row["ratio"] and Ratio.exact(row["ratio"]).verdict(limit) == "unchanged"
        ]

    close = within(pair.threshold)
    limit = threshold_text(pair.threshold)
    agreed = f"Cases within {limit} of their kernels make up {_part(close, model_us)} of that time"
    if pair.threshold < _WIDE and len(close) < len(rows):
        agreed += f", and those within {_WIDE:.0%} make up {_part(within(_WIDE), model_us)}"
    slower, faster = (sum(max(0, sign * row["delta_us"]) for row in rows) for sign in (1, -1))
    whole = "a step's" if pair.model.manifest.steps > 1 else "the profile's"
    details = [
        f"They cover {_part(rows, pair.step_us)} of {whole} {time_text(pair.step_us)} of compute time.",
        f"{agreed}.",
        f"Cases that are slower alone add {time_text(slower)}, and faster ones take off {time_text(faster)}.",
    ]
    close_ids = {row["case_id"] for row in close}
    parted = [row for row in rows if row["case_id"] not in close_ids]
    parted.sort(key=lambda row: -abs(row["delta_us"]))
    if parted:
        details.append("They part most here:")
    return Statement(text, details, _cases_table(pair, parted[:_MOST_PARTED]) if parted else None)


def _notes(pair: InModelPair) -> Iterator[Note]:
    met = {cause for row in pair.in_model_terms for cause in (row["causes"] or "").split(",")}
    yield from (Note(f"{cause}: {why}.") for cause, why in CAUSES.items() if cause in met)
    communication = f" ({time_text(pair.model.communication_us)})" if pair.model.communication_us else ""
    yield Note(
        f"Both totals are sums of operators' times, without communication{communication}, overlap or host "
        "gaps. A profile has no scalars and does not say whether a square matrix is transposed, so any case "
        "may differ from its kernel in those."
    )
    yield from (Note(text, "warning") for text in pair.cautions() if text != pair.why_no_check())


def in_model_view(pair: InModelPair, by: str | None = None) -> Iterator[Block]:
    """The findings come last, where a long table leaves them on the screen."""
    yield from (heading(side.manifest) for side in (pair.model, pair.alone))
    yield means_table(pair, by) if by else _paired_table(pair)
    yield _unmet_table(pair)
    if pair.why_no_match() is None:
        if why := pair.why_no_check():
            yield Statement(why, tone="warning")
        yield from (_agreement(pair, variant) for variant in pair.variants)
        yield from _notes(pair)
