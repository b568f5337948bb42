"""A kernel author's loop: what a wrong result says, what a function writes, tuning, set-up and gradients."""

import shlex
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import aclbench
from aclbench.analysis.impls import Alternatives
from aclbench.analysis.tuning import tunings
from aclbench.errors import InputError
from aclbench.ids import params_of
from aclbench.measure.faults import Faulty, explanation
from aclbench.measure.hostonly import only_torch
from aclbench.own.params import parse_params, value_of, variants
from aclbench.runner import process
from aclbench.store.reader import Store
from aclbench.views.tuning import tuning_view
from functions import write

pytestmark = pytest.mark.usefixtures("few_rounds")
EXAMPLES = Path(__file__).parents[1] / "examples"
NORM = ("run", "RmsNorm", "--shape", "40x64", "--dtype", "bf16", "--device", "cpu", "--cache", "warm")
BUGS = """
    import warnings
    import torch

    def right(x, gamma, eps):
        wide = x.float()
        return (wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + eps) * gamma).to(x.dtype)

    def lost_tail(x, gamma, eps):
        scratch = right(x, gamma, eps)
        out = torch.empty_like(x)
        out[:32] = scratch[:32]
        return out

    def no_scale(x, gamma, eps):
        return right(x, 1, eps)

    def turned_tile(x, gamma, eps):
        out = right(x, gamma, eps)
        out[16:32, 32:48] = out[16:32, 32:48].T.clone()
        return out

    calls = []

    def talks(x, gamma, eps):
        calls.append(print("call", len(calls)))
        warnings.warn("mind the gap")
        return right(x, gamma, eps)

    def tiled(x, gamma, eps, BLOCK=8, exact=True):
        assert BLOCK <= 32, "does not compile"
        return torch.cat([right(rows, gamma, eps) for rows in x.split(BLOCK)])
"""


def test_three_planted_bugs_are_told_by_their_messages_and_one_is_replayed(cli):
    write("bugs.py", BUGS)
    result = cli(*NORM, "--impl", "bugs:lost_tail,bugs:no_scale,bugs:turned_tile")
    assert result.code == 1
    assert "are in the last 8 rows (32 to 39), and they were never written." in result.text
    assert "are all over it, and they are the reference divided by gamma." in result.text
    tile = "rows 16 to 31, in columns 32 to 47, and they are the reference's tiles of 16x16, each transposed."
    assert tile in result.text
    assert list(Path("plots").iterdir()) == []

    with np.load(result.err.partition(" are in ")[2].split()[0], allow_pickle=False) as kept:
        assert kept["self"].shape == (40, 64)
        assert np.allclose(kept["result of out"][:32], kept["reference of out"][:32], rtol=0.01)
    _, *command = shlex.split(result.err.splitlines()[-1])
    again = cli(*command)
    assert (again.code, "(32 to 39), and they were never written" in again.out) == (1, True)


@pytest.mark.parametrize(
    ("when", "luck"),
    [
        ("in a row", "len(calls) < 4"),
        ("with other values", "torch.equal(x, calls[0])"),
        ("of the timing", "len(calls) < 30"),
    ],
)
def test_a_lost_tail_is_unwritten_in_whichever_call_it_first_shows(cli, when, luck):
    lucky = f"""
    def lucky(x, gamma, eps):
        calls.append(x.clone())
        out = lost_tail(x, gamma, eps)
        if not torch.overrides.has_torch_function([x]):  # memory that we did not fill holds old values
            out[32:] = right(x, gamma, eps)[32:] if {luck} else 9
        return out
"""
    write("bugs.py", BUGS + lucky)
    text = cli(*NORM, "--impl", "bugs:lucky").text
    assert when in text
    assert "are in the last 8 rows (32 to 39), and they were never written." in text


