"""Quantities as people write and read them."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from aclbench.errors import InputError, quote

KIB, MIB, GIB = 2**10, 2**20, 2**30

_SECONDS = {"ms": 0.001, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600}
_PART = r"(\d+(?:\.\d*)?|\.\d+)\s*(ms|sec|s|min|m|h)\s*"


def ungrouped(text: str) -> str | None:
    """The digits of a whole number that may be grouped by commas, such as `16,384`; else None."""
    return text.replace(",", "") if re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+", text, re.ASCII) else None


def comma_remedy(text: str, otherwise: str) -> str:
    """The remedy for text that should be one number: its own if a comma is the trouble."""
    if re.search(r"\d[,\uff0c]\d", text):
        return "write numbers without commas, as 1500 or 1.5"
    return otherwise


def number_or_nan(value: str | float) -> float:
    """NaN fails every test of a range, so one test serves for text that is no number too."""
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def parse_duration(value: str | float) -> float:
    """Seconds, from a number of them or from text such as `90s`, `10m` or `1h30m`."""
    text = str(value).strip().lower()
    if re.fullmatch(f"(?:{_PART})+", text):
        seconds = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_PART, text))
    else:
        seconds = number_or_nan(text)
    if not 0 < seconds < math.inf:
        remedy = comma_remedy(text, "write it like 90s, 10m or 1h30m")
        raise InputError(f"{quote(value)} is not a positive duration; {remedy}")
    return seconds


def significant(value: float, digits: int = 3) -> str:
    """`value` to some significant digits, without an exponent."""
    if value == 0 or not math.isfinite(value):
        return f"{value:g}"
    rounded = float(f"{value:.{digits}g}")
    return f"{value:,.{max(0, digits - 1 - math.floor(math.log10(abs(rounded))))}f}"


def format_bytes(count: float) -> str:
    """A size in binary units: `512 B`, `1.5 MiB`."""
    for unit in ("B", "KiB", "MiB", "GiB", "TiB", "PiB"):
        if abs(count) < 1024 or unit == "PiB":
            break
        count /= 1024
    return f"{count:.0f} {unit}" if abs(count) >= 100 else f"{count:.3g} {unit}"


def count_label(count: float) -> str:
    """`256`, `4Ki`, `1Mi`; a count that is no multiple of such a unit is written out."""
    for power, prefix in ((40, "Ti"), (30, "Gi"), (20, "Mi"), (10, "Ki")):
        if count >= 2**power and count % 2**power == 0:
            return f"{count / 2**power:,.0f}{prefix}"
    return f"{count:,.0f}"


def time_text(us: float, digits: int = 3) -> str:
    return f"{significant(us / 1000, digits)} ms" if abs(us) >= 1000 else f"{significant(us, digits)} us"


def share_text(part: float) -> str:
    """A part is never rounded to none or to all."""
    return "<0.1%" if 0 < part < 0.0005 else ">99.9%" if 0.9995 <= part < 1 - 1e-9 else f"{part:.1%}"


def span(values: Iterable[float], text: Callable[[float], str] = significant, word: str = " to ") -> str:
    """From the least to the greatest, and empty if there are none."""
    ordered = sorted(values)
    return word.join(dict.fromkeys(map(text, ordered[:1] + ordered[-1:])))


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def percent(share: float, decimals: int = 0) -> str:
    """Without the sign, which a column's heading has."""
    return f"{100 * share:,.{decimals}f}"


def threshold_text(share: float) -> str:
    return f"{100 * share:g}%"


def ratio_text(ratio: float) -> str:
    return f"{ratio:.3f}" if 0.01 <= ratio < 10 else significant(ratio)


def and_more(names: Sequence[str], most: int, separator: str = ", ") -> str:
    """`a, b and 3 more`."""
    return separator.join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def tally(counts: Counter[str]) -> str:
    """`90 ok, 6 skipped`."""
    return ", ".join(f"{count:,} {name}" for name, count in counts.most_common())


def listed_with_and(parts: Sequence[str]) -> str:
    return f"{', '.join(parts[:-1])} and {parts[-1]}" if len(parts) > 1 else parts[0]
