"""A model's step, as `run`, `show`, `compare`, `ab`, `check` and the page tell it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import pandas as pd

from aclbench.analysis.compare import RUN_NAMES
from aclbench.analysis.sides import Pair, chip_name
from aclbench.analysis.step import Step, coverage_of, run_steps
from aclbench.render.blocks import Column, Statement, Table
from aclbench.store.manifest import Manifest
from aclbench.store.schema import Row, records
from aclbench.units import plural, significant, tally
from aclbench.views.columns import CALLS, number, share

_MOST_OPERATORS = 5
_SLIGHT = 0.1  # of a change, below which one in the other direction is left to the details
_SUM = "This is a sum of operators' times, without communication, overlap or host gaps."

# A sentence, its own details, those that it may share with the others, and a table.
_Told = tuple[str, list[str], list[str], Table | None]


@dataclass(frozen=True)
class _Unit:
    name: str
    us: float

    @classmethod
    def of(cls, us: float) -> _Unit:
        return cls("ms", 1000) if abs(us) >= 1000 else cls("us", 1)

    def figure(self, us: float, digits: int = 3) -> str:
        return significant(us / self.us, digits)


def _time(us: float, digits: int = 3) -> str:
    unit = _Unit.of(us)
    return f"{unit.figure(us, digits)} {unit.name}"


def _span(first: float, word: str, second: float, digits: int = 3) -> str:
    """`212 to 231 ms`, in one unit."""
    unit = _Unit.of(max(first, second))
    return f"{unit.figure(first, digits)} {word} {unit.figure(second, digits)} {unit.name}"


def _signed(us: float) -> str:
    return f"{'-' if us < 0 else '+'}{_time(abs(us), 2)}"


def _percent(part: float) -> str:
    """A part is never rounded to none or to all."""
    return "under 0.1%" if 0 < part < 0.001 else "over 99.9%" if 0.999 < part < 1 else f"{part:.1%}"


def on_device(run: Manifest) -> str:
    """Only an NPU goes without saying."""
    return f" on {chip_name(run)}" if run.backend in ("cpu", "cuda") else ""


def _subject(step: Step, where: str, several: bool, narrowed: bool) -> str:
    what = "part of a step" if narrowed or step.summed != step.whole else "a step"
    variant = f" ({step.variant})" if step.variant and (several or step.variant != "cold") else ""
    return f"Device time of {what}{variant}{where}"


def _why_absent(run: Manifest) -> str:
    causes = [
        run.shard and f"in a shard other than {run.shard['index']}/{run.shard['count']}",
        not run.complete and "not reached by this incomplete run",
    ]
    return ", or ".join([*(cause for cause in causes if cause), "not chosen"])


def _left_out(step: Step, untimed: str) -> Iterator[str]:
    """`untimed` counts the cases that have a row and are not in the sum."""
    summed, whole = step.summed, step.whole
    if step.of_profiles:
        return
    if summed == whole:
        kind = "cold case" if step.variant == "cold" else "case"
        yield f"It adds up {plural(summed.calls, 'call')} of {plural(summed.cases, kind)}."
        return
    absent = whole.cases - summed.cases - len(step.untimed)
    causes = ([untimed] if len(step.untimed) else []) + (
        [f"{absent:,} {_why_absent(step.run)}"] if absent else []
    )
    yield (
        f"It leaves out {whole.cases - summed.cases:,} of the step's {plural(whole.cases, 'case')}, with "
        f"{_percent(1 - summed.calls / whole.calls)} of its calls{': ' if causes else ''}{'; '.join(causes)}."
    )


def _covered(step: Step, narrowed: bool) -> Iterator[str]:
    if narrowed:
        yield "The filters leave out some of the run's rows."
    if step.run.source == "profile":
        return
    if entries := step.run.sweep.get("step_size", {}).get("entries_of_several"):
        yield (
            f"Each case counts with all the calls of its entry, and {entries:,} of the sweep's entries "
            "stand for several cases. If those are alternatives, the sum is too high."
        )
    coverage, part = coverage_of(step.run), step.summed.calls / step.whole.calls
    if coverage.share is None:
        yield "The run does not say how much of the model its cases cover."
    elif coverage.of == "calls":
        own = f", and this sum {_percent(coverage.share * part)}" if part < 1 else ""
        yield f"The sweep covers {_percent(coverage.share)} of the model's recorded calls{own}."
    else:
        own = ", and this sum less than that" if part < 1 else ""
        yield f"The sweep covers {_percent(coverage.share)} of the compute time in the model's profile{own}."
    if coverage.communication_us:
        yield f"The profile also had {_time(coverage.communication_us)} of communication, which is left out."


def _statements(found: Sequence[_Told]) -> list[Statement]:
    """What several share is said once."""
    said: set[str] = set()
    statements = []
    for text, own, shared, table in found:
        statements.append(
            Statement(text, [*own, *(one for one in shared if one not in said)], table, leads=True)
        )
        said.update(shared)
    return statements


def _first_operators(operators: pd.DataFrame) -> list[Row]:
    """The others are summed in one row."""
    rows = list(records(operators[: _MOST_OPERATORS + (len(operators) == _MOST_OPERATORS + 1)]))
    if len(rest := operators[len(rows) :]):
        sums = {name: rest[name].sum() for name in rows[0] if name != "op"}
        rows.append({**sums, "calls": int(sums["calls"]), "op": f"({len(rest):,} more)"})
    return rows


def _is_narrowed(rows: int, run: Manifest) -> bool:
    """For an import, which does not know the size of its step."""
    return "step_size" not in run.sweep and run.complete and rows < run.cases


def run_step(rows: pd.DataFrame, run: Manifest) -> list[Statement]:
    """The step of one run, and the operators that make it up."""
    steps, narrowed = run_steps(rows, run), _is_narrowed(len(rows), run)
    found: list[_Told] = []
    for step in steps:
        subject = _subject(step, on_device(run), len(steps) > 1, narrowed)
        own = list(_left_out(step, tally(Counter(step.untimed["status"]))))
        if step.timed.empty:
            found.append((f"{subject}: not known, since no case was timed.", own, [], None))
            continue
        total, operators = step.timed["new_us"].sum(), _first_operators(step.operators)
        unit, first = _Unit.of(total), operators[0]
        most = (
            f"; {_time(first['new_us'])} of it is {first['op']}"
            if len(operators) > 1
            else f", all of it {first['op']}"
        )
        columns = [
            *(Column("operator", "op"), CALLS, number(f"time\n{unit.name}", "new_us", unit.figure)),
            share("share\n%", partial(_share_of, total)),
        ]
        table = Table(columns, operators) if len(operators) > 1 else None
        found.append((f"{subject}: {_time(total)}{most}.", own, [*_covered(step, narrowed), _SUM], table))
    return _statements(found)


def _share_of(total: float, row: Row) -> float | None:
    return row["new_us"] / total if total else None


def _cause(changes: pd.DataFrame, delta: float) -> str:
    """What moved the step. Only a change that its verdict bears out is named as one."""
    added, saved = changes["added_us"].sum(), changes["saved_us"].sum()
    if not added and not saved:
        return "no case changed beyond the threshold and its noise"
    adds, saves = (next(records(changes.nlargest(1, column))) for column in ("added_us", "saved_us"))
    main, most = (adds, adds["added_us"]) if delta > 0 else (saves, saves["saved_us"])
    mostly_noise = abs(delta - added + saved) > added + saved
    one_way = most and min(added, saved) < _SLIGHT * max(added, saved) and not mostly_noise
    if one_way and most <= 1.005 * abs(delta):  # as far as two digits show
        return f"{_span(min(most, abs(delta)), 'of the', abs(delta), 2)} is {main['op']}"
    parts = [f"{adds['op']} adds {_time(adds['added_us'], 2)}"] if added else []
    if saved and added and adds["op"] == saves["op"]:
        parts.append(f"saves {_time(saves['saved_us'], 2)} in other cases")
    elif saved:
        parts.append(f"{saves['op']} saves {_time(saves['saved_us'], 2)}")
    return " and ".join(parts) + (
        ", and the rest is within the threshold or the noise" if mostly_noise else ""
    )


def _balance(changes: pd.DataFrame, base: float, new: float) -> Iterator[str]:
    added, saved = changes["added_us"].sum(), changes["saved_us"].sum()
    if not added and not saved:
        return
    rest = round(new - base - added + saved, 6)
    kinds = {
        "from slower cases": added,
        "from faster cases": -saved,
        "within the threshold or the noise": rest,
    }
    parts = [f"{_signed(us)} {kind}" for kind, us in kinds.items() if us]
    relative = f" ({new / base - 1:+.1%})" if base else ""
    yield f"The difference is {_signed(new - base)}{relative}: {', '.join(parts)}."


def _timed_on_one_side(step: Step, names: Sequence[str]) -> Iterator[str]:
    for column, name in zip(("base_us", "new_us"), names, strict=True):
        if alone := step.untimed[column].sum():
            part = _percent(alone / (alone + step.timed[column].sum()))
            yield f"Cases timed only in {name} take a further {_time(alone)} there, {part} of its total."


def _changes_table(changes: pd.DataFrame, unit: _Unit, headings: Sequence[str], calls: bool) -> Table:
    def moved(heading: str, key: str, sign: str) -> Column:
        return number(
            f"{heading}\n{unit.name}", lambda row: row[key] or None, lambda us: sign + unit.figure(us, 2)
        )

    keys = zip(headings, ("base_us", "new_us"), strict=True)
    times = (number(f"{heading}\n{unit.name}", key, unit.figure) for heading, key in keys)
    columns = [
        Column("operator", "op"),
        *([CALLS] if calls else []),
        *times,
        moved("slower", "added_us", "+"),
        moved("faster", "saved_us", "-"),
    ]
    return Table(columns, _first_operators(changes))


def step_change(
    steps: Sequence[Step],
    where: str,
    names: Sequence[str] = RUN_NAMES,
    headings: Sequence[str] = ("base", "new"),
    remarks: Sequence[str] = (),
    rows: int | None = None,
) -> list[Statement]:
    """The step on two sides. `rows` is how many the filters left of the run whose calls these are."""
    found: list[_Told] = []
    steps = [step for step in steps if len(step.timed)]
    for step in steps:
        narrowed = rows is not None and _is_narrowed(rows, step.run)
        base, new, changes = step.timed["base_us"].sum(), step.timed["new_us"].sum(), step.changes
        subject = _subject(step, where, len(steps) > 1, narrowed)
        own = [
            *_balance(changes, base, new),
            *_left_out(step, f"{len(step.untimed):,} not timed on one side or both"),
            *_timed_on_one_side(step, names),
        ]
        table = _changes_table(changes, _Unit.of(max(base, new)), headings, calls=not step.of_profiles)
        text = f"{subject}: {_span(base, 'to', new)}; {_cause(changes, new - base)}."
        found.append((text, own, [*remarks, *_covered(step, narrowed), _SUM], table))
    return _statements(found)


def _on_weights(pair: Pair) -> Iterator[str]:
    sides = (pair.base, pair.new)
    if pair.of_profiles:
        counts = " and ".join(f"{int(side.rows['calls'].sum()):,}" for side in sides)
        yield f"Each profile counts as one step, however many it holds. They have {counts} kernels."
        if any(times := [coverage_of(side.manifest).communication_us or 0 for side in sides]):
            yield f"They also have {_span(times[0], 'and', times[1])} of communication."
    elif differing := pair.differing_calls:
        name = RUN_NAMES[pair.weighed is pair.new]
        yield f"The runs' calls differ in {plural(differing, 'case')}; both sums use those of {name}."


def pair_steps(pairs: Sequence[Pair]) -> list[Statement]:
    found = []
    for pair in pairs:
        where = f", from {pair.base.name} to {pair.new.name}"
        if pair.of_impls:
            where = on_device(pair.base.manifest) + where
        elif len(pairs) == 1 and chip_name(pair.base.manifest) == chip_name(pair.new.manifest):
            where = on_device(pair.base.manifest)
        names = (pair.base.name, pair.new.name) if pair.of_impls else RUN_NAMES
        rows = None if pair.weighed.impl else len(pair.weighed.rows)
        found += step_change(pair.steps, where, names, remarks=list(_on_weights(pair)), rows=rows)
    return found
