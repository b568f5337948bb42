"""A profile reads alike wherever its blocks end, and whichever of them Arrow splits."""

from pathlib import Path

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

import aclbench
from aclbench.importers import blocks
from aclbench.importers.delimited import Header, RowReader, lines_of
from aclbench.importers.plaincsv import split_plain
from profiles import HEADER, kernel, write_kernels

CELLS = ["7", "7", "7", "a b", "", '"1,2;3"', '"""8"""', '" "', "\u00e9\t"]
STRAYS = ['"', '""', " ", ",", "\n", "\r", "\0", "\ufeff", "#"]


@seed(3)
@settings(database=None, max_examples=200)
@given(
    st.lists(st.tuples(st.sampled_from(CELLS), st.just("5"), st.sampled_from(CELLS)), min_size=1, max_size=3),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.lists(st.tuples(st.integers(0, 30), st.sampled_from(STRAYS)), max_size=2),
)
def test_arrow_gives_the_strict_readers_rows_or_none(rows, end, strays):
    text = "".join(",".join(row) + end for row in rows)
    for at, stray in strays:
        text = text[:at] + stray + text[at:]
    plain, strict = (RowReader(Path(), Header(1, ",", ("op", "us", "x")), ["op"], ["us"]) for _ in range(2))
    table = plain.plain_rows(text, range(3))
    assert table is not None or strays
    if table is not None:
        cells = [[row[place] for place in "012"] for row in table.to_pylist()]
        assert list(zip(plain.count_plain(table), cells, strict=True)) == list(strict.rows(lines_of(text)))


@pytest.mark.parametrize(
    "text", ['"a"b,1\n', '"a\nb",1\n', "a, 1\n", 'a,"1\n', f"{'a' * 2**18},1\n"], ids=len
)
def test_arrow_is_not_given_what_it_would_take_too_lightly(text):
    assert split_plain(text, ",", 2, [0, 1]) is None


@pytest.mark.parametrize("size", [1, 500, 2**20])
def test_figures_and_line_numbers_hold_across_blocks(cli, monkeypatch, size):
    monkeypatch.setattr(blocks, "_FIRST", size)
    monkeypatch.setattr(blocks, "_LARGEST", size)
    rows = [[*kernel(("Abs", "Neg")[us % 2], us)[:-1], us % 4 / 4] for us in range(1, 21)]
    rows[3][10], rows[7], rows[12][5] = "a note\n" * 100, rows[7][:10], "soon"
    path = write_kernels("k.csv", rows, [*HEADER[:-1], "aiv_vec_ratio"])
    path.write_bytes(path.read_bytes() + b'\r\n0,aclnnAbs,Abs,AI_CORE,1,2,"""1')
    told = cli("import", path).err
    assert 'k.csv:114: the duration "soon"' in told
    assert "k.csv:123: left out the last line" in told
    assert aclbench.load()[["op", "calls", "total_us", "device_us", "vector_share"]].values.tolist() == [
        ["Abs", 10, 110, 11, 0.5],
        ["Neg", 9, 87, 9, round((0.25 * 32 + 0.75 * 55) / 87, 4)],
    ]
