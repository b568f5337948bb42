"""Quantising a tensor, with its scales."""

from aclbench.ops.operator import Operator

OPERATORS: tuple[Operator, ...] = ()
