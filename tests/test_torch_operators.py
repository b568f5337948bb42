"""Any operator of `torch.ops` as a case."""

import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import aclbench
from aclbench.execution.request import make_request
from aclbench.measure.learning import LearntCall
from aclbench.measure.protocol import CaseFailure
from aclbench.ops.calls import resolve
from aclbench.ops.schemas import spelled, unspelled
from aclbench.own.build import catalogue_of
from aclbench.own.schemas import find
from aclbench.parsing.values import parse_attrs
from standin import Fault, Stub

pytestmark = pytest.mark.usefixtures("few_rounds")

MY_OPS = """
import pathlib, torch
pathlib.Path("imported").touch()
library = torch.library.Library("mine", "DEF")
library.define("gate(Tensor x, Tensor y, float gain=1.) -> Tensor")
library.impl("gate", lambda x, y, gain=1.0: x.sigmoid() * y * gain, "CPU")
library.define("pick(Tensor x, Tensor rows) -> Tensor")
library.impl("pick", lambda x, rows: x.tanh(), "PrivateUse1")
library.define("squash(Tensor x) -> Tensor")
library.impl("squash", lambda x: x.tanh(), "CompositeExplicitAutograd")
"""


def measured(*targets, **flags):
    return aclbench.run(*targets, **{"device": "cpu", **flags}).set_index("case_id")


def test_the_axes_of_a_sweep_apply_and_each_id_names_its_case_again():
    rows = measured(
        "aten.tril", shape="Nx16", size="N=8,32", dtype="fp32", attr="diagonal=0,1", layout="transposed"
    )
    assert (len(rows), set(rows["status"]), set(rows["op"])) == (8, {"ok"}, {"aten.tril"})
    assert rows.index[-1] == "aten.tril_/float32/32x16/transposed/diagonal=1"
    assert list(rows["numel"][:4]) == [128, 128, 512, 512]
    assert list(aclbench.run(*rows.index, dry_run=True)["case_id"]) == list(rows.index)
    aclbench.cases("latest", output="again.yaml")
    assert list(aclbench.run("again.yaml", dry_run=True)["case_id"]) == list(rows.index)


def test_what_is_claimed_of_each_kind_of_operator():
    ids = {
        "aten.mul.Tensor/float16/8x4+4": (2 * (32 + 4 + 32), None, ""),
        "aten.mm/float32/8x4+4x2": (4 * (32 + 8 + 16), 128, ""),
        "aten.index_select/float32/64x4+3/dim=0": (None, None, ""),
        "aten.scaled_dot_product_attention/float32/1x2x8x4/backward=query+key+value": (None, 4096, ""),
        "aten.cat/float32/4x2+4x3/dim=1": (None, None, ""),
        "aten.index.Tensor/float32+int64/4x9+5/indices=0+1": (None, None, ""),
        "aten.arange.start/int64/end=9,start=2": (None, None, ""),
        "aten.randn/float32/64": (None, None, "draws at random"),
        "aten.tanh/float64/64": (1024, None, "no form of it in a higher precision"),
    }
    rows = measured(*ids).astype(object).where(lambda frame: frame.notna(), None)
    assert set(rows["status"]) == {"ok"}
    for case_id, (size, flops, why) in ids.items():
        row = rows.loc[case_id]
        assert (row["bytes"], row["flops"], row["gbps"] is None) == (size, flops, size is None), case_id
        assert (why in (row["reason"] or ""), "unchecked" in row["flags"]) == (True, bool(why)), case_id


def test_a_wrong_function_is_caught_against_the_operator():
    Path("mine.py").write_text(
        "def right(x, diagonal):\n    return x.tril(diagonal)\n"
        "def off_by_one(x, diagonal):\n    return x.tril(diagonal + 1)\n"
    )
    rows = measured("aten.tril/float32/16x16/diagonal=2", impl="mine:right,mine:off_by_one")
    assert list(rows["status"]) == ["ok", "wrong"]


def test_a_bad_index_or_shape_never_reaches_the_card_and_a_wrong_kernel_is_caught(make_card):
    card = make_card(faults=[Fault("aclnnSinh", "wrong")])
    card.add_stubs([Stub("aclnnIndexSelect", "aclTensor* x, int64_t dim, aclTensor* index, aclTensor* out")])
    rows = aclbench.run(
        "aten.index_select/float32/8x4+3/contents=any+0:1:8,dim=0",
        "aten.index_select/float32/8x4+3x3/dim=0",
        "aten.special_airy_ai/float32/64",
        "aten.sinh/float16/4096",
        "aten.tanh/float16/4096/warm/graph",
    )
    assert list(rows["status"]) == ["unsupported"] * 3 + ["wrong", "ok"]
    assert "index out of range" in rows["reason"][0]
    assert "would compute it on the host" in rows["reason"][2]
    assert rows["api"][3] == "aclnnSinh"
    assert (card.recorded(), card.violations()) == ([], [])


