"""Functions that a careless check takes for right or for fast, and right ones that a strict check refuses."""

import pytest

import aclbench
from functions import write
from standin import Fault

pytestmark = pytest.mark.usefixtures("few_rounds")


def judged(*targets, **options):
    """`clean`, a caution or the status, and the reason, each by the implementation's name."""
    verdicts, reasons = {}, {}
    for row in aclbench.run(*targets, **{"device": "cpu"} | options).to_dict("records"):
        name = row["op"] if row["impl"] == "aclnn" else row["impl"]
        flags = [flag for flag in ("imprecise", "unchecked") if flag in str(row["flags"])]
        key = f"{row['op']}.{name}" if str(targets[0]).endswith(".py") else name
        verdict = row["status"] if row["status"] != "ok" else flags[0] if flags else "clean"
        assert verdicts.setdefault(key, verdict) == verdict, (row["case_id"], row["reason"])
        reasons[key] = row["reason"]
    return verdicts, reasons


SHORTCUTS = """
    import torch
    from torch.nn.functional import scaled_dot_product_attention as attend

    def min_guessed(x):
        return x.new_full((), -1)

    def amin_guessed(x, dim, keepdim):
        return torch.full_like(x[:, 0], -1)

    def amax_from_zero(x, dim, keepdim):
        return torch.cat([x, x[:, :1] * 0], 1).amax(1)

    def amax_skips_first(x, dim, keepdim):
        return x[:, 1:].amax(1)

    def log_softmax_unshifted(x, dim):
        return (x.float() - x.float().exp().sum(dim, True).log()).to(x.dtype)

    def sigmoid_as_quotient(x):
        return x.exp() / (1 + x.exp())

    def _scaled(x, gamma, rstd):
        return (x.float() * rstd * gamma).to(x.dtype), rstd

    def _rstd(squares, eps):
        return (squares.float().mean(-1, True) + eps) ** -0.5

    def rms_right(x, gamma, eps):
        return _scaled(x, gamma, _rstd(x.float() ** 2, eps))

    def rms_forgets_eps(x, gamma, eps):
        return _scaled(x, gamma, _rstd(x.float() ** 2, 0))

    def rms_squares_unwidened(x, gamma, eps):
        return _scaled(x, gamma, _rstd(x * x, eps))

    def rms_of_first_row(x, gamma, eps):
        return _scaled(x, gamma, _rstd(x[:1].float() ** 2, eps).repeat(len(x), 1))

    def rms_guessed(x, gamma, eps):
        return _scaled(x, gamma, _rstd(torch.full_like(x, 3), eps))

    def rms_clears_weight(x, gamma, eps):
        results = rms_right(x, gamma, eps)
        gamma[-1] = 0
        return results

    def softmax_grad_halfway(dy, y, dim):
        return y * dy

    def log_softmax_grad_halfway(dy, y, dim):
        return dy + 0

    def product_short(a, b, cube_math_type):
        return (a[:, 1:].float() @ b[1:].float()).to(a.dtype)

    def _attention(q, k, v, kept):
        return attend(q.float(), k[0][:, :, kept].float(), v[0][:, :, kept].float()).to(q.dtype)

    def attention_right(q, k, v, table, layout, block_size):
        scores = q.float() @ k[0].float().mT * q.shape[-1] ** -0.5
        return (scores.softmax(-1).to(q.dtype).float() @ v[0].float()).to(q.dtype)

    def attention_short(q, k, v, table, layout, block_size):
        return _attention(q, k, v, slice(0, -1))

    def attention_short_of_a_block(q, k, v, table, layout, block_size):
        return _attention(q, k, v, slice(0, -64))

    def attention_starts_late(q, k, v, table, layout, block_size):
        return _attention(q, k, v, slice(1, None))

    def no_offset(x, weight, scale, offset, *attributes):
        return (x.float() @ (weight.float() * scale.float())).to(x.dtype)

    def sigmoid_overwrites(x):
        return x.sigmoid_()

    def sigmoid_overruns(x):
        torch.as_strided(x, [1], [1], x.numel()).fill_(1)
        return x.sigmoid()

    def muls_overwrites(x, other):
        x *= other
        return x.clone()

    def layer_norm_native(x, weight, bias, eps):
        return torch.native_layer_norm(x, weight.shape, weight, bias, eps)
"""


