"""How a command ends when its output, its budget or aclbench itself fails."""

import csv
import io
import os
import subprocess
import sys
from pathlib import Path

import pytest

import aclbench
from aclbench.model import Outcome
from histories import A, night, week
from standin import Fault
from stores import store_run


def into(stdout, *arguments):
    command = [sys.executable, "-m", "aclbench", *arguments]
    done = subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, text=True)
    return done.returncode, done.stderr


@pytest.mark.parametrize(("command", "code"), [("history", 0), ("check", 1)])
def test_a_reader_that_has_left_changes_neither_the_exit_code_nor_the_plots(command, code):
    week()
    night(7, {A: 20})
    reader, writer = os.pipe()
    os.close(reader)
    ended, told = into(writer, command)
    os.close(writer)
    assert (ended, "Traceback" in told) == (code, False)
    assert any(Path("plots").glob("*.png")) == (command == "history")


@pytest.mark.parametrize("output", ["table", "csv"])
def test_a_full_standard_output_is_said_and_is_no_finding(output):
    week()
    with open("/dev/full", "w") as full:
        code, told = into(full, "check", "--format", output)
    assert (code, "No space left" in told, "Traceback" in told) == (3, True, False)


@pytest.mark.parametrize("error", [KeyError("x"), EOFError(), BrokenPipeError(32, "x"), MemoryError()])
def test_an_unforeseen_exception_does_not_exit_1(cli, monkeypatch, error):
    def fail(*arguments):
        raise error

    monkeypatch.setattr("aclbench.store.reader.results_folder", fail)
    result = cli("check")
    assert (result.code, type(error).__name__ in result.err) == (3, True)


def test_csv_spells_out_control_characters_and_keeps_lines(cli):
    store_run("results", [Outcome(A, "error", "\x1b]0;title\x07\x9b2J\nnext\tline")])
    (row,) = csv.DictReader(io.StringIO(cli("show", "--format", "csv").out))
    assert row["reason"] == "\\x1b]0;title\\x07\\x9b2J\nnext\tline"


def test_a_hanging_case_gets_what_the_budget_allows_and_no_worker_starts_after_it(make_card):
    card = make_card(faults=[Fault("aclnnSinh", "hang")])
    rows = aclbench.run("Sinh", dtype="float32", numel="1,2,3", inplace="no", budget="2s", device="npu")
    assert list(rows["status"]) == ["skipped"] * 3
    assert "the time of --budget was spent: no answer within 5 s" in rows["reason"][0]
    assert len(card.reports()) == 1
