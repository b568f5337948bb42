"""A comparison as tables: what differs between the runs, each case, the unpaired ones, and the means."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from operator import itemgetter

from aclbench.analysis.compare import CHANGES, METRICS, geomeans
from aclbench.analysis.sides import Pair, Side, differences
from aclbench.analysis.sizes import SIZE_LEGEND
from aclbench.plots.series import grouped
from aclbench.render.tables import Block, Table, number, ratio_text
from aclbench.store.schema import Row, records
from aclbench.views.findings import pair_findings, ranking, wording

_GROUPS = {None: "", "op": "operator", "dtype": "dtype", "size_class": "size"}
_LONGEST_WHY = 30
_SIGNS = {"regressed": " +", "improved": " -", "unsure": " ?", "unchanged": " ="}


def facts_table(title: str, sides: Sequence[Side], facts: Mapping[str, Sequence[str | None]]) -> Table:
    rows = [[name, *(value or "-" for value in values)] for name, values in facts.items()]
    ids = "\n".join(f"{side.name} is run {side.manifest.run_id}." for side in sides)
    return Table(title, ["", *(side.name for side in sides)], rows, note=ids)


def _host_ratio(row: Row | None) -> str:
    return "" if row is None or row["ratio"] is None else ratio_text(row["ratio"]) + _SIGNS[row["verdict"]]


def paired_table(pair: Pair) -> Table:
    words = wording(pair)
    rows = []
    for case_id, own in grouped(records(pair.rows), lambda row: row["case_id"]).items():
        device, query, launch = map({row["metric"]: row for row in own}.get, METRICS)
        if device and device["base"] is not None and device["new"] is not None:
            times = number(device["base"]), number(device["new"]), ratio_text(device["ratio"])
            rows.append([case_id, *times, words[device["verdict"]], _host_ratio(query), _host_ratio(launch)])
    note = f"A ratio is new over base, so below 1 is faster. Within {pair.threshold:g}% is unchanged."
    if any(row[4] == "unsure" for row in rows):
        note += " Unsure is beyond that, with 95% intervals that overlap."
    if any(row[5] or row[6] for row in rows):
        note += f" Query and launch: + {words['regressed']}, - {words['improved']}, = unchanged, ? unsure."
    return Table(
        f"Device time: {pair.new.name} (new) against {pair.base.name} (base)",
        ["\ncase", "base\nus", "new\nus", "\nratio", "\nverdict", "query\nratio", "launch\nratio"],
        rows,
        [1, 2, 3, 5, 6],
        note,
    )


def unpaired_table(pair: Pair) -> Table:
    alone = pair.device[pair.device["base"].isna() | pair.device["new"].isna()]
    rows, keys = [], dict[str, str]()
    for row in sorted(records(alone), key=lambda row: row["verdict"] != "broken"):
        # A whole operator often shares one long reason, which is then told once, under the table.
        why = row["reason"] or "no time"
        if len(why) > _LONGEST_WHY:
            why = f"{why.partition(':')[0]} {keys.setdefault(why, f'({len(keys) + 1})')}"
        rows.append([row["case_id"], number(row["base"]), number(row["new"]), row["verdict"], why])
    return Table(
        f"Not timed on both {pair.base.name} (base) and {pair.new.name} (new)",
        ["\ncase", "base\nus", "new\nus", "\nverdict", "\nwhy"],
        rows,
        [1, 2],
        "\n".join(f"{key} {why}" for why, key in keys.items()),
    )


def means_table(pair: Pair, only: str | None = None) -> Table:
    """Over all cases, then by the column `only`, or else by each column that parts them."""
    words = wording(pair)
    rows = []
    for column, name in _GROUPS.items():
        means = records(geomeans(pair.rows, column))
        groups = grouped(means, itemgetter(column) if column else lambda _: "all")
        if column not in (None, only) and (only or len(groups) == 1):
            continue
        for group, own in groups.items():
            ratios = {row["metric"]: row["ratio"] for row in own}
            if device := next((row for row in own if row["metric"] == "device_us"), None):
                label = f"{name} {group or 'unknown'}".strip()
                counts = [f"{device[verdict]:,}" for verdict in ("cases", *CHANGES[:2])]
                rows.append([label, *counts, *(ratio_text(ratios.get(metric)) for metric in METRICS)])
    header = ["", "cases", *(words[verdict] for verdict in CHANGES[:2]), "device", "query", "launch"]
    note = SIZE_LEGEND if any(row[0].startswith("size ") for row in rows) else ""
    title = f"Geometric mean ratios: {pair.new.name} over {pair.base.name}"
    return Table(title, header, rows, range(1, 7), note)


def comparison_blocks(pairs: Sequence[Pair], cautions: Sequence[str], by: str | None = None) -> list[Block]:
    """The conclusions come last, where a long table leaves them on the screen."""
    sides = [pairs[0].base, *(pair.new for pair in pairs)]
    blocks: list[Block] = []
    for pair in pairs:
        blocks += (
            [means_table(pair, by)] if by else [paired_table(pair), unpaired_table(pair), means_table(pair)]
        )
    blocks.append(facts_table("What differs between the runs", sides, differences(sides)))
    blocks += [" ".join(pair_findings(pair)) for pair in pairs]
    return [*blocks, *ranking(pairs), *(f"Caution: {text}" for text in cautions)]
