"""`run --cluster` on a real Ray cluster, whose nodes have stand-in cards."""

import json
import signal
from collections import Counter

import pandas as pd
import pytest

import aclbench
import raylab
import standin
from commands import finish
from raylab import ADDRESS, inner
from standin import Fault, Stub
from test_faults import QUIET, TANH, has_hung, wait_until

CLUSTER = ("--cluster", ADDRESS)
OWN_OPERATOR = "operators: [{name: Mine, arguments: [input x, output y], output: x, reference: 'mine:f'}]"
OWN_STUB = Stub("aclnnMine", "const aclTensor* x, aclTensor* y", runs="aclnnTanh(x, y)")


@pytest.fixture
def lab(tmp_path, monkeypatch):
    if reason := standin.unavailable() or raylab.unavailable():
        pytest.skip(reason)
    (home := tmp_path / "home").mkdir()
    monkeypatch.chdir(home)
    with raylab.Lab(home) as lab:
        lab.add_head()
        yield lab


@pytest.fixture
def card(tmp_path):
    """A card that only the nodes that are given it can see."""
    return lambda name, soc, **settings: standin.Card(tmp_path / name, soc, l2_bytes=2**24, **settings)


def manifests(lab):
    found = [json.loads(path.read_text()) for path in lab.private.glob("results/*/manifest.json")]
    return sorted(found, key=lambda manifest: (manifest["soc"], manifest["cann"]))


def journaled(lab):
    return sum(path.read_text().count("\n") for path in lab.private.glob("results/*/journal.jsonl"))


def test_each_soc_gets_its_run_through_a_dead_card_and_an_interruption(lab, card, tmp_path):
    sizes = [2**18 + step for step in range(4)]
    dies, hangs = (Fault("aclnnTanh", kind, numel=sizes[1], once=True) for kind in ("device_gone", "hang"))
    cards = {
        "Ascend910B3": card("a", "Ascend910B3", devices=2, hbm_gbps=200, faults=[dies]),
        "Ascend910B4": card("b", "Ascend910B4", hbm_gbps=100, faults=[hangs]),
    }
    for name, own in zip("ab", cards.values(), strict=True):
        lab.add_node(name, own, True, ASCEND_CUSTOM_OPP_PATH=str(own.add_package("mine", [OWN_STUB])))
    (old := tmp_path / "old" / "aclbench").mkdir(parents=True)
    (old / "__init__.py").touch()
    (old / "version.py").write_text("__version__ = '0.0.1'")
    lab.add_node("old", card("c", "Ascend910B3"), True, PYTHONPATH=str(old.parent))
    (lab.private / "ops.yaml").write_text(OWN_OPERATOR)
    (lab.private / "mine.py").write_text("from helper import f")
    (lab.private / "helper.py").write_text("def f(x): return x.tanh()")
    lab.wait()

    absent = lab.aclbench("run", *CLUSTER, "--soc", "310P")
    sweep = (
        "run",
        "Mine",
        "--ops-file",
        "ops.yaml",
        "--dtype",
        "float32",
        "--numel",
        ",".join(map(str, sizes)),
    )
    process = lab.aclbench(*sweep, *CLUSTER, RAY_ADDRESS="local", ACLNN_CACHE_LIMIT="7")
    absent = finish(absent)
    assert absent.code == 2
    assert 'no usable card of "310P"; it has Ascend910B3, Ascend910B4' in absent.err
    wait_until(lambda: process.poll() is not None or (has_hung(cards["Ascend910B4"]) and journaled(lab) == 4))
    assert process.poll() is None, finish(process).err
    inner(process).send_signal(signal.SIGTERM)
    stopped = finish(process)
    assert (stopped.code, stopped.out, "Traceback" in stopped.err) == (130, "", False), stopped.err
    assert (
        f"node old is left out: it has aclbench 0.0.1; install aclbench {aclbench.__version__}" in stopped.err
    )
    wait_until(lambda: not lab.has_workers(), 20)
    fast, slow = manifests(lab)
    assert (fast["complete"], slow["complete"], slow["stopped"]) == (True, False, "interrupted")
    assert f"`aclbench run --cluster {ADDRESS} --resume {slow['run_id']}`" in stopped.err
    (dead,) = (name for name, facts in fast["cards"].items() if "dropped" in facts)
    assert f"card {dead} is dropped" in stopped.err

    resumed = finish(lab.aclbench("run", *CLUSTER, "--resume", *QUIET))
    assert resumed.code == 0, resumed.err
    compared = [row for row in resumed.rows if row["metric"] == "device_us"]
    verdicts = [(row["base_soc"], row["new_soc"], row["verdict"]) for row in compared]
    assert verdicts == [(*cards, "regressed")] * 4
    rows = aclbench.load()
    assert sorted(zip(rows["soc"], rows["numel"], strict=True)) == [(soc, n) for soc in cards for n in sizes]
    for row in rows.to_dict("records"):
        truth = cards[row["soc"]].true_device_us("Tanh", "float32", row["numel"], "cold")
        assert row["device_us"] == pytest.approx(truth, rel=0.02)
        assert "unchecked" not in row["flags"]
    moved = rows[rows["numel"] == sizes[1]]
    assert {f"{row.host}:{row.device}" for row in moved.itertuples()} == {"a:0", "a:1", "b:0"} - {dead}
    for manifest, name in zip(manifests(lab), "ab", strict=True):
        assert manifest["host"]["name"] == name
        assert manifest["environment"]["ASCEND_HOME_PATH"] == str(tmp_path / name)
        assert "ACLNN_CACHE_LIMIT" not in manifest["environment"]
    assert [own.violations() for own in cards.values()] == [[], []]


