"""The report: one HTML file with its pictures, style and script inside."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Sequence
from dataclasses import replace
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined

from aclbench.analysis.sides import Pair, Side, all_facts, cautions, differences
from aclbench.errors import printable
from aclbench.render.tables import Table
from aclbench.store.manifest import now
from aclbench.version import __version__
from aclbench.views.compare import facts_table, means_table, paired_table, unpaired_table
from aclbench.views.findings import failures, pair_findings, ranking, run_findings
from aclbench.views.fit import fit_blocks
from aclbench.views.runtables import timed_table, untimed_tables
from aclbench.views.sections import Section, plots_section, profile_section

_ROWS_SHOWN = 25


def _sections(sides: Sequence[Side], pairs: Sequence[Pair], history: Section) -> list[Section]:
    tables = (means_table, paired_table, unpaired_table)
    comparison = [table(pair) for pair in pairs for table in tables]
    if pairs:
        comparison.insert(0, facts_table("What differs between the runs", sides, differences(sides)))
    failed, others = untimed_tables(sides)
    calls = [side for side in sides if side.manifest.source != "profile"]
    sections = [
        profile_section(sides),
        plots_section(sides),
        Section("Comparison", comparison),
        Section("Fixed cost and bandwidth", fit_blocks(calls, findings=bool(pairs))),
        history,
        Section("Cases", [timed_table(sides)]),
        Section("Failures", [failed if failed.rows else "No case failed.", others]),
    ]
    filled = (
        replace(one, blocks=[block for block in one.blocks if not isinstance(block, Table) or block.rows])
        for one in sections
    )
    return [section for section in filled if section.blocks]


def _findings(sides: Sequence[Side], pairs: Sequence[Pair]) -> list[list[str]]:
    if pairs:
        return list(filter(None, [ranking(pairs), *map(pair_findings, pairs), failures(sides)]))
    # A profile's findings are where its time goes, which that section tells.
    return [] if sides[0].rows["total_us"].sum() else [run_findings(sides[0])]


def _title(sides: Sequence[Side]) -> str:
    if len(sides) > 2:
        return f"{len(sides) - 1} runs against {sides[0].name}"
    profile = "Profile: " * all(side.manifest.source == "profile" for side in sides)
    return profile + " against ".join(side.name for side in reversed(sides))


def _asset(name: str) -> tuple[str, str]:
    """Its text, and the hash by which the page's security policy admits that text and nothing else."""
    text = (files("aclbench.render") / "templates" / name).read_text(encoding="utf-8")
    return text, "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def render(
    sides: Sequence[Side],
    pairs: Sequence[Pair],
    history: Section,
    title: str | None = None,
) -> str:
    """A section or a table that has nothing to show is left out."""
    sections = _sections(sides, pairs, history)
    templates = Environment(
        loader=PackageLoader("aclbench.render"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    manifests = [side.manifest for side in sides]
    return templates.get_template("report.html").render(
        title=title or _title(sides),
        folded=len(pairs) > 1,
        findings=[*_findings(sides, pairs), *(told for section in sections for told in section.findings)],
        cautions=cautions(sides, pairs),
        sections=sections,
        sides=sides,
        facts=facts_table("The runs", sides, all_facts(sides)),
        sources=sorted({run.source for run in manifests}),
        backends={run.backend for run in manifests if run.source == "measured"},
        threshold=f"{pairs[0].threshold:g}" if pairs else None,
        css=_asset("report.css"),
        script=_asset("report.js"),
        rows_shown=_ROWS_SHOWN,
        version=__version__,
        made=now(),
    )
