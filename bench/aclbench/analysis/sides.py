"""Runs set side by side: what to call each, what differs between them, and what makes a comparison unfair."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from aclbench.analysis.compare import RUN_NAMES, compare_rows, matches
from aclbench.analysis.fit import fit_rows
from aclbench.analysis.impls import launch_labels, with_defaults, work_id
from aclbench.analysis.step import Step, compared_steps, profile_steps, profile_totals, weights
from aclbench.model import FAILURES
from aclbench.socs import SOCS, canonical_soc
from aclbench.store.differences import SETTINGS, VERSIONS, code_changes
from aclbench.store.grouped import grouped
from aclbench.store.manifest import Manifest
from aclbench.store.schema import Row, records
from aclbench.units import and_more, plural, significant

_ROOFS = {"user": "given with --peak-gbps", "measured": "measured copy", "table": "table peak"}
_COMPUTE_ROOFS = {
    "user": "given with --peak-tflops",
    "measured": "measured product",
    "derived": "derived from cores and clock",
}
_MOST_NAMED = 3
_IMPL = re.compile(r"/impl=[^/]*$")
_SOURCES = {"measured": "measured", "table": "imported from a table", "profile": "imported from a profile"}


@dataclass(frozen=True, eq=False)
class Side:
    name: str
    manifest: Manifest
    rows: pd.DataFrame
    impl: str = ""
    """Set where the side is one implementation of a run. Its ids then leave that out."""

    def of_impl(self, impl: str) -> Side:
        rows = with_defaults(self.rows)
        own = rows[rows["impl"] == impl].reset_index(drop=True)
        ids = pd.Series([work_id(case_id, impl) for case_id in own["case_id"]], dtype=rows["case_id"].dtype)
        return replace(self, rows=own.assign(case_id=ids), impl=impl)

    @cached_property
    def parts(self) -> dict[str, Side]:
        """A side for each mode and implementation, by what the ids say of them."""
        groups = self.rows.groupby(launch_labels(self.rows), sort=False)
        return {
            str(label): replace(self, name=f"{self.name} ({label})" if label else self.name, rows=rows)
            for label, rows in groups
        }

    @property
    def l2_bytes(self) -> int | None:
        known = SOCS.get(canonical_soc(self.manifest.soc))
        return self.manifest.l2_bytes or (known.l2_bytes if known else None)

    @cached_property
    def records(self) -> list[Row]:
        return list(records(self.rows))

    @cached_property
    def fits(self) -> pd.DataFrame:
        return fit_rows(self.rows, self.l2_bytes)

    def fits_of(self, case_ids: pd.Series[str]) -> pd.DataFrame:
        chosen = self.rows["case_id"].isin(case_ids)
        whole = chosen[self.rows["status"] == "ok"].all()
        return self.fits if whole else fit_rows(self.rows[chosen], self.l2_bytes)

    @property
    def failed(self) -> pd.DataFrame:
        return self.rows[self.rows["status"].isin(FAILURES)]

    def flagged(self, flag: str) -> pd.DataFrame:
        return self.rows[self.rows["flags"].fillna("").astype(str).str.contains(flag, regex=False)]


@dataclass(frozen=True, eq=False)
class Pair:
    base: Side
    new: Side
    threshold: float

    @cached_property
    def rows(self) -> pd.DataFrame:
        names = (self.base.name, self.new.name) if self.of_impls else RUN_NAMES
        rows = compare_rows(self.base.rows, self.new.rows, self.threshold, names=names)
        for name, side in (("base", self.base), ("new", self.new)):
            if side.rows.empty:  # the filters left it nothing to be named by
                rows[f"{name}_run"], rows[f"{name}_soc"] = side.manifest.run_id, side.manifest.soc
            if side.impl:
                rows[f"{name}_impl"] = side.impl
        if self.of_profiles:
            totals = profile_totals(rows, self.base.rows, self.new.rows)
            rows["step_delta_us"] = (totals["new_us"] - totals["base_us"]).where(
                rows["metric"] == "device_us"
            )
        return rows

    @cached_property
    def parts(self) -> list[Pair]:
        """A pair for each mode and implementation that both sides have, so that no mean mixes them."""
        base, new = self.base.parts, self.new.parts
        parts = [Pair(base[label], new[label], self.threshold) for label in base if label in new]
        return parts if len(parts) > 1 else [self]

    @property
    def of_impls(self) -> bool:
        return self.base.impl != self.new.impl

    @property
    def of_profiles(self) -> bool:
        return self.base.manifest.source == self.new.manifest.source == "profile"

    @property
    def weighed(self) -> Side:
        """The side whose calls weight both."""
        return self.base if weights(self.base.rows).notna().any() else self.new

    @property
    def differing_calls(self) -> int:
        """The cases that both sides have, with other calls or with calls on one side only."""
        base, new = (
            weights(side.rows).fillna(0).groupby(side.rows["case_id"]).last()
            for side in (self.base, self.new)
        )
        return int(((base - new).abs() > 0).sum())

    @cached_property
    def steps(self) -> list[Step]:
        cases = self.device.assign(
            impl=self.device["base_impl"].where(self.device["base_impl"].notna(), self.device["new_impl"])
        )
        if self.of_profiles:
            totals = profile_totals(cases, self.base.rows, self.new.rows)
            return profile_steps(cases, totals, self.base.manifest, self.threshold)
        return compared_steps(cases, self.weighed.manifest)

    @cached_property
    def device(self) -> pd.DataFrame:
        """One row for each case."""
        return self.rows[self.rows["metric"] == "device_us"]

    @cached_property
    def fits(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Of the base and the new run, over the cases that both timed: only those can explain the ratios."""
        shared = self.device["case_id"][self.device["ratio"].notna()]
        return self.base.fits_of(shared), self.new.fits_of(shared)

    @property
    def same_chip(self) -> bool:
        return canonical_soc(self.base.manifest.soc) == canonical_soc(self.new.manifest.soc)


