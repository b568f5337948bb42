"""Exit codes, figures and sentences that once said more than the rows, each with its right value."""

import io
import re
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import aclbench
from aclbench.analysis import paired
from aclbench.execution.request import make_request
from aclbench.gate.metric import judge
from aclbench.importers.table import rows as table_rows
from aclbench.model import OUT_OF_TIME, Outcome
from aclbench.ops.calls import make_case
from aclbench.ops.catalogue import BUILT_IN
from aclbench.own.build import catalogue_of
from aclbench.plots import rankings
from aclbench.store.roofs import product_dtypes
from aclbench.views.pictures import Pictures
from comparisons import store_profile, swept
from histories import WOBBLE, A, B, night, seeded, some_cases, verdicts, week
from stores import case, store_run, timed
from test_impl_answers import TOKENS, benchmark, own
from test_report_findings import sections

ROOFS = {
    "peak_gbps": 1000,
    "peak_source": "user",
    "compute_roofs": {"all": {"tflops": 100, "source": "user"}},
}
BATCHES = """\
sizes: {B: [1, 16, 256], H: 256}
dtypes: float32
cases:
  - {op: Matmul, shape: BxH+HxH, calls: 64}
  - {op: Tanh, shape: BxH, calls: 128}
  - {op: Tanh, shape: 16x256, calls: 1}
"""


@pytest.fixture
def page(cli, monkeypatch):
    """The words of a report's sections. Its pictures would take most of the time."""
    monkeypatch.setattr(Pictures, "images", lambda *given: [])
    monkeypatch.setattr(Pictures, "plots", lambda self: [])

    def page(*arguments):
        assert (done := cli("report", *arguments)).code == 0, done.err
        return sections()

    return page


def imported(*lines, name="table.csv"):
    Path(name).write_text("\n".join(lines))
    return aclbench.import_runs(name)


def run_of(sweep, time_us, night=0, soc="Ascend910B3", **flags):
    """`time_us` gives a case its time or its status."""
    plan = make_request([sweep], flags).plan().on("npu")
    each = ((one, time_us(one)) for one in plan.cases)
    outcomes = [Outcome(one, us, "why") if isinstance(us, str) else timed(one, us) for one, us in each]
    return store_run("results", outcomes, night, soc, sweep=plan.sweep)


def model(**calls):
    return {"dtypes": "fp16", "cases": [{"op": op, "shape": "8x64", "calls": n} for op, n in calls.items()]}


# The gate


@pytest.mark.parametrize(("first", "code"), [("wrong", 1), ("crashed", 0)])
def test_only_a_wrong_result_fails_without_repeating(cli, first, code):
    week()
    tonight = night(7, {A: first})
    night(7.1, cases=[A], labels={"confirms": tonight.id})
    done = cli("check")
    assert (done.code, "Passed" in done.text) == (code, not code)


def test_a_slowdown_that_is_wrong_the_second_time_fails_any_gate(cli):
    week()
    tonight = night(7, {A: 12})
    night(7.1, {A: "wrong"}, [A], labels={"confirms": tonight.id})
    assert cli("check", "--gate", "host").code == 1


@pytest.mark.parametrize("stated", [True, False])
def test_an_acceptance_covers_only_the_status_that_was_accepted(cli, stated):
    week()
    night(7, {A: "timeout"})
    cli("accept", "--reason", "slow")
    (path,) = Path("results/accepted").iterdir()
    path.write_text(path.read_text().replace('"status"', '"status"' if stated else '"fails"'))
    night(8, {A: "timeout"})
    assert "Passed: 1 case judged; 1 accepted failure." in cli("check").text
    night(9, {A: "wrong"})
    assert (cli("check").code, verdicts()[A.id]) == (1, "broken")


def test_one_case_judged_of_twenty_is_no_pass(cli):
    cases = some_cases(20)
    week(cases=cases[:1])
    night(7, cases=cases)
    done = cli("check")
    assert (done.code, "No verdict: 1 of 20 cases judged" in done.text) == (3, True)


