"""Signatures against the installed headers, and `ops --installed`."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import aclbench
from aclbench.cann.headers import Headers, declared_in
from aclbench.ops.catalogue import BUILT_IN
from aclbench.ops.installed import disagreement
from aclbench.ops.signature import in_c
from standin import Stub

ANSWERS = "uint64_t *workspaceSize, aclOpExecutor **executor"
UNARY = "const aclTensor* self, aclTensor* out"
SMALL = "--dtype", "float32", "--numel", "256", "--inplace", "no", "--no-plots", "--format", "json"


def difference(op, text):
    return disagreement(BUILT_IN[op].entry_points[0], [one for _, one in declared_in(text, Path("a.h"))])


@pytest.mark.parametrize(
    "text",
    [
        f"ACLNN_API aclnnStatus aclnnTanhGetWorkspaceSize(const aclTensor *self, aclTensor *out, {ANSWERS});",
        f'__attribute__((visibility("default")))\naclnnStatus aclnnTanhGetWorkspaceSize(\r\n'
        f"  const aclTensor* x,  // 输入 (in)\r\n  const aclTensor* y /* out, too */, {ANSWERS}) ;",
        "aclnnStatus aclnnTanhGetWorkspaceSize(aclTensor const*, aclTensor* const,"
        "uint64_t*, aclOpExecutor**);",
        f"aclnnStatus aclnnTanhGetWorkspaceSize([[maybe_unused]] aclTensor* x, aclTensor* y, {ANSWERS});",
        f"/* aclnnTanhGetWorkspaceSize(int a); */\n#define OLD \\\n aclnnTanhGetWorkspaceSize(int a);\n"
        f"aclnnStatus aclnnTanhGetWorkspaceSize({UNARY}, {ANSWERS});",
    ],
)
def test_a_header_agrees_however_it_is_written(text):
    assert [api for api, _ in declared_in(text, Path("a.h"))] == ["aclnnTanh"]
    assert difference("Tanh", text) is None


@pytest.mark.parametrize(
    ("parameters", "pointer"),
    [
        ("const aclTensor* self, int dim, aclTensor* out", "2 is (int dim) in the header, not (int64_t dim)"),
        ("const aclTensor* self, aclTensor* out, int64_t dim", "2 is (aclTensor* out) in the header"),
        ("aclTensor* self, int64_t dim, bool half, aclTensor* out", "header has (bool half), at parameter 3"),
        ("aclTensor* self, int64_t k, int64_t dim, aclTensor* out", "header has (int64_t k), at parameter 2"),
        ("aclTensor* self, aclTensor* out", "only aclbench has (int64_t dim), at parameter 2"),
        ("aclTensor* self, bool a, bool b, aclTensor* out", "(int64_t dim), and the header has 6 parameters"),
        ("const aclTensor* self, int64_t* dim, aclTensor* out", "parameter 2 is (int64_t* dim)"),
        ("const aclTensorList* self, int64_t dim, aclTensor* out", "parameter 1 is (aclTensorList* self)"),
    ],
)
def test_another_type_order_or_count_is_pointed_at_with_both_versions_shown(parameters, pointer):
    told = difference("Softmax", f"aclnnStatus aclnnSoftmaxGetWorkspaceSize({parameters}, {ANSWERS});")

    assert pointer in told.partition("; ")[0]
    assert "aclnnSoftmaxGetWorkspaceSize(aclTensor* self, int64_t dim, aclTensor* out, uint64_t*" in told
    assert f"a.h declares ({parameters.replace('const ', '')}, uint64_t*" in told


@given(st.sampled_from(sorted(BUILT_IN)), st.data())
def test_spacing_comments_and_const_never_change_a_signature(name, data):
    gaps = st.sampled_from([" ", "\n\t", " /* a, (b) */ ", " // c);\n", " const "])
    ours = in_c(BUILT_IN[name].entry_points[0].parameters)
    listed = ",".join(f"{data.draw(gaps)}{kind}{data.draw(gaps)}{word}" for kind, word in ours)

    ((_, declared),) = declared_in(f"int aclnn{name}GetWorkspaceSize({listed});", Path("a.h"))

    assert list(declared.parameters) == ours


def test_a_stale_copy_in_level2_does_not_count(tmp_path):
    (tmp_path / "level2").mkdir()
    (tmp_path / "level2/a.h").write_text("int aclnnTanhGetWorkspaceSize(int old);")
    (tmp_path / "z.h").write_bytes(
        b"// \xff\xfe\n" + f"int aclnnTanhGetWorkspaceSize({UNARY}, {ANSWERS});".encode()
    )
    (tmp_path / "gone.h").symlink_to("nowhere")

    declared = Headers(lambda library: [tmp_path / "absent", tmp_path]).declarations(
        "aclnnTanh", "libopapi.so"
    )

    assert [one.header.name for one in declared] == ["z.h"]


def test_a_mismatch_is_never_called_and_the_run_goes_on(make_card, cli):
    card = make_card()
    card.add_stubs([Stub("aclnnGelu", "const aclTensor* self, int64_t approximate, aclTensor* out")])
    (card.folder / "include/aclnnop/aclnn_sinh.h").unlink()

    result = cli("run", "Gelu", "Sinh", *SMALL)

    gelu, sinh = result.by_case["Gelu/float32/256"], result.by_case["Sinh/float32/256"]
    assert (result.code, gelu["status"], sinh["status"]) == (1, "error", "ok")
    assert "aclnnGeluGetWorkspaceSize(aclTensor* self, aclTensor* out," in gelu["reason"]
    assert "aclnngelu.h declares (aclTensor* self, int64_t approximate, aclTensor* out," in gelu["reason"]
    assert card.recorded() == []


def test_installed_lists_what_each_side_lacks(make_card, cli, monkeypatch):
    card = make_card(layout="split")
    card.add_stubs(
        [
            Stub("aclnnAbs", UNARY, header=False),
            Stub("aclnnGelu", "const aclTensor* self, int64_t approximate, aclTensor* out"),
            Stub("aclnnInplaceTrudge", "const aclTensor* selfRef, int64_t diagonal"),
        ]
    )
    package = card.add_package("mine", [Stub("aclnnExp", "const aclTensor* x, float gain, aclTensor* y")])
    monkeypatch.setenv("ASCEND_CUSTOM_OPP_PATH", str(package))
    (card.folder / "lib64/libopapi_torn.so").write_bytes(b"\x7fELF\x02\x01")

    result = cli("ops", "--installed", "--format", "json")

    rows = {row["api"]: row for row in result.rows}
    assert {
        api: rows[f"aclnn{api}"]["status"] for api in ("Tanh", "Abs", "Gelu", "Exp", "Mm", "InplaceTrudge")
    } == {
        "Tanh": "ready",
        "Abs": "no header",
        "Gelu": "mismatch",
        "Exp": "mismatch",
        "Mm": "not installed",
        "InplaceTrudge": "not in catalogue",
    }
    assert rows["aclnnAddRelu"]["library"].endswith("libopapi_nn.so")
    assert "mine/op_api/include/aclnnexp.h declares" in rows["aclnnExp"]["reason"]
    assert rows["aclnnInplaceTrudge"]["signature"].startswith("(aclTensor* selfRef, int64_t diagonal,")
    assert "libopapi_torn.so: its symbols cannot be read" in result.err
    assert [row["api"] for row in cli("ops", "--installed", "Tru*_", "--format", "json").rows] == [
        "aclnnInplaceTrunc",
        "aclnnInplaceTrudge",
    ]
    assert "not in catalogue (1)" in cli("ops", "--installed").text
    assert card.reports() == []  # no library was loaded


def test_installed_without_cann_says_so(cli):
    result = cli("ops", "--installed")

    assert (result.code, result.out) == (3, "")
    assert "set_env.sh" in result.err


def test_operators_that_share_an_entry_point_and_each_version_are_all_listed(make_card, cli, tmp_path):
    make_card()
    (tmp_path / "ops.yaml").write_text("""\
