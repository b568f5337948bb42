"""Attention for training and for inference, and the cache that it reads."""

from aclbench.ops.families import attention_cache, attention_inference, attention_training

OPERATORS = (*attention_training.OPERATORS, *attention_inference.OPERATORS, *attention_cache.OPERATORS)
