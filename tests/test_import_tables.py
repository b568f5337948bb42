import csv
import io
import json
import shutil
from datetime import datetime, timezone
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import aclbench
from aclbench.errors import InputError
from aclbench.importers.cells import Dates, Numbers, Shapes
from aclbench.importers.table.runs import read_timings
from aclbench.importers.table.text import LIMIT_BYTES, read_table
from aclbench.model import Outcome
from aclbench.store.rows import make_row
from aclbench.store.writer import RunWriter
from stores import case, manifest, store_run, timed

HEADER = "soc,op,dtype,shape,device_us"
CLEAN = f"""{HEADER}
Ascend910B2,Tanh,float16,1024x1024,5.25
Ascend910B2,Sinh,float32,1048576,1234.5
Ascend910B2,我的算子,bfloat16,8x16,18
"""


def write(text, name="t.csv", encoding="utf-8"):
    Path(name).write_bytes(text.encode(encoding))
    return name


def rows_of(text, soc=None):
    return [row for arrival in read_timings(read_table(Path(write(text))), soc) for row in arrival.rows]


def stored():
    return sorted(path.name for path in Path("results").glob("*") if path.name != ".lock")


def test_a_table_gets_run_defaults_and_the_table_peak(cli):
    assert "1 operator outside the catalogue" in cli("import", write(CLEAN), "--label", "host=b").err
    rows = cli("show", "label:host=b", "--format", "json").by_case
    tanh = rows["Tanh/float16/1024x1024"]
    assert (tanh["source"], tanh["backend"], tanh["family"]) == ("table", "npu", "A2")
    assert (tanh["inplace"], tanh["cache"], tanh["status"], tanh["bytes"]) == (False, "cold", "ok", 2**22)
    assert (tanh["peak_gbps"], tanh["peak_source"]) == (1750, "table")
    assert tanh["gbps"] == pytest.approx(798.915, abs=0.001)
    assert rows["我的算子/bfloat16/8x16"]["bytes"] is None


def test_the_vendors_figure_above_the_peak_is_pointed_out_and_not_clipped(cli, shared):
    result = cli("import", shared / "data/soc_timings.csv")
    assert "Sigmoid/float16/8192x8192 at 1,888 GB/s" in result.err
    assert "roof of 1,750 GB/s (table peak)" in result.err
    row = cli("show", "soc:910B2", "--format", "json").by_case["Sigmoid/float16/8192x8192"]
    assert (round(row["gbps"]), row["flags"]) == (1888, "above_roof")
    assert aclbench.runs()["rows"].tolist() == [20, 20]


def _reversed(text):
    header, *lines = text.splitlines()
    return "\n".join([header, *reversed(lines)])


