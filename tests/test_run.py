"""`aclbench run` on the CPU, and the commands that read what it stored."""

import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import aclbench
import contract_sweep
from commands import finish, start_afresh

LABEL = "=cmd|[red]<b>\u9a8c"


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    """What a newcomer does, at two sizes."""
    folder = tmp_path_factory.mktemp("newcomer")
    # A script of the user's that shares a name with a module of the worker's must not be imported.
    (folder / "torch.py").write_text("raise SystemExit('the wrong torch')")
    arguments = [
        "run",
        "--device",
        "cpu",
        "--numel",
        "256,4096",
        "--cache",
        "both",
        "--label",
        f"{LABEL[1:]}={LABEL}",
    ]
    return folder, finish(start_afresh(*arguments, "--results", "results", cwd=folder))


def test_one_command_gives_a_table_a_stored_run_and_two_plots(first_run):
    folder, result = first_run
    assert result.code == 0, result.err
    assert "96 cases: 96 ok" in result.out
    assert "CPU" in result.out.splitlines()[0]
    assert max(map(len, result.out.splitlines())) <= 80
    (run,) = (folder / "results").iterdir()
    assert {path.name for path in run.iterdir()} == {"manifest.json", "results.parquet", "samples.parquet"}
    pictures = sorted((folder / "plots").iterdir())
    assert [path.name.rpartition("-")[2] for path in pictures] == ["bandwidth.png", "latency.png"]
    assert all(str(path.relative_to(folder)) in result.err for path in (run, *pictures))


def test_plain_pandas_opens_the_rows_and_their_figures_add_up(first_run):
    (path,) = first_run[0].glob("results/*/results.parquet")
    rows, samples = pd.read_parquet(path), pd.read_parquet(path.with_name("samples.parquet"))
    assert (
        rows[["api", "query_us", "query_miss_us", "launch_us", "workspace_bytes", "family"]]
        .isna()
        .all(axis=None)
    )
    assert rows[["peak_gbps", "peak_share", "roof_share"]].isna().all(axis=None)
    assert (rows["device_min_us"] > 0).all()
    assert rows["device_us"].between(rows["device_lo_us"], rows["device_hi_us"]).all()
    assert list(rows["gbps"]) == pytest.approx(list(rows["bytes"] / rows["device_us"] / 1000))
    assert (samples.groupby("case_id")["round"].nunique()[rows["case_id"]] >= 12).all()


def test_the_manifest_says_what_measured(first_run):
    (path,) = first_run[0].glob("results/*/manifest.json")
    manifest = json.loads(path.read_text())
    assert (manifest["format_version"], manifest["complete"], manifest["backend"]) == (1, True, "cpu")
    assert (manifest["sweep"]["name"], manifest["labels"]) == ("quick", {LABEL[1:]: LABEL})
    assert all(manifest[name] for name in ("method", "method_version", "torch", "python", "host", "soc"))
    assert set(manifest["health"]) == {"start", "end"}


def test_show_and_runs_print_the_store_in_every_format(first_run, cli, monkeypatch):
    monkeypatch.setenv("ACLBENCH_RESULTS", str(first_run[0] / "results"))
    narrowed = ["show", "--op", "tanh_", "--dtype", "half", "--case", "*/256*"]
    rows = cli(*narrowed, "--format", "json").rows
    assert [row["case_id"] for row in rows] == ["Tanh_/float16/256", "Tanh_/float16/256/warm"]
    assert (rows[0]["query_us"], rows[0]["inplace"], rows[0]["numel"]) == (None, True, 256)
    as_csv = list(csv.DictReader(io.StringIO(cli(*narrowed, "--format", "csv").out)))
    assert [float(row["device_us"]) for row in as_csv] == [row["device_us"] for row in rows]
    assert len(cli(*narrowed, "--format", "md").out.splitlines()) == 4
    assert [(run["ok"], run["complete"]) for run in cli("runs", "--format", "json").rows] == [(96, True)]
    assert "[red]<b>" in "".join(cli("runs").out.split())
    for selector, ops in (("*tanh", {"Tanh", "Hardtanh"}), ("unary", {"Tanh", "Sinh"})):
        assert {row["op"] for row in cli("show", "--op", selector, "--format", "json").rows} == ops
    assert cli("show", "--op", "Tahn").code == 2


