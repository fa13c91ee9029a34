"""One module per provider or format. Each gives our names, units and days."""
