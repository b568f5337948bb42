"""Flags, sweep files and presets to cases, and what bad ones are told."""

import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import aclbench
from aclbench.errors import InputError
from aclbench.model import format_shape
from aclbench.parsing import values
from aclbench.sweep.files import presets
from aclbench.units import parse_duration

SWEEP = """\
ops: [Tanh, AddRelu]  # 激活函数
dtypes: [float16, bf16]
shapes: [0x16, [8, 4], "16"]
numel: 2^4..2^5
inplace: no
attrs: {AddRelu: {alpha: [1, 1.2]}}
exclude: [{op: Tanh, dtype: bfloat16}, {op: AddRelu, dtype: half, attrs: {alpha: 1.2}}]
cases:
  - {op: AddRelu, dtype: float32+bfloat16, shape: 8x1x16+4x16, inplace: no, attrs: {alpha: 2}}
  - {op: sinh_, dtype: float32, shape: [2, 3], layout: transposed, cache: warm}
"""
SINGLES = ["AddRelu/float32+bfloat16/8x1x16+4x16/alpha=2", "Sinh_/float32/2x3/transposed/warm"]
SWEEP_IDS = {
    *(
        pattern.format(shape)
        for pattern in (
            "Tanh/float16/{}",
            "AddRelu/float16/{}",
            "AddRelu/bfloat16/{}",
            "AddRelu/bfloat16/{}/alpha=1.2",
        )
        for shape in ("0x16", "8x4", "16", "32")
    ),
    *SINGLES,
}


def planned(*targets, **flags):
    return list(aclbench.run(*targets, dry_run=True, **flags)["case_id"])


def write(text, encoding="utf-8"):
    Path("sweep.yaml").write_bytes(text.encode(encoding))
    return "sweep.yaml"


def test_quick_is_the_default_and_has_192_cases():
    rows = aclbench.run(dry_run=True)
    assert len(set(rows["case_id"])) == len(rows) == 192
    assert set(rows["status"]) == {"planned"}
    assert set(rows["numel"]) == {2**power for power in range(8, 23, 2)}


@pytest.mark.parametrize(
    "name", ["quick", "dtypes", "bandwidth", "nightly", "llm-decode", "llm-prefill", "llm-train"]
)
def test_every_preset_plans(name):
    assert name in presets()
    assert (aclbench.run(name, dry_run=True, soc="910B3")["status"] == "planned").mean() > 0.8


def test_a_sweep_file_gives_its_cases_once_each():
    assert sorted(planned(write(SWEEP))) == sorted(SWEEP_IDS)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gbk"])
def test_a_file_saved_on_windows_reads_like_a_clean_one(encoding):
    assert set(planned(write(SWEEP.replace("\n", "\r\n"), encoding))) == SWEEP_IDS


def test_a_flag_replaces_its_axis_and_filters_single_cases():
    assert planned(write(SWEEP), dtype="float32", shape="2x3", inplace="yes") == [
        "Tanh_/float32/2x3",
        "AddRelu_/float32/2x3",
        "AddRelu_/float32/2x3/alpha=1.2",
        SINGLES[1],
    ]
    assert (
        planned(write(SWEEP), "AddRelu", dtype="f32+bf16", shape="8x1x16+4x16", attr="alpha=2") == SINGLES[:1]
    )


def test_single_cases_take_what_they_do_not_say_from_the_file_and_the_flags():
    sweep = write("dtypes: f32\ncases:\n- &first {op: Tanh, shape: 4}\n- {<<: *first, op: Sinh}")
    assert planned(sweep, cache="warm") == ["Tanh/float32/4/warm", "Sinh/float32/4/warm"]


def test_python_values_mean_what_the_flags_do():
    as_text = planned(
        "AddRelu", dtype="fp16", shape=["8,4", "scalar"], numel="16", inplace="no", attr="alpha=1,2"
    )
    as_values = planned(
        ["AddRelu"], dtype=["half"], shape=[(8, 4), ()], numel=16, inplace=False, attr={"alpha": [1, 2]}
    )
    assert as_text == as_values
    assert len(as_text) == 6


def test_an_attribute_applies_to_the_operators_that_have_it():
    ids = planned("Tanh", "hardtanh", dtype="f32", numel=4, inplace="no", attr="min=0,max=6")
    assert ids == ["Tanh/float32/4", "Hardtanh/float32/4/max=6,min=0"]


def test_presets_leave_undocumented_operators_out_but_named_ones_are_tried():
    flags = {"dry_run": True, "soc": "Ascend310P3", "dtype": "float16", "numel": 4, "inplace": "no"}
    preset = aclbench.run("quick", **flags).set_index("op")
    assert list(preset.index[preset["status"] == "planned"]) == ["Sinh", "Hardtanh"]
    assert "does not document Tanh on 310P" in preset["reason"]["Tanh"]
    assert list(aclbench.run("Tanh", **flags)["status"]) == ["planned"]
    assert set(aclbench.run("quick", **{**flags, "soc": "Ascend999"})["status"]) == {"planned"}


