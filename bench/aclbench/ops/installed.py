"""What an install offers, from its libraries' symbol tables and its headers. Nothing here loads a library."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from pathlib import Path
from typing import NamedTuple

from aclbench.cann.headers import Declaration, Headers, spell
from aclbench.cann.symbols import entry_points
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


class Offers:
    """The first library that has an entry point supplies it."""

    def __init__(self, libraries: Sequence[Path], headers: Headers) -> None:
        self.library_of = {api: str(path) for path in reversed(libraries) for api in entry_points(path)}
        self._headers = headers

    def declarations(self, api: str) -> Sequence[Declaration]:
        return self._headers.declarations(api, self.library_of[api])

    def of(self, api: str, entry: EntryPoint | None, direct: bool = True) -> Offer:
        """`entry` is how an operator would call it. Operators that share one may not all agree with it."""
        if api not in self.library_of:
            return Offer(ABSENT)
        declared = self.declarations(api)
        reason = disagreement(entry, declared) if entry and direct else None
        status = UNLISTED if not entry else MISMATCH if reason else READY if declared else NO_HEADER
        return Offer(
            status, self.library_of[api], spell(declared[0].parameters) if declared else None, reason
        )


_SAME_TYPE = {"int32_t": "int"}


def _types(parameters: Iterable[tuple[str, str]]) -> list[str]:
    return [_SAME_TYPE.get(kind, kind) for kind, _ in parameters]


def _first_difference(ours: Sequence[tuple[str, str]], theirs: Sequence[tuple[str, str]]) -> str:
    """Names help to tell which of several parameters of one type is missing."""
    mine, other = _types(ours), _types(theirs)
    place = next((i for i, (a, b) in enumerate(zip(mine, other, strict=False)) if a != b), None)
    place = min(len(mine), len(other)) if place is None else place
    if len(mine) == len(other):
        return f"parameter {place + 1} is {spell([theirs[place]])} in the header, not {spell([ours[place]])}"
    longer, shorter = (theirs, ours) if len(theirs) > len(ours) else (ours, theirs)
    extra = len(longer) - len(shorter)
    few, many = ([name.lower().replace("_", "") for _, name in each] for each in (shorter, longer))
    starts = [
        start for tag, _, _, start, _ in SequenceMatcher(None, few, many).get_opcodes() if tag == "insert"
    ]
    for start in (*starts, place):
        if _types([*longer[:start], *longer[start + extra :]]) == _types(shorter):
            side = "the header" if longer is theirs else "aclbench"
            return f"only {side} has {spell(longer[start : start + extra])}, at parameter {start + 1}"
    return (
        f"parameter {place + 1} is {spell(theirs[place : place + 1])} in the header, not "
        f"{spell(ours[place : place + 1])}, and the header has {len(theirs)} parameters, not {len(ours)}"
    )


def disagreement(entry: EntryPoint, declared: Sequence[Declaration]) -> str | None:
    """The difference and both versions, if a header declares other types than we would pass."""
    ours = in_c(entry.parameters)
    other = next((one for one in declared if _types(one.parameters) != _types(ours)), None)
    if other is None:
        return None
    return (
        f"{_first_difference(ours, other.parameters)}; "
        f"aclbench has {entry.api}GetWorkspaceSize{spell(ours)}, "
        f"but {other.header} declares {spell(other.parameters)}"
    )
