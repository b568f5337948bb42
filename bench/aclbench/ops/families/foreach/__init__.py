"""Operators on lists of tensors, and an optimizer's step."""
