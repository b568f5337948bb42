"""`doctor`: each check with its remedy, and after `--full` the times and what it all comes to."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from aclbench.diagnosis.profiled import Beside
from aclbench.model import Diagnosis
from aclbench.render.blocks import Block, Column, Note, Statement, Table
from aclbench.store.grouped import grouped
from aclbench.units import plural, significant
from aclbench.views.columns import number

_HEADINGS = {"cold": "cold", "fill filler": "fill", "warm": "warm", "graph": "graph"}
_TIMES_NOTE = (
    "Ours is device_us, and theirs the sum of the profiler's kernel times, both in us. Fill is cold behind "
    "the filler that writes. A graph is cold, and is set against the cold kernels. * marks a time that "
    "the kernels do not explain."
)


def _notes(findings: Sequence[Diagnosis]) -> Iterator[Note]:
    width = max(len(one.check) for one in findings)
    for one in findings:
        remedy = f"\n-> {one.remedy}" if one.remedy else ""
        yield Note(one.detail + remedy, label=f"{one.level:<8}{one.check:<{width}}  ")


def _counts(findings: Sequence[Diagnosis]) -> str:
    levels = Counter(one.level for one in findings)
    return f"{plural(levels['problem'], 'problem')}, {plural(levels['warning'], 'warning')}"


def doctor_view(findings: Sequence[Diagnosis]) -> Iterator[Block]:
    yield from _notes(findings)
    yield Statement(_counts(findings))


def _ours(one: Beside) -> str:
    return ("*" if one.excess_us else "") + significant(one.device_us)


def _times_table(times: Sequence[Beside]) -> Table:
    def cells(ways: Mapping[str, Beside]) -> Iterator[object]:
        for way in _HEADINGS:
            yield ways.get(way)
            yield ways[way].profiler_us if way in ways and way != "graph" else None

    by_case = grouped(times, lambda one: one.case_id)
    rows = [(case_id, *cells({one.way: one for one in own})) for case_id, own in by_case.items()]
    columns = [Column("case", 0)]
    for heading in _HEADINGS.values():
        columns += [number(f"{heading}\nours", len(columns), _ours), number("\ntheirs", len(columns) + 1)]
    return Table(columns, rows, f"{plural(len(rows), 'case')} timed", _TIMES_NOTE)


def _closing(findings: Sequence[Diagnosis], archive: Path | None) -> Statement:
    """A check stands where its worst finding puts it."""
    troubled = [one for one in findings if one.level in ("warning", "problem")]
    apart = dict.fromkeys(one.check for one in troubled if one.answered)
    unknown = dict.fromkeys(one.check for one in troubled if not one.answered)
    agreed = dict.fromkeys(one.check for one in findings if one.level == "ok")
    groups = {
        "Agrees": [check for check in agreed if check not in apart | unknown],
        "Does not agree": list(apart),
        "Not established": list(unknown),
    }
    lines = [f"{what}: {'; '.join(checks) or 'nothing'}." for what, checks in groups.items()]
    if any(one.level == "problem" for one in findings):
        lines.append(
            "Rely on no figure from this device until the problems are explained; see each `->` above."
        )
    elif troubled:
        lines.append("Read the remedy under each warning before you rely on the figures that it concerns.")
    if archive:
        lines.append(
            f"Please send {archive} to aclbench's maintainers. The host's name, your user name and your home "
            "folder are left out of it."
        )
    return Statement(_counts(findings), lines)


def full_view(
    findings: Sequence[Diagnosis], times: Sequence[Beside], archive: Path | None
) -> Iterator[Block]:
    yield _times_table(times)
    yield from _notes(findings)
    yield _closing(findings, archive)
