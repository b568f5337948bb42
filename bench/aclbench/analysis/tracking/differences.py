"""What differs between two runs' manifests."""

from __future__ import annotations

import re

from aclbench.store.manifest import Manifest

VERSIONS = {
    "cann": "CANN",
    "driver": "driver",
    "torch_npu": "torch_npu",
    "torch": "torch",
    "cuda": "CUDA",
}
_CLOCK_SLACK = 0.02  # a CPU's clock is never read twice alike
_MOST_LIBRARIES = 2


def _arrow(name: str, old: object, new: object) -> str:
    return f"{name} {'none' if old is None else old} -> {'none' if new is None else new}"


def _clock(run: Manifest) -> float | None:
    """The lower reading, since a card that throttles does so by the end."""
    readings = [health.get("clock_mhz") for health in run.health.values()]
    return min((mhz for mhz in readings if isinstance(mhz, int | float) and mhz > 0), default=None)


def _libraries(old: Manifest, new: Manifest, op: str | None) -> list[str]:
    moved = {
        _arrow("library", old.libraries[api], library): None
        for api, library in new.libraries.items()
        if old.libraries.get(api, library) != library
        and (op is None or re.fullmatch(f"aclnn(Inplace)?{re.escape(op)}(GetWorkspaceSize)?", api))
    }
    more = len(moved) - _MOST_LIBRARIES
    return [*list(moved)[:_MOST_LIBRARIES], *[f"{more} more libraries"] * (more > 0)]


def version_changes(old: Manifest, new: Manifest) -> list[str]:
    """The new versions, as short as a mark on a plot needs them."""
    pairs = ((name, getattr(old, field), getattr(new, field)) for field, name in VERSIONS.items())
    return [f"{name} {now}" for name, then, now in pairs if now is not None and then != now]


def differences(old: Manifest, new: Manifest, op: str | None = None) -> str:
    """The likeliest causes first. Only the libraries of `op` count, if it is given."""
    versions = [(name, getattr(old, field), getattr(new, field)) for field, name in VERSIONS.items()]
    found = [_arrow(*version) for version in versions if version[1] != version[2]]
    found += _libraries(old, new, op)
    then, now = _clock(old), _clock(new)
    if then and now and abs(now / then - 1) > _CLOCK_SLACK:
        found.append(f"clock {then:.0f} -> {now:.0f} MHz")
    others = [
        ("host", old.host.get("name"), new.host.get("name")),
        ("card", old.device, new.device),
        ("Python", old.python, new.python),
        ("aclbench", old.aclbench, new.aclbench),
        *((name, old.settings.get(name), new.settings.get(name)) for name in ("threads", "filler")),
    ]
    for prefix, a, b in (("", old.environment, new.environment), ("label ", old.labels, new.labels)):
        others += [(prefix + name, a.get(name), b.get(name)) for name in sorted({*a, *b})]
    return "; ".join(found + [_arrow(*other) for other in others if other[1] != other[2]])
