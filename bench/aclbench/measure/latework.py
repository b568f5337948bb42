"""Work that a function leaves to another Python thread, where no timer would see it."""

from __future__ import annotations

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

_PAUSE_S, _MOST_PAUSES = 0.002, 100
_BOOKKEEPING_S = 20e-6  # what a thread still does after it has handed over its result
_TRIALS = 5


def _clocks() -> dict[threading.Thread, float]:
    """The CPU time of each other thread."""
    found = {}
    for thread in threading.enumerate():
        if thread is not threading.current_thread() and thread.ident:
            with suppress(OSError):  # it has just ended
                found[thread] = time.clock_gettime(time.pthread_getcpuclockid(thread.ident))
    return found


def _at_rest() -> tuple[dict[threading.Thread, float], set[threading.Thread]]:
    """The clocks once the threads are idle, and the threads that never are."""
    now, busy = _clocks(), set[threading.Thread]()
    for _ in range(_MOST_PAUSES if now else 0):
        time.sleep(_PAUSE_S)
        earlier, now = now, _clocks()
        if not (busy := {thread for thread, spent in now.items() if spent != earlier.get(thread)}):
            break
    return now, busy


@contextmanager
def _watch(late: Counter[str], active: set[threading.Thread]) -> Iterator[None]:
    before, busy = _at_rest()
    yield
    at_return = _clocks()
    after = _at_rest()[0]
    for thread in at_return.keys() - busy:
        during = at_return[thread] - before.get(thread, 0)
        if thread not in before:  # it was started in the call, and not joined
            late[thread.name] += _TRIALS
        elif thread not in after or after[thread] - at_return[thread] > max(during, _BOOKKEEPING_S):
            late[thread.name] += 1
        if during or after.get(thread) != at_return[thread]:
            active.add(thread)


def late_thread(launch_within: Callable[[AbstractContextManager[object]], None]) -> str | None:
    """The name of a thread that, in most calls, does most of its work after the call has returned."""
    if not hasattr(time, "pthread_getcpuclockid"):
        return None
    late, active = Counter[str](), set[threading.Thread]()
    for trial in range(_TRIALS):
        launch_within(_watch(late, active))
        if trial and not active:
            break
    return late.most_common(1)[0][0] if late.total() > _TRIALS // 2 else None
