import json
import shutil
from collections import Counter
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import aclbench
from aclbench.api.hotspots import hotspots
from aclbench.importers.profile.kernelfiles import read_kernels
from aclbench.importers.profile.tensors import Signature
from aclbench.render import readbar
from profiles import HEADER, communication, kernel, write_apis, write_kernels

STEP = [
    *(kernel("Tanh", us) for us in (20.125, 1900.25, 10.5)),
    communication(5000),
    kernel("Cast", 30, out=("1000,1000", "DT_BF16"), api="InplaceCopy"),
    kernel("Cast", 15, out=("1000,1000", "FLOAT16"), api="InplaceCopy"),
    kernel("GatherV2", 8, "5000,64;16;1", "FLOAT;INT64;INT64", ("16,64", "FLOAT")),
    kernel("MatMulV2", 400, "1000,1000;1000,1000", "FLOAT16;FLOAT16", api="Matmul", core="AI_CORE"),
    kernel("Abs", 2, "8"),
    kernel("OnesLike", 100, "4", "BOOL", core="AI_CPU"),
]
STEP_US = 2485.875


@pytest.fixture
def folder():
    write_kernels("a_ascend_pt/ASCEND_PROFILER_OUTPUT/kernel_details.csv", STEP)
    write_apis(
        "a_ascend_pt/ASCEND_PROFILER_OUTPUT/api_statistic.csv",
        aclnnTanh=(30, 3),
        aclnnTanhGetWorkspaceSize=(21, 1),
        aclnnAbs=(12, 1),
    )
    Path("a_ascend_pt/profiler_info_0.json").write_text('{"cann_version": "8.3.RC1"}')
    return Path("a_ascend_pt")


def totals(*runs):
    rows = aclbench.load(*runs)
    return rows["calls"].sum(), rows["total_us"].sum()


def test_like_kernels_become_one_row(cli, folder):
    result = cli("import", folder, "--soc", "910b4")
    assert "9 kernels in 7 rows; left out 1 communication row" in result.err
    assert "per API, not per shape" in result.err
    rows = cli("show", "--format", "json").by_case
    tanh = rows["kernel:Tanh/float32/1000x1000"]
    assert (tanh["calls"], tanh["total_us"], tanh["device_us"]) == (3, 1930.875, 20.125)
    assert (tanh["bytes"], tanh["peak_gbps"], tanh["cache"], tanh["source"]) == (8e6, 800, None, "profile")
    assert (tanh["api"], tanh["query_us"], tanh["launch_us"]) == ("aclnnTanh", 21, 10)
    assert tanh["time"].startswith("2025-11-27T12:34:37")
    assert rows["kernel:Cast/float32/1000x1000/out=bfloat16"]["bytes"] == 6e6
    assert rows["kernel:GatherV2/float32+int64+int64/5000x64+16+1/out_shape=16x64"]["gbps"] is None
    assert aclbench.runs()["cann"].item() == "8.3.RC1"


def test_without_the_flag_the_soc_is_unknown_and_has_no_roof(cli, folder):
    assert "not known without a roof; import with --soc" in cli("import", folder).text
    assert {(row["soc"], row["peak_share"]) for row in cli("show", "--format", "json").rows} == {
        ("unknown", None)
    }


def test_hotspots_rank_operators_and_say_what_could_be_saved(cli, folder):
    text = cli("import", folder, "--soc", "910B4").text
    table = hotspots().set_index("op")
    assert list(table.index) == ["Tanh", "MatMulV2", "OnesLike", "Cast", "GatherV2", "Abs"]
    assert table.loc["Tanh", "saveable_us"] == pytest.approx(1930.875 - 3 * 8e6 / 800e3)
    assert table.loc["Cast", "peak_share"] == pytest.approx(12e6 / 45e3 / 800)
    assert table.loc["MatMulV2", "saveable_us"] == pytest.approx(400 - 2e9 / 245.76e6)
    assert table.loc[["GatherV2"], "saveable_us"].isna().all()
    # Tanh's one query is shared by three calls, so a call takes the host 17 us, not 31.
    assert "Host-bound: 1 kernel, 2.00 us, 0.1% (Abs 2.00 us)" in text
    assert "On the AI CPU: 100 us, 4.0% (OnesLike 100 us)" in text
    assert "Casts and copies: 45.0 us, 1.8% (Cast 45.0 us)" in text


