"""Users' own operators: defined by YAML alone, measured, resumed, and refused with file and line."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import aclbench
from aclbench.errors import InputError
from aclbench.ops.catalogue import BUILT_IN
from aclbench.ops.geometry import Malformed
from aclbench.own.build import catalogue_of
from aclbench.own.definition import digest
from aclbench.own.formulas import FUNCTIONS, parse_formula
from aclbench.own.opsfile import read_operators
from standin import Fault, Stub

SMALL = "--dtype", "float32", "--numel", "256", "--no-plots", "--format", "json"
SOFT_CLIP = """\
operators:
  - name: aclnnSoftClip
    arguments:
      - input x
      - absent    bias
      - aclScalar gain = 1.5
      - aclIntArray axes = 0+2
      - bool exact = true
      - int8_t mode = -3
      - float low = 0.25
      - double high = 8
      - char* method = Fast
      - aclDataType dtype
      - output y
    output: like x
    reference: mine:soft_clip
  - name: Blind
    arguments: [input x, output y]
    output: x
"""
REFERENCE = (
    "print('noise')\ndef soft_clip(x, gain, axes, exact, mode, low, high, method):\n    return x.tanh()\n"
)
STUBS = [
    Stub(
        "aclnnSoftClip",
        "const aclTensor* x, const aclTensor* bias, const aclScalar* gain, const aclIntArray* axes, "
        "bool exact, int8_t mode, float low, double high, const char* method, aclDataType dtype, "
        "aclTensor* y",
        runs="aclnnTanh(x, y)",
    ),
    Stub("aclnnBlind", "const aclTensor* x, aclTensor* y", runs="aclnnSinh(x, y)"),
]


@pytest.fixture
def ops_file(tmp_path):
    folder = tmp_path / "我的 ops"
    folder.mkdir()
    (folder / "mine.py").write_text(REFERENCE)
    (folder / "ops.yaml").write_text(SOFT_CLIP)
    return folder / "ops.yaml"


@pytest.fixture
def card_with_package(make_card, monkeypatch):
    def make(**settings):
        card = make_card(**settings)
        monkeypatch.setenv("ASCEND_CUSTOM_OPP_PATH", str(card.add_package("mine", STUBS)))
        return card

    return make


def test_a_custom_packages_operator_is_measured_from_yaml_alone(card_with_package, ops_file, cli, tmp_path):
    card = card_with_package()

    result = cli("run", "--ops-file", ops_file, "--attr", "gain=2", *SMALL)

    checked, blind = result.by_case["SoftClip/float32/256/gain=2"], result.by_case["Blind/float32/256"]
    assert (result.code, checked["status"], blind["status"]) == (0, "ok", "ok")
    assert checked["device_us"] == pytest.approx(
        card.true_device_us("Tanh", "float32", 256, "cold"), rel=0.03
    )
    assert (checked["api"], checked["bytes"]) == ("aclnnSoftClip", 2048)
    assert "unchecked" not in checked["flags"]
    assert "unchecked" in blind["flags"]
    assert "Blind has no reference" in blind["reason"]
    arguments = next(call.arguments for call in card.recorded() if call.api == "aclnnSoftClip")
    assert [a.get("value") for a in arguments[1:-1]] == [None, 2.0, [0, 2], 1, -3, 0.25, 8.0, "Fast", 0]
    assert card.violations() == []
    (manifest,) = (json.loads(path.read_text()) for path in tmp_path.glob("results/*/manifest.json"))
    assert set(manifest["libraries"]) == {"aclnnSoftClip", "aclnnBlind"}
    assert manifest["libraries"]["aclnnBlind"].endswith("mine/op_api/lib/libcust_opapi.so")

    shutil.rmtree(ops_file.parent)
    assert "SoftClip" not in BUILT_IN
    assert [row["op"] for row in cli("show", "--op", "soft_clip", "--format", "json").rows] == ["SoftClip"]
    assert cli("plot").code == 0


def test_a_wrong_result_a_wrong_signature_and_a_missing_symbol_each_get_their_row(
    card_with_package, ops_file, cli
):
    card = card_with_package()
    (ops_file.parent / "mine.py").write_text(REFERENCE.replace("tanh", "sin"))
    more = "  - {name: Ghost, arguments: [input x, output y], output: x}\n"
    ops_file.write_text(SOFT_CLIP.replace("[input x, ", "[input x, double eps = 1, ") + more)

    rows = {row["op"]: row for row in cli("run", ops_file, *SMALL).rows}

    assert {op: row["status"] for op, row in rows.items()} == {
        "SoftClip": "wrong",
        "Blind": "error",
        "Ghost": "unsupported",
    }
    assert "op_api/include/aclnnblind.h declares (aclTensor* x, aclTensor* y," in rows["Blind"]["reason"]
    assert "CANN 8.5.0 has both aclnnGhost" in rows["Ghost"]["reason"]
    assert "aclnnBlind" not in {call.api for call in card.recorded()}


def test_a_new_worker_and_a_resumed_run_know_the_operators_without_the_file(card_with_package, ops_file, cli):
    card = card_with_package(faults=[Fault("aclnnSinh", "device_gone", numel=512, once=True)])
    flags = "--numel", "256,512", "--dtype", "float32", "--no-plots"
    stopped = cli("run", "Blind", "SoftClip", "--ops-file", ops_file, *flags)
    assert "--resume" in stopped.err
    ops_file.unlink()
    for marker in (card.folder / "state").iterdir():
        if not marker.name.startswith("fired"):
            marker.unlink()

    (ops_file.parent / "mine.py").rename(ops_file.parent / "away.py")
    refused = cli("run", "--resume", "--no-plots")
    (ops_file.parent / "away.py").rename(ops_file.parent / "mine.py")
    rows = cli("run", "--resume", "--no-plots", "--format", "json").by_case

    assert refused.code == 2
    assert 'the reference "mine:soft_clip" cannot be loaded' in refused.err
    assert [rows[f"SoftClip/float32/{numel}"]["status"] for numel in (256, 512)] == ["ok", "ok"]


def test_a_cpu_times_the_reference_and_nothing_leaks_into_the_next_run(tmp_path):
    (tmp_path / "refs.py").write_text(
        "def halves(x, mask, dim):\n    a, b = x.chunk(2, dim)\n    return a * b, (x * mask).sum(dim)\n"
        "def double(x):\n    return 2 * x\n"
        "def short(x):\n    return x[:1]\n"
    )
    (tmp_path / "sweep.yaml").write_text("""\
