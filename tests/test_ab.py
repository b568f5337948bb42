"""`ab` and `run --check`: measuring again before blaming."""

import math
import random
import shlex
import sys
from pathlib import Path

import pandas as pd
import pytest

import aclbench
import standin
from aclbench.analysis.paired import confirm, judge
from aclbench.model import Outcome
from aclbench.render.terminal import to_text
from aclbench.runner.environments import read_environment
from aclbench.runner.pair import Alternation
from aclbench.store.reader import Store
from aclbench.views.ab import ab_view
from standin import Fault
from stores import case, manifest, store_run, timed

SWEEP = ("--dtype", "float32", "--numel", "1024", "--inplace", "no")


def install(name, **settings):
    if reason := standin.unavailable():
        pytest.skip(reason)
    card = standin.Card(Path(name).absolute(), **settings)
    script = Path(f"{name} $(set env).sh")
    script.write_text("".join(f"export {key}={shlex.quote(value)}\n" for key, value in card.env().items()))
    return script


def test_ab_finds_what_is_slower_and_what_broke_in_b(cli):
    a = install("old", jitter=0.02, cann_version="8.3.RC1")
    changes = {"slowdown": {"Tanh": 1.15, "Sinh": 0.8}, "faults": [Fault("aclnnAddRelu", "wrong")]}
    b = install("new", jitter=0.02, missing=["aclnnSigmoid"], **changes)
    result = cli(
        "ab", "Tanh", "Sinh", "Hardtanh", "AddRelu", "Sigmoid", "--a", a, "--b", b, *SWEEP, "--format", "json"
    )
    device = {row["op"]: row for row in result.rows if row["metric"] == "device_us"}
    verdicts = {"Tanh": "regressed", "Sinh": "improved", "Hardtanh": "unchanged", "AddRelu": "broken"}
    assert {op: row["verdict"] for op, row in device.items()} == {**verdicts, "Sigmoid": "missing"}
    assert device["Tanh"]["ratio"] == pytest.approx(1.15, rel=0.02)
    assert {row["op"] for row in result.rows if row["fails"] and row["confirmed"]} == {
        "Tanh",
        "AddRelu",
        "Sigmoid",
    }
    assert result.code == 1
    stored = [(run.manifest.cann, run.manifest.labels["series"], run.is_confirmation) for run in Store().runs]
    assert stored == [
        ("8.3.RC1", "ab:a", False),
        ("8.5.0", "ab:b", False),
        ("8.3.RC1", "ab:a", True),
        ("8.5.0", "ab:b", True),
    ]


def test_ab_of_like_installs_passes_and_names_a_case_that_fails_on_both(cli):
    a, b = (install(name, faults=[Fault("aclnnSinh", "wrong")]) for name in ("old", "new"))
    result = cli("ab", "--a", a, "--b", b, *SWEEP, "--threshold", "2.5")
    assert result.code == 0
    assert "B passes: no gated time is repeatably more than 2.5% slower, with 3 of 4 cases" in result.text
    assert "Failing on both sides: Sinh/float32/1024" in result.text


def test_a_python_is_a_side_too():
    assert read_environment(sys.executable).python == sys.executable


def test_a_second_b_is_refused(cli):
    result = cli("ab", "--a", "one.sh", "--b", "two.sh", "--b", "three.sh")
    assert (result.code, '"two.sh" and "three.sh"' in result.err) == (2, True)


def test_ab_never_sets_a_card_against_a_cpu(cli):
    Path("plain.sh").write_text("true\n")
    result = cli("ab", "--a", install("cann"), "--b", "plain.sh")
    assert (result.code, "--a finds npu:0 and --b finds c" in result.err) == (3, True)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "no readable file"),
        (b"if then", "cannot be sourced"),
        (b"exit 0", "calls exit"),
        (b"source /no/set_env.sh\nexport A=1\n", "line 1: /no/set_env.sh: No such file"),
        (b"export A=1\nmodulez load cann\n", "modulez: command not found"),
        (b"echo no CANN here; return 1", "no CANN here"),
        (b"A=1\r\n", "line ends"),
        (b"\0", "neither"),
    ],
)
def test_a_bad_environment_exits_2(cli, content, words):
    if content:
        Path("env.sh").write_bytes(content)
    result = cli("ab", "--a", sys.executable, "--b", "env.sh")
    assert (result.code, '--b: "env.sh"' in result.err, words in result.err) == (2, True, True)


def test_a_script_gives_its_variables_and_the_python_that_it_activates():
    python = Path("venv/bin/python3").absolute()
    python.parent.mkdir(parents=True)
    python.symlink_to(sys.executable)
    Path("env.sh").write_text(f'echo hello\nexport A="two\nlines" PATH="{python.parent}:$PATH"\nfalse\n')
    interpreter = read_environment("env.sh")
    assert (interpreter.python, interpreter.environment["A"]) == (str(python), "two\nlines")


def test_the_sides_take_turns_and_neither_is_always_first():
    order = []

    class Side:
        def __init__(self, name):
            self.name = name

        def measure(self, cases, rounds):
            for _ in range(rounds):
                order.append(self.name)
                yield []
            yield [self.name]

    pair = Alternation([Side("A"), Side("B")])
    assert sorted(pair.deliver([[case()]] * 2, math.inf)) == [(0, ["A"]), (1, ["B"])]
    assert "".join(order) == "ABBA" * 10


