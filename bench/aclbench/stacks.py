"""Where Python was when it failed, with the user's own frames and not ours."""

from __future__ import annotations

import re
import traceback
from collections.abc import Sequence
from pathlib import Path
from traceback import FrameSummary

_PACKAGE = Path(__file__).resolve().parent
_AT_EACH_END = 4
_LONGEST_MESSAGE = 2000


def _foreign(frames: Sequence[FrameSummary]) -> list[FrameSummary]:
    return [
        frame
        for frame in frames
        if not (frame.filename.startswith("<") or Path(frame.filename).resolve().is_relative_to(_PACKAGE))
        and not frame.filename.endswith(("contextlib.py", "importlib/__init__.py"))
    ]


def _lines(frames: Sequence[FrameSummary]) -> str:
    lines = [
        f'\n  File "{frame.filename}", line {frame.lineno}, in {frame.name}'
        + (f"\n    {frame.line}" if frame.line else "")
        for frame in frames
    ]
    if len(lines) > 2 * _AT_EACH_END:
        lines[_AT_EACH_END:-_AT_EACH_END] = ["\n  ..."]
    return "".join(lines)


def summary(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:_LONGEST_MESSAGE]}".removesuffix(": ")


def with_traceback(error: BaseException) -> str:
    return summary(error) + _lines(_foreign(traceback.extract_tb(error.__traceback__)))


def place_of(error: BaseException) -> str | None:
    """The file and line of the outermost frame that is not ours."""
    if isinstance(error, SyntaxError) and error.filename:
        return f"{error.filename}:{error.lineno}"
    frames = _foreign(traceback.extract_tb(error.__traceback__))
    return f"{frames[0].filename}:{frames[0].lineno}" if frames else None


def of_dump(text: str) -> str:
    """From what `faulthandler` wrote. If every frame is ours, the innermost few."""
    found = re.findall(r'^  File "(.*)", line (\d+) in (.*)$', text, re.MULTILINE)
    # faulthandler writes ASCII, with Python's escapes for the rest.
    frames = [FrameSummary(f.encode().decode("unicode_escape"), int(n), name) for f, n, name in found[::-1]]
    ours = [index for index, frame in enumerate(frames) if frame.filename.startswith(str(_PACKAGE))]
    frames = frames[ours[0] :] if ours else frames
    return _lines(_foreign(frames) or frames[-_AT_EACH_END:])
