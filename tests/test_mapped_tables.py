"""Tables with other headings: `--column` and `--fill`."""

from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

import aclbench
from aclbench.errors import InputError
from aclbench.importers.table.mapping import Mapped, parse_column_map
from aclbench.importers.table.timeunits import unit_in_heading

PUBLISHED = (
    "Results of 2026",
    "routine,library,score_unit,width,p50,card",
    "Tanh,ours,ms,512,0.007,910B3",
    "Tanh,theirs,ms,512,1.1,910B3",
)
COLUMNS = {"op": "routine", "impl": "library", "shape": "width", "device_us": "p50:ms", "soc": "card"}
FILL = {"op": "Abs", "dtype": "fp32", "shape": "8", "soc": "910B3"}


def write(*lines):
    Path("t.csv").write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return "t.csv"


def stored(*columns):
    return aclbench.load()[list(columns)].values.tolist()


def test_a_published_table_is_refused_with_its_headings_and_read_with_the_flags(cli):
    refused = cli("import", write(*PUBLISHED))
    assert refused.code == 2
    for part in (
        "t.csv:2: has no column op",
        '"score_unit", "width"',
        "--column device_us=",
        "--fill dtype=",
    ):
        assert part in refused.err
    flags = [f"--column={name}={heading}" for name, heading in COLUMNS.items()]
    assert cli("import", "t.csv", *flags, "--fill", "dtype=fp16").code == 0
    assert stored("case_id", "soc", "device_us") == [
        ["Tanh/float16/512/impl=ours", "Ascend910B3", 7],
        ["Tanh/float16/512/impl=theirs", "Ascend910B3", 1100],
    ]


def test_a_file_its_json_and_its_frame_are_one_run():
    frame = pd.read_csv(write(*PUBLISHED), skiprows=1)
    frame.to_json("t.json", orient="records")
    runs = [
        aclbench.import_runs(table, columns=COLUMNS, fill="dtype=fp16")
        for table in ("t.csv", "t.json", frame)
    ]
    assert [run["stored"].item() for run in runs] == [True, False, False]


@pytest.mark.parametrize(
    ("header", "row", "source", "us"),
    [
        ("t", "1500", "t:ns", 1.5),
        ("t", "2e-5", "T : Seconds", 20),
        ("t;x", "0,07;", "t:ms", 70),
        ("Latency (ms)", "0.07", "latency_ms", 70),
        ("a:b", "3", "a:b:\u00b5s", 3),
        ("t", "0.07 ms", "t", 70),
        ("t,Unit", "0.07,msec", "t", 70),
        ("t,Unit", "0.07,vector", "t:ms", 70),
        ("time,device_us", "2,9", "time:ms", 2000),
        ("Name,Duration(us)", "k,4", "Duration(us)", 4),
    ],
)
def test_a_time_takes_its_unit_from_the_flag_the_heading_the_row_or_the_cell(header, row, source, us):
    aclbench.import_runs(write(header, row), columns={"device_us": source}, fill=FILL)
    assert stored("source", "device_us") == [["table", us]]


@pytest.mark.parametrize(
    ("heading", "unit"),
    [("ms/call", "ms"), ("Time/\u00b5s", "us"), ("GB/s", None), ("calls per sec", None), ("t_S", None)],
)
def test_a_rate_is_no_time(heading, unit):
    assert unit_in_heading(heading) == unit


def test_a_fill_joins_cells_and_yields_to_a_rows_own_value():
    name = write("M,N,dtype,t,how,status", "2,16,,3,ms,final", "4,16,int8,5,ns,draft")
    columns = ["device_us=t", "unit=how", "status="]
    aclbench.import_runs(name, columns=columns, fill=FILL | {"shape": "{M}x{n}"})
    assert stored("shape", "dtype", "device_us") == [["2x16", "float32", 3000], ["4x16", "int8", 0.005]]


def test_a_fill_that_no_row_needs_is_told(cli):
    name = write("op,dtype,shape,device_us,soc", "Abs,fp32,8,2,910B3")
    assert "--fill dtype was not used" in cli("import", name, "--fill", "dtype=fp16").err


