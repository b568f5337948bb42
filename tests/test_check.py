"""`check` and `accept`, as their users run them."""

import html
import json
import math
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import aclbench
from aclbench.api.check import suspects
from aclbench.store import journal
from aclbench.store.differences import likely_causes
from aclbench.store.rows import make_row
from aclbench.store.writer import RunWriter
from histories import A, B, C, night, seeded, store_history, verdicts, week
from stores import case, manifest, timed


def test_a_quiet_night_passes(cli):
    week()
    result = cli("check")
    assert (result.code, result.err) == (0, "")
    assert "Passed: 2 cases judged" in result.out


def test_a_regression_fails_with_its_size_and_first_run(cli):
    week()
    first = night(7, {A: 12})
    night(8, {A: 12})
    result = cli("check", "--format", "json")
    (row,) = [row for row in result.rows if row["verdict"] != "unchanged"]
    assert result.code == 1
    assert (row["case_id"], row["metric"], row["verdict"], row["since"]) == (
        A.id,
        "device_us",
        "regressed",
        first.id,
    )
    assert row["change"] == pytest.approx(0.2, abs=0.01)
    assert cli("check", "--threshold", "25").code == 0
    assert cli("check", "--op", "sinh").code == 0
    assert cli("check", "latest~2").code == 0


@pytest.mark.parametrize("earlier", [0, 4])
def test_too_few_runs_exit_3(cli, earlier):
    for number in range(earlier + 1):
        night(number)
    result = cli("check", "--junit", "out/junit.xml")
    assert result.code == 3
    assert f"none has more than {earlier}" in result.text
    assert set(verdicts().values()) == {"new"}
    assert ElementTree.parse("out/junit.xml").getroot().get("errors") == "1"


def test_an_empty_store_or_choice_exits_3(cli):
    assert cli("check").code == 3
    week()
    assert cli("check", "--case", "nothing*").code == 3
    night(7, cases=())
    assert cli("check").code == 3


@pytest.mark.parametrize(
    "other",
    [
        {"soc": "Ascend910B4"},
        {"backend": "cpu"},
        {"source": "table"},
        {"method_version": 99},
        {"settings": {"filler": "read"}},
        {"labels": {"series": "x"}},
    ],
)
def test_other_series_are_never_pooled(cli, other):
    week()
    night(7, {A: 20}, **other)
    result = cli("check")
    assert result.code == 3
    assert "not counted: 7 runs" in result.text


def test_host_and_card_split_no_series_but_are_named(cli):
    week(host={"name": "a"})
    night(7, {A: 20}, host={"name": "b"}, device=3)
    assert "host a -> b; card 0 -> 3" in cli("check").text


@pytest.mark.parametrize(
    ("figures", "failing"),
    [
        ({"device_us": 15}, {"device", "all"}),
        ({"query_us": 30}, {"host", "all"}),
        ({"launch_us": 12}, {"host", "all"}),
        ({"workspace_bytes": 512}, {"all"}),
    ],
)
def test_the_gate_says_which_metrics_fail(cli, figures, failing):
    week()
    night(7, {A: figures})
    assert verdicts(metric=next(iter(figures)))[A.id] == "regressed"
    assert {gate for gate in ("device", "host", "all") if cli("check", "--gate", gate).code == 1} == failing


def test_a_gate_with_no_figures_does_not_pass(cli):
    store_history("results", seeded(0, 8, 3))
    assert cli("check", "--gate", "host").code == 3


@pytest.mark.parametrize("figure", [0, math.nan, -1, math.inf])
def test_an_unusable_baseline_or_figure_is_no_pass(cli, figure):
    week(0, {A: figure})
    night(7, {B: figure})
    assert verdicts() == {A.id: "new", B.id: "unsure"}
    assert cli("check").code == 3


def test_a_case_stays_broken_until_it_is_accepted_or_passes(cli):
    oldest = night(0, {B: "error"})
    night(1, {A: "wrong", B: "error"})
    first, *_ = week(2, {A: "crashed", B: "error"})
    result = cli("check", "--gate", "host", "--format", "json")
    assert result.code == 1
    assert [(row["verdict"], row["since"]) for row in result.rows] == [
        ("broken", first.id),
        ("broken", oldest.id),
    ]
    cli("accept", "--reason", "known")
    night(9, {A: "crashed"})
    assert verdicts()[A.id] == "unchanged"
    night(10)
    night(11, {A: "oom"})
    assert verdicts()[A.id] == "broken"


