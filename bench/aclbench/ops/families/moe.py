"""Routing tokens to experts and back."""

from aclbench.ops.operator import Operator

OPERATORS: tuple[Operator, ...] = ()
