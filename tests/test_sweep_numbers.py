"""Numbers and shapes as people type them in flags, sweep files and operator files, and in Python."""

from decimal import Decimal
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from aclbench.errors import InputError
from aclbench.options import parse_options
from aclbench.own.opsfile import read_operators
from aclbench.parsing import values
from aclbench.parsing.commas import Commas
from aclbench.sweep.arguments import build_sweep
from aclbench.sweep.expand import expand

ONE_FORM = {"dtype": "float16", "inplace": "no"}
OPERATOR = {"name": "Mine", "arguments": "[input x, output y]", "output": "x"}
reusing_fixtures = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def cases(target="Add", **flags):
    return expand(build_sweep([target], {**ONE_FORM, **flags}))


def shapes(target="Add", **flags):
    return [case.shape_text for case in cases(target, **flags)]


def sweep(text):
    Path("sweep.yaml").write_text(f"ops: Add\n{text}\n", encoding="utf-8")
    return "sweep.yaml"


def operator(**keys):
    Path("ops.yaml").write_text("".join(f"{key}: {text}\n" for key, text in {**OPERATOR, **keys}.items()))
    return read_operators(Path("ops.yaml"))[0]


def refusal(read, *arguments, **keywords):
    with pytest.raises(InputError) as caught:
        read(*arguments, **keywords)
    return str(caught.value)


@pytest.mark.parametrize(
    ("flag", "text", "one", "several"),
    [
        ("shape", "2,097,152", "2097152", "2x97x152"),
        ("shape", "2,048x1,024", "2048x1024", "2x48x1x24"),
        ("shape", "8x16,384", "8x16384", "8x16x384"),
        ("shape", "16,384", "16384", "16x384"),
        ("shape", "2\uff0c048", "2048", "2x48"),
        ("shape", "(8, 2,048)", "(8, 2048)", "(8, 2x48)"),
        ("numel", "65,536", "65536", "65, 536"),
        ("numel", "4,194,304", "4194304", "4, 194, 304"),
        ("numel", "12,288", "12288", "12, 288"),
        ("numel", "256..65,536", "256..65536", "256..65, 536"),
        ("attr", "alpha=-1,000.5", "alpha=-1000.5", "alpha=-1, 0.5"),
    ],
)
def test_grouped_digits_in_a_flag_are_refused_with_two_spellings_that_work(flag, text, one, several, caplog):
    message = refusal(cases, **{flag: text})
    assert message.startswith(f"--{flag}: ")
    assert message.endswith(f'write "{one}" or "{several}"')
    assert cases(**{flag: one})
    assert not caplog.text


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("shapes: 2,097,152", '"2097152"'),
        ("shape: 16,384", '"16x384"'),
        ("shapes: [2,097,152]", '"2097152"'),
        ("shapes: [[2,097,152]]", "2097152"),
        ("shapes: [4x4, 8x16,384]", '"8x16384"'),
        ("shapes: ['8x16,384']", '"8x16384"'),
        ("shape: [8x8, 4x4]", "both x and commas"),
        ("shapes: 128x128,256x256", "both x and commas"),
        ("numel: [256, 65,536]", '"65536"'),
        ("numel: 1,024,2,048", "comma inside a number"),
        ("attrs: {alpha: [1,000]}", '"1000"'),
        ("attrs: {alpha: [0,05]}", "comma inside a number"),
        ("attrs: {alpha: 1,500}", '"1,500"'),
        ("cases: [{op: Add, numel: 2,097,152}]", '"2,097,152"'),
        ("exclude: [{numel: [65,536]}]", '"65536"'),
    ],
)
def test_grouped_digits_in_a_sweep_file_are_refused_with_their_line(line, words):
    message = refusal(cases, sweep(line))
    assert message.startswith("sweep.yaml:2: ")
    assert words in message


