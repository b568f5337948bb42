"""Signatures against the installed headers, and `ops --installed`."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aclbench.cann.headers import Headers, declared_in
from aclbench.ops.catalogue import BUILT_IN
from aclbench.ops.installed import disagreement
from aclbench.ops.signature import in_c
from standin import Stub

ANSWERS = "uint64_t *workspaceSize, aclOpExecutor **executor"
UNARY = "const aclTensor* self, aclTensor* out"
SMALL = "--dtype", "float32", "--numel", "256", "--inplace", "no", "--no-plots", "--format", "json"


def difference(op, text):
    return disagreement(BUILT_IN[op], False, [one for _, one in declared_in(text, Path("a.h"))])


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
    "parameters",
    [
        "const aclTensor* self, int dim, aclTensor* out",
        "const aclTensor* self, aclTensor* out, int64_t dim",
        "const aclTensor* self, int64_t dim, bool half, aclTensor* out",
        "const aclTensor* self, int64_t* dim, aclTensor* out",
        "const aclTensorList* self, int64_t dim, aclTensor* out",
    ],
)
def test_another_type_order_or_count_disagrees_with_both_versions_shown(parameters):
    told = difference("Softmax", f"aclnnStatus aclnnSoftmaxGetWorkspaceSize({parameters}, {ANSWERS});")

    assert "aclnnSoftmaxGetWorkspaceSize(aclTensor* self, int64_t dim, aclTensor* out, uint64_t*" in told
    assert f"a.h declares ({parameters.replace('const ', '')}, uint64_t*" in told


@given(st.sampled_from(sorted(BUILT_IN)), st.data())
def test_spacing_comments_and_const_never_change_a_signature(name, data):
    gaps = st.sampled_from([" ", "\n\t", " /* a, (b) */ ", " // c);\n", " const "])
    ours = in_c(BUILT_IN[name].signature(False))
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
            Stub("aclnnInplaceTril", "const aclTensor* selfRef, int64_t diagonal"),
        ]
    )
    package = card.add_package("mine", [Stub("aclnnExp", "const aclTensor* x, float gain, aclTensor* y")])
    monkeypatch.setenv("ASCEND_CUSTOM_OPP_PATH", str(package))
    (card.folder / "lib64/libopapi_torn.so").write_bytes(b"\x7fELF\x02\x01")

    result = cli("ops", "--installed", "--format", "json")

    rows = {row["api"]: row for row in result.rows}
    assert {
        api: rows[f"aclnn{api}"]["status"] for api in ("Tanh", "Abs", "Gelu", "Exp", "Mm", "InplaceTril")
    } == {
        "Tanh": "ready",
        "Abs": "no header",
        "Gelu": "mismatch",
        "Exp": "mismatch",
        "Mm": "not installed",
        "InplaceTril": "not in catalogue",
    }
    assert rows["aclnnAddRelu"]["library"].endswith("libopapi_nn.so")
    assert "mine/op_api/include/aclnnexp.h declares" in rows["aclnnExp"]["reason"]
    assert rows["aclnnInplaceTril"]["signature"].startswith("(aclTensor* selfRef, int64_t diagonal,")
    assert "libopapi_torn.so: its symbols cannot be read" in result.err
    assert [row["api"] for row in cli("ops", "--installed", "Tr*_", "--format", "json").rows] == [
        "aclnnInplaceTrunc",
        "aclnnInplaceTril",
    ]
    assert "not in catalogue (1)" in cli("ops", "--installed").text
    assert card.reports() == []  # no library was loaded


def test_installed_without_cann_says_so(cli):
    result = cli("ops", "--installed")

    assert (result.code, result.out) == (3, "")
    assert "set_env.sh" in result.err
