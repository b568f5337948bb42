"""`compare PROFILE RUN`: a model's kernels beside the same cases alone."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import aclbench
from aclbench.model import Outcome
from aclbench.sweep.expand import expand
from aclbench.sweep.files import read_sweep
from profiles import HEADER, communication, kernel, write_database, write_kernels
from stores import case, store_run, timed

TWO = "FLOAT;FLOAT"
TANH, ABS, NEG = (case(op, "float32", 8) for op in ("Tanh", "Abs", "Neg"))
# 60 us of Tanh, 30 of Abs and 10 that has no case.
STEP = [
    *(kernel("Tanh", us, "8") for us in (10, 10, 40)),
    *(kernel("Abs", 30, "8"), kernel("Unheard", 10, "8"), communication(500)),
]


def profile(*steps, soc="Ascend910B3"):
    rows = [[*row, number] for number, step in enumerate(steps or [STEP]) for row in step]
    path = write_kernels("k.csv", rows, [*HEADER, "Step Id"])
    return aclbench.import_runs(path, soc=soc)["run_id"][0]


def run(*outcomes, **fields):
    return store_run("results", outcomes or [timed(TANH, 25), timed(ABS, 29.4), timed(NEG, 1)], **fields).id


@pytest.mark.parametrize("steps", [1, 3])
def test_each_case_meets_its_kernels_and_the_rest_is_accounted_for(cli, steps):
    ids = profile(*[STEP] * steps), run()
    rows = cli("compare", *ids, "--format", "json").by_case
    names = ("base", "new", "calls", "step_delta_us", "verdict", "kernels", "causes", "reason")
    assert {one: tuple(row[name] for name in names) for one, row in rows.items()} == {
        TANH.id: (20, 25, 3, 15, "regressed", "kernel:Tanh/float32/8", "cold", None),
        ABS.id: (30, 29.4, 1, pytest.approx(-0.6), "unchanged", "kernel:Abs/float32/8", None, None),
        (lone := "kernel:Unheard/float32/8"): (
            *(10, None, 1, None, "missing", lone, None, "no case: not in the catalogue"),
        ),
        NEG.id: (None, 1, None, None, "new", None, None, "not in the profile"),
    }
    older = list(aclbench.compare(ids[1], ids[1]).columns)
    assert list(rows[TANH.id])[: len(older)] == older
    for order in (ids, ids[::-1]):
        done = cli("compare", *order)
        for told in (
            "the calls of 2 cases take 104 us",
            "In the model their kernels take 90.0 us, so the ratio is 1.160",
            "They cover 90.0% of",
            "within 5% of their kernels make up 33.3% of that time",
            "those within 25% make up 100.0%",
            "slower alone add 15.0 us, and faster ones take off 0.600 us",
            "no case: not in the catalogue 1 10.0 Unheard",
            "measured, but no kernel in the profile 1 Neg",
            "without communication (500 us)",
        ):
            assert told in done.text
        assert (done.code, "no check" in done.text) == (0, False)


def test_either_order_and_frames_give_the_same_pairs_and_filters_take_the_cases_names():
    model, alone = profile(), run()
    turned = aclbench.compare(aclbench.load(alone), aclbench.load(model), op="Tanh")
    assert turned[["base_run", "base", "new", "calls", "step_delta_us"]].to_numpy().tolist() == [
        [alone, 25, 20, 3, -15]
    ]
    assert list(aclbench.compare(model, alone, case="Abs/*", impl="aclnn")["case_id"]) == [ABS.id]


def test_a_kernel_of_every_other_step_weighs_a_half():
    rows = aclbench.compare(profile(STEP, [kernel("Abs", 30, "8")]), run(), op="Tanh")
    assert (list(rows["calls"]), list(rows["step_delta_us"])) == ([1.5], [7.5])


def test_cold_and_warm_each_have_a_finding_and_are_never_added(cli):
    warm = case("Tanh", "float32", 8, cache="warm")
    ids = profile(), run(timed(TANH, 25), timed(warm, 15), Outcome(ABS, "error", "561103"))
    rows = cli("compare", *ids, "--format", "json").by_case
    assert [(rows[one.id]["step_delta_us"], rows[one.id]["causes"]) for one in (TANH, warm)] == [
        (15, "cold"),
        (-15, "warm"),
    ]
    text = cli("compare", *ids).text
    assert "(measured), the calls of 1 case take 75.0 us" in text
    assert "(warm), the calls of 1 case take 45.0 us" in text
    assert "error in the run: 561103 1 30.0 Abs" in text


def test_a_cause_is_named_only_where_it_can_act():
    rows = [
        *(kernel(kind, 10, "8", api="Gelu") for kind in ("Cast", "Gelu")),
        kernel("Cumsum", 10, "8"),
        kernel("Tanh", 10, str(2**30)),
    ]
    made = [case("Gelu", "float32", 8), case("Cumsum", "float32", 8), case("Tanh", "float32", 2**30)]
    found = aclbench.compare(profile(rows), run(*map(timed, made, (20, 5, 20)))).set_index("case_id")
    assert found["causes"][[one.id for one in made]].fillna("").tolist() == ["cold,several", "assumed", ""]


@pytest.mark.parametrize(
    ("soc", "fields", "told"),
    [
        ("Ascend910B3", {"backend": "cpu", "soc": "Xeon"}, "The run is of a CPU and the profile of an NPU"),
        ("Ascend910B4", {}, "of Ascend910B4 and the run of Ascend910B3"),
        (None, {}, "The profile names no SoC"),
        ("Ascend910B3", {"source": "table"}, "The run is imported, so this is no check"),
    ],
)
def test_what_spoils_the_check_is_said_in_every_format(cli, soc, fields, told):
    ids = profile(soc=soc), run(**fields)
    assert told in cli("compare", *ids).text
    assert told in cli("compare", *ids, "--format", "csv").text


def test_a_run_of_other_cases_is_refused_with_the_remedy(cli):
    ids = profile(), run(timed(NEG, 1))
    done = cli("compare", *ids)
    assert done.code == 3
    assert "the run lacks even Tanh/float32/8; measure the sweep that `aclbench cases` makes" in done.text
    assert cli("compare", *ids, "--case", "nothing").code == 3


def test_one_row_of_two_calls_meets_both_cases_also_after_a_trip_through_csv(cli):
    rows = [kernel("Mul", 10, "8;", TWO, api="Muls"), *[kernel("Mul", 4, "8;", TWO, api="InplaceMuls")] * 2]
    made = [case("Muls", "float32", 8, inplace=inplace) for inplace in (False, True)]
    model, alone = profile(rows), run(*(timed(one, 5) for one in made))
    Path("p.csv").write_text(cli("show", model, "--format", "csv").out)
    aclbench.import_runs("p.csv", results="other")
    for given in (model, aclbench.load(results="other")):
        assert list(aclbench.compare(given, alone)["step_delta_us"]) == [-5, 2]
    with pytest.raises(aclbench.InputError, match="launched_by of kernel:Mul"):
        aclbench.compare(aclbench.load(model).assign(launched_by="[[1]]"), alone)


def test_an_older_profile_is_read_from_its_ids(caplog):
    rows = [
        kernel("Add", 5, "8;8", TWO),
        kernel("Cast", 4, "8", out=("8", "DT_BF16")),
        kernel("ConcatD", 3, "8;8;8", f"{TWO};FLOAT", ("24", "FLOAT"), "Cat"),
        kernel("MatMulV3", 2, "2,3;5,3", TWO, ("2,5", "FLOAT"), "Matmul"),
    ]
    older = aclbench.load(profile(rows)).drop(columns="launched_by")
    made = aclbench.cases("k.csv")["case_id"].dropna()
    assert len(made) == 4
    assert list(aclbench.compare(older, run(timed(case("Add", "float32", 8), 5)))["case_id"]) == list(made)
    assert "stored by an earlier release" in caplog.text


@pytest.mark.parametrize(
    "name", ["910b_cann8.3_llm_ascend_pt", "910b_2025-01_level1_ascend_pt", "310p3_cann9.1_llm"]
)
def test_a_real_profile_meets_every_case_of_its_own_sweep(shared, name):
    made = aclbench.cases(shared / "data/profiles" / name, output="s.yaml")
    means = dict(zip(made["case_id"], made["total_us"] / made["count"], strict=True))
    swept = expand(read_sweep(Path("s.yaml")))
    alone = run(*(timed(one, 2 * means[one.id]) for one in swept))
    model = aclbench.import_runs(shared / "data/profiles" / name)["run_id"][0]
    rows = aclbench.compare(model, alone)
    met = rows.dropna(subset="new").set_index("case_id")
    assert met["calls"].to_dict() == {one.id: one.calls for one in swept}
    assert list(met["ratio"]) == pytest.approx([2] * len(swept))
    assert (rows["calls"] * rows["base"]).sum() == pytest.approx(made["total_us"].sum())
    older = aclbench.compare(aclbench.load(model).drop(columns="launched_by"), alone).dropna(subset="ratio")
    assert (older["calls"] * older["base"]).sum() >= 0.98 * (met["calls"] * met["base"]).sum()


def test_on_the_stand_in_a_profile_of_its_true_times_agrees_with_the_run(make_card, cli):
    card = make_card()
    sizes = {"Tanh": 2**20, "Sigmoid": 2**21}
    true = {
        op: card.true_launch(op, "float32", numel, "cold", False).device_us for op, numel in sizes.items()
    }
    rows = [
        *[kernel("Tanh", true["Tanh"], str(2**20))] * 3,
        kernel("Sigmoid", true["Sigmoid"] / 2, str(2**21)),
    ]
    model = profile(rows)
    aclbench.cases("k.csv", output="s.yaml")
    found = aclbench.compare(model, aclbench.run("s.yaml", device="npu")).set_index("op")
    assert found["ratio"].to_dict() == pytest.approx({"Tanh": 1, "Sigmoid": 2}, rel=0.03)
    assert found["verdict"].to_dict() == {"Tanh": "unchanged", "Sigmoid": "regressed"}


def test_a_mix_kernel_has_its_outer_task_from_a_database_and_a_cause_without_one():
    kernels = [[*row[:3], "MIX_AIV", *row[4:]] for row in (kernel("Tanh", 5, "8"), kernel("Tanh", 5, "8"))]
    alone = run(timed(TANH, 7.2))
    from_table = aclbench.compare(profile(kernels), alone)
    assert list(from_table[["base", "verdict", "causes"]].iloc[0]) == [5, "regressed", "cold,mix"]

    path = write_database("other/m.db", kernels)
    with closing(sqlite3.connect(path)) as db, db:
        for name, value in (("streamId", 2), ("taskId", 7), ("contextId", 0)):
            db.execute(f"ALTER TABLE TASK ADD {name} DEFAULT {value}")
        # The two kernels have one task id, and a task of another stream lies around both.
        cells = "startNs - ?, endNs + ?, 0, 0, ?, ?, 7, 4294967295"
        outer = f"INSERT INTO TASK SELECT {cells} FROM TASK WHERE rowid = ?"
        db.executemany(outer, [(1000, 1000, 50, 2, 1), (1400, 1000, 51, 2, 2), (500, 10**6, 52, 3, 1)])
    model = aclbench.import_runs(path, soc="Ascend910B2")["run_id"][0]
    assert list(aclbench.load(model)[["device_us", "outer_us", "core"]].iloc[0]) == [5, 2.2, "MIX_AIV"]
    from_database = aclbench.compare(model, alone)
    assert list(from_database[["base", "verdict"]].iloc[0]) == [pytest.approx(7.2), "unchanged"]