def test_replay_calls_the_edited_function_in_this_process_and_only_for_a_run_of_this_store(cli, monkeypatch):
    write("bugs.py", BUGS)
    cli(*NORM, "--impl", "bugs:no_scale")
    write("bugs.py", BUGS.replace("return right(x, 1, eps)", "breakpoint(); return right(x, gamma, eps)"))
    stops = []
    monkeypatch.setattr("sys.breakpointhook", lambda: stops.append(1))
    assert (aclbench.replay().status, stops) == ("ok", [1])
    Path("results").rename("sent")
    assert "not known to have been started in this store" in cli("replay", "--results", "sent").text


def told(got, expected, **inputs):
    return explanation(Faulty(got, expected, (got - expected).abs().nan_to_num(9) > 1e-3, 1e-4, True), inputs)


_RIGHT = torch.rand(3, 16, 16, generator=torch.Generator().manual_seed(0), dtype=torch.float64) + 1


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda y: y[..., 3::4].zero_(), "are in column 3 of every 4, and they are zero"),
        (lambda y: y[1, 5].fill_(torch.nan), "are in axis-0 place 1, in row 5, and they are NaN"),
        (lambda y: y.view(-1)[-20:].zero_(), "are the last 20 elements (748 to 767) of the flattened result"),
        (lambda y: y.div_(8), "are all over it, and they are 0.125 times the reference, or 1 / 8 of it"),
        (lambda y: y.sub_(2), "they are the reference minus 2"),
        (lambda y: y.copy_(y.mT.clone()), "they are the reference transposed"),
        (lambda y: y.mul_(torch.arange(2.0, 18)), "each column is off by a factor of its own"),
        (lambda y: y.add_(torch.arange(768.0).view_as(y).sin() + 2), "are all over it."),
    ],
)
def test_each_kind_of_fault_is_named(spoil, said):
    spoil(got := _RIGHT.clone())
    assert said in told(got, _RIGHT)


@given(st.sets(st.integers(0, 15), min_size=1, max_size=12))
def test_the_rows_that_are_named_are_exactly_the_wrong_ones(rows):
    (got := _RIGHT[0].clone())[list(rows)] = 0
    where = told(got, _RIGHT[0]).partition(", and they")[0]
    if " row" in where:
        runs, _, period = (
            where.partition("(" if "last" in where else " row")[2].strip("s )").partition(" of every ")
        )
        ends = [list(map(int, run.split(" to "))) for run in runs.replace(" and", ",").split(", ")]
        first = {row for own in ends for row in range(own[0], own[-1] + 1)}
        assert rows == {row for row in range(16) if row % int(period or 16) in first}
    else:
        assert sum(row - 1 not in rows for row in rows) > 3


def test_the_first_calls_output_is_shown_and_the_rest_is_kept(cli, monkeypatch):
    write("bugs.py", BUGS)
    started = []
    monkeypatch.setattr(
        process.Interpreter,
        "command",
        lambda *call, real=process.Interpreter.command: started.append(call[1]) or real(*call),
    )
    result = cli(*NORM, "--impl", "bugs:talks")
    assert ("| call 0" in result.err, "mind the gap" in result.err, "call 1" in result.err) == (
        True,
        True,
        False,
    )
    assert "call 5" in (Store(None).find("latest").folder / "output.log").read_text()
    assert started == ["aclbench.worker"]  # torch is loaded once
    assert list(Path("plots").iterdir()) == []


def test_a_parameter_is_swept_and_a_value_that_fails_costs_its_own_rows(cli):
    write("bugs.py", BUGS)
    tuning = ("--impl", "bugs:right,bugs:tiled", "--param", "BLOCK=1..64", "--param", "exact=true,false")
    result = cli(*NORM, *tuning)
    statuses = dict(aclbench.load()[["impl", "status"]].values)
    failed = {impl for impl, status in statuses.items() if status != "ok"}
    assert (len(statuses), failed) == (15, {f"tiled[BLOCK=64,exact={one}]" for one in (True, False)})
    assert "tiled takes the least time with BLOCK=" in result.text
    assert max(map(len, result.out.splitlines())) <= 80

    one = "RmsNorm/bfloat16/40x64+64/warm/impl=tiled[BLOCK=4,exact=True]"
    assert aclbench.run(one, impl="bugs:tiled", dry_run=True)["case_id"].tolist() == [one]
    aclbench.cases("latest", output="again.yaml")
    assert set(aclbench.run("again.yaml", dry_run=True)["impl"]) == set(statuses)
    assert len(aclbench.compare("latest", impl="right,tiled[BLOCK=4,exact=True]")) == 1
    for name in ("BLOK", "eps"):
        with pytest.raises(InputError, match=f'--param: unknown parameter "{name}"'):
            aclbench.run("RmsNorm", impl="bugs:tiled", param={name: [1]}, dry_run=True)


