"""The vendor's test cases: ATK's JSON and TTK's CSV."""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from aclbench.dtypes import parse_dtype
from aclbench.errors import InputError, quote
from aclbench.importers.cases.candidates import NOT_IN_CATALOGUE, Candidate, Inexpressible
from aclbench.importers.cases.fromprofile import operator_of_kernel
from aclbench.importers.delimited import column_key, find_header, lines_of, read_rows
from aclbench.importers.table.text import LIMIT_BYTES, malformed_json
from aclbench.model import AttrValue, Shape
from aclbench.ops.calls import Malformed, make_case, resolve
from aclbench.ops.catalogue import Catalogue, split_name
from aclbench.ops.operator import Operator
from aclbench.ops.rules import broken_rule
from aclbench.ops.signature import misfit, spell_value
from aclbench.sweep.values import parse_shapes
from aclbench.textfile import USE_THE_FLAG, read_text

EXPECTED = (
    "expected profiler output (kernel_details.csv, op_summary*.csv), ATK cases (a JSON array of objects with "
    "aclnn_name and inputs) or TTK cases (a CSV with api_name or op_name, and shapes)"
)
DRAWN = "a scalar is drawn from a range there, and has one value of that range here"
DEFAULTED = "a scalar is NaN or of another kind than the operator takes, and has its default here"
VIEW = "a tensor is a view with strides or an offset there, and contiguous here"

_TTK_NAMES = ("apiname", "opname")
_TTK_SHAPES = ("tensorviewshapes", "inputshapes")
_LONGEST_LITERAL = 10_000


class Tensor(NamedTuple):
    dtype: str
    shape: Shape


class VendorCase(NamedTuple):
    inputs: Sequence[Tensor]
    attrs: dict[str, Any]
    remark: str | None


def _tensor(dtype: object, shape: object) -> Tensor:
    if not isinstance(shape, list | tuple) or not all(type(size) is int for size in shape):
        raise Inexpressible("a tensor is absent, a list of tensors, or has no plain shape")
    if min(shape, default=0) < 0:
        raise Inexpressible("a shape is dynamic")
    try:
        name = parse_dtype(str(dtype))
    except InputError:
        raise Inexpressible(f"aclbench has no dtype {quote(dtype)}") from None
    try:
        return Tensor(name, parse_shapes("x".join(map(str, shape)) or "scalar")[0])
    except InputError:
        raise Inexpressible("a tensor has too many elements") from None


def _attr_named(op: Operator, name: object) -> str | None:
    return next((own for own in op.scalars if column_key(own) == column_key(str(name))), None)


def _spelled(value: object) -> AttrValue:
    return spell_value("+".join(map(str, value)) if isinstance(value, list | tuple) else str(value))


def _candidate(
    name: str, op: Operator | None, read: Callable[[Operator], VendorCase], catalogue: Catalogue
) -> Candidate:
    if op is None:
        return Candidate(name, None, NOT_IN_CATALOGUE)
    if op.arguments:
        return Candidate(name, None, "aclbench makes its arguments from sizes, and cannot take the vendor's")
    try:
        inputs, given, remark = read(op)
        if len(inputs) != len(op.inputs):
            raise Inexpressible(f"has {len(inputs)} tensors in, and {op.name} takes {len(op.inputs)}")
        kinds = {parameter.name: parameter.kind for parameter in op.parameters if parameter.is_value}
        spelled = {key: _spelled(value) for key, value in given.items()}
        attrs = {
            key: value for key, value in spelled.items() if key == "out" or not misfit(kinds[key], value)
        }
        inplace = split_name(name)[1] or op.forms[0]
        dtypes, shapes = [t.dtype for t in inputs], [t.shape for t in inputs]
        case = make_case(op.name, dtypes, shapes, inplace, attrs=attrs, catalogue=catalogue)
        resolve(case, catalogue)
    except (Inexpressible, Malformed) as reason:
        return Candidate(name, None, str(reason))
    # It stays in the sweep, since a disagreement with the vendor is more likely our fault than theirs.
    if rule := broken_rule(case, None, catalogue):
        return Candidate(name, case, f"will be unsupported: {rule}")
    return Candidate(name, case, DEFAULTED if len(attrs) < len(given) else remark)


def _atk_value(entry: dict[str, Any], default: AttrValue) -> tuple[object, bool]:
    """A scalar's value, and whether ATK draws it from a range: then the value nearest to the default."""
    value = entry.get("range_values")
    if isinstance(value, dict):
        value = value.get("mean")
    drawn = isinstance(value, list) and len(value) == 2 and value[0] != value[1]
    if isinstance(value, list) and value:
        is_numeric = all(isinstance(item, int | float) for item in (*value, default))
        value = sorted([*value, default])[1] if drawn and is_numeric else value[0]
    if entry.get("dtype") == "bool" and isinstance(value, int | float):
        value = bool(value)
    elif "int" in str(entry.get("dtype")) and isinstance(value, float) and abs(value) < 2**63:
        value = int(value)
    return value, drawn


def _read_atk(entries: object, op: Operator) -> VendorCase:
    """Arguments go by position unless they have one of our names, since most have none or the C one."""
    if not isinstance(entries, list):
        raise Inexpressible("lists no inputs")
    attrs: dict[str, Any] = {}
    inputs, remark = [], None
    positions = iter([parameter.name for parameter in op.parameters if parameter.is_value])
    for entry in entries:
        items = entry if isinstance(entry, list) else [entry]  # an array is a list of entries
        if not items or not all(isinstance(item, dict) for item in items):
            raise Inexpressible("has an input that is no object")
        first = items[0]
        if str(first.get("type")).startswith("tensor"):
            inputs.append(_tensor(first.get("dtype"), first.get("shape") if first is entry else None))
        elif first.get("name") == "dtype":
            attrs["out"] = _tensor(_atk_value(first, "")[0], ()).dtype
        elif first.get("dtype") != "non_param":
            placed = next(positions, None)
            name = _attr_named(op, first.get("name")) or placed
            if name is None:
                raise Inexpressible(f"has more scalars than {op.name} takes")
            if name in op.scalars:  # the operator derives the others
                values, drawn = zip(*(_atk_value(item, op.scalars[name]) for item in items), strict=True)
                attrs[name] = values
                remark = DRAWN if any(drawn) else remark
    return VendorCase(inputs, attrs, remark)


