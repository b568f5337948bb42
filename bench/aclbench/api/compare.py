"""`compare`: runs side by side."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from aclbench.analysis.filters import impl_names, narrow
from aclbench.analysis.hotspots import with_profile_time
from aclbench.analysis.impls import with_defaults
from aclbench.analysis.inmodel import KERNEL_COLUMNS, InModelPair, KernelSide, apart, pair_of, plain_id
from aclbench.analysis.sides import Pair, Side, cautions, sides_of, why_no_match
from aclbench.analysis.sizes import require_size
from aclbench.api.check import parse_threshold
from aclbench.api.load import References, flatten, manifest_of, rows_of
from aclbench.api.plot import write_figures
from aclbench.errors import InputError, NothingToDo
from aclbench.importers.cases.fromrows import case_rows
from aclbench.model import NO_FILTERS, Filters, Names, default_impl
from aclbench.ops.custom import catalogue_of
from aclbench.store.manifest import Manifest
from aclbench.store.reader import PathLike, Store
from aclbench.store.schema import ROWS, to_frame, to_table

Run = PathLike | pd.DataFrame


log = logging.getLogger(__name__)


def narrowed(sides: Sequence[Side], filters: Filters) -> list[Side]:
    """Together, so that an operator that only one run has is no unknown name to the others."""
    together = pd.concat([side.rows.assign(side=place) for place, side in enumerate(sides)])
    kept = narrow(together.reset_index(drop=True), filters)
    return [
        replace(side, rows=kept.loc[kept["side"] == place, side.rows.columns].reset_index(drop=True))
        for place, side in enumerate(sides)
    ]


def load_sides(
    runs: Sequence[References | pd.DataFrame],
    results: PathLike | None,
    filters: Filters = NO_FILTERS,
    each_once: bool = True,
) -> list[Side]:
    """The named runs, or the latest, in the order given and narrowed."""
    store = Store(results)
    given = [one for run in runs for one in ([run] if isinstance(run, pd.DataFrame) else flatten([run]))]
    found: dict[object, tuple[Manifest, pd.DataFrame]] = {}
    for place, run in enumerate(given or ["latest"]):
        if isinstance(run, pd.DataFrame):
            found[place] = manifest_of(run, store), run.reindex(columns=ROWS.names)
        else:
            stored = store.find(run)
            found.setdefault(stored.id if each_once else place, (stored.manifest, rows_of([stored])))
    return narrowed(sides_of(list(found.values())), filters)


def kernels_as_cases(sides: Sequence[Side]) -> list[Side]:
    """Where profiles meet other runs, their kernels stand as the cases that `cases` makes of them."""
    runs = [side for side in sides if side.manifest.source != "profile"]
    if len(runs) in (0, len(sides)):
        return list(sides)
    own = {given["name"]: given for side in runs for given in side.manifest.sweep.get("operators", ())}
    catalogue = catalogue_of(list(own.values()))
    measured = {plain_id(case_id) for side in runs for case_id in side.rows["case_id"]}

    def as_cases(side: Side) -> KernelSide:
        rows = case_rows(side.records, side.manifest, catalogue, measured)
        more = {name: [row.pop(name) for row in rows] for name in KERNEL_COLUMNS}
        frame = to_frame(to_table(rows)).join(pd.DataFrame(more, dtype=object))
        guessed = side.rows["launched_by"].isna() & side.rows["out_dtype"].notna()
        return KernelSide(side.name, side.manifest, with_profile_time(frame), guessed=bool(guessed.any()))

    return [side if side in runs else as_cases(side) for side in sides]


def sides_to_compare(
    runs: Sequence[References | pd.DataFrame], results: PathLike | None, filters: Filters, impl: Names
) -> list[Side]:
    """Several runs, each narrowed to `impl` if that is given, or else those implementations of one run."""
    sides = kernels_as_cases(load_sides(runs, results, each_once=False))
    if not impl:
        if len(sides) < 2:
            raise InputError("give a second run to set against the first, or --impl A,B to compare within it")
        return narrowed(sides, filters)
    # The names are looked up before the filters, which may leave an implementation no row.
    names = impl_names(pd.concat([side.rows for side in sides], ignore_index=True), impl)
    sides = narrowed(sides, filters)
    if len(sides) == 1:
        if len(names) < 2:
            raise InputError(f"--impl: one run takes two names, as in {names[0]},OTHER; or give a second run")
        return [replace(sides[0].of_impl(name), name=name) for name in names]
    of_calls = [side for side in sides if not isinstance(side, KernelSide)]
    if len(names) == 1 and len({default_impl(side.manifest.backend) for side in of_calls}) > 1:
        # Only one kind of device has it in its ids.
        return [side.of_impl(names[0]) if side in of_calls else side for side in sides]
    return [
        replace(side, rows=side.rows[with_defaults(side.rows)["impl"].isin(names)])
        if side in of_calls
        else side
        for side in sides
    ]


def require_x(sides: Sequence[Side], x: str | None) -> None:
    require_size(x, (text for side in sides for text in side.rows["sizes"]))


def pairs_of(sides: Sequence[Side], threshold: float | str) -> list[Pair]:
    """The first side is the base of every other."""
    percent = round(100 * parse_threshold(threshold), 9)
    return [pair_of(sides[0], side, percent) for side in sides[1:]]


def require_match(pairs: Sequence[Pair]) -> None:
    whys = (pair.why_no_match() if isinstance(pair, InModelPair) else why_no_match(pair) for pair in pairs)
    reasons = list(filter(None, whys))
    if len(reasons) == len(pairs):
        raise NothingToDo("\n".join(reasons))
    for why in reasons:
        log.warning("%s", why)


def sides_in(pairs: Sequence[Pair]) -> list[Side]:
    return [pairs[0].base, *(pair.new for pair in pairs)] if pairs else []


def cautions_of(pairs: Sequence[Pair]) -> list[str]:
    in_model, others = apart(pairs)
    found = [*cautions(sides_in(others), others), *(text for pair in in_model for text in pair.cautions())]
    return list(dict.fromkeys(found))


def compared(pairs: Sequence[Pair]) -> pd.DataFrame:
    return pd.concat([pair.rows for pair in pairs if len(pair.rows)] or [pairs[0].rows], ignore_index=True)


def save_comparison(sides: Sequence[Side], folder: PathLike, image_format: str, x: str | None) -> list[Path]:
    from aclbench.plots import comparison

    return write_figures(comparison.draw_sides(sides, x=x), folder, image_format)


def compare(
    base: Run,
    new: Run | None = None,
    *more: Run,
    results: PathLike | None = None,
    op: Names = None,
    dtype: Names = None,
    case: Names = None,
    threshold: float | str = 5,
    plots: PathLike | None = None,
    image_format: str = "png",
    x: str | None = None,
    impl: Names = None,
) -> pd.DataFrame:
    """A row for each case and metric of each run against `base`. A run is a reference or a frame of its rows.

    With one run, `impl` names its implementations to compare, the base first. With several, it narrows them.
    A profile's kernels meet the cases that `cases` makes of them, in either order.
    `threshold` is in percent. Cautions are logged. Raises NothingToDo if no case matches.
    """
    sides = sides_to_compare([base, new, *more], results, Filters(op, dtype, case), impl)
    pairs = pairs_of(sides, threshold)
    require_x(sides, x)
    require_match(pairs)
    for text in cautions_of(pairs):
        log.warning("%s", text)
    if plots is not None:
        save_comparison(sides, plots, image_format, x)
    return compared(pairs)
