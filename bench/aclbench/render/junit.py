"""`check` as JUnit XML, which CI servers show as tests: one for each case."""

from __future__ import annotations

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from aclbench.errors import NOTHING, printable
from aclbench.gate.groups import Row, split
from aclbench.gate.outcome import Checked
from aclbench.gate.verdicts import GATES
from aclbench.gate.wording import amount, percent
from aclbench.store.schema import records
from aclbench.views.check import conclusion


def _add(parent: Element, tag: str, text: str | None = None, /, **attributes: object) -> Element:
    """XML cannot hold control characters, even escaped."""
    element = SubElement(parent, tag, {name: printable(str(value)) for name, value in attributes.items()})
    element.text = printable(text) if text else None
    return element


def _told(row: Row) -> str:
    text = f"{row['verdict']}"
    if row["baseline"] is not None and row["level"] is not None:
        figures = " -> ".join(amount(row[name], row["metric"]) for name in ("baseline", "value"))
        text = f"{row['metric']} {text}: {percent(row['change'])} ({figures})"
    since = row["since"] and f"since run {row['since']}"
    return "; ".join(filter(None, (text, since, row["note"], row["differences"])))


def _add_case(suite: Element, rows: Sequence[Row], gate: str) -> None:
    case = _add(suite, "testcase", classname=f"aclbench.{rows[0]['op']}", name=rows[0]["case_id"], time=0)
    details = "\n".join(map(_told, rows))
    gated = [row for row in rows if row["metric"] in GATES[gate]]
    if failing := [row for row in rows if row["fails"]]:
        _add(case, "failure", details, type=failing[0]["verdict"], message=_told(failing[0]))
    elif not any(row["verdict"] in ("unchanged", "improved") and row["value"] is not None for row in gated):
        _add(case, "skipped", message=_told((gated or rows)[0]) if gated else f"no figure for --gate {gate}")
    elif any(row["verdict"] != "unchanged" for row in rows):
        _add(case, "system-out", details)


def to_junit(checked: Checked) -> bytes:
    root = Element("testsuites", name="aclbench")
    time = f"{checked.run.manifest.time:%Y-%m-%dT%H:%M:%S}"
    suite = _add(root, "testsuite", name=f"aclbench check: {checked.timeline.key}", timestamp=time, time=0)
    properties = _add(suite, "properties")
    for name, value in (
        ("run_id", checked.run.id),
        ("gate", checked.gate),
        ("threshold", f"{100 * checked.threshold:g}%"),
    ):
        _add(properties, "property", name=name, value=value)
    for rows in split(records(checked.rows), lambda row: row["case_id"]):
        _add_case(suite, rows, checked.gate)
    if checked.exit_code == NOTHING:  # a report of skipped tests alone would show as a pass
        _add(
            _add(suite, "testcase", classname="aclbench", name="gate", time=0),
            "error",
            message=conclusion(checked),
        )
    counted = {"tests": "testcase", "failures": "*/failure", "errors": "*/error", "skipped": "*/skipped"}
    for name, path in counted.items():
        for element in (root, suite):
            element.set(name, str(len(suite.findall(path))))
    indent(root)
    document: bytes = tostring(root, encoding="utf-8", xml_declaration=True)
    return document + b"\n"
