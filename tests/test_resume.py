"""Which run `--resume` takes, whose Python it imports, and what it plans."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import pytest

import aclbench
from aclbench.errors import DeviceError
from aclbench.execution.request import make_request
from aclbench.options import Options
from aclbench.store.rows import make_row
from aclbench.store.writer import RunWriter, write_manifest
from stores import case, manifest, store_run, timed

OPERATOR = "{name: Mine, arguments: [input x, output y], output: x, reference: 'mine:same'}"
MODULE = "import pathlib\npathlib.Path(__file__).with_name('imported').touch()\ndef same(x):\n    return x\n"
FLAGS = {"dtype": "float32", "numel": "1,2,3", "inplace": "no"}


def ops_file(folder="code", key="reference"):
    Path(folder).mkdir()
    Path(folder, "mine.py").write_text(MODULE)
    Path(folder, "ops.yaml").write_text(OPERATOR.replace("reference", key))
    return f"{folder}/ops.yaml"


def unfinished(results, *targets, night=0, ops=None, shard=None, **fields):
    """A run that has its first row."""
    plan = make_request(targets, {"ops_file": ops, "shard": shard, **FLAGS}).plan()
    for trace in Path().glob("*/imported"):
        trace.unlink()
    described = manifest(
        night, cases=len(plan.cases), sweep=plan.sweep, shard=plan.shard, options=asdict(Options()), **fields
    )
    with RunWriter.create(Path(results), described, plan.cases) as writer:
        writer.append([(make_row(described, timed(plan.cases[0], 2.0), plan.catalogue), ())])
    return writer


def imported():
    return [trace.parent.name for trace in Path().glob("*/imported")]


@pytest.fixture(autouse=True)
def _no_worker(monkeypatch):
    def cards(*_):
        raise DeviceError("got as far as the device")

    monkeypatch.setattr("aclbench.execution.host.Cards", cards)


@pytest.mark.parametrize("folder", ["code", os.fsdecode("算子".encode("gbk"))], ids=["ascii", "gbk"])
def test_a_run_started_in_this_store_needs_no_file(cli, folder):
    unfinished("results", ops=ops_file(folder))
    Path(folder, "ops.yaml").unlink()
    assert "as far as the device" in cli("run", "--resume").err
    assert imported() == [folder]


@pytest.mark.parametrize("way", ["import", "copy", "move", "folder", "old", "edited", "cluster"])
def test_no_other_run_imports_its_python_unasked(cli, way):
    cluster = {"address": "127.0.0.1:1", "command": "a"} if way == "cluster" else None
    run = unfinished("results" if way in ("old", "edited") else "theirs", ops=ops_file(), cluster=cluster)
    reference = run.folder if way == "folder" else run.manifest.run_id
    if way == "import":
        cli("import", "theirs")
    elif way in ("copy", "cluster"):
        shutil.copytree("theirs", "results")
    elif way == "move":
        Path("theirs").rename("results")
    elif way == "old":
        (run.folder / ".started").unlink()
    elif way == "edited":
        run.manifest.sweep.operators[0]["reference"] = "mine:other"
        write_manifest(run.folder, run.manifest)
    for given in ([reference], [reference, "--check"], [])[: 3 - (way in ("import", "folder"))]:
        if cluster:  # refused before the address is looked at
            given = [*given[:1], "--cluster", cluster["address"]]
        result = cli("run", "--resume", *given)
        assert (result.code, 'add --ops-file FILE (it was "ops.yaml"' in result.err) == (2, True), result.err
    assert len(cli("run", "--resume", reference, "--dry-run", "--format", "json").rows) == 2
    assert imported() == []


@pytest.mark.parametrize("way", ["started", "copy", "edited"])
def test_a_function_for_the_inputs_is_under_the_rule_for_references(cli, way):
    run = unfinished("theirs" if way == "copy" else "results", ops=ops_file(key="prepare"))
    if way == "copy":
        shutil.copytree("theirs", "results")
    elif way == "edited":
        run.manifest.sweep.operators[0]["prepare"] = "mine:other"
        write_manifest(run.folder, run.manifest)

    asked = 'would import the Python "mine:' in cli("run", "--resume").err
    assert (asked, imported()) == ((False, ["code"]) if way == "started" else (True, []))
    told = cli("run", "--resume", "--ops-file", ops_file("own", "prepare")).err
    assert ("not defined as it was" if way == "edited" else "as far as the device") in told
    assert ("own" in imported()) == (way != "edited")


def test_a_copy_put_at_the_very_path_was_not_started_there(cli):
    unfinished("results", ops=ops_file())
    Path("results").rename("theirs")
    shutil.copytree("theirs", "results")
    assert ("--ops-file" in cli("run", "--resume").err, imported()) == (True, [])


@pytest.mark.parametrize("in_sweep", [False, True])
def test_naming_a_file_allows_its_code_and_not_the_manifests(cli, in_sweep):
    unfinished("theirs", ops=ops_file())
    shutil.copytree("theirs", "results")
    named = ["--ops-file", ops_file("own")]
    if in_sweep:
        Path("own/sweep.yaml").write_text("operators: [ops.yaml]\nops: [Mine]\n")
        named = ["own/sweep.yaml", *(f"--{flag}={value}" for flag, value in FLAGS.items())]
    assert "as far as the device" in cli("run", *named, "--resume").err
    assert imported() == ["own"]
    Path("own/ops.yaml").write_text(OPERATOR.replace("output: x", "output: x, range: 1..2"))
    assert "not defined as it was" in cli("run", *named, "--resume").err
    assert imported() == ["own"]


def test_the_check_of_a_complete_run_imports_nothing_unasked(cli):
    plan = make_request((), {"ops_file": ops_file(), **FLAGS}).plan()
    Path("code/imported").unlink()
    for night in range(8):
        outcomes = [timed(one, 20.0 if night == 7 else 10.0) for one in plan.cases]
        store_run("results", outcomes, night, sweep=plan.sweep, options=asdict(Options()))
    check = "run", "--resume", "latest", "--check", "--no-plots"
    refused = cli(*check)
    assert (refused.code, "add --ops-file" in refused.err, imported()) == (2, True, [])
    assert "as far as the device" in cli(*check, "--ops-file", "code/ops.yaml").err


def test_a_bare_resume_never_takes_an_imported_run(cli):
    theirs = unfinished("theirs", "Sinh", night=1).manifest.run_id
    cli("import", "theirs")
    refused = cli("run", "--resume")
    assert (refused.code, f"give --resume {theirs}" in refused.err) == (2, True)
    assert "as far as the device" in cli("run", "--resume", theirs).err
    unfinished("results", "Tanh")
    assert set(aclbench.run(resume=True, dry_run=True)["op"]) == {"Tanh"}


@pytest.mark.parametrize("complete", [False, True])
def test_a_newer_run_stops_a_bare_resume_only_if_it_may_be_the_one_meant(cli, complete):
    unfinished("results", "Tanh")
    newer = (
        store_run("results", [timed(case(), 2)], 1) if complete else unfinished("results", "Sinh", night=1)
    )
    (newer.folder / "manifest.json").write_text('{"format_version": 2}')
    assert cli("run", "--resume", "--dry-run").code == (0 if complete else 2)


def test_a_dry_run_plans_the_rest_and_changes_nothing(cli):
    run = unfinished("results", "Sinh")
    before = {path: path.read_bytes() for path in run.folder.iterdir()}
    program = [sys.executable, "-X", "importtime", "-m", "aclbench", "run", "--resume", "--dry-run"]
    done = subprocess.run([*program, "--format", "json"], capture_output=True, text=True, check=True)
    assert [(row["case_id"], row["soc"], row["status"]) for row in json.loads(done.stdout)] == [
        (f"Sinh/float32/{n}", "Ascend910B3", "planned") for n in (2, 3)
    ]
    assert "torch" not in {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert list(aclbench.run(resume=run.manifest.run_id, dry_run=True)["numel"]) == [2, 3]
    assert "other cases" in cli("run", "Tanh", "--resume", "--dry-run").err
    assert "drop the flag" in cli("run", "--resume", "--dry-run", "--soc", "310P3").err
    assert {path: path.read_bytes() for path in run.folder.iterdir()} == before


def test_a_dry_run_of_a_complete_run_plans_nothing(cli):
    store_run("results", [timed(case(), 2)])
    result = cli("run", "--resume", "--dry-run")
    assert (result.code, "already complete" in result.err) == (0, True)
    assert aclbench.run(resume=True, dry_run=True).empty


def test_a_dry_run_plans_each_run_of_a_clusters_command():
    for soc in ("Ascend910B3", "Ascend310P3"):
        unfinished("results", "Tanh", soc=soc, cluster={"command": "a"})
    planned = aclbench.run(resume=True, dry_run=True, cluster="127.0.0.1:1")
    assert sorted(planned["soc"]) == ["Ascend310P3"] * 2 + ["Ascend910B3"] * 2


def test_a_shard_alone_picks_the_run_whatever_its_sweep():
    first, _ = (unfinished("results", "Tanh", "Sinh", "Abs", night=i, shard=(i, 2)) for i in (1, 2))
    rest = aclbench.run(resume=True, dry_run=True, shard="1/2")
    assert list(rest["case_id"]) == [one.id for one in first.plan()[1:]]
