"""Which edits change the digest of a user's function."""

from pathlib import Path

import pytest

import aclbench
from aclbench.own.digests import code_digests
from functions import TWO_KERNELS, write

FILES = {
    "mine.py": """
        import torch
        import tiles as t
        from pack import launch

        BLOCK = 128

        @torch.jit(stages=2)
        def kernel(x):
            return x * BLOCK * t.WIDTH

        def other(x):
            return x - 1

        def f(x):
            return launch(kernel, x)  # once
    """,
    "tiles.py": "WIDTH = 16\nHEIGHT = 32",
    "pack/__init__.py": "from .inner import launch",
    "pack/inner.py": "def launch(kernel, x): return kernel(x + 0)",
}


def changed_by(files, function, benchmark, old, new):
    code = {"name": function.partition(":")[2], "function": function, "folder": str(Path.cwd())}
    found = []
    assert any(old in text for text in files.values())
    for replacement in (old, new):
        for name, text in files.items():
            write(name, text.replace(old, replacement))
        found.append(code_digests([code | {"benchmark": benchmark}]))
    return {label for label in found[0] if found[0][label] != found[1][label]}


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        ("launch(kernel, x)  #", "launch(kernel, -x)  #", True),
        ("x * BLOCK", "x + BLOCK", True),
        ("128", "256", True),
        ("stages=2", "stages=3", True),
        ("16", "8", True),
        ("x + 0", "x + 1", True),
        ("# once", "# twice\n\n", False),
        ("x - 1", "x - 2", False),
        ("32", "64", False),
    ],
)
def test_a_digest_covers_what_the_function_uses_and_nothing_else(old, new, counts):
    assert changed_by(FILES, "mine:f", None, old, new) == ({"f"} if counts else set())


@pytest.mark.parametrize(
    ("old", "new", "labels"),
    [
        ("sigmoid_()", "sinh_()", {"Squash.overwriting"}),
        ("torch.randn", "torch.rand", {"Squash()"}),
        ("2^20", "2^22", set()),
    ],
)
def test_a_benchmarks_inputs_and_implementations_have_digests_of_their_own(old, new, labels):
    declared = {"impls": ["apart", "overwriting"]}
    assert changed_by({"bench.py": TWO_KERNELS}, "bench:Squash", declared, old, new) == labels


@pytest.mark.usefixtures("few_rounds")
def test_check_measures_a_slower_function_again_and_says_that_its_code_changed(cli):
    source = """
        import time

        def steady(x):
            time.sleep(0.001)
            return x.tanh()

        def edited(x):
            time.sleep({})
            return x.tanh()
    """
    flags = {"impl": "mine:steady,mine:edited", "dtype": "float32", "numel": 64, "device": "cpu"}
    for seconds in (*[0.001] * 5, 0.03):
        write("mine.py", source.format(seconds))
        aclbench.run("Tanh", check=seconds > 0.001, threshold=300, **flags)
    (row,) = aclbench.check(threshold=300).query("verdict == 'regressed'").to_dict("records")
    assert (row["impl"], row["confirmed"]) == ("edited", True)
    assert row["differences"].startswith("code of edited ")
    assert "code of edited" in cli("check", "--threshold", "300").out