@pytest.mark.parametrize(
    "lapse",
    [replace(timed(A, 10), cautions={"imprecise": "past our bound"}), Outcome(A, "skipped", "needs 80 GiB")],
)
def test_a_case_that_becomes_imprecise_or_skipped_fails_until_accepted(cli, lapse):
    week()
    for number in (7, 8):
        store_run("results", [lapse, timed(B, 10)], number)
        done = cli("check")
        assert (done.code, (lapse.reason or "imprecise: past our bound") in done.text) == (1, True)
    cli("accept", "--reason", "known")
    store_run("results", [lapse, timed(B, 10)], 9)
    assert cli("check").code == 0
    (in_ab,) = paired.judge(timed(A, 10), lapse, 0.05)
    assert in_ab.fails


def test_a_case_that_the_budget_cut_is_not_judged(cli):
    cases = some_cases(3)
    week(cases=cases)
    for cut, code, told in ((1, 0, "Passed: 2 of 3 cases judged"), (2, 3, "No verdict: 1 of 3 cases judged")):
        lost = [Outcome(one, "skipped", OUT_OF_TIME) for one in cases[:cut]]
        store_run("results", [*lost, *(timed(one, 10) for one in cases[cut:])], 7 + cut)
        done = cli("check")
        assert (done.code, told in done.text, "not judged" in done.text) == (code, True, True)
        assert aclbench.accept(reason="none").empty


def test_a_filter_hides_no_failure_and_its_accept_command_takes_only_what_was_shown(cli, page):
    cases = [A, B, case("Abs")]
    week(cases=cases)
    night(7, {A: 13, B: "error"}, cases)
    told = (
        "Passed for the chosen cases: 1 case judged. Outside the filter, 1 case broken and 1 case regressed."
    )
    assert told in page("--op", "Abs")["findings"]
    command = re.search(r'aclbench (accept .*?"\.\.\.")', page("--op", "Sinh")["findings"])[1]
    assert cli(*shlex.split(command)).code == 0
    assert verdicts() == {A.id: "regressed", B.id: "unchanged", cases[2].id: "unchanged"}


def test_no_old_junit_outlives_a_command_that_fails_early(cli):
    for command in (("check",), ("run", "lost.yaml", "--check")):
        Path("junit.xml").write_text("<passed/>")
        assert cli(*command, "--junit", "junit.xml").code > 1
        assert not Path("junit.xml").exists()


def test_runs_of_two_methods_are_two_series(cli):
    week()
    night(7, {A: 20}, method="profiler")
    assert set(verdicts().values()) == {"new"}
    assert "timed by profiler, version 1" in cli("history", "--no-plots").text
    assert "timed by different methods" in cli("compare", "latest~1", "latest").text


def test_a_baseline_stops_learning_and_so_does_not_follow_a_creep():
    times = seeded(0, 400, 200, (0.02, 0.02)) * np.exp(0.0002 * np.arange(400))[:, None]
    learnt = judge(np.log(times), 0.05).baseline - np.log(times[:30]).mean(axis=0)
    assert learnt.mean() < 0.002


@pytest.mark.parametrize(("least", "verdict"), [(1.01, "unsure"), (1.03, "regressed")])
def test_abs_whole_interval_must_pass_half_of_the_threshold(least, verdict):
    for way, said in ((1, verdict), (-1, verdict.replace("regressed", "improved"))):
        ratios = [least**way] * 8 + [1.08**way] * 12
        a, b = (replace(timed(A, 10), rounds={"device_us": own}) for own in ([1.0] * 20, ratios))
        assert [one.verdict for one in paired.judge(a, b, 0.05)] == [said]


# Figures


def test_means_keep_cold_and_warm_apart_in_every_format(cli):
    for number, times in enumerate(((10, 10), (20, 5))):
        store_run("results", map(timed, (A, case(cache="warm")), times), number)
    rows = cli("compare", "latest~1", "latest", "--by", "op", "--format", "json").rows
    assert {row["cache"]: row["ratio"] for row in rows} == pytest.approx({"cold": 2, "warm": 0.5})
    assert list(aclbench.compare("latest~1", "latest", by="op")["ratio"]) == [row["ratio"] for row in rows]


def batch_us(one):
    return 10 + one.shapes[0][0]


