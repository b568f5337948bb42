"""Imported files are read right or refused: quotes, grouped digits, encodings, dates and units."""

import csv
import io
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import aclbench
from aclbench.errors import InputError
from aclbench.importers.cells import Dates, Numbers, Shapes
from aclbench.importers.delimited import find_header, lines_of, read_rows
from aclbench.importers.profile.kernels import type_from_name
from aclbench.model import Outcome
from aclbench.textfile import read_text
from profiles import kernel, write_csv, write_kernels
from stores import case, store_run, timed

TABLE = "soc,op,dtype,shape,device_us"
# For each reader: the command, a header, and a row that takes a size and a note.
READERS = {
    "table": (["import"], f"{TABLE},reason", "910B3,Abs,fp32,{},7.5,{}"),
    "profile": (["import"], "Name,Type,Duration(us),Note", "Abs{},Abs,7.5,{}"),
    "ttk": (
        ["cases", "-o", "s.yaml"],
        "op_name;input_dtypes;input_shapes;note",
        "abs;('float32',);(({},),);{}",
    ),
}


def write(*lines, encoding="utf-8"):
    Path("t.csv").write_bytes("".join(f"{line}\n" for line in lines).encode(encoding))
    return "t.csv"


def read(cli, reader, notes, *flags, encoding="utf-8"):
    command, header, row = READERS[reader]
    rows = (row.format(size, note) for size, note in enumerate(notes, 1))
    return cli(*command, write(header, *rows, encoding=encoding), *flags)


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize(
    "notes",
    [
        ["", '"open', "", ""],
        ["", '"open', "", '"quoted"'],
        ["", '"open', "", 'a 19"'],
        ["", '"open', 'shut"', ""],
        ["", '"', '"', ""],
    ],
)
def test_a_quote_that_swallows_rows_is_refused_with_its_line(cli, reader, notes):
    result = read(cli, reader, notes)
    assert (result.code, "t.csv:3: a quote" in result.err) == (2, True)


@pytest.mark.parametrize("reader", READERS)
def test_a_note_of_several_lines_and_a_padded_one_cost_no_row(cli, reader):
    assert read(cli, reader, ['"one\n1,2,3,4,5,6,7\na,b,c,d,e,f"', '"padded"  ', 'a 19" rack']).code == 0
    if reader == "ttk":
        assert aclbench.cases("t.csv")["count"].sum() == 3
    else:
        assert aclbench.load()["calls"].fillna(1).sum() == 3


def test_an_exported_reason_with_lines_full_of_commas_imports_unchanged(cli):
    reason = (
        'failed, "x" is [1, 2, 3, 4, 5, 6, 7, 8]\nself, a, b, c, d, e, f, g, 1, 2, 3, 4\n'
        + "8," * 60
        + "\nend"
    )
    store_run(
        "theirs", [Outcome(case(), "error", reason), Outcome(case("Sinh"), "wrong", reason, {"device_us": 2})]
    )
    Path("t.csv").write_text(cli("show", "--results", "theirs", "--format", "csv").out, encoding="utf-8")
    aclbench.import_runs("t.csv")
    assert aclbench.load()["reason"].tolist() == [reason] * 2


def _split(text):
    header = find_header(text, lambda keys: {"op", "us"} <= keys)
    return list(read_rows(Path("t.csv"), lines_of(text), header, ["op"], ["us"]))


