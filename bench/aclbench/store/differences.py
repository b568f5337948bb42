"""What differs between two runs, as records that each reader chooses among and words."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from aclbench.ops.custom import MEASURED_PARTS
from aclbench.store.manifest import Manifest


class Difference(NamedTuple):
    name: str
    old: object
    new: object

    def __str__(self) -> str:
        old, new = ("none" if value is None else value for value in (self.old, self.new))
        return f"{self.name} {old} -> {new}"


def _definition(run: Manifest, op: str) -> Any:
    return next(given for given in run.sweep["operators"] if given["name"] == op)


def _only_in(part: Any, other: Any) -> Any:
    """Of a list, the items that the other lacks, or all if only the order differs."""
    if not isinstance(part, list):
        return part
    return ", ".join(map(str, [item for item in part if item not in other] or part))


def _edits(old: Manifest, new: Manifest, op: str) -> Iterator[Difference]:
    before, after = _definition(old, op), _definition(new, op)
    for part in MEASURED_PARTS:
        was, now = before[part], after[part]
        if was != now:
            yield Difference(f"definition of {op} ({part})", _only_in(was, now), _only_in(now, was))


def code_changes(old: Manifest, new: Manifest, op: str | None = None) -> list[Difference]:
    """Libraries that moved or were rebuilt, and definitions that were edited; those of `op`, if given."""
    found = []
    for api, library in new.libraries.items():
        if op is None or re.fullmatch(f"aclnn(Inplace)?{re.escape(op)}(GetWorkspaceSize)?", api):
            builds = [run.library_digests.get(library or "") for run in (old, new)]
            if old.libraries.get(api, library) != library:
                found.append(Difference("library", old.libraries[api], library))
            elif all(builds) and builds[0] != builds[1]:
                found.append(Difference(f"build of {library}", *builds))
    for name, digest in new.definition_digests.items():
        if op in (None, name) and old.definition_digests.get(name, digest) != digest:
            found += _edits(old, new, name)
    return list({str(difference): difference for difference in found}.values())


def differences(first: Manifest, second: Manifest) -> list[str]:
    """What keeps the rows of two runs from being rows of one."""
    names = ("backend", "soc", "cann", "driver", "cuda", "torch", "torch_npu", "method_version")
    found = [Difference(name, getattr(first, name), getattr(second, name)) for name in names]
    found += [Difference(n, first.settings.get(n), second.settings.get(n)) for n in ("threads", "filler")]
    found += code_changes(first, second)
    return [f"{name} was {old} and is now {new}" for name, old, new in found if old != new]
