"""A profile's kernels as cases.

A kernel is not a call, so a case is accepted only if the catalogue works out for it the very output that the
profile recorded.
"""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from aclbench.importers.cases.candidates import Candidate
from aclbench.importers.cases.intime import within_time
from aclbench.importers.profile.captures import Profile
from aclbench.importers.profile.tally import Launches
from aclbench.ops.accept import accept
from aclbench.ops.catalogue import Catalogue, split_name
from aclbench.ops.foreign.kernels import KernelTensors
from aclbench.ops.foreign.proposal import NOT_IN_CATALOGUE, OTHER_WORK, Inexpressible, Proposal, only_if
from aclbench.ops.operator import KernelReader, Operator

NO_SHAPES = "the profile has no shapes; capture at Level1"

# Kernels that any call may launch around its own, to convert, gather or clear a tensor.
_HELPERS = {"Cast", "TensorMove", "Transpose", "TransData", "Slice", "StridedSlice", "AsStrided", "ViewCopy"}
_HELPERS |= {"MemSet", "BroadcastTo"}


def _stem(kind: str) -> str:
    return re.sub(r"V\d$", "", kind)


def work_of(kind: str) -> str:
    """What a kernel does, whichever variant the call picked for a shape or a dtype."""
    return re.sub(r"^Batch(?=MatMul)|(?<=^(?:Add|Sub|Mul|Div|Pow))s$", "", _stem(kind))


def operator_of_kernel(kind: str, catalogue: Catalogue) -> Operator | None:
    stem = _stem(kind)
    other = next((op for op in catalogue.values() if stem in op.aliases.kernels), None)
    return catalogue.lookup(kind) or other or catalogue.lookup(re.sub(r"Grad$", "Backward", stem))


def _left_out(group: Launches, why: str | None) -> Candidate:
    return Candidate(group.signature.type, None, why, len(group.durations_us), group.total_us)


def _proposals(op: Operator, read: KernelReader, group: Launches, inplace: bool) -> Iterator[Proposal]:
    operands = (*group.signature.inputs, *group.signature.outputs)
    only_if(
        operands and all(one.numel is not None for one in operands),
        "the profile has no shapes for it",
    )
    only_if(
        all(math.prod(size or 1 for size in one.shape or ()) <= 2**56 for one in operands),
        "has too many elements",
    )
    with suppress(ValueError, IndexError, ZeroDivisionError):
        for proposal in read(op, KernelTensors(group.signature.inputs, group.signature.outputs)):
            yield replace(proposal, inplace=True) if inplace and True in op.forms else proposal


def _candidate(group: Launches, is_whole_call: bool, catalogue: Catalogue) -> Candidate:
    kind, api = group.signature.type, group.api or ""
    called, named = catalogue.lookup(api), operator_of_kernel(kind, catalogue)
    if called and _stem(kind) in called.aliases.includes:
        return _left_out(group, f"it is a part of the case of {called.name}")
    namesake = named is not None and kind in named.aliases.namesakes
    # The call is the better guide where it has one kernel: aclnnMuls and aclnnMul both launch a Mul.
    guides = (called if is_whole_call else None, None if namesake else named)
    readers = [(op, op.aliases.of_kernel) for op in guides if op and op.aliases.of_kernel]
    readers += [(op, read) for op in catalogue.values() if (read := op.aliases.profiled.get(_stem(kind)))]
    reasons = []
    for op, read in readers:
        try:
            fitted = accept(_proposals(op, read, group, op is called and split_name(api)[1]), catalogue, "")
            if group.total_us:
                fitted = within_time(fitted, group.total_us / len(group.durations_us), catalogue)
        except Inexpressible as reason:
            reasons.append(str(reason))
        else:
            return replace(_left_out(group, fitted.remark), case=fitted.call.case)
    unread = (
        OTHER_WORK
        if namesake
        else f"its tensors do not tell a case of {named.name}"
        if named
        else NOT_IN_CATALOGUE
    )
    return _left_out(group, next(filter(None, reasons), unread))


def has_shapes(launches: Sequence[Launches]) -> bool:
    return any(group.signature.outputs for group in launches)


def kernel_candidates(launches: Sequence[Launches], catalogue: Catalogue) -> list[Candidate]:
    """One for each, in their order. They are all of one profile, which shows what else each call launches."""
    if not has_shapes(launches):
        return [_left_out(group, NO_SHAPES) for group in launches]
    own_kernels: dict[str | None, set[str]] = defaultdict(set)
    for group in launches:
        own_kernels[group.api] |= {work_of(group.signature.type)} - _HELPERS
    return [
        _candidate(group, own_kernels[group.api] == {work_of(group.signature.type)}, catalogue)
        for group in launches
    ]


def profile_candidates(profile: Profile, catalogue: Catalogue) -> list[Candidate]:
    return kernel_candidates(profile.launches, catalogue)
