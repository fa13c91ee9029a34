"""Carrying the monitors' values to other places."""
