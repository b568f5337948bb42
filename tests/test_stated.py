"""Every operator that states its own arguments, by generic tests. `operators/` has each one's data."""

import json
import math
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import npu_calls
import operators
import standin
from aclbench.dtypes import DTYPES
from aclbench.measure import verify
from aclbench.measure.data import POISON_BYTE, as_results, make_storages, padded_bytes, view
from aclbench.measure.reference import expectations
from aclbench.ops.calls import resolve
from aclbench.ops.rules import broken_rule
from aclbench.ops.tensors import FORMAT_CODES, NZ
from aclbench.subjects import eager, intorch
from aclbench.sweep.extents import extents
from forkserver import WITH_TORCH
from operators import STATED, case_of, cases_of

every_operator = pytest.mark.parametrize("op", STATED, ids=lambda op: op.name)
with_reference = pytest.mark.parametrize(
    "op", [op for op in STATED if not op.check.random], ids=lambda op: op.name
)


def computed(case, run=True):
    """The call as a CPU makes it, its inputs, and the outputs that torch leaves."""
    call = resolve(case).plain()
    storages = make_storages(call, seed=0)
    fresh = [torch.full((padded_bytes(spec),), POISON_BYTE, dtype=torch.uint8) for spec in call.results]
    tensors = list(map(view, [*(storage.clone() for storage in storages), *fresh], call.tensors))
    if run:
        eager.bind(call, tensors)()
    return call, list(map(view, storages, call.inputs)), [tensors[i] for i in call.output_positions]


@with_reference
def test_torchs_form_meets_the_reference_in_every_element(op):
    for case in cases_of(op):
        assert broken_rule(case, None) is None, case.id
        call, inputs, outputs = computed(case)
        found = verify.judge(call, inputs, as_results(outputs))
        assert (found.cautions, found.checked_share) == ({}, 1), case.id


@with_reference
def test_the_reference_agrees_with_an_independent_computation(op):
    independent = operators.merged("INDEPENDENT")[op.name]
    for case in cases_of(op):
        call, inputs, _ = computed(case, run=False)
        wide = [t.to(torch.float64 if t.is_floating_point() else t.dtype, copy=True) for t in inputs]
        theirs = {}
        for name, given in independent(torch, call, call.named(wide)).items():
            place = call.places[name]
            theirs |= {place: given} if isinstance(place, int) else dict(zip(place, given, strict=True))
        for number, where, values, *_ in expectations(call, inputs):
            spec, other = call.outputs[number], theirs[call.output_positions[number]][where].detach()
            # A forward result reaches a gradient's reference rounded to its dtype, and autograd's is exact.
            bound = 2**-5 if case.dtypes[0] == "bfloat16" else 2**-8
            allowed = (bound if op.check.prepare else 1e-6) * max(
                1e-3, float(other.double().abs().max()) if other.numel() else 0
            )
            allowed = 0.5 if spec.check == "step" and DTYPES[spec.dtype].kind == "int" else allowed
            torch.testing.assert_close(
                values.double(),
                other.double(),
                rtol=0,
                atol=allowed,
                equal_nan=True,
                msg=lambda text, case=case: f"{case.id}: {text}",
            )


@pytest.mark.parametrize("op", [op for op in STATED if op.check.random], ids=lambda op: op.name)
def test_a_random_result_is_unchecked_at_best_and_wrong_if_unwritten_or_flipped(op):
    for case in cases_of(op):
        call, inputs, outputs = computed(case)
        assert list(verify.judge(call, inputs, as_results(outputs)).cautions) == ["unchecked"], case.id
    call, inputs, outputs = computed(case_of(op.name))
    for number, unwritten in enumerate(computed(call.case, run=False)[2]):
        flipped = (~outputs[number].view(torch.uint8)).view(unwritten.dtype)
        for spoiled in (unwritten, flipped):
            with pytest.raises(verify.WrongResult):
                verify.judge(call, inputs, as_results([*outputs[:number], spoiled, *outputs[number + 1 :]]))


