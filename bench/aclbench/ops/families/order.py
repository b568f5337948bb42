"""The built-in operators, in the order in which `ops` lists them and `run all` measures them."""

import pkgutil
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
OPERATORS: list[Operator] = [
    op for file in _FILES if file != __name__ for op in getattr(import_module(file), "OPERATORS", ())
]
