"""Convolution, pooling, batch norm and dropout."""
