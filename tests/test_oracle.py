"""torch_npu as an oracle: what it passes to each aclnn entry point is what aclbench must pass."""

import json
import math
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import oracle
import standin
from aclbench.measure.protocol import CaseFailure
from aclbench.ops.calls import make_case, resolve
from aclbench.ops.catalogue import BUILT_IN
from aclbench.subjects import intorch
from forkserver import WITH_TORCH
from test_catalogue import computed, verdict

ENTRY_POINTS = {op.api(inplace): op for op in oracle.DENSE for inplace in op.forms}
# torch_npu 2.13.0 does these through another entry point, or on the CPU.
UNREACHED = {
    *(f"aclnn{name}" for name in ("Digamma", "Lgamma", "LogSigmoid", "Selu", "Square")),
    *(f"aclnnInplace{name}" for name in ("Baddbmm", "BitwiseOrScalar", "BitwiseOrTensor", "Neg", "Round")),
    *(f"aclnnInplace{name}" for name in ("Selu", "Trunc", "XLogYTensor")),
}
# Their form on an NPU is not their line.
CALLED_OTHERWISE = {op.name for op in oracle.DENSE if op.torch.on_npu and "matrix" not in op.groups}

_lgamma = np.vectorize(math.lgamma)


def _gelu(x, approximate):
    inner = np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))
    return x / 2 * (1 + (inner if approximate else np.vectorize(math.erf)(x / math.sqrt(2))))


def _rms_norm(x, gamma, eps):
    rstd = 1 / np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + eps)
    return x * rstd * gamma, rstd


# A catalogue line gives both the reference and the CPU's kernel. Where torch_npu does not confirm the line
# by calling the entry point, these do, without torch. Each takes the inputs, then the attributes by name.
FORMULAS = {
    "AddRmsNorm": lambda a, b, gamma, eps: (*_rms_norm(a + b, gamma, eps), a + b),
    "Baddbmm": lambda x, a, b, alpha, beta, cube_math_type: beta * x + alpha * (a @ b),
    "BitwiseOrScalar": lambda x, other: x | other,
    "BitwiseOrTensor": lambda x, other: x | other,
    "Cast": lambda x: x,
    "Digamma": lambda x: (_lgamma(x * (1 + 1e-5)) - _lgamma(x * (1 - 1e-5))) / (2e-5 * x),
    "GeluV2": _gelu,
    "Lgamma": _lgamma,
    "LogSigmoid": lambda x: -np.log1p(np.exp(-x)),
    "LogSoftmaxBackward": lambda grad, y, dim: grad - np.exp(y) * grad.sum(dim, keepdims=True),
    "Neg": lambda x: -x,
    "One": np.ones_like,
    "RmsNorm": _rms_norm,
    "Round": np.rint,
    "Selu": lambda x: 1.0507009873554805 * np.where(x > 0, x, 1.6732632423543772 * np.expm1(x)),
    "SoftmaxBackward": lambda grad, y, dim: y * (grad - (grad * y).sum(dim, keepdims=True)),
    "Square": lambda x: x * x,
    "Trunc": np.trunc,
    "XLogYTensor": lambda x, y: x * np.log(y),
}


@pytest.fixture(scope="module")
def card(tmp_path_factory):
    if reason := standin.unavailable():
        pytest.skip(reason)
    made = standin.Card(tmp_path_factory.mktemp("cann"))
    made.add_stubs(oracle.catalogue_stubs())
    return made


@pytest.fixture(scope="module")
def calls(card):
    clean = {name: value for name, value in os.environ.items() if not name.startswith("ASCEND_")}
    done = subprocess.run(
        [sys.executable, "-c", f"{WITH_TORCH}import oracle; oracle.main()"],
        cwd=Path(oracle.__file__).parent,
        env=clean | card.env(),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]


@pytest.mark.parametrize("api", sorted(ENTRY_POINTS.keys() - UNREACHED))
def test_the_same_arguments_arrive_from_torch_and_from_aclbench(calls, api):
    op, reached = ENTRY_POINTS[api], [call for call in calls if call["api"] == api and api in call["torch"]]

    assert reached
    for call in reached:
        theirs = call["torch"][api]
        if op.name == "HardswishBackward":  # torch_npu goes on to correct the result at -3 and 3
            theirs[-1]["role"] = len(op.inputs)
        assert call["ours"] == theirs, call["case"]


def test_the_oracle_covers_all_but_the_listed_entry_points(calls):
    reached = {call["api"] for call in calls if call["api"] in call["torch"]}

    assert ENTRY_POINTS.keys() - reached == UNREACHED
    assert len(reached) >= 200


def test_what_torch_npu_computes_on_the_cpu_is_refused(calls):
    refused = {call["api"] for call in calls if "on the CPU" in (call["refusal"] or "")}

    assert refused == {"aclnnDigamma", "aclnnLgamma"}


@pytest.mark.parametrize(
    ("name", "attrs", "words"),
    [
        ("Add", {"out": "float32"}, "returns this result in float16"),
        ("Mm", {"cube_math_type": 1}, "whole process"),
    ],
)
def test_a_case_that_torch_cannot_express_is_unsupported(name, attrs, words):
    call = resolve(make_case(name, ["float16"], [(4, 4)], attrs=attrs))

    with pytest.raises(CaseFailure, match=words) as failure:
        intorch.bind(call, [torch.ones(4, 4, dtype=torch.float16)] * 2)
    assert failure.value.status == "unsupported"


def test_a_tensor_of_rank_0_promotes_in_torch_as_it_does_in_the_call():
    call = resolve(make_case("Add", ["float16", "float32"], [(4,), ()]))

    result = intorch.bind(call, [torch.ones(4, dtype=torch.float16), torch.ones(())])()

    assert (result.dtype, call.output.dtype) == (torch.float32, "float32")


@pytest.mark.parametrize("name", sorted({ENTRY_POINTS[api].name for api in UNREACHED} | CALLED_OTHERWISE))
def test_a_line_that_torch_npu_cannot_confirm_computes_its_formula(name):
    cases = [case for case in oracle.cases([BUILT_IN[name]]) if case.dtypes[0] in ("float32", "int32")]

    assert {case.inplace for case in cases} == set(BUILT_IN[name].forms)
    for case in cases:
        call, inputs, outputs = computed(case)
        wide = (tensor.double() if tensor.is_floating_point() else tensor for tensor in inputs)
        results = FORMULAS[name](*(tensor.numpy() for tensor in wide), **call.scalars)
        results = results if isinstance(results, tuple) else (results,)
        expected = [torch.from_numpy(r).to(out.dtype) for r, out in zip(results, outputs, strict=True)]
        assert verdict(call, inputs, expected) is None, case.id


def test_every_attribute_but_the_cube_mode_is_compared_off_its_default(calls):
    compared = [call["case"] for call in calls if call["api"] in call["torch"]]
    varied = {
        (case.split("/")[0].rstrip("_"), pair.partition("=")[0])
        for case in compared
        for pair in case.split("/")[-1].split(",")
    }
    attributes = {(op.name, name) for op in oracle.DENSE for name in op.scalars}

    assert {name for _, name in attributes - varied} == {"cube_math_type"}


def test_no_descriptor_is_misused_or_left_behind(card, calls):
    # torch_npu's correction of HardswishBackward takes the compiled route, which the stand-in lacks.
    assert [violation for violation in card.violations() if violation.kind != "unmodelled"] == []
