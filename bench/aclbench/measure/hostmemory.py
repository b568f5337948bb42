"""How much memory this process may still take."""

from __future__ import annotations

import re
import resource
from pathlib import Path

import psutil

# The limit, the use and the statistics of a container, under cgroup v2 and v1.
_CGROUPS = (
    (Path("/sys/fs/cgroup"), "memory.max", "memory.current"),
    (Path("/sys/fs/cgroup/memory"), "memory.limit_in_bytes", "memory.usage_in_bytes"),
)


def _container_bytes() -> int | None:
    for folder, limit, used in _CGROUPS:
        try:
            left = int((folder / limit).read_text()) - int((folder / used).read_text())
            cached = re.findall(
                r"^(?:total_)?inactive_file (\d+)", (folder / "memory.stat").read_text(), re.M
            )
        except (OSError, ValueError):  # no such controller, or the limit is "max"
            continue
        return left + max(map(int, cached), default=0)
    return None


def available_bytes() -> int:
    """The least of what the host, the container and `ulimit -v` leave."""
    limits = [psutil.virtual_memory().available, _container_bytes()]
    address_space = resource.getrlimit(resource.RLIMIT_AS)[0]
    if address_space != resource.RLIM_INFINITY:
        limits.append(address_space - psutil.Process().memory_info().vms)
    return max(0, min(limit for limit in limits if limit is not None))