def test_a_vanished_case_is_missing_and_fails_nothing(cli):
    week()
    first = night(7, cases=[A])
    night(8, cases=[A])
    result = cli("check", "--format", "json")
    assert (result.code, result.by_case[B.id]["verdict"], result.by_case[B.id]["since"]) == (
        0,
        "missing",
        first.id,
    )
    cli("accept", "--reason", "dropped")
    assert B.id not in verdicts()


def test_partial_runs_and_shards_miss_nothing():
    week(sweep={"name": "nightly"})
    night(7, cases=[A, C], sweep={"name": "nightly", "flags": {"ops": ["Tanh", "Hardtanh"]}})
    assert verdicts() == {A.id: "unchanged", C.id: "new"}
    night(8, sweep={"name": "nightly"})
    assert verdicts() == {A.id: "unchanged", B.id: "unchanged"}
    for number, own in enumerate([A, B, A, B], 9):
        night(number, cases=[own], sweep={"name": "nightly"}, shard={"index": number % 2 + 1, "count": 2})
        assert verdicts() == {own.id: "unchanged"}


def test_a_merged_run_stands_for_its_shards_and_keeps_their_confirmations():
    for number in range(7):
        slow = {A: 13, B: 13} if number == 6 else None
        shards = [
            night(number, slow, [own], shard={"index": i, "count": 2}) for i, own in enumerate([A, B], 1)
        ]
        night(number + 0.1, slow, merged=[shard.id for shard in shards])
    night(6.2, cases=[A], labels={"confirms": shards[0].id})
    assert verdicts() == {A.id: "unchanged", B.id: "regressed"}
    assert set(aclbench.check()["earlier_runs"]) == {6}
    assert verdicts(shards[1].id) == {B.id: "regressed"}


def test_an_incomplete_run_is_judged_as_far_as_it_got(cli):
    week()
    described = manifest(7, cases=2)
    folder = RunWriter.create(Path("results"), described, [A, B]).folder
    journal.append(folder / journal.FILE_NAME, [(make_row(described, timed(A, 15)), ())])
    assert verdicts() == {A.id: "regressed"}
    assert "incomplete" in cli("check").err


def test_an_acceptance_holds_for_its_cases_from_its_run_on(cli):
    week()
    early = night(7, {A: 12, B: 12})
    night(8, {A: 12, B: 12})
    assert cli("accept", "--op", "Tanh", "--reason", "更准确").code == 0
    (path,) = Path("results/accepted").iterdir()
    assert json.loads(path.read_bytes())["reason"] == "更准确"
    assert verdicts() == {A.id: "unchanged", B.id: "regressed"}
    assert verdicts(early.id)[A.id] == "regressed"
    assert cli("accept", "--reason", "the rest").code == 0
    assert len(list(Path("results/accepted").iterdir())) == 2
    night(9, {A: 12, B: 12})
    assert cli("check").code == 0
    night(10, {A: 12, B: 14})
    assert verdicts() == {A.id: "unchanged", B.id: "regressed"}


def test_an_acceptance_keeps_to_its_series():
    for soc in ("Ascend910B3", "Ascend910B4"):
        week(soc=soc)
        night(7, {A: 12}, soc=soc)
    aclbench.accept("soc:910B3", reason="known")
    assert [verdicts(f"soc:{soc}")[A.id] for soc in ("910B3", "910B4")] == ["unchanged", "regressed"]


def test_an_accepted_regression_that_was_fixed_can_regress_again():
    week()
    night(7, {A: 12})
    aclbench.accept(reason="for now")
    week(8)
    night(15, {A: 12})
    assert verdicts()[A.id] == "regressed"


def test_accepting_nothing_records_nothing(cli):
    week()
    assert "nothing was recorded" in cli("accept", "--reason", "x").err
    assert not Path("results/accepted").exists()


def test_only_what_repeats_is_reported(cli):
    week(cases=[A, B, C])
    run = night(7, {A: 13, B: 13, C: "timeout"}, cases=[A, B, C])
    assert suspects(run, None, 5, "device") == [A.id, B.id, C.id]
    assert suspects(run, None, 5, "host") == [C.id]
    again = night(7.1, {A: 13}, cases=[A, B, C], labels={"confirms": run.id})
    assert verdicts() == {A.id: "regressed", B.id: "unchanged", C.id: "unsure"}
    assert "measured 3 suspects again: 1 repeated" in cli("check").text
    assert cli("check", again.id).code == 2
    night(8)
    assert aclbench.check()["earlier_runs"].max() == 8


def test_a_confirmation_without_a_figure_clears_nothing():
    week()
    run = night(7, {A: 13, B: "error"})
    night(7.1, {A: "skipped", B: "error"}, labels={"confirms": run.id})
    assert verdicts() == {A.id: "regressed", B.id: "broken"}