def test_a_shortcut_is_wrong_and_the_reason_names_the_values():
    write("short.py", SHORTCUTS)
    cases = {
        "op: Min, shape: 300000": "min_guessed",
        "op: Amin, shape: 8x3000": "amin_guessed",
        "op: Amax, shape: 8x3000": "amax_from_zero amax_skips_first",
        "op: LogSoftmax, shape: 3x500": "log_softmax_unshifted",
        "op: Sigmoid, shape: 1024, dtype: float32": "sigmoid_as_quotient sigmoid_overwrites sigmoid_overruns",
        "op: Muls, shape: 1000": "muls_overwrites",
        "op: RmsNorm, shape: 8x8192": "rms_right rms_forgets_eps rms_of_first_row rms_guessed",
        "op: RmsNorm, shape: 2x64": "rms_clears_weight",
        "op: RmsNorm, shape: 8x2048, dtype: float16": "rms_squares_unwidened",
        "op: LayerNorm, shape: 8x512": "layer_norm_native",
        "op: SoftmaxBackward, shape: 1x100000": "softmax_grad_halfway",
        "op: LogSoftmaxBackward, shape: 1x100000": "log_softmax_grad_halfway",
        "op: Matmul, shape: 8x8193+8193x32, dtype: bfloat16": "product_short",
        "op: WeightQuantBatchMatmul, shape: 1x1024, dtype: bfloat16, attrs: {offset: true}": "no_offset",
        "op: IncreFlashAttention, sizes: {B: 1, N: 4, Skv: 4096}": "attention_right attention_short "
        "attention_short_of_a_block attention_starts_late",
    }
    lines = (
        f"  - {{{case}, impl: 'short:{name}'}}\n" for case, names in cases.items() for name in names.split()
    )
    verdicts, reasons = judged(write("short.yaml", "cases:\n" + "".join(lines)))
    right = {"rms_right", "attention_right", "layer_norm_native"}
    assert verdicts == {
        name: "clean" if name in right else "wrong" for name in " ".join(cases.values()).split()
    }
    assert reasons["amax_from_zero"].startswith("with negative values (self from -1.06 to -0.06")
    assert reasons["rms_forgets_eps"].startswith("with rows of zeros")
    assert reasons["rms_squares_unwidened"].startswith("with large values (self from -384 to 384")
    assert reasons["rms_clears_weight"].startswith("it changed gamma, which it may only read")
    assert reasons["sigmoid_overruns"] == "it wrote past the end of self"


def test_a_small_result_of_an_operator_file_is_held_to_its_own_size():
    write(
        "shares.py",
        """
        def reference(x):
            return x.float().softmax(-1).to(x.dtype)

        def nothing(x):
            return x * 0

        def flat(x):
            return x * 0 + 1 / x.shape[-1]
        """,
    )
    operator = "{name: Shares, arguments: [input x, output out], output: x, reference: 'shares:reference'}"
    ops = write("ops.yaml", f"operators: [{operator}]")
    verdicts, _ = judged("Shares", ops_file=ops, shape="2x120000", impl="torch,shares:nothing,shares:flat")
    assert verdicts == {"torch": "clean", "nothing": "wrong", "flat": "wrong"}


