"""Sorting and running sums."""

from aclbench.ops.operator import Operator

OPERATORS: tuple[Operator, ...] = ()
