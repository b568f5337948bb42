"""Measuring on the cards of a Ray cluster. `tasks` and the modules that use it import Ray."""