def test_a_short_kernel_inside_a_long_call_is_not_host_bound():
    write_kernels(
        "p/kernel_details.csv", [kernel("Cast", 2, api="Matmul"), kernel("MatMulV2", 400, api="Matmul")]
    )
    write_apis("p/api_statistic.csv", aclnnMatmul=(20, 1))
    aclbench.import_runs("p")
    assert aclbench.load()["flags"].tolist() == ["", ""]


def test_a_folder_its_files_and_msprofs_copy_are_one_run(folder):
    output = folder / "ASCEND_PROFILER_OUTPUT"
    write_kernels(folder / "PROF_1/mindstudio_profiler_output/op_summary_20251127123437.csv", STEP)
    frame = aclbench.import_runs(folder, output, output / "kernel_details.csv", output / "api_statistic.csv")
    assert frame["stored"].tolist() == [True]
    assert totals() == (9, STEP_US)


def test_slices_join_an_older_export_is_dropped_and_ranks_stay_apart():
    for name, kernels in {
        "PROF_a/op_summary_slice_0_20260101000000.csv": STEP[:2],
        "PROF_a/op_summary_slice_0_20260102000000.csv": STEP[:3],
        "PROF_a/op_summary_slice_1_20260102000001.csv": STEP[3:],
        "PROF_b/op_summary_20260101000000.csv": STEP[:1],
    }.items():
        write_kernels(f"out/{name}", kernels)
    assert [totals(run) for run in aclbench.import_runs("out")["run_id"]] == [(9, STEP_US), (1, 20.125)]


def test_the_launches_of_msprof_op_are_one_run():
    for launch, us in enumerate((3, 5)):
        path = Path(f"OPPROF_1/AddCustom/{launch}/OpBasicInfo_1.csv")
        path.parent.mkdir(parents=True)
        path.write_text(f"Op Name,Op Type,Task Duration(us),Pid,\nAddCustom_{'a' * 32}_0,vector,{us},NA,\n")
    aclbench.import_runs("OPPROF_1")
    assert aclbench.load()[["case_id", "calls", "device_us"]].values.tolist() == [["kernel:AddCustom", 2, 4]]


def test_an_api_table_alone_gives_host_times_and_no_device_time(cli):
    result = cli("import", write_apis("api_statistic.csv", aclnnAbs=(12, 2), aclrtMalloc=(9, 1)))
    assert "No kernel times" in result.out
    (row,) = cli("show", "--format", "json").rows
    assert (row["api"], row["launch_us"], row["device_us"], row["status"]) == ("aclnnAbs", 6, None, "skipped")


def _german(row):
    return [*row[:4], "1,76425E+15", f"{row[5]:,.3f}".translate(str.maketrans(",.", ".,")), *row[6:]]


@pytest.mark.parametrize(
    ("kernels", "options"),
    [
        (list(map(_german, STEP)), {"delimiter": ";"}),
        (STEP[::-1], {"delimiter": "\t", "encoding": "utf-16"}),
        ([[*row[:5], f"{row[5]:,}", *row[6:]] for row in STEP], {"encoding": "utf-8-sig"}),
        ([[*row[:10], "1e999", "=1/0"] for row in STEP], {"header": [name.upper() for name in HEADER]}),
        ([row[:10] for row in STEP], {}),
        ([*STEP, ["Total", "", "", "", " ", 7485.875, *[""] * 6]], {}),
    ],
)
def test_a_file_that_went_through_a_spreadsheet_is_the_same_run(kernels, options):
    frame = aclbench.import_runs(write_kernels("a.csv", STEP), write_kernels("b.csv", kernels, **options))
    assert frame["stored"].tolist() == [True, False]


def test_odd_cells_cost_the_bytes_and_not_the_totals(tmp_path):
    code = "__import__('os').mkdir('ran')"
    odd = [
        kernel("Abs", 1, dtypes="DT_NEW"),
        kernel("Abs", 2, "-1,4"),
        kernel("Abs", 4, code),
        kernel("Abs", 8, "9" * 18 + ",99"),
    ]
    aclbench.import_runs(write_kernels("k.csv", odd))
    assert totals() == (4, 15)
    assert aclbench.load()["bytes"].isna().all()
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("lost", [12, 30, 42, 70])
def test_a_cut_off_last_line_costs_a_warning(cli, lost):
    path = write_kernels("k.csv", STEP)
    path.write_bytes(path.read_bytes()[:-lost])
    assert "k.csv:11: left out the last line, which is cut off" in cli("import", path).err
    assert totals() == (8, STEP_US - 100)


