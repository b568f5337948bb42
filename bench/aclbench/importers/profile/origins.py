"""The column `launched_by`: the calls and tensors behind a profile's row, which its id does not all tell."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from pydantic import NonNegativeFloat, PositiveInt, TypeAdapter

from aclbench.errors import InputError
from aclbench.importers.profile.tally import Launches
from aclbench.importers.profile.tensors import Signature
from aclbench.model import Shape
from aclbench.ops.foreign.kernels import Operand
from aclbench.store.schema import Row

_Tensors = list[tuple[str | None, Shape | None, str | None]]
_CELL = TypeAdapter(list[tuple[str | None, PositiveInt, NonNegativeFloat, _Tensors, _Tensors]])
_MOST_INPUTS = 2**16


class Origin(NamedTuple):
    """Some of a row's kernels, with the calls and tensors that they may have had, the likeliest first."""

    calls: int
    total_us: float
    guesses: list[Launches]


def _tensors(operands: Iterable[Operand]) -> _Tensors:
    return [(operand.dtype, operand.shape, operand.format) for operand in operands]


def origins_text(groups: Sequence[Launches]) -> str | None:
    """None where the profile has no shapes, since no case can then be made."""
    if not groups[0].signature.outputs:
        return None
    cell = []
    for group in groups:
        tensors = map(_tensors, (group.signature.inputs, group.signature.outputs))
        cell.append((group.api, len(group.durations_us), round(group.total_us, 6), *tensors))
    return json.dumps(cell, separators=(",", ":"))


def _shape(text: str) -> Shape | None:
    if re.fullmatch(r"-?\d{1,18}(x-?\d{1,18})*", text):
        return tuple(map(int, text.split("x")))
    return () if text == "scalar" else None


def _operands(dtypes: str | None, shapes: str | None, least: int) -> tuple[Operand, ...]:
    """One dtype or shape stands for those of all the tensors."""
    if not (dtypes and shapes):
        return ()
    lists = dtypes.split("+"), shapes.split("+")
    count = max(least, *map(len, lists))
    spread = (texts * count if len(texts) == 1 else texts for texts in lists)
    return tuple(Operand(dtype, _shape(shape)) for dtype, shape in zip(*spread, strict=False))


def _guesses(row: Row) -> Iterator[Launches]:
    """From the other columns. They spell two like inputs as one, and name the call as the API table does."""
    attrs = dict(pair.partition("=")[::2] for pair in (row["attrs"] or "").split(","))
    first = (text and text.partition("+")[0] for text in (row["dtype"], row["shape"]))
    made = (attrs.get(name, like) for name, like in zip(("out", "out_shape"), first, strict=True))
    outputs = _operands(next(made), next(made), 1) if row["out_dtype"] else ()
    stated = attrs.get("inputs", "")
    counts = [min(int(stated), _MOST_INPUTS)] if re.fullmatch(r"\d{1,9}", stated) else [1, 2]
    plain = row["api"] and re.sub(r"^aclnn(Inplace|Inner)", "aclnn", row["api"])
    for api in dict.fromkeys((row["api"], plain)):
        for inputs in dict.fromkeys(_operands(row["dtype"], row["shape"], count) for count in counts):
            yield Launches(Signature(row["op"], inputs, outputs), api, None, (row["device_us"],))


def origins_of(row: Row) -> list[Origin]:
    """Of a timed row. One that was stored without the column is guessed at."""
    if not row["launched_by"]:
        calls = row["calls"] or 1
        return [Origin(calls, row["total_us"] or calls * row["device_us"], list(_guesses(row)))]
    try:
        cell = _CELL.validate_json(row["launched_by"])
    except ValueError:
        raise InputError(
            f"run {row['run_id']}: the column launched_by of {row['case_id']} is damaged; "
            "import the profile itself, or leave that column out"
        ) from None
    origins = []
    for api, calls, total_us, *sides in cell:
        inputs, outputs = (tuple(Operand(*tensor) for tensor in side) for side in sides)
        mean = Launches(Signature(row["op"], inputs, outputs), api, None, (total_us / max(1, calls),))
        origins.append(Origin(calls, total_us, [mean]))
    return origins
