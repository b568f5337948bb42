"""Convolution, pooling, batch norm and dropout."""

from aclbench.ops.families import vision_batchnorm, vision_convolution, vision_dropout, vision_pools

OPERATORS = (
    *vision_convolution.OPERATORS,
    *vision_pools.OPERATORS,
    *vision_batchnorm.OPERATORS,
    *vision_dropout.OPERATORS,
)