def test_python_loads_and_plots_the_same_run(first_run, cli):
    results = first_run[0] / "results"
    rows = aclbench.load(results=results)
    assert len(rows) == len(aclbench.load("latest", results=results)) == 96
    assert len(aclbench.plot(rows, results=results)) == len(aclbench.plot(results=results, op="Sinh")) == 2
    drawn = cli("plot", "--results", results, "--image-format", "svg")
    assert [Path(line).suffix for line in drawn.out.splitlines() if Path(line).exists()] == [".svg", ".svg"]


@pytest.mark.usefixtures("few_rounds")
def test_every_case_that_the_rules_accept_is_right_on_the_cpu(cli):
    result = cli("run", contract_sweep.write(), "--no-plots", "--format", "json")
    assert "no NPU: no CANN was found" in result.err
    plan = aclbench.run("contract.yaml", dry_run=True)
    expected = dict(zip(plan["case_id"], plan["status"].replace("planned", "ok"), strict=True))
    assert {case: row["status"] for case, row in result.by_case.items()} == expected
    assert not [row for row in result.rows if "unchecked" in row["flags"]]
    assert all(row["reason"] and row["device_us"] is None for row in result.rows if row["status"] != "ok")
    assert result.by_case["Sinh/float16/0x16"]["gbps"] is None
    assert result.code == 0


def test_a_script_needs_no_main_guard_and_never_loads_torch():
    Path("script.py").write_text(
        "import sys, aclbench\n"
        "rows = aclbench.run('Tanh', dtype='f32', numel=64, device='cpu', peak_gbps=1e-6)\n"
        "print(*rows['status'], *set(rows['peak_source']), 'torch' in sys.modules)\n"
        "print(all('above_roof' in flags for flags in rows['flags']), callable(aclbench.run))\n"
    )
    assert (
        subprocess.check_output([sys.executable, "script.py"], text=True) == "ok ok user False\nTrue True\n"
    )


def test_a_run_with_nothing_to_measure_exits_3_and_keeps_its_rows(cli):
    result = cli("run", "Tanh", "--dtype", "float64,float32", "--numel", "2^50", "--format", "json")
    assert result.code == 3
    assert sorted(row["status"] for row in result.rows) == ["skipped"] * 2 + ["unsupported"] * 2
    assert "bytes" in result.by_case[f"Tanh/float32/{2**50}"]["reason"]


@pytest.mark.parametrize(("device", "cause"), [("npu", "no CANN"), ("npu:1", "no CANN"), ("cuda:63", "cuda")])
def test_a_named_device_never_falls_back(cli, device, cause):
    result = cli("run", "--device", device)
    assert (result.code, result.out) == (3, "")
    assert cause in result.err
    assert not list(Path().glob("results/*"))


def test_help_loads_no_heavy_library():
    heavy = {"pandas", "torch", "pyarrow", "numpy", "pydantic"}
    program = f"import sys, aclbench.cli; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


def test_ops_lists_entry_points_for_a_soc(cli):
    rows = cli("ops", "Tanh", "sinh_", "--soc", "310P3", "--format", "json").rows
    assert [(row["api"], row["inplace"], row["documented"]) for row in rows] == [
        ("aclnnTanh", False, False),
        ("aclnnInplaceTanh", True, False),
        ("aclnnInplaceSinh", True, True),
    ]
    assert rows[1]["dtypes"] == "float16,float32"
    assert max(map(len, cli("ops").out.splitlines())) <= 80
