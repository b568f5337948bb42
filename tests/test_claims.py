"""Drawn runs, whose every finding is read back from its words and held against the rows that were stored."""

import random
import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import product

import pytest

from aclbench.analysis import scopes, sides, statuses
from aclbench.analysis.findings import gaps_of, standings_of
from aclbench.api.check import examine
from aclbench.api.compare import narrowed
from aclbench.model import FAILURES, Filters, Outcome
from aclbench.ops.calls import make_case
from aclbench.render.blocks import Conclusion, Statement
from aclbench.store.rows import make_row
from aclbench.store.schema import to_frame, to_table
from aclbench.views import findings
from aclbench.views import scopes as wording
from aclbench.views.check import check_view
from aclbench.views.scopes import held_text, sizes_text
from stores import manifest, store_run, timed

OPS, DTYPES, IMPLS = ("Tanh", "Sinh", "Matmul"), ("float16", "float32"), ("aclnn", "mine")
UNTIMED = ("wrong", "error", "unsupported", "skipped", "absent")


@dataclass(frozen=True)
class Planned:
    op: str
    dtype: str
    impl: str
    sizes: tuple

    @property
    def case(self):
        size = dict(self.sizes)
        shapes = [(size["M"], 24), (24, size["N"])] if "M" in size else [(size[""],)]
        return make_case(self.op, [self.dtype], shapes, impl=self.impl.replace("aclnn", ""))


def some(draw, values):
    return draw.sample(values, draw.randint(1, len(values)))


def plan(draw):
    grid = [
        (("M", 4**m), ("N", n))
        for m in range(draw.randint(2, 4))
        for n in (100, 200, 400)[: draw.randint(1, 3)]
    ]
    flat = [(("", 4**n),) for n in range(3, draw.randint(4, 10))]
    each = product(some(draw, OPS), some(draw, DTYPES), some(draw, IMPLS))
    return [
        Planned(op, dtype, impl, sizes)
        for op, dtype, impl in each
        for sizes in (grid if op == "Matmul" else flat)
    ]


def fates(draw, cases, kinds):
    """A time or a status for each case. Some hit a range of sizes of a variant, and some hit at random."""
    found = dict.fromkeys(cases, 10)
    for fate in draw.choices(kinds, k=draw.randint(0, 3)):
        like, below = draw.choice(cases), draw.random() < 0.5
        held, place = some(draw, ["op", "dtype", "impl"])[1:], draw.randrange(len(like.sizes))
        for one in cases:
            size = dict(one.sizes).get(like.sizes[place][0], -1) - like.sizes[place][1]
            if all(getattr(one, key) == getattr(like, key) for key in held) and (
                size <= 0 if below else size >= 0
            ):
                found[one] = fate
    return found | {one: draw.choice(kinds) for one in cases if draw.random() < 0.05}


def outcomes(fated):
    present = ((one.case, fate) for one, fate in fated.items() if fate != "absent")
    return [
        Outcome(case, fate, "why") if isinstance(fate, str) else timed(case, fate) for case, fate in present
    ]


def drawn_filter(draw):
    return Filters(case=draw.choice([None, None, "*/float16/*", "*/[14]*", "Tanh/*"]))


def fits(filters, one):
    return filters.case is None or fnmatchcase(one.case.id, filters.case)


def covered(words, ops, planned):
    """The planned cases that a reader would take these words to speak of."""
    chosen = [one for one in planned if one.op in ops]
    for axis, values in (("dtype", DTYPES), ("impl", IMPLS)):
        if named := [value for value in values if value in words]:
            chosen = [one for one in chosen if getattr(one, axis) in named]
    for word, name, number, unit in re.findall(
        r"\b(from|up to|to|at|one size,) (?:(\w)=)?([\d,]*\d)(Ki|Mi)?", words
    ):
        edge = int(number.replace(",", "")) * {"": 1, "Ki": 2**10, "Mi": 2**20}[unit]
        holds = {"from": edge.__le__, "to": edge.__ge__, "up to": edge.__ge__}.get(word, edge.__eq__)
        chosen = [one for one in chosen if (size := size_of(one, name)) and holds(size)]
    return {one.case.id for one in chosen}


def size_of(one, name):
    size = dict(one.sizes)
    return size["M"] * size["N"] if not name and "M" in size else size.get(name)


def hold(words, ops, planned, true_of):
    """The words are true of all the cases that they cover, or else they count those of which they are."""
    inside = covered(words, ops, planned)
    if counted := re.search(r"in (\d+) of (\d+) cases", words):
        assert int(counted[2]) == len(inside), words
        assert int(counted[1]) <= len(inside & true_of), words
    else:
        assert inside, words
        assert inside <= true_of, words


