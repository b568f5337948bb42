"""A profile's kernels as cases.

A kernel is not a call, so a case is accepted only if the catalogue works out for it the very output that the
profile recorded.
"""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, product

from aclbench.dtypes import DTYPES, INTEGERS, ORDINARY
from aclbench.importers.cases.candidates import NOT_IN_CATALOGUE, Candidate, Inexpressible
from aclbench.importers.cases.readings import KernelCase, is_in_nz, readings
from aclbench.importers.profile.captures import Launches, Profile
from aclbench.importers.profile.tensors import Operand, Signature
from aclbench.model import AttrValue, Case, Shape
from aclbench.ops.calls import Malformed, make_case, resolve
from aclbench.ops.catalogue import Catalogue, split_name
from aclbench.ops.operator import Operator
from aclbench.ops.rules import MAX_RANK, broken_rule

NO_SHAPES = "the profile has no shapes; capture at Level1"
MISFIT = "its shapes do not fit"

# Kernels that any call may launch around its own, to convert, gather or clear a tensor.
_HELPERS = {"Cast", "TensorMove", "Transpose", "TransData", "Slice", "StridedSlice", "AsStrided", "ViewCopy"}
_HELPERS |= {"MemSet", "BroadcastTo"}
# Kernel types whose operator has another name in aclnn.
_OPERATORS = {
    "Equal": "EqTensor",
    "NotEqual": "NeTensor",
    "Less": "LtTensor",
    "LessEqual": "LeTensor",
    "Greater": "GtTensor",
    "GreaterEqual": "GeTensor",
    "Fill": "FillScalar",
    "OnesLike": "One",
    "Pow": "PowTensorTensor",
    "RealDiv": "Div",
    "ReduceMax": "Amax",
    "ReduceMean": "Mean",
    "ReduceMin": "Amin",
    "ReluGrad": "ThresholdBackward",
    "Select": "SWhere",
    "TensorMove": "Copy",
    "ZerosLike": "Zero",
}


def _stem(kind: str) -> str:
    return re.sub(r"V\d$", "", kind)


def work_of(kind: str) -> str:
    """What a kernel does, whichever variant the call picked for a shape or a dtype."""
    return re.sub(r"^Batch(?=MatMul)|(?<=^(?:Add|Sub|Mul|Div|Pow))s$", "", _stem(kind))


def operator_of_kernel(kind: str, catalogue: Catalogue) -> Operator | None:
    stem = _stem(kind)
    return catalogue.lookup(kind) or catalogue.lookup(
        _OPERATORS.get(stem, re.sub(r"Grad$", "Backward", stem))
    )


def _is_argument(operand: Operand) -> bool:
    """A kernel takes a call's scalars and axes as small tensors after the real ones."""
    shape = operand.shape or ()
    return not shape or (operand.dtype in INTEGERS and len(shape) == 1 and shape[0] <= MAX_RANK)


def _inputs(op: Operator, given: Sequence[Operand], output: Operand) -> Sequence[Operand]:
    count = len(op.inputs)
    if unread := op.unread(op.scalars):  # a destination, which the kernel has as its output
        return [output] * len(unread) + list(given[: count - len(unread)])
    if len(given) < count or not all(map(_is_argument, given[count:])):
        raise Inexpressible(f"has {len(given)} tensors in, and {op.name} takes {count}")
    # A MatMul kernel takes the bias last.
    return [given[2], *given[:2]] if "matrix" in op.groups and count == 3 else given[:count]


def _orientations(op: Operator, shapes: list[Shape]) -> Iterator[tuple[list[Shape], str]]:
    """Shapes and layout. A profile gives each matrix as stored, transposed or not."""
    if "matrix" not in op.groups or min(map(len, shapes[-2:])) < 2:
        yield shapes, "contiguous"
        return
    for flips in product((False, True), repeat=2):
        pair = [(*s[:-2], s[-1], s[-2]) if flip else s for s, flip in zip(shapes[-2:], flips, strict=True)]
        layouts = ["transposed" if flip else "contiguous" for flip in (*[False] * len(shapes[:-2]), *flips)]
        yield shapes[:-2] + pair, "+".join(layouts)


def _reductions(op: Operator, shape: Shape, reduced: Shape) -> Iterator[dict[str, AttrValue]]:
    """The defaults, then the axes that could have given this output, last axes first."""
    yield {}
    if "keepdim" not in op.scalars or len(shape) > MAX_RANK:
        return
    if len(reduced) == len(shape):
        choices = [tuple(axis for axis in range(len(shape)) if shape[axis] != reduced[axis])]
    else:
        choices = list(combinations(range(len(shape)), max(0, len(shape) - len(reduced))))[::-1]
    for axes in filter(None, choices):
        dim: AttrValue = "+".join(map(str, axes))
        if len(axes) == 1:
            dim = -1 if axes[0] == len(shape) - 1 else axes[0]
        yield {"dim": dim, "keepdim": int(len(reduced) == len(shape))}


