"""A row against the roofs: which of the two is lower for its case, and how near to that one it came."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache, reduce
from typing import Any

from aclbench.dtypes import promote
from aclbench.model import Case
from aclbench.ops.call import Call
from aclbench.ops.calls import Malformed, resolve
from aclbench.ops.catalogue import BUILT_IN, Catalogue
from aclbench.options import EVERY_DTYPE
from aclbench.store.manifest import ComputeRoof, Manifest
from aclbench.store.schema import Row, flags_of

COLUMNS = ("product_dtype", "peak_tflops", "peak_tflops_source", "bound", "roof_share")

_PRODUCTS = re.compile(r"matmul|gemm|mm(V\d)?$|conv(?!ert)|attention|^ffn", re.IGNORECASE)
# A roof is a measurement too, so a row must clear it by more than its noise to be flagged.
_SLACK = 1.02
_FLAG = "above_roof"
_ABOVE_MEMORY = {
    "measured": "faster than the copy that set the roof, as reads alone, and writes that stay in a cache or "
    "replace their input, can be; try larger sizes, or give --peak-gbps",
    "table": "faster than the SoC's listed peak: part of the data came from or stayed in L2, or the listed "
    "peak is low for this card; try larger sizes",
    "user": "faster than --peak-gbps: check that figure, or try larger sizes",
}
_ABOVE_COMPUTE = {
    "measured": "faster than the product that set the compute roof, as another shape or kernel can be; "
    "give --peak-tflops",
    "derived": "faster than the compute roof that was derived for the SoC: this card's clock may be higher",
    "user": "faster than --peak-tflops: check that figure",
}


@lru_cache(maxsize=4096)
def names_a_product(op: str | None) -> bool:
    """Of a kernel in a profile or a table that the catalogue lacks, only the name tells."""
    return BUILT_IN[op].cost.product if op and op in BUILT_IN else bool(_PRODUCTS.search(op or ""))


def is_product(row: Mapping[str, Any]) -> bool:
    """Whether the cube units do its arithmetic."""
    by_name = row["op"] in BUILT_IN or row.get("source") != "measured"
    return bool(row.get("product_dtype")) or (by_name and names_a_product(row["op"]))


def product_dtype(call: Call) -> str | None:
    """What the cube units multiply in. A quantised weight is first widened to the other factor's dtype."""
    if not call.op.cost.product:
        return None
    factors = [call.inputs[place].dtype for place in call.op.cost.factors if call.inputs]
    dtype = reduce(promote, factors or call.case.dtypes[:1])
    # What this attribute makes of float32 differs among SoCs, so each value has a roof of its own.
    lowered = dtype == "float32" and call.value("cube_math_type")
    return f"{dtype}/cube_math_type={lowered}" if lowered else dtype


def product_dtypes(cases: Iterable[Case], catalogue: Catalogue) -> list[str]:
    """Those for which the cases need a compute roof."""
    found = set()
    for case in cases:
        with suppress(Malformed):
            if catalogue[case.op].cost.product and (call := resolve(case, catalogue)).flops != 0:
                found.add(product_dtype(call))
    return sorted(filter(None, found))


def _compute_roof(row: Mapping[str, Any], manifest: Manifest) -> ComputeRoof | None:
    roofs, dtype = manifest.compute_roofs, row.get("product_dtype")
    return (roofs.get(dtype) or roofs.get(EVERY_DTYPE)) if dtype else None


def _shares(row: Row, manifest: Manifest) -> Row:
    found: Row = dict.fromkeys(("peak_share", *COLUMNS[1:]))
    found.update(peak_gbps=manifest.peak_gbps, peak_source=manifest.peak_source)
    memory = compute = None
    if row.get("gbps") and manifest.peak_gbps and manifest.peak_source:
        memory = found["peak_share"] = row["gbps"] / manifest.peak_gbps
    if row.get("tflops") and (roof := _compute_roof(row, manifest)):
        found.update(peak_tflops=roof.tflops, peak_tflops_source=roof.source)
        compute = row["tflops"] / roof.tflops
    # The lower roof is the one of which the case reaches the larger share.
    if memory and compute and compute > memory:
        found.update(bound="compute", roof_share=compute)
    elif memory and (compute or not is_product(row)):
        found.update(bound="memory", roof_share=memory)
    return found


def _why_above(row: Row) -> str | None:
    if row["bound"] == "compute":
        return _ABOVE_COMPUTE[row["peak_tflops_source"]] if row["roof_share"] > _SLACK else None
    # Warm data comes from L2, for which the memory roof is no limit.
    above = (row["peak_share"] or 0) > _SLACK and row.get("cache") != "warm"
    return _ABOVE_MEMORY[row["peak_source"]] if above else None


def under_roofs(row: Row, manifest: Manifest) -> Row:
    """The row with the run's roofs, and with the caution if it passes one, whatever it had before."""
    row = row | _shares(row, manifest)
    flags = [flag for flag in flags_of(row) if flag != _FLAG]
    lines = [line for line in (row["reason"] or "").split("\n") if not line.startswith(f"{_FLAG}: ")]
    if why := _why_above(row):
        if all(line.partition(": ")[0] in ("", *flags) for line in lines):  # a reason of its own stands alone
            lines = [*filter(None, lines), f"{_FLAG}: {why}"]
        flags.append(_FLAG)
    return row | {"flags": ",".join(flags), "reason": "\n".join(lines) or None}


def share_of_roof(row: Mapping[str, Any]) -> float | None:
    """`roof_share`, which for all but products is known of a run that was stored before that column."""
    share: float | None = row["roof_share"] or (None if is_product(row) else row["peak_share"])
    return share


def floor_us(row: Mapping[str, Any], manifest: Manifest) -> float | None:
    """The case's time at its roofs. Warm data comes from L2, which has none."""
    if not (manifest.peak_gbps and row.get("bytes")) or row["cache"] == "warm":
        return None
    roof = _compute_roof(row, manifest)
    compute = (row.get("flops") or 0) / roof.tflops / 1e6 if roof else 0.0
    return max(float(row["bytes"]) / manifest.peak_gbps / 1000, compute)
