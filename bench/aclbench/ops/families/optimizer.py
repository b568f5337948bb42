"""Optimisers' steps."""

from aclbench.ops.operator import Operator

OPERATORS: tuple[Operator, ...] = ()
