"""`run --cluster` where no Ray is started: its refusals, and its bookkeeping against scripted messages."""

import json
import math
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import aclbench
from aclbench.cluster.address import parse_address
from aclbench.cluster.userfiles import UserFiles
from aclbench.errors import InputError
from aclbench.model import Outcome
from aclbench.options import Options
from aclbench.own.opsfile import read_operators
from aclbench.socs import is_one_of
from stores import case

CLUSTER = ("--cluster", "127.0.0.1:6379")
SMALL = ("run", "Tanh", "--dtype", "float32", "--numel", "8", "--inplace", "no", "--no-plots")


@pytest.fixture(autouse=True)
def _nothing_is_joined(monkeypatch):
    """A refusal that failed to come must not reach this host's network."""
    monkeypatch.setattr("aclbench.cluster.address._why_unjoinable", lambda address: pytest.fail("it joins"))


@pytest.mark.parametrize("address", ["local", "auto", "", "head", "head:0", "head:65536", "ray://head:10001"])
def test_only_a_host_and_port_is_joined(cli, monkeypatch, address):
    monkeypatch.setenv("RAY_ADDRESS", CLUSTER[1])
    result = cli(*SMALL, "--cluster", address)
    assert (result.code, f'"{address}" is not HOST:PORT' in result.err) == (2, True)


@given(st.text() | st.from_regex(r"[\w.\[\]:-]{1,9}:\d{1,6}", fullmatch=True))
def test_an_address_is_taken_whole_or_refused(text):
    try:
        host, port = parse_address(text)
    except InputError:
        return
    given_host, _, given_port = text.strip().rpartition(":")
    assert (given_host.strip("[]"), int(given_port)) == (host, port)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--device", "npu:1"), "Ray picks a cluster's cards"),
        (("--check",), "aclbench check soc:NAME"),
        (("--soc", "910B3,nonsense"), 'unknown SoC "nonsense"'),
        (("--threshold", "much"), "--threshold"),
        (("--resume",), "no runs"),
    ],
)
def test_bad_flags_are_refused_before_joining(cli, flags, words):
    result = cli(*SMALL, *CLUSTER, *flags)
    assert (result.code, words in result.err) == (2, True)


def test_a_missing_extra_is_named(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    result = cli(*SMALL, *CLUSTER)
    assert (result.code, "pip install 'aclbench[ray]'" in result.err) == (2, True)


def test_a_local_run_imports_nothing_of_ray_and_a_clusters_run_is_not_resumed_unasked(cli):
    program = [sys.executable, "-X", "importtime", "-m", "aclbench", *SMALL, "--device", "cpu"]
    done = subprocess.run(program, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip().split(".")[0] for line in done.stderr.splitlines()}
    assert ("pandas" in imported, "ray" in imported) == (True, False)

    assert "was not measured on a cluster; drop --cluster" in cli("run", "--resume", *CLUSTER).err
    (path,) = Path("results").glob("*/manifest.json")
    fields = {"complete": False, "cluster": {"address": CLUSTER[1]}}
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))
    refused = cli("run", "--resume")
    assert (refused.code, f'add --cluster "{CLUSTER[1]}"' in refused.err) == (2, True)


def test_a_soc_is_asked_for_by_name_or_family():
    asked = [[], ["Ascend910B3"], ["A2"], ["A3", "Ascend910B4"]]
    assert [is_one_of("Ascend910B3", names) for names in asked] == [True, True, True, False]


def test_a_reference_travels_with_what_it_imports_and_nothing_else(tmp_path):
    files = {
        "mine.py": "import math\nfrom parts.inner import f",
        "parts/__init__.py": "",
        "parts/inner.py": "def f(x): return x",
    }
    (tmp_path / "parts").mkdir()
    for name, text in {**files, "private.py": ""}.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "ops.yaml").write_text(
        "operators: [{name: Mine, arguments: [input x, output y], output: x, reference: 'mine:f'}]"
    )
    with UserFiles.pack(read_operators(tmp_path / "ops.yaml")).unpacked() as catalogue:
        folder = Path(catalogue.definitions[0]["folder"])
        assert {str(p.relative_to(folder)): p.read_text() for p in folder.rglob("*.py")} == files
    assert not folder.exists()


@pytest.fixture
def scripted(monkeypatch):
    """The modules that talk to Ray, with a list in its place. A stream is its place in `submitted`."""
    pytest.importorskip("ray")
    from aclbench.cluster import nodes as fleet
    from aclbench.cluster import streams, survey, tasks

    submitted, cancelled = [], set()

    def submit(task, nodes, cards, *arguments):
        submitted.append(arguments[0])
        return len(submitted) - 1

    monkeypatch.setattr(streams, "submit", submit)
    monkeypatch.setattr(streams, "cancel", cancelled.update)

    def start(cases, **cards):
        ready = SimpleNamespace(info=SimpleNamespace(soc="Ascend910B3"))
        nodes = [
            tasks.Node(name, range(count), ready, {"name": name}, {}, 0) for name, count in cards.items()
        ]
        started = fleet.NodeGroup("Ascend910B3", nodes, Options(), UserFiles.pack(()))
        started.start(cases, math.inf)
        return started

    def cases_of(stream):
        return [case for portion in submitted[stream].portions for case in portion.cases]

    return SimpleNamespace(
        fleet=fleet,
        survey=survey,
        tasks=tasks,
        Ended=streams.Ended,
        submitted=submitted,
        cancelled=cancelled,
        start=start,
        cases_of=cases_of,
        card=lambda host, index: tasks.Card(host, host, index),
    )


