"""Attention and its gradients from the formula, for some rows of one head at a time."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import product
from typing import Any

from aclbench.ops.call import Call
from aclbench.ops.expected import MOST_FLOPS, At, Piece, Precision, spans
from aclbench.ops.families.attention.layout import Attention
from aclbench.ops.tensors import Tensor

COPIES = 8  # of the maximum and the sum of each row, with which the vendor fills 32 bytes
# What the rest of the work costs in the flops of a product, so that `spans` can bound the time of a check.
_FOR_A_SCORE, _FOR_AN_ELEMENT_READ, _FOR_A_HEAD = 512, 128, 2**24
_WIDEST = 2**14  # Rows count as no longer than this, so that a part has enough of them for a quick product.
_PERIOD = 3  # of the heads that a gradient is given; odd, so that no power of two leads to an equal head


def _parts(
    a: Attention, heads: int, length: int, width: int, share: float
) -> Iterator[tuple[int, int, slice]]:
    """Rows to check, as (sequence, head, span). All of them count as `share` forward calls."""
    count = a.sequences * heads * length
    read = 2 * a.sequences * a.kv_heads * a.keys * a.head_size
    work = (
        a.flops + a.pairs * _FOR_A_SCORE + read * _FOR_AN_ELEMENT_READ + a.sequences * a.heads * _FOR_A_HEAD
    )
    for span in spans(count, count * min(max(width, a.head_size), _WIDEST), work * share, MOST_FLOPS):
        for number in range(span.start // length, (span.stop - 1) // length + 1):
            first = number * length
            yield *divmod(number, heads), slice(max(span.start - first, 0), min(span.stop - first, length))


def _seen(a: Attention, rows: slice) -> slice:
    """The keys that any of these queries sees."""
    return slice(0, rows.stop + a.keys - a.queries if a.causal else a.keys)


def _seeing(a: Attention, columns: slice) -> slice:
    """The queries that see any of these keys."""
    return slice(max(0, columns.start - a.keys + a.queries) if a.causal else 0, a.queries)


def _scores(torch: Any, a: Attention, query: Tensor, key: Tensor, rows: slice, columns: slice) -> Tensor:
    scores = (query * a.scale) @ key.T
    if a.causal:
        # Only the corner where the diagonal crosses holds hidden keys.
        hidden = rows.start + a.keys - a.queries - columns.start + 1
        corner = scores[: max(0, scores.shape[1] - hidden), max(0, hidden) :]
        corner.masked_fill_(torch.ones_like(corner, dtype=torch.bool).triu_(min(0, hidden)), -math.inf)
    return scores


def _forward(
    a: Attention, precision: Precision, query: Tensor, key: Tensor, value: Tensor, rows: slice
) -> tuple[Tensor, Tensor, Tensor]:
    """For these rows' queries: the output, the largest score, and the sum of exp(score - largest)."""
    seen = _seen(a, rows)
    scores = _scores(precision.torch, a, query, key[seen], rows, seen)
    largest = scores.amax(1, keepdim=True)
    total = scores.sub_(largest).exp_().sum(1, keepdim=True)
    return precision.stored(scores) @ value[seen] / total, largest, total


def _keys_and_values(a: Attention, t: Any, precision: Precision) -> Any:
    """A function from a sequence and a head of keys to its two matrices. It keeps the last answer."""

    def matrix(given: Any, sequence: int, head: int) -> Tensor:
        tensor = given[0] if isinstance(given, list) else given
        if not a.block_size:
            return tensor[a.key_rows(sequence, head)]
        blocks = tensor[..., a.columns(head)].index_select(0, t.block_table[a.before[0] + sequence])
        return blocks.flatten(0, 1)[: a.keys]

    @lru_cache(maxsize=1)
    def both(sequence: int, head: int) -> list[Tensor]:
        return [precision.wide(matrix(given, sequence, head)) for given in (t.key, t.value)]

    return both


def _statistics_rows(torch: Any, a: Attention, sequence: int, head: int, span: slice) -> Any:
    """They lie as [B, N, S, 8] even in TND, where their shape says [T, N, 8]."""
    if a.layout != "TND":
        return sequence, head, span
    places = torch.arange(span.start, span.stop) + (sequence * a.heads + head) * a.queries
    return places // a.heads, places % a.heads


def expected_output(call: Call, t: Any, precision: Precision) -> Iterator[Piece]:
    parts = Attention.of_call(call).parts
    for a in parts:
        yield from _of_equals(call, a, t, precision, share=len(parts))