@with_reference
def test_a_kernel_that_writes_nothing_or_spoils_one_element_of_any_output_is_caught(op):
    for case in (case_of(op.name, inplace=inplace) for inplace in op.forms):
        call, inputs, untouched = computed(case, run=False)
        assert verify.mismatch(call, inputs, as_results(untouched))
        _, _, outputs = computed(case)
        last = {piece.output: piece for piece in expectations(call, inputs) if piece.values.numel()}
        assert set(last) >= {
            n for n, spec in enumerate(call.outputs) if spec.check != "none" and spec.numel_written
        }
        for number, piece in last.items():
            spec, spoiled = call.outputs[number], outputs[number].clone()
            places = torch.arange(spec.numel).view(spec.shape)
            place = piece.values.numel() - 1 if spec.shrinks else places[piece.where].reshape(-1)[-1]
            flat = spoiled.contiguous().view(-1)
            if flat.dtype == torch.bool:
                flat[place] = ~flat[place]
            elif flat.is_floating_point() and flat.element_size() > 1:
                flat[place] = flat[place].nan_to_num(0, 0, 0) + (
                    1
                    + flat[: piece.values.numel() if spec.shrinks else None].abs().nan_to_num(0, 0).max() / 2
                )
            else:
                (flat.view(torch.uint8) if flat.is_floating_point() else flat)[place] ^= 4
            changed = [*outputs[:number], flat.view(spec.shape), *outputs[number + 1 :]]
            assert verify.mismatch(call, inputs, as_results(changed)), (case.id, number)


@every_operator
def test_its_own_sizes_break_no_rule_and_each_attribute_is_varied(op):
    for word in ("large", "usual"):
        for shapes, sizes in extents(op, word, {}):
            case = operators.make_case(op.name, op.support.dtypes[:1], shapes, op.forms[0], sizes=sizes)
            assert broken_rule(case, None) is None, case.id
    assert {name for case in cases_of(op) for name, _ in case.attrs} - {"out"} == set(op.scalars)


@every_operator
def test_any_odd_size_is_refused_with_a_reason_or_right(op):
    small = dict(case_of(op.name).sizes)
    odd = [case_of(op.name, extent=f"{name}={value}") for name in small for value in (0, 1, 3)]
    odd += [case_of(op.name, extent=shape) for shape in ("scalar", "7", "3x5", "3x5+7", "2x3x5+2x3x5+5")]
    for case in odd:
        if broken_rule(case, None) is None:
            call, inputs, outputs = computed(case)
            cautions = verify.judge(call, inputs, as_results(outputs)).cautions
            assert list(cautions) == (["unchecked"] if op.check.random else []), case.id


def test_a_case_that_breaks_a_rule_is_told_the_rule():
    for case, words in operators.listed("REFUSED"):
        assert words in (broken_rule(case, None) or ""), case.id


def test_a_limit_of_a_familys_kernel_holds_there_and_not_on_a_cpu():
    for case, family, words in operators.listed("LIMITED"):
        assert words in (broken_rule(case, family) or ""), case.id
        assert broken_rule(case, None) is None, case.id


def test_bytes_and_flops_follow_the_formula():
    for case, moved, flops in operators.listed("COUNTS"):
        assert (resolve(case).bytes, resolve(case).flops) == (moved, flops), case.id


def test_a_pool_hands_back_no_indices_where_torch_gives_another_kind():
    call, inputs, (maxima, _) = computed(case_of("MaxPool2dWithIndices", "float32"))

    results = intorch.bind(call, inputs)()  # a CPU's are int64

    assert list(results) == ["out"]
    assert torch.equal(results["out"], maxima)


@pytest.fixture(scope="module")
def npu_runs(request, tmp_path_factory):
    """The calls on each install, of the operators that are selected for the test below."""
    if reason := standin.unavailable():
        pytest.skip(reason)
    chosen = [item.callspec.params["op"] for item in request.session.items if "npu_runs" in item.fixturenames]
    clean = {name: value for name, value in os.environ.items() if not name.startswith("ASCEND_")}
    calls = []
    for install in npu_calls.INSTALLS:
        # Only versions, and what the first install lacks, can differ from it.
        names = [
            op.name
            for op in chosen
            if install == "A2"
            or (install == "950" and op.calling.through_torch)
            or (install == "950" and op.name in ("QuantMatmul", "MoeInitRouting"))  # for their MX scales
            or len(op.entry_points) > len(op.forms)
            or "A2" not in op.support.families
            or op.api(op.forms[0]) in npu_calls.lacking("A2")
        ]
        if names:
            card = npu_calls.card_with_stubs(tmp_path_factory.mktemp("cann"), install)
            done = subprocess.run(
                [sys.executable, "-c", f"{WITH_TORCH}import npu_calls; npu_calls.main({names})"],
                cwd=Path(npu_calls.__file__).parent,
                env=clean | card.env(),
                capture_output=True,
                text=True,
            )
            assert done.returncode == 0, done.stderr
            assert [violation for violation in card.violations() if violation.kind != "unmodelled"] == []
            calls += [
                {"install": install, **json.loads(line)}
                for line in done.stdout.splitlines()
                if line.startswith("{")
            ]
    return calls


