"""Monitor readings, and their cleaning into one table a year."""
