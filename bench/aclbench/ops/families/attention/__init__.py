"""Attention for training and for inference, and the cache that it reads."""