def test_a_slow_card_is_blamed_in_place_of_its_cases(cli):
    slow = {
        "device": 2,
        "cards": {"2": {"slowdown": 1.3, "slow": True}, "0": {"slowdown": 1.0, "slow": False}},
    }
    week(0, {A: 13, B: 13}, **slow)
    week(7)
    assert aclbench.check()["earlier_runs"].min() == 6
    night(14, {A: 13, B: 20}, **slow)
    assert verdicts() == {A.id: "unsure", B.id: "regressed"}
    assert "card 2 is slow" in cli("check").text
    assert list(aclbench.accept(reason="x")["case_id"]) == [B.id]


def test_in_a_cluster_run_a_card_is_slow_only_on_its_own_host():
    week(0)
    changed = {A: {"device_us": 13, "host": "east"}, B: {"device_us": 13, "host": "west"}}
    night(7, changed, cards={"east:0": {"slowdown": 1.3, "slow": True}})
    assert verdicts() == {A.id: "unsure", B.id: "regressed"}


def test_findings_are_grouped_and_attributed(cli):
    cases = [
        case(op, dtype, 2**n)
        for op in ("Tanh", "Sinh")
        for dtype in ("float16", "float32")
        for n in range(16, 25)
    ]
    times = seeded(0, 12, len(cases), noise=(0.002, 0.002))
    times[10:, 4:9] *= 1.18

    def fields(number):
        late = number >= 10
        libraries = {"aclnnTanh": "new.so" if late else "old.so", "aclnnSinh": f"sinh{late}.so"}
        health = {"end": {"clock_mhz": 1650 if late else 1800}}
        return {
            "cann": "8.5" if late else "8.3",
            "libraries": libraries,
            "health": health,
            "labels": {"os": f"{late}"},
        }

    runs = store_history("results", times, cases, fields=fields, query_us=np.full(times.shape, 9.0))
    result = cli("check")
    assert "Tanh, float16, from 1Mi elements device +18% 5" in result.text
    assert f"since run {runs[10].id}" in result.text
    assert (
        "CANN 8.3 -> 8.5; library old.so -> new.so; clock 1800 -> 1650 MHz; label os False -> True."
        in result.text
    )
    assert "The device moved, and the host did not" in result.text
    assert max(map(len, result.out.splitlines())) <= 80


def test_a_move_of_everything_is_told_once(cli):
    times = seeded(0, 20, 200)
    times[-1] *= 1.2
    store_history("results", times)
    result = cli("check")
    assert result.text.count("Every operator, at every size") == 1
    assert "Tanh" not in result.out
    assert re.search(r"device \+1\d% to \+2\d% 200", result.text)
    assert "constant" not in result.out


def noisy(levels, seed=0, nights=12):
    return levels * np.exp(np.random.default_rng(seed).normal(0, 0.005, (nights, len(levels))))


@pytest.mark.parametrize("command", [["check"], ["history", "--no-plots"]])
def test_a_constant_is_told_with_its_range_and_apart_from_another_change(cli, command):
    times = noisy(np.linspace(2, 8, 80))
    times[-3:] += 0.5
    times[-3:, 41] *= 2
    store_history("results", times)
    text = cli(*command).text
    assert re.search(r"Every operator, in 79 of 80.* \+[56]\.\d% to \+2[456]% 79 a constant \+0\.50 us", text)
    assert re.search(r"Sinh/float16/6144 device \+1\d\d% 1", text)


def test_a_constant_that_leaves_long_cases_under_the_threshold_is_told_once(cli):
    times = noisy(np.repeat([2, 3, 4, 6, 50, 100, 200, 400], 8))
    times[-1] += 0.5
    store_history("results", times)
    text = cli("check").text
    assert re.search(r"Every operator, up to 4Ki.* 32 a constant \+0\.50 us", text)
    assert "Tanh" not in text


def test_each_group_is_a_constant_or_a_ratio_of_its_own(cli):
    times = noisy(np.linspace(2, 8, 80))
    times[-1, 0::4] += 1
    times[-1, 1::4] *= 1.2
    store_history("results", times)
    rows = {line.split(",")[0]: line for line in cli("check", "--format", "md").out.splitlines()}
    assert re.search(r"a constant \+(1\.0|0\.99) us", rows["| Tanh"])
    assert "constant" not in rows["| Sinh"]


