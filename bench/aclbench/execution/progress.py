"""Progress on standard error: a bar on a terminal, an occasional line in a log."""

from __future__ import annotations

import time
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Task, TextColumn
from rich.progress import Progress as Bar
from rich.text import Text

_LOG_EVERY_S = 30


class _TimeLeft(TextColumn):
    """Counts down between blocks, which is when news comes."""

    def __init__(self, progress: Progress) -> None:
        super().__init__("")
        self._progress = progress

    def render(self, task: Task) -> Text:
        return Text(self._progress.summary())


class Progress:
    def __init__(self, cases: int, effort: float, deadline: float, shown: bool) -> None:
        self._cases, self._effort, self._deadline, self._shown = cases, effort, deadline, shown
        self._cases_done, self._effort_done = 0, 0.0
        self._began = self._logged = time.monotonic()
        self._ends: float | None = None
        self._console = Console(stderr=True)
        live = shown and (self._console.is_terminal or self._console.is_jupyter)
        self._bar = Bar(
            BarColumn(),
            _TimeLeft(self),
            console=self._console,
            transient=True,
            refresh_per_second=1,  # drawing competes with the worker for the host
            redirect_stdout=False,
            disable=not live,
        )
        self._task = self._bar.add_task("", total=effort)

    def __enter__(self) -> Progress:
        if not self._bar.disable:
            self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def summary(self) -> str:
        done = f"{self._cases_done:,}/{self._cases:,} cases"
        if self._ends is None:
            return f"{done}, estimating the time left"
        return f"{done}, {timedelta(seconds=max(0, round(self._ends - time.monotonic())))} left"

    def advance(self, cases: int, effort: float) -> None:
        self._cases_done += cases
        self._effort_done += effort
        now = time.monotonic()
        self._ends = min(self._began + (now - self._began) * self._effort / self._effort_done, self._deadline)
        self._bar.update(self._task, completed=self._effort_done)
        if self._shown and self._bar.disable and now - self._logged >= _LOG_EVERY_S:
            self._logged = now
            self._console.print(self.summary(), highlight=False)