operators:
  - name: Halves
    arguments: [input x, "input mask:bool", int64_t dim = -1, output y, output total: float32]
    output: {y: "x[:-1], x[dim] / 2", total: "x[:-1]"}
    reference: refs:halves
    range: {x: 1..2}
    shapes: [4x8, 4x7]
  - {name: Double, arguments: [input x], inplace: yes, reference: "refs:double", shapes: 16}
  - {name: Short, arguments: [input x, output y], output: x, reference: "refs:short", shapes: 16}
  - {name: Blind, arguments: [input x, output y], output: broadcast, shapes: 16}
ops: [custom]
dtypes: float32
""")

    rows = aclbench.run("sweep.yaml", device="cpu").set_index("case_id")

    assert rows["status"].to_dict() == {
        "Halves/float32/4x8": "ok",
        "Halves/float32/4x7": "unsupported",
        "Double_/float32/16": "ok",
        "Short/float32/16": "error",
        "Blind/float32/16": "unsupported",
    }
    assert rows.loc["Halves/float32/4x8", "bytes"] == 128 + 32 + 64 + 16
    assert "multiple of 2" in rows.loc["Halves/float32/4x7", "reason"]
    assert "gave 1 tensor (1), not 16" in rows.loc["Short/float32/16", "reason"]
    with pytest.raises(InputError, match="unknown operator"):
        aclbench.run("Halves", dry_run=True)


def test_runs_at_once_may_each_have_their_own_operator_of_one_name(tmp_path):
    for name, rule in (("a", "x"), ("b", "scalar")):
        (tmp_path / f"{name}.yaml").write_text(
            f"{{name: Mine, arguments: [input x, output y], output: {rule}}}"
        )

    def numel(name):
        return aclbench.run(ops_file=f"{name}.yaml", numel=16, dtype="float32", dry_run=True)["numel"].item()

    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(numel, "abab")) == [16, 1, 16, 1]


def test_a_sweep_may_name_an_operator_file_and_presets_take_its_operators_in(ops_file, cli, tmp_path):
    sweep = tmp_path / "sweep.yaml"
    sweep.write_text(f"operators: [{ops_file.relative_to(tmp_path)}]\nops: [blind, Tanh]\n")

    assert set(aclbench.run(sweep, dry_run=True, ops_file=ops_file)["op"]) == {"Blind", "Tanh"}
    assert "aclnnBlind" in set(aclbench.run("all", dry_run=True, ops_file=[ops_file])["api"])
    assert [row["op"] for row in cli("ops", "custom", "--ops-file", ops_file, "--format", "json").rows] == [
        "SoftClip",
        "Blind",
    ]


@pytest.mark.parametrize(
    ("line", "text", "told"),
    [
        (2, "- name: aclnnInplaceMine", "add `inplace: yes`"),
        (2, "- name: custom", "family"),
        (2, "- name: My Op", "give MyOp for aclnnMyOp"),
        (2, "- nmae: Mine", 'did you mean "name"'),
        (4, "    - const aclTensor *x", "write `input x` or `output x`"),
        (4, "    - inptu x", 'did you mean "input"'),
        (4, "    - x", "write it like `input x`"),
        (4, "    - input x = 1", "takes no value"),
        (5, "    - double eps", "add one"),
        (5, "    - int8_t mode = 300", "from -128 to 127"),
        (5, "    - double eps = nan", "give a number"),
        (5, "    - aclScalar x = 1", "is taken"),
        (5, "    - aclTensorList* xs", "write `input[] xs` or `output[] xs`"),
        (5, "    - uint64_t *workspaceSize", "remove it"),
        (6, "    - output y:flaot32", 'did you mean "float32"'),
        (7, "  output: z", 'unknown name "z"'),
        (7, "  output: x[", "not a rule for a shape"),
        (7, "  output: __import__('os').getpid()", "is not the size of an axis"),
        (7, "  output: {z: x}", 'unknown output "z"'),
        (8, "  reference: refs.good", "write it like my_ops:gelu"),
        (8, "  reference: nowhere:f", "or on PYTHONPATH"),
        (8, "  reference: refs:god", "has no attribute 'god'"),
        (8, "  reference: refs:one", "takes (x); make it take (x, eps)"),
        (8, "  reference: refs:number", "is not a function"),
        (8, "  reference: broken:f", "SyntaxError"),
        (8, "  reference: fatal:f", "crashes or hangs"),
        (8, "  dtypes: [flaot16]", 'did you mean "float16"'),
        (8, "  range: 3..1", "LOW..HIGH"),
        (8, "  range: [0, .inf]", "is not a number"),
        (8, "  tolerance: -1", "negative"),
        (8, "  shapes: [4+4]", "one for each input"),
        (8, "  inplace: maybe", "unknown in-place form"),
        (8, "  outputs: x", "given twice"),
        (8, "- {name: mine, arguments: [input x], inplace: yes}", "also defined at ops.yaml:2"),
        (8, "- {name: Other, arguments: [input x]}", "there is no output"),
        (8, "- {name: Other, arguments: [output y], output: scalar}", "no input"),
        (8, "- {name: Other, arguments: [input x, output y]}", "has no shape"),
        (8, "- {name: Other}", "has no `arguments`"),
        (8, "\tdtypes: float16", "indent with spaces"),
    ],
)
def test_a_mistake_is_told_with_file_line_and_remedy_before_anything_runs(cli, tmp_path, line, text, told):
    lines = [
        "operators:",
        "- name: Mine",
        "  arguments:",
        "    - input x",
        "    - double eps = 1",
        "    - output y",
        "  output: x",
        "",
    ]
    lines[line - 1] = text
    (tmp_path / "ops.yaml").write_text("\n".join(lines))
    (tmp_path / "refs.py").write_text("number = 1\ndef one(x): ...\n")
    (tmp_path / "broken.py").write_text("def f(:\n")
    (tmp_path / "fatal.py").write_text("import os\nos._exit(1)\n")

    result = cli("run", "--ops-file", "ops.yaml", "--device", "cpu")

    assert (result.code, result.out) == (2, "")
    assert result.err.startswith(f"error: ops.yaml:{line}: ")
    assert told in result.err
    assert not (tmp_path / "results").exists()


def test_a_users_operator_takes_the_place_of_the_built_in_one_of_its_name(cli, tmp_path):
    (tmp_path / "ops.yaml").write_text("{name: tanh, arguments: [input x, output y], output: scalar}")

    result = cli("run", "Tanh", "--ops-file", "ops.yaml", "--dry-run", *SMALL)

    assert [(row["case_id"], row["numel"]) for row in result.rows] == [("tanh/float32/256", 1)]
    assert "ops.yaml:1: this tanh takes the place of the built-in Tanh" in result.text
    assert set(aclbench.run("Tanh", numel=256, dry_run=True)["numel"]) == {256}


def test_a_file_of_the_first_keys_has_the_definition_and_digest_that_manifests_hold(ops_file):
    stored = {
        "name": "SoftClip",
        "summary": "",
        "arguments": [
            "input x",
            "absent bias",
            "aclScalar gain=1.5",
            "aclIntArray axes=0+2",
            "bool exact=1",
            "int8_t mode=-3",
            "float low=0.25",
            "double high=8",
            "string method=Fast",
            "aclDataType dtype",
            "output y",
        ],
        "outputs": ["like x"],
        "forms": [False],
        "dtypes": ["float16", "bfloat16", "float32"],
        "ranges": [[-3.0, 3.0]],
        "shapes": [],
        "tolerance": 0.0,
        "reference": "mine:soft_clip",
        "folder": str(ops_file.parent),
        "place": f"{ops_file}:16",
    }

    assert read_operators(ops_file)[0] == stored
    assert digest(stored) == "9a3254c528f2"
    assert catalogue_of([stored])["SoftClip"].calling.keeps_descriptors


NAMES = {"x": "input", "w": "input", "xs": "list", "n": "whole", "N": "whole", "eps": "real", "mode": "word"}
SCOPE = {"x": (2, 3, 4), "w": (4, 1), "xs": [(2, 3), (2, 5)], "n": 1, "N": 10, "eps": 0.5, "mode": "skewed"}


@pytest.mark.parametrize(
    ("text", "wanted", "value"),
    [
        ("like x", "shape", (2, 3, 4)),
        ("scalar", "shape", ()),
        ("x @ w", "shape", (2, 3, 1)),
        ("w[1:], x[n]", "shape", (1, 3)),
        ("[x[:-1], (x[-1] + n) * 2, 7]", "shape", (2, 3, 10, 7)),
        ("x[-1] / 2", "shape", (2,)),
        ("joined(xs, -1), xs[1][-1]", "shape", (2, 8, 5)),
        ("x if mode == even else w", "shape", (4, 1)),
        ("ceil(N / 4), N // 4, N % 4, 3 * 2^3", "shape", (3, 2, 2, 24)),
        ("numel(x) + numel(xs) + len(xs) + max(x, 3)", "whole", 24 + 16 + 2 + 4),
        ("eps / sqrt(N - 6)", "real", 0.25),
        ("0, cumulative(repeat(N, 3))", "wholes", (0, 10, 20, 30)),
        ("groups(11, 3, mode)", "wholes", (6, 3, 2)),
        ("1 < N <= 10 and N in (5, 10) and not x == w", "truth", True),
        ("N % 4 == 0 or x[-1] != w[0]", "truth", False),
    ],
)
def test_formulas(text, wanted, value):
    assert parse_formula(text, wanted, NAMES)(SCOPE) == value


_WORDS = [*NAMES, *"[]:,@+-*/%^<()0129. ", "x[", "scalar", "broadcast", "True", "\0", "==", " in ", " is "]
_NESTED = st.recursive(
    st.sampled_from([*NAMES, "0", "-1", "99", "0.5", "1e308", "2^62", "scalar", "even", "()", "'a'"]),
    lambda inner: (
        st.builds("({}{}{})".format, inner, st.sampled_from([*"+-*/%^,@<", "//", " in ", " or "]), inner)
        | st.builds(
            "{}({})".format, st.sampled_from(sorted(FUNCTIONS)), st.lists(inner, max_size=3).map(",".join)
        )
        | st.builds("{}[{}{}]".format, inner, inner, st.sampled_from(["", ":"]))
        | st.builds("({} if {} else {})".format, inner, inner, inner)
    ),
    max_leaves=5,
)


@settings(max_examples=250)
@given(
    st.lists(st.sampled_from(_WORDS), max_size=12).map("".join) | _NESTED,
    st.sampled_from(["shape", "whole", "wholes", "real", "reals", "truth"]),
)
def test_any_text_is_a_value_of_the_wanted_kind_or_is_refused(text, wanted):
    with suppress(InputError, Malformed):
        value = parse_formula(text, wanted, NAMES)(SCOPE)
        assert isinstance(value, tuple) == (wanted in ("shape", "wholes", "reals"))
        for item in value if isinstance(value, tuple) else [value]:
            assert isinstance(item, int | float if wanted.startswith("real") else int)
            assert item >= 0 or wanted != "shape"


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=80)
@given(st.data())
def test_a_damaged_file_is_planned_or_refused_by_name(tmp_path, data):
    text = SOFT_CLIP.replace("    reference: mine:soft_clip\n", "")
    start = data.draw(st.integers(0, len(text)))
    patch = data.draw(st.text("[]{}:,-=*&!#'\" \nx0+", max_size=3))
    (tmp_path / "ops.yaml").write_text(text[:start] + patch + text[start + data.draw(st.integers(0, 12)) :])

    try:
        told = str(len(aclbench.run(ops_file="ops.yaml", dry_run=True, numel=8)))
    except InputError as error:
        told = str(error)

    assert told.startswith("ops.yaml:") or int(told) > 0