def test_each_combination_of_sizes_is_a_step(cli, page):
    Path("model.yaml").write_text(BATCHES)
    run_of("model.yaml", batch_us)
    totals = [192 * (10 + batch) + 26 for batch in (1, 16, 256)]
    rows = cli("show", "--steps", "--format", "json").rows
    assert [(row["sizes"], row["total_us"], row["calls"], row["missing"]) for row in rows] == [
        (f"B={batch},H=256", total, 193, None) for batch, total in zip((1, 16, 256), totals, strict=True)
    ]
    assert rows[0]["flops"] == 64 * 2 * 256 * 256
    assert list(aclbench.steps()["total_us"]) == totals
    assert "Device time of 3 steps: 2.14 ms (B=1) to 51.1 ms (B=256)." in cli("show").text
    assert "fixed cost" not in page()["findings"]
    (figure,) = (one for one in aclbench.plot() if "step" in one.get_suptitle())
    assert list(figure.axes[0].lines[0].get_xydata().flat) == [1, totals[0], 16, totals[1], 256, totals[2]]

    Path("rows.csv").write_text(cli("show", "--format", "csv").out)
    aclbench.import_runs("rows.csv", results="other")
    assert list(aclbench.steps(results="other")["sizes"]) == ["B=1", "B=16", "B=256"]
    assert aclbench.cases("latest")["calls"].isna().all()


def test_a_run_that_lists_no_steps_has_those_of_its_sizes():
    Path("model.yaml").write_text(BATCHES.rpartition("  - ")[0])
    plan = make_request(["model.yaml"], {}).plan()
    sweep = plan.sweep.model_dump(exclude={"steps"})
    store_run("results", [timed(one, batch_us(one)) for one in plan.cases], sweep=sweep)
    assert list(aclbench.steps()["total_us"]) == [192 * 11, 192 * 26, 192 * 266]


def test_each_dtype_is_a_step():
    run_of(model(Tanh=3), lambda one: 10, dtype="fp16,bf16")
    assert aclbench.steps()[["dtype", "total_us"]].to_numpy().tolist() == [["float16", 30], ["bfloat16", 30]]


def test_compare_and_check_give_each_steps_change(cli, page):
    Path("model.yaml").write_text(BATCHES)
    for number, wobble in enumerate(WOBBLE):
        run_of("model.yaml", lambda one, wobble=wobble: batch_us(one) * wobble, number)
    run_of("model.yaml", lambda one: batch_us(one) * (1.3 if one.shape_text == "256x256" else 1), 7)
    for text in (cli("compare", "latest~7", "latest").text, cli("check").text, page()["findings"]):
        assert re.search(r"Device time of 3 steps: [-+]0\.0% \(B=16?\) to \+30\.0% \(B=256\)", text)
        assert text.count("A step is a sum") == 1


def test_a_case_that_only_the_new_step_has_counts(cli):
    head = "soc,op,dtype,shape,calls,device_us,time"
    lines = ["Tanh,fp16,64,5,10,2026-03-01", "Sinh,fp16,64,,100,2026-03-01"]
    lines += ["Tanh,fp16,64,5,10,2026-03-02", "Sinh,fp16,64,50,300,2026-03-02"]
    imported(head, *(f"910B3,{line}" for line in lines))
    assert "a step: 5.05 to 15.1 ms" in cli("compare", "latest~1", "latest").text


def test_repeated_lines_add_their_calls():
    line = "910B3,Tanh,bf16,64,{},10"
    imported("soc,op,dtype,shape,calls,device_us", line.format(28), line.format(28), line.format(4))
    assert aclbench.steps()[["total_us", "calls"]].to_numpy().tolist() == [[600, 60]]


def test_one_odd_mode_makes_no_other_row_eager():
    head, line = "soc,op,dtype,shape,mode,device_us", "910B3,{},bf16,64,{},3"
    with pytest.raises(aclbench.InputError, match=r':3: column mode: unknown mode "jit"'):
        imported(head, line.format("Sinh", "graph"), line.format("Tanh", "jit"))
    imported(head, line.format("Sinh", "graph"), line.format("Tanh", "ACLGraph"))
    assert set(aclbench.load()["mode"]) == {"graph"}


def test_a_table_is_the_same_run_after_its_operator_joins_the_catalogue(monkeypatch):
    lines = "soc,op,dtype,shape,device_us,time", "910B3,Embedding,fp16,16x256,9,2026-03-01"
    with monkeypatch.context() as earlier:
        earlier.setattr(table_rows, "make_case", lambda name, *rest, **more: make_case("", *rest, **more))
        (first,) = imported(*lines)["run_id"]
    assert imported(*lines)[["run_id", "stored"]].to_numpy().tolist() == [[first, False]]
    assert imported(lines[0], lines[1].replace("16x", "32x"))["stored"].all()


