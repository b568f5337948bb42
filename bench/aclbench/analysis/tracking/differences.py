"""What differs between two runs' manifests."""

from __future__ import annotations

from aclbench.store.differences import Difference, code_changes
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


def _clock(run: Manifest) -> float | None:
    """The lower reading, since a card that throttles does so by the end."""
    readings = [health.get("clock_mhz") for health in run.health.values()]
    return min((mhz for mhz in readings if isinstance(mhz, int | float) and mhz > 0), default=None)


def _code(old: Manifest, new: Manifest, op: str | None) -> list[str]:
    changes = list(map(str, code_changes(old, new, op)))
    more = len(changes) - _MOST_LIBRARIES
    return changes if more <= 0 else [*changes[:_MOST_LIBRARIES], f"{more} more libraries"]


def version_changes(old: Manifest, new: Manifest) -> list[str]:
    """The new versions, as short as a mark on a plot needs them."""
    pairs = ((name, getattr(old, field), getattr(new, field)) for field, name in VERSIONS.items())
    return [f"{name} {now}" for name, then, now in pairs if now is not None and then != now]


def differences(old: Manifest, new: Manifest, op: str | None = None) -> str:
    """The likeliest causes first. Only the library and the definition of `op` count."""
    versions = [(name, getattr(old, field), getattr(new, field)) for field, name in VERSIONS.items()]
    found = [str(Difference(*version)) for version in versions if version[1] != version[2]]
    found += _code(old, new, op)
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
    return "; ".join(found + [str(Difference(*other)) for other in others if other[1] != other[2]])
