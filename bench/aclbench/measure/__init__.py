"""Rounds, stopping and checking. Knows devices only through the Backend protocol."""
