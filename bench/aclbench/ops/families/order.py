"""The built-in operators, in the order in which `ops` lists them and `run all` measures them."""

import pkgutil
from fnmatch import fnmatchcase
from importlib import import_module
from pathlib import Path

from aclbench.ops.operator import Operator

# Any other file of a family follows these, by its name.
_FIRST = """
    elementwise.established elementwise.unary elementwise.binary elementwise.scalar elementwise.comparison
    elementwise.logical elementwise.ternary elementwise.activation elementwise.backward elementwise.conversion
    products.matrix norms.rows norms.reduction indexing.selection
    attention.training attention.inference attention.cache products.quantised products.quantization
    norms.gradients transformer.gates transformer.rotary transformer.copies moe.gating moe.routing
    foreach.lists foreach.optimizer indexing.reads indexing.writes indexing.sorting norms.losses
    vision.convolution vision.pools vision.batchnorm vision.dropout
"""
_FOUND = (one.name for one in pkgutil.walk_packages([str(Path(__file__).parent)], f"{__package__}."))
_FILES = dict.fromkeys([*(f"{__package__}.{name}" for name in _FIRST.split()), *_FOUND])
_BY_FILE = {file: getattr(import_module(file), "OPERATORS", ()) for file in _FILES if file != __name__}
OPERATORS: list[Operator] = [op for own in _BY_FILE.values() for op in own]


def notes_on(op: Operator) -> list[str]:
    """What its cases assume, and its limits. A folder's NOTES has them under names or globs."""
    file = next((file for file, own in _BY_FILE.items() if any(one is op for one in own)), None)
    notes = vars(import_module(file.rpartition(".")[0]))["NOTES"] if file else {}
    return [
        text for names, text in notes.items() if any(fnmatchcase(op.name, name) for name in names.split())
    ]
