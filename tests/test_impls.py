"""`--impl` with functions of the user's own, on the CPU."""

import importlib
import shutil
from pathlib import Path

import pytest

import aclbench
from aclbench.model import Case
from aclbench.runner.plan import batches
from aclbench.store.reader import Store
from functions import write

pytestmark = pytest.mark.usefixtures("few_rounds")

ONE = {"dtype": "float32", "numel": 1024, "device": "cpu"}
FLAGS = ("--dtype", "float32", "--numel", "1024", "--device", "cpu")
MINE = """
    import ctypes, sys, time
    import torch

    def mine(x):
        return torch.tanh(x)

    def raises(x):
        return x[1, 2]

    def exits(x):
        sys.exit(3)

    def short(x):
        return x[:5]

    def narrow(x):
        return x.tanh().half()

    def nothing(x):
        pass

    def twice(x):
        return x.tanh(), x

    def crashes(x):
        ctypes.string_at(0)

    def hangs(x):
        time.sleep(600)

    kept = []

    def remembers(x):
        kept.append(kept[0] if kept else x.tanh())
        return kept[0]

    calls = []

    def later(x):
        calls.append(1)
        assert len(calls) < 9, "worn out"
        return x.tanh()

    left = [torch.ones(1)]

    def clobbers(x):
        assert not torch.equal(x, left[0]) or not x.any(), "the input was not restored"
        left[0] = x.tanh()
        return x.tanh_()

    def needs_two(x, y):
        pass
"""


def test_a_function_that_fails_costs_only_its_row_and_shows_its_line():
    write("mine.py", MINE)
    expected = {
        "raises": (
            "error",
            'IndexError: too many indices for tensor of dimension 1\n  File "FILE", line 8, in raises',
        ),
        "exits": ("error", "SystemExit: 3"),
        "short": ("wrong", "the shape 5 for out, not 1024"),
        "narrow": ("wrong", "float16 for out, not float32"),
        "nothing": ("wrong", "NoneType for out, not a tensor"),
        "twice": ("wrong", "2 results, not 1"),
        "crashes": ("crashed", 'File "FILE", line 26, in crashes\n    ctypes.string_at(0)'),
        "hangs": ("timeout", 'File "FILE", line 29, in hangs'),
        "remembers": ("wrong", "1,024 of 1,024 elements differ"),
        "later": ("error", "AssertionError: worn out"),
        "mine": ("ok", ""),
    }
    rows = aclbench.run("Tanh", impl=[f"mine:{name}" for name in expected], timeout=3, **ONE).fillna(
        {"reason": ""}
    )
    for row, (name, (status, told)) in zip(rows.to_dict("records"), expected.items(), strict=True):
        assert (row["case_id"], row["status"]) == (f"Tanh/float32/1024/impl={name}", status)
        assert told.replace("FILE", str(Path("mine.py").absolute())) in row["reason"]
    assert list(rows["device_us"].notna()) == list(rows["status"] == "ok")


def test_a_function_is_in_place_only_where_that_is_asked_for():
    write("mine.py", MINE)
    rows = aclbench.run("Tanh_", impl="mine:clobbers,mine:mine", cache="both", **ONE)
    assert list(rows["status"]) == ["ok", "wrong"] * 2
    planned = aclbench.run("Tanh", impl="torch,mine:mine", dry_run=True, **ONE)
    assert list(planned["case_id"]) == [
        "Tanh/float32/1024",
        "Tanh/float32/1024/impl=mine",
        "Tanh_/float32/1024",
    ]


def test_a_function_takes_the_inputs_and_then_the_attributes():
    source = """
        import torch

        def whole(x, gamma, eps):
            rstd = torch.rsqrt(x.square().mean(-1, keepdim=True) + eps)
            return x * rstd * gamma, rstd

        def first(x, gamma, eps):
            return whole(x, gamma, eps)[0]

        def deaf(x, gamma, eps):
            return whole(x, gamma, 1e-6)
    """
    write("kernels/norms.py", source)
    write("kernels/sweep.yaml", "ops: [RmsNorm]\nimpls: [norms:whole, norms:first, norms:deaf]\nmode: eager")
    rows = aclbench.run("kernels/sweep.yaml", shape="4x64", attr="eps=0.5", dtype="float32", device="cpu")
    assert list(rows["status"]) == ["ok", "ok", "wrong"]
    assert list(rows["flags"].str.contains("unchecked")) == [False, True, False]
    assert "first does not return rstd" in rows["reason"][1]


