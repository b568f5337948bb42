"""From a case to its torch call, its profile row and its vendor case, and back to the same case."""

import json
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

import aclbench
import operators
from aclbench.importers.cases.fromprofile import kernel_candidates
from aclbench.importers.cases.vendor.files import vendor_candidates
from aclbench.importers.profile.captures import Launches
from aclbench.importers.profile.tensors import Signature
from aclbench.measure.data import make_storages, view
from aclbench.measure.protocol import CaseFailure
from aclbench.ops.calls import resolve
from aclbench.ops.catalogue import BUILT_IN
from aclbench.ops.foreign.kernels import Operand
from aclbench.ops.operator import Typed
from aclbench.subjects import intorch
from operators import case_of

KERNELS = operators.listed("KERNELS")
# What does not come back as it went, by cause. A name may be a glob.
NOT_FROM_TORCH = {
    "torch runs it as other operators": "Square IsFinite Selu* Matmul Foreach[!Z]*Inplace_ *Addc*List*",
    "it is recorded as the entry point that torch_npu prefers": "MaxPool2dWithIndices* DropoutV3",
    "it stays the call of torch": "MaskedSelect ArgMax Exponential_ ForeachRoundOff* ForeachNonFinite* "
    "ForeachPowScalarAndTensor",
}
NOT_FROM_PROFILES = {
    "its kernel has other tensors than its entry point": "Addmm Baddbmm *WeightNz Copy[SP]* IndexPutImpl_ "
    "ConvolutionBackward MaxPool2dWithMaskBackward ScatterAdd_ ForeachNonFinite*",
    "the shapes do not tell": "FusedInferAttentionScore MoeTokenPermute IndexSelect",
    "no reader": "Nonzero MaskedSelect [PI]*FlashAttention LayerNormBackward MaxPool2dWithIndices* Adaptive* "
    "DropoutGenMaskV2 DropoutV3",
}
NOT_FROM_THE_VENDOR = {
    "it is made from sizes": "*Attention* Moe* EmbeddingDenseBackward DropoutGenMaskV2 *Rope* "
    "GatherPaKvCache *Indexer *DeltaRule",
    "a file cannot mark a tensor as absent": "GroupedMatmul* QuantMatmul* ApplyAdamWV2_",
    "another operator has its entry point": "Copy[SP]*",
    "its last axis is passed by its number": "Cat",
}


def cases_for(op, attributes=""):
    """Each form, and the family's cases that vary one of these attributes."""
    forms = [case_of(op.name, op.usual_dtypes[0], inplace=inplace) for inplace in op.forms]
    varied = [c for c in operators.listed("CASES") if c.op == op.name and attributes in dict(c.attrs)]
    return [*forms, *varied]


def assert_comes_back(case, found, exceptions):
    name = case.id.partition("/")[0]
    excepted = any(fnmatchcase(name, one) for names in exceptions.values() for one in names.split())
    assert (found == [case.id]) != excepted, (case.id, found)


def specs_of(call, name):
    place = call.places.get(name, ())
    return [call.tensors[member] for member in ([place] if isinstance(place, int) else place)]


def told(candidates):
    return [one.case.id if one.case else one.remark for one in candidates]


def through_torch(case):
    call = resolve(case).plain()
    function = intorch.bind(call, list(map(view, make_storages(call, 0), call.inputs)))
    with aclbench.record() as recording:
        function()
    return list(recording.cases["case_id"].fillna(recording.cases["reason"]))


def through_profile(case, kind=None, tensors=None):
    """By default the kernel has the operator's name and the entry point's tensors."""
    call = resolve(case)
    entry = call.entry_points(None)[0]
    given = [p.name for p in entry.parameters if p.role in ("input", "inout")]
    made = list(dict.fromkeys(call.name_of(place).partition("[")[0] for place in call.output_positions))
    sides = [side.split() for side in tensors.split(">")] if tensors else (given, made)
    inputs, outputs = (
        tuple(Operand(spec.dtype, spec.shape) for name in side for spec in specs_of(call, name))
        for side in sides
    )
    api, _, kind = (kind or f"{entry.api}_{next(iter(call.op.aliases.profiled), case.op)}").partition("_")
    signature = Signature((kind or api).rpartition("_")[2], inputs, outputs)
    return told(kernel_candidates([Launches(signature, api if kind else None, None, (1.0,))], BUILT_IN))


def _listed(call, parameter):
    def scalar(value):
        value = value.value if isinstance(value, Typed) else value
        return {"name": parameter.name, "type": "attr", "dtype": "", "shape": None, "range_values": value}

    if not parameter.role:
        value = call.output.dtype if parameter.kind == "aclDataType" else call.value(parameter.name)
        is_list = isinstance(value, list | tuple) and not isinstance(value, Typed)
        return list(map(scalar, value)) if is_list else scalar(value)
    found = [
        {"name": parameter.name, "type": "tensor", "dtype": spec.dtype, "shape": list(spec.shape)}
        for spec in specs_of(call, parameter.name)
    ]
    return found if parameter.kind.endswith("[]") else found[0] if found else scalar(None)


def through_vendor(case):
    call = resolve(case)
    entry = call.entry_points(None)[0]
    inputs = [_listed(call, p) for p in entry.parameters if p.role != "output"]
    Path("atk.json").write_text(
        json.dumps([{"aclnn_name": entry.api.removeprefix("aclnn"), "inputs": inputs}])
    )
    return told(vendor_candidates(Path("atk.json"), BUILT_IN))


every_operator = pytest.mark.parametrize("op", BUILT_IN.values(), ids=list(BUILT_IN))


def _runs_on_a_cpu(op):
    """The others are recorded through torch_npu in test_record.py."""
    call = resolve(cases_for(op)[0]).plain()
    try:
        intorch.bind(call, list(map(view, make_storages(call, 0), call.inputs)))()
    except (AttributeError, KeyError, RuntimeError, CaseFailure):
        return False
    return True


def test_a_torch_call_is_recorded_as_its_case():
    ops = list(filter(_runs_on_a_cpu, BUILT_IN.values()))
    assert len(ops) > 240
    for case in (case for op in ops for case in cases_for(op, "reduction")):
        assert_comes_back(case, through_torch(case), NOT_FROM_TORCH)


@every_operator
def test_a_profiles_row_becomes_its_case(op):
    stated = [(case, kind, tensors) for kind, tensors, case in KERNELS if case.op == op.name]
    for case, *kernel in stated or [cases_for(op)[:1]]:
        assert_comes_back(case, through_profile(case, *kernel), NOT_FROM_PROFILES)


@every_operator
def test_a_vendors_case_becomes_its_case(op):
    # Where both forms have one entry point, a file cannot tell them apart.
    cases = {resolve(case).entry_points(None)[0].api: case for case in reversed(cases_for(op))}
    for case in [*cases.values(), *cases_for(op, "reduction")[len(op.forms) :]]:
        assert_comes_back(case, through_vendor(case), NOT_FROM_THE_VENDOR)
