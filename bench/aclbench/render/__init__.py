"""Blocks as terminal text, Markdown, HTML and JUnit; rows as CSV and JSON."""
