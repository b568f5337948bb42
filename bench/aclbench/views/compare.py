"""`compare`: the cases, the means, what differs between the runs, and the findings."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from operator import itemgetter

import pandas as pd

from aclbench.analysis.cautions import differences
from aclbench.analysis.compare import METRICS, geomeans
from aclbench.analysis.impls import apart_by_variant
from aclbench.analysis.ratios import MOVED
from aclbench.analysis.sides import Pair, Side, sides_in
from aclbench.analysis.sizes import SIZE_LEGEND
from aclbench.render.blocks import Block, Column, Note, Table
from aclbench.store.grouped import split
from aclbench.store.schema import Row, records
from aclbench.units import plural, ratio_text, threshold_text
from aclbench.views.columns import CASE, VERDICT, count, number
from aclbench.views.findings import caution_notes, pair_findings, wording
from aclbench.views.show import heading
from aclbench.views.sidebyside import fits_a_terminal, side_by_side, signed_ratio

_GROUPS = {None: "", "op": "operator", "dtype": "dtype", "size_class": "size"}
_OF_MEANS = [
    *("case_id", "op", "dtype", "size_class", "cache", "mode", "metric", "ratio", "verdict"),
    *(f"{side}_{name}" for side in ("base", "new") for name in ("run", "soc", "impl")),
]
_LONGEST_WHY = 30
# A terminal shows a comparison of more cases than this only in part, with about this many of each table.
_MOST_WHOLE, _MOST_MOVED, _MOST_UNPAIRED, _MOST_FACTS = 12, 8, 4, 8


def facts_table(title: str, sides: Sequence[Side], facts: Mapping[str, Sequence[str | None]]) -> Table:
    rows = [[name, *(value or "-" for value in values)] for name, values in facts.items()]
    ids = "\n".join(f"{side.name} is run {side.manifest.run_id}." for side in sides)
    columns = [Column(name, place) for place, name in enumerate(["", *(side.name for side in sides)])]
    return Table(columns, rows, title, ids)


def differences_table(sides: Sequence[Side]) -> Table:
    return facts_table("What differs between the runs", sides, differences(sides))


def _times(pair: Pair) -> list[Column]:
    sides = {"base": pair.base, "new": pair.new}
    return [replace(number(f"{role}\nus", role), saved_as=f"{side.name} us") for role, side in sides.items()]


def _legend(pair: Pair, rows: Sequence[Row]) -> str:
    words = wording(pair)
    note = "A ratio is new over base, so below 1 is faster."
    note += f" Within {threshold_text(pair.threshold)} is unchanged."
    if any(row["verdict"] == "unsure" and row["ratio"] for row in rows):
        note += " Unsure is beyond that, but not clearly so by its 95% interval."
    if any(row["query"] or row["launch"] for row in rows):
        note += f" Query and launch: + {words['regressed']}, - {words['improved']}, = unchanged, ? unsure."
    return note


def paired_table(pair: Pair) -> Table:
    words = wording(pair)
    rows, sizes = [], {row["case_id"]: row["x"] for row in pair.planned.rows}
    for own in split(pair.compared, itemgetter("case_id")):
        device, query, launch = map({row["metric"]: row for row in own}.get, METRICS)
        if device and device["base"] is not None and device["new"] is not None:
            rows.append(
                {
                    **device,
                    "x": sizes[device["case_id"]],
                    "soc": pair.new.manifest.soc,
                    "query": signed_ratio(query, words),
                    "launch": signed_ratio(launch, words),
                }
            )
    over = f"{pair.new.name} over {pair.base.name}"
    columns = [
        *(CASE, *_times(pair), replace(number("ratio", "ratio", ratio_text), saved_as=over)),
        Column("verdict", lambda row: words[row["verdict"]]),
        *(number(f"{name}\nratio", name, str) for name in ("query", "launch")),
    ]
    title = f"Device time: {pair.new.name} (new) against {pair.base.name} (base)"
    return Table(columns, rows, title, _legend(pair, rows))


def _furthest(rows: Sequence[Row], verdict: str) -> list[Row]:
    """Each operator's furthest case before any second one, so that no operator fills the table."""
    own = sorted(
        (r for r in rows if r["verdict"] == verdict), key=itemgetter("ratio"), reverse=verdict == "regressed"
    )
    ranked = [(rank, row) for of_op in split(own, itemgetter("op")) for rank, row in enumerate(of_op)]
    return [row for _, row in sorted(ranked, key=itemgetter(0))]


