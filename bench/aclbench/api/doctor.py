"""`doctor`: can this machine measure, and will the numbers be good?"""

from __future__ import annotations

import pandas as pd

from aclbench.errors import InputError
from aclbench.execution.checkup import Checkup
from aclbench.options import parse_device
from aclbench.store.reader import PathLike


def examine(device: str | None, full: bool, output: PathLike | None, progress: bool) -> Checkup:
    chosen = parse_device(device or "auto").alone("doctor")
    if full:
        from aclbench.api.doctor_full import examine_fully

        return examine_fully(chosen, output, progress)
    if output is not None:
        raise InputError("--output: names the archive of --full; add --full")
    checkup = Checkup(chosen)
    checkup.check_machine()
    return checkup


def doctor(
    device: str | None = None, *, full: bool = False, output: PathLike | None = None, progress: bool = False
) -> pd.DataFrame:
    """A row for each finding: `check`, `level` (ok, info, warning, problem), `detail`, `remedy`, `answered`.

    With `full` it takes up to ten minutes and writes an archive, whose path is the `detail` of the last row.
    """
    return examine(device, full, output, progress).frame()
