"""Finding runs, surviving damage, and opening what earlier releases stored."""

import csv
import io
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import aclbench
from aclbench.errors import InputError
from aclbench.model import Outcome
from aclbench.render import formats
from aclbench.store import journal
from aclbench.store.reader import Store
from aclbench.store.rows import make_row
from aclbench.store.schema import to_table
from aclbench.store.writer import RunWriter
from aclbench.textfile import unguard_cell
from stores import case, manifest, store_run, timed

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture
def three():
    one = [timed(case(), 2.0)]
    return [
        store_run("results", one, 0, "Ascend910B3", run_id="zz-first", labels={"series": "a=b"}),
        store_run("results", one, 1, "Ascend310P3", run_id="aa-second"),
        store_run("results", one, 2, "Ascend910B3", run_id="aa-third"),
        store_run("results", one, 3, "Ascend910B3", run_id="again", labels={"confirms": "aa-third"}),
    ]


@pytest.mark.usefixtures("three")
@pytest.mark.parametrize(
    ("reference", "run_id"),
    [
        ("latest", "aa-third"),
        ("latest~2", "zz-first"),
        ("soc:910b3", "aa-third"),
        ("soc:Ascend310P3", "aa-second"),
        ("label:series=a=b", "zz-first"),
        ("label:confirms=aa-third", "again"),
        ("aa-s", "aa-second"),
        ("results/zz-first/", "zz-first"),
    ],
)
def test_a_run_is_found_by_time_and_confirmations_are_skipped(reference, run_id):
    assert Store().find(reference).id == run_id


@pytest.mark.usefixtures("three")
@pytest.mark.parametrize(
    ("reference", "words"),
    [
        ("latest~3", "only 3"),
        ("aa", "fits 2 runs"),
        ("soc:910B4", "Ascend910B3"),
        ("label:x=y", "label"),
        ("qq", "aclbench runs"),
    ],
)
def test_a_reference_to_no_run_exits_2(cli, reference, words):
    result = cli("show", reference)
    assert (result.code, words in result.err) == (2, True)


def test_an_empty_store(cli):
    assert aclbench.load().empty
    assert cli("runs", "--format", "json").rows == []
    assert (cli("show").code, cli("plot").code) == (3, 3)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("manifest.json", b'{"run_'),
        ("manifest.json", b"[]"),
        ("manifest.json", None),
        ("results.parquet", b"PAR1"),
        ("results.parquet", None),
    ],
)
def test_one_damaged_run_costs_a_warning(three, caplog, name, content):
    path = three[1].folder / name
    path.unlink()
    if content:
        path.write_bytes(content)
    assert list(aclbench.load()["run_id"]) == ["zz-first", "aa-third", "again"]
    assert f"aa-second/{name}" in caplog.text


def test_joining_stores_is_copying_folders(three):
    other = store_run("elsewhere", [timed(case(), 3.0)], 1.5)
    shutil.copytree("elsewhere", "results", dirs_exist_ok=True)
    shutil.copytree(three[0].folder, "results/zz-first (copy)")
    assert list(aclbench.runs()["run_id"]) == ["zz-first", "aa-second", other.id, "aa-third", "again"]


@pytest.mark.parametrize("known", [True, False])
def test_a_newer_format_blocks_only_its_own_run(cli, known):
    old, newer = (store_run("results", [timed(case(), 2.0)], night) for night in (0, 1))
    path = newer.folder / "manifest.json"
    fields = json.loads(path.read_text()) if known else {"sweep": {"operators": [{}]}}
    path.write_text(json.dumps({**fields, "format_version": 99}))
    before = {file.name: file.read_bytes() for file in newer.folder.iterdir()}

    for refused in (
        ["show"],
        ["show", newer.id],
        ["show", newer.folder],
        ["merge", newer.id],
        ["run", "--resume"],
        ["import", newer.folder],
    ):
        result = cli(*refused)
        assert (result.code, "format 99" in result.err, "format 1; upgrade" in result.err) == (2, True, True)
    with pytest.raises(InputError, match=r"format 99.*format 1; upgrade"):
        aclbench.load("latest")
    assert list(aclbench.load()["run_id"]) == list(aclbench.load("latest~1")["run_id"]) == [old.id]

    other = store_run("theirs", [timed(case(), 3.0)], -1)
    for fine in (
        ["runs"],
        ["show", old.id],
        ["history", "--no-plots"],
        ["prune", "--keep", "0", "--older-than", "0"],
        ["import", other.folder],
        ["import", "results", "--results", "copy"],
    ):
        result = cli(*fine)
        assert (result.code, newer.id in result.err) == (0, True), result.err
    assert list(aclbench.runs("copy")["run_id"]) == [other.id, old.id]
    assert {file.name: file.read_bytes() for file in newer.folder.iterdir()} == before