def _moved_table(pair: Pair, most: int) -> Table:
    """Half for each direction, unless one has fewer."""
    table = paired_table(pair)
    slower, faster = (_furthest(table.rows, verdict) for verdict in ("regressed", "improved"))
    slower = slower[: max(most // 2, most - len(faster))]
    rows = sorted([*slower, *faster[: most - len(slower)]], key=lambda row: -row["ratio"])
    title = f"Moved most: {pair.new.name} (new) against {pair.base.name} (base)"
    return replace(table, rows=rows, title=title, note=_legend(pair, rows))


def unpaired_table(pair: Pair, most: int | None = None) -> Table:
    alone = [row for row in pair.cases if row["base"] is None or row["new"] is None]
    rows, keys = [], dict[str, str]()
    for row in sorted(alone, key=lambda row: row["verdict"] != "broken")[:most]:
        # A whole operator often shares one long reason, which is then told once, under the table.
        why = row["reason"] or "no time"
        if len(why) > _LONGEST_WHY:
            why = f"{why.partition(':')[0]} {keys.setdefault(why, f'({len(keys) + 1})')}"
        rows.append({**row, "why": why})
    notes = [f"... and {len(alone) - len(rows):,} more"] if len(alone) > len(rows) else []
    return Table(
        [CASE, *_times(pair), VERDICT, Column("why", "why")],
        rows,
        f"Not timed on both {pair.base.name} (base) and {pair.new.name} (new)",
        "\n".join([*notes, *(f"{key} {why}" for why, key in keys.items())]),
    )


def _means(compared: pd.DataFrame, only: str | None, variant: Sequence[str]) -> Iterator[Row]:
    for column, name in _GROUPS.items():
        groups = split(records(geomeans(compared, column)), itemgetter(column) if column else lambda _: None)
        if column not in (None, only) and (only or len(groups) == 1):
            continue
        for own in groups:
            if device := next((row for row in own if row["metric"] == "device_us"), None):
                label = f"{name} {device[column] or 'unknown'}" if column else "all"
                ratios = dict.fromkeys(METRICS) | {row["metric"]: row["ratio"] for row in own}
                yield {**device, **ratios, "label": label, "launch": variant[0], "cache": variant[1]}


def means_table(pair: Pair, only: str | None = None) -> Table:
    """Over all cases, then by the column `only`, or else by each column that parts them."""
    compared = pair.rows[_OF_MEANS].dropna(subset="ratio")
    each = compared[["case_id", "new_impl", "mode", "cache"]].drop_duplicates("case_id")
    parts = apart_by_variant(records(each.rename(columns={"new_impl": "impl"})))
    chosen = {
        variant: compared["case_id"].isin({row["case_id"] for row in own}) for variant, own in parts.items()
    }
    rows = [row for variant, own in chosen.items() for row in _means(compared[own], only, variant)]
    columns = [
        *(Column("", "label"), Column("of", "launch"), Column("cache", "cache"), count("cases", "cases")),
        *(count(wording(pair)[verdict], verdict) for verdict in MOVED),
        *(number(metric.removesuffix("_us"), metric, ratio_text) for metric in METRICS),
    ]
    note = SIZE_LEGEND if any(row["label"].startswith("size ") for row in rows) else ""
    return Table(columns, rows, f"Geometric mean ratios: {pair.new.name} over {pair.base.name}", note)


def _in_short(sides: Sequence[Side], pairs: Sequence[Pair]) -> Iterator[Block]:
    for pair in pairs:
        yield _moved_table(pair, max(_MOST_MOVED // len(pairs), 2))
        yield unpaired_table(pair, _MOST_UNPAIRED)
    facts = differences_table(sides)
    if (more := len(facts.rows) - _MOST_FACTS) > 0:
        facts = replace(facts, rows=facts.rows[:_MOST_FACTS], note=f"... and {more:,} more\n{facts.note}")
    yield facts
    cases = plural(len({row["case_id"] for pair in pairs for row in pair.cases}), "case")
    yield Note(f"--format md or csv has all {cases}, and --by op has means.")


def _in_full(sides: Sequence[Side], pairs: Sequence[Pair], by: str | None) -> Iterator[Block]:
    if not by:
        yield from [side_by_side(pairs)] if fits_a_terminal(pairs) else map(paired_table, pairs)
    for pair in pairs:
        if not by:
            yield unpaired_table(pair)
        yield means_table(pair, by)
    yield differences_table(sides)


def compare_view(pairs: Sequence[Pair], by: str | None = None, whole: bool = False) -> Iterator[Block]:
    """The findings come last, beside a terminal's prompt, and Markdown moves them to the top."""
    sides = sides_in(pairs)
    if pairs[0].of_impls:  # the sides' names then do not say what device the figures are of
        yield heading(sides[0].manifest)
    if whole or by or sum(len(pair.cases) for pair in pairs) <= _MOST_WHOLE:
        yield from _in_full(sides, pairs, by)
    else:
        yield from _in_short(sides, pairs)
    yield from caution_notes(sides, pairs)
    yield from pair_findings(pairs)
