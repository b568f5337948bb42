"""Keeping the work that a function puts on other streams between the events that time it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from typing import Any

_listeners: list[Callable[[Any], None]] = []


@cache
def _listen(api: Any) -> None:
    """`with api.stream(side)` calls `set_stream`, and `with side` does not."""

    def telling(switch: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(switch)
        def told(stream: Any) -> Any:
            if _listeners and stream is not None:
                _listeners[-1](stream)
            return switch(stream)

        return told

    api.set_stream = telling(api.set_stream)
    if hasattr(api.Stream, "__enter__"):
        api.Stream.__enter__ = telling(api.Stream.__enter__)


class SideStreams:
    """A function that uses no other stream gets no event and no wait."""

    def __init__(self, api: Any) -> None:
        _listen(api)
        self._api, self._forks = api, False

    @contextmanager
    def joined(self) -> Iterator[None]:
        """Each other stream waits for the start of the call, and the current one then waits for it."""
        began = self._api.current_stream().record_event() if self._forks else None
        streams: list[Any] = []  # the current one first

        def note(stream: Any) -> None:
            streams[:] = streams or [self._api.current_stream()]
            if stream not in streams:
                streams.append(stream)
                if began is not None:
                    stream.wait_event(began)

        _listeners.append(note)
        try:
            yield
        finally:
            _listeners.pop()
            for side in streams[1:]:
                self._forks = True
                self._api.set_stream(streams[0])
                streams[0].wait_stream(side)
