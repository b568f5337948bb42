"""A long text file in blocks of whole lines, which another thread splits while earlier ones are used."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TextIO, TypeVar

T = TypeVar("T")

# In characters. Blocks grow, so that a look at the first row reads little else.
# Larger ones are slower, since the allocator gives their pages back to the system each time.
_FIRST, _LARGEST = 2**8, 3 * 2**18
_AHEAD = 4


def split_ahead(file: TextIO, split: Callable[[str], T]) -> Iterator[tuple[str, T]]:
    """Each block of the rest of the file in turn, with what `split` makes of it."""
    size, waiting = _FIRST, deque[tuple[str, Future[T]]]()
    with ThreadPoolExecutor(1) as thread:
        while (text := file.read(size) + file.readline()) or waiting:
            if text:
                size = min(8 * size, _LARGEST)
                waiting.append((text, thread.submit(split, text)))
            if len(waiting) > _AHEAD or not text:
                oldest, parts = waiting.popleft()
                yield oldest, parts.result()
