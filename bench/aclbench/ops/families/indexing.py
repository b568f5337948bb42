"""Reading and writing by index."""

from aclbench.ops.operator import Operator

OPERATORS: tuple[Operator, ...] = ()
