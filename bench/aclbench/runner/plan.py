"""Which cases a device will be asked for, and in which batches."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from aclbench.model import Case
from aclbench.ops.calls import resolve
from aclbench.ops.catalogue import BUILT_IN, Catalogue
from aclbench.ops.refusals import why_refused
from aclbench.ops.rules import broken_rule

_BATCH_CASES = 50


def why_unsupported(
    case: Case, family: str | None, tries_undocumented: bool, catalogue: Catalogue = BUILT_IN
) -> str | None:
    """Why the case is not tried. `family` is None on a CPU, a GPU or an unknown SoC."""
    if rule := broken_rule(case, family, catalogue):
        return rule
    if family is None or tries_undocumented:
        return None
    op = catalogue[case.op]
    if op.established and family not in op.documented:
        why: str | None = f"the vendor does not document {case.op} on {family}"
    else:
        why = why_refused(resolve(case, catalogue), family)
    return why and f"{why}; `aclbench run {case.op}` tries it anyway"


def batches(cases: Sequence[Case], cards: int = 1) -> Iterator[Sequence[Case]]:
    """About fifty cases each, and equal, since a short last one would have its rounds too close in time."""
    # Several cards get a few batches each, so that none idles long while another works off the last.
    count = min(len(cases), max(round(len(cases) / _BATCH_CASES), 1 if cards == 1 else 4 * cards))
    for batch in range(count):
        yield cases[len(cases) * batch // count : len(cases) * (batch + 1) // count]
