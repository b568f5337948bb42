"""`--shard` and `merge`."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import aclbench
from aclbench.gate.timeline import by_series
from aclbench.store.reader import Store
from aclbench.sweep.shards import Shard
from stores import case, store_run, timed

WHOLE = [case(numel=n) for n in range(1, 31)]


def planned(*targets, **flags):
    return list(aclbench.run(*targets, dry_run=True, **flags)["case_id"])


def shard_run(index, count=3, whole=WHOLE, **fields):
    shard = Shard(index, count)
    outcomes = [timed(one, 2.0) for one in whole if shard.holds(one)]
    return store_run("results", outcomes, index / 100, shard=shard.describe(whole), **fields).id


@settings(max_examples=6)
@given(st.integers(1, 7))
def test_shards_are_disjoint_complete_and_about_equal(count):
    parts = [planned(cache="both", shard=(index, count)) for index in range(1, count + 1)]
    assert Counter(case_id for part in parts for case_id in part) == Counter(planned(cache="both"))
    assert max(map(len, parts)) < 1.6 * 384 / count
    assert all(f"{case_id}/warm" in part for part in parts for case_id in part[::2])


def test_a_case_keeps_its_shard_in_any_sweep_and_release():
    assert set(planned("Tanh", shard="2/4")) == {i for i in planned(shard="2/4") if i.startswith("Tanh")}
    assert planned("Tanh", dtype="f16", inplace="no", numel="2^0..2^7", shard="1/2") == [
        f"Tanh/float16/{n}" for n in [1, 4, 8, 16, 128]
    ]


@pytest.mark.parametrize("shard", ["0/4", "5/4", "1", "1/0", "a/b", "-1/4"])
def test_a_bad_shard_exits_2(cli, shard):
    result = cli("run", "--shard", shard)
    assert (result.code, f'--shard: "{shard}"' in result.err) == (2, True)


@pytest.mark.usefixtures("few_rounds")
def test_measured_shards_merge_into_one_run(cli):
    sweep = ["run", "Tanh", "--device", "cpu", "--numel", "64,65", "--no-plots", "--format", "json"]
    rows = [cli(*sweep, "--shard", f"{index}/2", "--results", f"job{index}").rows for index in (1, 2)]
    merged = cli(
        "merge", *(f"job{i}/{part[0]['run_id']}" for i, part in enumerate(rows, 1)), "--format", "json"
    )
    assert merged.code == 0
    assert {r["case_id"]: r["device_us"] for r in merged.rows} == {
        r["case_id"]: r["device_us"] for part in rows for r in part
    }
    assert len(merged.rows) == aclbench.load_samples()["case_id"].nunique() == 12
    assert len({(row["run_id"], row["time"]) for row in merged.rows}) == 1


def test_a_missing_shard_is_named_and_a_later_merge_takes_over(cli):
    first, third = shard_run(1), shard_run(3)
    partial = cli("merge", first, third)
    assert (partial.code, "shard 2/3 is missing" in partial.err) == (1, True)
    assert "merged" in cli("run", "--resume", "latest").err
    second = shard_run(2)
    for _ in range(2):
        assert len(aclbench.merge(first, second, third)) == 30
    store = Store()
    assert len(store.runs) == 5
    assert store.find("latest").manifest.complete
    assert list(by_series(store.runs).values()) == [[store.find("latest")]]


@pytest.mark.parametrize(
    ("other", "words"),
    [
        (lambda: shard_run(2, count=4), "one split"),
        (lambda: shard_run(2, whole=WHOLE[1:]), "one sweep"),
        (lambda: shard_run(2, cann="9.0"), "CANN was None and is now 9.0"),
        (lambda: shard_run(2, soc="Ascend310P3"), "Ascend310P3"),
        (lambda: shard_run(1), "both shard 1/3"),
        (lambda: store_run("results", [timed(case(), 2)]).id, "not a shard"),
    ],
)
def test_runs_that_do_not_belong_together_are_refused(cli, other, words):
    result = cli("merge", shard_run(1), other())
    assert (result.code, words in result.err, len(Store().runs)) == (2, True, 2)