def test_a_dry_run_plans_bytes_without_torch_or_a_store():
    program = (
        "import sys, aclbench; "
        "rows = aclbench.run('Tanh', dtype='float16', shape='65536x32768', dry_run=True); "
        "print(*rows['bytes'], 'torch' in sys.modules)"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", program], text=True) == "8589934592 8589934592 False\n"
    )
    assert not Path("results").exists()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["Tanhh"], ['"Tanhh"', 'did you mean "Tanh"']),
        (["nightlyy"], ['did you mean "nightly"']),
        (["absent.yaml"], ["absent.yaml", "cannot be read"]),
        (["quick", "dtypes"], ["one at a time"]),
        (["--dtype", "flaot16"], ["--dtype", '"flaot16"', '"float16"']),
        (["--dtype", ""], ["--dtype", "no value"]),
        (["--shape", "4x-4"], ["--shape", '"-4" is negative']),
        (["--shape", "4xx4"], ["--shape", "1024x1024"]),
        (["--shape", "2^40x2^40"], ["too many elements"]),
        (["--numel", "-1"], ["--numel", "negative"]),
        (["--numel", "9^99999999999"], ["too large"]),
        (["--numel", "2^9..2^3"], ["no power of two"]),
        (["--numel", "1,000,000"], ['"1000000"', '"1, 0, 0"']),
        (["--inplace", "maybe"], ["--inplace", '"maybe"']),
        (["tanh_", "--inplace", "no"], ["contradicts"]),
        (["--layout", "striped"], ['"strided"']),
        (["--cache", "hot"], ["cold, warm, both"]),
        (["--attr", "alpha"], ["NAME=VALUE"]),
        (["--attr", "alpha=nan"], ["not a number"]),
        (["Tanh", "--attr", "alpha=2"], ["not an attribute of Tanh"]),
        (["--device", "tpu"], ["--device", '"tpu"']),
        (["--label", "nightly"], ["KEY=VALUE"]),
        (["--budget", "soon"], ["--budget", "10m"]),
        (["--timeout", "-1"], ["--timeout", "positive"]),
        (["--peak-gbps", "nan"], ["--peak-gbps"]),
        (["--soc", "910B3"], ["--dry-run"]),
        (["--resume"], ["no runs"]),
        (["--numel", ",".join(map(str, range(9000)))], ["216,000 cases", "200,000"]),
    ],
    ids=lambda value: " ".join(value)[:30],
)
def test_a_bad_flag_exits_2_with_place_value_and_remedy(cli, arguments, words):
    result = cli("run", *arguments)
    assert (result.code, result.out) == (2, "")
    assert [word for word in words if word not in result.err] == []
    assert not Path("results").exists()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("ops: [Tanh]\n\ndtypes: [f32,\n  flaot16]", ["sweep.yaml:4", 'did you mean "float16"']),
        ("ops: [Tanh]\nshaeps: [4]", ["sweep.yaml:2", 'did you mean "shapes"']),
        ("ops: [Tanh]\nshapes: [[4, -1]]", ["sweep.yaml:2", "negative"]),
        ("ops: [Tanh\nnumel: 4", ["sweep.yaml:2", "malformed YAML", "line 1"]),
        ("ops:\n\t- Tanh", ["sweep.yaml:2", "spaces"]),
        ("ops: Tanh\nops: Sinh", ["sweep.yaml:2", "also on line 1"]),
        ("ops: Tanh\n---\nops: Sinh", ["sweep.yaml:3", "second document"]),
        ("ops: Tanh\ndtypes:", ["sweep.yaml:2", "missing"]),
        ("ops: []", ["sweep.yaml:1", "empty"]),
        ("numel: 4", ["names no operator"]),
        ("cases:\n  - {dtype: f32}", ["sweep.yaml:2", "names no operator"]),
        ("ops: AddRelu\nattrs: {AddRelu: {alhpa: 1}}", ["sweep.yaml:2", '"alpha"']),
        ("ops: Tanh\nexclude: [{op: Tanh}]", ["no case is left"]),
        ("ops: &self [*self]", ["sweep.yaml:1", "plain value"]),
        ("- Tanh", ["sweep.yaml:1", "keys and values"]),
        ("# nothing", ["is empty"]),
        ("[" * 5000, ["sweep.yaml"]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_file_exits_2_with_its_line(cli, text, words):
    result = cli("run", write(text))
    assert (result.code, result.out) == (2, "")
    assert [word for word in words if word not in result.err] == []


@pytest.mark.parametrize("flag", ["--results", "--plots"])
def test_a_folder_that_cannot_be_written_exits_2(cli, flag):
    Path("taken").write_text("a file")
    result = cli("run", flag, "taken/below")
    assert result.code == 2
    assert f'{flag}: cannot write to "taken/below"' in result.err
    assert "Measuring" not in result.err


@given(
    st.lists(st.integers(0, 120), max_size=8).map(tuple),
    st.sampled_from(["x", "X", ",", " x ", "*", "\u00d7", "\uff0c"]),
)
def test_a_shape_reads_back_however_it_is_spelled(shape, separator):
    assert values.parse_shapes(format_shape(shape)) == (shape,)
    assert values.parse_shapes(f"({separator.join(map(str, shape))})") == (shape,)


@given(st.text("0123456789x,+-^*._=e[]() amin\u00b2", max_size=12) | st.text(max_size=8))
def test_no_text_makes_a_parser_crash(text):
    for parse in (
        values.parse_shapes,
        values.parse_numels,
        values.parse_dtypes,
        values.parse_attrs,
        parse_duration,
    ):
        try:
            parsed = parse(text)
        except InputError as error:
            parsed = str(error)
        assert parsed


def test_sizes_and_durations():
    assert values.parse_numels("3..16, 2**3, 2\u00b9\u2070, 1_000") == [
        ((n,),) for n in (4, 8, 16, 8, 1024, 1000)
    ]
    assert [parse_duration(text) for text in ("90", "1h30m", "1.5 min", "250ms")] == [90, 5400, 90, 0.25]
