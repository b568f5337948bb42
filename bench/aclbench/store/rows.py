"""Stored rows from cases and figures: the one place that derives sizes and rates."""

from __future__ import annotations

from contextlib import suppress

from aclbench.model import Case, Outcome
from aclbench.ops.calls import Malformed, resolve
from aclbench.ops.catalogue import BUILT_IN, Catalogue
from aclbench.store.manifest import Manifest
from aclbench.store.schema import Row

# The roof is a measurement too, so a row must clear it by more than its noise to be flagged.
_ROOF_SLACK = 1.02
_ABOVE_ROOF = {
    "measured": "faster than the copy that set the roof, as reads alone, and writes that stay in a cache or "
    "replace their input, can be; try larger sizes, or give --peak-gbps",
    "table": "faster than the SoC's listed peak: part of the data came from or stayed in L2, or the listed "
    "peak is low for this card; try larger sizes",
    "user": "faster than --peak-gbps: check that figure, or try larger sizes",
}


def case_columns(
    case: Case, backend: str | None, catalogue: Catalogue = BUILT_IN, family: str | None = None
) -> Row:
    """What is known of a case before it runs. Sizes are null if the catalogue cannot work them out."""
    row: Row = {
        "case_id": case.id,
        "op": case.op,
        "inplace": case.inplace,
        "dtype": case.dtype_text,
        "shape": case.shape_text,
        "layout": case.layout,
        "attrs": case.attrs_text,
        "cache": case.cache,
        "sizes": case.sizes_text or None,
    }
    if case.op in catalogue:
        if backend not in ("cpu", "cuda") and case.inplace in catalogue[case.op].forms:
            row["api"] = catalogue[case.op].api(case.inplace)
        with suppress(Malformed):
            call = resolve(case, catalogue)
            row.update(out_dtype=call.output.dtype, numel=call.numel, bytes=call.bytes)
            if "api" in row and (fitting := call.entry_points(family)):
                row["api"] = fitting[0].api  # a measured row has the one that was installed
            if (flops := call.flops) is not None and flops < 2**63:
                row["flops"] = flops
    return row


def run_columns(manifest: Manifest) -> Row:
    return manifest.model_dump(include={"run_id", "time", "source", "backend", "soc", "family", "device"})


def make_row(manifest: Manifest, outcome: Outcome, catalogue: Catalogue = BUILT_IN) -> Row:
    row = (
        run_columns(manifest)
        | case_columns(outcome.case, manifest.backend, catalogue, manifest.family)
        | outcome.figures
    )
    row.update(status=outcome.status, peak_gbps=manifest.peak_gbps, peak_source=manifest.peak_source)
    cautions = dict(outcome.cautions)
    if row.get("device_us") and row.get("flops"):
        row["tflops"] = row["flops"] / row["device_us"] / 1e6
    if row.get("device_us") and row.get("bytes") and row.get("numel") != 0:
        row["gbps"] = row["bytes"] / row["device_us"] / 1000
        if manifest.peak_gbps and manifest.peak_source:
            row["peak_share"] = row["gbps"] / manifest.peak_gbps
            # Warm data comes from L2, for which the memory roof is no limit.
            if row["peak_share"] > _ROOF_SLACK and outcome.case.cache != "warm":
                cautions["above_roof"] = _ABOVE_ROOF[manifest.peak_source]
    row["flags"] = ",".join(cautions)
    row["reason"] = outcome.reason or "\n".join(f"{flag}: {why}" for flag, why in cautions.items()) or None
    return row