@pytest.mark.parametrize(
    ("key", "text", "words"),
    [
        ("range", "1...5", "three dots"),
        ("range", "{x: -1...5}", "three dots"),
        ("range", "0..1,000", '"0..1000"'),
        ("range", "0..1,500", "without commas"),
        ("range", "[-1,000]", '"-1000"'),
        ("tolerance", "0,001", "without commas"),
        ("shapes", "[8x2,048]", '"8x2048"'),
        ("shapes", "16,384", '"16384"'),
        ("output", "x[0], 1,000", '"x[0], 1000"'),
        ("output", "[2, 16,384]", '"16384"'),
        ("output", "0x16", "0, 16"),
        ("arguments", "[input x, int n = 1,000, output y]", '"int n = 1000"'),
    ],
)
def test_an_operator_file_refuses_numbers_that_read_two_ways(key, text, words):
    message = refusal(operator, **{key: text})
    assert message.startswith("ops.yaml:")
    assert words in message


def test_lists_keep_their_meaning_without_a_word(caplog):
    typed = ["1024,1024", "128,128", "64,512", "1,128,768", "16, 384", "8,4+4"]
    assert shapes(shape=typed) == ["1024x1024", "128x128", "64x512", "1x128x768", "16x384", "8x4+4"]
    assert shapes(shape=(32, 768)) == ["32x768"]
    assert shapes(numel=["256,512", "2^16,384", 65, 536]) == ["256", "512", "65536", "384", "65", "536"]
    assert [case.attrs_text for case in cases(numel=4, attr="alpha=1,1.2,0.05")][1:] == [
        "alpha=1.2",
        "alpha=0.05",
    ]
    listed = "shapes: [128x128,256x256, [32, 768], '16','384']"
    assert shapes(sweep(listed)) == ["128x128", "256x256", "32x768", "16", "384"]
    assert operator(range="[1,100]")["ranges"] == [[1, 100]]
    assert not caplog.text


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("shapes: 3,224,224", ["3x224x224"]),
        ("shapes: [[32,768]]", ["32x768"]),
        ("numel: 50,257", ["50", "257"]),
        ("numel: [1024,65,536]", ["1024", "65", "536"]),
    ],
)
def test_a_list_that_might_be_one_number_stays_a_list_with_a_warning(line, expected, caplog):
    assert shapes(sweep(line)) == expected
    assert [message[:13] for message in caplog.messages] == ["sweep.yaml:2:"]


def test_a_file_full_of_such_lists_warns_three_times(caplog):
    assert len(shapes(sweep(f"shapes: [{','.join(f'[{n},100]' for n in range(1, 50))}]"))) == 49
    assert len(caplog.messages) == 3


@reusing_fixtures
@given(st.integers(1, 2**20), st.sampled_from(["numel: {}", "shapes: [{}]", "shapes: 2x{}", "shape: {}"]))
def test_a_grouped_multiple_of_1024_is_refused_unless_its_groups_are_round_too(count, line):
    text = f"{count * 1024:,}"
    if any(int(group) % 64 or group[0] == "0" for group in text.split(",")):
        assert str(count * 1024) in refusal(cases, sweep(line.format(text)))


@given(st.text("0123456789,,,x.e^+ [_\uff0c\u0663", max_size=16), st.booleans())
def test_no_text_makes_the_check_of_commas_crash(text, shape):
    try:
        Commas().check(text, "here", shape)
    except InputError as error:
        message = str(error)
        assert message.startswith("here: ")


@reusing_fixtures
@given(
    st.sampled_from(["shapes", "shape", "numel", "attrs", "cases", "exclude", "layouts"]),
    st.lists(
        st.sampled_from([*"[]{},x0", "16", "384", ", ", ": ", "&a ", "*a", "<<", "e", "op"]), max_size=9
    ),
)
def test_no_value_makes_the_reader_of_sweeps_crash(key, pieces):
    try:
        read = cases(sweep(f"{key}: {''.join(pieces)}"))
    except InputError as error:
        read = str(error).startswith("sweep.yaml")
    assert read