def chip_name(run: Manifest) -> str:
    """No CPU's or GPU's figure may pass for an NPU's."""
    soc = "Unknown SoC" if run.soc == "unknown" else run.soc
    return f"{run.backend.upper()} {soc}" if run.backend in ("cpu", "cuda") else soc


def _labels(run: Manifest) -> str:
    return ", ".join(f"{key}={value}" for key, value in run.labels.items())


_TELLING: tuple[Callable[[Manifest], str | None], ...] = (
    lambda run: run.cann and f"CANN {run.cann}",
    lambda run: run.source,
    lambda run: _labels(run) if len(_labels(run)) <= 30 else None,
    lambda run: f"{run.time:%Y-%m-%d}",
    lambda run: run.run_id,
)


def _name(run: Manifest, runs: Sequence[Manifest]) -> str:
    alike = {other.run_id: other for other in runs if chip_name(other) == chip_name(run)}.values()
    if len(alike) == 1:
        return chip_name(run)
    tell = next(tell for tell in _TELLING if len({tell(other) for other in alike} - {None, ""}) == len(alike))
    return f"{chip_name(run)} ({tell(run)})"


def sides_of(runs: Sequence[tuple[Manifest, pd.DataFrame]]) -> list[Side]:
    """Each is named for its chip, and where two share one, for the first thing that tells them apart."""
    manifests = [manifest for manifest, _ in runs]
    return [Side(_name(manifest, manifests), manifest, rows) for manifest, rows in runs]


def roof_text(gbps: float, source: str | None) -> str:
    return f"{significant(gbps)} GB/s ({_ROOFS.get(source or '', 'source unknown')})"


def compute_roof_text(row: Mapping[str, Any]) -> str:
    source = _COMPUTE_ROOFS.get(row["peak_tflops_source"], "source unknown")
    return f"{significant(row['peak_tflops'])} TFLOP/s ({source})"


def compute_roofs_text(rows: Iterable[Mapping[str, Any]]) -> str:
    """Those that the rows have, each with its dtypes."""
    by_roof = grouped((row for row in rows if row["peak_tflops"]), compute_roof_text)
    return "; ".join(
        f"{roof} in {' and '.join(dict.fromkeys(str(row['product_dtype']) for row in own))}"
        for roof, own in by_roof.items()
    )


def facts(run: Manifest) -> dict[str, str | None]:
    """What may explain a difference between two runs."""
    return {
        "SoC": run.soc,
        "backend": run.backend,
        "source": _SOURCES.get(run.source, run.source),
        **{name: getattr(run, field) for field, name in VERSIONS.items()},
        "method": run.method,
        "method version": str(run.method_version or "") or None,
        **{name: str(run.settings.get(name) or "") or None for name in SETTINGS},
        "roof": roof_text(run.peak_gbps, run.peak_source) if run.peak_gbps else None,
        "host": str(run.host.get("name") or "") or None,
        "labels": _labels(run) or None,
        **{f"definition of {op}": digest for op, digest in run.definition_digests.items()},
        **{f"code of {name}": digest for name, digest in run.code_digests.items()},
        **{f"build of {library}": digest for library, digest in run.library_digests.items()},
        **run.environment,
    }


def all_facts(sides: Sequence[Side]) -> dict[str, list[str | None]]:
    """Each fact that some run has, with a value for every run."""
    each = [facts(side.manifest) for side in sides]
    names = dict.fromkeys(name for known in each for name, value in known.items() if value is not None)
    return {name: [known.get(name) for known in each] for name in names}


def differences(sides: Sequence[Side]) -> dict[str, list[str | None]]:
    return {name: values for name, values in all_facts(sides).items() if len(set(values)) > 1}


