"""JUnit XML, which CI servers show as tests. The blocks are the suite's output."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Literal
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from aclbench.errors import printable
from aclbench.render.blocks import Block
from aclbench.render.terminal import to_text

_WIDTH = 120
_COUNTED = {"tests": "testcase", "failures": "*/failure", "errors": "*/error", "skipped": "*/skipped"}


@dataclass(frozen=True)
class JunitCase:
    group: str
    name: str
    outcome: Literal["failure", "error", "skipped", "system-out"] | None = None  # None is a quiet pass
    message: str | None = None
    details: str | None = None
    kind: str | None = None


@dataclass(frozen=True)
class JunitSuite:
    name: str
    time: datetime
    properties: Mapping[str, str]
    cases: Iterable[JunitCase]
    blocks: Iterable[Block]


def _add(parent: Element, tag: str, text: str | None = None, /, **attributes: str | None) -> Element:
    """XML cannot hold control characters, even escaped."""
    given = {name: printable(value) for name, value in attributes.items() if value is not None}
    element = SubElement(parent, tag, given)
    element.text = printable(text) if text else None
    return element


def to_junit(suite: JunitSuite) -> bytes:
    root = Element("testsuites", name="aclbench")
    top = _add(root, "testsuite", name=suite.name, timestamp=f"{suite.time:%Y-%m-%dT%H:%M:%S}", time="0")
    properties = _add(top, "properties")
    for name, value in suite.properties.items():
        _add(properties, "property", name=name, value=value)
    for case in suite.cases:
        test = _add(top, "testcase", classname=case.group, name=case.name, time="0")
        if case.outcome:
            _add(test, case.outcome, case.details, type=case.kind, message=case.message)
    _add(top, "system-out", to_text(suite.blocks, _WIDTH))
    for name, path in _COUNTED.items():
        for element in (root, top):
            element.set(name, str(len(top.findall(path))))
    indent(root)
    document: bytes = tostring(root, encoding="utf-8", xml_declaration=True)
    return document + b"\n"
