"""Which calls aclnn accepts, by SoC family. A family of None stands for "any of them"."""

from __future__ import annotations

from dataclasses import replace

from aclbench.dtypes import ORDINARY, can_cast, is_exact
from aclbench.model import TRANSPOSED_WEIGHT, Case
from aclbench.ops.calls import Malformed, resolve
from aclbench.ops.catalogue import BUILT_IN, Catalogue
from aclbench.ops.operator import Call, Operator
from aclbench.ops.refusals import is_absent, refuses_dtype
from aclbench.socs import BFLOAT16_FAMILIES

MAX_RANK = 8
_LEAST_RANK = {"contiguous": 0, "strided": 1, "transposed": 2}


def _on_family(dtype: str, family: str | None) -> bool:
    return dtype != "bfloat16" or family is None or family in BFLOAT16_FAMILIES


def accepted_dtypes(op: Operator, inplace: bool, family: str | None) -> tuple[str, ...]:
    """The dtypes that an entry point takes when all its inputs have the same one."""
    return tuple(
        d
        for d in op.dtypes
        if _on_family(d, family)
        and not refuses_dtype(op, d, family)
        and (not inplace or can_cast(op.result([d]), d))
    )


def _dtype_rule(call: Call, family: str | None) -> str | None:
    op, out, result = call.op, call.output.dtype, call.result_dtype
    if call.unlisted_dtype and (op.established or op.arguments or call.unlisted_dtype not in ORDINARY):
        return f"{op.name} takes {', '.join(op.dtypes)}; not {call.unlisted_dtype}"
    if not all(_on_family(spec.dtype, family) for spec in call.tensors):
        return f"bfloat16 needs one of the families {', '.join(BFLOAT16_FAMILIES)}; this is {family}"
    if op.arguments:  # it has worked its dtypes out itself
        asked = dict(call.case.attrs).get("out", out)
        return None if asked == out else f"{op.name} writes {out} here; not {asked}"
    for parameter, spec in zip(op.input_parameters, call.inputs, strict=True):
        if parameter.dtype not in (None, spec.dtype):
            return f"{parameter.name} of {op.name} must be {parameter.dtype}; not {spec.dtype}"
    if call.case.inplace and "out" in dict(call.case.attrs):
        return "in place, the output is the first input and cannot have another dtype"
    if call.case.inplace and not can_cast(result, out):
        return f"the result is {result}, which cannot be written in place to {out}"
    if out not in op.out_dtypes:
        return f"{op.name} writes {', '.join(op.out_dtypes)}; not {out}"
    if not can_cast(result, out):
        return f"the result is {result}, which cannot be cast to {out}"
    for name in op.typed_scalars:
        if isinstance(call.scalars[name], float) and is_exact(result):
            return f"{name}={call.scalars[name]} is a float, which cannot be cast to {result}"
    return None


def broken_rule(case: Case, family: str | None, catalogue: Catalogue = BUILT_IN) -> str | None:
    """The rule that the case breaks, as a sentence, or None."""
    try:
        call = resolve(case, catalogue)
    except Malformed as error:
        return str(error)
    rank = max(len(spec.shape) for spec in call.tensors)
    if rank > MAX_RANK:
        return f"rank {rank} is above aclnn's limit of {MAX_RANK}"
    return _layout_rule(call) or _dtype_rule(call, family) or call.op.rule(call) or _family_rule(call, family)


def _family_rule(call: Call, family: str | None) -> str | None:
    if family is None or call.code or call.entry_points(family):
        return None
    why = f"no version of {call.op.name} makes this call on {family}"
    other = replace(call, case=replace(call.case, layout=TRANSPOSED_WEIGHT))
    return f"{why}; give `--layout {TRANSPOSED_WEIGHT}`" if other.entry_points(family) else why


def _layout_rule(call: Call) -> str | None:
    if call.op.arguments:
        return None
    ranks, layouts = [len(spec.shape) for spec in call.inputs], call.case.layout.split("+")
    for layout, own_rank in zip(layouts, ranks if len(layouts) > 1 else [max(ranks)], strict=True):
        if own_rank < _LEAST_RANK[layout]:
            return f"the {layout} layout needs an input of rank {_LEAST_RANK[layout]} or more"
    return None


def is_documented(call: Call, family: str | None) -> bool:
    """Whether the vendor's API page lists this call for the family, so that a refusal may be our bug."""
    return family in call.op.documented and call.output.dtype in call.op.dtypes


def is_expected(call: Call, family: str | None) -> bool:
    """Whether the call is in listed dtypes of an operator that the family is not known to lack."""
    op = call.op
    lacking = is_absent(op, family) or (op.established and family not in op.documented)
    return not lacking and call.unlisted_dtype is None
