"""A model's step, as `run`, `show`, `compare`, `ab`, `check` and the page tell it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from aclbench.analysis.sides import Pair, Side, chip_name
from aclbench.analysis.step import Step, coverage_of
from aclbench.options import EVERY_DTYPE
from aclbench.render.blocks import Block, Column, Statement, Table
from aclbench.store.grouped import grouped
from aclbench.store.manifest import Manifest
from aclbench.store.schema import Row
from aclbench.units import plural, share_text, significant, span, tally, time_text
from aclbench.views import serving
from aclbench.views.columns import CALLS, number, share
from aclbench.views.scopes import names_text

_LEAST_OPERATORS, _SHOWN_SHARE = 5, 0.8  # a terminal lists operators until it has both
_MOST_STEPS = 24
_SLIGHT = 0.1  # of a change, below which one in the other direction is left to the details


class Told(NamedTuple):
    """Some steps, and what to call their device and, in a comparison, its two sides."""

    steps: Sequence[Step]
    where: str
    names: Sequence[str] = ()
    remarks: Sequence[str] = ()
    headings: Sequence[str] = ("base", "new")


def _unit(us: float) -> tuple[str, float]:
    return ("ms", 1000) if us >= 1000 else ("us", 1)


def _span(first: float, word: str, second: float, digits: int = 3) -> str:
    """`212 to 231 ms`, in one unit."""
    name, us = _unit(max(first, second))
    return f"{significant(first / us, digits)} {word} {significant(second / us, digits)} {name}"


def _signed(us: float) -> str:
    return f"{'-' if us < 0 else '+'}{time_text(abs(us), 2)}"


def _relative(step: Step) -> str:
    return f"{step.new_us / step.base_us - 1:+.1%}" if step.base_us else "from 0"


def on_device(run: Manifest) -> str:
    """Only an NPU goes without saying."""
    return f" on {chip_name(run)}" if run.backend in ("cpu", "cuda") else ""


def _without(step: Step, names: Sequence[str]) -> str:
    """The operators that are left out, why, and their share of the step on a side that timed them."""
    whys = Counter(str(term.why) for term in step.left_out) + Counter({"with no row": step.plan.unlisted})
    told = [tally(whys)]
    for side, name in zip(("base_us", "new_us"), names, strict=False):
        if alone := sum(getattr(term, side) or 0 for term in step.left_out):
            told.append(f"{share_text(alone / (alone + getattr(step, side)))} of the time in {name}")
    ops = names_text(list(grouped(step.left_out, lambda term: term.op)) or ["some cases"])
    some = "some of " * any(term.op == row["op"] for term in step.left_out for row in step.operators)
    return f"{some}{ops} ({'; '.join(told)})" if step.missing else ""


def _cause(step: Step) -> str:
    """What moved the step, the largest first. Only a change that its verdict bears out is named as one."""
    rows, delta = step.operators, step.new_us - step.base_us
    added, saved = (sum(row[name] for row in rows) for name in ("added_us", "saved_us"))
    if not added and not saved:
        return "no case changed beyond the threshold and its noise"
    each = (
        (verb, key, max(rows, key=lambda row: row[key]))
        for verb, key in (("adds", "added_us"), ("saves", "saved_us"))
    )
    ways = sorted(
        ((row[key], row["op"], verb) for verb, key, row in each if row[key]), key=lambda way: -way[0]
    )
    (most, op, verb), noise = ways[0], abs(delta - added + saved) > added + saved
    one_way = (
        (verb == "adds") == (delta > 0) and min(added, saved) < _SLIGHT * max(added, saved) and not noise
    )
    if one_way and most <= 1.005 * abs(delta):  # as far as two digits show
        return f"{_span(min(most, abs(delta)), 'of the', abs(delta), 2)} is {op}"
    parts = [f"{op} {verb} {time_text(most, 2)}"]
    for us, other, verb in ways[1:]:
        parts.append(
            f"{verb} {time_text(us, 2)} in other cases"
            if other == op
            else f"{other} {verb} {time_text(us, 2)}"
        )
    return " and ".join(parts) + ", and the rest is within the threshold or the noise" * noise


def _largest(step: Step) -> str:
    first = step.operators[0]
    return (
        f"{time_text(first['new_us'])} of it is {first['op']}"
        if len(step.operators) > 1
        else f"all of it is {first['op']}"
    )


def _details(step: Step) -> Iterator[str]:
    added, saved = (sum(row[name] for row in step.operators) for name in ("added_us", "saved_us"))
    if added or saved:
        delta = step.new_us - step.base_us
        kinds = {
            "from slower cases": added,
            "from faster cases": -saved,
            "within the threshold or the noise": round(delta - added + saved, 6),
        }
        parts = [f"{_signed(us)} {kind}" for kind, us in kinds.items() if us]
        yield f"The difference is {_signed(delta)} ({_relative(step)}): {', '.join(parts)}."
    if calls := sum(term.calls for term in step.summed):
        cases = plural(len(step.summed), "cold case" if step.way == "cold" else "case")
        whole = sum(term.calls for term in step.terms)
        part = f", which are {share_text(calls / whole)} of the step's calls" * (
            calls < whole and not step.plan.unlisted
        )
        yield f"It adds up {plural(calls, 'call')} of {cases}{part}."


def _limits(step: Step) -> Iterator[str]:
    """What no sum of a run has."""
    if entries := step.plan.entries_of_several:
        yield (
            f"Each case counts with all the calls of its entry, and {entries:,} of the sweep's entries "
            "stand for several cases. If those are alternatives, the sum is too high."
        )
    coverage, of_sweep = coverage_of(step.run), step.run.source != "profile"
    spent = f" ({time_text(us)} in the profile)" if (us := coverage.communication_us) and of_sweep else ""
    text = f"A step is a sum of operators' times, without communication{spent}, overlap or host gaps"
    of = (
        "the compute time in the model's profile"
        if coverage.of == "time"
        else f"the model's recorded {coverage.of}"
    )
    shares = {of: coverage.share, "its tensors' bytes": coverage.bytes_share}
    covered = [f"{share_text(share)} of {whole}" for whole, share in shares.items() if share is not None]
    if not covered and not step.plan.notes:
        text += ", and the run does not say how much of the model it covers"
    elif covered and of_sweep:
        text += f", and the whole sweep covers {' and '.join(covered)}"
    yield f"{text}." + f" The recording left out {', '.join(coverage.lacks)}." * bool(coverage.lacks)


def _label(step: Step, several: bool) -> str:
    return ", ".join(filter(None, (step.sizes, step.way if several or step.way != "cold" else "")))


def _operators_table(told: Told, steps: Sequence[Step], title: str = "") -> Table:
    """Of several steps, it is for a page or Markdown."""
    name, us = _unit(max(max(step.base_us, step.new_us) for step in steps))

    def times(heading: str, key: str, sign: str = "") -> Column:
        return number(
            f"{heading}\n{name}",
            lambda row: row[key] or None,
            lambda v: sign + significant(v / us, 2 if sign else 3),
        )

    several = len({step.way for step in steps}) > 1
    rows: list[Row] = [
        row
        | {"step": title and _label(step, several), "calls": row["calls"] or None}
        | {"share": row["new_us"] / step.new_us if step.new_us else None}
        for step in steps
        for row in step.operators
    ]
    columns = [times("time", "new_us"), share("share\n%", "share"), times("floor", "floor_us")]
    if told.names:
        columns = [*map(times, told.headings, ("base_us", "new_us"))]
        columns += [times("slower", "added_us", "+"), times("faster", "saved_us", "-")]
    sums = list(
        accumulate(row["added_us"] + row["saved_us"] if told.names else row["new_us"] for row in rows)
    )
    most = max(_LEAST_OPERATORS, 1 + sum(part < _SHOWN_SHARE * sums[-1] for part in sums))
    most += len(rows) == most + 1
    return Table(
        [Column("step", "step"), Column("operator", "op"), CALLS, *columns],
        rows,
        title,
        most=0 if title else most,
    )


def _one(told: Told, step: Step, limits: Sequence[str]) -> Statement:
    label, without = _label(step, len(told.steps) > 1), _without(step, told.names)
    text = f"Device time of {'part of ' * bool(without)}a step{f' ({label})' if label else ''}{told.where}"
    text += f", without {without}" * bool(without)
    if not step.summed:
        return Statement(f"{text}: not known.", limits, leads=True)
    time = (
        f"{_span(step.base_us, 'to', step.new_us)}; {_cause(step)}"
        if told.names
        else f"{time_text(step.new_us)}; {_largest(step)}"
    )
    table = _operators_table(told, [step]) if len(step.operators) > 1 else None
    details = [*(() if told.names else serving.of_one(step)), *_details(step), *limits]
    return Statement(f"{text}: {time}.{serving.too_large([step])}", details, table, leads=True)


def _overview(told: Told, limits: Sequence[str]) -> Iterator[Block]:
    several = len({step.way for step in told.steps}) > 1
    timed, partial = [s for s in told.steps if s.summed], [s for s in told.steps if s.missing]
    text = f"Device time of {plural(len(told.steps), 'step')}{told.where}"
    if partial:
        ops = names_text(
            list(grouped((t for s in partial for t in s.left_out), lambda t: t.op)) or ["some operators"]
        )
        text += f", {len(partial):,} of them without cases of {ops}"
    figure = _relative if told.names else lambda step: time_text(step.new_us)
    order = sorted(timed, key=lambda step: step.new_us / (step.base_us or 1))
    ends = dict.fromkeys(
        f"{figure(s)} ({_label(s, several)}{', in part' * bool(s.missing)})" for s in order[:1] + order[-1:]
    )

    def column(heading: str, of: Callable[[Step], str], numeric: bool = True) -> Column:
        return Column(heading, lambda step: of(step) if step.summed else None, numeric=numeric)

    new = column(told.headings[1] if told.names else "device", lambda step: time_text(step.new_us))
    floored = any(step.floor_us for step in timed)
    columns = [new, *serving.MEASURED, serving.GAP if floored else column("largest", _largest, False)]
    if told.names:
        base = column(told.headings[0], lambda step: time_text(step.base_us))
        columns = [base, new, column("change", _relative), column("cause", _cause, False)]
    left_out = Column("left out", lambda step: _without(step, told.names))
    table = Table(
        [Column("step", lambda s: _label(s, several)), *columns, left_out], told.steps, most=_MOST_STEPS
    )
    headline = f"{text}: {' to '.join(ends) or 'not known'}.{serving.too_large(told.steps)}"
    yield Statement(headline, limits, table, leads=True)
    if timed:
        yield _operators_table(told, timed, f"Operators in each step{told.where}")


def step_blocks(*each: Told) -> Iterator[Block]:
    """What the steps have in common is said once."""
    said: set[str] = set()

    def limits(told: Told, step: Step) -> list[str]:
        fresh = [t for t in (*told.remarks, *serving.beside(told.steps), *_limits(step)) if t not in said]
        said.update(fresh)
        return fresh

    for told in each:
        if len({step.sizes for step in told.steps}) > 1:
            yield from _overview(told, limits(told, told.steps[0]))
        else:
            yield from [_one(told, step, limits(told, step)) for step in told.steps]


def run_steps(side: Side) -> list[Block]:
    return list(step_blocks(Told(side.steps, on_device(side.manifest))))


def planned_steps_view(side: Side) -> Iterator[Block]:
    """Of a dry run."""
    steps, run = side.steps, side.manifest
    several = len({step.way for step in steps}) > 1
    if floors := [step.floor_us for step in steps if step.floor_us]:
        text = f"Floor of {plural(len(steps), 'step')} on {run.soc}: {span(floors, time_text)}."
        text += serving.too_large(steps)
        rates = ", ".join(
            f"{significant(r.tflops)} TFLOP/s in {d}"
            for d, r in run.compute_roofs.items()
            if d in set(side.rows["product_dtype"]) | {EVERY_DTYPE}
        )
        basis = (
            f"Nothing was measured. A floor is the sum of the cases' times at "
            f"{significant(run.peak_gbps or 0)} GB/s"
            + f" and at {rates}" * bool(rates)
            + ". A card with quicker memory or a higher clock has a lower one."
        )
    else:
        text = f"{plural(len(steps), 'step')}, with no floor."
        basis = (
            "A floor needs cold cases with known bytes, and a memory roof: give --peak-gbps, "
            "or a --soc that has one."
        )
    columns = [Column("step", lambda step: _label(step, several)), *serving.PLANNED]
    table = Table([*columns, Column("left out", lambda step: _without(step, ()))], steps)
    yield Statement(text, [basis, *serving.beside(steps)], table, leads=True)


def _on_weights(pair: Pair) -> Iterator[str]:
    sides = (pair.base, pair.new)
    if pair.of_profiles:
        counts = " and ".join(f"{int(side.rows['calls'].sum()):,}" for side in sides)
        yield f"Each profile counts as one step, however many it holds. They have {counts} kernels."
        if any(times := [coverage_of(side.manifest).communication_us or 0 for side in sides]):
            yield f"They also have {_span(times[0], 'and', times[1])} of communication."
    elif differing := sum(
        (row["base_row"]["calls"] or 0) != (row["new_row"]["calls"] or 0)
        for row in pair.cases
        if row["base_row"] and row["new_row"]
    ):
        cases, first = plural(differing, "case"), pair.names[0]
        yield f"The runs' calls differ in {cases}; both sums use those of {first}, where it has any."


def pair_steps(pairs: Sequence[Pair]) -> Iterator[Block]:
    def told(pair: Pair) -> Told:
        where = f", from {pair.base.name} to {pair.new.name}"
        if pair.of_impls:
            where = on_device(pair.base.manifest) + where
        elif len(pairs) == 1 and chip_name(pair.base.manifest) == chip_name(pair.new.manifest):
            where = on_device(pair.base.manifest)
        return Told(pair.steps, where, pair.names, list(_on_weights(pair)))

    return step_blocks(*(told(pair) for pair in pairs if any(step.summed for step in pair.steps)))
