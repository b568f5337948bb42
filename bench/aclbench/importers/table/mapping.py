"""`--column` and `--fill`: what the user says of a table that has other headings."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from aclbench.errors import InputError, at, quote, unknown
from aclbench.importers.delimited import column_key
from aclbench.importers.table.timeunits import time_unit
from aclbench.store.schema import ROWS

Pairs = Mapping[str, object] | Iterable[str] | str | None

UNIT = "unit"  # not stored: it is that of the times
TIMES = [name for name in ROWS.names if name.endswith("_us")]
OWN = {column_key(name): name for name in ROWS.names}
ALIASES = {
    "operator": "op",
    "datatype": "dtype",
    "devicetimeus": "device_us",
    "chip": "soc",
    "date": "time",
    "timestamp": "time",
    **dict.fromkeys(("unit", "units", "timeunit", "\u5355\u4f4d"), UNIT),
}
FIELD = re.compile(r"\{([^{}]+)\}")


class Mapped(NamedTuple):
    heading: str  # empty where the table's own column of that name is left out
    unit: str | None = None


@dataclass(frozen=True)
class ColumnMap:
    """Both by our names of the columns."""

    sources: dict[str, Mapped] = field(default_factory=dict)
    fills: dict[str, str] = field(default_factory=dict)  # `FIELD` finds the headings in one

    def __bool__(self) -> bool:
        return bool(self.sources or self.fills)

    @property
    def headings(self) -> list[str]:
        """All that the table must have."""
        fields = (heading for text in self.fills.values() for heading in FIELD.findall(text))
        return [*(source.heading for source in self.sources.values() if source.heading), *fields]


NO_MAP = ColumnMap()


def our_name(heading: str) -> str | None:
    return OWN.get(column_key(heading)) or ALIASES.get(column_key(heading))


def _split(given: Pairs, example: str) -> Iterator[tuple[str, str]]:
    if isinstance(given, Mapping):
        yield from ((str(name), "" if text is None else str(text)) for name, text in given.items())
        return
    for pair in [given] if isinstance(given, str) else given or ():
        name, equals, text = str(pair).partition("=")
        if not (equals and name.strip()):
            raise InputError(f"{quote(pair)} does not begin with a column and =; write it like {example}")
        yield name, text


def _by_name(given: Pairs, example: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for typed, text in _split(given, example):
        if (name := our_name(typed)) is None:
            if meant := our_name(text):
                raise InputError(
                    f"{quote(typed)} is no column of aclbench's, and that comes first; "
                    f"write {quote(f'{meant}={typed}')}"
                )
            usual = (
                "use op, dtype, shape, device_us, soc, impl, unit or another column of `show --format csv`"
            )
            raise unknown("column", typed.strip(), [*ROWS.names, UNIT], usual)
        if found.setdefault(name, text.strip()) != text.strip():
            raise InputError(f"{name} is given as {quote(found[name])} and as {quote(text)}; keep one")
    return found


def _source(name: str, text: str) -> Mapped:
    """A heading may hold a colon, so only a unit after the last one is taken for one."""
    heading, colon, last = text.rpartition(":")
    if not (name in TIMES and colon and (unit := time_unit(last))):
        return Mapped(text)
    if not heading.strip():
        raise InputError(f"{quote(f'{name}={text}')} names no heading; write it like {name}=latency:{unit}")
    return Mapped(heading.strip(), unit)


def _check_fill(name: str, text: str) -> None:
    pair = quote(f"{name}={text}")
    if name in TIMES:
        raise InputError(f"{pair}: a time must come from the table; write --column {name}=HEADING:UNIT")
    if not text:
        raise InputError(f"{pair} has no value; give one, as in dtype=float16")
    if re.search("[{}]", FIELD.sub("", text)):
        raise InputError(f"{pair} has a brace that holds no heading; write it like shape={{M}}x{{N}}")


def parse_column_map(columns: Pairs, fill: Pairs) -> ColumnMap:
    with at("--column"):
        sources = {name: _source(name, text) for name, text in _by_name(columns, "op=kernel_name").items()}
    with at("--fill"):
        fills = _by_name(fill, "dtype=float16")
        for name, text in fills.items():
            _check_fill(name, text)
    return ColumnMap(sources, fills)
