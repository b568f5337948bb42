"""Profiler output with chosen kernels, written as CANN writes it."""

import csv
import json
import sqlite3
from contextlib import closing
from pathlib import Path

from aclbench.messages import FENCE_NUMELS, LAUNCHES_FILE, TRACE_FILE

HEADER = [
    *("Device_id", "Name", "Type", "Accelerator Core", "Start Time(us)", "Duration(us)", "Input Shapes"),
    *("Input Data Types", "Output Shapes", "Output Data Types", "aiv_time(us)", "cube_utilization(%)"),
]


def kernel(kind, us, shapes="1000,1000", dtypes="FLOAT", out=None, api=None, core="AI_VECTOR_CORE"):
    """`out` is a shape and a dtype, by default those of the first input."""
    out_shape, out_dtype = out or (shapes.split(";")[0], dtypes.split(";")[0])
    name = f"aclnn{api or kind}_{kind}AiCore_{kind}"
    return [0, name, kind, core, None, us, f'"{shapes}"', dtypes, f'"{out_shape}"', out_dtype, "N/A", "0.000"]


def communication(us):
    return [0, "hcom_allReduce__1_0", "hcom_allReduce_", "COMMUNICATION", None, us, *["N/A"] * 6]


def write_csv(path, rows, encoding="utf-8", **dialect):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


def write_kernels(path, kernels, header=HEADER, **options):
    rows = [
        [*row[:4], row[4] or f"{1764246877000000 + 100 * index}.001\t", *row[5:]]
        for index, row in enumerate(kernels)
    ]
    return write_csv(path, [header, *rows], **options)


def write_apis(path, **calls):
    """Each keyword is an API with its total time and its count."""
    rows = [["acl", name, total, count, total / count] for name, (total, count) in calls.items()]
    return write_csv(path, [["Level", "API Name", "Time(us)", "Count", "Avg(us)"], *rows])


START_NS = 1764246877000000001
_TABLES = """
    CREATE TABLE STRING_IDS (id INTEGER PRIMARY KEY, value TEXT);
    CREATE TABLE NPU_INFO (id, name);
    CREATE TABLE TASK (startNs, endNs, deviceId, connectionId, globalTaskId);
    CREATE TABLE COMPUTE_TASK_INFO (
        globalTaskId, name, opType, taskType, inputShapes, inputDataTypes, outputShapes, outputDataTypes,
        inputFormats, outputFormats
    );
    CREATE TABLE TASK_PMU_INFO (globalTaskId, name, value);
    CREATE TABLE COMMUNICATION_OP (opName, startNs, endNs, connectionId);
    CREATE TABLE COMMUNICATION_SCHEDULE_TASK_INFO (name, globalTaskId);
    CREATE TABLE CANN_API (startNs, endNs, globalTid, connectionId INTEGER PRIMARY KEY, name);
    CREATE TABLE PYTORCH_API (startNs TEXT, endNs TEXT, globalTid, connectionId, name);
    CREATE TABLE CONNECTION_IDS (id, connectionId);
    CREATE TABLE STEP_TIME (id, startNs, endNs);
    INSERT INTO NPU_INFO VALUES (0, 'Ascend910B');
"""


def write_database(path, kernels, calls=(), counters=(), steps=(), journal="wal"):
    """The capture that `write_kernels` writes of the same kernels.

    `calls` are each kernel's API, launch time and query time or None; one thread queries and queues them all,
    and another then launches them. `counters` are each kernel's, and `steps` the kernels that begin one.
    """
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as db, db:
        db.executescript(f"PRAGMA journal_mode = {journal}; {_TABLES}")
        ids = {}

        def add(table, *cells):
            cells = [ids.setdefault(cell, len(ids)) if isinstance(cell, str) else cell for cell in cells]
            db.execute(f"INSERT INTO {table} VALUES ({','.join('?' * len(cells))})", cells)

        for task, row in enumerate(kernels):
            start = START_NS + 100_000 * task
            end = start + round(1000 * row[5])
            add("TASK", start, end, 0, task, task)
            if row[3] == "COMMUNICATION":
                add("COMMUNICATION_OP", row[1], start, end, task)
            elif row[1].endswith("AicpuKernel"):
                add("COMMUNICATION_SCHEDULE_TASK_INFO", row[1], task)
            else:
                add("COMPUTE_TASK_INFO", task, *row[1:4], *row[6:10], "N/A", "N/A")
        for task, (api, launch_us, query_us) in enumerate(calls):
            queued, taken = START_NS - 10**9 + 10**6 * task, START_NS - 10**8 + 10**6 * task
            if query_us:
                add("CANN_API", queued - 1000 * query_us, queued, 1, 1000 + task, f"{api}GetWorkspaceSize")
            add("CANN_API", taken, taken + 1000 * launch_us, 2, 2000 + task, api)
            add("CANN_API", taken + 10, taken + 20, 2, task, "launch")
            add("PYTORCH_API", queued + 1, queued + 9, 1, 2 * task, f"Enqueue@{api}")
            add("PYTORCH_API", taken - 1, taken + 1000 * launch_us + 1, 2, 2 * task + 1, f"Dequeue@{api}")
            for end in (0, 1):
                add("CONNECTION_IDS", 2 * task + end, 5000 + task)
        for task, own in enumerate(counters):
            for name, value in own.items():
                add("TASK_PMU_INFO", task, name, value)
        for step, task in enumerate(steps):
            add("STEP_TIME", step, START_NS + 100_000 * task, None)
        db.executemany("INSERT INTO STRING_IDS VALUES (?, ?)", [(n, text) for text, n in ids.items()])
    return path


def npu_capture(launches, ids, core="AI_VECTOR_CORE", counters=True):
    """What the profiler would leave, with the filler and a restoring copy between the launches."""
    rows = []
    for kernels in launches:
        rows += [("TensorMove", 64, 1.5), ("Fill", 10**8, 240), ("Fill", FENCE_NUMELS[0], 1)]
        rows += [*((kind, 64, time) for kind, time in kernels), ("Fill", FENCE_NUMELS[1], 1)]
    lines = [
        f'aclnnX_{kind},{kind},{core},{n}\t,{us},"""{size}""",0.3,{0.9 if us == 90 else 0.1}'
        for n, (kind, size, us) in enumerate(rows)
    ]
    output = Path("capture/host_ascend_pt/ASCEND_PROFILER_OUTPUT")
    output.mkdir(parents=True)
    header = (
        "Name,Type,Accelerator Core,Start Time(us),Duration(us),Output Shapes,aiv_vec_ratio,aiv_mte2_ratio"
    )
    lines = [line if counters else line.rsplit(",", 2)[0] for line in (header, *reversed(lines))]
    (output / "kernel_details.csv").write_text("\n".join([*lines, ""]))
    (output / TRACE_FILE).write_text('[{"ph": "X", "name": "kernel"}]')
    Path("capture", LAUNCHES_FILE).write_text(json.dumps(ids))
    return Path("capture")
