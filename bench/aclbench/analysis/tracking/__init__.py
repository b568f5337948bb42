"""Nightly tracking: stored runs as series, their noise, baselines, verdicts and change points."""
