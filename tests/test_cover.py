"""A result that is too large for its whole reference, and the draws and sizes that the check works with."""

from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from aclbench.measure.check import DrawTurns
from aclbench.measure.cover import require_whole
from aclbench.measure.data import POISON_BYTE, make_storages, view
from aclbench.measure.draws import EXTREMES
from aclbench.measure.scales import typical, with_terms
from aclbench.measure.verify import WrongResult, judge
from aclbench.ops.calls import make_case, resolve
from aclbench.ops.families.products import tiles as products_tiles


def drawn(op, dtype, shapes, **fields):
    call = resolve(make_case(op, [dtype], shapes, **fields))
    return call, list(map(view, make_storages(call, 0), call.inputs))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_checksums_see_a_tile_that_the_reference_does_not(monkeypatch, dtype):
    monkeypatch.setattr(products_tiles, "MOST_FLOPS", 2**22)
    call, inputs = drawn("Addmm", dtype, [(600,), (300, 64), (64, 600)], attrs={"alpha": 2, "beta": 3})
    out = torch.addmm(*(one.float() for one in inputs), alpha=2, beta=3).to(inputs[0].dtype)
    require_whole(call, inputs, out, judge(call, inputs, out), None)
    out[140:156, 300:316] = 0
    accuracy = judge(call, inputs, out)
    assert accuracy.checked_share < 0.1
    with pytest.raises(WrongResult, match=r"checksums differ; the first is that of \[14\d, 256:512\]"):
        require_whole(call, inputs, out, accuracy, None)


def test_elsewhere_a_second_kernel_and_the_poison_see_it():
    call, (x,) = drawn("Exp", "float32", [(40, 50)])
    call, accuracy = replace(call, code={"name": "mine"}), judge(call, [x], x.exp())
    require_whole(call, [x], x.exp() * (1 + 1e-6), accuracy, x.exp)
    out = x.exp()
    out[7, 8] *= 1.01
    with pytest.raises(WrongResult, match=r"out at \[7, 8\] is .*, where the built-in kernel gives"):
        require_whole(call, [x], out, accuracy, x.exp)
    out.view(torch.uint8)[20, :32] = POISON_BYTE
    with pytest.raises(WrongResult, match="32 bytes of out are not written"):
        require_whole(call, [x], out, accuracy, lambda: None)


def test_the_terms_of_a_sum_are_found_and_a_jump_is_none():
    call, (x,) = drawn("ReduceSum", "float32", [(400, 900)])
    ((_, terms),) = with_terms(call, [x])
    # Each has its own size and twice the typical one, and the mean size of a normal value is 0.8.
    assert float(terms.sizes.mean()) == pytest.approx(3 * 0.8 * float(x.norm(dim=1).mean()), rel=0.1)
    assert not terms.jumps.any()
    call, _ = drawn("Floor", "float32", [(4,)])
    ((_, terms),) = with_terms(call, [torch.tensor([1, 1.5, -2, 0.25])])
    assert (terms.jumps.tolist(), terms.sizes.tolist()) == ([True, False, True, False], [0] * 4)


@given(
    st.lists(st.floats(1, 4), min_size=3, max_size=200, unique=True), st.integers(0, 200), st.integers(0, 100)
)
def test_zeros_and_a_mask_do_not_move_the_typical_size(sizes, masked, zeros):
    found = typical(
        torch.tensor([*sizes, *[1e9] * masked, *[0, torch.inf] * (zeros // 2)], dtype=torch.float64)
    )
    assert found == pytest.approx(sum(sizes) / len(sizes))


@pytest.mark.parametrize("draw", EXTREMES, ids=lambda draw: draw.name)
def test_a_draw_keeps_to_a_range_on_one_side_of_zero(draw):
    call = resolve(make_case("RmsNorm", ["float32"], [(6, 40)]))
    x, gamma = map(view, make_storages(call, 0, draw), call.inputs)
    assert 0.5 <= gamma.min() <= gamma.max() <= 1.5
    assert x.isfinite().all()


def test_a_curve_shares_the_draws_among_its_sizes():
    curve = DrawTurns()
    counts = [len(curve.draws(numel, False)) for numel in (4, 5, 8, 1024, 1025, 4096)]
    assert counts == [len(EXTREMES), 0, 1, len(EXTREMES), 0, 1]
    assert {curve.draws(4096, True)[0] for _ in EXTREMES} == set(EXTREMES)
    curve.failed = [EXTREMES[3]]
    assert curve.draws(4097, False) == [EXTREMES[3]]


@pytest.mark.parametrize("op", ["Scatter", "IndexPutImpl"])
def test_a_reference_works_in_torchs_deterministic_mode(op):
    from aclbench.execution.request import make_request
    from aclbench.measure.reference import expectations

    (case,) = make_request([op], {"dtype": "float32", "shape": "small", "inplace": "yes"}).plan().cases
    call = resolve(case)
    inputs = list(map(view, make_storages(call, 0), call.inputs))
    usual = [one.values for one in expectations(call, inputs)]
    torch.use_deterministic_algorithms(True)
    try:
        assert all(map(torch.equal, usual, [one.values for one in expectations(call, inputs)]))
    finally:
        torch.use_deterministic_algorithms(False)