def test_the_example_that_tunes_runs_and_its_values_can_be_replaced():
    rows = aclbench.run(EXAMPLES / "bench_tune.py", device="cpu", size="T=512", cache="warm").set_index(
        "impl"
    )
    assert set(rows["status"]) == {"ok"}
    assert (
        rows.loc["blocked[BLOCK=16]", "peak_bytes"]
        < 2.1 * 2**20
        < 4 * 2**20
        <= rows.loc["whole", "peak_bytes"]
    )
    assert (rows["first_call_us"] > 0).all()
    planned = aclbench.run(
        EXAMPLES / "bench_tune.py", size="T=8", impl="blocked", param="BLOCK=2,4", dry_run=True
    )
    assert planned["impl"].tolist() == ["blocked[BLOCK=2]", "blocked[BLOCK=4]"]


def test_the_finding_names_the_best_value_at_each_size_and_the_cost_of_one_for_all():
    times = {1: {"f[B=1]": 10, "f[B=2]": 11, "f[B=4]": 9}, 2: {"f[B=1]": 40, "f[B=2]": 20, "f[B=4]": None}}

    def row(size, impl, us):
        blank = dict.fromkeys(("device_lo_us", "device_hi_us", "flags", "source"))
        named = {"op": "Op", "impl": impl, "sizes": f"T={size}", "shape": f"T={size}"}
        return blank | named | {"device_us": us, "status": "ok" if us else "error"}

    cases = [
        Alternatives(f"Op/float32/T={size}", tuple(own), {i: row(size, i, us) for i, us in own.items()})
        for size, own in times.items()
    ]
    finding, _ = tuning_view(tunings(cases, 0.05))
    assert (
        finding.text == "f fails with B=4 (1 error). f takes the least time with B=4 at T=1; with B=2 at T=2."
    )
    assert finding.details == [
        "One value for all, B=2, costs 10.6% more than the best of each, as a geometric mean, "
        "and at most 22.2%, at T=1."
    ]


@given(
    st.dictionaries(
        st.sampled_from(["A", "b_c"]),
        st.lists(
            st.integers() | st.booleans() | st.sampled_from([0.5, 1e-9, "rows", None]),
            min_size=1,
            max_size=3,
            unique_by=repr,
        ),
        min_size=1,
    )
)
def test_a_variants_name_gives_back_its_values(params):
    names = variants("f", parse_params(f"{name}={','.join(map(str, own))}" for name, own in params.items()))
    for name, own in params.items():
        assert {repr(value_of(params_of(one)[name])) for one in names} == set(map(repr, own))


TRAINING = """
    import torch
    import aclbench

    @aclbench.benchmark(sizes={"T": 16}, backward=["alone", "with_forward"])
    def Gate(T):
        return torch.randn(T, 64), torch.randn(T, 64)

    @Gate.impl
    @Gate.reference
    def plain(gate, up):
        return gate.tanh() + up

    class Halved(torch.autograd.Function):
        forward = staticmethod(lambda context, x: x.clone())
        backward = staticmethod(lambda context, gradient: gradient / 2)

    @Gate.impl
    def halved(gate, up):
        return gate.tanh() + Halved.apply(up)

    @Gate.impl
    @aclbench.setup(lambda gate, up: (gate, up.T.contiguous()))
    def prepared(gate, turned):
        return gate.tanh() + turned.T

    @Gate.impl
    def detached(gate, up):
        return plain(gate, up).detach()
"""


