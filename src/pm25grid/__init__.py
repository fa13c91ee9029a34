"""Daily PM2.5 on a 1 km grid from monitors, satellites, reanalyses and land use."""
