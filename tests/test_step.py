"""A model's step: `calls` in a sweep, and their sum in `show`, `compare`, `check`, `ab` and the page."""

import re
from dataclasses import asdict
from pathlib import Path

import pytest

import aclbench
from aclbench.analysis.step import profile_steps
from aclbench.errors import InputError
from aclbench.execution.request import make_request
from aclbench.model import Outcome, StepCoverage
from aclbench.options import Options
from aclbench.store.rows import make_row
from aclbench.store.writer import RunWriter
from comparisons import store_profile
from histories import WOBBLE
from stores import manifest, store_run, timed
from test_ab import install

MODEL = """\
step: {covers: 80%, of: time, communication_us: 420000}
dtypes: float32
cases:
  - {op: Tanh, shape: 1024, calls: 100}
  - {op: Tanh, shape: 2048, calls: 50}
  - {op: Sinh, shape: 1024, calls: 40}
  - {op: Hardtanh, shape: 1024, calls: 10}
  - {op: Sigmoid, shape: 1024}
"""
TANH, WIDE, SINH, HARD = (
    f"{op}/float32/{n}" for op, n in [("Tanh", 1024), ("Tanh", 2048), ("Sinh", 1024), ("Hardtanh", 1024)]
)
SUM = "A step is a sum of operators' times, without communication"


def planned(text=MODEL, **flags):
    Path("model.yaml").write_text(text, encoding="utf-8")
    return make_request(["model.yaml"], flags).plan()


def stored(changed=None, night=0, text=MODEL, flags=None, usual=1000, spread=0.005, **fields):
    """Each case takes 1 ms, so the step takes 200. `changed` gives some another time, or a status."""
    plan = planned(text, **flags or {})

    def outcome(case):
        given = (changed or {}).get(case.id, usual)
        return Outcome(case, given, "why") if isinstance(given, str) else timed(case, given, spread)

    return store_run("results", map(outcome, plan.cases), night, sweep=plan.sweep, shard=plan.shard, **fields)


def compared(cli, changed, *flags, **options):
    base, new = stored(spread=options.get("spread", 0.005)), stored(changed, 1, **options)
    result = cli("compare", base.id, new.id, *flags)
    assert result.code == 0
    return result


@pytest.mark.parametrize(
    ("spelled", "calls"), [("28", 28), ("'28'", 28), ("1_000", 1000), ("\uff12\uff18", 28)]
)
def test_calls_are_read(spelled, calls):
    assert planned(f"cases: [{{op: Tanh, dtype: fp16, shape: 8, calls: {spelled}}}]").cases[0].calls == calls


def test_entries_for_one_case_add_their_calls():
    plan = planned(MODEL + "  - {op: tanh, numel: 1024, calls: 7}\n")
    assert [case.calls for case in plan.cases] == [107, 50, 40, 10, None]
    assert plan.sweep.step == StepCoverage(0.8, "time", 420000)
    assert [step.calls for step in plan.sweep.steps] == [{TANH: 107, WIDE: 50, SINH: 40, HARD: 10}]


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        *(
            ("calls: 100", f"calls: {bad}", ":4: calls: .* is not a whole number")
            for bad in (0, -1, 1.5, "many")
        ),
        ("calls: 100", "calls: 1,000", ":4: .*without commas"),
        ("calls: 100", "calls: [1, 2]", ":4: a plain value"),
        ("80%", "0.8", ":1: covers: .*99.2%"),
        ("80%", "101%", ":1: covers"),
        ("80%", "80,5%", ":1: .*without commas"),
        ("of: time", "of: watts", ":1: of"),
        ("420000", "-1", ":1: communication_us"),
        ("420000", "420,000", ":1: .*without commas"),
        ("covers", "share", ":1: unknown key"),
        ("calls: 100", "calls: ", ":4: the value is missing"),
        ("dtypes: float32", "calls: 3", ":2: unknown key"),
        ("dtypes: float32", "exclude: [{op: Tanh, calls: 3}]", ":2: unknown key"),
    ],
)
def test_bad_calls_and_steps_are_refused_at_their_line(old, new, told):
    with pytest.raises(InputError, match=told):
        planned(MODEL.replace(old, new))


def test_a_run_gives_its_step_near_the_prompt_and_first_in_markdown_and_on_the_page(cli):
    stored()
    first = "Device time of a step: 200 ms; 150 ms of it is Tanh."
    text = cli("show").text
    assert text.index("Sigmoid/float32") < text.index(first)
    for told in (
        "200 calls of 4 cold cases",
        "covers 80.0% of the compute time",
        "communication (420 ms in the profile)",
        SUM,
    ):
        assert told in text
    assert "Sinh 40 40.0 20.0" in text
    assert cli("show", "--format", "md").out.startswith(f"**{first}**")
    page = aclbench.write_report().read_text()
    assert re.search(r"<h2>Findings</h2>\s*<details open><summary[^>]*>([^<]*)", page)[1] == first


def test_a_run_without_calls_has_no_step(cli):
    for night in range(2):
        stored(night=night, text=re.sub(r", calls: \d+", "", MODEL))
    for command in (["show"], ["compare", "latest~1", "latest"], ["check"]):
        assert "step" not in cli(*command).text
    assert aclbench.compare("latest~1", "latest")[["calls", "step_delta_us"]].isna().all(axis=None)