def test_options_given_as_text_are_read_or_refused():
    assert parse_options({"peak_gbps": "1600", "seed": "7"}) == {"peak_gbps": 1600, "seed": 7}
    for name in ("timeout", "budget", "peak_gbps", "seed"):
        assert "without commas" in refusal(parse_options, {name: "1,600"})


def test_a_whole_number_with_an_exponent_is_a_size():
    assert shapes(sweep("numel: [1e6, 2.5E+3, 1.0e+02, 64.0]")) == ["1000000", "2500", "100", "64"]
    assert shapes(shape="1e+3x2+1e0") == ["1000x2+1"]
    assert shapes(numel=[1e6, 2.0**55, np.float32(16)], shape=(1e3, 2)) == [
        "1000000",
        str(2**55),
        "16",
        "1000x2",
    ]


@pytest.mark.parametrize("size", ["1.5e0", "1e-1", "1.000", "1e99", "1e99999", 1.5, float("inf"), True])
def test_other_numbers_are_not_sizes(size):
    assert refusal(cases, numel=size).startswith("--numel: ")


@given(st.integers(0, 2**56))
def test_a_size_with_an_exponent_is_exact(size):
    assert values.parse_size(f"{Decimal(size):e}") == size


def test_shapes_nested_in_a_list_are_one_for_each_input():
    assert shapes(shape=[((8, 16), (16,))]) == ["8x16+16"]
    assert shapes(shape=[[[8, 16], []], (4, 4), "2x2", 7]) == ["8x16+scalar", "4x4", "2x2", "7"]
    assert shapes(shape=((8, 16), (16,))) == shapes(shape=[(8, 16), (16,)]) == ["8x16", "16"]
    assert "is not a size" in refusal(cases, shape=[[[(8, 16), (16,)]]])


def test_each_of_many_inputs_has_its_own_layout():
    operator(arguments=f"[{', '.join(f'input x{n}' for n in range(6))}, output y]", output="x0")
    layout = "contiguous+" * 4 + "strided+"
    found = cases("Mine", ops_file="ops.yaml", shape="4x4", layout=layout + "all")
    assert [case.layout for case in found] == [
        layout + last for last in ("contiguous", "transposed", "strided")
    ]
    assert "200,000" in refusal(cases, layout="+".join(["all"] * 40))


def test_aliases_that_stand_for_too_much_are_refused_before_any_value_is_read():
    levels = [f"- &n{n} {{<<: [{', '.join([f'*n{n - 1}'] * 4)}]}}" for n in range(1, 14)]
    text = "\n".join(["dtypes: not_a_dtype", "cases:", "- &n0 {op: Add}", *levels])
    assert "more than 2,000,000 values" in refusal(cases, sweep(text))


@reusing_fixtures
@given(
    st.lists(
        st.fixed_dictionaries(
            {"numel": st.sampled_from([[1], [2, 3], list(range(3, 300))])},
            optional={"alpha": st.sampled_from([[1], [2.0], [1, 3]]), "op": st.sampled_from(["Add", "Add_"])},
        ),
        min_size=1,
        max_size=3,
    )
)
def test_exclusions_remove_just_the_cases_that_fit_one(rules):
    def entry(rule):
        return {
            "attrs" if key == "alpha" else key: {key: v} if key == "alpha" else v for key, v in rule.items()
        }

    text = f"numel: 0, 1, 2, 3, 4\nattrs: {{alpha: [1, 2, 3]}}\nexclude: {list(map(entry, rules))}"
    found = {
        (case.inplace, case.shapes[0][0], dict(case.attrs).get("alpha", 1))
        for case in cases(sweep(text), inplace="both")
    }
    assert found == {
        (inplace, size, alpha)
        for inplace, size, alpha in product((False, True), range(5), (1, 2, 3))
        if not any(
            size in rule["numel"]
            and alpha in rule.get("alpha", [alpha])
            and (inplace or rule.get("op") != "Add_")
            for rule in rules
        )
    }
