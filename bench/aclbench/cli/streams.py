"""Standard output and error that cannot end a command, or change its exit code to 1."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import Any, TextIO, cast

from aclbench.errors import legible


class Guarded:
    """After the first write that fails, the rest are dropped, and the command's other work goes on."""

    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream or io.StringIO()  # None if the shell closed it
        self.error: OSError | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def _try(self, action: Callable[..., object], *arguments: str) -> None:
        try:
            if self.error is None:
                action(*arguments)
        except OSError as error:
            self.error = error
            with suppress(OSError), open(os.devnull, "w") as nowhere:  # or Python fails again as it exits
                os.dup2(nowhere.fileno(), self._stream.fileno())

    def write(self, text: str) -> int:
        self._try(self._stream.write, legible(text))
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.write(line)

    def flush(self) -> None:
        self._try(self._stream.flush)

    @property
    def lost(self) -> OSError | None:
        """Why output was lost. A reader that has seen enough, such as `head`, has lost nothing."""
        self.flush()
        return None if isinstance(self.error, BrokenPipeError) else self.error


@contextmanager
def guarded() -> Iterator[Guarded]:
    """Guard both streams, and give standard output's guard."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    out, err = Guarded(sys.stdout), Guarded(sys.stderr)
    with redirect_stdout(cast(TextIO, out)), redirect_stderr(cast(TextIO, err)):
        yield out
        out.flush()
        err.flush()
