"""Convolution, pooling, batch norm and dropout."""

from aclbench.ops.operator import Operator

OPERATORS: tuple[Operator, ...] = ()
