"""How a metric, its figure and its change are written for people."""

from __future__ import annotations

from aclbench.gate.timeline import DEVICE, WORKSPACE
from aclbench.units import format_bytes, significant

METRIC_NAMES = {DEVICE: "device", "query_us": "query", "launch_us": "launch", WORKSPACE: "workspace"}


def percent(change: float | None) -> str:
    """None is growth from nothing."""
    if change is None:
        return "from 0"
    return f"{change:+,.0%}" if abs(change) >= 0.0995 else f"{change:+.1%}"


def amount(value: float, metric: str) -> str:
    return format_bytes(value) if metric == WORKSPACE else f"{significant(value)} us"
