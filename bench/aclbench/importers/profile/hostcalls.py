"""The aclnn calls in a profiler's database, each with its own query and its own kernels."""

from __future__ import annotations

import sqlite3
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Generic, NamedTuple, TypeVar

from aclbench.importers.profile.hosttimes import QUERY, HostCall

T = TypeVar("T")

_CALLS = """
    SELECT globalTid, CAST(startNs AS INTEGER), CAST(endNs AS INTEGER), STRING_IDS.value
    FROM CANN_API JOIN STRING_IDS ON STRING_IDS.id = CANN_API.name
    WHERE STRING_IDS.value GLOB 'aclnn*' AND typeof(STRING_IDS.value) = 'text' AND endNs >= startNs
"""
# torch_npu's main thread queues a call for a second thread, and one connection id marks both ends.
_QUEUE = """
    SELECT globalTid, CAST(startNs AS INTEGER), CAST(endNs AS INTEGER), CONNECTION_IDS.connectionId
    FROM PYTORCH_API JOIN STRING_IDS ON STRING_IDS.id = PYTORCH_API.name
    JOIN CONNECTION_IDS ON CONNECTION_IDS.id = PYTORCH_API.connectionId
    WHERE STRING_IDS.value GLOB ? AND startNs NOT NULL AND endNs NOT NULL
"""


class _Span(NamedTuple):
    thread: int
    start: int
    end: int
    name: str  # for an end of the queue, its connection id

    @property
    def us(self) -> float:
        return (self.end - self.start) / 1000


def _outermost(rows: Iterable[tuple[int, int, int, str]]) -> list[_Span]:
    """In order of time. One that lies within another on its thread is part of that one."""
    spans, reached = [], dict[int, int]()
    for span in sorted(map(_Span._make, rows), key=lambda span: (span.start, -span.end)):
        if span.start >= reached.get(span.thread, span.start):
            spans.append(span)
            reached[span.thread] = span.end
    return spans


class Threads(Generic[T]):
    """What each thread of the host was doing at a time."""

    def __init__(self, ordered: Iterable[tuple[_Span, T]]) -> None:
        self._spans: dict[int, list[tuple[_Span, T]]] = defaultdict(list)
        for span, item in ordered:
            self._spans[span.thread].append((span, item))

    def at(self, thread: int, time: int) -> T | None:
        spans = self._spans.get(thread, [])
        place = bisect_right(spans, time, key=lambda pair: pair[0].start) - 1
        return spans[place][1] if place >= 0 and time <= spans[place][0].end else None


def _queued_at(db: sqlite3.Connection, tables: Collection[str]) -> Threads[_Span]:
    if "PYTORCH_API" not in tables or "CONNECTION_IDS" not in tables:
        return Threads(())
    queued = {span.name: span for span in _outermost(db.execute(_QUEUE, ["Enqueue*"]))}
    taken = _outermost(db.execute(_QUEUE, ["Dequeue*"]))
    return Threads((span, queued[span.name]) for span in taken if span.name in queued)


def _queries_of(calls: list[_Span], queries: list[_Span], queued_at: Threads[_Span]) -> dict[_Span, _Span]:
    """For the calls of one API. A query belongs to the next call that its thread makes or queues."""
    events: list[tuple[_Span, _Span | None]] = [(query, None) for query in queries]
    for call in calls:
        events += [(place, call) for place in (call, queued_at.at(call.thread, call.start)) if place]
    found, waiting = {}, {}
    for place, caller in sorted(events, key=lambda event: event[0].end):
        if caller is None:
            waiting[place.thread] = place
        elif place.thread in waiting:
            found[caller] = waiting.pop(place.thread)
    # With no record of the queue, the order tells only if no call was spared its query.
    return found or (dict(zip(calls, queries, strict=True)) if len(calls) == len(queries) else {})


def has_host_calls(db: sqlite3.Connection, tables: Collection[str]) -> bool:
    return "CANN_API" in tables and db.execute(f"{_CALLS} LIMIT 1").fetchone() is not None


def read_host_calls(db: sqlite3.Connection, tables: Collection[str]) -> Threads[HostCall]:
    spans = _outermost(db.execute(_CALLS)) if "CANN_API" in tables else []
    by_name: dict[str, list[_Span]] = defaultdict(list)
    for span in spans:
        by_name[span.name].append(span)
    queued_at, queries = _queued_at(db, tables), dict[_Span, _Span]()
    for name, calls in by_name.items():
        if name + QUERY in by_name:
            queries |= _queries_of(calls, by_name[name + QUERY], queued_at)
    return Threads(
        (span, HostCall(span.name, span.us, queries[span].us if span in queries else None))
        for span in spans
        if not span.name.endswith(QUERY)
    )
