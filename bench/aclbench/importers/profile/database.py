"""The profiler's SQLite database: ascend_pytorch_profiler*.db, or msprof's own msprof*.db."""

from __future__ import annotations

import logging
import math
import sqlite3
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from operator import itemgetter
from pathlib import Path

from aclbench.importers.delimited import column_key
from aclbench.importers.profile.hostcalls import has_host_calls, read_host_calls
from aclbench.importers.profile.kernels import Kernel, identify
from aclbench.importers.profile.otherfiles import refuse_database
from aclbench.importers.profile.pipes import COUNTERS, RATIOS
from aclbench.importers.profile.readonly import open_read_only
from aclbench.socs import is_mix
from aclbench.units import plural

NAMES = r"(ascend_(pytorch|mindspore)_profiler|msprof(?!_tx)).*\.db"

_TENSORS = "inputShapes inputDataTypes outputShapes outputDataTypes inputFormats outputFormats"
_TIMES = "CAST(task.startNs AS INTEGER), CAST(task.endNs AS INTEGER)"
_NO_TENSORS = ("N/A",) * 6
_NO_CONTEXT = 2**32 - 1

log = logging.getLogger(__name__)


def _microseconds(ns: int) -> str:
    return f"{ns // 1000}.{ns % 1000:03d}"


