"""Seeded histories of nightly runs, as arrays and as stores."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import aclbench
from aclbench.model import Outcome
from aclbench.store.reader import open_run
from aclbench.store.rows import make_row
from aclbench.store.schema import ROWS, to_table
from aclbench.store.writer import RESULTS_FILE, write_manifest
from stores import case, manifest, store_run, timed

OPS, DTYPES = ("Tanh", "Sinh", "Hardtanh", "AddRelu"), ("float16", "float32")


def seeded(seed, nights=60, cases=500, noise=(0.005, 0.02), shared=0.0):
    """Times of nights by cases. Each case has a noise of its own; `shared` is that of whole nights."""
    random = np.random.default_rng(seed)
    own = random.normal(size=(nights, cases)) * random.uniform(*noise, cases)
    return random.uniform(2, 200, cases) * np.exp(own + random.normal(0, shared, (nights, 1)))


def some_cases(count):
    return [case(OPS[i % 4], DTYPES[i // 4 % 2], 1024 * (1 + i // 8)) for i in range(count)]


def store_history(results, device_us, cases=None, first=0, fields=None, **figures):
    """A run for each row of `device_us`, written a column at a time. `fields(night)` go to its manifest."""
    figures = {"device_us": device_us, **figures}
    cases = cases or some_cases(np.shape(device_us)[1])
    table = to_table(make_row(manifest(), Outcome(one, "ok")) for one in cases)
    runs = []
    for row in range(len(device_us)):
        whole = {"complete": True, "cases": len(cases), "statuses": {"ok": len(cases)}}
        described = manifest(first + row, **whole, **(fields(first + row) if fields else {}))
        columns = {name: [getattr(described, name)] * len(cases) for name in ("run_id", "time", "soc")}
        for name, values in {**columns, **{name: values[row] for name, values in figures.items()}}.items():
            field = ROWS.field(name)
            table = table.set_column(ROWS.names.index(name), field, pa.array(values, field.type))
        folder = Path(results) / described.run_id
        folder.mkdir(parents=True)
        pq.write_table(table, folder / RESULTS_FILE)
        write_manifest(folder, described)
        runs.append(open_run(folder))
    return runs


A, B, C = case("Tanh"), case("Sinh"), case("Hardtanh")
WOBBLE = (1, 1.004, 0.997, 1.002, 0.995, 1.003, 0.999)


def night(number, changed=None, cases=(A, B), **fields):
    """Cases take about 10 us. `changed` gives some another time, a status, or other figures."""

    def outcome(one):
        given = (changed or {}).get(one, 10)
        if isinstance(given, str):
            return Outcome(one, given, "EZ1001 <b>|\x1b")
        figures = {"device_us": 10, **given} if isinstance(given, dict) else {"device_us": given}
        usual = {"query_us": 20, "launch_us": 8, "workspace_bytes": 0}
        return timed(one, figures.pop("device_us") * WOBBLE[int(number) % 7], **{**usual, **figures})

    return store_run("results", map(outcome, cases), number, **fields)


def week(first=0, *arguments, **fields):
    return [night(first + number, *arguments, **fields) for number in range(7)]


def verdicts(run="latest", metric="device_us", **options):
    frame = aclbench.check(run, **options)
    return frame[frame["metric"] == metric].set_index("case_id")["verdict"].to_dict()