def _of_equals(call: Call, a: Attention, t: Any, precision: Precision, share: float) -> Iterator[Piece]:
    keys_and_values, torch = _keys_and_values(a, t, precision), precision.torch
    statistics = getattr(call.specs, "softmax_max", None)
    for sequence, head, rows in _parts(a, a.heads, a.queries, a.keys, share):
        where, (key, value) = a.query_rows(sequence, head, rows), keys_and_values(sequence, head // a.group)
        query = precision.wide(t.query[where])
        if a.rope_size:
            query = torch.cat([query, precision.wide(t.query_rope[where])], 1)
            key = torch.cat([key, precision.wide(t.key_rope[a.key_rows(sequence, head // a.group)])], 1)
        out, largest, total = _forward(a, precision, query, key, value, rows)
        yield {"out": At(where, out)}
        if call.scalars.get("lse"):
            yield {"softmax_lse": At(where, largest + total.log())}
        if statistics and statistics.check != "none":
            where = _statistics_rows(torch, a, sequence, head, rows)
            yield {
                "softmax_max": At(where, largest.expand(-1, COPIES)),
                "softmax_sum": At(where, total.expand(-1, COPIES)),
            }


def _repeat_heads(a: Attention, t: Any) -> None:
    """A head still differs from the two on either side of it, along the heads and along the sequences."""
    each = (
        (t.query, a.heads, a.query_rows),
        (t.key, a.kv_heads, a.key_rows),
        (t.value, a.kv_heads, a.key_rows),
    )
    for tensor, heads, rows in each:
        firsts: dict[int, Tensor] = {}
        for sequence, head in product(range(a.sequences), range(heads)):
            matrix = tensor[rows(sequence, head)]
            matrix.copy_(firsts.setdefault((sequence + head) % _PERIOD, matrix))


def prepare_gradient(torch: Any, call: Call, t: Any) -> None:
    """Fill in a forward call's results. Heads repeat, except in dy, so at most nine are computed."""
    a = Attention.of_call(call)
    precision = Precision(torch, torch.float32)
    keys_and_values = _keys_and_values(a, t, precision)
    _repeat_heads(a, t)
    known: dict[tuple[int, int], list[Tensor]] = {}
    for sequence, head in product(range(a.sequences), range(a.heads)):
        where = a.query_rows(sequence, head)
        kind = (sequence + head) % _PERIOD, (sequence + head // a.group) % _PERIOD
        if kind not in known:
            query, (key, value) = precision.wide(t.query[where]), keys_and_values(sequence, head // a.group)
            blocks = spans(a.queries, a.queries * min(a.keys, _WIDEST))
            results = (_forward(a, precision, query[rows], key, value, rows) for rows in blocks)
            known[kind] = [torch.cat(parts) for parts in zip(*results, strict=True)]
        out, largest, total = known[kind]
        t.attention_in[where] = out
        for tensor, values in ((t.softmax_max, largest), (t.softmax_sum, total)):
            tensor.view(a.sequences, a.heads, a.queries, COPIES)[sequence, head] = values


def expected_gradients(call: Call, t: Any, precision: Precision) -> Iterator[Piece]:
    """Given the forward results, a row of dq needs a row of scores, and a row of dk or dv a column."""
    a = Attention.of_call(call)
    keys_and_values = _keys_and_values(a, t, precision)

    @lru_cache(maxsize=1)
    def of_queries(sequence: int, head: int, start: int, stop: int) -> tuple[Tensor, ...]:
        where = a.query_rows(sequence, head, slice(start, stop))
        query, dy, out = (precision.wide(tensor[where]) for tensor in (t.query, t.dy, t.attention_in))
        largest, total = (
            precision.wide(tensor.view(a.sequences, a.heads, -1, COPIES)[sequence, head, start:stop, :1])
            for tensor in (t.softmax_max, t.softmax_sum)
        )
        return query, dy, largest + total.log(), (dy * out).sum(1, keepdim=True)

    def block(sequence: int, head: int, rows: slice, columns: slice) -> tuple[Tensor, Tensor]:
        """The probabilities, and the gradient of the scores."""
        query, dy, log_sum, mean = of_queries(sequence, head, rows.start, rows.stop)
        key, value = (matrix[columns] for matrix in keys_and_values(sequence, head // a.group))
        weights = _scores(precision.torch, a, query, key, rows, columns).sub_(log_sum).exp_()
        return precision.stored(weights), precision.stored((dy @ value.T).sub_(mean).mul_(weights))

    for sequence, head, rows in _parts(a, a.heads, a.queries, a.keys, share=2):
        seen, (key, _) = _seen(a, rows), keys_and_values(sequence, head // a.group)
        _, slopes = block(sequence, head, rows, seen)
        yield {"dq": At(a.query_rows(sequence, head, rows), slopes @ key[seen] * a.scale)}

    for sequence, kv_head, columns in _parts(a, a.kv_heads, a.keys, a.queries, share=3):
        rows, dk, dv = _seeing(a, columns), 0, 0
        for head in range(kv_head * a.group, (kv_head + 1) * a.group):
            weights, slopes = block(sequence, head, rows, columns)
            query, dy, *_ = of_queries(sequence, head, rows.start, rows.stop)
            dk, dv = dk + slopes.T @ query * a.scale, dv + weights.T @ dy
        where = a.key_rows(sequence, kv_head, columns)
        yield {"dk": At(where, dk), "dv": At(where, dv)}
