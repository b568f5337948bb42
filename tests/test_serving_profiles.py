"""What the profiles of a serving engine hold beside plain kernels."""

from pathlib import Path

import pytest

import aclbench
from aclbench.importers.cases.intime import RULED_OUT
from aclbench.ops.calls import resolve
from aclbench.ops.catalogue import BUILT_IN
from aclbench.sweep.expand import expand
from aclbench.sweep.files import read_sweep
from profiles import HEADER, kernel, write_csv, write_kernels


def calls_of(*kernels):
    frame = aclbench.cases(write_kernels("kernel_details.csv", kernels), output="sweep.yaml")
    return frame, [resolve(case, BUILT_IN) for case in expand(read_sweep(Path("sweep.yaml")))]


def test_sending_tokens_to_other_cards_experts_is_communication(cli):
    sent = [kernel(f"MoeDistribute{way}V2", 80, core="MIX_AIV") for way in ("Dispatch", "Combine")]
    assert (
        "160 us, beside the 40.0 us"
        in cli("import", write_kernels("k.csv", [kernel("Relu", 40), *sent])).text
    )
    assert aclbench.hotspots()[["op", "share"]].values.tolist() == [["Relu", 1]]


def test_a_padded_block_table_gives_the_length_that_the_time_allows():
    shapes = ["8,16,128", *["500,128,512"] * 2, "", "2048,2048", "8", "8", *[""] * 7, "8,512", *[""] * 16]
    dtypes = [*["DT_BF16"] * 3, "", "INT8", "INT64", "INT64", *[""] * 7, "INT32", *[""] * 16]
    given = ";".join(shapes), ";".join(dtype or "DT_UNDEFINED" for dtype in dtypes)
    frame, (call,) = calls_of(kernel("FusedInferAttentionScore", 30, *given, core="MIX_AIC"))
    assert 0.9 < call.bytes / 30 / 1000 / 1800 <= 1
    assert "fitted to the kernel's time" in " ".join(map(str, frame.iloc[0]))


def test_a_grouped_products_padded_rows_are_fitted_too():
    shapes = (
        "65536,2048;16,2048,1024;;;;;;16;",
        "DT_BF16;DT_BF16;" + "DT_UNDEFINED;" * 5 + "INT64;DT_UNDEFINED",
    )
    _, (call,) = calls_of(kernel("GroupedMatmul", 60, *shapes, ("65536,1024", "DT_BF16"), core="AI_CORE"))
    assert dict(call.case.attrs)["filled"] < 0.2
    assert call.bytes / 60 / 1000 <= 1800


def test_a_case_that_no_chip_could_run_in_its_kernels_time_is_not_written():
    frame, calls = calls_of(kernel("Relu", 2, "100000,10000"), kernel("Tanh", 20))
    assert [call.case.op for call in calls] == ["Tanh"]
    assert RULED_OUT in " ".join(map(str, frame.values.ravel()))


def test_a_super_kernel_of_one_kernel_is_that_kernel():
    def fused(first, last, us):
        row = kernel("SuperKernel", us)
        row[1] = f"sk_1_none_start_static_kernel_{first}_ab12_1_d0_end_static_kernel_{last}_ab12_1_d0"
        return row

    aclbench.import_runs(write_kernels("k.csv", [fused("Relu", "Relu", 75), fused("Relu", "Tanh", 25)]))
    assert aclbench.hotspots()[["op", "share"]].values.tolist() == [["Relu", 0.75], ["SuperKernel", 0.25]]


def test_counters_that_ran_from_before_their_kernel_are_no_count():
    rows = [[*kernel("Relu", 20)[:-2], core_us, ratio] for core_us, ratio in ((9000, 0.002), (20, 0.7))]
    aclbench.import_runs(write_kernels("k.csv", rows, [*HEADER[:-1], "aiv_mte2_ratio"]))
    assert aclbench.load()["mte2_share"].item() == pytest.approx(0.7)


def test_msprof_op_has_its_pipes_in_a_file_beside():
    basics = [["Op Name", "Op Type", "Task Duration(us)"], ["own_kernel", "vector", 50]]
    write_csv("op/OpBasicInfo.csv", basics)
    header = ["block_id", "sub_block_id", "aiv_time(us)", "aiv_vec_ratio", "aiv_scalar_ratio"]
    write_csv("op/PipeUtilization.csv", [header, [0, "vector0", 50, 0.1, 0.9], [1, "vector0", 50, 0.1, 0.7]])
    aclbench.import_runs("op")
    assert aclbench.load()["scalar_share"].item() == pytest.approx(0.8)