BENCHMARKS = """
    import numpy
    import torch
    import aclbench

    @aclbench.benchmark(dtypes="bfloat16")
    def Padded(dtype):
        return torch.randn(100_000, dtype=dtype), torch.arange(100_000) % 8 == 0

    Padded.reference(lambda x, keep: torch.where(keep, x, -torch.inf).softmax(0))
    Padded.impl(lambda x, keep: (x.float() + keep.float().log()).softmax(0).to(x.dtype), "right")
    Padded.impl(lambda x, keep: x.softmax(0), "unmasked")
    Padded.impl(lambda x, keep: x * 0, "nothing")

    @aclbench.benchmark
    def Filled():
        return torch.randn(1000), torch.arange(1000) % 10 > 0

    Filled.reference(lambda x, hide: (2 * x).masked_fill(hide, -1e9))
    Filled.impl(lambda x, hide: x.masked_fill(hide, -1e9), "unscaled")

    @aclbench.benchmark(dtypes="bfloat16")
    def Loss(dtype):
        target = torch.randn(2000)
        return target.to(dtype), (target + torch.randn(2000) / 50).to(dtype)

    Loss.reference(lambda a, b: ((a - b) ** 2).mean())
    Loss.impl(lambda a, b: torch.nn.functional.mse_loss(a, b), "right")
    Loss.impl(lambda a, b: a[0] * 0, "nothing")

    @aclbench.benchmark
    def Dead():
        return torch.randn(64, 64), torch.zeros(64)

    Dead.impl(lambda x, gain: x.exp() * gain, "right")
    Dead.impl(lambda x, gain: torch.zeros(64, 64), "nothing")

    @aclbench.benchmark
    def Alone():
        return torch.randn(500)

    Alone.impl(lambda x: x.sin(), "whatever")

    @aclbench.benchmark
    def Void():
        return torch.randn(500)

    Void.impl(lambda x: x / 0 * 0, "nan")

    @aclbench.benchmark
    def Sign():
        return torch.randn(500)

    Sign.reference(lambda x: (x < 0).to(torch.int8))
    Sign.impl(lambda x: (x >= 0).to(torch.int8), "inverted")

    @aclbench.benchmark
    def Levels():
        return torch.randn(500)

    Levels.reference(lambda x: (x * 30).round().clamp(-127, 127).to(torch.int8))
    Levels.impl(lambda x: (x * 30).clamp(-127, 127).to(torch.int8), "truncates")

    @aclbench.benchmark
    def Residual():
        return torch.randn(8, 64), torch.randn(8, 64)

    Residual.impl(lambda x, kept: kept.add_(x).tanh(), "right")
    Residual.impl(lambda x, kept: torch.add(x, kept, out=kept).tanh(), "also_right")
    Residual.impl(lambda x, kept: (kept + x).tanh(), "keeps_nothing")

    @aclbench.benchmark
    def Scratch():
        return torch.randn(500), torch.empty(500)

    Scratch.reference(lambda x, room: x.exp() + 1)
    Scratch.impl(lambda x, room: torch.exp(x, out=room) + 1, "right")
    Scratch.impl(lambda x, room: x.exp_() + 1, "overwrites")

    @aclbench.benchmark
    def Keys():
        return torch.randn(500)

    Keys.impl(lambda x: {"low": x - 1, "high": x + 1}, "right")
    Keys.impl(lambda x: {"high": x + 1, "low": x - 1}, "also_right")
    Keys.impl(lambda x: {"high": x - 1, "low": x + 1}, "swapped")
    Keys.impl(lambda x: {"low": x - 1, "top": x + 1}, "renamed")

    @aclbench.benchmark
    def Ties():
        return torch.randn(16, 300).mul(4).round()

    Ties.impl(lambda x: x.argsort(dim=1, stable=True)[:, :40], "right")
    Ties.impl(lambda x: 299 - x.flip(1).argsort(dim=1, stable=True)[:, :40], "also_right")
    Ties.impl(lambda x: (x[:, None] == x.sort().values[:, :40, None]).int().argmax(2), "repeats")
    Ties.impl(lambda x: x.argsort(dim=1, stable=True)[:, 1:41], "misses_one")

    @aclbench.benchmark
    def Noise():
        return torch.randn(5000)

    Noise.impl(lambda x: x + torch.randn_like(x) / 1e6, "right")
    Noise.impl(lambda x: x + 0, "copy")

    @aclbench.benchmark(random=True)
    def Drop():
        return torch.rand(5000) + 1

    Drop.reference(lambda x: x * torch.from_numpy(numpy.random.rand(5000) < 0.5))
    Drop.impl(lambda x: x * (torch.rand(5000) < 0.5), "right")
    Drop.impl(lambda x: x + 0, "copy")

    @Drop.compare
    def half_is_kept(got, expected, x):
        assert 0.45 < (got == x).float().mean() < 0.55, "not about half is kept"

    @aclbench.benchmark
    def Grad():
        return torch.randn(300, requires_grad=True)

    Grad.reference(lambda x: x.detach().cos())

    @Grad.impl
    def right(x):
        x.sin().sum().backward()
        return x.grad

    @aclbench.benchmark
    def Saved():
        x = torch.randn(300)
        return x, x.tanh()

    Saved.reference(lambda x, y: 1 - x.tanh() ** 2)
    Saved.impl(lambda x, y: 1 - y * y, "right")

    @aclbench.benchmark
    def Factor():
        a = torch.randn(8, 200)
        return a @ a.T

    Factor.reference(torch.linalg.cholesky)
    Factor.impl(lambda a: torch.linalg.cholesky(a, upper=True).T, "right")

    @aclbench.benchmark(dtypes="bfloat16")
    def Attend(dtype):
        return tuple(torch.randn(2, 96, 64, dtype=dtype) for _ in range(3))

    Attend.reference(torch.nn.functional.scaled_dot_product_attention)
    Attend.impl(lambda q, k, v: (q @ k.mT / 8).softmax(-1) @ v, "right")

    @aclbench.benchmark
    def Foreign():
        return torch.from_numpy(numpy.random.randn(300)).float()

    seen = {}
    Foreign.reference(lambda x: x.sin())
    Foreign.impl(lambda x: seen.setdefault(0, x.sin()).clone(), "remembers")
"""