@given(
    st.lists(st.tuples(st.text('ab,;|\t"\r\n', max_size=12), st.integers(0, 99).map(str)), max_size=6),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_a_csv_writer_wrote_is_read_back(pairs, delimiter, quoting):
    rows, text = [[note, "Abs", us] for note, us in pairs], io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows([["note", "op", "us"], *rows])
    assert [cells for _, cells in _split(text.getvalue())] == rows


@given(
    st.lists(st.tuples(st.integers(0, 4), st.integers(0, 9)), max_size=4),
    st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_stray_quotes_give_every_row_or_a_line_number(strays, end):
    lines = ["a,Abs,5,b"] * 5
    for row, at in strays:
        lines[row] = f'{lines[row][:at]}"{lines[row][at:]}'
    try:
        found = [line for line, _ in _split(end.join(["x,op,us,y", *lines]))]
    except InputError as error:
        found = int(str(error).split(":")[1])
    assert found == [2, 3, 4, 5, 6] or found - 2 in dict(strays)


@given(st.integers(1, 10**12), st.lists(st.integers(1, 10**6), max_size=3), st.sampled_from(",;\t"))
def test_a_grouped_whole_number_is_read_right_or_refused(value, others, delimiter):
    cells = [f"{number:,}" for number in (value, *others)]
    numbers = Numbers(cells, delimiter)
    for reader, right in ((numbers.real, value), (numbers.whole, value), (Shapes(cells).read, ((value,),))):
        try:
            found = reader(cells[0])
        except InputError as error:
            found = right if str(value) in str(error) else error
        assert found == right


@pytest.mark.parametrize(
    ("cell", "shapes"),
    [
        ("2,048x32,768", ((2048, 32768),)),
        ("8x32,768+2,048", ((8, 32768), (2048,))),
        ("(32,768)", ((32, 768),)),
        ("(32, 768)", ((32, 768),)),
        ("[8,]", ((8,),)),
        ("()", ((),)),
        ("8,16", ((8, 16),)),
        ("32,768", None),
        ("(2,048, 8)", None),
        ("(32,768, 8)", None),
        ("8,2,048", None),
        ("8x4,16", None),
    ],
)
def test_commas_in_a_shape(cell, shapes):
    reader = Shapes([cell, "512", "4096"])
    if shapes:
        assert reader.read(cell) == shapes
    else:
        with pytest.raises(InputError, match="; write "):
            reader.read(cell)


def test_an_unquoted_grouped_time_does_not_pass_for_a_time_and_a_note(cli):
    name = write(f"{TABLE},reason", "910B3,Abs,fp32,8,3,456,", "910B3,Abs,fp32,9,7,")
    assert "t.csv:2: has 7 cells and the header has 6" in cli("import", name).err
    name = write("Name,Duration(us)", "Abs,7", "Abs,3,456")
    assert "t.csv:3: has 3 cells and the header has 2" in cli("import", name).err


def test_a_grouped_duration_is_settled_by_the_others_or_refused(cli):
    result = cli("import", write_kernels("k.csv", [kernel("Abs", 800), kernel("Abs", "3,456")]))
    assert 'k.csv:3: column Duration(us): "3,456" may be 3.456 or 3456' in result.err
    write_kernels("p/kernel_details.csv", [kernel("Abs", 0.5, "2,048"), kernel("Abs", "3,456", "2,048")])
    write_csv("p/api_statistic.csv", [["API Name", "Time(us)", "Count"], ["aclnnAbs", 2500, "1,250"]])
    aclbench.import_runs("p")
    assert aclbench.load()[["shape", "total_us", "launch_us"]].values.tolist() == [["2048", 3456.5, 2]]


def test_a_grouped_size_in_a_vendor_case_is_not_two_axes():
    name = write(READERS["ttk"][1], "abs;('float32',);((2,000),);", "abs;('float32',);((32,768),);")
    frame = aclbench.cases(name)
    assert frame["case_id"].dropna().tolist() == ["Abs/float32/32x768"]
    assert "grouped by commas" in frame["reason"].iloc[-1]


@pytest.mark.parametrize("reader", READERS)
def test_a_guess_that_is_not_unicode_is_told_once(cli, reader):
    err = read(cli, reader, ["温度偏高"], encoding="gbk").err
    assert (err.count("was read as GBK"), "--encoding" in err) == (1, True)
    assert "was read as" not in read(cli, reader, ["温度偏高"], "--encoding", "gbk", encoding="gbk").err
    assert "was read as" not in read(cli, reader, ["温度偏高"], encoding="utf-16").err
    assert '"klingon" is no encoding' in read(cli, reader, [""], "--encoding", "klingon").err


def test_the_encoding_that_is_named_is_the_one_used(cli):
    assert "t.csv:3: the byte" in read(cli, "table", ["", "測試"], "--encoding", "utf-8", encoding="big5").err
    aclbench.import_runs("t.csv", encoding="big5")
    assert aclbench.load()["reason"].iloc[1] == "測試"


@pytest.mark.parametrize(
    ("note", "encoding"),
    [("备注", "gbk"), ("有抖动", "gbk"), ("5 µs", "cp1252"), ("备注", "utf-16-le")],
)
@pytest.mark.parametrize("above", [0, 20_000])
def test_a_short_note_is_read_wherever_it_stands(note, encoding, above):
    lines = [TABLE, *["910B3,Abs,fp32,8,7.5,"] * above, f"910B3,Abs,fp32,8,7.5,{note}"]
    assert read_text(Path(write(*lines, encoding=encoding)), 2**22).split("\n")[-2] == lines[-1]


def test_a_file_that_passes_for_binary_is_read_once_its_encoding_is_named(cli):
    name = write(f"{TABLE},Note", "910B3,Abs,fp32,8,7.5,\x1b[0m")
    assert "is not text; name its encoding with --encoding" in cli("import", name).err
    assert cli("import", name, "--encoding", "utf-8").code == 0


def test_a_short_year_may_stand_first():
    with pytest.raises(InputError, match="write 2020-11-25 or 2025-11-20"):
        Dates(["25/11/20"]).read("25/11/20")
    assert str(Dates(["25/11/20", "5/11/20"]).read("25/11/20").date()) == "2020-11-25"


@pytest.mark.parametrize(("unit", "code"), [("ms", 2), ("NS", 2), ("毫秒", 2), ("µs", 0), ("vector", 0)])
def test_a_column_of_units_must_agree_with_device_us(cli, unit, code):
    result = cli("import", write(f"{TABLE},Unit", f"910B3,Abs,fp32,8,0.25,{unit}"))
    assert (result.code, "conflicts with the column device_us" in result.err) == (code, bool(code))


@pytest.mark.parametrize("us", [3e-315, 1.5e308])
def test_an_absurd_time_is_refused_and_one_already_stored_is_not_drawn(cli, us):
    result = cli("import", write(TABLE, f"910B3,Abs,fp32,8,{us}"))
    assert (result.code, "t.csv:2: column device_us" in result.err) == (2, True)
    store_run("results", [timed(case(), us), timed(case("Sinh"), 4)])
    assert cli("plot").code == 0
    profile = write_kernels("k.csv", [kernel("Abs", us), kernel("Abs", us), kernel("Abs", 1)])
    assert "left out 2 such rows" in cli("import", profile).err


def test_a_very_long_kernel_name_has_its_type():
    assert type_from_name("Abs" + "_1" * 500_000) == "Abs"
    assert type_from_name("Abs" + "_1" * 500_000 + "x").endswith("_1x")


def test_a_kernel_whose_type_says_in_place_is_found_by_that_name(cli):
    cli("import", write_kernels("k.csv", [kernel("InplaceAddRmsNorm", 5), kernel("AddRmsNorm", 6)]))
    rows = cli("show", "--op", "InplaceAddRmsNorm", "--format", "json").rows
    assert [row["op"] for row in rows] == ["InplaceAddRmsNorm"]
