"""`ops`: the catalogue, and what an install has of it."""

from __future__ import annotations

from collections.abc import Iterator

import pandas as pd

from aclbench.gate.groups import Row, split
from aclbench.render.blocks import Block, Column, Conclusion, Note, Statement, Table
from aclbench.store.schema import records
from aclbench.units import plural

_DETAILED_ROWS = 4
_TAKEN_TOGETHER = {
    "float16,bfloat16,float32": "floats",
    "int8,uint8,int16,int32,int64": "ints",
    "int32,int8,uint8,int16,int64": "ints",
    "complex64,complex128": "complex",
}
_INSTALLED = {
    "ready": "agree with their headers",
    "no header": "have no header, so their signatures are unchecked",
    "mismatch": "differ from their headers, and will not be called",
    "not installed": "are in the catalogue but in no library, and will be `unsupported`",
    "not in catalogue": "are not in the catalogue; --ops-file adds one, and --format csv has its signature",
}


def _brief(dtypes: str) -> str:
    for names, word in _TAKEN_TOGETHER.items():
        dtypes = dtypes.replace(names, word)
    return dtypes


def _group(row: Row) -> str:
    return str(row["group"]).partition(",")[0]


def _name(row: Row) -> str:
    """Several operators can share an entry point."""
    return str(row["api"]) if row["op"] in row["api"] else f"{row['api']} ({row['op']})"


def ops_view(frame: pd.DataFrame) -> Iterator[Block]:
    rows = list(records(frame))
    brief = len(rows) > _DETAILED_ROWS
    columns = [
        Column("entry point", _name, whole=True),
        Column("dtypes", "dtypes", _brief if brief else str),
        Column("attrs", lambda row: row["attrs"].replace(",", "\n"), whole=True),
        Column("documented", lambda row: {True: "yes", False: "no"}.get(row["documented"], row["families"])),
    ]
    for own in split(rows, _group):
        yield Table(columns, own, _group(own[0]))
    if brief:
        yield Note("floats: float16, bfloat16, float32. ints: int8, uint8, int16, int32, int64.")
    else:
        for row in rows:
            name = ": ".join(filter(None, (_name(row), row["summary"])))
            yield Statement(name, [f"{row['api']}GetWorkspaceSize{row['signature']}"])
    if not all(row["families"] for row in rows):
        yield Note("Where `documented` is blank or absent, any dtype is tried, and CANN decides.")
    entry_points, operators = frame["api"].nunique(), frame["op"].nunique()
    yield Conclusion(f"{plural(entry_points, 'entry point')} of {plural(operators, 'operator')}")


def installed_view(frame: pd.DataFrame) -> Iterator[Block]:
    counts = []
    for status, meaning in _INSTALLED.items():
        if own := list(records(frame[frame["status"] == status].drop_duplicates("api"))):
            lines = [
                ": ".join(filter(None, (rows[0]["library"], ", ".join(row["api"] for row in rows))))
                for rows in split(own, lambda row: row["library"] or "")
            ]
            lines += [row["reason"] for row in own if status == "mismatch"]
            yield Statement(f"{status} ({len(own)}): these {meaning}", lines)
            counts.append(f"{len(own)} {status}")
    yield Conclusion(f"{plural(frame['api'].nunique(), 'entry point')}: {', '.join(counts)}")
