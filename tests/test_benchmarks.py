"""Benchmark files, on the CPU."""

import shutil
import sys
from pathlib import Path

import pytest

import aclbench
from aclbench.cluster.userfiles import UserFiles
from aclbench.own.digests import code_digests
from aclbench.sweep.arguments import build_sweep
from functions import TWO_KERNELS, write

pytestmark = pytest.mark.usefixtures("few_rounds")

EXAMPLE = Path(__file__).parents[1] / "examples" / "bench_norm.py"
KINDS = """
    import torch
    from aclbench import benchmark

    @benchmark(sizes={"T": 64, "V": "T"}, dtypes=torch.bfloat16)
    def Probabilities(T, V, dtype):
        return torch.randn(T, 64 * V, dtype=dtype)

    @Probabilities.impl
    def softmax(x):
        return x.softmax(-1)

    @Probabilities.impl
    def zeros(x):
        return torch.zeros_like(x)

    @Probabilities.impl
    def two(x):
        return x.softmax(-1), x

    @benchmark(sizes={"T": 8}, bytes=lambda T: 1000 + T, flops=lambda T, dtype: T * dtype.itemsize)
    def Mixed(T):
        return [torch.randn(5, T).T, torch.randn(5).expand(T, 5)], torch.arange(T), 2.5, {"flag": True}

    @Mixed.impl
    def strided(pair, index, scale, options):
        assert options == {"flag": True}
        assert pair[0].dtype == torch.float64 or (pair[0].stride(), pair[1].stride()) == ((1, 8), (0, 1))
        return (pair[0] * pair[1] * scale)[index], index + 1

    @Mixed.impl
    def halved(pair, index, scale, options):
        return (pair[0] * pair[1] * scale).bfloat16(), index + 1

    @benchmark
    def Step():
        return torch.randn(100), torch.randn(100)

    @Step.impl
    def add(x, y):
        x.add_(y)

    @Step.impl
    def sub(x, y):
        x.sub_(y)

    @benchmark
    def Gradient():
        return torch.randn(100, requires_grad=True)

    Gradient.reference(lambda x: 2 * x)
    Gradient.impl(lambda x: torch.autograd.grad(x.square().sum(), x), name="autograd")

    @benchmark
    def OnlyNarrow():
        return torch.randn(100)

    @OnlyNarrow.impl
    def picky(x):
        assert x.dtype == torch.float32, "no doubles"
        return x + 1

    @benchmark(sizes={"N": "1,2"})
    def Patchy(N):
        return torch.ones(4 // (2 - N))

    Patchy.impl(torch.neg)
"""


def test_the_example_runs_on_a_cpu_as_it_stands(cli):
    result = cli("run", EXAMPLE, "--size", "T=1,8", "--device", "cpu", "--no-plots", "--format", "json")
    assert result.code == 0
    assert [(row["case_id"], row["status"], row["bytes"]) for row in result.rows] == [
        (f"AddNorm/bfloat16/T={t},H=4096/impl={impl}", "ok", (4 * t + 1) * 4096 * 2)
        for t in (1, 8)
        for impl in ("unfused", "fused")
    ]
    assert {(row["query_us"], row["api"], row["checked_share"]) for row in result.rows} == {(None, None, 1)}


def test_inputs_and_results_of_every_kind_are_passed_and_checked():
    rows = aclbench.run(write("bench.py", KINDS), device="cpu").set_index("case_id")
    assert rows["status"].to_dict() == {
        "Probabilities/bfloat16/T=64,V=64/impl=softmax": "ok",
        "Probabilities/bfloat16/T=64,V=64/impl=zeros": "wrong",
        "Probabilities/bfloat16/T=64,V=64/impl=two": "wrong",
        "Mixed/float32/T=8/impl=strided": "ok",
        "Mixed/float32/T=8/impl=halved": "wrong",
        "Step/float32/impl=add": "ok",
        "Step/float32/impl=sub": "wrong",
        "Gradient/float32/impl=autograd": "ok",
        "OnlyNarrow/float32/impl=picky": "ok",
        "Patchy/float32/N=1/impl=neg": "ok",
        "Patchy/float32/N=2/impl=neg": "error",
    }
    assert list(rows.loc["Mixed/float32/T=8/impl=strided", ["bytes", "flops"]]) == [1008, 32]
    assert rows.loc["Step/float32/impl=add", "bytes"] == 3 * 400
    checked = rows[(rows["status"] == "ok") & ~rows["flags"].str.contains("unchecked")]
    assert list(checked.index) == ["Gradient/float32/impl=autograd"]  # the others are their own references
    assert "write one after `@OnlyNarrow.reference`" in rows.loc["OnlyNarrow/float32/impl=picky", "reason"]
    assert "torch.ones(4 // (2 - N))" in rows.loc["Patchy/float32/N=2/impl=neg", "reason"]


