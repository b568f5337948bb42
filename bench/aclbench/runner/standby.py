"""A worker that loads torch while its run is still planned, and in which the user's code is tried."""

from __future__ import annotations

from functools import cache

from aclbench.interpreter import Interpreter
from aclbench.messages import Try
from aclbench.runner.process import Wait, WorkerLost, WorkerProcess

_ANSWER_S = 660  # for loading torch and for the trial, each of which may take five minutes


class Standby:
    """Use it in a `with` block, which ends the worker unless a supervisor has taken it."""

    def __init__(self, wanted: bool) -> None:
        self.interpreter = Interpreter(tries=cache(self._answers))
        self._worker = WorkerProcess(self.interpreter) if wanted else None

    def __enter__(self) -> Standby:
        return self

    def __exit__(self, *exception: object) -> None:
        if worker := self.take():
            worker.kill()

    def take(self) -> WorkerProcess | None:
        worker, self._worker = self._worker, None
        return worker

    def _answers(self, questions: str) -> bytes | None:
        if self._worker is None:
            return None
        self._worker.send(Try(questions))
        try:
            return bytes(self._worker.receive(lambda at_case, since: Wait(_ANSWER_S)))
        except WorkerLost:  # the next one will say why
            self._worker = None
            return None
