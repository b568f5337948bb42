"""Numbers, shapes and dates as people in any country type them.

`1,234` and `01/02/2026` each have two readings. The other cells of the table usually settle which is meant;
where they do not, the cell is refused.
"""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Iterable
from datetime import datetime, timedelta, timezone
from decimal import Decimal

import pandas as pd

from aclbench.errors import InputError, quote
from aclbench.model import Shape
from aclbench.sweep.values import parse_shapes

_BLANKS = {"", "-", "--", "\u2013", "\u2014", "n/a", "na", "#n/a", "nan", "null", "none", "<na>"}
_NUMBERS = {
    mark: re.compile(
        rf"[+-]?(?=\{mark}?\d)(\d*|[1-9]\d{{0,2}}(?:(?:[{group} '\u2019_]\d\d)*[{group} '\u2019_]\d{{3}})+)"
        rf"(\{mark}\d*)?(e[+-]?\d{{1,3}})?",
        re.ASCII,
    )
    for mark, group in (".,", ",.")
}
_GROUPED = re.compile(r"[1-9]\d{0,2}([,. '\u2019])\d{3}(\1\d{3})*")
_YEAR_LAST = re.compile(r"(\d{1,2})([/.-]) ?(\d{1,2})\2 ?(\d{4}|\d\d)(?!\d),?(.*)")
_SPREADSHEET_EPOCH = datetime(1899, 12, 30, tzinfo=timezone.utc)


def is_blank(text: str) -> bool:
    return text.strip().lower() in _BLANKS


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).replace("\u2212", "-").strip().lstrip("'")


def _readings(text: str) -> dict[str, Decimal]:
    """The cell's value for each decimal mark under which it is a number."""
    plain = _plain(text).lower().removesuffix("us").removesuffix("\u03bcs").rstrip()
    return {
        mark: Decimal(re.sub(rf"[^\de+\-{mark}]", "", plain).replace(",", "."))
        for mark, pattern in _NUMBERS.items()
        if pattern.fullmatch(plain)
    }


class Numbers:
    """Reads numbers with the decimal mark that a table's own cells show."""

    def __init__(self, cells: Iterable[str], delimiter: str, three_decimals: bool = False) -> None:
        """`three_decimals` says that the writer prints so many, which settles `1,234` as a last resort."""
        self._three_decimals = three_decimals
        marks = {mark for cell in cells if len(found := _readings(cell)) == 1 for mark in found}
        self.mark = next(iter(marks)) if len(marks) == 1 else None
        # Semicolons are what a spreadsheet writes where the comma is the decimal mark.
        self._point_is_usual = not marks and delimiter != ";"

    def _read(self, text: str, whole: bool) -> Decimal:
        readings = _readings(text)
        if not readings or math.isinf(max(readings.values(), key=abs)):
            raise InputError(f"{quote(text)} is not a number; write it like {'4096' if whole else '12.5'}")
        low, high = min(readings.values()), max(readings.values())
        if low < 0:
            raise InputError(f"{quote(text)} is negative; give a value of 0 or more")
        if low == high or (whole and low % 1):
            return high
        if self.mark:
            return readings[self.mark]
        if self._three_decimals or (self._point_is_usual and "," not in text):
            return low
        raise InputError(f"{quote(text)} may be {low} or {high}; write {low}0 or {high}")

    def real(self, text: str) -> float:
        return float(self._read(text, whole=False))

    def whole(self, text: str) -> int:
        value = self._read(text, whole=True)
        if value >= 2**63 or value % 1:
            raise InputError(f"{quote(text)} is not a whole number below 2^63; write it like 4096")
        return int(value)


class Shapes:
    """Tells the shape `128,128` from the size 65,536 that a spreadsheet has grouped."""

    def __init__(self, cells: Iterable[str]) -> None:
        texts = {_plain(cell) for cell in cells}
        self._groups = any(_GROUPED.fullmatch(text) and ",0" in text for text in texts)
        self._lists = any(
            re.fullmatch(r"\d{4,}|\d+(, ?\d+)+", text) and not _GROUPED.fullmatch(text) for text in texts
        )
        self._crosses = any("x" in text.lower() for text in texts)

    def read(self, text: str) -> tuple[Shape, ...]:
        plain = re.sub(r"^(\d+)\.0{1,2}$", r"\1", _plain(text))
        grouped = _GROUPED.fullmatch(plain)
        if not grouped:
            return parse_shapes(plain)
        size = re.sub(r"\D", "", plain)
        if grouped[1] != "," or ",0" in plain or (self._groups and not self._lists):
            return parse_shapes(size)
        if not self._groups and (self._lists or not self._crosses):
            return parse_shapes(plain)
        raise InputError(
            f"{quote(text)} may be one size or several; write {size} or {plain.replace(',', 'x')}"
        )


class Dates:
    """Reads dates in the order of day and month that a table's own cells show. No zone means UTC."""

    def __init__(self, cells: Iterable[str]) -> None:
        pairs = [(int(m[1]), int(m[3])) for cell in cells if (m := _YEAR_LAST.fullmatch(_plain(cell)))]
        self._day_first = {first > 12 for first, second in pairs if max(first, second) > 12}

    def _year_first(self, text: str) -> str:
        match = _YEAR_LAST.fullmatch(text)
        if not match:
            return text
        first, second, year = int(match[1]), int(match[3]), match[4].rjust(3, "0").rjust(4, "2")
        if max(first, second) > 12 or first == second:
            day_first = first > 12
        elif len(self._day_first) == 1:
            day_first = True in self._day_first
        elif match[2] == ".":
            day_first = True
        else:
            raise InputError(
                f"{quote(text)} may have the day or the month first; "
                f"write {year}-{second:02}-{first:02} or {year}-{first:02}-{second:02}"
            )
        day, month = (first, second) if day_first else (second, first)
        return f"{year}-{month:02}-{day:02}{match[5]}"

    def read(self, text: str) -> datetime:
        plain = re.sub(r"(\d+)\u5e74(\d+)\u6708(\d+)\u65e5 ?", r"\1-\2-\3 ", _plain(text)).strip()
        if re.fullmatch(r"[3-6]\d{4}([.,]\d+)?", plain):  # a spreadsheet's count of days
            return _SPREADSHEET_EPOCH + timedelta(seconds=round(float(plain.replace(",", ".")) * 86400))
        if re.fullmatch(r"1\d{9}(\d{3}|\.\d+)?", plain):  # Unix seconds or milliseconds
            seconds = float(plain)
            return datetime.fromtimestamp(seconds / 1000 if seconds > 1e11 else seconds, timezone.utc)
        # pandas reads `UTC+8` the POSIX way, as eight hours behind.
        plain = re.sub(r"(?:UTC|GMT)(?=[+-])", "", self._year_first(plain))
        try:
            # Without a year pandas would fill in today's date.
            time = pd.Timestamp(plain) if re.search(r"\d{4}|^\d+-[A-Za-z]{3}-\d\d", plain) else None
        except (ValueError, OverflowError):
            time = None
        if time is None or not 1970 <= time.year < 2200:
            raise InputError(f"{quote(text)} is not a date; write it like 2026-03-31 or 2026-03-31T02:00:00Z")
        zoned = time.tz_convert("UTC") if time.tzinfo else time.tz_localize("UTC")
        return zoned.to_pydatetime(warn=False)
