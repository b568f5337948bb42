"""`ops`: the catalogue, and what an install has of it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

import pandas as pd

from aclbench.render.blocks import Block, Column, Conclusion, Note, Statement, Table
from aclbench.store.grouped import split
from aclbench.store.schema import Row, records
from aclbench.units import plural

_DETAILED_FORMS = 4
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
    "not in catalogue": "are not in the catalogue; --draft NAME begins an operator file for one",
}


def _brief(dtypes: str) -> str:
    for names, word in _TAKEN_TOGETHER.items():
        dtypes = dtypes.replace(names, word)
    return dtypes


def _group(row: Row) -> str:
    return str(row["group"]).partition(",")[0]


def _is_plain(rows: Sequence[Row]) -> bool:
    """Whether a form has one entry point, which is named for its operator."""
    op = rows[0]["op"]
    return len(rows) == 1 and rows[0]["api"] in (f"aclnn{op}", f"aclnnInplace{op}")


def _form_row(rows: Sequence[Row]) -> Row:
    """The versions of one form differ only in their signatures."""
    names = _apis(rows) if _is_plain(rows) else [f"{rows[0]['op']}:", *_apis(rows)]
    return {**rows[0], "names": "\n  ".join(names)}


def _details(rows: Sequence[Row]) -> Iterator[str]:
    yield from (f"{row['api']}GetWorkspaceSize{row['signature']}" for row in rows if row["signature"])
    if command := rows[0]["example"]:
        yield f"To run it: {command}"
    if shapes := rows[0]["shapes"]:
        yield f"Shapes: {shapes}"
    if sizes := rows[0]["sizes"]:
        yield f"Sizes: {sizes.replace(',', ', ')}"
    if torch := rows[0]["torch"]:
        yield f"On a CPU or GPU: {torch}"
    if notes := rows[0]["notes"]:
        yield notes


def ops_view(frame: pd.DataFrame) -> Iterator[Block]:
    rows = list(records(frame))
    forms = list(split(rows, lambda row: f"{row['op']} {row['inplace']}"))
    brief = len(forms) > _DETAILED_FORMS
    columns = [
        Column("entry point", "names", whole=True),
        Column("dtypes", "dtypes", _brief if brief else str),
        Column("attrs", lambda row: row["attrs"].replace(",", "\n")),
        Column("sizes", lambda row: re.sub("=[^,]*", "", row["sizes"]) if brief else None),
        Column("documented", lambda row: {True: "yes", False: "no"}.get(row["documented"], row["families"])),
    ]
    for own in split(list(map(_form_row, forms)), _group):
        yield Table(columns, own, _group(own[0]))
    if brief:
        yield Note("floats: float16, bfloat16, float32. ints: int8, uint8, int16, int32, int64.")
        yield Note("Name an operator to see its signature, its sizes, its limits and what its cases assume.")
    else:
        for own in forms:
            name = own[0]["api"] if _is_plain(own) else own[0]["op"]
            yield Statement(": ".join(filter(None, (name, own[0]["summary"]))), list(_details(own)))
    if not all(row["families"] for row in rows):
        yield Note("Where `documented` is blank or absent, CANN decides which dtypes it takes.")
    yield Conclusion(
        f"{plural(frame['api'].nunique(), 'entry point')} of {plural(frame['op'].nunique(), 'operator')}"
    )


def _apis(rows: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(row["api"] for row in rows))


def installed_view(frame: pd.DataFrame) -> Iterator[Block]:
    counts = []
    for status, meaning in _INSTALLED.items():
        if own := list(records(frame[frame["status"] == status])):
            lines = [
                ": ".join(filter(None, (rows[0]["library"], ", ".join(_apis(rows)))))
                for rows in split(own, lambda row: row["library"] or "")
            ]
            lines += [f"{row['op']}: {row['reason']}" for row in own if status == "mismatch"]
            yield Statement(f"{status} ({len(_apis(own))}): these {meaning}", lines)
            counts.append(f"{len(_apis(own))} {status}")
    yield Conclusion(f"{plural(frame['api'].nunique(), 'entry point')}: {', '.join(counts)}")
