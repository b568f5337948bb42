"""`aclbench compare`: matching, verdicts, means and what is said about them."""

import csv
import io
import math
import statistics
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import aclbench
from aclbench.analysis.compare import geomeans
from aclbench.analysis.sides import Pair, side_of
from aclbench.model import STATUSES, Case, Outcome
from aclbench.store.rows import make_row
from aclbench.store.schema import to_frame, to_table
from comparisons import HOSTILE, SIZES, store_profile, swept
from stores import case, manifest, store_run, timed

RESULTS = Path("results")
ONE, OTHER = case(), case(numel=2048)


def frame(*outcomes):
    return to_frame(to_table(make_row(manifest(source="table"), outcome) for outcome in outcomes))


def compare_rows(base, new):
    return Pair(side_of(manifest(), base), side_of(manifest(1), new), 0.05).rows


def two_runs(base, new, soc="Ascend910B3", **fields):
    return store_run(RESULTS, base).id, store_run(RESULTS, new, 1, soc, **fields).id


def exact(device_us):
    return Outcome(ONE, "ok", figures={"device_us": device_us})


@pytest.mark.parametrize(
    ("base", "new", "verdict"),
    [
        (timed(ONE, 100), timed(ONE, 110), "regressed"),
        (timed(ONE, 100), timed(ONE, 90), "improved"),
        (timed(ONE, 100), timed(ONE, 104), "unchanged"),
        (timed(ONE, 100, 0.2), timed(ONE, 104, 0.2), "unchanged"),
        (timed(ONE, 100, 0.06), timed(ONE, 110, 0.06), "unsure"),
        (timed(ONE, 110, 0.06), timed(ONE, 100, 0.06), "unsure"),
        (exact(100), timed(ONE, 110, 0.1), "unsure"),
        (exact(100), exact(105), "unchanged"),
        (exact(100), exact(95), "unchanged"),
        (exact(100), exact(105.01), "regressed"),
        (exact(0), exact(0), "unchanged"),
        (exact(0), exact(1), "unsure"),
        (exact(1), Outcome(ONE, "crashed"), "broken"),
        (exact(1), Outcome(ONE, "wrong", figures={"device_us": 0.5}), "broken"),
        (exact(1), Outcome(ONE, "unsupported"), "missing"),
        (exact(1), Outcome(ONE, "skipped"), "missing"),
        (Outcome(ONE, "error"), exact(1), "new"),
        (Outcome(ONE, "unsupported"), exact(1), "new"),
        (Outcome(ONE, "unsupported"), Outcome(ONE, "unsupported"), "unchanged"),
        (Outcome(ONE, "error"), Outcome(ONE, "skipped"), "unsure"),
    ],
)
def test_verdicts(base, new, verdict):
    (row,) = compare_rows(frame(base), frame(new)).itertuples()
    assert row.verdict == verdict
    both_timed = base.status == new.status == "ok" and base.figures["device_us"] > 0
    assert math.isnan(row.ratio) != both_timed


_RUN = st.dictionaries(
    st.integers(1, 8), st.tuples(st.sampled_from(("ok",) * 8 + STATUSES), st.floats(0.01, 1e6))
)


@settings(max_examples=30)
@given(_RUN, _RUN)
def test_every_case_appears_once_in_any_order_and_for_any_overlap(first, second):
    base, new = (
        frame(*(Outcome(case(numel=n), status, figures={"device_us": us}) for n, (status, us) in run.items()))
        for run in (first, second)
    )
    forth, back = compare_rows(base, new[::-1]), compare_rows(new, base)
    assert sorted(forth["numel"]) == sorted(first.keys() | second.keys())
    shared = [n for n in first if n in second and first[n][0] == second[n][0] == "ok"]
    ratios = {n: second[n][1] / first[n][1] for n in shared}
    assert forth.set_index("numel")["ratio"].dropna().to_dict() == pytest.approx(ratios)
    assert forth["reason"].isna().sum() == len(shared)
    if shared:
        (mean,), (inverse,) = geomeans(forth)["ratio"], geomeans(back)["ratio"]
        assert mean == pytest.approx(statistics.geometric_mean(ratios.values()))
        assert mean * inverse == pytest.approx(1)