def rounds(times):
    return Outcome(
        case(), "ok", figures={"device_us": sorted(times)[len(times) // 2]}, rounds={"device_us": times}
    )


@pytest.mark.parametrize(
    ("factor", "verdict"), [(1, "unchanged"), (1.03, "unchanged"), (1.1, "regressed"), (0.9, "improved")]
)
def test_pairing_sees_through_drift_that_both_sides_share(factor, verdict):
    rng = random.Random(0)
    for _ in range(100):
        drift = [rng.uniform(10, 20) for _ in range(20)]
        a, b = ([level * scale * rng.gauss(1, 0.01) for level in drift] for scale in (1, factor))
        assert [found.verdict for found in judge(rounds(a), rounds(b), 0.05)] == [verdict]


SIDES = {
    "same": (rounds([10] * 20), rounds([10] * 20)),
    "slower": (rounds([10] * 20), rounds([20] * 20)),
    "few rounds": (rounds([10] * 3), rounds([20] * 3)),
    "B crashes": (rounds([10] * 20), Outcome(case(), "crashed")),
    "A crashes": (Outcome(case(), "crashed"), rounds([20] * 20)),
    "faster": (rounds([10] * 20), rounds([5] * 20)),
    "B is wrong": (rounds([10] * 20), Outcome(case(), "wrong")),
    "B is skipped": (rounds([10] * 20), Outcome(case(), "skipped")),
}


@pytest.mark.parametrize(
    ("first", "second", "verdict", "worse"),
    [
        ("slower", "slower", "regressed", True),
        ("slower", "same", "unsure", False),
        ("slower", "B crashes", "broken", True),
        ("slower", "A crashes", "regressed", True),
        ("slower", "few rounds", "regressed", True),
        ("B crashes", "slower", "regressed", True),
        ("B crashes", "B is skipped", "missing", True),
        ("B is wrong", "same", "broken", True),
        ("faster", "B is wrong", "broken", True),
        ("B crashes", "same", "unsure", False),
    ],
)
def test_only_a_second_measurement_that_goes_well_clears_b(first, second, verdict, worse):
    (found,), (again,) = (judge(*SIDES[name], 0.05) for name in (first, second))
    final = confirm(found, {(case().id, "device_us"): again})
    assert (final.verdict, final.is_worse) == (verdict, worse)


def test_run_check_fails_on_a_wrong_result_that_does_not_repeat_and_keeps_both_measurements(make_card, cli):
    card = make_card(slowdown={"Tanh": 1.3}, faults=[Fault("aclnnSinh", "wrong", nth=17, once=True)])
    cases = [
        case(op, "float32", attrs={"min": 0} if op == "Hardtanh" else {})
        for op in ("Tanh", "Sinh", "Hardtanh")
    ]
    normal_us = card.true_device_us("Sinh", "float32", 1024, "cold")
    for night in range(8):
        store_run(
            "results",
            [timed(one, normal_us * (1 + night % 3 / 500)) for one in cases],
            night,
            settings={"filler": "read"},
        )
    sweep = ["Tanh", "Sinh", "Hardtanh", *SWEEP, "--attr", "min=0", "--no-plots"]
    result = cli("run", *sweep, "--check", "--junit", "junit.xml", "--format", "json")
    assert [(row["case_id"], row["verdict"]) for row in result.rows if row["fails"]] == [
        (cases[0].id, "regressed"),
        (cases[1].id, "broken"),
    ]
    assert result.code == 1
    tonight = aclbench.load("latest")
    again = aclbench.load(f"label:confirms={tonight['run_id'][0]}")
    assert dict(zip(tonight["op"], tonight["status"], strict=True)) == {
        "Tanh": "ok",
        "Sinh": "wrong",
        "Hardtanh": "ok",
    }
    assert dict(zip(again["op"], again["status"], strict=True)) == {"Tanh": "ok", "Sinh": "ok"}
    assert Path("junit.xml").read_text().count("<failure") == 2


@pytest.mark.parametrize(
    ("slowed", "told"),
    [
        (lambda us: us + 0.5, "Device time: 4 regressed (+6.2% to +25%, a constant +0.50 us)."),
        (lambda us: us * 1.2, "Device time: 4 regressed (+20%)."),
    ],
)
def test_ab_tells_each_difference_once_and_the_range_of_the_changes(slowed, told):
    def side(folder):
        files = {"aclnnTanh": "libnn.so", "aclnnInplaceTanh": "libnn.so", "aclnnAdd": "libmath.so"}
        return manifest(libraries={api: f"{folder}/{file}" for api, file in files.items()})

    rows = pd.DataFrame(
        {"case_id": f"Tanh/float16/{us}", "base": us, "new": slowed(us), "ratio": slowed(us) / us}
        for us in (2, 3, 5, 8)
    ).assign(
        metric="device_us",
        verdict="regressed",
        calls=None,
        reason=None,
        op="Tanh",
        cache="cold",
        mode="eager",
        impl="aclnn",
    )
    text = to_text(ab_view(rows, [side("/old/lib64"), side("/new/lib64")], "B is worse"), 200)
    assert "From A to B: libraries' folder /old/lib64 -> /new/lib64.\n" in text
    assert told in text
