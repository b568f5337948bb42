"""The sweeps that `cases` writes, read back."""

from pathlib import Path

from aclbench.api.cases import cases
from aclbench.sweep.expand import expand
from aclbench.sweep.files import read_sweep


def planned(path="sweep.yaml"):
    return [case.id for case in expand(read_sweep(Path(path)))]


def made(*paths):
    """The ids in the written sweep, which must be those that the frame lists."""
    frame = cases(*paths, output="sweep.yaml")
    assert planned() == frame["case_id"].dropna().tolist()
    return planned()
