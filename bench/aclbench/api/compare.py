"""`compare`: runs side by side."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from aclbench.analysis.filters import impl_names, narrow
from aclbench.analysis.impls import with_defaults
from aclbench.analysis.sides import Pair, Side, cautions, sides_of, why_no_match
from aclbench.analysis.sizes import require_size
from aclbench.api.check import parse_threshold
from aclbench.api.load import References, flatten, rows_of
from aclbench.api.plot import write_figures
from aclbench.errors import InputError, NothingToDo
from aclbench.model import NO_FILTERS, Filters, Names, default_impl
from aclbench.store.manifest import Manifest
from aclbench.store.reader import PathLike, Store
from aclbench.store.schema import ROWS

Run = PathLike | pd.DataFrame

# A frame that was saved before a later column existed is still a run.
_NEEDED = ROWS.names[: ROWS.names.index("host") + 1]

log = logging.getLogger(__name__)


def _of_frame(rows: pd.DataFrame, store: Store) -> Manifest:
    """The stored manifest, or else what the rows say of their run."""
    if lacking := [name for name in _NEEDED if name not in rows]:
        raise InputError(f"a frame lacks the column {lacking[0]}; give rows as `aclbench.load` returns them")
    if (count := rows["run_id"].nunique()) != 1:
        raise InputError(f"a frame has the rows of {count} runs; give each run as an argument of its own")
    known: Any = rows.iloc[0][["run_id", "time", "source", "backend", "soc", "peak_gbps", "peak_source"]]
    stored = (run.manifest for run in store.runs if run.id == known["run_id"])
    return next(stored, None) or Manifest(**known.dropna().to_dict(), complete=True)


def _narrowed(sides: Sequence[Side], filters: Filters) -> list[Side]:
    """Together, so that an operator that only one run has is no unknown name to the others."""
    together = pd.concat([side.rows.assign(side=place) for place, side in enumerate(sides)])
    kept = narrow(together.reset_index(drop=True), filters)
    return [
        replace(side, rows=kept[kept["side"] == place].drop(columns="side").reset_index(drop=True))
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
            found[place] = _of_frame(run, store), run.reindex(columns=ROWS.names)
        else:
            stored = store.find(run)
            found.setdefault(stored.id if each_once else place, (stored.manifest, rows_of([stored])))
    return _narrowed(sides_of(list(found.values())), filters)


def sides_to_compare(
    runs: Sequence[References | pd.DataFrame], results: PathLike | None, filters: Filters, impl: Names
) -> list[Side]:
    """Several runs, each narrowed to `impl` if that is given, or else those implementations of one run."""
    if not impl:
        sides = load_sides(runs, results, filters, each_once=False)
        if len(sides) < 2:
            raise InputError("give a second run to set against the first, or --impl A,B to compare within it")
        return sides
    # The names are looked up before the filters, which may leave an implementation no row.
    sides = load_sides(runs, results, each_once=False)
    names = impl_names(pd.concat([side.rows for side in sides], ignore_index=True), impl)
    sides = _narrowed(sides, filters)
    if len(sides) == 1:
        if len(names) < 2:
            raise InputError(f"--impl: one run takes two names, as in {names[0]},OTHER; or give a second run")
        return [replace(sides[0].of_impl(name), name=name) for name in names]
    if len(names) == 1 and len({default_impl(side.manifest.backend) for side in sides}) > 1:
        return [side.of_impl(names[0]) for side in sides]  # only one kind of device has it in its ids
    return [replace(side, rows=side.rows[with_defaults(side.rows)["impl"].isin(names)]) for side in sides]


def require_x(sides: Sequence[Side], x: str | None) -> None:
    require_size(x, (text for side in sides for text in side.rows["sizes"]))


def pairs_of(sides: Sequence[Side], threshold: float | str) -> list[Pair]:
    """The first side is the base of every other."""
    percent = round(100 * parse_threshold(threshold), 9)
    return [Pair(sides[0], side, percent) for side in sides[1:]]


def require_match(pairs: Sequence[Pair]) -> None:
    reasons = [why for pair in pairs if (why := why_no_match(pair))]
    if len(reasons) == len(pairs):
        raise NothingToDo("\n".join(reasons))
    for why in reasons:
        log.warning("%s", why)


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
    `threshold` is in percent. Cautions are logged. Raises NothingToDo if no case matches.
    """
    sides = sides_to_compare([base, new, *more], results, Filters(op, dtype, case), impl)
    pairs = pairs_of(sides, threshold)
    require_x(sides, x)
    require_match(pairs)
    for text in cautions(sides, pairs):
        log.warning("%s", text)
    if plots is not None:
        save_comparison(sides, plots, image_format, x)
    return compared(pairs)