@pytest.mark.parametrize(
    ("where", "ids"),
    [({"device": "cpu"}, ["/impl=aclnn", ""]), ({"soc": "Ascend910B3"}, ["", "/impl=torch"])],
)
def test_an_id_leaves_the_devices_default_out(where, ids):
    rows = aclbench.run(
        "Tanh", impl="aclnn,Torch", dtype="float32", numel=8, inplace="no", dry_run=True, **where
    )
    assert list(rows["case_id"]) == [f"Tanh/float32/8{end}" for end in ids]
    assert list(rows["impl"]) == ["aclnn", "torch"]
    assert list(rows["status"]) == ["unsupported" if "device" in where else "planned", "planned"]


@pytest.mark.parametrize(
    ("impl", "told"),
    [
        ("mine:needs_two", "mine.py:51 takes (x, y); make it take (self)"),
        ("mine:absent", "has no attribute 'absent'"),
        ("nowhere:f", "put the module in"),
        ("broken:f", "broken.py:2: SyntaxError"),
        ("failing:f", "failing.py:2: ZeroDivisionError"),
        ("mine:mine,other/mine.py:mine", 'both named "mine"'),
        ("mine:torch", "has the name of aclbench's own torch"),
        ("troch", 'did you mean "torch"'),
        ("mine", "a function as module:function"),
        ("mine:", "is not an implementation"),
    ],
)
def test_a_bad_implementation_is_refused_before_anything_is_measured(cli, impl, told):
    write("mine.py", MINE), write("other/mine.py", MINE)
    write("broken.py", "import torch\ndef f(x:\n"), write("failing.py", "import torch\n1 / 0\n")
    result = cli("run", "Tanh", "--impl", impl, *FLAGS)
    assert (result.code, Path("results").exists()) == (2, False)
    assert told in result.err


def test_a_function_object_is_loaded_from_its_file_or_told_to_go_in_one(monkeypatch):
    write("lib/impls_from_python.py", "def mine(x):\n    return x.tanh()\n")
    monkeypatch.syspath_prepend(Path("lib").absolute())
    function = importlib.import_module("impls_from_python").mine
    assert list(aclbench.run("Tanh", impl=function, **ONE)["status"]) == ["ok"]
    notebook = {"__name__": "__main__"}
    exec("def mine(x): return x.tanh()", notebook)
    for one in (notebook["mine"], lambda x: x):
        with pytest.raises(aclbench.InputError, match=r"%%writefile mine\.py"):
            aclbench.run("Tanh", impl=["torch", one], **ONE)


def test_the_implementations_of_a_case_share_a_shard_and_a_batch():
    flags = {"impl": "aclnn,torch", "mode": "both", "numel": "1..2^12", "dry_run": True}
    shards = [aclbench.run("Tanh", shard=f"{index}/3", **flags) for index in (1, 2, 3)]
    assert all(set(rows.groupby(["dtype", "shape", "inplace"]).size()) == {4} for rows in shards)
    cases = [Case("Tanh", ("float16",), ((n,),), impl=impl) for n in range(37) for impl in "abc"]
    cut = list(batches(cases, cards=2))
    assert [case for batch in cut for case in batch] == cases
    assert len(cut) > 1
    assert all(len(batch) % 3 == 0 for batch in cut)


def test_a_run_is_resumed_only_with_its_own_code_and_by_one_who_names_it(cli, monkeypatch):
    from aclbench.runner.cards import Cards

    def interrupt(*arguments):
        raise KeyboardInterrupt

    write("mine.py", "def mine(x): return x.tanh()")
    sweep = ("Tanh", "--impl", "torch,mine:mine", *FLAGS, "--no-plots")
    with monkeypatch.context() as patch:
        patch.setattr(Cards, "deliver", interrupt)
        assert cli("run", *sweep).code == 130
    shutil.copytree("results", "copied")
    foreign = cli("run", "--resume", "--results", "copied")
    assert (foreign.code, 'would import the Python "mine:mine"' in foreign.err) == (2, True)
    assert cli("run", *sweep, "--resume", "--results", "copied").code == 0

    write("mine.py", "def mine(x): return x.tanh() + 0")
    edited = cli("run", "--resume")
    assert (edited.code, "code of mine was" in edited.err) == (2, True)
    write("mine.py", "def mine(x):\n    return x.tanh()  # as it was")
    assert cli("run", "--resume", "--no-plots").code == 0
    assert [run.manifest.statuses for run in Store().runs] == [{"ok": 3}]