class Database:
    """Its tables hold text as ids into STRING_IDS, and times in nanoseconds since 1970."""

    def __init__(self, path: Path, db: sqlite3.Connection) -> None:
        self._path, self._db = path, db
        self._tables = {name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
        if not {"STRING_IDS", "TASK", "COMPUTE_TASK_INFO"} <= self._tables:
            refuse_database(path, self._tables)
        self._has_task_ids = {"streamId", "taskId", "contextId"} <= self._columns("TASK")

    def _columns(self, table: str) -> set[str]:
        return {row[1] for row in self._db.execute(f"PRAGMA table_info({table})")}

    @property
    def chip(self) -> str | None:
        """A generation, not a SoC: the profiler writes Ascend910B for every A2 card."""
        names = self._db.execute("SELECT name FROM NPU_INFO") if "NPU_INFO" in self._tables else ()
        return next((name for (name,) in names if isinstance(name, str)), None)

    def has_host_calls(self) -> bool:
        return has_host_calls(self._db, self._tables)

    def has_task_at(self, start_ns: int) -> bool:
        """To the 15 digits that a spreadsheet keeps of a start time, and no further."""
        query = "SELECT 1 FROM TASK WHERE startNs BETWEEN ? AND ?"
        slack = 1000 if start_ns % 10_000 else 10_000
        return self._db.execute(query, [start_ns - slack, start_ns + slack]).fetchone() is not None

    def counter_ids(self) -> dict[str, int]:
        """The id of each of `COUNTERS` that it has; none if no pipe is among them."""
        if "TASK_PMU_INFO" not in self._tables:
            return {}
        query = "SELECT id, value FROM STRING_IDS WHERE id IN (SELECT DISTINCT name FROM TASK_PMU_INFO)"
        ids = {column_key(str(name)): number for number, name in self._db.execute(query)}
        found = {name: ids[key] for name, keys in COUNTERS.items() for key in keys if key in ids}
        return found if found.keys() & RATIOS else {}

    def _tasks(self) -> sqlite3.Cursor:
        """Times, ids, the thread and time of the launch, name, type, core, tensors, and any counters."""
        ids, columns, joins = self.counter_ids(), ["NULL, NULL"], []
        if "CANN_API" in self._tables:
            columns = ["launch.globalTid, CAST(launch.startNs AS INTEGER)"]
            joins.append("LEFT JOIN CANN_API launch ON launch.connectionId = task.connectionId")
        columns += [f"info.{name}" for name in ("name", "opType", "taskType", *_TENSORS.split())]
        if ids:
            in_us = {name: "" if name in RATIOS else " / 1000.0" for name in ids}  # its times are in ns
            means = ", ".join(f"avg(CASE name WHEN :{n} THEN value END){in_us[n]} AS {n}" for n in ids)
            wanted = ", ".join(f":{name}" for name in ids)
            joins.append(
                f"LEFT JOIN (SELECT globalTaskId, {means} FROM TASK_PMU_INFO WHERE name IN ({wanted}) "
                "GROUP BY globalTaskId) pmu ON pmu.globalTaskId = task.globalTaskId"
            )
            columns += [f"pmu.{name}" if name in ids else "NULL" for name in COUNTERS]
        task_ids = "task.streamId, task.taskId" if self._has_task_ids else "NULL, NULL"
        return self._db.execute(
            f"SELECT {_TIMES}, task.deviceId, {task_ids}, {', '.join(columns)} FROM TASK task "
            f"JOIN COMPUTE_TASK_INFO info ON info.globalTaskId = task.globalTaskId {' '.join(joins)} "
            "ORDER BY task.startNs",
            ids,
        )

    @cached_property
    def _bare_tasks(self) -> dict[tuple[int, ...], list[tuple[int, int]]]:
        """The times of the tasks that are no kernel, by device, stream and task id. Ids come round again."""
        query = (
            f"SELECT {_TIMES}, deviceId, streamId, taskId FROM TASK task WHERE contextId = {_NO_CONTEXT} "
            "AND startNs NOT NULL AND endNs NOT NULL "
            "AND globalTaskId NOT IN (SELECT globalTaskId FROM COMPUTE_TASK_INFO) ORDER BY 1"
        )
        found = defaultdict(list)
        for start, end, *ids in self._db.execute(query) if self._has_task_ids else ():
            found[tuple(ids)].append((start, end))
        return found

    def _outer_us(self, ids: tuple[int, ...], start: int, end: int) -> float | None:
        """By how much the task that a MIX kernel lies inside outlasts it."""
        tasks = self._bare_tasks.get(ids, [])
        place = bisect_right(tasks, start, key=itemgetter(0))
        if not place or tasks[place - 1][1] < end:
            return None
        return (tasks[place - 1][1] - tasks[place - 1][0] - (end - start)) / 1000

    def _collectives(self, texts: dict[int, str]) -> Iterator[Kernel]:
        queries = []
        if "COMMUNICATION_OP" in self._tables:
            # Older ones leave the device to the collective's tasks.
            queries.append(
                f"SELECT {_TIMES}, deviceId, opName FROM COMMUNICATION_OP task"
                if "deviceId" in self._columns("COMMUNICATION_OP")
                else f"SELECT {_TIMES}, own.deviceId, opName FROM COMMUNICATION_OP task LEFT JOIN "
                "(SELECT connectionId, min(deviceId) AS deviceId FROM TASK GROUP BY connectionId) own "
                "USING (connectionId)"
            )
        if "COMMUNICATION_SCHEDULE_TASK_INFO" in self._tables:  # the AI CPU kernels that drive them
            queries.append(
                f"SELECT {_TIMES}, deviceId, name FROM TASK task "
                "JOIN COMMUNICATION_SCHEDULE_TASK_INFO USING (globalTaskId)"
            )
        for query in queries:
            for start, end, device, name in self._db.execute(query):
                if start is not None and end is not None and end >= start:
                    identity = identify(texts[name], "", "COMMUNICATION")
                    times = _microseconds(start), (end - start) / 1000
                    yield Kernel(*identity, *times, str(device), "", _NO_TENSORS)

    def _step_starts(self) -> list[int]:
        query = "SELECT min(CAST(startNs AS INTEGER)) FROM STEP_TIME WHERE startNs NOT NULL GROUP BY id"
        return sorted(start for (start,) in self._db.execute(query)) if "STEP_TIME" in self._tables else []

    def kernels(self) -> Iterator[Kernel]:
        """As a kernel file has them, communication included, and each with the call that launched it."""
        strings = self._db.execute("SELECT id, CAST(value AS TEXT) FROM STRING_IDS WHERE value NOT NULL")
        texts: dict[int, str] = defaultdict(lambda: "N/A", strings)
        calls, steps, untimed = read_host_calls(self._db, self._tables), self._step_starts(), 0
        for start, end, device, stream, task, thread, launched, *cells in self._tasks():
            if start is None or end is None or end < start:
                untimed += 1
                continue
            name, kind, core, api, is_communication = identify(*(texts[cell] for cell in cells[:3]))
            duration_us = (end - start) / 1000
            if call := None if launched is None else calls.at(thread, launched):
                call.kernels_us += duration_us
            step = bisect_right(steps, launched or start)
            yield Kernel(
                *(name, kind, core, call.api if call else api, is_communication),
                *(_microseconds(start), duration_us, str(device), str(step) if step else ""),
                tensors=tuple(texts[cell] for cell in cells[3:9]),
                counters=tuple(math.nan if cell is None else cell for cell in cells[9:]),
                call=call,
                outer_us=self._outer_us((device, stream, task), start, end) if is_mix(core) else None,
            )
        if untimed:
            log.warning("%s: left out %s with no duration", self._path, plural(untimed, "kernel"))
        yield from self._collectives(texts)


@contextmanager
def open_database(path: Path) -> Iterator[Database]:
    with open_read_only(path) as db:
        yield Database(path, db)
