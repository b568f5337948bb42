"""`record`: a sweep from the calls that a torch model makes."""

from __future__ import annotations

import logging
import shlex
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import pandas as pd

from aclbench.api.cases import frame_of
from aclbench.errors import InputError, NothingToDo, quote
from aclbench.importers.cases.candidates import merge
from aclbench.importers.cases.sweeptext import recorded_summary, sweep_text
from aclbench.ops.foreign.torchcalls import TorchCall
from aclbench.store.reader import PathLike
from aclbench.store.writer import require_writable, write_file, writing_to

log = logging.getLogger(__name__)


class Recording:
    """What `record` gives. Its results are there once the `with` block has ended."""

    def __init__(self, sweep: Path | None) -> None:
        self._sweep = sweep
        self._frame: pd.DataFrame | None = None
        self._open: tuple[ExitStack, Mapping[TorchCall, int]] | None = None

    @property
    def cases(self) -> pd.DataFrame:
        """As `aclbench.cases` gives: a row for each case, and one for each operator and reason left out."""
        if self._frame is None:
            raise NothingToDo("the recording is not complete; read it after its `with` block has ended well")
        return self._frame

    @property
    def summary(self) -> str:
        """What the cases cover, what they assume, and what is left out."""
        return "\n".join(self.cases.attrs["summary"])

    def __enter__(self) -> Recording:
        from aclbench.recording.observer import observing

        if self._open:
            raise InputError("record: this recording is running; call `aclbench.record` again for another")
        stack, self._frame = ExitStack(), None
        self._open = stack, stack.enter_context(observing())
        return self

    def __exit__(self, kind: type[BaseException] | None, *error: object) -> None:
        assert self._open
        (stack, calls), self._open = self._open, None
        stack.close()
        if kind is None:
            self._finish(calls)

    def _finish(self, calls: Mapping[TorchCall, int]) -> None:
        from aclbench.recording.fromcalls import recorded

        found, step, flops, size = recorded(calls)
        candidates = [replace(c, case=c.case and replace(c.case, calls=c.count)) for c in merge(found)]
        self._frame = frame_of(candidates, recorded_summary(found, step, flops, size))
        log.info("%s", self.summary)
        if self._sweep is None:
            return
        if not any(candidate.case for candidate in candidates):
            raise NothingToDo(f"no call became a case, so no sweep is written\n{self.summary}")
        told = ["Made by `aclbench.record`", *recorded_summary(found, step, flops, size, None)]
        text = sweep_text(candidates, told, step=step)
        write_file(self._sweep, text.encode(), "record")
        log.info("Wrote %s; `aclbench run %s` measures it", self._sweep, shlex.quote(str(self._sweep)))


def record(path: PathLike | None = None) -> Recording:
    """Make a sweep from the operators that run inside `with aclbench.record("model.yaml"):`.

    The model may be on the meta device, a CPU or a card. Each case has its `calls`. Without a path no file is
    written, and neither is one if the block raises.
    """
    if path is None:
        return Recording(None)
    if not isinstance(path, str) and not hasattr(path, "__fspath__"):
        usage = 'write `with aclbench.record("model.yaml"): model(x)`'
        raise InputError(f"record: takes the path of a sweep file, not a {type(path).__name__}; {usage}")
    sweep = Path(path).expanduser().absolute()
    if sweep.suffix.lower() not in (".yaml", ".yml") or "\0" in str(sweep):
        raise InputError(f"record: {quote(path)} is not the name of a sweep file; end it in .yaml")
    require_writable(sweep.parent, "record")
    with writing_to(sweep, "record"):
        if sweep.is_dir():
            raise InputError(f"record: {quote(path)} is a folder; give the name of a file")
    return Recording(sweep)
