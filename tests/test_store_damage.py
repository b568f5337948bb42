"""Flipped bits, repairs by `import` and `merge`, drafts, and imports at the same time."""

import json
import os
import random
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from threading import Barrier

import pytest

import aclbench
from aclbench.model import Sample
from aclbench.store import drafts
from aclbench.store.manifest import Damaged, NewerFormat, read_manifest
from aclbench.store.reader import open_run
from aclbench.store.rows import make_row
from aclbench.store.writer import RunWriter
from aclbench.sweep.shards import Shard
from stores import case, manifest, store_run, timed

SAMPLES = [Sample(0, 2.5, 1.0, 3.0, False), Sample(1, 2.6, 1.1, 3.1, False)]
OUTCOMES = [replace(timed(case(numel=n), 1.1 * n), samples=SAMPLES) for n in range(1, 9)]


def flips(path, count):
    """The file with one bit flipped, at each of `count` seeded places."""
    whole = path.read_bytes()
    for bit in random.Random(0).sample(range(8 * len(whole)), min(count, 8 * len(whole))):
        changed = bytearray(whole)
        changed[bit // 8] ^= 1 << bit % 8
        path.write_bytes(changed)
        yield bit
    path.write_bytes(whole)


def flip(path):
    next(flips(path, 1))


def shards():
    whole = [outcome.case for outcome in OUTCOMES]
    return [
        store_run("results", [o for o in OUTCOMES if part.holds(o.case)], shard=part.describe(whole)).id
        for part in (Shard(1, 2), Shard(2, 2))
    ]


@pytest.mark.parametrize("merged", [False, True])
@pytest.mark.parametrize("name", ["results.parquet", "samples.parquet"])
def test_every_flipped_bit_of_a_table_is_found(name, merged):
    run_id = aclbench.merge(shards())["run_id"][0] if merged else store_run("results", OUTCOMES).id
    run = open_run(Path("results", run_id))
    for _ in flips(run.folder / name, 500):
        with pytest.raises(Damaged, match=f"{name}.*checksum"):
            run.rows(["case_id"]) if name == "results.parquet" else run.samples()
    assert run.damage() is None


def test_no_flipped_bit_changes_a_manifest_silently():
    run = store_run("results", OUTCOMES, labels={"series": "nightly"})
    fields = set(type(run.manifest).model_fields) - {"checksum"}
    for _ in flips(run.folder / "manifest.json", 1500):
        try:
            read = read_manifest(run.folder)
        except (Damaged, NewerFormat):
            continue
        assert read.altered or read.model_dump(include=fields) == run.manifest.model_dump(include=fields)


def test_an_edited_manifest_costs_a_warning_until_its_checksum_is_removed(cli):
    path = store_run("results", OUTCOMES, labels={"series": "nigthly"}).folder / "manifest.json"
    path.write_text(path.read_text().replace("nigthly", "nightly"))
    assert "edited or damaged" in cli("show", "label:series=nightly").err
    path.write_text("\r\n".join(line for line in path.read_text().splitlines() if '"checksum"' not in line))
    assert cli("runs").err == ""


def test_no_flipped_bit_changes_a_journal_or_a_plan():
    described = manifest(cases=2)
    with RunWriter.create(Path("results"), described, [o.case for o in OUTCOMES[:2]]) as writer:
        writer.append((make_row(described, o), o.samples) for o in OUTCOMES[:2])
    run = open_run(writer.folder)
    rows, samples = run.rows().to_pylist(), run.samples().to_pylist()
    for _ in flips(run.folder / "journal.jsonl", 400):
        assert all(row in rows for row in run.rows().to_pylist())
        assert all(sample in samples for sample in run.samples().to_pylist())
    for _ in flips(run.folder / "plan.jsonl", 50):
        with pytest.raises(Damaged):
            writer.plan()


@pytest.mark.parametrize(
    ("name", "harm"),
    [
        ("results.parquet", flip),
        ("results.parquet", Path.unlink),
        ("samples.parquet", flip),
        ("manifest.json", Path.unlink),
        ("manifest.json", lambda path: path.write_text(path.read_text().replace("910B3", "910B2", 2))),
        ("manifest.json", lambda path: path.write_text(path.read_text().replace('"npu"', '"npw"'))),
    ],
)
def test_importing_a_good_copy_repairs_a_run(cli, name, harm):
    good = store_run("theirs", OUTCOMES)
    cli("import", "theirs", "--label", "host=b")
    harm(Path("results", good.id, name))
    assert cli("import", "theirs", "--format", "json").rows[0]["stored"]
    assert aclbench.load("latest").equals(aclbench.load(results="theirs"))
    assert len(aclbench.load_samples()) == 16
    listed = cli("runs", "--format", "json")
    assert (listed.err, listed.rows[0]["labels"]) == ("", "" if name == "manifest.json" else "host=b")
    assert not cli("import", "theirs", "--format", "json").rows[0]["stored"]


def test_a_table_repairs_the_rows_and_keeps_the_rest_unless_it_is_only_a_part(cli):
    run = store_run("results", OUTCOMES, cann="8.5.0")
    Path("all.csv").write_text(cli("show", "--format", "csv").out)
    Path("part.csv").write_text(cli("show", "--case", "*/1", "--format", "csv").out)
    flip(run.folder / "results.parquet")
    assert "only part" in cli("import", "part.csv").err
    assert "Repaired run" in cli("import", "all.csv").err
    assert list(aclbench.load()["device_us"]) == [o.figures["device_us"] for o in OUTCOMES]
    assert (aclbench.runs()["cann"][0], len(aclbench.load_samples())) == ("8.5.0", 16)
    assert len(list(Path("results").glob(f".{run.id}.damaged-*/results.parquet"))) == 1


def test_a_pruned_run_is_not_damaged(cli):
    store_run("theirs", OUTCOMES)
    cli("import", "theirs")
    assert len(aclbench.prune(older_than=0, keep=0)) == 1
    assert not cli("import", "theirs", "--format", "json").rows[0]["stored"]
    assert (len(aclbench.load()), len(aclbench.load_samples())) == (8, 0)


def test_merging_again_repairs_a_merged_run():
    ids = shards()
    rows = aclbench.merge(ids)
    flip(Path("results", rows["run_id"][0], "results.parquet"))
    assert aclbench.merge(ids).equals(rows)


def test_import_never_overwrites_a_newer_run(cli):
    good = store_run("theirs", OUTCOMES)
    shutil.copytree("theirs", "results")
    (path := Path("results", good.id, "manifest.json")).write_text('{"format_version": 2}')
    assert f"skipped run {good.id}" in cli("import", "theirs").err
    assert json.loads(path.read_text()) == {"format_version": 2}


def test_a_run_that_import_passes_over_is_named(cli):
    good, bare, hidden = (store_run("theirs", OUTCOMES, night) for night in range(3))
    for table in bare.folder.glob("*.parquet"):
        table.unlink()
    hidden.folder.rename("theirs/.old")
    Path("theirs/linked").symlink_to(store_run("elsewhere", OUTCOMES, 4).folder.resolve())
    Path("theirs/app").mkdir()
    Path("theirs/app/manifest.json").write_text('{"name": "another tool"}')
    result = cli("import", "theirs", "--format", "json")
    assert [row["run_id"] for row in result.rows] == [good.id]
    assert result.err.count("passed over") == 3
    for words in (f"{bare.id}: has a run's manifest but no results", ".old: is hidden", "linked: is a link"):
        assert words in result.err


def test_stale_drafts_are_cleared_and_live_ones_stay():
    results = Path("results")
    program = (
        "import os, pathlib; from aclbench.store.drafts import staging\n"
        "with staging(pathlib.Path('results')) as draft: (draft / 'run').mkdir(); os._exit(0)"
    )
    with drafts.staging(results) as live:
        (live / "run").mkdir()
        with subprocess.Popen([sys.executable, "-c", program]) as killed:
            pass
        assert len(list(results.glob(".*.part"))) == 2
        # The first release's drafts have no lock.
        old, recent, slow = (
            results / f".{n}.part" for n in (f"a.{killed.pid}", f"b.{killed.pid}", f"c.{os.getpid()}")
        )
        for draft in (old, recent, slow):
            draft.mkdir()
        for draft in (old, slow, live / "run", live):
            os.utime(draft, (0, 0))
        store_run(results, OUTCOMES)
        assert set(results.glob(".*.part")) == {live, recent, slow}


@pytest.mark.parametrize("source", ["theirs", "table.csv"])
def test_identical_imports_at_once_all_succeed_and_store_one_run(source):
    store_run("theirs", OUTCOMES)
    Path("table.csv").write_text("op,dtype,shape,device_us,soc\nTanh,float16,64,2.5,Ascend910B3\n")
    together = Barrier(4)

    def one(_):
        together.wait()
        return aclbench.import_runs(source, progress=False)["stored"][0]

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(one, range(4))) == [False, False, False, True]
    assert len(list(Path("results").glob("*/manifest.json"))) == 1
