"""What an install offers, from its libraries' symbol tables and its headers. Nothing here loads a library."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from aclbench.cann.headers import Declaration, Headers, spell
from aclbench.cann.symbols import entry_points
from aclbench.ops.catalogue import Catalogue
from aclbench.ops.operator import EntryPoint
from aclbench.ops.signature import in_c

READY, NO_HEADER, MISMATCH, ABSENT, UNLISTED = (
    "ready",
    "no header",
    "mismatch",
    "not installed",
    "not in catalogue",
)


class Offer(NamedTuple):
    status: str
    library: str | None = None
    signature: str | None = None  # as the header has it
    reason: str | None = None


def offers(libraries: Sequence[Path], headers: Headers, catalogue: Catalogue) -> dict[str, Offer]:
    """By entry point: the catalogue's, then the install's others. The first library with one supplies it."""
    library_of = {api: str(library) for library in reversed(libraries) for api in entry_points(library)}
    listed = {entry.api: entry for op in catalogue.values() for entry in op.entry_points}
    found = {}
    for api in [*listed, *sorted(library_of.keys() - listed)]:
        if (library := library_of.get(api)) is None:
            found[api] = Offer(ABSENT)
            continue
        declared = headers.declarations(api, library)
        reason = disagreement(listed[api], declared) if api in listed else None
        status = UNLISTED if api not in listed else MISMATCH if reason else READY if declared else NO_HEADER
        found[api] = Offer(status, library, spell(declared[0].parameters) if declared else None, reason)
    return found


_SAME_TYPE = {"int32_t": "int"}


def _types(parameters: Iterable[tuple[str, str]]) -> list[str]:
    return [_SAME_TYPE.get(kind, kind) for kind, _ in parameters]


def disagreement(entry: EntryPoint, declared: Sequence[Declaration]) -> str | None:
    """Both versions, if a header declares other types than we would pass. Names play no part in a call."""
    ours = in_c(entry.parameters)
    other = next((one for one in declared if _types(one.parameters) != _types(ours)), None)
    if other is None:
        return None
    return (
        f"aclbench has {entry.api}GetWorkspaceSize{spell(ours)}, "
        f"but {other.header} declares {spell(other.parameters)}"
    )
