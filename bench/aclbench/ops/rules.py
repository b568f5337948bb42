"""Which calls aclnn accepts, by SoC family. A family of None stands for "any of them"."""

from __future__ import annotations

from dataclasses import replace

from aclbench.dtypes import ORDINARY, can_cast
from aclbench.model import TRANSPOSED_WEIGHT, Case
from aclbench.ops.call import Call
from aclbench.ops.calls import Malformed, resolve
from aclbench.ops.catalogue import BUILT_IN, Catalogue
from aclbench.ops.operator import Operator
from aclbench.ops.refusals import is_absent, refuses_dtype
from aclbench.ops.tensors import MAX_RANK
from aclbench.socs import BFLOAT16_FAMILIES


def _on_family(dtype: str, family: str | None) -> bool:
    return dtype != "bfloat16" or family is None or family in BFLOAT16_FAMILIES


def accepted_dtypes(op: Operator, inplace: bool, family: str | None) -> tuple[str, ...]:
    """The dtypes that an entry point takes when all its inputs have the same one."""
    return tuple(
        d
        for d in op.support.dtypes
        if _on_family(d, family)
        and not refuses_dtype(op, d, family)
        and (not inplace or can_cast(op.result([d]), d))
    )


def _dtype_rule(call: Call, family: str | None) -> str | None:
    op = call.op
    if call.unlisted_dtype and (
        op.established or not op.support.tries_other_dtypes or call.unlisted_dtype not in ORDINARY
    ):
        return f"{op.name} takes {', '.join(op.support.dtypes)}; not {call.unlisted_dtype}"
    if not all(_on_family(spec.dtype, family) for spec in call.tensors):
        return f"bfloat16 needs one of the families {', '.join(BFLOAT16_FAMILIES)}; this is {family}"
    return None


def broken_rule(case: Case, family: str | None, catalogue: Catalogue = BUILT_IN) -> str | None:
    """The rule that the case breaks, as a sentence, or None."""
    try:
        call = resolve(case, catalogue)
    except Malformed as error:
        return str(error)
    rank = max(len(spec.shape) for spec in call.tensors)
    if rank > MAX_RANK and not call.op.torch.schemas:
        return f"rank {rank} is above aclnn's limit of {MAX_RANK}"
    return _dtype_rule(call, family) or call.op.support.rule(call) or _family_rule(call, family)


def _family_rule(call: Call, family: str | None) -> str | None:
    if family is None or call.code:
        return None
    try:
        call.op.support.limits(call, family)
    except Malformed as error:
        return f"on {family}, {error}"
    if call.entry_points(family):
        return None
    why = f"no version of {call.op.name} makes this call on {family}"
    other = replace(call, case=replace(call.case, layout=TRANSPOSED_WEIGHT))
    return f"{why}; give `--layout {TRANSPOSED_WEIGHT}`" if other.entry_points(family) else why


def is_documented(call: Call, family: str | None) -> bool:
    """Whether the vendor's API page lists this call for the family, so that a refusal may be our bug."""
    return family in call.op.support.documented and call.output.dtype in call.op.support.dtypes


def is_expected(call: Call, family: str | None) -> bool:
    """Whether the call is in listed dtypes of an operator that the family is not known to lack."""
    op = call.op
    lacking = is_absent(op, family) or (op.established and family not in op.support.documented)
    return not lacking and call.unlisted_dtype is None
