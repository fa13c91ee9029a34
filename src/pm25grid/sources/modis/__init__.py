"""What the sources of NASA's tiled products share."""