def _atk_candidates(path: Path, text: str, catalogue: Catalogue) -> list[Candidate]:
    try:
        cases = json.loads(text)
    except json.JSONDecodeError as error:
        raise malformed_json(path, error) from None
    except (RecursionError, ValueError):
        cases = None
    if not isinstance(cases, list) or not any(isinstance(case, dict) and "inputs" in case for case in cases):
        return []
    objects = [case if isinstance(case, dict) else {} for case in cases]
    names = [str(case.get("aclnn_name") or case.get("name") or "unnamed") for case in objects]
    return [
        _candidate(name, catalogue.lookup(name), partial(_read_atk, case.get("inputs")), catalogue)
        for name, case in zip(names, objects, strict=True)
    ]


def _literal(cells: dict[str, str], key: str, kind: type) -> Any:
    """TTK's cells are Python literals. They are parsed, never run."""
    text = re.sub(r"float\(('[^']*')\)", r"\1", cells.get(key, "").strip())
    text = re.sub(r"(?<![\w'\"-])-?(inf|nan)\b(?!['\"])", r"'\g<0>'", text)
    if re.search(r"\d,0\d", text):  # Python reads (1,000) as 1 and 0
        raise Inexpressible("a number has digits grouped by commas")
    try:
        value = ast.literal_eval(text[:_LONGEST_LITERAL]) if text else kind()
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        value = None
    if kind is tuple and isinstance(value, list | str | int):
        value = tuple(value) if isinstance(value, list) else (value,)
    if not isinstance(value, kind):
        raise Inexpressible(f"a cell is not a plain {kind.__name__}")
    return value


def _ttk_tensors(cells: dict[str, str], dtypes_key: str, shapes_key: str) -> list[Tensor]:
    dtypes, shapes = _literal(cells, dtypes_key, tuple), _literal(cells, shapes_key, tuple)
    dtypes = dtypes * len(shapes) if len(dtypes) == 1 else dtypes
    if len(dtypes) != len(shapes):
        raise Inexpressible("has not as many dtypes as shapes")
    return [_tensor(dtype, shape) for dtype, shape in zip(dtypes, shapes, strict=True)]


def _read_ttk(cells: dict[str, str], op: Operator) -> VendorCase:
    if cells.get("isenabled", "").strip().lower() in ("false", "0"):
        raise Inexpressible("disabled in the file")
    if "tensorviewshapes" in cells:  # a call's tensors, in the order of its parameters
        tensors = _ttk_tensors(cells, "tensordtypes", "tensorviewshapes")
        inputs, outputs = tensors[: len(op.inputs)], tensors[len(op.inputs) :]
        if len(outputs) > len(op.output_parameters):
            inputs = tensors[: -len(op.output_parameters) or None]
        out_dtypes = [tensor.dtype for tensor in outputs]
    else:
        inputs = _ttk_tensors(cells, "inputdtypes", "inputshapes")
        out_dtypes = [_tensor(dtype, ()).dtype for dtype in _literal(cells, "outputdtypes", tuple)]
    attrs: dict[str, Any] = {"out": out_dtypes[0]} if out_dtypes else {}
    given = _literal(cells, "attributes", dict)
    for key, value in given.items():
        # The C names end in ours: clipValueMin is min.
        name = _attr_named(op, key) or next((n for n in op.scalars if str(key).lower().endswith(n)), None)
        if name:
            attrs[name] = value
        elif key not in ("dtype", "dst_type"):  # which the output's dtype says too
            raise Inexpressible(f"{op.name} has no attribute {quote(key)}")
    is_view = any(
        re.search(r"[1-9]", cells.get(key, "")) for key in ("tensorviewstrides", "tensorviewoffsets")
    )
    return VendorCase(inputs, attrs, VIEW if is_view else None)


def _ttk_candidates(path: Path, text: str, catalogue: Catalogue) -> list[Candidate]:
    header = find_header(text, lambda keys: bool(keys & {*_TTK_SHAPES} and keys & {*_TTK_NAMES}))
    if header is None:
        raise InputError(f"{path}: has no header that aclbench knows; {EXPECTED}")
    keys, candidates = header.keys, []
    for _, row in read_rows(path, lines_of(text), header, _TTK_NAMES, _TTK_SHAPES):
        cells = dict(zip_longest(keys, row, fillvalue=""))
        name = (cells.get("apiname") or cells.get("opname") or "unnamed").strip()
        op = catalogue.lookup(name) or operator_of_kernel(name.title().replace("_", ""), catalogue)
        candidates.append(_candidate(name, op, partial(_read_ttk, cells), catalogue))
    return candidates


def vendor_candidates(path: Path, catalogue: Catalogue, encoding: str | None = None) -> list[Candidate]:
    text = read_text(path, LIMIT_BYTES, encoding, USE_THE_FLAG)
    read = _atk_candidates if text.lstrip().startswith(("[", "{")) else _ttk_candidates
    if not (candidates := read(path, text, catalogue)):
        raise InputError(f"{path}: holds no test case; {EXPECTED}")
    return candidates
