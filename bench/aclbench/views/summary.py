"""`run` and `merge`: a line for each curve of a large run, then its findings and its failures."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from aclbench.analysis.curves import curves_of
from aclbench.analysis.fit import POOR_MISFIT
from aclbench.analysis.impls import alternatives, launch_label
from aclbench.analysis.ratios import time_of
from aclbench.analysis.sides import Side
from aclbench.ids import work_id
from aclbench.model import FAILURES
from aclbench.render.blocks import Block, Column, Note, Statement, Table
from aclbench.store.grouped import grouped, split
from aclbench.store.manifest import Manifest
from aclbench.store.roofs import is_product, share_of_roof
from aclbench.store.schema import Row
from aclbench.units import percent, plural, significant, span
from aclbench.views import show
from aclbench.views.columns import BOUND, HOST, HOST_BELOW, INPLACE_GAIN, PEAK, WORKSPACE, count, number
from aclbench.views.curves import cost_findings
from aclbench.views.step import run_steps
from aclbench.views.wins import launch_findings

_FEW_CASES = 32
_MOST_LINES = 24  # in all tables together; the default sweep has this many curves
_MOST_REASONS = 5


def _fixed(line: Row) -> str | None:
    if line["fixed_us"] is None:
        return None
    return ("~" if line["misfit"] > POOR_MISFIT else "") + significant(line["fixed_us"])


_CURVE, _CASES = Column("curve", "curve"), count("cases", lambda line: len(line["times"]))
_TIMES = number("device\nus", "times", lambda times: span(times, word="-"))
_BEST, _BEST_SHARE = number("best\nGB/s", "gbps"), number("roof\n%", "peak_share", percent)


@dataclass(frozen=True)
class _CurveTable:
    """Curves that are told alike. If there are too many, those that are least by `rank` stay."""

    title: str
    columns: Sequence[Column]
    rank: Callable[[Row], float] = lambda line: -max(line["times"])
    kept: str = "the longest times"

    def table(self, lines: Sequence[Row], most: int, titled: bool) -> Table:
        columns = [_CURVE, *self.columns, WORKSPACE, PEAK]
        if len(lines) <= most:
            return Table(columns, lines, self.title if titled else "")
        title = f"{self.title}: the {most} of {len(lines):,} with {self.kept}"
        return Table(columns, sorted(lines, key=self.rank)[:most], title)


_CURVES = _CurveTable(
    "Size curves",
    [number("fixed\nus", _fixed, str), _BEST, _BEST_SHARE, HOST, HOST_BELOW, INPLACE_GAIN],
    lambda line: line["gbps"] or 0,
    "the least bandwidth",
)
_PRODUCTS = _CurveTable(
    "Products",
    [
        *(_CASES, _TIMES, number("best\nTFLOP/s", "tflops")),
        *(number("roof\n%", "shares", lambda shares: span(shares, percent, "-")), BOUND),
    ],
)
_OTHERS = _CurveTable("Operators", [_CASES, _TIMES, _BEST, _BEST_SHARE])


def _share(row: Row) -> float | None:
    """Warm data comes from L2, for which the memory roof is no limit."""
    return None if row["cache"] == "warm" and row["bound"] != "compute" else share_of_roof(row)


def _line(name: str, rows: Sequence[Row]) -> Row:
    """What was measured of a curve."""
    shares = [share for row in rows if (share := _share(row))]
    greatest = {
        figure: max((row[figure] for row in rows if row[figure]), default=None)
        for figure in ("gbps", "tflops", "workspace_bytes", "peak_bytes")
    }
    times = [row["device_us"] for row in rows]
    known = {"curve": name, "times": times, "shares": shares, "peak_share": max(shares, default=None)}
    return rows[0] | greatest | known


def _lines(side: Side) -> Iterator[tuple[str, Row]]:
    """Each with its kind's title. Named sizes and steps are told by their times, not by a fit."""
    others: list[Row] = []
    for curve in curves_of(row for row in side.placed if time_of(row) is not None):
        fit, first = side.fits.get(curve.rows[0]["curve"], {}), curve.rows[0]
        if (fit.get("fixed_us") or fit.get("gbps")) and not (
            is_product(first) or first["sizes"] or side.steps
        ):
            yield _CURVES.title, fit | _line(fit["curve"], curve.rows)
        else:
            others += curve.rows
    for name, own in grouped(others, lambda row: row["curve"].kind).items():
        product = is_product(own[0])
        for alike in split(own, lambda row: row["bound"]) if product else [own]:
            yield (_PRODUCTS if product else _OTHERS).title, _line(name, alike)


