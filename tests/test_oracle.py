"""torch_npu as an oracle: what it passes to each aclnn entry point is what aclbench must pass."""

import json
import os
import subprocess
import sys

import pytest

import oracle
import standin
from aclbench.ops.catalogue import BUILT_IN

ENTRY_POINTS = {op.api(inplace): op for op in BUILT_IN.values() for inplace in op.forms}
# torch_npu 2.13.0 does these through another entry point, or on the CPU.
UNREACHED = {
    *(f"aclnn{name}" for name in ("Digamma", "Lgamma", "LogSigmoid", "Selu", "Square")),
    *(f"aclnnInplace{name}" for name in ("Baddbmm", "BitwiseOrScalar", "BitwiseOrTensor", "Neg", "Round")),
    *(f"aclnnInplace{name}" for name in ("Selu", "Trunc", "XLogYTensor")),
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
        [sys.executable, oracle.__file__], env=clean | card.env(), capture_output=True, text=True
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


def test_every_attribute_but_the_cube_mode_is_compared_off_its_default(calls):
    compared = [call["case"] for call in calls if call["api"] in call["torch"]]
    varied = {
        (case.split("/")[0].rstrip("_"), pair.partition("=")[0])
        for case in compared
        for pair in case.split("/")[-1].split(",")
    }
    attributes = {(op.name, name) for op in BUILT_IN.values() for name in op.scalars}

    assert {name for _, name in attributes - varied} == {"cube_math_type"}


def test_no_descriptor_is_misused_or_left_behind(card, calls):
    # torch_npu's correction of HardswishBackward takes the compiled route, which the stand-in lacks.
    assert [violation for violation in card.violations() if violation.kind != "unmodelled"] == []