def test_the_plot_command_keeps_shares_of_the_whole_profile(cli, monkeypatch):
    store_profile(Path("results"), "p", [("Add", 1, 63), ("MatMul", 1, 937)])
    drawn, draw = [], rankings.time_shares
    monkeypatch.setattr(rankings, "time_shares", lambda *given: drawn.append(given[1]) or draw(*given))
    cli("plot", "--op", "Add")
    aclbench.plot(op="Add")
    assert [list(types["share"]) for types in drawn] == [[0.063]] * 2


def test_a_dtype_keeps_the_kernels_that_also_take_a_mask(cli, shared):
    cli("import", shared / "data/profiles/910b_cann8.3_llm_ascend_pt")
    kept = set(aclbench.load(dtype="bfloat16")["op"])
    assert {"FlashAttentionScore", "FlashAttentionScoreGrad"} <= kept


def test_a_dtype_keeps_a_case_of_mixed_dtypes():
    store_run("results", [timed(case("Add", "float16+float32"), 1), timed(case("Add", "bfloat16"), 1)])
    assert list(aclbench.load(dtype="fp16")["dtype"]) == ["float16+float32"]


def test_a_single_round_is_unsure_in_every_command(cli):
    rounds = [Outcome(case(impl=impl), "ok", figures={"device_us": us}) for impl, us in (("", 10), ("f", 12))]
    store_run("results", rounds)
    assert list(aclbench.compare("latest", impl="aclnn,f")["verdict"]) == ["unsure"]
    for command in (["show"], ["compare", "latest", "--impl", "aclnn,f"]):
        assert "f does not differ from aclnn beyond the noise" in cli(*command).text


@pytest.mark.parametrize(("key", "bound"), [("", "compute"), ("product: no, ", "memory")])
def test_an_operator_with_flops_has_the_lower_roof_whatever_its_name(key, bound):
    entry = f"name: Mlp, arguments: [input x, output y], output: x, {key}flops: 2000000000"
    Path("ops.yaml").write_text(f"- {{{entry}}}")
    plan = make_request(["Mlp"], {"ops_file": "ops.yaml", "dtype": "fp16", "numel": "1024"}).plan()
    store_run("results", [timed(plan.cases[0], 40)], sweep=plan.sweep, **ROOFS)
    assert aclbench.load()["bound"].item() == bound
    assert product_dtypes(plan.cases, catalogue_of(plan.sweep.operators)) == ["float16"] * (not key)
    assert not BUILT_IN["RmsNorm"].cost.product


# Sentences


def chips(changed, ops=("Add", "Mul")):
    """`changed` gives a case of ChipB its multiple of ChipA's time, or its status."""
    base = [one for op in ops for one in swept(4, 1000, op=op)]
    store_run("results", base, 0, "ChipA")
    each = ((one, changed(one.case)) for one in base)
    new = [
        Outcome(o.case, f) if isinstance(f, str) else timed(o.case, o.figures["device_us"] * f)
        for o, f in each
    ]
    store_run("results", new, 1, "ChipB")


def test_what_a_chip_cannot_run_comes_first_and_ends_the_range(page):
    chips(lambda one: 0.8 if one.shapes[0][0] <= 2**16 else "unsupported")
    found = page("soc:ChipA", "soc:ChipB")["findings"]
    assert found.startswith(
        "Findings ChipB cannot run the 10 larger cases: Add and Mul, from 256Ki elements."
    )
    assert "20.0% less device time than ChipA up to 64Ki elements" in found
    assert "every size" not in found


def test_a_filter_or_a_shard_makes_no_range_every_size(cli):
    chips(lambda one: 0.8)
    assert "every size" in cli("compare", "latest~1", "latest").text
    assert "every size" not in cli("compare", "latest~1", "latest", "--case", "*/1*").text
    for number, us in ((2, 4), (3, 5)):
        store_run("results", swept(us, 1e9)[2:5], number, shard={"index": 1, "count": 2})
    assert "in 3 cases from 4Ki to 64Ki elements" in cli("compare", "latest~1", "latest").text


def test_a_soc_stands_for_its_latest_run_and_says_what_that_leaves_out(page):
    chips(lambda one: 1, ["Sigmoid"])
    store_run("results", swept(4, 1000, op="Add"), 2, "ChipA")
    store_run("results", swept(5.6, 1000 / 1.4, op="Add"), 3, "ChipB")
    found = page("soc:ChipA", "soc:ChipB")["findings"]
    left_out = "ChipB is its latest run alone, which leaves out 10 cases in its earlier runs, of Sigmoid."
    assert found.index(left_out) < found.index("For Add, ChipB takes 40.0% more")


