"""Runs on disk: one folder each, with a manifest, rows and samples."""
