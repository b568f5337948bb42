"""What the commands that read runs make of implementations and modes."""

import csv
import io
import math
from dataclasses import replace

import numpy as np
import pytest

import aclbench
from aclbench.analysis.ratios import ratio_of
from aclbench.analysis.sides import side_of
from aclbench.model import Case, Outcome
from aclbench.render.terminal import to_text
from aclbench.stats import estimate
from aclbench.store.schema import to_frame
from aclbench.views.show import run_view
from comparisons import swept
from stores import case, store_run, timed

TOKENS = (1, 8, 64, 512, 4096)
CPU = {"soc": "Xeon", "backend": "cpu"}


def own(tokens, impl, op="AddNorm", **axes):
    return Case(op, ("bfloat16",), (), sizes=(("T", tokens), ("H", 5120)), impl=impl, **axes)


def benchmark(ratios, spread=0.005):
    """`fused` takes these multiples of the time of `unfused`. None is a wrong result."""
    outcomes = []
    for tokens, ratio in zip(TOKENS, ratios, strict=True):
        us, sizes = 10 + tokens / 10, {"numel": 5120 * tokens, "bytes": 30720 * tokens}
        outcomes.append(timed(own(tokens, "unfused"), us, spread, **sizes))
        fused = own(tokens, "fused")
        outcomes.append(
            timed(fused, us * ratio, spread, **sizes) if ratio else Outcome(fused, "wrong", "off")
        )
    return outcomes


def three(slowdown=1):
    each = (
        swept(2, 1000, figures={"query_us": 3.0, "launch_us": 4.0}),
        swept(2 * slowdown, 1000 / slowdown, impl="torch", figures={"launch_us": 19.0}),
        swept(6, 500, impl="triton_tanh", figures={"launch_us": 40.0}),
    )
    return [outcome for together in zip(*each, strict=True) for outcome in together]


def shown(run, width=200):
    return to_text(run_view(side_of(run.manifest, to_frame(run.rows()))), width)


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("ACLBENCH_RESULTS", str(tmp_path / "store"))
    return tmp_path / "store"


def row_of(rounds):
    level = estimate(rounds.tolist())
    return {
        "source": "measured",
        "status": "ok",
        "impl": "torch",
        "flags": "",
        "device_us": level.value,
        "device_lo_us": level.lo,
        "device_hi_us": level.hi,
    }


@pytest.mark.parametrize("rounds", [4, 12, 41])
@pytest.mark.parametrize(("noise", "drift"), [(0.02, 0), (0.2, 0), (0.02, 0.03)])
def test_the_ratios_interval_covers_the_truth(rounds, noise, drift):
    random, trials, covered = np.random.default_rng(rounds), 2000, 0
    for _ in range(trials):
        shared, base, new = random.normal(size=(3, rounds))
        ratio = ratio_of(
            row_of(10 * np.exp(drift * shared + 0.02 * base)),
            row_of(5 * np.exp(drift * shared + noise * new)),
        )
        low, high = ratio.interval or (0, math.inf)
        covered += low <= 0.5 <= high
    assert covered / trials >= 0.935  # three standard errors under 95%
    assert drift or covered / trials < 0.99


def test_the_table_has_a_row_for_each_case_and_fits_a_terminal(store):
    run = store_run(store, three())
    lines = [line.split() for line in shown(run, 100).splitlines() if line.startswith("Tanh/float16/256 ")]
    assert lines == [
        ["Tanh/float16/256", "2.00", "2.00", "1.00", "(0.99-1.01)", "6.00", "3.00", "(2.97-3.03)"],
        ["Tanh/float16/256", "7.00", "19.0", "+12.0", "40.0", "+33.0"],
    ]
    assert max(map(len, shown(run, 80).splitlines())) <= 80


def test_an_operator_with_one_implementation_keeps_the_plain_table(store):
    text = shown(store_run(store, [*benchmark([1] * 5), timed(case("Abs"), 3.0)]))
    assert "Abs/float16/1024" in text.partition("Device time a call")[0]
    assert "Host time" not in text


@pytest.mark.parametrize(
    ("ratios", "spread", "told"),
    [
        ([1, 1.04, 0.8, 0.6, 0.5], 0.005, "takes 20% to 50% less device time than unfused from T=64"),
        ([1, 1.04, 0.96, 1, 1], 0.005, "takes the same device time as unfused, within 5%, in the 5 cases"),
        ([1, 1, 0.8, 1, 1], 0.2, "does not differ from unfused beyond the noise"),
        ([0.5] * 5, 0.005, "takes 50.0% less device time than unfused at every size"),
        (
            [1.5, 1.2, 1, 0.5, 0.8],
            0.005,
            "takes 20% to 50% more device time than unfused up to T=8, and 20% to 50% less time from T=512.",
        ),
        (
            [0.5, 1, 1, 0.5, 0.5],
            0.005,
            "takes 50.0% less device time than unfused in 3 of 5 cases",
        ),
        ([1, 1, 0.5, 0.5, None], 0.005, "takes 50.0% less device time than unfused from T=64 to T=512"),
    ],
)
def test_a_finding_says_where_each_wins(store, ratios, spread, told):
    assert f"\nFor AddNorm, fused {told}" in shown(store_run(store, benchmark(ratios, spread)))