def test_each_phase_has_its_own_ratio_and_verdict(cli):
    runs = two_runs(
        [timed(ONE, 10, query_us=20, launch_us=8), timed(OTHER, 10, query_us=20)],
        [timed(OTHER, 10), timed(ONE, 10, query_us=30, launch_us=4)],
    )
    done = cli("compare", *runs, "--format", "json")
    assert done.code == 0
    assert [
        (r["case_id"], r["metric"], r["base"], r["new"], r["ratio"], r["verdict"]) for r in done.rows
    ] == [
        (ONE.id, "device_us", 10, 10, 1, "unchanged"),
        (ONE.id, "query_us", 20, 30, 1.5, "regressed"),
        (ONE.id, "launch_us", 8, 4, 0.5, "improved"),
        (OTHER.id, "device_us", 10, 10, 1, "unchanged"),
    ]
    fixed = {
        "base_run": runs[0],
        "new_run": runs[1],
        "new_soc": "Ascend910B3",
        "inplace": False,
        "numel": 1024,
    }
    assert fixed.items() <= done.rows[0].items()
    assert "1.000 unchanged 1.500 + 0.500 -" in cli("compare", *runs).text
    relaxed = cli("compare", *runs, "--threshold", 60, "--format", "json")
    assert {row["verdict"] for row in relaxed.rows} == {"unchanged"}


def test_cases_without_a_partner_are_listed_with_the_reason(cli):
    gone, added, refused, failed = (case(numel=n) for n in (1, 2, 3, 4))
    runs = two_runs(
        [timed(one, 5) for one in (ONE, gone, refused, failed)],
        [
            *(timed(one, 5) for one in (ONE, added)),
            Outcome(refused, "unsupported", "no such dtype here"),
            Outcome(failed, "error", "561103: no kernel"),
        ],
    )
    rows = cli("compare", *runs, "--format", "json").by_case
    assert [(rows[c.id]["verdict"], rows[c.id]["reason"]) for c in (gone, added, refused, failed)] == [
        ("missing", "not in the new run"),
        ("new", "not in the base run"),
        ("missing", "unsupported in the new run: no such dtype here"),
        ("broken", "error in the new run: 561103: no kernel"),
    ]
    assert {(row["base_run"], row["new_run"], row["op"]) for row in rows.values()} == {(*runs, "Tanh")}
    table = cli("compare", *runs)
    assert table.code == 0
    for told in (
        f"{gone.id} 5.00 missing",
        f"{added.id} 5.00 new",
        "no such dtype here",
        "561103: no kernel",
    ):
        assert told in table.text


def test_cold_is_never_paired_with_warm(cli):
    runs = two_runs([timed(ONE, 5)], [timed(case(cache="warm"), 2)])
    done = cli("compare", *runs, "--format", "json")
    assert (done.code, [row["verdict"] for row in done.rows]) == (3, ["missing", "new"])
    assert "cold is never paired with warm" in done.err
    with pytest.raises(aclbench.NothingToDo, match="never paired"):
        aclbench.compare(*runs)


@pytest.mark.parametrize("output", ["table", "csv", "json", "md"])
def test_filters_that_leave_nothing_exit_3(cli, output):
    done = cli("compare", *two_runs([timed(ONE, 5)], [timed(ONE, 5)]), "--op", "Sinh", "--format", output)
    assert done.code == 3
    assert "no case that fits the filters" in done.err


def test_an_operator_that_only_one_run_knows_can_be_asked_for(cli):
    foreign = Case("MyOp", ("float16",), ((8,),))
    runs = two_runs([timed(ONE, 5)], [timed(ONE, 5), timed(foreign, 1)])
    rows = cli("compare", *runs, "--op", "MyOp", "--format", "json").rows
    assert [(r["verdict"], r["base_run"], r["size_class"]) for r in rows] == [("new", runs[0], "small")]


