"""The nightly gate: stored runs as series, their noise, baselines, verdicts and change points."""
