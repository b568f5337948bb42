"""Blocks as one HTML file with its pictures, style and script inside."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined

from aclbench.dtypes import DTYPES
from aclbench.errors import printable
from aclbench.render.blocks import Block, Table, shown
from aclbench.render.htmlspots import Rows
from aclbench.render.htmltable import ROWS_SHOWN, page_table
from aclbench.store.manifest import now
from aclbench.textfile import FORMULA
from aclbench.version import __version__


@dataclass(frozen=True)
class Page:
    title: str
    subtitle: str
    findings: Iterable[Block]
    folded: bool  # whether the findings' details wait for a click
    sections: Mapping[str, Iterable[Block]]  # by title
    method: Mapping[str, object]  # what chooses the paragraphs of method.html
    facts: Table


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _asset(*names: str) -> tuple[str, str]:
    """Their text, and the hash by which the page's security policy admits that text and nothing else."""
    text = "\n".join((files("aclbench.render") / "templates" / name).read_text("utf-8") for name in names)
    return text, "sha256-" + _base64(hashlib.sha256(text.encode()).digest())


def to_html(page: Page) -> str:
    """A section that has nothing to show is left out."""
    templates = Environment(
        loader=PackageLoader("aclbench.render"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    sections = {title: kept for title, blocks in page.sections.items() if (kept := list(shown(blocks)))}
    rows = Rows(block for blocks in sections.values() for block in blocks if isinstance(block, Table))
    templates.filters.update(
        spots=rows.spots_of,
        number=rows.number_of,
        base64=_base64,
        page_table=page_table,
        kind=lambda block: type(block).__name__,
        anchor=lambda title: title.lower().replace(" ", "-"),
    )
    return templates.get_template("report.html").render(
        page.method,
        page=page,
        findings=shown(page.findings),
        sections=sections,
        css=_asset("report.css"),
        script=_asset("report.js", "pictures.js"),
        rows_shown=ROWS_SHOWN,
        dtypes={spelling: d.name for d in DTYPES.values() for spelling in (d.name, *d.aliases)},
        formula=FORMULA.pattern,
        version=__version__,
        made=now(),
    )