def test_a_good_copy_stands_for_a_folder_with_a_damaged_manifest(three):
    shutil.copytree(three[2].folder, "results/copy")
    (three[2].folder / "manifest.json").write_text("")
    assert Store().find("latest").id == "aa-third"


def test_a_journal_cut_at_any_byte_gives_its_whole_lines(caplog):
    cases, described = [case(numel=n) for n in (1, 2)], manifest(cases=2)
    with RunWriter.create(Path("results"), described, cases) as writer:
        writer.append((make_row(described, timed(one, 2.0)), ()) for one in cases)
        assert writer.plan() == cases
    journal = writer.folder / "journal.jsonl"
    whole = journal.read_bytes()
    for length in range(0, len(whole), 37):
        journal.write_bytes(whole[:length] + b"\0" * (length % 2))
        assert len(aclbench.load()) == whole[:length].count(b"\n")
    assert "cut-off line" in caplog.text


def test_the_roof_flags_cold_rows_and_clips_nothing():
    described = manifest(peak_gbps=1.0, peak_source="table")
    cold, warm = (make_row(described, timed(case(cache=cache), 2.0)) for cache in ("cold", "warm"))
    assert (cold["gbps"], cold["peak_share"], cold["flags"], warm["flags"]) == (
        2.048,
        2.048,
        "above_roof",
        "",
    )


def test_format_1_opens_whole():
    rows = aclbench.load(results=FIXTURES / "format-1")
    runs = aclbench.runs(FIXTURES / "format-1")
    assert list(zip(runs["complete"], runs["rows"], runs["cases"], strict=True)) == [
        (True, 4, 4),
        (False, 2, 4),
    ]
    stored = pd.read_parquet(FIXTURES / "format-1" / runs["run_id"][0] / "results.parquet")
    assert list(formats.records(rows[:4][stored.columns])) == list(formats.records(stored))
    assert aclbench.load_samples(runs["run_id"][0], FIXTURES / "format-1")["case_id"].nunique() == 3
    unfinished = Store(FIXTURES / "format-1").find()
    assert len(RunWriter(unfinished.folder, unfinished.manifest).plan()) == 4


@given(
    st.text(st.characters(exclude_categories=["Cs", "Cc"]), min_size=1)
    | st.text("'=+-@\t\r\n \"a,", min_size=1)
)
def test_text_survives_csv_and_is_never_a_formula(text):
    file = io.StringIO(newline="")
    formats.write_csv(pd.DataFrame({"a": [text], "b": [1]}), file)
    file.seek(0)
    (_, (cell, _)) = csv.reader(file)
    assert not cell.lstrip().startswith(("=", "+", "-", "@"))
    assert unguard_cell(cell) == text


def test_a_reason_stays_text_in_markdown_and_on_a_terminal(cli):
    store_run("results", [Outcome(case(), "error", "a|b <img> [x](y) [red]\x1b[2J\nnext")])
    assert r"a\|b &lt;img&gt; \[x\](y) \[red\] \[2J<br>next" in cli("show", "--format", "md").out
    assert "[x](y) [red] [2J" in cli("show").text


def test_an_undeclared_column_is_an_error_and_a_later_releases_is_passed_over(tmp_path):
    row, path = make_row(manifest(), timed(case(), 2.0)), tmp_path / "journal.jsonl"
    for store in (lambda row: to_table([row]), lambda row: journal.append(path, [(row, ())])):
        with pytest.raises(KeyError, match="devcie_us is not declared"):
            store({**row, "devcie_us": 1})
    path.write_text(json.dumps({"row": {**row, "newer": 1}, "samples": []}, default=str))
    assert to_table(row for row, _ in journal.read(path))["device_us"].to_pylist() == [2.0]


def test_runs_with_steps_operators_and_a_profile_open_whole(cli):
    folder = FIXTURES / "format-1-b2674f5"
    runs = aclbench.runs(folder)
    assert list(zip(runs["source"], runs["rows"], strict=True)) == [("profile", 2), ("measured", 3)]
    for run in runs["run_id"]:
        stored, rows = pd.read_parquet(folder / run / "results.parquet"), aclbench.load(run, results=folder)
        assert list(formats.records(rows[stored.columns])) == list(formats.records(stored))
        assert not Store(folder).find(run).manifest.altered
    step = aclbench.steps("latest", results=folder)
    assert list(step["total_us"]) == [pytest.approx(rows["total_us"].sum())]
    assert Store(folder).find().manifest.definition_digests.keys() == {"Twice"}
    assert "Tanh" in cli("compare", *runs["run_id"], "--results", folder).text
