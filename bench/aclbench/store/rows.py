"""Stored rows from cases and figures: the one place that derives sizes and rates."""

from __future__ import annotations

from contextlib import suppress

from aclbench.model import Case, Outcome, default_impl
from aclbench.ops.calls import Malformed, resolve
from aclbench.ops.catalogue import BUILT_IN, Catalogue
from aclbench.store.manifest import Manifest
from aclbench.store.roofs import product_dtype, under_roofs
from aclbench.store.schema import Row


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
        "calls": case.calls,
        "mode": case.mode,
        "impl": case.impl or default_impl(backend),
    }
    if case.op in catalogue and (catalogue[case.op].workload or catalogue[case.op].torch.schemas):
        row["product_dtype"] = case.dtypes[0] if catalogue[case.op].cost.product else None
    elif case.op in catalogue:
        direct = (
            row["impl"] == "aclnn" == default_impl(backend) and not catalogue[case.op].calling.through_torch
        )
        if direct and case.inplace in catalogue[case.op].forms:
            row["api"] = catalogue[case.op].api(case.inplace)
        with suppress(Malformed):
            call = resolve(case, catalogue)
            row.update(out_dtype=call.output.dtype, numel=call.numel, bytes=call.bytes)
            row["product_dtype"] = product_dtype(call)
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
    if row.get("device_us") is not None and outcome.case.calls:
        row["total_us"] = outcome.case.calls * row["device_us"]
    if row.get("device_us") and row.get("flops"):
        row["tflops"] = row["flops"] / row["device_us"] / 1e6
    if row.get("device_us") and row.get("bytes") and row.get("numel") != 0:
        row["gbps"] = row["bytes"] / row["device_us"] / 1000
    reason = outcome.reason or "\n".join(f"{flag}: {why}" for flag, why in outcome.cautions.items())
    row.update(status=outcome.status, flags=",".join(outcome.cautions), reason=reason)
    return under_roofs(row, manifest)
