"""Stored runs with chosen figures, for the tests of whatever reads a store."""

from datetime import datetime, timedelta, timezone
from pathlib import Path

from aclbench.model import METHOD_VERSION, Outcome
from aclbench.ops.calls import make_case
from aclbench.own.build import catalogue_of
from aclbench.socs import family_of
from aclbench.store.manifest import Manifest, new_run_id
from aclbench.store.reader import open_run
from aclbench.store.rows import make_row
from aclbench.store.writer import new_folder, write_complete

FIRST_NIGHT = datetime(2026, 1, 1, 2, tzinfo=timezone.utc)


def case(op="Tanh", dtype="float16", numel=1024, **axes):
    return make_case(op, dtype.split("+"), [(numel,)], **axes)


def timed(a_case, device_us, spread=0.005, **figures):
    """An `ok` outcome whose intervals are +-`spread`."""
    figures = {"device_us": device_us, **figures}
    intervals = {
        f"{phase}_{end}_us": us * (1 + sign * spread)
        for phase in ("device", "query", "launch")
        if (us := figures.get(f"{phase}_us")) is not None
        for end, sign in (("lo", -1), ("hi", 1))
    }
    return Outcome(a_case, "ok", figures=intervals | figures)


def manifest(night=0, soc="Ascend910B3", **fields):
    time = FIRST_NIGHT + timedelta(days=night)
    usual = {
        "backend": "npu",
        "family": family_of(soc),
        "device": 0,
        "method": "busy_stream",
        "method_version": METHOD_VERSION,
    }
    return Manifest(**{"run_id": new_run_id(time, soc), "time": time, "soc": soc, **usual, **fields})


def store_run(results, outcomes, night=0, soc="Ascend910B3", **fields):
    """Write a complete run. `fields` go to its manifest."""
    described = manifest(night, soc, **fields)
    folder = Path(results) / described.run_id
    catalogue = catalogue_of(described.sweep.operators)
    with new_folder(folder) as draft:
        write_complete(draft, described, [(make_row(described, o, catalogue), o.samples) for o in outcomes])
    return open_run(folder)
