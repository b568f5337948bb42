"""Profiler output with chosen kernels, written as CANN writes it."""

import csv
from pathlib import Path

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