def test_compare_names_the_implementation_that_failed(store):
    store_run(store, benchmark([1, 1, 1, 1, None]))
    assert list(aclbench.compare("latest", impl=["unfused", "fused"])["reason"].dropna()) == [
        "wrong in fused: off"
    ]


def test_a_failure_shows_its_status_and_gives_no_verdict(store):
    text = shown(store_run(store, benchmark([None] * 5)))
    assert ["AddNorm/bfloat16/T=1,H=5120", "10.1", "wrong"] in map(str.split, text.splitlines())
    assert "fused is wrong in 5 cases: AddNorm, at every size." in text


def test_a_verdict_from_a_host_bound_row_says_so(store):
    first, *rest = benchmark([0.5] * 5)
    text = shown(store_run(store, [replace(first, cautions={"host_bound": "it synchronizes"}), *rest]))
    assert "unfused is host_bound in 1 case, so its time includes the host's." in text
    assert "*10.1" in text


def test_a_single_round_gives_no_verdict(store):
    outcomes = [Outcome(own(1, impl), "ok", figures={"device_us": us}) for impl, us in (("a", 2), ("b", 1))]
    assert "b does not differ from a beyond the noise" in shown(store_run(store, outcomes))


def test_torch_on_a_cpu_has_its_note(store, cli):
    run = store_run(store, [timed(case(), 2.0), timed(case(impl="mine"), 4.0)], **CPU)
    assert "mine takes 2.00 times the device time of torch" in shown(run)
    assert "includes a copy" in shown(run)
    assert "includes a copy" in cli("compare", "latest", "--impl", "torch,mine").text
    assert "includes a copy" not in shown(store_run(store, three(), 1))


def test_a_run_with_both_modes_says_what_a_graph_changes(store):
    run = store_run(store, swept(2, 1000) + swept(1, 2000, mode="graph"))
    assert "As a graph, aclnn takes 0.500 times its eager device time" in shown(run)


def test_each_implementation_and_mode_has_a_fit_of_its_own(store, cli):
    store_run(store, three() + swept(1, 800, mode="graph"))
    fits = aclbench.fit()
    assert list(fits.columns[-4:]) == ["note", "mode", "impl", "curve"]
    assert {(f.mode, f.impl): (round(f.fixed_us), round(f.gbps)) for f in fits.itertuples()} == {
        ("eager", "aclnn"): (2, 1000),
        ("eager", "torch"): (2, 1000),
        ("eager", "triton_tanh"): (6, 500),
        ("graph", "aclnn"): (1, 800),
    }
    text = cli("fit").text
    assert "Tanh/float16/graph" in text
    assert "(triton_tanh) the fixed cost of a call is 6.00 us" in text


def test_plots_have_a_line_for_each_implementation(store):
    store_run(store, three() + swept(1, 800, mode="graph"))
    figures = {figure.get_suptitle().split()[0]: figure for figure in aclbench.plot()}

    def lines(axes):
        return {one.get_label(): list(one.get_ydata()) for one in axes.lines if one.get_label()[0] != "_"}

    eager_and_graph = [list(map(len, lines(axes).values())) for axes in figures["Bandwidth"].axes]
    assert eager_and_graph == [[10] * 3, [10]]
    times, ratios = map(lines, figures["Implementations"].axes[:2])
    assert list(times) == ["aclnn", "torch", "triton_tanh"]
    assert ratios["torch"] == pytest.approx([1] * 10)
    assert ratios["triton_tanh"][0] == pytest.approx(3, rel=0.01)


def test_the_report_leads_with_the_finding(store, tmp_path):
    store_run(store, benchmark([1, 1, 0.8, 0.6, 0.5]))
    page = aclbench.write_report(output=tmp_path / "a.html").read_text()
    assert page.index("less device time than unfused from T=64") < page.index("Implementations (NPU)")
    assert "0.50 (0.49-0.51)" in page


def test_compare_sets_the_implementations_of_a_run_side_by_side(store, cli, tmp_path):
    store_run(store, three(slowdown=2))
    rows = aclbench.compare("latest", impl="torch,aclnn,my_kernels:triton_tanh")
    first = rows[(rows["case_id"] == "Tanh/float16/256") & (rows["metric"] == "device_us")]
    assert list(rows.columns[-6:-2]) == ["sizes", "mode", "base_impl", "new_impl"]
    assert first[["base_impl", "new_impl"]].to_numpy().tolist() == [
        ["torch", "aclnn"],
        ["torch", "triton_tanh"],
    ]
    assert list(first["ratio"]) == pytest.approx([0.5, 1.5], rel=0.01)
    means = cli(
        "compare", "latest", "--impl", "torch,aclnn,triton_tanh", "--by", "all", "--format", "json"
    ).rows
    assert [(m["new_impl"], m["cases"]) for m in means if m["metric"] == "device_us"] == [
        ("aclnn", 10),
        ("triton_tanh", 10),
    ]
    result = cli("compare", "latest", "--impl", "torch,aclnn", "--plots", tmp_path / "plots")
    assert "aclnn takes 50.0% less device time than torch" in result.text
    assert "NPU Ascend910B3" in result.text
    assert "Both sides" not in result.text
    assert (tmp_path / "plots" / "compare-speedup-aclnn.png").exists()