def _express(op: Operator, inplace: bool, group: Launches, catalogue: Catalogue) -> Case:
    signature = group.signature
    operands = (*signature.inputs, *signature.outputs)
    if not signature.outputs or any(o.numel is None for o in operands):
        raise Inexpressible("the profile has no shapes for it")
    if foreign := [o.dtype for o in operands if o.dtype not in ORDINARY]:
        raise Inexpressible(f"aclbench has no dtype {foreign[0]}")
    if any(math.prod(size or 1 for size in o.shape or ()) > 2**56 for o in operands):
        raise Inexpressible("has too many elements")
    output = signature.outputs[0]
    inputs = _inputs(op, signature.inputs, output)
    if "matrix" in op.groups and any(map(is_in_nz, inputs[-2:])):
        raise Inexpressible("in the private format FRACTAL_NZ")
    dtypes = [str(operand.dtype) for operand in inputs]
    for shapes, layout in _orientations(op, [operand.shape or () for operand in inputs]):
        for attrs in _reductions(op, shapes[0], output.shape or ()):
            given = {**attrs, "out": str(output.dtype)}
            case = make_case(op.name, dtypes, shapes, inplace, layout, given, catalogue=catalogue)
            try:
                if resolve(case, catalogue).output.shape != output.shape:
                    continue
            except Malformed:
                continue
            if rule := broken_rule(case, None, catalogue):
                raise Inexpressible(rule)
            return case
    raise Inexpressible(f"{MISFIT} {op.name}")


def _left_out(group: Launches, why: str | None) -> Candidate:
    return Candidate(group.signature.type, None, why, len(group.durations_us), group.total_us)


def _case_of(reading: KernelCase, signature: Signature, catalogue: Catalogue) -> Case:
    """The dtype is that of the first input that is no list of sizes."""
    op, data = catalogue[reading.op], [o for o in signature.inputs if not _is_argument(o)] or signature.inputs
    if (dtype := str(data[0].dtype)) not in DTYPES or reading.attrs.get("out", dtype) not in DTYPES:
        raise Inexpressible(f"aclbench has no dtype {dtype if dtype not in DTYPES else reading.attrs['out']}")
    attrs, sizes = dict(reading.attrs), tuple(reading.sizes.items())
    case = make_case(
        op.name, [dtype], reading.shapes, op.forms[0], reading.layout, attrs, "cold", catalogue, sizes
    )
    if rule := broken_rule(case, None, catalogue):
        raise Inexpressible(rule)
    if largest := max(signature.outputs, key=lambda output: output.numel or 0, default=None):
        shape = reading.output or largest.shape or ()
        dtypes = [spec.dtype for spec in resolve(case, catalogue).outputs if spec.shape == shape]
        if not dtypes:
            raise Inexpressible(f"{MISFIT} {op.name}")
        if not reading.output and largest.dtype not in dtypes:
            raise Inexpressible(f"it writes {largest.dtype}, and {op.name} writes {dtypes[0]}")
    return case


def _candidate(group: Launches, is_whole_call: bool, catalogue: Catalogue) -> Candidate:
    signature, reasons = group.signature, []
    called, named = catalogue.lookup(group.api or ""), operator_of_kernel(signature.type, catalogue)
    # The call is the better guide where it has one kernel: aclnnMuls and aclnnMul both launch a Mul.
    for op in (op for op in (called if is_whole_call else None, named) if op and not op.arguments):
        inplace = op is called and split_name(group.api or "")[1]
        try:
            case = _express(op, inplace if inplace in op.forms else op.forms[0], group, catalogue)
        except Inexpressible as reason:
            reasons.append(str(reason))
        else:
            return replace(_left_out(group, None), case=case)
    known = signature.inputs and all(o.numel is not None for o in (*signature.inputs, *signature.outputs))
    for reading in readings(signature, _stem(signature.type), named) if known else ():
        try:
            return replace(_left_out(group, reading.assumed), case=_case_of(reading, signature, catalogue))
        except Inexpressible as reason:
            reasons.append(str(reason))
    unread = f"its tensors do not tell a case of {named.name}" if named else NOT_IN_CATALOGUE
    return _left_out(group, reasons[0] if reasons else unread)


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