def test_a_backward_pass_is_timed_and_its_gradients_are_checked():
    rows = aclbench.run(write("train.py", TRAINING), device="cpu")
    assert set(rows["attrs"]) == {"backward=alone", "backward=with_forward"}
    by_impl = rows.groupby("impl")["status"].agg(set).to_dict()
    assert by_impl == {"plain": {"ok"}, "prepared": {"ok"}, "halved": {"wrong"}, "detached": {"error"}}
    for reason in rows.loc[rows["impl"] == "halved", "reason"]:
        assert "the gradient of up" in reason
        assert "0.5 times the reference" in reason
    assert rows["bytes"].isna().all()
    assert rows["setup_us"].notna().tolist() == (rows["impl"] == "prepared").tolist()


def test_a_compiled_function_is_compiled_for_each_of_twelve_sizes():
    source = """
        import torch

        def backend(graph, inputs):
            print("compiled for", *(list(one.shape) for one in inputs))
            return graph

        compiled = torch.compile(lambda x: x.tanh(), backend=backend)
    """
    write("mine.py", source)
    rows = aclbench.run(
        "Tanh", impl="mine:compiled", numel="2..13:1", dtype="float32", device="cpu", cache="warm"
    )
    log = (Store(None).find("latest").folder / "output.log").read_text()
    assert set(rows["status"]) == {"ok"}
    assert all(f"compiled for [{size}]" in log for size in range(2, 14))


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (lambda x: x.data_ptr(), "data_ptr"),
        (lambda x: __import__("psutil")._psutil_linux.getpagesize(), "getpagesize"),
        (lambda x: torch.ops.quantized.add(x, x, 1.0, 0), "add"),
    ],
)
def test_beside_a_card_a_reference_calls_nothing_but_torch(function, name):
    with only_torch():
        assert torch.ops.aten.tanh(torch.nn.functional.silu(torch.zeros(2))).numpy().sum() == 0
    with pytest.raises(ValueError, match=f"it calls {name}, which may launch"), only_torch():
        function(torch.zeros(2))


ON_A_CARD = """
    import torch
    import aclbench

    @aclbench.benchmark(sizes={"T": 4096})
    def Twice(T):
        return torch.randn(T), torch.tensor([T])

    @Twice.reference
    def plain(x, lengths):
        return x.tanh().tanh()

    def prepare(x, lengths):
        import torch_npu
        assert torch_npu._C._npu_getOption("ALLOW_INTERNAL_FORMAT") == b"enable"
        return x.tanh(), lengths.cpu()

    @Twice.impl
    @aclbench.setup(prepare)
    def second_half(once, lengths):
        assert (once.device.type, lengths.device.type) == ("npu", "cpu")
        return once.tanh()

    @Twice.impl
    def both(x, lengths):
        return x.tanh().tanh()

    @aclbench.benchmark(sizes={"T": 4096})
    def Own(T):
        return torch.randn(T)

    @Own.impl
    def kernel(x):
        if x.data_ptr() and x.device.type == "cpu":
            open("handed", "w")
        return x.tanh()

    @aclbench.benchmark(sizes={"T": 4096}, backward="alone")
    def Back(T):
        return torch.randn(T)

    @Back.impl
    @Back.reference
    def copied(x):
        return x.clone()
"""


def test_on_a_card_a_set_up_is_outside_the_time_and_a_kernel_never_gets_host_tensors(make_card):
    card = make_card()
    rows = aclbench.run(write("card.py", ON_A_CARD), "Twice", "Own", mode="both").set_index(["impl", "mode"])
    assert rows.loc[rows["status"] != "ok", "reason"].tolist() == []
    for mode in ("eager", "graph"):
        half, both = (rows.loc[impl, mode] for impl in ("second_half", "both"))
        assert half["device_us"] < 0.7 * both["device_us"]
        assert 4 * 4096 <= half["peak_bytes"] < 8 * 4096 <= both["peak_bytes"]
    assert "it calls data_ptr" in rows.loc[("kernel", "eager"), "reason"]
    assert not Path("handed").exists()
    assert card.violations() == []
    assert aclbench.run("card.py", "Back")["status"].tolist() == ["ok"]