def test_edited_functions_are_not_counted_as_libraries():
    def run(mark, functions):
        libraries = {f"aclnn{op}": f"{op}{mark}.so" for op in ("Tanh", "Sinh", "Cosh")}
        return manifest(code_digests=dict.fromkeys(functions, mark), libraries=libraries)

    assert likely_causes(run("1", ""), run("2", "")).endswith("Sinh2.so; 1 more libraries")
    assert likely_causes(run("1", "fgh"), run("2", "fgh")).endswith("1 -> 2; 3 more libraries; 1 more edit")


def test_markdown_and_junit_keep_text_as_text(cli):
    week(cases=[A, B, C])
    night(7, {A: 13, B: "error"}, cases=[A, B, C], labels={"note": "<img src=x> | *x*"})
    result = cli("check", "--format", "md", "--junit", "junit.xml")
    assert result.out.startswith("## aclbench: Failed: 1 case broken and 1 case regressed")
    assert r"&lt;img src=x&gt; \| \*x\*" in result.out
    assert "<b>" not in result.out
    root = ElementTree.parse("junit.xml").getroot()
    assert (root.get("tests"), root.get("failures")) == ("3", "2")
    found = {test.get("name"): [child.get("type") for child in test] for test in root.iter("testcase")}
    assert found == {A.id: ["regressed"], B.id: ["broken"], C.id: []}


def test_the_terminal_markdown_and_junit_carry_the_same_findings(cli):
    week(cases=[A, B, C], cann="8.3")
    first = night(7, {A: 13}, cases=[A, B, C], cann="8.5")
    last = night(8, {A: 13, B: "error", C: 7}, cases=[A, B, C], cann="8.5")
    outputs = [cli("check").out, cli("check", "--format", "md", "--junit", "junit.xml").out]
    outputs.append(ElementTree.parse("junit.xml").findtext("testsuite/system-out"))

    def words(text):
        """Without the marks that lay it out."""
        text = html.unescape(text).replace("## aclbench:", "")
        return [word for word in re.split(r"[\s|*#\\]+", text) if word.strip("-:")]

    terminal, markdown, junit = map(words, outputs)
    assert terminal == junit
    assert sorted(word.rstrip(".") for word in markdown) == sorted(word.rstrip(".") for word in terminal)
    changes = aclbench.check().query("metric == 'device_us'").set_index("case_id")["change"]
    for output in (terminal, markdown):
        for finding in (
            f"Broken since run {last.id} (this run)",
            f"Regressed since run {first.id} (2026-01-08) Differs from the run before: CANN 8.3 -> 8.5.",
            f"{A.id} device {changes[A.id]:+.0%} 1",
            f"{C.id} device {changes[C.id]:+.0%} 1",
            "Failed: 1 case broken and 1 case regressed",
        ):
            assert finding in " ".join(output)


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        (["check", "--gate", "devise"], 'did you mean "device"'),
        (["check", "--threshold", "-1"], "--threshold"),
        (["check", "--threshold", "nan"], "--threshold"),
        (["check", "--junit", "results"], "--junit"),
        (["check", "--op", "Tnah"], "--op"),
        (["check", "yesterday"], "no run"),
        (["accept"], "--reason"),
        (["accept", "--reason", " "], "--reason"),
        (["accept", "--reason", "x", "--case", "nothing*"], "no case"),
        (["accept", "--reason", "x", "--all", "--op", "Tanh"], "--all"),
    ],
)
def test_bad_input_exits_2(cli, arguments, told):
    night(0)
    result = cli(*arguments)
    assert (result.code, result.out) == (2, "")
    assert told in result.err


@pytest.mark.parametrize("command", [["check"], ["history"], ["accept", "--reason", "x"]])
def test_a_newer_store_is_refused(cli, command):
    path = night(0).folder / "manifest.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), "format_version": 9}))
    result = cli(*command)
    assert result.code == 2
    assert "format 9" in result.err
    assert "format 1" in result.err


@pytest.mark.parametrize("text", ["", "[]", '{"format_version": 1}', '{"format_version": 9}'])
def test_an_unreadable_acceptance_is_named(cli, text):
    night(0)
    Path("results/accepted").mkdir()
    Path("results/accepted/a.json").write_text(text)
    result = cli("check")
    assert result.code == 2
    assert "a.json" in result.err


def test_a_damaged_earlier_run_costs_a_warning_and_a_damaged_tonight_the_check(cli):
    runs = week()
    (runs[2].folder / "results.parquet").write_bytes(b"PAR1")
    result = cli("check")
    assert result.code == 0
    assert "left out a damaged run" in result.err
    (runs[-1].folder / "results.parquet").write_bytes(b"PAR1")
    assert cli("check").code == 2
