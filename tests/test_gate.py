"""Nights on which the gate must not exit 0, and their harmless neighbours."""

import json
from itertools import product
from pathlib import Path

import pytest

import aclbench
from aclbench.analysis import paired
from aclbench.cann.install import build_digest
from aclbench.model import STATUSES, Outcome
from aclbench.store.reader import Store
from aclbench.sweep.arguments import build_sweep
from histories import A, B, C, night, some_cases, verdicts, week
from stores import timed


def failing(result):
    return result.code, [(row["case_id"], row["verdict"]) for row in result.rows if row["fails"]]


def check(cli, *arguments):
    return failing(cli("check", *arguments, "--format", "json"))


@pytest.mark.parametrize(
    ("before", "now"), [pair for pair in product(STATUSES[:5], repeat=2) if pair != ("ok",) * 2]
)
def test_compare_check_and_ab_read_a_pair_of_statuses_alike(before, now):
    base = week(0, {A: 10 if before == "ok" else before})[-1]
    new = night(7, {A: 10 if now == "ok" else now})
    compared = aclbench.compare(base.id, new.id).set_index("case_id")["verdict"][[A.id]]
    (in_ab,) = paired.judge(*(timed(A, 10) if s == "ok" else Outcome(A, s) for s in (before, now)), 0.05)
    assert list(compared) == [in_ab.verdict]
    failed_before, failed_now = before in ("wrong", "error"), now in ("wrong", "error")
    lost = before == "ok" and now in ("unsupported", "skipped")
    assert in_ab.fails == (lost or (failed_now and not failed_before) or (before, now) == ("error", "wrong"))
    checked = aclbench.check(case=A.id)
    assert set(checked["verdict"][checked["fails"]]) == ({in_ab.verdict} if lost or failed_now else set())


def test_a_case_that_lost_support_fails_until_it_is_accepted(cli):
    week()
    first = night(7, {B: "unsupported"})
    for number in range(8, 18):
        night(number, {B: "unsupported"}, sweep={"name": f"renamed {number}"})
    assert check(cli) == (1, [(B.id, "missing")])
    assert cli("check", "--format", "json").by_case[B.id]["since"] == first.id
    cli("accept", "--reason", "the library is retired")
    night(18, {B: "unsupported"})
    assert check(cli) == (0, [])


def test_to_accept_a_skipped_case_is_not_to_accept_its_loss(cli):
    week()
    night(7, {B: "skipped"})
    cli("accept", "--reason", "the budget was short")
    night(8, {B: "unsupported"})
    assert check(cli) == (1, [(B.id, "missing")])


@pytest.mark.parametrize("earlier", [{"cases": [A]}, {"changed": {B: "unsupported"}}])
@pytest.mark.parametrize("status", ["wrong", "crashed"])
def test_a_case_that_never_passed_fails_until_it_is_accepted(cli, earlier, status):
    week(**earlier)
    night(7, {B: status})
    night(8, {B: status})
    assert check(cli) == (1, [(B.id, "broken")])
    cli("accept", "--reason", "reported")
    night(9, {B: status})
    assert check(cli) == (0, [])


@pytest.mark.parametrize(
    ("others", "code", "told"),
    [
        ("skipped", 1, "Failed: 6 cases missing"),
        (0, 3, "No verdict: 4 of 10 cases judged; 6 with no usable time"),
        (10, 0, "Passed: 10 cases judged"),
    ],
)
def test_most_cases_need_a_usable_time(cli, others, code, told):
    cases = some_cases(10)
    week(cases=cases)
    night(7, dict.fromkeys(cases[4:], others), cases)
    result = cli("check")
    assert (result.code, told in result.text) == (code, True)
    assert cli("check", "--case", cases[0].id).code == 0


def test_cases_that_the_chip_never_supported_are_not_expected(cli):
    cases = some_cases(10)
    week(0, dict.fromkeys(cases[2:], "unsupported"), cases)
    assert "Passed: 2 cases judged" in cli("check").text


def test_a_night_on_which_all_is_unsure_is_no_pass(cli):
    week()
    night(7, {A: 13, B: 13}, cards={"0": {"slowdown": 1.3, "slow": True}})
    result = cli("check")
    assert (result.code, "0 of 2 cases judged; 2 unsure" in result.text) == (3, True)


