"""What a report says first: the check, the filter, three runs, other SoCs, and a profile against a run."""

import html
import re
import shlex
from pathlib import Path

import pytest

import aclbench
from aclbench.gate import timeline
from aclbench.model import Outcome
from aclbench.views.pictures import Pictures
from comparisons import store_profile
from histories import A, B, C, night, seeded, store_history, week
from profiles import kernel, write_kernels
from stores import case, store_run, timed

RESULTS = Path("results")


@pytest.fixture(autouse=True)
def no_pictures(monkeypatch):
    """They take most of the time, and have no words to read."""
    monkeypatch.setattr(Pictures, "images", lambda *given: [])
    monkeypatch.setattr(Pictures, "plots", lambda self: [])


def sections(path="report.html"):
    """Each section's words by its id, in the page's order."""
    found = re.findall(r'<section id="([^"]+)"[^>]*>(.*?)</section>', Path(path).read_text(), re.DOTALL)
    return {name: " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split()) for name, body in found}


def test_the_check_leads_and_the_exit_code_stays(cli, monkeypatch):
    cases = [case(op, numel=n) for op in ("Gelu", "Tanh", "Sinh", "Abs") for n in (1024, 2048, 4096)]
    times = seeded(1, 30, len(cases), (0.002, 0.003))
    times[-1, :3] *= 1.15
    store_history(RESULTS, times[:-1], cases, fields=lambda night: {"cann": "8.5"})
    tonight = [*map(timed, cases[:-2], times[-1]), Outcome(cases[-1], "error", "561103")]
    last = store_run(RESULTS, tonight, 29, cann="9.0")
    readings, read = [], timeline._states
    monkeypatch.setattr(timeline, "_states", lambda *given: readings.append(1) or read(*given))
    assert cli("report").code == 0
    assert len(readings) == 30
    page = sections()
    assert list(page)[:3] == ["findings", "failures", "history"]
    assert "Failed: 1 case broken and 3 cases regressed." in page["findings"][:120]
    for verdict in ("Broken", "Regressed", "Missing"):
        assert f"{verdict} since run {last.id} (this run)" in page["findings"]
    assert re.search(r"CANN 8.5 -> 9.0.* Gelu.* \+15%", page["findings"])
    assert cli("check").code == 1


@pytest.mark.parametrize(("time", "told", "untold"), [(13, "slower", "faster"), (7, "faster", "slower")])
def test_an_earlier_change_has_its_direction_and_its_acceptance(time, told, untold):
    week()
    changed = week(7, {A: time})
    if told == "slower":
        aclbench.accept(changed[-1].id, reason="more exact now")
    week(14, {A: time})
    findings = sections(aclbench.write_report())["findings"]
    assert "Passed: 2 cases judged." in findings
    assert f"1 case became {told} on 2026-01-08." in findings
    assert untold not in findings
    assert ('2026-01-14, with 1 case regressed (Tanh): "more exact now"' in findings) == (told == "slower")
    assert "Accepted" not in sections(aclbench.write_report(op="Sinh"))["findings"]
    assert "Accepted" not in sections(aclbench.write_report(changed[-2].id))["findings"]


def test_a_lasting_regression_is_told_once():
    week()
    began = week(7, {A: 13})[0]
    findings = sections(aclbench.write_report())["findings"]
    assert f"Regressed since run {began.id} (2026-01-08)" in findings
    assert "became slower" not in findings


def test_a_short_history_is_passed_over_until_a_case_breaks():
    night(0), night(1, {A: 20})
    findings = sections(aclbench.write_report())["findings"]
    assert "Check" not in findings
    assert "earlier" not in findings
    night(2, {A: "error"})
    assert "Failed: 1 case broken." in sections(aclbench.write_report())["findings"]


def test_a_damaged_acceptance_costs_only_the_check(cli):
    week()
    (RESULTS / "accepted").mkdir()
    (RESULTS / "accepted/one.json").write_text("{")
    done = cli("report")
    assert done.code == 0
    assert "is not an acceptance" in done.err
    assert "without its check and history" in sections()["findings"]


def test_a_filter_is_named_and_a_profiles_shares_stay_of_the_whole(cli):
    store_profile(RESULTS, "kernels", [("Add", 6, 1), ("Mul", 2, 2), ("MatMul", 90, 1)])
    assert cli("report", "--op", "Add,Mul").code == 0
    for text in (sections()["findings"], cli("show", "--op", "Add,Mul").text):
        assert "Narrowed by --op Add,Mul to 2 of 3 rows." in text
        assert "take 10.0% of the 100 us" in text
        assert "Add 6.0%, Mul 4.0%" in text
    assert "Add 1 6.00 6.0" in sections()["where-the-time-goes"]
    assert "Add 6.0%" in sections(aclbench.write_report(aclbench.load(op="Add")))["findings"]
    assert "profile_us" not in cli("show", "--op", "Add", "--format", "csv").out
    (figure,) = aclbench.plot(op="Add,Mul")
    assert [bar.get_width() for bar in figure.axes[0].patches] == pytest.approx([0.06, 0.04])
    assert "Narrowed" not in cli("show").text


def test_failures_outside_the_filter_are_counted():
    night(0, {B: "error", C: "crashed"}, (A, B, C))
    page = sections(aclbench.write_report(op="Tanh"))
    assert "Outside the filter, 2 cases failed on Ascend910B3." in page["findings"]
    assert "None of the chosen cases failed. Outside the filter, 2 cases" in page["failures"]
    assert "Outside the filter, 1 case failed" in sections(aclbench.write_report(op="Sinh"))["failures"]


def test_three_socs_share_one_table(cli):
    ids = [
        store_run(RESULTS, outcomes, soc=soc).id
        for soc, outcomes in {
            "Ascend910B3": [timed(A, 10), timed(B, 4)],
            "Ascend950PR": [timed(A, 5), Outcome(B, "unsupported", "not here")],
            "Ascend310P3": [timed(A, 30), timed(B, 4), timed(C, 7)],
        }.items()
    ]
    page = sections(aclbench.write_report(*ids))
    assert list(page)[:2] == ["findings", "side-by-side"]
    for text, ratio in ((page["side-by-side"], "unsupported "), (cli("compare", *ids).text, "")):
        assert f"{A.id} 10.0 5.00 0.500 - 30.0 3.000 +" in text
        assert f"4.00 unsupported {ratio}4.00 1.000 =" in text
        assert "7.00" in text
    assert A.id not in page["comparison"]
    assert "not here" in page["comparison"]


def test_a_bare_report_gives_the_command_for_the_other_socs(cli):
    store_run("my runs", [timed(A, 5)], 0, "Some Xeon", backend="cpu")
    measured = store_run("my runs", [timed(A, 6)], -1, "Ascend950PR")
    store_profile(Path("my runs"), "later", [("Add", 6, 1)], "Ascend950PR")
    store_run("my runs", [timed(A, 10)], 1)
    done = cli("report", "--results", "my runs")
    command = f"aclbench report soc:Ascend910B3 {measured.id} 'soc:Some Xeon'"
    assert done.out == "report.html\n"
    assert f"{command} --results 'my runs'" in " ".join(done.err.split())
    assert f"also has Ascend950PR and CPU Some Xeon. To compare them: {command}" in sections()["findings"]
    assert "my runs" not in Path("report.html").read_text()
    again = cli(*shlex.split(command)[1:], "--results", "my runs")
    assert "side-by-side" in sections()
    assert "also has" not in again.err + sections()["findings"]


def test_a_profile_and_a_run_read_as_in_compare(cli):
    kernels = write_kernels("k.csv", [kernel("Tanh", 20, "8"), kernel("Abs", 80, "8")])
    profile = aclbench.import_runs(kernels, soc="Ascend910B3")["run_id"][0]
    run = store_run(RESULTS, [timed(case("Tanh", "float32", 8), 25)]).id
    for arguments in ((profile, run), (run, profile, "--op", "Tanh")):
        assert cli("report", *arguments).code == 0
        for text in (sections()["findings"], cli("compare", *arguments).text):
            assert "their kernels take 20.0 us, so the ratio is 1.250" in text
            assert "They cover 20.0% of the profile's 100 us" in text
        assert list(sections())[1] == "in-the-model-and-alone"
    other = store_run(RESULTS, [timed(B, 25)], soc="Ascend950PR").id
    assert (
        "No case of Ascend950PR matches a kernel"
        in sections(aclbench.write_report(profile, other))["findings"]
    )
