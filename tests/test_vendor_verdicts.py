"""Our rules and presets against what the vendor's own first phase answers, and what a refusal becomes.

The vendor's table is a sample, so a verdict also stands for the cases that differ only in size or cache
state: see `kind`. A test holds the table to that.
"""

import csv
import re
from collections import defaultdict
from functools import cache

import pytest

import aclbench
from aclbench.dtypes import can_cast
from aclbench.model import Case
from aclbench.ops.calls import make_case, resolve
from aclbench.ops.catalogue import BUILT_IN
from aclbench.ops.refusals import REFUSALS, hint, why_refused
from aclbench.ops.rules import accepted_dtypes, is_expected
from aclbench.runner.plan import why_unsupported
from aclbench.socs import BFLOAT16_FAMILIES, FAMILIES, family_of
from aclbench.sweep.arguments import build_sweep
from aclbench.sweep.expand import expand
from aclbench.sweep.files import presets
from standin import Fault, Stub

SUGGESTION = "`--attr cube_math_type=1`"

# What we rule out although the vendor's checks pass it, and why.
STRICTER = {
    "bfloat16 needs one of the families": "the chip has no bfloat16; some operators do not check for it",
    "the result is .*, which cannot be (cast|written in place)": "torch refuses a result that loses its kind",
    "value=0.5 is a float, which cannot be cast to int32": "the id would name a value that is not used",
    "the transposed layout needs an input of rank 2": "it is the contiguous case under another id",
    "other must not be 0|other must be positive|base must not be negative": "results are infinite or NaN",
    "lambd must not be negative|approximate must be 0 or 1": "the attribute has no meaning there",
    "the normalized axes are empty|.* of no elements is not defined": "there is nothing to reduce",
}


def _value(text):
    for number in (int, float):
        try:
            return number(text)
        except ValueError:
            pass
    return text


@cache
def parse(case_id):
    op, dtypes, shapes, *rest = case_id.split("/")
    pairs = [pair.split("=") for part in rest if "=" in part for pair in part.split(",")]
    case = Case(
        op.rstrip("_"),
        tuple(dtypes.split("+")),
        tuple(() if shape == "scalar" else tuple(map(int, shape.split("x"))) for shape in shapes.split("+")),
        op.endswith("_"),
        next((part for part in rest if "=" not in part and part != "warm"), "contiguous"),
        tuple((name, _value(value)) for name, value in pairs),
        "warm" if "warm" in rest else "cold",
    )
    assert case.id == case_id
    return case


def kind(case):
    """The entry point, dtypes, attributes, layout, ranks, and which axes are empty or can broadcast."""
    pattern = tuple(tuple(min(size, 2) for size in shape) for shape in case.shapes)
    if pattern in (((2, 2),), ((2, 2, 2),)) and case.layout == "contiguous" and not case.attrs:
        pattern = ((2,),)  # of one dense shape, ranks 1 to 3 are alike
    return case.op, case.inplace, case.dtypes, case.attrs_text, case.layout, pattern


@cache
def preset_cases():
    """Those of every preset, and of `all` in every listed dtype."""
    sweeps = [build_sweep([name], {}) for name in presets()] + [build_sweep(["all"], {"dtype": ["all"]})]
    assert not any(sweep.tries_undocumented for sweep in sweeps)
    return list({case.id: case for sweep in sweeps for case in expand(sweep)}.values())


@pytest.fixture(scope="module")
def verdicts(shared):
    """(family, case, whether it is accepted)"""
    family = cache(family_of)
    with (shared / "ascend/verdicts.csv").open() as file:
        return [(family(r["soc"]), parse(r["case_id"]), r["status"] == "0") for r in csv.DictReader(file)]


@pytest.fixture(scope="module")
def by_kind(verdicts):
    answers = defaultdict(set)
    for family, case, accepted in verdicts:
        answers[family, kind(case)].add(accepted)
    return answers


def test_no_verdict_depends_on_size(by_kind):
    assert [key for key, answers in by_kind.items() if len(answers) > 1] == []


@pytest.mark.parametrize("family", FAMILIES)
def test_presets_plan_what_the_vendor_accepts_and_nothing_that_it_refuses(by_kind, family):
    judged = [(case, by_kind[key]) for case in preset_cases() if (key := (family, kind(case))) in by_kind]
    assert len(judged) > len(preset_cases()) / 2
    refused, dropped = [], []
    for case, answers in judged:
        why, op = why_unsupported(case, family, tries_undocumented=False), BUILT_IN[case.op]
        undocumented = op.established and family not in op.support.documented
        no_bfloat16 = "bfloat16" in case.dtypes and family not in BFLOAT16_FAMILIES
        loses_kind = case.inplace and not can_cast(op.result(case.dtypes), case.dtypes[0])
        if why is None and False in answers:
            refused.append(case.id)
        if why and True in answers and not (undocumented or no_bfloat16 or loses_kind):
            dropped.append((case.id, why))
    assert refused == []
    assert dropped == []


def test_a_named_case_that_the_vendor_accepts_is_tried_but_for_the_listed_reasons(verdicts):
    reasons = defaultdict(list)
    for family, case, accepted in verdicts:
        if accepted and (why := why_unsupported(case, family, tries_undocumented=True)):
            listed = next((pattern for pattern in STRICTER if re.match(pattern, why)), None)
            reasons[listed].append((family, case.id, why))
    assert reasons.pop(None, []) == []
    assert set(reasons) == set(STRICTER)
    # So that a listed reason cannot spread unnoticed.
    assert sum(map(len, reasons.values())) < 0.015 * sum(accepted for *_, accepted in verdicts)