def test_a_broken_function_is_named_with_its_sizes_before_there_is_a_baseline(cli, page):
    store_run("results", benchmark([1] * 5))
    store_run("results", benchmark([1, 1, 1, None, None]), 1)
    for text in (cli("check").text, page()["findings"]):
        assert "AddNorm, impl=fused, from T=512" in text
        assert "every size" not in text


def test_that_a_function_is_wrong_comes_before_where_it_is_faster(cli):
    store_run("results", benchmark([0.5, 0.5, None, None, None]))
    text = cli("show").text
    assert text.index("fused is wrong in the 3 larger cases: AddNorm, from T=64.") < text.index("up to T=8")


def test_if_the_base_is_wrong_the_others_are_still_compared(cli):
    rows = [(Outcome(own(t, "a"), "wrong"), timed(own(t, "b"), 10), timed(own(t, "c"), 5)) for t in TOKENS]
    store_run("results", [one for each in rows for one in each])
    text = cli("show").text
    assert text.index("a is wrong in 5 cases") < text.index(
        "c takes 50.0% less device time than b at every size"
    )
    assert "with b as the base" in text


def test_an_operator_that_leaves_a_step_is_named_with_its_share_before_any_gain(page):
    run_of(model(Softmax=48, Tanh=52), lambda one: 1000)
    run_of(model(Softmax=48, Tanh=52), lambda one: "unsupported" if one.op == "Softmax" else 850, 1)
    found = page("latest~1", "latest")
    share = (
        "without Softmax (1 unsupported in the new run; 48.0% of the time in the base run): 52.0 to 44.2 ms"
    )
    assert found["findings"].index("cannot run 1 case: Softmax") < found["findings"].index(share)
    assert "No case failed, but some have no time: 1 unsupported." in found["failures"]


def test_the_largest_change_of_a_step_is_first_and_every_operator_can_be_reached(cli, page):
    others = [op.name for op in BUILT_IN.values() if "unary" in op.groups and "float16" in op.support.dtypes][
        :30
    ]
    sweep = model(Gelu=28, Softmax=42, **dict.fromkeys(others, 5))
    run_of(sweep, lambda one: 1000)
    run_of(sweep, lambda one: {"Gelu": 1100, "Softmax": 500}.get(one.op, 800), 1)
    text = cli("compare", "latest~1", "latest").text
    assert "21 of the 48 ms is Softmax" in text
    two = cli("compare", "latest~1", "latest", "--op", "Gelu,Softmax").text
    assert "Softmax saves 21 ms and Gelu adds 2.8 ms" in two
    assert int(re.search(r"and (\d+) more; --format md has them all", text)[1]) <= 0.2 * 53.8
    for whole in (
        page("latest~1", "latest")["findings"],
        cli("compare", "latest~1", "latest", "--format", "md").out,
    ):
        assert all(re.search(rf"{op}[ |]+5[ |]+5.00", whole) for op in others)


def test_a_ranking_calls_its_mean_geometric(cli):
    chips(lambda one: 0.8)
    store_run("results", swept(4, 1000, op="Add"), 2, "ChipC")
    assert "by the geometric mean of" in cli("compare", "latest~2", "latest~1", "latest").text


def test_many_operators_have_a_winner_an_amount_and_the_worst_exception(page):
    ops = [op.name for op in BUILT_IN.values() if "unary" in op.groups and "float16" in op.support.dtypes][
        :22
    ]
    edges = {op: 4 ** (5 + place % 7) for place, op in enumerate(ops)}
    worst = f"{ops[3]}/float16/256"
    chips(lambda one: 1.85 if one.id == worst else 1.1 if one.shapes[0][0] < edges[one.op] else 0.5, ops)
    found = page("soc:ChipA", "soc:ChipB")["findings"]
    assert re.match(
        r"Findings ChipB takes \d+\.\d% less device time than ChipA, as the geometric mean", found
    )
    assert f"The worst exception is {worst}, with 85.0% more time." in found
    assert "between" not in found


def test_the_history_agrees_with_the_check_on_the_last_night(page):
    week()
    night(7, {A: 11.5})
    found = page()
    assert "Failed: 1 case regressed" in found["findings"]
    assert "1 change of more than 5%" in found["history"]


