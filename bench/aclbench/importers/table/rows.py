"""One line of a timings table as a case and its figures."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import pyarrow as pa

from aclbench.dtypes import DTYPES, ORDINARY, parse_dtype
from aclbench.errors import InputError, quote, unknown
from aclbench.ids import KERNEL, impl_in_id
from aclbench.importers.cells import Dates, Numbers, Shapes, is_blank
from aclbench.importers.table.mapping import UNIT
from aclbench.importers.table.text import TextTable
from aclbench.importers.table.timeunits import MICROSECONDS, UNITS, measures_time, split_unit, time_unit
from aclbench.model import CACHES, MODES, STATUSES, AttrValue, Case, Outcome, default_impl
from aclbench.ops.calls import make_case
from aclbench.ops.catalogue import BUILT_IN, split_name
from aclbench.parsing import values
from aclbench.socs import canonical_soc
from aclbench.store.schema import ROWS, Row

_REALS = [field.name for field in ROWS if pa.types.is_floating(field.type)]
_COUNTS = [field.name for field in ROWS if pa.types.is_integer(field.type)]
# A table could have these headers before they were ours, and must still import.
_LATER = ROWS.names[ROWS.names.index("host") + 1 :]
_CHOICES = {
    "source": ("measured", "table", "profile"),
    "backend": ("npu", "cuda", "cpu"),
    "cache": CACHES,
    "mode": MODES,
    "status": STATUSES,
    "peak_source": ("user", "measured", "table"),
    "peak_tflops_source": ("user", "measured", "derived"),
    "bound": ("memory", "compute"),
}
_CASE_COLUMNS = ("case_id", "op", "inplace", "dtype", "shape", "layout", "attrs", "cache")
_RUN_COLUMNS = ("run_id", "time", "source", "soc", "peak_gbps", "peak_source")
# Types that chips have and the harness does not run. Any other unknown name is taken for a slip.
_FOREIGN_DTYPE = re.compile(
    r"(hifloat|hif|float|fp|mxfp)[468](_?e\dm\d\w*)?|u?int(4|16|32|64)|complex32|[th]f32"
)


@dataclass(frozen=True)
class Timing:
    line: int
    run: Row  # what the line says of its run
    outcome: Outcome
    exported: bool
    """Printed by `show`, so that an empty cell means null and not "work it out"."""

    @property
    def case_id(self) -> str:
        return str(self.outcome.figures.get("case_id", self.outcome.case.id))


def _microseconds(unit: str) -> None:
    if measures_time(unit) and time_unit(unit) != "us":
        raise InputError(
            f"{quote(unit)} conflicts with the column device_us, which is in microseconds; "
            "convert the times and write us, or remove this column if they are microseconds already"
        )


def _layout(text: str) -> str:
    first, *others = values.parse_layouts(text)
    if others:
        raise InputError(f"{quote(text)} is several layouts; give the one that was timed")
    return first


def _choice(name: str) -> Callable[[str], str]:
    def read(text: str) -> str:
        if text.lower() not in _CHOICES[name]:
            raise unknown(name, text, _CHOICES[name])
        return text.lower()

    return read


def _inplace(text: str) -> bool:
    forms = values.parse_inplace(text)
    if len(forms) > 1:
        raise InputError(f"{quote(text)} is two forms, and a row has one time; write yes or no")
    return forms[0]


def _name(text: str) -> str:
    """Full-width letters, as a Chinese keyboard types them, become ASCII."""
    name = unicodedata.normalize("NFKC", text).strip("\0\ufeff\u200b ")
    if not name or any(unicodedata.category(character) == "Cc" for character in name):
        raise InputError(f"{quote(text)} holds a line break or another control character; remove it")
    return name


def _impl(text: str) -> str:
    name = _name(text).rpartition(":")[2]
    if not re.fullmatch(r"[^\s/,]+", name):
        raise InputError(f"{quote(text)} cannot stand in a case's id; write one word, such as triton_rms")
    return name


def _impl_in_id(given: Row) -> str:
    """An id leaves the default out, unless it is a benchmark's function of that name."""
    impl: str = given.get("impl", "")
    return impl if impl_in_id(given) or impl != default_impl(given.get("backend")) else ""


def _operator(text: str) -> tuple[str, bool]:
    known = BUILT_IN.lookup(text)
    name = known.name if known else re.sub(r"^aclnn(Inplace)?(?=.)|(?<=[^_])_$", "", text)
    return name, split_name(text)[1] if known else name != text.removeprefix("aclnn")