def _tables(lines: Sequence[tuple[str, Row]]) -> list[Table]:
    """They share the room evenly, and a short one leaves its rest to the others."""
    by_kind = grouped(lines, lambda line: line[0])
    room: dict[str, int] = {}
    left = _MOST_LINES
    for title in sorted(by_kind, key=lambda title: len(by_kind[title])):
        room[title] = min(len(by_kind[title]), left // (len(by_kind) - len(room)))
        left -= room[title]
    return [
        kind.table([line for _, line in by_kind[kind.title]], room[kind.title], titled=len(by_kind) > 1)
        for kind in (_CURVES, _PRODUCTS, _OTHERS)
        if kind.title in by_kind
    ]


def _legend(tables: Sequence[Table], rows: Sequence[Row], manifest: Manifest) -> Note:
    curves = [line for table in tables for line in table.rows if "fixed_us" in line]
    parts = []
    if fixed := [text for line in curves if (text := _fixed(line))]:
        rough = " (~: a rough fit)" if any(text.startswith("~") for text in fixed) else ""
        parts.append(f'"Fixed" is the device time of a call that moves nothing{rough}.')
    if any(line["host_bytes"] is not None for line in curves):
        parts.append('Under "host below" bytes a call, the host takes longer than the device.')
    return Note(" ".join([*parts, show.roofs_note(rows, manifest)]).strip() if tables else "")


def _extremes(lines: Sequence[tuple[str, Row]], rows: Sequence[Row]) -> Iterator[str]:
    """Of a run whose tables give ranges, which name no case."""
    timed = [row for row in rows if row["status"] == "ok" and row["device_us"]]
    if timed and any(title != _CURVES.title for title, _ in lines):
        longest = max(timed, key=lambda row: row["device_us"])
        yield f"The longest case is {longest['case_id']}, at {significant(longest['device_us'])} us."
    if products := [row for row in timed if is_product(row) and row["tflops"]]:
        best = max(products, key=lambda row: row["tflops"])
        of_roof = f" ({share:.0%} of its roof)" if (share := _share(best)) else ""
        yield f"The best product is {best['case_id']}, at {significant(best['tflops'])} TFLOP/s{of_roof}."


def _findings(lines: Sequence[tuple[str, Row]], rows: Sequence[Row]) -> Iterator[Statement]:
    curves = grouped((line for title, line in lines if title == _CURVES.title), launch_label)
    told = []
    for label, own in curves.items():
        where = f"for {label or own[0]['impl']}" if len(curves) > 1 else ""
        told += cost_findings(own, where, bandwidth="best")
    if told := [*told, *_extremes(lines, rows), *show.workspace_finding(rows)]:
        yield Statement(told[0], told[1:])


def _failures(rows: Sequence[Row]) -> Iterator[Statement]:
    """Every operator that failed is named, however few of the reasons there is room for."""
    failed = [row for row in rows if row["status"] in FAILURES]
    parts = (
        f"{len(own):,} {status} in "
        + ", ".join(f"{op} ({cases:,})" for op, cases in Counter(row["op"] for row in own).items())
        for status, own in grouped(failed, lambda row: row["status"]).items()
    )
    if failed:
        yield Statement(f"{plural(len(failed), 'case')} failed: {'; '.join(parts)}.", tone="failure")


def summary_view(side: Side, threshold: float, x: str | None) -> Iterator[Block]:
    """A run of a few cases has its rows instead. The arguments are those of `run_view`."""
    rows, manifest = side.records, side.manifest
    if len({work_id(row["case_id"], row["impl"]) for row in rows}) <= _FEW_CASES:
        yield from show.run_view(side, threshold, x)
        return
    lines = listed = list(_lines(side))
    if len(lines) > _MOST_LINES:  # then the findings on implementations stand for their curves
        compared = {row["op"] for case in alternatives(rows) for row in case.rows.values()}
        listed = [(title, line) for title, line in lines if line["op"] not in compared]
    tables = _tables(listed)
    yield show.heading(manifest)
    yield from run_steps(side)
    yield from launch_findings(side, threshold, x)
    yield from tables
    yield _legend(tables, rows, manifest)
    yield from _findings(lines, rows)
    yield from _failures(rows)
    yield from show.reasons(rows, _MOST_REASONS)
    yield from show.partly_checked(rows)
    yield from show.cautions(rows)
    yield show.status_count(rows)
    yield Note(f"`aclbench show {manifest.run_id}` has every row.")