def test_runs_that_share_no_case_have_no_history(cli, page):
    night(0, cases=[A])
    night(1, cases=[B])
    assert "history" not in page()
    assert "no history yet" in cli("history", "--no-plots").text


def products(sizes, time_us):
    return [timed(make_case("Matmul", ["float16"], [(m, k), (k, n)]), time_us(m, k, n)) for m, k, n in sizes]


def test_a_table_of_products_is_one_curve_along_m():
    ms = [4**power for power in range(7)]
    for number, soc in enumerate(("Ascend910B2", "Ascend910B3")):
        store_run("results", products([(m, 4096, 4096) for m in ms], lambda m, k, n: 30 + m), number, soc)
    (figure,) = (
        one for one in aclbench.plot("latest~1", "latest") if "Latency compared" in one.get_suptitle()
    )
    (axes,) = figure.axes
    assert (axes.get_title("left"), axes.get_xlabel()) == ("Matmul, float16", "M, at K=4096, N=4096")
    assert [list(line.get_xdata()) for line in axes.lines if line.get_label()[0] != "_"] == [ms, ms]
    assert axes.get_xlim()[0] < 1


def test_products_have_a_fit_for_each_n_and_k():
    sizes = [(4**power, k, n) for k, n in ((64, 64), (64, 256), (128, 64)) for power in range(1, 9)]
    store_run("results", products(sizes, lambda m, k, n: k / 16 + 2 * (m * k + k * n + m * n) / n / 1e4))
    fits = aclbench.fit().set_index("curve")
    assert list(fits.index) == [
        f"Matmul/float16/M, at K={k}, N={n}" for k, n in ((64, 64), (64, 256), (128, 64))
    ]
    assert list(fits["gbps"]) == pytest.approx([640, 2560, 640])
    assert fits["misfit"].max() < 0.01


def test_the_real_table_of_products_has_no_line_through_them_all(cli, shared):
    cli("import", next((shared / "data").rglob("MatMulV2.csv")))
    assert aclbench.fit()["sizes"].max() < 100


def test_a_step_along_one_size_of_a_grid_is_told_by_that_size(cli):
    sweep = {"ops": "Matmul", "dtypes": "fp16", "shapes": "Mx512+512xN"}
    sizes = ["M=1,4,16,64", "N=1024,2048,4096,8192"]
    run_of(sweep, lambda one: 10, size=sizes)
    run_of(sweep, lambda one: 13 if dict(one.sizes)["N"] >= 4096 else 10, 1, size=sizes)
    assert re.search(
        r"30.0% more device time than .* from N=4096\.", cli("compare", "latest~1", "latest").text
    )


def test_a_suggested_command_is_quoted(cli):
    night(0)
    assert "`aclbench run 'my sweep;x.yaml'`" in cli("cases", "latest", "-o", "my sweep;x.yaml").err


def test_a_frame_is_imported_as_its_file_is():
    text = "soc,op,dtype,shape,device_us,time,calls\n910B3,Tanh,fp16,4096,1.234,2026-03-01,\n"
    text += "910B3,Add,fp16,8x8,2,2026-03-01,3\n"
    (run_id,) = imported(text)["run_id"]
    frame = pd.read_csv(io.StringIO(text), parse_dates=["time"])
    assert list(aclbench.import_runs(frame, results="other")["run_id"]) == [run_id]
    assert list(aclbench.import_runs(aclbench.load(), results="third")["rows"]) == [2]
    with pytest.raises(aclbench.InputError, match="frame:2: column dtype"):
        aclbench.import_runs(frame.assign(dtype=["fp16", "fp17"]))


def test_dicts_are_run_as_their_file_is():
    entries = [{"op": "Tanh", "dtype": "fp16", "shape": (8, 16), "calls": 3, "inplace": True}]
    Path("a.yaml").write_text("cases: [{op: Tanh, dtype: fp16, shape: [8, 16], calls: 3, inplace: yes}]")
    filed = aclbench.run("a.yaml", dry_run=True)
    for given in (entries, entries[0], {"cases": entries}):
        pd.testing.assert_frame_equal(aclbench.run(given, dry_run=True), filed)
    with pytest.raises(aclbench.InputError, match='cases:2: unknown key "shpe"'):
        aclbench.run([*entries, {"op": "Tanh", "shpe": 8}], dry_run=True)