def test_a_killed_nodes_cases_move_to_its_like_or_wait_for_a_resume(lab, card):
    sizes = list(range(1, 77))  # two batches on one card
    hang = Fault("aclnnTanh", "hang", numel=sizes[-1], once=True)
    pair = card("pair", "Ascend910B3", faults=[hang])
    lone = card("lone", "Ascend910B3", faults=[hang], cann_version="9.0.0")
    for name, own in (("a", pair), ("b", pair), ("c", lone)):
        lab.add_node(name, own)
    lab.wait()

    process = lab.aclbench(*TANH, "--numel", ",".join(map(str, sizes)), *CLUSTER)
    # All but the last batch of each run: the last of eight, and the second of two.
    wait_until(
        lambda: (
            process.poll() is not None or (has_hung(pair) and has_hung(lone) and journaled(lab) == 66 + 38)
        )
    )
    before = aclbench.load()
    hung = before[before["run_id"] == manifests(lab)[0]["run_id"]]["host"].value_counts().idxmin()
    lab.kill(hung)
    lab.kill("c")
    lab.add_node("d", lone)
    stopped = finish(process)
    assert stopped.code == 1, stopped.err
    assert "c is not in one run with a: CANN is 8.5.0 there and 9.0.0 here" in stopped.err
    assert "no card of Ascend910B3 is left: node c has died" in stopped.err
    assert sorted(row["numel"] for row in stopped.rows) == sizes
    assert {row["host"] for row in stopped.rows if row["numel"] > 66} == {"a", "b"} - {hung}
    assert [(m["cann"], m["complete"]) for m in manifests(lab)] == [("8.5.0", True), ("9.0.0", False)]

    lab.kill(({"a", "b"} - {hung}).pop())
    lab.wait()
    script = f"import aclbench; aclbench.run(cluster={ADDRESS!r}, resume=True, budget=1).to_parquet('all')"
    resumed = finish(lab.python("-c", script))
    assert resumed.code == 0, resumed.err
    rows = pd.read_parquet("all")
    assert Counter(rows["numel"]) == dict.fromkeys(sizes, 2)
    assert set(rows["status"]) == {"ok"}
    assert list(rows[rows["host"] == "d"]["rounds"]) == [1] * 38
    kept = before.merge(rows, on=["run_id", "case_id", "host", "device_us", "query_us"])
    assert len(kept) == len(before)
    assert sorted(manifests(lab)[1]["cluster"]["hosts"]) == ["c", "d"]
