"""Reading and fetching gridded NetCDF products: weather, aerosol and transport models."""
