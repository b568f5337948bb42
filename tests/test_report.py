"""`aclbench report`: the file and what it says."""

import os
import random
from pathlib import Path

import pytest

import aclbench
from aclbench.model import Outcome
from comparisons import store_profile, swept
from stores import case, store_run, timed

RESULTS = Path("results")


def test_a_cpu_run_is_never_called_an_npus(cli):
    store_run(RESULTS, swept(2, 20), soc="Some Xeon", backend="cpu")
    done = cli("report", "-o", "new/folder/page.html")
    assert (done.code, done.out) == (0, "new/folder/page.html\n")
    text = Path(done.out.strip()).read_text()
    assert "On CPU Some Xeon the fixed cost of a call is 2.00 us" in text
    assert "say nothing about an NPU" in text
    assert "GetWorkspaceSize" not in text
    assert not Path("plots").exists()


def test_a_run_in_which_everything_failed_still_has_a_report():
    store_run(RESULTS, [Outcome(case(), "crashed", "SIGSEGV")])
    text = aclbench.write_report().read_text()
    assert "0 timed cases; 1 failed." in text
    assert "SIGSEGV" in text


@pytest.mark.parametrize(
    ("arguments", "code", "told"),
    [
        (("-o", "results"), 2, "is a folder"),
        (("-o", "precious.csv"), 2, "end it in .html"),
        (("-o", "precious.csv/page.html"), 2, "cannot write"),
        (("-o", "x" * 300 + ".html"), 2, "cannot write"),
        (("nonesuch",), 2, 'no run "nonesuch"'),
        (("--op", "Sinh"), 3, "no row"),
    ],
)
def test_bad_input_writes_nothing(cli, arguments, code, told):
    store_run(RESULTS, [Outcome(case(), "skipped")])
    Path("precious.csv").write_text("kept")
    done = cli("report", *arguments)
    assert (done.code, done.out) == (code, "")
    assert told in done.err
    assert sorted(os.listdir()) == ["precious.csv", "results"]
    assert Path("precious.csv").read_text() == "kept"


def test_a_profile_says_where_its_time_goes():
    store_profile(RESULTS, "kernels", [("Cast", 2, 50), ("MatMul", 100, 3)])
    store_profile(RESULTS, "later", [("Cast", 2, 50), ("MatMul", 100, 3)])
    text = aclbench.write_report().read_text()
    assert 'id="history"' not in text
    assert "MatMul 75.0%, Cast 25.0%" in text
    assert 'alt="Share of kernel time' in text
    assert "not an aclnn call" in text


def test_history_is_shown_when_the_series_has_earlier_runs():
    noise = random.Random(1)
    nights = [
        store_run(RESULTS, [timed(case(), us * noise.gauss(1, 0.003))], night, cann=cann).id
        for night, (us, cann) in enumerate([(10, "8.5")] * 10 + [(13, "9.0")] * 10)
    ]
    text = aclbench.write_report().read_text()
    assert "1 change of more than 5% among 1 case in 20 runs" in text
    assert "Differs from the run before: CANN 8.5 -&gt; 9.0" in text
    assert 'alt="Cases over time' in text
    assert (
        "no lasting change of more than 5% among 1 case in 9 runs"
        in aclbench.write_report(nights[8]).read_text()
    )
    assert 'id="history"' not in aclbench.write_report(*nights[:2]).read_text()
