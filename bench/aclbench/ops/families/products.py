"""Products of grouped, quantised and tiled matrices."""

from aclbench.ops.operator import Operator

OPERATORS: tuple[Operator, ...] = ()
