"""Losses and their gradients."""

from aclbench.ops.operator import Operator

OPERATORS: tuple[Operator, ...] = ()