CASES = [case(numel=n) for n in range(1, 7)]


def test_a_retried_task_repeats_no_row_and_what_it_skips_is_asked_for_again(scripted):
    fleet = scripted.start(CASES, a=1)

    def report(cases):
        message = scripted.tasks.Report(scripted.card("a", 0), {}, [Outcome(c, "ok") for c in cases])
        return [outcome.case for outcome in fleet.take(fleet.streams[0], message)]

    assert (report(CASES[:3]), report(CASES[2:5])) == (CASES[:3], CASES[3:5])
    fleet.take(0, scripted.Ended())
    assert scripted.cases_of(1) == report(CASES) == CASES[5:]
    fleet.take(1, scripted.Ended())
    assert (fleet.streams, fleet.gone) == ([], None)


def test_a_case_that_kills_cards_takes_two_and_dead_cards_are_kept_until_none_is_left(scripted):
    fleet, suspect = scripted.start(CASES, a=2, b=1), Outcome(CASES[0], "error")

    def kill(stream, host, index):
        return fleet.take(stream, scripted.tasks.Dropped(scripted.card(host, index), "gone", suspect))

    assert kill(0, "a", 0) == kill(0, "a", 0) == []
    assert CASES[0] in scripted.cases_of(3)
    assert kill(3, "a", 1) == [suspect]
    assert (scripted.cancelled, fleet.gone) == (set(), None)
    kill(0, "b", 0)  # Ray has run a keeper again elsewhere
    assert scripted.cancelled == {0}
    fleet.watch(["a"])
    assert fleet.gone == "no card of Ascend910B3 is left: node b has died"
    assert scripted.cancelled == set(range(len(scripted.submitted)))


def test_tasks_that_keep_failing_end_the_run(scripted):
    fleet = scripted.start(CASES, a=1)
    for stream in range(3):
        fleet.take(stream, scripted.Ended("MemoryError"))
    assert (fleet.streams, fleet.gone) == ([], "the tasks on Ascend910B3 keep failing: MemoryError")


def test_a_slow_card_is_named_with_its_host(scripted):
    fleet = scripted.start(CASES, a=1, b=1)
    for stream, (host, time_us) in enumerate({"a": 10, "b": 12}.items()):
        fleet.take(stream, scripted.tasks.Report(scripted.card(host, 0), {"probes_us": {"probe": time_us}}))
    assert {name: card["slow"] for name, card in fleet.ending().cards.items()} == {
        "a:0": False,
        "b:0": True,
    }


@pytest.mark.parametrize(("count", "cards"), [(1, 4), (120, 1), (300, 3), (9000, 2)])
def test_each_case_is_dealt_once_and_a_budget_is_spent_evenly(scripted, count, cards):
    cases = [case(numel=n + 1) for n in range(count)]
    hands = scripted.fleet.deal(cases, cards, first=True)
    portions = [portion for hand in hands for portion in hand]
    assert sorted((c for portion in portions for c in portion.cases), key=lambda c: c.shapes) == cases
    assert sum(portion.first for portion in portions) == min(count, cards)
    left, spent = 1, []
    for portion in (portion for hand in hands[::cards] for portion in hand):
        spent.append(left * portion.share)
        left -= spent[-1]
    assert spent == pytest.approx([1 / len(spent)] * len(spent), rel=0.05)


@pytest.fixture
def ungreeted(scripted, monkeypatch):
    """The survey of a node with two cards, on a clock that the test moves."""
    scripted.clock = 0
    monkeypatch.setattr("time.monotonic", lambda: scripted.clock)
    record = {"NodeID": "a", "NodeManagerHostname": "a", "Resources": {"NPU": 2}}
    return scripted.survey.NodeSurvey(record, Options(), UserFiles.pack(()), ())


@pytest.fixture
def visit(ungreeted):
    ungreeted.take(0, (aclbench.__version__, {}))
    return ungreeted


def test_a_node_that_is_slow_to_start_tasks_is_not_called_busy(scripted, ungreeted):
    scripted.clock = 30
    ungreeted.watch(alive=True)
    ungreeted.take(0, (aclbench.__version__, {}))
    scripted.clock = 90
    ungreeted.watch(alive=True)
    assert (len(scripted.submitted) - 1, ungreeted.problem) == (1, None)
    scripted.clock = 111
    ungreeted.watch(alive=True)
    assert ungreeted.problem == "other jobs kept its cards for 20 s"


def test_a_silent_node_is_left_out(scripted, ungreeted):
    scripted.clock = 121
    ungreeted.watch(alive=True)
    assert ungreeted.problem == "it did not answer in 120 s"


def test_a_busy_node_is_tried_on_its_other_cards_and_then_left_out(scripted, visit):
    for scripted.clock, asked in ((1, 1), (6, 2), (19, 2)):
        visit.watch(alive=True)
        assert (len(scripted.submitted) - 1, visit.problem) == (asked, None)
    scripted.clock = 21
    visit.watch(alive=True)
    assert visit.problem == "other jobs kept its cards for 20 s"


def test_a_node_is_left_out_only_when_every_card_has_failed(scripted, visit):
    for _ in range(2):
        visit.take(1, scripted.tasks.Dropped(scripted.card("a", 0), "507033"))
    visit.take(2, scripted.tasks.Holding())
    scripted.clock = 200  # torch is slow to load
    visit.watch(alive=True)
    assert visit.problem is None
    visit.take(2, scripted.tasks.Dropped(scripted.card("a", 1), "507033"))
    assert visit.problem == "507033"
