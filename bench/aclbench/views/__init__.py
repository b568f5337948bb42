"""Frames as blocks for people, in a file for each command."""
