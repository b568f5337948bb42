"""Frames as tables, pictures and pages."""