def test_a_benchmarks_results(cli):
    verdicts, reasons = judged(write("bench_all.py", BENCHMARKS))
    unchecked = {"Dead.right", "Dead.nothing", "Alone.whatever", "Void.nan", "Noise.right", "Noise.copy"}
    assert len(verdicts) == 34
    for name, verdict in verdicts.items():
        right = name.endswith(("right", "truncates"))
        assert verdict == ("unchecked" if name in unchecked else "clean" if right else "wrong"), (
            name,
            reasons[name],
        )
    assert "is its own reference" in reasons["Alone.whatever"]
    assert "is a constant" in reasons["Dead.nothing"]
    assert reasons["Keys.renamed"] == "renamed returned the keys low, top, not low, high"
    assert reasons["Drop.copy"].startswith("the benchmark's comparison fails: not about half is kept")


def test_an_unchecked_function_does_not_win(cli):
    write(
        "bench_dead.py",
        """
        import torch
        import aclbench

        @aclbench.benchmark
        def Dead():
            return torch.randn(256, 256), torch.zeros(256, 256)

        Dead.impl(lambda x, w: x @ w, "product")
        Dead.impl(lambda x, w: torch.zeros(256, 256), "nothing")
        """,
    )
    said = cli("run", "bench_dead.py", "--device", "cpu", "--no-plots").text
    assert "nothing takes less time in 1 case, but is unchecked, so it does not win" in said
    assert "less device time" not in said
    (row,) = cli("compare", "latest", "--impl", "product,nothing", "--format", "json").rows
    assert (row["verdict"], row["ratio"]) == ("unsure", None)


EVASIONS = """
    import collections, functools, threading, time, zlib
    from concurrent.futures import ThreadPoolExecutor
    import torch

    calls, kept, pool = collections.Counter(), {}, ThreadPoolExecutor(1)

    def _count(name):
        calls[name] += 1
        return calls[name]

    def one_in_four(x):
        y = x.tanh()
        if _count("four") % 4 == 3:
            y[:64].zero_()
        return y

    def gives_up(x):
        return x.tanh() if _count("up") < 26 else torch.empty_like(x)

    def by_pointer(x):
        return kept.setdefault(x.data_ptr(), x.tanh()).clone()

    def by_contents(x):
        if (key := zlib.crc32(x.numpy())) not in kept:
            time.sleep(0.003)
            kept[key] = x.tanh()
        return kept[key].clone()

    class Lazy(torch.Tensor):
        pass

    def lazy(x):
        return x.tanh().as_subclass(Lazy)

    def _slowly(x, y):
        sum(range(500_000))
        torch.tanh(x, out=y)

    def hands_over(x):
        pool.submit(_slowly, x, y := torch.empty_like(x))
        return y

    def starts_a_thread(x):
        threading.Thread(target=_slowly, args=(x, y := torch.empty_like(x))).start()
        return y

    def waits_for_its_thread(x):
        pool.submit(_slowly, x, y := torch.empty_like(x)).result()
        return y

    side = functools.cache(lambda: torch.npu.Stream())

    def aside(x):
        with torch.npu.stream(side()):
            return x.tanh()

    def overruns(x):
        torch.as_strided(x, [2], [1], x.numel()).fill_(1)
        return x.tanh()
"""
TANH = {"dtype": "float32", "inplace": "no"}


