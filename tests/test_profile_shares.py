"""What a profile's shares leave out, its formats and steps, and why its kernels are slow."""

from pathlib import Path

import pytest

import aclbench
from aclbench.importers.profile.captures import read_profile
from aclbench.importers.profile.discovery import capture_of
from aclbench.importers.profile.tensors import Signature
from aclbench.store.schema import PIPES
from profiles import HEADER, kernel, write_csv, write_kernels

LEVEL0 = ["Name", "Type", "Accelerator Core", "Start Time(us)", "Duration(us)"]
COLLECTIVES = [
    ["aclnnRelu_Relu_Relu", "Relu", "AI_VECTOR_CORE", 1000, 50],
    ["hcom_allGather__7_0_1", "hcom_allGather_", "COMMUNICATION", 2010, 180],
    ["allgatherAicpuKernel", "allgatherAicpuKernel", "AI_CPU", 2000, 200],
    ["hcom_allReduce__7_1_1", "hcom_allReduce_", "HCCL", 3000, 40],
]


def profile_of(rows):
    return read_profile(capture_of(write_csv("k.csv", rows)))


def test_a_collective_and_its_ai_cpu_kernel_count_once_wherever_shares_are_shown(cli):
    result = cli("import", write_csv("k.csv", [LEVEL0, *COLLECTIVES]))
    assert "left out 3 communication rows" in result.err
    assert aclbench.hotspots()[["op", "share"]].values.tolist() == [["Relu", 1]]
    told = "Communication, which the shares leave out: 240 us, beside the 50.0 us"
    assert told in result.text
    assert told in cli("show").text
    cli("report", "-o", "page.html")
    assert told in Path("page.html").read_text()
    texts = [text.get_text() for figure in aclbench.plot() for text in figure.texts]
    assert "leave out 0.240 ms of communication" in " ".join(texts).replace("\n", " ")


def test_collectives_on_two_devices_add_up_and_a_lost_start_time_doubles_nothing():
    both = [[device, *row] for device in (0, 1) for row in COLLECTIVES]
    assert profile_of([["Device_id", *LEVEL0], *both]).communication_us == 480
    rounded = [[*row[:3], "1.79E+15", row[4]] for row in COLLECTIVES]
    assert profile_of([LEVEL0, *rounded]).communication_us == 220


def test_at_level0_the_name_gives_the_core_and_the_type():
    names = ["aclnnSort_SortAiCpu_Sort", "trans_Cast_3", "trans_Cast_4/Cast", "Default/net/Cast-op12"]
    aclbench.import_runs(write_csv("k.csv", [LEVEL0, *([name, "N/A", "N/A", 1, 5] for name in names)]))
    table = aclbench.hotspots()[["op", "calls", "total_us", "ai_cpu_us"]]
    assert table.values.tolist() == [["Cast", 3, 15, 0], ["Sort", 1, 5, 5]]


@pytest.mark.parametrize(("ids", "steps"), [(["7", "7", "8", "10"], 3), (["", "4", "N/A"], 1), (["N/A"], 1)])
def test_steps_are_counted_by_their_ids(ids, steps):
    assert profile_of([["Step Id", *LEVEL0], *([step, *COLLECTIVES[0]] for step in ids)]).steps == steps


@pytest.mark.parametrize(
    ("kind", "shapes", "out", "formats", "multiply_adds"),
    [
        ("BatchMatMulV2", "3,5,48,16;3,5,16,32", "3,5,48,32", ("ND;FORMAT_ND", "ND"), 15 * 48 * 16 * 32),
        ("BatchMatMulV2", "3,5,48,16;3,5,16,32", "3,5,48,32", ("N/A", "N/A"), None),
        (
            "BatchMatMulV2",
            "3,8,4,16,16;3,2,8,16,16",
            "3,2,4,16,16",
            ("FRACTAL_NZ;FRACTAL_NZ", "FRACTAL_NZ"),
            3 * 64 * 128 * 32,
        ),
        ("MatMulV2", "5,100;13,7,16,16", "5,200", ("ND;FRACTAL_NZ", "ND"), 5 * 100 * 200),
        ("MatMulV2", "5,100;7,13,16,16", "5,200", ("ND;FRACTAL_NZ", "ND"), 5 * 100 * 200),
    ],
)
def test_formats_settle_a_products_flops(kind, shapes, out, formats, multiply_adds):
    signature = Signature.from_cells(kind, (shapes, "FLOAT16;FLOAT16", out, "FLOAT16", *formats))
    assert signature.product_columns().get("flops") == (multiply_adds and 2 * multiply_adds)


