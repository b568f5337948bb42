"""What a run's size curves show: fixed cost, bandwidth, the host's limit and what in place buys."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from aclbench.analysis.sides import Side
from aclbench.model import FAILURES
from aclbench.render.blocks import Statement
from aclbench.store.grouped import grouped
from aclbench.store.schema import Row
from aclbench.units import and_more, format_bytes, listed_with_and, plural, significant, span


def _form(row: Row) -> str:
    return (row["op"] or "unknown") + ("_" if row["inplace"] else "")


def _known(fits: Sequence[Row], figure: str) -> list[float]:
    return [fit[figure] for fit in fits if fit[figure] is not None]


def _ends(
    fits: Sequence[Row], figure: str, text: Callable[[float], str] = significant, unit: str = ""
) -> str:
    """The least and the greatest, each with its operators where those differ. A mean would be nobody's."""
    known = [fit for fit in fits if fit[figure] is not None]
    values = _known(known, figure)
    if not known:
        return ""
    ends = dict.fromkeys((text(min(values)), text(max(values))))
    if len(ends) == 1 or len(set(map(_form, known))) == 1:
        return " to ".join(ends) + unit
    forms = {end: dict.fromkeys(_form(fit) for fit in known if text(fit[figure]) == end) for end in ends}
    return " to ".join(f"{end}{unit} ({and_more(list(own), 1)})" for end, own in forms.items())


def _host_limit(fits: Sequence[Row]) -> Iterator[str]:
    if limited := [fit for fit in fits if fit["host_bytes"]]:
        known = len(_known(fits, "host_bytes"))
        some = f" in {len(limited):,} of {known:,} curves" if len(limited) < known else ""
        yield f"the host limits throughput{some} below {_ends(limited, 'host_bytes', format_bytes)} a call"


def _costs(fits: Sequence[Row], bandwidth: str) -> Iterator[str]:
    """Sentences that lack their capital and their full stop."""
    parts = []
    if fixed := _ends(fits, "fixed_us", unit=" us"):
        parts.append(f"the fixed cost of a call is {fixed}")
    if gbps := span(_known(fits, "gbps")):
        share = span(_known(fits, "peak_share"), "{:.0%}".format)
        parts.append(
            f"the {bandwidth} bandwidth is {gbps} GB/s" + (f" ({share} of the roof)" if share else "")
        )
    if parts:
        yield listed_with_and(parts)
    yield from _host_limit(fits)
    if gain := _ends(fits, "inplace_speedup", "{:.2f}".format):
        yield f"in place runs {gain} times as fast as out of place"


def cost_findings(fits: Sequence[Row], where: str, bandwidth: str = "sustained") -> list[str]:
    """Cold and warm curves have sentences of their own. `where`, if any, begins the first of each."""
    told = []
    by_cache = grouped(fits, lambda fit: fit["cache"] == "warm")
    for warm, own in sorted(by_cache.items()):
        cache = "with a warm cache," if warm else "with a cold cache," if len(by_cache) > 1 else ""
        for place, text in enumerate(_costs(own, bandwidth)):
            opening = [f"{where}," if where and cache else where, cache] if place == 0 else []
            sentence = " ".join(filter(None, (*opening, text)))
            told.append(f"{sentence[0].upper()}{sentence[1:]}.")
    return told


def fit_findings(side: Side) -> list[str]:
    """Each mode and implementation has sentences of its own."""
    parts = grouped(side.fits, lambda curve: curve.variant.launch)
    named = {f"on {side.name}{f' ({label})' if label else ''}": own for label, own in parts.items()}
    return [
        text for where, own in named.items() for text in cost_findings([side.fits[c] for c in own], where)
    ]


def run_finding(side: Side) -> Statement:
    """What became of the cases, and unless they make a step, what they cost."""
    rows = side.rows
    counts = Counter("failed" if status in FAILURES else status for status in rows["status"])
    timed = rows.loc[rows["status"] == "ok", "device_us"].dropna()
    others = [f"{count:,} {status}" for status, count in counts.items() if status != "ok"]
    first = f"{side.name} has {plural(len(timed), 'timed case')}"
    if len(timed):
        first += f", which {'takes' if len(timed) == 1 else 'take'} {span(timed)} us on the device"
    return Statement(
        first + (f"; {listed_with_and(others)}." if others else "."), [] if side.steps else fit_findings(side)
    )
