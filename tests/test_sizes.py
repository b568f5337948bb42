"""Named sizes: in shapes, from operators, in sweep files, and what bad ones are told."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import aclbench
from aclbench.execution.request import make_request
from aclbench.ops.sizes import NAME, Template
from aclbench.parsing.values import parse_counts, parse_shapes, parse_sizes, parse_template
from aclbench.store.writer import RunWriter
from stores import manifest

names = st.from_regex(NAME, fullmatch=True).filter(lambda name: name[0] != "X" and name.lower() != "scalar")
sizes = st.integers(0, 999)


def planned(*targets, **flags):
    return aclbench.run(*targets, dry_run=True, **{"dtype": "float16", "inplace": "no", **flags})


def test_sizes_multiply_and_a_case_keeps_the_id_that_its_shapes_give():
    rows = planned("Matmul", shape="Mx5120+5120xN", size=["M=1..4", "N=5120,27648"])
    assert list(rows["sizes"]) == [f"M={m},N={n}" for m in (1, 2, 4) for n in (5120, 27648)]
    assert rows["case_id"].iloc[-1] == planned("Matmul", shape="4x5120+5120x27648")["case_id"].item()


def test_an_operator_brings_its_own_sizes_and_python_takes_a_mapping():
    row = planned("Matmul", size={"M": 8, "N": [16], "K": 3.2e1}).iloc[0]
    assert (row["case_id"], row["sizes"]) == ("Matmul/float16/8x32+32x16", "M=8,N=16,K=32")
    assert planned("Matmul")["sizes"].isna().all()


def test_where_shapes_do_not_settle_a_case_its_id_has_every_size_and_some_follow_others():
    rows = planned("FlashAttentionScore", size={"B": 2, "S": [128, 256], "N": 4})
    assert list(rows["case_id"]) == [
        f"FlashAttentionScore/float16/B=2,S={s},Skv={s},N=4,Nkv=4,D=128" for s in (128, 256)
    ]
    assert "takes the sizes B, S" in planned("FlashAttentionScore", shape="8x8")["reason"].item()
    row = planned("FlashAttentionScore", size={"S": 128, "N": 6, "Nkv": 4}).iloc[0]
    assert (row["status"], "multiple" in row["reason"]) == ("unsupported", True)


def test_a_flag_overrides_the_sizes_of_a_file_and_of_its_single_cases():
    Path("s.yaml").write_text(
        "sizes: {T: [1, 2], H: 64}\n"
        "cases:\n- {op: Tanh, shape: TxH}\n- {op: Sinh, shape: RxH, sizes: {R: T, H: 16..32:16}}\n"
        "exclude: [{op: Sinh, sizes: {H: 32, R: 1}}]\n"
    )
    assert list(planned("s.yaml")["shape"]) == ["1x64", "2x64", "1x16", "2x16", "2x32"]
    assert list(planned("s.yaml", size=["T=4", "H=8"])["shape"]) == ["4x8", "4x8"]


def test_a_stored_plan_keeps_the_sizes():
    plan = make_request(["Matmul", "FlashAttentionScore"], {"size": "N=16"}).plan()
    assert RunWriter.create(Path("results"), manifest(cases=len(plan.cases)), plan.cases).plan() == plan.cases


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        (["Matmul", "--size", "Q=4"], 'unknown size "Q"; use one of M, N, K'),
        (["Tanh", "--size", "M=4"], "put it in a shape"),
        (["Matmul", "--shape", "Mx8+8xN", "--size", "M=4"], "the size N has no value"),
        (["Matmul", "--size", "m=4"], "begin it with a capital"),
        (["Matmul", "--size", "M"], "is not NAME=VALUES"),
        (["Matmul", "--size", "M=-1"], "is negative"),
        (["Matmul", "--size", "M=16,384"], "16384"),
        (["Matmul", "--size", "M=1..8:0"], "like 16..128:16"),
        (["Matmul", "--size", "M=1..2^40:1"], "1 to 200,000 sizes"),
        (["Matmul", "--size", "M=1..999:1", "--size", "N=1..999:1"], "the limit is 200,000"),
        (["Matmul", "--size", "M=2^40", "--size", "K=2^40"], "2^56"),
        (["Matmul", "--size", "M=N", "--size", "N=M"], "follow one another"),
        (["Tanh", "--shape", "2Mx4", "--size", "M=4"], "is not a"),
        (["Tanh", "--shape", "2^Mx4", "--size", "M=4"], "is not a"),
    ],
)
def test_a_bad_size_is_refused_with_a_remedy(cli, arguments, told):
    result = cli("run", *arguments, "--dry-run")
    assert (result.code, told in result.text) == (2, True), result.text


@given(
    st.lists(st.lists(names | sizes, min_size=1, max_size=4), min_size=1, max_size=3),
    st.sampled_from(["x", " x ", ", ", "*"]),
)
def test_any_shape_with_names_reads_back(shapes, between):
    found = parse_template("+".join(between.join(map(str, shape)) for shape in shapes))
    assert (found.shapes if isinstance(found, Template) else found) == tuple(map(tuple, shapes))


@pytest.mark.parametrize("text", ["4X8", "4 X 8", "1E3x2", "Scalar+4", "4X8X2+8"])
def test_a_shape_with_capitals_that_are_no_names_is_read_as_before(text):
    assert parse_template(text) == parse_shapes(text)


@given(st.dictionaries(names, st.lists(sizes, min_size=1, max_size=3), min_size=1, max_size=3))
def test_any_sizes_read_back(table):
    assert (
        parse_sizes(", ".join(f"{name}={','.join(map(str, values))}" for name, values in table.items()))
        == table
    )


@given(sizes, sizes, st.integers(1, 99))
def test_a_stepped_range_has_both_ends_if_the_step_meets_them(low, count, step):
    assert parse_counts(f"{low}..{low + count * step}:{step}") == [low + step * n for n in range(count + 1)]
