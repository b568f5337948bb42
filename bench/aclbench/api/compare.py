"""`compare`: runs side by side."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from aclbench.analysis.cautions import cautions
from aclbench.analysis.compare import geomeans
from aclbench.analysis.filters import as_flags, impl_names, narrow
from aclbench.analysis.hotspots import with_profile_time
from aclbench.analysis.impls import with_defaults
from aclbench.analysis.inmodel import KERNEL_COLUMNS, KernelSide, apart, pair_of
from aclbench.analysis.samework import named_alike
from aclbench.analysis.sides import Pair, Side, named, sides_in
from aclbench.analysis.sizes import require_size
from aclbench.api.check import parse_threshold
from aclbench.api.load import References, flatten, manifest_of, rows_of
from aclbench.api.plot import write_figures
from aclbench.errors import InputError, NothingToDo, at, unknown
from aclbench.ids import plain_id
from aclbench.importers.cases.fromrows import case_rows
from aclbench.model import NO_FILTERS, Filters, Names, default_impl
from aclbench.own.build import catalogue_of
from aclbench.socs import canonical_soc
from aclbench.store.manifest import Manifest
from aclbench.store.reader import PathLike, Store, StoredRun, join, readable
from aclbench.store.schema import ROWS, to_frame, to_table

Run = PathLike | pd.DataFrame
_GROUPINGS = ("all", "op", "dtype", "size_class")


log = logging.getLogger(__name__)


def narrowed(sides: Sequence[Side], filters: Filters) -> list[Side]:
    """Together, so that an operator that only one run has is no unknown name to the others."""
    if not as_flags(filters):
        return list(sides)
    together = pd.concat([side.rows.assign(side=place) for place, side in enumerate(sides)])
    kept = narrow(together.reset_index(drop=True), filters)
    return [
        side.only(kept.loc[kept["side"] == place, side.rows.columns].reset_index(drop=True))
        for place, side in enumerate(sides)
    ]


def _elsewhere(run: StoredRun, store: Store) -> dict[str, int]:
    """By operator, the cases that only the SoC's earlier runs have. A profile's kernels are no cases."""

    def kind(one: Manifest) -> tuple[str, bool]:
        return canonical_soc(one.soc), one.source == "profile"

    alike = (
        other for other in store.runs if kind(other.manifest) == kind(run.manifest) and not other.is_aside
    )
    stored = to_frame(join(table for _, table in readable(alike, ["case_id", "op"]))).drop_duplicates()
    return dict(Counter(stored["op"][~stored["case_id"].isin(run.rows(["case_id"])["case_id"].to_pylist())]))


def load_sides(
    runs: Sequence[References | pd.DataFrame],
    results: PathLike | None,
    filters: Filters = NO_FILTERS,
    each_once: bool = True,
) -> list[Side]:
    """The named runs, or the latest, in the order given and narrowed."""
    store = Store(results)
    given = [one for run in runs for one in ([run] if isinstance(run, pd.DataFrame) else flatten([run]))]
    found: dict[object, Side] = {}
    for place, run in enumerate(given or ["latest"]):
        if isinstance(run, pd.DataFrame):
            found[place] = side = Side("", manifest_of(run, store), run.reindex(columns=ROWS.names))
            stored = [one for one in store.runs if one.id == side.manifest.run_id and one.manifest.complete]
            if stored and len(run) < side.manifest.cases:  # a frame may have only some of a run's rows
                found[place] = replace(side, unfiltered=replace(side, rows=rows_of(stored)))
        else:
            one = store.find(run)
            elsewhere = (
                _elsewhere(one, store) if str(run).strip().startswith("soc:") and len(given) > 1 else {}
            )
            found.setdefault(
                one.id if each_once else place, Side("", one.manifest, rows_of([one]), elsewhere=elsewhere)
            )
    return narrowed(named(list(found.values())), filters)


def kernels_as_cases(sides: Sequence[Side]) -> list[Side]:
    """Where profiles meet other runs, their kernels stand as the cases that `cases` makes of them."""
    runs = [side for side in sides if side.manifest.source != "profile"]
    if len(runs) in (0, len(sides)):
        return list(sides)
    own = {given["name"]: given for side in runs for given in side.manifest.sweep.operators}
    catalogue = catalogue_of(list(own.values()))
    measured = {plain_id(case_id) for side in runs for case_id in side.rows["case_id"]}

    def as_cases(side: Side) -> KernelSide:
        rows = case_rows(side.records, side.manifest, catalogue, measured)
        more = {name: [row.pop(name) for row in rows] for name in KERNEL_COLUMNS}
        frame = to_frame(to_table(rows)).join(pd.DataFrame(more, dtype=object))
        guessed = side.rows["launched_by"].isna() & side.rows["out_dtype"].notna()
        return KernelSide(side.name, side.manifest, with_profile_time(frame), guessed=bool(guessed.any()))

    return [side if side in runs else as_cases(side) for side in sides]


def _sides_to_compare(
    runs: Sequence[References | pd.DataFrame], results: PathLike | None, filters: Filters, impl: Names
) -> list[Side]:
    """Several runs, each narrowed to `impl` if that is given, or else those implementations of one run."""
    sides = named_alike(kernels_as_cases(load_sides(runs, results, each_once=False)))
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
        return [sides[0].of_impl(name, name) for name in names]
    of_calls = [side for side in sides if not isinstance(side, KernelSide)]
    if len(names) == 1 and len({default_impl(side.manifest.backend) for side in of_calls}) > 1:
        # Only one kind of device has it in its ids.
        return [side.of_impl(names[0], side.name) if side in of_calls else side for side in sides]
    return [
        side.only(side.rows[with_defaults(side.rows)["impl"].isin(names)]) if side in of_calls else side
        for side in sides
    ]


def pairs_of(sides: Sequence[Side], threshold: float | str, x: str | None) -> list[Pair]:
    """The first side is the base of every other."""
    require_size(x, (row for side in sides for row in side.records))
    return [pair_of(sides[0], side, parse_threshold(threshold), x) for side in sides[1:]]


@dataclass(frozen=True)
class Compared:
    sides: Sequence[Side]
    pairs: Sequence[Pair]
    rows: pd.DataFrame
    drawn: Sequence[Path]

    def require_match(self) -> None:
        reasons = list(filter(None, (pair.why_no_match() for pair in self.pairs)))
        if len(reasons) == len(self.pairs):
            raise NothingToDo("\n".join(reasons))
        for why in reasons:
            log.warning("%s", why)

    def log_cautions(self) -> None:
        in_model, others = apart(self.pairs)
        found = [
            *cautions(sides_in(others), others),
            *(text for pair in in_model for text in pair.cautions()),
        ]
        for text in dict.fromkeys([*found, *(side.left_behind for side in self.sides if side.elsewhere)]):
            log.warning("%s", text)


def save_comparison(sides: Sequence[Side], folder: PathLike, image_format: str, x: str | None) -> list[Path]:
    from aclbench.plots import comparison

    return write_figures(comparison.draw_sides(sides, x=x), folder, image_format)


def compare_runs(
    runs: Sequence[References | pd.DataFrame],
    results: PathLike | None,
    filters: Filters,
    impl: Names,
    threshold: float | str,
    by: str | None,
    plots: PathLike | None,
    image_format: str,
    x: str | None,
) -> Compared:
    """All that `compare` does, for the command and the function."""
    if by not in (None, *_GROUPINGS):
        with at("--by"):
            raise unknown("grouping", by, _GROUPINGS)
    sides = _sides_to_compare(runs, results, filters, impl)
    pairs = pairs_of(sides, threshold, x)
    rows = pd.concat([pair.rows for pair in pairs if len(pair.rows)] or [pairs[0].rows], ignore_index=True)
    drawable = not all(pair.why_no_match() for pair in pairs)
    drawn = save_comparison(sides, plots, image_format, x) if plots is not None and drawable else []
    return Compared(sides, pairs, geomeans(rows, None if by == "all" else by) if by else rows, drawn)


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
    by: str | None = None,
) -> pd.DataFrame:
    """A row for each case and metric of each run against `base`. A run is a reference or a frame of its rows.

    With one run, `impl` names its implementations to compare, the base first. With several, it narrows them.
    A profile's kernels meet the cases that `cases` makes of them, in either order.
    `by` gives geometric means in place of the cases. `threshold` is in percent. Cautions are logged. Raises
    NothingToDo if no case matches.
    """
    filters = Filters(op, dtype, case)
    found = compare_runs([base, new, *more], results, filters, impl, threshold, by, plots, image_format, x)
    found.require_match()
    found.log_cautions()
    return found.rows
