"""What the generic tests of stated operators cannot see of those that work by index."""

import pytest
import torch

from aclbench.measure import verify
from aclbench.measure.data import as_results
from aclbench.ops import expected
from operators import STATED, case_of, cases_of
from test_stated import computed


@pytest.mark.parametrize(
    ("op", "shapes", "attrs"),
    [
        ("Embedding", "100x4+3x50", ""),
        ("IndexSelect", "4x100+30", "dim=1"),
        ("Gather", "3x40x5+3x60x5", "dim=1"),
    ],
)
def test_the_bytes_count_exactly_the_elements_that_the_indices_reach(op, shapes, attrs):
    call, (table, index), _ = computed(case_of(op, "float32", shapes, attrs), run=False)
    numbers, dim = torch.arange(table.numel()).view(table.shape), call.scalars.get("dim", 0)

    taken = numbers.gather(dim, index) if op == "Gather" else numbers.index_select(dim, index.view(-1))

    assert len(taken.unique()) == call.specs.self.numel_read < min(table.numel(), taken.numel())


@pytest.mark.parametrize(
    "op", [op for op in STATED if op.groups[0] in ("moe", "indexing", "sorting")], ids=lambda op: op.name
)
def test_a_reference_in_many_pieces_still_covers_a_right_result(monkeypatch, op):
    monkeypatch.setattr(expected, "_PART_NUMEL", 40)
    for case in (case for case in cases_of(op) if case.dtypes[0] in ("bfloat16", "float32")):
        call, inputs, outputs = computed(case)
        found = verify.judge(call, inputs, as_results(outputs))
        assert (found.cautions, found.checked_share) == ({}, 1), case.id


def test_a_gate_that_ignores_the_bias_or_the_groups_is_wrong():
    groups = "norm_type=1,group_count=4,k_group="
    call, inputs, _ = computed(case_of("MoeGatingTopK", attrs=f"{groups}2,bias=true"), run=False)
    for attrs in (f"{groups}2", f"{groups}4,bias=true"):
        _, _, outputs = computed(case_of("MoeGatingTopK", attrs=attrs))
        assert verify.mismatch(call, inputs, as_results(outputs)), attrs