def test_means_by_operator_dtype_and_size(cli):
    cases = [
        case("Tanh", "float16", 2**16 - 1),
        case("Tanh", "float32", 2**16),
        case("Sinh", "float32", 2**22),
    ]
    runs = two_runs(
        [timed(c, 10) for c in cases], [timed(c, us) for c, us in zip(cases, (5, 20, 80), strict=True)]
    )
    expected = {
        "op": {"Tanh": 1, "Sinh": 8},
        "dtype": {"float16": 0.5, "float32": 4},
        "size_class": {"small": 0.5, "medium": 2, "large": 8},
    }
    for by, means in expected.items():
        rows = cli("compare", *runs, "--by", by, "--format", "json").rows
        assert {row[by]: row["ratio"] for row in rows} == pytest.approx(means)
    text = cli("compare", *runs).text
    for line in (
        "all 3 1 2 2.000",
        "operator Sinh 1 0 1 8.000",
        "dtype float32 2 0 2 4.000",
        "size small 1 1 0",
    ):
        assert line in text
    assert cases[0].id + " 10.0" not in cli("compare", *runs, "--by", "op").text


def test_every_further_run_is_set_against_the_first(cli):
    base, new = two_runs([timed(ONE, 10)], [timed(ONE, 5)], "Ascend950PR")
    third = store_run(RESULTS, [timed(ONE, 20)], 2, "Ascend310P3").id
    stranger = store_run(RESULTS, [timed(OTHER, 20)], 3, "Ascend910B4").id
    done = cli("compare", base, new, third, stranger, "--format", "json")
    assert [(row["base_run"], row["new_soc"], row["ratio"]) for row in done.rows][:2] == [
        (base, "Ascend950PR", 0.5),
        (base, "Ascend310P3", 2),
    ]
    assert done.code == 0
    assert "no case of Ascend910B4 matches" in done.err


def test_three_runs_are_ranked_on_the_cases_that_all_have(cli):
    base, new = two_runs([timed(ONE, 10), timed(OTHER, 10)], [timed(ONE, 20), timed(OTHER, 0.1)], "Slow")
    third = store_run(RESULTS, [timed(ONE, 5)], 2, "Quick").id
    ranked = "the 1 case that all timed: Quick 0.500, Ascend910B3 1.000, Slow 2.000."
    assert ranked in cli("compare", base, new, third).text


def test_only_shared_cases_explain_a_difference(cli):
    runs = two_runs(swept(2, 1000, SIZES[::2]), swept(2, 500, (256, *SIZES[1::2])))
    assert "fit to the sizes" not in cli("compare", *runs).text


def test_it_says_what_differs_and_why_one_is_faster(cli):
    base = store_run(RESULTS, swept(2, 1000), cann="8.5.0", driver="25.2", torch="2.13").id
    new = store_run(RESULTS, swept(4, 2000), 1, cann="9.0.0", driver="25.3", torch="2.13").id
    done = cli("compare", base, new)
    assert "CANN 8.5.0 9.0.0 driver 25.2 25.3" in done.text
    assert "torch" not in done.text
    assert "Ascend910B3 (CANN 9.0.0) takes" in done.text
    assert "fixed cost is 4.00 us against 2.00" in done.text
    assert "bandwidth is 2,000 GB/s against 1,000" in done.text
    assert "regressed" in done.text
    assert "Caution" not in done.text
    assert max(map(len, done.out.splitlines())) <= 80
    assert "CANN differs: 8.5.0 | 9.0.0" in cli("compare", base, new, "--format", "csv").err


@pytest.mark.parametrize(
    ("fields", "caution"),
    [
        ({"source": "table"}, "is imported from a table. Imported times may"),
        ({"method_version": 99}, "different methods"),
        ({"backend": "cpu"}, "Ascend910B3 and CPU Ascend910B3 are different kinds of device"),
        ({"host": {"name": "other"}}, "different hosts"),
    ],
)
def test_an_unfair_comparison_is_cautioned_in_every_form(cli, fields, caution):
    runs = two_runs([timed(ONE, 5, launch_us=8)], [timed(ONE, 6, launch_us=8)], **fields)
    assert caution in cli("compare", *runs).text
    assert caution in cli("compare", *runs, "--format", "json").err


