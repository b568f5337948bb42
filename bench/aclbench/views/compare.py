"""`compare`: what differs between the runs, each case, the unpaired ones, and the means."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from operator import itemgetter

from aclbench.analysis.compare import CHANGES, METRICS, geomeans
from aclbench.analysis.sides import Pair, Side, differences
from aclbench.analysis.sizes import SIZE_LEGEND
from aclbench.gate.groups import split
from aclbench.render.blocks import Block, Column, Table
from aclbench.store.schema import records
from aclbench.units import ratio_text
from aclbench.views.columns import CASE, VERDICT, count, number
from aclbench.views.findings import caution_notes, pair_findings, ranking, wording
from aclbench.views.show import heading
from aclbench.views.sidebyside import fits_a_terminal, side_by_side, signed_ratio
from aclbench.views.step import pair_steps

_GROUPS = {None: "", "op": "operator", "dtype": "dtype", "size_class": "size"}
_LONGEST_WHY = 30
_BASE, _NEW = number("base\nus", "base"), number("new\nus", "new")


def facts_table(title: str, sides: Sequence[Side], facts: Mapping[str, Sequence[str | None]]) -> Table:
    rows = [[name, *(value or "-" for value in values)] for name, values in facts.items()]
    ids = "\n".join(f"{side.name} is run {side.manifest.run_id}." for side in sides)
    columns = [Column(name, place) for place, name in enumerate(["", *(side.name for side in sides)])]
    return Table(columns, rows, title, ids)


def differences_table(sides: Sequence[Side]) -> Table:
    return facts_table("What differs between the runs", sides, differences(sides))


def paired_table(pair: Pair) -> Table:
    words = wording(pair)
    rows = []
    for own in split(records(pair.rows), lambda row: row["case_id"]):
        device, query, launch = map({row["metric"]: row for row in own}.get, METRICS)
        if device and device["base"] is not None and device["new"] is not None:
            rows.append({**device, "query": signed_ratio(query), "launch": signed_ratio(launch)})
    note = f"A ratio is new over base, so below 1 is faster. Within {pair.threshold:g}% is unchanged."
    if any(row["verdict"] == "unsure" for row in rows):
        note += " Unsure is beyond that, with 95% intervals that overlap."
    if any(row["query"] or row["launch"] for row in rows):
        note += f" Query and launch: + {words['regressed']}, - {words['improved']}, = unchanged, ? unsure."
    columns = [
        *(CASE, _BASE, _NEW, number("ratio", "ratio", ratio_text)),
        Column("verdict", lambda row: words[row["verdict"]]),
        *(number(f"{name}\nratio", name, str) for name in ("query", "launch")),
    ]
    return Table(columns, rows, f"Device time: {pair.new.name} (new) against {pair.base.name} (base)", note)


def unpaired_table(pair: Pair) -> Table:
    alone = pair.device[pair.device["base"].isna() | pair.device["new"].isna()]
    rows, keys = [], dict[str, str]()
    for row in sorted(records(alone), key=lambda row: row["verdict"] != "broken"):
        # A whole operator often shares one long reason, which is then told once, under the table.
        why = row["reason"] or "no time"
        if len(why) > _LONGEST_WHY:
            why = f"{why.partition(':')[0]} {keys.setdefault(why, f'({len(keys) + 1})')}"
        rows.append({**row, "why": why})
    return Table(
        [CASE, _BASE, _NEW, VERDICT, Column("why", "why")],
        rows,
        f"Not timed on both {pair.base.name} (base) and {pair.new.name} (new)",
        "\n".join(f"{key} {why}" for why, key in keys.items()),
    )


def means_table(pair: Pair, only: str | None = None) -> Table:
    """Over all cases, then by the column `only`, or else by each column that parts them."""
    rows = []
    for column, name in _GROUPS.items():
        groups = split(records(geomeans(pair.rows, column)), itemgetter(column) if column else lambda _: None)
        if column not in (None, only) and (only or len(groups) == 1):
            continue
        for own in groups:
            if device := next((row for row in own if row["metric"] == "device_us"), None):
                label = f"{name} {device[column] or 'unknown'}" if column else "all"
                ratios = dict.fromkeys(METRICS) | {row["metric"]: row["ratio"] for row in own}
                rows.append({**device, **ratios, "label": label})
    columns = [
        *(Column("", "label"), count("cases", "cases")),
        *(count(wording(pair)[verdict], verdict) for verdict in CHANGES[:2]),
        *(number(metric.removesuffix("_us"), metric, ratio_text) for metric in METRICS),
    ]
    note = SIZE_LEGEND if any(row["label"].startswith("size ") for row in rows) else ""
    return Table(columns, rows, f"Geometric mean ratios: {pair.new.name} over {pair.base.name}", note)


def compare_view(sides: Sequence[Side], pairs: Sequence[Pair], by: str | None = None) -> Iterator[Block]:
    """The findings come last, where a long table leaves them on the screen."""
    if pairs[0].of_impls:  # the sides' names then do not say what device the figures are of
        yield heading(sides[0].manifest)
    if not by:
        yield from [side_by_side(pairs)] if fits_a_terminal(pairs) else map(paired_table, pairs)
    for pair in pairs:
        if not by:
            yield unpaired_table(pair)
        yield from (means_table(part, by) for part in pair.parts)
    yield differences_table(sides)
    yield from pair_findings(pairs)
    yield from ranking(pairs)
    yield from pair_steps(pairs)
    yield from caution_notes(sides, pairs)
