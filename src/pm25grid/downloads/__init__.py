"""Getting files from providers into a cache that projects share."""
