"""The units in which a table may give its times."""

from __future__ import annotations

import re
from decimal import Decimal

from aclbench.importers.delimited import column_key

MICROSECONDS = {"ns": Decimal("0.001"), "us": Decimal(1), "ms": Decimal(1000), "s": Decimal(10**6)}
UNITS = "ns, us, ms or s"

_PREFIXES = {"ns": "n nano \u7eb3", "us": "u micro \u5fae", "ms": "m milli \u6beb"}
_SECONDS = ("s", "sec", "secs", "second", "seconds", "\u79d2")
_SPELLINGS = dict.fromkeys(_SECONDS, "s") | {
    prefix + word: unit
    for unit, prefixes in _PREFIXES.items()
    for prefix in prefixes.split()
    for word in _SECONDS
}
_UNREAD = re.compile(r"(p|pico)(s|secs?|seconds?)|min|cycles?|ticks?")
_LAST_WORD = re.compile(r"(?<=[\d\s.,])[^\W\d_]{1,12}$")


def time_unit(text: str) -> str | None:
    """The key in `MICROSECONDS` of any spelling, such as `msec` or `(ms)`."""
    return _SPELLINGS.get(column_key(text))


def measures_time(text: str) -> bool:
    """Also where it cannot be converted, as cycles cannot."""
    return bool(time_unit(text) or _UNREAD.fullmatch(column_key(text)))


def unit_in_heading(heading: str) -> str | None:
    """That of `Latency (ms)`, `time_ms` or `ms/call`. A rate such as `GB/s` has none."""
    words = re.findall(
        r"[^\W\d_]+", re.split(r"(?i)/(?!\s*[mnu\u00b5\u03bc]s\b)|(?<![a-z])per(?![a-z])", heading)[0]
    )
    units = {unit for word in words if (len(word) > 1 or word == "s") and (unit := time_unit(word))}
    return units.pop() if len(units) == 1 else None


def split_unit(cell: str) -> tuple[str, str | None]:
    """The number and the unit of `0.02 ms`."""
    word = _LAST_WORD.search(cell.strip())
    unit = time_unit(word[0]) if word else None
    return (cell.strip()[: word.start()], unit) if word and unit else (cell, None)
