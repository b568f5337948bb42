"""Made-up runs for the tests of `compare`, `fit` and `report`."""

from aclbench.store.manifest import Manifest
from aclbench.store.reader import open_run
from aclbench.store.rows import case_columns, run_columns
from aclbench.store.writer import new_folder, write_complete
from stores import FIRST_NIGHT, case, timed

SIZES = tuple(2**power for power in range(8, 27, 2))
HOSTILE = "<img src=x onerror=alert(1)></script>|=1+1 *b* [a](b) $x^$ {{7*7}} \x1b[31m"


def swept(fixed_us, gbps, sizes=SIZES, op="Tanh", dtype="float16", figures=None, **axes):
    """Outcomes whose device times lie on a line."""
    cases = (case(op, dtype, numel, **axes) for numel in sizes)
    return [
        timed(one, fixed_us + case_columns(one, None)["bytes"] / gbps / 1000, **figures or {})
        for one in cases
    ]


def store_profile(results, run_id, kernels, soc="unknown"):
    """`kernels` holds (type, device_us, calls). As in a profile with no shapes, little else is known."""
    manifest = Manifest(run_id=run_id, time=FIRST_NIGHT, soc=soc, source="profile")
    rows = (
        run_columns(manifest)
        | {"case_id": f"kernel:{op}", "op": op, "status": "ok"}
        | {"device_us": us, "calls": calls, "total_us": us * calls}
        for op, us, calls in kernels
    )
    with new_folder(results / run_id) as draft:
        write_complete(draft, manifest, [(row, ()) for row in rows])
    return open_run(results / run_id)