@pytest.mark.parametrize(
    ("arguments", "code", "told"),
    [
        ([], 2, "give a second run"),
        (["--impl", "fused"], 2, "one run takes two names"),
        (["--impl", "fused,fuse"], 2, '"fuse"; use one of unfused, fused, aclnn'),
        (["--impl", "fused,m:fused"], 2, "named twice"),
        (["--impl", "fused,aclnn"], 3, "no case of aclnn matches one of fused"),
        (["--impl", "fused,aclnn", "--op", "Abs"], 3, "fused has no case that fits the filters"),
    ],
)
def test_compare_says_what_is_wrong_with_the_implementations(store, cli, arguments, code, told):
    store_run(store, [*benchmark([1] * 5), timed(case("Abs"), 3.0)])
    result = cli("compare", "latest", *arguments)
    assert result.code == code
    assert told in result.text


def test_two_runs_are_compared_implementation_by_implementation(store, cli):
    for night, slowdown in enumerate((1, 1, 2)):
        store_run(store, three(slowdown), night)
    text = cli("compare", "latest~2", "latest~1", "latest").text
    assert "(torch) takes 2.00 times the device time of" in text
    assert "(triton_tanh) takes the same device time as" in text
    assert text.count("Fastest first") == 3
    rows = aclbench.compare("latest~1", "latest", impl="torch")
    assert set(rows["new_impl"]) == {"torch"}
    assert rows["case_id"][0] == "Tanh/float16/256/impl=torch"


def test_torch_on_an_npu_meets_torch_on_a_cpu(store):
    store_run(store, three())
    store_run(store, swept(4, 500), 1, **CPU)
    assert list(aclbench.compare("latest~1", "latest", impl="torch")["ratio"]) == pytest.approx([2] * 10)


def test_a_run_from_before_the_columns_has_the_defaults(store):
    store_run(store, swept(2, 1000, figures={"mode": None, "impl": None}))
    store_run(store, three(), 1)
    rows = aclbench.compare("latest~1", "latest", impl="aclnn")
    assert set(zip(rows["mode"], rows["base_impl"], rows["ratio"], strict=True)) == {("eager", "aclnn", 1)}


def test_the_gate_and_the_history_name_the_implementation_that_moved(store, cli):
    for night in range(20):
        store_run(store, three(2 if night >= 12 else 1), night)
    result = cli("check", "latest~7")
    assert result.code == 1
    assert "Tanh, impl=torch, at every size" in result.text
    assert "Tanh, impl=torch, at every size" in cli("history").text
    verdicts = aclbench.check("latest~7")
    for frame in (verdicts[verdicts["fails"]].iloc[:, :-3], aclbench.history().iloc[:, :-1]):
        assert list(frame.columns[-3:]) == ["sizes", "mode", "impl"]
        assert set(frame["impl"]) == {"torch"}


@pytest.mark.parametrize("device", [{}, CPU])
def test_an_exported_table_keeps_its_ids(store, cli, tmp_path, device):
    bare = Case("rms_norm", ("float32",), (), impl="mine")
    cases = [case(), case(mode="graph"), case(cache="warm", mode="graph", impl="mine"), bare]
    store_run(store, [*(timed(one, 5.0) for one in cases), *benchmark([1, 1, 1, 1, None])], **device)
    (tmp_path / "rows.csv").write_text(exported := cli("show", "--format", "csv").out)
    assert cli("import", tmp_path / "rows.csv", "--results", tmp_path / "other").code == 0
    again = cli("show", "--format", "csv", "--results", tmp_path / "other").out
    assert list(csv.DictReader(io.StringIO(again))) == list(csv.DictReader(io.StringIO(exported)))


def test_a_table_may_give_the_mode_and_the_implementation(store, cli, tmp_path):
    table = tmp_path / "rows.csv"
    head = "soc,op,dtype,shape,device_us,mode,impl\n910b2,Tanh,float16,8,2,,aclnn\n"
    table.write_text(f"{head}910b2,Tanh,float16,8,3,Graph,k:mine\n")
    assert cli("import", table).code == 0
    assert list(aclbench.load()["case_id"]) == ["Tanh/float16/8", "Tanh/float16/8/graph/impl=mine"]


def test_a_table_whose_own_column_has_one_of_our_later_names_still_imports(store, cli, tmp_path):
    table = tmp_path / "rows.csv"
    table.write_text("soc,op,dtype,shape,device_us,mode,impl,bound\n910b2,Tanh,float16,8,2,train,a/b,3\n")
    assert 'left out the columns "bound", "mode", "impl"' in cli("import", table).text
    assert list(aclbench.load()["case_id"]) == ["Tanh/float16/8"]