def hold_comparison(seed):
    draw = random.Random(seed)
    cases, filters = plan(draw), drawn_filter(draw)
    base, new = fates(draw, cases, UNTIMED[2:]), fates(draw, cases, (5, 7, 13, 20, 5, 20, *UNTIMED))
    cases = [one for one in cases if (base[one], new[one]) != ("absent",) * 2]
    runs = manifest(0, "Old", complete=True), manifest(1, "New", complete=True)
    rows = (
        to_table(make_row(run, one) for one in outcomes(own))
        for run, own in zip(runs, (base, new), strict=True)
    )
    pair = sides.Pair(*narrowed(list(map(sides.side_of, runs, map(to_frame, rows))), filters), 0.05)

    def ids(holds):
        return {one.case.id for one in cases if fits(filters, one) and holds(base[one], new[one])}

    told = {"improved": set(), "regressed": set()}
    truth = {
        "improved": ids(lambda old, now: old == 10 and now in (5, 7)),
        "regressed": ids(lambda old, now: old == 10 and now in (13, 20)),
    }
    for standing in standings_of(pair):
        planned = [one for one in cases if one.impl == (standing.label or "aclnn")]
        for one in (one for group in standing.findings for one in group):
            hold(
                f"{held_text(one.scope)} {sizes_text(one.scope)}", one.scope.ops, planned, truth[one.verdict]
            )
            told[one.verdict] |= {row["case_id"] for row in one.scope.cases}
    assert told == truth

    untimed = set()
    for gap in gaps_of(pair):
        true_of = ids(lambda *both, gap=gap: all(both[side == "new"] == gap.why for side in gap.sides))
        for scope in gap.scopes:
            hold(f"{held_text(scope)} {sizes_text(scope)}", scope.ops, cases, true_of)
            untimed |= {row["case_id"] for row in scope.cases}
    assert untimed == ids(lambda *both: any(isinstance(fate, str) for fate in both))

    first = next(findings.pair_findings([pair]))
    if ids(lambda old, now: now in FAILURES):
        assert re.match("New (is wrong|fails)", first.text)
    assert (first.tone != "plain") == bool(untimed)


def hold_check(seed, results):
    draw = random.Random(seed)
    cases, filters, nights = plan(draw), drawn_filter(draw), draw.choice([1, 5, 6, 6])
    fresh = set(some(draw, cases)) if draw.random() < 0.4 else set()
    for night in range(nights):
        store_run(results, outcomes({one: 10 + night % 2 / 100 for one in cases if one not in fresh}), night)
    tonight = fates(draw, cases, (13, 13, *UNTIMED[:4]) if draw.random() < 0.7 else (10,))
    store_run(results, outcomes(tonight), nights)
    checked = examine("latest", results, 5, "device", filters)

    chosen = [one for one in cases if fits(filters, one)]
    judged = [one for one in chosen if nights >= 5 and one not in fresh and tonight[one] in (10, 13)]
    truth = {
        "Broken": {one.case.id for one in chosen if tonight[one] in FAILURES},
        "Missing": {one.case.id for one in chosen if tonight[one] in UNTIMED[2:] and one not in fresh},
        "Regressed": {one.case.id for one in judged if tonight[one] == 13},
    }
    blocks, told = list(check_view(checked)), dict.fromkeys(truth, 0)
    for block in (one for one in blocks if isinstance(one, Statement) and one.tone == "failure"):
        verdict = block.text.split()[0]
        for words, _, _, count, _ in block.table.rows:
            told[verdict] += count
            if "/" in words:
                assert words in truth[verdict]
            elif not words.startswith("..."):
                hold(words, [op for op in OPS if op in words] or OPS, cases, truth[verdict])
    assert told == {verdict: len(own) for verdict, own in truth.items()}

    expected = [one for one in chosen if tonight[one] != "unsupported"]
    code = 1 if any(truth.values()) else 0 if judged and 2 * len(judged) >= len(expected) else 3
    (conclusion,) = (one.text for one in blocks if isinstance(one, Conclusion))
    assert checked.exit_code == code
    assert conclusion.startswith({0: "Passed", 1: "Failed", 3: "No verdict"}[code])
    if any(tonight[one] in FAILURES for one in cases if one not in chosen):
        assert "Outside the filter" in conclusion


def hold_all(folder, comparisons, checks):
    for seed in range(max(comparisons, checks)):
        if seed < comparisons:
            hold_comparison(seed)
        if seed < checks:
            hold_check(seed, folder / str(seed))


def test_every_finding_is_true_of_the_rows_and_the_exit_code_of_the_findings(tmp_path):
    hold_all(tmp_path, 50, 15)


def _only_the_chosen(pair):
    return scopes.Planned(
        [row for row in _PLANNED(pair).rows if row["case_id"] in {r["case_id"] for r in pair.compared}]
    )


_PLANNED, _SPAN_TEXT = sides.Pair.planned.func, wording._span_text


@pytest.mark.parametrize(
    ("owner", "name", "false", "checks"),
    [
        (scopes.Scope, "is_exact", True, 0),
        (wording, "_span_text", lambda span: _SPAN_TEXT(span._replace(high=None) if span.low else span), 30),
        (sides.Pair, "planned", property(_only_the_chosen), 0),
        (findings, "gap_findings", lambda pairs: (), 0),
        (statuses.Coverage, "shortfall", None, 30),
    ],
    ids=["no count", "no upper end", "filtered plan", "gains first", "any coverage passes"],
)
def test_a_planted_false_claim_is_found(tmp_path, monkeypatch, owner, name, false, checks):
    monkeypatch.setattr(owner, name, false)
    with pytest.raises(AssertionError):
        hold_all(tmp_path, 0 if checks else 100, checks)