@pytest.mark.parametrize(
    ("lines", "columns", "fill", "told"),
    [
        (["t", "2"], ["device_us=t"], {}, 't.csv:2: column device_us ("t"): "2" has no unit; put ns'),
        (["t", "2 us"], ["device_us=t:ms"], {}, '"2 us" is said to be in ms and in us'),
        (["t,y_unit", "2,s"], ["device_us=t:ms"], {}, '"2" is said to be in ms and in s'),
        (["t,unit", "2,ms", "3,MB"], ["device_us=t:ms"], {}, 't.csv:3: column unit: "MB" is no unit of time'),
        (["t_ns", "2"], ["device_us=t_ns:ms"], {}, 'the heading "t_ns" says ns'),
        (["t,x", "2,3"], ["device_us=t:min"], {}, 't.csv:1: --column device_us: "min" is no unit'),
        (["t", "1e12"], ["device_us=t:s"], {}, '"1e12" is outside 1e-15 to 1e+09'),
        (["t", '"1,234"'], ["device_us=t:ms"], {}, "may be 1.234 or 1234"),
        (["median,x", "2,3"], ["device_us=medain:ms"], {}, 'heading "medain"; use one of "median", "x"'),
        (["t,t", "2,3"], ["device_us=t:ms"], {}, '"t" is there 2 times'),
        (["t,x", "2,3"], ["impl=x,device_us=t"], {}, "once for each column"),
        (["t,pass", "2,back"], ["device_us=t:ms", "mode=pass"], {}, 'column mode ("pass"): unknown mode'),
        (["t,M", "2,"], ["device_us=t:ms"], {"shape": "{M}"}, 't.csv:2: column "M": --fill needs a value'),
        (["t", "2"], ["device_us=t:ms"], {"dtype": "f17"}, "t.csv:2: column dtype (--fill): unknown"),
        (["t", "2"], ["t=device_us"], {}, 'write "device_us=t"'),
        (["t", "2"], ["device_us"], {}, "write it like op=kernel_name"),
        (["t", "2"], ["op=a", "Operator=b"], {}, 'op is given as "a" and as "b"'),
        (["t", "2"], [], {"device_us": 3}, "a time must come from the table"),
        (["t", "2"], [], {"shape": "{M"}, "a brace that holds no heading"),
    ],
)
def test_a_bad_mapping_is_refused_with_its_place_and_a_remedy(lines, columns, fill, told):
    with pytest.raises(InputError) as refusal:
        aclbench.import_runs(write(*lines), columns=columns, fill=FILL | fill)
    assert told in str(refusal.value)


def test_a_total_does_not_become_a_case(caplog):
    name = write("run,n,t", "Sum,8,2", "Total,8,2.5")
    aclbench.import_runs(name, columns="device_us=t:ms", fill=FILL | {"shape": "{n}"})
    assert stored("device_us") == [[2000]]
    assert "t.csv:3: left out a row that is a total" in caplog.text


def test_a_folder_takes_no_mapping():
    with pytest.raises(InputError, match="is no timings table"):
        aclbench.import_runs(".", fill="dtype=fp16")


@seed(1)
@settings(database=None)
@given(
    st.text(min_size=1).filter(str.strip),
    st.sampled_from([("ns", "ns"), (" \u00b5s", "us"), ("MS", "ms"), ("seconds ", "s")]),
)
def test_any_heading_comes_through_the_flag(heading, spelled):
    typed, unit = spelled
    pairs = {"Device (us)": f"{heading}:{typed}", "op": f"{heading}:{typed}"}
    mapping = parse_column_map([f"{name}={text}" for name, text in pairs.items()], None)
    assert mapping.sources == {"device_us": Mapped(heading.strip(), unit), "op": Mapped(pairs["op"].strip())}
    assert mapping == parse_column_map(pairs, None)


@seed(2)
@settings(database=None)
@given(
    st.lists(st.sampled_from(["op", "device_us", "=", "=", ":", "ms", "{", "}", "x", " ", "\n"])).map("".join)
)
def test_any_text_is_one_pair_or_is_refused_on_one_line_with_its_flag(text):
    for flag, arguments in (("--column", (text, None)), ("--fill", (None, text))):
        try:
            mapping = parse_column_map(*arguments)
            is_right = len(mapping.sources) + len(mapping.fills) == 1
        except InputError as error:
            is_right = str(error).startswith(f"{flag}: ") and "; " in str(error) and "\n" not in str(error)
        assert is_right