- {name: Right, arguments: [input x, output y], output: x, versions: {TanhV9: all, Tanh: all}}
- {name: Wrong, arguments: [input x, int k = 1, output y], output: x, versions: {Tanh: all}}
""")
    listing = "ops", "Tanh", "custom", "--ops-file", "ops.yaml"

    rows = cli(*listing, "--installed", "--format", "json").rows

    assert [(row["op"], row["api"], row["status"]) for row in rows] == [
        ("Tanh", "aclnnTanh", "ready"),
        ("Tanh", "aclnnInplaceTanh", "ready"),
        ("Right", "aclnnTanhV9", "not installed"),
        ("Right", "aclnnTanh", "ready"),
        ("Wrong", "aclnnTanh", "mismatch"),
    ]
    assert "Right: float16,bfloat16,float32 aclnnTanhV9 aclnnTanh Wrong:" in cli(*listing).text


def test_the_listing_has_sizes_and_what_a_cpu_runs_within_80_columns(cli):
    every, one = cli("ops"), cli("ops", "Nonzero")

    assert max(map(len, (every.out + one.out).splitlines())) <= 80
    assert all(e.api in every.out for op in BUILT_IN.values() for e in op.entry_points)
    assert "T,H" in every.out
    assert "Sizes: T=4096, H=1024 On a CPU or GPU: nonzero" in one.text


def test_a_draft_is_refused_until_it_is_filled_in_and_then_it_runs(make_card, cli, tmp_path):
    card = make_card()
    parameters = (
        "const aclTensor* x, const aclTensor* biasOptional, const aclIntArray* padOptional, double eps, "
        "aclTensor* sumRef, const aclTensor* y"
    )
    card.add_stubs([Stub("aclnnMine", parameters), Stub("aclnnHidden", UNARY, header=False)])

    text = cli("ops", "--draft", "aclnnMine").out
    (tmp_path / "ops.yaml").write_text(text)
    refused = cli("run", "--ops-file", "ops.yaml")
    filled = text.replace("eps = ???", "eps = 0.5").replace("input y", "output y")
    filled = filled.replace("shapes: ???", "shapes: 8\n  output: x").replace("dtypes: ???", "dtypes: float32")
    (tmp_path / "ops.yaml").write_text(filled)
    (row,) = cli("run", "--ops-file", "ops.yaml", "--no-plots", "--format", "json").rows

    guesses = [line.partition("#")[0].strip() for line in text.splitlines() if "# guess:" in line]
    assert guesses == [
        "- input x",
        "- absent biasOptional",
        "- absent aclIntArray padOptional",
        "- inout sumRef",
        "- input y",
    ]
    assert (refused.code, row["status"], row["bytes"]) == (2, "ok", 4 * 32)
    assert 'ops.yaml:6: "double eps = ???" is left from a draft' in refused.text
    assert "on the lines 9, 10" in refused.text
    assert aclbench.operators(draft="mine")["draft"].item() == text
    assert 'did you mean "aclnnMine"' in cli("ops", "--draft", "aclnnMinee").text
    assert "no header beside" in cli("ops", "--draft", "aclnnHidden").text