def _forget_other_copies(ours, theirs, outputs):
    """An input that was converted has no name. An output that is checked must be the very tensor."""
    for mine, other in zip(ours, theirs, strict=False):
        _forget_other_copies(mine.get("members", ()), other.get("members", ()), outputs)
        if "name" in mine and other.get("name") is None and mine["name"] not in outputs:
            mine["name"] = None


@pytest.mark.parametrize("op", [op for op in STATED if op.calling.through_torch], ids=lambda op: op.name)
def test_torch_npu_brings_each_tensor_to_its_place_in_the_vendors_signature(npu_runs, op):
    known, cases = operators.called(), {case.id: case for case in cases_of(op)}
    calls, reached = [one for one in npu_runs if one["op"] == op.name], set()
    assert {one["install"] for one in calls} == {"A2", "950"}
    for one in calls:
        where, call = f"{one['case']} on {one['install']}", resolve(cases[one["case"]])
        assert one["refusal"] is None, where
        if not (apis := one["torch"].keys() & known.keys()):
            assert op.name == "Exponential" and "aclnnInplaceUniform" in one["torch"], where  # noqa: PT018
            continue
        (api,), arrived = apis, set()
        assert one["torch"].keys() - apis <= set(operators.merged("BESIDE").get(op.name, ())), where
        reached.add(api)
        for parameter, argument in zip(known[api].parameters, one["torch"][api], strict=True):
            name, tensors = parameter.name.removesuffix("_again"), argument.get("members", [argument])
            tensors = [tensor for tensor in tensors if "shape" in tensor]
            if parameter.default is not None:
                assert argument["value"] == parameter.default, f"{where}: {name}"
            elif name in call.places:
                spec = call.tensors[(places := np.ravel(call.places[name]))[0]]
                assert len(tensors) == len(places), f"{where}: {name}"
                for tensor in tensors:
                    is_copy = tensor["format"] == FORMAT_CODES[NZ]
                    assert is_copy or tensor["name"].rstrip("0123456789") == name.rstrip("12"), (where, name)
                    assert math.prod(tensor["shape"]) == spec.numel, f"{where}: {name}"
                    assert tensor["dtype"] == DTYPES[spec.dtype].acl_code, f"{where}: {name}"
                arrived.add(name)
            elif parameter.role in ("input", "absent"):
                assert not tensors, f"{where}: {name}"
        assert arrived == call.places.keys(), where
    assert op.api(op.forms[0]) in reached


@pytest.mark.parametrize("op", [op for op in STATED if not op.calling.through_torch], ids=lambda op: op.name)
def test_the_same_arguments_arrive_from_the_torch_form_and_from_the_direct_call(npu_runs, op):
    unreached, respelled = operators.merged("UNREACHED"), operators.merged("RESPELLED")
    refused = {case.id: words for case, words in operators.listed("NOT_IN_TORCH")}
    calls = [call for call in npu_runs if call["op"] == op.name and call["api"] not in unreached]
    for call in calls:
        where = f"{call['case']} on {call['install']}"
        if call["case"] in refused:
            assert refused[call["case"]] in call["refusal"], where
            continue
        launched = call["torch"].keys() - operators.merged("BESIDE").get(op.name, ())
        assert (launched, call["refusal"]) == ({call["api"]}, None), where
        theirs = call["torch"][call["api"]]
        _forget_other_copies(call["ours"], theirs, call["checked"])
        entry = next(entry for entry in op.entry_points if entry.api == call["api"])
        for parameter, mine, other in zip(entry.parameters, call["ours"], theirs, strict=True):
            if respell := respelled.get((op.name, parameter.name)):
                mine["value"] = respell(mine["value"])
            assert mine == other, f"{where}: {parameter.name}"
    assert {call["api"] for call in calls} == {entry.api for entry in op.entry_points} - unreached.keys()