def test_a_merged_run_that_lacks_a_shard_is_no_pass(cli):
    week(cases=[A, B, C])
    shard = night(7, shard={"index": 1, "count": 2, "sweep": "x", "cases": 3})
    cli("merge", shard.id)
    result = cli("check")
    assert result.code == 3
    assert "2 of 3 cases judged; the merged run is incomplete, since shard 2/2 is missing" in result.text


@pytest.mark.parametrize("reference", ["latest", "soc:910B3", "label:series=n"])
@pytest.mark.parametrize("damage", ["", '{"format_version": 9}', None])
def test_yesterday_is_never_judged_for_a_tonight_that_cannot_be_read(cli, reference, damage):
    *_, yesterday, tonight = week(labels={"series": "n"})
    path = tonight.folder / "manifest.json"
    path.unlink() if damage is None else path.write_text(damage)
    result = cli("check", reference)
    assert (result.code, tonight.id in result.err) == (2, True)
    assert cli("check", yesterday.id).code == 0
    night(7, labels={"series": "n"})
    assert cli("check", reference).code == 0


def test_a_run_from_the_future_does_not_hide_tonight(cli):
    week()
    future = night(36_500)
    night(7, {A: 20})
    result = cli("check")
    assert (result.code, "in the future" in result.err) == (2, True)
    result = cli("check", future.id)
    assert (result.code, "in the future" in result.err) == (0, True)


@pytest.mark.parametrize("labels", [{"series": "ab:b", "ab": "1-b"}, {"series": "profile"}])
def test_a_bare_check_judges_the_nightly_and_not_a_later_experiment(cli, labels):
    week()
    night(7, {A: 20})
    week(8, labels=labels)
    assert check(cli) == (1, [(A.id, "regressed")])
    assert check(cli, f"label:series={labels['series']}") == (0, [])


def test_a_failure_on_the_second_measurement_clears_no_slowdown():
    week()
    run = night(7, {A: 20})
    night(7.1, {A: "crashed"}, [A], labels={"confirms": run.id})
    assert verdicts()[A.id] == "regressed"


def test_an_acceptance_from_before_fillers_parted_series_keeps_to_its_own():
    for first, filler in ((0, "fill"), (10, "read")):
        week(first, settings={"filler": filler})
        last = night(first + 7, {A: 12}, settings={"filler": filler})
        if filler == "fill":
            accepted, _ = last, aclbench.accept(reason="known")
    (path,) = Path("results/accepted").iterdir()
    fields = json.loads(path.read_text())
    del fields["series"]["filler"], fields["findings"][0]["status"]
    path.write_text(json.dumps(fields))
    assert [verdicts(run.id)[A.id] for run in (accepted, last)] == ["unchanged", "regressed"]


def test_an_edited_definition_is_named(cli):
    def sweep(alpha, summary):
        Path("ops.yaml").write_text(
            f"operators:\n- name: Mine\n  arguments: [input x, float alpha = {alpha}, output y]\n"
            f"  output: x\n  summary: {summary}\n"
        )
        return {"operators": build_sweep([], {"ops_file": "ops.yaml"}).operators}

    mine = type(A)("Mine", ("float16",), ((8,),))
    first = week(cases=[mine], sweep=sweep(1, "one"))[0]
    reworded = night(7, cases=[mine], sweep=sweep(1, "two"))
    edited = night(8, {mine: 20}, [mine], sweep=sweep(3, "two"))
    digests = [
        json.loads((r.folder / "manifest.json").read_text())["definition_digests"]
        for r in (first, reworded, edited)
    ]
    assert digests[0] == digests[1] != digests[2]
    for result in (cli("check"), cli("compare", first.id, edited.id)):
        assert "definition of Mine (arguments) float alpha=1 -> float alpha=3" in result.text


def test_a_custom_package_that_was_rebuilt_in_place_is_named(make_card, cli):
    package = Path(make_card(custom="env").env()["ASCEND_CUSTOM_OPP_PATH"])
    aclbench.run("Tanh", dtype="float16", numel=1024, inplace="no", results="real")
    measured = Store("real").find().manifest
    ((library, before),) = measured.library_digests.items()
    (package / "kernel.o").write_bytes(b"rebuilt")
    after = build_digest(library)
    week(libraries=measured.libraries, library_digests={library: before})
    night(7, {A: 20}, libraries=measured.libraries, library_digests={library: after})
    assert before != after
    assert list(aclbench.check()["differences"].dropna()) == [f"build of {library} {before} -> {after}"]
