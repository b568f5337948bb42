"""Failures that are told to the user in a sentence, each with its exit code."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any

FINE, FINDING, BAD_INPUT, NOTHING, INTERRUPTED = 0, 1, 2, 3, 130


class AclbenchError(Exception):
    """Printed without a traceback."""

    exit_code = NOTHING


class InputError(AclbenchError, ValueError):
    """The user gave something unusable. The message has the place, the value and the remedy."""

    exit_code = BAD_INPUT


class NothingToDo(AclbenchError):
    """Nothing could be measured or judged."""


class DeviceError(NothingToDo):
    """The device cannot be opened."""


class RunStopped(AclbenchError):
    """A run ended early; what it finished is stored and it can be resumed."""

    def __init__(self, message: str, run_id: str, measured: bool) -> None:
        super().__init__(message)
        self.run_id = run_id
        self.exit_code = FINDING if measured else NOTHING


@contextmanager
def at(place: str) -> Iterator[None]:
    """Put `place` in front of any InputError raised inside."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def printable(text: str) -> str:
    """Text with no control character left to drive a terminal. Line breaks stay."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c == "\n" else " " for c in legible(text))


def first_line(error: BaseException) -> str:
    return next((line.strip() for line in str(error).splitlines() if line.strip()), type(error).__name__)


def is_out_of_memory(error: BaseException) -> bool:
    """torch and CANN say so only in words."""
    words = r"out of memory|207001|not enough memory|can(no|')t allocate memory"
    return isinstance(error, MemoryError) or bool(re.search(words, str(error), re.IGNORECASE))


def legible(text: str) -> str:
    r"""Text that can be stored and printed. A file name's bytes that are not UTF-8 become `\xb2`."""
    if text.isascii():
        return text
    spelled = re.sub("[\udc80-\udcff]", lambda found: f"\\x{ord(found[0]) & 0xFF:x}", text)
    return spelled.encode(errors="backslashreplace").decode()


def all_legible(value: Any) -> Any:
    """Plain data with `legible` applied to each text in it."""
    if isinstance(value, dict):
        return {all_legible(key): all_legible(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [all_legible(item) for item in value]
    return legible(value) if isinstance(value, str) else value


def quote(value: object) -> str:
    """A user's value for a message: quoted, on one line, and cut if it is long."""
    text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in legible(str(value)[:200]))
    return f'"{text[:77]}..."' if len(text) > 80 else f'"{text}"'


def unknown(kind: str, value: object, choices: Iterable[str], otherwise: str = "") -> InputError:
    """The error for a name that is none of `choices`, with the nearest one if there is any."""
    by_key = {choice.lower(): choice for choice in choices}
    near = get_close_matches(str(value).lower(), by_key, n=1)
    if near:
        remedy = f'did you mean "{by_key[near[0]]}"?'
    else:
        remedy = otherwise or f"use one of {', '.join(by_key.values())}"
    return InputError(f"unknown {kind} {quote(value)}; {remedy}")
