"""Exposure series for people and places, from cubes alone."""

from pm25grid.linkage.areas import link_areas
from pm25grid.linkage.histories import link_histories
from pm25grid.linkage.points import link_points

__all__ = ["link_areas", "link_histories", "link_points"]
