"""Numbers, shapes and dates as people in any country type them.

`1,234` and `01/02/2026` each have two readings. The other cells of the table usually settle which is meant;
where they do not, the cell is refused.
"""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal

import pandas as pd

from aclbench.errors import InputError, quote
from aclbench.model import Shape
from aclbench.parsing.values import parse_shapes

# No clock is finer and no call longer, and within these every figure that follows from a time is finite.
LEAST_US, MOST_US = 1e-9, 1e15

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
_CROSS = re.compile(r"[xX\u00d7]|(?<!\*)\*(?!\*)")
_YEAR_LAST = re.compile(r"(\d{1,2})([/.-]) ?(\d{1,2})\2 ?(\d{4}|\d\d)(?!\d),?(.*)")
_SPREADSHEET_EPOCH = datetime(1899, 12, 30, tzinfo=timezone.utc)


class Ambiguous(InputError):
    """A number with two readings, which the other cells do not settle."""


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
        raise Ambiguous(f"{quote(text)} may be {low} or {high}; write {low}0 or {high}")

    def real(self, text: str) -> float:
        return float(self._read(text, whole=False))

    def time(self, text: str, us_each: Decimal | int = 1) -> float:
        """In microseconds, from a number of units that last `us_each`."""
        value = self._read(text, whole=False) * us_each
        if value and not LEAST_US <= float(value) <= MOST_US:
            raise InputError(
                f"{quote(text)} is outside {LEAST_US / float(us_each):g} to {MOST_US / float(us_each):g}; "
                "check the figure and its unit"
            )
        return float(value)

    def whole(self, text: str) -> int:
        value = self._read(text, whole=True)
        if value >= 2**63 or value % 1:
            raise InputError(f"{quote(text)} is not a whole number below 2^63; write it like 4096")
        return int(value)


class Shapes:
    """Tells the shape `128,128` from the size 65,536 that a spreadsheet has grouped."""

    def __init__(self, cells: Iterable[str]) -> None:
        parts = {part.strip() for cell in cells for part in _plain(cell).split("+")}
        self._groups = any(_GROUPED.fullmatch(part) and ",0" in part for part in parts)
        self._lists = any(
            re.fullmatch(r"\d+(, ?\d+)+", part) and not _GROUPED.fullmatch(part) for part in parts
        )

    def _sizes(self, part: str) -> list[str] | None:
        """None if its commas may as well group digits as part axes."""
        inner = re.sub(r"^[(\[]|,?[)\]]$", "", part).strip().removesuffix(",")
        sizes = [size.strip() for size in _CROSS.split(inner)]
        if len(sizes) > 1:  # crosses part the axes, so commas do not
            return None if any("," in size and not _GROUPED.fullmatch(size) for size in sizes) else sizes
        if _GROUPED.fullmatch(part) and "," in part:
            if ",0" in part or (self._groups and not self._lists):
                return sizes
            if self._groups or not self._lists:
                return None
        elif re.search(r",0\d", inner) or (", " in inner and re.search(r"(?<!\d)\d{1,3},\d{3}(?!\d)", inner)):
            return None
        return [size.strip() for size in inner.split(",")]

    def read(self, text: str) -> tuple[Shape, ...]:
        shapes = []
        for part in map(str.strip, re.sub(r"^(\d+)\.0{1,2}$", r"\1", _plain(text)).split("+")):
            sizes = self._sizes(part)
            if sizes is None:
                raise InputError(
                    f"{quote(text)} may be one size or several; "
                    f"write {part.replace(',', '')} or {part.replace(',', 'x')}"
                    if _GROUPED.fullmatch(part)
                    else f"{quote(text)} has commas that may group digits or part axes; write it like 1024x16"
                )
            shape = "x".join(re.sub(r"\D", "", size) if _GROUPED.fullmatch(size) else size for size in sizes)
            shapes.append(shape or part)
        return parse_shapes("+".join(shapes))


def _days(match: re.Match[str]) -> dict[str, date]:
    """The date for each order of day, month and year under which it is one."""
    first, second, last = int(match[1]), int(match[3]), int(match[4])
    year = last if len(match[4]) == 4 else 2000 + last
    orders = {"dmy": (year, second, first), "mdy": (year, first, second)}
    if len(match[1]) == len(match[4]):
        orders["ymd"] = (2000 + first, second, last)
    days = {}
    for order, parts in orders.items():
        with suppress(ValueError):
            days[order] = date(*parts)
    return days


class Dates:
    """Reads dates in the order of day, month and year that a table's own cells show. No zone means UTC."""

    def __init__(self, cells: Iterable[str]) -> None:
        self._orders = {"dmy", "mdy", "ymd"}
        for cell in cells:
            if (match := _YEAR_LAST.fullmatch(_plain(cell))) and (days := _days(match)):
                # A year written in full says nothing of where one of two digits stands.
                self._orders &= {*days, "ymd"} if len(match[4]) == 4 else {*days}

    def _year_first(self, text: str) -> str:
        match = _YEAR_LAST.fullmatch(text)
        if not match:
            return text
        days = _days(match)
        days = {order: day for order, day in days.items() if order in self._orders} or days
        if match[2] == "." and "dmy" in days:
            days.pop("mdy", None)
        readings = list(dict.fromkeys(map(str, days.values())))
        if len(readings) > 1:
            first = "the year first or last" if "ymd" in days else "the day or the month first"
            raise InputError(f"{quote(text)} may have {first}; write {' or '.join(readings)}")
        return readings[0] + match[5] if readings else ""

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
