"""One step on each tensor of a list."""

from aclbench.ops.operator import Operator

OPERATORS: tuple[Operator, ...] = ()
