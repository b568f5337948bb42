"""The recipes in examples/, run as cron and a CI runner run them, on the CPU."""

import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from ruamel.yaml import YAML

import aclbench
from aclbench.store.reader import Store
from stores import FIRST_NIGHT, case, store_run, timed

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"


@pytest.fixture
def checkout(tmp_path):
    """~/aclbench with a tiny sweep, and the variables that stand in for a host with a card."""
    folder = tmp_path / "aclbench"
    (folder / ".venv").mkdir(parents=True)
    (folder / ".venv/bin").symlink_to(Path(sys.executable).parent)
    (folder / "examples").symlink_to(EXAMPLES)
    (folder / "tiny.yaml").write_text("ops: [Tanh]\ndtypes: [float32]\nnumel: 4096\ninplace: no\n")
    (folder / "set_env.sh").write_text('export OMP_NUM_THREADS="1$UNSET_VARIABLE"\n')
    local = {
        "HOME": str(tmp_path),
        "SWEEP": "tiny.yaml",
        "DEVICE": "cpu",
        "CANN_ENV": str(folder / "set_env.sh"),
    }
    return folder, {**os.environ, **local}


def shell(command, folder, environment):
    return subprocess.run(
        ["sh", "-c", command], cwd=folder, env=environment, capture_output=True, text=True, timeout=300
    )


def cron(folder, environment):
    job = (EXAMPLES / "crontab").read_text().splitlines()[-1].split(maxsplit=5)[5]
    return shell(job, folder.parent, environment)


def test_a_first_night_by_cron_and_a_slow_one_in_ci(checkout):
    folder, environment = checkout
    results = folder / "results"
    assert "No verdict: 0 of 1 case judged" in cron(folder, environment).stdout, (
        folder / "nightly.log"
    ).read_text()
    (first,) = Store(results).runs
    assert first.manifest.environment["OMP_NUM_THREADS"] == "1"

    faster = timed(case("Tanh", "float32", 4096), aclbench.load(results=results)["device_us"][0] / 20)
    same = first.manifest.model_dump(include={"soc", "backend", "method", "labels"})
    for night in range(8):
        store_run(results, [faster], (first.manifest.time - FIRST_NIGHT).days - 1 - night, **same)
    environment["PATH"] = f"{folder / '.venv/bin'}{os.pathsep}{environment['PATH']}"
    environment |= {"ACLBENCH_RESULTS": str(results), "GITHUB_STEP_SUMMARY": "summary.md"}
    steps = YAML(typ="safe").load(EXAMPLES / "github-nightly.yml")["jobs"]["measure"]["steps"]
    done = [shell(step["run"], folder, environment) for step in steps if "run" in step]
    assert [step.returncode for step in done] == [1, 0], done[0].stderr
    assert "1 suspect again: 1 repeated" in (folder / "summary.md").read_text()
    assert ElementTree.parse(folder / "reports/junit.xml").getroot().get("failures") == "1"
    assert list(folder.glob("reports/plots/trend-*-cases.png"))


@pytest.mark.parametrize("broken", [{"SWEEP": "lost.yaml"}, {"CANN_ENV": "lost.sh"}])
def test_a_night_that_measures_nothing_does_not_report_the_last_one(checkout, broken):
    folder, environment = checkout
    for night in range(6):
        store_run(folder / "results", [timed(case(), 10)], night)
    (folder / "reports/plots").mkdir(parents=True)
    for name in ("check.md", "junit.xml", "history.txt", "plots/trend.png"):
        (folder / "reports" / name).write_text("Passed")
    assert "nothing was measured" in cron(folder, environment | broken).stdout
    assert [path.name for path in (folder / "reports").rglob("*.*")] == ["check.md"]