def test_formats_enter_an_id_only_where_they_alone_tell_kernels_apart():
    def row(shape, form):
        return [*kernel("Abs", 1, shape)[:10], form, form]

    rows = [row("2,2,16,16", form) for form in ("ND", "NCHW", "FRACTAL_NZ")] + [
        row("4,4,16,16", "FRACTAL_NZ")
    ]
    aclbench.import_runs(write_kernels("k.csv", rows, [*HEADER[:10], "Input Formats", "Output Formats"]))
    assert dict(aclbench.load()[["case_id", "calls"]].values) == {
        "kernel:Abs/float32/2x2x16x16": 2,
        "kernel:Abs/float32/2x2x16x16/formats=FRACTAL_NZ+FRACTAL_NZ": 1,
        "kernel:Abs/float32/4x4x16x16": 1,
    }


def import_counters(names, *launches):
    """Each launch is its time and its counters. Gives the shares of the one row."""
    rows = [[*kernel("Tanh", us)[:10], *counters] for us, *counters in launches]
    aclbench.import_runs(write_kernels("k.csv", rows, [*HEADER[:10], *names]), soc="910B4")
    return aclbench.load()[list(PIPES)].iloc[0].dropna().to_dict()


@pytest.mark.parametrize(
    ("names", "write"),
    [
        (["aiv_vec_ratio", "aiv_mte2_ratio"], str),
        (["vec_ratio", "mte2_ratio"], lambda ratio: str(ratio).replace(".", ",")),
        (["vec_exe_ratio", "mte2_exe_ratio"], "{:.1%}".format),
        (["aiv_vec_ratio(%)", "aiv_mte2_ratio(%)"], lambda ratio: 100 * ratio),
    ],
)
def test_pipes_are_weighted_by_time_in_any_spelling(cli, names, write):
    launches = [
        (10, write(0.9), write(0.1)),
        (30, write(0.1), write(0.9)),
        (40, "N/A", "N/A"),
        (5, "1e999", 0),
    ]
    assert import_counters(names, *launches) == {"vector_share": 0.3, "mte2_share": 0.7}
    assert aclbench.hotspots()[["busiest", "busiest_share"]].values.tolist() == [["MTE2", pytest.approx(0.7)]]
    assert "mem roof 50% MTE2 70%" in cli("show").text  # 8 MB in 20 us, of 800 GB/s


def test_a_core_that_ran_for_a_moment_is_not_a_mixed_kernels_busiest():
    names = ["aicore_time(us)", "aic_scalar_ratio", "aiv_time(us)", "aiv_scalar_ratio", "aiv_vec_ratio"]
    assert import_counters(names, (100, 10, 0.99, 100, 0.05, 0.6)) == {
        "vector_share": 0.6,
        "scalar_share": 0.099,
    }


def test_counters_that_are_all_zero_name_no_pipe():
    assert import_counters(["aic_mac_ratio", "aiv_vec_ratio"], (5, 0, 0)) == {}
    assert aclbench.hotspots()["busiest"].isna().all()


def test_the_public_llm_profile_has_its_communication_and_its_pipes(cli, shared):
    text = cli("import", shared / "data/profiles/910b_cann8.3_llm_ascend_pt").text
    assert "420 ms, beside the 231 ms" in text
    assert aclbench.hotspots().set_index("op").loc["ZerosLike", "busiest"] == "MTE3"


def test_each_launch_keeps_its_own_counters_through_a_long_file():
    rows = [[*kernel(kind, 1)[:10], ratio] for kind, ratio in (("Abs", 0.25), ("Neg", 0.75), ("Exp", "N/A"))]
    aclbench.import_runs(write_kernels("k.csv", rows * 1500, [*HEADER[:10], "aiv_mte3_ratio"]))
    assert aclbench.load().set_index("op")["mte3_share"].dropna().to_dict() == {"Abs": 0.25, "Neg": 0.75}