def test_no_row_is_lost_or_doubled_where_a_long_file_turns_ragged(cli):
    path = write_kernels("k.csv", [kernel("Abs", 1)] * 30_000)
    lines = path.read_bytes()[:-30].splitlines(keepends=True)
    path.write_bytes(b"".join([*lines[:9], b"\r\n", b",,,,,,,,,,,\r\n", *lines[9:]]))
    warnings = [line for line in cli("import", path, "--soc", "910B4").err.splitlines() if "warning" in line]
    assert warnings == ["warning: k.csv:30003: left out the last line, which is cut off"]
    assert totals() == (29_999, 29_999)


def test_a_row_with_no_duration_is_left_out_with_its_line(cli):
    result = cli("import", write_kernels("k.csv", [kernel("Abs", "N/A"), kernel("Abs", -1), *STEP]))
    assert 'k.csv:2: the duration "N/A" is no time; left out 2 such rows' in result.err
    assert totals() == (9, STEP_US)


def test_a_file_with_no_kernel_is_refused(cli):
    Path("op_statistic.csv").write_text("OP Type,Core Type,Count,Total Time(us)\n")
    for path, told in (
        ("op_statistic.csv", "holds no timed kernel"),
        (write_kernels("k.csv", [communication(5)]), "no timed kernel but communication"),
    ):
        result = cli("import", path)
        assert (result.code, told in result.err) == (2, True)


@pytest.mark.parametrize("form", ["csv", "json"])
def test_a_profiles_rows_import_again_unchanged(cli, folder, form):
    cli("import", folder, "--soc", "910B4")
    Path("rows").write_text(cli("show", "--format", form).out)
    assert cli("import", "rows", "--results", "copy").code == 0
    assert aclbench.load(results="copy").equals(aclbench.load())


def test_kernels_are_ordered_by_every_digit_of_their_start():
    rows = [kernel("Abs", 1), kernel("Neg", 1)]
    rows[0][4], rows[1][4] = "1764246877073569.002\t", "1764246877073569.001\t"
    kernels = read_kernels(write_kernels("k.csv", rows))
    assert [(k.type, k.start_us % 1) for k in kernels] == [("Neg", Decimal(".001")), ("Abs", Decimal(".002"))]


def test_a_long_file_shows_progress(cli, monkeypatch):
    monkeypatch.setattr(readbar, "_LEAST_BYTES", 1)
    assert "k.csv: 100% read" in cli("import", write_kernels("k.csv", STEP)).err


@given(st.tuples(*[st.text('0123456789,;"-N/A FLOAT', max_size=30)] * 4))
def test_any_cells_give_a_row_that_the_store_can_hold(cells):
    row = Signature.from_cells("Add", cells).columns()
    assert row["case_id"].startswith("kernel:Add")
    assert all(row[name] is None or 0 <= row[name] < 2**63 for name in ("bytes", "numel"))


def test_real_profiles_add_up_to_their_expected_figures(shared):
    root = shared / "data/profiles"
    expected = json.loads((root / "expected.json").read_text())
    kernel_files = {name: facts for name, facts in expected.items() if "non_communication_rows" in facts}
    assert len(kernel_files) == 8
    for name, facts in kernel_files.items():
        run = aclbench.import_runs(root / name)["run_id"].item()
        calls, total_us = totals(run)
        assert calls == facts["non_communication_rows"], name
        assert total_us == pytest.approx(facts["non_communication_duration_us"], abs=1e-3), name
    shutil.rmtree("results")
    assert aclbench.import_runs(root)["stored"].sum() == len(kernel_files) + 1  # and the database


def test_types_taken_from_names_at_level0_are_those_that_level1_gives(shared):
    level0, level1 = (
        Counter(k.type for k in read_kernels(path) if not k.is_communication)
        for path in sorted(shared.glob("data/profiles/910b_2025-01_level*/*/kernel_details.csv"))
    )
    assert level0 == level1
