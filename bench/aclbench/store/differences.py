"""What makes two runs comparable, and what differs between them, as records that readers word."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from aclbench.model import FILLERS, THROUGH_TORCH
from aclbench.ops.catalogue import BUILT_IN
from aclbench.own.definition import MEASURED_PARTS
from aclbench.socs import canonical_soc
from aclbench.store.manifest import Manifest
from aclbench.units import plural

VERSIONS = {"cann": "CANN", "driver": "driver", "torch_npu": "torch_npu", "torch": "torch", "cuda": "CUDA"}
SETTINGS = ("threads", "filler")
_CLOCK_SLACK = 0.02  # a CPU's clock is never read twice alike
_MOST_OF_CODE = 2


class Difference(NamedTuple):
    name: str
    old: object
    new: object

    def __str__(self) -> str:
        old, new = ("none" if value is None else value for value in (self.old, self.new))
        return f"{self.name} {old} -> {new}"

    @property
    def sentence(self) -> str:
        return f"{self.name} was {self.old} and is now {self.new}"


class SeriesKey(NamedTuple):
    """What two runs must share for their times to be comparable. The host and the card are no part of it."""

    backend: str | None
    soc: str
    source: str
    method: str | None
    method_version: int | None
    series: str | None
    filler: str | None  # None for `fill`, as acceptances have it, and on a CPU, which has no choice

    @classmethod
    def of(cls, run: Manifest) -> SeriesKey:
        label, filler = run.labels.get("series") or None, run.settings.get("filler")
        filler = None if filler == FILLERS[0] or run.backend == "cpu" else filler
        return cls(
            run.backend, canonical_soc(run.soc), run.source, run.method, run.method_version, label, filler
        )

    def unlike(self, other: SeriesKey) -> dict[str, Difference]:
        found = _real(map(Difference, self._fields, self, other))
        return {difference.name: difference for difference in found}

    def __str__(self) -> str:
        parts = (
            self.soc + {"cpu": " (CPU)", "cuda": " (CUDA GPU)"}.get(self.backend or "", ""),
            self.source != "measured" and f"imported from a {self.source}",
            self.series and f"series {self.series}",
            self.filler and f"filler {self.filler}",
        )
        return ", ".join(part for part in parts if part)


def _definition(run: Manifest, op: str) -> Any:
    return next((given for given in run.sweep.operators if given["name"] == op), None)


def _apis(run: Manifest, op: str) -> set[str]:
    """The entry points through which the operator may have been called."""
    if own := _definition(run, op):
        versions = [api for api, *_ in own.get("versions", ())]
    else:
        versions = [entry.api for entry in BUILT_IN[op].entry_points] if op in BUILT_IN else []
    own_apis = set(versions or (f"aclnn{op}", f"aclnnInplace{op}"))
    return own_apis if own_apis & run.libraries.keys() else {*own_apis, THROUGH_TORCH}


def _items(part: Any) -> Any:
    """What is said of single arguments becomes a list, such as `x fill causal`."""
    if not isinstance(part, dict):
        return part
    return [f"{name} {key} {text}" for name, texts in part.items() for key, text in texts.items()]


def _only_in(part: Any, other: Any) -> Any:
    """Of a list, the items that the other lacks, or all if only the order differs."""
    if not isinstance(part, list):
        return part
    return ", ".join(map(str, [item for item in part if item not in (other or ())] or part)) or None


def _edits(old: Manifest, new: Manifest, op: str) -> Iterator[Difference]:
    before, after = _definition(old, op), _definition(new, op)
    for part in MEASURED_PARTS:
        if before.get(part) != after.get(part):
            was, now = _items(before.get(part)), _items(after.get(part))
            yield Difference(f"definition of {op} ({part})", _only_in(was, now), _only_in(now, was))


def code_changes(
    old: Manifest, new: Manifest, op: str | None = None, impl: str | None = None
) -> list[Difference]:
    """Libraries that moved or were rebuilt, and definitions and functions that were edited.

    With `op`, only those that bear on it as `impl` makes it.
    """
    found, apis = [], _apis(new, op) if op else set()
    for name, digest in new.code_digests.items():
        if (op is None or name in (impl, f"{op}.{impl}", f"{op}()")) and old.code_digests.get(
            name, digest
        ) != digest:
            found.append(Difference(f"code of {name}", old.code_digests[name], digest))
    for api, library in new.libraries.items():
        if op is None or api.removesuffix("GetWorkspaceSize") in apis:
            builds = [run.library_digests.get(library or "") for run in (old, new)]
            if old.libraries.get(api, library) != library:
                found.append(Difference("library", old.libraries[api], library))
            elif all(builds) and builds[0] != builds[1]:
                found.append(Difference(f"build of {library}", *builds))
    for name, digest in new.definition_digests.items():
        if op in (None, name) and old.definition_digests.get(name, digest) != digest:
            found += _edits(old, new, name)
    return list({str(difference): difference for difference in found}.values())


def _versions(old: Manifest, new: Manifest) -> list[Difference]:
    return [Difference(name, getattr(old, field), getattr(new, field)) for field, name in VERSIONS.items()]


def _settings(old: Manifest, new: Manifest) -> list[Difference]:
    return [Difference(name, old.settings.get(name), new.settings.get(name)) for name in SETTINGS]


def _real(found: Iterable[Difference]) -> list[Difference]:
    return [difference for difference in found if difference.old != difference.new]


def obstacles(old: Manifest, new: Manifest) -> list[Difference]:
    """What keeps the rows of two runs from being rows of one."""
    unlike = SeriesKey.of(old).unlike(SeriesKey.of(new))
    found = [difference for name, difference in unlike.items() if name not in ("series", *SETTINGS)]
    return _real([*found, *_versions(old, new), *_settings(old, new), *code_changes(old, new)])


def new_versions(old: Manifest, new: Manifest) -> list[str]:
    """As short as a mark on a plot needs them."""
    return [f"{name} {now}" for name, _, now in _real(_versions(old, new)) if now is not None]


def _clock(run: Manifest) -> float | None:
    """The lower reading, since a card that throttles does so by the end."""
    readings = [health.get("clock_mhz") for health in run.health.values()]
    return min((mhz for mhz in readings if isinstance(mhz, int | float) and mhz > 0), default=None)


def likely_causes(old: Manifest, new: Manifest, op: str | None = None, impl: str | None = None) -> str:
    """The column `differences`, the likeliest first. Only the code behind `op` and `impl` counts."""
    code = code_changes(old, new, op, impl)
    found: list[object] = [*_real(_versions(old, new)), *code[:_MOST_OF_CODE]]
    rest = code[_MOST_OF_CODE:]
    if libraries := sum(difference.name.startswith(("library", "build of ")) for difference in rest):
        found.append(f"{libraries} more libraries")
    if len(rest) > libraries:
        found.append(plural(len(rest) - libraries, "more edit"))
    then, now = _clock(old), _clock(new)
    if then and now and abs(now / then - 1) > _CLOCK_SLACK:
        found.append(f"clock {then:.0f} -> {now:.0f} MHz")
    others = [
        Difference("host", old.host.get("name"), new.host.get("name")),
        Difference("card", old.device, new.device),
        Difference("Python", old.python, new.python),
        Difference("aclbench", old.aclbench, new.aclbench),
        *_settings(old, new),
    ]
    for prefix, a, b in (("", old.environment, new.environment), ("label ", old.labels, new.labels)):
        others += [Difference(prefix + name, a.get(name), b.get(name)) for name in sorted({*a, *b})]
    return "; ".join(map(str, [*found, *_real(others)]))
