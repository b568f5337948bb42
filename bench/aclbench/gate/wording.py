"""How a metric, its figure and its change are written for people."""

from __future__ import annotations

from collections.abc import Sequence

from aclbench.gate.timeline import DEVICE, WORKSPACE
from aclbench.units import format_bytes, significant

METRIC_NAMES = {DEVICE: "device", "query_us": "query", "launch_us": "launch", WORKSPACE: "workspace"}


def percent(change: float | None) -> str:
    """None is growth from nothing."""
    if change is None:
        return "from 0"
    return f"{change:+,.0%}" if abs(change) >= 0.0995 else f"{change:+.1%}"


def percent_range(changes: Sequence[float]) -> str:
    """The smallest change first, or the lowest if they go both ways."""
    if not changes:
        return percent(None)
    ends = sorted((min(changes), max(changes)), reverse=max(changes) < 0)
    return " to ".join(dict.fromkeys(map(percent, ends)))


def constant_text(time_us: float) -> str:
    return f"a constant {'+' if time_us > 0 else ''}{significant(time_us, 2)} us"


def amount(value: float, metric: str) -> str:
    return format_bytes(value) if metric == WORKSPACE else f"{significant(value)} us"
