"""Commas part the items of a list, and people also group digits with them. This tells the two apart.

A comma is never taken to group digits: text that looks as if one did is refused, or read as a list with a
warning. A comma with a space after it always parts a list.
"""

from __future__ import annotations

import logging
import re
import unicodedata
from collections.abc import Callable, Sequence

from aclbench.errors import InputError, at, quote
from aclbench.units import ungrouped

log = logging.getLogger(__name__)

# Lone numbers match too, so that a run never begins inside one, as at the 10 of `2^10,512`.
_NUMBER = r"\d[\d_]*(?:\.\d+)?(?:e[+-]?\d+)?(?:(?:\^|\*\*)\d+)?"
_RUN = re.compile(f"{_NUMBER}(?:,{_NUMBER})*", re.ASCII | re.IGNORECASE)
_PADDED = re.compile(r",0\d", re.ASCII)
_MOST_WARNINGS = 3


def _is_power(number: int) -> bool:
    return number.bit_count() == 1


def _joined(parts: Sequence[str]) -> int | None:
    digits = ungrouped(",".join(parts).partition(".")[0]) if len(parts) <= 7 else None
    return None if digits is None or "." in "".join(parts[:-1]) else int(digits)


def _is_unlikely_list(run: str) -> bool:
    """One number would be a multiple of 1024, which the items of a list seldom spell by chance."""
    parts = run.split(",")
    whole = _joined(parts)
    return bool(whole and whole % 1024 == 0 and "." not in run and any(int(part) % 64 for part in parts))


def _is_doubtful(run: str) -> bool:
    """It may be one number and its items are not all round, or some neighbours spell a power of two."""
    parts = run.split(",")
    if _joined(parts) and not all(p.isdigit() and (_is_power(int(p)) or int(p) % 64 == 0) for p in parts):
        return True
    near = (parts[start : start + count] for count in (2, 3, 4) for start in range(len(parts) - count + 1))
    return any(_is_power(_joined(some) or 0) for some in near)


def _both_readings(text: str, suspect: Callable[[str], object], between: str) -> str | None:
    """What to say of the runs of numbers that are `suspect`, if there are any."""
    plain = unicodedata.normalize("NFKC", text).strip()
    runs = [run for run in _RUN.findall(plain) if "," in run and suspect(run)]
    if not runs:
        return None
    shown = plain if len(plain) <= 60 else runs[0][:200]

    def respelled(spell: Callable[[str], str]) -> str:
        return quote(_RUN.sub(lambda run: spell(run[0]) if run[0] in runs[:30] else run[0], shown))

    several = respelled(lambda run: re.sub(r",(0+(?=\d))?", between, run))
    if all(_joined(run.split(",")) for run in runs):
        one = respelled(lambda run: run.replace(",", ""))
        return f"{quote(shown)} may have grouped digits or be a list; write {one} or {several}"
    return (
        f"{quote(shown)} may have a comma inside a number or be a list; "
        f"write numbers like 16384 or 0.05, or the list as {several}"
    )


def refuse_padded(text: str, between: str = ", ") -> None:
    """Refuse `1,048,576` and `0,05`: no item of a list begins with a needless zero."""
    if "," in text and (message := _both_readings(text, _PADDED.search, between)):
        raise InputError(message)


class Commas:
    """Checks what a person typed in one file or on one command line."""

    def __init__(self) -> None:
        self._warnings = 0

    def check(self, text: str, place: str, shape: bool = False) -> None:
        """`text` holds numbers. A shape in brackets, as programs print it, says that it is a list."""
        text = text.replace("\uff0c", ",")
        if "," not in text:
            return
        between = "x" if shape else ", "
        bracketed = shape and text.lstrip().startswith(tuple("[(\uff08"))
        with at(place):
            refuse_padded(text, between)
            if not bracketed and (message := _both_readings(text, _is_unlikely_list, between)):
                raise InputError(message)
        if self._warnings < _MOST_WARNINGS and (message := _both_readings(text, _is_doubtful, between)):
            self._warnings += 1
            last = " (later ones are not named)" if self._warnings == _MOST_WARNINGS else ""
            log.warning("%s: %s. It is taken for a list%s", place, message, last)
