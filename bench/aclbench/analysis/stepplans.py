"""The steps that a run was to make: those of its sweep, or where it names none, those that its rows show."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice, product

from aclbench.analysis.sizes import named_sizes
from aclbench.ids import plain_id
from aclbench.model import MAX_CASES, PlannedStep
from aclbench.store.grouped import grouped
from aclbench.store.manifest import Manifest
from aclbench.store.schema import Row


def _varied(run: Manifest, rows: Sequence[Row]) -> dict[str, list[int]]:
    """The sizes that part the steps.

    In a table, those are the sizes of which every operator that has them has each value equally often. One
    operator among others does not settle it, since a model's products differ in their widths.
    """
    each = grouped(((*size, row["op"]) for row in rows for size in named_sizes(row["sizes"])), lambda s: s[0])
    values = {name: sorted({value for _, value, _ in own}) for name, own in each.items()}
    if run.sweep.name:
        given = {**run.sweep.axes.get("sizes", {}), **run.sweep.flags.get("sizes", {})}
        return {name: own for name, own in values.items() if len(given.get(name, ())) > 1}
    least, found = min(2, len({row["op"] for row in rows})), {}
    for name, own in each.items():
        counts = [Counter(value for _, value, _ in of_op) for of_op in grouped(own, lambda s: s[2]).values()]
        even = all(len(one) == len(values[name]) > 1 == len(set(one.values())) for one in counts)
        if even and len(counts) >= least:
            found[name] = values[name]
    return found


def plans_of(run: Manifest, rows: Sequence[Row]) -> list[PlannedStep]:
    """`rows` are all of the run's."""
    if run.sweep.steps:
        return run.sweep.steps
    if not (rows := [row for row in rows if (row["calls"] or 0) > 0]):
        return []
    counted = run.sweep.step_size
    unlisted = max(0, counted.get("cases", 0) - len({plain_id(row["case_id"]) for row in rows}))
    varied, plans = _varied(run, rows), []
    sized = [(row, {size for size in named_sizes(row["sizes"]) if size[0] in varied}) for row in rows]
    for values in islice(product(*varied.values()), max(1, MAX_CASES // len(rows))):
        sizes = dict(zip(varied, values, strict=True))
        calls = {row["case_id"]: row["calls"] for row, own in sized if own <= sizes.items()}
        named = ",".join(f"{name}={value}" for name, value in sizes.items())
        plans.append(
            PlannedStep(named, None, calls, 0 if varied else counted.get("entries_of_several", 0), unlisted)
        )
    return plans


def joined_plans(base: Sequence[PlannedStep], new: Sequence[PlannedStep]) -> list[PlannedStep]:
    """The steps of two runs. One that both have runs the cases of either, with the base's calls first."""

    def key(plan: PlannedStep) -> object:
        return len(base) == len(new) == 1 or (frozenset(named_sizes(plan.sizes)), plan.dtype)

    return [
        replace(own[0], calls=own[-1].calls | own[0].calls) for own in grouped([*base, *new], key).values()
    ]