def test_a_measured_run_with_calls_is_no_profile(cli):
    stored()
    assert "kernel time" not in aclbench.write_report().read_text()
    assert cli("plot").code == 0
    assert list(Path("plots").glob("*latency*"))
    assert not list(Path("plots").glob("*-time*"))
    with pytest.raises(InputError, match="not a profile"):
        aclbench.hotspots()


def test_each_variant_has_a_sum_of_its_own(cli):
    flags = {"cache": "both", "mode": "both", "impl": "aclnn,torch"}
    plan = planned(**flags).on("npu")
    times = {"cold": 1000, "warm": 500}
    store_run("results", (timed(case, times[case.cache]) for case in plan.cases), sweep=plan.sweep)
    text = cli("show").text
    assert sorted(re.findall(r"Device time of a step \((.*?)\): (\d+) ms", text)) == [
        (f"{cache}, {mode}, {impl}", total)
        for cache, total in (("cold", "200"), ("warm", "100"))
        for mode in ("eager", "graph")
        for impl in ("aclnn", "torch")
    ]
    assert text.count(SUM) == 1
    within = cli("compare", "latest", "--impl", "aclnn,torch").text
    assert "Device time of a step (warm, graph), from aclnn to torch: 100 to 100 ms" in within


def test_a_cpu_is_named(cli):
    runs = [stored(night=night, soc="Xeon", backend="cpu").id for night in range(2)]
    assert "Device time of a step on CPU Xeon: 200 ms" in cli("show").text
    assert "Device time of a step on CPU Xeon: 200 to 200 ms" in cli("compare", *runs).text


@pytest.mark.parametrize(
    ("run", "flags", "why"),
    [
        ({"changed": {SINH: "wrong", HARD: "skipped"}}, [], "1 wrong, 1 skipped"),
        ({}, ["--op", "Tanh"], "2 not chosen"),
        ({"text": MODEL + "exclude: [{op: [Sinh, Hardtanh]}]"}, [], "2 not chosen"),
    ],
)
def test_what_is_left_out_lowers_the_share(cli, run, flags, why):
    stored(**run)
    text = cli("show", *flags).text
    assert f"Device time of part of a step, without Sinh and Hardtanh ({why}): 150 ms" in text
    assert "150 calls of 2 cold cases, which are 75.0% of the step's calls." in text


def test_a_step_names_what_a_flag_left_out(cli):
    stored(text=MODEL.replace("of: time", "of: calls"), flags={"numel": "1024"})
    assert "without some of Tanh (1 not chosen)" in (text := cli("show").text)
    assert "the whole sweep covers 80.0% of the model's recorded calls" in text


def test_an_entry_of_several_cases_is_pointed_out(cli):
    stored(text=MODEL.replace("shape: 2048", "numel: [2048, 4096]"))
    assert "1 of the sweep's entries stand for several cases" in cli("show").text


def test_shards_are_parts_of_the_step_and_merge_into_it(cli):
    shards = [stored(night=index, flags={"shard": f"{index}/2"}).id for index in (1, 2)]
    assert re.search(r"part of a step.* in a shard other than 2/2", cli("show").text)
    other = stored(night=3, text=MODEL.replace("calls: 100", "calls: 99"), flags={"shard": "2/2"})
    assert "not parts of one split" in cli("merge", shards[0], other.id).err
    assert "Device time of a step: 200 ms" in cli("merge", *shards).text


def test_an_incomplete_run_is_a_part_and_resumes_with_its_calls(cli):
    plan = planned()
    run = manifest(cases=len(plan.cases), sweep=plan.sweep, options=asdict(Options()))
    with RunWriter.create(Path("results"), run, plan.cases) as writer:
        writer.append([(make_row(run, timed(plan.cases[0], 1000)), ())])
    assert "(3 not reached by this incomplete run, or not chosen)" in cli("show").text
    rest = cli("run", "--resume", "--dry-run", "--format", "json").rows
    assert [row["calls"] for row in rest] == [50, 40, 10, None]


def test_calls_survive_export_and_import(cli):
    stored()
    Path("rows.csv").write_text(cli("show", "--format", "csv").out)
    assert cli("import", "rows.csv", "--results", "other").code == 0
    assert list(aclbench.load(results="other")["total_us"].dropna()) == [100_000, 50_000, 40_000, 10_000]
    text = cli("show", "--results", "other").text
    assert "Device time of a step: 200 ms" in text
    assert "does not say how much of the model" in text
    assert (
        "without Sinh and Hardtanh (2 not chosen): 150 ms"
        in cli("show", "--results", "other", "--op", "Tanh").text
    )


