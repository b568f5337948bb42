"""What differs between runs, what their roofs are, and what makes a comparison unfair."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from aclbench.analysis.sides import Pair, Side, labels_text
from aclbench.ids import CaseId
from aclbench.store.differences import SETTINGS, VERSIONS, SeriesKey, code_changes
from aclbench.store.grouped import grouped
from aclbench.store.manifest import Manifest
from aclbench.store.schema import Row, flags_of
from aclbench.units import and_more, plural, significant

_ROOFS = {"user": "given with --peak-gbps", "measured": "measured copy", "table": "table peak"}
_COMPUTE_ROOFS = {
    "user": "given with --peak-tflops",
    "measured": "measured product",
    "derived": "derived from cores and clock",
}
_SOURCES = {"measured": "measured", "table": "imported from a table", "profile": "imported from a profile"}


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
        **{name: getattr(run, key) for key, name in VERSIONS.items()},
        "method": run.method,
        "method version": str(run.method_version or "") or None,
        **{name: str(run.settings.get(name) or "") or None for name in SETTINGS},
        "roof": roof_text(run.peak_gbps, run.peak_source) if run.peak_gbps else None,
        "host": str(run.host.get("name") or "") or None,
        "labels": labels_text(run) or None,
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
    unlike = SeriesKey.of(base).unlike(SeriesKey.of(new))
    if "source" in unlike:
        first, second = (_SOURCES.get(run.source, run.source) for run in (base, new))
        found.append(
            f"{pair.base.name} is {first} and {pair.new.name} is {second}. Imported times may have been "
            "taken with another clock and cache state, so part of a difference may be the method's."
        )
    elif "backend" in unlike and base.backend and new.backend:
        found.append(f"{names} are different kinds of device, each timed in its own way.")
    elif unlike.keys() & {"method", "method_version", "filler"}:
        found.append(f"{names} were timed by different methods, which alone can move the figures.")
    if edits := [str(d) for d in code_changes(base, new) if d.name.startswith("definition")]:
        found.append(f"Cases with one id are different calls in {names}: {'; '.join(edits)}.")
    if renamed := sorted({(CaseId.of(a).op, CaseId.of(b).op) for a, b in pair.new.renamed.items()}):
        called = " and ".join(f"{own} as {other}" for own, other in renamed)
        found.append(f"{pair.new.name} shows {called}, which is the same work through another entry point.")
    if base.host.get("name") != new.host.get("name") and (pair.rows["metric"] != "device_us").any():
        found.append(f"{names} ran on different hosts. Query and launch times are the host CPU's.")
    return found


def roof_cautions(name: str, rows: Iterable[Row]) -> Iterator[str]:
    """The largest cases first: a cache explains them least."""
    above = sorted((r for r in rows if "above_roof" in flags_of(r)), key=lambda row: -(row.get("bytes") or 0))
    for computing, own in grouped(above, lambda row: row["bound"] == "compute").items():
        rate, unit = ("tflops", "TFLOP/s") if computing else ("gbps", "GB/s")
        if own := [row for row in own if row.get(rate) and row.get(f"peak_{rate}")]:
            cases = and_more([f"{row['case_id']} at {significant(row[rate])} {unit}" for row in own], 3)
            roof = (
                compute_roofs_text(own)
                if computing
                else roof_text(own[0]["peak_gbps"], own[0]["peak_source"])
            )
            why = (
                "That roof is too low" if computing else "Some data stayed in a cache, or the roof is too low"
            )
            yield (
                f"{name} has {plural(len(own), 'case')} above its {'compute ' * computing}roof of {roof}: "
                f"{cases}. {why}; no figure is clipped."
            )


def side_cautions(side: Side) -> Iterator[str]:
    if not side.manifest.complete:
        yield f"The run of {side.name} is incomplete, so cases may be absent."
    yield from roof_cautions(side.name, side.records)
    for flag, meaning in (
        ("host_bound", "the device time includes host time"),
        ("noisy", "the interval is wide"),
    ):
        if side.manifest.source != "profile" and (
            count := sum(flag in flags_of(row) for row in side.records)
        ):
            yield f"{side.name} has {plural(count, f'{flag} case')}: {meaning}."


def cautions(sides: Sequence[Side], pairs: Sequence[Pair] = ()) -> list[str]:
    found = [text for pair in pairs for text in pair_cautions(pair)]
    return list(dict.fromkeys([*found, *(text for side in sides for text in side_cautions(side))]))
