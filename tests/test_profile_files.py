"""The profiler's database, its table of types, its other files, and one capture that arrives twice."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import aclbench
from aclbench.importers.profile.captures import read_profile
from aclbench.importers.profile.discovery import capture_of
from aclbench.importers.sources import read_path
from aclbench.importers.storage import store_all
from aclbench.store.reader import Store
from profiles import HEADER, communication, kernel, write_apis, write_csv, write_database, write_kernels

KERNELS = [
    kernel("Tanh", 2, "8"),
    kernel("Tanh", 50.5, "4096"),
    kernel("Tanh", 60.25, "4096"),
    communication(70),
]
CALLS = [("aclnnInplaceTanh", 9, None), ("aclnnInplaceTanh", 20, 11), ("aclnnInplaceTanh", 30, None)]
TORCH = "a_ascend_pt/ASCEND_PROFILER_OUTPUT"
DATABASE = f"{TORCH}/ascend_pytorch_profiler_0.db"
STATISTIC = ["Device_id", "OP Type", "Core Type", "Count", "Total Time(us)", "Min Time(us)", "Avg Time(us)"]


def files_of(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def change(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


@pytest.mark.parametrize("journal", ["wal", "delete"])
@pytest.mark.parametrize("given", [DATABASE, "a_ascend_pt"])
def test_a_database_gives_host_times_for_each_shape_and_is_left_as_it_was(cli, journal, given):
    write_database(DATABASE, KERNELS, CALLS, journal=journal)
    before = files_of(TORCH)
    result = cli("import", given)
    assert "medians over the calls" in result.text
    assert "70.0 us, beside the 113 us" in result.text
    rows = cli("show", "--format", "json").by_case
    small, large = rows["kernel:Tanh/float32/8"], rows["kernel:Tanh/float32/4096"]
    # The query came before all three launches, and only the queue says whose it was.
    assert (small["launch_us"], small["query_us"], small["flags"]) == (9, None, "host_bound")
    assert (large["launch_us"], large["query_us"], large["flags"]) == (25, 11, "")
    assert (large["calls"], large["total_us"], large["api"]) == (2, 110.75, "aclnnInplaceTanh")
    assert (large["soc"], large["family"], large["peak_gbps"]) == ("unknown", None, None)
    assert aclbench.cases(given)["case_id"].tolist() == ["Tanh_/float32/4096", "Tanh_/float32/8"]
    assert files_of(TORCH) == before


@pytest.mark.parametrize(("queries", "expected"), [((5, 7, 9), [8, 5]), ((None, 7, None), [0, 0])])
def test_without_torchs_queue_a_query_goes_to_a_shape_only_if_the_order_settles_it(queries, expected):
    path = write_database("m.db", KERNELS, [("aclnnTanh", 9, us) for us in queries])
    change(path, "DROP TABLE PYTORCH_API")
    aclbench.import_runs(path)
    assert aclbench.load()["query_us"].fillna(0).tolist() == expected


def test_a_database_has_steps_pipes_and_collectives_on_the_ai_cpu():
    driver = [0, "allreduceAicpuKernel", "", "AI_CPU", None, 20]
    counters = [{"aiv_total_time": 900, "aiv_vec_ratio": 0.25, "aiv_mte2_ratio": 0.5}]
    path = write_database("m.db", [*KERNELS[:3], communication(110), driver], (), counters, steps=(0, 2))
    profile = read_profile(capture_of(path))
    assert (profile.steps, profile.communication_rows, profile.communication_us) == (2, 2, 120)
    aclbench.import_runs(path)
    assert aclbench.load()[["vector_share", "mte2_share"]].fillna(-1).values.tolist() == [
        [-1, -1],
        [0.25, 0.5],
    ]


def test_the_databases_name_for_its_card_is_not_taken_for_a_soc(cli):
    path = write_database("m.db", KERNELS)
    assert "a whole generation of cards" in cli("import", path).err
    assert "is a first-generation SoC" in cli("import", path, "--soc", "Ascend910B").err


def _cut(keep):
    return lambda path: path.write_bytes(path.read_bytes()[:keep])


def _scramble(path):
    content = path.read_bytes()
    path.write_bytes(content[:4096] + b"\xff" * (len(content) - 4096))


@pytest.mark.parametrize(
    ("spoil", "told"),
    [
        *((_cut(keep), "is cut off") for keep in (0, 50, 8192, -1)),
        (_scramble, "cannot be read as a profile"),
        (lambda path: path.write_text("some words in a file"), "is not a SQLite database"),
        (lambda path: change(path, "DROP TABLE STRING_IDS"), "not the Ascend profiler's"),
        (lambda path: change(path, "DROP TABLE TASK"), "database with no kernels"),
        (lambda path: change(path, "ALTER TABLE TASK RENAME endNs TO other"), "no such column"),
        (
            lambda path: change(path, "DROP TABLE TASK; CREATE TABLE StepTraceTime (step)"),
            "analysis of steps",
        ),
        (lambda path: Path(f"{path}-wal").write_bytes(b"\x37\x7f\x06\x82" * 9), "has unfinished changes"),
    ],
)
def test_a_bad_database_is_refused_and_not_changed(cli, spoil, told):
    spoil(write_database(DATABASE, KERNELS))
    before = files_of(TORCH)
    for arguments in (("import", DATABASE), ("import", "a_ascend_pt"), ("cases", DATABASE, "-o", "s.yaml")):
        result = cli(*arguments)
        assert (result.code, told in result.err) == (2, True), result.err
    assert (files_of(TORCH), aclbench.runs().empty) == (before, True)


@pytest.mark.parametrize("journal", ["wal", "delete"])
def test_a_locked_database_is_refused_until_its_writer_ends(cli, journal):
    path = write_database("m.db", KERNELS, journal=journal)
    code = "import sqlite3; db = sqlite3.connect('m.db'); db.execute('BEGIN EXCLUSIVE'); input('\\n')"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-uc", code], **pipes) as writer:
        writer.stdout.readline()
        result = cli("import", path)
        writer.communicate(b"\n")
    assert (result.code, "is locked by another program" in result.err) == (2, True)
    assert cli("import", path).code == 0


@pytest.mark.parametrize(
    ("database", "table", "top"),
    [
        (DATABASE, f"{TORCH}/kernel_details.csv", "a_ascend_pt"),
        ("PROF_1/msprof_20260101000000.db", "PROF_1/mindstudio_profiler_output/op_summary_1.csv", "PROF_1"),
    ],
)
@pytest.mark.parametrize(
    ("calls", "header", "form"),
    [
        (CALLS, HEADER, "database"),
        ((), HEADER, "kernels"),
        (CALLS, [*HEADER[:-1], "aiv_vec_ratio"], "kernels"),
    ],
)
def test_a_capture_with_both_files_counts_once_by_the_one_that_tells_more(
    database, table, top, calls, header, form
):
    write_database(database, KERNELS, calls)
    write_kernels(table, KERNELS, header)
    write_database("a_ascend_pt/PROF_1/msprof_20260101000000.db", KERNELS, calls)
    assert aclbench.import_runs(top, table, database)["stored"].tolist() == [True]
    assert Store(None).runs[0].manifest.import_note("form") == form
    assert aclbench.cases(top, table, database)["total_us"].sum() == 112.75


def test_a_database_of_another_capture_does_not_stand_for_the_kernel_file_beside_it():
    change(
        write_database(DATABASE, KERNELS, CALLS),
        "UPDATE TASK SET startNs = startNs - 1e10, endNs = endNs - 1e10",
    )
    table = write_kernels(f"{TORCH}/kernel_details.csv", KERNELS[:1])
    assert capture_of(table).path == table
    assert aclbench.import_runs(TORCH)["stored"].tolist() == [True, True]


def test_the_kernel_file_is_read_where_the_database_beside_it_is_cut_off(cli):
    _cut(5000)(write_database(DATABASE, KERNELS, CALLS))
    write_kernels(f"{TORCH}/kernel_details.csv", KERNELS)
    result = cli("import", TORCH)
    assert (result.code, "is cut off" in result.err, aclbench.load()["calls"].sum()) == (0, True, 3)


def test_files_of_one_capture_that_arrive_apart_fill_one_run():
    statistic = write_csv(
        "a/op_statistic.csv", [STATISTIC, [0, "Tanh", "AI_VECTOR_CORE", 3, 112.75, 2, 37.583]]
    )
    files = [
        statistic,
        write_kernels("b/kernel_details.csv", KERNELS),
        write_database("c/m.db", KERNELS, CALLS),
    ]
    frames = [aclbench.import_runs(path, labels={path.stem: "yes"}) for path in (*files, *files)]
    assert [frame["stored"].item() for frame in frames] == [True] * 3 + [False] * 3
    (run,) = Store(None).runs
    assert {frame["run_id"].item() for frame in frames} == {run.id}
    assert set(run.manifest.labels) == {"op_statistic", "kernel_details", "m"}
    assert (run.manifest.time.year, aclbench.load()["launch_us"].tolist()) == (2025, [25, 9])
    assert [path.name for path in Path("results").iterdir() if path.is_dir()] == [run.id]
    assert aclbench.import_runs(*files, results="other")["stored"].tolist() == [False, False, True]


def test_a_profile_as_the_first_release_stored_it_is_shown_and_then_brought_up_to_date(cli):
    def profile(name):
        row = [0, name, name, "AI_CPU", None, 300, *["N/A"] * 6]
        return write_kernels("k.csv", [kernel("Tanh", 100), row])

    (old,) = read_path(profile("allreduce"), None)
    old.rows[0].update(op="allreduceAicpuKernel", case_id="kernel:allreduceAicpuKernel")
    old.manifest.model_extra["imported"] = {
        "from": "k.csv",
        "communication_rows": 1,
        "communication_us": 290.0,
    }
    store_all([old], Store(None))
    assert "290 us, beside the 400 us" in cli("show").text
    assert "300 us, beside the 100 us" in cli("import", profile("allreduceAicpuKernel")).text
    assert aclbench.runs()["run_id"].tolist() == [old.manifest.run_id]
    assert not aclbench.import_runs("k.csv")["stored"].item()


@pytest.mark.parametrize("given", ["p", "p/op_statistic.csv"])
def test_the_table_of_types_alone_gives_counts_and_means(cli, given):
    rows = [[0, "Relu", "AI_VECTOR_CORE", 6, 30, 4, 5], [0, "Relu", "MIX_AIV", 2, 18, 8, 9]]
    rows += [[0, "Sort", "AI_CPU", 10**11, 12, 0, 0], [0, "allgatherAicpuKernel", "AI_CPU", 2, 90, 40, 45]]
    write_csv("p/op_statistic.csv", [STATISTIC, *rows])
    write_apis("p/api_statistic.csv", aclnnRelu=(16, 8))
    text = cli("import", given).text
    assert "at least 90.0 us, beside the 60.0 us" in text
    assert "On the AI CPU: 12.0 us" in text
    assert "Device time is the mean" in text
    relu = cli("show", "--format", "json").by_case["kernel:Relu"]
    assert [relu[n] for n in ("calls", "total_us", "device_us", "device_min_us", "launch_us")] == [
        8,
        48,
        6,
        4,
        2,
    ]


@pytest.mark.parametrize(
    ("count", "total", "told"), [(0, 5, "2: column Count"), (1, "soon", "2: column Total")]
)
def test_a_bad_cell_in_the_table_of_types_is_refused_with_its_place(cli, count, total, told):
    result = cli("import", write_csv("t.csv", [STATISTIC, [0, "Relu", "AI_CORE", count, total, 1, 1]]))
    assert (result.code, told in result.err) == (2, True)


OTHERS = [
    ("trace_view.json", json.dumps([{"ph": "X", "name": "Add", "pid": 3, "dur": 1}]), "timeline"),
    ("operator_details.csv", "Name,Host Self Duration(us)\naten::add,3\n", "torch's operators"),
    ("step_trace_time.csv", "Step,Computing,Communication(Not Overlapped)\n1,2,3\n", "summary of each step"),
    (
        "operator_memory.csv",
        "Name,Size(KB),Allocation Time(us),Duration(us)\naten::empty,1,2,3\n",
        "memory use",
    ),
    (
        "communication_statistic_1.csv",
        "Device_id,OP Type,Count,Total Time(us)\n0,hcom_,1,2\n",
        "of communication",
    ),
    ("aicore_intermediate_3_detail.csv", "full_op_name,execution_time\nDefault/Add-op2,1\n", "old MindSpore"),
    (
        "PipeUtilization.csv",
        "block_id,sub_block_id,aiv_time(us)\n0,vector0,3\n",
        "OpBasicInfo*.csv beside it",
    ),
]


@pytest.mark.parametrize(("name", "text", "told"), OTHERS)
def test_any_other_file_of_the_profiler_is_named_with_the_one_to_give(cli, name, text, told):
    Path("p").mkdir()
    Path("p", name).write_text(text)
    Path("renamed").write_text(text, encoding="utf-16")
    for arguments in (
        ("import", f"p/{name}"),
        ("import", "p"),
        ("import", "renamed"),
        ("cases", f"p/{name}", "-o", "s.yaml"),
    ):
        result = cli(*arguments)
        assert (result.code, told in result.err, "; give the" in result.err) == (2, True, True), result.err


def test_ttks_results_and_raw_data_are_named_but_a_timings_table_is_read_under_any_name(cli):
    Path("r.csv").write_text('testcase_name,op_name,input_shapes,dyn_perf_us\nx,abs,"((4,),)",2\n')
    assert "results from the vendor's test tool TTK" in cli("import", "r.csv").err
    Path("PROF_1/device_0/data").mkdir(parents=True)
    assert "msprof --export=on" in cli("import", "PROF_1").err
    Path("task_time.csv").write_text("op,dtype,shape,device_us,soc\nAbs,float32,8,2,Ascend910B3\n")
    assert cli("import", "task_time.csv").code == 0


def test_the_public_database_has_its_known_figures(shared):
    aclbench.import_runs(shared / "data/profiles/910b_db_ascend_pt")
    rows = aclbench.load()
    assert (rows["calls"].sum(), round(rows["total_us"].sum(), 3)) == (187, 8903.431)
    mixed = rows[rows["core"].str.startswith("MIX")]
    assert (mixed["calls"].sum(), round((mixed["calls"] * mixed["outer_us"]).sum(), 2)) == (13, 29.8)
    assert rows["outer_us"].count() == len(mixed)
    assert set(rows["soc"]) == {"unknown"}
    assert rows.query("api == 'aclnnMaxPool2dWithMask' and op != 'TransData'")["query_us"].nunique() == 3


def test_a_kernel_file_without_its_durations_is_not_taken_for_a_timings_table(cli):
    result = cli("import", write_kernels("k.csv", KERNELS, [*HEADER[:5], "Took", *HEADER[6:]]))
    assert (result.code, "has lost its column of names or of durations" in result.err) == (2, True)


@pytest.mark.parametrize(("rows", "share"), [([[0, "vector0", 40], [1, "vector0", 60]], 0.5), ([], 0)])
def test_the_pipes_of_msprof_op_may_be_in_percent_and_are_missed_aloud(cli, rows, share):
    write_csv("p/OpBasicInfo.csv", [["Op Name", "Op Type", "Task Duration(us)"], ["mine", "vector", 9]])
    write_csv("p/PipeUtilization.csv", [["block_id", "sub_block_id", "aiv_vec_ratio(%)"], *rows])
    assert ("PipeUtilization.csv: left out the pipes" in cli("import", "p").err) == (not rows)
    assert aclbench.load()["vector_share"].fillna(0).item() == share