AS_SAVED = {
    "bom": (CLEAN, "utf-8-sig"),
    "utf-16 with tabs": (CLEAN.replace(",", "\t"), "utf-16"),
    "gbk": (CLEAN, "gbk"),
    "crlf": (CLEAN.replace("\n", "\r\n"), "utf-8"),
    "cr": (CLEAN.replace("\n", "\r"), "utf-8"),
    "decimal commas": (CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"), "utf-8"),
    "thousands": (CLEAN.replace("1234.5", '"1,234.50"').replace("1048576", '"1,048,576"'), "utf-8"),
    "headers": (CLEAN.replace(HEADER, " SoC, Operator ,Data Type,SHAPE,Device (µs)"), "utf-8"),
    "title": (f"Timings, by op and shape,,,\n\n{CLEAN}", "utf-8"),
    "empty rows": (CLEAN.replace("\n", "\n,,,,\n\n"), "utf-8"),
    "spellings": (CLEAN.replace("Ascend910B2,Tanh,float16", "910b2,aclnn\uff34anh,FP16"), "utf-8"),
    "sorted": (_reversed(CLEAN), "utf-8"),
    "joined": (CLEAN + CLEAN, "utf-8"),
    "json": (json.dumps(list(csv.DictReader(io.StringIO(CLEAN))), indent=1), "utf-8"),
    "json lines": ("\n".join(map(json.dumps, csv.DictReader(io.StringIO(CLEAN)))), "utf-8"),
}


@pytest.mark.parametrize("form", AS_SAVED)
def test_a_table_saved_another_way_is_the_same_run(form):
    text, encoding = AS_SAVED[form]
    first = aclbench.import_runs(write(CLEAN))
    again = aclbench.import_runs(write(text, "again.txt", encoding))
    assert again["run_id"].tolist() == first["run_id"].tolist() == stored()
    assert (first["stored"].item(), again["stored"].item()) == (True, False)


def test_other_figures_are_another_run_and_the_later_path_is_latest():
    aclbench.import_runs(write(CLEAN), write(CLEAN.replace("5.25", "5.26"), "b.csv"))
    assert aclbench.load("latest", op="Tanh")["device_us"].item() == 5.26
    assert aclbench.load("latest~1", op="Tanh")["device_us"].item() == 5.25


def test_rows_become_one_run_for_each_soc_and_time():
    lines = ["910B2,13/01/2026", "910B2,02/01/2026", "910B4,02/01/2026"]
    aclbench.import_runs(
        write("soc,date,op,dtype,shape,device_us\n" + "".join(f"{x},Tanh,fp16,8,2\n" for x in lines))
    )
    runs = aclbench.runs()
    assert [(soc, time.day) for soc, time in zip(runs["soc"], runs["time"], strict=True)] == [
        ("Ascend910B2", 2),
        ("Ascend910B4", 2),
        ("Ascend910B2", 13),
    ]


def test_one_run_id_on_two_socs_gives_two_runs():
    frame = aclbench.import_runs(write(f"run_id,{HEADER}\nn1,910B2,Tanh,fp16,8,2\nn1,910B4,Tanh,fp16,8,3\n"))
    assert frame["stored"].tolist() == [True, True]
    assert sorted(aclbench.load()["device_us"]) == [2, 3]


def test_the_flag_fills_in_only_a_missing_soc():
    rows = rows_of(f"{HEADER}\n,Tanh,fp16,8,2\nH100,Tanh,fp16,8,3\n", "Ascend910B3")
    assert [(row["soc"], row["backend"], row["api"], row["peak_gbps"]) for row in rows] == [
        ("Ascend910B3", "npu", "aclnnTanh", 1750),
        ("H100", None, None, None),
    ]


def test_optional_columns_make_the_same_id_as_run_does():
    text = f"""{HEADER},inplace,cache,attrs,layout
910B2,add_relu,half,8x16+16,2,TRUE,Warm,alpha=1.2,
910B2,aclnnInplaceHardtanh,fp32,"(4, 4)",2,,,"min=0, max=6",transposed
910B2,AddRelu,fp32,4,2,no,,alpha=1,
910B2,Tanh,float8_e4m3fn,4,2,,,,
"""
    assert [row["case_id"] for row in rows_of(text)] == [
        "AddRelu_/float16/8x16+16/alpha=1.2/warm",
        "Hardtanh_/float32/4x4/transposed/max=6,min=0",
        "AddRelu/float32/4",
        "Tanh/float8_e4m3fn/4",
    ]


def _measured_run(results):
    outcomes = [
        timed(case(), 0.1 + 0.2, query_us=1.234, samples=40, workspace_bytes=2**53 + 1),
        timed(case("AddRelu", "int32", attrs={"alpha": 2}, inplace=True, cache="warm"), 1e-7 / 3),
        Outcome(case("Sinh"), "error", '=HYPERLINK("x")\r\nline two, ; 中文 '),
        Outcome(case("Sinh", "float32"), "unsupported", "'+quoted"),
        Outcome(case("Hardtanh"), "ok", figures={"device_us": 2.5}, cautions={"noisy": "wide"}),
    ]
    return store_run(results, outcomes, labels={"series": "nightly"})


@pytest.mark.parametrize("form", ["csv", "json"])
def test_what_show_prints_imports_unchanged(cli, form):
    _measured_run("theirs")
    name = write(cli("show", "--results", "theirs", "--format", form).out, f"rows.{form}")
    assert cli("import", name).code == 0
    assert aclbench.load().equals(aclbench.load(results="theirs"))
    assert not cli("import", name, "--results", "theirs", "--format", "json").rows[0]["stored"]


def test_a_stored_id_with_other_figures_is_skipped_with_a_warning(cli):
    cli("import", write(f"run_id,{HEADER}\nn1,910B2,Tanh,fp16,8,2\n"))
    result = cli("import", write(f"run_id,{HEADER}\nn1,910B2,Tanh,fp16,8,3\n"))
    assert "give this one another run_id" in result.err
    assert aclbench.load()["device_us"].tolist() == [2]


@pytest.mark.parametrize("run_id", ["../up", "a/b", "a\\b", "..", ".hidden", "accepted", "latest", "x" * 300])
def test_a_run_id_never_leads_out_of_the_store(run_id, tmp_path):
    name = write(f"run_id,{HEADER}\n{run_id},910B2,Tanh,fp16,8,2\n")
    frame = aclbench.import_runs(name, name)
    assert stored() == frame["run_id"].tolist() != [run_id]
    assert {path.name for path in tmp_path.iterdir()} == {"results", name}
    assert len(aclbench.load(stored()[0])) == 1


@pytest.mark.parametrize(
    ("line", "told"),
    [
        ("910B2,Tanh,fp16,8,-1", 't.csv:3: column device_us: "-1" is negative'),
        ("910B2,Tanh,fp16,8,fast", 't.csv:3: column device_us: "fast" is not a number'),
        ("910B2,Tanh,fp16,8,NaN", 't.csv:3: column device_us: "NaN" is not a number'),
        ("910B2,Tanh,fp16,8,1e999", 't.csv:3: column device_us: "1e999" is not a number'),
        ("910B2,Tanh,fp16,8,0", 't.csv:3: column device_us: "0" is not a time'),
        ('910B2,Tanh,fp16,8,"1,234"', 't.csv:3: column device_us: "1,234" may be 1.234 or 1234'),
        ("910B2,Tanh,fp16,8,1,234.5", "t.csv:3: has 6 cells and the header has 5"),
        ("910B2,Tanh,flaot16,8,1", 't.csv:3: column dtype: unknown dtype "flaot16"; did you mean "float16"'),
        ("910B2,Tanh,fp16,8y8,1", "t.csv:3: column shape:"),
        ("910B2,Ta\tnh,fp16,8,1", 't.csv:3: column op: "Ta\\tnh" holds a line break or another'),
        ("910B2,,fp16,8,1", "t.csv:3: column op: the value is missing"),
        (",Tanh,fp16,8,1", "t.csv:3: column soc: the row names no SoC; fill it in, or give --soc"),
        ("910B2,Sinh,fp16,4,3", 't.csv:3: the case "Sinh/float16/4" is also on line 2'),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_stored_from_any_path(cli, line, told):
    result = cli("import", write(CLEAN, "good.csv"), write(f"{HEADER}\n910B2,Sinh,fp16,4,2\n{line}\n"))
    assert (result.code, result.out, stored()) == (2, "", [])
    assert told in result.err


@pytest.mark.parametrize(
    ("name", "text", "told"),
    [
        ("t.csv", "", "expected a timings table"),
        ("t.csv", "a,b\n1,2\n", "expected a timings table"),
        ("t.csv", "op,dtype,shape,ms\nTanh,fp16,8,2\n", "t.csv:1: has no column device_us"),
        ("t.csv", f"{HEADER}\n", "has no rows"),
        ("t.csv", f"{HEADER},Device us\n", "is there twice"),
        ("t.json", '[{"op": "Tanh",\n "dtype"', "t.json:2: malformed JSON"),
        ("t.json", "[1, 2]", "something other than a row object"),
        ("t.json", "[" * 100_000, "something other than a row object"),
        ("t.xlsx", "PK", "save the sheet as CSV"),
    ],
    ids=range(9),
)
def test_a_file_of_another_kind_is_refused(cli, name, text, told):
    result = cli("import", write(text, name))
    assert result.code == 2
    assert told in result.err


def test_a_file_over_the_limit_is_refused(cli):
    with open("big.csv", "wb") as file:
        file.write(CLEAN.encode() * 10_000)
        file.truncate(LIMIT_BYTES + 1)
    assert "over the limit of 64 MiB" in cli("import", "big.csv").err


def test_json_numbers_and_lists_are_read_as_json_means_them():
    row = {
        "soc": "910B2",
        "op": "AddRelu",
        "dtype": ["fp32", "bf16"],
        "shape": [[8, 1], [4]],
        "device_us": 1.234,
    }
    (read,) = rows_of(json.dumps([{**row, "attrs": {"alpha": 2}}]))
    assert (read["case_id"], read["device_us"]) == ("AddRelu/float32+bfloat16/8x1+4/alpha=2", 1.234)


def test_run_folders_are_copied_once_with_their_samples_and_manifest(cli):
    first = _measured_run("theirs")
    second = store_run("theirs", [timed(case(), 3)], night=1)
    assert cli("import", first.folder, "--label", "host=b").code == 0
    assert [row["stored"] for row in cli("import", "theirs", "--format", "json").rows] == [False, True]
    assert stored() == [first.id, second.id]
    assert aclbench.load().equals(aclbench.load(results="theirs"))
    assert aclbench.runs()["labels"].tolist() == ["series=nightly,host=b", ""]


def test_a_finished_run_takes_over_from_its_unfinished_copy(cli):
    described, outcomes = manifest(cases=2), [timed(case(), 1), timed(case("Sinh"), 2)]
    with RunWriter.create(Path("theirs"), described, [outcome.case for outcome in outcomes]) as writer:
        writer.append([(make_row(described, outcomes[0]), ())])
        assert "incomplete: 1 of 2" in cli("import", "theirs").err
        writer.append([(make_row(described, outcomes[1]), ())])
        writer.finish()
    cli("import", "theirs")
    assert aclbench.load()["device_us"].tolist() == [1, 2]


@pytest.mark.parametrize("damage", ["rows", "id"])
def test_one_bad_run_folder_stops_them_all(cli, damage):
    _measured_run("theirs")
    bad = store_run("theirs", [timed(case(), 3)], night=1)
    if damage == "rows":
        (bad.folder / "results.parquet").write_bytes(b"PAR1")
    else:
        path = bad.folder / "manifest.json"
        path.write_text(path.read_text().replace(bad.id, "../up"))
    result = cli("import", "theirs")
    assert (result.code, stored()) == (2, [])
    assert bad.id in result.err


def test_a_failed_write_leaves_no_run(cli, monkeypatch):
    _measured_run("theirs")

    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(shutil, "copyfile", full)
    assert "No space left" in cli("import", write(CLEAN), "theirs").err
    assert stored() == []


@given(st.floats(min_value=0, allow_infinity=False))
def test_every_float_is_read_back_exactly(value):
    assert Numbers([repr(value)], ",").real(repr(value)) == value


@given(st.integers(0, 10**11), st.sampled_from([",.", ".,", " ,", "'.", "\u202f,"]))
def test_grouped_numbers_are_read_in_any_locale(hundredths, marks):
    text = f"{hundredths / 100:,.2f}".translate(str.maketrans(",.", marks))
    assert Numbers([text], ";").real(text) == hundredths / 100


@given(st.text("0123456789,.-+e/: xT", max_size=24) | st.text(max_size=8))
def test_any_cell_gives_a_value_or_a_message(text):
    numbers = Numbers([text], ";")
    for read, kind in (
        (numbers.real, float),
        (numbers.whole, int),
        (Shapes([text]).read, tuple),
        (Dates([text]).read, datetime),
    ):
        try:
            value = read(text)
        except InputError:
            continue
        assert isinstance(value, kind)


def test_other_cells_settle_an_ambiguous_one():
    assert Numbers(["1,234", "5.3"], ",").real("1,234") == 1234
    assert Numbers(["1,234", "5,3"], ";").real("1,234") == 1.234
    assert Numbers(["1.234", "5,3"], ";").real("1.234") == 1234
    assert Shapes(["65,536", "4,096"]).read("65,536") == ((65536,),)
    assert Shapes(["128,128", "1024,1024"]).read("128,128") == ((128, 128),)
    with pytest.raises(InputError, match="write 65536 or 65x536"):
        Shapes(["65,536", "8x8"]).read("65,536")
    with pytest.raises(InputError, match="write 2026-02-01 or 2026-01-02"):
        Dates(["01/02/2026"]).read("01/02/2026")


@pytest.mark.parametrize(
    "text",
    [
        "2026-03-14T12:00:00Z",
        "2026-03-14 20:00:00+08:00",
        "2026-03-14 20:00 UTC+8",
        "2026/3/14 12:00",
        "14.03.2026 12:00",
        "3/14/26 12:00 PM",
        "14 March 2026 12:00",
        "2026年3月14日 12:00",
        "46095.5",
        "1773489600",
    ],
)
def test_dates_are_read_in_any_usual_spelling(text):
    assert Dates([text]).read(text) == datetime(2026, 3, 14, 12, tzinfo=timezone.utc)