@pytest.mark.parametrize(
    ("changed", "told"),
    [
        ({SINH: 1350, HARD: 1500}, "200 to 219 ms; 14 of the 19 ms is Sinh."),
        ({SINH: 650, HARD: 500}, "200 to 181 ms; 14 of the 19 ms is Sinh."),
        ({SINH: 1500, TANH: 800}, "200 to 200 ms; Sinh adds 20 ms and Tanh saves 20 ms."),
        ({WIDE: 1400, TANH: 800}, "200 to 200 ms; Tanh adds 20 ms and saves 20 ms in other cases."),
        ({TANH: 1030}, "200 to 203 ms; no case changed beyond the threshold and its noise."),
        (
            {TANH: 1040, HARD: 1100},
            "200 to 205 ms; Hardtanh adds 1.0 ms, and the rest is within the threshold",
        ),
    ],
)
def test_compare_names_what_changed_the_step(cli, changed, told):
    assert f"Device time of a step: {told}" in compared(cli, changed).text


def test_a_difference_within_the_intervals_is_no_change(cli):
    assert "200 to 220 ms; no case changed" in compared(cli, {TANH: 1200}, spread=0.2).text


def test_compare_has_the_delta_last_and_the_step_first_in_markdown(cli):
    rows = compared(cli, {SINH: 1350, HARD: "wrong"}, "--format", "json").rows
    assert list(rows[0])[-2:] == ["calls", "step_delta_us"]
    assert [(row["calls"], row["step_delta_us"]) for row in rows] == [
        (100, 0),
        (50, 0),
        (40, 14000),
        (10, None),
        (None, None),
    ]
    markdown = cli("compare", "latest~1", "latest", "--format", "md").out
    failure, step = markdown.split("\n\n")[:2]
    assert failure.endswith(f"is wrong in 1 case: {HARD}.**")
    assert step == (
        "**Device time of part of a step, without Hardtanh (1 wrong in the new run; 5.0% of the time in the "
        "base run): 190 to 204 ms; 14 of the 14 ms is Sinh.**"
    )


@pytest.mark.parametrize("plain_base", [False, True])
def test_runs_with_other_calls_are_compared_with_one_set(cli, plain_base):
    stored(text=re.sub(r", calls: \d+", "", MODEL) if plain_base else MODEL)
    stored(night=1, text=MODEL.replace("calls: 100", "calls: 300"))
    text = cli("compare", "latest~1", "latest").text
    total, cases = (400, "4 cases") if plain_base else (200, "1 case")
    assert f"a step: {total} to {total} ms" in text
    assert f"calls differ in {cases}; both sums use those of the base run, where it has any" in text


def test_two_profiles_are_compared_by_their_own_totals(cli):
    store_profile(Path("results"), "a", [("MatMul", 100, 100), ("Cast", 10, 100)])
    store_profile(Path("results"), "b", [("MatMul", 100, 150), ("Fused", 5, 100)])
    text = cli("compare", "a", "b").text
    assert "a step: 11.0 to 15.5 ms; MatMul adds 5.0 ms and Cast saves 1.0 ms." in text
    assert list(aclbench.compare("a", "b")["step_delta_us"]) == [5000, -1000, 500]
    assert (
        "without Cast and Fused (2 not chosen): 10.0 to 15.0 ms"
        in cli("compare", "a", "b", "--op", "MatMul").text
    )


def test_kernels_of_one_operator_that_do_not_match_are_set_against_each_other():
    kernels = [
        {"case_id": "kernel:Mul", "op": "Mul", "ratio": None, "base_row": {"total_us": 9}, "new_row": None},
        {"case_id": "kernel:Mul/8", "op": "Mul", "ratio": None, "base_row": None, "new_row": {"total_us": 9}},
    ]
    (step,) = profile_steps(kernels, [], manifest(source="profile"), 0.05)
    assert [step.operators[0][name] for name in ("base_us", "new_us", "added_us", "saved_us")] == [9, 9, 0, 0]


def test_check_sets_the_step_against_the_baselines(cli):
    for night, wobble in enumerate(WOBBLE):
        stored({HARD: 0}, night, usual=1000 * wobble)
    assert "Device time of a step: 190 ms" in cli("check", "latest~6").text
    assert "190 to 190 ms; no case changed" in cli("check").text
    stored({SINH: 1500, HARD: 0}, 7)
    result = cli("check", "--format", "md")
    assert result.code == 1
    assert result.out.split("\n\n")[1] == "**Device time of a step: 190 to 210 ms; 20 of the 20 ms is Sinh.**"
    rows = aclbench.check().set_index("case_id")
    assert list(rows.columns[-2:]) == ["calls", "step_delta_us"]
    assert rows["step_delta_us"][SINH] == pytest.approx(20_000, rel=0.01)
    assert "(2 not chosen): 150 to 150 ms" in cli("check", "--op", "Tanh").text
    assert "step_delta_us" not in aclbench.accept(reason="known")


def test_ab_gives_the_step_of_both_installs(cli):
    planned()
    result = cli(
        "ab",
        "model.yaml",
        "--a",
        install("old"),
        "--b",
        install("new", slowdown={"Sinh": 1.5}),
        "--format",
        "md",
    )
    assert result.code == 1
    assert re.match(
        r"\*\*Device time of a step: [\d.]+ to [\d.]+ .s; [\d.]+ of the [\d.]+ .s is Sinh", result.out
    )
    assert "| calls | step_delta_us |\n" in result.out