def test_a_users_operator_without_a_cpu_form_is_unchecked_and_needs_its_integers(make_card):
    make_card()
    Path("my_ops.py").write_text(MY_OPS)
    ids = [
        "mine.pick/float16+int32/64+4",
        "mine.pick/float16+int32/64+4/contents=any+0..3",
        "mine.squash/float16/64",
    ]
    rows = aclbench.run(*ids, imports="my_ops").set_index("case_id").loc[ids]
    assert list(rows["status"]) == ["unsupported", "ok", "ok"]
    assert "--attr contents=any+0..0" in rows["reason"].iloc[0]
    assert rows["reason"][1:].str.contains("unchecked: it has no CPU form").all()
    assert list(rows["api"][1:]) == ["aclnnTanh"] * 2


def test_a_stored_run_imports_nothing_that_the_command_line_did_not_name(cli):
    Path("my_ops.py").write_text(MY_OPS)
    flags = ["mine.gate", "--import", "my_ops", "--shape", "Tx8+Tx8", "--size", "T=2", "--dtype", "fp32"]
    assert cli("run", *flags, "--device", "cpu", "--no-plots").code == 0
    Path("imported").unlink()
    shutil.copytree("results", "theirs")
    (manifest,) = Path("theirs").glob("*/manifest.json")
    for command in (
        ["show"],
        ["cases", "latest", "-o", "s.yaml"],
        ["report"],
        ["compare", "latest", "latest"],
    ):
        assert cli(*command, "--results", "theirs").code == 0
    manifest.write_text(manifest.read_text().replace('"complete": true', '"complete": false'))
    manifest.with_name("journal.jsonl").touch()
    manifest.with_name("plan.jsonl").write_text("")
    assert cli("run", "--resume", "--results", "theirs").code == 2
    assert not Path("imported").exists()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["aten.trill"], "aclbench run aten.tril --shape 64x64"),
        (["aten.add"], "aten::add.Scalar(Tensor self, Scalar other, Scalar alpha=1)"),
        (["aten.add.Tensr"], 'has no overload "Tensr"'),
        (["aten.roll"], "aclbench run aten.roll --shape 64x64 --attr shifts=1"),
        (["aten.tril", "--attr", "diagonal=0.5"], "diagonal=0.5: it takes a whole number"),
        (["aten.tril", "--attr", "diagonl=1"], '"diagonal"'),
        (["aten.mm", "--shape", "4x4+4x4+4x4"], "it takes 2 tensors here, not 3 shapes"),
        (["mine.gate"], "aclbench run mine.gate --import MODULE"),
        (["mine.gate", "--import", "absent"], "absent cannot be imported"),
    ],
)
def test_bad_input_exits_2_with_a_remedy(cli, arguments, words):
    result = cli("run", *arguments, "--dry-run")
    assert (result.code, words in result.text) == (2, True), result.text


def test_a_dry_run_and_ops_need_no_device(cli):
    assert "dim=-1" in cli("ops", "aten.topk").text
    assert list(aclbench.run("aten.tril_", dry_run=True, numel=4, dtype="fp16")["inplace"]) == [True]


def test_the_forms_of_one_name_that_take_other_arguments_are_two_operators():
    plan = make_request(
        ["aten.pow.Scalar/float32/4/self=2", "aten.pow_.Scalar/float32/4/exponent=2"], {}
    ).plan()
    ids = [case.id for case in plan.cases]
    assert ids == ["aten.pow.Scalar/float32/4/self=2", "aten.pow_.Scalar_/float32/4/exponent=2"]
    assert [case.id for case in make_request(ids, {}).plan().cases] == ids


def test_every_aten_case_of_the_preset_is_valid_where_a_cpu_can_tell():
    plan, refused = make_request(["torch"], {}).plan(), []
    for case in plan.cases:
        try:
            LearntCall(resolve(case, plan.catalogue), 0, "cpu")
        except CaseFailure as failure:
            refused.append(failure.reason)
    assert len(plan.cases) > 250
    assert set(refused) == {"it has no cpu kernel"}
    assert len(refused) < 10


_NUMBERS = st.integers(-(2**63), 2**63 - 1), st.floats(allow_nan=False)
_VALUES = {
    "int[]?": st.none() | st.lists(_NUMBERS[0], max_size=4),
    "float[]": st.lists(_NUMBERS[1], max_size=3),
    "Scalar": st.one_of(*_NUMBERS, st.booleans(), st.complex_numbers(allow_nan=False, allow_infinity=False)),
    "bool[]": st.lists(st.booleans(), max_size=3),
    "str": st.from_regex(r"[a-d][a-z,>/= -]{0,8}", fullmatch=True),
}
_TRIL = catalogue_of([find("aten.tril")])


@given(st.one_of(*(st.tuples(st.just(kind), values) for kind, values in _VALUES.items())))
def test_a_value_comes_back_from_an_id(typed):
    kind, value = typed
    (read,) = parse_attrs(f"diagonal={spelled(kind, value)}", _TRIL)["diagonal"]
    back = unspelled({"type": kind}, read)
    assert (back, type(back)) == (value, type(value))