def why_no_match(pair: Pair) -> str | None:
    if matches(pair.rows):
        return None
    base, new = (set(side.rows["case_id"]) for side in (pair.base, pair.new))
    if not base or not new:
        why = f"{(pair.new if base else pair.base).name} has no case that fits the filters"
    elif base & new:
        why = "neither run timed the cases that both have"
    elif (pair.base.manifest.source == "profile") != (pair.new.manifest.source == "profile"):
        why = "a profile's rows are kernels and the other run's are calls; `aclbench compare` pairs them"
    elif {i.replace("/warm", "") for i in base} & {i.replace("/warm", "") for i in new}:
        why = "cold is never paired with warm; measure both with the same --cache"
    elif {i.replace("/graph", "") for i in base} & {i.replace("/graph", "") for i in new}:
        why = "eager is never paired with graph; measure both with the same --mode"
    elif {_IMPL.sub("", i) for i in base} & {_IMPL.sub("", i) for i in new}:
        why = "they are of different implementations; measure both with the same --impl"
    else:
        why = f"one has cases such as {min(base)}, the other {min(new)}; measure the same sweep on both"
    return f"no case of {pair.new.name} matches one of {pair.base.name}: {why}"


def torch_cautions(rows: Iterable[Mapping[str, Any]]) -> list[str]:
    """For rows that are set against other implementations."""
    if not any(row["impl"] == "torch" and row["backend"] in ("cpu", "cuda") for row in rows):
        return []
    return [
        "On a CPU or GPU, torch writes into outputs that exist already, where a function allocates its own. "
        "For some operators, such as LayerNorm, torch's time includes a copy into them."
    ]


def pair_cautions(pair: Pair) -> list[str]:
    base, new = pair.base.manifest, pair.new.manifest
    names = f"{pair.base.name} and {pair.new.name}"
    found = []
    if base.run_id == new.run_id and not pair.of_impls:
        found.append(f"Both sides are run {base.run_id}.")
    if pair.of_impls:
        found += torch_cautions(row for side in (pair.base, pair.new) for row in side.records)
    if base.source != new.source:
        first, second = (_SOURCES.get(run.source, run.source) for run in (base, new))
        found.append(
            f"{pair.base.name} is {first} and {pair.new.name} is {second}. Imported times may have been "
            "taken with another clock and cache state, so part of a difference may be the method's."
        )
    elif base.backend != new.backend and base.backend and new.backend:
        found.append(f"{names} are different kinds of device, each timed in its own way.")
    elif (base.method_version, base.settings.get("filler")) != (
        new.method_version,
        new.settings.get("filler"),
    ):
        found.append(f"{names} were timed by different methods, which alone can move the figures.")
    if edits := [str(d) for d in code_changes(base, new) if d.name.startswith("definition")]:
        found.append(f"Cases with one id are different calls in {names}: {'; '.join(edits)}.")
    if base.host.get("name") != new.host.get("name") and len(pair.rows) > len(pair.device):
        found.append(f"{names} ran on different hosts. Query and launch times are the host CPU's.")
    return found


def side_cautions(side: Side) -> list[str]:
    found = []
    if not side.manifest.complete:
        found.append(f"The run of {side.name} is incomplete, so cases may be absent.")
    flagged = side.flagged("above_roof").dropna(subset="peak_share")
    computing = flagged["bound"].isin(["compute"])
    if products := list(records(flagged[computing].dropna(subset=["tflops", "peak_tflops"]))):
        cases = and_more(
            [f"{r['case_id']} at {significant(r['tflops'])} TFLOP/s" for r in products], _MOST_NAMED
        )
        found.append(
            f"{side.name} has {plural(len(products), 'case')} above its compute roof of "
            f"{compute_roofs_text(products)}: {cases}. That roof is too low; no figure is clipped."
        )
    if len(above := flagged[~computing]):
        # The largest first: a cache explains them least.
        largest = list(records(above.sort_values("bytes", ascending=False, kind="stable")))
        cases = and_more(
            [f"{row['case_id']} at {significant(row['gbps'])} GB/s" for row in largest], _MOST_NAMED
        )
        roof = roof_text(largest[0]["peak_gbps"], largest[0]["peak_source"])
        found.append(
            f"{side.name} has {plural(len(above), 'case')} above its roof of {roof}: {cases}. "
            "Some data stayed in a cache, or the roof is too low; no figure is clipped."
        )
    for flag, meaning in (
        ("host_bound", "the device time includes host time"),
        ("noisy", "the interval is wide"),
    ):
        if side.manifest.source != "profile" and (count := len(side.flagged(flag))):
            found.append(f"{side.name} has {plural(count, f'{flag} case')}: {meaning}.")
    return found


def cautions(sides: Sequence[Side], pairs: Sequence[Pair] = ()) -> list[str]:
    found = [text for pair in pairs for text in pair_cautions(pair)]
    return list(dict.fromkeys([*found, *(text for side in sides for text in side_cautions(side))]))
