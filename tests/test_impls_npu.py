"""Functions and graphs through the real torch_npu, on the stand-in whose true times are known."""

import pytest

import aclbench
from functions import TWO_KERNELS, true_us, write
from standin import Fault

SLOW = {"hbm_gbps": 100, "l2_gbps": 600, "event_us": 1, "l2_bytes": 2**25}
EVERY_WAY = {"cache": "both", "mode": "both"}
ONE = {"dtype": "float32", "numel": 1024, "inplace": "no"}
MINE = """
    import torch

    def same(x):
        return torch.tanh(x)

    def off(x):
        return torch.sigmoid(x)

    def waits(x):
        result = torch.tanh(x)
        torch.npu.synchronize()
        return result

    def eager_only(x):
        if torch.npu.is_current_stream_capturing():
            raise RuntimeError("not in a graph")
        return torch.tanh(x)

    def left_out(x):
        return torch.empty_like(x) if torch.npu.is_current_stream_capturing() else torch.tanh(x)

    calls = []

    def tires(x):
        calls.append(1)
        return torch.tanh(x) if len(calls) < 3 else torch.empty_like(x)
"""


def assert_true(card, rows):
    assert set(rows["status"]) == {"ok"}, list(rows["reason"].dropna())
    for row in rows.to_dict("records"):
        assert row["device_us"] == pytest.approx(true_us(card, row), rel=0.02, abs=0.1), row["case_id"]
    assert not rows["flags"].str.contains("host_bound").any()
    assert card.violations() == []


def test_torch_and_aclnn_have_the_true_time_in_each_mode_on_a_host_that_stalls(make_card):
    card = make_card(stall_ms=3, stall_share=0.05, **SLOW)
    rows = aclbench.run("Tanh", impl="aclnn,torch", dtype="float16", numel="2^8,2^17", **EVERY_WAY)
    assert list(rows["case_id"][:4]) == [
        f"Tanh/float16/256{end}" for end in ("", "/impl=torch", "/graph", "/graph/impl=torch")
    ]
    assert len(rows) == 32
    assert_true(card, rows)
    direct = (rows["impl"] == "aclnn") & (rows["mode"] == "eager")
    assert list(rows["query_us"].notna()) == list(rows["query_miss_us"].notna()) == list(direct)
    through_torch = rows[(rows["impl"] == "torch") & (rows["mode"] == "eager")]
    assert (through_torch["launch_us"] > card.settings.launch_us).all()  # torch_npu's cache skips the query
    assert set(through_torch["api"]) == {"aclnnTanh", "aclnnInplaceTanh"}
    # Cold launches in a row had outputs of their own, or all but the first would have been quick.
    assert through_torch[through_torch["cache"] == "cold"]["launches"].min() > 1


def test_a_function_of_two_kernels_has_their_true_time(make_card):
    card = make_card(stall_ms=3, stall_share=0.05, **SLOW)
    rows = aclbench.run(write("bench.py", TWO_KERNELS), size={"N": "2^8,2^17"}, **EVERY_WAY)
    assert len(rows) == 16
    assert_true(card, rows)


@pytest.mark.usefixtures("few_rounds")
def test_a_buffer_of_the_functions_own_is_cold_too(make_card):
    card = make_card(**SLOW)
    source = """
        import torch
        kept = []
        def into_its_own(x):
            kept[:] = kept or [torch.empty_like(x)]
            return torch.tanh(x, out=kept[0])
    """
    write("mine.py", source)
    assert_true(
        card, aclbench.run("Tanh", impl="mine:into_its_own", mode="both", dtype="float32", numel=2**16)
    )


@pytest.mark.usefixtures("few_rounds")
def test_what_is_wrong_waits_or_cannot_be_captured_says_so(make_card):
    card = make_card(l2_bytes=2**28, hbm_gbps=100)
    write("mine.py", MINE)
    names = ("eager_only", "same", "off", "waits", "left_out", "tires")
    rows = aclbench.run("Tanh", impl=[f"mine:{name}" for name in names], mode="both", **ONE)
    found = {(row["impl"], row["mode"]): row for row in rows.to_dict("records")}
    assert {name: (found[name, "eager"]["status"], found[name, "graph"]["status"]) for name in names} == {
        "same": ("ok", "ok"),
        "off": ("wrong", "wrong"),
        "waits": ("ok", "unsupported"),
        "eager_only": ("ok", "unsupported"),
        "left_out": ("ok", "wrong"),
        "tires": ("wrong", "wrong"),
    }
    assert rows[rows["status"] != "ok"]["device_us"].isna().all()
    waits = found["waits", "eager"]
    assert "host_bound: the call waits for the device" in waits["reason"]
    filler_us = 2 * card.settings.l2_bytes / card.settings.hbm_gbps / 1000
    assert waits["launch_us"] < filler_us / 2
    assert "since it waits for the device" in found["waits", "graph"]["reason"]
    assert "RuntimeError: not in a graph\n  File" in found["eager_only", "graph"]["reason"]


@pytest.mark.usefixtures("few_rounds")
def test_a_capture_that_the_runtime_refuses_costs_only_its_row(make_card):
    make_card(faults=[Fault("aclmdlRICaptureEnd", "status", code=507903, once=True)], l2_bytes=2**24)
    rows = aclbench.run("Tanh", "Sinh", mode="both", **ONE)
    assert list(rows["status"]) == ["ok", "unsupported", "ok", "ok"]
    assert "it cannot be captured in a graph" in rows["reason"][1]
    assert "507903" in rows["reason"][1]


@pytest.mark.usefixtures("few_rounds")
def test_a_function_meets_its_original_inputs_in_every_call(make_card):
    make_card(l2_bytes=2**24)
    write(
        "mine.py",
        """
        left = [0]

        def clobbers(x):
            assert not x.cpu().any() or not (x.cpu() == left[0]).all()
            left[0] = x.tanh_().cpu()
        """,
    )
    assert list(
        aclbench.run("Tanh", impl="mine:clobbers", cache="both", **ONE | {"inplace": "yes"})["status"]
    ) == ["ok", "ok"]


def test_a_family_without_graphs_plans_none():
    rows = aclbench.run("Tanh", mode="graph", dry_run=True, soc="Ascend910A", **ONE)
    assert list(rows["reason"]) == ["the family 910 has no graphs to capture"]


REFUSED = """
    import torch

    def falls_back(x):
        result = torch.tanh(x)
        try:
            torch.tanh(x.view(torch.float64))
        except RuntimeError:
            return result
        raise AssertionError("CANN has run a Tanh in float64")

    def takes_what_it_gets(x):
        return torch.tanh(x.view(torch.float64)).view(torch.float32)
"""


@pytest.mark.usefixtures("few_rounds")
@pytest.mark.parametrize(("name", "status"), [("takes_what_it_gets", "error"), ("falls_back", "ok")])
def test_a_refused_torch_call_never_gets_our_kernel_from_the_executor_cache(make_card, name, status):
    card = make_card(l2_bytes=2**24)
    write("mine.py", REFUSED)
    rows = aclbench.run("Tanh", impl=f"aclnn,mine:{name}", cache="both", **ONE)
    assert list(rows["status"]) == ["ok", status] * 2
    assert [violation for violation in card.violations() if violation.kind != "leak"] == []
    assert (rows["query_us"].dropna() < card.settings.query_miss_us / 2).all()
