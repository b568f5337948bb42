"""Which cases a device will be asked for, and in which batches."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain, groupby

from aclbench.ids import function_of
from aclbench.model import Case
from aclbench.ops.calls import resolve
from aclbench.ops.catalogue import BUILT_IN, Catalogue
from aclbench.ops.refusals import why_refused
from aclbench.ops.rules import broken_rule
from aclbench.socs import GRAPH_FAMILIES

_BATCH_CASES = 50


def why_absent(case: Case, backend: str | None, family: str | None, catalogue: Catalogue) -> str | None:
    """Why the device lacks the case's mode or implementation."""
    if case.mode == "graph" and (backend == "cpu" or family not in (None, *GRAPH_FAMILIES)):
        return f"{'a CPU' if backend == 'cpu' else f'the family {family}'} has no graphs to capture"
    if case.impl == "aclnn" and not catalogue[case.op].impls:
        return "aclnn runs only on an NPU"
    return None


def why_unsupported(
    case: Case, family: str | None, tries_undocumented: bool, catalogue: Catalogue = BUILT_IN
) -> str | None:
    """Why the case is not tried. `family` is None on a CPU, a GPU or an unknown SoC."""
    if rule := broken_rule(case, family, catalogue):
        return rule
    if family is None or tries_undocumented or function_of(case.impl) in catalogue.functions:
        return None
    op = catalogue[case.op]
    if op.established and family not in op.support.documented:
        why: str | None = f"the vendor does not document {case.op} on {family}"
    else:
        why = why_refused(resolve(case, catalogue), family)
    return why and f"{why}; `aclbench run {case.op}` tries it anyway"


def batches(cases: Sequence[Case], cards: int = 1) -> Iterator[Sequence[Case]]:
    """About fifty cases each, and equal, since a short last one would have its rounds too close in time."""
    works = [list(own) for _, own in groupby(cases, lambda case: case.work)]  # which are measured together
    # Several cards get a few batches each, so that none idles long while another works off the last.
    count = min(len(works), max(round(len(cases) / _BATCH_CASES), 1 if cards == 1 else 4 * cards))
    for batch in range(count):
        yield list(chain(*works[len(works) * batch // count : len(works) * (batch + 1) // count]))
