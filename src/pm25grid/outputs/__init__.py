"""Cubes, summaries, the report and releases."""