def test_python_takes_frames_as_well_as_names():
    runs = two_runs([timed(ONE, 10)], [timed(ONE, 20)])
    by_name = aclbench.compare(*runs)
    frames = [aclbench.load(run) for run in runs]
    assert by_name["ratio"].tolist() == [2]
    assert aclbench.compare(*frames).equals(by_name)
    assert aclbench.compare(*frames, results="elsewhere").equals(by_name)
    with pytest.raises(aclbench.InputError, match="rows of 2 runs"):
        aclbench.compare(aclbench.load(), runs[1])
    with pytest.raises(aclbench.InputError, match="lacks the column"):
        aclbench.compare(frames[0].drop(columns="status"), runs[1])


@pytest.mark.parametrize("threshold", ["-1", "nan", "inf"])
def test_a_threshold_must_be_a_percentage(cli, threshold):
    done = cli("compare", *two_runs([timed(ONE, 5)], [timed(ONE, 5)]), "--threshold", threshold)
    assert (done.code, done.out) == (2, "")
    assert "--threshold" in done.err


def test_profiles_compare_with_each_other_but_not_with_calls(cli):
    store_profile(RESULTS, "a", [("MatMul", 100, 3), ("Cast", 2, 50)])
    store_profile(RESULTS, "b", [("Cast", 3, 50), ("Add", 1, 1)])
    rows = cli("compare", "a", "b", "--format", "json").by_case
    assert {name: row["verdict"] for name, row in rows.items()} == {
        "kernel:MatMul": "missing",
        "kernel:Cast": "regressed",
        "kernel:Add": "new",
    }
    assert "50.0% more device time" in cli("compare", "a", "b", "--plots", "drawn").text
    assert [path.name for path in Path("drawn").iterdir()] == ["compare-speedup-Unknown-SoC-b.png"]
    mixed = cli("compare", "a", store_run(RESULTS, [timed(ONE, 5)]).id)
    assert mixed.code == 3
    assert "rows are kernels" in mixed.err


def test_users_text_stays_text(cli):
    foreign = Case("=cmd|" + HOSTILE, ("float16",), ((8,),))
    runs = two_runs([timed(foreign, 5)], [timed(foreign, 6)], "@" + HOSTILE, labels={"note": HOSTILE})
    assert "\x1b" not in cli("compare", *runs).out
    markdown = cli("compare", *runs, "--format", "md").out
    assert "&lt;img" in markdown
    assert not any(live in markdown for live in ("<img", "[a](b)", " *b*", ">|="))
    (row,) = csv.DictReader(io.StringIO(cli("compare", *runs, "--format", "csv").out))
    assert (row["op"][:2], row["case_id"][:2], row["new_soc"][:2]) == ("'=", "'=", "'@")


def test_the_vendors_figures_for_two_generations(cli, shared):
    assert cli("import", shared / "data" / "soc_timings.csv").code == 0
    command = "compare", "soc:Ascend910B2", "soc:Ascend950PR"
    done = cli(*command, "--format", "json")
    ratios = [row["ratio"] for row in done.rows]
    assert (done.code, len(ratios), sum(ratio > 1 for ratio in ratios)) == (0, 20, 6)
    assert round(statistics.geometric_mean(ratios), 3) == 0.940
    assert [row["verdict"] for row in done.rows].count("regressed") == 3
    assert round(done.by_case["Sigmoid/float16/8192x8192"]["base_gbps"]) == 1888
    text = cli(*command).text
    assert "8% to 20% less device time than Ascend910B2 in 11 of 17 cases up to 16Mi elements, and" in text
    assert "8% to 18% more time from 49,691,433 elements (bandwidth)." in text
    assert "3 slower" in text
    assert "regressed" not in text
    assert "above its roof of 1,750 GB/s (table peak): Sigmoid/float16/8192x8192 at 1,888 GB/s" in text


def test_the_same_work_under_two_names_is_compared_and_said(cli):
    rows = {"Mm": 10, "Matmul": 20}
    for op, us in rows.items():
        Path(f"{op}.csv").write_text(f"op,dtype,shape,device_us,calls\n{op},fp16,8x16+16x4,{us},3\n")
        aclbench.import_runs(f"{op}.csv", soc="910B3")
    for base, new, ratio in (("latest~1", "latest", 2), ("latest", "latest~1", 0.5)):
        assert list(aclbench.compare(base, new)["ratio"]) == [ratio]
    text = " ".join(cli("compare", "latest~1", "latest").text.split())
    assert "shows Matmul as Mm, which is the same work" in text
    assert "60" in text