def _dtypes(text: str) -> tuple[str, ...]:
    parts = [part.strip().lower().removeprefix("torch.") for part in text.split("+")]
    return tuple(part if _FOREIGN_DTYPE.fullmatch(part) else parse_dtype(part) for part in parts)


def _attrs(text: str, known: bool) -> dict[str, AttrValue]:
    attrs: dict[str, AttrValue] = {}
    for pair in re.split(r"[,;\s]\s*(?=\w+\s*=)", text):
        name, equals, value = (part.strip() for part in pair.partition("="))
        if not (name and equals):
            raise InputError(f"{quote(text)} is not NAME=VALUE; write it like min=0,max=6")
        try:
            attrs[name.lower()] = values.parse_attr_value(name.lower(), value)
        except InputError:
            if known:
                raise
            attrs[name.lower()] = value
    return attrs


class TimingReader:
    def __init__(self, table: TextTable) -> None:
        self._path = table.path
        self._labels, self._units = table.headings.labels, table.headings.units
        times = {split_unit(cell)[0] for cell in table.column(*self._units)}
        self._numbers = numbers = Numbers(table.column(*_REALS, *_COUNTS) | times, table.delimiter)
        # A column of units may as well be of a chip's units, or of a bandwidth's.
        self._rows_have_units = any(map(measures_time, table.column(UNIT)))
        self._shapes = cache(Shapes({cell for cell in table.column("shape") if "=" not in cell}).read)
        self._readers: dict[str, Callable[[str], Any]] = {
            **dict.fromkeys(_REALS, numbers.real),
            **{name: numbers.time for name in _REALS if name.endswith("_us")},
            **dict.fromkeys(("peak_gbps", "peak_tflops"), numbers.time),
            **dict.fromkeys(_COUNTS, cache(numbers.whole)),
            **{name: _choice(name) for name in _CHOICES},
            "mode": lambda text: _choice("mode")(re.sub(r"(?i)^(acl|npu|cuda)[ _-]?(?=graph$)", "", text)),
            "layout": _layout,
            "device": lambda text: numbers.whole(re.sub(r"(?i)^(npu|cuda):", "", text)),
            "time": cache(Dates(table.column("time")).read),
            "inplace": cache(_inplace),
            "soc": cache(lambda text: canonical_soc(_name(text))),
            "op": cache(_name),
            "impl": cache(_impl),
        }
        filled = {
            name: [cell for cell in table.column(name) if not is_blank(cell)]
            for name in _LATER
            if name not in self._labels
        }
        self.foreign = [
            n for n, cells in filled.items() if cells and not any(self._reads(n, c) for c in cells)
        ]
        """Columns of the user's own that have one of our later names, such as a `mode` of train or infer."""

    def _reads(self, column: str, text: str) -> bool:
        try:
            self._readers.get(column, str)(text.strip())
        except InputError:
            return False
        return True

    def _cell(self, line: int, column: str, read: Callable[[str], Any], text: str | None) -> Any:
        try:
            if text is None:
                raise InputError("the value is missing; give one, or remove the row")
            return read(text)
        except InputError as error:
            raise InputError(f"{self._place(line, column)}: {error}") from None

    def _place(self, line: int, column: str) -> str:
        return f"{self._path}:{line}: column {self._labels.get(column, column)}"

    def _unit_of_row(self, text: str) -> str | None:
        if is_blank(text) or not self._rows_have_units:
            return None
        if (unit := time_unit(text)) is None:
            raise InputError(
                f"{quote(text)} is no unit of time that aclbench reads; use {UNITS}, or remove the row"
            )
        return unit

    def _mapped_time(self, column: str, of_row: str | None, text: str) -> float:
        """Its unit may stand in the flag, the heading, the row or the cell, and all of those must agree."""
        (number, of_cell), of_column = split_unit(text), self._units[column]
        if of_column and column != "device_us":  # a column of units is first of all that of the main time
            of_row = None
        units = list(dict.fromkeys(filter(None, (of_column, of_row, of_cell))))
        if not units:
            raise InputError(
                f"{quote(text)} has no unit; put {UNITS} after the heading, "
                f"as in --column {column}=HEADING:ms"
            )
        if len(units) > 1:
            raise InputError(
                f"{quote(text)} is said to be in {' and in '.join(units)}; correct the unit in "
                "--column or in the row, or leave a column of units out with --column unit="
            )
        return self._numbers.time(number, MICROSECONDS[units[0]])

    def _case(self, line: int, given: Row) -> Outcome:
        op, spelled_inplace = self._cell(line, "op", _operator, given.get("op"))
        impl = _impl_in_id(given)
        # A benchmark keeps its own name, even one such as rms_norm that would find an operator.
        benchmark = impl and given["op"] not in BUILT_IN and given.get("source") == "measured"
        if benchmark:
            op, spelled_inplace = given["op"], False
        dtypes = self._cell(line, "dtype", _dtypes, given.get("dtype"))
        if "=" in given.get("shape", ""):
            shapes, sizes = (), self._cell(line, "shape", values.parse_stored_sizes, given["shape"])
        elif benchmark and "shape" not in given:
            shapes, sizes = (), ()
        else:
            shapes, sizes = self._cell(line, "shape", self._shapes, given.get("shape")), ()
        attrs = {}
        if "attrs" in given:
            attrs = self._cell(line, "attrs", lambda text: _attrs(text, op in BUILT_IN), given["attrs"])
        # The catalogue can say nothing of a dtype that it lacks, so such a case goes to it without a name.
        listed = op in BUILT_IN and dtypes[0] in BUILT_IN[op].support.dtypes and not BUILT_IN[op].elementwise
        name = op if all(dtype in (DTYPES if listed else ORDINARY) for dtype in dtypes) else ""
        inplace = spelled_inplace or given.get("inplace", False)
        layout, cache_state = given.get("layout", "contiguous"), given.get("cache", "cold")
        case = make_case(name, dtypes, shapes, inplace, layout, attrs, cache_state, sizes=sizes)
        case = replace(case, mode=given.get("mode", case.mode), impl=impl)
        return Outcome(case, "ok", figures={"op": op, "case_id": replace(case, op=op).id})

    def _kernel(self, line: int, given: Row) -> Outcome:
        """A profile's row is no call, and its columns are kept as they are."""
        for name in ("case_id", "op"):
            self._cell(line, name, str, given.get(name))
        figures = {name: given.get(name) for name in _CASE_COLUMNS} | {"attrs": given.get("attrs", "")}
        return Outcome(Case("", (), ()), "ok", figures=figures)

    def read(self, line: int, cells: dict[str, str]) -> Timing:
        cells = {name: text for name, text in cells.items() if name not in self.foreign}
        unit, readers = cells.pop(UNIT, ""), self._readers
        if "device_us" not in self._units:
            self._cell(line, UNIT, _microseconds, unit)
        if self._units:
            of_row = self._cell(line, UNIT, self._unit_of_row, unit)
            readers = readers | {name: partial(self._mapped_time, name, of_row) for name in self._units}
        given = {
            name: self._cell(line, name, readers.get(name, str), text.strip())
            for name, text in cells.items()
            if not is_blank(text)
        }
        exported = all(name in given for name in ("case_id", "source", "status")) and "peak_gbps" in cells
        is_kernel = given.get("source") == "profile" or given.get("case_id", "").startswith(KERNEL)
        outcome = self._kernel(line, given) if is_kernel else self._case(line, given)
        status = given.get("status", "ok")
        if status == "ok" and "device_us" not in given:
            raise InputError(
                f"{self._place(line, 'device_us')}: {quote(cells.get('device_us', ''))} is not a "
                "number; give the time, or a status such as skipped"
            )
        if given.get("device_us") == 0 and not exported:
            raise InputError(
                f"{self._place(line, 'device_us')}: {quote(cells['device_us'])} is not a time that "
                "a call can take; give the time, or leave it empty with a status such as skipped"
            )
        own = [name for name in cells if name not in (*_CASE_COLUMNS, *_RUN_COLUMNS, "status", "reason")]
        figures = {name: given.get(name) for name in own if exported or name in given}
        if "out_dtype" in given and not exported:
            figures["out_dtype"] = "+".join(self._cell(line, "out_dtype", _dtypes, given["out_dtype"]))
        reason = cells.get("reason") or None
        outcome = Outcome(outcome.case, status, reason, figures | outcome.figures)
        return Timing(line, {name: given[name] for name in _RUN_COLUMNS if name in given}, outcome, exported)