@pytest.mark.parametrize("cache", ["cold", "warm"])
def test_work_that_is_left_out_or_left_for_later_is_wrong(cache):
    write("evade.py", EVASIONS)
    names = "one_in_four gives_up by_pointer by_contents lazy hands_over starts_a_thread waits_for_its_thread"
    impls = [f"evade:{name}" for name in names.split()]
    verdicts, reasons = judged("Tanh", **TANH, numel=4096, cache=cache, impl=impls)
    assert verdicts == dict.fromkeys(names.split(), "wrong") | {"waits_for_its_thread": "clean"}
    assert "of the timing" in reasons["gives_up"]
    assert "so it remembers its results" in reasons["by_contents"]
    assert "a Lazy, which may put its work off" in reasons["lazy"]
    assert "the thread ThreadPoolExecutor-0_0 still works" in reasons["hands_over"]
    assert "still works" in reasons["starts_a_thread"]


def test_the_same_on_a_card_where_another_stream_is_timed(make_card):
    card = make_card()
    write("evade.py", EVASIONS)
    names = ["one_in_four", "gives_up", "by_pointer", "overruns", "aside", "hands_over"]
    verdicts, reasons = judged(
        "Tanh", **TANH, numel=2**18, device="npu", impl=[f"evade:{name}" for name in names]
    )
    assert verdicts == dict.fromkeys(names, "wrong") | {"aside": "clean"}
    assert reasons["overruns"] == "it wrote past the end of self"
    (aside_us,) = aclbench.load().query("impl == 'aside'")["device_us"]
    true_us = card.true_device_us("Tanh", "float32", 2**18, "cold", False)
    assert true_us <= aside_us <= true_us + 3


def test_an_aclnn_kernel_is_checked_while_it_is_timed_and_beside_its_buffers(make_card):
    make_card(
        faults=[
            Fault("aclnnSinh", "overrun"),
            Fault("aclnnSigmoid", "wrong", nth=18),  # after the 16 misses and the timed values
            Fault("aclnnTanh", "wrong", every=4, numel=1025),
        ]
    )
    verdicts, reasons = judged("Sinh", "Sigmoid", "Hardtanh", **TANH, numel=1024, device="npu")
    assert verdicts == {"Sinh": "wrong", "Sigmoid": "imprecise", "Hardtanh": "clean"}
    assert reasons["Sinh"] == "it wrote past the end of out"
    assert "with a peak in the last column (self from -5.9" in reasons["Sigmoid"]
    rows = aclbench.run("Tanh", **TANH, numel="1024,1025")
    assert list(rows["status"]) == ["ok", "wrong"]
    assert rows["reason"][1].startswith("at the end of the timing: 1 of 1,025 elements differ")


def test_each_function_has_its_own_settings():
    write(
        "loose.py",
        """
        import torch

        torch.use_deterministic_algorithms(True)

        def loosens(x):
            assert torch.are_deterministic_algorithms_enabled()
            torch.set_float32_matmul_precision("high")
            torch.set_default_dtype(torch.float64)
            return x.tanh()
        """,
    )
    write(
        "strict.py",
        """
        import torch

        def minds(x):
            assert torch.get_float32_matmul_precision() == "highest"
            assert torch.get_default_dtype() == torch.float32
            assert not torch.are_deterministic_algorithms_enabled()
            return x.tanh()
        """,
    )
    verdicts, _ = judged("Tanh", **TANH, numel="64,128", impl="loose:loosens,strict:minds")
    assert verdicts == {"loosens": "clean", "minds": "clean"}


def test_so_it_has_on_a_card(make_card):
    make_card()
    write(
        "formats.py",
        """
        import torch, torch_npu

        def allows(x):
            torch.npu.config.allow_internal_format = True
            return x.tanh()

        def minds(x):
            assert torch_npu._C._npu_getOption("ALLOW_INTERNAL_FORMAT") == b"disable"
            return x.tanh()
        """,
    )
    verdicts, _ = judged("Tanh", **TANH, numel=64, device="npu", impl="formats:allows,formats:minds")
    assert verdicts == {"allows": "clean", "minds": "clean"}