def test_the_vendor_accepts_nothing_that_we_say_it_refuses(verdicts):
    named = {name for refusal in REFUSALS for name in refusal.ops}
    named |= {op.name for op in BUILT_IN.values() if "matrix" in op.groups}
    accepted = [(family, case) for family, case, accepted in verdicts if accepted and case.op in named]
    assert [(family, case.id) for family, case in accepted if why_refused(resolve(case), family)] == []


def test_refusals_name_operators_and_families_that_exist():
    for refusal in REFUSALS:
        assert set(refusal.ops) <= set(BUILT_IN)
        assert set(refusal.families) <= set(FAMILIES)


@pytest.mark.parametrize(
    ("case_id", "families", "reason"),
    [
        ("Square/float16/64", "310P 910 310B A2 A3", "does not implement Square on"),
        ("RemainderTensorScalar_/int32/64", "310B", "does not implement RemainderTensorScalar on 310B"),
        ("RemainderTensorTensor/float16/64", "310B", "does not implement RemainderTensorTensor on 310B"),
        ("IsPosInf/float32/64", "910 310B", "does not implement IsPosInf on"),
        ("IsNegInf/float64/64", " ".join(FAMILIES), "IsNegInf"),
        ("Matmul/float32/8x8", "310P 910 310B", SUGGESTION),
        ("Mm/float16+float32/8x8/cube_math_type=3", "310P 910 310B", SUGGESTION),
        ("Mm/float32/8x8/cube_math_type=1", "", None),
        ("Mm/float32/8x8/cube_math_type=2", "", None),
        ("Addmm/float32+float16+float16/8x8", "", None),
    ],
)
def test_a_preset_leaves_out_a_known_refusal_and_naming_the_operator_tries_it(case_id, families, reason):
    case = parse(case_id)
    for family in (*FAMILIES, None):
        why = why_unsupported(case, family, tries_undocumented=False)
        if family in families.split():
            assert reason in why
            assert why.endswith(f"`aclbench run {case.op}` tries it anyway")
        else:
            assert why is None
        assert why_unsupported(case, family, tries_undocumented=True) is None


def test_following_the_suggestion_plans_the_products_of_a_preset():
    def products(**flags):
        rows = aclbench.run("all", dry_run=True, soc="310P3", dtype="float32", **flags)
        return rows[rows["op"].isin(["Matmul", "Mm", "BatchMatMul", "Addmm", "Baddbmm"])]

    assert [SUGGESTION in reason for reason in products()["reason"]] == [True] * 7
    assert list(products(attr="cube_math_type=1")["status"]) == ["planned"] * 7


def test_a_familys_dtypes_leave_out_what_it_refuses():
    assert "float64" in accepted_dtypes(BUILT_IN["IsPosInf"], False, None)
    assert accepted_dtypes(BUILT_IN["IsPosInf"], False, "A2") == ("float16", "bfloat16", "float32")
    assert accepted_dtypes(BUILT_IN["Square"], False, "A2") == ()
    assert accepted_dtypes(BUILT_IN["Square"], False, "950") == BUILT_IN["Square"].support.dtypes
    assert "float32" in accepted_dtypes(BUILT_IN["Mm"], False, "310P")


def test_only_a_product_has_a_hint():
    assert hint(resolve(make_case("Square", ["float32"], [(8, 8)])), "310P") is None


@pytest.mark.parametrize(
    ("case_id", "family", "expected"),
    [
        ("Abs/float16/64", "A2", True),
        ("Abs/float16/64", None, True),
        ("Gelu/int32/64", "A2", False),
        ("Square/float16/64", "A2", False),
        ("Square/float16/64", "950", True),
        ("Tanh/float16/64", "A2", True),
        ("Tanh/float16/64", "310P", False),
        ("Tanh/float16/64", None, False),
    ],
)
def test_a_kernel_is_expected_for_listed_dtypes_unless_the_family_lacks_it(case_id, family, expected):
    assert is_expected(resolve(parse(case_id)), family) == expected


def test_what_canns_refusal_becomes(make_card, cli):
    # Gelu and Square hand their work to Sinh, whose query fails with an internal error.
    card = make_card("Ascend310P3", faults=[Fault("aclnnSinhGetWorkspaceSize", "status", code=561003)])
    product = "const aclTensor* self, const aclTensor* mat2, aclTensor* out, int8_t cubeMathType"
    card.add_stubs(
        [
            Stub("aclnnMm", product, refuses=["float16", "float32", "int32"]),
            Stub("aclnnGelu", "const aclTensor* self, aclTensor* out", "aclnnSinh(self, out)"),
            Stub("aclnnSquare", "const aclTensor* self, aclTensor* out", "aclnnSinh(self, out)"),
        ]
    )
    flags = "--dtype f16,f32,i32 --shape 8x8 --no-plots --format json"

    result = cli("run", "Mm", "Gelu", "Square", *flags.split())

    def outcome(case_id):
        row = result.by_case[case_id]
        return row["status"], int(re.search(r"returned (\d+)", row["reason"])[1]), SUGGESTION in row["reason"]

    assert outcome("Mm/float32/8x8") == ("unsupported", 161002, True)
    assert outcome("Mm/float16/8x8") == ("unsupported", 161002, False)
    assert outcome("Gelu/float16/8x8") == ("error", 561003, False)
    assert outcome("Gelu/int32/8x8") == ("unsupported", 561003, False)
    assert outcome("Square/float16/8x8") == ("unsupported", 561003, False)
    assert result.code == 1
    assert card.violations() == []


@pytest.mark.parametrize(("op", "soc"), [("Gather", "950PR_9589"), ("ForeachCopy", "910_9391")])
def test_a_preset_tries_an_operator_whose_kernel_is_built_though_its_page_omits_the_family(op, soc):
    assert set(aclbench.run("all", dry_run=True, soc=soc).query("op == @op")["status"]) == {"planned"}
