"""Which of a table's headings stands for which of our columns."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from aclbench.errors import InputError, quote
from aclbench.importers.cells import is_blank
from aclbench.importers.delimited import column_key
from aclbench.importers.table.mapping import ALIASES, FIELD, OWN, TIMES, UNIT, ColumnMap
from aclbench.importers.table.timeunits import UNITS, unit_in_heading
from aclbench.ops.sizes import NAME
from aclbench.units import and_more

REQUIRED = ("op", "dtype", "shape", "device_us")
EXPECTED = (
    f"expected a timings table with the columns {', '.join(REQUIRED)} and soc, a run's folder, "
    "or profiler output (kernel_details.csv, op_summary*.csv, OpBasicInfo*.csv, op_statistic*.csv, *.db)"
)

_MOST_LISTED = 30
_FILLS = {"op": "RmsNorm", "dtype": "float16", "shape": "4096x{HEADING}"}


def heading_key(heading: str) -> str:
    """A frame's `size_S` is not the column `sizes`."""
    return heading if re.fullmatch(f"size_{NAME}", heading) else column_key(heading)


class Headings:
    """Refuses a table that lacks a needed column, or a heading that the user named."""

    def __init__(self, place: str, headings: Sequence[str], mapping: ColumnMap) -> None:
        self._place, self._headings, self._fills = place, headings, mapping.fills
        mapped = {n: self._find(f"--column {n}", s.heading) for n, s in mapping.sources.items() if s.heading}
        self._fields = {
            heading: self._find(f"--fill {name}", heading)
            for name, text in mapping.fills.items()
            for heading in FIELD.findall(text)
        }
        self.places = self._by_name(mapping, {*mapped.values()}) | mapped
        """Where each of our columns is."""
        self.units = {n: self._unit(n, mapping.sources[n].unit) for n in mapped if n in TIMES}
        """Of the times that are mapped. None leaves it to each row."""
        self.labels = {name: f"{name} ({quote(headings[at])})" for name, at in mapped.items()}
        """What a message calls a column, where that is more than its name."""
        self.labels |= {name: f"{name} (--fill)" for name in mapping.fills if name not in self.places}
        self.needless_fills = set(mapping.fills)
        if self.units and UNIT not in (*self.places, *mapping.sources):
            self._find_units()
        if missing := [name for name in REQUIRED if name not in (*self.places, *mapping.fills)]:
            raise InputError(f"{place}: has no column {', '.join(missing)}; {self._remedy(missing)}")

    @property
    def _listed(self) -> str:
        return and_more([quote(heading) for heading in self._headings if heading], _MOST_LISTED)

    def _remedy(self, missing: Sequence[str]) -> str:
        flags = " ".join(f"--column {name}=HEADING{':ms' * (name in TIMES)}" for name in missing)
        remedy = f"its headings are {self._listed}. Say which is which with {flags}"
        if lacking := next(
            (name for name in ("dtype", *missing) if name in missing and name in _FILLS), None
        ):
            remedy += f", or give what it lacks, as in --fill {lacking}={_FILLS[lacking]}"
        return remedy if len(missing) < len(REQUIRED) else f"{remedy}. If it is no such table: {EXPECTED}"

    def _matches(self, heading: str) -> list[int]:
        """As it is typed, or else in any spelling."""
        exact = [at for at, own in enumerate(self._headings) if own == heading.strip()]
        key = column_key(heading)
        return exact or [at for at, own in enumerate(self._headings) if key and column_key(own) == key]

    def _find(self, flag: str, heading: str) -> int:
        found, (before, _, last) = self._matches(heading), heading.rpartition(":")
        if len(found) == 1:
            return found[0]
        if found:
            problem = f"the heading {quote(heading)} is there {len(found)} times; rename all but one"
        elif before and self._matches(before):
            problem = f"{quote(last)} is no unit of this column; a time takes {UNITS}, and no other takes any"
        elif re.search(r",\s*\w+=", heading):
            problem = f"{quote(heading)} is no heading; give the flag once for each column"
        else:
            problem = f"there is no heading {quote(heading)}; use one of {self._listed}"
        raise InputError(f"{self._place}: {flag}: {problem}")

    def _by_name(self, mapping: ColumnMap, taken: set[int]) -> dict[str, int]:
        """The columns that need no flag. An alias counts only where the proper name is absent."""
        keys = {at: heading_key(heading) for at, heading in enumerate(self._headings) if at not in taken}
        places: dict[str, int] = {}
        for at, key in keys.items():
            if key in OWN and OWN[key] not in mapping.sources and places.setdefault(OWN[key], at) != at:
                twice = quote(self._headings[places[OWN[key]]])
                raise InputError(f"{self._place}: the column {twice} is there twice; remove one")
        for at, key in keys.items():
            if key in ALIASES and ALIASES[key] not in mapping.sources:
                places.setdefault(ALIASES[key], at)
        return dict(sorted(places.items(), key=lambda pair: pair[1]))

    def _unit(self, name: str, given: str | None) -> str | None:
        heading = self._headings[self.places[name]]
        own = unit_in_heading(heading)
        if given and own and given != own:
            raise InputError(
                f"{self._place}: --column {name}: the unit is {given}, but the heading {quote(heading)} says "
                f"{own}; leave out :{given}, or correct the heading"
            )
        return given or own

    def _find_units(self) -> None:
        """A heading such as `metric_unit`."""
        found = [at for at, text in enumerate(self._headings) if re.search(r"(?i)[\W_]units?$", text)]
        if len(found) == 1:
            self.places[UNIT] = found[0]
            self.labels[UNIT] = f"{UNIT} ({quote(self._headings[found[0]])})"

    @property
    def ignored(self) -> list[str]:
        read = {at for name, at in self.places.items() if name != UNIT or None in self.units.values()}
        return [
            text
            for at, text in enumerate(self._headings)
            if text and at not in {*read, *self._fields.values()}
        ]

    def row(self, place: str, own: dict[str, str], cells: Mapping[int, str]) -> dict[str, str]:
        """A row's `own` cells by our names, with the fills for those that are empty."""

        def field(found: re.Match[str]) -> str:
            if is_blank(cell := cells.get(self._fields[found[1]], "")):
                raise InputError(
                    f"{place}: column {quote(found[1])}: --fill needs a value here; "
                    "give one, or remove the row"
                )
            return cell.strip()

        empty = [name for name in self._fills if is_blank(own.get(name, ""))]
        self.needless_fills.difference_update(empty)
        return own | {name: FIELD.sub(field, self._fills[name]) for name in empty}