def test_flags_choose_among_a_files_benchmarks_and_add_to_them():
    write("bench.py", KINDS), write("mine.py", "def third(x): pass")
    flags = {"impl": "zeros,mine:third", "size": {"T": "2,4"}, "dtype": "fp16", "dry_run": True}
    rows = aclbench.run("bench.py", "Probabilities", **flags)
    assert list(rows["case_id"]) == [
        f"Probabilities/float16/T={t},V={t}/impl={impl}" for t in (2, 4) for impl in ("zeros", "third")
    ]
    assert (set(rows["status"]), rows["bytes"].isna().all()) == ({"planned"}, True)
    fixed = aclbench.run("bench.py", "Step", dtype="float16", impl="add", dry_run=True)
    assert list(fixed["reason"]) == ["Step takes float32; not float16"]


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ("import torch", "import troch", "bench.py:1: ModuleNotFoundError"),
        ("def apart(x):", "def apart(x)", "bench.py:9: SyntaxError"),
        ("def apart(x)", "def apart(x, y)", "bench.py:8: apart takes (x, y); make it take (tensor1)"),
        ("def overwriting", "def apart", 'bench.py:12: Squash has two implementations named "apart"'),
        (
            "Squash(N, dtype)",
            "Squash(T, dtype)",
            "bench.py:4: Squash must be a function that takes (N, dtype)",
        ),
        ('"2^8,', '"many,', 'bench.py:4: sizes: "many" is not a size'),
        ('"2^8,2^18,2^20"', '"1,048,576"', "1048576"),
        ('"float16"', '"flaot16"', 'bench.py:4: dtypes: unknown dtype "flaot16"'),
        ("@Squash.impl", "", "bench.py:4: Squash has no implementation"),
        ("import aclbench", "import os; os.abort()", "crashes or hangs"),
        (TWO_KERNELS, "x = 1", "holds no benchmark"),
    ],
)
def test_a_mistake_is_told_with_its_line_before_anything_is_measured(cli, old, new, told):
    result = cli("run", write("bench.py", TWO_KERNELS.replace(old, new)), "--device", "cpu")
    assert (result.code, Path("results").exists()) == (2, False)
    assert told in result.err


def test_profile_and_ab_take_a_benchmark_and_each_side_has_its_own_code(cli):
    write("bench.py", TWO_KERNELS)
    kernels = aclbench.profile("bench.py", size={"N": 256}, impl="apart", device="cpu")
    assert list(kernels["kernel"]) == ["aten::tanh", "aten::sigmoid"]
    for side, body in (("a", "x.tanh()"), ("b", "[x.tanh() for _ in range(30)][0]")):
        write(f"{side}/sided.py", f"def f(x): return {body}")
        write(f"{side}.sh", f"export PYTHONPATH={Path(side).absolute()}")
    flags = {"impl": "sided:f", "dtype": "float32", "numel": 4096, "cache": "warm", "device": "cpu"}
    rows = aclbench.ab("Tanh", a="a.sh", b="b.sh", **flags)
    a_us, b_us = aclbench.load(*rows.loc[0, ["base_run", "new_run"]])["device_us"]
    assert b_us > 5 * a_us
    assert "code of f differs" in cli("compare", *rows.loc[0, ["base_run", "new_run"]], "--format", "csv").err


def test_a_node_gets_a_benchmark_with_the_files_that_it_imports():
    write("home/parts.py", "SCALE = 2")
    write("home/my-bench.py", TWO_KERNELS.replace("import torch", "import torch, parts"))
    code = build_sweep(["home/my-bench.py"], {}).code
    files, digests = UserFiles.pack((), code), code_digests(code)
    shutil.rmtree("home")
    with files.unpacked() as catalogue:
        assert {path.name for path in Path(catalogue.code[0]["folder"]).iterdir()} == {
            "parts.py",
            "my-bench.py",
        }
        assert code_digests(catalogue.code) == digests
        assert "Squash" in catalogue
    assert "parts" not in sys.modules
